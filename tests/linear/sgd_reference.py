"""One member of logistic SGD, a step at a time, in float64 and plain NumPy."""

import numpy as np
from scipy.special import log_softmax

from skensemble._linear.kernels import rules


def epoch_rows(seed, epoch, order, weight):
    """The permutation is the product's own; the draws by weight are not."""
    key = rules.epoch_key({"seed": int(seed), "epoch": epoch})
    cells = []
    for position in range(order.n_draws):
        cell = rules.shuffle(position, key, order.low_bits, order.n_high)
        while cell >= order.n_draws:
            cell = rules.shuffle(cell, key, order.low_bits, order.n_high)
        cells.append(cell)
    points = (np.array(cells) + (key + 0.5) / 2**32) / order.n_draws
    return np.searchsorted(np.cumsum(weight) / weight.sum(), points)


def chunks(rows, batch_size):
    """Yield where each chunk starts, and its batches. A short batch is alone."""
    whole = len(rows) - len(rows) % batch_size
    size = max(64 // batch_size, 1) * batch_size
    for start in range(0, whole, size):
        yield start, rows[start : min(start + size, whole)].reshape(-1, batch_size)
    if whole < len(rows):
        yield whole, rows[None, whole:]


def gradient(Z, y, w, b):
    """Return the summed loss, and its gradients by the weights and intercepts."""
    margins = Z @ w.T + b
    if len(w) == 1:
        margins = np.c_[np.zeros(len(Z)), margins]
    log_p = log_softmax(margins, axis=1)
    error = (np.exp(log_p) - np.eye(margins.shape[1])[y])[:, -len(w) :]
    return -log_p[np.arange(len(y)), y].sum(), error.T @ Z, error.sum(axis=0)


def pay_l1(w, received, due):
    """Tsuruoka's cumulative penalty, as the paper writes it."""
    paid = np.where(
        w > 0, np.maximum(0, w - (due + received)), np.minimum(0, w + (due - received))
    )
    return paid, received + paid - w


def train_member(model, seed, Z, y, weight, order):
    """Return weights, intercepts and losses for the scaled rows `Z`."""
    n_classes, size = y.max() + 1, min(model.batch_size, order.n_draws)
    w = np.zeros((1 if n_classes == 2 else n_classes, Z.shape[1]))
    b, received, due, steps, losses = np.zeros(len(w)), np.zeros_like(w), 0, 0, []
    l1, l2 = model.alpha_ * model.l1_ratio, model.alpha_ * (1 - model.l1_ratio)
    for epoch in range(model.max_iter):
        rows, total = epoch_rows(seed, epoch, order, weight), 0
        for start, batches in chunks(rows, size):
            now = (epoch + (start + batches.size / 2) / len(rows)) / model.max_iter
            factors = {
                "constant": 1,
                "invscaling": (1 + steps / 100) ** -0.5,
                "anneal": (1 - now) ** 2,
            }
            rate = model.learning_rate_ * factors[model.schedule]
            rate *= batches.shape[1] / size
            for batch in batches:
                loss, by_w, by_b = gradient(Z[batch], y[batch], w, b)
                decay = 1 - rate * l2
                w = decay * w - rate * by_w / len(batch)
                b = b - model.fit_intercept * rate * by_b / len(batch)
                received, due, total = decay * received, decay * due, total + loss
            steps, due = steps + batches.size / size, due + rate * l1 * len(batches)
            w, received = pay_l1(w, received, due)
        received, due = received / 2, due / 2
        losses.append(total / len(rows))
    return w, b, losses

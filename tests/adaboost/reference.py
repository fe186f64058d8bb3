"""Real AdaBoost as the guide describes it, in slow and plain NumPy."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

LEVEL_SMOOTHING = 10


class Round(NamedTuple):
    column: int
    error: float
    size: float
    scores: np.ndarray
    """(row, output), with all stumps so far."""


def smoothing(residuals):
    return 3 if residuals.shape[1] == 1 else 1


def gain(right, residuals):
    sides, s = (residuals[~right], residuals[right]), smoothing(residuals)
    return sum(np.sum(r.sum(0) ** 2 / (np.abs(r).sum(0) + s)) for r in sides)


def cuts_of_numbers(x, residuals):
    values = [-np.inf, *np.unique(x[~np.isnan(x)])]
    return [x > value for value in values] + [~(x <= value) for value in values]


def cuts_of_levels(x, residuals):
    levels = np.unique(x, return_inverse=True)[1]
    members = levels == np.unique(levels)[:, None]
    edges, weights = members @ residuals, members @ np.abs(residuals) + LEVEL_SMOOTHING
    pivot = np.argmax(np.sum(edges**2 / weights, axis=0))
    keys = (edges / weights)[levels, pivot]
    return [keys > key for key in np.unique(keys)]


def search(X, categorical, residuals, length):
    """Return the shortlist of (column, rows on the right), and the noise's gain."""
    best = []
    for column, x in enumerate(X.T):
        cuts = cuts_of_levels if column in categorical else cuts_of_numbers
        proper = [cut for cut in cuts(x, residuals) if cut.any() and not cut.all()]
        best.append(max(proper, key=lambda cut: gain(cut, residuals)))
    gains = np.array([gain(cut, residuals) for cut in best])
    noise = 0.4 + 0.3 * np.log(len(gains)) * np.minimum(gains, 3).mean()
    return [(column, best[column]) for column in np.argsort(-gains)[:length]], noise


def real_adaboost(X, y, weight, n_rounds, rate=1.0, categorical=()):
    """Yield each round. A typical row must weigh 1."""
    is_own, prior = y[:, None] == np.unique(y), np.log(np.bincount(y, weight))
    prior -= np.log(weight.sum())
    if is_two := len(prior) == 2:
        is_own, prior = is_own[:, 1:], np.diff(prior)
    scores, life = np.tile(prior, (len(y), 1)), 6 if is_two else 3
    shortlist, first_gain, age = [], 0, 0
    for number in range(n_rounds):
        shares = expit(scores) if is_two else softmax(scores, axis=1)
        residuals = weight[:, None] * (is_own - shares)
        gains = [gain(right, residuals) for _, right in shortlist]
        if age == life or max(gains, default=0) <= 0.4 * first_gain:
            shortlist, noise = search(X, categorical, residuals, 2 * life)
            gains = [gain(right, residuals) for _, right in shortlist]
            first_gain, age = max(gains), 0
        (column, right), age = shortlist.pop(np.argmax(gains)), age + 1
        step = rate * min(0.5 + number / 400, 1) * (1 if is_two else 0.8)
        step *= max(gains) / (max(gains) + noise)
        wrong, size, half = 0, 0, smoothing(residuals) / 2
        for side in (~right, right):
            plus = np.maximum(residuals[side], 0).sum(axis=0)
            minus = np.maximum(-residuals[side], 0).sum(axis=0)
            votes = step * np.log((plus + half) / (minus + half))
            scores = scores + side[:, None] * votes
            wrong += np.minimum(plus, minus).sum()
            size += (plus + minus) @ np.abs(votes)
        total = np.abs(residuals).sum()
        yield Round(column, wrong / total, size / total, scores)

"""Calibration where a few rows go far more wrong than the rest, and may be missed.

A regressor has errors with heavy tails. A classifier ranks most positives perfectly,
and is blind to the others.
"""

import functools

import numpy as np
from scipy import special
from sklearn import metrics as reference

from skensemble import metrics

from .rare_rows import N_ROWS, N_TRUTH, delong

ERRORS = {
    "normal": lambda random, n: random.normal(size=n),
    "Laplace": lambda random, n: random.laplace(size=n),
    "Student": lambda random, n: random.standard_t(5, n),
}
SCORES = {
    "neg_mean_squared_error": lambda *data: -reference.mean_squared_error(*data),
    "r2": reference.r2_score,
}
CLEAR = 4.5  # the separation of the positives that a blind model does see


def cases():
    """Yield each case's name, and the function that runs one trial of it."""
    for errors in ERRORS:
        for scoring in SCORES:
            for n_rows in (10, 30, 100):
                name = f"tails, {errors}, {scoring}, {n_rows}"
                yield name, functools.partial(regression, errors, scoring, n_rows)
    for separation in (2.0, 2.8):
        for n_rare in (5, 10, 30, 100):
            name = f"blind, {separation}, {n_rare}"
            yield name, functools.partial(blind, separation, n_rare)


def draw_values(errors, n_rows, random):
    """Return a target, and the predictions of two models that are equally good."""
    signal, draw = 2 * random.normal(size=n_rows), ERRORS[errors]
    return [signal + scale * draw(random, n_rows) for scale in (1, 0.5, 0.5)]


@functools.cache
def true_score(errors, scoring):
    y, a, _ = draw_values(errors, N_TRUTH, np.random.default_rng(0))
    return SCORES[scoring](y, a)


def regression(errors, scoring, n_rows, random, with_power):
    y, a, equal = draw_values(errors, n_rows, random)
    interval = metrics.prediction_score_interval(y, a, scoring=scoring)
    verdict = metrics.compare_predictions(y, a, equal, scoring=scoring).verdict
    return {
        "coverage": true_score(errors, scoring) in interval,
        "false_verdicts": verdict in ("a", "b"),
    }


def blind(separation, n_rare, random, with_power):
    """Compare a blind model with one of the same AUC whose positives are all alike."""
    truth, at_best = special.ndtr(np.array([separation, CLEAR]) / 2**0.5)
    y = (np.arange(N_ROWS) < n_rare) * 1
    is_seen = random.random(N_ROWS) < (truth - 0.5) / (at_best - 0.5)
    noise = (random.normal(size=N_ROWS) + random.normal(size=(2, N_ROWS))) / 2**0.5
    a, equal = noise[0] + CLEAR * y * is_seen, noise[1] + separation * y
    interval = metrics.prediction_score_interval(y, a, scoring="roc_auc")
    verdict = metrics.compare_predictions(y, a, equal, scoring="roc_auc").verdict
    low, high, is_false, _ = delong(y, a, equal, equal)
    return {
        "coverage": truth in interval,
        "false_verdicts": verdict in ("a", "b"),
        "peer_coverage": low <= truth <= high,
        "peer_false_verdicts": is_false,
    }

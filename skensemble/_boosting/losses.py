"""The losses of gradient boosting: where each starts, and what it needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .kernels.derivatives import BINOMIAL, MULTINOMIAL, SQUARED


class Loss(NamedTuple):
    """What the boosting loop must know of a loss, beside its kernel."""

    code: int
    baseline: Callable[[np.ndarray, np.ndarray, int], np.ndarray]
    """The best constant score of each output, from targets, weights and outputs."""
    unit_hessian: bool
    """Whether a row's hessian is its weight, so that histograms need not hold both."""
    min_hessian: float
    """The least curvature, in rows, on which a Newton step is taken."""
    floor: float
    """The share of the first loss below which progress is measured against that share.

    The log loss of separable classes would otherwise keep improving for ever.
    """


def _mean(target: np.ndarray, weight: np.ndarray, n_outputs: int) -> np.ndarray:
    return np.array([np.average(target, weights=weight)])


def _log_odds(target: np.ndarray, weight: np.ndarray, n_outputs: int) -> np.ndarray:
    totals = np.bincount(target.astype(np.intp), weight, max(n_outputs, 2))
    logs = np.log(np.maximum(totals / totals.sum(), 1e-15))  # a class may weigh 0
    return np.diff(logs) if n_outputs == 1 else logs - logs.mean()


def loss_for(n_classes: int) -> Loss:
    """Return squared error for 0 classes, and otherwise log loss."""
    if n_classes == 0:
        return Loss(SQUARED, _mean, unit_hessian=True, min_hessian=0.0, floor=1e-6)
    code = BINOMIAL if n_classes == 2 else MULTINOMIAL
    return Loss(code, _log_odds, unit_hessian=False, min_hessian=1e-3, floor=0.3)

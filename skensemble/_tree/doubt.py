"""How much each column of many levels looks like noise.

Sorting many levels finds a large gain even in noise. A split search takes that gain
off, but only as far as the levels fail an analysis of variance on the whole table:
the same deduction would hide a column that does matter.
"""

import numpy as np

from .._inputs.rows import DistinctRows
from .kernels.binning import Bins
from .training import TrainingSet, weight_in_rows

_FEW_LEVELS = 8  # these offer no more cuts than a number does
_UNCLEAR, _CLEAR = 2.5, 3.5  # standard deviations of evidence


def doubt_by_column(
    training: TrainingSet, rows: DistinctRows, bins: Bins
) -> np.ndarray:
    """Return for each bin column 1 if it seems to be noise, down to 0 if it is not."""
    doubts, X = np.zeros(len(training.n_levels), np.float32), training.X
    features = [j for j, n in enumerate(training.n_levels) if (n or 0) > _FEW_LEVELS]
    if features:
        first = rows.first
        sizes = weight_in_rows(rows, training.factors_of(first))
        counts = np.ones(len(first))
        if np.maximum(sizes - 1, 0).mean() > 0.1:  # fewer repeats change little
            counts = np.where(rows.by_chance, np.maximum(sizes, 1), 1)
        test = _classes if training.n_classes else _numbers
        targets = training.target[first].reshape(len(first), -1).T
        # The best of several targets' evidence is higher by chance alone.
        limits = np.sqrt(np.square([_UNCLEAR, _CLEAR]) + 2 * np.log(len(targets)))
        for j in features:
            codes = np.fmax(X[j][first] + 1, 0).astype(np.intp)
            statistic, freedom = max(test(codes, y, counts) for y in targets)
            evidence = (statistic - freedom) / np.sqrt(2 * max(freedom, 1))
            doubts[j] = np.interp(evidence, limits, [1, 0])
    return doubts[bins.feature]


def _classes(codes: np.ndarray, y: np.ndarray, counts: np.ndarray) -> tuple[float, int]:
    """Return Pearson's chi-square of levels against classes, and its freedom."""
    by_level, by_class = np.bincount(codes, counts), np.bincount(y, counts)
    cells = np.bincount(codes * len(by_class) + y, counts)
    level, own = np.divmod(seen := np.flatnonzero(cells), len(by_class))
    shares = np.sum(cells[seen] ** 2 / (by_level[level] * by_class[own]))
    freedom = (np.count_nonzero(by_level) - 1) * (np.count_nonzero(by_class) - 1)
    return counts.sum() * (shares - 1), int(freedom)


def _numbers(codes: np.ndarray, y: np.ndarray, counts: np.ndarray) -> tuple[float, int]:
    """Return the squares between the levels over the variance, and their freedom."""
    y = (y - y[0]) / (np.ptp(y) or 1)
    y = y - np.average(y, weights=counts)
    variance = np.average(y**2, weights=counts) or 1
    sizes, sums = np.bincount(codes, counts), np.bincount(codes, counts * y)
    between = np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0])
    return between / variance, int(np.count_nonzero(sizes)) - 1

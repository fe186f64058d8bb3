"""The range of a model's first rows. A warm start keeps the bins made for it."""

from typing import Any

import numpy as np
from scipy import sparse

_SAMPLE = 1000


def measure_ranges(X: Any, weight: np.ndarray | None) -> tuple[Any, ...]:
    """Return each feature's lowest and highest value, and the number of rows."""
    X = _weighted_rows(X, weight)
    ends: Any
    if sparse.issparse(X):
        ends = [np.ravel(end(axis=0).toarray()) for end in (X.nanmin, X.nanmax)]
        return *ends, X.shape[0]
    if isinstance(X, list):
        ends = [[end.reduce(column) for column in X] for end in (np.fmin, np.fmax)]
    else:
        ends = [end.reduce(X, axis=0) for end in (np.fmin, np.fmax)]
    return *np.array(ends, np.float64), X.shape[0]


def estimate_ranges(X: Any, weight: np.ndarray | None) -> tuple[Any, ...]:
    """Measure a sample of the rows, which costs a large table nothing."""
    rows = np.arange(X.shape[0]) if weight is None else np.flatnonzero(weight)
    if len(rows) > _SAMPLE:
        rows = np.random.default_rng(0).choice(rows, _SAMPLE)
    return measure_ranges(_take(X, rows), None)


def check_ranges(ranges: tuple[Any, ...], X: Any, weight: Any, names: Any) -> None:
    """Refuse new rows of which many lie where the bins cannot tell them apart."""
    (low, high, n_first), X = ranges, _weighted_rows(X, weight)

    def outside(values: np.ndarray, j: Any) -> np.ndarray:
        return (values == values) & ~((low[j] <= values) & (values <= high[j]))

    if sparse.issparse(X):
        counts = np.bincount(X.indices, outside(X.data, X.indices), X.shape[1])
    else:
        columns = X if isinstance(X, list) else X.T
        counts = np.array([outside(c, j).sum() for j, c in enumerate(columns)])
    expected = X.shape[0] * (0.03 + 6 / n_first)
    if counts.max() > expected + 3 * np.sqrt(expected):
        raise ValueError(
            f"In column {names[counts.argmax()]!r}, {counts.max() / X.shape[0]:.0%} of "
            "the rows lie outside the range of the first fit. With warm_start, new "
            "trees keep its bins and cannot learn them. Fit anew on all rows."
        )


def _weighted_rows(X: Any, weight: np.ndarray | None) -> Any:
    return X if weight is None or weight.all() else _take(X, weight > 0)


def _take(X: Any, rows: np.ndarray) -> Any:
    return type(X)(column[rows] for column in X) if isinstance(X, list) else X[rows]

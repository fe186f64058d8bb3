"""The range of a model's first rows. A warm start keeps the bins made for it."""

from typing import Any

import numpy as np
from scipy import sparse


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
    if weight is None or weight.all():
        return X
    return type(X)(c[weight > 0] for c in X) if isinstance(X, list) else X[weight > 0]

"""The rows, columns and weights of a table that the default stack's parts learn on."""

from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.rows import DistinctRows
from .._inputs.weights import cap_heavy_rows

_SWAY = 3
"""A row may weigh as much as the lighter rows, times this over the root of n."""
_MIN_RANGE, _MAX_SPREAD = 1, 4
"""The columns of `TableEncoder` keep to these."""
_SPREAD_ROWS = 1000  # they come shuffled


def tempered(weight: np.ndarray | None, codes: np.ndarray | None = None) -> Any:
    """Cap weights so that no single row decides a fit.

    Each class is taken alone, so that weights which balance the classes stay.
    """
    if weight is None:
        return None
    weight = weight.copy()
    codes = np.zeros(len(weight), np.intp) if codes is None else codes
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.bincount(codes).cumsum()[:-1]):
        if n_rows := np.count_nonzero(weight[rows]):
            weight[rows] = cap_heavy_rows(weight[rows], _SWAY / np.sqrt(n_rows))
    return weight


def sample_rows(
    X: Any, target: np.ndarray, weight: np.ndarray | None, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `limit` distinct rows, and their weights with a mean of 1.

    They come in the order of their hashes, which is as good as shuffled, and the
    same whether a row is repeated or weighted.
    """
    rows = DistinctRows(X, target, weight)
    weight = rows.weight[:limit]
    return rows.first[:limit], weight / weight.mean()


def strongest_columns(
    X: Any, targets: np.ndarray, weight: np.ndarray, limit: int
) -> np.ndarray:
    """Return up to `limit` scaled columns, those that vary most with the targets."""
    if X.shape[1] <= limit:
        return np.arange(X.shape[1])
    centered = targets - np.average(targets, axis=0, weights=weight)
    pulls = (centered * weight[:, None]).astype(X.dtype)
    strength = sum(np.square(X.T @ pull) for pull in pulls.T)
    return np.sort(np.argsort(-strength, kind="stable")[:limit])


def column_units(X: np.ndarray, was_sparse: bool) -> np.ndarray:
    """Return divisors that standardize the columns which are not scaled yet."""
    if was_sparse:  # it would blow up rare words
        return np.ones(X.shape[1])
    ranges = np.ptp(X, axis=0)
    some = (X[:_SPREAD_ROWS] - X[0]) / np.where(ranges > 0, ranges, 1)
    spreads = ranges * some.std(axis=0)
    is_raw = (ranges < _MIN_RANGE) | (spreads > _MAX_SPREAD)
    return np.where(is_raw & (spreads > 0), spreads, 1.0)


def dense_columns(X: Any, columns: np.ndarray) -> np.ndarray:
    """Return some columns as a float64 array."""
    X = X if len(columns) == X.shape[1] else X[:, columns]
    return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, np.float64)

"""Some rows and columns of a table, for models whose cost grows fast with its size."""

from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.rows import distinct_rows, hash_table


def sample_rows(
    X: Any, target: np.ndarray, weight: np.ndarray | None, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `limit` distinct rows, and their weights with a mean of 1.

    They come in the order of their hashes, which is as good as shuffled, and the
    same whether a row is repeated or weighted.
    """
    rows = distinct_rows(hash_table(X), target, weight)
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


def dense_columns(X: Any, columns: np.ndarray) -> np.ndarray:
    """Return some columns as a float64 array."""
    X = X if len(columns) == X.shape[1] else X[:, columns]
    return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, np.float64)

"""Whether chance can explain equal rows, or they must be copies of one observation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

_CROWDED = 0.2
_FEW_ROWS = 32  # so few kinds of rows are a design, not a sample
SAMPLE, _HEAD, _MAX_COLUMNS = 1024, 128, 256


def is_crowded(X: Any, rows: np.ndarray, n_kinds: int) -> bool:
    """Tell whether a new row might well equal one of `n_kinds` distinct ones.

    `rows` are all of those, or a sample. The chance that two rows agree is built up a
    column at a time, coarse ones first.
    """
    if n_kinds <= _FEW_ROWS:
        return True
    n = len(rows)
    cell, n_pairs, expected = np.zeros(n, np.int64), n * (n - 1), float(n_kinds)
    for column in _coarse_columns(X, rows):
        values, codes, counts = np.unique(
            column, return_inverse=True, return_counts=True
        )
        _, _, cell, sizes = np.unique_all(cell * len(values) + codes)
        n_agreeing = int(sizes @ (sizes - 1))
        if n_agreeing == n_pairs > 0:
            continue  # this column follows from the others
        # Distinct rows never agree in their last column, so they understate it.
        alone = int(counts @ (counts - 1)) / (n * (n - 1))
        if _is_whole(values):
            alone = max(alone, 1 / (np.nanmax(values) - np.nanmin(values) + 1))
        expected, n_pairs = (
            expected * max(n_agreeing / (n_pairs or 1), alone),
            n_agreeing,
        )
        if expected < _CROWDED or (n == n_kinds and not n_pairs):
            break
    return expected >= _CROWDED


def _is_whole(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and np.isfinite(known).all() and not (known % 1).any())


def _coarse_columns(X: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the fullest columns, from those of few values to those of many."""
    if sparse.issparse(X):
        X, rows = sparse.csc_array(X[rows]), np.arange(len(rows))
        fullness = (X[rows[:_HEAD]] != 0).sum(axis=0)
    else:
        X = X if isinstance(X, list) else X.T
        fullness = np.array([np.count_nonzero(own[rows[:_HEAD]]) for own in X])

    def read(j: int, some: np.ndarray) -> np.ndarray:
        column = X[:, [j]].toarray()[:, 0] if sparse.issparse(X) else X[j]
        return column[some].astype(np.float64)

    def fineness(j: int) -> tuple[int, bool]:
        values = np.unique(read(j, rows[:_HEAD]))
        return len(values), _is_whole(values)  # a row number must come last

    fullest = np.argsort(-fullness, kind="stable")[:_MAX_COLUMNS].tolist()
    return (read(j, rows) for j in sorted(fullest, key=fineness))

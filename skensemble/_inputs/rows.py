"""Rows in an order that depends on their content alone, with duplicates merged.

Random draws are made from this order. So a whole-number weight equals repeating
the row, a zero weight equals dropping it, and shuffling a table changes nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._simd.arrays import blocks, float_type, read_only
from .._simd.hashing import hash_column, hash_rows, hash_sparse_rows

COPIES_PER_DRAW = 5
"""Up to this many copies a row on average, repeating rows equals weighting them."""


class DistinctRows(NamedTuple):
    """The distinct (features, target) pairs that have weight."""

    order: np.ndarray
    """Every row with weight, copies side by side."""
    starts: np.ndarray
    """Where each distinct row starts in `order`."""
    weight: np.ndarray
    """Each distinct row's total weight."""

    @property
    def first(self) -> np.ndarray:
        """One row of the table for each distinct row."""
        return self.order[self.starts]

    @property
    def copies(self) -> np.ndarray:
        """How many rows of the table each distinct row stands for."""
        return np.diff(self.starts, append=len(self.order))

    @property
    def n_draws(self) -> int:
        """The size of an epoch or a bootstrap, whatever the weights' scale.

        It is the number of distinct rows, and rises toward the number of all rows
        in a table of mostly duplicates, whose rare rows would else be missed.
        """
        n_distinct = len(self.starts)
        return max(n_distinct, len(self.order) - (COPIES_PER_DRAW - 1) * n_distinct)


def hash_table(X: Any) -> np.ndarray:
    """Hash each row of an array, a canonical CSR matrix or `Columns`."""
    hashes = np.zeros(X.shape[0], np.uint64)
    if sparse.issparse(X):
        hash_sparse_rows(*map(read_only, (X.data, X.indices, X.indptr)), hashes)
    elif isinstance(X, list) or X.flags.f_contiguous:
        for column, values in enumerate(X if isinstance(X, list) else X.T):
            hash_column(read_only(values, float_type(values)), column, hashes)
    else:
        for part in blocks(len(X), max(2**22 // X.shape[1], 1)):
            hash_rows(read_only(X[part], float_type(X)), hashes[part])
    return hashes


def distinct_rows(
    hashes: np.ndarray, target: np.ndarray, weight: np.ndarray | None
) -> DistinctRows:
    """Sort rows by the 64-bit hash of their features and target, and merge equals."""
    hashes = hashes.copy()
    hash_column(read_only(target, np.float64), -1, hashes)
    order = np.argsort(hashes)
    if weight is not None:
        order = order[weight[order] > 0]
    hashes = hashes[order]
    starts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))
    if weight is None:
        total = np.diff(starts, append=len(order)).astype(np.float64)
    else:
        total = np.add.reduceat(weight[order], starts)
    return DistinctRows(order, starts, total)

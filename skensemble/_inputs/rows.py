"""Rows in an order that depends on their content alone, with duplicates merged.

Random draws are made from this order. So a whole-number weight equals repeating
the row, a zero weight equals dropping it, and shuffling a table changes nothing.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._simd.arrays import blocks, float_type, read_only
from .._simd.hashing import hash_column, hash_rows, hash_sparse_rows
from .chance import SAMPLE, is_crowded
from .weights import cap_heavy_rows

COPIES_PER_DRAW = 5
"""Up to this many copies a row on average, repeating rows equals weighting them."""
COMMON = 32
"""So many typical rows' weight may be a common case, and not one observation."""

_MANY_ROWS = 100


class DistinctRows:
    """The distinct (features, target) pairs that have weight, by their 64-bit hash.

    `hashes` are those of `hash_table`. Equal rows of two `groups` stay apart.
    """

    def __init__(
        self,
        X: Any,
        target: np.ndarray,
        weight: np.ndarray | None,
        groups: np.ndarray | None = None,
        hashes: np.ndarray | None = None,
    ) -> None:
        self._X, self._targets = X, target.reshape(len(target), -1)
        self.target_keys = (
            target if target.ndim == 1 else (hash_table(target) >> 11) / 2**53
        )
        """Each row's target; for several, a number that is equal where they all are."""
        self._hashes = hash_table(X) if hashes is None else hashes
        keys = self._hashes.copy()
        if groups is not None:
            hash_column(read_only(groups + 1, np.float64), -2, keys)
        hash_column(read_only(self.target_keys, np.float64), -1, keys)
        order = np.argsort(keys)
        self.order = order = order if weight is None else order[weight[order] > 0]
        """Every row with weight, copies side by side."""
        keys = keys[order]
        self.starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        """Where each distinct row starts in `order`."""
        self.weight = (
            self.copies.astype(np.float64)
            if weight is None
            else np.add.reduceat(weight[order], self.starts)
        )

    @property
    def first(self) -> np.ndarray:
        """One row of the table for each distinct row."""
        return self.order[self.starts]

    @property
    def copies(self) -> np.ndarray:
        """How many rows of the table each distinct row stands for."""
        return np.diff(self.starts, append=len(self.order))

    @property
    def hashes(self) -> np.ndarray:
        """The hash of each distinct row's features."""
        return self._hashes[self.first]

    @cached_property
    def has_twin(self) -> np.ndarray:
        """Whether a row's features recur in another distinct row."""
        ordered = np.sort(hashes := self.hashes)
        return np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])

    @cached_property
    def by_chance(self) -> np.ndarray:
        """Whether a row's repeats would be observations of their own, not copies.

        Chance must explain both its features and its target. Features that recur with
        another target are such, and so are all in a table with few kinds of rows. One
        to three rows that tower over all others are common cases too.
        """
        first, twins, hashes = self.first, self.has_twin, self.hashes
        kinds = np.sort(np.unique_all(hashes[:SAMPLE]).indices)
        n_kinds = np.sum(~twins) + len(np.unique(hashes[twins]))
        explained = twins | (twins.all() or is_crowded(self._X, first[kinds], n_kinds))
        if twins.any():
            _, examples, own, counts = np.unique_all(self.target_keys[first])
            sample = first[examples[:: len(counts) // SAMPLE + 1]]
            if not is_crowded(self._targets, sample, len(counts)):
                explained[twins] = counts[own[twins]] > 1
        towers = self.weight > COPIES_PER_DRAW * np.median(self.weight)
        return explained | (towers & (towers.sum() <= 3))

    @cached_property
    def n_draws(self) -> int:
        """The size of an epoch or a bootstrap, whatever the weights' scale.

        It is the number of distinct rows. It rises toward the number of all rows in
        a table of mostly chance repeats, whose rare rows would else be missed.
        """
        n_distinct = len(self.starts)
        if len(self.order) <= COPIES_PER_DRAW * n_distinct:
            return n_distinct
        n_observed = int(np.where(self.by_chance, self.copies, 1).sum())
        return max(n_distinct, n_observed - (COPIES_PER_DRAW - 1) * n_distinct)

    def capped(self, weight: np.ndarray, ratio: float) -> np.ndarray:
        """Apply `cap_heavy_rows`, unless the table is small or mostly repeats."""
        is_sample = _MANY_ROWS <= len(self.starts) == self.n_draws
        return cap_heavy_rows(weight, ratio) if is_sample else weight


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

"""Predicting from the entries of a CSR matrix that is mostly zeros."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.workers import checkpoint, count_threads, run_blocks
from .._simd.arrays import blocks, round_up
from .forest import count_trees
from .kernels.binning import TILE, Bins, SparseBins
from .kernels.nodes import Forest
from .kernels.slots import MAX_SLOTS
from .kernels.sparse import add_leaves, apply_tree
from .prediction import Predictor
from .sparse import arrangement, bin_entries, has_few_values

_BLOCK = 2**15
_LEAST_FOR_A_THREAD = 1024  # rows
# With fewer columns, it is faster to write out a block's zeros:
_COLUMNS_FOR_LARGE_TREES, _COLUMNS_PER_SMALL_TREE = 1024, 32


def make_predictor(X: Any, bins: Bins, *others: Any) -> Predictor:
    """Return the kind of `Predictor` that suits a table. All give the same results."""
    kind = SparsePredictor if has_few_values(X, len(bins.feature)) else Predictor
    return kind(X, bins, *others)


def _find_leaves(forest: Forest, trees: range, table: SparseBins) -> Iterator[Any]:
    """Yield each row's leaf in each tree in turn, in one array."""
    rows, leaves = arrangement(table.n_rows), np.empty(table.n_rows, np.uint32)
    for tree in trees:
        checkpoint()
        apply_tree(forest, tree, table, rows, leaves)
        yield leaves


def add_sparse_trees(
    forest: Forest, trees: range, table: SparseBins, scores: np.ndarray
) -> None:
    """Add the predictions of some trees to `scores`, (outputs, rows)."""
    for tree, leaves in zip(trees, _find_leaves(forest, trees, table), strict=True):
        add_leaves(forest, tree, leaves, scores)


class SparsePredictor(Predictor):
    """Sends a table through a forest in time and memory that follow its entries."""

    def sums(self, bounds: Sequence[int]) -> np.ndarray:
        """Sum the trees between each two bounds: (members, outputs, rows)."""
        if self._suits_cells():
            return super().sums(bounds)
        out = np.empty((len(bounds) - 1, self.n_outputs, self.n_rows))

        def predict(part: slice, table: SparseBins) -> None:
            for member, (first, stop) in enumerate(pairwise(bounds)):
                scores = np.zeros((self.n_outputs, table.n_rows))
                add_sparse_trees(self.forest, range(first, stop), table, scores)
                out[member, :, part] = scores

        self._in_binned_blocks(predict)
        return out

    def _adder(self) -> Callable[[range, np.ndarray], None]:
        table = self._bin(slice(None))
        return lambda trees, scores: add_sparse_trees(self.forest, trees, table, scores)

    def leaves(self) -> np.ndarray:
        """Return each row's leaf in each tree: (rows, trees)."""
        if self._suits_cells():
            return super().leaves()
        trees = range(count_trees(self.forest))
        out = np.empty((len(trees), self.n_rows), np.int32)

        def apply(part: slice, table: SparseBins) -> None:
            for tree, leaves in enumerate(_find_leaves(self.forest, trees, table)):
                out[tree, part] = leaves

        self._in_binned_blocks(apply)
        return out.T

    def _suits_cells(self) -> bool:
        n_trees, most = count_trees(self.forest), _COLUMNS_FOR_LARGE_TREES
        if len(self.forest.nodes) < 2 * MAX_SLOTS * n_trees:
            most = _COLUMNS_PER_SMALL_TREE * n_trees
        return self.n_rows < TILE or len(self.binner.bins.feature) <= most

    def _bin(self, part: slice) -> SparseBins:
        return bin_entries(self.binner.X, self.binner.bins, part)

    def _in_binned_blocks(self, function: Callable[[slice, SparseBins], None]) -> None:
        n_threads = count_threads(self.n_jobs)
        n_parts = round_up(-(-self.n_rows // _BLOCK), n_threads)
        parts = blocks(
            self.n_rows, max(-(-self.n_rows // n_parts), _LEAST_FOR_A_THREAD)
        )
        run_blocks(lambda part: function(part, self._bin(part)), parts, n_threads)

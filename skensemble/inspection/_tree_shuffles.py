"""Predictions on a table with one column shuffled, for skensemble's tree models.

The table is binned once, and only the trees that test the column are applied again.
What stands for a table here is its sums of trees: (bundle, output, row). A *bundle*
is a run of the model's seeds.
"""

import copy
import queue
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._core.workers import Workers, checkpoint
from .._simd.arrays import aligned_zeros, blocks, read_only
from .._tree.base import TreeEnsemble, both_classes
from .._tree.binning import Binner, empty_bins
from .._tree.forest import count_trees, find_splits, pick_trees, without_unused_bins
from .._tree.kernels.binning import TILE, Bins
from .._tree.kernels.nodes import NODES, VALUES, Forest
from .._tree.kernels.predict import add_trees, apply_trees
from .._tree.kernels.slots import MAX_SLOTS
from .._tree.prediction import prediction_scratch, sum_vector_trees
from .._tree.staged import Staged
from ..metrics._model import Model
from ..metrics._versions import Blends, favourites
from ._runs import runs_within
from .kernels.rewalk import (
    MAX_COPIES,
    Change,
    Passage,
    RewalkScratch,
    Walked,
    move_rows,
)

MAX_BUNDLES = 8
MAX_CELLS = 2**30
"""Of all threads' copies of the bins."""

_VISITS_A_CALL = 2**21  # rows × trees: at most about a tenth of a second
_LARGE_TREE = 3 * MAX_SLOTS // 2  # nodes
_NODES_A_FEATURE = 100
_CELLS_AT_ONCE = 2**16
_BYTES_OF_COPIES = 2**25


def takes_trees(model: Model, n_rows: int) -> bool:
    """Tell whether a model is a tree model of ours, which sees the table as it is."""
    final = model.final
    if model.transformers or type(final).__module__ != "skensemble":
        return False
    return isinstance(final, TreeEnsemble) and n_rows * _count_used(final) <= MAX_CELLS


def _count_used(model: Any) -> int:
    return min(len(Bins(*model._bins).feature), len(Forest(*model._forest).nodes))


class BundleBlends(Blends):
    """The versions of a tree model, from its bundles' sums in place of a table."""

    suffix = ""

    def __init__(self, model: Model, sizes: np.ndarray, *, contrasts: bool) -> None:
        bundled = copy.copy(model)
        bundled.n_seeds = len(sizes)
        super().__init__(bundled)
        if not contrasts:
            self.n_contrasts, self.n_versions, self._weights = 0, 1, self._weights[:1]
        self._divisors = (self._weights @ sizes)[:, None, None]

    def row_blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        """Cut the sums into parts whose versions stay in the cache."""
        size = _CELLS_AT_ONCE // (self.n_versions * X.shape[1]) + TILE
        return ((part, X[..., part]) for part in blocks(X.shape[2], size))

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Return what a method gives for every version. Labels come as codes."""
        final, scores = self.model.final, self._blend(X, 1)
        scores /= self._divisors
        is_boosted, is_single = isinstance(final, Staged), scores.shape[1] == 1
        if self.model.classes is None:
            return final._link.apply(scores) if is_boosted else scores[:, 0]
        if method == "predict_proba":
            return final._link.apply(scores) if is_boosted else both_classes(scores)
        support = scores[:, 0] if is_single else np.swapaxes(scores, 1, 2)
        if method == "decision_function":
            return support
        if is_single and not is_boosted:
            support -= 0.5
        return favourites(support).astype(np.int16)


def _on_a_grid(forest: Forest) -> Forest:
    """Round the leaves' last bits away, so that every sum of trees is exact.

    Taking a tree out and putting it back then leaves no trace, and ties stay ties.
    """
    largest = np.maximum.reduceat(np.abs(forest.values), forest.starts[:-1, VALUES])
    exponent = np.frexp(largest.sum())[1] - 51
    values = np.ldexp(np.rint(np.ldexp(forest.values, -exponent)), exponent)
    return forest._replace(values=read_only(values))


class TreeShuffler:
    """Sums a tree model's trees on shuffled bins. Threads may share it.

    A tree takes several shuffles while it is in the cache. So the table has that many
    copies of each row in turn.
    """

    def __init__(
        self, model: Model, X: Any, donors: np.ndarray, workers: Workers
    ) -> None:
        final = model.final
        forest, self.bins = Forest(*final._forest), Bins(*final._bins)
        if sparse.issparse(X):
            forest, self.bins = without_unused_bins(forest, self.bins)
        self.forest, self.n_outputs = _on_a_grid(forest), final._n_outputs
        self.one_output_a_tree = final._one_output_a_tree
        self._bundle(model)
        self.donors, (n_repeats, self.n_rows) = donors, donors.shape
        self.table = empty_bins(len(self.bins.feature), max(self.n_rows, TILE))
        Binner(final._read(X), self.bins).write_all(self.table, 0, workers)
        a_copy = self.table.size + 64 * self.n_outputs * self.n_rows  # with its sums
        self.n_copies = min(n_repeats, MAX_COPIES, _BYTES_OF_COPIES // a_copy + 1)
        self._spare_tables: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
        self._width = self.n_rows * self.n_copies
        self._step = _VISITS_A_CALL // self._width + 1
        every = np.arange(count_trees(forest))
        self.unshuffled = self._sum(self.forest, every, self.table, self.n_rows)
        is_large = len(forest.nodes) > _LARGE_TREE * len(every)
        self._walked = self._walk(workers) if is_large else None
        self._users = self._find_users(final.n_features_in_)

    def _bundle(self, model: Model) -> None:
        n_seeds, n_trees = max(model.n_seeds, 1), count_trees(self.forest)
        n_bundles = min(n_seeds, MAX_BUNDLES)
        seeds = np.arange(n_bundles + 1) * n_seeds // n_bundles
        self.whole = BundleBlends(model, np.diff(seeds), contrasts=False)
        self.blends = BundleBlends(model, np.diff(seeds), contrasts=True)
        self.bounds = seeds * (n_trees // n_seeds)
        if hasattr(model.final, "_bounds"):  # a booster's seeds stop when they like
            self.bounds = np.array(model.final._bounds())[seeds]

    def _find_users(self, n_features: int) -> Any:
        """Return a CSR matrix that marks, by feature, the trees that may test it."""
        shape = n_features, count_trees(self.forest)
        if len(self.forest.nodes) > _NODES_A_FEATURE * shape[0] * shape[1]:
            return sparse.csr_array(np.ones(shape, bool))  # looking would not pay
        splits, columns, _ = find_splits(self.forest)
        starts = splits.searchsorted(self.forest.starts[:, NODES])
        cells = np.ones(len(splits), bool), self.bins.feature[columns], starts
        users = sparse.csc_array(cells, shape).tocsr()
        users.sum_duplicates()
        return users

    def _sum(
        self, picked: Forest, trees: np.ndarray, table: np.ndarray, n_rows: int
    ) -> np.ndarray:
        """Sum by bundle the trees with these numbers, which `picked` holds."""
        bounds, scratch = trees.searchsorted(self.bounds), prediction_scratch()
        sums = aligned_zeros((len(bounds) - 1, self.n_outputs, n_rows), np.float64)
        is_small = np.all(np.diff(picked.starts[:, NODES]) < 2 * MAX_SLOTS)
        is_single = self.one_output_a_tree
        for run in blocks(len(trees), self._step):
            checkpoint()
            ends = bounds.clip(run.start, run.stop).tolist()
            for (first, stop), own in zip(pairwise(ends), sums, strict=True):
                if first < stop and is_small and not is_single:
                    found = np.empty((1, *own.shape))
                    sum_vector_trees(picked, [first, stop], table, found)
                    own += found[0]
                elif first < stop:
                    add_trees(picked, is_single, first, stop, table, scratch, own)
        return sums

    def _walk(self, workers: Workers) -> Walked:
        leaves = np.empty((count_trees(self.forest), self.n_rows), np.uint32)

        def apply(run: slice) -> None:
            picked = self.forest._replace(starts=self.forest.starts[run.start :])
            apply_trees(picked, self.table, prediction_scratch(), leaves[run])

        workers.map(apply, blocks(len(leaves), self._step))
        bundles = np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))
        return Walked(leaves, bundles, read_only(-self.forest.values))

    def shuffle(self, column: int) -> Iterator[np.ndarray] | None:
        """Return the sums after each shuffle, or None if none can change them."""
        first, stop = self._users.indptr[column : column + 2]
        trees = self._users.indices[first:stop].astype(np.int64)
        is_own = self.bins.feature == column
        bins = self.table[is_own, : self.n_rows]
        if not len(trees) or np.all(bins == bins[:, :1]):
            return None
        again = self._apply_again if self._walked is None else self._walk_again
        batches = again(trees, self._changes(is_own))
        n = self.n_copies
        firsts = range(0, len(self.donors), n)
        return (
            sums[..., k::n]
            for sums, first in zip(batches, firsts, strict=True)
            for k in range(min(n, len(self.donors) - first))
        )

    def _changes(self, is_own: np.ndarray) -> Iterator[Change]:
        """Yield the copies with the marked columns shuffled, for batches of donors."""
        n, width = self.n_copies, self._width
        try:
            table = self._spare_tables.get_nowait()
        except queue.Empty:
            table = empty_bins(len(self.table), width + TILE)
            table[:, :width] = self.table[:, : self.n_rows].repeat(n, axis=1)
        old = table[is_own, :width]
        for first in range(0, len(self.donors), n):
            donors = self.donors.take(range(first, first + n), 0, mode="wrap")
            new = table[is_own, :width] = self.table[is_own].take(donors.T.ravel(), 1)
            differs = np.zeros((self.n_rows, MAX_COPIES), np.uint8)
            differs[:, :n] = (new != old).any(axis=0).reshape(-1, n)
            rows = np.flatnonzero(differs.view(np.uint64)).astype(np.uint32)
            yield Change(table, n, is_own, int(is_own.argmax()), differs, rows)
        table[is_own, :width] = old
        self._spare_tables.put(table)

    def _apply_again(
        self, trees: np.ndarray, changes: Iterator[Change]
    ) -> Iterator[np.ndarray]:
        """Apply small trees to all rows, which is quicker than picking some."""
        picked, others = self.forest, np.zeros(1)
        if len(trees) < count_trees(self.forest):
            picked = pick_trees(self.forest, trees)
            others = self.unshuffled - self._sum(picked, trees, self.table, self.n_rows)
            others = others.repeat(self.n_copies, axis=2)
        for change in changes:
            yield others + self._sum(picked, trees, change.bins, self._width)

    def _walk_again(
        self, trees: np.ndarray, changes: Iterator[Change]
    ) -> Iterator[np.ndarray]:
        """Walk large trees for the rows that may reach another leaf."""
        n_nodes = np.diff(self.forest.starts[:, NODES])[trees]
        scratch = RewalkScratch(
            prediction_scratch(),
            np.empty(n_nodes.max(), np.uint32),
            np.empty(n_nodes.max(), Passage.dtype),
            np.empty(self._width + MAX_COPIES, np.uint32),
        )
        for change in changes:
            sums = self.unshuffled.repeat(self.n_copies, axis=2)
            for run in runs_within(n_nodes + self._width, _VISITS_A_CALL):
                checkpoint()
                move_rows(self.forest, trees[run], self._walked, change, scratch, sums)
            yield sums

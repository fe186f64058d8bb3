"""Predicting with a forest, in blocks of rows on threads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.workers import count_threads, run_blocks
from .._simd.arrays import aligned_zeros, blocks, round_up
from .._simd.vector import LANES
from .binning import Binner, count_bins
from .forest import count_trees
from .kernels import predict as kernels
from .kernels.binning import TILE, Bins
from .kernels.nodes import NODES, Forest
from .kernels.predict import BLOCK, WALKERS
from .kernels.predict_outputs import BATCH, OUTPUT_LANES, TreeBatch, add_vector_trees
from .kernels.predict_rows import TREE_LANES, predict_rows
from .kernels.slots import MAX_SLOTS, SlotScratch, SlotTest

_WORTH_THREADS = 2**21  # visits to a node of a small tree: about half a millisecond
_LONGEST_TASK = 2**29


def prediction_scratch(n_rows: int = BLOCK) -> kernels.WalkScratch:
    """Allocate one thread's buffers for prediction."""
    allocate = aligned_zeros if n_rows >= TILE else np.empty
    return kernels.WalkScratch(
        allocate(BLOCK, np.uint8),
        SlotScratch(
            np.empty(MAX_SLOTS, SlotTest.dtype),
            np.empty(2 * MAX_SLOTS, np.uint8),
            np.empty(MAX_SLOTS, np.uint32),
            allocate(MAX_SLOTS, np.float64),
        ),
        allocate((3, 2, WALKERS + LANES), np.int32),
        allocate((2, WALKERS + LANES), np.int64),
        np.empty(BLOCK, np.uint32),
    )


def tabulate_stumps(
    forest: Forest, bins: Bins, n_outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Collapse stumps to one table for each column. Also return where each starts."""
    starts = np.append(0, np.cumsum(count_bins(bins)))
    tables = aligned_zeros((int(starts[-1]), round_up(n_outputs, 8)), np.float64)
    kernels.tabulate_stumps(forest, n_outputs, starts, tables)
    return tables, starts


def sum_for_few_rows(
    X: np.ndarray, bins: tuple, forest: tuple, n_outputs: int
) -> np.ndarray:
    """Sum every tree, (outputs, rows), with as little Python as can be."""
    scores = np.zeros((n_outputs, len(X)))
    scratch = np.empty(len(bins[0]) + TREE_LANES, np.int64)
    predict_rows(X.astype(float, "C"), bins, forest, scratch, scores)
    return scores


def sum_vector_trees(
    forest: Forest, bounds: Sequence[int], binned: np.ndarray, out: np.ndarray
) -> None:
    """Write sums of small trees of many outputs to `out`, (members, outputs, rows)."""
    scratch, (_, n_outputs, n_rows) = prediction_scratch().small, out.shape
    batch = TreeBatch(
        np.empty((BATCH, BLOCK), np.uint8),
        np.empty((BATCH, MAX_SLOTS, 2), np.int64),
        np.empty(BATCH, np.int64),
        aligned_zeros((BATCH, MAX_SLOTS, OUTPUT_LANES), np.float64),
    )
    vectors = blocks(n_outputs, OUTPUT_LANES)
    for member, (first, stop) in enumerate(pairwise(bounds)):
        sums = aligned_zeros((len(vectors), n_rows, OUTPUT_LANES), np.float64)
        add_vector_trees(forest, first, stop, binned, scratch, batch, sums)
        for own, outputs in zip(sums, vectors, strict=True):
            out[member, outputs] = own.T[: outputs.stop - outputs.start]


class Predictor:
    """Sends one table through a forest.

    `one_output_a_tree` says that all leaves of a tree add to the same output.
    """

    def __init__(
        self,
        X: Any,
        bins: Bins,
        forest: Forest,
        n_outputs: int,
        one_output_a_tree: bool,
        n_jobs: int | None,
    ) -> None:
        self.binner, self.forest, self.n_jobs = Binner(X, bins), forest, n_jobs
        self.n_outputs, self.n_rows = n_outputs, self.binner.n_rows
        self.one_output_a_tree = one_output_a_tree
        self._add = partial(kernels.add_trees, forest, one_output_a_tree)

    def sums(self, bounds: Sequence[int]) -> np.ndarray:
        """Sum the trees between each two bounds: (members, outputs, rows)."""
        out = np.empty((len(bounds) - 1, self.n_outputs, self.n_rows))
        tabulated, sizes = None, np.diff(self.forest.starts[:, NODES])
        is_batch = self.n_rows >= LANES
        if is_batch and len(out) == 1 and np.all(sizes == 3):
            tabulated = tabulate_stumps(self.forest, self.binner.bins, self.n_outputs)
        elif is_batch and not self.one_output_a_tree and sizes.max() < 2 * MAX_SLOTS:
            self._in_blocks(
                lambda part: sum_vector_trees(
                    self.forest, bounds, self.binner.block(part), out[..., part]
                )
            )
            return out

        def predict(part: slice) -> None:
            n = part.stop - part.start
            binned, scratch = self.binner.block(part), prediction_scratch(n)
            allocate = aligned_zeros if n >= TILE else np.zeros
            for member in range(len(out)):
                scores = allocate((self.n_outputs, n), np.float64)
                if tabulated:
                    kernels.sum_tables(*tabulated, binned, scores)
                else:
                    self._add(*bounds[member : member + 2], binned, scratch, scores)
                out[member, :, part] = scores

        self._in_blocks(predict)
        return out

    def staged(
        self, bounds: Sequence[int], step: int, lead: int = 0
    ) -> Iterator[np.ndarray]:
        """Yield `sums`, in one array, after each `step` more trees of each member.

        The first stage has `lead` trees more.
        """
        add = self._adder()
        out = np.zeros((len(bounds) - 1, self.n_outputs, self.n_rows))
        ends = range(lead + step, np.diff(bounds).max() + step, step)
        for stage in pairwise([0, *ends]):
            for scores, member in zip(out, pairwise(bounds), strict=True):
                add(range(*member)[slice(*stage)], scores)
            yield out

    def _adder(self) -> Callable[[range, np.ndarray], None]:
        """Bin all rows, and return a function that adds some trees to their scores."""
        table = self.binner.block(slice(0, self.n_rows)), prediction_scratch()
        return lambda trees, scores: self._add(trees.start, trees.stop, *table, scores)

    def leaves(self) -> np.ndarray:
        """Return each row's leaf in each tree: (rows, trees)."""
        out = np.empty((count_trees(self.forest), self.n_rows), np.int32)

        def apply(part: slice) -> None:
            found = np.empty((len(out), part.stop - part.start), np.uint32)
            binned = self.binner.block(part)
            kernels.apply_trees(self.forest, binned, prediction_scratch(), found)
            out[:, part] = found

        self._in_blocks(apply)
        return out.T

    def _in_blocks(self, function: Callable[[slice], None]) -> None:
        n_trees, n_nodes = count_trees(self.forest), len(self.forest.nodes)
        row_cost = min(n_nodes // 64, 64 * n_trees) + n_trees + self.binner.n_features
        if not self.one_output_a_tree:
            row_cost += n_trees * self.n_outputs // OUTPUT_LANES
        if self.n_rows * row_cost < _WORTH_THREADS:
            function(slice(0, self.n_rows))
            return
        # Small trees want the bins to stay in cache, and large ones the tree.
        size = BLOCK if n_nodes < 2 * MAX_SLOTS * n_trees else 8 * BLOCK
        size = min(size, 2**22 // self.binner.n_features, _LONGEST_TASK // row_cost)
        n_threads = count_threads(self.n_jobs)
        n_parts = round_up(-(-self.n_rows // max(size, TILE)), n_threads)
        parts = blocks(self.n_rows, round_up(-(-self.n_rows // n_parts), TILE))
        run_blocks(function, parts, n_threads)

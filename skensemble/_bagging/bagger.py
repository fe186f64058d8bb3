"""Growing bagged trees, and predicting the rows that each one left out."""

import threading
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.workers import Workers, checkpoint
from .._inputs.rows import distinct_rows, hash_table
from .._simd.arrays import aligned_zeros
from .._simd.vector import LANES
from .._tree.binning import Binner, bin_for_training, empty_bins
from .._tree.forest import empty_forest, first_trees, histogram_size, search_scratch
from .._tree.kernels.binning import N_BINS, TILE, Bins
from .._tree.kernels.histogram import WIDE
from .._tree.kernels.nodes import MAX_SET_WORDS, Forest
from .._tree.kernels.predict import add_trees
from .._tree.prediction import prediction_scratch
from .._tree.training import TrainingSet, target_scale, weight_in_rows
from .kernels import bootstrap, grower, pairs
from .kernels.search import MAX_RANKED
from .kernels.state import Bag, Grower, Limits, Pending


class Sampling(NamedTuple):
    """How each tree's rows are drawn."""

    bootstrap: bool
    size: int | float
    """A number of draws, or a share of the usual number."""


class Bagger:
    """Grows any number of trees on one binned table."""

    def __init__(
        self,
        training: TrainingSet,
        bins: Bins,
        sampling: Sampling,
        limits: Limits,
        workers: Workers,
    ) -> None:
        self.training, self.bins, self.limits = training, bins, limits
        self.bootstrap = sampling.bootstrap
        hashes = hash_table(training.X)
        self.rows = rows = distinct_rows(hashes, training.target, training.weight)
        # Equal fingerprints mean that a seed draws the same rows.
        parts = (hashes[rows.first], rows.weight, rows.starts, np.array(sampling))
        self.fingerprint = hash(tuple(zlib.crc32(part.data) for part in parts))
        self.n_draws = int(sampling.size)
        if isinstance(sampling.size, float):
            usual = rows.n_draws if self.bootstrap else len(rows.starts)
            self.n_draws = max(round(sampling.size * usual), 1)

        target = training.target[rows.first]
        order = np.argsort(target, kind="stable") if limits.n_classes else slice(None)
        self.scale = 1.0 if training.n_classes else target_scale(target)
        self.target = target[order] / self.scale
        self.starts, self.stops = rows.starts[order], (rows.starts + rows.copies)[order]
        self.data = bin_for_training(training.X, bins, rows.first[order], workers)
        self.weight = weight_in_rows(rows)
        sizes = np.maximum(np.rint(self.weight[order]), 1).astype(np.int32)
        self.sizes = sizes if limits.min_rows > 1 else sizes[:0]

        self._prepare_draws()
        self._thread = threading.local()

    def _prepare_draws(self) -> None:
        """Set the rows' chances in a bootstrap, and the weight of a draw of each."""
        training, order = self.training, self.rows.order
        self.cumulative, self.guide = np.empty(0), np.empty(0, np.int64)
        self.draw_weight: np.ndarray | None = None
        if not self.bootstrap or training.weight is None:
            return
        chances = training.weight[order]
        if training.class_factors is not None:
            # A rare class that was drawn more often would never be out of bag.
            self.draw_weight = np.maximum(training.class_factors, 1)[
                training.target[order]
            ]
            share = np.average(1 / self.draw_weight, weights=chances)
            chances = chances / self.draw_weight
            self.n_draws = max(round(self.n_draws * share), 1)
        if np.ptp(chances):
            self.cumulative = np.cumsum(chances)
            marks = np.linspace(0, self.cumulative[-1], len(order), endpoint=False)
            self.guide = np.maximum(np.searchsorted(self.cumulative, marks) - 1, 0)

    @property
    def leaves_rows_out(self) -> bool:
        """Whether a tree may miss a row."""
        return self.bootstrap or self.n_draws < len(self.weight)

    def draw(self, seed: int) -> np.ndarray:
        """Return a tree's weight on each row of `rows.order`."""
        rows = self.rows
        counts = np.empty(len(rows.order), np.float64)
        if self.bootstrap:
            key = np.uint64(seed)
            bootstrap.draw_counts(
                key, self.n_draws, self.cumulative, self.guide, counts
            )
            return counts if self.draw_weight is None else counts * self.draw_weight
        weight = self.weight.copy()
        if (n_out := len(weight) - self.n_draws) > 0:
            weight[np.random.default_rng(seed).permutation(len(weight))[:n_out]] = 0
        return np.repeat(weight / rows.copies, rows.copies)

    def grow(self, seed: int) -> tuple[Forest, np.ndarray]:
        """Return one tree, and its decrease in impurity by bin column."""
        if not hasattr(self._thread, "memory"):
            self._thread.memory = self._allocate()
        g, counts = self._thread.memory, self.draw(seed)
        n_rows = bootstrap.fill_bag(counts, self.starts, self.stops, self.target, g.bag)
        g.pending[0], n_pending = (0, 0, n_rows, 0), 1
        g.tree.starts[1], g.gains[:] = (1, 0, 1), 0  # the root, and the shared 1.0
        g.columns[:] = np.arange(len(g.columns))
        while n_pending:
            checkpoint()
            n_pending = grower.grow(g, np.uint64(seed), n_pending)
        tree = first_trees(g.tree, 1)
        np.multiply(tree.values, self.scale, out=tree.values)
        return tree, g.gains.copy()

    def _allocate(self) -> Grower:
        n_rows, n_columns = len(self.target), len(self.bins.feature)
        n_classes, n_padded = self.limits.n_classes, n_rows + 2 * LANES
        n_leaves = min(n_rows, self.n_draws, 2 ** min(self.limits.max_depth, 31))
        n_words = n_leaves * MAX_SET_WORDS * bool(self.bins.categorical.any())
        n_values = min(n_leaves, n_rows // 2) * n_classes if n_classes else n_leaves
        tree = empty_forest(1, 2 * n_leaves, n_words, 1 + n_values)
        tree.values[0] = 1
        return Grower(
            data=self.data,
            limits=self.limits,
            sizes=self.sizes,
            first_categorical=int(np.sum(~self.bins.categorical)),
            bag=Bag(*(np.empty((2, n_padded), t) for t in ("u4", "f4", "f8"))),
            pending=Pending.array(64),
            tree=tree,
            gains=np.zeros(n_columns),
            columns=np.empty(n_columns + LANES, np.uint32),
            marks=np.zeros(n_columns // 64 + 1, np.uint64),
            stats=np.empty(n_padded * WIDE, np.int32),
            planes=np.zeros(n_padded, np.int16),
            cells=aligned_zeros(histogram_size(N_BINS, n_classes), np.int32),
            gathered=pairs.Pairs(
                aligned_zeros((MAX_RANKED, LANES), np.uint8),
                aligned_zeros((pairs.MAX_ROWS, LANES), np.float32),
                pairs.RowStats.array(pairs.MAX_ROWS),
            ),
            ranks=aligned_zeros((MAX_RANKED, LANES), np.uint8),
            counting=np.arange(MAX_RANKED, dtype=np.uint32),
            sides=aligned_zeros((2, N_BINS), np.uint8),
            scratch=search_scratch(n_classes),
        )

    def out_of_bag(
        self, forest: Forest, seeds: np.ndarray, workers: Workers
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """After each tree, yield each row's summed predictions and their number."""
        binner = Binner(self.training.X, self.bins)
        binned = empty_bins(len(self.bins.feature), max(binner.n_rows, TILE))
        binner.write_all(binned, 0, workers)
        shape = (max(self.limits.n_classes, 1), binner.n_rows)
        sums, votes = np.zeros(shape), np.zeros(binner.n_rows)

        def predict(tree: int) -> tuple[np.ndarray, np.ndarray]:
            is_out = np.ones(binner.n_rows, bool)
            is_out[self.rows.order] = self.draw(seeds[tree]) == 0
            scores, scratch = np.zeros(shape), prediction_scratch()
            add_trees(forest, shape[0] == 1, tree, tree + 1, binned, scratch, scores)
            scores *= is_out
            return scores, is_out

        for first in range(0, len(seeds), workers.n_threads):
            trees = range(len(seeds))[first : first + workers.n_threads]
            for scores, is_out in workers.map(predict, trees):
                sums += scores
                votes += is_out
                yield sums, votes

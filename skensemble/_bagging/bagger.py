"""Growing bagged trees, and predicting the rows that each one left out."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.workers import Workers, checkpoint
from .._simd.arrays import aligned_zeros, blocks
from .._simd.vector import LANES
from .._tree.binning import Binner, bin_for_training, empty_bins
from .._tree.forest import empty_forest, first_trees, histogram_size, search_scratch
from .._tree.kernels.binning import N_BINS, TILE, Bins
from .._tree.kernels.histogram import WIDE
from .._tree.kernels.nodes import MAX_SET_WORDS, Forest
from .._tree.kernels.predict import add_trees
from .._tree.prediction import prediction_scratch
from .._tree.sparse import bin_entries
from .._tree.sparse_prediction import add_sparse_trees
from .._tree.training import TrainingSet, target_scale, weight_in_rows
from .draws import Draws
from .general import Channels
from .kernels import bootstrap, grower, pairs, sparse_grower
from .kernels.general import grower as general_grower
from .kernels.general.state import POISSON
from .kernels.search import MAX_RANKED
from .kernels.state import Bag, Grower, Pending
from .kernels.targets import MAX_RATED_AGAIN, MIXES, Targets
from .settings import TreeSettings
from .sparse import SparseIndex, plant
from .targets import SharedTargets


class Bagger:
    """Grows any number of trees on one binned table."""

    def __init__(
        self,
        training: TrainingSet,
        bins: Bins,
        draws: Draws,
        settings: TreeSettings,
        workers: Workers,
    ) -> None:
        self.training, self.bins, self.draws = training, bins, draws
        self.rows = rows = draws.rows
        self.targets = SharedTargets(training, rows)
        target, by_class = rows.target_keys[rows.first], training.n_classes > 2
        order = np.argsort(target, kind="stable") if by_class else slice(None)
        self.scale = (
            1.0 if training.n_classes or self.targets.n else target_scale(target)
        )
        self.target = target[order] / self.scale
        self.starts, self.stops = rows.starts[order], (rows.starts + rows.copies)[order]
        self.data = bin_for_training(training, rows, bins, rows.first[order], workers)
        self.sizes = np.empty(0, np.int32)
        if (rules := settings.rules(self.targets.n)) or settings.counts_rows:
            sizes = weight_in_rows(rows, training.factors_of(rows.first))[order]
            self.sizes = np.maximum(np.rint(sizes), 1).astype(np.int32)
        spreads = self._spreads(settings.criterion)
        self.limits = settings.limits(training, int(self.sizes.sum()), spreads)
        self.max_leaves = settings.max_leaves or 2**31
        self.channels = rules and Channels(
            self.target, self.targets, self.limits, rules
        )
        self.index = self.data.entries and SparseIndex(self.data, len(self.target))
        self._thread = threading.local()

    def _spreads(self, criterion: int) -> np.ndarray:
        """Return the unit in which the kernels rate each target; 0 for a constant."""
        if not self.targets.n:
            return np.array([self.scale])
        factors = self.targets.factors[: self.targets.n]
        if criterion == POISSON:
            return np.ones(len(factors))
        return 1 / np.where(factors > 0, factors, np.inf)

    def _plant(self, g: Any, n_rows: int) -> Callable[..., int]:
        """Make the bag's first rows the root. Return the kernel that grows it."""
        g.tree.starts[1], g.gains[:] = (1, 0, 1), 0  # the root, and the shared 1.0
        if self.channels:
            self.channels.plant(g, n_rows)
            return general_grower.grow
        if self.index:
            plant(g, n_rows)
            return sparse_grower.grow
        g.pending[0], g.columns[:] = (0, 0, n_rows, 0), np.arange(len(g.columns))
        return grower.grow

    def grow(self, seed: int) -> tuple[Forest, np.ndarray]:
        """Return one tree, and its decrease in impurity by bin column."""
        if not hasattr(self._thread, "memory"):
            self._thread.memory = self._allocate()
        g, counts = self._thread.memory, self.draws.weights(seed)
        n_rows = bootstrap.fill_bag(counts, self.starts, self.stops, self.target, g.bag)
        n_pending, grow = 1, self._plant(g, n_rows)
        while n_pending:
            checkpoint()
            n_pending = grow(g, np.uint64(seed), n_pending)
        tree = first_trees(g.tree, 1)
        if self.scale != 1:
            np.multiply(tree.values, self.scale, out=tree.values)
        return tree, g.gains.copy()

    def _allocate(self) -> Any:
        n_rows, n_classes = len(self.target), self.limits.n_classes
        n_leaves = min(n_rows, self.max_leaves, 2 ** min(self.limits.max_depth, 31))
        # Growing best first, a leaf may have stored the set that would have split it.
        n_words = 2 * n_leaves * MAX_SET_WORDS * bool(self.bins.categorical.any())
        n_values = min(n_leaves, n_rows // 2) * n_classes if n_classes else n_leaves
        targets = self.targets.allocate()
        n_values = n_leaves * targets.n + MIXES if targets.n else n_values
        tree = empty_forest(1, 2 * n_leaves, n_words, 1 + n_values)
        tree.values[0] = 1
        bag = Bag(*(np.empty((2, n_rows + 2 * LANES), t) for t in ("u4", "f4", "f8")))
        parts = self.sizes, tree, bag
        sparse = (
            self.index.allocate(targets, self.limits, *parts) if self.index else None
        )
        if self.channels:
            return self.channels.allocate(self.data, sparse, targets, *parts)
        return sparse or self._allocate_dense(targets, tree, bag)

    def _allocate_dense(self, targets: Targets, tree: Forest, bag: Bag) -> Grower:
        n_columns, n_padded = len(self.bins.feature), bag.rows.shape[1]
        n_planes = len(targets.stats) or self.limits.n_classes
        return Grower(
            data=self.data,
            targets=targets,
            limits=self.limits,
            sizes=self.sizes,
            first_categorical=int(np.sum(~self.bins.categorical)),
            bag=bag,
            pending=Pending.array(64),
            tree=tree,
            gains=np.zeros(n_columns),
            columns=np.empty(n_columns + LANES, np.uint32),
            marks=np.zeros(n_columns // 64 + 1, np.uint64),
            stats=np.empty(n_padded * WIDE, np.int32),
            planes=np.zeros(n_padded, np.int16),
            cells=aligned_zeros(histogram_size(N_BINS, n_planes), np.int32),
            gathered=pairs.Pairs(
                aligned_zeros((max(MAX_RANKED, MAX_RATED_AGAIN), LANES), np.uint8),
                aligned_zeros((pairs.MAX_ROWS, LANES), np.float32),
                pairs.RowStats.array(pairs.MAX_ROWS),
            ),
            ranks=aligned_zeros((MAX_RANKED, LANES), np.uint8),
            counting=np.arange(MAX_RANKED, dtype=np.uint32),
            sides=aligned_zeros((2, N_BINS), np.uint8),
            scratch=search_scratch(n_planes),
        )

    def _prepare_predictions(
        self, forest: Forest, workers: Workers
    ) -> Callable[[int, np.ndarray], None]:
        """Bin all rows. Make a function that adds one tree's outputs to scores."""
        X, is_single = self.training.X, self.training.n_outputs == 1
        if self.index:
            table = bin_entries(X, self.bins, slice(None))
            return lambda k, out: add_sparse_trees(forest, range(k, k + 1), table, out)
        binned = empty_bins(len(self.bins.feature), max(X.shape[0], TILE))
        Binner(X, self.bins).write_all(binned, 0, workers)
        return lambda k, out: add_trees(
            forest, is_single, k, k + 1, binned, prediction_scratch(), out
        )

    def out_of_bag(
        self, forest: Forest, seeds: np.ndarray, first: int, workers: Workers
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """From tree `first` on, yield the rows that each missed, and its outputs."""
        add = self._prepare_predictions(forest, workers)
        shape = self.training.n_outputs, len(self.training.target)

        def predict(tree: int) -> tuple[np.ndarray, np.ndarray]:
            is_out = np.ones(shape[1], bool)
            is_out[self.rows.order] = self.draws.left_out(seeds[tree])
            add(tree, scores := np.zeros(shape))
            return is_out, scores * is_out

        trees = range(first, len(seeds))
        for wave in blocks(len(trees), workers.n_threads):
            yield from workers.map(predict, trees[wave])

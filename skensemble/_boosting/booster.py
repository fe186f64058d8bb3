"""One seed of gradient boosting: its memory, its threads and its rounds."""

from typing import Any, NamedTuple

import numpy as np

from .._core.workers import checkpoint
from .._simd.arrays import aligned_zeros, round_up
from .._simd.team import FLAG_SPACING
from .._simd.vector import LANES
from .._tree.binning import Binned
from .._tree.forest import empty_forest, first_trees, join, search_scratch
from .._tree.kernels.histogram import AHEAD, NARROW
from .._tree.kernels.nodes import MAX_SET_WORDS, Forest
from .._tree.kernels.split import CUT
from .._tree.layout import Layout
from .._tree.prediction import prediction_scratch
from .kernels import grower as kernels
from .kernels import state
from .kernels.derivatives import SUMS_PER_OUTPUT, Rows
from .losses import Loss

_LEAVES_PER_BATCH = 2**14
_CELLS_PER_THREAD = 2**15
_NEVER = 2**40
_OVERSHOOT = 1.25  # a mean of seeds overfits later than one seed does


class Recipe(NamedTuple):
    """The settings that all seeds share. Weights are in rows."""

    loss: Loss
    n_outputs: int
    max_rounds: int
    patience: int | None
    learning_rate: float
    rate_growth: float
    max_depth: int
    max_leaves: int
    min_rows: int
    l2: float
    subsample: float
    n_candidates: int
    signs: np.ndarray
    """Each bin column's monotonic constraint."""
    noise: float
    n_cuts: int


class BoostedSeed(NamedTuple):
    """A trained seed. Its baseline is part of its first trees' leaves."""

    forest: Forest
    gains: np.ndarray
    losses: np.ndarray
    """The mean training and validation loss after each round."""


class Booster:
    """Trains one seed. `lead` does the rounds; other threads may `assist` it."""

    def __init__(
        self,
        data: Binned,
        layout: Layout,
        target: np.ndarray,
        weights: tuple[np.ndarray, np.ndarray],
        recipe: Recipe,
        seed: int,
        n_threads: int,
    ) -> None:
        self.data, self.layout, self.recipe = data, layout, recipe
        weight, held_weight = weights
        self.total_weights = np.array([w.sum(dtype=np.float64) for w in weights])
        self.stops_early = recipe.patience is not None and self.total_weights[1] > 0
        self.baseline = recipe.loss.baseline(target, weight, recipe.n_outputs)
        n_rows, n_columns = len(target), len(data.n_bins)
        self.n_threads = min(n_threads, n_rows * n_columns // _CELLS_PER_THREAD + 1)
        self.max_leaves = min(recipe.max_leaves, 2 ** min(recipe.max_depth, 31), n_rows)
        settings = self._settings(seed)
        shape = (recipe.n_outputs, n_rows)
        rows = Rows(
            target=target,
            weight=weight,
            held_weight=held_weight,
            scores=aligned_zeros(shape, np.float64),
            residuals=aligned_zeros(shape, np.float32),
            hessians=aligned_zeros(shape, np.float32),
        )
        rows.scores[:] = self.baseline[:, None]
        n_sums = 2 + SUMS_PER_OUTPUT * recipe.n_outputs
        self.state = state.BoosterState(
            settings=settings,
            job=aligned_zeros(1, state.JOB),
            progress=aligned_zeros(1, state.PROGRESS),
            rows=rows,
            block_sums=np.zeros((-(-n_rows // state.SUM_BLOCK) + 1, n_sums)),
            shards=self._shards(n_rows, n_sums),
            growth=self._growth(n_rows, settings[0]),
        )
        self.progress = self.state.progress[0]
        self.progress["best_loss"] = np.inf
        self.output = self._output()
        self.flags = aligned_zeros(self.n_threads * FLAG_SPACING, np.int64)
        self.noise = search_scratch().noise
        if recipe.noise:
            noise = np.random.default_rng([seed, 1]).gumbel(size=len(self.noise))
            self.noise[:] = np.maximum(noise + 2, 0)
        self.scratch = [self._scratch() for _ in range(self.n_threads)]
        self.batches: list[BoostedSeed] = []

    def _settings(self, seed: int) -> np.ndarray:
        recipe = self.recipe
        values = recipe._asdict() | {
            "loss": recipe.loss.code,
            "floor": recipe.loss.floor,
            "min_hessian": recipe.loss.min_hessian,
            "width": self.layout.width,
            "counts_hessian": self.layout.width == NARROW and recipe.min_rows > 1,
            "max_leaves": self.max_leaves,
            "best_first": recipe.max_leaves < 2 ** min(recipe.max_depth, 31),
            "constrained": recipe.signs.any(),
            "seed": seed,
            "patience": recipe.patience if self.stops_early else _NEVER,
        }
        fields = tuple(values[name] for name in state.SETTINGS.names or ())
        return np.array([fields], state.SETTINGS)

    def _shards(self, n_rows: int, n_sums: int) -> state.Shards:
        n_shards, n_nodes = self.n_threads, 2 * self.max_leaves
        size = round_up(-(-n_rows // n_shards), state.SUM_BLOCK)
        return state.Shards(
            bounds=np.minimum(np.arange(n_shards + 1) * size, n_rows),
            order=aligned_zeros((2, n_rows + AHEAD), np.uint32),
            ranges=aligned_zeros((n_shards, n_nodes + 4, 2), np.int64),
            leaf_sums=aligned_zeros((n_shards, 4 * n_nodes), np.int64),
            totals=aligned_zeros((n_shards, 8), np.int64),
            cuts=np.zeros((n_shards, 2), CUT),
            cells=aligned_zeros((n_shards, 4 * LANES), np.int64),
            lanes=aligned_zeros((n_shards, n_sums * LANES), np.float32),
        )

    def _growth(self, n_rows: int, settings: Any) -> state.Growth:
        groups, size, width, rare = self.layout
        # Depth first, the smaller child comes first, so few leaves are ever open.
        n_open = self.max_leaves if settings["best_first"] else min(self.max_leaves, 32)
        return state.Growth(
            groups=groups,
            rare=rare,
            signs=np.pad(self.recipe.signs, (0, LANES)).astype(np.float32),
            stats=aligned_zeros(n_rows * width, np.int32),
            histograms=aligned_zeros((self.n_threads + n_open, size), np.int32),
            branches=np.zeros(2 * self.max_leaves, state.BRANCH),
            cuts=np.zeros(2 * self.max_leaves, CUT),
            candidates=np.zeros((2, len(groups)), np.int64),
            open_leaves=np.zeros(n_open + 1, np.int64),
            free_slots=np.zeros(n_open + 1, np.int64),
            values=np.zeros(2 * self.max_leaves),
        )

    def _output(self) -> state.Output:
        """Make room for a batch of rounds."""
        n_outputs, n_leaves = self.recipe.n_outputs, self.max_leaves
        n_rounds = _LEAVES_PER_BATCH // (n_leaves * n_outputs) + 1
        n_leaves *= n_rounds * n_outputs
        n_words = n_leaves * MAX_SET_WORDS * bool(self.data.categorical.any())
        return state.Output(
            empty_forest(n_rounds * n_outputs, 2 * n_leaves, n_words, n_leaves),
            np.empty(2 * n_leaves),
            np.empty((n_rounds, 2)),
        )

    def _scratch(self) -> tuple:
        return search_scratch()._replace(noise=self.noise), prediction_scratch()

    @property
    def is_finished(self) -> bool:
        """Whether no more rounds are to come."""
        return bool(
            self.progress["finished"]
            or self.progress["round"] >= self.recipe.max_rounds
        )

    def lead(self, n_rounds: int) -> None:
        """Add up to `n_rounds` rounds."""
        progress, output = self.progress, self.output
        last = min(progress["round"] + n_rounds, self.recipe.max_rounds)
        while (first := progress["round"]) < last and not self.is_finished:
            progress["n_trees"] = 0
            room = output._replace(losses=output.losses[: last - first])
            while True:
                checkpoint()
                self._call(room, 0)
                if self.state.job[0]["kind"] == state.START:
                    break
            forest = first_trees(output.forest, progress["n_trees"])
            losses = output.losses[: progress["round"] - first].copy()
            gains = output.gains[: len(forest.nodes)].copy()
            self.batches.append(BoostedSeed(forest, gains, losses))

    def assist(self, thread: int) -> None:
        """Share the leader's work, until none has come for a while."""
        self._call(self.output, thread)

    def _call(self, output: state.Output, thread: int) -> None:
        scratch = self.scratch[thread]
        kernels.boost(self.state, self.data, scratch, output, self.flags, thread)

    def member(self) -> BoostedSeed:
        """Return the rounds so far, less those that validation rejects."""
        forests, gains, losses = zip(*self.batches, strict=True)
        n_rounds = self.progress["round"]
        if self.stops_early:
            kept = max(int(self.progress["best_round"] * _OVERSHOOT), 1)
            n_rounds = min(kept, n_rounds)
        forest = first_trees(join(forests), n_rounds * self.recipe.n_outputs)
        for output, score in enumerate(self.baseline):
            forest.values[slice(*forest.starts[output : output + 2, 2])] += score
        with np.errstate(invalid="ignore"):
            means = np.concatenate(losses)[:n_rounds] / self.total_weights
        return BoostedSeed(forest, np.concatenate(gains)[: len(forest.nodes)], means)

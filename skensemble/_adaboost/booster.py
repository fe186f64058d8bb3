"""Discrete AdaBoost: its memory, its threads and its rounds."""

from functools import partial
from typing import Any, cast

import numpy as np

from .._core.workers import Workers, checkpoint
from .._inputs.rows import COMMON, DistinctRows
from .._simd.arrays import aligned_zeros, round_up
from .._simd.team import make_flags
from .._simd.vector import LANES
from .._tree.binning import bin_for_training
from .._tree.forest import (
    count_trees,
    first_trees,
    join,
    search_scratch,
    without_unused_bins,
)
from .._tree.kernels.binning import N_BINS, TILE, Bins
from .._tree.kernels.histogram import AHEAD, NARROW
from .._tree.kernels.nodes import RULE, Forest
from .._tree.kernels.predict import sum_tables
from .._tree.kernels.split import Cut
from .._tree.layout import group_columns
from .._tree.prediction import tabulate_stumps
from .._tree.sparse import as_csr, is_sparse
from .._tree.sparse_prediction import make_predictor
from .._tree.training import TrainingSet, weight_in_rows
from .calibration import Votes, calibrate, cross_validate, most_scale
from .kernels import discrete, mh, sparse
from .rounds import (
    CALIBRATION_ROWS,
    CELLS_PER_THREAD,
    WORK_PER_CALL,
    Stumps,
    empty_rounds,
    rescale,
)
from .sparse import sparse_state

_ENOUGH_HELD_OUT = 1000
_ROUNDS_PER_NOISE = 16
_FEW_ROWS = 100
"""Stumps separate fewer even if they are noise, so their training votes tell little."""


class AdaBooster:
    """Adds stumps. `lead` does the rounds; other threads may `assist` it."""

    def __init__(
        self,
        training: TrainingSet,
        bins: Bins,
        n_rounds: int,
        learning_rate: float,
        workers: Workers,
    ) -> None:
        self.training, self.bins, self.n_rounds = training, bins, n_rounds
        n_classes, self.workers = training.n_classes, workers
        self.distinct = distinct = DistinctRows(
            training.X, training.target, training.weight
        )
        rows, weight = distinct.first, weight_in_rows(distinct)
        weight /= weight.sum()
        self.n_outputs = n_outputs = 1 if n_classes == 2 else n_classes
        self.work = (len(rows) + 4 * N_BINS) * len(bins.feature) * n_outputs
        self.n_threads = min(workers.n_threads, self.work // CELLS_PER_THREAD + 1)
        self.rounds = empty_rounds(n_rounds, n_outputs, learning_rate, distinct.n_draws)
        self.latest = cast(Any, self.rounds.latest)
        self.kernel = discrete.boost if n_classes == 2 else mh.boost
        set_up = self._two_classes if n_classes == 2 else self._many_classes
        if is_sparse(training.X, bins, rows):
            self.kernel, set_up = sparse.boost, self._mostly_zeros
        self.states = set_up(rows, weight, workers)
        self.flags = self.states[0].flags
        self.has_doubts = self.data.doubts.any()

    def _two_classes(
        self, rows: np.ndarray, weight: np.ndarray, workers: Workers
    ) -> list[Any]:
        # Each class is padded to whole vectors, with rows of no weight.
        members = [np.flatnonzero(self.training.target[rows] == k) for k in range(2)]
        sizes = [round_up(len(own), TILE) for own in members]
        order, weights = np.zeros(sum(sizes), np.intp), aligned_zeros(sum(sizes), float)
        classes, n_shards = discrete.ClassWeights.array(2), self.n_threads
        classes["scale"] = classes["ratio"] = 1
        classes["side"], classes["unit"] = discrete.BOTH_SIDES, discrete.FINEST
        bounds = np.empty((2, n_shards + 1), np.int64)
        for k, (own, start) in enumerate(zip(members, (0, sizes[0]), strict=True)):
            part = slice(start, start + len(own))
            order[part], weights[part] = rows[own], weight[own]
            classes["total"][k] = weights[part].sum()
            tiles = np.arange(n_shards + 1) * (sizes[k] // TILE) // n_shards
            bounds[k] = start + tiles * TILE
        self.data = bin_for_training(
            self.training, self.distinct, self.bins, order, workers
        )
        self.order, self.codes = order, self.training.target[order]
        self.weight = weights.copy()
        groups, size = group_columns(self.data, NARROW)
        shared = partial(
            discrete.DiscreteState,
            data=self.data,
            rounds=self.rounds,
            classes=classes,
            weights=weights,
            groups=groups,
            histograms=aligned_zeros((2, size // NARROW), np.float64),
            masses=np.zeros((3, size // NARROW)),
            flags=make_flags(n_shards),
            bounds=bounds,
            changes=aligned_zeros((n_shards, 2, size // NARROW), np.int64),
            stumps=Cut.array(n_shards),
        )
        return [
            shared(
                rows=np.empty(discrete.CHUNK + AHEAD, np.uint32),
                stats=aligned_zeros(NARROW * discrete.CHUNK, np.int32),
                cells=aligned_zeros(N_BINS * LANES * NARROW, np.int32),
                scratch=search_scratch(),
            )
            for _ in range(n_shards)
        ]

    def _many_classes(
        self, rows: np.ndarray, weight: np.ndarray, workers: Workers
    ) -> list[Any]:
        self.data = bin_for_training(
            self.training, self.distinct, self.bins, rows, workers
        )
        codes, n_classes = self.training.target[rows].astype(np.uint32), self.n_outputs
        self.order, self.codes, self.weight = rows, codes, weight
        width, n_shards = round_up(n_classes, mh.WIDTH), self.n_threads
        # Half of a row's weight is on its own class, and half on all the others.
        others = aligned_zeros((len(rows), width), np.float64)
        others[:, :n_classes] = weight[:, None] / (2 * n_classes - 2)
        others[np.arange(len(rows)), codes] = 0
        bin_starts = np.append(0, np.cumsum(self.data.n_bins))
        shared = partial(
            mh.MHState,
            data=self.data,
            rounds=self.rounds,
            flags=make_flags(n_shards),
            n_classes=n_classes,
            codes=codes,
            own_weights=weight / 2,
            other_weights=others,
            scales=np.ones((2, width)),
            ratios=np.ones((2, width)),
            changes=np.ones((2, width)),
            rows=np.arange(len(rows), dtype=np.uint32),
            n_rows=np.array([len(rows)]),
            bin_starts=bin_starts,
            histograms=aligned_zeros((2, int(bin_starts[-1]), width), np.float64),
            masses=np.empty(bin_starts[-1]),
            edges=np.empty(len(self.data.n_bins)),
        )
        return [
            shared(
                sums=aligned_zeros((2, width), np.float64),
                sides=aligned_zeros(N_BINS, np.uint8),
                deltas=aligned_zeros(mh.CHUNK * (width + 1), np.float64),
            )
            for _ in range(n_shards)
        ]

    def _mostly_zeros(
        self, rows: np.ndarray, weight: np.ndarray, workers: Workers
    ) -> list[Any]:
        self.data = data = bin_for_training(
            self.training, self.distinct, self.bins, rows, workers
        )
        self.order, self.codes, self.weight = rows, self.training.target[rows], weight
        self.work = (len(data.entries.rows) + 8 * len(rows)) * (self.n_outputs + 4)
        self.n_threads = min(workers.n_threads, self.work // CELLS_PER_THREAD + 1)
        given = self.codes, weight, self.n_outputs, self.rounds, self.n_threads
        return [sparse_state(data, *given)] * self.n_threads

    @property
    def is_finished(self) -> bool:
        """Whether no more rounds are to come."""
        return bool(self.latest["finished"] or self.latest["round"] >= self.n_rounds)

    def lead(self, n_rounds: int) -> None:
        """Add up to `n_rounds` rounds."""
        last = min(self.latest["round"] + n_rounds, self.n_rounds)
        while self.latest["round"] < last and not self.is_finished:
            checkpoint()
            done, step = self.latest["round"], WORK_PER_CALL // self.work + 1
            if self.has_doubts:
                step = min(step, _ROUNDS_PER_NOISE - done % _ROUNDS_PER_NOISE)
                if done % _ROUNDS_PER_NOISE == 0:
                    self.latest["level_noise"] = self._level_noise()
            self.kernel(self.states[0], 0, min(done + step, last))

    def _level_noise(self) -> float:
        """Return one over the rows that carry the weight, which boosting narrows."""
        step, state = len(self.codes) // CALIBRATION_ROWS + 1, self.states[0]
        first, codes = self.weight[::step], self.codes[::step]
        if self.n_outputs == 1:
            now = state.weights[::step] * state.classes["scale"][codes]
        else:
            now = state.own_weights[::step] * state.scales[mh.OWN, codes]
            now += (state.other_weights[::step] * state.scales[mh.OTHER]).sum(axis=1)
        now, first = now[first > 0], first[first > 0]
        narrowing = np.sum(now**2 / first) * first.sum() / max(now.sum() ** 2, 1e-300)
        return narrowing / self.rounds.n_rows

    def assist(self, thread: int) -> None:
        """Share the leader's work, until none has come for a while."""
        self.kernel(self.states[thread], thread, 0)

    def stumps(self) -> Stumps:
        """Return the rounds so far, with votes that are log-odds."""
        forest, rounds = self._forest(), self.rounds
        n, step = count_trees(forest), len(self.codes) // CALIBRATION_ROWS + 1
        trained = self._votes(forest, np.arange(0, len(self.codes), step))
        sizes = np.bincount(self.codes, self.weight) * rounds.n_rows
        # A stump spends about one degree of freedom on these rows; a repeat, less.
        rules = forest.nodes[::3, RULE]
        n_cuts = len(np.unique(rules[rules >= 0])) + np.sum(rules < 0)
        optimism = min(1.5 * n_cuts, n * rounds.learning_rate) / rounds.n_rows
        # The best of many stumps, each with a vote for every class, spends more.
        breadth = (1 + np.log(len(self.bins.feature))) * min(len(sizes) - 1, 2)
        scale, shift = calibrate(
            trained, sizes, optimism, optimism * breadth, self._held_out_votes
        )
        if rounds.n_rows < _FEW_ROWS and not shift.any():
            scale = min(scale, most_scale(self._held_out_votes(may_shift=False), sizes))
        forest = rescale(forest, scale, shift)
        errors, weights = rounds.errors[:n].copy(), rounds.weights[:n].copy()
        # A stump that votes alike on both sides owes nothing to its feature.
        votes = forest.values.reshape(-1, 2, self.n_outputs)
        credits = weights * (votes[:, 0] != votes[:, 1]).any(axis=1)
        bounds = (
            np.ones(n) if shift.any() else _error_bounds(errors, weights, len(sizes))
        )
        return Stumps(forest, errors, weights, credits, bounds)

    def _forest(self) -> Forest:
        return join([first_trees(self.rounds.forest, self.latest["round"])])

    def _votes(self, forest: Forest, rows: np.ndarray) -> Votes:
        """Return a forest's votes for some of the binned rows."""
        if self.data.entries is None:
            scores = np.empty((self.n_outputs, len(rows)))
            tables = tabulate_stumps(forest, self.bins, self.n_outputs)
            sum_tables(*tables, self.data.by_column.take(rows, axis=1), scores)
        else:
            forest, bins = without_unused_bins(forest, self.bins)
            X, outputs = as_csr(self.training.X)[self.order[rows]], self.n_outputs
            predictor = make_predictor(X, bins, forest, outputs, outputs == 1, 1)
            scores = predictor.sums([0, count_trees(forest)])[0]
        if self.n_outputs == 1:
            scores = np.concatenate([np.zeros_like(scores), scores])
        weight = self.distinct.capped(self.weight[rows], 1 / COMMON)  # none may decide
        return Votes(scores, self.codes[rows], weight)

    def _held_out_votes(self, may_shift: bool = True) -> Votes | None:
        if not self.latest["round"]:
            return None
        codes = self.training.target[self.distinct.first]
        return cross_validate(
            self.distinct, codes, self._without, _ENOUGH_HELD_OUT, may_shift
        )

    def _without(self, masks: list[np.ndarray]) -> list[Votes]:
        """Boost again without each mask's distinct rows, and return their votes."""
        rows, training, n_rounds = self.distinct, self.training, self.latest["round"]
        weight = 1.0 if training.weight is None else training.weight
        rate, twins, held = self.rounds.learning_rate, [], []
        for is_held in masks:
            is_out = np.zeros(len(training.target), bool)
            is_out[rows.order] = is_held.repeat(rows.copies)
            rest = training._replace(weight=weight * ~is_out)
            twins.append(AdaBooster(rest, self.bins, n_rounds, rate, self.workers))
            held.append(np.flatnonzero(is_out[self.order] & (self.weight > 0)))
        # Side by side, as a small table is too little work for a team.
        self.workers.run_teams(twins, n_rounds)
        forests = (twin._forest() for twin in twins)
        return list(map(self._votes, forests, held))


def _error_bounds(
    errors: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Return the bound on the weighted training error after each round."""
    half = weights / 2
    normalizers = (1 - errors) * np.exp(-half) + errors * np.exp(half)
    logs = np.log(n_classes - 1) / 2 + np.cumsum(np.log(normalizers))
    return np.exp(np.minimum(logs, 0))

"""Real AdaBoost: its threads, its rounds and its probabilities."""

import copy
from functools import partial
from typing import Any, cast

import numpy as np

from .._core.workers import Workers, checkpoint
from .._inputs.rows import COMMON, DistinctRows
from .._simd.arrays import aligned_zeros, read_only
from .._simd.team import make_flags
from .._simd.vector import LANES
from .._tree.binning import bin_for_training
from .._tree.forest import first_trees
from .._tree.kernels.binning import N_BINS, Bins
from .._tree.kernels.nodes import Forest
from .._tree.kernels.split import NOISE_PENALTY
from .._tree.training import TrainingSet, weight_in_rows
from .calibration import Votes, calibrate, cross_validate, without_luck
from .kernels.real import boost
from .kernels.real_state import BLOCK, Outcome, RealState, Shortlist
from .real_memory import column_fields, row_fields, thread_fields
from .rounds import (
    CALIBRATION_ROWS,
    CELLS_PER_THREAD,
    WORK_PER_CALL,
    Stumps,
    as_outputs,
    empty_rounds,
    rescale,
)

_COST_OF_A_ROW = 8  # beside its cells, in updates of a cell
_ROUNDING = 1e-6  # of float32 sums, which the smoothing must outweigh
_ENOUGH_HELD_OUT = 300
_BEARABLE = 0.02  # optimism, in log-odds
_MARGIN = 1.1  # for the error in its estimate
_MUCH, _NEARLY_ALL = 0.6, 0.95  # of the training progress, owed to chance


class RealBooster:
    """Adds stumps. `lead` does the rounds; other threads may `assist` it."""

    def __init__(
        self,
        training: TrainingSet,
        bins: Bins,
        n_rounds: int,
        learning_rate: float,
        workers: Workers,
    ) -> None:
        self.bins, self.learning_rate, self.workers = bins, learning_rate, workers
        self.distinct = distinct = DistinctRows(
            training.X, training.target, training.weight
        )
        rows, self.n_outputs = distinct.first, training.n_outputs
        self.codes = training.target[rows]
        self.data = data = bin_for_training(training, distinct, bins, rows, workers)
        if data.entries is None:
            n_cells = (len(rows) + N_BINS) * (len(bins.feature) + _COST_OF_A_ROW)
        else:
            n_cells = 4 * len(data.entries.rows) + _COST_OF_A_ROW * len(rows)
        self.work = n_cells * self.n_outputs
        self.n_threads = min(workers.n_threads, self.work // CELLS_PER_THREAD + 1)
        self.buffers = thread_fields(data, self.n_outputs, self.n_threads)
        self._start(weight_in_rows(distinct), n_rounds)

    def _start(self, weight: np.ndarray, n_rounds: int) -> None:
        """Make the threads' states, for rows of these weights."""
        self.weight, self.n_rounds = weight, n_rounds
        self.sizes = np.bincount(self.codes, weight)
        self.prior = np.log(self.sizes / self.sizes.sum())
        # Unequal weights make sums of noise vary more. One heavy row is soon fitted.
        others = np.delete(weight, weight.argmax())
        # Not `@`: BLAS would wake threads, which then spin on the assistants' cores.
        self.chance_gain = float(np.square(others).sum() / others.sum() / 2)
        n_outputs, n_draws = self.n_outputs, self.distinct.n_draws
        self.rounds = empty_rounds(n_rounds, n_outputs, self.learning_rate, n_draws)
        self.latest = cast(Any, self.rounds.latest)
        self.flags = make_flags(self.n_threads)
        n_blocks, by_slot = -(-len(weight) // BLOCK), (n_outputs, 2, LANES)
        # Many classes share a side's weight, and one cut must serve them all.
        smoothing, rounds_a_search = (3.0, 6) if n_outputs == 1 else (1.0, 3)
        shared = partial(
            RealState,
            data=self.data,
            rounds=self.rounds,
            outcomes=Outcome.array(n_rounds),
            flags=self.flags,
            smoothing=max(smoothing, _ROUNDING * float(self.sizes.sum())),
            level_cost=NOISE_PENALTY * self.chance_gain,
            rounds_a_search=rounds_a_search,
            shortlist=Shortlist.new(),
            columns=np.zeros(LANES, np.int64),
            block_sums=aligned_zeros((n_blocks, *by_slot), np.float32),
            sums=np.zeros(by_slot),
            votes=np.zeros((2, n_outputs), np.float32),
            **row_fields(self.codes, weight, as_outputs(self.prior)),
            **column_fields(self.data),
        )
        self.states = [shared(**own) for own in self.buffers]

    @property
    def is_finished(self) -> bool:
        """Whether no more rounds are to come."""
        return bool(self.latest["finished"] or self.latest["round"] >= self.n_rounds)

    def lead(self, n_rounds: int) -> None:
        """Add up to `n_rounds` rounds."""
        last = min(self.latest["round"] + n_rounds, self.n_rounds)
        while self.latest["round"] < last and not self.is_finished:
            checkpoint()
            stop = self.latest["round"] + WORK_PER_CALL // self.work + 1
            boost(self.states[0], 0, int(min(stop, last)))

    def assist(self, thread: int) -> None:
        """Share the leader's work, until none has come for a while."""
        boost(self.states[thread], thread, 0)

    def stumps(self) -> Stumps:
        """Return the rounds so far, with votes that are log-odds."""
        rounds, n = self.rounds, self.latest["round"]
        outcomes = self.states[0].outcomes[:n]
        scale, shift = self._calibrate(outcomes)
        forest = Forest(*map(read_only, first_trees(rounds.forest, n)))
        # A row that is wrong has at least half of its mass as weight, for its own
        # class and again for the others.
        bounds = outcomes["weight"] / self.sizes.sum() * (1 + (self.n_outputs == 1))
        return Stumps(
            rescale(forest, scale, shift + scale * self.prior),
            rounds.errors[:n].copy(),
            rounds.weights[:n].copy(),
            outcomes["fall"],
            np.ones(n) if shift.any() else np.minimum(bounds, 1),
        )

    def _calibrate(self, outcomes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the scale and the shift: 1 and 0, unless they owe much to luck."""
        # The best cut of pure noise gains about this: the upper tail of a chi-square.
        n_bins, doubts = self.data.n_bins, self.data.doubts[: len(self.data.n_bins)]
        freedom, reach = self.n_outputs, 2 * np.log1p(n_bins[doubts < 1].sum())
        luck = self.chance_gain * (freedom + np.sqrt(2 * reach * (freedom - 1)) + reach)
        falls = outcomes["fall"] / self.sizes.sum()
        optimism = falls @ (luck / np.maximum(outcomes["gain"], luck))
        if optimism < max(_BEARABLE, _MUCH * falls.sum()):
            return 1.0, np.zeros(len(self.sizes))
        # Weak effects pass for chance, the more so where there are strong ones.
        share = optimism / falls.sum()
        most = np.inf if share > _NEARLY_ALL else optimism * _MARGIN
        trained = self._votes(self, np.arange(len(self.codes)))
        return calibrate(trained, self.sizes, optimism * share, most, self._held_out)

    def _held_out(self) -> Votes | None:
        """Return scores for held-out rows, less the luck that few rows may have."""
        in_turn = partial(map, self._without)  # the twins share buffers
        votes = cross_validate(self.distinct, self.codes, in_turn, _ENOUGH_HELD_OUT)
        return votes and without_luck(votes)

    def _without(self, is_held: np.ndarray) -> Votes:
        """Boost again without some rows, and return their scores."""
        twin = copy.copy(self)
        twin._start(self.weight * ~is_held, int(self.latest["round"]))
        self.workers.run_teams([twin], twin.n_rounds)
        return self._votes(twin, np.flatnonzero(is_held))

    def _votes(self, booster: "RealBooster", rows: np.ndarray) -> Votes:
        """Return a booster's scores for some rows, or for a sample of many."""
        rows = rows[:CALIBRATION_ROWS]
        scores = booster.states[0].scores[:, rows].astype(np.float64)
        if self.n_outputs == 1:
            scores = np.concatenate([np.zeros_like(scores), scores])
        weight = self.distinct.capped(self.weight[rows], 1 / COMMON)  # none may decide
        return Votes(scores, self.codes[rows], weight)

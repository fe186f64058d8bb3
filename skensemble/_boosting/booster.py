"""One seed of gradient boosting: its threads and its rounds."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from .._core.workers import checkpoint
from .._tree.forest import count_trees, first_trees, join, search_scratch
from .._tree.kernels.nodes import VALUES, Forest
from .._tree.prediction import prediction_scratch
from .kernels.derivatives import Rows
from .kernels.grower import boost
from .kernels.state import (
    ANSWERED,
    ASKED,
    Recipe,
)
from .linear_start import Opening
from .memory import Objective, allocate
from .sparse import for_another_thread

NEVER = 2**40
"""The patience of a booster that does not stop early."""

_CELLS_PER_THREAD = 2**15
_OVERSHOOT, _WITH_REFIT = 1.25, 1.4
"""A mean of seeds overfits later than one seed, and later still on more rows."""


class Start(NamedTuple):
    """Where one seed begins."""

    seed: int
    weights: tuple[np.ndarray, np.ndarray]
    """In training and in validation."""
    round: int
    scores: np.ndarray
    """(output, row). A baseline is one column."""
    opening: Opening | None
    """The trees that give those scores in round 0, if any."""
    refits: bool
    """Whether the leaves learn from the held-out rows too, in the end."""
    rate: Callable[[np.ndarray], float] | None
    """Gives the validation score of all rows' scores, if the loss is not to decide."""


class BoostedSeed(NamedTuple):
    """A trained seed. Its baseline is part of its first trees' leaves."""

    forest: Forest
    gains: np.ndarray
    losses: np.ndarray
    """After each round: the mean training and validation loss, and the score."""
    column_gains: Any = None
    """As in the kernels' state, at the end."""


class Booster:
    """Trains one seed. `lead` does the rounds; other threads may `assist` it."""

    def __init__(
        self, objective: Objective, start: Start, recipe: Recipe, n_threads: int
    ) -> None:
        data, _, target, loss, n_outputs, *_ = objective
        self.objective, self.start, seed = objective, start, start.seed
        self.total_weights = np.array([w.sum(dtype=np.float64) for w in start.weights])
        self.left_out = np.zeros(2)
        if (losses := loss.left_out(target)) is not None:
            self.left_out = np.array([np.sum(losses * w) for w in start.weights])
        self.recipe = recipe._replace(
            max_leaves=min(recipe.max_leaves, target.shape[-1]),
            patience=recipe.patience if self.total_weights[1] else NEVER,
            by_score=start.rate is not None,
            asks=start.rate is not None or loss.is_python,
        )
        n_cells = target.shape[-1] * len(data.n_bins)
        self.n_threads = min(n_threads, n_cells // _CELLS_PER_THREAD + 1)
        n_mixes = int(recipe.n_trees < n_outputs)
        rows = loss.rows(target, start.weights, start.scores, recipe.is_random, n_mixes)
        state = allocate(objective, self.recipe, rows, seed, self.n_threads)
        self.course, self.flags = cast(Any, state.course), state.flags
        self.course["best_loss"], self.course["held_score"] = np.inf, np.nan
        self.course["round"], self.course["left_out"] = start.round, self.left_out[1]
        noise = state.search_scratch.noise
        if recipe.noise:
            draws = np.random.default_rng([seed, 1]).gumbel(size=len(noise))
            noise[:] = np.maximum(draws + 2, 0)
        self.states = [state] + [
            state._replace(
                search_scratch=search_scratch()._replace(noise=noise),
                walk_scratch=prediction_scratch(),
                sparse=for_another_thread(state.sparse),
            )
            for _ in range(1, self.n_threads)
        ]
        nothing = Opening(first_trees(state.forest, 0), np.empty(0), 0.0)
        forest, gains, baseline_loss = start.opening or nothing
        self.course["first_loss"] = baseline_loss * self.total_weights[1]
        self.batches = [BoostedSeed(forest, gains, np.empty((0, 3)))]

    def recall(self, column_gains: np.ndarray) -> None:
        """Take up what the columns have gained in earlier rounds."""
        self.states[0].column_gains[:] = column_gains
        cast(Any, self.states[0].tree)["total_gain"] = column_gains.sum()

    @property
    def is_finished(self) -> bool:
        """Whether no more rounds are to come."""
        return self.course["finished"] or self.course["round"] >= self.recipe.max_rounds

    def lead(self, n_rounds: int) -> None:
        """Add up to `n_rounds` rounds."""
        course, first = self.course, self.course["round"]
        last = min(first + n_rounds, self.recipe.max_rounds)
        while course["round"] < last and not self.is_finished:
            self.batches.append(self._run_batch(last - course["round"]))
        if not self.is_finished:
            return
        if self.recipe.by_score and course["best_loss"] == np.inf:
            raise ValueError("scoring was NaN or -inf after every round.")
        if self.start.refits:
            self._refit()

    def _run_batch(self, n_rounds: int) -> BoostedSeed:
        """Do as many of `n_rounds` rounds as the state has room for."""
        course, state = self.course, self.states[0]
        first, course["n_trees"] = course["round"], 0
        checkpoint()
        while not boost(state._replace(losses=state.losses[:n_rounds]), 0):
            checkpoint()
            if course["question"] == ASKED:
                self._answer(state.rows)
        forest = first_trees(state.forest, course["n_trees"])
        losses = state.losses[: course["round"] - first].copy()
        return BoostedSeed(forest, state.gains[: len(forest.nodes)].copy(), losses)

    def _refit(self) -> None:
        """Fit the leaves of the rounds that are kept again, with the held-out rows.

        The threads share these arrays, so all is changed in place.
        """
        course, state, rows = self.course, self.states[0], self.states[0].rows
        n_left, batches = self._count_kept(), []
        rows.weight[:] += rows.held_weight
        rows.scores[:] = self.start.scores
        rows.parameters[:] = self.objective.loss.parameters(rows, self.recipe.is_random)
        self.total_weights[0], self.left_out[0] = (
            self.total_weights.sum(),
            self.left_out.sum(),
        )
        course["round"], course["refits"], course["finished"] = self.start.round, 1, 1
        for forest, gains, losses, _ in self.batches[1:]:
            if (n_rounds := min(len(losses), n_left)) == 0:
                break
            for room, grown in zip(state.forest, forest, strict=True):
                room[: len(grown)] = grown
            forest, _, refitted, _ = self._run_batch(n_rounds)
            refitted[:, 1:] = losses[:n_rounds, 1:]
            batches.append(BoostedSeed(forest, gains, refitted))
            n_left -= n_rounds
        self.batches[1:] = batches

    def _answer(self, rows: Rows) -> None:
        """Do a round's work that only Python can."""
        self.objective.loss.prepare(rows, self.objective.n_rows)
        if self.start.rate is not None and not self.course["refits"]:
            self.course["held_score"] = self.start.rate(rows.scores)
        self.course["question"] = ANSWERED

    def assist(self, thread: int) -> None:
        """Share the leader's work, until none has come for a while."""
        boost(self.states[thread], thread)

    def _count_kept(self) -> int:
        """Count the new rounds so far, less those that validation rejects."""
        first = self.start.round
        stop, best = self.course["round"], self.course["best_round"]
        if self.recipe.patience < NEVER:
            factor = _WITH_REFIT if self.start.refits else _OVERSHOOT
            stop = min(max(int(best * factor) if best > first else first, 1), stop)
        return stop - first

    def member(self) -> BoostedSeed:
        """Return the opening trees, and the new rounds that are kept."""
        forests, gains, losses, _ = zip(*self.batches, strict=True)
        n_rounds, n_opening = self._count_kept(), count_trees(forests[0])
        forest = first_trees(join(forests), n_opening + n_rounds * self.recipe.n_trees)
        if self.start.round == n_opening == 0:
            baseline = self.start.scores.reshape(self.recipe.n_trees, -1)
            for tree, scores in enumerate(baseline):
                own = forest.values[slice(*forest.starts[tree : tree + 2, VALUES])]
                own.reshape(-1, len(scores))[:] += scores
        means = np.concatenate(losses)[:n_rounds]
        with np.errstate(invalid="ignore"):
            means[:, :2] = (means[:, :2] + self.left_out) / self.total_weights
        node_gains = np.concatenate(gains)[: len(forest.nodes)]
        return BoostedSeed(forest, node_gains, means, self.states[0].column_gains)

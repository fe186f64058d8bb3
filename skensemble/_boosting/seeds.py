"""Several seeds of gradient boosting on one binned table."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.workers import Workers
from .._inputs.rows import DistinctRows
from .._simd.arrays import aligned_zeros, round_up
from .._simd.vector import LANES
from .._tree.binning import bin_for_training
from .._tree.kernels.binning import TILE, Bins
from .._tree.kernels.histogram import NARROW, WIDE
from .._tree.kernels.nodes import VALUES
from .._tree.layout import lay_out
from .._tree.training import TrainingSet, count_pieces, weight_in_rows
from .booster import NEVER, BoostedSeed, Booster, Start
from .holdout import find_too_heavy, hold_out_groups, hold_out_rows, order_by_target
from .kernels.interactions import Constraints
from .kernels.state import Recipe
from .linear_start import LinearStart, Reach
from .losses import Loss, SquaredError
from .memory import Objective
from .sparse import lay_out_strips

_FARTHEST = 1e15  # y_val over y, at most: its square must fit float32


class Validation(NamedTuple):
    """Rows that the user holds out."""

    X: Any
    target: np.ndarray
    weight: np.ndarray | None


class Earlier(NamedTuple):
    """What a warm start goes on from. Each is by seed."""

    n_rounds: np.ndarray
    scores: np.ndarray
    held_scores: np.ndarray
    """On `X_val`."""
    column_gains: np.ndarray


class Plan(NamedTuple):
    """What each seed gets, beside the recipe."""

    seeds: np.ndarray
    constraints: Constraints
    rounds_without_validation: int
    make_rater: Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], float]] | None
    """Takes the positions of validation rows in their table, and their weights."""
    earlier: Earlier | None
    refits: bool
    """Whether leaves learn from the held-out rows, once those have decided."""


class BoostedSeeds:
    """Bins a table once, and trains each seed on it."""

    linear_start: LinearStart | None = None

    def __init__(
        self,
        training: TrainingSet,
        bins: Bins,
        loss: Loss,
        validation: Validation | None,
        groups: np.ndarray | None,
        stops_early: bool,
        workers: Workers,
    ) -> None:
        self.workers, self.holds_out = workers, stops_early and validation is None
        rows = DistinctRows(training.X, training.target, training.weight, groups)
        self.first = first = rows.first
        target = training.target[first]
        self.groups = None if groups is None else np.unique_inverse(groups[first])[1]
        self.weight = sizes = weight_in_rows(rows).astype(np.float32)
        rows_per_weight = None
        if training.class_factors is not None:
            sizes = weight_in_rows(rows, training.factors_of(first))
            # The most favoured class's rows weigh what they count as, and others less.
            shares = training.favour(len(first))[target]
            self.weight, rows_per_weight = (
                (sizes * shares).astype(np.float32),
                1 / shares,
            )
        self.too_heavy = np.empty(0, np.intp)
        if self.holds_out:
            self.classes = target.astype(np.int16) if training.n_classes else None
            self.pieces = count_pieces(rows, sizes)
            self.too_heavy = find_too_heavy(rows, sizes, self.pieces)
            self.by_target = order_by_target(target)
        X_after = None if validation is None else validation.X
        self.data = bin_for_training(training, rows, bins, first, workers, X_after)
        del rows, sizes

        self.loss, self.n_outputs = loss, training.n_outputs
        is_one = target.ndim == 1
        self.units = (
            loss.units(target) if is_one else loss.units_of_each(target, self.weight)
        )
        if validation is not None:
            target = np.concatenate([target, validation.target])
        self.weights = aligned_zeros((2, round_up(len(target), TILE)), np.float32)
        self.weights[0, : len(first)] = self.weight
        self.weight = self.weights[0, : len(first)]
        if validation is not None:
            held = 1 if validation.weight is None else validation.weight
            self.weights[1, len(first) : len(target)] = held
        self.n_rows = len(target)
        with np.errstate(over="ignore"):
            target = (target.T - self.units.offset) / self.units.scale
        if validation is not None:
            reach = _FARTHEST * max(np.abs(target[..., : len(first)]).max(), 1)
            target = np.clip(target, -reach, reach)
        self.target = self._padded(target, np.float64)
        self.rows_per_weight = np.empty(0, np.float32)
        if rows_per_weight is not None:
            self.rows_per_weight = np.zeros_like(self.weights[0])
            self.rows_per_weight[: len(first)] = rows_per_weight

    @staticmethod
    def _padded(values: np.ndarray, dtype: type) -> np.ndarray:
        *outer, n_rows = values.shape
        padded = aligned_zeros((*outer, round_up(n_rows, TILE)), dtype)
        padded[..., :n_rows] = values
        return padded

    def start_linear(
        self, bins: Bins, is_free: np.ndarray, groups: np.ndarray | None, reach: Reach
    ) -> bool:
        """Have the seeds start from a linear model. Tell if the table allows it."""
        problem = self.loss, self.target, self.weight, self.n_outputs
        groups = None if groups is None else groups[self.first]
        start = LinearStart(self.data, bins, is_free, *problem, reach, groups)
        self.linear_start = start if start.is_in_reach else None
        return start.is_in_reach

    def confirm_start(self, reach: Reach) -> bool:
        """Drop a linear start that does not suit the rows. Tell if it stays."""
        start, (weight, held) = self.linear_start, self.weights
        assert start is not None
        # A larger penalty might do on `X_val`, but a refit would not know of it.
        is_wrong = held.any() and not start.holds_on(weight, held, reach.cells)
        if not is_wrong and isinstance(self.loss, SquaredError):
            is_wrong = start.crosses(-self.units.offset / self.units.scale, weight)
        self.linear_start = None if is_wrong else start
        return not is_wrong

    def _sizes(self) -> np.ndarray:
        """Return how many rows each training row counts as in a leaf, at most."""
        sizes = self.weight
        if len(self.rows_per_weight):
            sizes = sizes * self.rows_per_weight[: len(sizes)]
        return np.maximum(np.rint(sizes), 1).astype(np.int32)

    def _start(self, recipe: Recipe, plan: Plan, k: int, n_threads: int) -> Booster:
        seed = int(plan.seeds[k])
        weight, held_weight = self.weights
        if self.holds_out:
            rng = np.random.default_rng(seed)
            if self.groups is None:
                held = hold_out_rows(rng, self.pieces, self.by_target, self.classes)
                held[self.too_heavy] = 0
            else:
                held = hold_out_groups(rng, self.groups, self.classes)
            if not held.any():  # too few rows to spare one
                recipe = recipe._replace(
                    max_rounds=min(recipe.max_rounds, plan.rounds_without_validation)
                )
            held *= self.weight
            weight = self._padded(self.weight - held, np.float32)
            held_weight = self._padded(held, np.float32)
        rate = self._rater(plan, held_weight) if recipe.patience < NEVER else None
        if self.linear_start is None:
            opening, (first, scores) = None, self._scores(plan, k, weight)
        else:
            first, (opening, scores) = 0, self.linear_start.open(weight, recipe, seed)
        refits = self.holds_out and plan.refits and bool(held_weight.any())
        start = Start(seed, (weight, held_weight), first, scores, opening, refits, rate)
        booster = Booster(self.objective, start, recipe, n_threads)
        if plan.earlier is not None:
            booster.recall(plan.earlier.column_gains[k])
        return booster

    def _scores(self, plan: Plan, k: int, weight: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the round and the scores from which a seed begins."""
        if plan.earlier is None:
            usual = weight.copy() if len(self.too_heavy) else weight
            usual[self.too_heavy] = 1  # the baseline must suit the rows that validate
            return 0, np.c_[self.loss.baseline(self.target, usual, self.n_outputs)]
        n_rounds, trained, held, _ = (part[k] for part in plan.earlier)
        scores = np.hstack([trained[:, self.first], held]) - self.units.score_offset
        padding = (0, 0), (0, self.target.shape[-1] - self.n_rows)
        return int(n_rounds), np.pad(scores / self.units.score_scale, padding)

    def _rater(self, plan: Plan, weight: np.ndarray) -> Any:
        if plan.make_rater is None or not len(held := np.flatnonzero(weight)):
            return None
        rows = self.first[held] if self.holds_out else held - len(self.first)
        rate, units = plan.make_rater(rows, weight[held].astype(np.float64)), self.units
        return lambda scores: rate(
            scores[:, held] * units.score_scale + units.score_offset
        )

    def train(self, recipe: Recipe, plan: Plan, step: int) -> Iterator[None]:
        """Train all seeds, yielding after each `step` rounds. See `members`."""
        seeds, signs = plan.seeds, plan.constraints.signs
        # A narrow cell's hessian must tell whether a leaf is large enough.
        is_count = recipe.min_rows == 1 or np.all(self.weight == np.rint(self.weight))
        is_narrow = self.loss.unit_hessian and is_count
        is_whole = recipe.n_groups * LANES >= len(self.data.n_bins) + LANES
        layout = lay_out(self.data, NARROW if is_narrow else WIDE, is_whole)
        team_size, strips = max(self.workers.n_threads // len(seeds), 1), None
        if self.data.entries is not None:
            shape = self._sizes(), self.target.shape[-1]
            strips = lay_out_strips(self.data, *shape, recipe, signs, team_size)
        self.objective = Objective(
            self.data,
            layout,
            self.target,
            self.loss,
            self.n_outputs,
            plan.constraints,
            self.rows_per_weight,
            strips,
            self.n_rows,
        )
        self.is_warm = plan.earlier is not None
        self.running: dict[int, Booster] = {}
        self.finished: dict[int, BoostedSeed] = {}

        def start(k: int) -> None:
            if k not in self.running:
                self.running[k] = self._start(recipe, plan, k, team_size)

        def collect(k: int) -> None:
            if self.running[k].is_finished:
                self.finished[k] = self.running.pop(k).member()

        def advance_alone(k: int) -> None:
            start(k)  # a seed holds memory only from its first round to its last
            self.running[k].lead(step)
            collect(k)

        while waiting := [k for k in range(len(seeds)) if k not in self.finished]:
            if team_size == 1:
                self.workers.map(advance_alone, waiting)
            else:
                self.workers.map(start, waiting)
                self.workers.run_teams([self.running[k] for k in waiting], step)
                self.workers.map(collect, waiting)
            yield

    def members(self) -> list[BoostedSeed]:
        """Return each seed as it stands, in the target's units."""
        members = self.finished | {k: b.member() for k, b in self.running.items()}
        return [self._in_units(members[k]) for k in sorted(members)]

    def _in_units(self, member: BoostedSeed) -> BoostedSeed:
        forest, _, losses, _ = member
        scale = np.ravel(self.units.score_scale)
        values = forest.values.reshape(-1, len(scale)) * scale
        if not self.is_warm:
            first_tree = values[: forest.starts[1, VALUES] // len(scale)]
            first_tree += np.ravel(self.units.score_offset)
        losses = losses * [self.units.of_loss, self.units.of_loss, 1]
        forest = forest._replace(values=values.ravel())
        return member._replace(forest=forest, losses=losses)

"""What SGD needs on any device: rows to draw, their units, and members' settings."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._inputs.rows import DistinctRows
from .kernels import rules
from .kernels.sgd import Order
from .scaling import Scaling

AUTO_RATE = 2.0
"""The automatic rate, times the squared length of a row."""

_SHORT_EPOCH = 2000
_POWER_STEPS = 8
_POWER_ROWS = 500


class Problem(NamedTuple):
    """A table's rows as members train on them."""

    rows: np.ndarray
    """The distinct rows of X, by class and then in the order of their content."""
    order: Order
    scaling: Scaling

    @property
    def n_outputs(self) -> int:
        """The weight vectors of one member: one for two classes, else one a class."""
        n_classes = len(self.order.class_starts) - 1
        return 1 if n_classes == 2 else n_classes


class Job(NamedTuple):
    """Members to train on one problem."""

    problem: Problem
    members: np.ndarray
    batch_size: int
    fit_intercept: bool
    start: np.ndarray | None = None
    """Weights to start from, laid out as `Trained.weights`. None means zeros."""


class Trained(NamedTuple):
    """Members after training, in scaled units."""

    members: np.ndarray
    weights: np.ndarray
    """(column, output, member), with the intercept as the last column."""
    losses: np.ndarray
    """(member, epoch), NaN once a member has stopped."""

    def take(self, part: slice) -> "Trained":
        """Return some of the members."""
        weights = np.ascontiguousarray(self.weights[..., part])
        return Trained(self.members[part], weights, self.losses[part])


def make_problem(
    distinct: DistinctRows,
    codes: np.ndarray,
    n_classes: int,
    n_draws: int,
    scaling: Scaling,
) -> Problem:
    """Sort rows by class, so that a row's number tells its label."""
    rows = distinct.first
    labels = codes[rows].astype(np.int16)
    by_class = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[by_class], np.arange(n_classes + 1))
    first_rows, row_ends = np.empty(0, np.uint32), np.empty(0, np.int64)
    if n_draws != len(rows) or distinct.weight.min() != distinct.weight.max():
        total = np.cumsum(distinct.weight[by_class])
        total /= total[-1]
        row_ends = np.rint(total * (n_draws << rules.FRACTION_BITS)).astype(np.int64)
        # A cell's first row is the number of rows that end before the cell starts.
        after = -(-row_ends >> rules.FRACTION_BITS)
        first_rows = np.cumsum(np.bincount(after)[:n_draws], dtype=np.uint32)
    low_bits = n_draws.bit_length() // 2
    n_high = -(-n_draws >> low_bits)
    order = Order(
        n_draws, low_bits, n_high, starts.astype(np.uint32), first_rows, row_ends
    )
    return Problem(rows[by_class].astype(np.int32), order, scaling)


def automatic_rate(X: Any, problem: Problem, batch_size: int) -> float:
    """Return a rate in inverse proportion to the curvature that a batch meets."""
    curvature = problem.scaling.squared_length
    if (size := min(batch_size, problem.order.n_draws)) > 1:
        steepest = min(_largest_eigenvalue(X, problem), curvature)
        curvature = curvature / size + (1 - 1 / size) * steepest
    # A long epoch gets as far with shorter steps, and they are less noisy.
    calm = min(math.sqrt(_SHORT_EPOCH * size / problem.order.n_draws), 1)
    return AUTO_RATE * calm / (curvature or 1.0)


def _largest_eigenvalue(X: Any, problem: Problem) -> float:
    """Estimate that of the scaled columns' second moments, by power iteration."""
    center, factor, squared_length = problem.scaling
    sample = X[problem.rows[:: math.ceil(len(problem.rows) / _POWER_ROWS)]]
    sample = sparse.csr_array(sample, dtype=np.float64)  # no BLAS, so no threads
    vector = np.random.default_rng(0).random(X.shape[1])
    for _ in range(_POWER_STEPS):
        vector *= factor / (math.sqrt((vector**2).sum()) or 1.0)
        margins = sample @ vector - (center * vector).sum()
        vector = (margins @ sample - margins.sum() * center) * factor / len(margins)
    # The intercept's column of ones adds at most 1.
    return math.sqrt((vector**2).sum()) + min(squared_length, 1.0)


def new_members(
    seeds: np.ndarray,
    *,
    rate: float,
    schedule: str,
    alpha: float,
    l1_ratio: float,
    n_epochs: int,
    tol: float | None,
) -> np.ndarray:
    """Return one record of `rules.MEMBER` for each seed."""
    member = np.zeros(1, rules.MEMBER)
    member["schedule"] = rules.SCHEDULES.index(schedule)
    member["rate"], member["horizon"] = rate, n_epochs
    member["l2"], member["l1"] = alpha * (1 - l1_ratio), alpha * l1_ratio
    member["tol"] = np.nan if tol is None else tol
    member["best_loss"], member["scale"] = np.finfo(float).max, 1.0
    members = member.repeat(len(seeds))
    members["seed"] = seeds
    return members

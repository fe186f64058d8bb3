"""Shapley values of a forest, for a run of trees and a block of rows at a time."""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from .._core.workers import checkpoint, count_threads, run_blocks
from .._simd.arrays import aligned_zeros, blocks, round_up
from .._simd.vector import LANES
from .._tree.binning import Binner, empty_bins
from .._tree.kernels.binning import TILE, Bins
from .._tree.kernels.nodes import MAX_SET_WORDS, NODES, Forest
from ._runs import runs_within
from .kernels.plan import (
    MAX_OUTPUTS,
    NO_SPLIT,
    PlannedBranch,
    PlannedSplit,
    PlannedTree,
    PlanScratch,
    ShapleyPlan,
    list_splits,
)
from .kernels.shapley import (
    POINTS,
    ROWS,
    LeafScratch,
    LeafTables,
    Quadrature,
    ShapleyScratch,
    add_by_row,
    add_shapley_values,
)

_SPLITS_A_PLAN = 2**17  # 11 MiB
_MOST_ROWS, _MOST_TOTALS = 1024, 2**16  # in a block, so that it stays in the cache
_WORK_A_CALL = 2**28  # rows × points × visits: about a twentieth of a second
_WORTH_THREADS = 2**22
_MOST_LEAVES = 256


def count_points(n_players: np.ndarray) -> np.ndarray:
    """Return how many points integrate a path of so many players, to rounding.

    Half as many are exact. But the integrand is a mean over a binomial number of
    known players, whose Chebyshev terms of degree k fall as exp(-k² / 2n). So the
    error of q points is about exp(-2q² / n), and past 74 players fewer will do.
    """
    enough = np.ceil(np.sqrt(n_players * 53 * math.log(2) / 2)).astype(np.int64)
    return np.minimum((n_players + 1) // 2, enough)


@functools.cache
def _gauss_legendre(size: int) -> np.ndarray:
    """Return the points and the weights on (0, 1)."""
    points, weights = special.roots_legendre(size)
    return np.array([(points + 1) / 2, weights / 2])


def _quadrature(sizes: np.ndarray) -> Quadrature:
    distinct = sorted({*sizes.tolist()} - {0})
    rules = [*map(_gauss_legendre, distinct), np.ones((2, POINTS))]
    starts = np.array([0, *distinct]).cumsum()[np.array(distinct).searchsorted(sizes)]
    points, weights = np.concatenate(rules, axis=1)
    return Quadrature(points, weights, starts, sizes)


def _make_plan(
    forest: Forest, trees: slice, sizes: np.ndarray, players: np.ndarray, outputs: slice
) -> ShapleyPlan:
    """ShapleyPlan some trees, which have these numbers of splits."""
    plan = ShapleyPlan(
        np.zeros(sizes.sum() + 1, PlannedSplit.dtype),
        np.zeros(len(sizes), PlannedTree.dtype),
        outputs.start,
        np.zeros(outputs.stop - outputs.start),
    )
    plan.splits["parent"][-1] = NO_SPLIT
    room = 2 * int(sizes.max()) + 2 * LANES
    scratch = PlanScratch(
        np.empty(room, PlannedBranch.dtype),
        np.empty(room, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room, np.int32),
    )
    list_splits(forest, trees.start, players, scratch, plan)
    if len(plan.base) > 2:
        plan.trees["by_leaves"] = _suits_leaves(plan.trees, sizes, len(plan.base))
    return plan


def _suits_leaves(trees: np.ndarray, sizes: np.ndarray, n_outputs: int) -> np.ndarray:
    """Tell which trees are quicker by leaves. The costs are rough cycles."""
    by_leaves = trees["total_depth"] * (45 + 3 * n_outputs) + 8 * n_outputs * sizes
    is_possible = ~trees["has_single_leaves"] & (sizes < _MOST_LEAVES)
    return is_possible & (by_leaves < 60 * trees["n_visits"])


def _make_scratch(plan: ShapleyPlan, rules: Quadrature) -> ShapleyScratch:
    trees, stride = plan.trees, min(max(int(rules.sizes.max()), 1), POINTS)
    depth, n_places = int(trees["depth"].max()), int(trees["n_places"].max())
    n_constants = int((trees["stop"] - trees["first"]).max()) * stride + POINTS
    n_leaves = _MOST_LEAVES * bool(trees["by_leaves"].any())
    leaves = LeafScratch(
        aligned_zeros((n_leaves, stride, ROWS), np.float64),
        aligned_zeros((n_leaves, ROWS), np.float64),
        np.empty(n_leaves, np.int64),
        np.empty((n_places, 2), np.int64),
    )
    scratch = ShapleyScratch(
        aligned_zeros((depth + 1, ROWS), np.float64),
        aligned_zeros((depth + 2, stride, ROWS), np.float64),
        aligned_zeros((n_places, len(plan.base), stride, ROWS), np.float64),
        np.empty(n_constants),
        np.empty(n_constants),
        leaves,
    )
    scratch.pulls[0], scratch.reaches[1] = -1, 1
    return scratch


class TreeShap:
    """Explains the sum of a forest's trees on one table.

    `players` says, for each bin column, which column of the result gets its credit.
    """

    def __init__(
        self,
        X: Any,
        bins: Bins,
        forest: Forest,
        players: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.binner, self.forest, self.n_jobs = Binner(X, bins), forest, n_jobs
        self.credited = np.flatnonzero(np.bincount(players))
        self.players = self.credited.searchsorted(players)
        spare = np.zeros(MAX_SET_WORDS, np.uint32)
        self.leaves = LeafTables(
            forest.values, np.concatenate([forest.level_sets, spare])
        )

    def add_to(self, values: np.ndarray, factor: float) -> np.ndarray:
        """Add a multiple of the values, (rows, columns, outputs). Return the base's."""
        base = np.zeros(values.shape[2])
        sizes = np.diff(self.forest.starts[:, NODES]) // 2
        for outputs in blocks(len(base), MAX_OUTPUTS):
            for trees in runs_within(sizes, _SPLITS_A_PLAN):
                plan = _make_plan(
                    self.forest, trees, sizes[trees], self.players, outputs
                )
                self._follow(plan, values, factor)
                base[outputs] += factor * plan.base
        return base

    def _follow(self, plan: ShapleyPlan, values: np.ndarray, factor: float) -> None:
        rules = _quadrature(count_points(plan.trees["n_players"]))
        work = (rules.sizes + 1) * plan.trees["n_visits"]
        shape = len(self.credited), len(plan.base), ROWS

        def explain(part: slice) -> None:
            n_rows = part.stop - part.start
            bins = empty_bins(len(self.players), max(n_rows, TILE))
            self.binner.write(part, bins, 0)
            scratch = _make_scratch(plan, rules)
            totals = aligned_zeros((-(-n_rows // ROWS), *shape), np.float64)
            for run in runs_within(work, _WORK_A_CALL // (len(totals) * ROWS)):
                checkpoint()
                add_shapley_values(
                    plan, run.start, run.stop, rules, self.leaves, bins, scratch, totals
                )
            add_by_row(totals, factor, self.credited, plan.first_output, values[part])

        is_worth = len(values) * work.sum() > _WORTH_THREADS
        n_threads = count_threads(self.n_jobs) if is_worth else 1
        size = min(
            _MOST_ROWS,
            _MOST_TOTALS // (shape[0] * shape[1]),
            _WORK_A_CALL // (int(work.max()) + 1),
        )
        n_parts = round_up(-(-len(values) // max(size, 1)), n_threads)
        size = round_up(-(-len(values) // n_parts), ROWS)
        run_blocks(explain, blocks(len(values), size), n_threads)

"""What a booster's seeds share, and the memory that each works in."""

from typing import Any, NamedTuple

import numpy as np

from .._simd.arrays import aligned_zeros, round_up
from .._simd.pointers import entry_point
from .._simd.team import make_flags
from .._simd.vector import LANES
from .._tree.forest import empty_forest, search_scratch
from .._tree.kernels.binning import N_BINS, Binned
from .._tree.kernels.histogram import AHEAD
from .._tree.kernels.nodes import MAX_SET_WORDS
from .._tree.kernels.split import Cut
from .._tree.layout import Layout
from .._tree.prediction import prediction_scratch
from .kernels.derivatives import SUMS_PER_OUTPUT, Leaves, Rows
from .kernels.interactions import Constraints
from .kernels.state import (
    SUM_BLOCK,
    BoosterState,
    Branch,
    Course,
    Growth,
    Recipe,
)
from .kernels.strips import Strips
from .losses import Loss
from .sparse import sparse_state

_LEAVES_PER_BATCH = 2**14
_MANY_CUTS = 40  # more are too alike to add to a column's luck
_LUCK = 1.0  # of a chance gain, each time that the cuts grow e-fold


class Objective(NamedTuple):
    """What all seeds learn from."""

    data: Binned
    layout: Layout
    target: np.ndarray
    """(rows,), or (targets, rows) for several."""
    loss: Loss
    n_outputs: int
    constraints: Constraints
    rows_per_weight: np.ndarray
    """How many rows a unit of each row's weight counts as. Empty if one."""
    strips: Strips | None
    """The layout for a table that is mostly zeros."""
    n_rows: int
    """Without the padding."""


def _draw_directions(seed: int, n_outputs: int, are_classes: bool) -> np.ndarray:
    """Return a random mix of the outputs for each tree in turn."""
    shape = (min(2**16 // max(n_outputs, 1), 1024) if n_outputs else 0, n_outputs)
    shares = np.random.default_rng([seed, 2]).standard_normal(shape, np.float32)
    if are_classes:  # whose residuals add up to 0
        return shares - shares.sum(axis=1, keepdims=True) / max(n_outputs, 1)
    # At length 1, a mix of unit hessians still counts rows.
    return shares / np.linalg.norm(shares, axis=1, keepdims=True)


def _head_starts(data: Binned, noise: float) -> np.ndarray:
    """Return what each column's best cut lacks, by luck alone, for having few cuts."""
    n_cuts = np.clip(data.n_bins - 2, 1, _MANY_CUTS)
    lack = _LUCK * np.log(n_cuts.max() / n_cuts) * ~data.categorical * bool(noise)
    return np.pad(lack, (0, LANES)).astype(np.float32)


def _allocate_leaves(of_row: np.ndarray, n_nodes: int, size: int, loss: Loss) -> Leaves:
    residuals, curvatures, values = np.zeros((3, n_nodes * size))
    ends = np.zeros(n_nodes + 1, np.int64)
    room = np.zeros((2, len(of_row) * (not loss.is_newton) + LANES), np.float32)
    return Leaves(of_row, residuals, curvatures, values, ends, room)


def _allocate_batch(recipe: Recipe, n_outputs: int, has_sets: bool) -> dict[str, Any]:
    """Return the room for what one batch of rounds gives."""
    n_rounds = _LEAVES_PER_BATCH // (recipe.max_leaves * n_outputs) + 1
    n_trees = n_rounds * recipe.n_trees
    n_leaves, n_values = (
        n_trees * recipe.max_leaves,
        n_rounds * recipe.max_leaves * n_outputs,
    )
    n_words = n_leaves * MAX_SET_WORDS * has_sets
    return {
        "forest": empty_forest(n_trees, 2 * n_leaves, n_words, n_values),
        "gains": np.zeros(2 * n_leaves),
        "losses": np.empty((n_rounds, 3)),
    }


def allocate(
    objective: Objective, recipe: Recipe, rows: Rows, seed: int, n_shards: int
) -> BoosterState:
    """Return one seed's state, for so many threads."""
    data, layout, target, loss, n_outputs, constraints, *_ = objective
    n_rows, n_leaves = len(rows.weight), recipe.max_leaves
    n_nodes, n_sums = 2 * n_leaves, 2 + SUMS_PER_OUTPUT * len(rows.residuals)
    shard_size = round_up(-(-n_rows // n_shards), SUM_BLOCK)
    # Depth first, the smaller child comes first, so few leaves are ever open.
    n_open = n_leaves if recipe.best_first else min(n_leaves, 32)
    n_mixed = n_outputs * (recipe.n_trees < n_outputs)
    n_blocks = -(-2 * n_mixed // LANES)
    n_joints = len(layout.bundles.groups) * N_BINS * LANES * layout.width
    order = aligned_zeros((2, n_rows + AHEAD), np.uint32)
    # `order` is free once the tree is grown.
    leaves = _allocate_leaves(order[0], n_nodes, n_outputs // recipe.n_trees, loss)
    lanes = aligned_zeros((n_shards, n_sums * LANES), np.float32)
    return BoosterState(
        recipe=recipe,
        seed=seed,
        width=layout.width,
        derive=entry_point(loss.derive, rows, 0, 0, lanes[0]),
        fit_leaves=entry_point(loss.fit_leaves, rows, leaves, 0),
        course=Course.new(),
        data=data,
        groups=layout.groups,
        group_gains=np.zeros(len(layout.groups)),
        column_gains=np.zeros(len(data.n_bins)),
        head_starts=_head_starts(data, recipe.noise),
        rare=layout.rare,
        bundles=layout.bundles,
        sparse=objective.strips and sparse_state(objective.strips, n_rows),
        signs=np.pad(constraints.signs, (0, LANES)),
        interactions=constraints.interactions,
        rows=rows,
        rows_per_weight=objective.rows_per_weight,
        block_sums=np.zeros((-(-n_rows // SUM_BLOCK) + 1, n_sums)),
        directions=_draw_directions(seed, n_mixed, target.ndim == 1),
        tree=Growth.new(),
        branches=Branch.array(n_nodes),
        cuts=Cut.array(n_nodes),
        leaves=leaves,
        stats=aligned_zeros(n_rows * layout.width, np.int32),
        histograms=aligned_zeros((n_shards + n_open, layout.size), np.int32),
        drawn=np.zeros(min(recipe.n_groups, len(layout.groups)), np.int64),
        path=np.zeros(n_leaves, np.int64),
        allowed=np.ones(len(data.n_bins), np.int32),
        candidates=np.zeros((2, len(layout.groups)), np.int64),
        open_leaves=np.zeros(n_open + 1, np.int64),
        free_slots=np.zeros(n_open + 1, np.int64),
        order=order,
        flags=make_flags(n_shards),
        bounds=np.minimum(np.arange(n_shards + 1) * shard_size, n_rows),
        ranges=aligned_zeros((n_shards, n_nodes + 4, 2), np.int64),
        roots=Branch.array(n_shards),
        found=Cut.array((n_shards, 2)),
        leaf_sums=aligned_zeros((n_shards, n_nodes, 4), np.int64),
        output_sums=aligned_zeros((n_shards, n_blocks, n_nodes * LANES), np.int32),
        lanes=lanes,
        joints=aligned_zeros((n_shards, n_joints), np.int32),
        search_scratch=search_scratch(),
        walk_scratch=prediction_scratch(),
        **_allocate_batch(recipe, n_outputs, bool(data.categorical.any())),
    )

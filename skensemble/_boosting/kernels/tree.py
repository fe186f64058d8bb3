"""The leader's bookkeeping for one boosted tree: its root, its splits, its leaves."""

from typing import Any

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import inline
from ..._tree.kernels import split
from ..._tree.kernels.histogram import FULL_SCALE
from ..._tree.kernels.nodes import CHILD, RULE, write_level_set, write_sides
from . import derivatives as losses
from .state import BoosterState, Output, can_split, scaled_l2
from .tasks import FINE_SCALE

_TOP_RATE = 0.3


@inline
def start_tree(b: BoosterState, output: Output) -> None:
    """Choose the tree's fixed-point scales, and make its root."""
    settings, job, progress, growth = b.settings[0], b.job[0], b.progress[0], b.growth
    job.output = progress.n_trees % len(b.rows.scores)
    tree = progress.round * len(b.rows.scores) + job.output
    job.key = random_bits(settings.seed, tree)
    sums = b.block_sums[-1][job.output * losses.SUMS_PER_OUTPUT :]
    hessian = max(sums[losses.HESSIAN], 1e-20)
    job.gradient_scale = FULL_SCALE / max(sums[losses.ABSOLUTE_RESIDUAL], 1e-20)
    job.hessian_scale = 1.0 if settings.counts_hessian else FULL_SCALE / hessian
    # The gain that one split of pure noise brings.
    job.variance = min(sums[losses.SQUARED_RESIDUAL] / hessian, 4.0)
    job.variance *= job.gradient_scale**2 / job.hessian_scale
    root = growth.branches[0]
    root.depth, root.key, root.lower, root.upper = 0, job.key, -np.inf, np.inf
    progress.n_nodes, progress.n_set_words, progress.n_open = 1, 0, 0
    progress.n_free = len(growth.free_slots)
    for k in range(progress.n_free):
        growth.free_slots[k] = len(growth.histograms) - 1 - k
    root.slot = _take_slot(progress, growth.free_slots)
    job.built = job.other = 0
    _mark_leaf(output.forest.nodes[output.forest.starts[progress.n_trees, 0]])


@inline
def _take_slot(progress: Any, free_slots: np.ndarray) -> int:
    progress.n_free -= 1
    return free_slots[progress.n_free]


@inline
def _give_slot(progress: Any, free_slots: np.ndarray, slot: int) -> None:
    free_slots[progress.n_free] = slot
    progress.n_free += 1


@inline
def sum_root(root: Any, totals: np.ndarray) -> None:
    """Total the root from the shards' sums."""
    root.gradient = root.hessian = root.rows = 0
    for shard in range(len(totals)):
        root.gradient += totals[shard, 0]
        root.hessian += totals[shard, 1]
        root.rows += totals[shard, 2]


@inline
def draw_candidates(b: BoosterState, n_columns: int) -> None:
    """Draw the columns that each new node may split on."""
    job, groups = b.job[0], b.growth.groups
    for child in range(2):
        key = ~np.uint64(b.growth.branches[job.other if child else job.built].key)
        wanted = b.settings[0].n_candidates
        for index in range(len(groups)):
            first, lanes = groups[index].first_column, 0
            if b.settings[0].n_candidates >= n_columns:
                lanes = (1 << groups[index].n_lanes) - 1
            else:
                for lane in range(groups[index].n_lanes):
                    left = n_columns - first - lane
                    taken = int(to_index(random_bits(key, first + lane), left) < wanted)
                    lanes, wanted = lanes | taken << lane, wanted - taken
            b.growth.candidates[child, index] = lanes


@inline
def open_new_nodes(b: BoosterState) -> None:
    """Give each searched node its best cut, the smaller node last."""
    settings, job, progress, growth = b.settings[0], b.job[0], b.progress[0], b.growth
    for child in range(int(job.other > 0), -1, -1):
        index = job.other if child else job.built
        branch = growth.branches[index]
        found = b.shards.cuts[:, child]
        growth.cuts[index] = found[split.best_of(found)]
        cut = growth.cuts[index]
        if cut.gain > 0 and not settings.constrained:
            l2, hessian = scaled_l2(settings, job), float(branch.hessian)
            lost = float(branch.gradient) ** 2 * l2 / (hessian + l2)
            cut.gain = (cut.gain - lost) / (hessian + 2 * l2)
        if cut.gain > 0:
            growth.open_leaves[progress.n_open] = index
            progress.n_open += 1
        else:
            _give_slot(progress, growth.free_slots, branch.slot)


@inline
def _next_leaf(b: BoosterState) -> int:
    """Take the best open leaf; or the newest, if order is of no account.

    Depth first needs few histograms at a time, and they stay in cache.
    """
    progress, leaves, cuts = b.progress[0], b.growth.open_leaves, b.growth.cuts
    progress.n_open -= 1
    last = best = progress.n_open
    for k in range(last if b.settings[0].best_first else 0):
        if cuts[leaves[k]].gain > cuts[leaves[best]].gain:
            best = k
    leaf, leaves[best] = leaves[best], leaves[last]
    return leaf


@inline
def _mark_leaf(node: np.ndarray) -> None:
    node[RULE], node[CHILD] = 0, -1


@inline
def _value(branch: Any, l2: float) -> float:
    return min(max(branch.gradient / (branch.hessian + l2), branch.lower), branch.upper)


@inline
def _split(b: BoosterState, index: int, n_bins: np.ndarray, output: Output) -> bool:
    """Split a leaf. Tell whether its children need searching."""
    settings, job, progress, growth = b.settings[0], b.job[0], b.progress[0], b.growth
    parent, cut, forest = growth.branches[index], growth.cuts[index], output.forest
    starts, column, rule = forest.starts[progress.n_trees], cut.column, cut.rule
    if rule < 0:
        rule, words = ~progress.n_set_words, forest.level_sets[starts[1] :]
        progress.n_set_words = write_level_set(
            column, n_bins[column], cut.sides, words, ~rule
        )
    else:
        write_sides(rule, cut.sides)
    first = progress.n_nodes
    progress.n_nodes += 2
    forest.nodes[starts[0] + index, RULE] = rule
    forest.nodes[starts[0] + index, CHILD] = first
    left, right = growth.branches[first], growth.branches[first + 1]
    left.gradient, right.gradient = cut.gradient, parent.gradient - cut.gradient
    left.hessian, right.hessian = cut.hessian, parent.hessian - cut.hessian
    left.rows, right.rows = cut.rows, parent.rows - cut.rows
    for side in range(2):
        child = growth.branches[first + side]
        child.depth, child.key = parent.depth + 1, random_bits(parent.key, side)
        child.lower, child.upper = parent.lower, parent.upper
        _mark_leaf(forest.nodes[starts[0] + first + side])
    l2 = scaled_l2(settings, job)
    low, high = _value(left, l2), _value(right, l2)
    gain = left.gradient * low + right.gradient * high
    gain -= parent.gradient * _value(parent, l2)
    output.gains[starts[0] + index] = gain * job.hessian_scale / job.gradient_scale**2
    if growth.signs[column] > 0:
        left.upper = right.lower = (low + high) / 2
    elif growth.signs[column] < 0:
        left.lower = right.upper = (low + high) / 2
    job.parent, job.built = index, first + (left.rows > right.rows)
    job.other = 2 * first + 1 - job.built
    is_full = progress.n_nodes >= 2 * settings.max_leaves - 1
    return not is_full and can_split(settings, growth.branches[job.other])


@inline
def split_next_leaf(b: BoosterState, n_bins: np.ndarray, output: Output) -> bool:
    """Split leaves until one's children need searching. Tell whether that happened."""
    job, progress, growth = b.job[0], b.progress[0], b.growth
    while progress.n_open and progress.n_nodes < 2 * b.settings[0].max_leaves - 1:
        leaf = _next_leaf(b)
        slot = growth.branches[leaf].slot
        if _split(b, leaf, n_bins, output):
            growth.branches[job.other].slot = slot
            growth.branches[job.built].slot = _take_slot(progress, growth.free_slots)
            return True
        _give_slot(progress, growth.free_slots, slot)
    return False


@inline
def finish_tree(b: BoosterState, output: Output) -> None:
    """Give the leaves their values, from the fine sums, and the nodes their weights."""
    settings, job, progress = b.settings[0], b.job[0], b.progress[0]
    forest, starts = output.forest, output.forest.starts[progress.n_trees]
    nodes, weights = forest.nodes[starts[0] :], forest.weights[starts[0] :]
    rate = settings.learning_rate * (1 + settings.rate_growth * progress.round)
    rate = min(rate, max(settings.learning_rate, _TOP_RATE))
    to_value, n_values = job.hessian_scale / job.gradient_scale, 0
    for index in range(progress.n_nodes - 1, -1, -1):
        child = nodes[index, CHILD]
        if child >= 0:
            weights[index] = weights[child] + weights[child + 1]
            continue
        residual = hessian = weight = 0
        for shard in range(len(b.shards.leaf_sums)):
            residual += b.shards.leaf_sums[shard, 4 * index]
            hessian += b.shards.leaf_sums[shard, 4 * index + 1]
            weight += b.shards.leaf_sums[shard, 4 * index + 2]
        curvature = hessian / (job.hessian_scale * FINE_SCALE) + settings.l2
        value = residual / (job.gradient_scale * FINE_SCALE)
        value /= max(curvature, settings.min_hessian, 1e-30)
        branch = b.growth.branches[index]
        value = min(max(value, branch.lower * to_value), branch.upper * to_value)
        value *= rate
        b.growth.values[index] = forest.values[starts[2] + n_values] = value
        nodes[index, RULE], nodes[index, CHILD] = job.output, ~n_values
        weights[index], output.gains[starts[0] + index] = weight / FINE_SCALE, 0
        n_values += 1
    progress.n_trees += 1
    ends = forest.starts[progress.n_trees]
    ends[0], ends[1] = starts[0] + progress.n_nodes, starts[1] + progress.n_set_words
    ends[2] = starts[2] + n_values

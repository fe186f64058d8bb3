"""The leader's bookkeeping for one boosted tree: its root, its splits, its leaves."""

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import helper, inline
from ..._simd.pointers import call
from ..._tree.kernels.histogram import FULL_SCALE, NARROW
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    SETS,
    VALUES,
    column_of,
    tree_at,
    write_split,
)
from ..._tree.kernels.split import best_of
from . import derivatives, outputs
from .interactions import find_allowed
from .rows import FINE_SCALE, HESSIAN, RESIDUAL, WEIGHT
from .state import BoosterState, Branch, can_split, scaled_l2

_TOP_RATE = 0.3
_SURELY_NO_CHANCE = 10  # chance gains; about the best of some hundred cuts of noise


@inline
def _take_slot(b: BoosterState) -> int:
    b.tree.n_free -= 1
    return b.free_slots[b.tree.n_free]


@inline
def _free_slot(b: BoosterState, slot: int) -> None:
    b.free_slots[b.tree.n_free] = slot
    b.tree.n_free += 1


@inline
def _add_leaf(b: BoosterState, depth: int, key: int) -> Branch:
    at = b.forest.starts[b.course.n_trees, NODES] + b.tree.n_nodes
    b.forest.starts[b.course.n_trees + 1, NODES] = at + 1
    b.forest.nodes[at, RULE], b.forest.nodes[at, CHILD] = 0, -1
    leaf = b.branches[b.tree.n_nodes]
    leaf.depth, leaf.key = depth, key
    b.tree.n_nodes += 1
    return leaf


@inline
def _draw_groups(b: BoosterState, key: int) -> None:
    """Draw the groups that a tree may split on, by selection sampling.

    Those that have gained twice their share are always in, or they could seldom
    interact. They get up to two thirds of the places.
    """
    total = 0.0
    for gain in b.group_gains:
        total += gain
    least, n_sure = 2 * total / len(b.groups), 0
    for gain in b.group_gains:
        n_sure += gain > least
    if 3 * n_sure > 2 * len(b.drawn):
        least, n_sure = np.inf, 0
    wanted, n_left = len(b.drawn) - n_sure, len(b.groups) - n_sure
    n_drawn = b.tree.n_columns = 0
    for index, group in enumerate(b.groups):
        is_drawn = b.group_gains[index] > least
        if not is_drawn:
            is_drawn = to_index(random_bits(key, -1 - index), n_left) < wanted
            wanted, n_left = wanted - is_drawn, n_left - 1
        if is_drawn:
            b.drawn[n_drawn], n_drawn = index, n_drawn + 1
            b.tree.n_columns += group.n_lanes


@inline
def choose_scales(b: BoosterState) -> None:
    """Choose the next tree's output, and its fixed-point scales."""
    tree, n_trees = b.tree, b.recipe.n_trees
    tree.output = (
        len(b.rows.scores) if len(b.directions) else b.course.n_trees % n_trees
    )
    sums = b.block_sums[-1][tree.output * derivatives.SUMS_PER_OUTPUT :]
    hessian = max(sums[derivatives.HESSIAN], 1e-20)
    tree.gradient_scale = FULL_SCALE / max(sums[derivatives.ABSOLUTE_RESIDUAL], 1e-20)
    hessians_count_rows = b.width == NARROW and b.recipe.min_rows > 1
    tree.hessian_scale = 1.0 if hessians_count_rows else FULL_SCALE / hessian
    tree.chance_gain = min(
        sums[derivatives.SQUARED_RESIDUAL] / hessian, b.recipe.max_dispersion
    )
    tree.chance_gain *= tree.gradient_scale**2 / tree.hessian_scale


@inline
def reopen(b: BoosterState) -> None:
    """Take up the next tree of the forest, as if it had just been grown."""
    grown = tree_at(b.forest, b.course.n_trees)
    b.tree.n_nodes, b.tree.n_open = len(grown.nodes), 0
    b.branches[0].lower, b.branches[0].upper = -np.inf, np.inf
    for node in range(b.tree.n_nodes if b.recipe.constrained else 0):
        if grown.nodes[node, CHILD] >= 0:
            b.cuts[node].column = column_of(grown.nodes[node, RULE], grown.level_sets)


@inline
def start(b: BoosterState) -> None:
    """Make a tree's root, and draw its groups."""
    tree, n_trees = b.tree, b.recipe.n_trees
    starts = b.forest.starts[b.course.n_trees :]
    starts[1, SETS] = starts[0, SETS]
    tree.n_open = tree.n_free = tree.smaller = tree.larger = 0
    for k in range(len(b.free_slots)):
        _free_slot(b, len(b.histograms) - 1 - k)
    number = b.course.round * n_trees + b.course.n_trees % n_trees
    root = _add_leaf(b, 0, random_bits(b.seed, number))
    root.lower, root.upper, root.slot = -np.inf, np.inf, _take_slot(b)
    _draw_groups(b, root.key)
    tree.n_allowed = tree.n_columns or len(b.allowed)


@inline
def sum_root(b: BoosterState) -> None:
    """Total the root from the shards' sums."""
    root = b.branches[0]
    root.gradient = root.hessian = root.rows = 0
    for part in b.roots:
        root.gradient += part.gradient
        root.hessian += part.hessian
        root.rows += part.rows


@helper
def constrain(b: BoosterState) -> None:
    """Find the columns that may interact with those above the new nodes."""
    node, depth = b.tree.smaller, b.branches[b.tree.smaller].depth
    for k in range(depth):
        node = b.branches[node].parent
        b.path[k] = b.cuts[node].column
    find_allowed(b.interactions, b.path[:depth], b.allowed)
    b.course.work += b.interactions.sets.size
    b.tree.n_allowed = 0
    for index in b.drawn:
        group = b.groups[index]
        b.tree.n_allowed += b.allowed[group.first_column :][: group.n_lanes].sum()
    if not len(b.groups):
        b.tree.n_allowed = b.allowed.sum()


@inline
def draw_candidates(b: BoosterState) -> None:
    """Draw the columns that each new node may split on, by selection sampling.

    Those that have gained much get a second chance, or weak columns would often have
    to stand in for them.
    """
    is_all = b.recipe.n_candidates >= b.tree.n_allowed == b.tree.n_columns
    focus = b.recipe.focus * 2**16 / max(b.tree.total_gain, 1e-300)
    for child in range(2):
        key = ~np.uint64(b.branches[b.tree.larger if child else b.tree.smaller].key)
        wanted, n_left = b.recipe.n_candidates, b.tree.n_allowed
        for index in b.drawn:
            group = b.groups[index]
            lanes = (1 << group.n_lanes) - 1
            for lane in range(0 if is_all else group.n_lanes):
                column = np.uint64(group.first_column + lane)
                bits, is_allowed = random_bits(key, np.int64(column)), b.allowed[column]
                is_drawn = is_allowed & (to_index(bits, n_left) < wanted)
                is_favoured = np.uint16(bits) < focus * b.column_gains[column]
                lanes ^= (1 - (is_drawn | is_allowed & is_favoured)) << lane
                wanted, n_left = wanted - is_drawn, n_left - is_allowed
            b.candidates[child, index] = lanes


@inline
def open_new_nodes(b: BoosterState) -> None:
    """Give each searched node its best cut, and list it as open: the smaller last."""
    tree, l2 = b.tree, scaled_l2(b)
    for child in range(1 if tree.larger else 0, -1, -1):
        node, found = tree.larger if child else tree.smaller, b.found[:, child]
        b.cuts[node] = found[best_of(found)]
        branch, cut = b.branches[node], b.cuts[node]
        if cut.gain > 0 and not b.recipe.constrained:  # undo the search's scaling
            lost = float(branch.gradient) ** 2 * l2 / (branch.hessian + l2)
            cut.gain = (cut.gain - lost) / (branch.hessian + 2 * l2)
        if cut.gain > 0:
            b.open_leaves[tree.n_open] = node
            tree.n_open += 1
        else:
            _free_slot(b, branch.slot)


@inline
def _pop_leaf(b: BoosterState) -> int:
    """Take the best open leaf; or the newest, if order is of no account.

    Depth first needs few histograms at a time, and they stay in cache.
    """
    leaves, cuts = b.open_leaves, b.cuts
    b.tree.n_open -= 1
    last = best = b.tree.n_open
    for k in range(last if b.recipe.best_first else 0):
        if cuts[leaves[k]].gain > cuts[leaves[best]].gain:
            best = k
    leaf, leaves[best] = leaves[best], leaves[last]
    return leaf


@inline
def _value(branch: Branch, parent: Branch, l2: float) -> float:
    return min(max(branch.gradient / (branch.hessian + l2), parent.lower), parent.upper)


@inline
def _pass_bounds(b: BoosterState, node: int, first: int, middle: float) -> None:
    """Give two children their parent's bounds, parted at `middle` if constrained."""
    parent, left, right = b.branches[node], b.branches[first], b.branches[first + 1]
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    if b.signs[b.cuts[node].column] > 0:
        left.upper = right.lower = middle
    elif b.signs[b.cuts[node].column] < 0:
        left.lower = right.upper = middle


@inline
def _split(b: BoosterState, node: int) -> None:
    """Give a leaf two children, by its best cut."""
    tree, parent, cut = b.tree, b.branches[node], b.cuts[node]
    number, first, n_bins = b.course.n_trees, tree.n_nodes, b.data.n_bins[cut.column]
    rule = write_split(b.forest, number, cut.rule, cut.column, n_bins, cut.sides)
    at = b.forest.starts[number, NODES] + node
    b.forest.nodes[at, RULE], b.forest.nodes[at, CHILD] = rule, first
    left = _add_leaf(b, parent.depth + 1, random_bits(parent.key, 0))
    right = _add_leaf(b, parent.depth + 1, random_bits(parent.key, 1))
    left.parent = right.parent = node
    left.gradient, right.gradient = cut.gradient, parent.gradient - cut.gradient
    left.hessian, right.hessian = cut.hessian, parent.hessian - cut.hessian
    left.rows, right.rows = cut.rows, parent.rows - cut.rows
    l2 = scaled_l2(b)
    low, high = _value(left, parent, l2), _value(right, parent, l2)
    _pass_bounds(b, node, first, (low + high) / 2)
    gain = left.gradient * low + right.gradient * high
    gain -= parent.gradient * _value(parent, parent, l2)
    unit = tree.hessian_scale / tree.gradient_scale**2
    b.gains[at] = gain * unit
    surplus = max(gain - _SURELY_NO_CHANCE * tree.chance_gain, 0) * unit
    b.column_gains[cut.column] += surplus
    tree.total_gain += surplus
    for index in b.drawn:
        if 0 <= cut.column - b.groups[index].first_column < b.groups[index].n_lanes:
            b.group_gains[index] += b.gains[at]
    tree.parent, tree.smaller = node, first + (left.rows > right.rows)
    tree.larger = 2 * first + 1 - tree.smaller


@inline
def split_best_leaf(b: BoosterState) -> bool:
    """Split leaves until one's children need searching. Tell whether that happened."""
    tree, max_nodes = b.tree, 2 * b.recipe.max_leaves - 1
    while tree.n_open and tree.n_nodes < max_nodes:
        _split(b, _pop_leaf(b))
        slot, larger = b.branches[tree.parent].slot, b.branches[tree.larger]
        if tree.n_nodes < max_nodes and can_split(b, larger):
            larger.slot, b.branches[tree.smaller].slot = slot, _take_slot(b)
            return True
        _free_slot(b, slot)
    return False


@inline
def _total(b: BoosterState, node: int, what: int) -> int:
    total = 0
    for shard in range(len(b.leaf_sums)):
        total += b.leaf_sums[shard, node, what]
    return total


@inline
def _fit_leaves(b: BoosterState, n_outputs: int) -> None:
    """Have the loss set the leaves' values, from the fine sums."""
    tree, leaves, least = b.tree, b.leaves, max(b.recipe.min_hessian, 1e-30)
    for k in range(n_outputs):
        for node in range(tree.n_nodes):
            if len(b.directions):
                residual, hessian = outputs.leaf_sums(b, node, k)
            else:
                residual = _total(b, node, RESIDUAL) / (
                    tree.gradient_scale * FINE_SCALE
                )
                hessian = _total(b, node, HESSIAN) / (tree.hessian_scale * FINE_SCALE)
            leaves.residuals[k * tree.n_nodes + node] = residual
            leaves.curvatures[k * tree.n_nodes + node] = max(
                hessian + b.recipe.l2, least
            )
    call(b.fit_leaves, (b.rows, leaves, n_outputs * tree.n_nodes))


@helper
def _bound_anew(b: BoosterState, nodes: np.ndarray) -> None:
    """Set monotonic bounds from the leaves' own values, which no split foresaw.

    A constrained split parts its children's ranges midway between their means.
    """
    means, weights = b.leaves.residuals, b.leaves.curvatures
    for node in range(b.tree.n_nodes - 1, -1, -1):
        left = nodes[node, CHILD]
        means[node], weights[node] = b.leaves.values[node], _total(b, node, WEIGHT) + 1
        if left >= 0:
            weights[node] = weights[left] + weights[left + 1]
            sums = means[left] * weights[left] + means[left + 1] * weights[left + 1]
            means[node] = sums / weights[node]
    for node in range(b.tree.n_nodes):
        parent, first = b.branches[node], nodes[node, CHILD]
        if first >= 0:
            middle = (means[first] + means[first + 1]) / 2
            middle = min(max(middle, parent.lower), parent.upper)
            _pass_bounds(b, node, first, middle)


@inline
def finish(b: BoosterState) -> None:
    """Give the leaves their values, and the nodes their weights."""
    recipe, tree, values, forest = b.recipe, b.tree, b.leaves.values, b.forest
    n_outputs = len(b.rows.scores) // recipe.n_trees
    _fit_leaves(b, n_outputs)
    rate = recipe.learning_rate * (1 + recipe.rate_growth * b.course.round)
    rate = min(rate, max(recipe.learning_rate, _TOP_RATE))
    starts, ends = forest.starts[b.course.n_trees], forest.starts[b.course.n_trees + 1]
    nodes, weights = forest.nodes[starts[NODES] :], forest.weights[starts[NODES] :]
    unit, ends[VALUES] = tree.hessian_scale / tree.gradient_scale, starts[VALUES]
    if recipe.constrained and (b.course.refits or not recipe.is_newton):
        _bound_anew(b, nodes)
        unit = 1.0
    for node in range(tree.n_nodes - 1, -1, -1):
        child = nodes[node, CHILD]
        if child >= 0:
            weights[node] = weights[child] + weights[child + 1]
            continue
        weights[node] = _total(b, node, WEIGHT) / FINE_SCALE
        nodes[node, RULE] = ALL_OUTPUTS if n_outputs > 1 else tree.output
        nodes[node, CHILD] = ~(ends[VALUES] - starts[VALUES])
        lower, upper = -np.inf, np.inf
        if recipe.constrained:
            lower, upper = b.branches[node].lower * unit, b.branches[node].upper * unit
        for at in range(node, n_outputs * tree.n_nodes, tree.n_nodes):
            values[at] = min(max(values[at], lower), upper) * rate
            forest.values[ends[VALUES]] = values[at]
            ends[VALUES] += 1
    b.course.n_trees += 1

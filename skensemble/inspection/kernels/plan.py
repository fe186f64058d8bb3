"""Listing a forest's splits depth first, with all that holds for every row.

A *player* is what gets a Shapley value: a feature, or all features that a pipeline
made of one column.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ..._simd.jit import Record, inline, kernel
from ..._simd.vector import (
    LANES,
    count_bits,
    iota,
    load,
    reduce_max,
    short_loop,
    store,
    where,
)
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    SETS,
    VALUES,
    Forest,
    column_of,
)

LEFT, RIGHT = 0, 1
NO_SPLIT, NO_LEAF = -1, -(2**62)
MAX_OUTPUTS = 64
"""A plan serves as many outputs as a word has bits."""

_LEAST_SHARE = 2.0**-53


class PlannedSplit(Record):
    """A split. What it has two of is by side."""

    shares: Annotated[np.ndarray, (np.float64, 2)]
    """How the training weight divides. Neither is 0."""
    cover: float
    """The product of the shares on the way here, at its own player's splits alone."""
    outputs: Annotated[np.ndarray, (np.uint64, 2)]
    """A bit for each output that a leaf down there adds to."""
    leaves: Annotated[np.ndarray, (np.int64, 2)]
    """Where a leaf's value of the plan's first output would be, or NO_LEAF."""
    places: Annotated[np.ndarray, (np.int32, 2)]
    """Where a branch's results wait on a stack. The split's own replace the left."""
    rule: np.int32
    """As in the forest, but a level set is counted from the forest's start."""
    column: np.int32
    player: np.int32
    parent: np.int32
    depth: np.int32
    """A root's is 1."""
    earlier: np.int32
    """The depth of its player's last split on the way here, or 0."""
    side: np.uint8
    earlier_side: np.uint8


class PlannedTree(Record):
    """Where a tree's splits are, and how much room they need."""

    first: int
    stop: int
    depth: int
    n_places: int
    n_players: int
    """The most on the way to a leaf."""
    n_visits: int
    """The number of pairs of a split and an output."""
    total_depth: int
    """Of all leaves."""
    has_single_leaves: np.bool_
    """Whether some leaf holds one output alone."""
    by_leaves: np.bool_
    """Whether to follow its leaves in place of its outputs. The caller decides."""


class PlannedBranch(Record):
    """The way from a split to one of its children."""

    parent: np.int32
    side: np.int32
    depth: np.int32
    """The parent's."""
    place: np.int32
    n_players: np.int32
    reach: float
    """The share of the tree's training weight that comes this way."""
    cover: float
    """The same, counting the splits of the parent's player alone."""


class ShapleyPlan(NamedTuple):
    """The splits of some trees, for some outputs."""

    splits: np.ndarray
    trees: np.ndarray
    first_output: int
    base: np.ndarray
    """Each output's mean over the training weight."""


class PlanScratch(NamedTuple):
    """Buffers for one tree."""

    branches: np.ndarray
    """The one that leads to each node."""
    waiting: np.ndarray
    """A stack of the nodes that split, and are still to be listed."""
    leaves: np.ndarray
    path: np.ndarray
    """The nodes on the way to the latest split. That at place k has depth k + 1."""
    players: np.ndarray
    """Those of the splits on that way, by depth."""


@inline
def _describe(split: PlannedSplit, forest: Forest, tree: int, node: int) -> None:
    """Note what a split's own node says."""
    root, sets = forest.starts[tree, NODES], forest.starts[tree, SETS]
    rule = np.int64(forest.nodes[root + node, RULE])
    split.rule = rule = rule if rule >= 0 else rule - sets
    split.column = column_of(rule, forest.level_sets)
    child = root + forest.nodes[root + node, CHILD]
    left, right = np.float64(forest.weights[child]), forest.weights[child + 1]
    share = left / (left + right) if left + right > 0 else 0.5
    split.shares[LEFT] = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
    split.shares[RIGHT] = 1 - split.shares[LEFT]
    split.leaves[LEFT] = split.leaves[RIGHT] = NO_LEAF


@inline
def _join_path(split: PlannedSplit, node: int, scratch: PlanScratch) -> None:
    """Put a split at the end of the path, and find its player's last split there."""
    branch, earlier = scratch.branches[node], 0
    split.parent, split.side, split.depth = branch.parent, branch.side, branch.depth + 1
    scratch.path[np.uint64(branch.depth)] = node
    for first in range(0, split.depth + 1, LANES):
        depths, players = iota(LANES) + first, load(scratch.players, first, LANES)
        is_earlier = (players == split.player) & (depths < split.depth)
        earlier = max(earlier, reduce_max(where(is_earlier, depths, 0)))
        players = where(depths == split.depth, split.player, players)
        store(scratch.players, first, players)
    taken = scratch.branches[scratch.path[np.uint64(earlier)]]
    split.earlier, split.earlier_side, split.cover = earlier, taken.side, taken.cover


@inline
def _branch_off(
    new: PlannedBranch, split: PlannedSplit, side: int, above: PlannedBranch
) -> None:
    new.side, new.depth, new.place = side, split.depth, split.places[side]
    new.n_players = above.n_players + (split.earlier == 0)
    new.reach = above.reach * split.shares[side]
    new.cover = split.cover * split.shares[side]


@inline
def _list_tree(
    forest: Forest,
    tree: int,
    players: np.ndarray,
    scratch: PlanScratch,
    splits: np.ndarray,
    listed: PlannedTree,
) -> None:
    """List a tree's splits from `listed.first` on, and its leaves."""
    nodes, root = forest.nodes[forest.starts[tree, NODES] :], scratch.branches[0]
    root.depth = root.place = root.n_players = 0
    root.parent, root.side, root.reach, root.cover = NO_SPLIT, RIGHT, 1.0, 1.0
    scratch.waiting[0] = scratch.leaves[0] = 0
    n_waiting, n_leaves = np.uint64(nodes[0, CHILD] >= 0), np.uint64(0)
    while n_waiting:
        n_waiting -= np.uint64(1)
        split, node = splits[np.uint64(listed.stop)], scratch.waiting[n_waiting]
        _describe(split, forest, tree, node)
        split.player = players[np.uint64(split.column)]
        _join_path(split, node, scratch)
        above, left = scratch.branches[node], nodes[node, CHILD]
        split.places[LEFT] = above.place
        split.places[RIGHT] = above.place + (nodes[np.uint64(left), CHILD] >= 0)
        for side in range(RIGHT, LEFT - 1, -1):
            child = np.uint64(left + side)
            scratch.branches[child].parent = listed.stop
            _branch_off(scratch.branches[child], split, side, above)
            # It goes on both lists and stays on one. An `if` would be a coin toss.
            scratch.waiting[n_waiting] = scratch.leaves[n_leaves] = child
            n_waiting += np.uint64(nodes[child, CHILD] >= 0)
            n_leaves += np.uint64(nodes[child, CHILD] < 0)
        listed.stop += 1
        listed.depth = max(listed.depth, split.depth)
        listed.n_places = max(listed.n_places, above.place + 1)
        listed.n_players = max(listed.n_players, above.n_players + (split.earlier == 0))


@inline
def _note_leaf(
    branch: PlannedBranch,
    forest: Forest,
    tree: int,
    node: int,
    plan: ShapleyPlan,
    listed: PlannedTree,
) -> None:
    """Add a leaf to the base, and tell its split of it."""
    leaf = forest.nodes[np.uint64(forest.starts[tree, NODES] + node)]
    at = forest.starts[tree, VALUES] + ~leaf[CHILD] + plan.first_output
    first, stop = 0, len(plan.base)
    listed.total_depth += branch.depth
    if leaf[RULE] != ALL_OUTPUTS:
        listed.has_single_leaves = True
        own = leaf[RULE] - plan.first_output
        at, first, stop = at - leaf[RULE], max(own, 0), min(own + 1, stop)
    outputs = np.uint64(0)
    for output in range(first, stop):
        short_loop()
        value = forest.values[np.uint64(at + output)]
        plan.base[np.uint64(output)] += branch.reach * value
        outputs |= np.uint64(value != 0) << np.uint64(output)
    if branch.parent != NO_SPLIT:
        split = plan.splits[np.uint64(branch.parent)]
        split.leaves[branch.side], split.outputs[branch.side] = at, outputs


@kernel
def list_splits(
    forest: Forest,
    first: int,
    players: np.ndarray,
    scratch: PlanScratch,
    plan: ShapleyPlan,
) -> None:
    """Fill a plan of zeros with the trees from `first` on. `players` is by column."""
    n_splits = 0
    for k in range(len(plan.trees)):
        listed = plan.trees[k]
        listed.first = listed.stop = n_splits
        _list_tree(forest, first + k, players, scratch, plan.splits, listed)
        n_splits = listed.stop
        for leaf in scratch.leaves[: listed.stop - listed.first + 1]:
            _note_leaf(scratch.branches[leaf], forest, first + k, leaf, plan, listed)
        for number in range(listed.stop - 1, listed.first - 1, -1):
            split = plan.splits[np.uint64(number)]
            outputs = split.outputs[LEFT] | split.outputs[RIGHT]
            listed.n_visits += count_bits(outputs)
            if split.parent != NO_SPLIT:
                plan.splits[np.uint64(split.parent)].outputs[split.side] = outputs

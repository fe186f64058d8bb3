"""Sending binned rows through trees.

Bins are column-major. A small tree is applied a node at a time to all rows, rows
as lanes. A large one is walked by many rows in turn, so their cache misses overlap.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    compress,
    convert,
    count_bits,
    iota,
    lane,
    load,
    maximum,
    splat,
    store,
    viewed,
    where,
)
from .nodes import (
    ALL_OUTPUTS,
    CHILD,
    RULE,
    Forest,
    TreeView,
    column_of,
    decode,
    goes_right,
    side_of,
    tree_at,
)
from .slots import MAX_SLOTS, SlotScratch, add_by_slot, fill_slots

BLOCK = 4096
WALKERS = 512

_FEW_ROWS = 6


class WalkScratch(NamedTuple):
    """One thread's buffers for a block of rows."""

    slots: np.ndarray
    """A byte a row: its slot in a small tree, or the bin that it is at in a walk."""
    small: SlotScratch
    lists: np.ndarray
    """Rows and their nodes: those that walk, are at a level set, and have arrived."""
    fetched: np.ndarray
    leaves: np.ndarray


@inline
def _step(tree: TreeView, bins: np.ndarray, row: int, node: int) -> int:
    """Return the child that one row goes to."""
    nodes, level_sets, _ = tree
    rule = np.int64(nodes[np.uint64(node), RULE])
    bin = np.int64(bins[np.uint64(column_of(rule, level_sets)), np.uint64(row)])
    return nodes[np.uint64(node), CHILD] + side_of(rule, level_sets, bin)


@inline
def _append(lists: np.ndarray, n: int, row: Vector, node: Vector, mask: Vector) -> int:
    """Add the masked lanes to a list of rows and their nodes. Return its length."""
    store(lists, n, compress(row, mask))
    store(lists, lists.shape[1] + n, compress(node, mask))
    return n + count_bits(bitmask(mask))


@inline
def _fetch(
    nodes: np.ndarray, bins: np.ndarray, start: int, n: int, scratch: WalkScratch
) -> None:
    """Read each walking row's node, and then the bin that it tests.

    Plain loops of independent loads beat gathering into vectors.
    """
    walking, words, places = scratch.lists[0], scratch.fetched[0], scratch.fetched[1]
    all_words = viewed(nodes, np.int64)
    for k in range(n):
        words[k] = all_words[np.uint32(walking[1, k])]
    for k in range(0, n, LANES):
        # A leaf's rule reads as one on column 0, and so does a level set's.
        column = decode(maximum(convert(load(words, k, LANES), np.int32), 0))[0]
        row = convert(load(walking, k, LANES), np.int64) + start
        store(places, k, convert(column, np.int64) * bins.shape[1] + row)
    for k in range(n):
        scratch.slots[k] = lane(load(bins, places[k], 1), 0)


@helper
def walk_on(
    tree: TreeView, bins: np.ndarray, start: int, n: int, scratch: WalkScratch
) -> None:
    """Step the `n` walking rows down a level at a time, until all have arrived."""
    walking, at_sets, arrived = scratch.lists[0], scratch.lists[1], scratch.lists[2]
    n_walking, n_arrived = n, 0
    while n_walking:
        _fetch(tree.nodes, bins, start, n_walking, scratch)
        kept = n_at_sets = 0
        for k in range(0, n_walking, LANES):
            inside, words = iota(LANES) < n_walking - k, load(scratch.fetched, k, LANES)
            row, node = load(walking[0], k, LANES), load(walking[1], k, LANES)
            rule, child = convert(words, np.int32), convert(words >> 32, np.int32)
            bin = convert(load(scratch.slots, k, LANES), np.int32)
            ahead = where(goes_right(rule, bin), child + 1, child)
            kept = _append(walking, kept, row, ahead, inside & ((child | rule) >= 0))
            n_arrived = _append(arrived, n_arrived, row, node, inside & (child < 0))
            if len(tree.level_sets):
                n_at_sets = _append(at_sets, n_at_sets, row, node, inside & (rule < 0))
        for k in range(n_at_sets):
            to, own = np.uint64(kept + k), at_sets[0, k]
            walking[0, to] = own
            walking[1, to] = _step(tree, bins, start + own, at_sets[1, k])
        n_walking = kept + n_at_sets


@inline
def _walk(
    tree: TreeView,
    bins: np.ndarray,
    start: int,
    n: int,
    scratch: WalkScratch,
    leaves: np.ndarray,
) -> None:
    """Walk `n` rows from the root to their leaves."""
    walking, arrived = scratch.lists[0], scratch.lists[2]
    for k in range(0, n, LANES):
        store(walking[0], k, iota(LANES) + k)
        store(walking[1], k, splat(np.int32(0), LANES))
    walk_on(tree, bins, start, n, scratch)
    for k in range(n):
        leaves[np.uint64(arrived[0, k])] = arrived[1, k]


@inline
def suits_lanes(nodes: np.ndarray, n: int) -> bool:
    """Tell whether `n` rows go through a tree faster by slots than by walking."""
    return n >= 16 and len(nodes) < min(2 * MAX_SLOTS, 4 * n)


@helper
def find_leaves(
    tree: TreeView,
    bins: np.ndarray,
    start: int,
    n: int,
    scratch: WalkScratch,
    leaves: np.ndarray,
) -> None:
    """Find the leaves of `n` rows from `start`, a multiple of 64. n <= BLOCK."""
    if suits_lanes(tree.nodes, n):
        fill_slots(tree, bins, start, n, scratch.small, scratch.slots)
        for i in range(n):
            leaves[i] = scratch.small.node_of_slot[scratch.slots[i]]
        return
    for first in range(0, n, WALKERS):
        count, out = min(WALKERS, n - first), leaves[first:]
        _walk(tree, bins, start + first, count, scratch, out)


@inline
def add_leaf(
    leaf: np.ndarray, values: np.ndarray, scores: np.ndarray, row: int
) -> None:
    """Add a leaf's values to one row of `scores`, (outputs, rows)."""
    output, at = leaf[RULE], np.uint64(~leaf[CHILD])
    if output != ALL_OUTPUTS:
        scores[np.uint64(output), np.uint64(row)] += values[at]
    else:
        for k in range(np.uint64(len(scores))):
            scores[k, np.uint64(row)] += values[at + k]


@kernel
def add_trees(
    forest: Forest,
    one_output_a_tree: bool,
    first: int,
    stop: int,
    bins: np.ndarray,
    scratch: WalkScratch,
    scores: np.ndarray,
) -> None:
    """Add the predictions of trees `first:stop` to `scores`, (outputs, rows)."""
    n_rows = scores.shape[1]
    for number in range(first, stop):
        nodes, _, values = tree = tree_at(forest, number)
        if n_rows < _FEW_ROWS:
            for row in range(n_rows):
                node = 0
                while nodes[np.uint64(node), CHILD] >= 0:
                    node = _step(tree, bins, row, node)
                add_leaf(nodes[np.uint64(node)], values, scores, row)
            continue
        for start in range(0, n_rows, BLOCK):
            n = min(BLOCK, n_rows - start)
            if one_output_a_tree and suits_lanes(nodes, n):
                n_slots = fill_slots(tree, bins, start, n, scratch.small, scratch.slots)
                out = scores[nodes[-1, RULE]][start:]
                add_by_slot(tree, n_slots, scratch.slots, n, scratch.small, out)
                continue
            find_leaves(tree, bins, start, n, scratch, scratch.leaves)
            for i in range(n):
                add_leaf(nodes[scratch.leaves[i]], values, scores, start + i)


@kernel
def tabulate_stumps(
    forest: Forest, n_outputs: int, starts: np.ndarray, tables: np.ndarray
) -> None:
    """Add stumps to `tables`, (bins, outputs). Column j's begin at `starts[j]`."""
    for tree in range(len(forest.starts) - 1):
        nodes, level_sets, values = tree_at(forest, tree)
        rule = np.int64(nodes[0, RULE])
        column = column_of(rule, level_sets)
        for bin in range(starts[column + 1] - starts[column]):
            leaf = nodes[1 + side_of(rule, level_sets, bin)]
            row, at = tables[starts[column] + bin], ~leaf[CHILD]
            if leaf[RULE] != ALL_OUTPUTS:
                row[leaf[RULE]] += values[at]
            else:
                for k in range(n_outputs):
                    row[k] += values[at + k]


@kernel
def sum_tables(
    tables: np.ndarray, starts: np.ndarray, bins: np.ndarray, scores: np.ndarray
) -> None:
    """Set scores to the sum of one row of `tables` a column, outputs as lanes."""
    width, last = tables.shape[1], scores.shape[1] - 1
    for first in range(0, len(scores), 8):
        for row in range(0, last + 1, 2):
            other = min(row + 1, last)  # two rows, so that two chains of sums overlap
            a = b = splat(0.0, 8)
            for column in range(len(bins)):
                at = starts[column] * width + first
                a += load(tables, at + width * bins[column, np.uint64(row)], 8)
                b += load(tables, at + width * bins[column, np.uint64(other)], 8)
            for k in range(min(8, len(scores) - first)):
                scores[first + k, other] = lane(b, k)
                scores[first + k, row] = lane(a, k)


@kernel
def apply_trees(
    forest: Forest, bins: np.ndarray, scratch: WalkScratch, leaves: np.ndarray
) -> None:
    """Write each row's leaf in each tree to `leaves`, (trees, rows)."""
    for number in range(len(leaves)):
        tree = tree_at(forest, number)
        for start in range(0, leaves.shape[1], BLOCK):
            n = min(BLOCK, leaves.shape[1] - start)
            find_leaves(tree, bins, start, n, scratch, leaves[number][start:])

"""Sending binned rows through trees.

Bins are column-major. A small tree is applied a node at a time to all rows, rows
as lanes. A large one is walked by many rows in turn, so their cache misses overlap.
"""

from typing import NamedTuple

import numpy as np

from .jit import helper, inline, kernel
from .tree import ALL_OUTPUTS, CHILD, RULE, Forest, column_of, goes_right, side_of
from .vector import Vector, convert, gather, load, pick, reduce_max, splat, store, where

BLOCK = 4096
MAX_SLOTS = 256
"""A tree with more leaves than a byte can number is walked."""

_WALKERS = 512


class Scratch(NamedTuple):
    """One thread's buffers for a block of rows."""

    slots: np.ndarray
    """Each row's leaf so far. A left child keeps its parent's slot."""
    slot_of_node: np.ndarray
    node_of_slot: np.ndarray
    slot_values: np.ndarray
    walkers: np.ndarray
    leaves: np.ndarray
    cells: np.ndarray


@inline
def _in_level_set(bins: np.ndarray, at: int, words: np.ndarray, start: int) -> Vector:
    """Test 64 bins against the level set whose bits are `words[start:]`."""
    levels = load(bins, at, 64)
    index, byte = levels >> 3, splat(np.uint8(0), 64)
    for k in range((int(reduce_max(levels)) >> 3) + 1):
        byte = where(index == k, words[start + (k >> 2)] >> (8 * (k & 3)), byte)
    return (byte >> (levels & 7)) & 1 != 0


@helper
def _fill_slots(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    bins: np.ndarray,
    start: int,
    n: int,
    scratch: Scratch,
) -> int:
    """Find each row's slot, and return the number of slots."""
    slots, n_slots = scratch.slots, 1
    for i in range(0, n, 64):
        store(slots, i, splat(np.uint8(0), 64))
    scratch.slot_of_node[0] = 0
    for node in range(len(nodes)):
        rule, child = np.int64(nodes[node, RULE]), nodes[node, CHILD]
        slot = scratch.slot_of_node[node]
        if child < 0:
            scratch.node_of_slot[slot] = node
            continue
        at = column_of(rule, level_sets) * bins.shape[1] + start
        if rule >= 0:
            for i in range(0, n, 64):
                now, right = (
                    load(slots, i, 64),
                    goes_right(rule, load(bins, at + i, 64)),
                )
                store(slots, i, where((now == slot) & right, n_slots, now))
        else:
            for i in range(0, n, 64):
                now = load(slots, i, 64)
                right = _in_level_set(bins, at + i, level_sets, ~rule + 1)
                store(slots, i, where((now == slot) & right, n_slots, now))
        scratch.slot_of_node[child], scratch.slot_of_node[child + 1] = slot, n_slots
        n_slots += 1
    return n_slots


@helper
def _walk(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    bins: np.ndarray,
    start: int,
    n_walkers: int,
    walkers: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Step every walker, a (row, node) pair, down a level until all are at leaves."""
    while n_walkers:
        kept = np.uint64(0)
        for k in range(n_walkers):
            row, node = walkers[k, 0], walkers[k, 1]
            rule, child = np.int64(nodes[node, RULE]), nodes[node, CHILD]
            leaves[row] = node
            # A leaf's rule reads as one on column 0, so it needs no branch.
            column = np.uint64(column_of(rule, level_sets))
            bin = np.int64(bins[column, np.uint64(start + row)])
            walkers[kept, 0] = row
            walkers[kept, 1] = child + side_of(rule, level_sets, bin)
            kept += np.uint64(child >= 0)
        n_walkers = int(kept)


@inline
def _suits_lanes(nodes: np.ndarray, n: int) -> bool:
    return n >= 16 and len(nodes) < min(2 * MAX_SLOTS, 4 * n)


@helper
def find_leaves(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    bins: np.ndarray,
    start: int,
    n: int,
    scratch: Scratch,
    leaves: np.ndarray,
) -> None:
    """Find the leaves of `n` rows from `start`, a multiple of 64. n <= BLOCK."""
    if _suits_lanes(nodes, n):
        _fill_slots(nodes, level_sets, bins, start, n, scratch)
        for i in range(n):
            leaves[i] = scratch.node_of_slot[scratch.slots[i]]
        return
    for first in range(0, n, _WALKERS):
        n_walkers = min(_WALKERS, n - first)
        for k in range(n_walkers):
            scratch.walkers[k, 0], scratch.walkers[k, 1] = first + k, 0
        _walk(nodes, level_sets, bins, start, n_walkers, scratch.walkers, leaves)


@inline
def _add_by_slot(
    nodes: np.ndarray,
    values: np.ndarray,
    n_slots: int,
    n: int,
    scratch: Scratch,
    scores: np.ndarray,
) -> None:
    table = scratch.slot_values
    for slot in range(n_slots):
        table[slot] = values[~nodes[scratch.node_of_slot[slot], CHILD]]
    for i in range(0, n - 7, 8):
        slots = convert(load(scratch.slots, i, 8), np.int64)
        if n_slots <= 32:
            found = pick(table, 0, 32, slots)
        elif n_slots <= 64:
            found = pick(table, 0, 64, slots)
        else:
            found = gather(table, slots)
        store(scores, i, load(scores, i, 8) + found)
    for i in range(n - n % 8, n):
        scores[i] += table[scratch.slots[i]]


@kernel
def add_trees(
    forest: Forest,
    first: int,
    stop: int,
    one_output_a_tree: bool,
    bins: np.ndarray,
    scratch: Scratch,
    scores: np.ndarray,
) -> None:
    """Add the predictions of trees `first:stop` to `scores`, (outputs, rows)."""
    starts, n_rows = forest.starts, scores.shape[1]
    for tree in range(first, stop):
        nodes = forest.nodes[starts[tree, 0] : starts[tree + 1, 0]]
        level_sets = forest.level_sets[starts[tree, 1] :]
        values = forest.values[starts[tree, 2] :]
        for start in range(0, n_rows, BLOCK):
            n = min(BLOCK, n_rows - start)
            if one_output_a_tree and _suits_lanes(nodes, n):
                n_slots = _fill_slots(nodes, level_sets, bins, start, n, scratch)
                out = scores[nodes[-1, RULE]][start:]
                _add_by_slot(nodes, values, n_slots, n, scratch, out)
                continue
            find_leaves(nodes, level_sets, bins, start, n, scratch, scratch.leaves)
            for i in range(n):
                leaf, row = scratch.leaves[i], np.uint64(start + i)
                output, at = nodes[leaf, RULE], np.uint64(~nodes[leaf, CHILD])
                if output != ALL_OUTPUTS:
                    scores[np.uint64(output), row] += values[at]
                else:
                    for k in range(np.uint64(len(scores))):
                        scores[k, row] += values[at + k]


@kernel
def apply_trees(
    forest: Forest, bins: np.ndarray, scratch: Scratch, leaves: np.ndarray
) -> None:
    """Write each row's leaf in each tree to `leaves`, (trees, rows)."""
    starts = forest.starts
    for tree in range(len(leaves)):
        nodes = forest.nodes[starts[tree, 0] : starts[tree + 1, 0]]
        level_sets = forest.level_sets[starts[tree, 1] :]
        for start in range(0, leaves.shape[1], BLOCK):
            n = min(BLOCK, leaves.shape[1] - start)
            find_leaves(
                nodes, level_sets, bins, start, n, scratch, leaves[tree][start:]
            )

"""Adding small trees whose leaves hold many outputs, with outputs as lanes."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline, kernel
from ..._simd.vector import iota, lane, load, splat, store, where
from .nodes import ALL_OUTPUTS, CHILD, RULE, VALUES, Forest, tree_at
from .predict import BLOCK
from .slots import MAX_SLOTS, SlotScratch, fill_slots

OUTPUT_LANES = 8
BATCH = 8
"""Trees that are added to a row's sums while those are in a register."""


class TreeBatch(NamedTuple):
    """One thread's buffers for BATCH trees."""

    slots: np.ndarray
    """(tree, row)"""
    leaves: np.ndarray
    """(tree, slot): the leaf's output, and where its values start in the forest."""
    n_slots: np.ndarray
    table: np.ndarray
    """(tree, slot, lane): some of the leaves' outputs."""


@inline
def _tabulate(
    values: np.ndarray, batch: TreeBatch, n_trees: int, first_output: int
) -> None:
    """Copy one vector of each leaf. Lanes past the last output hold anything."""
    for tree in range(n_trees):
        for slot in range(batch.n_slots[tree]):
            output, at = batch.leaves[tree, slot, 0], batch.leaves[tree, slot, 1]
            to, start = (tree * MAX_SLOTS + slot) * OUTPUT_LANES, at + first_output
            if output != ALL_OUTPUTS:
                is_own = iota(OUTPUT_LANES) == output - first_output
                own = where(is_own, splat(values[at], OUTPUT_LANES), 0.0)
                store(batch.table, to, own)
            elif start + OUTPUT_LANES <= len(values):
                store(batch.table, to, load(values, start, OUTPUT_LANES))
            else:
                for k in range(len(values) - start):
                    batch.table[tree, slot, k] = values[start + k]


@inline
def _add_batch(batch: TreeBatch, n_trees: int, n_rows: int, sums: np.ndarray) -> None:
    for row in range(n_rows):
        total = load(sums, row * OUTPUT_LANES, OUTPUT_LANES)
        for tree in range(n_trees):
            slot = np.int64(lane(load(batch.slots, tree * BLOCK + row, 1), 0))
            at = (tree * MAX_SLOTS + slot) * OUTPUT_LANES
            total += load(batch.table, at, OUTPUT_LANES)
        store(sums, row * OUTPUT_LANES, total)


@inline
def _fill_batch(
    forest: Forest,
    trees: range,
    bins: np.ndarray,
    start: int,
    n_rows: int,
    scratch: SlotScratch,
    batch: TreeBatch,
) -> None:
    """Find the rows' slots in some trees, and each slot's leaf."""
    for k, number in enumerate(trees):
        tree = tree_at(forest, number)
        batch.n_slots[k] = fill_slots(
            tree, bins, start, n_rows, scratch, batch.slots[k]
        )
        for slot in range(batch.n_slots[k]):
            leaf = tree.nodes[scratch.node_of_slot[slot]]
            batch.leaves[k, slot, 0] = leaf[RULE]
            batch.leaves[k, slot, 1] = forest.starts[number, VALUES] + ~leaf[CHILD]


@kernel
def add_vector_trees(
    forest: Forest,
    first: int,
    stop: int,
    bins: np.ndarray,
    scratch: SlotScratch,
    batch: TreeBatch,
    sums: np.ndarray,
) -> None:
    """Add trees `first:stop` to `sums`, which is (output // 8, row, output % 8).

    No tree has more than MAX_SLOTS leaves.
    """
    for start in range(0, sums.shape[1], BLOCK):
        n_rows = min(BLOCK, sums.shape[1] - start)
        for tree in range(first, stop, BATCH):
            n_trees = min(BATCH, stop - tree)
            trees = range(tree, tree + n_trees)
            _fill_batch(forest, trees, bins, start, n_rows, scratch, batch)
            for vector in range(len(sums)):
                _tabulate(forest.values, batch, n_trees, vector * OUTPUT_LANES)
                if n_trees == BATCH:  # a constant unrolls the loop
                    _add_batch(batch, BATCH, n_rows, sums[vector][start:])
                else:
                    _add_batch(batch, n_trees, n_rows, sums[vector][start:])

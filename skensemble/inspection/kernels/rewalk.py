"""What becomes of large trees' sums when one feature changes.

A row keeps its leaf unless the feature's new bin leaves the range that the splits on
the way allow. Only then is it walked again, from the first of those splits.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline, kernel
from ..._simd.vector import (
    bitmask,
    compress,
    convert,
    count_bits,
    iota,
    load,
    splat,
    store,
)
from ..._tree.kernels.binning import N_BINS
from ..._tree.kernels.nodes import (
    CHILD,
    RULE,
    VALUES,
    Forest,
    TreeView,
    column_of,
    decode,
    tree_at,
)
from ..._tree.kernels.predict import WALKERS, WalkScratch, add_leaf, walk_on

MAX_COPIES = 8
"""A row's copies are lanes."""


class Passage(Record):
    """What the way to a node asks of one feature."""

    entry: np.int32
    """The first split on it, or -1."""
    low: np.int16
    high: np.int16
    """Bins from `low` to `high` surely pass. Missing values and levels never do."""


class Walked(NamedTuple):
    """Where the rows went before the change."""

    leaves: np.ndarray
    """(tree, row)"""
    bundles: np.ndarray
    """The sum that each tree belongs to."""
    negated: np.ndarray
    """The forest's values, to take those leaves back."""


class Change(NamedTuple):
    """A table with several copies of each row in turn, and one feature changed."""

    bins: np.ndarray
    n_copies: int
    is_own: np.ndarray
    """Marks the feature's columns."""
    column: int
    """The first of them. A number has no other."""
    differs: np.ndarray
    """(row, MAX_COPIES): 1 where a copy has another value now."""
    rows: np.ndarray
    """The rows in which some copy differs."""


class RewalkScratch(NamedTuple):
    """One thread's buffers for one tree."""

    walk: WalkScratch
    splits: np.ndarray
    passages: np.ndarray
    """By node."""
    left_behind: np.ndarray
    """The old leaf of each copy that walks."""


@inline
def _find_passages(tree: TreeView, is_own: np.ndarray, scratch: RewalkScratch) -> None:
    (nodes, level_sets, _), passages, n_splits = tree, scratch.passages, 0
    for node in range(len(nodes)):  # without a branch, which would be a coin toss
        scratch.splits[np.uint64(n_splits)] = node
        n_splits += nodes[node, CHILD] >= 0
    passages[0].entry, passages[0].low, passages[0].high = -1, 0, N_BINS
    for split in scratch.splits[:n_splits]:
        rule, child = np.int64(nodes[split, RULE]), nodes[split, CHILD]
        entry, low, high = (
            passages[split].entry,
            passages[split].low,
            passages[split].high,
        )
        tests = np.int64(is_own[np.uint64(column_of(rule, level_sets))])
        entry += (tests & (entry < 0)) * (split + 1)
        low, last_left = max(low, tests * (N_BINS if rule < 0 else 1)), decode(rule)[1]
        left, right = passages[np.uint64(child)], passages[np.uint64(child + 1)]
        left.entry = right.entry = entry
        left.low, left.high = low, min(high, last_left | (1 - tests) * N_BINS)
        right.low, right.high = max(low, tests * (last_left + 1)), high


@helper
def _move(
    tree: TreeView,
    negated: np.ndarray,
    bins: np.ndarray,
    n: int,
    scratch: RewalkScratch,
    sums: np.ndarray,
) -> None:
    """Walk the `n` listed copies, and swap their old leaves for the new in `sums`."""
    walk_on(tree, bins, 0, n, scratch.walk)
    arrived = scratch.walk.lists[2]
    for k in range(n):
        copy, leaf = np.uint64(arrived[0, k]), np.uint64(arrived[1, k])
        add_leaf(tree.nodes[scratch.left_behind[copy]], negated, sums, copy)
        add_leaf(tree.nodes[leaf], tree.values, sums, copy)


@kernel
def move_rows(
    forest: Forest,
    trees: np.ndarray,
    walked: Walked,
    change: Change,
    scratch: RewalkScratch,
    sums: np.ndarray,
) -> None:
    """Bring some trees up to date in `sums`, (bundle, output, copy of a row)."""
    walking, bins = scratch.walk.lists[0], change.bins[change.column]
    for number in trees:
        tree, leaves = tree_at(forest, number), walked.leaves[number]
        _find_passages(tree, change.is_own, scratch)
        negated = walked.negated[forest.starts[number, VALUES] :]
        n, bundle = 0, sums[walked.bundles[number]]
        for row in change.rows:
            leaf = leaves[row]
            passage = scratch.passages[leaf]
            first = row * change.n_copies
            store(scratch.left_behind, first, splat(leaf, MAX_COPIES))
            own = convert(load(bins, first, MAX_COPIES), np.int32)
            moves = (own < passage.low) | (own > passage.high)
            moves &= load(change.differs, row * MAX_COPIES, MAX_COPIES) != 0
            copies = compress(iota(MAX_COPIES) + first, moves)
            store(walking[0], n, copies)
            store(walking[1], n, splat(passage.entry, MAX_COPIES))
            n += count_bits(bitmask(moves))
            if n + MAX_COPIES > WALKERS:
                _move(tree, negated, change.bins, n, scratch, bundle)
                n = 0
        _move(tree, negated, change.bins, n, scratch, bundle)

"""The tree format, shared by every tree model.

A node is two int32, a rule and a child. Children follow their parent.

===========  ==========================================  ==========================
Node         Rule                                        Child
===========  ==========================================  ==========================
numeric      column << 11 | missing_right << 8 | cut     left child; right is next
categorical  ~(start of its level set)                   left child; right is next
leaf         its output, or ALL_OUTPUTS                  ~(start of its values)
===========  ==========================================  ==========================

At a numeric node a bin goes right if `uint8(bin - missing_right) > cut`: taking one
away wraps the missing bin, 0, around to 255. A level set is a column followed by
one bit a bin, set for those that go right. Indices count from the tree's start.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import inline, portable
from ..._simd.vector import bitmask, convert, frozen, iota, load, store

Whole = Any
"""An integer, or an array or a vector of them."""

RULE, CHILD = 0, 1
NODES, SETS, VALUES = range(3)
_COLUMN_SHIFT = 11
MAX_COLUMNS = 2**20
ALL_OUTPUTS = 2**_COLUMN_SHIFT - 1
MAX_SET_WORDS = 9


class Forest(NamedTuple):
    """Trees, end to end."""

    nodes: np.ndarray
    weights: np.ndarray
    """The training weight that reached each node, in rows."""
    level_sets: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    """Where each tree's NODES, SETS and VALUES start; then where the last end."""


class TreeView(NamedTuple):
    """One tree of a forest."""

    nodes: np.ndarray
    level_sets: np.ndarray
    values: np.ndarray


@portable
def numeric_rule(column: Whole, threshold: Whole, missing_right: Whole) -> Whole:
    """Encode the split that sends bins 1 to `threshold` left."""
    return column << _COLUMN_SHIFT | missing_right << 8 | (threshold - missing_right)


@portable
def decode(rule: Whole) -> tuple[Whole, Whole, Whole]:
    """Return the arguments of `numeric_rule`."""
    missing_right = rule >> 8 & 1
    return rule >> _COLUMN_SHIFT, (rule & 255) + missing_right, missing_right


@inline
def midway_rule(column: int, low: int, high: int, missing_right: int) -> int:
    """Encode a split midway between the bins `low` and `high`.

    If either is 0, the split only sets missing values apart.
    """
    threshold = 255 if high == 0 else (low + high) >> 1 if low else 0
    return numeric_rule(column, threshold, missing_right)


@portable
def goes_right(rule: Whole, bins: Whole) -> Whole:
    """Apply a numeric rule to bins."""
    _, threshold, missing_right = decode(rule)
    return (bins - missing_right) & 255 > threshold - missing_right


@inline
def write_sides(rule: int, sides: np.ndarray) -> None:
    """Tabulate a numeric rule: 1 for each bin that goes right, else 0."""
    for first in range(0, 256, 64):
        bins = convert(iota(64), np.uint8) + first
        store(sides, first, convert(goes_right(rule, bins), np.uint8))


@inline
def write_split(
    forest: Forest, tree: int, rule: int, column: int, n_bins: int, sides: np.ndarray
) -> int:
    """Tabulate a numeric rule in `sides`; for -1, add `sides` to the tree's sets.

    Return the node's rule.
    """
    if rule >= 0:
        write_sides(rule, sides)
        return rule
    at, n_words = forest.starts[tree + 1, SETS], (n_bins + 31) >> 5
    forest.level_sets[at], forest.starts[tree + 1, SETS] = column, at + 1 + n_words
    for word in range(n_words):
        forest.level_sets[at + 1 + word] = bitmask(load(sides, 32 * word, 32) != 0)
    return ~(at - forest.starts[tree, SETS])


@inline
def tree_at(forest: Forest, tree: int) -> TreeView:
    """Return one tree's part of the arrays."""
    starts, ends = forest.starts[tree], forest.starts[tree + 1]
    return TreeView(
        frozen(forest.nodes[starts[NODES] : ends[NODES]]),
        frozen(forest.level_sets[starts[SETS] : ends[SETS]]),
        frozen(forest.values[starts[VALUES] :]),
    )


@inline
def column_of(rule: int, level_sets: np.ndarray) -> int:
    """Return the column that a rule tests."""
    return decode(rule)[0] if rule >= 0 else int(level_sets[np.uint64(~rule)])


@inline
def side_of(rule: int, level_sets: np.ndarray, bin: int) -> int:
    """Return 1 if a rule sends a bin right, else 0."""
    if rule >= 0:
        return int(goes_right(rule, bin))
    return int(level_sets[np.uint64(~rule + 1 + (bin >> 5))]) >> (bin & 31) & 1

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

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline
from ..._simd.vector import Vector, bitmask, convert, iota, load, store

RULE, CHILD = 0, 1
COLUMN_SHIFT = 11
MAX_COLUMNS = 2**20
ALL_OUTPUTS = 2**COLUMN_SHIFT - 1
MAX_SET_WORDS = 9


class Forest(NamedTuple):
    """Trees, end to end."""

    nodes: np.ndarray
    weights: np.ndarray
    """The training weight that reached each node, in rows."""
    level_sets: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    """Where each tree starts in `nodes`, `level_sets` and `values`; then their ends."""


@inline
def numeric_rule(column: int, threshold: int, missing_right: int) -> int:
    """Encode the split that sends bins 1 to `threshold` left."""
    return column << COLUMN_SHIFT | missing_right << 8 | (threshold - missing_right)


@inline
def midway_rule(column: int, low: int, high: int, missing_right: int) -> int:
    """Encode a split midway between the bins `low` and `high`.

    If either is 0, the split only sets missing values apart.
    """
    threshold = 255 if high == 0 else (low + high) >> 1 if low else 0
    return numeric_rule(column, threshold, missing_right)


@inline
def goes_right(rule: int, bins: Vector) -> Vector:
    """Apply a numeric rule to a vector of bins."""
    return bins - (rule >> 8 & 1) > (rule & 255)


@inline
def write_sides(rule: int, sides: np.ndarray) -> None:
    """Tabulate a numeric rule: 1 for each bin that goes right, else 0."""
    for first in range(0, 256, 64):
        bins = convert(iota(64), np.uint8) + first
        store(sides, first, convert(goes_right(rule, bins), np.uint8))


@inline
def write_level_set(
    column: int, n_bins: int, sides: np.ndarray, level_sets: np.ndarray, start: int
) -> int:
    """Store a table of sides as a level set, and return where it ends."""
    level_sets[start] = column
    n_words = (n_bins + 31) >> 5
    for word in range(n_words):
        level_sets[start + 1 + word] = bitmask(load(sides, 32 * word, 32) != 0)
    return start + 1 + n_words


@inline
def column_of(rule: int, level_sets: np.ndarray) -> int:
    """Return the column that a rule tests."""
    return rule >> COLUMN_SHIFT if rule >= 0 else int(level_sets[np.uint64(~rule)])


@inline
def side_of(rule: int, level_sets: np.ndarray, bin: int) -> int:
    """Return 1 if a rule sends a bin right, else 0."""
    if rule >= 0:
        return int((bin - (rule >> 8 & 1)) & 255 > (rule & 255))
    return int(level_sets[np.uint64(~rule + 1 + (bin >> 5))]) >> (bin & 31) & 1

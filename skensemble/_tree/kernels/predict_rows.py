"""Predicting a few rows in one call, with trees as lanes."""

from typing import Any

import numpy as np

from ..._simd.jit import inline, kernel
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    gather,
    iota,
    lane,
    lowest_bit,
    maximum,
    minimum,
    store,
    viewed,
    where,
)
from .binning import Bins, bin_of
from .nodes import NODES, SETS, VALUES, Forest, column_of, decode, goes_right, side_of
from .predict import add_leaf

TREE_LANES = 2 * LANES
"""Trees that step down together."""


@inline
def _sides(forest: Forest, first: int, rules: Vector, bins: np.ndarray) -> Vector:
    """Return 1 where the row goes right, at a rule of each tree from `first` on."""
    # A leaf's rule reads as one on column 0, and so does a level set's.
    own = convert(gather(bins, decode(maximum(rules, 0))[0]), np.int32)
    sides, at_sets = convert(goes_right(rules, own), np.int32), bitmask(rules < 0)
    while at_sets:
        k = lowest_bit(at_sets)
        tree, rule = min(first + k, len(forest.starts) - 2), np.int64(lane(rules, k))
        sets = forest.level_sets[forest.starts[tree, SETS] :]
        side = side_of(rule, sets, bins[column_of(rule, sets)])
        sides = where(iota(TREE_LANES) == k, side, sides)
        at_sets &= at_sets - np.uint64(1)
    return sides


@inline
def _find_leaves(forest: Forest, first: int, bins: np.ndarray) -> Vector:
    """Return a row's leaves, as places in the forest. Spare lanes repeat a tree."""
    trees = minimum(iota(TREE_LANES) + first, len(forest.starts) - 2)
    places = roots = gather(forest.starts, trees * forest.starts.shape[1] + NODES)
    while True:
        words = gather(viewed(forest.nodes, np.int64), places)
        rules, children = convert(words, np.int32), convert(words >> 32, np.int32)
        if not bitmask(children >= 0):
            return places
        ahead = convert(children + _sides(forest, first, rules, bins), np.int64)
        places = where(words >= 0, roots + ahead, places)


@kernel
def predict_rows(
    X: np.ndarray, bins: Any, forest: Any, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """Bin rows and add every tree to `scores`, (outputs, rows).

    `bins` and `forest` are plain tuples, which are quicker to pass. `scratch` has an
    int64 for each column, and TREE_LANES more.
    """
    bins, forest = Bins(*bins), Forest(*forest)
    n_trees, leaves, binned = len(forest.starts) - 1, scratch, scratch[TREE_LANES:]
    for row in range(len(X)):
        for column in range(len(bins.feature)):
            binned[column] = bin_of(X[row, bins.feature[column]], bins, column)
        for first in range(0, n_trees, TREE_LANES):
            store(leaves, 0, _find_leaves(forest, first, binned))
            for k in range(min(TREE_LANES, n_trees - first)):
                leaf, start = np.uint64(leaves[k]), forest.starts[first + k, VALUES]
                add_leaf(forest.nodes[leaf], forest.values[start:], scores, row)

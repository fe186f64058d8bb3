"""Predicting a few rows in one call, with all trees stepping down together."""

from typing import Any

import numpy as np

from ..._simd.jit import inline, kernel
from .binning import Bins, bin_of
from .nodes import CHILD, NODES, RULE, SETS, VALUES, Forest, column_of, side_of
from .predict import add_leaf


@inline
def _descend(forest: Forest, row: Any, walking: Any, places: Any) -> None:
    """Put the binned row's leaf in each tree in `places`.

    One tree's steps wait for each other, and those of different trees do not.
    """
    nodes, starts, n_walking = forest.nodes, forest.starts, len(walking)
    for tree in range(n_walking):
        walking[tree], places[tree] = tree, starts[tree, NODES]
    while n_walking:
        kept = np.uint64(0)
        for k in range(n_walking):
            tree = walking[k]
            node, sets = (
                places[tree],
                forest.level_sets[np.uint64(starts[tree, SETS]) :],
            )
            rule, child = np.int64(nodes[node, RULE]), nodes[node, CHILD]
            # A leaf's rule reads as one on column 0.
            side = side_of(rule, sets, np.int64(row[np.uint64(column_of(rule, sets))]))
            ahead = np.uint64(starts[tree, NODES] + child + side)
            walking[kept], places[tree] = tree, ahead if child >= 0 else node
            kept += np.uint64(child >= 0)
        n_walking = np.int64(kept)


@kernel
def predict_rows(
    X: np.ndarray, bins: Any, forest: Any, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """Bin rows and add every tree to `scores`, (outputs, rows).

    `bins` and `forest` are plain tuples, which are quicker to pass. `scratch` has a
    uint64 for each column and two for each tree.
    """
    bins, forest = Bins(*bins), Forest(*forest)
    n_trees = len(forest.starts) - 1
    walking, places, binned = (
        scratch[:n_trees],
        scratch[n_trees:],
        scratch[2 * n_trees :],
    )
    for row in range(len(X)):
        for column in range(len(bins.feature)):
            binned[column] = bin_of(X[row, bins.feature[column]], bins, column)
        _descend(forest, binned, walking, places)
        for tree in range(n_trees):
            values = forest.values[np.uint64(forest.starts[tree, VALUES]) :]
            add_leaf(forest.nodes[places[tree]], values, scores, row)

"""Trees in the user's terms: features, thresholds and levels, in place of bins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .kernels.binning import Bins
from .kernels.nodes import ALL_OUTPUTS, CHILD, NODES, RULE, SETS, VALUES, Forest, decode


class Tree(NamedTuple):
    """One entry a node."""

    left: np.ndarray
    right: np.ndarray
    """Both are -1 at a leaf."""
    feature: np.ndarray
    threshold: np.ndarray
    """Values up to this go left."""
    missing_right: np.ndarray
    weight: np.ndarray
    values: np.ndarray
    """(nodes, outputs); 0 except at leaves."""
    right_levels: dict[int, np.ndarray]
    """For each categorical node, whether each level goes right."""


def unpack(
    forest: Forest, bins: Bins, n_levels: list[int], n_outputs: int
) -> Iterator[Tree]:
    """Yield each tree. `n_levels` is by feature."""
    for starts, ends in zip(forest.starts[:-1], forest.starts[1:], strict=True):
        nodes = forest.nodes[starts[NODES] : ends[NODES]]
        rule, child = nodes[:, RULE], nodes[:, CHILD]
        column, last_left, missing_right = decode(np.maximum(rule, 0))
        threshold = find_thresholds(bins, column, last_left)
        right_levels = {}
        for node in np.flatnonzero(rule < 0).tolist():
            words = forest.level_sets[starts[SETS] + ~rule[node] :]
            column[node] = own = words[0]
            edges = bins.edges[bins.edge_starts[own] : bins.edge_starts[own + 1]]
            levels = 1 + np.searchsorted(edges, np.arange(n_levels[bins.feature[own]]))
            right_levels[node] = (words[1 + (levels >> 5)] >> (levels & 31) & 1) > 0
            missing_right[node] = words[1] & 1
        # No threshold is below -inf, so missing values are set apart from above.
        mirrored = (child >= 0) & (rule >= 0) & (last_left == 0)
        yield Tree(
            left=np.maximum(child, -1) + mirrored,
            right=np.where(child < 0, -1, child + ~mirrored),
            feature=np.where(child < 0, -1, bins.feature[column]),
            threshold=np.where(mirrored, np.inf, threshold),
            missing_right=(missing_right > 0) | mirrored,
            weight=forest.weights[starts[NODES] : ends[NODES]].astype(np.float64),
            values=_leaf_values(
                rule, child, forest.values[starts[VALUES] :], n_outputs
            ),
            right_levels=right_levels,
        )


def find_thresholds(
    bins: Bins, column: np.ndarray, last_left: np.ndarray
) -> np.ndarray:
    """Return the largest value in each column's bin `last_left`."""
    edge = bins.edge_starts[column] + last_left - 1
    has_edge = (last_left > 0) & (edge < bins.edge_starts[column + 1])
    threshold = np.where(last_left == 0, -np.inf, np.inf)
    threshold[has_edge] = bins.edges[edge[has_edge]]
    return threshold


def _leaf_values(
    rule: np.ndarray, child: np.ndarray, stored: np.ndarray, n_outputs: int
) -> np.ndarray:
    values = np.zeros((len(rule), n_outputs))
    every = (child < 0) & (rule == ALL_OUTPUTS)
    one = (child < 0) & ~every
    values[one, rule[one]] = stored[~child[one]]
    values[every] = stored[~child[every][:, None] + np.arange(n_outputs)]
    return values

"""Balanced trees that each spell out a step function of one column."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline, kernel
from ..._tree.kernels.nodes import (
    CHILD,
    NODES,
    RULE,
    SETS,
    VALUES,
    Forest,
    numeric_rule,
    write_split,
)


class Ladders(NamedTuple):
    """Each column's bins in order. Those without rows come last."""

    bins: np.ndarray
    """(column, rung)."""
    n_bins: np.ndarray
    categorical: np.ndarray
    missing: np.ndarray
    """The rung whose way missing values and bins without rows take."""


class Steps(NamedTuple):
    """Runs of rungs, column after column. Each becomes a leaf."""

    column_starts: np.ndarray
    first_rungs: np.ndarray
    weight_before: np.ndarray
    """A running sum, with one more entry than there are steps."""
    n_rungs: np.ndarray
    """By column, those with rows."""


@inline
def _rule_at(
    ladders: Ladders, column: int, rung: int, n_rungs: int, sides: np.ndarray
) -> int:
    """Return the rule that sends a rung and all above it right, or -1 for `sides`."""
    bins, missing_right = ladders.bins[column], int(ladders.missing[column] >= rung)
    if not ladders.categorical[column]:
        return numeric_rule(column, np.int64(bins[rung - 1]), missing_right)
    sides[:] = missing_right
    for own in range(n_rungs):
        sides[bins[own]] = own >= rung
    return -1


@kernel
def write_staircases(
    ladders: Ladders,
    steps: Steps,
    output: int,
    forest: Forest,
    spans: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Write a tree for each column, breadth first, by halving its run of steps.

    `forest.values` already holds each step's values.
    """
    n_values = len(forest.values) // len(steps.first_rungs)
    for column, n_bins in enumerate(ladders.n_bins):
        starts, ends = forest.starts[column], forest.starts[column + 1]
        first, stop = steps.column_starts[column], steps.column_starts[column + 1]
        ends[NODES], ends[SETS] = starts[NODES] + 2 * (stop - first) - 1, starts[SETS]
        ends[VALUES] = stop * n_values
        nodes, weights = forest.nodes[starts[NODES] :], forest.weights[starts[NODES] :]
        spans[0, 0], spans[0, 1], n_nodes = first, stop, 1
        for node in range(ends[NODES] - starts[NODES]):
            low, high = spans[node, 0], spans[node, 1]
            weights[node] = steps.weight_before[high] - steps.weight_before[low]
            if high - low == 1:
                nodes[node, RULE] = output
                nodes[node, CHILD] = ~((low - first) * n_values)
                continue
            middle = (low + high) // 2
            rung, n_rungs = steps.first_rungs[middle], steps.n_rungs[column]
            rule = _rule_at(ladders, column, rung, n_rungs, sides)
            nodes[node, RULE] = write_split(forest, column, rule, column, n_bins, sides)
            nodes[node, CHILD] = n_nodes
            spans[n_nodes, 0], spans[n_nodes, 1] = low, middle
            spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = middle, high
            n_nodes += 2

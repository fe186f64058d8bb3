"""Forests as ONNX's TreeEnsembleRegressor, a whole array at a time.

That operator tests thresholds only. A set of levels becomes a chain of tests, one for
each run of neighbours that go the same way, and the chain's tests share the children.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from ..._tree.forest import count_trees, find_splits
from ..._tree.kernels.binning import Bins
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    VALUES,
    Forest,
    decode,
)
from ..._tree.unpacking import find_thresholds
from .graph import ML, Tensor

MAX_BYTES = 2**31
MAX_DEPTH = 10_000
"""ONNX Runtime loads a tree by recursion, and crashes somewhere past this."""
_NODE_BYTES, _VALUE_BYTES = 36, 15
_MODES = np.array(["LEAF", "BRANCH_LEQ"], object)
_NO_TREES = Forest(
    np.array([[0, -1]]),
    np.ones(1),
    np.zeros(0),
    np.zeros(1),
    np.outer([0, 1], [1, 0, 1]),
)


class NodeTests(NamedTuple):
    """Tests of a value against a threshold. Those of one node ascend."""

    node: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    side: np.ndarray
    """Where values up to the threshold go: 1 is right. Past a node's last, others."""
    missing_side: np.ndarray


class LeafValues(NamedTuple):
    """What leaves add to outputs."""

    node: np.ndarray
    output: np.ndarray
    value: np.ndarray


def sum_trees(
    features: Tensor,
    columns: np.ndarray,
    model: Any,
    values: LeafValues | None = None,
    n_outputs: int | None = None,
) -> Tensor:
    """Sum a model's trees, or other `values` in their leaves.

    `columns` says where each of the model's features is in `features`.
    """
    forest, bins = Forest(*model._forest), Bins(*model._bins)
    forest = forest if count_trees(forest) else _NO_TREES
    n_outputs = n_outputs or model._n_outputs
    _check_size(len(forest.nodes), int(np.count_nonzero(forest.values)))
    sizes = np.diff(forest.starts[:, NODES])
    trees = np.repeat(np.arange(len(sizes)), sizes)
    cuts = _find_cuts(forest, bins)
    values, units = _in_two_parts(
        values or _leaf_values(forest, trees, n_outputs), trees, n_outputs
    )
    _check_size(len(forest.nodes) // 2 + len(cuts.node), len(values.node))
    nodes, numbers = _nodes(forest, trees, cuts, columns[bins.feature])
    sums = features.apply(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=len(units),
        target_treeids=trees[values.node],
        target_nodeids=numbers[values.node],
        target_ids=values.output,
        target_weights=values.value,
        **nodes,
    )
    parts = sums.astype(float) * units
    return parts.reshape(-1, len(units) // n_outputs, n_outputs).sum(keepdims=False)


def _check_size(n_nodes: int, n_values: int) -> None:
    if (size := n_nodes * _NODE_BYTES + n_values * _VALUE_BYTES) > MAX_BYTES:
        raise ValueError(
            f"The trees need over {size / 1e9:.1f} GB, and an ONNX model holds 2 GiB. "
            "Fit fewer trees, or smaller ones with min_samples_leaf or max_depth."
        )


def _check_depth(forest: Forest, roots: np.ndarray, n_cuts: np.ndarray) -> None:
    """Count the tests on the way to each node, in leaps that double."""
    splits = np.flatnonzero(n_cuts)
    left, above = roots[splits] + forest.nodes[splits, CHILD], roots.copy()
    above[left] = above[left + 1] = splits
    depths = np.where(np.arange(len(roots)) == roots, 0, n_cuts[above])
    while (above != roots).any():
        depths, above = depths + depths[above], above[above]
    if depths.max() > MAX_DEPTH:
        raise ValueError(
            f"A tree is {depths.max():,} tests deep, and ONNX Runtime loads up to "
            f"{MAX_DEPTH:,}. Fit with a max_depth."
        )


def _find_cuts(forest: Forest, bins: Bins) -> NodeTests:
    splits, columns, set_starts = find_splits(forest)
    is_set = set_starts >= 0
    column, last_left, missing = decode(forest.nodes[splits[~is_set], RULE])
    # Where only missing values go left, all others go right, up to infinity.
    side = last_left == 0
    threshold = np.where(side, np.inf, find_thresholds(bins, column, last_left))
    parts = [NodeTests(splits[~is_set], column, threshold, side, missing)]
    for own in np.unique(columns[is_set]):
        chosen = is_set & (columns == own)
        parts.append(_cut_sets(forest, bins, own, splits[chosen], set_starts[chosen]))
    cuts = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    order = np.argsort(cuts[0], kind="stable")
    return NodeTests(*(array[order] for array in cuts))


def _cut_sets(
    forest: Forest, bins: Bins, column: int, nodes: np.ndarray, starts: np.ndarray
) -> NodeTests:
    """Cut the level sets of one column wherever the next bin goes the other way."""
    edges = bins.edges[bins.edge_starts[column] : bins.edge_starts[column + 1]]
    n_bins = len(edges) + 2
    words = forest.level_sets[starts[:, None] + 1 + np.arange((n_bins + 31) // 32)]
    sides = np.unpackbits(words.view(np.uint8), axis=1, count=n_bins, bitorder="little")
    changes = sides[:, 1:-1] != sides[:, 2:]
    which, edge = np.nonzero(np.column_stack([changes, ~changes.any(axis=1)]))
    return NodeTests(
        nodes[which],
        np.full(len(which), column),
        np.append(edges, np.inf)[edge],
        sides[which, edge + 1],
        sides[which, 0],
    )


def _nodes(
    forest: Forest, trees: np.ndarray, cuts: NodeTests, features: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """Return the operator's attributes of nodes, and each of ours' number there."""
    n_cuts = np.bincount(cuts.node, minlength=len(trees))
    counts, roots = np.maximum(n_cuts, 1), forest.starts[trees, NODES]
    _check_depth(forest, roots, n_cuts)
    firsts = np.cumsum(counts) - counts
    numbers = firsts - firsts[roots]
    own_numbers = np.arange(counts.sum()) - firsts[roots].repeat(counts)
    is_test = (n_cuts > 0).repeat(counts)
    left = roots[cuts.node] + forest.nodes[cuts.node, CHILD]
    is_last = np.diff(cuts.node, append=-1) != 0
    past = np.where(is_last, numbers[left + 1 - cuts.side], own_numbers[is_test] + 1)

    def at_tests(values: np.ndarray, dtype: Any = np.int64) -> np.ndarray:
        spread = np.zeros(len(is_test), dtype)
        spread[is_test] = values
        return spread

    thresholds = numpy_helper.from_array(at_tests(cuts.threshold, np.float64))
    return {
        "nodes_treeids": trees.repeat(counts),
        "nodes_nodeids": own_numbers,
        "nodes_modes": _MODES[is_test.view(np.uint8)],
        "nodes_featureids": at_tests(features[cuts.column]),
        "nodes_values_as_tensor": thresholds,
        "nodes_truenodeids": at_tests(numbers[left + cuts.side]),
        "nodes_falsenodeids": at_tests(past),
        "nodes_missing_value_tracks_true": at_tests(cuts.side == cuts.missing_side),
    }, numbers


def _leaf_values(forest: Forest, trees: np.ndarray, n_outputs: int) -> LeafValues:
    leaves = np.flatnonzero(forest.nodes[:, CHILD] < 0)
    rule, child = forest.nodes[leaves].T
    has_all = rule == ALL_OUTPUTS
    counts = np.where(has_all, n_outputs, 1)
    offsets = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    starts = forest.starts[trees[leaves], VALUES] + ~child
    return LeafValues(
        leaves.repeat(counts),
        np.where(has_all, 0, rule).repeat(counts) + offsets,
        forest.values[starts.repeat(counts) + offsets],
    )


def _in_two_parts(
    values: LeafValues, trees: np.ndarray, n_outputs: int
) -> tuple[LeafValues, np.ndarray]:
    """Split each value into whole units and a rest. Return each part's unit too.

    The operator rounds its sums to float32. With units so large that a row collects
    under 2**24 of them, their sum is exact, and only that of the rests is rounded.
    Rests go to outputs of their own, after the others.
    """
    largest = np.zeros((trees[-1] + 1, n_outputs))
    np.maximum.at(largest, (trees[values.node], values.output), np.abs(values.value))
    exponents = np.frexp(largest.sum(axis=0))[1] - 23
    scaled = np.ldexp(values.value, -exponents[values.output])
    whole = np.rint(scaled)
    parts = np.column_stack([whole, scaled - whole])
    is_kept = parts != 0
    is_kept[0, 0] = True  # a list may not be empty
    which, part = np.nonzero(is_kept)
    outputs = values.output[which] + part * n_outputs
    units = np.tile(np.ldexp(1.0, exponents), part.max() + 1)
    return LeafValues(values.node[which], outputs, parts[is_kept]), units

"""The shape of fitted trees, in the forms that scikit-learn gives it."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._core.workers import checkpoint
from .._simd.arrays import blocks
from .._tree.kernels.nodes import NODES, Forest
from .._tree.unpacking import Tree
from .kernels.paths import find_parents, trace_paths

_AT_A_LEAF = -2
_LEAVES_A_BLOCK = 2**18


def ancestry(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's parent and depth, numbering the nodes of all trees in turn."""
    parents, depths = np.empty((2, len(forest.nodes)), np.int64)
    find_parents(forest, parents, depths)
    return parents, depths


def paths_to(forest: Forest, leaves: np.ndarray) -> Any:
    """Mark the nodes on each row's way to its leaves, which are (rows, trees)."""
    (parents, depths), roots = ancestry(forest), forest.starts[:-1, NODES]
    parts = blocks(len(leaves), _LEAVES_A_BLOCK // len(roots) + 1)
    lengths = [(depths[leaves[part] + roots] + 1).sum(axis=1) for part in parts]
    starts = np.cumsum(np.concatenate([[0], *lengths]))
    nodes = np.empty(starts[-1], np.int64)
    for part in parts:
        checkpoint()
        own = (leaves[part] + roots).ravel()
        trace_paths(own, parents, depths, nodes[starts[part.start] :])
    marks = np.ones(len(nodes), np.int64)
    return csr_array((marks, nodes, starts), (len(leaves), len(parents)))


def describe(tree: Tree, depths: np.ndarray) -> dict[str, Any]:
    """Return a tree's arrays by scikit-learn's names. `value` is (nodes, outputs)."""
    is_leaf, value, weight = tree.left < 0, tree.values.copy(), tree.weight[:, None]
    splits = np.flatnonzero(~is_leaf)
    splits = splits[np.argsort(-depths[splits])]
    for level in np.split(splits, np.flatnonzero(np.diff(depths[splits])) + 1):
        left, right = tree.left[level], tree.right[level]
        share = weight[right] / (weight[left] + weight[right])
        value[level] = value[left] + share * (value[right] - value[left])
    threshold = np.where(is_leaf, _AT_A_LEAF, tree.threshold)
    threshold[list(tree.right_levels)] = np.nan
    return {
        "node_count": len(is_leaf),
        "n_leaves": int(is_leaf.sum()),
        "max_depth": int(depths.max()),
        "children_left": tree.left,
        "children_right": tree.right,
        "feature": np.where(is_leaf, _AT_A_LEAF, tree.feature),
        "threshold": threshold,
        "missing_go_to_left": (~tree.missing_right & ~is_leaf).astype(np.uint8),
        "weighted_n_node_samples": tree.weight,
        "value": value,
    }

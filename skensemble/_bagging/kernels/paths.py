"""The nodes on the way from a root to a leaf."""

import numpy as np

from ..._simd.jit import kernel
from ..._tree.kernels.nodes import CHILD, NODES, Forest


@kernel
def find_parents(forest: Forest, parents: np.ndarray, depths: np.ndarray) -> None:
    """Write each node's parent and depth, numbering the nodes of all trees in turn."""
    for tree in range(len(forest.starts) - 1):
        root = forest.starts[tree, NODES]
        parents[root], depths[root] = root, 0
        for node in range(root, forest.starts[tree + 1, NODES]):
            left = root + forest.nodes[node, CHILD]
            if left > root:
                parents[left] = parents[left + 1] = node
                depths[left] = depths[left + 1] = depths[node] + 1


@kernel
def trace_paths(
    leaves: np.ndarray, parents: np.ndarray, depths: np.ndarray, out: np.ndarray
) -> None:
    """Write the path to each leaf in turn, root first."""
    start = 0
    for node in leaves:
        length = depths[node] + 1
        for depth in range(length - 1, -1, -1):
            out[np.uint64(start + depth)], node = node, parents[np.uint64(node)]
        start += length

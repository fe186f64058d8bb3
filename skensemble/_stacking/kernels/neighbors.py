"""Nearest neighbours by brute force, with reference rows as lanes."""

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import Vector, bitmask, fma, lane, load, lowest_bit, splat

LANES = 16
QUERIES = 4
"""Queries that share each load of a reference vector."""


@helper
def _insert(gaps: np.ndarray, found: np.ndarray, gap: float, row: int) -> None:
    """Put a row into its place in a sorted list, dropping the last."""
    place = len(gaps) - 1
    while place > 0 and gaps[place - 1] > gap:
        gaps[place], found[place] = gaps[place - 1], found[place - 1]
        place -= 1
    gaps[place], found[place] = gap, row


@inline
def _offer(
    gaps: np.ndarray, found: np.ndarray, query: int, block: int, new: Vector
) -> None:
    last = gaps.shape[1] - 1
    closer = bitmask(new < gaps[query, last])
    while closer:
        k = lowest_bit(closer)
        closer &= closer - np.uint64(1)
        if lane(new, k) < gaps[query, last]:
            _insert(gaps[query], found[query], lane(new, k), block * LANES + k)


@kernel
def find_nearest(
    references: np.ndarray, queries: np.ndarray, gaps: np.ndarray, found: np.ndarray
) -> None:
    """Find the references whose dot product with each query is least.

    `references` is (blocks, features, LANES), and the number of queries a multiple
    of QUERIES. `gaps` starts as infinity, and ends as those products in order.
    """
    n_blocks, n_features, _ = references.shape
    for first in range(0, len(queries), QUERIES):
        for block in range(n_blocks):
            a = b = c = d = splat(np.float32(0), LANES)
            for j in range(n_features):
                values = load(references, (block * n_features + j) * LANES, LANES)
                a = fma(values, splat(queries[first, j], LANES), a)
                b = fma(values, splat(queries[first + 1, j], LANES), b)
                c = fma(values, splat(queries[first + 2, j], LANES), c)
                d = fma(values, splat(queries[first + 3, j], LANES), d)
            _offer(gaps, found, first, block, a)
            _offer(gaps, found, first + 1, block, b)
            _offer(gaps, found, first + 2, block, c)
            _offer(gaps, found, first + 3, block, d)

"""The weighted quantile of the errors in each leaf."""

import numpy as np

from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    bitmask,
    compress,
    count_bits,
    iota,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
    store,
    where,
)
from .derivatives import Leaves, Rows

_LARGEST = 1e30


@inline
def error_of(rows: Rows, row: int, reach: float = _LARGEST) -> np.float32:
    """Return a row's target less its score, but at most `reach` times the score."""
    score = rows.scores[0, row]
    most = min(reach * (1 + abs(score)), _LARGEST)
    return np.float32(min(max(rows.target[row] - score, -most), most))


@inline
def _weigh(
    values: np.ndarray, weights: np.ndarray, n: int, pivot: float
) -> tuple[float, float, float]:
    """Return the weight below a pivot and up to it, and the least value above it."""
    below = up_to = splat(np.float32(0), LANES)
    nearest = below - np.inf
    for i in range(0, n, LANES):
        value, inside = load(values, i, LANES), iota(LANES) < n - i
        weight = where(inside, load(weights, i, LANES), 0.0)
        below += where(value < pivot, weight, 0.0)
        up_to += where(value <= pivot, weight, 0.0)
        nearest = where(inside & (value > pivot), maximum(nearest, -value), nearest)
    return reduce_sum(below), reduce_sum(up_to), -reduce_max(nearest)


@inline
def _keep_side(
    values: np.ndarray, weights: np.ndarray, n: int, pivot: float, above: bool
) -> int:
    """Move the values on one side of a pivot to the front, and count them."""
    kept = 0
    for i in range(0, n, LANES):
        value, weight = load(values, i, LANES), load(weights, i, LANES)
        chosen = (value > pivot if above else value < pivot) & (iota(LANES) < n - i)
        store(values, kept, compress(value, chosen))
        store(weights, kept, compress(weight, chosen))
        kept += count_bits(bitmask(chosen))
    return kept


@helper
def select(values: np.ndarray, weights: np.ndarray, n: int, quantile: float) -> float:
    """Return what `np.quantile` would for `n` values, each repeated by its weight.

    This is quickselect. It overwrites both arrays, up to a vector past `n`.
    """
    total = _weigh(values, weights, n, np.float32(np.inf))[1]
    position = quantile * max(total - 1.0, 0.0)
    rank, following = np.floor(position), np.float32(np.inf)
    fraction = position - rank
    while True:
        a, b, c = values[0], values[n >> 1], values[n - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        below, up_to, nearest = _weigh(values, weights, n, pivot)
        if rank < below:
            n, following = _keep_side(values, weights, n, pivot, False), pivot
        elif rank >= up_to and nearest < np.inf:
            n, rank = _keep_side(values, weights, n, pivot, True), rank - up_to
        else:
            following = min(following, nearest)
            if rank + 1 < up_to or following == np.inf:
                return np.float64(pivot)
            return pivot + fraction * (np.float64(following) - pivot)


@helper
def fit_quantiles(
    rows: Rows, leaves: Leaves, n_nodes: int, quantile: float, reach: float
) -> None:
    """Set each leaf's value to a quantile of its training rows' errors."""
    ends, errors, weights = leaves.ends, leaves.sorted[0], leaves.sorted[1]
    ends[: n_nodes + 1] = 0
    for row in range(len(rows.target)):  # a counting sort by leaf
        ends[leaves.of_row[row] + np.uint32(1)] += rows.weight[row] > 0
    for node in range(n_nodes):
        ends[node + 1] += ends[node]
    for row in range(np.uint64(len(rows.target))):
        if rows.weight[row] > 0:
            at = np.uint64(ends[leaves.of_row[row]])
            errors[at], weights[at] = error_of(rows, row, reach), rows.weight[row]
            ends[leaves.of_row[row]] += 1
    for node in range(n_nodes - 1, -1, -1):  # a leaf overwrites the next one's rows
        start = ends[node - 1] if node else 0
        n, leaves.values[node] = ends[node] - start, 0
        if n:
            leaves.values[node] = select(errors[start:], weights[start:], n, quantile)

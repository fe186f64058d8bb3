"""Binning a dense table, with rows as lanes.

The search runs in float32. Rounding keeps the order of two numbers or makes them
equal, and an equal lane is searched again in float64.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.targets import AVX512, instruction_set
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    lane,
    load,
    lowest_bit,
    pick,
    prefetch,
    shuffler,
    splat,
    store,
    where,
)
from .binning import Bins, bin_of

STRIP = 128
"""Rows that are binned together, a column at a time."""
LEAST_DEPTH = 3

# A search is a long chain of instructions, so several registers go side by side.
_STEP = 64 if instruction_set() == AVX512 else 32

_evens = shuffler(lambda n: range(0, 2 * n, 2))
_odds = shuffler(lambda n: range(1, 2 * n, 2))


class EdgeHeaps(NamedTuple):
    """Each column's edges as a binary heap of float32, padded with infinity."""

    edges: np.ndarray
    starts: np.ndarray
    """A heap's size is a power of two, and its root is at 1."""
    order: np.ndarray
    """The columns, sorted by feature."""


@kernel
def fill_heaps(bins: Bins, heaps: EdgeHeaps) -> None:
    """Write the edges of all heaps, a level at a time."""
    for column in range(len(heaps.order)):
        first, stop = bins.edge_starts[column], bins.edge_starts[column + 1]
        node = heaps.starts[column] + 1
        size = step = heaps.starts[column + 1] - heaps.starts[column]
        while step > 1:
            for rank in range(first + step // 2 - 1, first + size, step):
                heaps.edges[node] = bins.edges[rank] if rank < stop else np.inf
                node += 1
            step //= 2


@inline
def _descend(node: Vector, above: Vector, edge: Vector, values: Vector) -> Vector:
    right = edge < values
    return node + node + convert(right, np.int32), where(right, above, edge)


@inline
def _search(values: Vector, edges: np.ndarray, at: int, size: int) -> Vector:
    """Return each value's bin, and the nearest edge that is not below it."""
    node, above = splat(np.int32(1), _STEP), splat(np.float32(np.inf), _STEP)
    for _ in range(LEAST_DEPTH):
        node, above = _descend(node, above, pick(edges, at, 8, node), values)
    if size > 8:
        node, above = _descend(node, above, pick(edges, at + 8, 8, node), values)
    if size > 16:
        node, above = _descend(node, above, pick(edges, at + 16, 16, node), values)
    if size > 32:
        node, above = _descend(node, above, pick(edges, at + 32, 32, node), values)
    if size > 64:
        node, above = _descend(node, above, pick(edges, at + 64, 64, node), values)
    if size > 128:
        node, above = _descend(node, above, pick(edges, at + 128, 128, node), values)
    return where(values == values, node - (size - 1), 0), above


@inline
def _read(X: np.ndarray, at: int) -> float:
    return lane(load(X, at, 1), 0)


@helper
def _copy_runs(X: np.ndarray, at: int, stride: int, n: int, out: np.ndarray) -> None:
    """Copy `n` runs of 16 values, `stride` apart, as far as the table goes."""
    for run in range(n):
        first = at + run * stride
        if first + LANES <= X.size:
            store(out, run * LANES, convert(load(X, first, LANES), np.float32))
            prefetch(X, first + 2 * LANES - 1)
        else:
            for k in range(X.size - first):
                out[run * LANES + k] = _read(X, first + k)


@inline
def _turn(strips: np.ndarray) -> None:
    """Transpose the first strip from (row, 16) to (16, row), by parting it 4 times."""
    size = STRIP * LANES
    for turn in range(4):
        source, target = (turn & 1) * size, (~turn & 1) * size
        for at in range(0, size // 2, LANES):
            a = load(strips, source + 2 * at, LANES)
            b = load(strips, source + 2 * at + LANES, LANES)
            store(strips, target + at, _evens(a, b))
            store(strips, target + size // 2 + at, _odds(a, b))


@kernel
def bin_dense(
    X: np.ndarray,
    transposed: bool,
    bins: Bins,
    heaps: EdgeHeaps,
    strips: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Bin a block of rows into `out[:, start:]`. `strips` has 2 * 16 * STRIP floats."""
    n_rows, length = X.shape[1] if transposed else X.shape[0], X.shape[1]
    row_step, feature_step = (1, length) if transposed else (length, 1)
    for first in range(0, n_rows, STRIP):
        n, turned = min(STRIP, n_rows - first), -LANES
        for column in heaps.order:
            feature, heap = bins.feature[column], heaps.starts[column]
            corner = first * row_step + feature * feature_step
            if transposed:
                _copy_runs(X, corner, LANES, (n + LANES - 1) // LANES, strips)
                turned = feature
            elif feature >= turned + LANES:
                _copy_runs(X, corner, length, n, strips)
                _turn(strips)
                turned = feature
            size = heaps.starts[column + 1] - heap
            to = column * out.shape[1] + start + first
            for i in range(0, n, _STEP):
                values = load(strips, (feature - turned) * STRIP + i, _STEP)
                found, above = _search(values, heaps.edges, heap, size)
                unsure = bitmask(above == values)
                if i + _STEP <= n:
                    store(out, to + i, convert(found, np.uint8))
                else:
                    unsure = np.uint64((1 << n - i) - 1)
                while unsure:
                    row = i + lowest_bit(unsure)
                    bin = bin_of(_read(X, corner + row * row_step), bins, column)
                    out[column, start + first + row] = bin
                    unsure &= unsure - np.uint64(1)

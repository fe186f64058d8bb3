"""A booster's passes over the rows, one shard for each thread."""

import numpy as np

from ..._simd.hashing import mix
from ..._simd.jit import helper, inline
from ..._simd.pointers import call, if_none
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    compress,
    convert,
    count_bits,
    interleave,
    iota,
    load,
    maximum,
    reduce_sum,
    rint,
    short_loop,
    shuffler,
    splat,
    store,
    where,
)
from ..._tree.kernels.histogram import NARROW, write_cells
from ..._tree.kernels.nodes import TreeView, tree_at
from ..._tree.kernels.predict import BLOCK, find_leaves
from ..._tree.kernels.sparse import spread
from ..._tree.kernels.split import Cut
from . import outputs, sparse
from .state import START, STOP, SUM_BLOCK, BoosterState

FINE_SCALE = 2.0**31
"""Leaves are summed in int64, this much finer than histograms."""
RESIDUAL, HESSIAN, WEIGHT = range(3)

_ALWAYS_SAMPLED = 8.0

_reversed = shuffler(lambda n: range(n - 1, -1, -1))


@inline
def derive(b: BoosterState, shard: int) -> None:
    """Have the loss write each row's derivatives, and total them by block."""
    lanes, stop = b.lanes[shard], b.bounds[shard + 1]
    for first in range(b.bounds[shard], stop, SUM_BLOCK):
        for at in range(0, len(lanes), LANES):
            store(lanes, at, splat(np.float32(0), LANES))
        last = min(first + SUM_BLOCK, stop)
        call(b.derive, (b.rows, first, last, lanes))
        if len(b.directions):
            outputs.mix(b, first, last, lanes)
        for k in range(len(lanes) // LANES):
            total = reduce_sum(convert(load(lanes, k * LANES, LANES), np.float64))
            b.block_sums[first // SUM_BLOCK, k] = total


@helper
def quantize(b: BoosterState, shard: int) -> None:
    """Write each row's cell, and list the rows of the tree's sample."""
    rows, order, stats, width = b.rows, b.order[0], b.stats, b.width
    residuals, hessians = rows.residuals[b.tree.output], rows.hessians[b.tree.output]
    g_scale, h_scale = b.tree.gradient_scale, b.tree.hessian_scale
    subsample, key = b.recipe.subsample, b.branches[0].key
    start = n = b.bounds[shard]
    g_total = h_total = n_total = splat(np.int32(0), LANES)
    for i in range(start, b.bounds[shard + 1], LANES):
        g, h = load(residuals, i, LANES), load(hessians, i, LANES)
        weight, numbers = load(rows.weight, i, LANES), iota(LANES) + i
        if subsample < 1:
            bits = mix(convert(numbers, np.uint64) + key) >> 40
            drawn = convert(bits < subsample * 2**24, np.float32)
            # A row that stands for many would bring far more noise than they do.
            share = where(weight < _ALWAYS_SAMPLED, drawn, subsample)
            g, h, weight = g * share, h * share, weight * share
            store(residuals, i, g)
            store(hessians, i, h)
        gradient = convert(rint(g * g_scale), np.int32)
        hessian = convert(maximum(rint(h * h_scale), 1.0), np.int32)
        size = weight
        if len(b.rows_per_weight):
            size *= load(b.rows_per_weight, i, LANES)
        count = convert(maximum(rint(size), 1.0), np.int32)
        write_cells(stats, i, (gradient, hessian, count), width)
        g_total += gradient
        h_total += where(weight > 0, hessian, 0)
        n_total += where(weight > 0, hessian if width == NARROW else count, 0)
        store(order, n, compress(convert(numbers, np.uint32), weight > 0))
        n += count_bits(bitmask(weight > 0))
    b.ranges[shard, 0, START], b.ranges[shard, 0, STOP] = start, n
    root = b.roots[shard]
    root.gradient, root.hessian = reduce_sum(g_total), reduce_sum(h_total)
    root.rows = reduce_sum(n_total)


@helper
def part_rows(
    source: np.ndarray,
    target: np.ndarray,
    bins: np.ndarray,
    sides: np.ndarray,
    moves: np.ndarray,
) -> int:
    """Copy rows to the left or the right end of `target`. Count those on the left."""
    left, right = 0, len(source)
    # A vector's spare lanes may land only between the two ends.
    n_whole = max(len(source) - LANES, 0) // LANES * LANES
    for first in range(0, n_whole, len(moves)):
        part = source[first : min(first + len(moves), n_whole)]
        for i in range(len(part)):
            moves[i] = sides[bins[part[i]]]
        for i in range(0, len(part), LANES):
            rows, goes_right = load(part, i, LANES), load(moves, i, LANES) != 0
            n_right, moved = count_bits(bitmask(goes_right)), compress(rows, goes_right)
            store(target, left, compress(rows, ~goes_right))
            store(target, right - LANES, _reversed(moved, moved))
            left, right = left + LANES - n_right, right - n_right
    for row in source[n_whole:]:
        short_loop()
        side = np.int64(sides[bins[row]])
        target[np.uint64(left)] = target[np.uint64(right - 1)] = row
        left, right = left + 1 - side, right - side
    return left


@inline
def _part_dense(
    b: BoosterState, shard: int, cut: Cut, source: np.ndarray, target: np.ndarray
) -> int:
    bins = b.data.by_column[cut.column]
    return part_rows(source, target, bins, cut.sides, b.walk_scratch.slots)


@inline
def _part_sparse(
    b: BoosterState, shard: int, cut: Cut, source: np.ndarray, target: np.ndarray
) -> int:
    bins = b.sparse.bins
    spread(b.data.entries, cut.column, b.bounds[shard], b.bounds[shard + 1], bins)
    return part_rows(source, target, bins, cut.sides, b.walk_scratch.slots)


@inline
def partition(b: BoosterState, shard: int) -> None:
    """Give the rows of the leaf that was split to its children."""
    ranges, parent = b.ranges[shard], b.tree.parent
    start, stop, cut = ranges[parent, START], ranges[parent, STOP], b.cuts[parent]
    copy, left = b.branches[parent].depth & 1, min(b.tree.smaller, b.tree.larger)
    source, target = b.order[copy][start:stop], b.order[1 - copy][start:stop]
    part = if_none(b.sparse, _part_dense, _part_sparse)
    middle = start + part(b, shard, cut, source, target)
    ranges[left, START], ranges[left, STOP] = start, middle
    ranges[left + 1, START], ranges[left + 1, STOP] = middle, stop


@inline
def _fine(values: np.ndarray, i: int, scale: float) -> Vector:
    return convert(convert(load(values, i, LANES), np.float64) * scale, np.int64)


@inline
def _route(b: BoosterState, grown: TreeView, first: int, n: int) -> None:
    leaves = b.leaves.of_row[first:]
    find_leaves(grown, b.data.by_column, first, n, b.walk_scratch, leaves)


@helper
def sum_leaves(b: BoosterState, shard: int) -> None:
    """Find every row's leaf, and total each leaf's residuals, hessians and weights."""
    tree, rows, grown = b.tree, b.rows, tree_at(b.forest, b.course.n_trees)
    residuals, hessians = rows.residuals[tree.output], rows.hessians[tree.output]
    g_scale, h_scale = tree.gradient_scale * FINE_SCALE, tree.hessian_scale * FINE_SCALE
    sums, leaves, scratch = b.leaf_sums[shard], b.leaves.of_row, b.walk_scratch
    sums[: tree.n_nodes] = 0
    for first in range(b.bounds[shard], b.bounds[shard + 1], BLOCK):
        n = min(BLOCK, b.bounds[shard + 1] - first)
        if_none(b.sparse, _route, sparse.route)(b, grown, first, n)
        for i in range(first, first + n, LANES):
            g, h = _fine(residuals, i, g_scale), _fine(hessians, i, h_scale)
            w = convert(load(rows.weight, i, LANES) * FINE_SCALE, np.int64)
            store(scratch.fetched, 0, interleave(interleave(g, w), interleave(h, w)))
            for k in range(LANES):
                at = 4 * np.int64(leaves[np.uint64(i + k)])
                store(sums, at, load(sums, at, 4) + load(scratch.fetched, 4 * k, 4))


@inline
def update(b: BoosterState, shard: int) -> None:
    """Add each row's leaf value to its score."""
    own, n_nodes = slice(b.bounds[shard], b.bounds[shard + 1]), b.tree.n_nodes
    leaves, is_shared = b.leaves.of_row[own], len(b.directions) > 0
    for k in range(len(b.rows.scores) if is_shared else 1):
        scores = b.rows.scores[k if is_shared else b.tree.output][own]
        values = b.leaves.values[k * n_nodes :]
        for i in range(len(scores)):
            scores[i] += values[leaves[i]]

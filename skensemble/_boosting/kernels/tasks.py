"""The work of gradient boosting that threads share, one shard each."""

from typing import Any

import numpy as np

from ..._simd.hashing import mix, random_bits, to_index
from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    bitmask,
    compress,
    convert,
    count_bits,
    frozen,
    interleave,
    iota,
    lane,
    load,
    lowest_bit,
    maximum,
    reduce_max,
    reduce_sum,
    rint,
    short_loop,
    shuffler,
    splat,
    store,
    where,
)
from ..._tree.kernels import predict, split
from ..._tree.kernels.histogram import NARROW, accumulate, add_rows, clear, write_cells
from ..._tree.kernels.nodes import numeric_rule
from ..._tree.kernels.sparse_histogram import add_rare, fill_common_bins
from .derivatives import Rows
from .state import Growth, Shards, can_split, chance_gain, search_node

FINE_SCALE = 2.0**31
"""Leaves are summed in int64, this much finer than histograms."""

_CHUNK = 2048  # rows that stay in cache from one group of columns to the next
_ALWAYS_SAMPLED = 8.0
_LEVEL_PENALTY = 0.5  # about what each level gains by chance, once levels are sorted

_reversed = shuffler(lambda n: range(n - 1, -1, -1))


@helper
def quantize(
    settings: Any, job: Any, rows: Rows, shards: Shards, stats: np.ndarray, shard: int
) -> None:
    """Write each row's cell, and list the rows of the tree's sample."""
    residuals, hessians = rows.residuals[job.output], rows.hessians[job.output]
    order = shards.order[0]
    start = n = shards.bounds[shard]
    g_total = h_total = n_total = splat(np.int32(0), LANES)
    for i in range(start, shards.bounds[shard + 1], LANES):
        g, h = load(residuals, i, LANES), load(hessians, i, LANES)
        weight, numbers = load(rows.weight, i, LANES), iota(LANES) + i
        if settings.subsample < 1:
            bits = mix(convert(numbers, np.uint64) + job.key) >> 40
            drawn = convert(bits < settings.subsample * 2**24, np.float32)
            # A row that stands for many would bring far more noise than they do.
            share = where(weight < _ALWAYS_SAMPLED, drawn, settings.subsample)
            g, h, weight = g * share, h * share, weight * share
            store(residuals, i, g)
            store(hessians, i, h)
        gradient = convert(rint(g * job.gradient_scale), np.int32)
        hessian = convert(maximum(rint(h * job.hessian_scale), 1.0), np.int32)
        count = convert(maximum(rint(weight), 1.0), np.int32)
        write_cells(stats, i, (gradient, hessian, count), settings.width)
        g_total += gradient
        h_total += where(weight > 0, hessian, 0)
        n_total += where(weight > 0, hessian if settings.width == NARROW else count, 0)
        sampled = bitmask(weight > 0)
        if sampled == 2**LANES - 1:
            store(order, n, convert(numbers, np.uint32))
            n += LANES
            continue
        for k in range(LANES):
            order[np.uint64(n)] = i + k
            n += int(sampled >> np.uint64(k)) & 1
    shards.ranges[shard, 0, 0], shards.ranges[shard, 0, 1] = start, n
    totals = shards.totals[shard]
    totals[0], totals[1] = reduce_sum(g_total), reduce_sum(h_total)
    totals[2] = reduce_sum(n_total)


@helper
def partition(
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


@helper
def fill(
    job: Any, growth: Growth, shards: Shards, by_row: np.ndarray, width: int, shard: int
) -> None:
    """Build one thread's part of a node's histograms.

    That is its own rows, in a histogram of its own, or else all rows in the groups
    that it will search, which then never leave its cache.
    """
    built, n_shards = growth.branches[job.built], len(shards.ranges)
    own = shard - 1 if job.n_private and shard else built.slot
    histogram, is_sparse = growth.histograms[own], len(growth.rare.starts) > 0
    first_group, step, sources = 0, 1, range(shard, shard + 1)
    if not job.n_private:
        sources = range(0, n_shards)
        first_group, step = shard, n_shards if job.by_groups else 1
    groups = growth.groups[first_group::step]
    for group in groups:
        clear(histogram[group.offset :], group.n_bins * LANES * width)
    for source in sources:
        start, stop = (
            shards.ranges[source, job.built, 0],
            shards.ranges[source, job.built, 1],
        )
        for first in range(start, stop, _CHUNK):
            rows, n = shards.order[built.depth & 1][first:], min(_CHUNK, stop - first)
            if is_sparse:
                add_rare(histogram, growth.rare, rows[:n], growth.stats, width)
            for group in groups:
                if not group.sparse:
                    cells, column = histogram[group.offset :], group.first_column
                    add_rows(
                        cells,
                        by_row,
                        column,
                        group.n_lanes,
                        rows,
                        n,
                        growth.stats,
                        width,
                    )


@inline
def _complete(settings: Any, job: Any, growth: Growth, group: Any) -> None:
    """Finish a group's histograms: one from its parts, its sibling by subtraction."""
    built, other = growth.branches[job.built], growth.branches[job.other]
    cells = growth.histograms[built.slot][group.offset :]
    size = group.n_bins * LANES * settings.width
    for private in range(job.n_private):
        accumulate(cells, growth.histograms[private][group.offset :], size, 1)
    if group.sparse:
        common = growth.rare.common_bins[group.first_column :][: group.n_lanes]
        sums = built.hessian, built.gradient, built.rows, 0
        fill_common_bins(cells, group.n_bins, common, sums, settings.width)
    if job.other:
        accumulate(growth.histograms[other.slot][group.offset :], cells, size, -1)


@inline
def _search_group(
    settings: Any,
    job: Any,
    branch: Any,
    group: Any,
    lanes: int,
    cells: np.ndarray,
    signs: np.ndarray,
    scratch: split.SplitScratch,
) -> tuple[float, int, int]:
    """Return the best gain among a group's `lanes`, with its lane and cut."""
    key = np.int64(random_bits(branch.key, group.first_column + 2))
    is_set = group.categorical > 0
    n_to_thin = 0 if is_set else group.n_bins
    node = search_node(settings, job, branch, key, n_to_thin)
    own_signs = load(signs, group.first_column, LANES)
    gains, cuts = split.best_cuts(
        cells, group.n_bins, lanes, is_set, node, own_signs, scratch
    )
    if is_set:
        unit = _LEVEL_PENALTY * chance_gain(settings, job, branch)
        penalty = load(scratch.n_levels, 0, LANES) * unit
        gains = where(gains >= 0, maximum(gains - penalty, gains * 1e-3), gains)
    winner = lowest_bit(bitmask(gains == reduce_max(gains))) % LANES
    return np.float64(reduce_max(gains)), winner, np.int64(lane(cuts, winner))


@helper
def search(
    settings: Any,
    job: Any,
    growth: Growth,
    shard: int,
    n_shards: int,
    scratch: split.SplitScratch,
    found: np.ndarray,
) -> None:
    """Put each new node's best split in one thread's groups in `found`."""
    found[0].gain = found[1].gain = -1
    for index in range(shard, len(growth.groups), n_shards):
        group = growth.groups[index]
        _complete(settings, job, growth, group)
        for child in range(1 + (job.other > 0)):
            branch = growth.branches[job.other if child else job.built]
            lanes, best = growth.candidates[child, index], found[child]
            if not (lanes and can_split(settings, branch)):
                continue
            cells = growth.histograms[branch.slot][group.offset :]
            gain, winner, cut = _search_group(
                settings, job, branch, group, lanes, cells, growth.signs, scratch
            )
            if gain <= best.gain:
                continue
            node, is_set = (
                search_node(settings, job, branch, 0, 0),
                group.categorical > 0,
            )
            left = split.describe_cut(
                cells, group.n_bins, is_set, winner, cut, node, scratch, best.sides
            )
            best.gain, best.column, best.rule = gain, group.first_column + winner, -1
            best.gradient, best.hessian, best.rows = (
                left.gradient,
                left.hessian,
                left.rows,
            )
            if not is_set:
                threshold = left.threshold if left.next_bin else 255
                if settings.noise and left.threshold and left.next_bin:
                    threshold += to_index(
                        np.uint64(branch.key), left.next_bin - threshold
                    )
                best.rule = numeric_rule(best.column, threshold, left.missing_right)


@helper
def sum_leaves(
    job: Any,
    rows: Rows,
    tree: tuple[np.ndarray, np.ndarray],
    by_column: np.ndarray,
    shards: Shards,
    scratch: predict.WalkScratch,
    shard: int,
) -> None:
    """Find every row's leaf, and total each leaf's residuals, hessians and weights."""
    nodes, level_sets = frozen(tree[0]), frozen(tree[1])
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    cells, sums = shards.cells[shard], shards.leaf_sums[shard]
    leaves = shards.order[0]  # the tree is grown, so this is free
    residuals, hessians = rows.residuals[job.output], rows.hessians[job.output]
    g_scale, h_scale = job.gradient_scale * FINE_SCALE, job.hessian_scale * FINE_SCALE
    sums[: 4 * len(nodes)] = 0
    for first in range(start, stop, predict.BLOCK):
        n = min(predict.BLOCK, stop - first)
        predict.find_leaves(
            nodes,
            level_sets,
            by_column,
            first,
            n,
            scratch,
            leaves[first:],
        )
        for i in range(first, first + n, LANES):
            g = convert(
                convert(load(residuals, i, LANES), np.float64) * g_scale, np.int64
            )
            h = convert(
                convert(load(hessians, i, LANES), np.float64) * h_scale, np.int64
            )
            w = convert(load(rows.weight, i, LANES) * FINE_SCALE, np.int64)
            store(cells, 0, interleave(interleave(g, w), interleave(h, w)))
            for k in range(LANES):
                at = 4 * np.int64(leaves[np.uint64(i + k)])
                store(sums, at, load(sums, at, 4) + load(cells, 4 * k, 4))


@helper
def update(scores: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    """Add each row's leaf value to its score."""
    for i in range(len(scores)):
        scores[i] += values[leaves[i]]

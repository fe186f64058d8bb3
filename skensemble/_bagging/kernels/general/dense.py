"""Listing a node's cuts in a dense table, one column at a time.

Only the bins that hold rows are read, so a small node costs little. A cut's key is
`column << 10 | WITH_MISSING | UPPER | bin`, with its tip's last bin.
"""

import numpy as np

from ...._simd.hashing import random_bits, to_index
from ...._simd.jit import helper, inline
from ...._simd.pointers import if_none
from ...._simd.vector import (
    LANES,
    bitmask,
    count_bits,
    iota,
    load,
    lowest_bit,
    short_loop,
    splat,
    store,
)
from ...._tree.kernels.nodes import midway_rule, write_split
from ...._tree.kernels.split import NOISE_PENALTY
from ...._tree.kernels.tails import (
    COLUMN_SHIFT,
    STEP,
    UPPER,
    WITH_MISSING,
    column_of_key,
)
from ..grower import IN_CACHE
from .criteria import rate_cuts
from .medians import find_medians
from .state import AT_ONCE, BATCH, WEIGHT, Bud, GeneralGrower
from .sums import add_channels, add_row, clear_channels, list_cut


@helper
def _fill(g: GeneralGrower, own: Bud, column: int) -> int:
    """Sum a node's rows by bin. List the bins that hold any, and return how many."""
    rows, stride, n = g.bag.rows[0][own.start : own.stop], g.survey.stride, 0
    data, order = g.data, g.orders[0]
    bins = data.by_row[:, column] if len(rows) < IN_CACHE else data.by_column[column]
    is_one_vector = stride == AT_ONCE and not g.limits.n_classes
    for i in range(len(rows)):
        short_loop()
        bin = bins[rows[i]]
        g.seen[bin] = 1
        if is_one_vector:  # a copy with no loop in it
            add_channels(g.histogram, bin * stride, g.cells, i * stride, AT_ONCE)
        else:
            add_row(g, g.histogram, bin * stride, i, stride)
    for first in range(0, g.data.n_bins[column], 64):
        short_loop()
        bits = bitmask(load(g.seen, first, 64) != 0)
        store(g.seen, first, splat(np.uint8(0), 64))
        while bits:
            order[np.uint64(n)], n = first + lowest_bit(bits), n + 1
            bits &= bits - np.uint64(1)
    return n


@inline
def _clear(g: GeneralGrower, bins: np.ndarray) -> None:
    for bin in bins:
        short_loop()
        clear_channels(g.histogram, bin * g.survey.stride, g.survey.stride)


@inline
def _needs_no_rows(
    g: GeneralGrower, own: Bud, column: int, order: np.ndarray, first: int
) -> None:
    pass


@inline
def _sort_for_medians(
    g: GeneralGrower, own: Bud, column: int, order: np.ndarray, first: int
) -> None:
    """Sort the node's rows by the order of their bins, and find the cuts' medians."""
    rows, starts = g.bag.rows[0][own.start : own.stop], g.medians.starts
    bins, entries, n = g.data.by_column[column], g.medians.entries, 0
    for bin in order:
        starts[bin] = 0
    for row in rows:
        starts[bins[row]] += 1
    for bin in order:
        starts[bin], n = n, n + starts[bin]
    n_in_tips = starts[order[-1]]
    for i in range(len(rows)):
        bin = bins[rows[i]]
        entries[np.uint64(starts[bin])] = np.int64(bin) << 32 | own.start + i
        starts[bin] += 1
    find_medians(g, own, entries[:n_in_tips], first)


@helper
def _list_cuts(g: GeneralGrower, own: Bud, order: np.ndarray, tail: int) -> None:
    """List the cut after each bin but the last. `tail` is their keys, less the bin."""
    if g.survey.n_cuts >= BATCH:
        rate_cuts(g, own, 0.0)
    first, stride = g.survey.n_cuts, g.survey.stride
    clear_channels(g.tip, 0, stride)
    for j in range(len(order) - 1):
        short_loop()
        add_channels(g.tip, 0, g.histogram, order[j] * stride, stride)
        list_cut(g, tail | order[j], order[j + 1])
    finish = if_none(g.medians, _needs_no_rows, _sort_for_medians)
    finish(g, own, column_of_key(tail), order, first)


@inline
def _try_numbers(g: GeneralGrower, own: Bud, column: int, bins: np.ndarray) -> None:
    """List the cuts from below. Missing values lead, and then again from above."""
    tail = column << COLUMN_SHIFT | WITH_MISSING * (bins[0] == 0)
    _list_cuts(g, own, bins, tail)
    if bins[0] == 0:
        falling = g.orders[1][: len(bins)]
        for j in range(len(bins)):
            falling[j] = bins[-j]
        _list_cuts(g, own, falling, tail | UPPER)


@helper
def _sort_levels(g: GeneralGrower, bins: np.ndarray, order: np.ndarray) -> None:
    """Order some bins by their mean in the pivot's channel."""
    n, means = len(bins), g.means
    for j in range(n):
        sums = g.histogram[bins[j] * g.survey.stride :]
        means[j] = sums[g.survey.pivot] / sums[WEIGHT]
    store(means, n, splat(np.inf, LANES))
    for j in range(n):
        rank = 0
        for first in range(0, n, LANES):
            short_loop()
            others, come_first = load(means, first, LANES), iota(LANES) < j - first
            are_before = (others < means[j]) | ((others == means[j]) & come_first)
            rank += count_bits(bitmask(are_before))
        order[rank] = bins[j]


@inline
def _try_levels(g: GeneralGrower, own: Bud, column: int, bins: np.ndarray) -> None:
    """List the cuts of the sorted levels. With a penalty, they are rated apart."""
    order, doubt = g.orders[1][: len(bins)], g.data.doubts[column]
    penalty = max(len(bins) - 2, 1) * doubt * NOISE_PENALTY * g.survey.chance_gain
    if penalty:
        rate_cuts(g, own, 0.0)
    _sort_levels(g, bins, order)
    _list_cuts(g, own, order, column << COLUMN_SHIFT)
    if penalty:
        rate_cuts(g, own, penalty)


@inline
def _find_varying(g: GeneralGrower, rows: np.ndarray) -> None:
    """Mark the columns in which some rows differ."""
    by_row, n_columns = g.data.by_row, len(g.gains)
    for column in range(0, n_columns, LANES):
        first = load(by_row, rows[0] * n_columns + column, LANES)
        differences = first ^ first
        for row in rows[1:]:
            short_loop()
            differences |= load(by_row, row * n_columns + column, LANES) ^ first
        store(g.varies, column, differences)


@inline
def _try_column(g: GeneralGrower, own: Bud, column: int) -> bool:
    """List a column's cuts. Tell whether it has any."""
    bins = g.orders[0][: _fill(g, own, column)]
    if len(bins) > 1 and g.data.categorical[column]:
        _try_levels(g, own, column, bins)
    elif len(bins) > 1:
        _try_numbers(g, own, column, bins)
    _clear(g, bins)
    return len(bins) > 1


@inline
def search_columns(g: GeneralGrower, own: Bud, key: np.uint64, budget: int) -> int:
    """Try drawn columns until the budget is spent. Return about how many cells it took.

    If none of the candidates can split, more are drawn.
    """
    n_columns, n_candidates, work = len(g.gains), g.limits.n_candidates, 0
    rows = g.bag.rows[0][own.start : own.stop]
    # Among few rows, many columns of a real table are constant.
    is_sifted = len(rows) < IN_CACHE and LANES * n_candidates >= n_columns
    if is_sifted:
        _find_varying(g, rows)
    while not own.is_searched and work < budget:
        i = own.n_tried
        j = i + to_index(random_bits(key, i), n_columns - i)
        column, g.columns[j] = np.int64(g.columns[j]), g.columns[i]
        g.columns[i], own.n_tried = column, i + 1
        is_constant = is_sifted and not g.varies[column]
        has_cuts = not is_constant and _try_column(g, own, column)
        work += len(rows) + 16
        # All columns that can part two rows are equally good.
        parts_two = has_cuts and len(rows) == 2 and not g.data.doubts[column]
        if parts_two or own.n_tried >= n_candidates:
            rate_cuts(g, own, 0.0)
            own.is_searched = own.gain >= 0 or own.n_tried == n_columns
    return work


@inline
def _write_sides(g: GeneralGrower, own: Bud, column: int, larger: int) -> None:
    """Find the best cut's set of levels again. Unseen ones go to the larger side."""
    n = _fill(g, own, column)
    bins, order = g.orders[0][:n], g.orders[1][:n]
    _sort_levels(g, bins, order)
    _clear(g, bins)
    g.sides[:], is_right = larger, False
    for bin in order:
        g.sides[bin], is_right = is_right, is_right or bin == own.key & STEP


@inline
def adopt_column(g: GeneralGrower, own: Bud) -> None:
    """Turn a node's best cut into its rule, and mark the side of each row."""
    column, last = column_of_key(own.key), own.key & STEP
    larger, rule = int(2 * own.tip_weight <= g.totals[WEIGHT]), -1
    if g.data.categorical[column]:
        _write_sides(g, own, column, larger)
    elif own.key & UPPER:
        rule = midway_rule(column, own.next_key, last, 1)
    else:
        missing_right = 0 if own.key & WITH_MISSING else larger
        rule = midway_rule(column, last, own.next_key, missing_right)
    n_bins = g.data.n_bins[column]
    own.rule = write_split(g.tree, 0, rule, column, n_bins, g.sides)
    bins = g.data.by_column[column]
    for row in g.bag.rows[0][own.start : own.stop]:
        g.goes_right[row] = g.sides[bins[row]]

"""Discrete AdaBoost for two classes. Stumps are chosen by weighted Gini impurity."""

from typing import Any, NamedTuple

import numpy as np

from ..._simd import team
from ..._simd.jit import helper, inline, kernel, record
from ..._simd.vector import (
    LANES,
    bitmask,
    compress,
    convert,
    count_bits,
    gather,
    iota,
    lane,
    load,
    lowest_bit,
    reduce_max,
    reinterpret,
    splat,
    store,
    where,
)
from ..._tree.kernels.histogram import FULL_SCALE, NARROW, add_rows, write_cells
from ..._tree.kernels.nodes import goes_right, numeric_rule, write_sides
from ..._tree.kernels.split import (
    SplitScratch,
    best_cuts,
    best_of,
    describe_cut,
    plain_node,
)
from .stumps import MAX_DRIFT, Rounds, settle_sides, take_step, write_stump

CHUNK = 8192
BOTH_SIDES = 2
IDLE, REWEIGHT, SEARCH = range(3)

_ROUNDING = 4  # a side with fewer units of weight may have none

CLASS = record("side rule", "scale ratio total unit")
"""A class's weights are `scale` times the stored ones. The next job multiplies those
on `side` by `ratio`, and sums them as they were in whole numbers of `unit`."""


class DiscreteState(NamedTuple):
    """The weights and their histograms, which are laid out (class, bin, lane)."""

    classes: np.ndarray
    bounds: np.ndarray
    """(class, shard): rows are sorted by class."""
    weights: np.ndarray
    groups: np.ndarray
    histograms: np.ndarray
    masses: np.ndarray
    """The histograms of the first round."""
    changes: np.ndarray
    """For each shard, an int64 histogram of the rows that it reweighted."""
    rows: np.ndarray
    stats: np.ndarray
    stumps: np.ndarray
    """The best in each shard's groups."""
    cells: np.ndarray
    mass: np.ndarray


@helper
def _reweight(
    s: DiscreteState, data: Any, column: int, sides: np.ndarray, shard: int
) -> None:
    """Do one shard's part of the job."""
    rows, stats, bins = s.rows[shard], s.stats[shard], data.by_column[column]
    for k in range(2):
        own, stop = s.classes[k], s.bounds[k, shard + 1]
        per_unit = 1 / own.unit
        for first in range(s.bounds[k, shard], stop, CHUNK):
            n = 0
            for i in range(first, min(first + CHUNK, stop), LANES):
                if data.categorical[column]:
                    right = gather(sides, load(bins, i, LANES)) > 0
                else:
                    right = goes_right(own.rule, load(bins, i, LANES))
                chosen = (convert(right, np.int32) == own.side) | (
                    own.side == BOTH_SIDES
                )
                weight = load(s.weights, i, LANES)
                store(s.weights, i, where(chosen, weight * own.ratio, weight))
                units = convert(weight * per_unit, np.int64)
                store(stats, NARROW * (i - first), reinterpret(units, np.int32))
                store(
                    rows,
                    n,
                    compress(convert(iota(LANES) + (i - first), np.uint32), chosen),
                )
                n += count_bits(bitmask(chosen))
            changes, by_row = s.changes[shard, k].view(np.int32), data.by_row[first:]
            for group in s.groups:
                cells, start = changes[group.offset :], group.first_column
                add_rows(cells, by_row, start, group.n_lanes, rows, n, stats, NARROW)


@inline
def _absorb(s: DiscreteState, k: int, at: int, is_rebuilt: bool) -> Any:
    """Move the shards' changes to one bin of a class's histogram, and return it."""
    own, size = s.classes[k], s.histograms.shape[1]
    change = splat(0, LANES)
    for start in range(k * size + at, s.changes.size, 2 * size):
        change += load(s.changes, start, LANES)
        store(s.changes, start, splat(0, LANES))
    value = convert(change, np.float64) * (own.unit * (own.ratio - (not is_rebuilt)))
    if not is_rebuilt:
        value += load(s.histograms, k * size + at, LANES)
    store(s.histograms, k * size + at, value)
    return value


@helper
def _search(s: DiscreteState, scratch: SplitScratch, shard: int) -> None:
    """Update the histograms of one shard's groups, and find their best stump."""
    first, second, best = s.classes[0], s.classes[1], s.stumps[shard]
    is_rebuilt, cells = first.side == BOTH_SIDES, s.cells[shard]
    totals = int(first.total * FULL_SCALE), int(second.total * FULL_SCALE)
    total = totals[0] + totals[1]
    node = plain_node(totals[1] - totals[0], total, total, NARROW, _ROUNDING, 0, 0)
    best.gain, best.column, best.sides[:] = -1, 0, 0
    for group in s.groups[shard :: len(s.stumps)]:
        # Rounding the running sums, not the bins, keeps every column's total alike.
        sum_0 = sum_1 = splat(0.0, LANES)
        last_0 = last_1 = splat(np.int32(0), LANES)
        for bin in range(group.n_bins):
            at = group.offset // NARROW + bin * LANES
            sum_0 += _absorb(s, 0, at, is_rebuilt)
            sum_1 += _absorb(s, 1, at, is_rebuilt)
            now_0 = convert(sum_0 * (first.scale * FULL_SCALE), np.int32)
            now_1 = convert(sum_1 * (second.scale * FULL_SCALE), np.int32)
            cell_0, cell_1, last_0, last_1 = (
                now_0 - last_0,
                now_1 - last_1,
                now_0,
                now_1,
            )
            sums = cell_1 - cell_0, cell_1 + cell_0, now_0
            write_cells(cells, bin * LANES, sums, NARROW)
        lanes, is_set = (1 << group.n_lanes) - 1, group.categorical > 0
        no_signs = splat(np.float32(0), LANES)
        gains, cuts = best_cuts(
            cells, group.n_bins, lanes, is_set, node, no_signs, scratch
        )
        if reduce_max(gains) <= best.gain:
            continue
        winner = lowest_bit(bitmask(gains == reduce_max(gains)))
        best.gain, best.column = reduce_max(gains), group.first_column + winner
        cut = np.int64(lane(cuts, winner))
        left = describe_cut(
            cells, group.n_bins, is_set, winner, cut, node, scratch, best.sides
        )
        if not is_set:
            threshold = left.threshold if left.next_bin else 255
            write_sides(numeric_rule(0, threshold, left.missing_right), best.sides)


@inline
def _find_column(groups: np.ndarray, column: int) -> int:
    """Return where a column's first bin lies in a class's histogram."""
    at = 0
    for group in groups:
        if group.first_column <= column:
            at = group.offset // NARROW + column - group.first_column
    return at


@inline
def _sum_sides(bins: np.ndarray, n_bins: int, sides: np.ndarray) -> tuple[float, float]:
    left = right = 0.0
    for bin in range(n_bins):
        left += bins[bin * LANES] * (1 - sides[bin])
        right += bins[bin * LANES] * sides[bin]
    return max(left, 0.0), max(right, 0.0)


@inline
def _add_stump(s: DiscreteState, data: Any, rounds: Rounds) -> None:
    """Add the best stump, and set the job that reweights the rows for it."""
    best, sides, classes = s.stumps[best_of(s.stumps)], rounds.sides, s.classes
    rounds.progress[0].column = column = best.column
    for bin in range(len(sides)):
        sides[bin] = best.sides[bin]
    at, n_bins = _find_column(s.groups, column), data.n_bins[column]
    for bin in range(n_bins):
        s.mass[bin] = s.masses[0, at + bin * LANES] + s.masses[1, at + bin * LANES]
    rule, left, right = settle_sides(
        column, data.categorical[column], s.mass[:n_bins], sides
    )
    sums = (
        _sum_sides(s.histograms[0][at:], n_bins, sides),
        _sum_sides(s.histograms[1][at:], n_bins, sides),
    )
    error, votes = 0.0, 0
    for side in range(2):
        first, second = (
            sums[0][side] * classes[0].scale,
            sums[1][side] * classes[1].scale,
        )
        error, votes = error + min(first, second), votes | (second > first) << side
    weight, if_right, if_wrong = take_step(rounds, error)
    if weight == 0:
        return
    start = write_stump(rounds, data, rule, (left, right), 1)
    for k in range(2):
        rounds.forest.values[start + k] = weight if votes >> k & 1 else -weight
        own, mass = classes[k], _sum_sides(s.masses[k][at:], n_bins, sides)
        own.side, own.rule = mass[1] < mass[0], rule
        small = if_right if votes >> own.side & 1 == k else if_wrong
        large = if_right if votes >> (1 - own.side) & 1 == k else if_wrong
        own.total = (
            sums[k][own.side] * small + sums[k][1 - own.side] * large
        ) * own.scale
        own.unit = max(sums[k][0] + sums[k][1], 1e-250) * 2.0**-61
        own.ratio, own.scale = small / large, own.scale * large


@inline
def _plan(s: DiscreteState, data: Any, rounds: Rounds) -> bool:
    """Set the next job. Return False if there is none."""
    progress = rounds.progress[0]
    if progress.job == REWEIGHT and progress.drift > MAX_DRIFT:
        progress.drift = 0
        s.changes[:] = 0
        for own in s.classes:
            own.unit = max(1 / own.scale, 1e-250) * 2.0**-61
            own.side, own.ratio, own.scale = BOTH_SIDES, own.scale, 1.0
    elif progress.job == REWEIGHT:
        progress.job = SEARCH
    else:
        if progress.job == SEARCH:
            for at in range(0 if progress.round else s.masses.size):
                s.masses.flat[at] = s.histograms.flat[at]
            _add_stump(s, data, rounds)
        goes_on = not progress.finished and progress.round < progress.stop
        progress.job = REWEIGHT if goes_on else IDLE
    return progress.job != IDLE


@kernel
def boost(
    s: DiscreteState,
    data: Any,
    rounds: Rounds,
    scratch: SplitScratch,
    flags: np.ndarray,
    thread: int,
) -> None:
    """As thread 0, add rounds up to `progress.stop`. As another thread, assist."""
    while team.await_job(flags, thread) if thread else _plan(s, data, rounds):
        shard = team.first_task(flags, thread, True)
        while shard >= 0:
            if rounds.progress[0].job == REWEIGHT:
                _reweight(s, data, rounds.progress[0].column, rounds.sides, shard)
            else:
                _search(s, scratch, shard)
            shard = team.next_task(flags, thread, True, shard)

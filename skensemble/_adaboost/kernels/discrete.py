"""Discrete AdaBoost for two classes. Stumps are chosen by weighted Gini impurity."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline, kernel
from ..._simd.pointers import by_reference
from ..._simd.team import teamwork
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    compress,
    convert,
    count_bits,
    gather,
    iota,
    load,
    reinterpret,
    splat,
    store,
    where,
)
from ..._tree.kernels import split
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.histogram import FULL_SCALE, NARROW, add_rows, write_cells
from ..._tree.kernels.nodes import goes_right
from .stumps import MAX_DRIFT, Rounds, choose_stump, sum_sides, take_step, write_stump

CHUNK = 8192
LEFT, RIGHT, BOTH_SIDES = range(3)
REWEIGHT, SEARCH = range(2)
FINEST = 2.0**-61
"""The share of a class's weight that is one unit of an int64 sum."""

_ROUNDING = 4  # a side with fewer units of weight may have none


class ClassWeights(Record):
    """A class's true weights are `scale` times the stored ones, and sum to `total`.

    The next reweighting multiplies the stored ones on `side` by `ratio`, and sums
    them as they were in whole numbers of `unit`.
    """

    scale: float
    total: float
    side: int
    ratio: float
    unit: float


class DiscreteState(NamedTuple):
    """The weights and their histograms, which are laid out (class, bin, lane)."""

    data: Binned
    rounds: Rounds
    classes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    histograms: np.ndarray
    masses: np.ndarray
    """The histograms of the first round, and then their sum."""
    # By shard
    flags: np.ndarray
    bounds: np.ndarray
    """(class, shard): rows are sorted by class."""
    changes: np.ndarray
    """An int64 histogram of the rows that were reweighted."""
    stumps: np.ndarray
    """The best in the shard's groups."""
    # This thread's own
    rows: np.ndarray
    stats: np.ndarray
    cells: np.ndarray
    scratch: split.SplitScratch


@inline
def _reweight(s: DiscreteState, shard: int) -> None:
    """Reweight each class's rows on one side of the newest stump, and sum them."""
    rows, stats, weights, sides = s.rows, s.stats, s.weights, s.rounds.sides
    bins, rule = s.data.by_column[s.rounds.latest.column], s.rounds.latest.rule
    for k, own in enumerate(s.classes):
        stop, per_unit = s.bounds[k, shard + 1], 1 / own.unit
        for first in range(s.bounds[k, shard], stop, CHUNK):
            n = 0
            for i in range(first, min(first + CHUNK, stop), LANES):
                if rule < 0:
                    right = gather(sides, load(bins, i, LANES)) > 0
                else:
                    right = goes_right(rule, load(bins, i, LANES))
                chosen = convert(right, np.int32) != 1 - own.side
                weight = load(weights, i, LANES)
                store(weights, i, where(chosen, weight * own.ratio, weight))
                units = convert(weight * per_unit, np.int64)
                store(stats, NARROW * (i - first), reinterpret(units, np.int32))
                numbers = convert(iota(LANES) + (i - first), np.uint32)
                store(rows, n, compress(numbers, chosen))
                n += count_bits(bitmask(chosen))
            changes, by_row = s.changes[shard, k].view(np.int32), s.data.by_row[first:]
            for group in s.groups:
                add_rows(changes, by_row, group, rows, n, stats, NARROW)


@inline
def _absorb(s: DiscreteState, k: int, at: int, is_rebuilt: bool) -> Vector:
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


@inline
def _search(s: DiscreteState, shard: int) -> None:
    """Update the histograms of one shard's groups, and find their best stump."""
    first, second, best, cells = s.classes[0], s.classes[1], s.stumps[shard], s.cells
    is_rebuilt, signs = first.side == BOTH_SIDES, splat(np.float32(0), LANES)
    total_0, total_1 = int(first.total * FULL_SCALE), int(second.total * FULL_SCALE)
    total = total_0 + total_1
    sums = total_1 - total_0, total, total
    chance_gain = 4.0 * total_0 * total_1 * s.rounds.latest.level_noise
    node = split.plain_node(*sums, NARROW, _ROUNDING, 0, 0, chance_gain)
    best.gain, best.column, best.rule, best.sides[:] = -1, 0, -1, 0
    for group in s.groups[shard :: len(s.stumps)]:
        n_bins, is_set = group.n_bins, group.categorical > 0
        # Rounding the running sums, not the bins, keeps every column's total alike.
        sum_0 = sum_1 = splat(0.0, LANES)
        last_0 = last_1 = splat(np.int32(0), LANES)
        for bin in range(n_bins):
            at = group.offset // NARROW + bin * LANES
            sum_0 += _absorb(s, 0, at, is_rebuilt)
            sum_1 += _absorb(s, 1, at, is_rebuilt)
            now_0 = convert(sum_0 * (first.scale * FULL_SCALE), np.int32)
            now_1 = convert(sum_1 * (second.scale * FULL_SCALE), np.int32)
            cell_0, cell_1 = now_0 - last_0, now_1 - last_1
            cell = cell_1 - cell_0, cell_1 + cell_0, now_0
            write_cells(cells, bin * LANES, cell, NARROW)
            last_0, last_1 = now_0, now_1
        lanes = (1 << group.n_lanes) - 1
        doubts = load(s.data.doubts, group.first_column, LANES)
        found = split.best_cuts(
            cells, n_bins, lanes, is_set, node, signs, doubts, s.scratch
        )
        split.keep_best(best, cells, group, found, node, s.scratch, np.uint64(0))


@helper
def _work(s: DiscreteState, task: int, shard: int) -> None:
    if task == REWEIGHT:
        _reweight(s, shard)
    else:
        _search(s, shard)


_run, _assist = teamwork(_work)


@inline
def _bins_of(s: DiscreteState, column: int) -> slice:
    """Return where a column's bins lie in a class's histogram."""
    first = 0
    for group in s.groups:
        if group.first_column <= column:
            first = group.offset // NARROW + column - group.first_column
    return slice(first, first + s.data.n_bins[column] * LANES, LANES)


@inline
def _add_stump(s: DiscreteState) -> None:
    """Add the best stump, and say how the next reweighting must change the weights.

    Each side votes for its heavier class, and the weight of the lighter ones is the
    error. A class's rows on one side are all right or all wrong, and share a factor.
    """
    best, sides = s.stumps[split.best_of(s.stumps)], s.rounds.sides
    for bin in range(len(sides)):
        sides[bin] = best.sides[bin] if best.rule < 0 else goes_right(best.rule, bin)
    bins = _bins_of(s, best.column)
    choose_stump(s.rounds, s.data, best.column, s.masses[-1, bins])
    first = sum_sides(s.histograms[0, bins], sides)
    second = sum_sides(s.histograms[1, bins], sides)
    scale_0, scale_1 = s.classes[0].scale, s.classes[1].scale
    left_0, right_0 = first[LEFT] * scale_0, first[RIGHT] * scale_0
    left_1, right_1 = second[LEFT] * scale_1, second[RIGHT] * scale_1
    votes = left_1 > left_0, right_1 > right_0
    error = min(left_0, left_1) + min(right_0, right_1)
    weight, if_right, if_wrong = take_step(s.rounds, error)
    if weight == 0:
        return
    start = write_stump(s.rounds, s.data, 1)
    for side in (LEFT, RIGHT):
        s.rounds.forest.values[start + side] = weight if votes[side] else -weight
    for k, own in enumerate(s.classes):
        left_mass, right_mass = sum_sides(s.masses[k, bins], sides)
        small, large = (RIGHT, LEFT) if right_mass < left_mass else (LEFT, RIGHT)
        on_small = if_right if votes[small] == k else if_wrong
        on_large = if_right if votes[large] == k else if_wrong
        stored = second if k else first
        own.total = (stored[small] * on_small + stored[large] * on_large) * own.scale
        own.unit = max(stored[small] + stored[large], 1e-250) * FINEST
        own.side, own.ratio = small, on_small / on_large
        own.scale *= on_large


@kernel
def boost(state: DiscreteState, thread: int, stop: int) -> None:
    """As thread 0, add stumps up to round `stop`. As another thread, assist."""
    s, latest = by_reference(state), state.rounds.latest
    if thread:
        _assist(s, thread)
    while not thread and not latest.finished and latest.round < stop:
        _run(s, REWEIGHT, True)
        if latest.drift > MAX_DRIFT:  # fold the scales in, and sum all rows anew
            latest.drift, s.changes[:] = 0, 0
            for own in s.classes:
                own.unit = max(1 / own.scale, 1e-250) * FINEST
                own.side, own.ratio, own.scale = BOTH_SIDES, own.scale, 1.0
            _run(s, REWEIGHT, True)
        _run(s, SEARCH, True)
        if latest.round == 0:
            for at in range(s.histograms.size):
                s.masses.flat[at] = s.histograms.flat[at]
                s.masses[-1, at % s.masses.shape[1]] += s.histograms.flat[at]
        _add_stump(s)

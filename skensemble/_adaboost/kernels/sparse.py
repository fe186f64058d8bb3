"""Both kinds of AdaBoost on a table that is mostly zeros.

Each round takes running sums along every tail. That needs no histogram, which here
would have about as many cells as the table has entries, for each class.

A weight is signed: positive for a row's own class, or for the second of two.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline, kernel
from ..._simd.pointers import by_reference, if_none
from ..._simd.team import teamwork
from ..._simd.vector import (
    LANES,
    Vector,
    convert,
    interleave,
    lane,
    load,
    maximum,
    minimum,
    reduce_sum,
    short_loop,
    splat,
    store,
    where,
)
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.nodes import goes_right, write_sides
from ..._tree.kernels.sparse import spread
from ..._tree.kernels.tails import NO_KEY, Tails, column_of_key, rule_for_tip
from .stumps import Rounds, choose_stump, take_step, write_stump

WIDTH = 8
LEFT, RIGHT = 0, 1

_RUN = 8
_ROUNDED_DOWN = 1 - 1e-9
_FULL_SCALE = 2.0**28  # twice a sum, less another, fits in int32


class Choice(Record):
    """A shard's best stump, which cuts after an entry."""

    rating: float
    entry: int


class ClassUnits(NamedTuple):
    """For three or more classes, the weights in fixed point with classes as lanes."""

    by_row: np.ndarray
    """(vector of classes, row, lane)."""
    totals: np.ndarray
    tips: np.ndarray
    """(shard, class)."""


class SparseAdaState(NamedTuple):
    """The weights, which are (output, row) and padded to whole vectors."""

    data: Binned
    tails: Tails
    starts: np.ndarray
    """Where each tail's entries start."""
    rounds: Rounds
    masses: np.ndarray
    """Each row's first weight."""
    weights: np.ndarray
    pairs: np.ndarray
    """For two classes, each row's weight and its weighted residual."""
    units: ClassUnits | Any
    """None for two classes."""
    bins: np.ndarray
    """The newest stump's column."""
    by_bin: np.ndarray
    sums: np.ndarray
    """(left or right, output): the signed weights on its sides."""
    # By shard
    flags: np.ndarray
    bounds: np.ndarray
    choices: np.ndarray


@inline
def _ends_a_bin(keys: np.ndarray, entry: int) -> bool:
    return entry == len(keys) - 1 or keys[entry] != keys[entry + 1]


@helper
def _write_pairs(s: SparseAdaState) -> None:
    weights, mean = s.weights[0], splat(0.0, LANES)
    for i in range(0, len(weights), LANES):
        mean += load(weights, i, LANES)
    for i in range(0, len(weights), LANES):
        signed = load(weights, i, LANES)
        residual = signed - abs(signed) * reduce_sum(mean)
        store(s.pairs, 2 * i, interleave(abs(signed), residual))


@inline
def _pair(s: SparseAdaState, entry: int) -> Vector:
    return load(s.pairs, 2 * np.int64(s.tails.rows[np.uint64(entry)]), 2)


@inline
def _try_cuts(
    s: SparseAdaState, best: Choice, tip: Vector, start: int, stop: int
) -> None:
    """Add entries to a tip one at a time, and rate the cut after each."""
    for entry in range(start, stop):
        short_loop()
        tip += _pair(s, entry)
        weight, squared = lane(tip, 0), lane(tip, 1) * lane(tip, 1)
        spread = max(weight - weight * weight, 1e-12)
        if squared < best.rating * _ROUNDED_DOWN * spread:  # spares the division
            continue
        if squared / spread > best.rating and _ends_a_bin(s.tails.keys, entry):
            best.rating, best.entry = squared / spread, entry


@helper
def _rate_by_gini(s: SparseAdaState, shard: int) -> None:
    """Find the tip with the largest residual² / (weight (1 − weight)).

    No residual is more than twice its weight. That rules out most runs of entries
    from their sum alone.
    """
    best = s.choices[shard]
    for tail in range(s.bounds[shard], s.bounds[shard + 1]):
        tip, start, stop = splat(0.0, 2), s.starts[tail], s.starts[tail + 1]
        while start + _RUN <= stop:
            run = _pair(s, start)
            for k in range(1, _RUN):
                run += _pair(s, start + k)
            after = tip + run
            most = abs(lane(tip, 1) + lane(after, 1)) / 2 + lane(run, 0)
            least = lane(tip, 0) * (1 - lane(after, 0))
            if most * most >= best.rating * _ROUNDED_DOWN * least:
                _try_cuts(s, best, tip, start, start + _RUN)
            tip, start = after, start + _RUN
        _try_cuts(s, best, tip, start, stop)


@helper
def _write_units(s: SparseAdaState) -> None:
    for output, weights in enumerate(s.weights):
        units, total = s.units.by_row[output // WIDTH][:, output % WIDTH], 0
        for row in range(np.uint64(len(weights))):
            units[row] = unit = np.int32(np.rint(weights[row] * _FULL_SCALE))
            total += unit
        s.units.totals[output] = total


@inline
def _edges(low: Vector, high: Vector, totals: Vector) -> Vector:
    """Return each class's largest |tip| + |total − tip|, for a tip in a range."""
    sides = maximum(high + high - totals, totals - low - low)
    return maximum(sides, maximum(totals, 0 - totals))


@inline
def _bound(s: SparseAdaState, rows: np.ndarray) -> int:
    """Return a tail's edge if each class could have a cut of its own."""
    edges = splat(np.int32(0), WIDTH)
    for k, units in enumerate(s.units.by_row):
        tip = low = high = splat(np.int32(0), WIDTH)
        for row in rows:
            short_loop()
            tip += load(units, WIDTH * np.int64(row), WIDTH)
            low, high = minimum(low, tip), maximum(high, tip)
        edges += _edges(low, high, load(s.units.totals, WIDTH * k, WIDTH))
    return reduce_sum(edges)


@helper
def _rate_by_edge(s: SparseAdaState, shard: int) -> None:
    """Find the tip with the largest edge. A bound rules most tails out."""
    best, rows, tips = s.choices[shard], s.tails.rows, s.units.tips[shard]
    for tail in range(s.bounds[shard], s.bounds[shard + 1]):
        start, stop = s.starts[tail], s.starts[tail + 1]
        if _bound(s, rows[start:stop]) <= best.rating:
            continue
        tips[:] = 0
        for entry in range(start, stop):
            edges, at = splat(np.int32(0), WIDTH), WIDTH * np.int64(rows[entry])
            for k, units in enumerate(s.units.by_row):
                tip = load(tips, WIDTH * k, WIDTH) + load(units, at, WIDTH)
                store(tips, WIDTH * k, tip)
                edges += _edges(tip, tip, load(s.units.totals, WIDTH * k, WIDTH))
            if reduce_sum(edges) > best.rating and _ends_a_bin(s.tails.keys, entry):
                best.rating, best.entry = reduce_sum(edges), entry


@helper
def _rate(s: SparseAdaState, task: int, shard: int) -> None:
    s.choices[shard].rating = -1
    if_none(s.units, _rate_by_gini, _rate_by_edge)(s, shard)


_run, _assist = teamwork(_rate)


@inline
def _choose(s: SparseAdaState) -> None:
    """Make the best of the shards' choices the newest stump, and spread its column."""
    best, keys, table = s.choices[0], s.tails.keys, s.data.entries
    for other in s.choices:
        if other.rating > best.rating:
            best = other
    key = np.int64(keys[best.entry])
    next_key = np.int64(keys[best.entry + 1]) if best.entry + 1 < len(keys) else NO_KEY
    column = column_of_key(key)
    write_sides(rule_for_tip(s.tails, key, next_key, False), s.rounds.sides)
    spread(table, column, 0, table.n_rows, s.bins)
    mass, zero = s.by_bin[: s.data.n_bins[column]], table.zero_bins[column]
    mass[:], mass[zero] = 0, 1
    for k in range(table.starts[column], table.starts[column + 1]):
        mass[table.bins[k]] += s.masses[table.rows[k]]
        mass[zero] -= s.masses[table.rows[k]]
    choose_stump(s.rounds, s.data, column, mass)


@inline
def _is_right(s: SparseAdaState, i: int) -> Vector:
    return goes_right(s.rounds.latest.rule, convert(load(s.bins, i, LANES), np.int32))


@inline
def _sum_sides(s: SparseAdaState) -> tuple[float, float]:
    """Fill `s.sums`. Return the total weight, and the part that the votes get wrong."""
    total = edge = 0.0
    for output, weights in enumerate(s.weights):
        left = right = sizes = splat(0.0, LANES)
        for i in range(0, len(weights), LANES):
            signed, is_right = load(weights, i, LANES), _is_right(s, i)
            left += where(is_right, 0.0, signed)
            right += where(is_right, signed, 0.0)
            sizes += abs(signed)
        s.sums[LEFT, output] = reduce_sum(left)
        s.sums[RIGHT, output] = reduce_sum(right)
        total += reduce_sum(sizes)
        edge += abs(s.sums[LEFT, output]) + abs(s.sums[RIGHT, output])
    return total, (total - edge) / 2


@inline
def _add_stump(s: SparseAdaState) -> None:
    """Add the newest stump, whose sides vote with their weight, and reweight."""
    total, wrong = _sum_sides(s)
    weight, if_right, if_wrong = take_step(s.rounds, wrong / total)
    if weight == 0:
        return
    n_outputs, one = len(s.weights), splat(1 / total, LANES)
    values = s.rounds.forest.values[write_stump(s.rounds, s.data, n_outputs) :]
    for output, weights in enumerate(s.weights):
        left = values[output] = weight if s.sums[LEFT, output] > 0 else -weight
        right = weight if s.sums[RIGHT, output] > 0 else -weight
        values[n_outputs + output] = right
        for i in range(0, len(weights), LANES):
            votes = where(_is_right(s, i), splat(right, LANES), left)
            signed = load(weights, i, LANES)
            factor = where(signed * votes > 0, one * if_right, one * if_wrong)
            store(weights, i, signed * factor)


@kernel
def boost(state: SparseAdaState, thread: int, stop: int) -> None:
    """As thread 0, add stumps up to round `stop`. As another thread, assist."""
    s, latest = by_reference(state), state.rounds.latest
    if thread:
        _assist(s, thread)
    elif not len(s.tails.keys):
        latest.finished = True
    while not thread and not latest.finished and latest.round < stop:
        if_none(s.units, _write_pairs, _write_units)(s)
        _run(s, 0, True)
        _choose(s)
        _add_stump(s)

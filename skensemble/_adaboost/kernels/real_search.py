"""Real AdaBoost's search for the best cut of every column.

A dense table is summed into one histogram for each output, with columns as lanes. One
that is mostly zeros is summed along its tails.
"""

import numpy as np

from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    iota,
    lane,
    load,
    short_loop,
    shuffler,
    splat,
    store,
    viewed,
    where,
)
from ..._tree.kernels.histogram import (
    FULL_SCALE,
    NARROW,
    Group,
    add_rows,
    clear,
    read_cell,
    write_cells,
)
from ..._tree.kernels.nodes import numeric_rule
from ..._tree.kernels.split import MISSING_RIGHT
from ..._tree.kernels.tails import NO_KEY, rule_for_tip
from .real_state import ALL_ROWS, BLOCK, EDGE, WEIGHT, RealState, gain_of

_SPAN = LANES * NARROW  # one bin's cells
_LEAST_WEIGHT = 1e-3  # keeps the squares of small sums from underflowing
_LEVEL_SMOOTHING = 10.0  # the weight that draws a rare level to the middle of the order

_weights = shuffler(lambda n: range(WEIGHT, n, NARROW))
_edges = shuffler(lambda n: range(EDGE, n, NARROW))


@inline
def _fill(s: RealState, group: Group, output: int) -> None:
    """Sum one output's residuals into the histogram of a group."""
    own, residuals = s.histograms, s.residuals[output]
    cells, stats = own.cells[output], own.stats
    unit = max(s.sums[output, WEIGHT, ALL_ROWS], _LEAST_WEIGHT) / FULL_SCALE
    own.units[output] = unit
    clear(cells, group.n_bins * _SPAN)
    for first in range(0, s.n_rows, BLOCK):
        n = min(BLOCK, s.n_rows - first)
        for i in range(0, n, LANES):
            scaled = load(residuals, first + i, LANES) * (1 / unit)
            # One more unit of weight tells a bin with rows from an empty one.
            weight = convert(abs(scaled), np.int32) + 1
            write_cells(stats, i, (convert(scaled, np.int32), weight, weight), NARROW)
        add_rows(cells, s.data.by_row[first:], group, own.rows, n, stats, NARROW)


@inline
def _level_sums(s: RealState, output: int, level: int, at: int) -> tuple[float, float]:
    """Return a level's smoothed weight, and its edge, in the column of lane `at`."""
    cell = read_cell(s.histograms.cells[output], level, at, NARROW)
    unit = s.histograms.units[output]
    return cell.hessian * unit + _LEVEL_SMOOTHING, cell.gradient * unit


@inline
def _sort_levels(s: RealState, column: int, at: int) -> int:
    """Reorder a column's cells by the class that they tell most about.

    Return the number of levels that have rows.
    """
    own, n_bins, ranks = s.histograms, s.data.n_bins[column], s.ranks[column]
    keys, pivot, most, n_seen = own.keys, 0, 0.0, 0
    for output in range(len(own.cells)):
        told = 0.0
        for level in range(n_bins):
            short_loop()
            weight, edge = _level_sums(s, output, level, at)
            told += edge * edge / weight
        if told > most:
            pivot, most = output, told
    for level in range(n_bins):
        short_loop()
        weight, edge = _level_sums(s, pivot, level, at)
        keys[level] = int(edge / weight * 2**22) << 8 | level  # the level breaks ties
        n_seen += weight > _LEVEL_SMOOTHING
    for first in range(0, n_bins, LANES):
        some, below = load(keys, first, LANES), splat(np.int32(0), LANES)
        for level in range(n_bins):
            short_loop()
            below += convert(some > keys[level], np.int32)
        store(ranks, first, convert(below, np.uint8))
    for output in range(len(own.cells)):
        cells = viewed(own.cells[output], np.int64)
        for level in range(n_bins):
            short_loop()
            own.moved[ranks[level]] = cells[level * LANES + at]
        for rank in range(n_bins):
            short_loop()
            cells[rank * LANES + at] = own.moved[rank]
    return n_seen


@inline
def _accumulate(cells: np.ndarray, n_bins: int) -> None:
    """Turn a histogram into running sums."""
    total = splat(np.int32(0), _SPAN)
    for at in range(0, n_bins * _SPAN, _SPAN):
        total += load(cells, at, _SPAN)
        store(cells, at, total)


@inline
def _in_rows(cells: Vector, unit: float) -> tuple[Vector, Vector]:
    """Return one bin's weights and edges, as floats."""
    sums = convert(cells, np.float32) * unit
    return _weights(sums, sums), _edges(sums, sums)


@inline
def _scan(s: RealState, n_bins: int, n_numeric: int) -> tuple[Vector, Vector]:
    """Return each lane's best gain, or -1, and its cut, from the running sums.

    Missing values start on the left. If there are any, a second sweep has them right.
    In the lanes from `n_numeric` on, they are a level like any other.
    """
    cells, units = s.histograms.cells, s.histograms.units
    best, cuts = splat(np.float32(-1), LANES), splat(np.int32(0), LANES)
    size, last, missing = cells.shape[1], (n_bins - 1) * _SPAN, load(cells, 0, _SPAN)
    has_missing = (_weights(missing, missing) > 0) & (iota(LANES) < n_numeric)
    for missing_right in range(1 + (bitmask(has_missing) != 0)):
        in_sweep = iota(LANES) < (n_numeric if missing_right else LANES)
        for bin in range(missing_right, n_bins - 1):
            gain, left, whole = splat(np.float32(0), LANES), missing, missing
            for output in range(len(units)):
                short_loop()
                first, unit = output * size, units[np.uint64(output)]
                left = load(cells, first + bin * _SPAN, _SPAN)
                whole = load(cells, first + last, _SPAN)
                if missing_right:
                    left -= load(cells, first, _SPAN)
                sums = _in_rows(left, unit) + _in_rows(whole, unit)
                gain += gain_of(*sums, s.smoothing)
            weight = _weights(left, left)
            parts_rows = (weight > 0) & (weight < _weights(whole, whole))
            better = parts_rows & in_sweep & (gain > best)
            best = where(better, gain, best)
            cuts = where(better, bin + missing_right * MISSING_RIGHT, cuts)
    return best, cuts


@helper
def search_histograms(s: RealState, shard: int) -> None:
    """Propose a cut for each column of one shard's groups."""
    for group in s.histograms.groups[shard :: len(s.flags)]:
        first, n_outputs = group.first_column, len(s.residuals)
        for output in range(n_outputs):
            _fill(s, group, output)
        n_numeric = group.n_lanes - group.categorical
        for at in range(n_numeric, group.n_lanes):
            extra = max(_sort_levels(s, first + at, at) - 2, 0)
            cost = s.data.doubts[first + at] * s.level_cost
            s.proposals[first + at].penalty = extra * cost
        for output in range(n_outputs):
            _accumulate(s.histograms.cells[output], group.n_bins)
        gains, cuts = _scan(s, group.n_bins, n_numeric)
        for at in range(group.n_lanes):
            short_loop()
            proposal, cut = s.proposals[first + at], lane(cuts, at)
            threshold, missing_right = cut % MISSING_RIGHT, cut // MISSING_RIGHT
            proposal.rule = numeric_rule(first + at, threshold, missing_right)
            proposal.gain = lane(gains, at) - proposal.penalty


@inline
def _sum_tips(s: RealState, tail: int, output: int) -> int:
    """Write the running sums at the end of each of a tail's bins. Count the bins."""
    own, residuals = s.tips, s.residuals[np.uint64(output)]
    keys, rows, start = own.tails.keys, own.tails.rows, own.starts[tail]
    weight, edge, cut, last_key = 0.0, 0.0, np.uint64(0), keys[start]
    for entry in range(np.uint64(start), np.uint64(own.starts[tail + 1])):
        short_loop()
        cut += np.uint64(keys[entry] != last_key)
        residual, last_key = residuals[rows[entry]], keys[entry]
        weight, edge = weight + abs(residual), edge + residual
        own.weights[cut], own.edges[cut], own.keys[cut] = weight, edge, last_key
    return np.int64(cut) + 1


@inline
def _rate_tips(s: RealState, tail: int) -> int:
    """Write the gain of the cut after each of a tail's bins. Count the bins."""
    own, n_bins = s.tips, 0
    for output in range(len(s.sums)):
        short_loop()
        n_bins = _sum_tips(s, tail, output)
        whole = s.sums[output, WEIGHT, ALL_ROWS], s.sums[output, EDGE, ALL_ROWS]
        for at in range(0, n_bins, LANES):
            short_loop()
            tip = load(own.weights, at, LANES), load(own.edges, at, LANES)
            gain = gain_of(*tip, *whole, s.smoothing)
            store(own.gains, at, gain + load(own.gains, at, LANES) if output else gain)
    return n_bins


@helper
def search_tails(s: RealState, shard: int) -> None:
    """Propose a cut for each of one shard's columns: the best tip of a tail."""
    own = s.tips
    for column in range(own.bounds[shard], own.bounds[shard + 1]):
        most, key, next_key = -1.0, NO_KEY, NO_KEY
        for tail in range(own.first_tails[column], own.first_tails[column + 1]):
            n_bins = _rate_tips(s, tail)
            has_all_rows = own.starts[tail + 1] - own.starts[tail] == s.n_rows
            own.keys[n_bins] = NO_KEY
            for cut in range(np.uint64(n_bins - has_all_rows)):
                short_loop()
                if own.gains[cut] > most:
                    most, key = own.gains[cut], own.keys[cut]
                    next_key = own.keys[cut + np.uint64(1)]
        s.proposals[column].gain = most
        if most > 0:
            s.proposals[column].rule = rule_for_tip(own.tails, key, next_key, False)

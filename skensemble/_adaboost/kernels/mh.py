"""AdaBoost.MH for three or more classes, with classes as lanes.

Each (row, class) pair has a weight. Each side of a stump votes for or against each
class, and the stump with the largest edge, right weight less wrong, is chosen.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.pointers import by_reference
from ..._simd.team import teamwork
from ..._simd.vector import Vector, load, reduce_sum, splat, store, where
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.nodes import numeric_rule, write_sides
from ..._tree.kernels.split import LAST_RESORT
from .stumps import MAX_DRIFT, Rounds, choose_stump, take_step, write_stump

WIDTH = 8
CHUNK = 1024
OTHER, OWN = 0, 1
LEFT, RIGHT = 0, 1

_REGROUPINGS = 3
_BEYOND_ROUNDING = 1 + 1e-12  # rounding must not decide a tie


class MHState(NamedTuple):
    """The weights and their histograms. Arrays by class are padded to whole vectors."""

    data: Binned
    rounds: Rounds
    flags: np.ndarray
    n_classes: int
    codes: np.ndarray
    own_weights: np.ndarray
    other_weights: np.ndarray
    """(row, class), with 0 for the row's own class."""
    scales: np.ndarray
    """(other or own, class): the true weights over the stored ones."""
    ratios: np.ndarray
    """(other or own, class): the factors that are due on the weights of `rows`."""
    changes: np.ndarray
    """The part of those weights that the histograms lack."""
    rows: np.ndarray
    n_rows: np.ndarray
    bin_starts: np.ndarray
    histograms: np.ndarray
    """(other or own, bin of any column, class)."""
    masses: np.ndarray
    edges: np.ndarray
    """Each column's best edge."""
    # This thread's own
    sums: np.ndarray
    """(left or right, class): the signed weights on the sides of a stump."""
    sides: np.ndarray
    deltas: np.ndarray


@inline
def _fill(s: MHState, columns: range) -> None:
    """Add the changes of the listed rows to some columns' histograms."""
    width, others, owns = s.scales.shape[1], s.histograms[OTHER], s.histograms[OWN]
    codes, deltas, own_deltas = s.codes, s.deltas, s.deltas[CHUNK * width :]
    for start in range(0, s.n_rows[0], CHUNK):
        rows = s.rows[start : min(start + CHUNK, s.n_rows[0])]
        for i, row in enumerate(rows):
            for k in range(0, width, WIDTH):
                weight = load(s.other_weights, np.int64(row) * width + k, WIDTH)
                store(deltas, i * width + k, weight * load(s.changes, k, WIDTH))
            own_deltas[i] = s.own_weights[row] * s.changes[OWN, codes[row]]
        for column in columns:
            bins, first = s.data.by_column[column], s.bin_starts[column]
            for i in range(len(rows)):
                bin = first + bins[rows[i]]
                owns[np.uint64(bin), codes[rows[i]]] += own_deltas[i]
                for k in range(0, width, WIDTH):
                    delta, at = load(deltas, i * width + k, WIDTH), bin * width + k
                    store(others, at, load(others, at, WIDTH) + delta)


@inline
def _signed(s: MHState, bin: int, k: int) -> Vector:
    """Return a bin's weight for the classes from k on, less its weight against them."""
    at = bin * s.scales.shape[1] + k
    own = load(s.histograms[OWN], at, WIDTH) * load(s.scales[OWN], k, WIDTH)
    return own - load(s.histograms[OTHER], at, WIDTH) * load(s.scales[OTHER], k, WIDTH)


@helper
def _sum_sides(s: MHState, column: int, sides: np.ndarray) -> float:
    """Total each side's signed weights, and return the edge."""
    first, edge = s.bin_starts[column], splat(0.0, WIDTH)
    for k in range(0, s.sums.shape[1], WIDTH):
        left = right = splat(0.0, WIDTH)
        for bin in range(s.data.n_bins[column]):
            value = _signed(s, first + bin, k)
            left, right = left + value * (1 - sides[bin]), right + value * sides[bin]
        store(s.sums[LEFT], k, left)
        store(s.sums[RIGHT], k, right)
        edge += abs(left) + abs(right)
    return reduce_sum(edge)


@inline
def _move_left(s: MHState, bin: int, keep: bool) -> float:
    """Return the edge with one more bin on the left, and `keep` it there or not."""
    edge, lefts, rights = splat(0.0, WIDTH), s.sums[LEFT], s.sums[RIGHT]
    for k in range(0, len(lefts), WIDTH):
        value = _signed(s, bin, k)
        left, right = load(lefts, k, WIDTH) + value, load(rights, k, WIDTH) - value
        if keep:
            store(lefts, k, left)
            store(rights, k, right)
        edge += abs(left) + abs(right)
    return reduce_sum(edge)


@inline
def _prefers_right(s: MHState, bin: int) -> bool:
    """Tell whether the right side's votes suit a bin better than the left's."""
    benefit = splat(0.0, WIDTH)
    for k in range(0, s.sums.shape[1], WIDTH):
        value = _signed(s, bin, k)
        benefit += where(load(s.sums[RIGHT], k, WIDTH) > 0, value, -value)
        benefit -= where(load(s.sums[LEFT], k, WIDTH) > 0, value, -value)
    return reduce_sum(benefit) > 0


@inline
def _search_thresholds(s: MHState, column: int, sides: np.ndarray) -> float:
    """Move bins left in order; and again without the missing values, if any."""
    first, best, rule = s.bin_starts[column], -1.0, 0
    for missing_right in range(1 + s.histograms[OWN, first].any()):
        sides[:] = RIGHT
        _sum_sides(s, column, sides)
        for bin in range(missing_right, s.data.n_bins[column]):
            edge = _move_left(s, first + bin, True)
            if edge > best * _BEYOND_ROUNDING:
                best, rule = edge, numeric_rule(0, bin, missing_right)
    write_sides(rule, sides)
    return best


@inline
def _search_level_sets(s: MHState, column: int, sides: np.ndarray) -> float:
    """Set the best one level against the rest, then let each follow the votes.

    The edge is returned less what noise would reach, if the levels look like noise.
    """
    first, n_bins, best, alone = s.bin_starts[column], s.data.n_bins[column], -1.0, 0
    sides[:] = RIGHT
    _sum_sides(s, column, sides)
    for bin in range(n_bins):
        edge = _move_left(s, first + bin, False)
        if edge > best * _BEYOND_ROUNDING:
            best, alone = edge, bin
    sides[alone] = LEFT
    for _ in range(_REGROUPINGS):
        _sum_sides(s, column, sides)
        for bin in range(n_bins):
            sides[bin] = _prefers_right(s, first + bin)
    edge = _sum_sides(s, column, sides)
    by_chance = s.data.doubts[column] * s.rounds.latest.level_noise * n_bins
    return np.sqrt(max(edge**2 - by_chance, edge**2 * LAST_RESORT))


@helper
def _search(s: MHState, column: int, sides: np.ndarray) -> float:
    """Put a column's best stump in `sides`, and return its edge.

    A side votes for the classes whose signed weight on it is positive. So the edge
    is the sum of the signed weights' sizes, over both sides and all classes.
    """
    if s.data.categorical[column]:
        return _search_level_sets(s, column, sides)
    return _search_thresholds(s, column, sides)


@helper
def _rate_columns(s: MHState, task: int, shard: int) -> None:
    n, n_shards = len(s.edges), len(s.flags)
    columns = range(shard * n // n_shards, (shard + 1) * n // n_shards)
    _fill(s, columns)
    for column in columns:
        s.edges[column] = _search(s, column, s.sides)


_run, _assist = teamwork(_rate_columns)


@helper
def _multiply_weights(s: MHState, ratios: np.ndarray) -> None:
    """Multiply the listed rows' stored weights."""
    width, others, owns = s.scales.shape[1], s.other_weights, s.own_weights
    for row in s.rows[: s.n_rows[0]]:
        owns[row] *= ratios[OWN, s.codes[row]]
        for k in range(0, width, WIDTH):
            at = np.int64(row) * width + k
            store(others, at, load(others, at, WIDTH) * load(ratios[OTHER], k, WIDTH))


@inline
def _add_stump(s: MHState) -> None:
    """Add the best stump, and list the rows of its smaller side."""
    rounds, sides, sums, column = s.rounds, s.rounds.sides, s.sums, 0
    for other in range(len(s.edges)):
        if s.edges[other] > s.edges[column] * _BEYOND_ROUNDING:
            column = other
    _search(s, column, sides)
    mass = s.masses[s.bin_starts[column] : s.bin_starts[column + 1]]
    choose_stump(rounds, s.data, column, mass)
    weight, if_right, if_wrong = take_step(
        rounds, (1 - _sum_sides(s, column, sides)) / 2
    )
    if weight == 0:
        return
    values = rounds.forest.values[write_stump(rounds, s.data, s.n_classes) :]
    small = int(rounds.latest.right_mass < rounds.latest.left_mass)
    for k in range(s.n_classes):
        for side in (LEFT, RIGHT):
            values[side * s.n_classes + k] = weight if sums[side, k] > 0 else -weight
        for kind in (OTHER, OWN):
            on_small = if_right if (sums[small, k] > 0) == kind else if_wrong
            on_large = if_right if (sums[1 - small, k] > 0) == kind else if_wrong
            s.scales[kind, k] *= on_large
            s.ratios[kind, k] = on_small / on_large
            s.changes[kind, k] = on_small / on_large - 1
    n, bins, rows = 0, s.data.by_column[column], s.rows
    for row in range(len(rows)):
        rows[np.uint64(n)] = row
        n += sides[bins[row]] == small
    s.n_rows[0] = n


@kernel
def boost(state: MHState, thread: int, stop: int) -> None:
    """As thread 0, add stumps up to round `stop`. As another thread, assist."""
    s, latest = by_reference(state), state.rounds.latest
    if thread:
        _assist(s, thread)
    while not thread and not latest.finished and latest.round < stop:
        _run(s, 0, True)
        _multiply_weights(s, s.ratios)
        if latest.drift > MAX_DRIFT:  # fold the scales in, and sum all rows anew
            latest.drift, s.n_rows[0], s.histograms[:] = 0, len(s.rows), 0
            for row in range(len(s.rows)):
                s.rows[row] = row
            _multiply_weights(s, s.scales)
            s.scales[:] = s.changes[:] = 1
            _run(s, 0, True)
        if latest.round == 0:
            for bin in range(len(s.masses)):
                s.masses[bin] = s.histograms[OWN, bin].sum()
        _add_stump(s)

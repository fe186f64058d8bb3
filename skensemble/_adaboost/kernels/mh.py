"""AdaBoost.MH for three or more classes, with classes as lanes.

Each (row, class) pair has a weight. Each side of a stump votes for or against each
class, and the stump with the largest edge, right weight less wrong, is chosen.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd import team
from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import Vector, load, reduce_sum, splat, store, where
from ..._tree.kernels.nodes import numeric_rule, write_sides
from ..._tree.kernels.split import MISSING_RIGHT
from .stumps import MAX_DRIFT, Rounds, settle_sides, take_step, write_stump

WIDTH = 8
CHUNK = 1024
OTHER, OWN = 0, 1

_REGROUPINGS = 3


class MHState(NamedTuple):
    """The weights and their histograms. Arrays by class are padded to whole vectors."""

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
    sums: np.ndarray
    """Each shard's (left or right, class) sums of signed weights."""
    sides: np.ndarray
    deltas: np.ndarray


@helper
def _fill(
    s: MHState, bins: np.ndarray, first: int, stop: int, deltas: np.ndarray
) -> None:
    """Add the changes of the listed rows to the columns `first:stop`."""
    width, others, owns = s.scales.shape[1], s.histograms[OTHER], s.histograms[OWN]
    for start in range(0, s.n_rows[0], CHUNK):
        rows = s.rows[start : min(start + CHUNK, s.n_rows[0])]
        for i in range(len(rows)):
            for k in range(0, width, WIDTH):
                weight = load(s.other_weights, np.int64(rows[i]) * width + k, WIDTH)
                store(deltas, i * width + k, weight * load(s.changes, k, WIDTH))
            own = s.own_weights[rows[i]] * s.changes[OWN, s.codes[rows[i]]]
            deltas[CHUNK * width + i] = own
        for column in range(first, stop):
            for i in range(len(rows)):
                bin = s.bin_starts[column] + bins[column, rows[i]]
                owns[np.uint64(bin), s.codes[rows[i]]] += deltas[CHUNK * width + i]
                for k in range(0, width, WIDTH):
                    delta = load(deltas, i * width + k, WIDTH)
                    store(
                        others,
                        bin * width + k,
                        load(others, bin * width + k, WIDTH) + delta,
                    )


@inline
def _signed(s: MHState, bin: int, k: int) -> Vector:
    """Return a bin's weight for the classes from k on, less its weight against them."""
    width = s.scales.shape[1]
    own = load(s.histograms[OWN], bin * width + k, WIDTH) * load(
        s.scales, width + k, WIDTH
    )
    return own - load(s.histograms, bin * width + k, WIDTH) * load(s.scales, k, WIDTH)


@helper
def _sum_sides(s: MHState, column: int, sides: np.ndarray, sums: np.ndarray) -> float:
    """Total each side's signed weights, and return the edge."""
    first, width, edge = s.bin_starts[column], sums.shape[1], splat(0.0, WIDTH)
    for k in range(0, width, WIDTH):
        left = right = splat(0.0, WIDTH)
        for bin in range(s.bin_starts[column + 1] - first):
            value = _signed(s, first + bin, k)
            left, right = left + value * (1 - sides[bin]), right + value * sides[bin]
        store(sums, k, left)
        store(sums, width + k, right)
        edge += abs(left) + abs(right)
    return reduce_sum(edge)


@inline
def _move_left(s: MHState, bin: int, sums: np.ndarray, keep: bool) -> float:
    """Return the edge with one more bin on the left, and `keep` it there or not."""
    width, edge = sums.shape[1], splat(0.0, WIDTH)
    for k in range(0, width, WIDTH):
        value = _signed(s, bin, k)
        left, right = load(sums, k, WIDTH) + value, load(sums, width + k, WIDTH) - value
        if keep:
            store(sums, k, left)
            store(sums, width + k, right)
        edge += abs(left) + abs(right)
    return reduce_sum(edge)


@inline
def _prefers_right(s: MHState, bin: int, sums: np.ndarray) -> bool:
    """Tell whether the right side's votes suit a bin better than the left's."""
    width, benefit = sums.shape[1], splat(0.0, WIDTH)
    for k in range(0, width, WIDTH):
        value = _signed(s, bin, k)
        benefit += where(load(sums, width + k, WIDTH) > 0, value, -value)
        benefit -= where(load(sums, k, WIDTH) > 0, value, -value)
    return reduce_sum(benefit) > 0


@helper
def _search(
    s: MHState, column: int, categorical: bool, sides: np.ndarray, sums: np.ndarray
) -> float:
    """Put a column's best stump in `sides`, and return its edge.

    Levels start as the best one against the rest, and then move to the side whose
    votes suit them.
    """
    first, stop = s.bin_starts[column], s.bin_starts[column + 1]
    best, cut = -1.0, 0
    for skip in range(1 + (not categorical and s.histograms[OWN, first].any())):
        sides[:] = 1
        _sum_sides(s, column, sides, sums)
        for bin in range(skip, stop - first):
            edge = _move_left(s, first + bin, sums, not categorical)
            if edge > best * (1 + 1e-12):  # rounding must not decide a tie
                best, cut = edge, bin + skip * MISSING_RIGHT
    if not categorical:
        write_sides(numeric_rule(0, cut % MISSING_RIGHT, cut // MISSING_RIGHT), sides)
        return best
    sides[cut] = 0
    for _ in range(_REGROUPINGS):
        _sum_sides(s, column, sides, sums)
        for bin in range(stop - first):
            sides[bin] = _prefers_right(s, first + bin, sums)
    return _sum_sides(s, column, sides, sums)


@helper
def _apply_changes(s: MHState, ratios: np.ndarray) -> None:
    """Multiply the listed rows' stored weights."""
    width = s.scales.shape[1]
    for row in s.rows[: s.n_rows[0]]:
        s.own_weights[row] *= ratios[OWN, s.codes[row]]
        for k in range(0, width, WIDTH):
            at = np.int64(row) * width + k
            store(
                s.other_weights,
                at,
                load(s.other_weights, at, WIDTH) * load(ratios, k, WIDTH),
            )


@inline
def _add_stump(s: MHState, data: Any, rounds: Rounds, n_classes: int) -> None:
    """Add the best stump, and list the rows of its smaller side."""
    progress, sides, sums = rounds.progress[0], rounds.sides, s.sums[0]
    column = 0
    for other in range(len(s.edges)):
        column = other if s.edges[other] > s.edges[column] * (1 + 1e-12) else column
    progress.column, categorical = column, data.categorical[column]
    _search(s, column, categorical, sides, sums)
    mass = s.masses[s.bin_starts[column] : s.bin_starts[column + 1]]
    rule, left, right = settle_sides(column, categorical, mass, sides)
    edge = _sum_sides(s, column, sides, sums)
    weight, if_right, if_wrong = take_step(rounds, (1 - edge) / 2)
    if weight == 0:
        return
    start = write_stump(rounds, data, rule, (left, right), n_classes)
    small = int(right < left)
    for k in range(n_classes):
        for side in range(2):
            vote = weight if sums[side, k] > 0 else -weight
            rounds.forest.values[start + side * n_classes + k] = vote
        for kind in range(2):
            on_small = if_right if (sums[small, k] > 0) == kind else if_wrong
            on_large = if_right if (sums[1 - small, k] > 0) == kind else if_wrong
            s.scales[kind, k] *= on_large
            s.ratios[kind, k] = on_small / on_large
            s.changes[kind, k] = on_small / on_large - 1
    n, bins = 0, data.by_column[column]
    for row in range(len(s.codes)):
        s.rows[np.uint64(n)] = row
        n += sides[bins[row]] == small
    s.n_rows[0] = n


@inline
def _rebuild(s: MHState) -> None:
    """Fold the scales into the weights, and list every row for empty histograms."""
    s.n_rows[0] = len(s.codes)
    for row in range(len(s.codes)):
        s.rows[row] = row
    _apply_changes(s, s.scales)
    s.histograms[:] = 0
    s.scales[:] = s.changes[:] = s.ratios[:] = 1


@inline
def _plan(s: MHState, data: Any, rounds: Rounds, n_classes: int) -> bool:
    """Set the next job. Return False if there is none."""
    progress = rounds.progress[0]
    if progress.job:
        _apply_changes(s, s.ratios)
        if progress.drift > MAX_DRIFT:
            progress.drift = 0
            _rebuild(s)
            return True
        for bin in range(0 if progress.round else len(s.masses)):
            s.masses[bin] = s.histograms[OWN, bin].sum()
        _add_stump(s, data, rounds, n_classes)
    progress.job = not progress.finished and progress.round < progress.stop
    return progress.job > 0


@kernel
def boost(
    s: MHState,
    data: Any,
    rounds: Rounds,
    n_classes: int,
    flags: np.ndarray,
    thread: int,
) -> None:
    """As thread 0, add rounds up to `progress.stop`. As another thread, assist."""
    n_columns, n_shards = len(s.edges), len(s.sums)
    while (
        team.await_job(flags, thread) if thread else _plan(s, data, rounds, n_classes)
    ):
        shard = team.first_task(flags, thread, True)
        while shard >= 0:
            first, stop = (
                shard * n_columns // n_shards,
                (shard + 1) * n_columns // n_shards,
            )
            _fill(s, data.by_column, first, stop, s.deltas[shard])
            for column in range(first, stop):
                sides, sums = s.sides[shard], s.sums[shard]
                s.edges[column] = _search(
                    s, column, data.categorical[column], sides, sums
                )
            shard = team.next_task(flags, thread, True, shard)

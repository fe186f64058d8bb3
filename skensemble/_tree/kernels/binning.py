"""Choosing bin edges, and turning values into bins.

Bin 0 holds missing values. Any other value's bin is one more than the number of
edges below it.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import (
    LANES,
    bitmask,
    convert,
    iota,
    lane,
    load,
    minimum,
    reduce_sum,
    splat,
    store,
    where,
)

N_BINS = 256
TILE = 64
"""Rows that are binned together: one cache line of bins."""

_LARGEST = float(np.finfo(np.float64).max)
_GAP_SHARE = 1 / 8
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 2.0**-21, 2.0**-49
"""A few units in the last place of a float32 and of a float64."""
_SINGLE_REACH = 2.0**24
"""Beyond this float32 drops whole units, so timestamps and ids are never held in it."""
_NEGLIGIBLE = 2.0**-14
"""A share of a column's spread that is about a hundredth of a bin."""
_LEAST_RESIDUE, _MOST_RESIDUE, _CLEAR_OF_RESIDUE = 1e-20, 1e-11, 1e-4
"""What is left where numbers of everyday size cancel, as in sin(pi)."""


class Bins(NamedTuple):
    """How features map to bin columns.

    A constant feature has no column, and one with many categories has several.
    """

    feature: np.ndarray
    categorical: np.ndarray
    edge_starts: np.ndarray
    edges: np.ndarray


class SparseBins(NamedTuple):
    """Each column's entries, by rising row: the cells that are not in zero's bin."""

    starts: np.ndarray
    rows: np.ndarray
    bins: np.ndarray
    zero_bins: np.ndarray
    n_rows: int


class Binned(NamedTuple):
    """Training rows in both layouts: by column to part them, by row to sum them."""

    by_column: np.ndarray
    by_row: np.ndarray
    n_bins: np.ndarray
    categorical: np.ndarray
    doubts: np.ndarray
    """From 0 to 1, how much a column's levels look like noise. Padded."""
    entries: SparseBins | Any = None
    """Takes the place of both layouts, if the table is mostly zeros."""


@inline
def _merge_ties(values: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> int:
    """Move the distinct values to the front, total their weights, and count them."""
    last, total, previous, i = np.uint64(0), 0.0, values[0], 0
    while i < len(values):
        stop = min(i + LANES, len(values))
        if i and stop - i == LANES and not len(weights):
            run = load(values, i, LANES)
            same = bitmask(
                run == where(iota(LANES) > 0, load(values, i - 1, LANES), previous)
            )
            if same == 0:
                store(values, last + np.uint64(1), run)
                store(totals, last + np.uint64(1), splat(1.0, LANES))
                last, total, previous, i = (
                    last + np.uint64(LANES),
                    1.0,
                    lane(run, 15),
                    stop,
                )
                continue
            if same == (1 << LANES) - 1:
                total += LANES
                totals[last], i = total, stop
                continue
        for k in range(np.uint64(i), np.uint64(stop)):
            value = values[k]
            is_new = value != previous
            last += np.uint64(is_new)
            total = total * (not is_new) + (weights[k] if len(weights) else 1.0)
            values[last], totals[last], previous = value, total, value
        i = stop
    return int(last) + 1


@inline
def _clear_residue(values: np.ndarray, n: int) -> None:
    """Set to 0 the few distinct values that miss it, if all others are far away."""
    first, stop = 0, n
    while first < stop:  # bisect
        middle = (first + stop) // 2
        if values[middle] < -_MOST_RESIDUE:
            first = middle + 1
        else:
            stop = middle
    while stop < n and values[stop] <= _MOST_RESIDUE:
        stop += 1
    n_others = n - (stop - first)
    if (
        n_others >= 2
        and 2 <= stop - first <= 2 + n_others // 2
        and max(-values[first], values[stop - 1]) > _LEAST_RESIDUE
        and (first == 0 or values[first - 1] < -_CLEAR_OF_RESIDUE)
        and (stop == n or values[stop] > _CLEAR_OF_RESIDUE)
    ):
        for i in range(first, stop):
            values[i] = 0


@helper
def _rounding_error(value: float, negligible: float) -> float:
    """Return how far above a value another may lie and be the same number."""
    size = abs(value)
    if size < _SINGLE_REACH:
        error = max(min(size * _SINGLE_ROUNDING, negligible), size * _DOUBLE_ROUNDING)
    else:
        error = min(size * _DOUBLE_ROUNDING, negligible)
    return min(error, 0.5)  # whole numbers are exact


@kernel
def merge_rounded(values: np.ndarray, totals: np.ndarray, n: int) -> int:
    """Merge those of `n` sorted, distinct values that differ by rounding only.

    A cut between sin(pi/4) and sin(3 pi/4) would hold only as long as they are
    computed and stored the same way. The least value of each run moves to the front,
    with the run's total. Returns the number of runs.
    """
    _clear_residue(values, n)
    # Between the quartiles, so that a code such as -9999 does not widen it.
    spread = np.float64(values[n - 1 - n // 4]) - values[n // 4]
    negligible = spread * _NEGLIGIBLE if spread < np.inf else 0.0
    count, least = np.uint64(0), np.nan
    for i in range(np.uint64(n)):
        value = np.float64(values[i])
        is_near = value - least <= abs(least) * _SINGLE_ROUNDING  # few are
        if is_near and value - least <= _rounding_error(least, negligible):
            totals[count - np.uint64(1)] += totals[i]
        else:
            values[count], totals[count] = values[i], totals[i]
            least, count = value, count + np.uint64(1)
    return int(count)


@helper
def _size_of_a_cut(sizes: np.ndarray, n: int, n_cuts: float) -> float:
    """Find the size that earns one cut, when none can earn more than one."""
    store(sizes, n, splat(0.0, LANES))
    limit, n_capped = np.inf, -1.0
    while True:
        rest = capped = splat(0.0, LANES)
        for i in range(0, n, LANES):
            size = load(sizes, i, LANES)
            rest += where(size < limit, size, 0.0)
            capped += convert(size >= limit, np.float64)
        if not n_capped < reduce_sum(capped) < n_cuts or reduce_sum(rest) == 0:
            return limit
        n_capped = reduce_sum(capped)
        limit = reduce_sum(rest) / (n_cuts - n_capped)


@inline
def _between(low: float, high: float) -> float:
    """Return the midpoint, or the nearest threshold that still parts the two."""
    middle = min(max(low, -_LARGEST) / 2 + high / 2, _LARGEST)
    if low == -np.inf:
        middle = -_LARGEST
    return middle if low <= middle < high else low


@kernel
def find_edges(
    values: np.ndarray, weights: np.ndarray, scratch: np.ndarray, edges: np.ndarray
) -> int:
    """Place up to `len(edges)` edges among sorted values, and return how many.

    Each place between two distinct values earns a part of a cut for its
    neighbours' weight and another for its width. So cuts follow the quantiles,
    a heavy tie takes one bin only, and a large gap is always cut. `weights` may
    be empty; `values` is overwritten.
    """
    masses, gaps = scratch[0], scratch[1]
    n = merge_rounded(values, masses, _merge_ties(values, weights, masses)) - 1
    if n <= len(edges):
        for i in range(n):
            edges[i] = _between(values[i], values[i + 1])
        return n
    for i in range(n):
        masses[i] += masses[i + 1]
        gaps[i] = min(np.float64(values[i + 1]) - values[i], 1e290)  # so sums fit
    for_gaps = np.ceil(_GAP_SHARE * len(edges)) if len(edges) > 1 else 0.0
    per_gap = 1 / _size_of_a_cut(gaps, n, for_gaps)
    per_mass = 1 / _size_of_a_cut(masses, n, len(edges) - for_gaps)
    n_edges, earned = 0, 0.5
    for first in range(0, n, LANES):
        parts = minimum(load(masses, first, LANES) * per_mass, 1.0)
        parts = minimum(parts + load(gaps, first, LANES) * per_gap, 1.0)
        if earned + reduce_sum(parts) < 1:
            earned += reduce_sum(parts)
            continue
        for i in range(first, min(first + LANES, n)):
            earned += lane(parts, i - first)
            if earned >= 1 and n_edges < len(edges):
                edges[n_edges] = _between(values[i], values[i + 1])
                n_edges += 1
                earned -= 1
    return n_edges


@inline
def bin_of(value: float, bins: Bins, column: int) -> int:
    """Return one value's bin in a column."""
    if value != value:
        return 0
    first = low = bins.edge_starts[column]
    n = bins.edge_starts[column + 1] - first
    while n > 1:
        half = n >> 1
        low += half * (bins.edges[np.uint64(low + half - 1)] < value)
        n -= half
    return 1 + low - first + (n > 0 and bins.edges[low] < value)


@kernel
def bin_sparse(
    data: np.ndarray,
    columns: np.ndarray,
    indptr: np.ndarray,
    bins: Bins,
    out: np.ndarray,
    start: int,
) -> None:
    """Bin CSR rows into `out[:, start:]`. `columns` is each entry's, or -1."""
    n_rows = len(indptr) - 1
    for column in range(len(bins.feature)):
        out[column, start : start + n_rows] = bin_of(0.0, bins, column)
    for row in range(n_rows):
        for k in range(indptr[row], indptr[row + 1]):
            column = columns[k]
            if column >= 0:
                out[column, start + row] = bin_of(data[k], bins, column)


@kernel
def transpose(by_column: np.ndarray, by_row: np.ndarray, start: int, stop: int) -> None:
    """Copy rows `start:stop` of column-major bins to row-major bins."""
    for first in range(start, stop, TILE):
        for column in range(np.uint64(by_row.shape[1])):
            for row in range(np.uint64(first), np.uint64(min(first + TILE, stop))):
                by_row[row, column] = by_column[column, row]

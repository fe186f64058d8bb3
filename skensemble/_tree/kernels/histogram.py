"""Histograms of up to 16 columns at a time, one column a lane.

A histogram is int32, laid out (bin, lane, channel). Sums are fixed-point, so they
are exact in any order, and a child's histogram is its parent's less its sibling's.
A narrow cell is (hessian, gradient), and its hessian serves as the count too. A wide
cell is (hessian, gradient, count, unused). Either is updated by one addition of
int64: only the gradient can be negative, and it is a high half, so nothing carries.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    convert,
    interleave,
    lane,
    load,
    prefetch,
    reinterpret,
    splat,
    store,
)

NARROW, WIDE = 2, 4
FULL_SCALE = 2.0**30
"""What a channel's absolute values add up to. The rest is room for rounding."""

AHEAD = 64  # rows that take about as long as a read from memory


class Cell(NamedTuple):
    """The sums of some rows."""

    gradient: int
    hessian: int
    rows: int


class Group(Record):
    """Adjacent columns that share a histogram, and where it starts."""

    first_column: int
    n_lanes: int
    n_bins: int
    offset: int
    categorical: int
    sparse: int


@inline
def add_cell(cells: np.ndarray, at: int, cell: Vector, width: int) -> None:
    """Add a cell, given as int64, to the one at an index."""
    total = reinterpret(load(cells, at, width), np.int64) + cell
    store(cells, at, reinterpret(total, np.int32))


def for_each_width(loop: Callable[..., None]) -> Any:
    """Compile `loop(..., width)` twice. To Numba, a default value is a constant."""
    narrow, wide = (
        inline(FunctionType(loop.__code__, loop.__globals__, argdefs=(width,)))
        for width in (NARROW, WIDE)
    )

    def choose(*args: Any) -> None:
        narrow(*args[:-1]) if args[-1] == NARROW else wide(*args[:-1])

    choose.__qualname__ = loop.__qualname__
    return helper(choose)


@inline
def _add_row(width: int, cells: np.ndarray, bins: Vector, cell: Vector, n: int) -> None:
    words = reinterpret(bins, np.int64)
    for k in range(LANES):
        if k == n:
            break
        bin = lane(words, k >> 3) >> 8 * (k & 7) & 255
        add_cell(cells, (bin * LANES + k) * width, cell, width)


@for_each_width
def add_rows(
    histogram: np.ndarray,
    by_row: np.ndarray,
    group: Group,
    rows: np.ndarray,
    n_rows: int,
    stats: np.ndarray,
    width: int,
) -> None:
    """Add each row's cell of `stats` to the bins of a group's columns.

    `rows` must have `AHEAD` entries, of any value, after its first `n_rows`.
    """
    cells, first, n_lanes = histogram[group.offset :], group.first_column, group.n_lanes
    for i in range(n_rows):
        ahead = np.int64(rows[np.uint64(i + AHEAD)])
        prefetch(by_row, ahead * by_row.shape[1] + first)
        prefetch(by_row, ahead * by_row.shape[1] + first + LANES - 1)
        prefetch(stats, ahead * width)
        row = np.int64(rows[i])
        cell = reinterpret(load(stats, row * width, width), np.int64)
        bins = load(by_row, row * by_row.shape[1] + first, LANES)
        if n_lanes == LANES:  # a copy with no tests in it
            _add_row(width, cells, bins, cell, LANES)
        else:
            _add_row(width, cells, bins, cell, n_lanes)


@for_each_width
def add_chosen(
    cells: np.ndarray,
    by_row: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    planes: np.ndarray,
    plane_size: int,
    width: int,
) -> None:
    """Add the i-th cell of `stats` to the i-th row's bins in any 16 columns.

    Row i goes to the histogram at `planes[i] * plane_size`.
    """
    last = len(rows) - 1
    for i in range(len(rows)):
        ahead = np.int64(rows[np.uint64(min(i + AHEAD, last))])
        prefetch(by_row, ahead * by_row.shape[1] + columns[0])
        bins, plane = by_row[rows[i]], planes[i] * plane_size
        cell = reinterpret(load(stats, i * width, width), np.int64)
        for k in range(LANES):
            if k == len(columns):
                break
            bin = np.int64(bins[np.uint64(columns[k])])
            add_cell(cells, plane + (bin * LANES + k) * width, cell, width)


@inline
def sum_planes(cells: np.ndarray, n_planes: int, size: int) -> None:
    """Set the first histogram to the sum of the `n_planes` that follow it."""
    for at in range(0, size, 2 * LANES):
        total = load(cells, size + at, 32)
        for plane in range(2, n_planes + 1):
            total += load(cells, plane * size + at, 32)
        store(cells, at, total)


@inline
def write_cells(
    stats: np.ndarray, row: int, sums: tuple[Vector, Vector, Vector], width: int
) -> None:
    """Write the cells of 16 rows from their gradients, hessians and counts."""
    gradient, hessian, count = sums
    if width == NARROW:
        store(stats, NARROW * row, interleave(hessian, gradient))
    else:
        pairs = reinterpret(interleave(hessian, gradient), np.int64)
        cells = interleave(pairs, convert(count, np.int64))
        store(stats, WIDE * row, reinterpret(cells, np.int32))


@inline
def clear(cells: np.ndarray, size: int) -> None:
    """Set the first `size` numbers to zero."""
    for at in range(0, size, 2 * LANES):
        store(cells, at, splat(np.int32(0), 32))


@inline
def _in_use(group: Group, width: int) -> range:
    """Step through a group's histogram, in vectors; over the upper lanes if unused."""
    span = LANES * width
    step = span if 2 * group.n_lanes <= LANES else span // 2
    return range(group.offset, group.offset + group.n_bins * span, step)


@for_each_width
def clear_group(histogram: np.ndarray, group: Group, width: int) -> None:
    """Set a group's histogram to zero."""
    for at in _in_use(group, width):
        for k in range(0, width * LANES // 2, LANES):
            store(histogram, at + k, splat(np.int32(0), LANES))


@for_each_width
def accumulate(
    cells: np.ndarray, other: np.ndarray, group: Group, sign: int, width: int
) -> None:
    """Add (1) or subtract (-1) a group's histogram in `other`."""
    for first in _in_use(group, width):
        for k in range(0, width * LANES // 2, LANES):
            own, more = load(cells, first + k, LANES), load(other, first + k, LANES)
            store(cells, first + k, own + more if sign > 0 else own - more)


@inline
def read_cell(cells: np.ndarray, bin: int, column: int, width: int) -> Cell:
    """Return one column's sums in one bin."""
    at = np.uint64((bin * LANES + column) * width)
    gradient, rows = cells[at + np.uint64(1)], cells[at + np.uint64(width - 2)]
    return Cell(np.int64(gradient), np.int64(cells[at]), np.int64(rows))

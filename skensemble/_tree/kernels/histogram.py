"""Histograms of up to 16 columns at a time, one column a lane.

A histogram is int32, laid out (bin, lane, channel). Sums are fixed-point, so they
are exact in any order, and a child's histogram is its parent's less its sibling's.
A narrow cell is (hessian, gradient), and its hessian serves as the count too. A wide
cell is (hessian, gradient, count, unused). Either is updated by one addition of
int64: only the gradient can be negative, and it is a high half, so nothing carries.
"""

import numpy as np

from ..._simd.jit import helper, inline, record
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

GROUP = record("first_column n_lanes n_bins offset categorical sparse")
"""Adjacent columns that share a histogram, and where it starts."""

AHEAD = 64  # rows that take about as long as a read from memory


@inline
def add_cell(cells: np.ndarray, at: int, cell: Vector, width: int) -> None:
    """Add a cell, given as int64, to the one at an index."""
    total = reinterpret(load(cells, at, width), np.int64) + cell
    store(cells, at, reinterpret(total, np.int32))


@inline
def _add_rows(
    cells: np.ndarray,
    by_row: np.ndarray,
    first_column: int,
    n_lanes: int,
    rows: np.ndarray,
    n_rows: int,
    stats: np.ndarray,
    width: int,
) -> None:
    stride = by_row.shape[1]
    for i in range(n_rows):
        ahead = np.int64(rows[np.uint64(i + AHEAD)])
        prefetch(by_row, ahead * stride + first_column)
        prefetch(by_row, ahead * stride + first_column + LANES - 1)
        prefetch(stats, ahead * width)
        row = np.int64(rows[i])
        cell = reinterpret(load(stats, row * width, width), np.int64)
        words = reinterpret(load(by_row, row * stride + first_column, LANES), np.int64)
        for k in range(LANES):
            if k == n_lanes:
                break
            bin = lane(words, k >> 3) >> 8 * (k & 7) & 255
            add_cell(cells, (bin * LANES + k) * width, cell, width)


@helper
def add_rows(
    cells: np.ndarray,
    by_row: np.ndarray,
    first_column: int,
    n_lanes: int,
    rows: np.ndarray,
    n_rows: int,
    stats: np.ndarray,
    width: int,
) -> None:
    """Add each row's cell of `stats` to the bins of `n_lanes` adjacent columns.

    `rows` must have `AHEAD` entries, of any value, after its first `n_rows`.
    """
    # Each call compiles to a loop of its own, with its constants folded in.
    if width == NARROW and n_lanes == LANES:
        _add_rows(cells, by_row, first_column, LANES, rows, n_rows, stats, NARROW)
    elif width == NARROW:
        _add_rows(cells, by_row, first_column, n_lanes, rows, n_rows, stats, NARROW)
    elif n_lanes == LANES:
        _add_rows(cells, by_row, first_column, LANES, rows, n_rows, stats, WIDE)
    else:
        _add_rows(cells, by_row, first_column, n_lanes, rows, n_rows, stats, WIDE)


@inline
def _add_chosen(
    cells: np.ndarray,
    by_row: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    planes: np.ndarray,
    plane_size: int,
    width: int,
) -> None:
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


@helper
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
    if width == NARROW:
        _add_chosen(cells, by_row, columns, rows, stats, planes, plane_size, NARROW)
    else:
        _add_chosen(cells, by_row, columns, rows, stats, planes, plane_size, WIDE)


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
def accumulate(cells: np.ndarray, other: np.ndarray, size: int, sign: int) -> None:
    """Add (1) or subtract (-1) another histogram."""
    for at in range(0, size, LANES):
        store(cells, at, load(cells, at, LANES) + load(other, at, LANES) * sign)


@inline
def read_cell(
    cells: np.ndarray, bin: int, column: int, width: int
) -> tuple[np.int64, np.int64, np.int64]:
    """Return one cell's gradient, hessian and count."""
    at = np.uint64((bin * LANES + column) * width)
    return (
        np.int64(cells[at + np.uint64(1)]),
        np.int64(cells[at]),
        np.int64(cells[at + np.uint64(width - 2)]),
    )

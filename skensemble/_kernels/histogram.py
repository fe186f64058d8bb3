"""Histograms of up to 16 columns at a time, one column a lane.

A histogram is int32, laid out (bin, lane, channel). Sums are fixed-point, so they
are exact in any order, and a child's histogram is its parent's less its sibling's.
A narrow cell is (gradient, hessian), and its hessian serves as the count too. A wide
cell is (gradient, hessian, count, unused). One vector addition updates a cell.
"""

import numpy as np

from .jit import helper, inline
from .vector import LANES, load, prefetch, splat, store

NARROW, WIDE = 2, 4
FULL_SCALE = 2.0**30
"""What a channel's absolute values add up to. The rest is room for rounding."""

_AHEAD = 24


@inline
def _add_rows(
    cells: np.ndarray,
    by_row: np.ndarray,
    first_column: int,
    n_lanes: int,
    rows: np.ndarray,
    stats: np.ndarray,
    width: int,
) -> None:
    stride = by_row.shape[1]
    last = len(rows) - 1
    for i in range(len(rows)):
        ahead = np.int64(rows[np.uint64(min(i + _AHEAD, last))])
        prefetch(by_row, ahead * stride + first_column + n_lanes - 1)
        prefetch(stats, ahead * width)
        row = np.int64(rows[i])
        cell = load(stats, row * width, width)
        bins = by_row[np.uint64(row)]
        for lane in range(LANES):
            if lane == n_lanes:
                break
            bin = np.int64(bins[np.uint64(first_column + lane)])
            at = (bin * LANES + lane) * width
            store(cells, at, load(cells, at, width) + cell)


@helper
def add_rows(
    cells: np.ndarray,
    by_row: np.ndarray,
    first_column: int,
    n_lanes: int,
    rows: np.ndarray,
    stats: np.ndarray,
    width: int,
) -> None:
    """Add each row's cell of `stats` to the bins of `n_lanes` adjacent columns."""
    # Each call compiles to a loop for its own constant width.
    if width == NARROW:
        _add_rows(cells, by_row, first_column, n_lanes, rows, stats, NARROW)
    else:
        _add_rows(cells, by_row, first_column, n_lanes, rows, stats, WIDE)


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
    cells: np.ndarray, bin: int, lane: int, width: int
) -> tuple[np.int64, np.int64, np.int64]:
    """Return one cell's gradient, hessian and count."""
    at = np.uint64((bin * LANES + lane) * width)
    return (
        np.int64(cells[at]),
        np.int64(cells[at + np.uint64(1)]),
        np.int64(cells[at + np.uint64(width >> 1)]),
    )

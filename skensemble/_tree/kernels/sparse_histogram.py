"""Histograms of columns in which most rows share one bin.

Only the other rows are added. The common bin gets what is left of the node's sums.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline, kernel
from ..._simd.vector import LANES, bitmask, iota, lane, load, lowest_bit, reinterpret
from .histogram import add_cell, for_each_width


class RareCells(NamedTuple):
    """For each row, its cells in the sparse groups, but for those of common bins."""

    common_bins: np.ndarray
    starts: np.ndarray
    cells: np.ndarray


@kernel
def list_rare_cells(
    by_row: np.ndarray, groups: np.ndarray, width: int, rare: RareCells
) -> None:
    """Fill `rare.starts`, and `rare.cells` unless it is empty."""
    n = 0
    for row in range(len(rare.starts) - 1):
        for group in groups:
            bins = load(by_row, row * by_row.shape[1] + group.first_column, LANES)
            common = load(rare.common_bins, group.first_column, LANES)
            lanes = bitmask((bins != common) & (iota(LANES) < group.n_lanes))
            while lanes:
                k = lowest_bit(lanes)
                if len(rare.cells):
                    rare.cells[n] = group.offset + (lane(bins, k) * LANES + k) * width
                n += 1
                lanes &= lanes - np.uint64(1)
        rare.starts[row + 1] = n


@for_each_width
def add_rare(
    cells: np.ndarray, rare: RareCells, rows: np.ndarray, stats: np.ndarray, width: int
) -> None:
    """Add rows to the sparse groups' histograms."""
    for row in rows:
        cell = reinterpret(load(stats, np.int64(row) * width, width), np.int64)
        for k in range(rare.starts[row], rare.starts[row + np.uint32(1)]):
            add_cell(cells, rare.cells[k], cell, width)


@inline
def fill_common_bins(
    cells: np.ndarray,
    n_bins: int,
    common_bins: np.ndarray,
    sums: tuple[int, int, int, int],
    width: int,
) -> None:
    """Complete one group's histogram. `sums` is the node's cell."""
    span = LANES * width
    for first in range(0, span, LANES):
        total = load(cells, first, LANES)
        for bin in range(1, n_bins):
            total += load(cells, bin * span + first, LANES)
        for k in range(min(LANES, len(common_bins) * width - first)):
            column, channel = (first + k) >> (width >> 1), k & (width - 1)
            rest = sums[channel] - lane(total, k)
            cells[common_bins[column] * span + first + k] = rest

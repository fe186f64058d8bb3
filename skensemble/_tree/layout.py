"""How the columns' histograms are laid out, and which are filled sparsely."""

from typing import NamedTuple

import numpy as np

from .._simd.arrays import blocks
from .._simd.vector import LANES
from .kernels.binning import Binned
from .kernels.histogram import Group
from .kernels.sparse_histogram import RareCells, list_rare_cells

_SAMPLE = 256
# In updates of a dense cell:
_COST_OF_A_RARE_CELL = 2.0
_COST_OF_A_SPARSE_ROW = 14.0


class Layout(NamedTuple):
    """Groups of columns, with the size of all their histograms in int32."""

    groups: np.ndarray
    size: int
    width: int
    rare: RareCells


def group_columns(data: Binned, width: int) -> tuple[np.ndarray, int]:
    """Cut the columns into groups of one kind. Also return their histograms' size."""
    kinds = np.split(np.arange(len(data.n_bins)), [np.sum(~data.categorical)])
    groups, size = [], 0
    for categorical, kind in enumerate(kinds):
        for part in blocks(len(kind), LANES):
            n_bins = int(data.n_bins[kind[part]].max())
            groups.append(
                (kind[part][0], len(kind[part]), n_bins, size, categorical, 0)
            )
            size += n_bins * LANES * width
    return np.array(groups, Group.dtype), size


def lay_out(data: Binned, width: int) -> Layout:
    """Group the columns, and make those groups sparse where that saves time."""
    groups, size = group_columns(data, width)
    n_rows = len(data.by_row) - LANES
    sample = data.by_row[: min(n_rows, _SAMPLE)]  # rows are in random order
    # Where most rows share a bin, it is the median.
    common = np.sort(sample, axis=0, kind="stable")[len(sample) // 2]
    savings = 1 - _COST_OF_A_RARE_CELL * np.mean(sample != common, axis=0)
    savings = np.maximum(np.add.reduceat(savings, groups["first_column"]), 0)
    rare = RareCells(
        np.pad(common, (0, LANES)), np.zeros(0, np.uint64), np.zeros(0, np.uint32)
    )
    if savings.sum() > _COST_OF_A_SPARSE_ROW and size < 2**32:
        groups["sparse"] = savings > 0
        rare = rare._replace(starts=np.zeros(n_rows + 1, np.uint64))
        list_rare_cells(data.by_row, groups[savings > 0], width, rare)
        rare = rare._replace(cells=np.empty(rare.starts[-1], np.uint32))
        list_rare_cells(data.by_row, groups[savings > 0], width, rare)
    return Layout(groups, size, width, rare)

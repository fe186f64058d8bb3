"""How the columns' histograms are laid out, and which are filled sparsely."""

from typing import NamedTuple

import numpy as np

from .._simd.vector import LANES
from .bundling import COST_OF_A_GROUP, NO_BUNDLES, bundle, make_groups
from .kernels.binning import Binned
from .kernels.bundles import FEW_BINS, Bundles
from .kernels.histogram import WIDE, Group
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
    bundles: Bundles = NO_BUNDLES


def group_columns(data: Binned, width: int) -> tuple[np.ndarray, int]:
    """Cut the columns into groups of one kind. Also return their histograms' size."""
    return make_groups(data.n_bins, int(np.sum(~data.categorical)), width)


def lay_out(data: Binned, width: int, is_whole: bool) -> Layout:
    """Group the columns, and sum them sparsely or in bundles where that saves time.

    `is_whole` says that each tree takes all groups, as bundles need.
    """
    if data.entries is not None:  # the booster lays out strips instead
        rare = RareCells(*(np.zeros(0, t) for t in (np.uint8, np.uint64, np.uint32)))
        return Layout(Group.array(0), 0, WIDE, rare)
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
    if not is_whole or size >= 2**32:
        return Layout(groups, size, width, rare)
    cost = np.sum((groups["n_lanes"] + COST_OF_A_GROUP)[groups["sparse"] == 0])
    if len(rare.starts):
        cost += _COST_OF_A_SPARSE_ROW + _COST_OF_A_RARE_CELL * len(rare.cells) / n_rows
    by_rest = (groups["sparse"] > 0) | (groups["n_bins"] <= FEW_BINS)
    left_out = np.where(by_rest.repeat(groups["n_lanes"]), common.astype(int), -1)
    return Layout(
        groups, size, width, rare, bundle(data, groups, left_out, width, cost)
    )

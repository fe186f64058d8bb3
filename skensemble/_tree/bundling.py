"""Which columns share a histogram, and which a byte: see `kernels/bundles.py`."""

from typing import NamedTuple

import numpy as np

from .._simd.arrays import aligned_zeros, blocks
from .._simd.vector import LANES
from .kernels.binning import N_BINS, Binned, transpose
from .kernels.bundles import Bundles, combine
from .kernels.histogram import Group

NO_BUNDLES = Bundles(
    2**62, np.zeros((0, 0), np.uint8), Group.array(0), np.zeros((0, 2), np.uint32)
)

_ROWS_A_CODE = 64
_MIN_ROWS = 1024
COST_OF_A_GROUP = 2.0  # for each row, in updates of a cell


def make_groups(
    n_bins: np.ndarray, n_numeric: int, width: int
) -> tuple[np.ndarray, int]:
    """Cut columns into groups of one kind. Also return their histograms' size."""
    groups, size = [], 0
    for categorical, kind in enumerate(np.split(np.arange(len(n_bins)), [n_numeric])):
        for part in blocks(len(kind), LANES):
            most = int(n_bins[kind[part]].max())
            groups.append((kind[part][0], len(kind[part]), most, size, categorical, 0))
            size += most * LANES * width
    return np.array(groups, Group.dtype), size


class _Bundle(NamedTuple):
    columns: list[int]
    codes: np.ndarray
    bins: np.ndarray
    """(code, column): the bins that a code stands for."""


def _pack(data: Binned, n_rows: int) -> list[_Bundle]:
    """Put each column in the first bundle that surely has room, or else in the last.

    The last is tried because one-hot columns, which exclude each other, are neighbours.
    """
    bundles: list[_Bundle] = []
    numbers = np.full(N_BINS * N_BINS, -1, np.int16)
    pairs = np.empty(min(n_rows // _ROWS_A_CODE, N_BINS), np.uint16)
    for column, n_bins in enumerate(data.n_bins.tolist()):
        bins, codes = data.by_column[column, :n_rows], np.empty(n_rows, np.uint8)
        recent = range(max(len(bundles) - LANES, 0), len(bundles))
        roomy = (k for k in recent if len(bundles[k].bins) * (n_bins - 1) <= len(pairs))
        k = next(roomy, len(bundles) - 1)
        if bundles and (n := combine(bundles[k].codes, bins, numbers, pairs, codes)):
            meaning = np.column_stack(
                [bundles[k].bins[pairs[:n] >> 8], pairs[:n] & 255]
            ).astype(int)
            bundles[k] = _Bundle([*bundles[k].columns, column], codes, meaning)
        else:
            bundles.append(_Bundle([column], bins, np.arange(n_bins)[:, None]))
    return bundles


def bundle(
    data: Binned, groups: np.ndarray, common: np.ndarray, width: int, row_cost: float
) -> Bundles:
    """Bundle the columns, if that beats the `row_cost` in updates of a cell.

    `common` has each column's bin that its group completes by subtraction, or -1.
    """
    n_rows = len(data.by_row) - LANES
    if n_rows < _MIN_ROWS or np.mean(data.n_bins <= 32) < 0.25:
        return NO_BUNDLES
    bundles = sorted(_pack(data, n_rows), key=lambda each: -len(each.bins))
    sizes = np.array([len(each.bins) for each in bundles])
    joint_groups, size = make_groups(sizes, len(sizes), width)
    own, joint = _first_cells(groups, width), _first_cells(joint_groups, width)
    spreads = []
    for first, (columns, _, bins) in zip(joint, bundles, strict=True):
        code, k = np.nonzero(bins != common[columns])
        steps = LANES * width * np.column_stack([code, bins[code, k]])
        spreads.append(
            steps + np.column_stack([np.full(len(k), first), own[columns][k]])
        )
    cells = np.concatenate(spreads)
    saved = row_cost - len(bundles) - COST_OF_A_GROUP * len(joint_groups)
    least_rows = (2 * len(cells) + size / LANES) / max(saved, 1e-9)
    if saved < 0.15 * row_cost or least_rows > n_rows / 8 or size >= 2**32:
        return NO_BUNDLES
    by_row = aligned_zeros((n_rows + LANES, len(bundles)), np.uint8)
    transpose(np.array([each.codes for each in bundles]), by_row, 0, n_rows)
    # In the joint histogram's order, updates of one cell are far apart.
    cells = cells[np.argsort(cells[:, 0], kind="stable")].astype(np.uint32)
    return Bundles(int(least_rows), by_row, joint_groups, cells)


def _first_cells(groups: np.ndarray, width: int) -> np.ndarray:
    """Return where each column's bin 0 lies in the histograms."""
    return np.concatenate(
        [g["offset"] + np.arange(g["n_lanes"]) * width for g in groups]
    )

"""The memory for real AdaBoost, as fields of its kernel's state."""

from typing import Any

import numpy as np

from .._simd.arrays import aligned_zeros, blocks, round_up
from .._simd.vector import LANES
from .._tree.kernels.binning import N_BINS, TILE, Binned
from .._tree.kernels.histogram import AHEAD, NARROW, Group
from .._tree.kernels.tails import column_of_key
from .._tree.sparse import find_tails, tail_starts
from .kernels.real_state import ALL_ROWS, BLOCK, Histograms, Proposal, Tips


def row_fields(
    codes: np.ndarray, weight: np.ndarray, prior: np.ndarray
) -> dict[str, Any]:
    """Return the arrays by row, with the `prior` as every row's scores."""
    n_rows, n_padded = len(codes), round_up(len(codes), TILE)
    # An odd number of cache lines keeps the outputs in different cache sets.
    scores, residuals = aligned_zeros((2, len(prior), n_padded + LANES), np.float32)
    masses, classes = (aligned_zeros(n_padded, t) for t in (np.float32, np.int32))
    sides = aligned_zeros((LANES, n_padded), np.uint8)
    scores[:], sides[ALL_ROWS] = prior[:, None], 1
    masses[:n_rows], classes[:n_rows] = weight, codes
    return {
        "n_rows": n_rows,
        "codes": classes,
        "masses": masses,
        "scores": scores,
        "residuals": residuals,
        "sides": sides,
    }


def column_fields(data: Binned) -> dict[str, Any]:
    """Return the arrays by column."""
    n_columns, bin_starts = len(data.n_bins), np.append(0, np.cumsum(data.n_bins))
    bin_masses = np.zeros(bin_starts[-1])
    bin_masses[bin_starts[:-1]] = -1
    return {
        "proposals": Proposal.array(n_columns),
        "ranks": np.zeros((n_columns * data.categorical.any(), N_BINS), np.uint8),
        "bin_starts": bin_starts,
        "bin_masses": bin_masses,
    }


def thread_fields(data: Binned, n_outputs: int, n_threads: int) -> list[dict[str, Any]]:
    """Return the buffers that each thread searches in."""
    make = _histograms if data.entries is None else _tips
    return make(data, n_outputs, n_threads)


def _groups(data: Binned, n_threads: int) -> np.ndarray:
    """Cut the columns into groups, narrowed until the threads get equally many."""
    n_bins, is_set = data.n_bins.tolist(), data.categorical.tolist()
    n_groups = round_up(-(-len(n_bins) // LANES), n_threads)
    width = LANES if n_threads == 1 else -(-len(n_bins) // n_groups)
    groups = [
        (part.start, len(n_bins[part]), max(n_bins[part]), 0, sum(is_set[part]), 0)
        for part in blocks(len(n_bins), width)
    ]
    return np.array(groups, Group.dtype)


def _histograms(data: Binned, n_outputs: int, n_threads: int) -> list[dict[str, Any]]:
    """Return each thread's buffers for a dense table."""
    groups, size = _groups(data, n_threads), (data.n_bins.max() | 1) * LANES * NARROW
    rows = np.arange(BLOCK + AHEAD, dtype=np.uint32)
    buffers = (
        Histograms(
            groups=groups,
            rows=rows,
            stats=aligned_zeros(BLOCK * NARROW, np.int32),
            cells=aligned_zeros((n_outputs, int(size)), np.int32),
            units=np.zeros(n_outputs, np.float32),
            keys=np.zeros(N_BINS, np.int32),
            moved=np.zeros(N_BINS, np.int64),
        )
        for _ in range(n_threads)
    )
    return [{"histograms": own, "tips": None} for own in buffers]


def _tips(data: Binned, n_outputs: int, n_threads: int) -> list[dict[str, Any]]:
    """Return each thread's buffers for a table that is mostly zeros."""
    tails, n_columns = find_tails(data, data.entries.n_rows), len(data.n_bins)
    starts = tail_starts(tails)
    columns = column_of_key(tails.keys[starts[:-1]])
    first_tails = columns.searchsorted(np.arange(n_columns + 1))
    shares = np.arange(n_threads) * starts[-1] // n_threads
    bounds = np.append(starts[first_tails].searchsorted(shares), n_columns)
    buffers = (
        Tips(
            tails,
            starts,
            first_tails,
            bounds,
            np.zeros(N_BINS + 1, np.int64),
            *aligned_zeros((3, N_BINS), np.float32),
        )
        for _ in range(n_threads)
    )
    return [{"histograms": None, "tips": own} for own in buffers]

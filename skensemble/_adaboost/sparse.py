"""The memory for AdaBoost on a table that is mostly zeros."""

import numpy as np

from .._simd.arrays import aligned_zeros, round_up
from .._simd.team import make_flags
from .._simd.vector import LANES
from .._tree.kernels.binning import N_BINS, Binned
from .._tree.kernels.tails import Tails
from .._tree.sparse import find_tails, tail_starts
from .kernels.sparse import WIDTH, Choice, ClassUnits, SparseAdaState
from .kernels.stumps import Rounds


def _longest_first(tails: Tails) -> tuple[Tails, np.ndarray]:
    """Order tails by length, so that the CPU foresees where each ends. Add starts."""
    old_starts = tail_starts(tails)
    order = np.argsort(-np.diff(old_starts), kind="stable")
    lengths = np.diff(old_starts)[order]
    starts = np.append(0, np.cumsum(lengths))
    entries = (old_starts[order] - starts[:-1]).repeat(lengths)
    entries += np.arange(len(entries))
    return tails._replace(keys=tails.keys[entries], rows=tails.rows[entries]), starts


def sparse_state(
    data: Binned,
    codes: np.ndarray,
    weight: np.ndarray,
    n_outputs: int,
    rounds: Rounds,
    n_shards: int,
) -> SparseAdaState:
    """Return the state that all threads share. `weight` sums to 1."""
    n_rows, n_padded = len(codes), round_up(len(codes), LANES)
    weights, units = aligned_zeros((n_outputs, n_padded), np.float64), None
    if n_outputs == 1:
        weights[0, :n_rows] = np.where(codes, weight, -weight)
    else:  # half of a row's weight is on its own class, and half on all the others
        weights[:, :n_rows] = -weight / (2 * n_outputs - 2)
        weights[codes, np.arange(n_rows)] = weight / 2
        width = round_up(n_outputs, WIDTH)
        units = ClassUnits(
            aligned_zeros((width // WIDTH, n_padded, WIDTH), np.int32),
            aligned_zeros(width, np.int32),
            aligned_zeros((n_shards, round_up(width, 2 * LANES)), np.int32),
        )
    tails, starts = _longest_first(find_tails(data, n_rows))
    return SparseAdaState(
        data=data,
        tails=tails,
        starts=starts,
        rounds=rounds,
        masses=weight,
        weights=weights,
        pairs=aligned_zeros(2 * n_padded, np.float64),
        units=units,
        bins=np.zeros(n_padded, np.uint8),
        by_bin=np.empty(N_BINS),
        sums=np.empty((2, n_outputs)),
        flags=make_flags(n_shards),
        bounds=starts.searchsorted(np.arange(n_shards + 1) * starts[-1] // n_shards),
        choices=Choice.array(n_shards),
    )

"""Sorting scores, and the AUC with each row's influence.

An interval for an ensemble needs 31 of these, so on many rows they are its cost.
"""

import numpy as np

from .._simd.arrays import read_only
from .._simd.jit import kernel

_MAGNITUDE = 2**63 - 1


def sort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the values, and whether each then exceeds the one before.

    Sorting is several times as fast as `argsort`, so each value carries its row's
    number in its lowest bits. The few that this puts out of order are mended.
    """
    values, mask = read_only(values, np.float64), 2 ** len(values).bit_length() - 1
    order, rises = np.empty(len(values), np.int64), np.ones(len(values), bool)
    _pack(values.view(np.int64), mask, order)
    order.sort()
    if not _unpack(values, mask, order, rises):
        order = np.argsort(values)
        rises[1:] = values[order[1:]] != values[order[:-1]]
    return order, rises


@kernel
def _pack(bits: np.ndarray, mask: int, keys: np.ndarray) -> None:
    """Write integers that sort as the floats with these bits do."""
    for row in range(len(bits)):
        key = bits[row] if bits[row] >= 0 else -(bits[row] & _MAGNITUDE)
        keys[row] = key & ~mask | row


@kernel
def _unpack(values: np.ndarray, mask: int, keys: np.ndarray, rises: np.ndarray) -> bool:
    """Turn sorted keys into rows, in the exact order. Give up if that takes long."""
    start, moves_left = 0, 4 * len(keys)
    while start < len(keys):
        stop = start + 1
        while stop < len(keys) and keys[stop] | mask == keys[start] | mask:
            stop += 1
        keys[start] &= mask
        for place in range(start + 1, stop):  # an insertion sort of the close values
            row, hole = keys[place] & mask, place
            while hole > start and values[keys[hole - 1]] > values[row]:
                keys[hole] = keys[hole - 1]
                hole -= 1
            keys[hole] = row
            moves_left -= place - hole
            if moves_left < 0:
                return False
        for place in range(start + 1, stop):
            rises[place] = values[keys[place]] != values[keys[place - 1]]
        start = stop
    return True


def number_ranks(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from the lowest."""
    order, rises = sort(values)
    numbers = np.empty(len(values), np.intp)
    numbers[order] = np.cumsum(rises) - 1
    return numbers


def auc(
    values: np.ndarray, truth: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the AUC, and DeLong's placement values as each row's influence."""
    influence, truth = np.empty(len(values)), truth.astype(bool)
    return _place(*sort(values), truth, read_only(weight), influence), influence


@kernel
def _place(
    order: np.ndarray,
    rises: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
    influence: np.ndarray,
) -> float:
    """Return the AUC, and write each row's influence."""
    # Where weights are equal, reading the first spares a cache miss for each row.
    stride = 0
    for row in range(len(weight)):
        stride |= weight[row] != weight[0]
    negatives = positives = won = 0.0
    start = 0
    while start < len(order):
        stop, tied_negatives, tied_positives = start, 0.0, 0.0
        while stop == start or (stop < len(order) and not rises[stop]):
            row = order[stop]
            own = weight[row * stride] / weight[0]  # equal weights add up exactly
            tied_positives += own * truth[row]
            tied_negatives += own * (not truth[row])
            stop += 1
        negatives_below = negatives + tied_negatives / 2
        positives_below = positives + tied_positives / 2
        for row in order[start:stop]:
            influence[row] = negatives_below if truth[row] else positives_below
        won += tied_positives * negatives_below
        negatives += tied_negatives
        positives += tied_positives
        start = stop
    score = min(won / (positives * negatives), 1.0)
    scale = 1 / (positives * negatives * weight[0])
    for row in range(len(order)):
        if truth[row]:
            influence[row] = (influence[row] - score * negatives) * scale
        else:
            influence[row] = ((1 - score) * positives - influence[row]) * scale
    return score

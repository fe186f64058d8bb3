"""The split search for a handful of rows: compare all pairs, with columns as lanes.

Most nodes of a deep tree are this small. They need no histogram.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import Record, inline
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    fma,
    load,
    maximum,
    minimum,
    reinterpret,
    short_loop,
    splat,
    store,
    where,
)
from ..._tree.kernels.nodes import midway_rule
from ..._tree.kernels.split import MISSING_RIGHT

MAX_ROWS = 16

_NOT_LAST = np.array([np.nan, 0], np.float32)
_SCALE = 2.0**20  # keeps the squares of small differences within float32


class RowStats(Record):
    """One row's part in a node's sums."""

    weight: np.float32
    gradient: np.float32
    """Its weight if there are classes, else its weighted target."""
    class_total: np.float32
    """The gradients' sum in the last row of a class or a regression; else NaN."""
    pivot: np.float32
    """What levels are sorted by."""


class Pairs(NamedTuple):
    """A node's rows."""

    bins: np.ndarray
    keys: np.ndarray
    """What the rows are sorted by: their bins, or their levels' means."""
    stats: np.ndarray


@inline
def write_stats(
    weight: np.ndarray, target: np.ndarray, n: int, pivot: float, stats: np.ndarray
) -> tuple[float, float]:
    """Describe the rows. `pivot` is the class that sorts levels, or -1 in regression.

    Return the sum of the classes' squared totals, and the impurity that a gain of 1 is.
    """
    total = squares = np.float32(0)
    for i in range(n):
        short_loop()
        if pivot < 0:
            gradient = share = np.float32(weight[i] * (target[i] - target[0]) * _SCALE)
        else:
            gradient, share = weight[i], weight[i] * np.float32(target[i] == pivot)
        total += gradient
        is_last = (i == n - 1) | ((pivot >= 0) & (target[i] != target[i + 1]))
        row = stats[i]
        row.weight, row.gradient, row.pivot = weight[i], gradient, share
        row.class_total = _NOT_LAST[np.uint8(is_last)] + total
        squares += total * total * np.float32(is_last)
        total *= np.float32(not is_last)
    return np.float64(squares), _SCALE**-2 if pivot < 0 else 1.0


@inline
def _write_keys(
    pairs: Pairs, n: int, is_set: Vector, missing: float
) -> tuple[Vector, Vector]:
    """Return each lane's lowest and highest key."""
    zero = splat(np.float32(0), LANES)
    lowest, highest = zero + np.inf, zero - np.inf
    for i in range(n):
        short_loop()
        own = load(pairs.bins, i * LANES, LANES)
        key = where(own == 0, missing, convert(own, np.float32))
        if bitmask(is_set):
            total = weight = zero
            for j in range(n):
                short_loop()
                same = load(pairs.bins, j * LANES, LANES) == own
                total = where(same, total + pairs.stats[j].pivot, total)
                weight = where(same, weight + pairs.stats[j].weight, weight)
            # The bin takes the lowest bits, so that two levels never tie.
            bits = reinterpret(total / weight + 1e-30, np.int32) & ~255
            mean = reinterpret(bits | convert(own, np.int32), np.float32)
            key = where(is_set, mean, key)
        store(pairs.keys, i * LANES, key)
        lowest, highest = minimum(lowest, key), maximum(highest, key)
    return lowest, highest


@inline
def _score(pairs: Pairs, n: int, threshold: Vector, whole: float) -> Vector:
    """Rate the cut that sends the keys up to `threshold` left.

    Each side scores its classes' squared sums over its weight. That is the decrease
    in Gini impurity or squared error, but for the node's own score.
    """
    weight = left = left_squares = right_squares = zero = splat(np.float32(0), LANES)
    for j in range(n):
        short_loop()
        row, is_left = pairs.stats[j], load(pairs.keys, j * LANES, LANES) <= threshold
        weight = where(is_left, weight + row.weight, weight)
        left = where(is_left, left + row.gradient, left)
        if not np.isnan(row.class_total):
            right = row.class_total - left
            left_squares = fma(left, left, left_squares)
            right_squares, left = fma(right, right, right_squares), zero
    return left_squares / weight + right_squares / maximum(whole - weight, whole * 1e-7)


@inline
def best_cuts(
    pairs: Pairs, n: int, in_use: Vector, is_set: Vector, whole: float
) -> tuple[Vector, Vector]:
    """Return each column's best score, or -1, and the row that is last on the left.

    Each row's key is tried as the threshold, with missing values below all keys and
    then, if there are any, above. `whole` is the node's weight.
    """
    best, cuts = splat(np.float32(-1), LANES), splat(np.int32(0), LANES)
    for missing_right in range(2):
        lowest, highest = _write_keys(pairs, n, is_set, np.float32(missing_right * 256))
        for i in range(n):
            threshold = load(pairs.keys, i * LANES, LANES)
            score = _score(pairs, n, threshold, whole)
            better = (score > best) & (threshold < highest) & in_use
            best = where(better, score, best)
            cuts = where(better, i + missing_right * MISSING_RIGHT, cuts)
        if not bitmask((lowest == 0) & in_use & ~is_set):  # no value is missing
            break
    return best, cuts


@inline
def adopt(
    pairs: Pairs,
    n: int,
    column: int,
    categorical: bool,
    lane: int,
    cut: int,
    sides: np.ndarray,
) -> int:
    """Turn a cut into a rule; for categories, into `sides` and -1."""
    bins, last, missing_right = pairs.bins, cut % MISSING_RIGHT, cut // MISSING_RIGHT
    low, high, balance, has_missing = np.int64(bins[last, lane]), 256, 0.0, False
    for i in range(n):
        short_loop()
        bin = np.int64(bins[i, lane])
        right = (bin > low) | ((bin == 0) & (missing_right > 0))
        if categorical:
            right = pairs.keys[i, lane] > pairs.keys[last, lane]
        high = min(high, bin + 256 * (bin <= low))
        balance += pairs.stats[i].weight * (2 * right - 1)
        has_missing |= bin == 0
    larger = int(balance >= 0)
    if not categorical:
        return midway_rule(
            column, low, high & 255, missing_right if has_missing else larger
        )
    for first in range(0, 256, 64):
        store(sides, first, splat(np.uint8(larger), 64))
    for i in range(n):
        short_loop()
        sides[bins[i, lane]] = pairs.keys[i, lane] > pairs.keys[last, lane]
    return -1

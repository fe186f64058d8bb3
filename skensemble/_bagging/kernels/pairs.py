"""The split search for a handful of rows: compare all pairs, with columns as lanes.

Most nodes of a deep tree are this small. They need no histogram.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import inline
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
WEIGHT, GRADIENT, RUN_TOTAL, PIVOT = range(4)

_NOT_LAST = np.array([np.nan, 0], np.float32)
_SCALE = 2.0**20  # keeps the squares of small differences within float32


class Pairs(NamedTuple):
    """A node's rows."""

    bins: np.ndarray
    keys: np.ndarray
    """What the rows are sorted by: their bins, or their levels' means."""
    stats: np.ndarray
    """(row, what). RUN_TOTAL is NaN except in the last row of a class or the node."""


@inline
def write_stats(
    weight: np.ndarray, target: np.ndarray, n: int, pivot: float, stats: np.ndarray
) -> tuple[float, float]:
    """Describe the rows. `pivot` is the class that sorts levels, or -1 in regression.

    Return the sum of the runs' squared totals, and the impurity that a gain of 1 is.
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
        stats[i, WEIGHT], stats[i, GRADIENT], stats[i, PIVOT] = (
            weight[i],
            gradient,
            share,
        )
        stats[i, RUN_TOTAL] = _NOT_LAST[np.uint8(is_last)] + total
        squares += total * total * np.float32(is_last)
        total *= np.float32(not is_last)
    return np.float64(squares), _SCALE**-2 if pivot < 0 else 1.0


@inline
def _write_keys(pairs: Pairs, n: int, is_set: Vector, missing: float) -> Any:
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
                total = where(same, total + pairs.stats[j, PIVOT], total)
                weight = where(same, weight + pairs.stats[j, WEIGHT], weight)
            # The bin takes the lowest bits, so that two levels never tie.
            bits = reinterpret(total / weight + 1e-30, np.int32) & ~255 | convert(
                own, np.int32
            )
            key = where(is_set, reinterpret(bits, np.float32), key)
        store(pairs.keys, i * LANES, key)
        lowest, highest = minimum(lowest, key), maximum(highest, key)
    return lowest, highest


@inline
def best_cuts(
    pairs: Pairs, n: int, in_use: Vector, is_set: Vector, whole: float
) -> Any:
    """Return each lane's best score, or -1, and the row that is last on the left.

    A score is the gain plus the node's own score. `whole` is the node's weight.
    """
    stats, zero = pairs.stats, splat(np.float32(0), LANES)
    best, cuts = zero - 1, splat(np.int32(0), LANES)
    for side in range(2):
        lowest, highest = _write_keys(pairs, n, is_set, np.float32(side * 256))
        for i in range(n):
            own = load(pairs.keys, i * LANES, LANES)
            weight = gradient = on_left = on_right = zero
            for j in range(n):
                short_loop()
                key = load(pairs.keys, j * LANES, LANES)
                weight = where(key <= own, weight + stats[j, WEIGHT], weight)
                gradient = where(key <= own, gradient + stats[j, GRADIENT], gradient)
                if stats[j, RUN_TOTAL] == stats[j, RUN_TOTAL]:
                    rest = stats[j, RUN_TOTAL] - gradient
                    on_left, on_right = (
                        fma(gradient, gradient, on_left),
                        fma(rest, rest, on_right),
                    )
                    gradient = zero
            score = on_left / weight + on_right / maximum(whole - weight, whole * 1e-7)
            better = (score > best) & (own < highest) & in_use
            best, cuts = (
                where(better, score, best),
                where(better, i + side * MISSING_RIGHT, cuts),
            )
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
    sides: Any,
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
        balance += pairs.stats[i, WEIGHT] * (2 * right - 1)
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

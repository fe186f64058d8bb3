"""Several targets in one deep tree.

A cut is rated by its decrease in squared error, summed over up to eight mixes of the
targets, each in units of its spread. Mix k adds up targets k, k + 8, ..., with signs
that each node draws anew (a count sketch). So the sum is exact for up to eight
targets, and right on average for more, at the cost of eight. In a small node, where
that noise would often pick the wrong column, each column's best cut is rated again.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.hashing import random_bits, to_unit
from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    convert,
    fma,
    iota,
    lane,
    load,
    reduce_max,
    reduce_sum,
    rint,
    short_loop,
    splat,
    store,
    where,
)
from ..._tree.kernels.histogram import FULL_SCALE, NARROW
from ..._tree.kernels.split import MISSING_RIGHT

MIXES = 8
MAX_RATED_AGAIN = 256  # rows


class Targets(NamedTuple):
    """The rows' targets, padded to whole vectors. With one target all is empty."""

    n: int
    """How many there are, or 0 for one."""
    values: np.ndarray
    """(row, target)"""
    factors: np.ndarray
    """One over each target's spread."""
    # This thread's own
    signed: np.ndarray
    """The factors with the node's signs. `quantize_mixes` leaves its scale in them."""
    mixed: np.ndarray
    """(the node's row, mix)"""
    stats: np.ndarray
    """For each mix, the cells of the node's rows. Their hessians stay 0."""
    by_row: np.ndarray
    """Their gradients again, (the node's row, mix)."""
    excess: np.ndarray
    """(target, lane)"""


@inline
def draw_signs(targets: Targets, key: np.uint64) -> None:
    """Choose a node's mixes."""
    for k in range(0, len(targets.factors), MIXES):
        bits = np.int32(random_bits(~key, -1 - k) & np.uint64(255))
        flip = splat(bits, MIXES) >> iota(MIXES) & 1 > 0
        factors = load(targets.factors, k, MIXES)
        store(targets.signed, k, where(flip, -factors, factors))


@inline
def mixes_of(targets: Targets, values: np.ndarray) -> Vector:
    """Mix one row's targets, or a sum of rows."""
    total = splat(0.0, MIXES)
    for k in range(0, len(values), MIXES):
        total = fma(load(values, k, MIXES), load(targets.signed, k, MIXES), total)
    return total


@helper
def quantize_mixes(
    targets: Targets,
    rows: np.ndarray,
    weight: np.ndarray,
    fixed_weight: int,
    key: np.uint64,
    totals: np.ndarray,
) -> tuple[float, float, int]:
    """Write the cells of a node whose weight's cells sum to `fixed_weight`.

    Return the scale of a mix against a weight, the mixes' summed variance, and a mix
    to sort levels by, drawn in proportion to its variance. `totals` gets their sums.
    """
    draw_signs(targets, key)
    origin = mixes_of(targets, targets.values[rows[0]])
    first, second, whole = splat(0.0, MIXES), splat(0.0, MIXES), 0.0
    for i, row in enumerate(rows):
        deviation = mixes_of(targets, targets.values[row]) - origin
        store(targets.mixed, i * MIXES, deviation)
        first += deviation * np.float64(weight[i])
        second += deviation * deviation * np.float64(weight[i])
        whole += weight[i]
    mean = first / whole
    variance = abs(second / whole - mean * mean) + 1e-9 * second / whole
    scale = FULL_SCALE / whole / np.sqrt(max(reduce_max(variance), 1e-24))
    sums = splat(np.int32(0), MIXES)
    for i in range(len(rows)):
        deviation = load(targets.mixed, i * MIXES, MIXES) - mean
        gradients = convert(rint(deviation * (weight[i] * scale)), np.int32)
        sums += gradients
        store(targets.by_row, i * MIXES, gradients)
        for k in range(MIXES):
            if k < len(targets.stats):
                targets.stats[k, np.uint64(NARROW * i + 1)] = lane(gradients, k)
    scale *= whole / fixed_weight
    for k in range(targets.n):
        targets.signed[k] *= scale
    luck, pivot = to_unit(key) * reduce_sum(variance), 0
    for k in range(len(targets.stats)):
        totals[k] = lane(sums, k)
        pivot = k if luck > 0 else pivot
        luck -= lane(variance, k)
    return scale, reduce_sum(variance), pivot


@inline
def add_mixes(
    targets: Targets, cells: np.ndarray, size: int, ranks: np.ndarray, n_lanes: int
) -> None:
    """Fill all mixes' histograms, `size` apart, in one pass over a few rows."""
    n_mixes = len(targets.stats)
    for i in range(len(ranks)):
        gradients = load(targets.by_row, i * MIXES, MIXES)
        for column in range(n_lanes):
            short_loop()
            at = (np.int64(ranks[i, column]) * LANES + column) * NARROW + 1
            for k in range(MIXES):
                if k == n_mixes:
                    break
                cells[np.uint64(at + k * size)] += lane(gradients, k)


@inline
def _goes_left(bins: np.ndarray, i: int, cuts: Vector) -> Vector:
    own = convert(load(bins, i * LANES, LANES), np.int32)
    return where(own == 0, MISSING_RIGHT - 1 - cuts, (cuts & 255) - own) >= 0


@helper
def rate_on_all(
    targets: Targets,
    rows: np.ndarray,
    cells: np.ndarray,
    bins: np.ndarray,
    cuts: Vector,
) -> Vector:
    """Rate one numeric cut of each lane of `bins`, as the search does on the mixes.

    `cells` hold the rows' weights.
    """
    left = right = zero = splat(np.float32(0), LANES)
    for i in range(len(rows)):
        weight, is_left = np.float32(cells[NARROW * i + 1]), _goes_left(bins, i, cuts)
        left, right = (
            where(is_left, left + weight, left),
            where(is_left, right, right + weight),
        )
    excess, origin = targets.excess, targets.values[rows[0]]
    excess[:] = 0
    left_share, right_share = left / (left + right), right / (left + right)
    for i in range(1, len(rows)):
        # These add up to 0, so any origin serves as the mean.
        part = where(_goes_left(bins, i, cuts), right_share, -left_share)
        part, values = part * np.float32(cells[NARROW * i + 1]), targets.values[rows[i]]
        for k in range(np.uint64(targets.n)):
            deviation = np.float32((values[k] - origin[k]) * targets.signed[k])
            store(excess[k], 0, fma(part, deviation, load(excess[k], 0, LANES)))
    total, factor = zero, 1.0 / (left * right)
    for k in range(targets.n):
        own = load(excess[k], 0, LANES)
        total = fma(own, own * factor, total)
    return total


@helper
def write_means(
    targets: Targets, rows: np.ndarray, weight: np.ndarray, means: np.ndarray
) -> None:
    """Write a leaf's values, in whole vectors. Equal targets give exactly theirs."""
    for k in range(0, len(targets.factors), MIXES):
        origin = load(targets.values[rows[0]], k, MIXES)
        excess, whole = splat(0.0, MIXES), 0.0
        for i, row in enumerate(rows):
            deviation = load(targets.values[row], k, MIXES) - origin
            excess += deviation * np.float64(weight[i])
            whole += weight[i]
        store(means, k, origin + excess / whole)

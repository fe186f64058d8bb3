"""Rating the listed cuts, with cuts as lanes.

A channel's *excess* is by how much the tip's sum exceeds its share of the node's. Every
gain is written in it, so that no two large impurities are subtracted. Gini impurity is
the squared error of the classes' indicators, and entropy their half Poisson deviance.
"""

import numpy as np

from ...._simd.jit import helper, inline
from ...._simd.pointers import if_none
from ...._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    fma,
    gather,
    iota,
    lane,
    load,
    lowest_bit,
    maximum,
    reduce_max,
    short_loop,
    splat,
    where,
)
from ...._simd.vector_math import log
from ...._tree.kernels.split import LAST_RESORT
from ...._tree.kernels.tails import COLUMN_SHIFT, STEP, UPPER
from .medians import rate_by_medians
from .state import POISSON, SIZE, SQUARES, SUMS, WEIGHT, Bud, GeneralGrower

_ROUNDING = 1e-12  # a smaller share of a sum may be what subtraction left of nothing


@inline
def _deviance(excess: Vector) -> Vector:
    """Return (1 + u) log(1 + u) − u, for a sum that is 1 + u times the expected."""
    u = convert(excess, np.float32)
    ratio = maximum(u + 1.0, 1e-30)
    series = fma(u, fma(u, fma(u, fma(u, 1 / 30, -1 / 20), 1 / 12), -1 / 6), 0.5)
    near, far = series * u * u, fma(ratio, log(ratio), 1.0 - ratio)
    return convert(where(abs(u) < 0.1, near, far), np.float64)


@inline
def _rate_by_sums(
    g: GeneralGrower, first: int, tip: Vector, rest: Vector
) -> tuple[Vector, Vector, Vector]:
    """Return the gains, or less than 0, and the first target's value on both sides."""
    tips, totals, criterion = g.cuts.tips, g.totals, g.rules.criterion
    gains, per_tip, per_rest = splat(0.0, LANES), 1.0 / tip, 1.0 / rest
    for k in range(SUMS, g.survey.n_channels):
        short_loop()
        sums, mean = load(tips[k], first, LANES), totals[k] / totals[WEIGHT]
        excess = sums - tip * mean
        if criterion == SQUARES:
            gains += excess * excess * (per_tip + per_rest)
        elif mean > 0:
            excess *= 1 / mean
            of_tip, of_rest = _deviance(excess * per_tip), _deviance(-excess * per_rest)
            gains += (tip * of_tip + rest * of_rest) * mean
            if criterion == POISSON:  # a prediction of 0 would rule out any count
                are_positive = (sums > 0) & (sums < totals[k] * (1 - _ROUNDING))
                gains = where(are_positive, gains, -np.inf)
    sums, origin = load(tips[SUMS], first, LANES), g.survey.origin
    return gains, sums * per_tip + origin, (totals[SUMS] - sums) * per_rest + origin


@inline
def _break_ties(gains: Vector, columns: Vector, salt: int) -> Vector:
    """Raise the gains by up to a billionth, at random for each column."""
    bits = (columns + 1) * salt
    luck = (bits ^ (bits >> 15)) * 0x2C1B3C6D & 0x7FFFFFFF
    return gains * fma(convert(luck, np.float64), 2.0**-61, 1.0)


@inline
def _signs(g: GeneralGrower, keys: Vector) -> Vector:
    """Return each cut's constraint. One that parts the missing values has none."""
    return where(keys & STEP > 0, gather(g.rules.signs, keys >> COLUMN_SHIFT), 0.0)


@inline
def least_weight(g: GeneralGrower) -> float:
    """Return the least weight of a leaf. The root's was rounded to a float32."""
    return g.rules.min_weight * g.tree.weights[0] * (1 - 2.0**-23)


@helper
def rate_cuts(g: GeneralGrower, own: Bud, penalty: float) -> None:
    """Rate the listed cuts, less a penalty. Keep the best in `own`, and drop all."""
    cuts, n_cuts, whole = g.cuts, g.survey.n_cuts, g.totals[WEIGHT]
    lightest, least_size = least_weight(g), g.limits.min_rows
    rate = if_none(g.medians, _rate_by_sums, rate_by_medians)
    for first in range(0, n_cuts, LANES):
        keys, signs = load(cuts.keys, first, LANES), splat(0.0, LANES)
        tip = load(cuts.tips[WEIGHT], first, LANES)
        size = load(cuts.tips[SIZE], first, LANES)
        rest = maximum(whole - tip, whole * _ROUNDING)
        gains, of_tip, of_rest = rate(g, first, tip, rest)
        is_valid = (iota(LANES) < n_cuts - first) & (gains >= 0)
        is_valid &= (size >= least_size) & (size <= g.totals[SIZE] - least_size)
        is_valid &= (tip >= lightest) & (rest >= lightest)
        gains = maximum(gains - penalty, gains * LAST_RESORT)
        gains = _break_ties(gains, keys >> COLUMN_SHIFT, g.survey.salt)
        gains = where(is_valid, gains, -1.0)
        if len(g.rules.signs):
            signs = _signs(g, keys)
            rise = where(keys & UPPER > 0, of_tip - of_rest, of_rest - of_tip)
            is_valid = (of_tip >= own.lower) & (of_tip <= own.upper)
            is_valid &= (of_rest >= own.lower) & (of_rest <= own.upper)
            gains = where((is_valid & (rise * signs >= 0)) | (signs == 0), gains, -1.0)
        if bitmask(gains > own.gain):
            own.gain = reduce_max(gains)
            best = lowest_bit(bitmask(gains == own.gain))
            own.key, own.next_key = lane(keys, best), cuts.next_keys[first + best]
            own.tip_weight, own.sign = lane(tip, best), lane(signs, best)
            own.middle = (lane(of_tip, best) + lane(of_rest, best)) / 2
    g.survey.n_cuts = 0

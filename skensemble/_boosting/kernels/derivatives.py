"""The losses of gradient boosting, 16 rows at a time.

A loss turns scores and targets into each row's loss, residual (the negative
gradient) and hessian. To add one, write that function and give it a number here.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    convert,
    load,
    maximum,
    reduce_sum,
    splat,
    store,
    where,
)
from ..._simd.vector_math import exp, log, log1p

SQUARED, BINOMIAL, MULTINOMIAL = range(3)

TRAIN_LOSS, HELD_LOSS = 0, 1
"""A block's sums: these two, then for each output the three that follow."""
ABSOLUTE_RESIDUAL, SQUARED_RESIDUAL, HESSIAN = 2, 3, 4
SUMS_PER_OUTPUT = 3


class Rows(NamedTuple):
    """What a booster knows of each row. Padding rows have no weight."""

    target: np.ndarray
    weight: np.ndarray
    held_weight: np.ndarray
    """The weight in validation, where `weight` is that in training."""
    scores: np.ndarray
    residuals: np.ndarray
    hessians: np.ndarray


@inline
def _squared(score: Vector, target: Vector) -> Any:
    residual = convert(target - score, np.float32)
    return residual * residual, residual, splat(np.float32(1), LANES)


@inline
def _binomial(score: Vector, target: Vector) -> Any:
    logit, positive = convert(score, np.float32), target > 0
    # The less likely class's probability keeps its digits; 1 - p would not.
    odds = exp(-abs(logit))
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    is_wrong = (logit > 0) ^ positive
    miss = where(is_wrong, likely, unlikely)
    loss = log1p(odds) + where(is_wrong, abs(logit), 0.0)
    return loss, where(positive, miss, -miss), likely * unlikely


@inline
def _softmax(rows: Rows, i: int) -> Any:
    """Leave each class's exponential in `residuals`. Return the loss and 1 / total."""
    n, target = rows.scores.shape[1], load(rows.target, i, LANES)
    top = own = load(rows.scores, i, LANES)
    for k in range(1, len(rows.scores)):
        score = load(rows.scores, k * n + i, LANES)
        top, own = maximum(top, score), where(target == k, score, own)
    total = splat(np.float32(0), LANES)
    for k in range(len(rows.scores)):
        # Clipped so that products stay clear of subnormal numbers, which are slow.
        logit = convert(load(rows.scores, k * n + i, LANES) - top, np.float32)
        power = exp(maximum(logit, -40.0))
        store(rows.residuals, k * n + i, power)
        total += power
    return log(total) + convert(top - own, np.float32), 1.0 / total


@helper
def evaluate(
    loss: int, rows: Rows, start: int, stop: int, lanes: np.ndarray, sums: np.ndarray
) -> None:
    """Write the weighted residuals and hessians of a block of rows, and its sums."""
    n = rows.scores.shape[1]
    for at in range(0, len(sums) * LANES, LANES):
        store(lanes, at, splat(np.float32(0), LANES))
    for i in range(start, stop, LANES):
        target, weight = load(rows.target, i, LANES), load(rows.weight, i, LANES)
        if loss == SQUARED:
            value, residual, hessian = _squared(load(rows.scores, i, LANES), target)
        elif loss == BINOMIAL:
            value, residual, hessian = _binomial(load(rows.scores, i, LANES), target)
        else:
            value, normalizer = _softmax(rows, i)
        _add(lanes, TRAIN_LOSS, value * weight)
        _add(lanes, HELD_LOSS, value * load(rows.held_weight, i, LANES))
        for k in range(len(rows.scores)):
            if loss == MULTINOMIAL:
                p = load(rows.residuals, k * n + i, LANES) * normalizer
                residual, hessian = where(target == k, 1.0 - p, -p), p * (1.0 - p)
            store(rows.residuals, k * n + i, residual * weight)
            store(rows.hessians, k * n + i, hessian * weight)
            own = k * SUMS_PER_OUTPUT
            _add(lanes, own + ABSOLUTE_RESIDUAL, abs(residual) * weight)
            _add(lanes, own + SQUARED_RESIDUAL, residual * residual * weight)
            _add(lanes, own + HESSIAN, hessian * weight)
    for k in range(len(sums)):
        sums[k] = reduce_sum(convert(load(lanes, k * LANES, LANES), np.float64))


@inline
def _add(lanes: np.ndarray, which: int, values: Vector) -> None:
    store(lanes, which * LANES, load(lanes, which * LANES, LANES) + values)

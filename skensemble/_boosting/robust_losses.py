"""Losses that grow in step with the error, so that outliers count for little."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._simd.jit import inline, kernel
from .._simd.vector import LANES, Vector, convert, load, maximum, minimum, splat, where
from .kernels.derivatives import Leaves, Rows, put_derivatives, put_loss
from .kernels.quantiles import error_of, fit_quantiles, select
from .losses import Loss, TargetUnits

QUANTILE, SOFTNESS, REACH = range(3)
"""The `parameters`. Errors within the softness get a part of the full gradient."""

_SOFTNESS = 0.7  # of the target's typical distance from its median
_TAIL_ROWS = 3  # a leaf's rows beyond its quantile
_REACH = 4.0
"""A leaf's step is at most this multiple of the score. Otherwise, one small leaf that
is mostly outliers would spoil the model. A real group is reached in a few rounds."""
_MANY_TIES = 0.05
_HUBER_SAMPLE = 512


@inline
def _pinball(error: Vector, quantile: float) -> Vector:
    return maximum(error * quantile, error * (quantile - 1))


@dataclass
class Quantile(Loss, name="quantile"):
    """The pinball loss, which is least at a quantile of the target."""

    quantile: float
    unit_hessian, is_newton = True, False

    def __post_init__(self) -> None:
        if self.quantile is None:
            raise ValueError('loss="quantile" needs a quantile, such as quantile=0.9.')

    def least_leaf(self, is_random: bool) -> float:
        return is_random * _TAIL_ROWS / min(self.quantile, 1 - self.quantile)

    def units(self, target: np.ndarray) -> TargetUnits:
        center = float(np.median(target))
        distances = np.abs(target - center)
        scale = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        return TargetUnits(center, scale, center, scale, of_loss=scale)

    def parameters(self, rows: Rows, is_random: bool) -> np.ndarray:
        # With many targets on the score itself, all signs would agree for ever.
        is_tied = np.average(rows.target == rows.scores[0], weights=rows.weight)
        softness = _SOFTNESS * (is_random or is_tied > _MANY_TIES)
        return np.array([self.quantile, softness, _REACH if is_random else np.inf])

    def left_out(self, target: np.ndarray) -> np.ndarray:
        return np.maximum(target * self.quantile, target * (self.quantile - 1))

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        order = np.argsort(target[weight > 0])
        ends = np.cumsum(weight[weight > 0][order], dtype=np.float64)
        position = self.quantile * max(ends[-1] - 1, 0)
        ranks = np.searchsorted(ends[:-1], [position // 1, position // 1 + 1], "right")
        low, high = target[weight > 0][order[ranks]]
        return [low + position % 1 * (high - low)]

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        quantile, softness = rows.parameters[QUANTILE], rows.parameters[SOFTNESS]
        ones = splat(np.float32(1), LANES)
        for i in range(start, stop, LANES):
            target = load(rows.target, i, LANES)
            error = target - load(rows.scores, i, LANES)
            loss = _pinball(error, quantile) - _pinball(target, quantile)
            put_loss(rows, i, convert(loss, np.float32), sums)
            pull = where(error >= 0, ones * quantile, quantile - 1)
            if softness:
                share = convert(abs(error), np.float32) * (1 / softness)
                pull *= minimum(share, 1.0)
            put_derivatives(rows, 0, i, pull, ones, sums)

    @staticmethod
    @kernel
    def fit_leaves(rows: Rows, leaves: Leaves, n_values: int) -> None:
        quantile, reach = rows.parameters[QUANTILE], rows.parameters[REACH]
        fit_quantiles(rows, leaves, n_values, quantile, reach)


@dataclass
class AbsoluteError(Quantile, name="absolute_error"):
    """Twice the pinball loss of the median."""

    quantile: float = field(default=0.5, init=False)

    def units(self, target: np.ndarray) -> TargetUnits:
        units = super().units(target)
        return units._replace(of_loss=2 * units.of_loss)


@dataclass
class Huber(AbsoluteError, name="huber"):
    """Squared error up to twice the median error, and absolute error beyond.

    On normal noise that is Huber's 1.345 standard deviations. It shrinks with each
    round, so what is reported, and decides when to stop, is the absolute error.
    """

    def parameters(self, rows: Rows, is_random: bool) -> np.ndarray:
        return np.array([self.quantile, 2.0, _REACH])  # the median error starts at 1

    @staticmethod
    @kernel
    def fit_leaves(rows: Rows, leaves: Leaves, n_values: int) -> None:
        """Take Friedman's step: the median, plus the mean clipped distance from it."""
        fit_quantiles(rows, leaves, n_values, 0.5, rows.parameters[REACH])
        delta, n = rows.parameters[SOFTNESS], 0
        leaves.residuals[:n_values] = leaves.curvatures[:n_values] = 0
        for row in range(np.uint64(len(rows.target))):
            leaf = leaves.of_row[row]
            distance = error_of(rows, row) - leaves.values[leaf]
            distance = min(max(distance, -delta), delta)
            leaves.residuals[leaf] += rows.weight[row] * distance
            leaves.curvatures[leaf] += rows.weight[row]
        for node in range(n_values):
            if leaves.curvatures[node]:
                leaves.values[node] += leaves.residuals[node] / leaves.curvatures[node]
        errors, weights = leaves.sorted[0], leaves.sorted[1]
        for row in range(min(len(rows.target), _HUBER_SAMPLE)):  # in random order
            errors[n], weights[n] = abs(error_of(rows, row)), rows.weight[row]
            n += rows.weight[row] > 0
        if n:
            rows.parameters[SOFTNESS] = max(2 * select(errors, weights, n, 0.5), 1e-2)

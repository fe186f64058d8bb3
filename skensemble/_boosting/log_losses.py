"""Deviances of targets that are never negative. The score is the mean's logarithm."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._simd.jit import kernel
from .._simd.vector import LANES, convert, load, maximum
from .._simd.vector_math import exp, log
from .._tree.links import EXPONENTIAL
from .kernels.derivatives import Leaves, Rows, put_derivatives, put_loss
from .losses import Loss, TargetUnits

_LONGEST_STEP = 10.0  # Newton's steps overshoot far from the answer
_SMALL_COUNT = 32


@dataclass
class Tweedie(Loss, name="tweedie"):
    """The deviance of a target whose variance goes with its mean to a `power`."""

    power: float
    link, slope = EXPONENTIAL, 2.0

    def check_target(self, target: np.ndarray, name: str) -> None:
        least = target.min()
        if least < 0 or (least == 0 and self.power == 2):
            bound = "above 0" if self.power == 2 else "of at least 0"
            raise ValueError(
                f"The {type(self).__name__.lower()} loss needs targets {bound}, but "
                f"{name} has {least:g}."
            )

    def units(self, target: np.ndarray) -> TargetUnits:
        if not (scale := float(target.mean())):
            raise ValueError(
                f"The {type(self).__name__.lower()} loss needs a target above 0, but y "
                "is 0 in every row."
            )
        # Counts keep their unit, in which the penalty is a number of events.
        if self.power == 1 and scale < _SMALL_COUNT and not (target % 1).any():
            scale = 1.0
        return TargetUnits(0, scale, np.log(scale), 1, scale ** (2 - self.power))

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        return [np.log(max(np.average(target, weights=weight), 1e-15))]

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        power = rows.parameters[0]
        for i in range(start, stop, LANES):
            y = convert(load(rows.target, i, LANES), np.float32)
            score = maximum(convert(load(rows.scores, i, LANES), np.float32), -40.0)
            log_y = log(maximum(y, 1e-30))
            # Half the deviance has the slope `expected - observed`.
            observed, expected = y * exp(score * (1 - power)), exp(score * (2 - power))
            if power == 1:
                half = y * (log_y - score) + expected - y
            elif power == 2:
                half = score - log_y + observed - 1.0
            else:
                best = y * exp(log_y * (1 - power))
                half = (expected - best) / (2 - power) + (observed - best) / (power - 1)
            put_loss(rows, i, 2.0 * half, sums)
            hessian = expected * (2 - power) + observed * (power - 1)
            put_derivatives(rows, 0, i, observed - expected, hessian, sums)

    @staticmethod
    @kernel
    def fit_leaves(rows: Rows, leaves: Leaves, n_values: int) -> None:
        for k in range(n_values):
            step = leaves.residuals[k] / leaves.curvatures[k]
            leaves.values[k] = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)


@dataclass
class Poisson(Tweedie, name="poisson"):
    """For counts and rates."""

    power: float = field(default=1.0, init=False)


@dataclass
class Gamma(Tweedie, name="gamma"):
    """For positive amounts whose errors are in proportion to them."""

    power: float = field(default=2.0, init=False)

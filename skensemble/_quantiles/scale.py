"""The scale on which the target is modelled, and the values that it can take.

Quantiles carry over through any rising function. So the boosters learn the target on
a scale where its tails are tamer, and quantiles are mapped back.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

_N_KNOTS = 12
_FENCE = 30  # interquartile ranges, past which a value is an outlier
_RECURS = 3  # an extreme that so many rows share is a bound
_MAX_VALUES = 1024
_NEW_VALUES = 0.02  # a discrete target has at most this share of values seen once
_PILE = 0.25  # a value with so great a share of the rows is an outcome of its own


class TargetScale(NamedTuple):
    """A rising, piecewise linear function of the target, and the target's support."""

    knots: np.ndarray
    warped: np.ndarray
    """The function's value at each knot."""
    bounds: np.ndarray
    """The least and the greatest possible target, or infinities."""
    values: np.ndarray
    """The values of a discrete target. Empty for a continuous one."""
    pile: np.ndarray
    """The one value, such as zero, that many rows have. Empty if there is none."""

    def warp(self, target: np.ndarray) -> np.ndarray:
        """Return targets on the model's scale."""
        return _extrapolate(target, self.knots, self.warped)

    def tame(self, target: np.ndarray) -> np.ndarray:
        """Do as `warp` does, but bring outliers in to the last knots."""
        # Rounded, or one fold's targets could be too close together for float32.
        return np.interp(target, self.knots, self.warped).round(12)

    def unwarp(self, warped: np.ndarray) -> np.ndarray:
        """Return the nearest values that the target can take."""
        target = _extrapolate(warped, self.warped, self.knots).clip(*self.bounds)
        if not len(values := self.values):
            return target
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, target)]
        return np.where((values[0] < target) & (target < values[-1]), nearest, target)

    def dither(self, target: np.ndarray, seed: int) -> np.ndarray:
        """Blur a discrete target, by too little to change what `unwarp` rounds it to.

        Whole runs of equal residuals would else pass each other from fold to fold.
        """
        if len(self.values) < 2:
            return target
        gaps = np.diff(self.values, prepend=-np.inf, append=np.inf)
        room = np.minimum(gaps[1:], gaps[:-1])[np.searchsorted(self.values, target)]
        noise = np.random.default_rng([seed, 1]).uniform(-0.3, 0.3, len(target))
        return target + room * noise * (self.sides(target) != 0)

    def sides(self, target: np.ndarray) -> np.ndarray:
        """Return -1 below the pile, 0 on it and 1 above it. Without one, all are 1."""
        return np.sign(target - self.pile) if len(self.pile) else np.ones(len(target))

    @property
    def _gap(self) -> float:
        """More than any centre is from the pile."""
        return 2 * self.warped[-1] * len(self.pile)

    def residuals(self, target: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return how far targets are from their centres, on the model's scale.

        Added to other centres, plain residuals would smear a pile. So its rows get
        0, and all others are moved away from 0 by a gap.
        """
        sides = self.sides(target)
        return np.where(sides, self.warp(target) - centres + sides * self._gap, 0)

    def restore(self, centres: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Undo `residuals`. A residual keeps to its side of the pile."""
        low = self.unwarp(centres + (residuals - self._gap))
        if not len(self.pile):
            return low
        return self.pile.clip(low, self.unwarp(centres + (residuals + self._gap)))


def learn_scale(target: np.ndarray, weight: np.ndarray) -> TargetScale:
    """Return a scale halfway between the target's own and its normal scores.

    Normal scores in full would bend effects that add up on the target's own scale.
    """
    values, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    shares = np.bincount(codes, weight) / weight.sum()
    scores = ndtri((np.cumsum(shares) - shares / 2).clip(1e-6, 1 - 1e-6))
    low, high = np.quantile(values, [0.25, 0.75])
    fenced = values.clip(low - _FENCE * (high - low), high + _FENCE * (high - low))
    steps = np.linspace(scores[0], scores[-1], _N_KNOTS)
    knots = np.interp(steps, scores, fenced)
    least_gap = max(1e-9 * np.ptp(knots), 1e-150)  # so that slopes stay finite
    knots = knots[np.diff(knots, prepend=-np.inf) > least_gap]
    if len(knots) == 1:
        knots = np.append(knots, knots + np.abs(knots) + 1)
    warped = np.append(0, np.cumsum(np.sqrt(np.diff(knots) / np.ptp(knots))))

    bounds = np.array([-np.inf, np.inf])
    if values[0] >= 0:
        bounds[0] = 0
    bounds = np.where(counts[[0, -1]] >= _RECURS, values[[0, -1]], bounds)
    is_discrete = len(values) <= _MAX_VALUES and (
        np.sum(counts == 1) <= _NEW_VALUES * len(target)
    )
    pile = values[[shares.argmax()] if shares.max() >= _PILE else []]
    support = values if is_discrete else np.empty(0)
    return TargetScale(knots, warped, bounds, support, pile)


def _extrapolate(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Interpolate, and go on past the ends with the last slopes."""
    below = np.minimum(x - xs[0], 0) / (xs[1] - xs[0]) * (ys[1] - ys[0])
    above = np.maximum(x - xs[-1], 0) / (xs[-1] - xs[-2]) * (ys[-1] - ys[-2])
    return np.interp(x, xs, ys) + below + above

"""From a score's variation to its bounds and p-values.

A t interval takes the variance to be the same wherever the truth lies. But a
sample that misses the rare, large losses has both a good score and a small
variance. So a bound lies where the distance from the estimate is t times the
standard error *that would hold there*, as in Wilson's interval for a proportion.
And it lies at least as far as the rows that the sample may have missed would take it.
"""

import math
from typing import NamedTuple

from scipy import optimize, special

from ._interval import Interval
from ._unseen import Unseen
from ._variance import SeedVariance, Units, Variation

_LEAST_LOG_P = -230.0
_COARSE = 0.7
"""The share of alpha that one bound on counts may use, if the truth is least lucky.

Both together then cover at least 93% at every truth, for a nominal 95%.
"""


class Estimate(NamedTuple):
    """A score, or a difference of two, with its variance."""

    mean: float
    variance: float
    df: float
    cautious_df: float
    """What the bounds use. It is less than `df` only for a handful of seeds."""
    slope: float = 0.0
    """How fast the variance grows with the true score, judged by the skew."""
    row_share: float = 0.0
    unseen: Unseen = Unseen()
    limits: tuple[float, float] = (-math.inf, math.inf)
    is_difference: bool = False
    bias: float = 0.0
    """By how much so few rows flatter the score."""

    def reach(self, alpha: float, side: int) -> float:
        """Return the distance to the upper bound (side 1) or the lower (side -1)."""
        return max(self._reach_of_seen(alpha, side), self._reach_of_unseen(alpha, side))

    def _reach_of_seen(self, alpha: float, side: int) -> float:
        t = -float(special.stdtrit(self.cautious_df, alpha / 2))
        variance = self.variance + self.unseen.padding
        if math.isfinite(self.limits[1] - self.limits[0]) and not self.is_difference:
            tail = _COARSE * alpha if self.unseen.certain else alpha
            bias = max(-side * self.bias, 0)  # which only ever widens
            return bias + max(
                span * _towards_zero((room - bias) / span, variance / span**2, t, tail)
                for room, span in self._rooms(side)
            )
        # The side away from the skew keeps the t interval's bound: with heavy
        # tails on both sides, one outlier would otherwise move it past the truth.
        shift = t * t * max(side * self.slope, 0) / 2
        return shift + math.hypot(t * math.sqrt(variance), shift)

    def _rooms(self, side: int) -> list[tuple[float, float]]:
        """Return the room on a side, and the span, of proportions that vary alike.

        The rows that make the variance may not reach the score's limits: a balanced
        accuracy with one rare class varies like a proportion from ½ to 1. A
        correlation lies between the two cases.
        """
        whole = self.mean - self.limits[0], self.limits[1] - self.mean
        near = min(whole[0], self.unseen.down.room), min(whole[1], self.unseen.up.room)
        ranges = [whole]
        if self.unseen.certain and near[0] * near[1] > self.variance:
            ranges = [near] if self.limits[0] == 0 else [near, whole]
        return [(rooms[side > 0], sum(rooms)) for rooms in ranges]

    def _reach_of_unseen(self, alpha: float, side: int) -> float:
        """Allow for z² unseen rows, as Wilson does at 0 and 1, and for the seen too.

        The sum touches z standard errors where 4 z² rows make the variance, so on
        more rows than that it has no effect.
        """
        pull = self.unseen.pull(side)
        if self.unseen.lone:
            return 2 * sum(p.room for p in (self.unseen.down, self.unseen.up) if p.step)
        if not pull.step:
            return 0.0
        to_limit = side * (self.limits[side > 0] - self.mean)
        if to_limit <= 0:
            return 0.0
        pull = pull._replace(room=min(pull.room, to_limit))
        n_seen = self.variance / pull.step**2
        if self.is_difference:  # rows that all favour one model show no variance
            n_seen += 4 * self.mean**2 / (pull.step * pull.room)
        z2 = float(special.ndtri(alpha / 2)) ** 2
        n_unseen = z2 + min(n_seen / 4, z2)
        if self.unseen.certain and 2.5 < (n := pull.room / pull.step) < 20:
            # After a few hits and no miss, Wilson can be wrong 8% of the time. Below
            # seven rows the other bound hardly adds to that.
            tail = alpha if n < 6.5 else _COARSE * alpha
            n_unseen = max(n_unseen, n * (tail ** (-1 / n) - 1))
        return pull.of(n_unseen)

    def pvalue(self) -> float:
        """Test that the truth is 0: the level at which a bound would just touch it."""

        def excess(log_alpha: float) -> float:
            reach = self.reach(math.exp(log_alpha), -1 if self.mean > 0 else 1)
            return min(2, reach / abs(self.mean)) - 1  # 2 if it overflowed

        if self.mean == 0 or self.unseen.undefined or excess(0) >= 0:
            return 1.0
        if excess(_LEAST_LOG_P) <= 0:
            return 0.0
        return math.exp(optimize.brentq(excess, _LEAST_LOG_P, 0))

    def interval(
        self, confidence: float, covers: str, n_seeds: int, members: str = "seeds"
    ) -> Interval:
        """Return the interval."""
        alpha, mean, (low, high) = 1 - confidence, self.mean, self.limits
        # A perfect score may miss its limit by a rounding error.
        mean = next(
            (end for end in self.limits if math.isclose(mean, end, rel_tol=1e-14)), mean
        )
        row_share = 1.0
        if self.unseen.undefined:
            mean = math.nan
        else:
            low = min(max(mean - self.reach(alpha, -1), low), mean)
            high = max(min(mean + self.reach(alpha, 1), high), mean)
            seen = self._reach_of_seen(alpha, -1) + self._reach_of_seen(alpha, 1)
            # No number of seeds removes the width that is due to unseen rows.
            due_to_seen = seen / (high - low) if high - low > seen else 1.0
            row_share = 1 - (1 - self.row_share) * due_to_seen**2
        spread = (high - low) / 2, math.sqrt(self.variance), self.df
        return Interval(
            mean, low, high, *spread, confidence, covers, n_seeds, row_share, members
        )


def _towards_zero(p: float, variance: float, t: float, tail: float) -> float:
    """Return how far below `p` the bound of a proportion with this variance lies."""
    if p * (1 - p) < 1e-12 or variance == 0:
        return t * math.sqrt(variance)
    size = p * (1 - p) / variance
    # Wilson's bound solves d² = t² q (1 - q) / size, where q = p - d.
    pull = t * t / size
    shift = pull * (2 * p - 1) / 2
    wilson = (shift + math.sqrt(shift**2 + (1 + pull) * t * t * variance)) / (1 + pull)
    # After a few events it alone is wrong up to 16% of the time. The exact bound
    # keeps that to `tail`, as Brown, Cai and DasGupta proposed.
    exact = special.betaincinv(p * size, (1 - p) * size + 1, tail)
    return max(wilson, p - float(exact))


def estimate(
    variation: Variation, units: Units, cubes: float, *, is_difference: bool = False
) -> Estimate:
    """Add up the variance from rows and from seeds."""
    score, deviations, seeds = variation
    rows = variation.over_rows, max(units.effective_count - 1, 1)
    variance = float(rows[0] + sum(max(s.of_scores - s.interaction, 0) for s in seeds))
    found = Estimate(
        float(score), variance, rows[1], rows[1], is_difference=is_difference
    )
    if variance == 0:
        return found._replace(row_share=1.0)
    df = satterthwaite(variance, [rows, *((s.of_scores, s.df) for s in seeds)])
    parts = [rows, *((_overstated(s, is_difference), s.df) for s in seeds)]
    lasting = max(rows[0] - sum(s.interaction for s in seeds), 0)
    return found._replace(
        df=df,
        cautious_df=min(df, satterthwaite(sum(part for part, _ in parts), parts)),
        slope=cubes * float((deviations * deviations / variance) @ deviations),
        row_share=float(lasting / variance),
    )


def _overstated(seeds: SeedVariance, is_difference: bool) -> float:
    """Return the seeds' variance as it counts towards the degrees of freedom.

    Three seeds that happen to agree would get the rows' many degrees of freedom, and
    cover 92%. Simulation chose a factor that mends this and fades by ten. In a
    difference the rows' part is small, so such luck matters more.
    """
    factor = 1 + 16 / seeds.df**2
    if is_difference:
        return max(factor * seeds.of_scores - seeds.interaction, 0)
    return factor * max(seeds.of_scores - seeds.interaction, 0)


def satterthwaite(variance: float, parts: list[tuple[float, float]]) -> float:
    """Return the degrees of freedom of a variance, from those of its parts."""
    df = 1 / sum((part / variance) ** 2 / df for part, df in parts)
    return float(max(df, min(df for _, df in parts)))

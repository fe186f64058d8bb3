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
from ._variance import Units, Variation

_LEAST_LOG_P = -690.0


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
        variance, (below, above) = self.variance + self.unseen.padding, self._rooms()
        if math.isfinite(span := below + above) and not self.is_difference:
            share = (above + self.bias if side > 0 else below - self.bias) / span
            reach = span * _towards_zero(share, variance / span**2, t, alpha)
            return reach - side * self.bias
        # The side away from the skew keeps the t interval's bound: with heavy
        # tails on both sides, one outlier would otherwise move it past the truth.
        shift = t * t * max(side * self.slope, 0) / 2
        return shift + math.hypot(t * math.sqrt(variance), shift)

    def _rooms(self) -> tuple[float, float]:
        """Return how far down and up the rows that make the variance could move it.

        A balanced accuracy with one rare class varies like a proportion from ½ to 1.
        """
        below, above = self.mean - self.limits[0], self.limits[1] - self.mean
        near = min(below, self.unseen.down.room), min(above, self.unseen.up.room)
        is_local = self.unseen.certain and near[0] * near[1] > self.variance
        return near if is_local else (below, above)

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
        n_seen = self.variance / pull.step**2
        if self.is_difference:  # rows that all favour one model show no variance
            n_seen += 4 * self.mean**2 / (pull.step * pull.room)
        z2 = float(special.ndtri(alpha / 2)) ** 2
        return pull.of(z2 + min(n_seen / 4, z2))

    def pvalue(self) -> float:
        """Test that the truth is 0: the level at which a bound would just touch it."""

        def excess(log_alpha: float) -> float:
            reach = self.reach(math.exp(log_alpha), -1 if self.mean > 0 else 1)
            return min(reach / abs(self.mean), 2) - 1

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


def _towards_zero(p: float, variance: float, t: float, alpha: float) -> float:
    """Return how far below `p` the bound of a proportion with this variance lies."""
    if p * (1 - p) < 1e-12 or variance == 0:
        return t * math.sqrt(variance)
    size = p * (1 - p) / variance
    # Wilson's bound solves d² = t² q (1 - q) / size, where q = p - d.
    pull = t * t / size
    shift = pull * (2 * p - 1) / 2
    wilson = (shift + math.sqrt(shift**2 + (1 + pull) * t * t * variance)) / (1 + pull)
    # After a few events it alone is wrong up to 16% of the time. The exact bound
    # keeps that near alpha, as Brown, Cai and DasGupta proposed.
    exact = special.betaincinv(p * size, (1 - p) * size + 1, alpha)
    return max(wilson, p - float(exact))


def estimate(variation: Variation, units: Units, cubes: float) -> Estimate:
    """Add up the variance from rows and from seeds."""
    score, deviations, seeds = variation
    rows = variation.over_rows, max(units.effective_count - 1, 1)
    added = [(max(s.of_scores - s.interaction, 0), s.df) for s in seeds]
    variance = float(rows[0] + sum(part for part, _ in added))
    if variance == 0:
        return Estimate(float(score), 0.0, rows[1], rows[1], 0.0, 1.0)
    df = satterthwaite(variance, [rows, *((s.of_scores, s.df) for s in seeds)])
    # Three seeds that happen to agree would get the rows' many degrees of freedom,
    # and cover 92%. Simulation chose a factor that mends this and fades by ten.
    feared = [rows, *((part * (1 + 16 / n**2), n) for part, n in added)]
    cautious_df = min(df, satterthwaite(sum(part for part, _ in feared), feared))
    slope = cubes * float((deviations * deviations / variance) @ deviations)
    lasting = max(rows[0] - sum(s.interaction for s in seeds), 0) / variance
    return Estimate(float(score), variance, df, cautious_df, slope, float(lasting))


def satterthwaite(variance: float, parts: list[tuple[float, float]]) -> float:
    """Return the degrees of freedom of a variance, from those of its parts."""
    df = 1 / sum((part / variance) ** 2 / df for part, df in parts)
    return float(max(df, min(df for _, df in parts)))

"""From a score's variation to its bounds and p-values.

A t interval takes the variance to be the same wherever the truth lies. But a
sample that misses the rare, large losses has both a good score and a small
variance. So a bound lies where the distance from the estimate is t times the
standard error *that would hold there*, as in Wilson's interval for a proportion.
"""

import math
from typing import NamedTuple

from scipy import special

from ._interval import Interval, t_quantile
from ._variance import Units, Variation


class Estimate(NamedTuple):
    """A score with its variance."""

    mean: float
    variance: float
    df: float
    cautious_df: float
    """What the bounds use. It is less than `df` only for a handful of seeds."""
    slope: float
    """How fast the variance grows with the true score, judged by the skew."""
    row_share: float
    resolution: float = 0.0
    """What one changed label would do to a difference."""

    def reach(self, t: float, side: int) -> float:
        """Return the distance to the upper bound (side 1) or the lower (side -1)."""
        # The side away from the skew keeps the t interval's bound: with heavy
        # tails on both sides, one outlier would otherwise move it past the truth.
        shift = t * t * max(side * self.slope, 0) / 2
        reach = shift + math.sqrt(t * t * self.variance + shift**2)
        return max(reach, t * t * self.resolution)

    def pvalue(self) -> float:
        """Test that the truth is 0: the level at which a bound would just touch it."""
        if self.mean == 0:
            return 1.0
        variance = max(
            self.variance + max(-self.slope * self.mean, 0),
            self.resolution * abs(self.mean),
        )
        t = abs(self.mean) / math.sqrt(variance) if variance else math.inf
        return float(2 * special.stdtr(self.cautious_df, -t))

    def interval(self, confidence: float, covers: str, n_seeds: int) -> Interval:
        """Return the interval of a score without limits."""
        t = float(t_quantile(confidence, self.cautious_df))
        low, high = self.mean - self.reach(t, -1), self.mean + self.reach(t, 1)
        error = math.sqrt(self.variance)
        return Interval(
            self.mean,
            low,
            high,
            (high - low) / 2,
            error,
            self.df,
            confidence,
            covers,
            n_seeds,
            self.row_share,
        )


def estimate(variation: Variation, units: Units, cubes: float) -> Estimate:
    """Add up the variance from rows and from seeds."""
    score, deviations, seeds = variation
    rows = float(deviations @ deviations), max(units.effective_count - 1, 1)
    added = [(max(s.of_scores - s.interaction, 0), s.df) for s in seeds]
    variance = float(rows[0] + sum(part for part, _ in added))
    if variance == 0:
        return Estimate(float(score), 0.0, rows[1], rows[1], 0.0, 1.0)
    df = _satterthwaite(variance, [rows, *((s.of_scores, s.df) for s in seeds)])
    # Three seeds that happen to agree would get the rows' many degrees of freedom,
    # and cover 92%. Simulation chose a factor that mends this and fades by ten.
    feared = [rows, *((part * (1 + 16 / n**2), n) for part, n in added)]
    cautious_df = min(df, _satterthwaite(sum(part for part, _ in feared), feared))
    slope = cubes * float((deviations * deviations / variance) @ deviations)
    lasting = max(rows[0] - sum(s.interaction for s in seeds), 0) / variance
    return Estimate(float(score), variance, df, cautious_df, slope, float(lasting))


def _satterthwaite(variance: float, parts: list[tuple[float, float]]) -> float:
    """Return the degrees of freedom of a variance, from those of its parts."""
    df = 1 / sum((part / variance) ** 2 / df for part, df in parts)
    return float(max(df, min(df for _, df in parts)))


def wilson(
    estimate: Estimate, confidence: float, evidence: float, n_rows: float
) -> tuple[float, float]:
    """Bound a score in [0, 1] like a proportion that has the same variance.

    A score that did not vary at all counts as a proportion of `evidence` rows.
    Averaged over seeds, errors vary little, but the rows that `n_rows` have missed
    may be wrong for every seed: that sets the bound towards one half.
    """
    p, variance = min(max(estimate.mean, 0), 1), estimate.variance
    spread = p * (1 - p)
    if spread < 1e-12 or variance == 0:
        variance, size = spread / evidence, evidence
    else:
        size = spread / variance
    t2 = float(t_quantile(confidence, estimate.cautious_df)) ** 2

    def bound(side: int) -> float:
        # Solves d² = t² (variance + (q (1 - q) - p (1 - p)) / size), where q = p ± d.
        growth = side * (1 - 2 * p)
        pull = t2 / (min(size, n_rows) if growth > 0 else size)
        shift = pull * growth / 2
        reach = (shift + math.sqrt(shift**2 + (1 + pull) * t2 * variance)) / (1 + pull)
        return estimate.mean + side * reach

    return bound(-1), bound(1)

"""How many seeds, and how many voters, are worth having."""

import bisect
import math
from dataclasses import dataclass

from scipy import integrate, special, stats

from .._inputs.parameters import POSITIVE, instance_of, integer, real
from ._interval import Interval, percent, t_quantile

_MOST_SEEDS = 2**62


@dataclass(frozen=True)
class SeedCount:
    """The number of seeds that a margin takes. It prints as a sentence.

    Attributes
    ----------
    count : int or None
        The best guess, or None if only more test rows can reach the margin.
    low, high : int or None
        Its range, as the seeds' spread is itself an estimate.
    margin : float
        The margin that was asked for.
    floor : float
        The margin that would remain with any number of seeds.
    confidence : float
        The level of the margin and of the range.
    members : str
        What is counted: "seeds", or the "trees" of a forest.
    """

    count: int | None
    low: int | None
    high: int | None
    margin: float
    floor: float
    confidence: float
    members: str = "seeds"

    def __index__(self) -> int:
        if self.count is None:
            raise ValueError(str(self))
        return self.count

    def __str__(self) -> str:
        if self.count is None:
            times = math.floor(10 * (self.floor / self.margin) ** 2) / 10
            return (
                f"No number of {self.members} gives ± {self.margin:g}: the test rows "
                f"alone leave ± {self.floor:.2g}. Only more rows can help: over "
                f"{times:,} times as many."
            )
        return (
            f"About {self.count:,} {self.members} give ± {self.margin:g} "
            f"({percent(self.confidence)} range {self.low:,} to {self.high:,})"
        )


def seeds_needed(interval: Interval, *, margin: float) -> SeedCount:
    """Estimate how many seeds would bring an interval down to a margin.

    Parameters
    ----------
    interval : Interval
        From :func:`seed_interval`, :func:`confidence_interval`,
        :func:`score_interval`, or the `difference` of :func:`compare`.
    margin : float
        The margin that is wanted, in the units of the score.

    Returns
    -------
    SeedCount
        The count with its range, or word that only more rows can help.

    Examples
    --------
    >>> from skensemble.metrics import confidence_interval, seeds_needed
    >>> pilot = confidence_interval([0.842, 0.851, 0.839, 0.847, 0.855])
    >>> print(seeds_needed(pilot, margin=0.002))
    About 43 seeds give ± 0.002 (95% range 18 to 338)
    """
    instance_of(Interval, "an Interval").check("interval", interval)
    POSITIVE.check("margin", margin)
    if math.isnan(interval.mean):
        raise ValueError(f"interval has no estimate: {interval.covers}.")
    level, share, n_now = interval.confidence, interval.row_share, interval.n_seeds
    sides = 2 if math.isfinite(interval.high - interval.low) else 1
    # From the margin, not the standard error, to keep any allowance for skew.
    error = interval.margin / t_quantile(level, interval.df, sides)
    floor = float(error * math.sqrt(share) * t_quantile(level, math.inf, sides))
    if floor >= margin:
        return SeedCount(None, None, None, margin, floor, level, interval.members)

    def count(factor: float) -> int:
        def is_enough(n: int) -> bool:
            of_seeds = factor * (1 - share) * n_now / n
            df = (n - 1) * (1 + share / of_seeds) ** 2 if of_seeds else math.inf
            reach = t_quantile(level, df, sides) * math.sqrt(share + of_seeds)
            return bool(reach * error <= margin)

        return bisect.bisect_left(range(_MOST_SEEDS), True, 2, key=is_enough)

    df = max(min(n_now - 1, interval.df), 1)
    factors = df / stats.chi2.ppf([(1 + level) / 2, (1 - level) / 2], df)
    return SeedCount(
        count(1),
        count(factors[0]),
        count(factors[1]),
        margin,
        floor,
        level,
        interval.members,
    )


def majority_vote_accuracy(
    n_voters: int, accuracy: float, *, correlation: float = 0.0
) -> float:
    """Compute how often a majority is right, by Condorcet's jury theorem.

    There are two choices, and a coin settles a tie.

    Parameters
    ----------
    n_voters : int
        The number of voters.
    accuracy : float
        How often each is right.
    correlation : float, default=0.0
        The share of one Gaussian factor, common to all voters, in what decides
        each vote. It exceeds the error correlation that :func:`diversity`
        measures: 0.5 shows there as about 0.33.

    Returns
    -------
    float
        The probability that the majority is right.

    Examples
    --------
    >>> from skensemble.metrics import majority_vote_accuracy
    >>> round(majority_vote_accuracy(21, 0.6), 3)
    0.826
    >>> round(majority_vote_accuracy(21, 0.6, correlation=0.5), 3)
    0.635
    """
    integer(1).check("n_voters", n_voters)
    real(0, 1, "[]").check("accuracy", accuracy)
    real(0, 1, "[]").check("correlation", correlation)
    # The majority follows the median voter, whose own noise has a beta quantile.
    # With the coin, an even jury is as good as the odd one below it.
    half = (n_voters + 1) // 2
    if correlation == 0:
        return float(special.betainc(half, half, accuracy))
    threshold, common = special.ndtri(accuracy), math.sqrt(correlation)
    own = math.sqrt(1 - correlation)

    def given_median(quantile: float) -> float:
        median = special.ndtri(special.betaincinv(half, half, quantile))
        return special.ndtr((threshold - own * median) / common)

    step = special.betainc(half, half, accuracy)  # where a weak factor decides
    return integrate.quad(given_median, 0, 1, points=[step], limit=200)[0]

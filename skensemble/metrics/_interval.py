"""An interval, how it prints, and the t interval over independent runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from .._inputs.parameters import one_of, real

CONFIDENCE = real(0, 1, "()")
_ALTERNATIVE = one_of("two-sided", "greater", "less")


@dataclass(frozen=True)
class Interval:
    """An estimate with its confidence interval. It prints as a sentence.

    A format sets the digits of its numbers, as in ``f"{interval:.3f}"``.

    Attributes
    ----------
    mean : float
        The estimate, or NaN if the score is undefined; `covers` then says why.
    low, high : float
        The bounds. One is infinite if the interval is one-sided.
    margin : float
        Half the width, or the distance to the finite bound if one-sided.
    standard_error : float
        The estimate's standard error.
    df : float
        The degrees of freedom of the standard error.
    confidence : float
        The level, such as 0.95.
    covers : str
        What the interval accounts for, in words.
    n_seeds : int
        The number of seeds behind the estimate, or 0 if the model has none.
    row_share : float
        The share of the variance that more rows would remove and more seeds not.
    members : str
        What `n_seeds` counts: "seeds", or the "trees" of a forest.
    """

    mean: float
    low: float
    high: float
    margin: float
    standard_error: float
    df: float
    confidence: float
    covers: str
    n_seeds: int = field(default=0, repr=False)
    row_share: float = field(default=0.0, repr=False)
    members: str = field(default="seeds", repr=False)

    def __contains__(self, value: float) -> bool:
        return bool(self.low <= value <= self.high)

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        if math.isnan(self.mean):
            return self.covers
        # A bound that is near zero keeps a digit, to show which side it is on.
        nearest = min(abs(self.low), abs(self.high))
        nearest = nearest if nearest > 1e-6 * self.margin else math.inf
        precision = min(self.margin, max(3 * nearest, self.margin / 100))
        write = number_writer(spec, [self.mean], precision)
        mean, low, high, margin = map(
            write, (self.mean, self.low, self.high, self.margin)
        )
        level = percent(self.confidence)
        if math.isinf(self.low) and math.isinf(self.high):
            return f"{mean} (no bounds {self.covers})"
        if math.isinf(self.high):
            return f"{mean}, at least {low} ({level} lower bound {self.covers})"
        if math.isinf(self.low):
            return f"{mean}, at most {high} ({level} upper bound {self.covers})"
        if abs(self.high - self.mean - self.margin) > 0.05 * self.margin:
            return f"{mean}, from {low} to {high} ({level} CI {self.covers})"
        return f"{mean} ± {margin} ({level} CI {self.covers})"


def no_interval(confidence: float, reason: str) -> Interval:
    """Return the stand-in for a score that is missing. It prints as the reason."""
    nan = math.nan
    return Interval(nan, nan, nan, nan, nan, nan, confidence, reason)


def percent(share: float) -> str:
    """Write a level such as 0.95 or 0.999."""
    return f"{100 * share:.10g}%"


def number_writer(
    spec: str, scores: Sequence[float], margin: float
) -> Callable[[float], str]:
    """Return a function that writes scores and their margins with equal decimals.

    Without a format `spec`, there are enough to show three digits of the scores and
    one or two of the margin, and to tell the scores apart within six digits.
    """
    if spec:
        return lambda value: format(value, spec)
    distinct = np.unique([score for score in scores if math.isfinite(score)])
    margin = margin if 0 < margin < math.inf else 0.0
    size = max(np.abs(distinct).max(initial=0), margin)
    if size == 0 or (margin == 0 and len(distinct) < 2):
        return lambda value: f"{value:z.6g}"
    first = 1 - math.ceil(math.log10(size))
    gaps = np.diff(distinct)
    steps = [margin / 3 or size, *gaps[gaps > size * 1e-6]]
    decimals = max(first + 2, -math.floor(math.log10(min(steps))))
    if decimals <= 9 and size < 1e12:
        return lambda value: f"{value:z,.{max(decimals, 0)}f}"

    def scientific(value: float) -> str:
        magnitude = abs(value) if 0 < abs(value) < math.inf else size
        digits = math.floor(math.log10(magnitude)) + decimals
        return f"{value:.{min(max(digits, 0), 15)}e}"

    return scientific


def t_quantile(confidence: float, df: Any, sides: int = 2) -> Any:
    """Return how many standard errors a bound lies from the mean."""
    return -special.stdtrit(df, (1 - confidence) / sides)


def confidence_interval(
    scores: Any, *, confidence: float = 0.95, alternative: str = "two-sided"
) -> Interval:
    """Compute the t interval for the mean score of independent runs.

    The folds of a cross-validation are not independent, as they share rows. For
    those, use :func:`compare_runs` or :func:`rank_candidates`.

    Parameters
    ----------
    scores : array-like of shape (n_runs,)
        At least two finite scores.
    confidence : float, default=0.95
        The level, between 0 and 1.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        "greater" gives a lower bound only, and "less" an upper bound only.

    Returns
    -------
    Interval
        The mean and its bounds.

    Examples
    --------
    >>> from skensemble.metrics import confidence_interval
    >>> print(confidence_interval([0.842, 0.851, 0.839, 0.847, 0.855]))
    0.847 ± 0.008 (95% CI over 5 runs)
    """
    return interval_over_runs(scores, confidence, alternative, "runs")


def interval_over_runs(
    scores: Any, confidence: float, alternative: str, runs: str
) -> Interval:
    """Compute a t interval. `runs` is the word for what was repeated."""
    scores = check_scores(scores, runs)
    n, (mean, error) = len(scores), mean_and_error(scores)
    covers = f"over {n:,} {runs}" + f"; the {runs} did not differ" * (error == 0)
    found = t_interval(mean, error, n - 1, confidence, alternative, covers)
    return replace(found, n_seeds=n, members="trees" if runs == "trees" else "seeds")


def mean_and_error(scores: np.ndarray) -> tuple[float, float]:
    """Return the mean of independent scores, and its standard error."""
    # Measured from one score, equal scores have no spread, not a rounding error.
    offsets = scores - scores[0]
    scale = np.abs(offsets).max()
    spread = scale * np.std(offsets / (scale or 1), ddof=1)
    return float(scores[0] + offsets.mean()), float(spread / math.sqrt(len(scores)))


def t_interval(
    mean: float,
    error: float,
    df: float,
    confidence: float,
    alternative: str,
    covers: str,
) -> Interval:
    """Bound an estimate that has this standard error."""
    CONFIDENCE.check("confidence", confidence)
    _ALTERNATIVE.check("alternative", alternative)
    sides = 2 if alternative == "two-sided" else 1
    margin = float(t_quantile(confidence, df, sides)) * error
    low = -math.inf if alternative == "less" else mean - margin
    high = math.inf if alternative == "greater" else mean + margin
    return Interval(mean, low, high, margin, error, df, confidence, covers)


def check_scores(scores: Any, runs: str, name: str = "scores") -> np.ndarray:
    """Return at least two finite scores."""
    try:
        scores = np.ma.filled(np.asanyarray(scores, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a list of numbers: {error}") from None
    if scores.ndim != 1 or len(scores) < 2:
        raise ValueError(
            f"An interval needs the scores of at least two {runs}, as a flat list; "
            f"{name} has the shape {scores.shape}."
        )
    if not np.isfinite(scores).all():
        raise ValueError(
            f"{name} contains NaN or infinity, at position "
            f"{np.argmin(np.isfinite(scores))}. Leaving out failed {runs} would bias "
            "the mean, so find out why they failed."
        )
    return scores

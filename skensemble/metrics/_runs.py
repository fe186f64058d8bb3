"""Comparisons from scores alone: one for each seed, or for each split."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.parameters import FLAG
from ._bounds import Estimate, satterthwaite
from ._comparison import TOLERANCE, Comparison, judge
from ._interval import CONFIDENCE, check_scores, mean_and_error
from ._splits import held_out_ratio


def compare_runs(
    a: Any,
    b: Any,
    *,
    paired: bool = False,
    cv: Any = None,
    tolerance: float = 0.0,
    confidence: float = 0.95,
) -> Comparison:
    """Tell which of two models is better, from the scores of several runs.

    It counts the luck of whatever differed between the runs. If all were scored on
    the same test rows, the verdict is about those rows alone, and
    :func:`compare_predictions` can say more.

    Parameters
    ----------
    a : array-like of shape (n_runs,)
        One model's scores, one a seed. Greater is better, so negate a loss. With
        `cv`, one a split, or the dict that `cross_validate` returns.
    b : array-like of shape (n_runs,)
        The other's. There may be more or fewer, unless they are paired.
    paired : bool, default=False
        Whether the runs share their luck in pairs, by position, as when a seed also
        picks the test rows. True is the paired t test, and False is Welch's.
    cv : int or splitter, default=None
        The splits that both were cross-validated on. The scores are then paired, and
        get Nadeau and Bengio's variance, as the splits share training rows.
    tolerance : float, default=0.0
        The largest difference in score that does not matter.
    confidence : float, default=0.95
        The level, between 0 and 1.

    Returns
    -------
    Comparison
        The difference, its p-value and a verdict.

    Examples
    --------
    >>> from skensemble.metrics import compare_runs
    >>> print(compare_runs([0.842, 0.851, 0.839, 0.847], [0.831, 0.836, 0.828]))
    a is better than b: a − b = 0.0131 ± 0.0091 (95% CI over 4 and 3 runs), p = 0.014
    """
    FLAG.check("paired", paired)
    TOLERANCE.check("tolerance", tolerance)
    CONFIDENCE.check("confidence", confidence)
    runs = "runs" if cv is None else "splits"
    a, b = _read("a", a, cv, runs), _read("b", b, cv, runs)
    if cv is None and not paired:
        found = welch(a, b)
        covers = " and ".join(dict.fromkeys(f"{len(s):,}" for s in (a, b))) + " runs"
    elif len(a) != len(b):
        raise ValueError(
            f"Paired scores must be equally many; a has {len(a)} and b has {len(b)}."
        )
    else:
        found = mean_gap(a, b, 0.0 if cv is None else _test_ratio(cv, len(a)))
        covers = f"{len(a):,} paired {runs}"
    if found.variance == 0:
        covers += ", which did not vary"
    if cv is None:
        difference = found.interval(confidence, f"over {covers}", min(len(a), len(b)))
    else:  # more seeds would not narrow it
        difference = found._replace(row_share=1.0).interval(
            confidence, f"over {covers}", 0
        )
    return judge(difference, found.pvalue(), tolerance)


def _read(name: str, scores: Any, cv: Any, runs: str) -> np.ndarray:
    if isinstance(scores, Mapping) and "fit_time" in scores:
        tests = [key for key in scores if key.startswith("test_")]
        if cv is None or len(tests) != 1:
            raise ValueError(
                f"{name} comes from cross_validate. Pass its cv too, and only one of "
                f"{tests}."
            )
        scores = scores[tests[0]]
    return check_scores(scores, runs, name)


def _test_ratio(cv: Any, n_scores: int) -> float:
    """Return test rows by training rows. The scores may repeat `cv` several times."""
    if hasattr(cv, "split"):
        n_splits = getattr(cv, "n_splits", None) or n_scores
        n_splits = cv.get_n_splits() if hasattr(cv, "n_repeats") else n_splits
    elif isinstance(cv, numbers.Integral):
        n_splits = int(cv)
    else:
        n_splits = len(cv := list(cv))
    if n_splits < 2 or n_scores % n_splits:
        raise ValueError(f"cv has {n_splits} splits, but there are {n_scores} scores.")
    remedy = "Pass the splits themselves: cv=list(cv.split(X, y))."
    return held_out_ratio(cv, n_splits, remedy)


def mean_over(scores: np.ndarray, test_ratio: float = 0.0) -> Estimate:
    """Estimate the mean of runs, or of splits with this ratio of test to train rows."""
    mean, error = mean_and_error(scores)
    n = len(scores)
    return Estimate(mean, error**2 * (1 + n * test_ratio), n - 1, n - 1)


def mean_gap(a: np.ndarray, b: np.ndarray, test_ratio: float) -> Estimate:
    """Estimate the mean of paired differences. Rounding errors are no evidence."""
    found, rounding = mean_over(a - b, test_ratio), 1e-14 * np.abs([a, b]).max()
    if np.ptp(a - b) > rounding:
        return found
    mean = found.mean if abs(found.mean) > rounding else 0.0
    return found._replace(mean=mean, variance=0.0)


def welch(a: np.ndarray, b: np.ndarray) -> Estimate:
    """Estimate the difference between the means of independent runs."""
    first, second = mean_over(a), mean_over(b)
    parts = [(each.variance, each.df) for each in (first, second)]
    variance = first.variance + second.variance
    df = satterthwaite(variance, parts) if variance else first.df + second.df
    is_equal = math.isclose(first.mean, second.mean, rel_tol=1e-14)
    return Estimate(0.0 if is_equal else first.mean - second.mean, variance, df, df)

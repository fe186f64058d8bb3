"""Which settings of a search can be told from the best."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._inputs.parameters import CALLABLE, NONE, POSITIVE, instance_of
from ._interval import (
    CONFIDENCE,
    Interval,
    no_interval,
    number_writer,
    percent,
    t_quantile,
)
from ._runs import mean_over
from ._splits import Settings, held_out_ratio, read_settings

Complexity = str | Callable[[dict[str, Any]], Any]
_COMPLEXITY = instance_of(str, "a parameter's name") | CALLABLE


@dataclass(frozen=True)
class Ranking:
    """The settings of a search, and which are tied. It prints as a table.

    Settings are numbered as the rows of `cv_results_` are. Only if `random_state`
    was searched too do several rows make one setting; `rows` then tells which.

    Attributes
    ----------
    best : int
        The setting with the highest mean score.
    tied : tuple of int
        The settings that cannot be told from the best, which is one of them.
    intervals : tuple of Interval
        Each setting's score, with NaN if a fit failed. Two that overlap may still
        be told apart, as `tied` compares them split by split.
    params : tuple of dict
        Each setting's parameters.
    rows : tuple of tuple of int
        Each setting's rows in `cv_results_`.
    metric : str
        The name of the score.
    differences : tuple of Interval
        Each setting's score less the best one's, paired by split, with bounds that
        allow for the number of settings. A setting is worse if its upper bound is
        below 0. Where a runner-up beats it more clearly than the best does, that
        rival sets the bound.
    """

    best: int
    tied: tuple[int, ...]
    intervals: tuple[Interval, ...]
    params: tuple[dict[str, Any], ...]
    rows: tuple[tuple[int, ...], ...]
    metric: str
    differences: tuple[Interval, ...]

    def simplest(self, complexity: Complexity) -> int:
        """Return the simplest of the tied settings; of equally simple, the best.

        Parameters
        ----------
        complexity : str or callable
            As in :func:`simplest_tied`.

        Returns
        -------
        int
            The setting's number.
        """
        _COMPLEXITY.check("complexity", complexity)
        measure = complexity if callable(complexity) else partial(_size, complexity)
        return min(
            self.tied, key=lambda i: (measure(self.params[i]), -self.intervals[i].mean)
        )

    def status(self, setting: int) -> str:
        """Return "best", "tied", "worse" or "failed".

        Parameters
        ----------
        setting : int
            The setting's number.

        Returns
        -------
        str
            How the setting fared.
        """
        if setting in self.tied:
            return "best" if setting == self.best else "tied"
        return "failed" if math.isnan(self.intervals[setting].mean) else "worse"

    def label(self, setting: int) -> str:
        """Write a setting's parameters on one line.

        Parameters
        ----------
        setting : int
            The setting's number.

        Returns
        -------
        str
            Such as ``C=0.1, penalty='l2'``.
        """
        pairs = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.params[setting].items()
        )
        return " ".join(", ".join(pairs).split()) or "defaults"

    @property
    def order(self) -> list[int]:
        """The settings from the best to the worst, then those that failed."""
        return np.argsort([-i.mean for i in self.intervals], kind="stable").tolist()

    def to_frame(self) -> Any:
        """Return a pandas frame with one row for each setting, in their own order.

        Returns
        -------
        DataFrame
            The parameters, mean, bounds, difference from the best and status of each.
        """
        import pandas as pd

        return pd.DataFrame(
            {f"param_{name}": value for name, value in self.params[i].items()}
            | {"mean": interval.mean, "low": interval.low, "high": interval.high}
            | {"difference": self.differences[i].mean}
            | {"tied": i in self.tied, "status": self.status(i)}
            for i, interval in enumerate(self.intervals)
        )

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        best = self.intervals[self.best]
        write = number_writer(spec, [each.mean for each in self.intervals], best.margin)
        cells = [("", "score", "margin", "", "setting")]
        for i in self.order:
            each = self.intervals[i]
            numbers = write(each.mean), write(each.margin)
            mean, margin = ("", "") if self.status(i) == "failed" else numbers
            cells.append((str(i), mean, margin, self.status(i), self.label(i)))
        widths = [max(len(row[k]) for row in cells) for k in range(4)]
        lines = ["  ".join([*map(str.rjust, row, widths), row[4]]) for row in cells]
        n_tied, n_settings = len(self.tied), len(self.intervals)
        finding = (
            f"{n_tied} of {n_settings} settings are tied for the best"
            if n_tied > 1
            else f"1 of {n_settings} settings has the best"
        )
        level = percent(best.confidence)
        return "\n".join(
            [f"{finding} {self.metric} ({level} CI {best.covers})", *lines]
        )


def _size(name: str, params: dict[str, Any]) -> Any:
    if name not in params:
        raise ValueError(f"complexity names {name!r}; the search set {list(params)}.")
    return math.inf if params[name] is None else params[name]


def rank_candidates(
    search: Any,
    *,
    metric: str | None = None,
    confidence: float = 0.95,
    test_ratio: float | None = None,
) -> Ranking:
    """Find the settings of a fitted search that cannot be told from the best.

    Splits share training rows, so their scores are not independent. The standard
    errors allow for that as Nadeau and Bengio proposed. A setting is tied unless
    another beats it by a paired t test, corrected for the number of settings.

    Where `random_state` was searched, its values are averaged as seeds. A setting
    with a failed fit is never tied.

    Parameters
    ----------
    search : estimator
        A fitted `GridSearchCV`, `RandomizedSearchCV` or
        `SeedEnsembleLogisticRegressionCV`, or a pipeline that ends in one.
    metric : str, default=None
        Which of several metrics to rank by. None takes that of `refit`.
    confidence : float, default=0.95
        How often the truly best setting should be among the tied.
    test_ratio : float, default=None
        The test rows of a split divided by its training rows. Needed only if
        that cannot be told from the search's `cv`.

    Returns
    -------
    Ranking
        The best setting, those tied with it, and an interval for each.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skensemble.metrics import rank_candidates
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> search = GridSearchCV(tree, {"max_depth": [1, 2, 3, 4]})
    >>> rank_candidates(search.fit(*load_iris(return_X_y=True))).tied
    (1, 2, 3)
    """
    CONFIDENCE.check("confidence", confidence)
    (NONE | POSITIVE).check("test_ratio", test_ratio)
    while isinstance(search, Pipeline):
        search = search[-1]
    check_is_fitted(search)
    if not hasattr(search, "cv_results_"):
        raise TypeError(
            f"search must be a fitted search, such as GridSearchCV; got {search!r}."
        )
    scoring, refit = getattr(search, "scoring", None), getattr(search, "refit", None)
    if getattr(search, "multimetric_", False):
        metric = refit if metric is None and isinstance(refit, str) else metric
    elif metric == scoring:
        metric = None
    settings = read_settings(search.cv_results_, metric)
    if isinstance(scoring, str):
        settings = settings._replace(metric=scoring)
    return _rank(settings, search.cv, test_ratio, confidence)


def _rank(
    settings: Settings, cv: Any, test_ratio: float | None, confidence: float
) -> Ranking:
    # A split that no setting could score says nothing about any of them.
    scores = settings.scores[:, np.isfinite(settings.scores).any(axis=0)]
    worked = np.isfinite(scores).all(axis=1)
    if (n_splits := scores.shape[1]) < 2 or not worked.any():
        raise ValueError(
            "A ranking needs at least two splits, and a setting that has a score on "
            "all of them."
        )
    ratio = test_ratio or held_out_ratio(cv, settings.scores.shape[1])
    scores = np.where(worked[:, None], scores, np.nan).copy()  # sum as the search does
    best, intervals = int(np.nanargmax(scores.mean(axis=1))), []
    for own, rows in zip(scores, settings.rows, strict=True):
        covers = f"over {n_splits} splits" + f" of {len(rows)} seeds" * (len(rows) > 1)
        found = mean_over(own, ratio)._replace(mean=float(own.mean()), row_share=1.0)
        intervals.append(found.interval(confidence, covers, 0))
    differences = [
        _behind(own, scores[best], scores[worked], ratio, confidence) for own in scores
    ]
    for failed in np.flatnonzero(~worked):
        intervals[failed] = differences[failed] = no_interval(
            confidence, "a fit failed"
        )
    return Ranking(
        best,
        tuple(i for i, difference in enumerate(differences) if difference.high >= 0),
        tuple(intervals),
        tuple(settings.params),
        tuple(map(tuple, settings.rows)),
        settings.metric,
        tuple(differences),
    )


def _behind(
    own: np.ndarray,
    best: np.ndarray,
    rivals: np.ndarray,
    ratio: float,
    confidence: float,
) -> Interval:
    """Bound a setting's score less the best one's, as the rule for a tie does."""
    df, gaps = len(own) - 1, own - rivals
    t = max(float(t_quantile(confidence, df, max(len(rivals) - 1, 1))), 0)
    errors = math.sqrt(1 / len(own) + ratio) * gaps.std(axis=1, ddof=1)
    found = mean_over(own - best, ratio)
    error, rounding = math.sqrt(found.variance), 1e-12 * np.abs(own).mean()
    low, high = found.mean - t * error, found.mean + t * error + rounding
    # The truly best setting is at least as far ahead as any rival that beats this one.
    if (nearest := np.min(gaps.mean(axis=1) + t * errors) + rounding) < 0 <= high:
        high = max(nearest, found.mean)
    covers = f"for the difference from the best, over {len(own)} paired splits"
    bounds = float(low), float(high), float(high - low) / 2
    return Interval(found.mean, *bounds, error, df, confidence, covers, row_share=1.0)


def simplest_tied(
    complexity: Complexity,
    *,
    metric: str | None = None,
    confidence: float = 0.95,
    cv: Any = None,
) -> Callable[[Mapping[str, Any]], int]:
    """Make a `refit` rule that takes the simplest setting tied with the best.

    Parameters
    ----------
    complexity : str or callable
        A function from a setting's dict of parameters to a number that is lower
        for simpler ones. Or the name of a parameter that is such a number, where
        None counts as unlimited.
    metric : str, default=None
        Which metric to rank by, if the search has several.
    confidence : float, default=0.95
        As in :func:`rank_candidates`.
    cv : int or splitter, default=None
        The search's `cv`, which a search does not show to its `refit` rule. None
        assumes plain folds, or repeats of five if there are 15, 20, ... splits.

    Returns
    -------
    callable
        The value for `refit`. It maps `cv_results_` to a row of it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skensemble.metrics import simplest_tied
    >>> tree, grid = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 2, 3, 4]}
    >>> search = GridSearchCV(tree, grid, refit=simplest_tied("max_depth"))
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'max_depth': 2}
    """
    _COMPLEXITY.check("complexity", complexity)
    CONFIDENCE.check("confidence", confidence)
    return partial(_simplest_row, complexity, metric, confidence, cv)


def _simplest_row(
    complexity: Complexity,
    metric: str | None,
    confidence: float,
    cv: Any,
    results: Mapping[str, Any],
) -> int:
    settings = read_settings(results, metric)
    n_splits = settings.scores.shape[1]
    repeats_five = cv is None and n_splits > 10 and n_splits % 5 == 0
    ranking = _rank(settings, cv, 1 / 4 if repeats_five else None, confidence)
    return ranking.rows[ranking.simplest(complexity)][0]

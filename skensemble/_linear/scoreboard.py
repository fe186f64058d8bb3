"""Scores by setting and fold, kept and reported as `GridSearchCV` does."""

import numbers
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring

from .._core.scores import usual_score
from .._inputs.routing import keywords_for


def make_scorers(model: Any, scoring: Any) -> Any:
    """Return one scorer, or a dict of them by name."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return check_scoring(model, scoring)
    check_scoring(model, scoring)  # refuses a malformed collection
    named = scoring if isinstance(scoring, Mapping) else {s: s for s in scoring}
    return {name: check_scoring(model, each) for name, each in named.items()}


def _quick_score(name: Any, model: Any, X: Any, y: Any, weight: Any) -> float | None:
    """Compute the commonest scores without scikit-learn's millisecond of checks."""
    if name is None or name == "accuracy":
        return usual_score(y, model.predict(X), weight, classify=True)
    if name == "neg_log_loss" and np.array_equal(np.unique(y), model.classes_):
        own = model.predict_proba(X)[np.arange(len(y)), model.classes_.searchsorted(y)]
        eps = np.finfo(float).eps
        return float(np.average(np.log(own.clip(eps, 1 - eps)), weights=weight))
    return None


class ScoreBoard:
    """The scores and times of a search."""

    def __init__(
        self, params: list[dict[str, Any]], n_splits: int, scoring: Any, scorers: Any
    ) -> None:
        self._params, self._scoring, self._scorers = params, scoring, scorers
        self._shape = (len(params), n_splits)
        self._times = {name: np.zeros(self._shape) for name in ("fit", "score")}
        self._scores: dict[str, np.ndarray] = {}
        self._errors: list[Exception] = []
        self._scoring_error: Exception | None = None
        self.multimetric = isinstance(scorers, dict)
        self._named = scorers if self.multimetric else {"score": scorers}

    def route(self, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Return the arguments that each scorer gets of a fold's metadata."""
        return {
            name: keywords_for(scorer, "score", "sample_weight", metadata)
            for name, scorer in self._named.items()
        }

    def fail(self, error: Exception) -> None:
        """Note a fit that failed. Its scores stay NaN."""
        self._errors.append(error)

    def add(
        self, cell: tuple[int, int], model: Any, test: tuple[Any, ...], seconds: float
    ) -> None:
        """Score the fit of (setting, fold) on `test`: X, y and what `route` gave."""
        start, (X, y, keywords) = time.perf_counter(), test
        scores: dict[str, Any] = {}
        for name in self._named:
            try:
                scores |= self._score(name, model, X, y, keywords[name])
            except Exception as error:  # such as a class that the fold did not train on
                self._scoring_error = error
                message = f"Scoring failed, so {name!r} is NaN: {error}"
                warnings.warn(message, stacklevel=2)
        for name, score in scores.items():
            if not isinstance(score, numbers.Real):
                raise ValueError(f"scoring must return a number; got {score!r}.")
            self._scores.setdefault(name, np.full(self._shape, np.nan))[cell] = score
        self._times["fit"][cell] = seconds
        self._times["score"][cell] = time.perf_counter() - start

    def _score(
        self, name: str, model: Any, X: Any, y: Any, keywords: dict[str, Any]
    ) -> dict[str, Any]:
        score = _quick_score(self._scoring, model, X, y, keywords.get("sample_weight"))
        if score is None:
            score = self._named[name](model, X, y, **keywords)
        if isinstance(score, dict) and not isinstance(self._scorers, dict):
            self.multimetric = True
            return score
        return {name: score}

    def results(self) -> dict[str, Any]:
        """Return `cv_results_`. Warn of failed fits, and raise if none has a score."""
        n_fits = self._times["fit"].size
        if not self._scores:
            cause = self._errors[0] if self._errors else self._scoring_error
            raise ValueError(f"All {n_fits} fits failed to give a score: {cause}")
        for name in self._scorers if isinstance(self._scorers, dict) else ():
            self._scores.setdefault(name, np.full(self._shape, np.nan))
        if self._errors:
            warnings.warn(
                f"{len(self._errors)} of {n_fits} fits failed, and their scores are "
                f"NaN. The first: {self._errors[0]}",
                FitFailedWarning,
                stacklevel=2,
            )
        results: dict[str, Any] = {}
        for name, seconds in self._times.items():
            results[f"mean_{name}_time"] = seconds.mean(axis=1)
            results[f"std_{name}_time"] = seconds.std(axis=1)
        for name in dict.fromkeys(name for each in self._params for name in each):
            results[f"param_{name}"] = _parameter_column(self._params, name)
        results["params"] = self._params
        for name, scores in self._scores.items():
            for split, column in enumerate(scores.T):
                results[f"split{split}_test_{name}"] = column.copy()
            results[f"mean_test_{name}"] = means = scores.mean(axis=1)
            results[f"std_test_{name}"] = scores.std(axis=1)
            ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min")
            results[f"rank_test_{name}"] = ranks.astype(np.int32)
        return results


def _parameter_column(params: list[dict[str, Any]], name: str) -> np.ndarray:
    """Return a parameter's values, masked where a setting leaves it alone."""
    rows = [row for row, each in enumerate(params) if name in each]
    values = [params[row][name] for row in rows]
    numeric = all(isinstance(value, numbers.Real) for value in values)
    column = np.ma.masked_all(
        len(params), np.array(values).dtype if numeric else object
    )
    for row, value in zip(rows, values, strict=True):
        column[row] = value
    return column

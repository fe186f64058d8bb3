"""Scoring out-of-bag predictions with any metric."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from .._core.base import known_as
from .._core.scores import usual_score
from .._inputs.weights import check_weights
from .._tree.base import both_classes, each_label
from .._tree.links import by_row

_WANTS_PROBABILITIES = {"y_score", "y_proba", "y_prob"}


@known_as("BaggingTreeRegressor")
class _Regressed(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


@known_as("BaggingTree")
class _Classified(ClassifierMixin, BaseEstimator):
    """Hands a scorer the probabilities that it is given as X."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


@known_as("BaggingTree")
class _Labelled(_Classified):
    """Does so for several labels, given each one's probability as X."""

    def predict_proba(self, probabilities: np.ndarray) -> Any:
        return each_label(probabilities.T)

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(np.intp)


def make_scorer(
    metric: Any, target: np.ndarray, sample_weight: Any, classes: Any
) -> Callable[[np.ndarray, np.ndarray], float]:
    """Make `score(sums, votes)`, which rates the rows that have a prediction."""
    has_codes = classes is not None and target.ndim == 1
    kind = _Classified if has_codes else _Labelled
    model = _Regressed() if classes is None else kind(classes)
    if classes is not None and not has_codes:
        target = target.astype(np.intp)
    rate, weight = None, check_weights(sample_weight, len(target))
    if not isinstance(metric, bool | np.bool_):
        rate = _as_scorer(metric)
        # A metric may be a sum, so it gets the weights in the user's unit.
        weight = None if weight is None else np.asarray(sample_weight, np.float64)
    is_weighted = rate is None or _takes_weights(metric)

    def score(sums: np.ndarray, votes: np.ndarray) -> float:
        rows = np.flatnonzero(votes if weight is None else votes * weight)
        if len(rows) < 2:
            return np.nan
        outputs, truth = sums[:, rows] / votes[rows], target[rows]
        options = (
            {"sample_weight": weight[rows]}
            if is_weighted and weight is not None
            else {}
        )
        predictions = both_classes(outputs) if has_codes else by_row(outputs)
        if rate is not None:
            truth = classes[truth] if has_codes else truth
            return float(rate(model, predictions, truth, **options))
        chosen = predictions.argmax(axis=1) if has_codes else model.predict(predictions)
        classify = classes is not None
        return usual_score(
            truth, chosen, options.get("sample_weight"), classify=classify
        )

    return score


def _takes_weights(metric: Any) -> bool:
    metric = get_scorer(metric)
    if hasattr(metric, "get_metadata_routing"):  # a scorer knows what its metric takes
        return "sample_weight" in metric.get_metadata_routing().score.requests
    parameters = inspect.signature(metric).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _as_scorer(metric: Any) -> Callable[..., float]:
    if isinstance(metric, str):
        return get_scorer(metric)
    names = list(inspect.signature(metric).parameters)
    if names[:2] == ["estimator", "X"]:
        return metric

    def scorer(model: Any, predictions: Any, truth: Any, **options: Any) -> float:
        if not _WANTS_PROBABILITIES.intersection(names[1:2]):
            predictions = model.predict(predictions)
        elif truth.ndim == 1 and predictions.shape[1] == 2:
            predictions = predictions[:, 1]
        return metric(truth, predictions, **options)

    return scorer

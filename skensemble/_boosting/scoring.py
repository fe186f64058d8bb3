"""Rating a booster's held-out rows with any scorer, after each round."""

from collections.abc import Callable
from itertools import repeat
from statistics import fmean
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags

from .._core.scores import checked_score, find_quick_score
from .._inputs.indexing import as_indexable, take_rows
from .._tree.links import by_row


class _SoFar:
    """Looks to a scorer like the booster, as far as it has been trained."""

    def __init__(self, model: Any, X: Any, scores: np.ndarray) -> None:
        self._model, self._X, self._scores = model, X, scores
        if is_classifier(model):
            self.classes_ = model.classes_

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)

    def _scores_of(self, X: Any) -> np.ndarray:
        if X is not self._X:
            raise ValueError("In early stopping, scoring may predict its own X only.")
        return self._scores

    def predict(self, X: Any) -> np.ndarray:
        return self._model._to_predictions(self._scores_of(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._model._link.apply(self._scores_of(X))

    def decision_function(self, X: Any) -> np.ndarray:
        return by_row(self._scores_of(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return checked_score(self._model, y, self.predict(X), sample_weight)


def make_rater(
    model: Any, X: Any, target: np.ndarray, rows: np.ndarray, weight: np.ndarray
) -> Callable[[np.ndarray], float]:
    """Make a function that rates the scores, (outputs, rows), of some rows of X."""
    y, shares = target[rows], weight if np.ptp(weight) else None
    n_classes = len(getattr(model, "classes_", ()))
    quick = find_quick_score(model.scoring, n_classes)
    if quick and y.ndim == 1:
        return lambda scores: quick(y, model._link.apply(scores), shares)
    if quick and not n_classes:  # scikit-learn takes the mean over targets
        return lambda scores: fmean(map(quick, y.T, scores, repeat(shares)))
    if n_classes:
        y = model.classes_[y] if y.ndim == 1 else y.astype(model._label_type)
    X, scorer = take_rows(as_indexable(X), rows), check_scoring(model, model.scoring)
    keywords = {} if shares is None else {"sample_weight": shares}

    def rate(scores: np.ndarray) -> float:
        with config_context(
            skip_parameter_validation=True, enable_metadata_routing=False
        ):
            return float(scorer(_SoFar(model, X, scores), X, y, **keywords))

    return rate

"""Stacks of classifiers and of regressors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._core.base import public
from .._core.docs import shared_docs
from .._core.meta import Dataset, best_codes, predicts
from .._core.scores import usual_score
from .._inputs.indexing import count_rows
from .._inputs.routing import route_predict
from .base import Stack
from .folds import respond
from .labels import is_present, respond_labels

_docs = shared_docs(
    stack="""Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The base models, which may be pipelines or "drop". None takes models of
        different families that need no preprocessing.
    final_estimator : estimator, default=None
        Learns from the base models' out-of-fold predictions. None gives each
        member one weight, not negative and shrunk towards equal. With
        `passthrough`, or classifiers that give no probabilities, None is a
        penalized linear model on standardized columns.
    cv : int, splitter, list of (train, test) or "prefit", default=None
        None is five shuffled folds, or three from 5,000 rows up,
        stratified for classes and by group if `fit`
        gets `groups`. An integer is that many unshuffled folds, likewise. The
        test sets of a splitter may overlap and need not cover all rows. "prefit"
        takes the base models as they are, fitted on other rows than these.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, \
default="auto"
        What the final model sees of each base model. "auto" is the first of
        these that the model has.
    passthrough : bool, default=False
        Whether the final model sees the columns of X too.
    n_jobs : int, default=None
        The number of fits to run at once. None uses every core, but fits other
        libraries' models in turn if there are fewer than 10,000 rows.
    random_state : int or RandomState, default=None
        Seeds the default folds, and every nested `random_state` that is None.
    $verbose

    Attributes
    ----------
    estimators_ : list of estimators
        The base models that were not dropped, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    final_estimator_ : estimator
        The fitted final model. The default has each member's weight in `coef_`.
    stack_method_ : list of str
        The method that is called on each base model.
    oof_predictions_ : dict of ndarray
        By name, each member's output for each training row, from the folds that
        held it out. NaN for a row that none did. With "prefit", its own output.
    oof_scores_ : dict of float
        By name, each member's out-of-fold accuracy or R².
    oof_losses_ : dict of float
        By name, each member's out-of-fold log loss or squared error. NaN for a
        classifier that gave no probabilities.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings."""
)
_PREDICT_PARAMS = """**params : dict
    For the final model's `predict`. With metadata routing on, it must request them.
"""


def _final_has(method: str) -> Callable[["CVStacking"], bool]:
    def check(stack: "CVStacking") -> bool:
        # Every default has both methods. Another model's own error says what it lacks.
        return stack._final_model is None or bool(getattr(stack._final_model, method))

    return check


def _members_have_probabilities(stack: "CVStacking") -> bool:
    named = [model for _, model in stack._named() if model != "drop"]
    models = named if stack._n_labels else getattr(stack, "estimators_", named)
    return all(hasattr(model, "predict_proba") for model in models)


@public
@_docs
class CVStacking(ClassifierMixin, Stack):
    """Stack classifiers, also on grouped and time-ordered rows.

    A final model learns whom to trust from predictions for rows that the base
    models had not seen. With no arguments, it is a strong model for a raw data
    frame with categories and missing values.

    $stack
    classes_ : ndarray of shape (n_classes,)
        The labels. For a matrix of labels, a row [0, 1] for each.
    n_targets_ : int
        The number of columns of y. If there are several, each result has a column
        for each, and a model that takes one label is kept as a list of models.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import CVStacking
    >>> X, y = load_wine(return_X_y=True)
    >>> stack = CVStacking(random_state=0).fit(X[::2], y[::2])
    >>> stack.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def n_targets_(self) -> int:
        """The number of columns of y."""
        return len(self.classes_) if self.classes_.ndim == 2 else 1

    def _decode(self, values: np.ndarray) -> np.ndarray:
        """Turn what `predict` gave into the user's labels."""
        classes = self.classes_[0] if self._n_labels else self.classes_
        return classes[self._codes(values, "predict")]

    def _codes(self, values: np.ndarray, method: str) -> np.ndarray:
        if self._n_labels:
            return is_present(values, method).astype(np.intp)
        if method != "predict":
            return best_codes(values)
        return np.rint(values).clip(0, len(self.classes_) - 1).astype(np.intp)

    def _rate(
        self, values: np.ndarray, method: str, data: Dataset
    ) -> tuple[float, float]:
        codes = self._codes(values, method)
        loss = np.nan
        if method == "predict_proba":
            if self._n_labels:
                chosen = np.where(data.y, values, 1 - values)
            else:
                chosen = values[np.arange(len(values)), data.y]
            logs = np.log(chosen.clip(np.finfo(float).eps))
            loss = -np.average(logs, axis=0, weights=data.weight).mean()
        return usual_score(data.y, codes, data.weight, classify=True), float(loss)

    def _final(self, method: str, X: Any, /, **params: Any) -> np.ndarray:
        table = self._table_for(X)
        final = self.final_estimator_
        if self._n_labels:
            shape = count_rows(table), self._n_labels
            return respond_labels(final, method, table, *shape, **params)
        seen, n_classes = self._final_classes, len(self.classes_)
        return respond(final, method, table, seen, n_classes, **params)

    @predicts("(n_samples,)", _PREDICT_PARAMS)
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the final model's labels."""
        params = route_predict(self, "final_estimator_", params)
        return self._decode(self._final("predict", X, **params))

    @available_if(_final_has("predict_proba"))
    @predicts("(n_samples, n_classes)")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the final model's probabilities, in the order of `classes_`."""
        return self._final("predict_proba", X)

    @available_if(_final_has("decision_function"))
    @predicts("(n_samples,) or (n_samples, n_classes)")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the final model's decision function."""
        return self._final("decision_function", X)

    @predicts("(n_members, n_samples)")
    def predict_members(self, X: Any) -> np.ndarray:
        """Return each base model's labels."""
        self._check_fitted()
        values = np.stack(self._respond(X, ["predict"] * len(self.estimators_)))
        return self._decode(values)

    @available_if(_members_have_probabilities)
    @predicts("(n_members, n_samples, n_classes)")
    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Return each base model's probabilities."""
        self._check_fitted()
        return np.stack(self._respond(X, ["predict_proba"] * len(self.estimators_)))


@public
@_docs
class CVStackingRegressor(RegressorMixin, Stack):
    """Stack regressors, also on grouped and time-ordered rows.

    A final model learns whom to trust from predictions for rows that the base
    models had not seen. With no arguments, it is a strong model for a raw data
    frame with categories and missing values.

    $stack

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import CVStackingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> stack = CVStackingRegressor(random_state=0).fit(X[::2], y[::2])
    >>> stack.score(X[1::2], y[1::2]) > 0.4
    True
    """

    def _rate(
        self, values: np.ndarray, method: str, data: Dataset
    ) -> tuple[float, float]:
        loss = np.average((values - data.y) ** 2, weights=data.weight)
        return usual_score(data.y, values, data.weight, classify=False), float(loss)

    @predicts("(n_samples,)", _PREDICT_PARAMS)
    def predict(self, X: Any, **params: Any) -> Any:
        """Return the final model's predictions, and whatever `params` make it add."""
        table = self._table_for(X)
        if params := route_predict(self, "final_estimator_", params):
            return self.final_estimator_.predict(table, **params)
        return respond(self.final_estimator_, "predict", table, None, 0)

    @predicts("(n_members, n_samples)")
    def predict_members(self, X: Any) -> np.ndarray:
        """Return each base model's predictions."""
        self._check_fitted()
        return np.stack(self._respond(X, self.stack_method_))

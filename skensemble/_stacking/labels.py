"""A stack on a matrix of labels, with models that take one or that do not.

A model that takes none is fitted on each label in turn, and kept as a list. There, a
label that is the same in all rows has that value in place of a model.
"""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._core.meta import Dataset, finite_output
from .blend import ProbabilityBlend

ABSENT_OR_PRESENT = np.arange(2)


def fit_labels(estimator: Any, data: Dataset) -> Any:
    """Return the fitted estimator, or a list with a clone for each label."""
    if _takes_labels(estimator):
        return data.fit(estimator)
    models = []
    for j, y in enumerate(data.y.T):
        X = _table_for(estimator, data.X, j, data.y.shape[1])
        label = data._replace(X=X, y=y, classes=ABSENT_OR_PRESENT)
        models.append(label.fit(clone(estimator)) if np.ptp(y) else int(y[0]))
    return models


def _takes_labels(model: Any) -> bool:
    if isinstance(model, Pipeline):
        return _takes_labels(model.steps[-1][1])
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # a search
        return _takes_labels(model.estimator)
    tags = get_tags(model)
    return (
        tags.target_tags.multi_output
        or getattr(tags.classifier_tags, "multi_label", False)
        or isinstance(model, OneVsRestClassifier)  # its tags do not say so
    )


def _table_for(model: Any, X: Any, label: int, n_labels: int) -> Any:
    """Give a blend the members' probabilities of its own label alone."""
    is_blend = isinstance(model, ProbabilityBlend) and isinstance(X, np.ndarray)
    return X[:, label::n_labels] if is_blend else X


def respond_labels(
    model: Any, method: str, X: Any, n_rows: int, n_labels: int, /, **params: Any
) -> np.ndarray:
    """Call a method, for a column a label that speaks of its presence."""
    if isinstance(model, list):
        columns = [
            _respond_one(one, method, _table_for(one, X, j, n_labels), n_rows, params)
            for j, one in enumerate(model)
        ]
        values = np.column_stack(columns)
    elif isinstance(values := getattr(model, method)(X, **params), list):
        # A label that had one value in fit has one column.
        pairs = zip(values, model.classes_, strict=True)
        values = np.column_stack([p @ (np.asarray(c) == 1) for p, c in pairs])
    if np.shape(values) != (n_rows, n_labels):
        raise ValueError(
            f"{method} returned the shape {np.shape(values)}, for {n_rows} rows of "
            f"{n_labels} labels."
        )
    return finite_output(values, method)


def _respond_one(
    model: Any, method: str, X: Any, n_rows: int, params: dict[str, Any]
) -> np.ndarray:
    if isinstance(model, int):
        value = 2 * model - 1 if method == "decision_function" else model
        return np.full(n_rows, value)
    return np.reshape(getattr(model, method)(X, **params), (n_rows, -1))[:, -1]


def is_present(values: np.ndarray, method: str) -> np.ndarray:
    """Tell which labels the result of `respond_labels` speaks for."""
    return values > (0 if method == "decision_function" else 0.5)

"""Base models that were fitted before the stack, perhaps on other classes than it."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._core.meta import Dataset, naming
from .._inputs.indexing import take_rows
from .._inputs.targets import class_codes
from .folds import BaseModel


def check_prefit(members: list[BaseModel], data: Dataset) -> Dataset:
    """Check the members. Return the data, with the classes that only they know too."""
    known = {}
    for name, model, *_ in members:
        with naming(f"With cv='prefit', the base model {name!r} must be fitted"):
            check_is_fitted(model)
        _check_targets(name, model, data)
        if is_classifier(model) and hasattr(model, "classes_"):
            known[name] = model.classes_
    if data.classes is None:
        return data
    classes = data.classes
    for own in map(np.asarray, known.values()):
        if len(own) > len(classes) and _holds(own, classes):
            classes = np.sort(own)
    for name, own in known.items():
        are_codes = np.array_equal(own, np.arange(len(classes)))  # as XGBoost's are
        if not (are_codes or _holds(classes, np.asarray(own))):
            raise ValueError(
                f"The base model {name!r} was fitted on the classes "
                f"{np.asarray(own).tolist()}, but y has {data.classes.tolist()}."
            )
    return data._replace(classes=classes, y=class_codes(data.classes, classes)[data.y])


def _check_targets(name: str, model: Any, data: Dataset) -> None:
    """Two classes' probabilities have the shape of two labels', so ask `predict`."""
    with naming(f"The base model {name!r} failed to predict"):
        n_targets = np.prod(np.shape(model.predict(take_rows(data.X, slice(1)))))
    if n_targets != data.y[0].size:
        raise ValueError(
            f"The base model {name!r} was fitted on {n_targets} column(s) of y, but y "
            f"has {data.y[0].size}."
        )


def _holds(classes: np.ndarray, others: np.ndarray) -> bool:
    return classes.ndim == others.ndim == 1 and {*others.tolist()} <= {
        *classes.tolist()
    }


def known_classes(model: Any, classes: np.ndarray) -> np.ndarray:
    """Return the positions in `classes` of those that a classifier was fitted on."""
    own = getattr(model, "classes_", classes)
    if len(own) == len(classes):
        return np.arange(len(classes))
    return class_codes(np.asarray(own), classes)

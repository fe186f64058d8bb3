"""The rows that the user gives a booster to validate on."""

from typing import Any

import numpy as np

from .._inputs.targets import (
    check_indicators,
    check_regression_target,
    check_regression_targets,
    check_target,
    class_codes,
    count_targets,
)
from .._inputs.weights import apply_class_weight, check_weights
from .seeds import Validation


def read_validation(model: Any, X: Any, y: Any, weight: Any) -> Validation | None:
    """Check `X_val`, its target and its weights against what `fit` has read."""
    if X is None and y is None and weight is None:
        return None
    if X is None or y is None:
        raise ValueError("X_val and y_val must be given together.")
    X = model._read(X)
    weight = check_weights(weight, X.shape[0])
    if (n := count_targets(y)) != model.n_targets_:
        raise ValueError(f"y_val has {n} column(s), and y has {model.n_targets_}.")
    if n > 1 and hasattr(model, "classes_"):
        return Validation(X, check_indicators(y, X.shape[0], "y_val"), weight)
    if not hasattr(model, "classes_"):
        check = check_regression_targets if n > 1 else check_regression_target
        y = check(y, X.shape[0], "y_val")
        if weight is not None:  # a row without weight gets a harmless target
            y = y[np.where(weight > 0, range(len(y)), weight.argmax())]
        return Validation(X, y, weight)
    labels = check_target(y, X.shape[0], "y_val")
    if weight is not None:
        labels = labels[np.where(weight > 0, range(len(labels)), weight.argmax())]
    codes = class_codes(labels, model.classes_)
    if codes.min() < 0:
        raise ValueError(
            f"y_val has the class {labels[codes < 0].tolist()[0]!r}, which y lacks."
        )
    class_weight = getattr(model, "class_weight", None)
    weight = apply_class_weight(class_weight, model.classes_, codes, weight)
    return Validation(X, codes, weight)

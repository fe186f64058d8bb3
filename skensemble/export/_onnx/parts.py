"""What a fitted model is made of."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from ..._core.meta import MetaEnsemble


def unwrapped(model: Any) -> Any:
    """Return the model to which a search or a frozen model leaves its predictions."""
    if isinstance(model, FrozenEstimator):
        return unwrapped(model.estimator)
    if not (hasattr(model, "cv_results_") and hasattr(model, "refit")):
        return model
    if not hasattr(model, "best_estimator_"):
        raise NotFittedError(
            f"This {type(model).__name__} was fitted with refit=False, so it has no "
            "model to convert."
        )
    return unwrapped(model.best_estimator_)


def changes_nothing(step: Any) -> bool:
    """Tell if a step hands its columns on as they are."""
    if isinstance(step, FunctionTransformer):
        return step.func is None
    return step is None or step == "passthrough"


def steps_of(pipeline: Pipeline) -> list[tuple[str, Any]]:
    """Return the steps that do something, with their names."""
    return [pair for pair in pipeline.steps if not changes_nothing(pair[1])]


def at_end(model: Any, end: int) -> Any:
    """Return the estimator that takes a model's table (0), or that answers (-1)."""
    model = unwrapped(model)
    if isinstance(model, Pipeline) and (steps := steps_of(model)):
        return at_end(steps[end][1], end)
    return model


def count_columns(model: Any) -> int:
    """Return the number of columns of a model's `predict`."""
    model = at_end(model, -1)
    if hasattr(model, "n_targets_"):
        return model.n_targets_
    if not (get_tags(model).target_tags.multi_output or hasattr(model, "multilabel_")):
        return 1
    if isinstance(model, MetaEnsemble):
        return count_columns(model.estimators_[0])
    with warnings.catch_warnings(action="ignore"):  # that the row has no names
        return np.size(model.predict(np.ones((1, model.n_features_in_))))


def branches(model: ColumnTransformer) -> Iterator[tuple[str, Any, list[int]]]:
    """Yield the name, the transformer and the columns of each branch with output."""
    names = list(getattr(model, "feature_names_in_", ()))
    for name, step, chosen in model.transformers_:
        if (outputs := model.output_indices_[name]).stop > outputs.start:
            yield name, step, _positions(chosen, names, model.n_features_in_)


def _positions(chosen: Any, names: list[str], n_columns: int) -> list[int]:
    def place(key: Any, after: int = 0) -> Any:
        return names.index(key) + after if isinstance(key, str) else key

    if isinstance(chosen, slice):  # one of names includes its end
        chosen = slice(place(chosen.start), place(chosen.stop, 1), chosen.step)
    else:
        chosen = [place(key) for key in np.ravel(chosen).tolist()]
    return np.arange(n_columns)[chosen].tolist()

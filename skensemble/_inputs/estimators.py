"""Other people's estimators: how to seed them, and how to hand them weights."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .parameters import Rule
from .seeds import member_seeds

ESTIMATOR = Rule(
    "an estimator instance, such as LogisticRegression()",
    lambda value: (
        hasattr(value, "fit")
        and hasattr(value, "get_params")
        and not isinstance(value, type)
    ),
)

# In LightGBM, XGBoost and CatBoost the other names override random_state.
_SEED_NAMES = ("random_state", "seed", "random_seed")


def nested_estimators(estimator: Any) -> list[Any]:
    """Return an estimator and all those among its parameters, each once."""
    parts = [estimator, *filter(ESTIMATOR.accepts, estimator.get_params().values())]
    return list({id(part): part for part in parts}.values())


def seeded_clone(estimator: Any, seed: int, *, keep_set: bool = False) -> Any:
    """Clone an estimator, with a seed of its own in every nested `random_state`.

    The outermost one gets `seed` itself. With `keep_set`, only those that are
    None change.
    """
    estimator = clone(estimator)
    slots = [slot for part in nested_estimators(estimator) for slot in _slots(part)]
    seeds = [seed, *(member_seeds(seed, len(slots) - 1) if slots[1:] else [])]
    for (part, name, value), own_seed in zip(slots, map(int, seeds), strict=False):
        if name == "cv" and not (keep_set and value.random_state is not None):
            splitter = copy.copy(value)
            splitter.random_state = own_seed
            part.set_params(cv=splitter)
        elif name != "cv" and not (keep_set and value is not None):
            part.set_params(**{name: own_seed})
    return estimator


def _slots(estimator: Any) -> Iterator[tuple[Any, str, Any]]:
    """Yield the parameters of one estimator that hold a seed."""
    parameters = estimator.get_params(deep=False)
    names = [name for name in _SEED_NAMES if name in parameters]
    # CatBoost lists only the parameters that were given.
    if not names and "random_state" in inspect.signature(type(estimator)).parameters:
        names = ["random_state"]
    for name in names:
        yield estimator, name, parameters.get(name)
    splitter = parameters.get("cv")
    if hasattr(splitter, "random_state") and getattr(splitter, "shuffle", True):
        yield estimator, "cv", splitter


def wants_codes(estimator: Any) -> bool:
    """Tell whether a classifier takes only the labels 0, 1, ..., as XGBoost's do."""
    return any(
        type(part).__module__.startswith("xgboost.")
        for part in nested_estimators(estimator)
    )


def training_keywords(estimator: Any, weight: Any, groups: Any) -> dict[str, Any]:
    """Return the arguments of `fit` that give an estimator weights and groups."""
    return {
        keyword: values
        for metadata, values in (("sample_weight", weight), ("groups", groups))
        if values is not None
        for keyword in _keywords(estimator, metadata)
    }


def _keywords(estimator: Any, metadata: str) -> list[str]:
    """Name the arguments of `fit` that carry "sample_weight" or "groups".

    In a pipeline, each step that takes them gets them. Weights that would not
    reach the step that predicts are an error.
    """
    if isinstance(estimator, Pipeline):
        *earlier, last = estimator.steps
        return [
            f"{step_name}__{keyword}"
            for step_name, step in [
                *(s for s in earlier if _takes(s[1], metadata)),
                last,
            ]
            for keyword in _keywords(step, metadata)
        ]
    if _takes(estimator, metadata):
        request = get_routing_for_object(estimator)
        requests = request.fit.requests if isinstance(request, MetadataRequest) else {}
        return [] if requests.get(metadata) is False else [metadata]
    arguments = inspect.signature(estimator.fit).parameters.values()
    forwards = any(argument.kind is argument.VAR_KEYWORD for argument in arguments)
    if metadata == "groups":
        splitter = get_routing_for_object(getattr(estimator, "cv", None))
        return [metadata] if forwards and splitter.consumes("split", [metadata]) else []
    if not forwards:
        raise ValueError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without weights, "
            "or use a model that takes them."
        )
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return [metadata] if inner is None else _keywords(inner, metadata)


def _takes(step: Any, metadata: str) -> bool:
    if isinstance(step, Pipeline):
        return _takes(step.steps[-1][1], metadata)
    return hasattr(step, "fit") and metadata in inspect.signature(step.fit).parameters


def fit_estimator(estimator: Any, X: Any, y: Any, keywords: dict[str, Any]) -> Any:
    """Fit with `training_keywords`, whether routing is on or off."""
    with config_context(enable_metadata_routing=False):
        estimator.fit(X, y, **keywords)
    return estimator

"""Other people's estimators: what they are made of, and how to seed them."""

import copy
import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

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
    # A clone shares a frozen model with the user, so nothing may be set on it.
    frozen = {id(part.estimator) for part in parts if isinstance(part, FrozenEstimator)}
    return list({id(part): part for part in parts if id(part) not in frozen}.values())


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

"""The models of a stack that was given none."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .. import (
    BaggingTree,
    BaggingTreeRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
    SeedEnsembleLogisticRegression,
)
from .blend import LinearBlend, ProbabilityBlend
from .crossed import CrossedClassifier, CrossedRegressor
from .encoder import TableEncoder
from .nearby import NearbyClassifier, NearbyRegressor
from .ridge import RidgeRegressor

_TRUST = {"boosting": 9, "forest": 1, "nearby": 2.5, "linear": 1.5, "crossed": 6}
"""The default members' weights before any row is seen, which matter if rows are few."""


def default_members(classify: bool) -> list[tuple[str, Any]]:
    """Return base models of several families, each of which takes a raw table."""
    members: list[Any]
    if classify:
        members = [
            GradientBoostingLogistic(),
            BaggingTree(24, max_features="sqrt", min_samples_leaf=3),
            _encoded(NearbyClassifier(), rank_share=0.5),
            _encoded(SeedEnsembleLogisticRegression(4)),
            CrossedClassifier(),
        ]
    else:
        members = [
            GradientBoostingSquared(),
            BaggingTreeRegressor(24, max_features=0.4, min_samples_leaf=3),
            _encoded(NearbyRegressor(), rank_share=0.5),
            _encoded(RidgeRegressor()),
            CrossedRegressor(),
        ]
    return list(zip(_TRUST, members, strict=True))


def are_defaults(named: list[tuple[str, Any]]) -> bool:
    """Tell if these are the default members, which `set_params` may have changed."""
    return [name for name, _ in named] == list(_TRUST)


def default_prior(named: list[tuple[str, Any]]) -> list[float] | None:
    """Return the blend's prior for the default members, and None for others."""
    trust = [_TRUST.get(name, 1) for name, model in named if model != "drop"]
    return trust if are_defaults(named) else None


def _encoded(model: Any, rank_share: float = 0.0) -> Pipeline:
    # Whatever the global setting: a wide sparse table cannot become a data frame.
    encoder = TableEncoder(rank_share).set_output(transform="default")
    return Pipeline([("encoder", encoder), ("model", model)])


def first_encoder(model: Any) -> Any:
    """Return the `TableEncoder` that a pipeline starts with, or else the model."""
    first = model.steps[0][1] if isinstance(model, Pipeline) else model
    return first if isinstance(first, TableEncoder) else model


def default_final(
    classes: np.ndarray | None, methods: list[str], passthrough: bool, prior: Any
) -> Any:
    """Return a regularized final model that suits what it will see."""
    if classes is None:
        return _encoded(RidgeRegressor()) if passthrough else LinearBlend(prior=prior)
    if set(methods) == {"predict_proba"} and not passthrough:
        return ProbabilityBlend(prior=prior)
    return _encoded(SeedEnsembleLogisticRegression())

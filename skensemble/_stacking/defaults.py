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
from .encoder import TableEncoder
from .nearby import NearbyClassifier, NearbyRegressor
from .ridge import RidgeRegressor


def default_members(classify: bool, n_classes: int) -> list[tuple[str, Any]]:
    """Return base models of four families, each of which takes a raw table."""
    boosting: Any
    forest: Any
    if classify:
        # A round grows a tree for each class and seed, in each of six fits.
        boosting = GradientBoostingLogistic(n_seeds=2 if n_classes <= 8 else 1)
        forest = BaggingTree(50, max_features="sqrt")
        nearby, linear = NearbyClassifier(), SeedEnsembleLogisticRegression(4)
    else:
        boosting = GradientBoostingSquared(n_seeds=2)
        forest = BaggingTreeRegressor(50, max_features=0.4)
        nearby, linear = NearbyRegressor(), RidgeRegressor()
    return [
        ("boosting", boosting),
        ("forest", forest),
        ("nearby", _encoded(nearby, rank_share=0.5)),
        ("linear", _encoded(linear)),
    ]


def _encoded(model: Any, rank_share: float = 0.0) -> Pipeline:
    # Whatever the global setting: a wide sparse table cannot become a data frame.
    encoder = TableEncoder(rank_share).set_output(transform="default")
    return Pipeline([("encoder", encoder), ("model", model)])


def first_encoder(model: Any) -> Any:
    """Return the `TableEncoder` that a pipeline starts with, or else the model."""
    first = model.steps[0][1] if isinstance(model, Pipeline) else model
    return first if isinstance(first, TableEncoder) else model


def default_final(
    classes: np.ndarray | None, methods: list[str], passthrough: bool
) -> Any:
    """Return a regularized final model that suits what it will see."""
    if classes is None:
        return _encoded(RidgeRegressor()) if passthrough else LinearBlend()
    if set(methods) == {"predict_proba"} and not passthrough:
        return ProbabilityBlend()
    return _encoded(SeedEnsembleLogisticRegression())

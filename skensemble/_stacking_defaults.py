"""The models of a stack that was given none."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble

from ._blend import LinearBlend, ProbabilityBlend


def default_members(classify: bool) -> list[tuple[str, Any]]:
    """Return base models of different families."""
    if classify:
        return [
            ("boosting", skensemble.GradientBoostingLogistic()),
            ("forest", skensemble.BaggingTree(max_features="sqrt")),
        ]
    return [
        ("boosting", skensemble.GradientBoostingSquared()),
        ("forest", skensemble.BaggingTreeRegressor(max_features=0.33)),
    ]


def default_final(
    classes: np.ndarray | None, methods: list[str], passthrough: bool
) -> Any:
    """Return a regularized final model that suits what it will see."""
    if classes is None and not passthrough:
        return LinearBlend()
    if set(methods) == {"predict_proba"} and not passthrough:
        return ProbabilityBlend(classes)
    linear = RidgeCV() if classes is None else LogisticRegression(max_iter=1000)
    return make_pipeline(StandardScaler(with_mean=False), linear)

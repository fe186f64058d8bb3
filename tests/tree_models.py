"""Models and tables that the tests of the tree models share."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skensemble import (
    AdaBoostStump,
    BaggingTree,
    BaggingTreeRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
)

REGRESSORS = [BaggingTreeRegressor, GradientBoostingSquared]
CLASSIFIERS = [BaggingTree, GradientBoostingLogistic, AdaBoostStump]
MODELS = REGRESSORS + CLASSIFIERS
# A model with a number of classes; 0 is regression.
CASES = [(kind, 0) for kind in REGRESSORS]
CASES += [(kind, n_classes) for kind in CLASSIFIERS for n_classes in (2, 4)]


def seeded(kind, *args, **parameters):
    if kind is not AdaBoostStump:
        parameters.setdefault("random_state", 0)
    return kind(*args, **parameters)


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def as_classes(y, n_classes):
    if not n_classes:
        return y
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def target_for(kind, y):
    return as_classes(y, 2 * (kind in CLASSIFIERS))


def numbers(n_rows=200, n_features=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    return X, 2 * X[:, 0] + 0.1 * rng.standard_normal(n_rows)


def prebinned(n_rows=1500, n_features=6, n_values=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(n_values, size=(n_rows, n_features)).astype(float)
    u = X / n_values
    y = 3 * u[:, 0] + np.sin(6 * u[:, 1]) + 2 * u[:, 2] * u[:, 3]
    return X, y + 0.5 * rng.standard_normal(n_rows)


def mixed(n_rows=600, n_levels=12, seed=0):
    """Return a frame with a missing value in every tenth cell, and a target."""
    rng = np.random.default_rng(seed)
    level, x = rng.integers(n_levels, size=n_rows), rng.standard_normal(n_rows)
    y = rng.standard_normal(n_levels)[level] + x + 0.1 * rng.standard_normal(n_rows)
    X = pd.DataFrame(
        {
            "x": x,
            "town": pd.Categorical([f"town {k:04}" for k in level]),
            "count": rng.integers(9, size=n_rows).astype(float),
        }
    )
    return X.mask(rng.random(X.shape) < 0.1), y

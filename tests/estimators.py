"""One small model of every public class, and a table that all of them take."""

import numpy as np
from sklearn.base import is_classifier

import skensemble as sk

from .tree_models import as_classes, prebinned


def small_models():
    seeded = {"random_state": 0}
    return [
        sk.SeedEnsembleLogisticRegression(3, **seeded),
        sk.SeedEnsembleLogisticRegressionCV(
            {"alpha": [1e-3, 0.1]}, n_seeds=2, cv=3, **seeded
        ),
        sk.BaggingTree(8, max_depth=5, **seeded),
        sk.BaggingTreeRegressor(8, max_depth=5, **seeded),
        sk.AdaBoostStump(20),
        sk.GradientBoostingLogistic(12, n_seeds=2, **seeded),
        sk.GradientBoostingSquared(25, n_seeds=2, **seeded),
        sk.GradientBoostingRegressor(25, loss="huber", n_seeds=2, **seeded),
        sk.SeedEnsemble(sk.BaggingTreeRegressor(3, max_depth=4), n_seeds=2, **seeded),
        *(
            stack(cv=3, **seeded).set_params(
                boosting__n_estimators=9, forest__n_estimators=4, crossed__n_seeds=1
            )
            for stack in (sk.CVStacking, sk.CVStackingRegressor)
        ),
        sk.GradientBoostingQuantile(25, n_seeds=2, **seeded),
    ]


def name_of(model):
    return type(model).__name__


def table_for(model, n_rows=240):
    X, y = prebinned(n_rows, n_features=4)
    return X, np.array(["a", "b", "c"])[as_classes(y, 3)] if is_classifier(model) else y

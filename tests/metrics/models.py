"""Seeded models made of scikit-learn's, so that these tests need no kernel."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.datasets import make_classification, make_regression
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor


class Seeded(BaseEstimator):
    def __init__(self, n_seeds=5, depth=4, first_seed=0):
        self.n_seeds = n_seeds
        self.depth = depth
        self.first_seed = first_seed

    def fit(self, X, y):
        self.seeds_ = self.first_seed + np.arange(self.n_seeds)
        self.members_ = [
            clone(self.tree).set_params(max_depth=self.depth, random_state=s).fit(X, y)
            for s in self.seeds_
        ]
        self.classes_ = getattr(self.members_[0], "classes_", None)
        self.passes_ = []
        return self

    def predict_members(self, X):
        self.passes_.append(len(X))
        return np.stack([member.predict(X) for member in self.members_])


class SeededClassifier(ClassifierMixin, Seeded):
    tree = ExtraTreeClassifier(min_samples_leaf=5)

    def predict_proba_members(self, X):
        self.passes_.append(len(X))
        return np.stack([member.predict_proba(X) for member in self.members_])

    def predict_proba(self, X):
        return self.predict_proba_members(X).mean(axis=0)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class SeededRegressor(RegressorMixin, Seeded):
    tree = ExtraTreeRegressor()

    def predict(self, X):
        return self.predict_members(X).mean(axis=0)


def problem(n_classes, n_rows=400, **parameters):
    """Return a fitted model and test rows. No classes means regression."""
    if n_classes:
        X, y = make_classification(
            2 * n_rows, 6, n_informative=4, n_classes=n_classes, random_state=0
        )
    else:
        X, y = make_regression(2 * n_rows, 3, noise=20, random_state=0)
    model = (SeededClassifier if n_classes else SeededRegressor)(**parameters)
    return model.fit(X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:]

"""A loss is one class. These two exist here alone, and need no other change."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

from skensemble import GradientBoostingSquared
from skensemble._boosting.kernels.derivatives import put_derivatives, put_loss
from skensemble._boosting.losses import Loss, SquaredError, make_loss
from skensemble._simd.jit import kernel
from skensemble._simd.vector import LANES, convert, load
from skensemble._simd.vector_math import exp
from skensemble._tree.links import Link

from ..tree_models import prebinned

ALIKE = {"learning_rate": 0.2, "max_leaf_nodes": 8, "min_samples_leaf": 20}


class Counts(Loss, name="test counts"):
    link = Link("exponential", lambda scores: np.exp(scores[..., 0, :]))

    def check_target(self, target, name):
        if target.min() < 0:
            raise ValueError(f"{name} has a negative count.")

    def baseline(self, target, weight, n_outputs):
        return [np.log(np.average(target, weights=weight))]

    @staticmethod
    @kernel
    def derive(rows, start, stop, sums):
        for i in range(start, stop, LANES):
            score = convert(load(rows.scores, i, LANES), np.float32)
            count = convert(load(rows.target, i, LANES), np.float32)
            put_loss(rows, i, exp(score) - count * score, sums)
            put_derivatives(rows, 0, i, count - exp(score), exp(score), sums)


@dataclass
class Damped(SquaredError, name="test damped"):
    damping: float

    @staticmethod
    @kernel
    def fit_leaves(rows, leaves, n_nodes):
        for node in range(n_nodes):
            step = leaves.residuals[node] / leaves.curvatures[node]
            leaves.values[node] = step * rows.parameters[0]


def booster(loss, **parameters):
    model = GradientBoostingSquared(10, n_seeds=1, max_features=1.0, **ALIKE)
    vars(model).update(parameters, _loss_name=loss)
    return model


def test_a_new_loss_brings_its_link_baseline_targets_and_derivatives():
    X, y = prebinned()
    y = np.random.default_rng(0).poisson(np.exp(y / 2))
    theirs = HistGradientBoostingRegressor(
        loss="poisson", max_iter=10, l2_regularization=1.0, **ALIKE
    )
    ours = booster("test counts").fit(X, y)
    assert_allclose(ours.predict(X), theirs.fit(X, y).predict(X), rtol=1e-4)
    with pytest.raises(ValueError, match="y_val has a negative count"):
        ours.fit(X, y, X_val=X, y_val=-y)


def test_a_new_loss_brings_its_leaf_rule_and_parameters():
    X, y = prebinned()
    slower = booster("squared_error", learning_rate=0.05).fit(X, y)
    damped = booster("test damped", damping=0.25).fit(X, y)
    assert_allclose(damped.predict(X), slower.predict(X))


def test_an_unknown_loss_is_an_error():
    with pytest.raises(ValueError, match=r"one of .*'squared_error'.*; got 'hinge'"):
        make_loss("hinge", None)


def test_an_unused_loss_is_not_compiled():
    script = """
from skensemble import GradientBoostingSquared
from skensemble._boosting.losses import Binomial, Multinomial, SquaredError
GradientBoostingSquared(1).fit([[0.0], [1.0]], [0.0, 1.0])
losses = Binomial, Multinomial, SquaredError
assert [len(loss.derive.signatures) for loss in losses] == [0, 0, 1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)

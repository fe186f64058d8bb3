"""Weights of every size and unit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer, recall_score

from skensemble import (
    BaggingTree,
    BaggingTreeRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
)

from ..tree_models import MODELS, output, seeded
from .test_leaks import X_NEW, Y_NEW, base


def target(model, y):
    return y > 0 if is_classifier(model) else y


@pytest.mark.parametrize("heavy", [1e6, 1e12])
@pytest.mark.parametrize("kind", MODELS)
def test_one_heavy_row_leaves_the_others_learned(kind, heavy):
    (X, y), model = base(2000), seeded(kind)
    y, y_new = target(model, y), target(model, Y_NEW)
    plain = model.fit(X, y).score(X_NEW, y_new)
    model.fit(X, y, np.r_[heavy, np.ones(1999)])
    assert model.score(X_NEW, y_new) > plain - 0.015
    assert model.predict(X[:1]) == pytest.approx(y[:1], abs=0.5)


@pytest.mark.parametrize("low", [1, 2])
@pytest.mark.parametrize("kind", MODELS)
def test_the_unit_of_the_weights_is_of_no_account(kind, low):
    (X, y), model = base(600), seeded(kind, 20)
    if "min_samples_leaf" in model.get_params():
        model.set_params(min_samples_leaf=20)
    w = np.random.default_rng(0).integers(low, 6, 600)
    expected = output(model.fit(X, target(model, y), w), X)
    for other in (0.1 * w, w + 1e-9, (w / w.mean()).astype("f4"), w * 1e-200):
        assert_array_equal(output(model.fit(X, target(model, y), other), X), expected)


@pytest.mark.parametrize("min_samples_leaf", [1, 5])
@pytest.mark.parametrize("kind", [BaggingTree, GradientBoostingLogistic])
def test_balanced_classes_find_a_rare_class(kind, min_samples_leaf):
    model = seeded(kind, class_weight="balanced", min_samples_leaf=min_samples_leaf)
    recalls = []
    for seed in range(4):  # each has about 16 rows of the class to learn from
        X, y = base(22_000, seed)
        y = X[:, 0] + (y - X[:, 0]) / 2 > 2.7
        predicted = model.fit(X[:2000], y[:2000]).predict(X[2000:])
        recalls.append(recall_score(y[2000:], predicted, average=None))
    assert np.all(np.mean(recalls, axis=0) > [0.9, 0.8])


@pytest.mark.parametrize("kind", [GradientBoostingSquared, GradientBoostingLogistic])
def test_a_validation_row_of_weight_zero_is_dropped(kind):
    (X, y), model = base(600), seeded(kind)
    y = target(model, y) * 1.0
    expected = output(model.fit(X[:400], y[:400], X_val=X[401:], y_val=y[401:]), X)
    y[400], weight = 1e30, np.arange(200) > 0
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:], sample_weight_val=weight)
    assert_allclose(output(model, X), expected)


def test_an_out_of_bag_metric_gets_weights_if_it_takes_them():
    def median_error(y_true, y_pred):
        return np.median(abs(y_true - y_pred))

    def total(y_true, y_pred, sample_weight=None):
        return sample_weight.sum()

    (X, y), weight = base(200), 10.0 + np.arange(200) % 2
    for metric in (median_error, make_scorer(median_error)):
        model = seeded(BaggingTreeRegressor, oob_score=metric).fit(X, y, weight)
        assert model.oob_score_ == median_error(y, model.oob_prediction_)
    assert model.set_params(oob_score=total).fit(X, y, weight).oob_score_ == 2100

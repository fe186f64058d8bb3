"""The default stack and its parts, on odd weights, targets and tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils import compute_sample_weight

import skensemble as sk
from skensemble._inputs.weights import cap_heavy_rows

from ..tree_models import output

rng = np.random.default_rng(0)
X, X_NEW = rng.normal(size=(2, 2000, 4))
NOISE, NOISE_NEW = rng.normal(size=(2, 2000))
y, Y_NEW = X[:, 0] + NOISE, X_NEW[:, 0] + NOISE_NEW
NO_TREES = {"boosting": "drop", "forest": "drop", "crossed": "drop", "random_state": 0}
MODELS = [
    sk.SeedEnsembleLogisticRegression(4, random_state=0),
    sk.SeedEnsembleLogisticRegressionCV({"alpha": [1e-3]}, n_seeds=2, random_state=0),
    sk.NearbyClassifier(),
    sk.NearbyRegressor(),
    sk.RidgeRegressor(),
    sk.CVStacking().set_params(**NO_TREES),
    sk.CVStackingRegressor().set_params(**NO_TREES),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: type(m).__name__)


def target(model, values=y):
    return values > 0 if is_classifier(model) else values


def fitted(model, weight=None, X=X):
    return clone(model).fit(X, target(model), sample_weight=weight)


@every_model
@pytest.mark.parametrize("heavy", [[1e6], [1e12, 1e9]])
def test_heavy_rows_leave_the_others_learned(model, heavy):
    weight = np.r_[heavy, np.ones(len(y) - len(heavy))]
    plain, found = (
        fitted(model, w).score(X_NEW, target(model, Y_NEW)) for w in (None, weight)
    )
    # A logistic model owes the heavy rows a fit. scikit-learn's loses 0.1 to 0.2.
    assert found > plain - (0.07 if model in MODELS[:2] else 0.02)


@given(st.lists(st.floats(0, 1e30), min_size=1, max_size=50), st.floats(0.5, 100))
def test_capping_keeps_order_zeros_and_most_rows(weights, ratio):
    weight = np.sort([*weights, 1.0])
    capped = cap_heavy_rows(weight, ratio)
    assert_array_equal(capped, np.minimum(weight, capped[-1]))
    assert_array_equal(capped > 0, weight > 0)
    if capped[:-1].any() and ratio >= 1:
        assert capped[-1] <= ratio * capped[:-1].sum() * (1 + 1e-9)
        assert np.sum(capped < weight) ** 2 <= np.count_nonzero(weight)


@every_model
def test_weights_in_other_units(model):
    weight = 1.0 + np.arange(len(y)) % 5
    expected = output(fitted(model, weight), X_NEW)
    for other in (0.1 * weight, weight + 1e-9, np.float32(weight / weight.mean())):
        assert_allclose(output(fitted(model, other), X_NEW), expected, atol=1e-4)


@every_model
def test_a_wild_row_of_weight_zero_is_as_none(model):
    table = np.r_[np.full((1, 4), 1e300), X]
    labels = np.r_[7 if is_classifier(model) else -1e30, target(model)]
    found = clone(model).fit(table, labels, np.r_[0, np.ones(len(y))])
    expected = fitted(model)
    assert_allclose(output(found, X_NEW), output(expected, X_NEW), atol=1e-9)
    assert getattr(found, "best_score_", 0) == getattr(expected, "best_score_", 0)


def test_blends_ignore_a_wild_row_of_weight_zero():
    table, weight = np.c_[X[:, 0], X[:, 1]], np.r_[0, np.ones(len(y))]
    found = sk.LinearBlend().fit(np.r_[[[1e30, 0]], table], np.r_[1e30, y], weight)
    assert_allclose(found.coef_, sk.LinearBlend().fit(table, y).coef_)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[5]])
def test_weights_that_balance_the_classes(model):
    rare, rare_new = X[:, 0] + NOISE / 2 > 2.6, X_NEW[:, 0] + NOISE_NEW / 2 > 2.6
    model = clone(model).fit(X, rare, compute_sample_weight("balanced", rare))
    assert model.predict(X_NEW)[rare_new].mean() >= 0.8


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("passthrough", [False, True])
def test_predictions_keep_the_sign_of_the_target(sign, passthrough):
    stack = sk.CVStackingRegressor(passthrough=passthrough, random_state=0)
    stack.fit(X[:500], sign * np.exp(2 * X[:500, 0] + NOISE[:500] / 2))
    assert (sign * stack.predict(3 * X_NEW)).min() > 0


def test_a_trend_still_runs_past_what_was_seen():
    days = np.arange(100.0)[:, None]
    model = sk.RidgeRegressor().fit(days, 2000 - days[:, 0])
    assert_allclose(model.predict([[1000], [-1000]]), [1000, 3000], rtol=0.01)


@pytest.mark.parametrize("model", MODELS[2:5], ids=lambda m: type(m).__name__)
def test_columns_in_raw_units(model):
    def raw(X):
        return X * [1e-8, 1e6, 1, 1] + [0, 0, 1.7e9, 0]

    truth = target(model, Y_NEW)
    found = fitted(model, X=raw(X))
    assert found.score(raw(X_NEW), truth) > fitted(model).score(X_NEW, truth) - 0.1
    assert np.isfinite(output(found, np.full((1, 4), 1e100))).all()


@pytest.mark.parametrize(("code", "n_rows"), [(1e9, 1), (-9999, 20)])
def test_wild_values_do_not_flatten_an_encoded_column(code, n_rows):
    table = X.copy()
    table[:n_rows, 0] = code
    model = make_pipeline(sk.TableEncoder(), sk.RidgeRegressor()).fit(table, y)
    assert model.score(X_NEW, Y_NEW) > Ridge().fit(X, y).score(X_NEW, Y_NEW) - 0.04


def test_the_encoder_names_its_columns():
    towns = np.array(["Ely", "Rye", "Hove"])[np.arange(60) % 3]
    frame = pd.DataFrame({"age": np.r_[[np.nan] * 9, X[:51, 0]], "town": towns})
    pipeline = make_pipeline(sk.TableEncoder(), Ridge()).set_output(transform="pandas")
    table = pipeline.fit(frame, y[:60])[0].transform(frame)
    assert_array_equal(table["age_missing"], frame["age"].isna())
    for town in towns[:3]:
        assert_array_equal(table[f"town_{town}"] > 0, towns == town)


def test_a_global_output_setting_leaves_the_default_stack_alone():
    wide = sparse.random_array((60, 300), density=0.1, rng=0, format="csr")
    expected = clone(MODELS[6]).fit(wide, y[:60]).predict(wide)
    with config_context(transform_output="pandas"):
        assert_array_equal(clone(MODELS[6]).fit(wide, y[:60]).predict(wide), expected)


def test_a_blend_of_ones_own_with_a_class_that_no_fold_tests():
    labels = np.r_[0, 1 + (y[1:200] > 0)]
    members, cv = [("line", LogisticRegression())], TimeSeriesSplit(3)
    own, default = (
        sk.CVStacking(members, final_estimator=final, cv=cv).fit(X[:200], labels)
        for final in (sk.ProbabilityBlend(), None)
    )
    assert_array_equal(own.predict_proba(X_NEW), default.predict_proba(X_NEW))


@pytest.mark.parametrize(
    ("classes", "table", "labels", "message"),
    [
        (None, X, y > 0, "every member needs predict_proba"),
        (None, np.full((3, 4), 0.5), [0, 1, 2], "probabilities of 3 classes"),
        ([0, 1], np.full((3, 1), 0.5), [0, 1, 2], "label 2"),
        (None, np.full((3, 3), 0.5), [0.1, 0.2, 0.3], "use LinearBlend"),
    ],
)
def test_a_blend_refuses_what_are_no_probabilities(classes, table, labels, message):
    with pytest.raises(ValueError, match=message):
        sk.ProbabilityBlend(classes).fit(table, labels)


def test_a_frozen_member_is_left_as_it_is():
    ridge = Ridge().fit(X, y)
    sk.CVStackingRegressor([("frozen", FrozenEstimator(ridge))]).fit(X, y)
    assert ridge.random_state is None


def test_a_fit_on_many_classes_changes_no_parameter():
    stack = sk.CVStacking(cv=2)
    before = repr(stack.get_params())
    stack.fit(X[:48], np.arange(48) % 12)
    assert repr(stack.get_params()) == before


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (MODELS[0], "classes_ seeds_ _coef coef_ intercept_ n_iter_ loss_curves_"),
        (MODELS[1], "classes_"),
        (MODELS[2], "classes_ _y _weight _mean _columns _references projection_"),
        (MODELS[4], "coef_"),
        (MODELS[5], "classes_ estimators_ stack_method_"),
        (sk.SeedEnsemble(LogisticRegression(), n_seeds=2), "classes_ estimators_"),
        (sk.ProbabilityBlend(), "classes_ coef_ intercept_"),
        (sk.LinearBlend(), "coef_"),
        (sk.TableEncoder(), "_recipes categories_"),
    ],
)
def test_a_truncated_array_is_refused_on_load(model, names, n_classes):
    table = np.random.default_rng(0).random((60, 6))
    saved = pickle.dumps(clone(model).fit(table, np.arange(60) % n_classes))
    for name in names.split():
        damaged = pickle.loads(saved)
        setattr(damaged, name, getattr(damaged, name)[:-1])
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(pickle.dumps(damaged))

import pickle
from functools import partial

import numpy as np
import pytest
import shap
import treelite
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as scores
from sklearn.ensemble import HistGradientBoostingRegressor

from skensemble import (
    GradientBoostingRegressor,
    GradientBoostingSquared,
    export,
    metrics,
)
from skensemble._boosting.kernels.quantiles import select
from skensemble._simd.jit import kernel

from ..tree_models import prebinned

ALIKE = {
    "learning_rate": 0.2,
    "max_leaf_nodes": 8,
    "min_samples_leaf": 20,
    "max_features": 1.0,
}
METRICS = {
    "squared_error": scores.mean_squared_error,
    "absolute_error": scores.mean_absolute_error,
    "huber": scores.mean_absolute_error,
    "quantile": partial(scores.mean_pinball_loss, alpha=0.8),
    "poisson": scores.mean_poisson_deviance,
    "gamma": scores.mean_gamma_deviance,
    "tweedie": partial(scores.mean_tweedie_deviance, power=1.5),
}
every_loss = pytest.mark.parametrize("loss", METRICS)


def booster(loss, *args, **parameters):
    parameters = {"quantile": 0.8, "n_seeds": 1, "random_state": 0} | parameters
    return GradientBoostingRegressor(*args, loss=loss, **parameters)


def amounts(n_rows=1500, seed=0):
    X, y = prebinned(n_rows, seed=seed)
    return X, np.exp(y / 2)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "poisson", "gamma"])
def test_a_loss_is_that_of_scikit_learn(loss):
    X, y = amounts(1501)
    alike = ALIKE | {"l2_regularization": 0.0, "loss": loss, "quantile": 0.8}
    n_rounds = 10 if loss in ("poisson", "gamma") else 1  # signs soon tie
    ours = GradientBoostingRegressor(n_rounds, n_seeds=1, **alike).fit(X, y)
    theirs = HistGradientBoostingRegressor(max_iter=n_rounds, **alike).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-3)
    ours.set_params(n_estimators=40).fit(X, y)
    theirs.set_params(max_iter=40).fit(X, y)
    losses = [METRICS[loss](y, model.predict(X)) for model in (ours, theirs)]
    assert_allclose(*losses, rtol=0.03)


def test_squared_error_is_the_model_of_that_name():
    X, y = amounts()
    theirs = GradientBoostingSquared(n_seeds=1, random_state=0).fit(X, y)
    assert_array_equal(booster("squared_error").fit(X, y).predict(X), theirs.predict(X))


@kernel
def quantile_of(values, weights, n, quantile):
    return select(values, weights, n, quantile)


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=1, max_size=70),
    st.floats(0.01, 0.99),
)
def test_select_is_the_quantile_of_repeated_values(pairs, quantile):
    values, weights = np.transpose(pairs)
    padded = (np.pad(part, (0, 16)).astype(np.float32) for part in (values, weights))
    expected = np.quantile(np.repeat(values, weights), quantile)
    found = quantile_of(*padded, len(pairs), quantile)
    assert found == pytest.approx(expected, abs=1e-5)


@every_loss
def test_the_recorded_losses_are_those_of_the_stages(loss):
    (X, y), (X_val, y_val) = amounts(), amounts(300, 1)
    weight = np.arange(300) % 3
    model = booster(loss, 8).fit(
        X, 50 * y, X_val=X_val, y_val=50 * y_val, sample_weight_val=weight
    )
    trained = [METRICS[loss](50 * y, p) for p in model.staged_predict(X)]
    held = [
        METRICS[loss](50 * y_val, p, sample_weight=weight)
        for p in model.staged_predict(X_val)
    ]
    assert_allclose(model.train_loss_[0], trained, rtol=1e-4)
    assert_allclose(model.validation_loss_[0], held, rtol=1e-4)


@every_loss
def test_weights_are_repeated_rows(loss):
    X, y = amounts(400)
    weight = np.arange(400) % 4
    repeated = booster(loss).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(booster(loss).fit(X, y, weight).predict(X), repeated.predict(X))


@every_loss
@pytest.mark.parametrize("unit", [2.0**-60, 2.0**70])
def test_the_unit_of_the_target_does_not_matter(loss, unit):
    X, y = amounts(400)
    scaled = booster(loss, 10).fit(X, y * unit).predict(X) / unit
    assert_allclose(scaled, booster(loss, 10).fit(X, y).predict(X), rtol=1e-6)


def huber_like(y, raw):
    root = np.hypot(1, raw - y)
    return (raw - y) / root, 1 / root


@pytest.mark.parametrize("loss", [*METRICS, huber_like])
@pytest.mark.parametrize("sign", [1, -1])
def test_constraints_hold_under_every_loss(loss, sign):
    X, y = amounts()
    y *= np.exp(np.cos(X[:, 1] / 3))
    model = booster(loss, 60, monotonic_cst=[0, sign, 0, 0, 0, 0]).fit(X, y)
    grid = X[:100].repeat(40, axis=0)
    grid[:, 1] = np.tile(np.arange(40), 100)
    steps = sign * np.diff(model.predict(grid).reshape(100, 40))
    assert steps.min() > -1e-12
    assert steps.max() > 0


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_outliers_hardly_matter(loss):
    (X, y), (X_test, y_test) = amounts(), amounts(seed=1)
    spoiled = np.where(np.arange(len(y)) % 25, y, 1e9)
    errors = [
        np.abs(booster(loss).fit(X, target).predict(X_test) - y_test).mean()
        for target in (y, spoiled)
    ]
    assert errors[1] < 1.12 * errors[0]


def test_a_far_group_is_no_outlier():
    X, y = amounts()
    y += 1e6 * (X[:, 4] > 35)
    assert booster("absolute_error").fit(X, y).score(X, y) > 0.999


def test_a_quantile_is_learned_from_a_target_that_is_mostly_zero():
    X, y = amounts(3000)
    y *= X[:, 0] > 33
    predicted = booster("quantile").fit(X, y).predict(X)
    assert np.abs(predicted[y == 0]).mean() < 0.01 * y[y > 0].mean()
    assert 0.7 < np.mean((y <= predicted)[y > 0]) < 0.9


def test_exposure_is_a_weight_on_the_rate():
    rng = np.random.default_rng(0)
    x, years = rng.integers(2, size=4000), rng.uniform(0.1, 2, 4000)
    counts = rng.poisson(years * (0.2 + x))
    model = booster("poisson", 200).fit(x[:, None], counts / years, years)
    rates = np.bincount(x, counts) / np.bincount(x, years)
    assert_allclose(model.predict([[0], [1]]), rates, rtol=1e-3)


@pytest.mark.parametrize(
    ("loss", "value", "message"),
    [
        ("poisson", -1, "poisson loss needs targets of at least 0, but y has -1"),
        ("tweedie", -2, "tweedie loss needs targets of at least 0, but y has -2"),
        ("gamma", 0, "gamma loss needs targets above 0, but y has 0"),
    ],
)
def test_targets_out_of_range_are_refused_unless_they_weigh_nothing(
    loss, value, message
):
    X, y = amounts(200)
    y[0] = value
    with pytest.raises(ValueError, match=message):
        booster(loss).fit(X, y)
    ignored = booster(loss, 5).fit(X, y, np.arange(200) > 0)
    assert_allclose(ignored.predict(X), booster(loss, 5).fit(X[1:], y[1:]).predict(X))


@every_loss
def test_a_constant_target_is_predicted(loss):
    X, _ = amounts(100)
    assert_allclose(booster(loss).fit(X, np.full(100, 7)).predict(X), 7, rtol=1e-5)


def squared(y, raw):
    return raw - y, 1.0


def test_an_own_function_trains_and_stops_like_the_loss_that_it_copies():
    (X, y), (X_test, y_test) = amounts(), amounts(seed=1)
    own, built_in = (
        booster(f, 10, **ALIKE).fit(X, y) for f in (squared, "squared_error")
    )
    assert_allclose(own.predict(X), built_in.predict(X), rtol=1e-4)
    assert_allclose(2 * np.diff(own.train_loss_), np.diff(built_in.train_loss_), 1e-3)
    own = pickle.loads(pickle.dumps(booster(squared, n_seeds=2).fit(X, y)))
    assert own.n_iter_.max() < 1000
    assert own.score(X_test, y_test) > built_in.score(X_test, y_test)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, raw: raw - y, "a gradient and a hessian"),
        (lambda y, raw: (np.sign(raw - y), 0.0), "hessians of 0 only"),
        (lambda y, raw: (raw - y, -1.0), "hessians of at least 0"),
        (lambda y, raw: (raw - y / y.sum(), 1.0), "each row by itself"),
    ],
)
def test_a_faulty_function_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        booster(function).fit(*amounts(100))


@pytest.mark.parametrize("loss", ["quantile", "poisson"])
def test_exports_and_intervals(loss):
    X, y = amounts(300)
    model = booster(loss, 6, n_seeds=3).fit(X, y)
    predicted = model.predict(X)
    exported = treelite.gtil.predict(export.to_treelite(model), X)
    assert_allclose(exported.ravel(), predicted, rtol=1e-6)
    explainer = shap.TreeExplainer(export.to_shap(model))
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_allclose(np.exp(totals) if loss == "poisson" else totals, predicted, 1e-6)
    members = [scores.r2_score(y, member) for member in model.predict_members(X)]
    interval = metrics.seed_interval(model, X, y, of="member")
    assert interval.mean == pytest.approx(np.mean(members))

"""Prediction intervals, against simulations whose true quantiles are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.metrics import mean_pinball_loss
from sklearn.utils.estimator_checks import check_estimator

from skensemble import GradientBoostingQuantile
from skensemble._quantiles import centres

from ..callbacks import Recorder
from ..tree_models import mixed

LEVELS = [0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995]
TARGETS = {
    "uneven": lambda X, e, u: 2 * X[:, 0] + np.exp(X[:, 1] / 2) * e,
    "noise": lambda X, e, u: e,
    "heavy": lambda X, e, u: X[:, 0] + np.tan(np.pi * u),
    "zeros": lambda X, e, u: np.exp(X[:, 0] + e) * (u < 0.2),
    "signed zeros": lambda X, e, u: (X[:, 0] + e) * (u < 0.2),
    "counts": lambda X, e, u: stats.poisson.ppf(u, np.exp(X[:, 0] / 2 + 1)),
}


def draw(n_rows, seed=0, kind="uneven"):
    rng = np.random.default_rng(seed)
    X, e = rng.standard_normal((n_rows, 4)), rng.standard_normal(n_rows)
    return X, TARGETS[kind](X, e, rng.random(n_rows))


def new(*args, **parameters):
    return GradientBoostingQuantile(*args, **{"random_state": 0} | parameters)


def coverage(model, X, y, confidence=0.9):
    low, high = model.predict_interval(X, confidence=confidence).T
    return np.mean((low <= y) & (y <= high))


def test_check_estimator():
    results = check_estimator(GradientBoostingQuantile(), on_skip=None)
    assert "failed" not in {result["status"] for result in results}


def test_quantiles_are_near_the_true_ones_and_adapt_to_the_row():
    model, (X, y) = new().fit(*draw(4000)), draw(8000, 1)
    for level, found in zip(LEVELS, model.predict_quantiles(X, LEVELS).T, strict=True):
        true = TARGETS["uneven"](X, stats.norm.ppf(level), None)
        ours, best = (mean_pinball_loss(y, q, alpha=level) for q in (found, true))
        assert ours < (1.1 if 0.01 < level < 0.99 else 1.3) * best
        error = np.sqrt(level * (1 - level) * (1 / 4000 + 1 / 8000))
        assert np.mean(y <= found) == pytest.approx(level, abs=3 * error)
    for rows in (X[:, 1] < -0.8, X[:, 1] > 0.8):
        assert 0.86 < coverage(model, X[rows], y[rows]) < 0.95


@pytest.mark.parametrize("kind", TARGETS)
def test_intervals_cover_with_200_rows(kind):
    models = [new().fit(*draw(200, seed, kind)) for seed in range(8)]
    X, y = draw(1500, 99, kind)
    for level, least in [(0.5, 0.48), (0.9, 0.89), (0.99, 0.985)]:
        assert np.mean([coverage(model, X, y, level) for model in models]) > least
    assert np.mean([coverage(model, X, y) for model in models]) < 0.97


@pytest.mark.parametrize("kind", ["zeros", "signed zeros"])
def test_the_median_of_mostly_zeros_is_zero(kind):
    X, y = draw(1000, kind=kind)
    quantiles = new().fit(X, y).predict_quantiles(draw(500, 1)[0], [1e-4, 0.5])
    assert_array_equal(quantiles[:, 1], 0)
    assert (quantiles.min() < 0) == (y.min() < 0)


def test_quantiles_of_counts_are_counts():
    X, y = draw(1000, kind="counts")
    assert set(new().fit(X, y).predict_quantiles(X, [0.05, 0.5, 0.8]).flat) <= set(y)


def test_an_outlier_does_not_widen_the_intervals():
    X, y = draw(1000)
    usual = np.diff(new().fit(X, y).predict_interval(X))
    y[0] = 1e12
    assert np.median(np.diff(new().fit(X, y).predict_interval(X)) / usual) < 1.15


def clustered(seed):
    rng, groups = np.random.default_rng(seed), np.arange(3000) // 10
    X = rng.standard_normal((300, 4))[groups] + 0.01 * rng.standard_normal((3000, 4))
    return X, rng.standard_normal(300)[groups] + 0.2 * rng.standard_normal(3000), groups


def test_intervals_hold_for_new_groups():
    (X, y, groups), (X_new, y_new, _) = clustered(0), clustered(1)
    assert coverage(new().fit(X, y), X_new, y_new) < 0.7
    assert 0.86 < coverage(new().fit(X, y, groups=groups), X_new, y_new) < 0.96


def test_intervals_hold_for_rows_like_the_validation_rows():
    def drifted(seed):
        X, y = draw(1500, seed)
        return X, y + 3 + 2 * draw(1500, seed + 9, "noise")[1]

    X_val, y_val = drifted(1)
    model = new().fit(*draw(1000), X_val=X_val, y_val=y_val)
    assert model.n_calibration_rows_ == 1500
    assert 0.87 < coverage(model, *drifted(2)) < 0.93


def test_weights_decide_which_rows_are_covered():
    X, y = draw(3000, kind="noise")
    weight = np.exp(y - y.max())  # tilts a standard normal to a mean of 1
    quantiles = new().fit(X, y, weight).predict_quantiles(X, [0.1, 0.5, 0.9])
    assert_allclose(
        quantiles.mean(axis=0), stats.norm.ppf([0.1, 0.5, 0.9], 1), atol=0.2
    )
    weight = np.append(1e9, np.ones(2999))
    assert 0.85 < coverage(new().fit(X, y, weight), *draw(3000, 1, "noise")) < 0.97


def test_order_copies_and_threads_change_nothing():
    X, y = draw(300)
    counts = np.arange(300) % 4
    expected = new(n_jobs=1).fit(X, y, counts / 7).predict_quantiles(X, LEVELS)
    rows = np.random.default_rng(0).permutation(np.arange(300).repeat(counts))
    model = new(n_jobs=3).fit(X[rows], y[rows])
    assert_array_equal(model.predict_quantiles(X, LEVELS), expected)
    assert model.n_calibration_rows_ == 225


def test_chance_repeats_are_observations_of_their_own():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(5000, 1))
    model = new().fit(X, rng.poisson(2 + 8 * X[:, 0]))
    expected = stats.poisson.ppf([0.08, 0.5, 0.9], [[2], [10]])
    assert_array_equal(model.predict_quantiles([[0], [1]], [0.08, 0.5, 0.9]), expected)


def test_every_kind_of_table():
    X, y = draw(400)
    X[X < 0.3] = 0
    expected = new().fit(X, y).predict_interval(X)
    for form in (sparse.csr_array, sparse.csc_matrix, pd.DataFrame, pl.DataFrame):
        assert_allclose(new().fit(form(X), y).predict_interval(form(X)), expected)
    X, y = mixed(1600)
    X["id"] = [f"user {k % 700}" for k in range(1600)]
    X["day"] = pd.date_range("2024", periods=1600)
    model = new().fit(X[::2], y[::2])
    with pytest.warns(UserWarning, match="missing") as caught:
        assert coverage(model, X[1::2], y[1::2]) > 0.87
    assert len(caught) == 1
    assert model.score(X[::2], y[::2]) > 0.5


def test_stopping():
    X, y = draw(500)
    assert_array_equal(new(300).fit(X, y).n_iter_, [300] * 5)
    stopped = new(300, early_stopping=True).fit(X, y).n_iter_
    assert stopped.max() < 300
    assert new(n_iter_no_change=1).fit(X, y).n_iter_.sum() < stopped.sum()


def test_a_callback_can_stop_with_a_calibrated_model():
    model = new(n_jobs=1).set_callbacks(Recorder(coverage, stop=True)).fit(*draw(2000))
    assert model.predict_members(draw(7)[0]).shape == (1, 7)
    assert model.n_calibration_rows_ == 400
    assert 0.86 < coverage(model, *draw(2000, 1)) < 0.95


def test_a_large_table_calibrates_the_mean_of_the_boosters(monkeypatch):
    monkeypatch.setattr(centres, "_AMPLE_ROWS", 6000)
    X = draw(9000)[0]
    y = X[:, 0] * X[:, 1] + X[:, 2]  # without noise, one booster errs far more
    model = new(100).fit(X[:6000], y[:6000])
    assert model.n_calibration_rows_ == 1000
    assert 0.87 < coverage(model, X[6000:], y[6000:]) < 0.93


def test_a_saved_model_stops_growing(monkeypatch):
    monkeypatch.setattr(centres, "MAX_REFERENCES", 1000)
    model = new(10, max_leaf_nodes=8)
    small, large = (len(pickle.dumps(model.fit(*draw(n)))) for n in (1000, 20_000))
    assert large < 1.1 * small


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([0.0, 1.0]) | st.floats(-1e100, 1e100), min_size=2),
    st.lists(st.floats(0, 1, exclude_min=True, exclude_max=True), min_size=1),
)
def test_quantiles_are_finite_and_never_cross(targets, levels):
    X = draw(len(targets))[0]
    model = new(5).fit(X, targets)
    quantiles = model.predict_quantiles(X, levels)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles[:, np.argsort(levels)]) >= 0).all()
    assert_array_equal(model.predict_quantiles(X[:1], levels[0]), quantiles[:1, :1])
    assert_array_equal(model.predict(X), model.predict_quantiles(X, 0.5)[:, 0])


def test_a_constant_target_is_its_own_interval():
    X = draw(50)[0]
    assert_array_equal(new().fit(X, np.full(50, 0.3)).predict_interval(X), 0.3)


def test_refusals():
    X, y = draw(50)
    model = new(3).fit(X, y)
    for levels in ([0, 0.5], [5, 95], [np.nan], [[0.5]], "median", None):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict_quantiles(X, levels)
    with pytest.raises(ValueError, match="confidence must be"):
        model.predict_interval(X, confidence=90)
    with pytest.raises(ValueError, match="one group"):
        model.fit(X, y, groups=np.zeros(50))
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="learning_rate must be"):
        clone(model).set_params(learning_rate=-1).fit(X, y)
    model._boosters.pop()
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))

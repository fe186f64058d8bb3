"""`algorithm="real"`, against a NumPy reference, scikit-learn and simulations."""

import pickle
import signal
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shap
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from skensemble import AdaBoostStump, export
from skensemble._tree.kernels.nodes import Forest

from ..export.test_export import assert_treelite_agrees
from ..tree.test_sparse import by_dense_loops, wide
from ..tree_models import as_classes, mixed, numbers, prebinned
from .reference import real_adaboost

Real = partial(AdaBoostStump, algorithm="real")


@pytest.mark.parametrize(
    ("n_classes", "n_columns", "rate"), [(2, 19, 1), (2, 4, 0.5), (3, 9, 1), (11, 5, 1)]
)
def test_stumps_match_a_numpy_reference(n_classes, n_columns, rate):
    X, y = prebinned(1100, n_columns, n_values=7)
    rng = np.random.default_rng(0)
    X[:, 1:][rng.random(X[:, 1:].shape) < 0.1] = np.nan
    y, weight = as_classes(y, n_classes), rng.integers(1, 4, len(y))
    rounds = list(real_adaboost(X, y, weight, 40, rate, categorical=[0, 1]))
    model = Real(40, learning_rate=rate, categorical_features=[0, 1]).fit(X, y, weight)
    assert_allclose(model.estimator_errors_, [r.error for r in rounds], rtol=1e-4)
    assert_allclose(model.estimator_weights_, [r.size for r in rounds], rtol=1e-3)
    stages = list(model.staged_decision_function(X))
    assert_allclose(stages, [r.scores.squeeze() for r in rounds], atol=1e-4)
    assert set(np.flatnonzero(model.feature_importances_)) == {r.column for r in rounds}


def test_scikit_learns_checks():
    check_estimator(Real())


def test_an_unknown_algorithm_is_refused():
    with pytest.raises(ValueError, match=r"algorithm.*real"):
        AdaBoostStump(algorithm="SAMME.R").fit([[0], [1]], [0, 1])


def test_as_accurate_as_newton_stumps():
    X, y = prebinned(12_000)
    y, train, test = as_classes(y, 2), slice(4000), slice(4000, None)
    peer = HistGradientBoostingClassifier(max_depth=1, max_iter=200, learning_rate=0.5)
    ours, theirs = (
        log_loss(y[test], model.fit(X[train], y[train]).predict_proba(X[test]))
        for model in (Real(), peer)
    )
    assert ours < 1.01 * theirs


def test_digits_are_told_apart_better_than_by_discrete_stumps():
    X, y = load_digits(return_X_y=True)
    real, discrete = (
        log_loss(y[1::2], model.fit(X[::2], y[::2]).predict_proba(X[1::2]))
        for model in (Real(), AdaBoostStump())
    )
    assert real < 0.85 * discrete


@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_the_sparse_loop_finds_the_stumps_of_the_dense_one(n_classes):
    X, y = wide(1500)
    y, weight = as_classes(y, n_classes), np.random.default_rng(0).uniform(1, 2, len(y))
    expected = by_dense_loops(lambda: Real(30).fit(X, y, weight))
    model = Real(30).fit(sparse.csr_array(X), y, weight)
    assert_allclose(model.estimator_errors_, expected.estimator_errors_, rtol=1e-4)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("table", [partial(mixed, 40_000, 300), partial(wide, 9000)])
def test_threads_change_no_bit(table, n_classes):
    X, y = table()
    y = as_classes(y, n_classes)
    one, *more = (Real(25, n_jobs=n).fit(X, y) for n in (1, 2, 3))
    for model in more:
        assert_array_equal(model.decision_function(X), one.decision_function(X))


def test_a_set_has_no_bit_beyond_its_levels():
    """Such bits would be left over from whatever a thread had sorted before."""
    X, y = prebinned(2000, 4, n_values=7)
    model = Real(60, categorical_features=[0, 1, 2, 3]).fit(X, as_classes(y, 2))
    words = Forest(*model._forest).level_sets[1::2]  # each follows its column
    assert len(words) == 60
    assert not np.any(words >> 8)  # 7 levels, and missing values


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_category_of_noise_changes_nothing(n_classes):
    X, y = prebinned(9000)
    X, y = pd.DataFrame(X).add_prefix("x"), as_classes(y, n_classes)
    noise = pd.Categorical(np.random.default_rng(1).integers(500, size=len(y)))
    plain, noisy = (
        Real().fit(table[:3000], y[:3000]).predict_proba(table[3000:])
        for table in (X, X.assign(noise=noise))
    )
    assert_allclose(noisy, plain, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stump_splits_sets_of_levels(n_classes):
    level = np.random.default_rng(0).permutation(1200) % 60
    X = pd.DataFrame({"level": pd.Categorical(level)})
    assert Real(n_classes).fit(X, level % n_classes).score(X, level % n_classes) == 1


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [0.25] * 4])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_values"),
    [(300, 30, 999), (100, 300, 999), (3000, 10, 999), (1000, 1, 200), (400, 2, 12)],
)
def test_noise_gets_the_classes_shares(n_rows, n_columns, n_values, shares):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(3000 + n_rows, n_columns))
    y = rng.choice(len(shares), len(X), p=shares)
    found = Real().fit(X[3000:], y[3000:]).predict_proba(X[:3000])
    prior = np.tile(shares, (3000, 1))
    assert log_loss(y[:3000], found) < log_loss(y[:3000], prior) + 0.02


@pytest.mark.parametrize("shape", [(200, 10), (300, 30), (2000, 30)])
def test_probabilities_on_a_noisy_table_beat_a_coin(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((shape[0] + 3000, shape[1]))
    y = rng.logistic(size=len(X)) < 1.5 * X[:, 0]
    model = Real().fit(X[3000:], y[3000:])
    assert log_loss(y[:3000], model.predict_proba(X[:3000])) < np.log(2) - 0.03


def test_wrong_labels_do_not_take_over():
    X, y = numbers(6000)
    flipped = (y > 0) ^ (np.random.default_rng(1).random(len(y)) < 0.1)
    shares = Real(1000).fit(X[:3000], flipped[:3000]).predict_proba(X[3000:])
    assert np.mean(shares.argmax(axis=1) == (y[3000:] > 0)) > 0.97
    assert shares.max(axis=1).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", [float, "category"])
@pytest.mark.parametrize("n_values", [1, 2])
def test_without_a_useful_cut_one_stump_holds_the_shares(n_values, kind):
    X = pd.DataFrame({"x": np.arange(40) // 4 % n_values}).astype(kind)
    model = pickle.loads(pickle.dumps(Real().fit(X, np.arange(40) % 4 == 0)))
    assert model.n_iter_ == 1
    assert_allclose(model.predict_proba(X), [[0.75, 0.25]] * 40, atol=1e-6)
    assert not model.feature_importances_.any()


@pytest.mark.filterwarnings("error")
@given(
    seed=st.integers(0, 2**32 - 1),
    n_rows=st.integers(12, 300),
    n_classes=st.integers(2, 6),
    rate=st.sampled_from([1e-3, 1.0, 3.0, 10.0]),
    spread=st.sampled_from([0, 1, 10]),
)
def test_odd_problems_get_finite_scores_under_their_bound(
    seed, n_rows, n_classes, rate, spread
):
    X, y = mixed(n_rows, seed=seed)
    y = as_classes(y, n_classes)
    weight = np.random.default_rng(seed).lognormal(0, spread, n_rows)
    model = Real(60, learning_rate=rate).fit(X, y, weight)
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert np.all((model.estimator_errors_ >= 0) & (model.estimator_errors_ <= 0.5))
    assert np.all(model.estimator_weights_ >= 0)
    if spread < 10:  # beyond that, the heaviest rows are capped
        errors = 1 - np.array(list(model.staged_score(X, y, weight)))
        assert np.all(errors <= model.training_error_bound_)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_bound_is_twice_the_misplaced_probability(n_classes):
    X, y = mixed(2000)
    y = as_classes(y, n_classes)
    model = Real(50).fit(X, y)
    own = np.array(list(model.staged_predict_proba(X)))[:, np.arange(len(y)), y]
    expected = np.minimum(2 * np.mean(1 - own, axis=1), 1)
    assert_allclose(model.training_error_bound_, expected, rtol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_exports_agree(n_classes):
    X, y = numbers(400)
    X[::5, 0] = np.nan
    model = Real(20).fit(X, as_classes(y, n_classes))
    assert_treelite_agrees(model, X, X)
    explainer = shap.TreeExplainer(export.to_shap(model))
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, model.decision_function(X), atol=1e-6)


def test_ctrl_c_leaves_no_model():
    X = numbers(30_000, 20)[0]
    Real(2).fit(X, X[:, 0] > 0)  # so that the signal meets no compiler
    endless = Real(1_000_000, learning_rate=0.001, n_jobs=2)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(X, X[:, 0] > 0)
    assert not hasattr(endless, "n_iter_")

"""SHAP values of tree models."""

import gzip
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import skensemble as sk
from skensemble.inspection import _shap, _tree_shap, shap_values

from ..test_saved_models import FOLDER, saved_table
from ..tree_models import CASES, MODELS, as_classes, mixed, prebinned, seeded
from .references import brute_force, by_leaves, raw_output, total, trees_of


def assert_exact(model, X):
    found, (values, base) = shap_values(model, X), brute_force(model, X)
    tolerance = {"rtol": 0, "atol": 1e-12 * (1 + np.abs(raw_output(model, X)).max())}
    assert_allclose(found.values, values, **tolerance, strict=True)
    assert_allclose(found.base_values, base, **tolerance, strict=True)
    assert_allclose(total(found), raw_output(model, X), **tolerance)
    return found


def raw_frame(n_rows=400):
    X, y = mixed(n_rows)
    rng = np.random.default_rng(1)
    days, size = rng.integers(300, size=n_rows), rng.integers(3, size=n_rows)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    X["size"] = pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True)
    return X.assign(constant=1.0), y + days / 100 * size


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
def test_values_are_shapleys_on_a_raw_frame_with_weights(kind, n_classes):
    X, y = raw_frame()
    weight = np.random.default_rng(0).exponential(size=len(y)) * (np.arange(400) > 9)
    model = seeded(kind, 4).fit(X, as_classes(y, n_classes), sample_weight=weight)
    found = assert_exact(model, X[:37])
    assert found.feature_names == list(X)
    assert not found.values[:, -1].any()
    assert found.output_names == (list(range(4)) if n_classes == 4 else None)


@pytest.mark.parametrize(
    "loss", ["absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]
)
def test_each_loss(loss):
    X, y = mixed(200)
    level = {"quantile": 0.8} if loss == "quantile" else {}
    model = sk.GradientBoostingRegressor(3, loss=loss, n_seeds=2, **level)
    found = assert_exact(model.fit(X, np.exp(y / 2)), X[:9])
    is_log = loss in ("poisson", "gamma", "tweedie")
    assert found.output == ("log of the prediction" if is_log else "prediction")


@pytest.mark.parametrize("n_classes", [3, 70])
@pytest.mark.parametrize(
    "model",
    [
        sk.GradientBoostingLogistic(2, n_seeds=1, max_depth=3),
        sk.GradientBoostingLogistic(2, n_seeds=2, multi_strategy="multi_output_tree"),
        sk.BaggingTree(2, min_samples_leaf=2),
        sk.AdaBoostStump(5),
    ],
)
def test_many_classes(model, n_classes):
    X, y = mixed(350)
    assert_exact(model.fit(X, as_classes(y, n_classes)), X[:5])


@pytest.mark.parametrize("n_targets", [3, 8, 67])
def test_following_the_leaves_is_following_the_outputs(n_targets, monkeypatch):
    X, y = prebinned(300, 24)
    Y = y[:, None] * np.random.default_rng(0).exponential(size=(300, n_targets))
    model, found = sk.BaggingTreeRegressor(2, max_depth=25).fit(X, Y), []
    for choice in (False, True):
        monkeypatch.setattr(_tree_shap, "_suits_leaves", lambda *_, own=choice: own)
        found.append(shap_values(model, X[:40]))
    assert_allclose(found[0].values, found[1].values, 0, 1e-12)
    assert_allclose(total(found[1]), model.predict(X[:40]), 0, 1e-12)


@pytest.mark.parametrize("kind", MODELS[:4])
def test_several_targets_and_labels(kind):
    X, y = mixed(200)
    Y = np.column_stack([y, 1e3 * X["count"].fillna(-1) - 3e3])
    model = seeded(kind, 3)
    found = assert_exact(model.fit(X, Y > 0 if is_classifier(model) else Y), X[:5])
    assert found.output_names == [0, 1]


def test_a_category_of_many_levels_is_one_player():
    X, y = mixed(3000, n_levels=600)
    model = sk.BaggingTreeRegressor(2, max_depth=7, random_state=0).fit(X, y)
    assert np.bincount(model._bins[0]).max() > 1
    assert_exact(model, X[:20])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_real_stumps_and_one_tree_of_a_forest(n_classes):
    X, y = mixed(200)
    y = as_classes(y, n_classes)
    assert_exact(sk.AdaBoostStump(9, algorithm="real").fit(X, y), X[:9])
    assert_exact(sk.BaggingTree(3).fit(X, y).estimators_[1], X[:9])


def test_seeds_that_stop_at_different_rounds():
    X, y = mixed(150)
    model = sk.GradientBoostingSquared(max_depth=2, random_state=0).fit(X, y)
    assert len(set(model.n_iter_)) > 1
    assert_exact(model, X[:3])


@given(
    st.sampled_from(CASES),
    st.integers(8, 120),
    st.integers(1, 5),
    st.integers(1, 70),
    st.integers(0, 2**16),
)
def test_any_small_table(case, n_rows, n_features, n_explained, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.integers(1, 9), size=(n_rows + n_explained, n_features)) * 1.0
    X[rng.random(X.shape) < rng.choice([0, 0.3])] = np.nan
    y = rng.permutation(n_rows) % (case[1] or 9)
    model = seeded(case[0], 2, categorical_features=[0] if seed % 2 else None)
    X[n_rows:, 0] = rng.choice(X[:n_rows, 0], n_explained)
    assert_exact(model.fit(X[:n_rows], y), X[n_rows:])


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
def test_values_are_those_of_shap(kind, n_classes):
    import shap

    X, y = prebinned(400, 12)
    model = seeded(kind, 5).fit(X, as_classes(y, n_classes))
    expected = shap.TreeExplainer(sk.export.to_shap(model)).shap_values(X[:20])
    if kind is sk.BaggingTree and n_classes == 2:
        expected = expected[..., 1]
    assert_allclose(shap_values(model, X[:20]).values, expected, atol=1e-6)


def test_a_tree_far_deeper_than_a_hundred_levels():
    X, y = np.eye(150), np.random.default_rng(0).standard_normal(150)
    model = sk.BaggingTreeRegressor(1, bootstrap=False).fit(sparse.csr_array(X), y)
    (tree,) = trees_of(model)
    assert len(set(tree.feature)) == 150  # a chain, as each split peels off one row
    deepest = tree.feature[tree.left >= 0][-1]
    rows = np.array([X[deepest], np.arange(150) % 2])
    found = shap_values(model, sparse.csr_array(rows))
    assert_allclose(found.values, [by_leaves(tree, x) for x in rows], 0, 1e-12)
    assert_allclose(total(shap_values(model, X)), y, 0, 1e-12)


@pytest.mark.parametrize("n_players", [1, 2, 7, 74, 75, 300, 5000])
def test_the_points_integrate_every_size_of_subset(n_players):
    size = _tree_shap.count_points(np.array([n_players]))[0]
    t, weights = _tree_shap._gauss_legendre(int(size))
    k, n = np.arange(n_players)[:, None], n_players - 1
    logs = k * np.log(t) + (n - k) * np.log1p(-t) - special.betaln(k + 1, n - k + 1)
    assert np.abs(np.exp(logs) @ weights - 1).mean() < 1e-14 * (n_players + 100)


@pytest.fixture(scope="module")
def words():
    X = sparse.random_array((300, 3000), density=0.005, format="csr", rng=0)
    y = np.digitize(X[:, :1000].sum(axis=1), [2, 3])
    return sk.BaggingTree(3, max_features="sqrt", random_state=0).fit(X, y), X


def test_a_wide_sparse_table(words):
    model, X = words
    found = shap_values(model, X[:40])
    assert_allclose(total(found), model.predict_proba(X[:40]), 0, 1e-12)
    assert_array_equal(found.values, shap_values(model, X[:40].toarray()).values)
    used = shap_values(model, X[:40].tocoo(), used_only=True)
    columns = [found.feature_names.index(name) for name in used.feature_names]
    assert len(columns) < 1000
    assert_array_equal(used.values, found.values[:, columns])
    assert not np.delete(found.values, columns, axis=1).any()


def test_a_result_too_large_for_a_sparse_table_is_refused(words, monkeypatch):
    monkeypatch.setattr(_shap, "MAX_VALUES", 90_000)
    with pytest.raises(
        ValueError, match="at most 10 rows at a time, or pass used_only"
    ):
        shap_values(*words)


def test_memory_beside_the_result_does_not_grow_with_the_rows():
    X, y = prebinned(40_000, 20)
    model = sk.GradientBoostingSquared(3, n_jobs=1).fit(X[:500], y[:500])
    shap_values(model, X[:1])
    tracemalloc.start()
    found = shap_values(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < found.values.nbytes + found.base_values.nbytes + 2**20


def test_the_bits_of_a_row_depend_on_nothing_else(monkeypatch):
    X, y = mixed(1500)
    model = sk.BaggingTree(6, random_state=0, n_jobs=1).fit(X, as_classes(y, 3))
    expected = shap_values(model, X).values
    assert_array_equal(shap_values(model, X[77:78]).values, expected[77:78])
    assert_array_equal(shap_values(model, pl.from_pandas(X)).values, expected)
    monkeypatch.setattr(_tree_shap, "_WORK_A_CALL", 2**16)
    assert_array_equal(shap_values(model.set_params(n_jobs=3), X).values, expected)
    monkeypatch.setattr(_tree_shap, "_SPLITS_A_PLAN", 700)
    assert_allclose(shap_values(model, X).values, expected, 0, 1e-14)


@pytest.mark.parametrize("used_only", [False, True])
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_uses_no_column(kind, used_only):
    X = np.ones((10, 2))
    model = seeded(kind, 2).fit(X, np.arange(10) % 2)
    found = shap_values(model, X, used_only=used_only)
    assert not found.values.any()
    assert found.values.shape == (10, len(found.feature_names))
    assert_allclose(found.base_values, raw_output(model, X), atol=1e-15)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_of_format_1(kind):
    saved = (FOLDER / f"{kind.__name__}.format1.pickle.gz").read_bytes()
    model = pickle.loads(gzip.decompress(saved))[0]
    assert_exact(model, saved_table(model)[0][:5])


def test_the_table_is_checked_as_predict_checks_it():
    X, y = mixed(50)
    with pytest.raises(NotFittedError):
        shap_values(sk.BaggingTreeRegressor(), X)
    model = sk.BaggingTreeRegressor(2).fit(X, y)
    with pytest.raises(ValueError, match="feature names should match"):
        shap_values(model, X[["town", "x", "count"]])
    with pytest.raises(ValueError, match="0 sample"):
        shap_values(model, X[:0])

"""Wide tables that are mostly zeros, against the dense loops and scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import (
    AdaBoostStump,
    BaggingTree,
    BaggingTreeRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
)
from skensemble._tree import sparse as layout
from skensemble._tree.forest import find_splits
from skensemble._tree.kernels.binning import Bins
from skensemble._tree.kernels.nodes import Forest

from ..tree_models import CASES, as_classes, output, seeded
from .test_binning import bins_of
from .test_models import odd_problems

every_case = pytest.mark.parametrize(("kind", "n_classes"), CASES)
seeds = st.integers(0, 2**32 - 1)


def wide(n_rows=500, n_columns=400, seed=0, gaps=True):
    """Return a table with both signs, ties and two full columns, and a target."""
    rng = np.random.default_rng(seed)
    shares = np.r_[1, 1, 0.5, 0.3, 0.2, np.full(n_columns - 5, 0.015)]
    X = rng.standard_normal((n_rows, n_columns)).round(1)
    X[:, 1] += 9
    X[:, 3], X[:, 4] = np.abs(X[:, 3]), -np.abs(X[:, 4])
    X *= rng.random(X.shape) < shares
    y = X[:, :20].sum(axis=1) + 0.3 * rng.standard_normal(n_rows)
    for column in (0, 3, 4, 7) if gaps else ():
        is_missing = rng.random(n_rows) < 0.1
        X[is_missing, column] = np.nan
        y += is_missing * rng.choice([-3, 3])
    return X, y


def by_dense_loops(work):
    """Do some work as if no table were wide enough for the sparse loops."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "MIN_COLUMNS", 2**31)
        return work()


def test_the_tables_here_take_the_sparse_loops():
    X, rows = wide()[0], np.arange(500)
    assert layout.is_sparse(X, bins_of(X), rows)
    assert not layout.is_sparse(X + 1, bins_of(X + 1), rows)


@given(seeds, st.sampled_from([2, 5, 255]), st.booleans())
def test_bins_are_those_of_the_dense_table(seed, max_bins, weighted):
    rng, X = np.random.default_rng(seed), wide(80, 30, seed)[0]
    X[:, 8], X[:, 9], X[:, 10], X[:5, 11] = 0, np.nan, 3, np.inf
    X[:, 12] = np.where(rng.random(80) < 0.5, 2, np.nan)
    weight = rng.integers(4, size=80) * 1.0 if weighted else None
    stored = sparse.csr_array(X)
    stored.data[::9] = 0
    found, expected = (bins_of(t, weight, max_bins) for t in (stored, stored.toarray()))
    for own, other in zip(found, expected, strict=True):
        assert_array_equal(own, other)


@every_case
@pytest.mark.parametrize("step", [1, 16])
def test_the_container_does_not_matter(kind, n_classes, step):
    X, y = wide()
    if step > 1:  # these are the rows by which a dense table is judged at first
        X[::step, 20:50] = 1
    y, model = as_classes(y, n_classes), seeded(kind, 6)
    expected = output(model.fit(sparse.csr_array(X), y), sparse.csr_array(X))
    for table in (X, np.asfortranarray(X), pd.DataFrame(X).astype({9: "Float64"})):
        assert_array_equal(output(model.fit(table, y), table), expected)


@pytest.mark.parametrize(
    ("kind", "n_classes", "noise"),
    [(*case, 0) for case in CASES] + [(GradientBoostingSquared, 0, 1)],
)
def test_same_bits_on_any_number_of_threads(kind, n_classes, noise):
    X, y = wide(9000)
    X[:, 200:] = X[:, :200] * (np.arange(200) > 1)  # so that columns tie
    X[:, :9] *= np.random.default_rng(0).uniform(1, 1.1, (9000, 9))
    X, y, model = sparse.csr_array(X), as_classes(y, n_classes), seeded(kind, 5)
    if "n_seeds" in model.get_params():
        model.set_params(n_seeds=1, subsample=0.8, split_noise=noise)
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 2, 3))
    for other in others:
        assert_array_equal(other._forest[0], one._forest[0])
        assert_array_equal(output(other, X), output(one, X))


@every_case
def test_whole_weights_are_repeats_and_zero_drops(kind, n_classes):
    X, y = wide()
    X, y, model = sparse.csr_array(X), as_classes(y, n_classes), seeded(kind, 8)
    weight = np.random.default_rng(0).integers(4, size=500)
    rows = np.repeat(np.arange(500), weight)
    if "min_samples_leaf" in model.get_params():
        model.set_params(min_samples_leaf=4)
    repeated = output(clone(model).fit(X[rows], y[rows]), X)
    assert_allclose(output(model.fit(X, y, weight), X), repeated, rtol=1e-9)


@given(seeds, st.sampled_from([0, 2, 4]), st.integers(1, 12))
def test_a_tree_is_as_good_as_scikit_learns(seed, n_classes, min_rows):
    X, y = wide(seed=seed)
    y = as_classes(y, n_classes)
    settings = {"max_depth": 2, "min_samples_leaf": min_rows}
    ours, theirs = (
        (BaggingTree, DecisionTreeClassifier)
        if n_classes
        else (BaggingTreeRegressor, DecisionTreeRegressor)
    )
    truth = np.eye(n_classes)[y] if n_classes else y
    errors = [
        np.mean((output(model.fit(X, y), X) - truth) ** 2)
        for model in (ours(1, bootstrap=False, **settings), theirs(**settings))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-9)


@given(seeds, st.sampled_from([0, 2, 5]), st.sampled_from([1, "sqrt", 0.5, 1.0]))
def test_a_full_tree_parts_all_rows(seed, n_classes, max_features):
    X, y = wide(seed=seed)
    X[:, 0], y = np.arange(500) % 250, as_classes(y, n_classes)
    X[:, 1] = np.arange(500) // 250
    kind = BaggingTree if n_classes else BaggingTreeRegressor
    tree = kind(1, bootstrap=False, max_features=max_features, random_state=seed)
    assert_allclose(tree.fit(X, y).predict(sparse.csr_array(X)), y)


def test_an_outlier_costs_a_deep_tree_no_precision():
    X, y = wide()
    X[0, 0], y[0] = 99, 1e13
    found = BaggingTreeRegressor(1, bootstrap=False, max_depth=4).fit(X, y).predict(X)
    expected = DecisionTreeRegressor(max_depth=3).fit(X[1:], y[1:]).predict(X[1:])
    assert_allclose(found[1:], expected)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 40, "min_samples_leaf": 9},
        {"max_depth": 3, "monotonic_cst": [1, -1, 1, -1, 1] * 80},
    ],
)
def test_a_booster_learns_as_the_dense_loop_does(n_classes, settings):
    X, y = wide(3000)
    y = as_classes(y, n_classes)
    kind = GradientBoostingLogistic if n_classes else GradientBoostingSquared
    model = kind(3, n_seeds=1, max_features=1.0, **settings)
    if n_classes > 2:
        model.set_params(monotonic_cst=None)
    if n_classes > 2 and "max_leaf_nodes" in settings:
        model.set_params(multi_strategy="multi_output_tree", random_state=0)
    weight = np.random.default_rng(0).uniform(0.5, 1.4, len(y))  # so that no cuts tie
    expected = by_dense_loops(lambda: clone(model).fit(X, y, weight))
    model.fit(X, y, weight)
    assert_allclose(model.train_loss_, expected.train_loss_, rtol=1e-4)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
def test_losses_are_those_of_the_predictions(held):
    X, y = wide(900)
    model = GradientBoostingSquared(9, n_seeds=1, subsample=0.7, random_state=0)
    model.fit(sparse.csr_array(X[:600]), y[:600], X_val=held(X[600:]), y_val=y[600:])
    errors = (np.array(list(model.staged_predict(sparse.csr_array(X)))) - y) ** 2
    assert_allclose(model.train_loss_[0], errors[:, :600].mean(axis=1), rtol=1e-4)
    assert_allclose(model.validation_loss_[0], errors[:, 600:].mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("kind", [BaggingTreeRegressor, GradientBoostingSquared])
@pytest.mark.parametrize("n_columns", [400, 1200])
def test_a_column_is_drawn_as_often_as_max_features_says(kind, n_columns):
    X = wide(500, n_columns, gaps=False)[0]
    X[:, 0] = X[:, 0] > 1.5
    model = seeded(kind, 400, max_depth=1, max_features=0.25)
    if kind is GradientBoostingSquared:
        model.set_params(n_seeds=1, learning_rate=1e-6)
    columns = find_splits(Forest(*model.fit(X, X[:, 0])._forest))[1]
    features = Bins(*model._bins).feature[columns]
    assert np.mean(features == 0) == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize("n_classes", [2, 3, 11])
def test_stumps_are_those_of_the_dense_loop(n_classes):
    X, y = wide(1500)
    y, weight = as_classes(y, n_classes), np.random.default_rng(0).uniform(1, 2, len(y))
    expected = by_dense_loops(lambda: AdaBoostStump(30).fit(X, y, weight))
    model = AdaBoostStump(30).fit(X, y, weight)
    assert_allclose(model.estimator_errors_, expected.estimator_errors_, rtol=1e-6)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@every_case
def test_entries_are_predicted_as_cells_are(kind, n_classes):
    X, y = wide(1200, 1100)
    model = seeded(kind, 3).fit(X, as_classes(y, n_classes))
    X = wide(700, 1100, seed=1)[0]
    X[::5, 5:15] = np.nan
    methods = "predict", "predict_proba", "predict_members", "apply", "staged_predict"
    for method in (getattr(model, m) for m in methods if hasattr(model, m)):
        expected = by_dense_loops(lambda method=method: list(method(X)))
        assert_allclose(list(method(sparse.csr_array(X))), expected, rtol=1e-12)


def test_out_of_bag_rows_are_predicted_by_the_trees_that_missed_them():
    X, y = wide()
    forest = BaggingTreeRegressor(1, oob_score=True, random_state=0).fit(X, y)
    is_out = ~np.isnan(forest.oob_prediction_)
    assert_array_equal(forest.oob_prediction_[is_out], forest.predict(X)[is_out])
    assert_allclose(forest.predict(X)[~is_out], y[~is_out])


def test_a_warm_start_on_a_table_of_zeros():
    X, y = wide()
    forest = BaggingTreeRegressor(1, bootstrap=False, warm_start=True).fit(X, y)
    forest.set_params(n_estimators=2).fit(sparse.csr_array(X.shape), y)
    assert_allclose(forest.predict_members(X)[1], y.mean())


def test_no_column_has_rows_enough_for_a_leaf():
    X, y = sparse.eye_array(200, format="csr"), np.arange(200.0)
    assert_allclose(GradientBoostingSquared(2).fit(X, y).predict(X), y.mean())


def test_no_stump_beats_chance():
    X, y = sparse.vstack([sparse.eye_array(200)] * 2), np.arange(400) // 200
    assert_allclose(AdaBoostStump().fit(X, y).predict_proba(X), 0.5)


@given(odd_problems())
def test_odd_problems_get_a_sound_model(problem):
    model, X, y, weight = problem
    X[np.abs(X) < 0.6] = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "MIN_COLUMNS", 0)
        patch.setattr(layout, "_CELLS_PER_VALUE", 0)
        model.set_params(categorical_features=None).fit(X, y, weight)
    assert model._is_sound()
    assert np.isfinite(output(model, X)).all()
    assert np.isfinite(model.feature_importances_).all()


@every_case
def test_memory_follows_the_stored_values(kind, n_classes):
    rng, n = np.random.default_rng(0), 50_000
    X = sparse.random_array((n, n), density=2 / n, format="csr", rng=rng)
    y, model = as_classes(rng.random(n), n_classes), seeded(kind, 2, n_jobs=1)
    settings = {"max_depth": 8, "n_seeds": 1, "oob_score": True}
    model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})
    model.fit(X[:300], y[:300]).predict(X[:300])  # compiling takes memory too
    tracemalloc.start()
    try:
        output(model.fit(X, y), X)
        list(getattr(model, "staged_predict", model.predict)(X))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 600 * X.nnz  # a byte a cell would be 25,000

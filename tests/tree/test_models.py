"""What holds for every tree model."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from skensemble import BaggingTreeRegressor, GradientBoostingSquared

from ..tree_models import (
    CASES,
    CLASSIFIERS,
    MODELS,
    REGRESSORS,
    as_classes,
    mixed,
    numbers,
    output,
    seeded,
    target_for,
)

every_model = pytest.mark.parametrize("kind", MODELS)
every_case = pytest.mark.parametrize(("kind", "n_classes"), CASES)
every_regressor = pytest.mark.parametrize("kind", REGRESSORS)


@every_model
def test_check_estimator(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@every_case
@pytest.mark.parametrize("n_seeds", [1, 2])
def test_same_bits_on_any_number_of_threads(kind, n_classes, n_seeds):
    X, y = mixed(20_000)
    X = X.assign(**{f"z{k}": z for k, z in enumerate(numbers(20_000, 28)[0].T)})
    y = as_classes(y, n_classes)
    model = seeded(kind, 8)
    if "n_seeds" in model.get_params():
        model.set_params(n_seeds=n_seeds, subsample=0.8)
    weight = np.random.default_rng(0).exponential(size=len(y)) if n_seeds == 2 else None
    one, *others = (
        output(model.set_params(n_jobs=n).fit(X, y, weight), X) for n in (1, 2, 5)
    )
    for other in others:
        assert_array_equal(other, one)


@every_case
def test_a_row_is_predicted_alike_in_any_batch(kind, n_classes):
    X, y = mixed(5000, n_levels=70)
    model = seeded(kind, 12).fit(X, as_classes(y, n_classes))
    whole = output(model, X)
    for n in (1, 3, 5, 17, 70, 4097):
        assert_allclose(output(model, X[-n:]), whole[-n:], rtol=1e-12, atol=1e-14)


@every_case
def test_row_order_does_not_matter(kind, n_classes):
    X, y = mixed()
    y, order = as_classes(y, n_classes), np.random.default_rng(0).permutation(len(y))
    shuffled = seeded(kind).fit(X.iloc[order], y[order])
    assert_array_equal(output(shuffled, X), output(seeded(kind).fit(X, y), X))


@every_model
@pytest.mark.parametrize("weight", [1 / 200, 1e-6, 1e200])
def test_equal_weights_are_no_weights(kind, weight):
    X, y = numbers()
    y = target_for(kind, y)
    weighted = seeded(kind).fit(X, y, np.full(200, weight))
    assert_array_equal(output(weighted, X), output(seeded(kind).fit(X, y), X))


@every_case
def test_whole_weights_are_repeats_and_zero_drops(kind, n_classes):
    X, y = mixed()
    y, weight = as_classes(y, n_classes), np.random.default_rng(0).integers(4, size=600)
    rows = np.repeat(np.arange(600), weight)
    model = seeded(kind)
    if "min_samples_leaf" in model.get_params():
        model.set_params(min_samples_leaf=4)
    repeated = output(clone(model).fit(X.iloc[rows], y[rows]), X)
    assert_allclose(output(model.fit(X, y, weight), X), repeated, rtol=1e-9)


@every_regressor
def test_one_heavy_row_does_not_freeze_the_model(kind):
    X, y = numbers()
    options = {"bootstrap": False} if kind is BaggingTreeRegressor else {}
    model = seeded(kind, 200, **options).fit(X, y, np.r_[1e4, np.ones(199)])
    assert model.score(X, y) > 0.97


@every_model
def test_a_large_offset_in_a_feature(kind):
    X, y = 1.7e9 + np.arange(100.0)[:, None], (np.arange(100) >= 30) * 1.0
    assert seeded(kind).fit(X, y).score(X, y) > 0.99


@every_regressor
@pytest.mark.parametrize(
    ("scale", "offset"), [(1, 1e9), (1e-9, 0), (1e-140, 0), (1e140, 0)]
)
def test_the_units_of_the_target(kind, scale, offset):
    X, y = numbers()
    model = seeded(kind).fit(X, y * scale + offset)
    assert np.mean(((model.predict(X) - offset) / scale - y) ** 2) < 0.01 * y.var()


def test_an_outlier_costs_a_deep_tree_no_precision():
    X, y = numbers()
    y[0] = 1e13
    model = BaggingTreeRegressor(1, bootstrap=False, max_depth=12).fit(X, y)
    assert np.mean((model.predict(X) - y)[1:] ** 2) < 0.01


@every_model
def test_a_cut_falls_in_a_large_gap(kind):
    X = numbers(20_000, 1)[0]
    X[:25], X[25:50] = -9999, -999
    y = (X[:, 0] == -9999) * 1.0
    assert np.abs(seeded(kind).fit(X, y).predict(X) - y).max() < 0.05


@every_regressor
def test_two_ones_among_a_million_zeros(kind):
    X = np.zeros((1_000_000, 1), np.float32)
    X[[5, 500_000]] = 1
    model = seeded(kind, min_samples_leaf=1).fit(X, X[:, 0])
    assert_allclose(model.predict([[0], [1]]), [0, 1], atol=0.25)


@every_model
def test_columns_without_information_are_ignored(kind):
    X, y = numbers()
    X, y = np.column_stack([np.full(200, np.nan), X, np.ones(200)]), target_for(kind, y)
    model = seeded(kind).fit(X, y)
    assert model.score(X, y) > 0.97
    assert model.feature_importances_.argmax() == 1
    assert model.feature_importances_[[0, 4]].tolist() == [0, 0]
    assert model.feature_importances_.sum() == pytest.approx(1)


@every_model
def test_a_constant_table_predicts_the_prior(kind):
    X, y = np.ones((1000, 2)), (np.arange(1000) < 300) * 1.0
    assert output(seeded(kind).fit(X, y), X[:1]).ravel()[-1] == pytest.approx(
        0.3, abs=0.01
    )


@every_model
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_infinities_and_missing_values_are_kept_apart(kind, special):
    X = np.tile([np.nan, np.inf, -np.inf, 0, 1], 40)[:, None]
    y = (np.isnan(X) if np.isnan(special) else special == X).ravel() * 1.0
    assert_allclose(seeded(kind).fit(X, y).predict(X), y, atol=0.02)


@every_model
@pytest.mark.parametrize("larger", [0, 1])
def test_a_first_missing_value_goes_to_the_larger_child(kind, larger):
    X = np.where(np.arange(200) < 150, larger, 1 - larger)[:, None] * 1.0
    for categorical in (None, [0]):
        model = seeded(kind, categorical_features=categorical).fit(X, X[:, 0])
        assert_array_equal(output(model, [[np.nan]]), output(model, [[larger]]))


@every_case
@pytest.mark.parametrize(
    "layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
def test_sparse_equals_dense(kind, n_classes, layout):
    X, y = numbers(700, 6)
    X[np.abs(X) < 0.5], X[::7, 1], X[:, 5] = 0, np.nan, 0
    y = as_classes(y, n_classes)
    dense = output(seeded(kind, 10).fit(X, y), X)
    assert_array_equal(output(seeded(kind, 10).fit(layout(X), y), layout(X)), dense)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_with_one_row(kind):
    X, y = numbers()
    labels = np.where(y > 0, "high", "low")
    labels[0] = "lone"
    model = seeded(kind).fit(X, labels)
    assert model.classes_.tolist() == ["high", "lone", "low"]
    assert model.predict_proba(X)[:, 1].argmax() == 0
    assert model.score(X, labels) > 0.95


@every_model
def test_a_damaged_model_is_refused_on_load(kind):
    X, y = mixed()
    model = seeded(kind, 5).fit(X, target_for(kind, y))
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), output(model, X))
    damages = [(0, (0, 1), 0), (0, (0, 1), 10**6), (0, (0, 0), 2**30), (0, (-1, 0), 7)]
    damages += [(0, (-1, 1), -(10**6)), (2, 0, 999), (4, (1, 0), 10**6)]
    for array, index, value in damages:
        damaged = copy.copy(model)
        damaged._forest = tuple(part.copy() for part in model._forest)
        damaged._forest[array][index] = value
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(pickle.dumps(damaged))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BaggingTreeRegressor(0), "n_estimators"),
        (BaggingTreeRegressor(True), "n_estimators"),
        (BaggingTreeRegressor(max_features=4), "max_features is 4"),
        (BaggingTreeRegressor(max_bins=256), "max_bins"),
        (BaggingTreeRegressor(bootstrap=False, oob_score=True), "oob_score"),
        (BaggingTreeRegressor(categorical_features=[3]), "categorical_features"),
        (GradientBoostingSquared(learning_rate=np.nan), "learning_rate"),
        (GradientBoostingSquared(monotonic_cst=[1, 0]), "monotonic_cst"),
        (GradientBoostingSquared(monotonic_cst={"age": 1}), "monotonic_cst"),
        *[(kind(), "continuous.*use (Bagging|Gradient)") for kind in CLASSIFIERS],
    ],
)
def test_bad_input_is_named_and_leaves_no_model(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*numbers())
    assert not hasattr(model, "n_features_in_")


@st.composite
def odd_problems(draw):
    n_rows, n_features = draw(st.integers(2, 150)), draw(st.integers(1, 20))
    cells = st.floats() | st.integers(-2, 2).map(float)
    X = draw(arrays(np.float64, (n_rows, n_features), elements=cells))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    X = np.where(rng.random(X.shape) < draw(st.floats(0, 1)), X, rng.random(X.shape))
    sizes = st.sampled_from([0, 1e-300, 1e-12, 0.3, 1, 1, 2, 1e12])
    weight = draw(st.none() | arrays(np.float64, n_rows, elements=sizes))
    if weight is not None:
        weight[:2] = np.maximum(weight[:2], 1)
    y = draw(
        arrays(np.int64, n_rows, elements=st.integers(0, draw(st.integers(1, 11))))
    )
    y[:2] = 0, 1
    parameters = {
        "n_estimators": st.integers(1, 30),
        "max_bins": st.sampled_from([2, 3, 33, 255]),
        "categorical_features": st.sampled_from([None, [0]]),
        "max_depth": st.sampled_from([None, 1, 3, 40]),
        "max_leaf_nodes": st.sampled_from([None, 2, 5, 1000]),
        "min_samples_leaf": st.sampled_from([1, 2, 1000]),
        "max_features": st.sampled_from([1, 0.5, 1.0, "log2"]),
        "max_samples": st.sampled_from([None, 1, 0.3, 1000]),
        "bootstrap": st.booleans(),
        "subsample": st.sampled_from([1.0, 0.5, 1e-9]),
        "l2_regularization": st.sampled_from([0, 1, 1e30]),
        "learning_rate": st.sampled_from([1e-9, 0.1, 1.9]),
        "n_jobs": st.integers(1, 3),
    }
    model = seeded(draw(st.sampled_from(MODELS)))
    for name in sorted(parameters.keys() & model.get_params().keys()):
        if draw(st.booleans()):
            model.set_params(**{name: draw(parameters[name])})
    if model.categorical_features == [0]:  # larger codes are refused
        X[:, 0] = np.clip(X[:, 0], -1e15, 1e15)
    return model, np.asarray(X, order=draw(st.sampled_from("CF"))), y, weight


# The levels of rows without weight are unseen.
@pytest.mark.filterwarnings("error", "ignore:In column 0.*unseen in fit")
@given(odd_problems())
def test_odd_problems_get_a_sound_model(problem):
    model, X, y, weight = problem
    predictions = output(model.fit(X, y, weight), X)
    assert np.isfinite(predictions).all()
    assert np.isfinite(model.feature_importances_).all()
    if predictions.ndim == 2:
        assert_allclose(predictions.sum(axis=1), 1)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), predictions)


@every_case
def test_damaged_classes_or_leaves_are_refused_on_load(kind, n_classes):
    X, y = mixed()
    model = seeded(kind, 5).fit(X, as_classes(y, n_classes))
    damaged = [
        copy.copy(model) for _ in range(bool(n_classes) + model._one_output_a_tree)
    ]
    if n_classes:
        damaged[0].classes_ = model.classes_[:-1]
    if model._one_output_a_tree:
        nodes = model._forest[0].copy()
        nodes[-1, 0] = 2047
        damaged[-1]._forest = (nodes, *model._forest[1:])
    for each in damaged:
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(pickle.dumps(each))

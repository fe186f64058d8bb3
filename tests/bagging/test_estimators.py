import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import BaggingTree, BaggingTreeRegressor

from ..tree_models import as_classes, mixed, numbers, output, prebinned


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("variant", ["plain", "weights", "missing", "leaves"])
def test_one_tree_is_scikit_learns(n_classes, variant):
    X, y = prebinned(n_values=200)
    y, rng = as_classes(y, n_classes), np.random.default_rng(0)
    weight = rng.uniform(0.8, 1.2, len(y)) if variant == "weights" else None
    if variant == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    # Small nodes of classes are full of ties.
    limits = {"max_depth": 3 if n_classes else 7}
    if variant == "leaves":
        limits = {"min_samples_leaf": 150 if n_classes else 5}
    ours = (BaggingTree if n_classes else BaggingTreeRegressor)(
        1, bootstrap=False, **limits
    )
    theirs = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(
        random_state=0, **limits
    )
    ours.fit(X, y, weight), theirs.fit(X, y, weight)
    assert same_partition(ours.apply(X)[:, 0], theirs.apply(X))
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-6)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.01)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_full_tree_fits_its_rows(n_classes):
    X, y = mixed(n_levels=40)
    X, y = (
        X.assign(unique=np.arange(600) % 200, other=np.arange(600) // 200),
        as_classes(y, n_classes),
    )
    kind = BaggingTree if n_classes else BaggingTreeRegressor
    assert_array_equal(kind(1, bootstrap=False, max_features=1).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_rows", [15, 40, 2000])
def test_one_split_finds_the_best_set_of_levels(n_rows):
    rng = np.random.default_rng(0)
    level = rng.integers(8, size=n_rows)
    y = rng.standard_normal(8)[level] + rng.standard_normal(n_rows)
    sets = [(bits >> level & 1) > 0 for bits in range(1, 255)]
    best = min(
        y[s].var() * s.sum() + y[~s].var() * (~s).sum()
        for s in sets
        if 0 < s.mean() < 1
    )
    X = pd.DataFrame({"level": pd.Categorical(level)})
    tree = BaggingTreeRegressor(1, bootstrap=False, max_depth=1).fit(X, y)
    assert np.sum((tree.predict(X) - y) ** 2) == pytest.approx(best)


def test_the_threshold_is_midway_in_the_gap():
    X = np.array([[0, 0], [0, 8], *[[1, k] for k in range(9)]])
    y = np.array([0, 1, *[9] * 9])
    tree = BaggingTreeRegressor(1, bootstrap=False).fit(X, y)
    assert tree.predict([[0, 3], [0, 5]]).tolist() == [0, 1]


def test_tied_features_share_the_splits():
    X, y = numbers(n_features=1)
    shares = BaggingTreeRegressor(400, random_state=0).fit(X.repeat(20, axis=1), y)
    assert shares.feature_importances_.min() > 0.02


@pytest.mark.parametrize("max_features", [1.0, "sqrt"])
def test_forests_are_as_accurate_as_scikit_learns(max_features):
    settings = {"n_estimators": 50, "max_features": max_features, "random_state": 0}
    for ours, theirs, (X, y) in [
        (BaggingTree, RandomForestClassifier, load_digits(return_X_y=True)),
        (
            BaggingTreeRegressor,
            RandomForestRegressor,
            make_friedman1(2000, random_state=0),
        ),
    ]:
        a, b = (
            kind(**settings).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
            for kind in (ours, theirs)
        )
        assert a > b - 0.02


def test_bagging_cuts_a_trees_variance():
    X_test = make_friedman1(200, random_state=99)[0]
    samples = [make_friedman1(300, noise=1, random_state=k) for k in range(12)]

    def variance(model):
        return np.var([model.fit(*s).predict(X_test) for s in samples], axis=0).mean()

    one = variance(BaggingTreeRegressor(1, bootstrap=False, random_state=0))
    assert variance(BaggingTreeRegressor(50, random_state=0)) < 0.3 * one


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({}, np.exp(-1)),
        ({"max_samples": 0.5}, np.exp(-0.5)),
        ({"max_samples": 40_000}, np.exp(-2)),
        ({"max_samples": 0.7, "bootstrap": False}, 0.3),
    ],
)
def test_the_share_of_rows_out_of_bag(settings, share):
    model = BaggingTreeRegressor(1, oob_score=True, random_state=0, **settings)
    out = ~np.isnan(model.fit(*numbers(20_000)).oob_prediction_)
    assert out.mean() == pytest.approx(share, abs=0.01)


def test_rows_are_drawn_in_proportion_to_weight():
    y = np.arange(1000) % 4
    model = BaggingTree(200, random_state=0, class_weight={0: 2})
    model.fit(np.arange(1000)[:, None] * np.nan, y, sample_weight=1 + y)
    assert_allclose(
        model.predict_proba([[0]])[0], np.array([2, 2, 3, 4]) / 11, atol=0.01
    )


def test_out_of_bag_predictions_come_from_trees_that_missed_the_row():
    X, y = numbers()
    y += 100
    model = BaggingTreeRegressor(5, oob_score=True, random_state=0).fit(X, y)
    members = model.predict_members(X)
    missed = ~np.isclose(members, y, rtol=1e-13, atol=0)  # a full tree recalls its rows
    seen = missed.any(axis=0)
    assert_array_equal(np.isnan(model.oob_prediction_), ~seen)
    expected = np.average(members[:, seen], weights=missed[:, seen], axis=0)
    assert_allclose(model.oob_prediction_[seen], expected)
    assert model.oob_score_ == pytest.approx(metrics.r2_score(y[seen], expected))
    assert model.oob_score_ > 0.96
    fewer = BaggingTreeRegressor(3, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(fewer.oob_scores_, model.oob_scores_[:3])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_out_of_bag_takes_any_metric(n_classes):
    X, y = prebinned(300)
    y, weight = np.array(list("abc"))[as_classes(y, n_classes)], 1 + np.arange(300) % 2
    for metric, reference, soft in [
        (True, metrics.accuracy_score, False),
        (metrics.matthews_corrcoef, metrics.matthews_corrcoef, False),
        (metrics.log_loss, metrics.log_loss, True),
        ("neg_log_loss", lambda *a, **k: -metrics.log_loss(*a, **k), True),
        (metrics.get_scorer("accuracy"), metrics.accuracy_score, False),
    ]:
        model = BaggingTree(40, oob_score=metric, random_state=0).fit(X, y, weight)
        shares = model.oob_decision_function_
        predicted = shares if soft else model.classes_[shares.argmax(axis=1)]
        assert model.oob_score_ == pytest.approx(
            reference(y, predicted, sample_weight=weight)
        )


def test_duplicate_rows_are_still_left_out():
    X = np.random.default_rng(0).integers(2, size=(1000, 2))
    model = BaggingTree(30, oob_score=True, random_state=0).fit(X, X[:, 0] ^ X[:, 1])
    assert model.oob_score_ == 1
    assert not np.isnan(model.oob_decision_function_).any()


def test_a_warm_start_equals_one_fit():
    X, y = mixed()
    whole = BaggingTreeRegressor(12, oob_score=True, random_state=0).fit(X, y)
    warm = BaggingTreeRegressor(5, oob_score=True, warm_start=True, random_state=0)
    warm = (
        pickle.loads(pickle.dumps(warm.fit(X, y))).set_params(n_estimators=12).fit(X, y)
    )
    assert_array_equal(warm.predict_members(X), whole.predict_members(X))
    assert_array_equal(warm.oob_scores_, whole.oob_scores_)
    assert_allclose(warm.feature_importances_, whole.feature_importances_)
    with pytest.raises(ValueError, match="same rows"):
        warm.set_params(n_estimators=14).fit(X[:300], y[:300])
    with pytest.raises(ValueError, match="at least the 12"):
        warm.set_params(n_estimators=3).fit(X, y)
    warm.set_params(n_estimators=14, oob_score=False).fit(X[:300], y[:300])
    assert_array_equal(warm.predict_members(X)[:12], whole.predict_members(X))
    assert not hasattr(warm, "oob_score_")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_members_add_up(n_classes):
    X, y = mixed()
    y = np.array(list("abcd"))[as_classes(y, n_classes)]
    model = BaggingTree(9, min_samples_leaf=4, random_state=0).fit(X, y)
    members = model.predict_proba_members(X)
    assert_allclose(members.mean(axis=0), model.predict_proba(X), atol=1e-12)
    assert_array_equal(model.classes_[members.argmax(axis=2)], model.predict_members(X))
    assert (
        min(
            np.unique(leaves, return_counts=True)[1].min()
            for leaves in model.apply(X).T
        )
        >= 4
    )


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("categorical", [False, True])
def test_a_node_takes_at_most_32_bytes(n_classes, categorical):
    X, y = numbers(3000, 5)
    X = (X * 20).round() if categorical else X
    kind = BaggingTree if n_classes else BaggingTreeRegressor
    model = kind(50, categorical_features=[categorical] * 5, random_state=0)
    model.fit(X, as_classes(y + numbers(3000, seed=1)[1], n_classes))
    n_nodes = np.sum(model.apply(X).max(axis=0) + 1)
    assert len(pickle.dumps(model)) <= 32 * n_nodes


def test_a_rare_class_with_a_large_weight_is_still_left_out():
    X, y = numbers(2000)[0], np.arange(2000) % 70 == 0
    model = BaggingTree(
        class_weight="balanced", oob_score="balanced_accuracy", random_state=0
    )
    assert not np.isnan(model.fit(X, y).oob_decision_function_).any()
    assert model.oob_score_ < 0.6


def test_a_warm_start_scores_only_its_new_trees():
    calls = []

    def metric(y_true, y_pred):
        calls.append(None)
        return metrics.r2_score(y_true, y_pred)

    (X, y), settings = numbers(), {"oob_score": metric, "random_state": 0}
    warm = BaggingTreeRegressor(warm_start=True, **settings)
    for n_trees in range(1, 21):
        warm.set_params(n_estimators=n_trees).fit(X, y)
    assert len(calls) == 20
    warm.set_params(n_estimators=21).fit(X[::-1], y[::-1])
    whole = BaggingTreeRegressor(21, **settings).fit(X[::-1], y[::-1])
    assert_array_equal(warm.oob_prediction_, whole.oob_prediction_)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": lambda X: X["x"] + 9}, "'x'.*outside the range"),
        ({"same": np.arange(600)}, "'same'.*outside the range"),
        (
            {"town": lambda X: X["town"].cat.rename_categories("new {}".format)},
            "'town'.*unseen",
        ),
    ],
)
def test_a_warm_start_refuses_rows_that_its_bins_cannot_learn(change, message):
    (X, y), (X_next, y_next) = mixed(), mixed(seed=1)
    model = BaggingTreeRegressor(2, warm_start=True).fit(X.assign(same=0), y)
    model.set_params(n_estimators=4).fit(X_next := X_next.assign(same=0), y_next)
    with pytest.raises(ValueError, match=message):
        model.set_params(n_estimators=6).fit(X_next.assign(**change), y_next)

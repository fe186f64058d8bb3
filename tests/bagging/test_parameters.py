"""The parameters that shape a tree, against scikit-learn's trees and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

from skensemble import BaggingTree, BaggingTreeRegressor
from skensemble._bagging import bagger

from ..tree.test_kernels import seeds
from ..tree_models import as_classes, mixed, numbers, output, prebinned
from .test_estimators import same_partition

FOR_CLASSES = ["gini", "entropy"]
CRITERIA = [*FOR_CLASSES, "squared_error", "poisson", "absolute_error"]
# A criterion, with a number of classes or of targets.
TASKS = [(name, n) for name in FOR_CLASSES for n in ("two", "four", "several")]
TASKS += [(name, n) for name in CRITERIA[2:] for n in ("one", "several")]
SCALAR_TASKS = [task for task in TASKS if task[1] in ("one", "two")]


def forest(criterion, *args, **parameters):
    kind = BaggingTree if criterion in FOR_CLASSES else BaggingTreeRegressor
    return kind(*args, criterion=criterion, n_jobs=1, random_state=0, **parameters)


def their_tree(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in FOR_CLASSES else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **parameters)


def target(y, criterion, shape, weight=None):
    if shape == "several":
        y = np.column_stack([y, np.cos(y), np.sin(y)])
    if criterion in FOR_CLASSES:
        n_classes = 4 if shape == "four" else 2
        return np.apply_along_axis(as_classes, 0, y, n_classes)
    y = y - np.average(y, 0, weight)
    y = 7 * y / np.sqrt(np.average(y**2, 0, weight))  # equal spreads count alike
    return np.maximum(y + 5, 0) if criterion == "poisson" else y + 100


def mostly_zeros(n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    shares = np.r_[[0.4] * 4, [0.015] * 156]
    X = rng.integers(-9, 20, (n_rows, 160)) * (rng.random((n_rows, 160)) < shares)
    return X / 1.0, X[:, :12] @ np.linspace(0.2, -0.1, 12) + rng.normal(size=n_rows)


def table(layout):
    X, y = mostly_zeros() if layout == "sparse" else prebinned()
    X[:, 1:3][np.random.default_rng(1).random((len(X), 2)) < 0.1] = np.nan
    return X, y


def impurity(criterion, y, weight):
    """Return the impurity of one target's rows, times their weight."""
    if criterion in FOR_CLASSES:
        shares = np.bincount(y, weight) / weight.sum()
        terms = -xlogy(shares, shares) if criterion == "entropy" else shares - shares**2
        return weight.sum() * terms.sum()
    if criterion == "absolute_error":
        return np.min(np.abs(y[:, None] - y) @ weight)
    mean = np.average(y, weights=weight)
    if criterion == "poisson":
        return weight @ xlogy(y, y / mean) if mean else np.inf
    return weight @ (y - mean) ** 2


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(("criterion", "shape"), TASKS)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3, "min_samples_leaf": 20},
        {"min_samples_split": 0.3, "min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.06},
        {"max_leaf_nodes": 9, "min_samples_leaf": 20},
        {"min_impurity_decrease": 0.008, "min_samples_leaf": 30},
    ],
    ids=lambda limits: next(iter(limits)),
)
def test_one_tree_is_scikit_learns(layout, criterion, shape, limits):
    X, y = table(layout)
    weight = np.random.default_rng(0).uniform(0.8, 1.2, len(y))  # these break ties
    y = target(y, criterion, shape, weight)
    if "min_impurity_decrease" in limits and criterion in CRITERIA[2:]:
        least = 0.4 if criterion == "squared_error" else 0.04
        limits = limits | {"min_impurity_decrease": least}
    ours = forest(criterion, 1, bootstrap=False, **limits).fit(X, y, weight)
    theirs = their_tree(criterion, **limits).fit(X, y, weight)
    assert 2 < theirs.get_n_leaves() < 30
    assert same_partition(ours.apply(X)[:, 0], theirs.apply(X))
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-5)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("least", [3, 7, 40])
def test_small_nodes_stop_as_scikit_learns_do(layout, least):
    X, y = table(layout)
    tree = BaggingTreeRegressor(1, bootstrap=False, min_samples_split=least).fit(X, y)
    sizes = tree[0].decision_path(X).sum(axis=0).A1
    is_leaf = tree[0].tree_.children_left < 0
    assert sizes[~is_leaf].min() == least
    assert layout == "sparse" or sizes[is_leaf].max() == least - 1


@given(seeds, st.sampled_from(CRITERIA), st.integers(2, 40), st.booleans())
def test_a_split_is_the_best_of_all(seed, criterion, n_rows, is_set):
    rng = np.random.default_rng(seed)
    # Sorting finds the best set only for two classes and for means.
    is_set = is_set and criterion != "absolute_error"
    x, weight = rng.integers(5, size=n_rows), rng.integers(1, 4, n_rows)
    y = np.r_[0, 1, rng.integers(2 if is_set else 4, size=n_rows - 2)]
    y = y + (is_set and criterion == "poisson")
    sides = [(bits >> x & 1) > 0 for bits in range(32)]
    if not is_set:  # 0 is missing
        sides = [
            (x > k) | (x == 0) & right for k in range(5) for right in (False, True)
        ]
    sides = [side for side in sides if 0 < side.mean() < 1]

    def total(leaves):
        parts = (leaves == leaf for leaf in np.unique(leaves))
        return sum(impurity(criterion, y[part], weight[part]) for part in parts)

    X = pd.DataFrame({"x": pd.Categorical(x) if is_set else np.where(x, x, np.nan)})
    tree = forest(criterion, 1, bootstrap=False, max_leaf_nodes=2).fit(X, y, weight)
    best = min(map(total, [*sides, np.zeros(n_rows)]))
    assert total(tree.apply(X)[:, 0]) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(("criterion", "shape"), SCALAR_TASKS)
@pytest.mark.parametrize("max_leaf_nodes", [None, 12])
def test_a_monotonic_tree_is_scikit_learns(criterion, shape, max_leaf_nodes):
    X, y = prebinned()
    y, weight = target(y, criterion, shape), np.random.default_rng(0).random(1500) + 4
    limits = {"monotonic_cst": [1, -1, 0, 1, 0, 0], "max_leaf_nodes": max_leaf_nodes}
    limits["min_samples_leaf"] = 60
    ours = forest(criterion, 1, bootstrap=False, **limits).fit(X, y, weight)
    theirs = their_tree(criterion, **limits).fit(X, y, weight)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-5)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(("criterion", "shape"), SCALAR_TASKS)
def test_a_forest_is_monotonic_whatever_is_missing(layout, criterion, shape):
    X, y = table(layout)
    X[:, 2] *= -1
    y, signs = target(y, criterion, shape), {0: 1, 1: 1, 2: -1}
    model = forest(criterion, 3, monotonic_cst=signs, max_features=0.5).fit(X, y)
    values = np.arange(-40, 41.0)
    for column, sign in signs.items():
        grid = X[:100].repeat(len(values), axis=0)
        grid[:, column] = np.tile(values, 100)
        curves = output(model, grid).reshape(100, len(values), -1)[..., -1]
        assert (sign * np.diff(curves)).min() >= 0
        assert np.ptp(curves, axis=1).max() > 0


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_constraint_says_nothing_of_missing_values(sign):
    x = np.r_[np.arange(50.0), [np.nan] * 50]
    model = BaggingTreeRegressor(1, bootstrap=False, monotonic_cst=[sign])
    assert model.fit(x[:, None], np.isnan(x)).score(x[:, None], np.isnan(x)) == 1


@pytest.mark.parametrize(("criterion", "shape"), TASKS)
def test_all_parameters_work_together(criterion, shape):
    X, y = mixed(n_levels=20)
    y, rng = target(y, criterion, shape), np.random.default_rng(0)
    data = {"sample_weight": rng.random(600) + 0.5, "groups": np.arange(600) // 3}
    model = forest(criterion, 12, max_leaf_nodes=30, min_samples_split=6)
    model.set_params(min_weight_fraction_leaf=0.01, min_impurity_decrease=1e-4)
    model.set_params(max_features=2, max_samples=1.3, oob_score=True)
    if criterion in FOR_CLASSES:
        model.set_params(class_weight="balanced_subsample")
    if shape in ("one", "two"):
        model.set_params(monotonic_cst={"x": 1})
    warm = clone(model).set_params(n_estimators=5, warm_start=True, n_jobs=2)
    warm.fit(X, y, **data).set_params(n_estimators=12).fit(X, y, **data)
    model.fit(X, y, **data)
    assert_array_equal(output(warm, X), output(model, X))
    assert_array_equal(warm.oob_scores_, model.oob_scores_)
    assert model.oob_score_ > 0.4
    for tree in model:
        weights = tree.tree_.weighted_n_node_samples
        assert tree.get_n_leaves() <= 30
        assert weights.min() >= 0.0099 * weights[0]


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("criterion", ["entropy", "absolute_error"])
def test_a_full_tree_fits_its_rows(layout, criterion):
    X, y = table(layout)
    X[:, 0], X[:, 3] = divmod(np.arange(1500), 50)
    y = target(y, criterion, "four")
    tree = forest(criterion, 1, bootstrap=False, max_features=2)
    assert_array_equal(tree.fit(sparse.csr_array(X), y).predict(X), y)


def test_the_sparse_table_takes_the_sparse_loops(monkeypatch):
    made = []
    index = bagger.SparseIndex
    monkeypatch.setattr(bagger, "SparseIndex", lambda *a: made.append(a) or index(*a))
    for layout in ("dense", "sparse"):
        BaggingTreeRegressor(1, max_depth=1).fit(*table(layout))
    assert len(made) == 1


@pytest.mark.parametrize("criterion", ["entropy", "poisson", "absolute_error"])
def test_tied_features_share_the_splits(criterion):
    X, y = numbers(n_features=1)
    model = forest(criterion, 200, max_depth=2)
    model.fit(X.repeat(8, axis=1), target(y, criterion, "two"))
    assert model.feature_importances_.min() > 0.05


@pytest.mark.parametrize("criterion", ["entropy", "poisson", "absolute_error"])
def test_a_category_of_noise_is_hardly_used(criterion):
    X, y = numbers(2000)
    y = target(y + 2 * numbers(2000, seed=1)[0][:, 0], criterion, "two")
    X = pd.DataFrame(X).assign(noise=pd.Categorical(np.arange(2000) % 150))
    model = forest(criterion, 10, max_depth=5).fit(X.rename(columns=str), y)
    assert model.feature_importances_[-1] < 0.05


@pytest.mark.parametrize("criterion", CRITERIA[2:])
@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_the_targets_unit_is_of_no_account(criterion, unit):
    X, y = prebinned(300)
    y = target(y, criterion, "several")
    model = forest(criterion, 1, bootstrap=False, max_leaf_nodes=20)
    for y_own in (y, y[:, 0]):
        expected = model.fit(X, y_own).apply(X)
        assert_array_equal(model.fit(X, y_own * unit).apply(X), expected)


def test_poisson_tells_large_counts_apart():
    X, y = prebinned()
    models = (forest(name, 1, max_depth=4) for name in ("poisson", "squared_error"))
    assert same_partition(*(model.fit(X, y + 1e7).apply(X)[:, 0] for model in models))


def test_poisson_never_predicts_zero():
    X, y = numbers()
    model = forest("poisson", 5).fit(X, np.maximum(y, 0).round())
    assert model.predict_members(X).min() > 0


@pytest.mark.parametrize("shape", ["four", "several"])
@pytest.mark.parametrize("criterion", FOR_CLASSES)
def test_balanced_subsample_balances_each_trees_own_rows(criterion, shape):
    X, y = prebinned()
    y = np.digitize(y, [0, 1, 4]) if shape == "four" else 1 * (y[:, None] > [0, 3])
    limits = {"max_depth": 2, "min_samples_leaf": 20}
    model = forest(criterion, 3, class_weight="balanced_subsample", **limits).fit(X, y)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        weight = np.bincount(rows, minlength=len(y))
        weight = weight * compute_sample_weight("balanced", y, indices=rows)
        theirs = their_tree(criterion, **limits).fit(X, y, weight)
        assert_allclose(output(tree, X[rows]), output(theirs, X[rows]), atol=1e-5)


@pytest.mark.parametrize(
    "class_weight", ["balanced", [{0: 1, 1: 5}, {0: 2, 1: 1}], [{0: 0, 1: 1}, {1: 3}]]
)
def test_the_labels_class_weights_are_multiplied(class_weight):
    X, y = prebinned()
    y, limits = 1 * (y[:, None] > [0, 3]), {"max_depth": 2, "bootstrap": False}
    theirs = (
        class_weight
        if class_weight == "balanced"
        else [{0: 1, 1: 1} | own for own in class_weight]
    )
    ours = BaggingTree(1, class_weight=class_weight, **limits).fit(X, y)
    weighed = BaggingTree(1, **limits).fit(X, y, compute_sample_weight(theirs, y))
    assert_allclose(output(ours, X), output(weighed, X), atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"criterion": "poisson"}, "criterion must be 'gini'"),
        ({"min_samples_split": 1}, "min_samples_split must"),
        ({"min_samples_leaf": 1.0}, "min_samples_leaf must"),
        ({"min_weight_fraction_leaf": 0.6}, "min_weight_fraction_leaf must"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must"),
        ({"min_impurity_decrease": -1}, "min_impurity_decrease must"),
        ({"monotonic_cst": [1, 0]}, "each of the 3"),
        ({"monotonic_cst": [1, 0, 0]}, "two classes"),
        ({"max_samples": 1.5, "bootstrap": False}, "needs bootstrap=True"),
        ({"max_samples": 1e8}, "the limit is"),
        ({"class_weight": [{0: 1}]}, "needs a dict"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    X, y = numbers()
    with pytest.raises(ValueError, match=message):
        BaggingTree(1, **parameters).fit(X, as_classes(y, 3))


@pytest.mark.parametrize("y", [[-1, 1, 3], [0, 0, 0]])
def test_poisson_refuses_what_is_no_count(y):
    with pytest.raises(ValueError, match="never negative"):
        forest("poisson").fit(np.eye(3), y)

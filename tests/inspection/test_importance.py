"""Permutation importance."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skensemble as sk
from skensemble._inputs.seeds import member_seeds
from skensemble.inspection import _tree_shuffles, feature_importance
from skensemble.inspection._shuffles import draw_donors

from ..tree_models import CASES, MODELS, as_classes, mixed, numbers, seeded


def slow_means(model, X, y, scoring=None, n_repeats=5, **weight):
    """Shuffle a frame or an array with the same donors, and call the scorer."""
    scorer, means = check_scoring(model, scoring), []
    for j in range(X.shape[1]):
        scores = []
        for seed in member_seeds(0, n_repeats):
            shuffled, donors = X.copy(), draw_donors(seed, X.shape[0])
            if isinstance(X, pd.DataFrame):
                shuffled[X.columns[j]] = X.iloc[donors, j].array
            else:
                shuffled[:, j] = X[donors, j]
            scores.append(scorer(model, shuffled, y, **weight))
        means.append(scorer(model, X, y, **weight) - np.mean(scores))
    return means


def means(importances):
    return [interval.mean for interval in importances]


def scorings(n_classes):
    if not n_classes:
        return [None, "neg_root_mean_squared_error", "neg_median_absolute_error"]
    return [None, "neg_brier_score", "roc_auc" if n_classes == 2 else "f1_macro"]


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
def test_means_are_those_of_shuffling_the_frame(kind, n_classes):
    X, y = mixed(300)
    y, weight = as_classes(y, n_classes), 1.0 + np.arange(100) % 3
    model = seeded(kind, 11).fit(X.assign(constant=0)[100:], y[100:])
    X, y = X.assign(constant=0)[:100], y[:100]
    for scoring in scorings(n_classes):
        options = {"scoring": scoring, "sample_weight": weight, "n_repeats": 3}
        found = feature_importance(model, X, y, **options)
        assert_allclose(means(found), slow_means(model, X, y, **options), atol=1e-10)
        assert found["constant"].mean == pytest.approx(0, abs=1e-14)
        assert found.order[-1] > 1


@settings(max_examples=12)
@given(st.sampled_from([0, 2, 3]), st.sampled_from([5, 300]), st.integers(1, 11))
def test_large_trees_are_walked_again_where_it_matters(n_classes, n_levels, n_repeats):
    X, y = mixed(2500, n_levels, seed=n_repeats)
    y = as_classes(y + np.random.default_rng(1).normal(0, 3, len(y)), n_classes)
    model = seeded(sk.BaggingTree if n_classes else sk.BaggingTreeRegressor, 2).fit(
        X, y
    )
    assume(len(model._forest[0]) > 2 * _tree_shuffles._LARGE_TREE)
    options = {"scoring": scorings(n_classes)[1], "n_repeats": n_repeats}
    X, y = X[:200], y[:200]
    expected = slow_means(model, X, y, **options)
    assert_allclose(means(feature_importance(model, X, y, **options)), expected, 1e-9)


def test_a_loss_with_a_link_and_seeds_of_unequal_length():
    X, y = numbers(300)
    y = np.random.default_rng(0).poisson(np.exp(y / 3))
    model = sk.GradientBoostingRegressor(loss="poisson", random_state=0).fit(X, y)
    assert_allclose(means(feature_importance(model, X, y)), slow_means(model, X, y))


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_uses_no_column(kind):
    model = seeded(kind, 2).fit(np.ones((10, 2)), np.arange(10) % 2)
    found = feature_importance(model, numbers(10, 2)[0], np.arange(10) % 2)
    assert means(found) == [0, 0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_default_booster_and_real_stumps(n_classes):
    X, y = mixed(300)
    y, options = as_classes(y, n_classes), {"scoring": "neg_log_loss", "n_repeats": 3}
    booster = sk.GradientBoostingLogistic(random_state=0)
    for model in (booster, sk.AdaBoostStump(9, algorithm="real")):
        found = feature_importance(model.fit(X, y), X, y, **options)
        assert_allclose(means(found), slow_means(model, X, y, **options), 1e-6, 1e-10)


@pytest.mark.parametrize(
    "model",
    [
        sk.SeedEnsemble(sk.BaggingTree(3), n_seeds=3),
        sk.SeedEnsembleLogisticRegression(3),
        sk.CVStacking([("forest", sk.BaggingTree(3))], cv=2),
        sk.GradientBoostingQuantile(5),
    ],
)
def test_models_that_are_made_of_others(model):
    X, y = numbers(100)
    y = as_classes(y, 2 * is_classifier(model))
    model.set_params(random_state=0).fit(X, y)
    found = feature_importance(model, X, y, n_repeats=3)
    assert_allclose(means(found), slow_means(model, X, y, n_repeats=3), atol=1e-9)
    assert found.important[0] == "x0"


def test_a_wide_sparse_table():
    X = sparse.random_array((300, 200), density=0.02, format="csr", rng=0)
    y = X[:, :5].sum(axis=1)
    for model in (sk.BaggingTreeRegressor(3, max_depth=9), LinearRegression()):
        found = feature_importance(model.fit(X, y), X[:60], y[:60], n_repeats=1)
        expected = slow_means(model, X[:60].toarray(), y[:60], n_repeats=1)
        assert_allclose(means(found), expected, atol=1e-10)


@pytest.mark.parametrize("kind", [*MODELS[:4], LinearRegression])
def test_several_targets_and_labels(kind):
    X, y = numbers(80)
    model, Y = (
        kind() if kind is LinearRegression else seeded(kind, 3),
        X[:, :2] + y[:, None],
    )
    model.fit(X, Y := Y > 0 if is_classifier(model) else Y)
    for scoring in (None, "roc_auc")[: 1 + is_classifier(model)]:
        options = {"scoring": scoring, "n_repeats": 1}
        found = feature_importance(model, X, Y, **options)
        assert_allclose(means(found), slow_means(model, X, Y, **options), atol=1e-12)
        assert found[0].low > 0


def test_containers_and_wrappers_change_nothing():
    X, y = mixed(150)
    X.index = X.index[::-1]
    model = sk.GradientBoostingSquared(9, random_state=0).fit(X, y)
    search = GridSearchCV(model, {}, cv=2).fit(X, y)
    expected, before = feature_importance(model, X, y), X.copy()
    assert feature_importance(FrozenEstimator(search), X, y) == expected
    slow = make_pipeline(FunctionTransformer(), model)
    for table in (X, pl.from_pandas(X), pa.Table.from_pandas(X, preserve_index=False)):
        found = feature_importance(slow, table, y)
        assert_allclose(found.to_frame(), expected.to_frame(), 1e-8)
    pd.testing.assert_frame_equal(X, before)


def test_threads_change_no_bit():
    X, y = mixed(1200)
    model = sk.BaggingTreeRegressor(9, random_state=0).fit(X, y)
    one, three = (feature_importance(model, X, y, n_jobs=n) for n in (1, 3))
    assert one == three
    assert one != feature_importance(model, X, y, random_state=1)


def test_rows_of_weight_zero_are_dropped_and_only_ratios_count():
    X, y = numbers(100)
    model, weight = LinearRegression().fit(X, y), np.arange(100) % 3
    found = feature_importance(model, X, y, sample_weight=weight)
    kept = (part[weight > 0] for part in (X, y))
    same = feature_importance(model, *kept, sample_weight=1e-9 * weight[weight > 0])
    assert_allclose(found.to_frame(), same.to_frame(), 1e-6)


class Known(RegressorMixin, BaseEstimator):
    """Uses the second column a little, although it is noise."""

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X @ [1.0, 0.1]


@pytest.mark.parametrize(
    ("scoring", "n_draws"),
    [
        ("neg_mean_squared_error", 300),
        (lambda model, X, y: -np.mean(np.square(model.predict(X) - y)), 200),
    ],
)
@pytest.mark.parametrize("group_size", [1, 5])
def test_intervals_cover_a_known_drop(scoring, n_draws, group_size):
    """Shuffling x in x + noise adds twice its variance to the squared error."""
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(group_size)
    covered, errors, estimates = [], [], []
    for _ in range(n_draws):
        X = rng.standard_normal((100, 2))[groups]
        y = X[:, 0] + 0.3 * rng.standard_normal(100)[groups]
        options = {"scoring": scoring, "groups": groups, "n_repeats": 2}
        found = feature_importance(Known(), X, y, **options)
        covered.append([2 in found[0], 0 in found[1]])
        errors.append(found[0].standard_error)
        estimates.append(found[0].mean)
    assert np.mean(covered, axis=0).min() > 0.9
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.2)


def test_the_seeds_luck_is_in_the_interval():
    """Each tree picks one of two equal columns, so their importances vary by seed."""
    X, y = numbers(2000, 1)
    X, forest = (
        X.repeat(2, axis=1),
        sk.BaggingTreeRegressor(24, max_depth=1, max_features=1),
    )
    found = [
        feature_importance(forest.set_params(random_state=k).fit(X[:99], y[:99]), X, y)[
            0
        ]
        for k in range(30)
    ]
    error = np.sqrt(np.mean([each.standard_error**2 for each in found]))
    assert error == pytest.approx(np.std(means(found)), rel=0.3)
    assert "2,000 rows and 24 trees" in str(found[0])


def test_a_few_flipped_labels_are_no_evidence():
    X, y = np.zeros((500, 2)), np.arange(500) % 2
    X[:, 0] = 2 * y - 1
    model = LogisticRegression().fit(X, y)
    model.coef_ = np.array([[1.0, 2.0]])
    X[[1, 3], 1] = 1  # harmless where it is, and wrong in half of the other rows
    found = feature_importance(model, X, y)
    assert found[1].mean > 0
    assert found.important == ["x0"]


def test_the_table_and_the_frame():
    X, y = numbers(200, 33)
    X = pd.DataFrame(X).rename(columns=str).rename(columns={"0": "a\nb $"})
    found = feature_importance(LinearRegression().fit(X[:99], y[:99]), X[99:], y[99:])
    heading, first, *_, more, covers = f"{found:.2f}".splitlines()
    own = found["a\nb $"]
    assert heading.split() == ["feature", "importance", "low", "high"]
    assert first.split()[3:] == [
        *(f"{v:.2f}" for v in (own.mean, own.low, own.high)),
        "*",
    ]
    assert more.startswith("... and 3 more")
    assert covers.startswith("95% CI for the drop in r2 on new rows, from 101 rows")
    assert found.to_frame().loc["7"].tolist()[:3] == [
        found[7].mean,
        found[7].low,
        found[7].high,
    ]
    assert found.score == pytest.approx(
        get_scorer("r2")(LinearRegression().fit(X[:99], y[:99]), X[99:], y[99:])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_repeats": 0}, "n_repeats"),
        ({"confidence": 95}, "confidence"),
        ({"groups": np.arange(200) % 3}, "at least 4 test rows"),
        ({"groups": [0, 1]}, "groups has 2"),
        ({"scoring": ["r2"]}, "one name"),
        ({"X": ["text"] * 200}, "without its vectorizer"),
    ],
)
def test_bad_arguments(options, message):
    X, y = numbers()
    with pytest.raises(ValueError, match=message):
        feature_importance(LinearRegression().fit(X, y), **({"X": X, "y": y} | options))


def test_groups_by_a_columns_name_are_refused():
    X, y = numbers(50)
    with pytest.raises(ValueError, match="groups must hold a value for each row"):
        feature_importance(LinearRegression().fit(X, y), X, y, groups="town")

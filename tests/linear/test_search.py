import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    cross_validate,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from skensemble import (
    SeedEnsembleLogisticRegression,
    SeedEnsembleLogisticRegressionCV,
    metrics,
)

X, Y3 = make_classification(150, 21, n_informative=5, n_classes=3, random_state=0)
X[:, 1::2] *= np.abs(X[:, 1::2]) > 1
Y2, GROUPS = Y3 % 2, np.arange(150) // 10
GRID = {"alpha": [1e-3, 0.1], "l1_ratio": [0, 0.5], "learning_rate": [0.01, "auto"]}
SMALL = {"alpha": [1e-3, 0.1]}


def search(grid=SMALL, **options):
    options = {"n_seeds": 3, "cv": 3, "random_state": 0} | options
    return SeedEnsembleLogisticRegressionCV(grid, **options)


def assert_as_grid_search(ours, table, y, cv=None, **keywords):
    ours.fit(table, y, **keywords)
    fixed = ours.get_params()
    own = {name: fixed.pop(name) for name in ("param_grid", "cv", "scoring", "refit")}
    peer = GridSearchCV(SeedEnsembleLogisticRegression(**fixed), **own)
    peer.set_params(cv=cv or ours.cv).fit(table, y, **keywords)
    assert list(ours.cv_results_) == list(peer.cv_results_)
    for key, expected in peer.cv_results_.items():
        if "test" in key:
            assert_allclose(ours.cv_results_[key], expected, atol=1e-12)
        elif "time" not in key:
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected))
    for name in ("best_index_", "best_params_", "n_splits_", "multimetric_"):
        assert getattr(ours, name) == getattr(peer, name)
    assert ours.best_score_ == pytest.approx(peer.best_score_)
    assert_array_equal(ours.predict_proba(table), peer.predict_proba(table))
    assert ours.score(table, y) == peer.score(table, y)


@parametrize_with_checks([SeedEnsembleLogisticRegressionCV()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [Y2, Y3], ids=["binary", "multinomial"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("grid", [GRID, SMALL], ids=["shared rows", "own rows"])
def test_scores_are_those_of_grid_search(y, container, grid):
    assert_as_grid_search(search(grid, scoring="neg_log_loss"), container(X), y)


@settings(max_examples=8)
@given(
    n_alphas=st.sampled_from([1, 6, 17]),
    n_columns=st.sampled_from([2, 16, 35, 70]),
    scoring=st.sampled_from([None, "neg_log_loss", "f1_macro"]),
    weight=st.sampled_from([None, np.arange(150) % 4]),
    options=st.fixed_dictionaries(
        {
            "n_seeds": st.integers(1, 5),
            "batch_size": st.sampled_from([1, 9]),
            "l1_ratio": st.sampled_from([0, 1]),
            "class_weight": st.sampled_from([None, "balanced"]),
            "cv": st.sampled_from([2, ShuffleSplit(2, train_size=0.4, random_state=0)]),
            "n_jobs": st.sampled_from([1, 2]),
        }
    ),
)
def test_any_search_is_grid_search(n_alphas, n_columns, scoring, weight, options):
    ours = search({"alpha": np.geomspace(1e-4, 0.1, n_alphas)}, scoring=scoring)
    table = np.tile(X, 4)[:, :n_columns]
    keywords = {} if weight is None else {"sample_weight": weight}
    assert_as_grid_search(ours.set_params(**options), table, Y2, **keywords)


def test_any_parameter_may_be_searched_with_several_scores():
    grid = [
        {"batch_size": [1, 8], "standardize": [True, False], "n_seeds": [1, 2]},
        {"schedule": ["anneal", "constant"], "max_iter": [2, 9], "tol": [None, 0.1]},
        {"class_weight": [None, {0: 3}], "random_state": [1, 2]},
    ]
    ours = search(grid, scoring=["accuracy", "roc_auc"], refit="roc_auc", cv=2)
    assert_as_grid_search(ours, X, Y2)


def test_a_fold_may_lack_a_class():
    y = np.array(["a", "c"])[Y2]
    y[0] = "b"
    assert_as_grid_search(search(cv=GroupKFold(3)), X, y, groups=GROUPS)


def test_groups_are_kept_together_by_default():
    assert_as_grid_search(search(), X, Y2, StratifiedGroupKFold(3), groups=GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        inner, params = search(cv=GroupKFold(2)), {"groups": GROUPS}
        scores = cross_validate(inner, X, Y2, cv=GroupKFold(2), params=params)
    assert scores["test_score"].min() > 0.5


def test_nothing_is_learned_from_a_test_fold():
    def coefficient(model, X, y):
        return model.coef_[0, 0]

    ours = search(GRID, cv=[(np.arange(100), np.arange(100, 150))], scoring=coefficient)
    before = ours.fit(X, Y2).cv_results_["mean_test_score"]
    ours.fit(np.r_[X[:100], X[100:] * 1e6], np.r_[Y2[:100], 1 - Y2[100:]])
    assert_array_equal(ours.cv_results_["mean_test_score"], before)


def test_settings_share_their_seeds_without_a_random_state():
    ours = search({"alpha": [0.01, 0.01]}, random_state=None, scoring="neg_log_loss")
    assert np.ptp(ours.fit(X, Y2).cv_results_["mean_test_score"]) == 0


@pytest.mark.filterwarnings("error")
def test_a_scorer_gets_the_frame_and_may_return_several_scores():
    def scores(model, X, y):
        return {"hits": model.score(X, y), "first": float(X["x0"].mean())}

    frame = pd.DataFrame(X, index=np.arange(150)[::-1]).add_prefix("x")
    assert_as_grid_search(search(scoring=scores, refit="hits"), frame, pd.Series(Y2))


def test_a_diverging_setting_fails_alone():
    rates = [1e30, *np.geomspace(1e-3, 0.1, 7)]
    with pytest.warns(FitFailedWarning, match="3 of 24 .* diverged"):
        ours = search({"learning_rate": rates}).fit(X, Y2)
    rest = search({"learning_rate": rates[1:]}).fit(X, Y2).cv_results_
    assert_array_equal(ours.cv_results_["std_test_score"][1:], rest["std_test_score"])
    assert metrics.rank_candidates(ours).status(0) == "failed"
    with pytest.raises(ValueError, match=r"All 3 fits failed.*diverged"):
        search({"learning_rate": [1e30]}).fit(X, Y2)


def test_the_simplest_tied_setting_is_refitted():
    ours = search(
        {"alpha": [1e-4, 1e-3, 1e-2, 100]},
        cv=5,
        scoring="neg_log_loss",
        refit=metrics.simplest_tied(lambda params: -params["alpha"]),
    ).fit(X, Y3)
    ranking = metrics.rank_candidates(ours)
    assert 3 not in ranking.tied
    assert ours.best_index_ == max(ranking.tied)
    assert ours.best_estimator_.alpha == ours.best_params_["alpha"]
    expected = metrics.seed_scores(ours.best_estimator_, X, Y3, scoring="accuracy")
    assert_array_equal(metrics.seed_scores(ours, X, Y3, scoring="accuracy"), expected)


def test_without_refit_no_earlier_model_predicts():
    ours = search().fit(X, Y2).set_params(refit=False).fit(X, Y3)
    assert ours.best_params_ in ours.cv_results_["params"]
    with pytest.raises(NotFittedError, match="refit=False"):
        ours.predict(X)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"param_grid": {"C": [1]}}, r"param_grid names \['C'\]"),
        ({"param_grid": {"alpha": [1, -1]}}, "alpha must be"),
        ({"param_grid": {"alpha": range(1000), "tol": range(1000)}}, "1,000,000"),
        ({"param_grid": "alpha"}, "param_grid"),
        ({"cv": 1}, "cv must be"),
        ({"cv": []}, "cv must give folds"),
        ({"cv": [([0, 1], [999])]}, "cv must be two arrays"),
        ({"cv": [(np.flatnonzero(Y2), [0])]}, "fold 0 .* one class"),
        ({"cv": GroupKFold(2)}, "groups"),
        ({"scoring": "best"}, "scoring"),
        ({"scoring": ["accuracy", "f1"]}, "refit must be one of"),
        ({"refit": lambda results: 7}, "result of refit"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        search().set_params(**options).fit(X, Y2)


@pytest.mark.parametrize("weight", [np.full(len(X), 3.0), 10.0 + GROUPS])
def test_scorers_get_weights_in_the_users_units(weight):
    def total(model, X, y, sample_weight):
        return sample_weight.sum()

    ours = search({"alpha": [0.1]}, scoring=total, cv=3).fit(X, Y2, weight)
    assert ours.best_score_ == pytest.approx(weight.sum() / 3)


def test_a_failing_score_leaves_the_others():
    def broken(model, X, y):
        raise ZeroDivisionError("no way")

    ours = search(scoring={"broken": broken, "right": "accuracy"}, refit="right")
    with pytest.warns(UserWarning, match="'broken' is NaN: no way"):
        ours.fit(X, Y2)
    assert np.isnan(ours.cv_results_["mean_test_broken"]).all()
    assert ours.best_score_ == search().fit(X, Y2).best_score_

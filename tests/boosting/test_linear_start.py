"""The linear start, and the leaves' second fit."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_squared_error

from skensemble import GradientBoostingRegressor
from skensemble._boosting import linear_start
from skensemble._boosting.staircases import make_staircases
from skensemble._tree.kernels.binning import Binned, Bins
from skensemble._tree.kernels.nodes import ALL_OUTPUTS, NODES
from skensemble._tree.prediction import Predictor
from skensemble.export._trees import unpacked_trees

from ..tree_models import as_classes, mixed, numbers, output
from .test_estimators import booster

ALONE = {"init": "linear", "learning_rate": 1e-9, "n_seeds": 8, "random_state": 0}


@pytest.mark.parametrize("task", ["squared_error", "poisson", 2, 3])
def test_the_whole_start_is_scikit_learns_linear_model(task, monkeypatch):
    monkeypatch.setattr(linear_start, "_SHARES", (1, 1))
    rng = np.random.default_rng(0)
    X = rng.integers(12, size=(20_000, 3)) * [1.0, 1e-3, 1e6]
    score = X @ [0.2, -100, 0]
    if task == "poisson":
        y, peer = rng.poisson(np.exp(score)), PoissonRegressor(alpha=0)
    elif task == "squared_error":
        y, peer = score + rng.normal(size=20_000), LinearRegression()
    else:
        y = np.argmax(np.c_[score] * range(task) + rng.gumbel(size=(20_000, task)), 1)
        peer = LogisticRegression(C=1e6)
    if isinstance(task, str):
        model = GradientBoostingRegressor(1, loss=task, **ALONE)
    else:
        model = booster(task, 1, **ALONE)
    expected = output(peer.fit(X / X.std(axis=0), y), X / X.std(axis=0))
    assert np.std(output(model.fit(X, y), X) - expected) < 0.05 * expected.std()


@given(
    st.integers(0, 2**32 - 1),
    st.integers(2, 256),
    st.floats(1e-3, 3),
    st.integers(1, 3),
)
def test_staircases_keep_within_a_step_of_the_effects(seed, n_bins, height, n_outputs):
    rng, categorical = np.random.default_rng(seed), np.array([False, True])
    effects = rng.standard_normal((2, n_bins, n_outputs))
    weights = rng.integers(3, size=(2, n_bins)).astype(float)
    weights[:, -1] = 1
    data = Binned(None, None, np.full(2, n_bins), categorical, None)
    output = ALL_OUTPUTS if n_outputs > 1 else 0
    forest = make_staircases(effects, weights, data, height, output, rng)
    edges = np.tile(np.arange(n_bins - 2) + 1.5, 2)
    bins = Bins(np.arange(2), categorical, np.arange(3) * (n_bins - 2), edges)
    X = np.c_[[np.nan, *range(1, n_bins)]].repeat(2, axis=1)
    found = Predictor(X, bins, forest, n_outputs, n_outputs == 1, 1).sums([0, 1, 2])
    errors = found.transpose(0, 2, 1) - effects
    assert np.linalg.norm(errors, axis=2)[weights > 0].max() <= height
    assert_allclose(np.einsum("cb,cbk->ck", weights, errors), 0, atol=1e-9)
    assert_allclose(forest.weights[forest.starts[:2, NODES]], weights.sum(axis=1))


def test_many_weak_effects_are_learned_far_better():
    X = numbers(3000, 30)[0]
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=3000)
    linear, constant = (
        1
        - booster(0, n_seeds=2, init=init).fit(X[:300], y[:300]).score(X[300:], y[300:])
        for init in ("auto", "constant")
    )
    assert linear < 0.4 * constant


@pytest.mark.parametrize("shape", [(60, 5), (100, 400)])
def test_the_start_learns_nothing_from_noise_or_from_held_out_rows(shape):
    rng, held, new = np.random.default_rng(0), [], []
    for _ in range(8):
        X, y = rng.normal(size=(2, *shape)), rng.integers(2, size=(2, shape[0]))
        model = booster(2, 1, early_stopping=True, **ALONE).fit(X[0], y[0])
        held.append(model.validation_loss_[:, 0].mean())
        new.append(log_loss(y[1], model.predict_proba(X[1])))
    assert np.mean(held) > 0.66
    assert np.mean(new) < 0.74


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 2},
        {"max_leaf_nodes": 4},
        {"min_samples_leaf": 30},
        {"n_estimators": 9},
    ],
)
def test_limits_that_the_user_sets_hold_for_every_tree(limit):
    model = booster(0, n_seeds=1, **limit).fit(*numbers(300))
    assert len(list(unpacked_trees(model, averaged=False))) == model.n_iter_[0]


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
def test_stages_losses_and_saving_count_the_start_in(strategy):
    X, y = mixed(500)
    y = as_classes(y, 3)
    model = booster(3, n_seeds=1, multi_strategy=strategy).fit(X, y)
    stages = list(pickle.loads(pickle.dumps(model)).staged_predict_proba(X))
    assert_allclose([log_loss(y, p) for p in stages], model.train_loss_[0], rtol=1e-4)
    assert_allclose(stages[-1], model.predict_proba(X))
    assert model.train_loss_[0, 0] < 0.9 * np.log(3)


@pytest.mark.parametrize("odd", [1e300, -np.inf, 5e-324, np.nan])
def test_one_wild_value_leaves_the_line_intact(odd):
    X, y = numbers(300)
    wild = X.copy()
    wild[0, 0] = odd
    assert booster(0, n_seeds=2).fit(wild, y).score(X[1:], y[1:]) > 0.98


def test_a_value_never_seen_missing_counts_as_the_median():
    X, y = numbers(2000, 1)
    model = booster(0, 1, **ALONE).fit(np.exp(X), y)
    missing, median = model.predict([[np.nan], [np.median(np.exp(X))]])
    assert missing == pytest.approx(median, abs=0.03)


def test_a_monotonic_feature_stays_out_of_the_start():
    X, y = numbers(500, 2)
    model = booster(0, init="linear", monotonic_cst=[-1, 0]).fit(X, y + X[:, 1])
    grid = np.c_[np.linspace(-3, 3, 50), np.zeros(50)]
    assert np.diff(model.predict(grid)).max() <= 1e-12


def test_what_cannot_start_from_a_line_is_refused():
    X, y = numbers()
    with pytest.raises(ValueError, match="smooth loss"):
        GradientBoostingRegressor(loss="huber", init="linear").fit(X, y)
    words = sparse.random_array((200, 3000), density=0.01, rng=0)
    with pytest.raises(ValueError, match="too large"):
        booster(0, init="linear").fit(words, y)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_leaves_take_newton_steps_on_all_rows_in_the_end(n_jobs):
    X, y = numbers(30_000, 3)
    settings = {"n_seeds": 1, "learning_rate": 0.3, "early_stopping": True}
    model = booster(0, 4, n_jobs=n_jobs, **settings).fit(X, y)
    stages = list(model.staged_predict(X))
    for before, after in itertools.pairwise(stages):
        leaves = pd.Series(y - before).groupby((after - before).round(9))
        expected = 0.3 * leaves.transform("sum") / (leaves.transform("size") + 1)
        assert_allclose(after - before, expected, atol=1e-5)
    assert model.train_loss_[0, -1] == pytest.approx(mean_squared_error(y, after), 1e-4)


def test_the_validation_loss_is_from_before_the_leaves_saw_those_rows():
    X, y = numbers(400)
    refitted = booster(0, n_seeds=2).fit(X, y)
    untouched = clone(refitted).set_params(warm_start=True).fit(X, y)
    n = untouched.n_iter_.min()
    assert_array_equal(
        refitted.validation_loss_[:, :n], untouched.validation_loss_[:, :n]
    )
    assert refitted.score(X, y) > untouched.score(X, y)


def test_few_rows_get_more_seeds():
    few, many = numbers(100), numbers(3000)
    counts = [
        len(booster(0, n).fit(*t).seeds_)
        for n, t in [(None, few), (5, few), (None, many)]
    ]
    assert counts == [8, 4, 4]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("slope", [2, 5, 12])
def test_a_steep_mean_overflows_nowhere(loss, slope):
    X = numbers(2000)[0]
    y = np.exp(slope * X[:, 0] + 0.3 * X[:, 1])
    found = GradientBoostingRegressor(1, loss=loss, **ALONE).fit(X, y).predict(X)
    assert np.all((found > 0) & (found < 10 * y.max()))


def test_many_outputs_on_many_columns_get_no_start():
    X = numbers(300, 100)[0]
    settings = {"n_seeds": 1, "learning_rate": 1.9, "n_iter_no_change": 1}
    few, many = (
        booster(0, **settings).fit(X, X[:, :n] - (X[:, :n] > 2)) for n in (2, 100)
    )
    assert few.refit_params_["init"] == "linear"
    assert "init" not in many.refit_params_


def patients(n_patients, n_visits, seed):
    """Return visits whose features tell the patient, and nothing of the target."""
    rng, groups = np.random.default_rng(seed), np.arange(n_patients).repeat(n_visits)
    X = rng.normal(size=(n_patients, 40))[groups]
    return X + 0.1 * rng.normal(size=X.shape), rng.random(n_patients)[groups], groups


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("told_by", ["groups", "X_val"])
@pytest.mark.parametrize("refits", [False, True])
def test_the_start_does_not_learn_clusters_by_heart(n_classes, told_by, refits):
    (X, y, groups), (X_new, y_new, _) = patients(60, 10, 0), patients(1500, 1, 1)
    if n_classes:
        y, y_new = (y * n_classes).astype(int), (y_new * n_classes).astype(int)
    model, told = booster(n_classes, n_seeds=2), {"groups": groups}
    if told_by == "X_val":
        told = {"X_val": X_new[:300], "y_val": y_new[:300]}
    model.fit(X, y, **told)
    if refits:
        model.set_params(**model.refit_params_).fit(X, y, groups=told.get("groups"))
    if n_classes:
        assert log_loss(y_new, model.predict_proba(X_new)) < np.log(n_classes) + 0.15
    else:
        assert model.score(X_new, y_new) > -0.2


@pytest.mark.parametrize("told_by", ["groups", "X_val"])
def test_independent_rows_keep_their_start_when_it_is_tried(told_by):
    X = numbers(3000, 30)[0]
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=3000)
    told = {"X_val": X[300:400], "y_val": y[300:400]}
    told = told if told_by == "X_val" else {"groups": np.arange(300) // 3}
    tried, plain = (
        1 - booster(0).fit(X[:300], y[:300], **own).score(X[400:], y[400:])
        for own in (told, {})
    )
    assert tried < 1.25 * plain


@pytest.mark.parametrize("sign", [1, -1])
def test_no_line_takes_a_skewed_target_across_zero(sign):
    X, y = numbers(2000)
    model = booster(0, n_seeds=2).fit(X[:500], sign * np.exp(y[:500]))
    assert np.mean(sign * model.predict(X) < 0) < 0.03

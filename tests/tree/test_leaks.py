"""Rows and columns that would let a model fool itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss, roc_auc_score

from skensemble import (
    AdaBoostStump,
    BaggingTree,
    BaggingTreeRegressor,
    CVStacking,
    GradientBoostingLogistic,
    SeedEnsembleLogisticRegression,
)
from skensemble._inputs.rows import DistinctRows

from ..tree_models import CLASSIFIERS, seeded


def base(n_rows, seed=0, n_features=4):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    return X, X[:, 0] + rng.standard_normal(n_rows)


X_NEW, Y_NEW = base(10_000, 1)


@pytest.mark.parametrize("times", [2, 10, 50])
@pytest.mark.parametrize("kind", [BaggingTree, BaggingTreeRegressor])
def test_copies_are_out_of_bag_together(kind, times):
    X, y = base(500)
    y = y > 0 if kind is BaggingTree else y
    once = seeded(kind, oob_score=True).fit(X, y).oob_score_
    copied = seeded(kind, oob_score=True).fit(X.repeat(times, 0), y.repeat(times))
    assert copied.oob_score_ == pytest.approx(once)


def test_an_oversampled_class_is_scored_honestly():
    X, y = base(2000)
    rows = np.repeat(np.arange(2000), np.where(y > 1.8, 9, 1))
    model = seeded(BaggingTree, oob_score="roc_auc").fit(X[rows], y[rows] > 1.8)
    truth = roc_auc_score(Y_NEW > 1.8, model.predict_proba(X_NEW)[:, 1])
    assert model.oob_score_ == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("n_rows", [200, 2000])
def test_rows_that_repeat_by_chance_are_observations(n_rows):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(n_rows + 9000, 3))
    y = X[:, 0] + rng.standard_normal(len(X)) > 1
    model = seeded(BaggingTree, oob_score=True).fit(X[9000:], y[9000:])
    truth = model.score(X[:9000], y[:9000])
    assert model.oob_score_ == pytest.approx(truth, abs=n_rows**-0.5)


CODES = np.random.default_rng(0).integers(10, size=(3000, 12))


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (CODES[:, :2], True),
        (10 * CODES[:, :1] + CODES[:, 1:2], True),
        (np.eye(10)[CODES[:, :2]].reshape(3000, 20), True),
        (np.column_stack([CODES[:, :2], np.sqrt(CODES[:, 0] * CODES[:, 1])]), True),
        (CODES[:300].repeat(10, 0), False),
        (CODES[:300].repeat(10, 0) % 3, False),
        (np.column_stack([range(300), CODES[:300]]).repeat(10, 0), False),
        (base(300)[0][:, :1].repeat(10, 0), False),
    ],
)
def test_chance_explains_repeats_among_few_kinds_of_rows(X, expected):
    for table in (X, sparse.csr_array(X.astype(float))):
        assert set(DistinctRows(table, X.sum(axis=1), None).by_chance) == {expected}


@pytest.mark.parametrize(
    "model",
    [GradientBoostingLogistic(), SeedEnsembleLogisticRegression(), CVStacking()],
)
@pytest.mark.parametrize("times", [3, 10])
def test_copies_do_not_change_what_is_learned(model, times):
    X, y = base(500)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model.set_params(random_state=0)
    new = pd.DataFrame(X_NEW, columns=list("abcd"))
    once = log_loss(Y_NEW > 0, model.fit(frame, y > 0).predict_proba(new))
    model.fit(pd.concat([frame] * times), np.tile(y > 0, times))
    assert log_loss(Y_NEW > 0, model.predict_proba(new)) == pytest.approx(once, 0.01)


@pytest.mark.parametrize(
    "settings",
    [{}, {"bootstrap": False, "max_samples": 0.6}, {"class_weight": "balanced"}],
)
def test_groups_are_out_of_bag_together(settings):
    X, y = base(600)
    patient = np.arange(3000) // 5
    X = X[patient] + 0.01 * base(3000, 2)[0]
    model = seeded(BaggingTree, oob_score="roc_auc", **settings)
    assert model.fit(X, y[patient] > 1).oob_score_ > 0.99
    model.fit(X, y[patient] > 1, groups=[f"p{k}" for k in patient])
    truth = roc_auc_score(Y_NEW > 1, model.predict_proba(X_NEW)[:, 1])
    assert model.oob_score_ == pytest.approx(truth, abs=0.05)


def with_levels(X, n_levels, seed):
    level = np.random.default_rng(seed).integers(n_levels, size=len(X))
    return pd.DataFrame(X, columns=list("abcd")).assign(z=pd.Categorical(level)), level


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
@pytest.mark.parametrize("n_levels", [30, 500])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_category_counts_only_if_it_matters(kind, n_levels, cuts):
    (X, y), model = base(2000), seeded(kind)
    plain = model.fit(X, np.digitize(y, cuts)).score(X_NEW, np.digitize(Y_NEW, cuts))
    frame, level = with_levels(X, n_levels, 5)
    new, new_level = with_levels(X_NEW, n_levels, 6)
    model.fit(frame, np.digitize(y, cuts))
    assert model.score(new, np.digitize(Y_NEW, cuts)) > plain - 0.005
    assert model.feature_importances_[-1] < 0.1
    effect = 1.5 * np.random.default_rng(7).standard_normal(n_levels)
    y, y_new = (
        np.digitize(t, cuts) for t in (y + effect[level], Y_NEW + effect[new_level])
    )
    plain = model.fit(X, y).score(X_NEW, y_new)
    assert model.fit(frame, y).score(new, y_new) > plain + 0.05


@pytest.mark.parametrize("kind", [BaggingTree, GradientBoostingLogistic])
def test_a_category_that_matters_only_with_another_column_is_found(kind):
    X = base(6000)[0]
    frame, level = with_levels(X, 12, 5)
    y = (X[:, 0] > 0) ^ (level % 2 == 0)
    assert seeded(kind).fit(frame[:4000], y[:4000]).score(frame[4000:], y[4000:]) > 0.95


@pytest.mark.parametrize(
    ("shape", "shares"),
    [
        ((300, 30), [0.5, 0.5]),
        ((100, 300), [0.5, 0.5]),
        ((300, 30), [0.9, 0.1]),
        ((300, 30), [0.25] * 4),
    ],
)
def test_adaboost_on_noise_is_as_good_as_the_prior(shape, shares):
    X = base(shape[0] + 3000, 0, shape[1])[0]
    y = np.random.default_rng(1).choice(len(shares), len(X), p=shares)
    model = AdaBoostStump().fit(X[3000:], y[3000:])
    prior = np.tile(shares, (3000, 1))
    loss = log_loss(y[:3000], model.predict_proba(X[:3000]))
    assert loss < log_loss(y[:3000], prior) + 0.02
    errors = 1 - np.array(list(model.staged_score(X[3000:], y[3000:])))
    assert np.all(errors <= model.training_error_bound_)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

from skensemble import AdaBoostStump

from ..tree_models import as_classes, mixed, numbers, prebinned


@pytest.mark.parametrize(("rate", "weighted"), [(1.0, False), (0.3, True), (1.6, True)])
def test_two_classes_are_scikit_learns_adaboost(rate, weighted):
    X, y = prebinned()
    y = y > np.quantile(y, 0.7)
    weight = np.random.default_rng(0).exponential(size=len(y)) if weighted else None
    ours = AdaBoostStump(150, learning_rate=rate).fit(X, y, weight)
    theirs = AdaBoostClassifier(n_estimators=150, learning_rate=rate).fit(X, y, weight)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-8)
    X = prebinned(seed=1)[0]
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))


def reference_mh(X, y, weight, n_rounds):
    signs = np.where(y[:, None] == np.unique(y), 1, -1)
    w = weight[:, None] * np.where(signs > 0, signs.shape[1] - 1.0, 1.0)
    cuts = [x <= value for x in X.T for value in np.unique(x[~np.isnan(x)])]
    cuts += [~(x > value) for x in X.T for value in [-1, *np.unique(x[~np.isnan(x)])]]
    cuts, errors, scores = np.array(cuts), [], np.zeros(signs.shape)
    for _ in range(n_rounds):
        w /= w.sum()
        left, right = cuts @ (w * signs), ~cuts @ (w * signs)
        best = (np.abs(left) + np.abs(right)).sum(axis=1).argmax()
        votes = np.sign(np.where(cuts[best][:, None], left[best], right[best]))
        errors.append(w[votes != signs].sum())
        alpha = np.log((1 - errors[-1]) / errors[-1])
        w *= np.exp(alpha * (votes != signs))
        scores += alpha * votes
    return errors, scores


@pytest.mark.parametrize("n_classes", [3, 11])
def test_more_classes_match_a_numpy_reference(n_classes):
    X, y = prebinned(500, n_values=15)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.1] = np.nan
    y, weight = as_classes(y, n_classes), rng.uniform(0.5, 2, 500)
    errors, scores = reference_mh(X, y, weight, 120)
    model = AdaBoostStump(120).fit(X, y, weight)
    assert_allclose(model.estimator_errors_, errors, rtol=1e-9)
    assert_array_equal(model.predict(X), scores.argmax(axis=1))


def test_digits_get_usable_probabilities():
    X, y = load_digits(return_X_y=True)
    folds = KFold(4, shuffle=True, random_state=0)
    shares = cross_val_predict(AdaBoostStump(), X, y, cv=folds, method="predict_proba")
    assert np.mean(shares.argmax(axis=1) == y) >= 0.93
    assert log_loss(y, shares) <= 0.3


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("rate", [0.4, 1.0, 1.8])
def test_the_training_error_stays_under_its_bound(n_classes, rate):
    X, y = mixed(300)
    y, weight = as_classes(y, n_classes), 1 + np.arange(300) % 3
    model = AdaBoostStump(300, learning_rate=rate).fit(X, y, weight)
    errors = 1 - np.array(list(model.staged_score(X, y, weight)))
    assert np.all(errors <= model.training_error_bound_)
    assert n_classes > 3 or model.training_error_bound_[-1] < 0.9


def test_a_perfect_stump_ends_boosting():
    X = np.arange(100)[:, None]
    model = AdaBoostStump().fit(X, X[:, 0] >= 30)
    assert (model.n_iter_, model.estimator_errors_.tolist()) == (1, [0])
    assert model.predict_proba([[29], [30]]).diagonal().min() > 0.95


def test_xor_predicts_the_prior():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    model = AdaBoostStump().fit(X, [0, 1, 1, 0])
    assert model.n_iter_ == 0
    assert_array_equal(model.predict_proba(X * 9), 0.5)
    assert list(model.staged_predict(X)) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("n_rounds", "rate"), [(5000, 1.0), (200, 3.0), (200, 10.0)])
def test_weights_cannot_overflow(n_classes, n_rounds, rate):
    X, y = numbers()
    y = as_classes(y, n_classes)
    model = AdaBoostStump(n_rounds, learning_rate=rate).fit(X, y)
    for values in (
        model.estimator_weights_,
        model.predict_log_proba(X),
        model.training_error_bound_,
    ):
        assert np.isfinite(values).all()
    assert rate > 1 or model.score(X, y) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stump_splits_sets_of_levels(n_classes):
    level = np.random.default_rng(0).permutation(1200) % 60
    X = pd.DataFrame({"level": pd.Categorical(level)})
    model = AdaBoostStump(n_classes * 2).fit(X, level % n_classes)
    assert model.score(X, level % n_classes) == 1


@pytest.mark.parametrize("n_values", [1, 4])
def test_the_best_stump_may_be_a_constant_vote(n_values):
    rng = np.random.default_rng(0)
    X, y = (
        rng.integers(n_values, size=(2000, 4)),
        rng.choice(3, 2000, p=[0.1, 0.8, 0.1]),
    )
    shares = AdaBoostStump().fit(X, y).predict_proba(X).mean(axis=0)
    assert_allclose(shares, [0.1, 0.8, 0.1], atol=0.03)


@pytest.mark.parametrize("shape", [(200, 10), (300, 30), (2000, 30)])
def test_probabilities_on_a_noisy_table_beat_a_coin(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((shape[0] + 3000, shape[1]))
    y = rng.logistic(size=len(X)) < 1.5 * X[:, 0]
    model = AdaBoostStump().fit(X[3000:], y[3000:])
    assert log_loss(y[:3000], model.predict_proba(X[:3000])) < np.log(2)


@pytest.mark.parametrize("shape", [(20, 5), (50, 2), (50, 10), (50, 100)])
def test_few_rows_of_noise_get_modest_probabilities(shape):
    def loss(seed, effect):
        rng = np.random.default_rng(seed)
        X, y = (
            rng.standard_normal((shape[0] + 500, shape[1])),
            np.arange(shape[0] + 500) % 2,
        )
        X[:, 0] += effect * y
        model = AdaBoostStump().fit(X[500:], y[500:])
        return log_loss(y[:500], model.predict_proba(X[:500]))

    assert np.mean([loss(seed, 0) for seed in range(8)]) < np.log(2) + 0.02
    assert np.mean([loss(seed, 6) for seed in range(4)]) < 0.25


@pytest.mark.parametrize(("n_rows", "n_columns"), [(80, 20), (200, 300)])
def test_folds_side_by_side_change_no_bit(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n_rows, n_columns)), rng.integers(2, size=n_rows)
    one, *more = (AdaBoostStump(n_jobs=n).fit(X, y) for n in (1, 2, 3))
    for model in more:
        assert_array_equal(model.decision_function(X), one.decision_function(X))

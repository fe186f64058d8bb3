import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import check_scoring

from skensemble import GradientBoostingLogistic, GradientBoostingRegressor

from ..tree_models import as_classes, mixed, numbers, output, prebinned


def booster(n_classes, *args, **parameters):
    kind = GradientBoostingLogistic if n_classes else GradientBoostingRegressor
    return kind(*args, **{"n_seeds": 2, "random_state": 0} | parameters)


def table(n_classes, n_rows=600, seed=0):
    X, y = prebinned(n_rows, seed=seed)
    return X, np.array(list("abc"))[as_classes(y, n_classes)] if n_classes else y


def test_a_number_of_rounds_is_a_cap_only_with_early_stopping():
    X, y = table(0)
    assert booster(0, 700).fit(X, y).n_iter_.tolist() == [700, 700]
    assert booster(0, 700, early_stopping=True).fit(X, y).n_iter_.max() < 300
    assert booster(0, 5, early_stopping=True).fit(X, y).n_iter_.tolist() == [5, 5]
    never = booster(0, early_stopping=False).fit(X, y)
    assert never.n_iter_.tolist() == [100, 100]
    assert np.isnan(never.validation_loss_).all()


def test_patience_is_a_number_of_rounds():
    X, y = table(0)
    calls = []

    def peaks_at_eight(model, X, y):
        calls.append(None)
        return -abs(len(calls) - 9)  # the first call rates the baseline

    model = booster(0, n_seeds=1, scoring=peaks_at_eight, n_iter_no_change=5).fit(X, y)
    assert len(calls) == 1 + 8 + 5
    assert model.validation_score_.argmax() + 1 == 8


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        *((0, name) for name in (None, "neg_mean_absolute_error", "neg_max_error")),
        *((0, name) for name in ("neg_root_mean_squared_error", "explained_variance")),
        *((2, name) for name in (None, "roc_auc", "neg_log_loss", "f1_macro")),
        *((3, name) for name in ("accuracy", "neg_log_loss", "roc_auc_ovr")),
    ],
)
def test_scores_are_those_of_scikit_learn(n_classes, scoring):
    (X, y), (X_val, y_val) = table(n_classes), table(n_classes, 200, seed=1)
    weight = None if scoring == "neg_max_error" else np.arange(200) % 3
    model = booster(n_classes, 4, n_seeds=1, early_stopping=True, scoring=scoring)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    weights = {} if weight is None else {"sample_weight": weight}
    expected = check_scoring(model, scoring)(model, X_val, y_val, **weights)
    assert model.validation_score_[0, -1] == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_several_targets_are_rated_by_the_models_own_score(n_classes):
    X, y = prebinned(600)
    Y = np.column_stack([as_classes(part, n_classes) for part in (y, X[:, 0] - y)])
    model = booster(n_classes, 4, n_seeds=1, early_stopping=True, scoring=None)
    model.fit(X[:400], Y[:400], X_val=X[400:], y_val=Y[400:])
    assert model.validation_score_[0, -1] == pytest.approx(
        model.score(X[400:], Y[400:])
    )


def test_a_scorer_gets_the_held_out_rows_of_the_table_as_it_was_given():
    X, y = mixed()

    def scorer(model, X_held, y_held):
        assert_array_equal(y_held, y[X_held.index])
        return -np.abs(model.predict(X_held) - y_held).mean()

    own = booster(0, 9, early_stopping=True, scoring=scorer).fit(X, y)
    named = clone(own).set_params(scoring="neg_mean_absolute_error").fit(X, y)
    assert_allclose(own.validation_score_, named.validation_score_)


def test_a_faulty_scorer_is_an_error():
    with pytest.raises(ValueError, match="'acuracy'"):
        booster(0, scoring="acuracy").fit(*table(0))
    with pytest.raises(ValueError, match="scoring was NaN"):
        booster(0, scoring=lambda model, X, y: np.nan).fit(*table(0))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("make", [prebinned, mixed])
def test_a_warm_start_equals_one_fit(n_classes, make):
    X, y = make(600)
    y = as_classes(y, n_classes)
    whole = booster(n_classes, 12, max_features=1.0, min_samples_leaf=20)
    warm = clone(whole).set_params(n_estimators=5, warm_start=True).fit(X, y)
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=12).fit(X, y)
    assert_allclose(output(warm, X), output(whole.fit(X, y), X), atol=1e-5)
    assert_allclose(warm.train_loss_, whole.train_loss_, rtol=1e-4)
    assert_allclose(warm.feature_importances_, whole.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_warm_start_on_other_rows_keeps_the_earlier_trees_and_rate(loss, form):
    rng = np.random.default_rng(0)
    X = rng.random((1600, 200)) * (rng.random((1600, 200)) < 0.02)
    X, y = form(X), rng.poisson(1 + 9 * X[:, :20].sum(axis=1))
    model = booster(0, loss=loss, quantile=0.7, n_seeds=1, warm_start=True)
    before = model.fit(X[:800], y[:800]).predict(X)
    n_rounds, rate = model.n_iter_[0], model.learning_rate_
    model.set_params(n_estimators=n_rounds + 20).fit(X[800:], y[800:])
    assert_allclose(list(model.staged_predict(X))[n_rounds - 1], before)
    assert model.train_loss_[0, -1] < model.train_loss_[0, n_rounds]
    assert model.learning_rate_ == rate


def test_a_warm_start_with_nothing_to_add_changes_nothing():
    X, y = table(0)
    model = booster(0, 5, warm_start=True).fit(X, y)
    before = model.predict(X)
    assert_array_equal(model.fit(X, y).predict(X), before)


@pytest.mark.parametrize(
    "change", [{"n_estimators": 4}, {"n_seeds": 3}, {"loss": "poisson"}]
)
def test_a_warm_start_refuses_what_it_cannot_continue(change):
    X, y = table(0)
    model = booster(0, 5, warm_start=True).fit(X, abs(y))
    with pytest.raises(ValueError, match="With warm_start"):
        model.set_params(**change).fit(X, abs(y))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_refit_repeats_the_rounds_at_their_rates(n_classes):
    (X, y), (X_val, y_val) = table(n_classes), table(n_classes, 200, seed=1)
    found = booster(n_classes, n_seeds=1).fit(X, y, X_val=X_val, y_val=y_val)
    refit = clone(found).set_params(**found.refit_params_).fit(X, y)
    assert_allclose(output(refit, X_val), output(found, X_val))
    with pytest.warns(UserWarning, match="refit_params_"):
        found.set_params(n_estimators=int(found.n_iter_[0])).fit(X, y)


def test_validation_targets_far_outside_the_training_targets_do_no_harm():
    X = np.array([[0.0], [1.0]])
    model = booster(0, 5).fit(X, [0, 1e-174], X_val=X[:1], y_val=[3.0])
    assert_allclose(model.predict(X), 5e-175)


@pytest.mark.parametrize("is_warm_at_first", [False, True])
def test_a_warm_start_refuses_a_range_that_it_cannot_learn(is_warm_at_first):
    X, y = numbers(4800)
    X[:, 1] = np.arange(4800) % 24
    model = booster(0, 2, n_seeds=1, warm_start=is_warm_at_first).fit(X, y)
    model.set_params(n_estimators=4, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="outside the range"):
        model.set_params(n_estimators=6).fit(X + 5, y + 5)

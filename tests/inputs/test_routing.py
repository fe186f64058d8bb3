"""Metadata reaches members, scorers and splitters as scikit-learn would send it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import AdaBoostRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import skensemble as sk

rng = np.random.default_rng(0)
X = rng.normal(5, 3, size=(120, 3))
y = X[:, 0] + rng.normal(size=120)
W, OTHER = rng.uniform(0.1, 9, size=(2, 120))
GROUPS = np.arange(120) % 12


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def stack(model):
    return sk.CVStackingRegressor([("model", model)], cv=3)


def seeds(model):
    return sk.SeedEnsemble(model, n_seeds=2)


either = pytest.mark.parametrize("wrap", [stack, seeds])


def member(ensemble, **metadata):
    return ensemble.fit(X, y, **metadata).estimators_[0]


class Plain:
    """A model that knows nothing of routing, as CatBoost's."""

    __sklearn_tags__ = Ridge().__sklearn_tags__

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.average(y, weights=sample_weight)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class Offset(RegressorMixin, BaseEstimator):
    def fit(self, X, y, offset=None):
        self.mean_ = np.mean(y - offset)
        return self

    def predict(self, X):
        return X[:, 0] + self.mean_


@pytest.mark.parametrize("container", [np.asarray, list])
def test_a_stack_routes_to_each_fold_as_scikit_learn_does(container):
    members = [
        ("ridge", Ridge(50).set_fit_request(sample_weight="other"), {"other": OTHER}),
        ("offset", Offset().set_fit_request(offset=True), {"offset": container(W)}),
        ("plain", Ridge(), {}),
    ]
    ours = sk.CVStackingRegressor([each[:2] for each in members], cv=3)
    ours.fit(X, y, other=OTHER, offset=container(W))
    for name, model, params in members:
        expected = cross_val_predict(model, X, y, cv=3, params=params)
        assert_allclose(ours.oof_predictions_[name], expected)


@either
def test_an_alias_beside_steps_that_ask_for_nothing(wrap):
    ridge = Ridge(50).set_fit_request(sample_weight="other")
    model = wrap(make_pipeline(StandardScaler(), ridge))
    search = GridSearchCV(model, {}, cv=2).fit(X, y, sample_weight=W, other=OTHER)
    scaler, fitted = search.best_estimator_.estimators_[0]
    assert_allclose(scaler.mean_, np.average(X, axis=0, weights=W))
    assert_allclose(fitted.coef_, Ridge(50).fit(scaler.transform(X), y, OTHER).coef_)


@either
def test_transform_input(wrap):
    booster = sk.GradientBoostingSquared(5, n_seeds=1, random_state=0)
    booster.set_fit_request(X_val=True, y_val=True)
    steps = [("scale", StandardScaler()), ("boost", booster)]
    pipeline = Pipeline(steps, transform_input=["X_val"])
    held = {"X_val": X[::-1], "y_val": y[::-1]}  # as long as X, yet never cut
    fitted = member(wrap(pipeline), sample_weight=GROUPS > 0, **held)
    loss = np.mean((fitted.predict(X) - y) ** 2)
    assert fitted[-1].validation_loss_[0, -1] == pytest.approx(loss, rel=1e-4)


@either
@pytest.mark.parametrize("weighted", [False, True])
def test_set_score_request(wrap, weighted):
    scorer = get_scorer("r2").set_score_request(sample_weight=weighted)
    search = GridSearchCV(Ridge(), {}, scoring=scorer)
    found = member(wrap(search), sample_weight=W).best_score_
    search.estimator.set_fit_request(sample_weight=True)
    assert found == pytest.approx(search.fit(X, y, sample_weight=W).best_score_)


@either
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(n_estimators=2),
        GridSearchCV(Ridge().set_params(alpha=50), {}, scoring="r2", cv=2),
        make_pipeline("passthrough", Plain()),
    ],
)
def test_weights_reach_models_that_routing_cannot_serve(wrap, model):
    ensemble = wrap(model).set_params(random_state=0)
    found = member(ensemble, sample_weight=W).predict(X)
    assert np.abs(found - member(ensemble).predict(X)).max() > 0.01
    with config_context(enable_metadata_routing=False):
        assert_array_equal(found, member(ensemble, sample_weight=W).predict(X))


@either
@pytest.mark.parametrize("routed", [False, True])
def test_weights_can_be_declined(wrap, routed):
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    inner = wrap(Ridge(50)).set_fit_request(sample_weight=False)
    with config_context(enable_metadata_routing=routed):
        fitted = member(wrap(make_pipeline(scaler, Ridge())), sample_weight=W)
        nested = member(wrap(inner), sample_weight=W).estimators_[0]
        with pytest.raises(ValueError, match="takes no sample_weight"):
            member(wrap(KNeighborsRegressor()), sample_weight=W)
    assert_allclose(fitted[0].mean_, X.mean(axis=0))
    assert_allclose(fitted[1].coef_, Ridge().fit(fitted[0].transform(X), y, W).coef_)
    assert_allclose(nested.coef_, Ridge(50).fit(X, y).coef_)


def test_seeds_pass_unrequested_arguments_as_they_are():
    frozen = SGDRegressor(learning_rate="constant", eta0=1e-12)
    assert_allclose(member(seeds(frozen), intercept_init=7.0).intercept_, 7)
    fitted = member(seeds(make_pipeline(frozen)), sgdregressor__intercept_init=7.0)
    assert_allclose(fitted[0].intercept_, 7)


def test_a_stack_refuses_metadata_that_reaches_nothing():
    with pytest.raises(TypeError, match="not routed"):
        member(stack(Ridge()), offset=W)
    with pytest.raises(UnsetMetadataPassedError, match="offset"):
        member(stack(make_pipeline(Offset())), offset=W)
    with (
        config_context(enable_metadata_routing=False),
        pytest.raises(TypeError, match="enable_metadata_routing"),
    ):
        member(stack(Offset()), offset=W)


def test_the_final_model_and_the_splitter_get_what_they_request():
    final = Ridge(500).set_fit_request(sample_weight="other")
    cv = GroupKFold(3).set_split_request(groups="patient")
    ours = stack(Ridge()).set_params(final_estimator=final, cv=cv)
    ours.fit(X, y, other=OTHER, patient=GROUPS)
    plain = stack(Ridge()).set_params(cv=GroupKFold(3)).fit(X, y, groups=GROUPS)
    expected = Ridge(500).fit(plain.oof_predictions_["model"][:, None], y, OTHER)
    assert_allclose(ours.final_estimator_.coef_, expected.coef_)


def test_a_booster_gets_the_groups_of_a_cross_validation():
    booster, cv = sk.GradientBoostingSquared(n_seeds=1, random_state=0), GroupKFold(2)
    expected = [
        clone(booster).fit(X[a], y[a], groups=GROUPS[a]).score(X[b], y[b])
        for a, b in cv.split(X, y, GROUPS)
    ]
    found = cross_val_score(booster, X, y, cv=cv, params={"groups": GROUPS})
    assert_array_equal(found, expected)


@pytest.mark.parametrize("request_", [False, True, "other"])
def test_the_logistic_search_follows_its_scorers(request_):
    scorer = make_scorer(accuracy_score).set_score_request(sample_weight=request_)
    grid, settings = {"alpha": [0.01]}, {"n_seeds": 2, "random_state": 0}
    model = sk.SeedEnsembleLogisticRegression(**settings)
    theirs = GridSearchCV(model.set_fit_request(sample_weight=True), grid)
    ours = sk.SeedEnsembleLogisticRegressionCV(grid, **settings)
    metadata = {"sample_weight": W} | ({"other": OTHER} if request_ == "other" else {})
    for search in (ours, theirs):
        search.set_params(scoring=scorer).fit(X, y > 5, **metadata)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)

"""Our models inside scikit-learn's meta-estimators and displays."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import PartialDependenceDisplay
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import HalvingGridSearchCV, TunedThresholdClassifierCV

import skensemble as sk

from .estimators import name_of, small_models

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 3))
y = 2 * X[:, 1] + 0.3 * rng.normal(size=240)
WRAPPERS = (sk.CVStacking, sk.CVStackingRegressor, sk.SeedEnsemble)
LINEAR = (sk.SeedEnsembleLogisticRegression, sk.SeedEnsembleLogisticRegressionCV)


def models(keep=lambda model: True):
    chosen = [clone(model) for model in small_models() if keep(model)]
    return pytest.mark.parametrize("model", chosen, ids=name_of)


def target(model, y=y):
    return np.where(y > 0, "up", "down") if is_classifier(model) else y


@models(is_classifier)
def test_a_tuned_threshold(model):
    rare = y + rng.normal(size=240) > 2
    tuned = TunedThresholdClassifierCV(model, cv=2).fit(X, rare)
    proba = tuned.estimator_.predict_proba(X)[:, 1]
    assert_array_equal(tuned.predict(X), proba >= tuned.best_threshold_)
    assert balanced_accuracy_score(rare, tuned.predict(X)) > 0.75


@models()
def test_halving_on_rows(model):
    grid = {"n_jobs": [1, None]}
    search = HalvingGridSearchCV(
        model, grid, factor=2, cv=2, random_state=0, error_score="raise"
    )
    assert search.fit(X, target(model)).n_resources_ == [120, 240]
    assert search.best_score_ > 0.7


@models(lambda model: hasattr(model, "n_estimators"))
def test_halving_on_trees(model):
    search = HalvingGridSearchCV(
        model,
        {"max_bins": [2, 3, 255]},
        resource="n_estimators",
        max_resources=30,
        cv=2,
        error_score="raise",
    )
    assert search.fit(X, target(model, y - 2.5)).n_resources_ == [10, 30]
    assert search.best_params_ == {"max_bins": 255, "n_estimators": 30}


@models(lambda model: not isinstance(model, WRAPPERS))
def test_selectors_find_the_column_that_matters(model):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    chosen = SelectFromModel(model).fit(frame, target(model))
    assert chosen.get_feature_names_out().tolist() == ["b"]
    eliminated = RFECV(model, cv=2).fit(frame, target(model))
    assert eliminated.support_[1]
    assert eliminated.score(frame, target(model)) > 0.8


@models(lambda model: hasattr(model, "max_bins"))
def test_selectors_keep_missing_values(model):
    gaps = np.where(X > 1.5, np.nan, X)
    for selector in (SelectFromModel(model), RFECV(model, step=2, cv=2)):
        kept = selector.fit(gaps, target(model)).transform(gaps)
        assert selector.get_support()[1]
        assert_array_equal(kept, gaps[:, selector.get_support()])


@pytest.mark.filterwarnings("ignore:.*Early stopping criterion")
@models(is_regressor)
def test_an_imputer(model):
    gaps = np.column_stack([X[:, 1], np.where(np.arange(240) < 40, np.nan, y)])
    imputer = IterativeImputer(model, max_iter=1, skip_complete=True)
    assert np.corrcoef(imputer.fit_transform(gaps)[:40, 1], y[:40])[0, 1] > 0.9


@models(is_regressor)
def test_a_transformed_target(model):
    wrapped = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    logs = np.log(skewed := np.exp(y))
    expected = np.exp(clone(model).fit(X, logs).predict(X))
    assert_allclose(wrapped.fit(X, skewed).predict(X), expected)


@pytest.mark.parametrize("dtype", ["category", "str"])
@models(lambda model: not isinstance(model, LINEAR))
def test_partial_dependence_on_a_category(model, dtype):
    towns = np.array(["Bath", "Ely", "York"])[np.arange(240) % 3]
    frame = pd.DataFrame({"x": X[:, 1], "town": pd.Series(towns, dtype=dtype)})
    model.fit(frame, target(model, y + 6 * (towns == "Ely") - 3))
    display = PartialDependenceDisplay.from_estimator(
        model, frame, ["town"], categorical_features=["town"], ax=Figure().subplots()
    )
    predict = model.predict_proba if is_classifier(model) else model.predict
    expected = [
        predict(frame.assign(town=town)).reshape(240, -1)[:, -1].mean()
        for town in ("Bath", "Ely", "York")
    ]
    assert_allclose(
        [bar.get_height() for bar in display.axes_[0, 0].patches], expected, 1e-5
    )
    assert np.argmax(expected) == 1

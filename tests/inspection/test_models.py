"""SHAP values of linear models, and of models that are made of others."""

import gzip
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import skensemble as sk
from skensemble.inspection import shap_values

from ..test_saved_models import FOLDER, saved_table
from ..tree_models import as_classes, mixed, numbers
from .references import brute_force, total


def forest():
    return sk.BaggingTreeRegressor(3, max_depth=5, random_state=0)


def mean_log_odds(model, X):
    scores = (
        X @ model.member_coef_.transpose(0, 2, 1) + model.member_intercept_[:, None]
    )
    return scores.mean(axis=0).squeeze()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_linear_model_is_measured_from_its_training_means(n_classes, container):
    X, y = numbers()
    X, y, weight = X + 5, as_classes(y + X[:, 1], n_classes), 1.0 + np.arange(200) % 3
    model = sk.SeedEnsembleLogisticRegression(3, random_state=0).fit(X, y, weight)
    found = shap_values(model, container(X))
    offsets = X - np.average(X, axis=0, weights=weight)
    assert_allclose(found.values, (offsets[..., None] * model.coef_.T).squeeze())
    assert_allclose(total(found), mean_log_odds(model, X))
    assert found.output == "log-odds"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("suffix", ["", "CV"])
def test_a_linear_model_or_its_search_of_format_1(suffix):
    path = FOLDER / f"SeedEnsembleLogisticRegression{suffix}.format1.pickle.gz"
    model = pickle.loads(gzip.decompress(path.read_bytes()))[0]
    X, best = saved_table(model)[0], getattr(model, "best_estimator_", model)
    assert_allclose(total(shap_values(model, X)), mean_log_odds(best, X))


def test_searches_pipelines_and_frozen_estimators_are_seen_through():
    X, y = mixed(100)
    search = GridSearchCV(make_pipeline("passthrough", forest()), {}, cv=2).fit(X, y)
    expected = shap_values(search.best_estimator_[-1], X).values
    for model in (
        search,
        FrozenEstimator(search),
        make_pipeline(FrozenEstimator(search)),
    ):
        assert_array_equal(shap_values(model, X).values, expected)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_all_that_is_made_of_a_column_is_one_player(container):
    X, y = mixed(200, n_levels=4)
    # "x_town_..." would be taken for a level of "x" by its name.
    X = X.assign(town=X["town"].astype(object).fillna("none"), dropped=y)
    X = container(X.rename(columns={"town": "x_town"}))
    filled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["x_town"]), (filled, ["count", "x"])
    )
    model = make_pipeline(encoder, forest()).fit(X, y)
    found, players = shap_values(model, X[:9]), [1] * 5 + [2, 0, 2, 0]
    expected = brute_force(model[-1], encoder.transform(X[:9]), players)[0]
    assert found.feature_names == ["x", "x_town", "count", "dropped"]
    assert_allclose(found.values, np.pad(expected, [(0, 0), (0, 1)]), atol=1e-12)


def add_ratio(X):
    return X.assign(ratio=X["a"] / X["b"]).drop(columns="b")


@pytest.mark.parametrize(
    ("step", "names", "players"),
    [
        (FunctionTransformer(np.exp), "abc", [0, 1, 2]),
        (SelectKBest(f_regression, k=1), "abc", [0]),
        (sk.TableEncoder(), "abc", [0, 1, 2]),
        (preprocessing.SplineTransformer(2, 1), "abc", [0, 0, 1, 1, 2, 2]),
        (make_union(StandardScaler(), "passthrough"), "abc", [0, 1, 2] * 2),
        (
            make_column_transformer(("passthrough", [2]), remainder=StandardScaler()),
            "abc",
            [2, 0, 1],
        ),
        (make_column_transformer((StandardScaler(), slice("b", "c"))), "abc", [1, 2]),
        (
            make_column_transformer((StandardScaler(), [False, True, True])),
            "abc",
            [1, 2],
        ),
        (PCA(2), ["pca0", "pca1"], [0, 1]),
        (FunctionTransformer(add_ratio), ["a", "c", "ratio"], [0, 1, 2]),
        (
            FunctionTransformer(lambda X: X.to_numpy()[:, 1:]),
            ["derived 0", "derived 1"],
            [0, 1],
        ),
        (
            preprocessing.PolynomialFeatures(interaction_only=True, include_bias=False),
            [*"abc", "a b", "a c", "b c"],
            range(6),
        ),
    ],
)
def test_features_are_traced_to_their_columns(step, names, players):
    X, y = numbers(100)
    X = pd.DataFrame(X, columns=list("abc"))
    model = make_pipeline(step, forest()).fit(X, y)
    found = shap_values(model, X[:5])
    expected = brute_force(model[-1], step.transform(X[:5]), players)[0]
    assert found.feature_names == list(names)
    assert_allclose(found.values[:, : expected.shape[1]], expected, atol=1e-12)
    assert_allclose(total(found), model.predict(X[:5]))
    assert found.to_explanation().data.shape == found.values.shape


def test_a_column_transformer_finds_reordered_columns():
    X, y = numbers(100)
    X = pd.DataFrame(X, columns=list("abc"))
    step = make_column_transformer((StandardScaler(), [1]), remainder="passthrough")
    model = make_pipeline(step, forest()).fit(X, y)
    found = shap_values(model, X[list("cab")])
    assert found.feature_names == list("cab")
    assert_allclose(found.values, shap_values(model, X).values[:, [2, 0, 1]])


def test_texts_are_explained_by_word_and_a_column_of_them_as_a_whole():
    texts, y = ["good film", "bad film", "good plot", "bad plot"] * 5, [1, 0] * 10
    linear = sk.SeedEnsembleLogisticRegression(2, random_state=0)
    found = shap_values(make_pipeline(TfidfVectorizer(), linear).fit(texts, y), texts)
    assert found.feature_names == ["bad", "film", "good", "plot"]
    X = pd.DataFrame({"review": texts, "year": 2000.0})
    step = make_column_transformer((TfidfVectorizer(), "review"))
    whole = shap_values(make_pipeline(step, linear).fit(X, y), X)
    assert whole.feature_names == ["review", "year"]
    assert_allclose(whole.values[:, 0], found.values.sum(axis=1))


def test_a_seed_ensemble_has_its_members_mean():
    X, y = mixed(100)
    labels = np.array(["low", "mid", "top"])[as_classes(y, 3)]
    model = sk.SeedEnsemble(sk.BaggingTree(2), n_seeds=3).fit(X, labels)
    found = shap_values(model, X)
    each = [shap_values(member, X).values for member in model.estimators_]
    assert_allclose(found.values, np.mean(each, axis=0), atol=1e-14)
    assert_allclose(total(found), model.predict_proba(X), atol=1e-14)
    assert found.output_names == ["low", "mid", "top"]


@pytest.mark.parametrize("final", [None, RidgeCV()])
def test_a_stack_that_is_a_weighted_sum(final):
    X, y = mixed(200)
    linear = make_pipeline(sk.TableEncoder(), sk.RidgeRegressor())
    members = [("forest", forest()), ("gone", "drop"), ("linear", linear)]
    model = sk.CVStackingRegressor(members, final, cv=2).fit(X, y)
    found = shap_values(model, X)
    assert found.feature_names == list(X)
    assert_allclose(total(found), model.predict(X), atol=1e-5)
    each = [shap_values(member, X).values for member in model.estimators_]
    weighted = np.tensordot(model.final_estimator_.coef_, each, 1)
    assert_allclose(found.values, weighted, atol=1e-12)


def stack_of(member, **parameters):
    return sk.CVStackingRegressor([("own", member)], cv=2, **parameters)


POISSON = sk.GradientBoostingRegressor(9, loss="poisson", n_seeds=1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegression(), "LinearRegression is none of.*feature_importance"),
        (sk.GradientBoostingQuantile(2), "loss='quantile'"),
        (sk.CVStacking([("own", sk.BaggingTree(2))], cv=2), r"estimators_\['own"),
        (sk.CVStackingRegressor(cv=2), r"'nearby'.*named_estimators_\['boosting"),
        (sk.SeedEnsemble(POISSON, n_seeds=2), "log of the prediction.*n_seeds"),
        (sk.SeedEnsemble(sk.AdaBoostStump(2), n_seeds=2), "probabilities.*log-odds"),
        (stack_of(sk.NearbyRegressor()), "member 'own': NearbyRegressor"),
        (stack_of(POISSON), "'own' add up to the log"),
        (stack_of(sk.RidgeRegressor()), "clips its predictions"),
        (stack_of(forest(), passthrough=True), "weighted sum of the members alone"),
    ],
)
def test_a_model_that_is_no_sum_is_refused_with_a_remedy(model, message):
    X, y = numbers(60)
    with pytest.raises(TypeError, match=message):
        shap_values(model.fit(X, (y > 0) * 1), X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_ridge_is_measured_from_its_training_means(container):
    X, y = numbers()
    X, y, weight = container(X + 5), y - y.mean(), 1.0 + np.arange(200) % 3
    model = sk.RidgeRegressor().fit(X, y, weight)
    found = shap_values(model, X)
    assert_allclose(np.average(found.values, axis=0, weights=weight), 0, atol=1e-9)
    assert_allclose(found.base_values, np.average(y, weights=weight), atol=1e-9)
    assert_allclose(total(found), model.predict(X))


def test_a_tuned_threshold_is_seen_through():
    X, y = mixed(100)
    model = TunedThresholdClassifierCV(sk.BaggingTree(3), cv=2).fit(X, y > y.mean())
    assert_allclose(
        total(shap_values(model, X)), model.predict_proba(X)[:, 1], atol=1e-12
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_crossed_booster_lists_its_crosses(container):
    X = numbers(300)[0]
    y = X[:, 0] * X[:, 1]
    model = sk.CrossedClassifier(1, random_state=0)
    model.fit(container(X), np.where(y > 0, "up", "down"))
    found = shap_values(model, container(X))
    assert found.feature_names[X.shape[1] :] == model.crosses_
    assert_allclose(
        special.expit(total(found)), model.predict_proba(container(X))[:, 1]
    )
    name = found.feature_names[top := np.abs(found.values).sum(axis=0).argmax()]
    assert name in ("x0 * x1", "x1 * x0", "x0 / x1", "x1 / x0")
    assert_array_equal(found._cells(slice(None))[:, top] > 0, y > 0)


def test_a_crossed_booster_on_a_raw_frame():
    X, y = mixed(300)
    model = sk.CrossedRegressor(1, random_state=0).fit(X, y - y.mean())
    found = shap_values(model, X)
    assert found.feature_names == [*X, *model.crosses_]
    assert_allclose(total(found).clip(*model.bounds_), model.predict(X), atol=1e-9)


def test_one_row_as_a_series_is_told_how_to_be_a_table():
    X, y = mixed(50)
    with pytest.raises(ValueError, match=r"X\.iloc\[\[i"):
        shap_values(forest().fit(X, y), X.iloc[0])

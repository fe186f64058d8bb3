"""Several targets, and several labels, on one shared tree."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import treelite
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import get_scorer, r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skensemble as sk
from skensemble import export, metrics

FORESTS = [sk.BaggingTreeRegressor, sk.BaggingTree]
BOOSTERS = [sk.GradientBoostingSquared, sk.GradientBoostingLogistic]
KINDS = FORESTS + BOOSTERS
UNITS = np.array([1e6, 1e-3, 1.0])


def table(model, n_rows=400, n_targets=3, seed=0):
    """Return rows, and targets that each follow a feature of their own."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-20, 21, (n_rows, n_targets + 2)) / 10
    y = X[:, :n_targets] + 0.1 * rng.standard_normal((n_rows, n_targets))
    if is_classifier(model):
        return X, (y > 0.5).astype(int)
    return X, (y + 5) * np.resize(UNITS, n_targets)


def values(model, X):
    """Return the predictions, or each label's probability."""
    if not is_classifier(model):
        return model.predict(X)
    shares = model.predict_proba(X)
    return np.array(shares)[..., 1].T if isinstance(shares, list) else shares


def each_r2(model, X, y):
    return r2_score(y, values(model, X), multioutput="raw_values")


@pytest.fixture(params=KINDS)
def model(request):
    return request.param(20, random_state=0)


@pytest.mark.parametrize("n_targets", [2, 3, 11])
@pytest.mark.parametrize("kind", KINDS)
def test_every_target_is_learned_whatever_its_unit(kind, n_targets):
    model = kind(30 if kind in FORESTS else None, random_state=0)
    X, y = table(model, 1500, n_targets)
    model.fit(X[:1000], y[:1000])
    least = 0.3 if kind in FORESTS and n_targets > 3 else 0.8
    assert each_r2(model, X[1000:], y[1000:]).min() > least
    assert model.n_targets_ == n_targets
    assert model.feature_importances_[:-2].min() > model.feature_importances_[-2:].max()


@pytest.mark.parametrize("is_sparse", [False, True])
@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 8), st.sampled_from([1, 7]), st.booleans())
def test_a_tree_is_scikit_learns_on_scaled_targets(is_sparse, seed, n, least, labels):
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 30, (300, 60)) * (
        rng.random((300, 60)) < (0.04 if is_sparse else 0.9)
    )
    X[:, 0] = np.arange(300) % 97
    y = X[:, :n] / 10 + rng.standard_normal((300, n))
    ours, theirs = sk.BaggingTreeRegressor, DecisionTreeRegressor
    if labels:
        ours, theirs, y = sk.BaggingTree, DecisionTreeClassifier, 1 * (y > y.mean(0))
    # A small node has ties, which change the rows' leaves but not the error.
    alike = {"max_depth": 2, "min_samples_leaf": least, "random_state": 0}
    units = 1 if labels else 10.0 ** rng.integers(-9, 9, n)
    y, rows = y if labels else scale(y), sparse.csr_array(X) if is_sparse else X
    ours = ours(1, bootstrap=False, **alike).fit(rows, y * units)
    theirs = theirs(**alike).fit(X, y)
    error = np.square(values(ours, rows) / units - y).sum()
    assert error == pytest.approx(
        np.square(values(theirs, X) - y).sum(), rel=3e-3 * labels + 1e-9
    )
    if not labels and least > 1:
        assert_allclose(
            ours.feature_importances_, theirs.feature_importances_, atol=1e-4
        )


def test_many_targets_are_all_counted_in_a_small_node():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(200, 12)) * 1.0, scale(rng.standard_normal((200, 30)))
    X[:, 0] = np.where(X[:, 0] > 0, 1, np.nan)
    X[:, -1] = np.arange(200) % 2
    X = X[:, ::-1]
    y = scale(y + 0.15 * np.isnan(X[:, -1:]))
    ours = sk.BaggingTreeRegressor(5, max_depth=3, bootstrap=False, random_state=0)
    theirs = DecisionTreeRegressor(max_depth=3).fit(X, y)
    assert_allclose(ours.fit(X, y).predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_full_tree_recalls_its_rows(kind):
    X, y = table(kind(), n_targets=19)
    y[:, 3] = 1
    assert_array_equal(kind(1, bootstrap=False).fit(X, y).predict(X), y)


@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_round_takes_a_newton_step_for_each_target(kind):
    model = kind(1, n_seeds=1, max_leaf_nodes=5, learning_rate=0.5, random_state=0)
    X, y = table(model, n_targets=11)
    mean, labels = y.mean(axis=0), is_classifier(model.fit(X, y))
    raw = model.decision_function(X) if labels else model.predict(X)
    start, hessian = (
        (np.log(mean / (1 - mean)), mean * (1 - mean)) if labels else (mean, 1)
    )
    for leaf in np.unique(raw, axis=0):
        own = y[(raw == leaf).all(axis=1)]
        step = (own - mean).sum(axis=0) / (len(own) * hessian + 1)
        assert_allclose(leaf, start + 0.5 * step, rtol=1e-4, atol=1e-5 * labels)
    losses = (
        np.logaddexp(0, raw) - y * raw if labels else (raw - y) ** 2 / y.var(axis=0)
    )
    assert model.train_loss_[0, 0] == pytest.approx(losses.mean(), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_copies_and_order_is_of_no_account(kind):
    model = kind(10 if kind in FORESTS else None, random_state=0)
    X, y = table(model, 200)
    counts = np.random.default_rng(0).integers(3, size=200)
    rows = np.arange(200).repeat(counts)[::-1]
    expected = values(clone(model).fit(X[rows], y[rows]), X)
    y[counts == 0] = 1 if is_classifier(model) else 1e30
    assert_allclose(values(model.fit(X, y, counts), X), expected, rtol=1e-6)


def test_threads_saving_and_few_rows_keep_the_bits(model):
    X, y = table(model, 6000, 10)
    expected = values(clone(model).set_params(n_jobs=1).fit(X, y), X)
    model.set_params(n_jobs=8).fit(X, y)
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), X), expected)
    assert_allclose(values(model, X[:1]), expected[:1], rtol=1e-12)
    model.n_targets_ = 9
    if is_classifier(model):
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(pickle.dumps(model))


def test_any_form_of_y(model):
    X, y = table(model)
    expected = values(model.fit(X, y), X)
    frames = pd.DataFrame(y), pd.DataFrame(y).convert_dtypes(), pl.DataFrame(y)
    for form in y.tolist(), sparse.csr_matrix(y), sparse.coo_array(y), *frames:
        assert_array_equal(values(model.fit(X, form), X), expected)
    if is_classifier(model):
        assert model.fit(X, y > 0).predict(X).dtype == bool
    with pytest.warns(DataConversionWarning):
        assert model.fit(X, y[:, :1]).predict(X).shape == (400,)
    assert_array_equal(model.predict(X), clone(model).fit(X, y[:, 0]).predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_sparse_table(kind):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 200), density=0.02, rng=rng, format="csr")
    y = (X[:, :36] > 0).toarray().reshape(1500, 12, 3).any(axis=2) * 1
    model = kind(10 if kind in FORESTS else None, random_state=0)
    model.fit(X[:1000], y[:1000])
    assert each_r2(model, X[1000:], y[1000:]).mean() > 0.5
    assert_allclose(values(model, X), values(model, X.toarray()), atol=1e-12)


def test_a_category_that_matters_to_one_target(model):
    rng = np.random.default_rng(0)
    X, y = table(model, 2000)
    town = rng.integers(40, size=2000)
    y[:, 1] = rng.integers(2, size=40)[town]
    X = pd.DataFrame({"a": X[:, 0], "c": X[:, 2], "town": town.astype(str)})
    model.set_params(n_estimators=60).fit(X[:1500], y[:1500])
    assert each_r2(model, X[1500:], y[1500:]).min() > 0.8


def test_members_and_stages(model):
    X, y = table(model)
    members = model.fit(X, y).predict_members(X)
    assert members.shape == (len(model.seeds_), *y.shape)
    if not is_classifier(model):
        assert_allclose(members.mean(axis=0), model.predict(X))
    else:
        assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
        assert_array_equal(model.predict(X), values(model, X) > 0.5)
        shares = np.array(model.predict_proba_members(X))
        shares = shares if shares.ndim == 3 else shares[..., 1].transpose(1, 2, 0)
        assert_array_equal(members, shares > 0.5)
    if type(model) in BOOSTERS:
        shorter = clone(model).set_params(n_estimators=7).fit(X, y)
        assert_allclose(list(model.staged_predict(X))[6], shorter.predict(X))
        assert list(model.staged_score(X, y))[-1] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("n_targets", [2, 3])
@pytest.mark.parametrize("kind", [sk.BaggingTree, sk.GradientBoostingLogistic])
def test_scikit_learn_reads_the_labels(kind, n_targets):
    model = kind(5, random_state=0)
    X, y = table(model, n_targets=n_targets)
    expected = roc_auc_score(y, values(model.fit(X, y), X))
    assert get_scorer("roc_auc")(model, X, y) == pytest.approx(expected)
    shares = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    assert np.shape(shares) == np.shape(model.predict_proba(X))


@pytest.mark.parametrize("kind", KINDS[1::2])
def test_a_label_may_be_constant_or_rare(kind):
    X, y = table(kind(), n_targets=5)
    y[:, 1], y[:, 2], y[:, 3] = 0, 1, np.arange(400) == 7
    predicted = kind(random_state=0).fit(X, y).predict(X)
    assert_array_equal(predicted[:, 1:3], y[:, 1:3])
    assert np.mean(predicted == y) > 0.99


@pytest.mark.parametrize("kind", FORESTS)
def test_out_of_bag(kind):
    model = kind(40, oob_score=True, random_state=0)
    X, y = table(model, n_targets=2)
    model.fit(X, y)
    if is_classifier(model):
        assert model.oob_decision_function_.shape == (400, 2, 2)
        shares = model.oob_decision_function_[:, 1]
        assert model.oob_score_ == np.mean(((shares > 0.5) == y).all(axis=1))
        scorers, expected = ["roc_auc", roc_auc_score], roc_auc_score(y, shares)
    else:
        scorers, expected = [True, "r2", r2_score], r2_score(y, model.oob_prediction_)
    for scorer in scorers:
        model.set_params(oob_score=scorer).fit(X, y)
        assert model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("by_group", [False, True])
def test_copies_and_groups_do_not_leak(by_group):
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(4)
    X, y = rng.standard_normal((2, 200, 3))[:, groups]
    X += by_group * 1e-3 * rng.standard_normal(X.shape)
    given = {"groups": groups} if by_group else {}
    forest = sk.BaggingTreeRegressor(30, oob_score=True, random_state=0)
    assert forest.fit(X, y, **given).oob_score_ < 0.05
    booster = sk.GradientBoostingSquared(random_state=0).fit(X, y, **given)
    assert np.nanmin(booster.validation_loss_, axis=1).mean() > 0.8


def test_warm_start(model):
    X, y = table(model)
    expected = values(clone(model).fit(X, y), X)
    model.set_params(n_estimators=8, warm_start=True).fit(X, y)
    model.set_params(n_estimators=20).fit(X, y)
    assert_allclose(values(model, X), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="keep its 3 column"):
        model.fit(X, y[:, :2])


@pytest.mark.parametrize(
    ("kind", "scoring"),
    [
        (sk.GradientBoostingRegressor, "neg_root_mean_squared_error"),
        (sk.GradientBoostingRegressor, "explained_variance"),
        (sk.GradientBoostingLogistic, "accuracy"),
        (sk.GradientBoostingLogistic, "roc_auc"),
    ],
)
def test_validation_rows(kind, scoring):
    model = kind(8, n_seeds=1, early_stopping=True, scoring=scoring, random_state=0)
    (X, y), (X_val, y_val) = table(model), table(model, 100, seed=1)
    weight = np.arange(100) % 3
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    expected = get_scorer(scoring)(model, X_val, y_val, sample_weight=weight)
    assert model.validation_score_[0, -1] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="y_val has 2 column"):
        model.fit(X, y, X_val=X_val, y_val=y_val[:, :2])


@pytest.mark.parametrize("n_targets", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *(kind(3, random_state=0) for kind in KINDS),
        sk.GradientBoostingLogistic(3, multi_strategy="one_output_per_tree"),
    ],
)
def test_exports(model, n_targets):
    X, y = table(model, 100, n_targets)
    model = clone(model).fit(X, y)
    converted = treelite.gtil.predict(export.to_treelite(model), X)
    assert_allclose(converted[..., 0], values(model, X), rtol=1e-9, atol=1e-12)
    explainer = shap.TreeExplainer(export.to_shap(model))
    sums = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    sums = expit(sums) if hasattr(model, "decision_function") else sums
    assert_allclose(sums, values(model, X), rtol=1e-6, atol=1e-9)
    leaf = export.to_text(model, max_trees=1).splitlines()[-1]
    assert leaf.count(",") == n_targets - 1


def test_seeds_of_a_regressor():
    X, y = table(forest := sk.BaggingTreeRegressor(5))
    assert sk.SeedEnsemble(forest, n_seeds=2).fit(X, y).score(X, y) > 0.9


def test_bad_targets_are_refused(model):
    X, y = table(model)
    with pytest.raises(ValueError, match=r"y\[:, 1\].*NaN"):
        model.fit(X, y * [1, np.nan, 1])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(X, y[1:])
    with pytest.raises(ValueError, match="limit is 1,000"):
        model.fit(X, sparse.csr_array((400, 10**6)))
    if is_classifier(model):
        with pytest.raises(ValueError, match="only 0 and 1"):
            model.fit(X, 2 * y)
        with pytest.raises(ValueError, match=r"class_weight needs (one class|a list)"):
            clone(model).set_params(class_weight={0: 1, 1: 2}).fit(X, y)
    with pytest.raises(ValueError, match="on one target"):
        clone(model).set_params(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y)
    with pytest.raises(ValueError, match="models of one target"):
        metrics.score_interval(model.fit(X, y), X, y)


@pytest.mark.parametrize(
    "model",
    [
        sk.AdaBoostStump(),
        sk.CVStackingRegressor(),
        sk.SeedEnsemble(sk.BaggingTree()),
        sk.SeedEnsembleLogisticRegression(),
        sk.SeedEnsembleLogisticRegressionCV(),
        sk.GradientBoostingRegressor(loss="poisson"),
    ],
)
def test_other_models_refuse(model):
    with pytest.raises(ValueError, match=r"has 3 columns.*MultiOutputRegressor"):
        model.fit(*table(model))

"""What a program for scikit-learn's stacks may do: prefit, labels, parameters."""

import pickle
import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import (
    BayesianRidge,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
)
from sklearn.metrics import accuracy_score, get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import skensemble as sk
from skensemble import CVStacking, CVStackingRegressor

from .test_estimators import CLASSIFIERS, REGRESSORS, X, classification, y

TABLE, LABELS = make_multilabel_classification(200, 8, n_classes=3, random_state=0)


def fitted(members, X, y):
    return [(name, clone(model).fit(X, y)) for name, model in members]


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("passthrough", [False, True])
def test_the_default_final_model_has_a_decision_function(n_classes, passthrough):
    X, y = classification(n_classes)
    stack = CVStacking(CLASSIFIERS, passthrough=passthrough).fit(X, y)
    scores, proba = stack.decision_function(X), stack.predict_proba(X)
    if n_classes == 2:
        assert_allclose(special.expit(scores), proba[:, 1], atol=1e-6)
    else:
        assert_allclose(special.softmax(scores, axis=1), proba, atol=1e-6)
    assert not hasattr(CVStacking(CLASSIFIERS, GaussianNB()), "decision_function")


# Models that are fitted already


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_prefit_equals_scikit_learn(n_classes):
    table, target = classification(n_classes) if n_classes else (X, y)
    members = fitted(CLASSIFIERS if n_classes else REGRESSORS, table[:70], target[:70])
    kinds, final, method = (CVStackingRegressor, StackingRegressor), Ridge(), "predict"
    if n_classes:
        kinds, final = (CVStacking, StackingClassifier), LogisticRegression(tol=1e-9)
        method = "predict_proba"
    weight = np.arange(len(target) - 70) % 3
    before = pickle.dumps(members)
    ours, theirs = (
        kind(members, final, cv="prefit").fit(
            table[70:], target[70:], sample_weight=weight
        )
        for kind in kinds
    )
    assert ours.estimators_[0] is members[0][1]
    assert pickle.dumps(members) == before
    expected = getattr(theirs, method)(table)
    assert_allclose(getattr(reloaded(ours), method)(table), expected, atol=1e-5)


def test_prefit_with_the_default_final_model_trusts_the_better_member():
    members = [("good", Ridge().fit(X[:99], y[:99])), ("bad", Ridge().fit(X, X[:, 1]))]
    stack = CVStackingRegressor(members, cv="prefit").fit(X[99:], y[99:])
    assert_allclose(stack.final_estimator_.coef_, [1, 0], atol=0.05)
    assert stack.oof_scores_["good"] == pytest.approx(
        members[0][1].score(X[99:], y[99:])
    )


def test_prefit_members_and_y_may_each_lack_a_class():
    X, y = classification(3)
    whole = LogisticRegression().fit(X, y)
    part = LogisticRegression().fit(X[y != "a"], y[y != "a"])
    codes = LogisticRegression().fit(X, np.unique(y, return_inverse=True)[1])
    stack = CVStacking(
        [("part", part), ("whole", whole), ("codes", codes)], cv="prefit"
    )
    stack = reloaded(stack.fit(X[y != "b"], y[y != "b"]))
    assert stack.classes_.tolist() == ["a", "b", "c"]
    expected = [part.predict(X), whole.predict(X), whole.predict(X)]
    assert_array_equal(stack.predict_members(X), expected)
    assert_allclose(stack.predict_proba_members(X)[0, :, 1:], part.predict_proba(X))
    assert stack.score(X[y != "b"], y[y != "b"]) > 0.8
    with pytest.raises(ValueError, match="'part' was fitted on the classes"):
        stack.fit(X, np.char.upper(y))


# A matrix of labels


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"stack_method": "predict"}, {"passthrough": True}, {"cv": "prefit"}],
)
def test_labels_equal_scikit_learn(n_labels, options):
    y = LABELS[:, :n_labels]
    members = [CLASSIFIERS[1], ("ridge", RidgeClassifier())]
    members = fitted(members, TABLE[:50], y[:50])
    ours, theirs = (
        kind(members, RidgeClassifier(), **{"cv": 3} | options).fit(TABLE, y)
        for kind in (CVStacking, StackingClassifier)
    )
    for method in ("transform", "decision_function", "predict"):
        assert_allclose(getattr(ours, method)(TABLE), getattr(theirs, method)(TABLE))
    assert_array_equal(ours.classes_, theirs.classes_)


def test_a_model_of_one_label_is_fitted_on_each():
    linear, cv, weight = LogisticRegression(), KFold(3), 1 + np.arange(200) % 3
    stack = CVStacking([("linear", linear), CLASSIFIERS[1]], linear, cv=cv)
    stack.fit(TABLE, LABELS, weight)
    options = {"cv": cv, "method": "predict_proba", "params": {"sample_weight": weight}}
    expected = np.column_stack(
        [cross_val_predict(linear, TABLE, y, **options)[:, 1] for y in LABELS.T]
    )
    assert_allclose(stack.oof_predictions_["linear"], expected)
    pairs = zip(LABELS.T, expected.T, strict=True)
    loss = np.mean([log_loss(*pair, sample_weight=weight) for pair in pairs])
    assert stack.oof_losses_["linear"] == pytest.approx(loss)
    accuracy = accuracy_score(LABELS, expected > 0.5, sample_weight=weight)
    assert stack.oof_scores_["linear"] == pytest.approx(accuracy)
    table = np.hstack(list(stack.oof_predictions_.values()))
    final = clone(linear).fit(table, LABELS[:, 2], weight)
    expected = final.predict_proba(stack.transform(TABLE))[:, 1]
    assert_allclose(stack.predict_proba(TABLE)[:, 2], expected)
    assert len(stack.get_feature_names_out()) == 6


def test_a_wrapped_model_of_many_labels_gets_them_all():
    rest = make_pipeline(OneVsRestClassifier(GaussianNB()))
    search = GridSearchCV(rest, {}, scoring="f1_samples", cv=2, error_score="raise")
    with warnings.catch_warnings(action="ignore"):  # rows without a label
        stack = CVStacking([("search", search)], cv=2).fit(TABLE, LABELS)
    assert stack.named_estimators_.search.predict(TABLE).shape == LABELS.shape


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_the_default_stack_takes_labels(container):
    stack = CVStacking(random_state=0).fit(TABLE[:150], container(LABELS[:150] > 0))
    stack, (X, y) = reloaded(stack), (TABLE[150:], LABELS[150:])
    proba, n_members = stack.predict_proba(X), len(stack.estimators_)
    assert_array_equal(stack.predict(X), proba > 0.5, strict=True)
    assert_allclose(special.expit(stack.decision_function(X)), proba)
    members = stack.predict_proba_members(X)
    assert members.shape == stack.predict_members(X).shape == (n_members, 50, 3)
    assert [len(blend.coef_) for blend in stack.final_estimator_] == [n_members] * 3
    auc = get_scorer("roc_auc")(stack, X, y)
    assert auc == pytest.approx(roc_auc_score(y, proba))
    assert auc > np.mean([roc_auc_score(y, member) for member in members])
    with pytest.raises(ValueError, match="one target"):
        sk.metrics.score_interval(stack, X, y)


@settings(max_examples=15)
@given(arrays(np.int8, (8, 3), elements=st.integers(0, 1)), st.booleans())
def test_rare_and_constant_labels(labels, with_ridge):
    members = [*CLASSIFIERS, ("near", KNeighborsClassifier(2))]
    members += [("ridge", make_pipeline(sk.TableEncoder(), Ridge()))] * with_ridge
    stack = CVStacking(members, cv=2, random_state=0).fit(X[:8], labels)
    proba, is_constant = stack.predict_proba(X[:8]), np.ptp(labels, axis=0) == 0
    assert_array_equal(proba[:, is_constant], labels[:, is_constant])
    assert_array_equal(stack.predict(X[:8]), proba > 0.5)


@pytest.mark.parametrize("member", [sk.GradientBoostingLogistic(2), Ridge()], ids=str)
def test_prefit_members_need_as_many_targets_as_y(member):
    for old, new in permutations([LABELS[:, 0], LABELS[:, :2]]):
        stack = CVStacking([("old", clone(member).fit(TABLE, old))], cv="prefit")
        with pytest.raises(ValueError, match=r"'old' was fitted on . column"):
            stack.fit(TABLE, new)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_labels_in_cross_val_predict(method):
    stack = CVStacking([("bayes", GaussianNB())], cv=2)
    found = cross_val_predict(stack, TABLE, LABELS, cv=2, method=method)
    stack.fit(TABLE[100:], LABELS[100:])
    assert_allclose(found[:100], getattr(stack, method)(TABLE[:100]))


def test_several_columns_of_classes_are_refused():
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        CVStacking(CLASSIFIERS).fit(TABLE, LABELS * [1, 2, 3])


# Parameters and metadata


class Cautious(GaussianNB):
    def predict(self, X, threshold=0.5):
        return self.classes_[(self.predict_proba(X)[:, 1] > threshold).astype(int)]


class NeedsWeights(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight):
        self.mean_weight_ = sample_weight.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_weight_)


def test_predict_passes_its_parameters_to_the_final_model():
    ours, theirs = (
        kind(REGRESSORS, BayesianRidge(), cv=3).fit(X, y)
        for kind in (CVStackingRegressor, StackingRegressor)
    )
    assert_allclose(
        ours.predict(X, return_std=True), theirs.predict(X, return_std=True)
    )
    stack = CVStacking(CLASSIFIERS, Cautious()).fit(X, np.where(y > 0, "up", "down"))
    assert set(stack.predict(X, threshold=2)) == {"down"}


def test_predict_routes_its_parameters():
    with config_context(enable_metadata_routing=True):
        stack = CVStacking(CLASSIFIERS, Cautious()).fit(X, y > 0)
        with pytest.raises(UnsetMetadataPassedError, match=r"Cautious\.predict"):
            stack.predict(X, threshold=2)
        stack.final_estimator.set_predict_request(threshold="bar")
        pipeline = make_pipeline(stack).fit(X, y > 0)
        assert pipeline.predict(X).any()
        assert not pipeline.predict(X, bar=2).any()


def test_a_model_that_needs_weights_gets_them_where_they_are_equal():
    stack = CVStackingRegressor([("model", NeedsWeights())], cv=2)
    assert stack.fit(X, y, np.full(200, 7)).estimators_[0].mean_weight_ == 1
    weight = np.repeat([2, 6], 100)  # equal within each fold
    assert_array_equal(stack.fit(X, y, weight).oof_predictions_["model"], weight[::-1])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_folds_do_not_warn_of_levels_that_the_table_has(n_jobs):
    frame = pd.DataFrame({"x": X[:, 0], "shop": np.repeat(list("abcd"), 50)})
    members = [("forest", sk.BaggingTreeRegressor(5))]
    stack = CVStackingRegressor(members, n_jobs=n_jobs)
    with warnings.catch_warnings(action="error"):
        stack.fit(frame, y + 9 * (frame.shop == "a"), groups=frame.shop)
    with pytest.warns(UserWarning, match="unseen in fit"):
        stack.predict(frame.assign(shop="e"))

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from skensemble import SeedEnsemble, metrics

from ..callbacks import Recorder

X, y = load_iris(return_X_y=True)
LABELS = np.array(["setosa", "versicolor", "virginica"])[y]
TREE = ExtraTreeClassifier(max_depth=3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [LogisticRegression(), Ridge(tol=1e-10)])
def test_check_estimator(estimator):
    check_estimator(SeedEnsemble(estimator, n_seeds=2))


def test_members_are_fits_with_their_seeds():
    model = SeedEnsemble(TREE, n_seeds=6, random_state=0).fit(X, LABELS)
    alone = [
        clone(TREE).set_params(random_state=s).fit(X, LABELS) for s in model.seeds_
    ]
    proba = np.stack([member.predict_proba(X) for member in alone])
    assert len({p.tobytes() for p in proba}) == 6
    assert_array_equal(model.predict_proba_members(X), proba)
    assert_array_equal(model.predict_members(X), [m.predict(X) for m in alone])
    assert_allclose(model.predict_proba(X), proba.mean(axis=0))
    assert_array_equal(model.predict(X), model.classes_[proba.mean(axis=0).argmax(1)])
    fewer = SeedEnsemble(TREE, n_seeds=2, random_state=0).fit(X, LABELS)
    assert_array_equal(fewer.predict_proba_members(X), proba[:2])
    assert_array_equal(pickle.loads(pickle.dumps(model)).seeds_, model.seeds_)


def test_every_nested_seed_is_its_own():
    search = GridSearchCV(
        BaggingClassifier(TREE, n_estimators=2, random_state=1),
        {"bootstrap": [True]},
        cv=KFold(2, shuffle=True, random_state=1),
    )
    pipeline = make_pipeline(GaussianRandomProjection(2, random_state=1), search)
    model = SeedEnsemble(pipeline, n_seeds=3).fit(X, y)
    seeds = [
        part.random_state
        for projection, fit in model.estimators_
        for part in (projection, fit.cv, fit.estimator, fit.estimator.estimator)
    ]
    assert len(set(seeds) - {None, 1}) == 12
    assert search.cv.random_state == search.estimator.random_state == 1


def test_regressor_with_one_or_two_targets():
    X, y = load_diabetes(return_X_y=True)
    for target in (y, np.column_stack([y, -y])):
        model = SeedEnsemble(ExtraTreeRegressor(max_depth=3)).fit(X, target)
        assert model.predict(X).shape == target.shape
        assert_allclose(model.predict(X), model.predict_members(X).mean(axis=0))
    assert not hasattr(model, "predict_proba")


def test_classifier_without_probabilities():
    model = SeedEnsemble(SGDClassifier(), n_seeds=4, random_state=0).fit(X, y == 1)
    decisions = [member.decision_function(X) for member in model.estimators_]
    assert_array_equal(model.predict(X), np.mean(decisions, axis=0) > 0)
    aucs = [get_scorer("roc_auc")(member, X, y == 1) for member in model.estimators_]
    assert_allclose(metrics.seed_scores(model, X, y == 1, scoring="roc_auc"), aucs)
    assert not hasattr(model, "predict_proba")


def test_classifier_with_labels_only_votes():
    model = SeedEnsemble(OutputCodeClassifier(TREE), random_state=0).fit(X, LABELS)
    votes = pd.DataFrame(model.predict_members(X)).mode().iloc[0]
    assert_array_equal(model.predict(X), votes)


def test_weights_reach_each_step_of_a_pipeline():
    weight = np.arange(len(y)) % 4
    pipeline = make_pipeline(StandardScaler(), Ridge())
    expected = clone(pipeline).fit(X.repeat(weight, axis=0), y.repeat(weight))
    model = SeedEnsemble(pipeline, n_seeds=2).fit(X, y, sample_weight=weight)
    assert_allclose(model.predict(X), expected.predict(X))
    tiny = SeedEnsemble(pipeline, n_seeds=2).fit(X, y, np.full(len(y), 1e-6))
    assert_allclose(tiny.predict(X), pipeline.fit(X, y).predict(X))


def test_groups_and_other_arguments_are_passed_on():
    search = GridSearchCV(TREE, {"max_depth": [2]}, cv=GroupKFold(3))
    model = SeedEnsemble(search, n_seeds=2).fit(X, y, groups=np.arange(len(y)) % 3)
    assert model.estimators_[0].n_splits_ == 3
    frozen = SGDRegressor(learning_rate="constant", eta0=1e-12)
    model = SeedEnsemble(frozen, n_seeds=2).fit(X, y, intercept_init=7.0)
    assert_allclose(model.predict(X), 7, rtol=1e-4)


def test_texts():
    texts, labels = ["good fine", "bad poor", "good", "poor"], ["+", "-", "+", "-"]
    model = SeedEnsemble(make_pipeline(CountVectorizer(), ExtraTreeClassifier()))
    assert model.fit(texts, labels).predict(texts).tolist() == labels


def test_callbacks_see_the_ensemble_grow():
    monitor = Recorder(lambda model, X, y: len(model.seeds_))
    SeedEnsemble(TREE, n_seeds=3).set_callbacks(monitor).fit(X, y)
    assert monitor.values == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (SeedEnsemble(KMeans()), y, "classifier or a regressor"),
        (SeedEnsemble(Ridge), y, "estimator instance"),
        (SeedEnsemble(TREE, n_seeds=0), y, "n_seeds"),
        (SeedEnsemble(TREE), X[:, 0], "use a regressor"),
        (SeedEnsemble(Ridge(alpha=-1)), y, "Ridge failed as member 0.*alpha"),
        (SeedEnsemble(KNeighborsClassifier()), y, "takes no sample_weight"),
    ],
)
def test_refusals_leave_no_fitted_model(model, target, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, target, sample_weight=1 + y)
    assert not [name for name in vars(model) if name.endswith("_")]

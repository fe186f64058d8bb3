import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import CVStacking
from skensemble.metrics import bias_variance, diversity

from .models import SeededRegressor, problem

MEMBERS = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier())]


def test_regression_terms():
    model, X, y = problem(0)
    weight = np.arange(len(y)) % 3
    found, values = (
        diversity(model, X, y, sample_weight=weight),
        model.predict_members(X),
    )
    losses = [mean_squared_error(y, v, sample_weight=weight) for v in values]
    assert_allclose(found.member_losses, losses)
    assert_allclose(found.diversity, np.average(values.var(axis=0), weights=weight))
    assert_allclose(found.member_loss - found.diversity, found.ensemble_loss)
    assert_allclose(
        found.error_correlation, np.corrcoef((values - y).repeat(weight, 1))
    )
    assert "5 members" in str(found)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_terms(n_classes):
    model, X, y = problem(n_classes)
    found = diversity(model, X, y)
    assert model.passes_ == [len(y)]
    assert_allclose(found.ensemble_loss, brier_score_loss(y, model.predict_proba(X)))
    assert_allclose(found.error_correlation, np.corrcoef(model.predict_members(X) != y))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(4),
        ensemble.BaggingClassifier(n_estimators=9, max_features=0.5, max_samples=4),
        ensemble.BaggingClassifier(RidgeClassifier(), n_estimators=3),
        ensemble.VotingClassifier([*MEMBERS, ("none", "drop")], voting="soft"),
        make_pipeline(StandardScaler(), ensemble.ExtraTreesClassifier(3)),
    ],
)
@pytest.mark.filterwarnings(
    "ignore:Using the fractional", "ignore:The number of unique"
)
def test_scikit_learns_ensembles(model):
    _, X, y = problem(3)
    X, y = pd.DataFrame(X, columns=list("uvwxyz")), np.array(["a", "b", "c"])[y]
    model.fit(X[::2], y[::2])
    expected = brier_score_loss(y, model.predict_proba(X))
    assert diversity(model, X, y).ensemble_loss == pytest.approx(expected)


def test_a_stack_with_a_member_that_never_errs():
    _, X, y = problem(2)
    found = diversity(CVStacking(MEMBERS).fit(X, y), X, y)
    assert found.names == ("line", "tree")
    assert_allclose(found.error_correlation, np.eye(2))


def test_diversity_refusals():
    model, X, y = problem(2, n_seeds=1)
    with pytest.raises(ValueError, match="two members"):
        diversity(model, X, y)
    with pytest.raises(ValueError, match="SeedEnsemble"):
        diversity(ensemble.AdaBoostClassifier(n_estimators=2).fit(X, y), X, y)


def test_variance_of_least_squares_is_as_in_theory():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 40))
    y = X[:, 0] + random.normal(size=1000)
    found = bias_variance(LinearRegression(), X, y, n_repeats=30)
    assert found.n_rows == 400
    assert found.variance == pytest.approx(41 / (400 - 42), rel=0.15)
    assert found.bias == pytest.approx(1, rel=0.1)
    assert found.bias + found.variance == found.loss


def test_averaging_removes_variance_and_leaves_bias():
    _, X, y = problem(0)
    one, many = (bias_variance(SeededRegressor(n, depth=None), X, y) for n in (1, 10))
    assert many.variance < 0.5 * one.variance
    assert many.bias == pytest.approx(one.bias, rel=0.2)


@pytest.mark.parametrize(("n_classes", "loss"), [(2, 0.25), (3, 2 / 3)])
def test_brier_terms_of_a_constant(n_classes, loss):
    _, X, y = problem(n_classes)
    found = bias_variance(DummyClassifier(), X, y.astype(str))
    assert found.loss == pytest.approx(loss, abs=0.01)
    assert 0 < found.variance < 0.01
    assert str(found).startswith("Brier loss")


def test_groups_do_not_leak():
    X, y = np.random.default_rng(0).normal(size=(2, 50)).repeat(8, axis=1)
    tree, X = DecisionTreeRegressor(), X[:, None]
    assert bias_variance(tree, X, y).loss < 0.2
    assert bias_variance(tree, X, y, groups=X[:, 0]).loss > 1


@pytest.mark.parametrize("labels", [[1, 2, 3], ["c", "b", "a"]])
def test_a_prefit_stack(labels):
    X, y = load_iris(return_X_y=True)
    y = np.array(labels)[y]
    members = [(str(k), DecisionTreeClassifier(max_depth=k).fit(X, y)) for k in (1, 2)]
    stack = ensemble.StackingClassifier(members, cv="prefit").fit(X, y)
    losses = [brier_score_loss(y, m.predict_proba(X)) for _, m in members]
    assert_allclose(diversity(stack, X, y).member_losses, losses)

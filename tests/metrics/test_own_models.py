"""What `metrics` assumes of skensemble's estimators."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split

from skensemble import (
    AdaBoostStump,
    BaggingTree,
    BaggingTreeRegressor,
    CVStacking,
    GradientBoostingLogistic,
    GradientBoostingSquared,
    SeedEnsemble,
    SeedEnsembleLogisticRegression,
    metrics,
)

from .models import problem


def fitted(model, n_classes):
    _, X, y = problem(n_classes if is_classifier(model) else 0)
    if is_classifier(model):
        y = np.array(["a", "b", "c"])[y]
    return model.fit(X[::2], y[::2]), X[1::2], y[1::2]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        SeedEnsembleLogisticRegression(4, random_state=0),
        BaggingTree(10, random_state=0),
        BaggingTreeRegressor(10, random_state=0),
        GradientBoostingLogistic(random_state=0),
        GradientBoostingSquared(random_state=0),
        SeedEnsemble(SGDClassifier(), n_seeds=4, random_state=0),
    ],
)
def test_the_estimate_is_the_models_own_score(model, n_classes):
    model, X, y = fitted(model, n_classes)
    names = ["accuracy"] if is_classifier(model) else ["r2"]
    names += ["neg_log_loss"] * hasattr(model, "predict_proba")
    names += ["roc_auc"] * (is_classifier(model) and n_classes == 2)
    for name in names:
        interval = metrics.score_interval(model, X, y, scoring=name)
        assert interval.mean == pytest.approx(get_scorer(name)(model, X, y))
        assert interval.low < interval.mean < interval.high
    assert metrics.diversity(model, X, y).diversity > 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_staged_scores_end_at_the_final_ones(n_classes):
    model, X, y = fitted(GradientBoostingLogistic(random_state=0), n_classes)
    loss = {"scoring": "neg_log_loss"}
    display = metrics.StagedScoreDisplay.from_estimator(model, X, y, **loss)
    plt.close(display.figure_)
    last = display.member_scores["ensemble"][-1]
    assert_allclose(last, metrics.seed_scores(model, X, y, **loss), rtol=1e-5)
    expected = get_scorer("neg_log_loss")(model, X, y)
    assert display.scores["ensemble"][-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "model", [AdaBoostStump(5), CVStacking([("trees", BaggingTree(3))])]
)
def test_rounds_and_stacked_models_are_no_replicates(model):
    with pytest.raises(ValueError, match="SeedEnsemble"):
        metrics.seed_interval(*fitted(model, 2))


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "neg_brier_score"])
def test_a_forests_seed_interval_is_about_the_forest(scoring):
    _, X, y = problem(2)
    forests = [BaggingTree(40, random_state=k).fit(X[::2], y[::2]) for k in range(30)]
    test = X[1::2], y[1::2]
    refits = [get_scorer(scoring)(forest, *test) for forest in forests]
    found = [metrics.seed_interval(f, *test, scoring=scoring) for f in forests]
    assert [interval.mean for interval in found] == pytest.approx(refits)
    assert np.mean([np.mean(refits) in interval for interval in found]) >= 0.9
    errors = [interval.standard_error for interval in found]
    assert np.mean(errors) == pytest.approx(np.std(refits, ddof=1), rel=0.4)
    assert str(found[0]).endswith("over refits of this forest of 40 trees)")
    trees = metrics.seed_interval(forests[0], *test, scoring=scoring, of="member")
    assert str(trees).endswith("over 40 trees)")
    assert trees.high < found[0].low
    assert " trees give" in str(metrics.seeds_needed(found[0], margin=1e-3))


def test_a_seed_interval_allows_for_a_row_that_no_tree_got_right():
    X, X_test, y, y_test = train_test_split(
        *load_breast_cancer(return_X_y=True), test_size=0.3, random_state=3
    )
    forests = [BaggingTree(random_state=k).fit(X, y) for k in range(20)]
    test = X_test, y_test
    for scoring in "average_precision", "neg_log_loss":
        found = [metrics.seed_interval(f, *test, scoring=scoring) for f in forests]
        truth = np.mean([interval.mean for interval in found])
        assert np.mean([truth in interval for interval in found]) >= 0.9
    worst = np.argmin([interval.mean for interval in found])
    assert not forests[worst].predict_proba(X_test)[range(171), y_test].all()
    scorer = get_scorer(scoring)
    upper = metrics.seed_interval(
        forests[worst], *test, scoring=scorer, alternative="less"
    )
    assert (upper.low, upper.high) == pytest.approx((-np.inf, found[worst].high))

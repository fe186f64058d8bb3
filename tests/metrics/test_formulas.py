import numpy as np
import pytest
from sklearn.metrics import get_scorer

from skensemble.metrics import seed_scores
from skensemble.metrics._formulas import FORMULAS
from skensemble.metrics._model import Model, check_sample
from skensemble.metrics._scorers import FormulaScorer
from skensemble.metrics._versions import Members

from .models import problem

CASES = [
    (name, n_classes)
    for name, formula in FORMULAS.items()
    for n_classes in ([0] if formula.output == "value" else [2, 4])
    if not (formula.binary and n_classes > 2)
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_score_and_influence_match_scikit_learn(name, n_classes):
    model, X, y = problem(n_classes, 120, n_seeds=2)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    weight /= weight.sum()

    def reference(weight):
        return get_scorer(name)(model.members_[1], X, y, sample_weight=weight)

    assert seed_scores(model, X, y, scoring=name)[1] == pytest.approx(reference(None))
    sample = check_sample(X, y, weight)
    scorer = FormulaScorer(FORMULAS[name], Members(Model(model)), sample)
    score, influence = scorer.evaluate(1)
    assert score == pytest.approx(reference(weight))
    step = 1e-6 * np.random.default_rng(1).normal(size=len(y))
    slope = (reference(weight + step) - reference(weight - step)) / 2
    assert influence @ step == pytest.approx(slope, rel=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", [n for n, f in FORMULAS.items() if f.output == "label" and not f.binary]
)
def test_classes_that_are_absent_or_new(name):
    model, X, y = problem(4, 60, n_seeds=2, depth=1)
    y = np.where(y == 1, 7, np.where(y == 2, 9, y))
    expected = [get_scorer(name)(member, X, y) for member in model.members_]
    assert seed_scores(model, X, y, scoring=name) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["r2", "explained_variance"])
def test_constant_target(name):
    model, X, y = problem(0, 30, n_seeds=2)
    y = np.full(len(y), 0.5)
    expected = [get_scorer(name)(member, X, y) for member in model.members_]
    assert seed_scores(model, X, y, scoring=name) == pytest.approx(expected)

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble.metrics import (
    CriticalDifferenceDisplay,
    DiversityDisplay,
    RankingDisplay,
    StagedScoreDisplay,
    compare_runs,
    confidence_interval,
)

from .models import SeededRegressor, problem
from .test_ranking import recorded, split_scores

NO_FORMULA = r"$\oops{$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


class Growing(SeededRegressor):
    """Reaches its predictions in two rounds."""

    def staged_predict_members(self, X):
        return (share * self.predict_members(X) for share in (0.5, 1))

    def staged_predict(self, X):
        return (values.mean(axis=0) for values in self.staged_predict_members(X))


@pytest.mark.filterwarnings("ignore")
def test_ranking():
    _, X, y = problem(2)
    grid = [{"C": [1e-9, 1.0]}, {"solver": [NO_FORMULA]}]
    search = GridSearchCV(LogisticRegression(), grid, scoring="neg_log_loss").fit(X, y)
    display = RankingDisplay.from_estimator(search)
    display.figure_.canvas.draw()
    best, worse, failed = (label.get_text() for label in display.ax_.get_yticklabels())
    assert (best, worse) == ("C=1", "C=1e-09")
    assert failed.endswith("(failed)")
    bar = display.ax_.containers[1].lines[2][0].get_segments()[0]
    scores = split_scores(search)
    paired = compare_runs(scores[0], scores[1], cv=5, confidence=0.9).difference
    assert_allclose(bar, [[paired.low, 1], [paired.high, 1]])


def long_names(n):
    return [
        f"{NO_FORMULA} a model with a name that goes on {k} and on" * 2
        for k in range(n)
    ]


def assert_nothing_is_clipped(display):
    display.figure_.canvas.draw()
    drawn, page = display.figure_.get_tightbbox(), display.figure_.bbox_inches
    assert np.all(drawn.min > page.min - 0.01)
    assert np.all(drawn.max < page.max + 0.01)


@pytest.mark.parametrize("n", [3, 30])
def test_only_the_tied_reach_zero_and_all_is_visible(n):
    random = np.random.default_rng(0)
    search = recorded(random.normal(size=(n, 5)) - np.linspace(0, 12, n)[:, None])
    search.cv_results_["params"] = [{"name": name} for name in long_names(n)]
    display = RankingDisplay.from_estimator(search)
    assert_nothing_is_clipped(display)
    for bars in display.ax_.containers:
        ends = np.array(bars.lines[2][0].get_segments())[:, 1, 0]
        assert np.all((ends < 0) == (bars.get_label() == "worse"))
    assert display.ax_.get_legend().get_window_extent().y0 >= display.ax_.bbox.y1 - 1
    assert len({label.get_text() for label in display.ax_.get_yticklabels()}) == n


@pytest.mark.parametrize("n", [3, 30])
def test_critical_difference(n):
    noise = np.random.default_rng(0).normal(size=(n, 20, 1))
    scores = dict(
        zip(long_names(n), noise - 9 * (np.arange(n) // 2)[:, None, None], strict=True)
    )
    display = CriticalDifferenceDisplay.from_scores(scores)
    assert_nothing_is_clipped(display)
    twins = [set(long_names(n)[k : k + 2]) for k in range(0, n - 1, 2)]
    assert list(map(set, display.cliques_)) == twins


@pytest.mark.parametrize("scoring", ["roc_auc", get_scorer("roc_auc")])
def test_staged_scores_of_scikit_learns_booster(scoring):
    _, X, y = problem(2)
    booster = GradientBoostingClassifier(n_estimators=4)
    model = make_pipeline(StandardScaler(), booster).fit(X[::2], y[::2])
    ax = plt.subplots()[1]
    StagedScoreDisplay.from_estimator(
        model, X[::2], y[::2], X[1::2], y[1::2], scoring=scoring, ax=ax
    )
    rounds = booster.staged_predict_proba(model[0].transform(X[1::2]))
    expected = [roc_auc_score(y[1::2], proba[:, 1]) for proba in rounds]
    assert [line.get_label() for line in ax.lines] == ["train", "test"]
    assert_allclose(ax.lines[1].get_ydata(), expected)


def test_the_band_is_the_seed_interval():
    plain, X, y = problem(0)
    model = Growing().fit(X[::2], y[::2])
    display = StagedScoreDisplay.from_estimator(model, X, y)
    expected = confidence_interval([member.score(X, y) for member in model.members_])
    corners = display.ax_.collections[0].get_paths()[0].vertices
    assert_allclose(
        np.unique(corners[corners[:, 0] == 2, 1]), [expected.low, expected.high]
    )
    assert display.scores["ensemble"][1] == pytest.approx(model.score(X, y))
    with pytest.raises(ValueError, match="staged_predict"):
        StagedScoreDisplay.from_estimator(plain, X, y)


def test_diversity():
    _, X, y = problem(2)
    members = [(NO_FORMULA, LogisticRegression()), ("bayes", GaussianNB())]
    display = DiversityDisplay.from_estimator(VotingClassifier(members).fit(X, y), X, y)
    display.figure_.canvas.draw()
    wrong = [model.fit(X, y).predict(X) != y for _, model in members]
    assert_allclose(display.im_.get_array(), np.corrcoef(wrong))

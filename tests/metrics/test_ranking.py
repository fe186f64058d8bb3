import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from skensemble.metrics import rank_candidates, simplest_tied
from skensemble.metrics._splits import held_out_ratio

X, y = load_iris(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [1, 2, 3, None]}
REPEATED = selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=3, random_state=0)


def split_scores(search, metric="score"):
    keys = [f"split{j}_test_{metric}" for j in range(search.n_splits_)]
    return np.column_stack([search.cv_results_[key] for key in keys])


def recorded(scores):
    """A search that got these scores, by setting and fold."""
    search = GridSearchCV(TREE, {})
    search.cv_results_ = {f"split{j}_test_score": s for j, s in enumerate(scores.T)}
    search.cv_results_["params"] = [{"k": k} for k in range(len(scores))]
    return search


def test_corrected_intervals():
    search = GridSearchCV(TREE, DEPTHS, cv=REPEATED).fit(X, y)
    ranking, scores = rank_candidates(search), split_scores(search)
    errors = np.sqrt((1 / 9 + 1 / 2) * scores.var(axis=1, ddof=1))
    margins = [interval.margin for interval in ranking.intervals]
    assert margins == pytest.approx(stats.t.ppf(0.975, 8) * errors)
    assert (ranking.best, ranking.tied) == (search.best_index_, (1, 2, 3))
    assert ranking.simplest("max_depth") == 1
    assert ranking.simplest(lambda params: -(params["max_depth"] or 99)) == 3
    frame = ranking.to_frame()
    assert frame["tied"].tolist() == [False, True, True, True]
    assert frame["mean"].tolist() == pytest.approx(scores.mean(axis=1))
    heading, _, first, *_, last = str(ranking).splitlines()
    assert heading.startswith("3 of 4 settings are tied for the best score (95% CI")
    assert "best" in first
    assert last.endswith("worse  max_depth=1")


def test_tie_rule_and_how_often_it_keeps_the_best():
    random, kept, sizes = np.random.default_rng(0), [], []
    limit = stats.t.ppf(1 - 0.05 / 11, 4)
    for _ in range(150):
        luck = random.normal(size=(12, 5)) + random.normal(size=(12, 1)) * 0.5
        scores = luck - 2 * np.arange(12)[:, None]
        gaps = scores[None] - scores[:, None]
        errors = np.sqrt((1 / 5 + 1 / 4) * gaps.var(axis=2, ddof=1)) + np.eye(12)
        expected = np.all(gaps.mean(axis=2) / errors < limit, axis=1)
        tied = rank_candidates(recorded(scores)).tied
        assert tied == tuple(np.flatnonzero(expected))
        kept.append(0 in tied)
        sizes.append(len(tied))
    assert np.mean(kept) >= 0.95
    assert np.mean(sizes) < 4


def test_close_settings_print_differently():
    luck = np.random.default_rng(0).normal(0, 0.1, 5)
    ranking = rank_candidates(recorded(0.8 + luck + 1e-4 * np.arange(8)[:, None]))
    assert len({line.split()[1] for line in str(ranking).splitlines()[2:]}) == 8
    assert f"{ranking.intervals[0].mean:.7f}" in f"{ranking:.7f}"


def test_identical_failed_and_unscored():
    scores = np.array([[0.7, 0.8, 0.9]] * 2 + [[0.6, 0.7, 0.8], [1, np.nan, 1]])
    ranking = rank_candidates(recorded(np.column_stack([scores, [np.nan] * 4])))
    assert list(map(ranking.status, range(4))) == ["best", "tied", "worse", "failed"]
    assert "nan" not in str(ranking)
    assert rank_candidates(recorded(scores[:1])).tied == (0,)


@pytest.mark.filterwarnings("ignore")
def test_randomized_search_with_a_failed_fit_in_a_pipeline():
    search = RandomizedSearchCV(TREE, {"max_depth": [-1, 1, 3]}, n_iter=3)
    ranking = rank_candidates(make_pipeline(search).fit(X, y))
    assert [ranking.params[i] for i in ranking.tied] == [{"max_depth": 3}]


def test_seeds_are_averaged():
    pipeline = make_pipeline(ExtraTreeClassifier())
    grid = {"max_features": [1, 1.0], "random_state": [0, 1, 2]}
    grid = {f"extratreeclassifier__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, refit=simplest_tied(len)).fit(X, y)
    ranking = rank_candidates(pickle.loads(pickle.dumps(search)))
    assert ranking.rows == ((0, 1, 2), (3, 4, 5))
    expected = rank_candidates(recorded(split_scores(search).reshape(2, 3, 5).mean(1)))
    for found, own in zip(ranking.intervals, expected.intervals, strict=True):
        assert (found.low, found.high, found.df) == pytest.approx(
            (own.low, own.high, 4)
        )
    assert search.best_index_ == ranking.rows[ranking.best][0]


def test_many_metrics():
    search = GridSearchCV(TREE, DEPTHS, scoring=["accuracy", "f1_macro"])
    rule = simplest_tied("max_depth", metric="accuracy")
    assert clone(search).set_params(refit=rule).fit(X, y).best_index_ == 1
    search.set_params(refit="f1_macro").fit(X, y)
    for asked, metric in [(None, "f1_macro"), ("accuracy", "accuracy")]:
        means = [i.mean for i in rank_candidates(search, metric=asked).intervals]
        assert means == pytest.approx(split_scores(search, metric).mean(axis=1))
    with pytest.raises(ValueError, match="metric must be one of"):
        rank_candidates(search.set_params(refit=False))


@pytest.mark.parametrize("cv", [4, REPEATED, selection.RepeatedKFold(n_repeats=3)])
def test_simplest_tied_agrees_with_the_ranking(cv):
    rule = simplest_tied("max_depth", cv=cv if cv is REPEATED else None)
    search = GridSearchCV(TREE, DEPTHS, cv=cv, refit=rule).fit(X, y)
    assert search.best_index_ == rank_candidates(search).simplest("max_depth")


@pytest.mark.filterwarnings("ignore:The groups parameter")
@pytest.mark.parametrize(
    "cv",
    [
        selection.GroupKFold(3),
        selection.LeaveOneGroupOut(),
        REPEATED,
        selection.ShuffleSplit(),
        selection.ShuffleSplit(train_size=0.5),
        selection.ShuffleSplit(test_size=20, train_size=50),
        selection.StratifiedShuffleSplit(test_size=0.2, train_size=0.4),
        selection.GroupShuffleSplit(),
        selection.TimeSeriesSplit(4),
        selection.PredefinedSplit(np.arange(150) % 5 - 1),
    ],
)
def test_split_sizes_are_read_from_the_splitter(cv):
    splits = list(cv.split(X, y, np.arange(150) % 30))
    expected = np.mean([len(test) / len(train) for train, test in splits])
    assert held_out_ratio(cv, len(splits)) == pytest.approx(expected)
    assert held_out_ratio(splits, len(splits)) == pytest.approx(expected)


def test_refusals():
    with pytest.raises(NotFittedError):
        rank_candidates(GridSearchCV(TREE, DEPTHS))
    with pytest.raises(TypeError, match="fitted search"):
        rank_candidates(clone(TREE).fit(X, y))
    with pytest.raises(ValueError, match="two splits"):
        rank_candidates(recorded(np.ones((3, 1))))
    with pytest.raises(ValueError, match="'depth'"):
        rank_candidates(recorded(np.eye(3))).simplest("depth")
    search = GridSearchCV(TREE, DEPTHS, cv=selection.ShuffleSplit(3, test_size=30))
    with pytest.raises(ValueError, match="test_ratio"):
        rank_candidates(search.fit(X, y))
    assert 0 not in rank_candidates(search, test_ratio=1e-6, confidence=0.6).tied

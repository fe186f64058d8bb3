import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.calibration import (
    SCORES,
    Design,
    RecordedClassifier,
    RecordedRegressor,
    get_world,
    simulate,
    trial,
    true_score,
)
from skensemble.metrics import compare, score_interval, seed_interval

from .models import problem

SQUARED = "neg_mean_squared_error"


def two_way(scores):
    """The variance of a matrix of scores by seed and row, and its df, written out."""
    S, n = scores.shape
    seeds, rows = scores.mean(axis=1), scores.mean(axis=0)
    A, B = seeds.var(ddof=1) / S, rows.var(ddof=1) / n
    residuals = scores - seeds[:, None] - rows + scores.mean()
    E = np.sum(residuals**2) / ((S - 1) * (n - 1) * S * n)
    V = B + max(A - E, 0)
    return V, max(V**2 / (A**2 / (S - 1) + B**2 / (n - 1)), min(S, n) - 1)


@given(st.integers(2, 9), st.integers(2, 60), st.floats(0, 2))
def test_variance_over_seeds_and_rows(n_seeds, n_rows, seed_spread):
    random = np.random.default_rng(n_rows)
    a, b = random.normal(size=(2, n_seeds, n_rows))
    a += seed_spread * random.normal(size=(n_seeds, 1))
    y, options = random.normal(size=n_rows), {"scoring": SQUARED, "of": "member"}
    alone = score_interval(RecordedRegressor(a), y, y, **options)
    paired = compare(RecordedRegressor(a), RecordedRegressor(b), y, y, **options)
    for found, scores in [
        (alone, -((a - y) ** 2)),
        (paired.difference, (b - y) ** 2 - (a - y) ** 2),
    ]:
        assert found.mean == pytest.approx(scores.mean())
        assert (found.standard_error**2, found.df) == pytest.approx(two_way(scores))
        assert found.low < found.mean < found.high
    assert (paired.pvalue < 0.05) == (paired.verdict in ("a", "b"))


@pytest.mark.parametrize("of", ["member", "ensemble"])
@pytest.mark.parametrize("score", SCORES)
def test_calibration(score, of):
    # The bounds are the targets, give or take two standard errors of 150 trials.
    rates = simulate(partial(trial, score, of, Design(3, 100)), 0, 150)
    assert rates["coverage"] >= 0.89
    assert rates["false_verdicts"] <= 0.1


@pytest.mark.parametrize("score", ["accuracy", "R²"])
def test_calibration_and_power_with_groups(score):
    design = Design(10, 2000, grouped=True)
    rates = simulate(partial(trial, score, "ensemble", design), 0, 300)
    assert 0.92 <= rates["coverage"] <= 0.98
    assert rates["false_verdicts"] <= 0.07
    assert rates["power"] >= max(rates["peer_power"] - 0.15, 0.3)


def test_seeds_alone_and_ignored_groups_do_not_cover():
    world, random = get_world("numbers"), np.random.default_rng(0)
    truth, covered = true_score("R²", 1), []
    for _ in range(100):
        rows, _ = world.draw_rows(Design(10, 1000, grouped=True), random)
        data = world.draw_model("a", rows, 10, random), rows, world.y[rows]
        intervals = seed_interval(*data), score_interval(*data, of="member")
        covered.append([truth in interval for interval in intervals])
    assert np.all(np.mean(covered, axis=0) < 0.7)


@pytest.mark.parametrize("n_wrong", [0, 2, 30, 100])
def test_accuracy_gets_wilsons_interval(n_wrong):
    model = DummyClassifier(strategy="constant", constant=1).fit([[0], [0]], [0, 1])
    y = (np.arange(100) >= n_wrong) * 1
    expected = stats.binomtest(100 - n_wrong, 100).proportion_ci(method="wilson")
    interval = score_interval(model, y[:, None], y)
    assert (interval.low, interval.high) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("of", ["ensemble", "member"])
@pytest.mark.parametrize(
    ("n_classes", "scoring"), [(2, "roc_auc"), (3, "accuracy"), (0, "r2")]
)
def test_formulas_agree_with_resampling(n_classes, scoring, of):
    model, X, y = problem(n_classes, n_seeds=2)
    options = {
        "of": of,
        "groups": np.arange(len(y)) // 2,
        "sample_weight": 1 + X[:, 0] ** 2,
    }
    fast = score_interval(model, X, y, scoring=scoring, **options)
    slow = score_interval(model, X, y, scoring=get_scorer(scoring), **options)
    assert model.passes_ == [len(y)] * 2
    assert slow.mean == pytest.approx(fast.mean)
    assert slow.standard_error == pytest.approx(fast.standard_error, rel=0.15)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        (2, "accuracy"),
        (7, "accuracy"),
        (3, "f1_macro"),
        (3, "neg_log_loss"),
        (2, "roc_auc"),
        (0, "r2"),
    ],
)
def test_the_estimate_is_the_models_own_score(n_classes, scoring):
    model, X, y = problem(n_classes, n_seeds=20)
    expected = get_scorer(scoring)(model, X, y)
    assert score_interval(model, X, y, scoring=scoring).mean == pytest.approx(expected)


def test_tied_votes_break_as_in_the_model():
    votes = np.array(list(itertools.product([0.0, 1.0], repeat=10))).T
    y = (votes.mean(axis=0) > 0.5) * 1
    assert score_interval(RecordedClassifier(votes), y, y).mean == 1


def test_other_libraries_models():
    _, X, y = problem(2)
    svm = make_pipeline(StandardScaler(), LinearSVC()).fit(X, y)
    expected = get_scorer("roc_auc")(svm, X, y)
    assert score_interval(svm, X, y, scoring="roc_auc").mean == pytest.approx(expected)
    with pytest.raises(ValueError, match="predict_proba"):
        score_interval(svm, X, y, scoring="neg_log_loss")
    poisson = PoissonRegressor().fit(X, y)
    interval = score_interval(poisson, X, y)
    assert interval.mean == pytest.approx(poisson.score(X, y))
    assert interval == score_interval(poisson, X, y)
    ridge = Ridge().fit(X, y)
    gap = r2_score(y, poisson.predict(X)) - ridge.score(X, y)
    assert compare(poisson, ridge, X, y).difference.mean == pytest.approx(gap)


def test_copies_in_a_group_add_no_evidence():
    model, X, y = problem(0)
    once = score_interval(model, X, y)
    groups = pd.Series(np.arange(len(y)).repeat(3)).astype(str)
    thrice = score_interval(model, X.repeat(3, 0), y.repeat(3), groups=groups)
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))
    assert str(thrice).endswith("for r2 on new rows, from 400 groups and 5 seeds)")


def test_zero_weights_drop_rows_and_equal_ones_do_nothing():
    model, X, y = problem(2)
    weight = np.where(np.arange(len(y)) < 100, 0, 1e-6)
    expected = score_interval(model, X[100:], y[100:])
    assert score_interval(model, X, y, sample_weight=weight) == expected


def test_verdicts():
    good, X, y = problem(2, 1000, n_seeds=8, depth=8)
    bad, *_ = problem(2, 1000, n_seeds=3, depth=1)
    twin, *_ = problem(2, 1000, n_seeds=12, depth=8, first_seed=50)
    forward, backward = compare(good, bad, X, y), compare(bad, good, X, y)
    assert (forward.verdict, backward.verdict) == ("a", "b")
    assert forward.difference.mean == pytest.approx(good.score(X, y) - bad.score(X, y))
    assert forward.difference.low == pytest.approx(-backward.difference.high)
    assert str(forward).startswith("a is better than b: a − b = 0.")
    assert "from 1,000 rows and 8 and 3 seeds" in str(forward)
    assert compare(good, twin, X, y).verdict == "inconclusive"
    assert compare(good, twin, X, y, tolerance=0.1).verdict == "equivalent"
    itself = compare(good, good, X, y)
    assert (itself.verdict, itself.pvalue) == ("equivalent", 1)


def test_without_seeds_it_is_a_paired_t_test():
    y = np.random.default_rng(0).normal(size=5000)
    a, b = (DummyRegressor(strategy="constant", constant=c).fit(y, y) for c in (1, -1))
    expected = stats.ttest_rel(-((y - 1) ** 2), -((y + 1) ** 2))
    found = compare(a, b, y, y, scoring=SQUARED)
    assert found.pvalue == pytest.approx(expected.pvalue, rel=0.01)


def test_agreement_on_few_rows_proves_no_equivalence():
    _, X, y = problem(2)
    a, b = (LogisticRegression(C=C).fit(X, y) for C in (1, 1.001))
    found = compare(a, b, X[:50], y[:50], tolerance=0.01)
    assert (found.difference.mean, found.verdict) == (0, "inconclusive")


def test_refusals():
    model, X, y = problem(2)
    plain = LogisticRegression().fit(X, y)
    for options, message in [
        ({"of": "seed"}, "of must be"),
        ({"confidence": 1}, "confidence"),
        ({"groups": np.zeros(len(y))}, "different groups"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"sample_weight": -y}, "negative"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            score_interval(model, X, y, **options)
    with pytest.raises(ValueError, match="SeedEnsemble"):
        score_interval(plain, X, y, of="member")
    with pytest.raises(ValueError, match="tolerance"):
        compare(model, plain, X, y, tolerance=-1)
    search = GridSearchCV(plain, {"C": [1]}, scoring="roc_auc", cv=2).fit(X, y)
    with pytest.raises(ValueError, match="Pass scoring"):
        compare(search, plain, X, y)

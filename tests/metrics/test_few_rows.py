"""Intervals and verdicts where a few rows carry the score."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference
from sklearn.metrics import get_scorer, make_scorer

from benchmarks import hard_rows, rare_rows
from benchmarks.calibration import simulate
from skensemble.metrics import compare_predictions, prediction_score_interval

BOUNDED = ["accuracy", "precision", "recall", "f1", "balanced_accuracy"]
BOUNDED += ["matthews_corrcoef", "roc_auc", "average_precision"]


def first(n, of=200):
    return (np.arange(of) < n) * 1


def bounds(*data, **options):
    interval = prediction_score_interval(*data, **options)
    return interval.low, interval.high


@pytest.mark.parametrize(
    "scoring", ["precision", make_scorer(reference.precision_score)]
)
def test_two_flagged_rows_get_wilsons_interval(scoring):
    y = first(5)
    for flagged, n_right in [(first(2), 2), (first(2)[::-1], 0)]:
        expected = stats.binomtest(n_right, 2).proportion_ci(method="wilson")
        assert bounds(y, flagged, scoring=scoring) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "scoring", ["precision", make_scorer(reference.precision_score, zero_division=1)]
)
def test_nobody_flagged_is_undefined(scoring):
    interval = prediction_score_interval(first(5), first(0), scoring=scoring)
    assert np.isnan(interval.mean)
    assert (interval.low, interval.high) == (0, 1)
    assert "undefined" in str(interval)


def test_an_undefined_score_gets_no_verdict():
    found = compare_predictions(first(50), first(50), first(0), scoring="precision")
    assert (found.verdict, found.pvalue) == ("inconclusive", 1)
    assert "undefined" in str(found)


@pytest.mark.parametrize("n", [3, 4, 5, 6, 7, 8, 10, 12, 20, 50])
def test_a_proportion_is_covered_at_every_truth_and_not_by_width(n):
    hits, truths = np.arange(n + 1), np.linspace(0.001, 0.999, 999)[:, None]
    low, high = np.transpose(
        [bounds(first(n), first(k), scoring="recall") for k in hits]
    )
    covered = (low <= truths) & (truths <= high)
    assert np.min(np.sum(stats.binom.pmf(hits, n, truths) * covered, axis=1)) >= 0.93
    wilson = np.diff(
        [stats.binomtest(k, n).proportion_ci(method="wilson") for k in hits]
    )
    assert np.mean(high - low) < (1.03 + 0.8 / n) * wilson.mean()


@pytest.mark.parametrize("scoring", ["accuracy", "recall", "balanced_accuracy"])
@pytest.mark.parametrize("n_positive", [6, 100])
def test_discordant_rows_are_judged_as_by_the_exact_test(scoring, n_positive):
    y = first(n_positive)
    for n_missed in range(1, 7):
        found = compare_predictions(y, y, y - first(n_missed), scoring=scoring)
        is_significant = stats.binomtest(0, n_missed).pvalue < 0.05
        assert (found.verdict == "a") == (found.pvalue < 0.05) == is_significant


@pytest.mark.parametrize("scoring", BOUNDED)
def test_a_perfect_score_is_as_wide_as_the_rows_allow(scoring):
    few, many = (bounds(*[first(n, 20 * n)] * 2, scoring=scoring) for n in (5, 50))
    assert 0.5 < few[0] < many[0] < 0.999
    assert few[1] == many[1] == 1
    found = compare_predictions(*[first(5)] * 3, scoring=scoring, tolerance=0.01)
    assert found.verdict == "inconclusive"


@pytest.mark.parametrize("scoring", ["roc_auc", make_scorer(reference.roc_auc_score)])
def test_one_positive_says_nothing_about_the_auc(scoring):
    values = np.random.default_rng(0).normal(size=50)
    assert bounds(first(1, 50), values, scoring=scoring) == (0, 1)


@pytest.mark.parametrize("name", ["f1", "matthews_corrcoef", "average_precision"])
def test_a_scorer_agrees_with_its_name(name):
    y = first(6)
    p = 1 / (1 + np.exp(3 - 3 * y - 1.5 * np.random.default_rng(0).normal(size=len(y))))
    expected = bounds(y, p, scoring=name)
    assert bounds(y, p, scoring=get_scorer(name)) == pytest.approx(expected, abs=0.03)


def test_a_scorer_that_sums_costs():
    def cost(estimator, X, y):
        return -np.sum(estimator.predict(X) != y)

    y, labels = first(500, 1000), first(300, 1000)
    found = prediction_score_interval(y, labels, scoring=cost)
    assert found.standard_error == pytest.approx(np.sqrt(1000 * 0.2 * 0.8), rel=0.1)


@pytest.mark.parametrize("scoring", ["precision", "recall", "roc_auc"])
@pytest.mark.parametrize("n_flagged", [3, 12, 20])
def test_copies_of_rare_rows_add_no_evidence(scoring, n_flagged):
    y, flagged, groups = first(12), first(n_flagged), np.arange(200).repeat(4)
    found = bounds(y[groups], flagged[groups], scoring=scoring, groups=groups)
    assert found == pytest.approx(bounds(y, flagged, scoring=scoring))


def test_heavy_rare_rows_are_still_few():
    y = first(4)
    low, _ = bounds(y, y, scoring="accuracy", sample_weight=np.where(y, 49, 1))
    half_of_four = (1 + stats.binomtest(4, 4).proportion_ci(method="wilson").low) / 2
    assert half_of_four - 0.12 < low < half_of_four


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error", get_scorer("r2")])
def test_exact_values_are_no_proof_of_perfection(scoring):
    few, many = (bounds(*[np.arange(n) % 5] * 2, scoring=scoring) for n in (10, 100))
    assert few[0] < many[0] < many[1] == few[1]


def test_rows_of_one_class_are_no_proof_of_perfection():
    expected = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert bounds(["a"] * 20, ["a"] * 20) == pytest.approx(expected)


@given(
    st.sampled_from(BOUNDED),
    st.integers(1, 6),
    st.integers(1, 3),
    st.floats(0, 8),
    st.booleans(),
    st.booleans(),
)
def test_bounds_are_in_range_and_agree_with_the_pvalue(
    scoring, n_rare, n_seeds, signal, weighted, grouped
):
    random, y = np.random.default_rng(n_rare), first(n_rare, 40)
    a, b = 1 / (1 + np.exp(2 - signal * y - random.normal(size=(2, n_seeds, 40))))
    options = {
        "scoring": scoring,
        "sample_weight": random.lognormal(size=40) if weighted else None,
        "groups": np.arange(40) // 2 if grouped else None,
    }
    one = prediction_score_interval(y, a, **options)
    assert -(scoring == "matthews_corrcoef") <= one.low < one.high <= 1
    assert np.isnan(one.mean) or one.mean in one
    forward, backward = (
        compare_predictions(y, *p, **options) for p in [(a, b), (b, a)]
    )
    assert forward.difference.low == pytest.approx(-backward.difference.high)
    assert (forward.pvalue < 0.05) == (forward.verdict != "inconclusive")


@pytest.mark.parametrize(
    "scoring", ["matthews_corrcoef", "roc_auc", "average_precision"]
)
def test_calibration(scoring):
    case = rare_rows.Case(scoring, "fair", 4)
    rates = simulate(functools.partial(rare_rows.trial, case), 0, 150)
    assert rates["coverage"] >= 0.93
    assert rates["false_verdicts"] <= 0.06


def test_on_ample_rows_the_auc_has_delongs_width():
    y = first(500, 2000)
    values = np.random.default_rng(0).normal(size=len(y)) + 1.5 * y
    low, high, *_ = rare_rows.delong(y, values, values, values)
    assert np.diff(bounds(y, values, scoring="roc_auc")) == pytest.approx(
        high - low, 0.01
    )


@pytest.mark.parametrize("scoring", hard_rows.SCORES)
def test_a_regressor_with_heavy_tails_on_ten_rows(scoring):
    trial = functools.partial(hard_rows.regression, "Laplace", scoring, 10)
    assert simulate(trial, 0, 150)["coverage"] >= 0.95


def test_one_missed_positive_leaves_room_for_five():
    rng = np.random.default_rng(0)
    y = (np.arange(1000) < 100) * 1
    values = rng.normal(size=1000) + 9 * y
    values[0] = 0  # like a typical negative, which costs half a percent
    assert bounds(y, values, scoring="roc_auc")[0] < 1 - 5 * 0.005


def test_room_for_large_errors_depends_on_the_rows_alone():
    y, values, _ = hard_rows.draw_values("normal", 2000, np.random.default_rng(0))
    name = "neg_mean_squared_error"
    squares = stats.ttest_1samp((y - values) ** 2, 0).confidence_interval()
    width = np.diff(bounds(y, values, scoring=name))
    assert width < 1.05 * np.diff(squares)

    def scorer(estimator, X, y):
        return -np.mean((estimator.predict(X) - y) ** 2)

    few, copies = bounds(y[:20], values[:20], scoring=name), np.arange(20).repeat(3)
    assert bounds(y[:20], values[:20], scoring=scorer) == pytest.approx(few, rel=0.1)
    found = bounds(y[copies], values[copies], scoring=name, groups=copies)
    assert found == pytest.approx(few)


def test_either_models_scattered_errors_show_that_groups_do_not_fail_as_one():
    y, groups = np.arange(1000) % 2, np.arange(1000) // 20
    wrong = np.isin(np.arange(1000), np.arange(12) * 61)
    assert compare_predictions(y, y, y ^ wrong, groups=groups).verdict == "a"
    assert compare_predictions(y, y, y ^ (groups < 3), groups=groups).pvalue > 0.05

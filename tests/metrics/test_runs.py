import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import model_selection as selection
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

from skensemble.metrics import compare_runs


@given(st.integers(2, 30), st.integers(2, 30), st.booleans(), st.floats(-3, 3))
def test_matches_scipy(n_a, n_b, paired, shift):
    random = np.random.default_rng(n_a)
    a, b = random.normal(shift, 1, n_a), random.normal(0, 3, n_a if paired else n_b)
    test = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b, equal_var=False)
    found = compare_runs(a.tolist(), pd.Series(b), paired=paired, confidence=0.9)
    assert found.pvalue == pytest.approx(test.pvalue)
    bounds = found.difference.low, found.difference.high
    assert bounds == pytest.approx(tuple(test.confidence_interval(0.9)))
    assert (found.verdict != "inconclusive") == (test.pvalue < 0.1)


@pytest.mark.parametrize(
    ("cv", "ratio"),
    [
        (3, 1 / 2),
        (selection.KFold(6), 1 / 5),
        (selection.RepeatedKFold(n_splits=3, n_repeats=2), 1 / 2),
        (selection.ShuffleSplit(6, test_size=0.2), 1 / 4),
        ([(range(10), range(10, 13))] * 6, 0.3),
    ],
)
def test_nadeau_and_bengios_variance(cv, ratio):
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    t = np.mean(a - b) / np.sqrt((1 / 6 + ratio) * np.var(a - b, ddof=1))
    assert compare_runs(a, b, cv=cv).pvalue == pytest.approx(2 * stats.t.sf(abs(t), 5))


def test_results_of_cross_validate():
    a, b = (
        selection.cross_validate(model, *load_iris(return_X_y=True))
        for model in (GaussianNB(), DummyClassifier())
    )
    found = compare_runs(a, b, cv=5)
    assert found == compare_runs(a["test_score"], b["test_score"], cv=5)
    assert f"{found:.2f}".startswith("a is better than b: a − b = 0.62 ± 0.06 (95% CI")
    with pytest.raises(ValueError, match="Pass its cv"):
        compare_runs(a, b)


def test_equal_runs_are_equivalent_only_to_within_a_tolerance():
    assert compare_runs([1, 1, 1], [1, 1]).verdict == "inconclusive"
    assert compare_runs([1, 1.01], [1, 1.01, 1], tolerance=0.1).verdict == "equivalent"


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        ([1], {}, "at least two"),
        ([1, None, 2], {}, "b contains NaN"),
        ([1, 2], {"paired": True}, "equally many"),
        ([1, 2, 4], {"cv": 5}, "5 splits"),
        (
            [1, 2, 4],
            {"cv": selection.ShuffleSplit(3, test_size=9)},
            "splits themselves",
        ),
        ([1, 2, 4], {"tolerance": -1}, "tolerance"),
    ],
)
def test_refusals(b, options, message):
    with pytest.raises(ValueError, match=message):
        compare_runs([1, 2, 3], b, **options)


def test_rounding_errors_are_no_evidence():
    found = compare_runs([0.9, 0.8, 0.7], [0.8, 0.7, 0.6], paired=True)
    assert "0.1 ± 0 (95% CI over 3 paired runs, which did not vary)" in str(found)
    assert compare_runs([0.1 + 0.2] * 4, [0.3] * 4, paired=True).pvalue == 1

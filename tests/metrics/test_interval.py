import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skensemble.metrics import Interval, confidence_interval

SCORES = [0.842, 0.851, 0.839, 0.847, 0.855, 0.836, 0.849, 0.844, 0.858, 0.841]


def test_reference_values():
    interval = confidence_interval(SCORES)
    found = dataclasses.astuple(interval)[:7]
    expected = 0.8462, 0.84112147, 0.85127853, 0.00507853, 0.00224499, 9, 0.95
    assert found == pytest.approx(expected, abs=1e-8)
    assert interval.margin / interval.standard_error == pytest.approx(2.26215716)
    assert str(interval) == "0.846 ± 0.005 (95% CI over 10 runs)"
    assert 0.85 in interval
    assert 0.86 not in interval
    with pytest.raises(dataclasses.FrozenInstanceError):
        interval.mean = 1


@given(
    st.integers(2, 50),
    st.floats(0.5, 0.999),
    st.sampled_from(["two-sided", "greater", "less"]),
    st.integers(-100, 100),
)
def test_matches_scipy(n, confidence, alternative, exponent):
    scores = np.random.default_rng(n).normal(3, 1, n) * 10.0**exponent
    test = stats.ttest_1samp(scores, 0, alternative=alternative)
    found = confidence_interval(scores, confidence=confidence, alternative=alternative)
    expected = tuple(test.confidence_interval(confidence))
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-9, abs=0)
    assert "nan" not in str(found)


@pytest.mark.parametrize(
    ("scale", "options", "text"),
    [
        (1, {"alternative": "greater"}, "0.846, at least 0.842 (95% lower bound"),
        (1, {"alternative": "less"}, "0.846, at most 0.850 (95% upper bound"),
        (1, {"confidence": 0.999}, "0.846 ± 0.011 (99.9% CI"),
        (-1e6, {}, "-846,200 ± 5,079 (95% CI"),
        (1e-12, {}, "8.46e-13 ± 5e-15 (95% CI"),
    ],
)
def test_text(scale, options, text):
    interval = confidence_interval(np.multiply(SCORES, scale), **options)
    assert str(interval).startswith(text)


@pytest.mark.parametrize(
    ("numbers", "spec", "text"),
    [
        ((-526.2, -952.4, -324.9), "", "-526, from -952 to -325 (95% CI"),
        ((1, 0.34238, 1), "", "1.000, from 0.342 to 1.000 (95% CI"),
        ((0.52, 0.0004, 0.7), "", "0.520, from 0.000 to 0.700 (95% CI"),
        ((0.99981, 0.9995, 0.9999), "", "0.99981, from 0.99950 to 0.99990 (95% CI"),
        ((0.5, 0.4, 0.6), ".4f", "0.5000 ± 0.1000 (95% CI"),
        ((0.5, 0.4, 0.8), ".0%", "50%, from 40% to 80% (95% CI"),
    ],
)
def test_digits(numbers, spec, text):
    interval = Interval(*numbers, (numbers[2] - numbers[1]) / 2, 0, 9, 0.95, "")
    assert format(interval, spec).startswith(text)


def test_equal_scores_give_zero_width():
    interval = confidence_interval([0.1] * 7)
    assert (interval.low, interval.mean, interval.high) == (0.1, 0.1, 0.1)
    assert str(interval) == "0.1 ± 0 (95% CI over 7 runs; the runs did not differ)"


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ([0.5], {}, "at least two"),
        ([[0.5, 0.6], [0.7, 0.8]], {}, "flat list"),
        ([0.5, np.nan], {}, "NaN"),
        (pd.Series([0.5, None, 0.6], dtype="Float64"), {}, "NaN|numbers"),
        (np.ma.array([0.5, 0.6, 0.7], mask=[0, 1, 0]), {}, "NaN"),
        (["a", "b"], {}, "numbers"),
        (SCORES, {"confidence": 95}, "confidence"),
        (SCORES, {"confidence": np.nan}, "confidence"),
        (SCORES, {"alternative": "both"}, "alternative"),
    ],
)
def test_bad_input(scores, options, message):
    with pytest.raises(ValueError, match=message):
        confidence_interval(scores, **options)

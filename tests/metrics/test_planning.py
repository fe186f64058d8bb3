import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import RecordedRegressor
from skensemble.metrics import (
    confidence_interval,
    majority_vote_accuracy,
    score_interval,
    seeds_needed,
)

from .test_interval import SCORES


@pytest.mark.parametrize(
    ("n_voters", "accuracy", "correlation", "expected"),
    [
        (21, 0.6, 0, 0.825622),
        (101, 0.6, 0, 0.979103),
        (21, 0.55, 0, 0.679003),
        (101, 0.55, 0, 0.843755),
        (21, 0.6, 0.5, 0.63527),
        (21, 0.6, 0.8, 0.61053),
        (21, 0.6, 1, 0.6),
        (21, 0.6, 1e-9, 0.825622),
        (1, 0.7, 0.3, 0.7),
        (5, 1, 0.3, 1),
        (5, 0, 0.3, 0),
        (10**9, 0.6, 0.25, stats.norm.cdf(stats.norm.ppf(0.6) / 0.5)),
    ],
)
def test_jury_reference_values(n_voters, accuracy, correlation, expected):
    found = majority_vote_accuracy(n_voters, accuracy, correlation=correlation)
    assert found == pytest.approx(expected, abs=6e-6)


def test_even_jury_against_a_simulation():
    noise = np.random.default_rng(0).normal(size=(7, 200_000))
    right = np.sqrt(0.3) * noise[0] + np.sqrt(0.7) * noise[1:] < stats.norm.ppf(0.65)
    expected = np.mean(np.sign(right.sum(axis=0) - 3) + 1) / 2
    found = majority_vote_accuracy(6, 0.65, correlation=0.3)
    assert found == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize(
    ("alternative", "level"), [("two-sided", 0.975), ("less", 0.95)]
)
@pytest.mark.parametrize("margin", [0.02, 0.005, 0.0007])
def test_seeds_needed_is_the_least_that_suffice(alternative, level, margin):
    n = np.arange(2, 1000)
    margins = stats.t.ppf(level, n - 1) * np.std(SCORES, ddof=1) / np.sqrt(n)
    found = seeds_needed(
        confidence_interval(SCORES, alternative=alternative), margin=margin
    )
    assert int(found) == found.count == n[margins <= margin][0]
    assert found.low <= found.count < found.high
    assert f"About {found.count} seeds" in str(found)


def test_seeds_that_did_not_differ_need_no_more():
    assert seeds_needed(confidence_interval([0.5] * 4), margin=1e-9).count == 2


def test_rows_set_a_floor():
    def interval_of(n_seeds):
        random = np.random.default_rng(0)
        y, seed_effects = random.normal(size=2000), random.normal(size=(n_seeds, 1))
        model = RecordedRegressor(3 + np.zeros(len(y)) + 0.2 * seed_effects)
        return score_interval(
            model, y, y, scoring="neg_mean_absolute_error", of="member"
        )

    interval = interval_of(20)
    hopeless = seeds_needed(interval, margin=interval.margin / 10)
    assert hopeless.count is None
    assert "Only more rows can help" in str(hopeless)
    with pytest.raises(ValueError, match="more rows"):
        int(hopeless)
    margin = 1.2 * hopeless.floor
    count = seeds_needed(interval, margin=margin).count
    assert count > 100
    assert interval_of(count).margin == pytest.approx(margin, rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: majority_vote_accuracy(0, 0.6), "n_voters"),
        (lambda: majority_vote_accuracy(3, 60), "accuracy"),
        (lambda: majority_vote_accuracy(3, 0.6, correlation=-0.1), "correlation"),
        (lambda: seeds_needed(SCORES, margin=0.1), "interval"),
        (lambda: seeds_needed(confidence_interval(SCORES), margin=0), "margin"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()

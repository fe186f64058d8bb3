"""The leaves' distributions and their calibration, against slow references."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skensemble._quantiles import spread
from skensemble._quantiles.scale import learn_scale

seeded = settings(max_examples=20, deadline=None, derandomize=True)
SEEDS = st.integers(0, 2**32 - 1)


@seeded
@given(SEEDS)
def test_a_cdf_is_the_mean_of_its_leaves_and_can_be_inverted(seed):
    rng = np.random.default_rng(seed)
    leaves, weight = 3 * rng.integers(5, size=(60, 4)), rng.random(60)
    places = spread.stretch(rng.random(60))
    cdf = spread.as_cdf(spread.fill_leaves(leaves, places, weight).total(leaves))
    shared = (leaves[:, None] == leaves) * weight[:, None]
    neighbours = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=2)
    is_below = places[:, None] < np.arange(spread.N_CELLS + 1)
    assert_allclose(cdf, neighbours @ is_below, atol=0.0101)
    level = rng.random(1)
    assert_allclose(spread.levels_at(cdf, spread.places_at(cdf, level)[:, 0]), level[0])


def test_calibration_finds_the_levels_of_a_known_distortion():
    levels, wanted = (
        np.random.default_rng(0).random(100_000) ** 2,
        np.arange(1, 10) / 10,
    )
    table = spread.calibrate(levels, np.ones(len(levels)), None)
    assert_allclose(
        spread.look_up(table, spread.stretch(wanted)), wanted**2, atol=0.005
    )


@seeded
@given(SEEDS, st.sampled_from([0, 0.6]))
def test_a_residual_leads_back_to_its_target(seed, zeros):
    rng = np.random.default_rng(seed)
    y = rng.standard_cauchy(80) * (rng.random(80) > zeros)
    scale = learn_scale(y, rng.random(80))
    centres = scale.tame(rng.permutation(y))
    assert_allclose(scale.restore(centres, scale.residuals(y, centres)), y, rtol=1e-6)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from skensemble.metrics._ranks import auc, number_ranks


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_ranks_of_any_floats(values):
    expected = stats.rankdata(values, "dense") - 1
    assert number_ranks(np.array(values)).tolist() == expected.tolist()


@pytest.mark.parametrize("n_levels", [1, 7, 10**4, 10**7, 10**15])
def test_values_that_differ_in_their_last_bits(n_levels):
    random = np.random.default_rng(0)
    values = 1 - random.integers(n_levels, size=3000) * 2.0**-53
    truth, weight = random.integers(2, size=3000), random.dirichlet(np.ones(3000))
    assert np.array_equal(number_ranks(values), stats.rankdata(values, "dense") - 1)
    expected = roc_auc_score(truth, values, sample_weight=weight)
    assert auc(values, truth, weight)[0] == pytest.approx(expected, rel=1e-12)

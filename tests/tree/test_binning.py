import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble._core.workers import Workers
from skensemble._tree.binning import Binner, find_bins


def bins_of(X, weight=None, max_bins=255):
    with Workers(1) as workers:
        return find_bins(X, weight, [None] * X.shape[1], max_bins, workers)


@given(
    st.sampled_from([np.float32, np.float64]).flatmap(
        lambda dtype: arrays(dtype, st.tuples(st.integers(1, 600), st.integers(1, 3)))
    ),
    st.sampled_from([2, 31, 32, 33, 255]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    st.sampled_from([0, 1, 1.7e9]),
)
def test_bins_are_numpys_searchsorted(X, max_bins, layout, offset):
    X[::2] = offset + np.random.default_rng(0).standard_normal(X[::2].shape)
    bins = bins_of(layout(X), max_bins=max_bins)
    found = Binner(layout(X), bins).block(slice(0, len(X)))[:, : len(X)]
    for column, edges in enumerate(np.split(bins.edges, bins.edge_starts[1:-1])):
        values = X[:, bins.feature[column]].astype(np.float64)
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
        assert_array_equal(found[column], expected)
        assert len(edges) < max_bins
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) <= max_bins:  # only rounding errors share a bin
            shared = np.diff(np.searchsorted(edges, distinct)) == 0
            low, high = distinct[:-1][shared], distinct[1:][shared]
            assert np.allclose(low, high, rtol=1e-6, atol=2e-11)
            assert np.all(high - low < 1)


@given(st.integers(1, 300), st.integers(1, 70), st.sampled_from("CF"))
def test_any_choice_of_many_columns_is_binned(n_rows, n_columns, order):
    rng = np.random.default_rng(n_rows)
    n_values = rng.choice([1, 2, 8, 9, 16, 17, 64, 65, 128, 129, 999], n_columns)
    X = rng.integers(n_values, size=(1000, n_columns)) * 0.1
    bins = bins_of(X)
    X = X[:n_rows] + rng.choice([0, 0.05, np.nan], (n_rows, n_columns))  # on the edges
    found = Binner(np.asarray(X, order=order), bins).block(slice(0, n_rows))
    for column, edges in enumerate(np.split(bins.edges, bins.edge_starts[1:-1])):
        values = X[:, bins.feature[column]]
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
        assert_array_equal(found[column, :n_rows], expected)


@pytest.mark.parametrize("n_hours", [24, 24 * 365])
@pytest.mark.parametrize("wave", [np.sin, np.cos])
def test_values_equal_but_for_rounding_share_a_bin(wave, n_hours):
    x = wave(np.arange(n_hours) * np.pi / 12)
    exact = np.unique(x.round(9))
    assert_allclose(bins_of(x[:, None]).edges, (exact[1:] + exact[:-1]) / 2, atol=1e-9)


def test_values_that_passed_through_float32_share_a_bin():
    x = np.arange(100) / 7
    assert len(bins_of(np.r_[x, x.astype("f4")][:, None]).edges) == 99


@pytest.mark.parametrize("code", [[], [0], [-9999], [1e30]])
@pytest.mark.parametrize(
    ("start", "step"),
    [(1.7e9, 1), (1.7e9, 1e-3), (2**53 - 200, 1), (1e7, 1), (1e-30, 1e-30),
     (1e-14, 1e-14), (1, 1e-12), (51.5, 1e-7)],
)  # fmt: skip
def test_close_values_that_differ_stay_apart(start, step, code):
    x = np.r_[start + step * np.arange(100.0), code]
    assert len(bins_of(x[:, None]).edges) == len(x) - 1


def test_probabilities_of_every_size_stay_apart():
    assert len(bins_of(10.0 ** -np.arange(200)[:, None]).edges) == 199


def test_a_heavy_tie_takes_one_bin():
    x = np.r_[np.zeros(99_000), np.random.default_rng(0).standard_normal(1000)]
    edges = bins_of(x[:, None]).edges
    counts = np.sort(np.bincount(np.searchsorted(edges, x)))
    assert len(edges) > 240
    assert counts[-1] == 99_000
    assert counts[-2] < 8


def test_bins_follow_weight():
    x = np.linspace(0, 1, 20_000)
    edges = bins_of(x[:, None], np.where(x < 0.1, 81.0, 1.0)).edges
    assert np.mean(edges < 0.1) == pytest.approx(0.8, abs=0.02)


def test_a_table_too_large_to_bin_is_refused():
    X = sparse.eye_array(2**20 + 1, format="csr")
    with pytest.raises(ValueError, match="Select features"):
        bins_of(X)

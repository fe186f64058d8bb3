import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skensemble import SeedEnsembleLogisticRegression
from skensemble._inputs.rows import hash_table
from skensemble._inputs.weights import check_weights
from skensemble._linear import scaling
from skensemble._linear.kernels import rules
from skensemble._linear.setup import Examples, set_up
from tests.linear.sgd_reference import epoch_rows, train_member


def table(n_rows, n_columns, n_classes):
    """Every other column is mostly zeros, and the first is none of them."""
    rng = np.random.default_rng(n_rows)
    X = rng.normal(1, 2, (n_rows, n_columns))
    X[:, 1::2] *= rng.random(X[:, 1::2].shape) < 0.3
    return X, np.argsort(np.argsort(X[:, 0] + rng.normal(size=n_rows))) % n_classes


def problem_of(model, X, y, weight):
    examples = Examples(X, np.unique(y), y, check_weights(weight, len(y)))
    return set_up(model, examples, hash_table(X))[0]


def assert_matches_reference(X, y, weight=None, container=np.asarray, **settings):
    model = SeedEnsembleLogisticRegression(tol=None, random_state=0, **settings)
    model.fit(container(X), y, weight)
    rows, order, (center, factor, _) = problem_of(model, X, y, weight)
    shares = np.ones(len(rows)) if weight is None else weight[rows]
    for k in {0, model.n_seeds - 1}:
        w, b, losses = train_member(
            model, model.seeds_[k], (X[rows] - center) * factor, y[rows], shares, order
        )
        assert_allclose(model.member_coef_[k], w * factor, rtol=1e-3, atol=2e-5)
        assert_allclose(model.member_intercept_[k], b - w * factor @ center, atol=2e-4)
        assert_allclose(model.loss_curves_[k], losses, rtol=1e-4)


@given(
    n_rows=st.integers(6, 150),
    n_columns=st.sampled_from([1, 5, 16, 17, 33, 64, 70]),
    n_classes=st.sampled_from([2, 2, 3, 6]),
    weighted=st.booleans(),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
    settings=st.fixed_dictionaries(
        {
            "n_seeds": st.sampled_from([1, 5, 16, 35]),
            "alpha": st.sampled_from([0, "auto", 0.05]),
            "l1_ratio": st.sampled_from([0, 0.5, 1]),
            "schedule": st.sampled_from(rules.SCHEDULES),
            "batch_size": st.sampled_from([1, 1, 7, 100]),
            "max_iter": st.integers(1, 3),
            "fit_intercept": st.booleans(),
            "standardize": st.booleans(),
        }
    ),
)
def test_any_settings_match_the_reference(
    n_rows, n_columns, n_classes, weighted, container, settings
):
    X, y = table(n_rows, n_columns, n_classes)
    weight = np.random.default_rng(0).exponential(size=n_rows) if weighted else None
    assert_matches_reference(X, y, weight, container, **settings)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_columns", [3, 32, 40, 50, 90])
def test_every_width_matches_the_reference(n_columns, n_classes, container):
    X, y = table(140, n_columns, n_classes)
    settings = {"n_seeds": 32, "n_jobs": 1, "max_iter": 2, "l1_ratio": 0.3}
    assert_matches_reference(X, y, container=container, **settings)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_vanishing_scale_is_folded_in(container):
    settings = {"alpha": 4, "l1_ratio": 0.01, "learning_rate": 0.1, "max_iter": 3}
    X, y = table(300, 6, 2)
    assert_matches_reference(X, y, None, container, schedule="constant", **settings)


def test_unpadded_rows_give_the_same_bits(monkeypatch):
    X, y = table(100, 21, 3)
    model = SeedEnsembleLogisticRegression(5, random_state=0)
    padded = model.fit(X, y).member_coef_
    monkeypatch.setattr(scaling, "_SMALL_TABLE_CELLS", 0)
    assert_array_equal(model.fit(X, y).member_coef_, padded)


def test_a_cpu_without_wide_vectors_matches_the_reference():
    script = """
from tests.linear.test_sgd import *
assert_matches_reference(*table(90, 21, 2), max_iter=2, l1_ratio=0.5)
assert_matches_reference(*table(90, 21, 3), np.arange(90.0) + 1, max_iter=2)
X, y = table(90, 4, 2)
model = SeedEnsembleLogisticRegression(1).fit(X, y)
assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@given(st.integers(2, 700), st.integers(0, 2**31 - 1))
def test_an_epoch_visits_every_row_once(n, seed):
    X, y = np.arange(n, dtype=float)[:, None], np.arange(n) % 2
    order = problem_of(SeedEnsembleLogisticRegression(), X, y, None).order
    assert_array_equal(np.sort(epoch_rows(seed, 0, order, np.ones(n))), np.arange(n))


def test_orders_look_independent():
    order = problem_of(SeedEnsembleLogisticRegression(), *table(30, 1, 2), None).order
    rows = np.array(
        [epoch_rows(k // 3, k % 3, order, np.ones(30)) for k in range(1500)]
    )
    assert len(np.unique(rows, axis=0)) == len(rows)
    for values in (rows[:, 0], rows[:, -1], (rows[:-1, 4] - rows[1:, 4]) % 30):
        assert stats.chisquare(np.bincount(values)).pvalue > 1e-3
    gaps = (rows[:, -1] - rows[:, -2]) % 30
    assert stats.chisquare(np.bincount(gaps)[1:]).pvalue > 1e-3

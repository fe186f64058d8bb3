"""The search among a few rows, called directly, against a slow reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skensemble._bagging.kernels import pairs
from skensemble._simd.jit import kernel
from skensemble._simd.vector import LANES, iota, store

from ..tree.test_kernels import seeds, slow_best


@kernel
def search(own, weight, target, pivot, is_set, scores):
    n = len(weight)
    squares, unit = pairs.write_stats(weight, target, n, pivot, own.stats)
    whole = np.float32(0)
    for share in weight:
        whole += share
    sets = iota(LANES) < LANES * is_set
    store(scores, 0, pairs.best_cuts(own, n, iota(LANES) >= 0, sets, whole)[0])
    return squares / whole, unit


@given(seeds, st.integers(2, pairs.MAX_ROWS), st.sampled_from([0, 2, 4]), st.booleans())
def test_the_best_cut_of_each_column(seed, n_rows, n_classes, is_set):
    rng = np.random.default_rng(seed)
    is_set = is_set and n_classes < 3  # for more classes, sorting is a heuristic
    bins = rng.integers(5, size=(n_rows, LANES), dtype=np.uint8)
    weight = rng.integers(1, 4, n_rows).astype(np.float32)
    codes = np.sort(rng.integers(max(n_classes, 1), size=n_rows))
    target = codes.astype(float) if n_classes else rng.random(n_rows)
    own = pairs.Pairs(bins, np.zeros(bins.shape, "f4"), pairs.RowStats.array(n_rows))
    scores, pivot = np.empty(LANES, np.float32), 0.0 if n_classes else -1.0
    unsplit, unit = search(own, weight, np.append(target, 0), pivot, is_set, scores)
    gradients = weight[:, None] * (np.eye(4)[codes] if n_classes else target[:, None])
    for column, score in zip(bins.T, scores, strict=True):
        best = slow_best(column, 5, is_set, 1, gradients, weight)
        if best is None:
            assert score == -1
        else:
            assert (score - unsplit) * unit == pytest.approx(best, abs=1e-4)

"""The partition of rows, called directly, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skensemble._boosting.kernels.rows import part_rows
from skensemble._simd.jit import kernel


@kernel
def partition(source, target, bins, sides, moves):
    return part_rows(source, target, bins, sides, moves)


@given(st.integers(0, 2**32 - 1), st.integers(0, 300), st.floats(0, 1))
def test_rows_go_to_their_side_and_nothing_else_changes(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(500)[:n_rows].astype(np.uint32)
    bins = rng.integers(256, size=500, dtype=np.uint8)
    sides, moves = (rng.random(256) < share).view(np.uint8), np.empty(64, np.uint8)
    memory = np.full(n_rows + 64, 999, np.uint32)
    n_left = partition(rows, target := memory[32:-32], bins, sides, moves)
    assert_array_equal(target[:n_left], rows[sides[bins[rows]] == 0])
    assert_array_equal(target[n_left:][::-1], rows[sides[bins[rows]] == 1])
    assert set(memory[:32]) == set(memory[-32:]) == {999}

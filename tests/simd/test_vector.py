import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skensemble._simd import vector as v
from skensemble._simd import vector_math
from skensemble._simd.vector import LANES

evens = v.shuffler(lambda n: range(0, 2 * n, 2))


@numba.njit
def arithmetic(a, b, out):
    x, y = v.load(a, 0, LANES), v.load(b, 0, LANES)
    x += 1
    v.store(out, 0, v.where(x > y, x * y, 3 - y))
    v.store(out, LANES, v.maximum(x, y) - v.minimum(x, 5))
    v.store(out, 2 * LANES, evens(x, y))
    v.store(out, 3 * LANES, v.lookup(y, v.iota(LANES) * 3))
    v.store(out, 4 * LANES, v.gather(b, 15 - v.iota(LANES)))
    v.prefetch(a, 10**6)
    return v.reduce_sum(y), v.reduce_max(y), v.bitmask(~(x > y)), v.lane(y, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_operations_match_numpy(dtype):
    a, b = np.random.default_rng(0).integers(0, 15, (2, LANES)).astype(dtype)
    out = np.zeros((5, LANES), dtype)
    scalars = arithmetic(a, b, out)
    a = a + 1
    assert_array_equal(out[0], np.where(a > b, a * b, 3 - b))
    assert_array_equal(out[1], np.maximum(a, b) - np.minimum(a, 5))
    assert_array_equal(out[2], np.r_[a, b][::2])
    assert_array_equal(out[3], b[np.arange(LANES) * 3 % LANES])
    assert_array_equal(out[4], b[::-1])
    assert scalars == (b.sum(), b.max(), (a <= b) @ 2 ** np.arange(LANES), b[3])


@pytest.mark.parametrize(
    ("function", "reference", "x", "rtol"),
    [
        (vector_math.exp, np.exp, np.linspace(-87, 87, 4096), 4e-7),
        (vector_math.log, np.log, np.geomspace(1e-30, 1e30, 4096), 4e-7),
        (vector_math.log1p, np.log1p, np.geomspace(1e-30, 10, 4096), 1e-4),
    ],
)
def test_math_matches_numpy(function, reference, x, rtol):
    @numba.njit
    def apply(x, out):
        for i in range(0, len(x), LANES):
            v.store(out, i, function(v.load(x, i, LANES)))

    x = x.astype(np.float32)
    out = np.empty_like(x)
    apply(x, out)
    assert_allclose(out, reference(x.astype(np.float64)), rtol=rtol)


def test_bounds_checking_covers_every_lane():
    @numba.njit(boundscheck=True)
    def total(a, start):
        return v.reduce_sum(v.load(a, start, LANES))

    assert total(np.ones(20), 4) == LANES
    with pytest.raises(IndexError):
        total(np.ones(20), 5)


def table_reader(size, lanes):
    @numba.njit
    def read(table, indices, out):
        at = v.load(indices, 0, lanes)
        v.store(out, 0, v.pick(table, 3, size, at))
        v.store(out, lanes, v.lookup(v.load(table, 3, size), at))

    return read


@pytest.mark.parametrize(
    ("dtype", "index_type", "size", "lanes"),
    [
        (np.uint8, np.uint8, 8, 64),
        (np.uint8, np.uint8, 32, 64),
        (np.uint8, np.int32, 256, 16),
        (np.float32, np.int32, 8, 32),
        (np.float32, np.uint8, 32, 4),
        (np.int32, np.int32, 128, 16),
        (np.float64, np.uint8, 64, 8),
    ],
)
def test_small_tables_are_read_modulo_their_size(dtype, index_type, size, lanes):
    rng = np.random.default_rng(0)
    table, out = rng.permutation(size + 3).astype(dtype), np.empty((2, lanes), dtype)
    read = table_reader(size, lanes)
    for indices in rng.integers(256, size=(20, lanes)):
        read(table, indices.astype(index_type), out)
        assert_array_equal(out, [table[3 + indices % size]] * 2)


def test_compress_with_every_mask():
    @numba.njit
    def compress_all(values, masks, out):
        for at in range(0, masks.size, LANES):
            mask = v.load(masks, at, LANES) > 0
            v.store(out, at, v.compress(v.load(values, 0, LANES), mask))

    values = np.arange(LANES, dtype=np.float32) * 7
    masks = np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1
    out = np.empty(masks.shape, np.float32)
    compress_all(values, masks, out)
    front = np.arange(LANES) < masks.sum(axis=1, keepdims=True)
    assert_array_equal(out[front], np.broadcast_to(values, masks.shape)[masks > 0])


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.float64, np.int64), (np.float32, np.int64), (np.int64, np.float64)],
)
def test_conversions_of_64_bit_integers_are_exact(source, target):
    @numba.njit
    def convert_all(x, out):
        for at in range(0, len(x), LANES):
            v.store(out, at, v.convert(v.load(x, at, LANES), target))

    rng = np.random.default_rng(0)
    x = rng.integers(-(2**62), 2**62, 4096) >> rng.integers(63, size=4096)
    x = (x if source is np.int64 else x * 1.7).astype(source)
    out = np.empty(len(x), target)
    convert_all(x, out)
    assert_array_equal(out, x.astype(target))

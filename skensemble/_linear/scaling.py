"""The units in which linear models learn and are penalized.

A column is centered and divided by its standard deviation, unless it is mostly
zeros. Standardizing such a column would fill it in, and would blow a rare word up
until the penalty no longer restrains it. It keeps its zeros and is divided by the
typical size of its other values. The rule looks at values and not at the format,
so a sparse table and its dense copy give the same model.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._simd.arrays import aligned_zeros, blocks, float_type, read_only, round_up
from .._simd.vector import LANES
from .kernels import scaling as kernels
from .kernels.layouts import RUN, DenseRows, SparseRows

MAX_CROWD = 6
"""Mostly-zero columns together add at most this to a row's mean squared length."""

_MOSTLY_ZEROS = 0.499  # just under a half, so that a balanced indicator is no tie
_BLOCK_CELLS = 2**17
_SMALL_TABLE_CELLS = 2**20


class Moments(NamedTuple):
    """Each column's weighted statistics."""

    zeros: np.ndarray
    """The share of zeros."""
    mean: np.ndarray
    variance: np.ndarray

    def blend(self, other: "Moments", share: float) -> "Moments":
        """Return the moments of a table of which `other` makes up `share`."""
        gap = other.mean - self.mean
        return Moments(
            self.zeros + share * (other.zeros - self.zeros),
            self.mean + share * gap,
            (1 - share) * (self.variance + share * gap**2) + share * other.variance,
        )


class Scaling(NamedTuple):
    """A model learns from `(x - center) * factor`."""

    center: np.ndarray
    factor: np.ndarray
    squared_length: float
    """The mean over scaled rows, the intercept's 1 included."""


def row_blocks(X: np.ndarray) -> list[slice]:
    """Cut a dense table into parts that can be copied within the cache."""
    return blocks(len(X), max(_BLOCK_CELLS // X.shape[1], 16))


def csr_arrays(X: Any) -> tuple[np.ndarray, ...]:
    """Return a CSR matrix as kernels take it."""
    return tuple(map(read_only, (X.data, X.indices, X.indptr)))


def measure(X: Any, weight: np.ndarray | None) -> Moments:
    """Return the columns' moments. A column with NaN or infinity gets NaN."""
    weight = read_only(np.ones(X.shape[0]) if weight is None else weight)
    sums = np.zeros((3, X.shape[1]))
    # Distances from one of the rows keep their digits under a large offset.
    row = int(np.argmax(weight))
    if sparse.issparse(X):
        origin = X[row : row + 1].toarray()[0].astype(np.float64)
        kernels.add_sparse_moments(csr_arrays(X), weight, origin, sums)
    else:
        origin = X[row].astype(np.float64)
        for part in row_blocks(X):
            kernels.add_moments(
                read_only(X[part], float_type(X)), weight[part], origin, sums
            )
    zeros, first, second = sums / weight.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        return Moments(zeros, origin + first, np.maximum(second - first**2, 0))


def choose_scaling(moments: Moments, standardize: bool, fit_intercept: bool) -> Scaling:
    """Apply the rule at the top of this file."""
    zeros, mean, variance = moments
    center, factor = np.zeros_like(mean), np.ones_like(mean)
    if standardize:
        # Standardized, the rounding errors of a constant would be a feature.
        variance = variance * (
            np.sqrt(variance) > 2**-50 * np.minimum(abs(mean), 2**24)
        )
        rare = zeros > _MOSTLY_ZEROS
        if fit_intercept:
            center = np.where(rare, 0, mean)
        square = variance + (mean - center) ** 2
        filled = np.maximum(1 - zeros, 1e-15)
        crowd = max(filled[rare].sum() / MAX_CROWD, 1)
        spread = _coarse(np.sqrt(np.where(rare, square / filled * crowd, square)))
        factor = 1 / np.where(spread > 0, spread, np.inf)
        center = np.rint(center * factor * 2**20) * spread / 2**20
    squares = (variance + (mean - center) ** 2) * factor * factor
    return Scaling(center, factor, float(_coarse(squares.sum() + fit_intercept)))


def _coarse(values: np.ndarray) -> np.ndarray:
    """Round to 22 bits, which hides the order in which rows were added up."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.rint(mantissa * 2**22), exponent - 22)


def scaled_copy(X: Any, rows: np.ndarray, scaling: Scaling) -> DenseRows | SparseRows:
    """Return the given rows, scaled and as float32."""
    center, factor, _ = scaling
    n_columns = X.shape[1]
    if sparse.issparse(X):
        centered = np.flatnonzero(center)
        slots = np.full(n_columns, -1, np.int32)
        slots[centered] = np.arange(len(centered))
        # Pages that are never written take no memory.
        capacity = X.nnz + len(rows) * (len(centered) + RUN)
        out = (
            np.empty(capacity, np.float32),
            np.empty(capacity, np.uint32),
            np.zeros(len(rows) + 1, np.int64),
        )
        kernels.scale_sparse_rows(
            csr_arrays(X), rows, center, factor, centered, slots, out
        )
        return SparseRows(*out, n_columns)
    # Rows that start on cache lines are read faster. Pad where it costs little.
    stride = round_up(n_columns, LANES)
    if stride > 1.1 * n_columns and len(rows) * stride > _SMALL_TABLE_CELLS:
        stride = n_columns
    values = aligned_zeros(len(rows) * stride + LANES, np.float32)
    table = values[:-LANES].reshape(-1, stride)
    places = np.full(len(X), -1, np.int32)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    for part in row_blocks(X):
        kernels.scale_rows(
            read_only(X[part], float_type(X)), places[part], center, factor, table
        )
    return DenseRows(values, stride, n_columns)

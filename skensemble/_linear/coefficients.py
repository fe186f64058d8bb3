"""Fitted linear members: their coefficients in the user's units, and predictions.

Coefficients are one flat float64 array. `unpack` shows it as (column, output,
member), with the intercept as the last column.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.workers import run_blocks
from .._simd.arrays import blocks, read_only, round_up
from .._simd.vector import LANES
from .kernels import predict as kernels
from .scaling import Scaling, csr_arrays

_BLOCK_WORK = 2**24  # multiplications for one thread at a time: about a millisecond
_EXP_WORK = 30
_MAX_GROWTH = 2.0


def unpack(packed: np.ndarray, n_columns: int, n_members: int) -> np.ndarray:
    """View packed coefficients as (column, output, member)."""
    return packed[:-LANES].reshape(n_columns + 1, -1, n_members)


def is_packed(packed: Any, n_columns: int, n_classes: int, n_members: int) -> bool:
    """Tell if the kernel can read these coefficients without leaving the array."""
    size = (n_columns + 1) * (1 if n_classes == 2 else n_classes) * n_members
    return size > 0 and packed.shape == (size + LANES,) and packed.dtype == np.float64


def pack(weights: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Turn weights on scaled columns into packed coefficients."""
    packed = np.zeros(weights.size + LANES)
    coef = unpack(packed, len(weights) - 1, weights.shape[2])
    np.multiply(weights[:-1], scaling.factor[:, None, None], out=coef[:-1])
    coef[-1] = weights[-1] - _margins_at(scaling.center, coef)
    return packed


def rescale(coef: np.ndarray, old: Scaling, new: Scaling) -> np.ndarray:
    """Turn unpacked coefficients into weights on newly scaled columns.

    The model stays the same, except in a column that has turned out far wider
    than it seemed. There, the old slope would give huge margins.
    """
    weights = coef.copy()
    weights[-1] += _margins_at(old.center, coef)
    factor = np.maximum(new.factor, old.factor / _MAX_GROWTH)
    weights[:-1] /= np.where(factor > 0, factor, np.inf)[:, None, None]
    weights[-1] += _margins_at((new.center - old.center) * new.factor, weights)
    return weights


def _margins_at(row: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Add up column by column, so that a member's bits depend on it alone."""
    used = np.flatnonzero(row)
    terms = row[used, None, None] * coef[used]
    return np.cumsum(terms, axis=0, out=terms)[-1] if len(used) else np.zeros(1)


def most_likely(probabilities: np.ndarray) -> np.ndarray:
    """Return `argmax` over the last axis, which NumPy is slow at for two classes."""
    if probabilities.shape[-1] == 2:
        return (probabilities[..., 1] > probabilities[..., 0]).view(np.uint8)
    return probabilities.argmax(axis=-1)


def probabilities(
    X: Any,
    packed: np.ndarray,
    n_members: int,
    n_classes: int,
    *,
    average: bool,
    n_jobs: int | None,
) -> np.ndarray | None:
    """Return (member, row, class), or the mean as (1, row, class).

    Returns None if a margin is not finite.
    """
    n_rows, is_sparse = X.shape[0], sparse.issparse(X)
    out = np.zeros((1 if average else n_members, n_rows, n_classes))
    packed, failures = read_only(packed), []
    csr = csr_arrays(X) if is_sparse else ()

    def predict(part: slice) -> None:
        rows = (*csr[:2], csr[2][part.start :]) if csr else read_only(X[part])
        scratch, n = np.empty((n_classes, LANES)), part.stop - part.start
        if not kernels.predict(rows, packed, n_members, scratch, out, part.start, n):
            failures.append(part)

    row_length = 4 * X.nnz // n_rows if is_sparse else X.shape[1]
    work = (row_length + _EXP_WORK) * round_up(n_members, LANES) * (n_classes - 1)
    run_blocks(predict, blocks(n_rows, max(_BLOCK_WORK // work, 1)), n_jobs)
    return None if failures else out

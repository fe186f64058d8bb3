"""Probabilities of linear members, in float64 and with members as lanes.

`coef` is (column, output, member), flat. The intercept is one more column, and a
spare vector ends the array, so that a load may run past the last member.
"""

from typing import Any

import numpy as np
from numba import types

from ..._simd.jit import by_types, inline, kernel
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    fma,
    iota,
    load,
    maximum,
    reduce_sum,
    splat,
    store,
    where,
)
from ..._simd.vector_math import exp64


def _dense_dot(X: Any, row: int, coef: np.ndarray, at: int, pitch: int) -> Vector:
    even = odd = splat(0.0, LANES)
    for j in range(X.shape[1] >> 1):
        even = fma(X[row, 2 * j], load(coef, at, LANES), even)
        odd = fma(X[row, 2 * j + 1], load(coef, at + pitch, LANES), odd)
        at += 2 * pitch
    if X.shape[1] & 1:
        even = fma(X[row, -1], load(coef, at, LANES), even)
    return even + odd


def _sparse_dot(X: Any, row: int, coef: np.ndarray, at: int, pitch: int) -> Vector:
    data, indices, indptr = X
    total = splat(0.0, LANES)
    for entry in range(indptr[row], indptr[row + 1]):
        total = fma(data[entry], load(coef, at + indices[entry] * pitch, LANES), total)
    return total


def _dot(X: Any, row: int, coef: np.ndarray, at: int, pitch: int) -> Vector: ...


@by_types(_dot)
def _choose_dot(X: Any, row: Any, coef: Any, at: Any, pitch: Any) -> Any:
    return _dense_dot if isinstance(X, types.Array) else _sparse_dot


@inline
def _to_probabilities(margins: np.ndarray) -> None:
    """Work in place on (class, lane). Two classes have one margin, in the first row."""
    if len(margins) == 2:
        margin = load(margins, 0, LANES)
        odds = exp64(-abs(margin))
        likely = 1.0 / (1.0 + odds)
        store(margins, 0, where(margin > 0, odds * likely, likely))
        store(margins, LANES, where(margin > 0, likely, odds * likely))
        return
    largest, total = splat(-np.inf, LANES), splat(0.0, LANES)
    for at in range(0, margins.size, LANES):
        largest = maximum(largest, load(margins, at, LANES))
    for at in range(0, margins.size, LANES):
        odds = exp64(load(margins, at, LANES) - largest)
        store(margins, at, odds)
        total += odds
    share = 1.0 / total
    for at in range(0, margins.size, LANES):
        store(margins, at, load(margins, at, LANES) * share)


@kernel
def predict(
    X: Any,
    coef: np.ndarray,
    n_members: int,
    scratch: np.ndarray,
    out: np.ndarray,
    first_row: int,
    n_rows: int,
) -> bool:
    """Add to `out`, which is (member, row, class), or (1, row, class) for the mean.

    `X` is an array or CSR's three, and its rows start at `first_row` of `out`.
    Tells whether every margin was finite.
    """
    n_classes = out.shape[2]
    n_outputs = 1 if n_classes == 2 else n_classes
    pitch = n_outputs * n_members
    intercepts = len(coef) - LANES - pitch
    for row in range(n_rows):
        for first in range(0, n_members, LANES):
            inside = iota(LANES) < n_members - first
            for k in range(n_outputs):
                at = k * n_members + first
                margin = _dot(X, row, coef, at, pitch) + load(
                    coef, intercepts + at, LANES
                )
                if bitmask(inside & ~(abs(margin) < np.inf)):
                    return False
                store(scratch, k * LANES, margin)
            _to_probabilities(scratch)
            if len(out) == 1:
                for k in range(n_classes):
                    lanes = where(inside, load(scratch, k * LANES, LANES), 0.0)
                    out[0, first_row + row, k] += reduce_sum(lanes)
            else:
                for m in range(min(LANES, n_members - first)):
                    for k in range(n_classes):
                        out[first + m, first_row + row, k] = scratch[k, m]
        for k in range(n_classes if len(out) == 1 else 0):
            out[0, first_row + row, k] /= n_members
    return True

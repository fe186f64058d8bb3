"""Exponential and logarithm on vectors. Numba's own are scalar calls."""

import math
from typing import Any

import numpy as np

from .jit import by_types, inline
from .vector import (
    Vector,
    VectorType,
    convert,
    fma,
    maximum,
    minimum,
    reinterpret,
    where,
)

_LOG_2 = float(np.log(2))
_LOG_2_HEAD = 355 / 512  # few bits, so its multiples are exact
_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits
_ROUNDER_64 = 1.5 * 2**52
_LOG_2_TAIL = -2.1219444005469058277e-4  # log(2) - _LOG_2_HEAD
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


@inline
def exp(x: Vector) -> Vector:
    """Return float32 e**x to a relative 3e-7, with x clipped to [-87, 87]."""
    x = minimum(87.0, maximum(-87.0, x))
    shifted = fma(x, 1 / _LOG_2, _ROUNDER)
    power = shifted - _ROUNDER
    r = fma(power, _LOG_2_HEAD - _LOG_2, fma(power, -_LOG_2_HEAD, x))
    # Taylor's series in pairs of terms, which shortens the chain of dependencies.
    square = r * r
    tail = fma(square, 1 / 720, fma(r, 1 / 120, 1 / 24))
    series = fma(square, fma(square, tail, fma(r, 1 / 6, 0.5)), r + 1.0)
    scale = (reinterpret(shifted, np.int32) + 127) << 23
    return series * reinterpret(scale, np.float32)


@inline
def exp64(x: Vector) -> Vector:
    """Return float64 e**x to a relative 1e-15, with x clipped to [-700, 700]."""
    x = minimum(700.0, maximum(-700.0, x))
    shifted = fma(x, 1 / _LOG_2, _ROUNDER_64)
    power = shifted - _ROUNDER_64
    r = fma(power, -_LOG_2_TAIL, fma(power, -_LOG_2_HEAD, x))
    series = fma(r, _TAYLOR[0], _TAYLOR[1])
    for term in _TAYLOR[2:]:
        series = fma(series, r, term)
    scale = (reinterpret(shifted, np.int64) + 1023) << 52
    return series * reinterpret(scale, np.float64)


@inline
def log(x: Vector) -> Vector:
    """Return the natural logarithm of positive, normal floats."""
    bits = reinterpret(x, np.int32)
    power = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = reinterpret(bits - (power << 23), np.float32)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = fma(square, fma(square, fma(square, 2 / 7, 2 / 5), 2 / 3), 2.0)
    return fma(convert(power, np.float32), _LOG_2, s * series)


@inline
def log1p(x: Vector) -> Vector:
    """Return log(1 + x) for x >= 0, keeping the digits of a tiny x."""
    return where(x < 1e-3, x * fma(x, -0.5, 1.0), log(1.0 + x))


# With these, one function serves vectors, scalars and CUDA.
@by_types(min)
def _min(a: Any, b: Any) -> Any:
    return (lambda a, b: minimum(a, b)) if isinstance(a, VectorType) else None


@by_types(max)
def _max(a: Any, b: Any) -> Any:
    return (lambda a, b: maximum(a, b)) if isinstance(a, VectorType) else None

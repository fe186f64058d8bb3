"""Arrays in the forms that kernels expect."""

import math
from typing import Any

import numpy as np

_CACHE_LINE = 64


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros that start on a cache line, so no vector load straddles two."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    n_bytes = size * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return a contiguous, read-only view or copy.

    Numba compiles once for writable arrays and again for memory maps. Passing
    every array from outside as read-only keeps that to one.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def float_type(array: np.ndarray) -> type:
    """Return the narrower of float32 and float64 that holds the array's values."""
    return np.float32 if np.can_cast(array.dtype, np.float32) else np.float64


def round_up(n: int, multiple: int) -> int:
    """Round up to a multiple."""
    return -(-n // multiple) * multiple


def blocks(n: int, size: int) -> list[slice]:
    """Cut range(n) into slices of at most `size`."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]

"""Counter-based random numbers, and hashes of a row's content."""

import numpy as np

from .jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits one to one, as SplitMix64 does. Takes a vector too."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_bits(key: np.uint64, counter: int) -> np.uint64:
    """Return draw number `counter` of a stream. A draw can key another stream."""
    return mix(np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN)


@inline
def to_unit(bits: np.uint64) -> float:
    """Map random bits to [0, 1)."""
    return float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


@inline
def to_index(bits: np.uint64, n: int) -> np.int64:
    """Map random bits to range(n), for n below 2**32."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))


@inline
def _hash_cell(value: float, column: int) -> np.uint64:
    """Hash a cell by value. Zero hashes to zero, so sparse and dense rows agree."""
    bits = np.float64(value).view(np.uint64) if value == value else np.uint64(1)
    salt = (np.uint64(column) + np.uint64(1)) * _GOLDEN
    return mix(bits ^ (bits >> np.uint64(32)) ^ salt) if value != 0 else np.uint64(0)


@kernel
def hash_rows(X: np.ndarray, hashes: np.ndarray) -> None:
    """Add the cells of a row-major table to each row's hash."""
    for row in range(X.shape[0]):
        total = hashes[row]
        for column in range(X.shape[1]):
            total += _hash_cell(X[row, column], column)
        hashes[row] = total


@kernel
def hash_column(values: np.ndarray, column: int, hashes: np.ndarray) -> None:
    """Add the cells of one column to each row's hash."""
    for row in range(len(values)):
        hashes[row] += _hash_cell(values[row], column)


@kernel
def hash_sparse_rows(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, hashes: np.ndarray
) -> None:
    """Add the cells of a CSR matrix to each row's hash."""
    for row in range(len(hashes)):
        for k in range(indptr[row], indptr[row + 1]):
            hashes[row] += _hash_cell(data[k], indices[k])

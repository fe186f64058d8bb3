"""Column statistics, and the scaled float32 copy that SGD reads."""

import numpy as np

from ..._simd.jit import kernel
from .layouts import RUN

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def add_moments(
    X: np.ndarray, weight: np.ndarray, origin: np.ndarray, sums: np.ndarray
) -> None:
    """Add up each column's weight of zeros, and its first two powers about `origin`."""
    zeros, first, second = sums[0], sums[1], sums[2]
    for row in range(len(X)):
        share = weight[row]
        if share == 0:
            continue
        for column in range(X.shape[1]):
            distance = X[row, column] - origin[column]
            zeros[column] += share if X[row, column] == 0 else 0.0
            first[column] += share * distance
            second[column] += share * distance * distance


@kernel
def add_sparse_moments(
    X: Csr, weight: np.ndarray, origin: np.ndarray, sums: np.ndarray
) -> None:
    """Do what `add_moments` does, for CSR. `sums` must start at zero."""
    (data, indices, indptr), total = X, 0.0
    for row in range(len(weight)):
        share = weight[row]
        total += share
        for entry in range(indptr[row], indptr[row + 1] if share else 0):
            column = np.uint64(indices[entry])
            if data[entry] != 0:
                distance = data[entry] - origin[column]
                sums[0, column] += share
                sums[1, column] += share * distance
                sums[2, column] += share * distance * distance
    for j in range(len(origin)):
        zeros = sums[0, j] = total - sums[0, j]
        sums[1, j] -= zeros * origin[j]
        sums[2, j] += zeros * origin[j] * origin[j]


@kernel
def scale_rows(
    X: np.ndarray,
    places: np.ndarray,
    center: np.ndarray,
    factor: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each scaled row to its place in `out`, unless that is negative."""
    for row in range(len(X)):
        if places[row] >= 0:
            scaled = out[places[row]]
            for column in range(X.shape[1]):
                scaled[column] = (X[row, column] - center[column]) * factor[column]


@kernel
def scale_sparse_rows(
    X: Csr,
    rows: np.ndarray,
    center: np.ndarray,
    factor: np.ndarray,
    centered: np.ndarray,
    slots: np.ndarray,
    out: Csr,
) -> None:
    """Copy scaled rows as CSR.

    Every row starts with all the `centered` columns. `slots` holds each column's
    place among those, or -1.
    """
    (data, indices, indptr), (values, columns, starts), end = X, out, 0
    for place in range(len(rows)):
        start = end
        for column in centered:
            values[end], columns[end] = -center[column] * factor[column], column
            end += 1
        for entry in range(indptr[rows[place]], indptr[rows[place] + 1]):
            j = np.uint64(indices[entry])
            value = (data[entry] - center[j]) * factor[j]
            if slots[j] >= 0:
                values[start + slots[j]] = value
            elif value != 0:
                values[end], columns[end] = value, j
                end += 1
        while end % RUN:
            # Different columns, so that their updates do not wait for each other.
            values[end], columns[end] = 0, min(end % RUN, len(center) - 1)
            end += 1
        starts[place + 1] = end

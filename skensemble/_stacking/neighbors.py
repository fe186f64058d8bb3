"""Nearest neighbours, under a distance that is learned from the target."""

import numpy as np
from scipy import linalg

from .._core.workers import checkpoint
from .._simd.arrays import aligned_zeros, blocks, read_only, round_up
from .kernels.neighbors import LANES, QUERIES, find_nearest

MAX_DIMENSIONS = 47
_ROWS_A_STEP, _STEPS = 400, 2
_BANDWIDTH, _RIDGE = 3.0, 0.03
_EVEN_SHARE = 0.2
"""What every direction keeps, beside a mean of about 1 that is earned."""


def learn_projection(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a matrix that stretches the directions along which the targets change.

    Each step fits a kernel regression to a few rows, and takes the root of its
    gradients' mean outer product as the next metric (a recursive feature machine).
    """
    projection = np.eye(X.shape[1])
    for step in range(_STEPS):
        start = min(step * _ROWS_A_STEP, max(len(X) - _ROWS_A_STEP, 0))
        rows = slice(start, start + _ROWS_A_STEP)
        products = _gradient_products(X[rows] @ projection, targets[rows])
        sizes, directions = np.linalg.eigh(projection @ products @ projection.T)
        sizes = sizes.clip(0) / (np.abs(sizes).mean() or 1)
        projection = directions * np.sqrt(np.sqrt(sizes) + _EVEN_SHARE)
    return projection[:, -MAX_DIMENSIONS:]


def _gradient_products(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    X = (X / (np.sqrt(2 * X.var(axis=0).sum()) or 1)).astype(np.float32)
    norms, diagonal = np.square(X).sum(axis=1), np.diag_indices(len(X))
    distances = np.sqrt(np.maximum(norms + norms[:, None] - 2 * X @ X.T, 0))
    kernel = np.exp(distances / -_BANDWIDTH)
    slopes = kernel / np.maximum(distances, 0.01)
    slopes[diagonal], kernel[diagonal] = 0, 1 + _RIDGE
    factor = linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    targets = (targets - targets.mean(axis=0)).astype(np.float32)
    products = np.zeros((X.shape[1], X.shape[1]))
    for duals in linalg.cho_solve(factor, targets, check_finite=False).T:
        if duals.any():
            checkpoint()
            gradients = slopes @ (duals[:, None] * X) - (slopes @ duals)[:, None] * X
            products += gradients.T @ gradients
    return products


def pack_references(points: np.ndarray) -> np.ndarray:
    """Lay points out so that a dot product with (query, 1) orders them by distance."""
    table = np.zeros((round_up(len(points), LANES), points.shape[1] + 1), np.float32)
    table[: len(points), :-1] = -2 * points
    table[: len(points), -1] = np.square(points).sum(axis=1)
    table[len(points) :, -1] = np.inf
    lanes = table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1)
    packed = aligned_zeros(lanes.shape, np.float32)
    packed[:] = lanes
    return packed


def nearest(
    references: np.ndarray, points: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's `k` nearest references in order, and their distances."""
    queries = np.ones((round_up(len(points), QUERIES), references.shape[1]), np.float32)
    queries[: len(points), :-1] = points
    gaps = np.full((len(queries), k), np.inf, np.float32)
    found = np.zeros(gaps.shape, np.int32)
    for part in blocks(len(queries), 512 * QUERIES):
        checkpoint()
        find_nearest(read_only(references), queries[part], gaps[part], found[part])
    norms = np.square(queries[:, :-1], dtype=np.float64).sum(axis=1, keepdims=True)
    return found[: len(points)], np.sqrt((gaps + norms).clip(0))[: len(points)]


def closeness(distances: np.ndarray, sharpness: float) -> np.ndarray:
    """Weigh neighbours by how much farther they are than the nearest."""
    return np.exp(
        -sharpness * (distances - distances[:, :1]) / (distances[:, -1:] + 1e-6)
    )

"""Turning votes into log-odds."""

import numpy as np

_MAX_STEPS = 30


def fit_scale(
    scores: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray,
    class_sizes: np.ndarray,
    optimism: float,
) -> float:
    """Return the factor on `scores`, (classes, rows), that minimizes log loss.

    As in Platt's method, a label of a class with n rows is trusted only to
    (n + 1) / (n + 2). Otherwise the factor would grow without end on separated rows.
    `optimism` is by how much a row's own class scores higher for being trained on.
    """
    scores = scores - scores.max(axis=0)
    if not (spread := -scores.mean(axis=0) @ weight):
        return 1.0
    own = scores[codes, np.arange(len(codes))]
    others = (scores.sum(axis=0) - own) / (len(scores) - 1)
    wanted = (
        own + (others - own) / (class_sizes[codes] + 2)
    ) @ weight - optimism * weight.sum()
    # The slope is concave near 0, so Newton's steps rise to its root from below.
    scale = least = 1e-3 * weight.sum() / spread
    for _ in range(_MAX_STEPS):
        shares = np.exp(scale * scores)
        shares /= shares.sum(axis=0)
        mean = (shares * scores).sum(axis=0)
        curvature = (shares * (scores - mean) ** 2).sum(axis=0) @ weight
        step = (wanted - mean @ weight) / curvature
        scale = max(scale + step, scale / 2, least)
        if abs(step) < 1e-2 * scale or scale == least:
            break
    return float(scale)

"""From scores, (..., outputs, rows), to values or to probabilities by row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

_SIGNS = np.array([-1.0, 1.0])


class Link(NamedTuple):
    """A function of the scores, and the name by which exports know it."""

    name: str
    apply: Callable[[np.ndarray], np.ndarray]


def both_logits(scores: np.ndarray) -> np.ndarray:
    """Turn the second class's log-odds into those of both: (..., rows, 2)."""
    return scores[..., 0, :, None] * _SIGNS


def by_row(scores: np.ndarray) -> np.ndarray:
    """Return a copy that is (..., rows) for one output, else (..., rows, outputs)."""
    if scores.shape[-2] == 1:
        return scores[..., 0, :].copy()
    return np.swapaxes(scores, -1, -2).copy()


def _softmax(scores: np.ndarray) -> np.ndarray:
    shares = scores - scores.max(axis=-2, keepdims=True)
    np.exp(shares, out=shares)
    shares *= 1 / shares.sum(axis=-2, keepdims=True)
    return np.swapaxes(shares, -1, -2)


IDENTITY = Link("identity", by_row)
SIGMOID = Link("sigmoid", lambda scores: expit(both_logits(scores)))
SOFTMAX = Link("softmax", _softmax)
EACH_SIGMOID = Link("each_sigmoid", lambda scores: expit(by_row(scores)))
EXPONENTIAL = Link("exponential", lambda scores: np.exp(scores[..., 0, :]))
LINKS = {
    link.name: link for link in (IDENTITY, SIGMOID, EACH_SIGMOID, SOFTMAX, EXPONENTIAL)
}

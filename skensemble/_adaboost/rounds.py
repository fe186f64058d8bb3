"""What both algorithms share around their rounds: room for them, and their result."""

from typing import NamedTuple

import numpy as np

from .._simd.arrays import aligned_zeros, read_only
from .._tree.forest import empty_forest
from .._tree.kernels.binning import N_BINS
from .._tree.kernels.nodes import MAX_SET_WORDS, Forest
from .kernels.stumps import Latest, Rounds

WORK_PER_CALL = 2**28
"""The cells that a kernel sums before Python can see Ctrl-C."""
CELLS_PER_THREAD = 2**18
CALIBRATION_ROWS = 4096


class Stumps(NamedTuple):
    """The stumps, and what is known of each."""

    forest: Forest
    errors: np.ndarray
    weights: np.ndarray
    credits: np.ndarray
    """What a stump adds to its feature's importance."""
    bounds: np.ndarray
    """On the weighted training error, with the stumps so far."""


def empty_rounds(
    n_rounds: int, n_outputs: int, learning_rate: float, n_rows: float
) -> Rounds:
    """Allocate room for the stumps."""
    n_words, n_values = n_rounds * MAX_SET_WORDS, 2 * n_outputs * n_rounds
    return Rounds(
        learning_rate=float(learning_rate),
        n_rows=float(n_rows),
        latest=Latest.new(),
        sides=aligned_zeros(N_BINS, np.uint8),
        forest=empty_forest(n_rounds, 3 * n_rounds, n_words, n_values),
        errors=np.zeros(n_rounds),
        weights=np.zeros(n_rounds),
    )


def as_outputs(by_class: np.ndarray) -> np.ndarray:
    """Turn the classes' scores into outputs: for two classes, their difference."""
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class


def rescale(forest: Forest, scale: float, shift: np.ndarray) -> Forest:
    """Multiply all votes by `scale`, and add each class's shift to the first stump."""
    shift = as_outputs(shift)
    values = (forest.values * scale).reshape(-1, len(shift))
    values[:2] += shift
    return forest._replace(values=read_only(values.ravel()))

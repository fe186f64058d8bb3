"""An additive model as plain trees: one staircase for each column."""

import numpy as np

from .._tree.forest import empty_forest, first_trees
from .._tree.kernels.binning import N_BINS, Binned
from .._tree.kernels.nodes import MAX_SET_WORDS, Forest
from .kernels.staircases import Ladders, Steps, write_staircases

_LEAST_STEPS = 6  # fewer would flatten many small effects that add up


def make_staircases(
    effects: np.ndarray,
    weights: np.ndarray,
    data: Binned,
    height: float,
    output: int,
    rng: np.random.Generator,
) -> Forest:
    """Round `effects`, (column, bin, output), to steps of at most about a `height`.

    `weights` is by column and bin. Steps begin at random, so that the mean of several
    seeds' staircases is smoother than each. `output` is the leaves' rule.
    """
    columns, has_rows = np.c_[: len(effects)], weights > 0
    keys = np.where(np.c_[data.categorical], effects[..., 0], range(weights.shape[1]))
    bins = np.argsort(np.where(has_rows, keys, np.inf), axis=1, kind="stable")
    effects, weights = effects[columns, bins], weights[columns, bins]

    rises = np.linalg.norm(np.diff(effects, axis=1, prepend=effects[:, :1]), axis=2)
    climbed = np.cumsum(rises * (weights > 0), axis=1)
    heights = np.clip(climbed[:, -1:] / _LEAST_STEPS, 1e-300, max(height, 1e-300))
    marks = np.floor(climbed / heights + rng.random(heights.shape))
    firsts = np.flatnonzero(np.diff(marks, axis=1, prepend=-1))
    step_columns, first_rungs = np.divmod(firsts, weights.shape[1])
    step_weights = np.add.reduceat(weights.ravel(), firsts)
    weighted = (effects * weights[..., None]).reshape(weights.size, -1)
    values = np.add.reduceat(weighted, firsts) / np.c_[step_weights]

    # A value that training never saw missing counts as the median.
    totals = np.cumsum(weights, axis=1)
    medians = np.argmax(2 * totals >= totals[:, -1:], axis=1)
    missing = np.where(has_rows[:, 0], np.argmin(bins, axis=1), medians)
    ladders = Ladders(bins, data.n_bins, data.categorical, missing)
    steps = Steps(
        step_columns.searchsorted(np.arange(len(columns) + 1)),
        first_rungs,
        np.append(0, np.cumsum(step_weights)),
        has_rows.sum(axis=1),
    )
    forest = empty_forest(len(columns), 2 * len(firsts), len(firsts) * MAX_SET_WORDS, 0)
    forest = forest._replace(values=values.ravel())
    spans, sides = np.empty((2 * N_BINS, 2), np.int64), np.empty(N_BINS, np.uint8)
    write_staircases(ladders, steps, output, forest, spans, sides)
    return first_trees(forest, len(columns))

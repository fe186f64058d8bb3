"""What both kinds of AdaBoost share: the size of a step, and writing a stump.

A round multiplies each weight by a factor that depends only on its class and side.
So weights are stored without a running scale that takes the larger side's factors,
and only the rows of the smaller side are touched, in weights and in histograms.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, record
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    RULE,
    Forest,
    numeric_rule,
    write_level_set,
    write_sides,
)

PROGRESS = record("round stop finished job column", "learning_rate n_rows drift")
"""`job` is 0 between calls, while the last stump's reweighting is still to do."""

MAX_DRIFT = 10.0
"""Rounding errors in the histograms may grow by e to this power before a rebuild."""

_NEGLIGIBLE = 1e-10


class Rounds(NamedTuple):
    """The stumps so far, with their weighted errors and their weights."""

    progress: np.ndarray
    forest: Forest
    errors: np.ndarray
    weights: np.ndarray
    sides: np.ndarray


@inline
def take_step(rounds: Rounds, error: float) -> tuple[float, float, float]:
    """Return a stump's weight, or 0 to drop it, and the factors for right and wrong."""
    progress = rounds.progress[0]
    rounds.errors[progress.round] = error if error > _NEGLIGIBLE else 0.0
    progress.finished = not _NEGLIGIBLE < error < 0.5 - _NEGLIGIBLE
    if progress.finished:
        # Only a first stump can be perfect; later, weights have just run apart.
        if error > _NEGLIGIBLE or progress.round:
            return 0.0, 1.0, 1.0
        weight = np.log(2 * progress.n_rows + 1)  # as if wrong on half a row
    else:
        weight = progress.learning_rate * np.log((1 - error) / error)
    rounds.weights[progress.round] = weight
    progress.drift += weight
    wrong = 1 / (error + (1 - error) * np.exp(-weight))
    return weight, wrong * np.exp(-weight), wrong


@helper
def settle_sides(
    column: int, categorical: bool, mass: np.ndarray, sides: np.ndarray
) -> tuple[int, float, float]:
    """Send the bins that no row has to the larger side. `mass` is by bin.

    Return the numeric rule that `sides` amounts to, and each side's mass.
    """
    left = right = 0.0
    threshold = 0
    for bin in range(len(mass)):
        left, right = (
            left + mass[bin] * (1 - sides[bin]),
            right + mass[bin] * sides[bin],
        )
        threshold = threshold if sides[bin] else bin
    for bin in range(len(mass) if categorical else 1):
        if mass[bin] == 0:
            sides[bin] = right >= left
    threshold = 255 if threshold == len(mass) - 1 else threshold
    if threshold == 0 and sides[0] and not categorical:
        # No rule sends everything right, so such a stump is mirrored.
        threshold, sides[0], left, right = 255, 0, right, left
    rule = numeric_rule(column, threshold, np.int64(sides[0]))
    if not categorical:
        write_sides(rule, sides)
    return rule, left, right


@helper
def write_stump(
    rounds: Rounds, data: Any, rule: int, masses: tuple[float, float], n_outputs: int
) -> int:
    """Add the stump of `rounds.sides`. Return where its leaves' values go."""
    progress, forest = rounds.progress[0], rounds.forest
    starts, ends = forest.starts[progress.round], forest.starts[progress.round + 1]
    ends[0], ends[1], ends[2] = starts[0] + 3, starts[1], starts[2] + 2 * n_outputs
    column = progress.column
    if data.categorical[column]:
        rule, n_bins = ~0, data.n_bins[column]
        ends[1] = write_level_set(
            column, n_bins, rounds.sides, forest.level_sets, starts[1]
        )
    nodes, weights = forest.nodes[starts[0] :], forest.weights[starts[0] :]
    nodes[0, RULE], nodes[0, CHILD], weights[0] = rule, 1, progress.n_rows
    for side in range(2):
        nodes[1 + side, RULE] = ALL_OUTPUTS if n_outputs > 1 else 0
        nodes[1 + side, CHILD] = ~(side * n_outputs)
        weights[1 + side] = progress.n_rows * masses[side] / (masses[0] + masses[1])
    progress.round += 1
    return starts[2]

"""What both kinds of AdaBoost share: the size of a step, and writing a stump.

A round multiplies each weight by a factor that depends only on its class and side.
So weights are stored without a running scale that takes the larger side's factors,
and only the rows of the smaller side are touched, in weights and in histograms.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    SETS,
    VALUES,
    Forest,
    numeric_rule,
    write_sides,
    write_split,
)

MAX_DRIFT = 10.0
"""Rounding errors in the histograms may grow by e to this power before a rebuild."""

_NEGLIGIBLE = 1e-10


class Latest(Record):
    """The newest stump, and how far boosting has come."""

    round: int
    finished: int
    column: int
    rule: int
    left_mass: float
    right_mass: float
    drift: float
    level_noise: float
    """What one level gains by chance, as a share of the impurity."""


class Rounds(NamedTuple):
    """The stumps so far, with their weighted errors and their weights."""

    learning_rate: float
    n_rows: float
    latest: Latest
    sides: np.ndarray
    """1 for each bin that the newest stump sends right."""
    forest: Forest
    errors: np.ndarray
    weights: np.ndarray


@inline
def take_step(rounds: Rounds, error: float) -> tuple[float, float, float]:
    """Return a stump's weight, or 0 to drop it, and the factors for right and wrong."""
    latest = rounds.latest
    rounds.errors[latest.round] = error if error > _NEGLIGIBLE else 0.0
    latest.finished = not _NEGLIGIBLE < error < 0.5 - _NEGLIGIBLE
    if latest.finished:
        # Only a first stump can be perfect; later, weights have just run apart.
        if error > _NEGLIGIBLE or latest.round:
            return 0.0, 1.0, 1.0
        weight = np.log(2 * rounds.n_rows + 1)  # as if wrong on half a row
    else:
        weight = rounds.learning_rate * np.log((1 - error) / error)
    rounds.weights[latest.round] = weight
    latest.drift += weight
    wrong = 1 / (error + (1 - error) * np.exp(-weight))
    return weight, wrong * np.exp(-weight), wrong


@inline
def sum_sides(by_bin: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """Total the bins on the left, and those on the right."""
    left = right = 0.0
    for bin in range(len(by_bin)):
        left += by_bin[bin] * (1 - sides[bin])
        right += by_bin[bin] * sides[bin]
    return max(left, 0.0), max(right, 0.0)


@helper
def choose_stump(rounds: Rounds, data: Binned, column: int, mass: np.ndarray) -> None:
    """Make `rounds.sides` the newest stump. `mass` is each bin's first weight.

    Bins that no row has go to the heavier side.
    """
    latest, sides, categorical = rounds.latest, rounds.sides, data.categorical[column]
    (left, right), threshold = sum_sides(mass, sides), 0
    for bin in range(len(mass)):
        threshold = threshold if sides[bin] else bin
        if mass[bin] == 0 and (categorical or bin == 0):
            sides[bin] = right >= left
    threshold = 255 if threshold == len(mass) - 1 else threshold
    latest.column, latest.rule = column, -1
    if not categorical:
        if threshold == 0 and sides[0]:  # no rule sends everything right: mirror it
            threshold, sides[0], left, right = 255, 0, right, left
        latest.rule = numeric_rule(column, threshold, np.int64(sides[0]))
        write_sides(latest.rule, sides)
    latest.left_mass, latest.right_mass = left, right


@helper
def write_stump(rounds: Rounds, data: Binned, n_outputs: int) -> int:
    """Add the newest stump to the forest. Return where its leaves' values go."""
    latest, forest = rounds.latest, rounds.forest
    starts, ends = forest.starts[latest.round], forest.starts[latest.round + 1]
    nodes, weights = forest.nodes[starts[NODES] :], forest.weights[starts[NODES] :]
    n_bins, sides, ends[SETS] = data.n_bins[latest.column], rounds.sides, starts[SETS]
    rule = write_split(forest, latest.round, latest.rule, latest.column, n_bins, sides)
    nodes[0, RULE], nodes[0, CHILD], weights[0] = rule, 1, rounds.n_rows
    masses = latest.left_mass, latest.right_mass
    for side, mass in enumerate(masses):
        nodes[1 + side, RULE] = ALL_OUTPUTS if n_outputs > 1 else 0
        nodes[1 + side, CHILD] = ~(side * n_outputs)
        weights[1 + side] = rounds.n_rows * mass / (masses[0] + masses[1])
    ends[NODES], ends[VALUES] = starts[NODES] + 3, starts[VALUES] + 2 * n_outputs
    latest.round += 1
    return starts[VALUES]

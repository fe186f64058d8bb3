"""What the kernels of real AdaBoost share: their memory, and how a cut is rated.

A row's weight for a class is the probability that the stumps so far misplace: 1 − p
for its own class, and p for any other. Its *residual* is that weight with a sign, plus
for its own class. On one side of a cut, let W₊ and W₋ total the weights of each sign.
The kernels hold their difference, the *edge*, and their sum, the *weight*.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import Record, inline
from ..._simd.vector import LANES, Vector
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.tails import Tails
from .stumps import Rounds

BLOCK = 1024
"""Rows whose sums are taken together, so that threads do not change their order."""
SLOTS = LANES - 1
"""The room in the shortlist, whose cuts are lanes."""
ALL_ROWS = SLOTS
"""The last lane is a cut that has every row on its right."""
WEIGHT, EDGE = 0, 1


class Proposal(Record):
    """A column's best cut. A rule for categories applies to the levels' ranks."""

    rule: int
    gain: float
    """Less the penalty."""
    penalty: float


class Shortlist(Record):
    """Which of the listed cuts can still be used."""

    unused: int
    """One bit a slot."""
    latest: int
    """The slot of the newest stump."""
    age: int
    first_gain: float
    noise: float
    """A gain that noise could have as well. It halves a stump's votes."""


class Outcome(Record):
    """What a round achieved. All is in rows."""

    gain: float
    fall: float
    """Of the log loss, to first order."""
    weight: float
    """The total that the next round starts from."""


class Histograms(NamedTuple):
    """One thread's buffers for searching a group of dense columns."""

    groups: np.ndarray
    """They mix kinds: `categorical` counts the last lanes, which hold categories."""
    rows: np.ndarray
    stats: np.ndarray
    cells: np.ndarray
    """(output, bin and lane and channel), in fixed point."""
    units: np.ndarray
    """Each output's weight of one fixed-point unit."""
    keys: np.ndarray
    moved: np.ndarray


class Tips(NamedTuple):
    """One thread's buffers for searching columns that are mostly zeros."""

    tails: Tails
    starts: np.ndarray
    """Where each tail's entries start."""
    first_tails: np.ndarray
    """Each column's first tail."""
    bounds: np.ndarray
    """Each shard's first column."""
    # By bin of the tail at hand
    keys: np.ndarray
    weights: np.ndarray
    edges: np.ndarray
    gains: np.ndarray


class RealState(NamedTuple):
    """Arrays by row are padded to whole tiles, with rows of no mass."""

    data: Binned
    rounds: Rounds
    outcomes: np.ndarray
    flags: np.ndarray
    smoothing: float
    """The weight that is added to every W₊ + W₋."""
    level_cost: float
    """What each level takes off the gain of a column that looks like noise."""
    rounds_a_search: int
    """The most that a shortlist serves. It has twice as many cuts."""
    # By row
    n_rows: int
    codes: np.ndarray
    masses: np.ndarray
    """The sample weights, in rows."""
    scores: np.ndarray
    """(output, row)."""
    residuals: np.ndarray
    """(output, row), times the mass."""
    # By column
    proposals: np.ndarray
    ranks: np.ndarray
    """(column, bin): where each level came in the latest search."""
    bin_starts: np.ndarray
    bin_masses: np.ndarray
    """Filled when a column is first listed. Until then, its first bin has -1."""
    # By slot
    shortlist: Shortlist
    columns: np.ndarray
    sides: np.ndarray
    """(slot, row): 1 on the right."""
    block_sums: np.ndarray
    """(block, output, weight or edge, slot), of the rows on the right."""
    sums: np.ndarray
    """Their total over the blocks."""
    votes: np.ndarray
    """(left or right, output), of the newest stump."""
    # This thread's own
    histograms: Histograms | Any
    tips: Tips | Any
    """Only one of the two is not None."""


@inline
def gain_of(
    weight: Vector, edge: Vector, all_weight: Vector, all_edge: Vector, smoothing: float
) -> Vector:
    """Return edge² / (weight + smoothing) of one side, plus that of the other."""
    own, other = weight + smoothing, abs(all_weight - weight) + smoothing
    other_edge = all_edge - edge
    return (edge * edge * other + other_edge * other_edge * own) / (own * other)

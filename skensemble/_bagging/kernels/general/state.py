"""What one thread holds to grow a tree by any criterion, under any constraint.

The search lists *cuts*. Each parts the first rows in some order, its *tip*, from the
*rest* of the node. A set of rows is summed in float64 *channels*: its weight, its size,
and then one sum for each class or target.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._simd.jit import Record
from ...._simd.vector import LANES
from ...._tree.kernels.binning import N_BINS, Binned
from ...._tree.kernels.nodes import Forest
from ..state import Bag, Limits
from ..targets import Targets

SQUARES, ENTROPY, POISSON, MEDIANS = range(4)
WEIGHT, SIZE, SUMS = range(3)
AT_ONCE = 4
"""Channels that are added at once."""

BATCH = 64
"""So many listed cuts are worth rating."""
MAX_CUTS = BATCH + N_BINS + LANES


class Rules(NamedTuple):
    """What the plain grower does not know."""

    criterion: int
    max_leaves: int
    """0 for no limit."""
    min_weight: float
    """Of a leaf, as a share of the root's."""
    signs: np.ndarray
    """Each column's monotonic constraint. Empty if there is none."""


class Bud(Record):
    """A node that is neither split nor a leaf yet."""

    node: int
    start: int
    stop: int
    depth: int
    priority: float
    lower: float
    upper: float
    """The bounds that monotonic constraints put on its values."""
    # Its search
    n_tried: int
    n_entries: int
    is_searched: bool
    # Its best cut
    gain: float
    """-1 if there is none."""
    key: np.int32
    next_key: np.int32
    rule: np.int32
    tip_weight: float
    sign: float
    """1 if the left child must stay below `middle` and the right above; or -1, or 0."""
    middle: float


class Survey(Record):
    """What is known of the node that is being searched."""

    n_channels: int
    stride: int
    """The channels, rounded up to a multiple of `AT_ONCE`."""
    origin: float
    """What was taken off the first target."""
    pivot: int
    """The channel whose mean sorts levels."""
    chance_gain: float
    """What a cut of pure noise gains."""
    salt: np.int32
    n_cuts: int


class Cuts(NamedTuple):
    """The cuts that wait to be rated."""

    tips: np.ndarray
    """(channel, cut)"""
    keys: np.ndarray
    next_keys: np.ndarray
    """Of the tip's last row and of the next. They start as the keys of `tails` do."""


class GeneralGrower(NamedTuple):
    """A tree and its buffers. Kernels call it `g`."""

    data: Binned
    sparse: Any
    """A `SparseGrower` that shares the bag, or None for a dense table."""
    medians: Any
    """`Medians` for absolute error, else None."""
    targets: Targets
    values: np.ndarray
    """(row, channel − SUMS). Empty for three or more classes."""
    factors: np.ndarray
    """By how much each of those counts."""
    limits: Limits
    rules: Rules
    sizes: np.ndarray
    tree: Forest
    gains: np.ndarray
    bag: Bag
    """The second copy is room for a split."""
    places: np.ndarray
    """Where each row is in the bag."""
    goes_right: np.ndarray
    """For each row, its side of its bud's best cut."""
    buds: np.ndarray
    """A heap by priority, and a spare one."""
    # For the node that is being searched
    survey: Survey
    cells: np.ndarray
    """(the node's row, channel); for classes, the weight and the size alone."""
    channels: np.ndarray
    """For classes, the channel of each of the node's rows."""
    totals: np.ndarray
    spreads: np.ndarray
    tip: np.ndarray
    cuts: Cuts
    # For a dense table
    columns: np.ndarray
    """A permutation, whose head is the columns that the node has tried."""
    varies: np.ndarray
    histogram: np.ndarray
    """(bin, channel), flat. All zeros between columns, as `seen` is."""
    seen: np.ndarray
    orders: np.ndarray
    """The bins that hold rows, rising, and then in another order."""
    means: np.ndarray
    sides: np.ndarray

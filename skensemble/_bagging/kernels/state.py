"""What one thread holds to grow bagged trees."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import Record
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.nodes import Forest
from ..._tree.kernels.split import SplitScratch
from .pairs import Pairs
from .targets import Targets


class Bag(NamedTuple):
    """Rows, padded to whole vectors. Those of a class lie side by side, and stay so."""

    rows: np.ndarray
    weight: np.ndarray
    target: np.ndarray
    """With several targets, a number that is equal where they all are."""


class Limits(NamedTuple):
    """What stops and steers growth."""

    max_depth: int
    min_rows: int
    min_split: int
    """The fewest rows in a node that is split."""
    min_decrease: float
    """The least gain of a split, for each unit of the root's weight."""
    n_candidates: int
    n_classes: int
    """0 for regression, several labels, or the second class's share."""


class Pending(Record):
    """A node that is still to be split, and where its rows lie in the bag."""

    node: int
    start: int
    stop: int
    depth: int


class Grower(NamedTuple):
    """A tree and its buffers. Kernels call it `g`."""

    data: Binned
    targets: Targets
    limits: Limits
    sizes: np.ndarray
    """How many rows each row counts as. Empty if nodes may be any size."""
    first_categorical: int
    bag: Bag
    """Each array has two copies: a split fills the other."""
    pending: np.ndarray
    tree: Forest
    gains: np.ndarray
    """Each column's decrease in impurity."""
    columns: np.ndarray
    """A padded permutation of the columns, whose head is a node's candidates."""
    marks: np.ndarray
    stats: np.ndarray
    planes: np.ndarray
    """For each of a node's rows, the histogram of its class."""
    cells: np.ndarray
    gathered: Pairs
    ranks: np.ndarray
    counting: np.ndarray
    sides: np.ndarray
    scratch: SplitScratch

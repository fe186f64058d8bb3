"""The state of one booster, which all its threads share.

Rows are cut into shards, one for each thread. Integer sums and fixed blocks make
every result the same for any number of shards.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import Record, inline
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.bundles import Bundles
from ..._tree.kernels.nodes import Forest
from ..._tree.kernels.predict import WalkScratch
from ..._tree.kernels.sparse_histogram import RareCells
from ..._tree.kernels.split import SplitScratch
from .derivatives import Leaves, Rows
from .interactions import Interactions
from .strips import SparseState

SUM_BLOCK = 256
"""Float sums are taken over blocks of this many rows, and then in order."""

START, STOP = 0, 1
NOT_ASKED, ASKED, ANSWERED = range(3)


class Recipe(NamedTuple):
    """The settings that all seeds share. Weights are in rows."""

    max_rounds: int
    patience: int
    patience_growth: float
    """The rounds that patience gains with each round of progress."""
    by_score: bool
    """Whether `course.held_score` decides when to stop, in place of the loss."""
    asks: bool
    """Whether Python must be asked before each round."""
    learning_rate: float
    rate_growth: float
    max_depth: int
    max_leaves: int
    best_first: bool
    min_rows: int
    l2: float
    subsample: float
    n_candidates: int
    focus: float
    """A column is a candidate also with this chance, times its share of the gains."""
    n_groups: int
    """How many groups of columns each tree draws."""
    n_trees: int
    """A round's trees: one for each output, or one for all."""
    constrained: bool
    noise: float
    n_cuts: int
    min_hessian: float
    max_dispersion: float
    floor: float
    is_newton: bool
    is_random: bool


class Branch(Record):
    """A node of the growing tree: its sums, its histograms' slot, its random key."""

    gradient: int
    hessian: int
    rows: int
    depth: int
    parent: int
    slot: int
    key: int
    lower: float
    upper: float


class Growth(Record):
    """The tree that is being grown."""

    output: int
    n_nodes: int
    n_open: int
    n_free: int
    parent: int
    smaller: int
    """The child of `parent` whose histograms are built from its rows."""
    larger: int
    """The child that gets them by subtraction. At the root, both are 0."""
    by_rows: int
    in_bundles: int
    n_searchers: int
    n_columns: int
    """In the groups that the tree has drawn."""
    n_allowed: int
    """Of those, or of a sparse table's columns."""
    gradient_scale: float
    hessian_scale: float
    chance_gain: float
    total_gain: float
    """Of `column_gains`, over the trees so far."""
    """What a split of pure noise gains."""


class Course(Record):
    """How far the booster has come."""

    round: int
    best_round: int
    finished: int
    refits: int
    """Whether the trees are already in `forest`, and only get new leaf values."""
    n_trees: int
    work: int
    question: int
    held_score: float
    left_out: float
    """The validation loss that the sums omit."""
    best_loss: float
    first_loss: float


class BoosterState(NamedTuple):
    """Everything. Kernels call it `b`."""

    recipe: Recipe
    seed: int
    width: int
    """Of a histogram's cell."""
    derive: int
    fit_leaves: int
    """The entry points of the loss's kernels."""
    course: Course
    data: Binned
    groups: np.ndarray
    group_gains: np.ndarray
    column_gains: np.ndarray
    """What each has gained so far, beyond chance."""
    head_starts: np.ndarray
    """What each column's best cut gets on top, in chance gains."""
    rare: RareCells
    bundles: Bundles
    sparse: SparseState | Any
    """For a table that is mostly zeros, which has no groups; else None."""
    signs: np.ndarray
    interactions: Interactions
    rows: Rows
    rows_per_weight: np.ndarray
    block_sums: np.ndarray
    directions: np.ndarray
    """(tree, output): the mixes that trees for all outputs split on. Else empty."""
    # The tree that is being grown
    tree: Growth
    branches: np.ndarray
    cuts: np.ndarray
    leaves: Leaves
    stats: np.ndarray
    histograms: np.ndarray
    """One for each shard but the first, then one for each open leaf."""
    drawn: np.ndarray
    """The groups that the tree may split on."""
    path: np.ndarray
    allowed: np.ndarray
    """1 for each column that the interaction constraints leave to the new nodes."""
    candidates: np.ndarray
    """(smaller or larger, group): the lanes that a new node may split on."""
    open_leaves: np.ndarray
    free_slots: np.ndarray
    order: np.ndarray
    """Two copies of the rows in the tree; a split moves them to the other."""
    # By shard
    flags: np.ndarray
    bounds: np.ndarray
    ranges: np.ndarray
    """(shard, node, START or STOP) in `order`."""
    roots: np.ndarray
    found: np.ndarray
    """The best cut in a shard's groups, for the smaller and the larger node."""
    leaf_sums: np.ndarray
    output_sums: np.ndarray
    lanes: np.ndarray
    joints: np.ndarray
    # This thread's own
    search_scratch: SplitScratch
    walk_scratch: WalkScratch
    # What one batch of rounds gives
    forest: Forest
    gains: np.ndarray
    losses: np.ndarray


@inline
def scaled_l2(b: BoosterState) -> float:
    """Return the penalty in the histogram's units, small enough for float32."""
    return min(b.recipe.l2 * b.tree.hessian_scale, 2.0**55)


@inline
def count_rows(b: BoosterState, node: int) -> int:
    """Count a node's distinct rows."""
    n_rows = 0
    for shard in range(len(b.ranges)):
        n_rows += b.ranges[shard, node, STOP] - b.ranges[shard, node, START]
    return n_rows


@inline
def can_split(b: BoosterState, branch: Branch) -> bool:
    """Tell whether the limits allow a branch to be split."""
    return branch.depth < b.recipe.max_depth and branch.rows >= 2 * b.recipe.min_rows

"""The state of one booster, which all its threads share.

Rows are cut into shards, one for each thread. Integer sums and fixed blocks make
every result the same for any number of shards.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import inline, record
from ..._tree.kernels.nodes import Forest
from ..._tree.kernels.sparse_histogram import RareCells
from ..._tree.kernels.split import NOISE_STARTS, Node
from .derivatives import Rows

SUM_BLOCK = 256
"""Float sums are taken over blocks of this many rows, and then in order."""

_LEVEL_SMOOTHING = 10.0  # rows

START, EVALUATE, QUANTIZE, FILL, SEARCH, PARTITION, SUM_LEAVES, UPDATE = range(8)


SETTINGS = record(
    "loss width counts_hessian max_depth max_leaves best_first min_rows n_candidates"
    " constrained seed patience n_cuts",
    "learning_rate rate_growth l2 min_hessian subsample noise floor",
)
BRANCH = record("gradient hessian rows depth slot key", "lower upper")
"""A node of the growing tree, with the slot of its histograms."""
JOB = record(
    "kind shared output key parent built other n_private by_groups",
    "gradient_scale hessian_scale variance",
)
"""What the threads do next. `built` gets a histogram from its rows, and its sibling
`other` by subtraction."""
PROGRESS = record(
    "round best_round finished n_trees n_nodes n_set_words n_open n_free work",
    "best_loss first_loss",
)


class Shards(NamedTuple):
    """What each thread works on and with."""

    bounds: np.ndarray
    order: np.ndarray
    """Two copies of the rows in the tree; a split moves them to the other."""
    ranges: np.ndarray
    """(shard, node, start or stop) in `order`."""
    leaf_sums: np.ndarray
    totals: np.ndarray
    """The gradient, hessian and count of the root's rows."""
    cuts: np.ndarray
    """The best in its groups, for each new node."""
    cells: np.ndarray
    lanes: np.ndarray


class Growth(NamedTuple):
    """The tree that is being grown."""

    groups: np.ndarray
    rare: RareCells
    signs: np.ndarray
    stats: np.ndarray
    histograms: np.ndarray
    """One for each further shard, then one for each open leaf."""
    branches: np.ndarray
    cuts: np.ndarray
    candidates: np.ndarray
    """(new node, group): the lanes that the node may split on."""
    open_leaves: np.ndarray
    free_slots: np.ndarray
    values: np.ndarray


class Output(NamedTuple):
    """The trees of one batch of rounds, with their nodes' gains and the losses."""

    forest: Forest
    gains: np.ndarray
    losses: np.ndarray


class BoosterState(NamedTuple):
    """Everything. `settings`, `job` and `progress` are arrays of one record."""

    settings: np.ndarray
    job: np.ndarray
    progress: np.ndarray
    rows: Rows
    block_sums: np.ndarray
    shards: Shards
    growth: Growth


@inline
def scaled_l2(settings: Any, job: Any) -> float:
    """Return the penalty in the histogram's units."""
    return min(settings.l2 * job.hessian_scale, 2.0**55)  # so that products fit float32


@inline
def chance_gain(settings: Any, job: Any, branch: Any) -> float:
    """Return what a split of pure noise gains, on the scale of the search."""
    if settings.constrained:
        return job.variance
    return job.variance * (branch.hessian + 2 * scaled_l2(settings, job))


@inline
def search_node(settings: Any, job: Any, branch: Any, key: int, n_bins: int) -> Node:
    """Put a branch and the limits in the histogram's units."""
    l2 = scaled_l2(settings, job)
    noise = settings.noise * chance_gain(settings, job, branch)
    step = max(n_bins // settings.n_cuts, 1)
    min_hessian = int(min(settings.min_hessian * job.hessian_scale, 2**30))
    return Node(
        gradient=branch.gradient,
        hessian=branch.hessian,
        rows=branch.rows,
        width=settings.width,
        min_rows=settings.min_rows,
        min_hessian=min_hessian,
        l2=l2,
        smoothing=_LEVEL_SMOOTHING * job.hessian_scale,
        n_classes=0,
        pivot=0,
        constrained=settings.constrained > 0,
        lower=branch.lower,
        upper=branch.upper,
        noise=noise,
        noise_start=key % NOISE_STARTS,
        first_cut=(key >> 12 & 0xFFFF) % step,
        cut_step=step,
    )


@inline
def can_split(settings: Any, branch: Any) -> bool:
    """Tell whether the limits allow a branch to be split."""
    return branch.depth < settings.max_depth and branch.rows >= 2 * settings.min_rows

"""Growing one deep tree on a table that is mostly zeros.

Most splits there peel a few rows off very many, so a split touches those few alone.
The larger child keeps its parent's rows in place, and gets its sums by subtraction.
"""

import numpy as np

from ..._simd.hashing import random_bits
from ..._simd.jit import helper, inline, kernel
from ..._simd.pointers import by_reference
from ..._tree.kernels.nodes import CHILD, NODES, RULE
from ..._tree.kernels.tails import UPPER, column_of_key, rule_for_tip
from .grower import summarize, write_leaf
from .sparse_search import SparseGrower, Tally, search, size_of
from .state import Bag

_WORK_PER_CALL = 2**26
_PRECISION_LOST = 2.0**-10


@helper
def _count(g: SparseGrower, level: int, start: int, stop: int, sign: int) -> None:
    """Add (1) or subtract (-1) some of the bag's rows in a pending node's sums."""
    own, totals = g.pending[level], g.class_totals[level]
    for place in range(start, stop):
        row, target = np.int64(g.bag.rows[0, place]), g.bag.target[0, place]
        weight = sign * np.float64(g.bag.weight[0, place])
        deviation = target - own.center
        own.size += sign * size_of(g, place)
        own.n_entries += sign * (g.row_starts[row + 1] - g.row_starts[row])
        own.weight += weight
        own.first += weight * deviation
        own.second += weight * deviation * deviation
        if len(totals):
            totals[int(target)] += weight
        for k in range(g.targets.n):
            g.target_totals[level, k] += weight * g.targets.values[row, k]


@inline
def _spread(own: Tally) -> float:
    return own.second - own.first * own.first / own.weight


@inline
def _refresh(g: SparseGrower, level: int) -> None:
    """Sum a node anew if it is new, or if little of what was summed is left.

    So it is precise whatever outliers have left, and `second` is 0 if it is pure.
    """
    own = g.pending[level]
    if own.weight > own.least_weight and _spread(own) > own.least_spread:
        return
    own.size = own.n_entries = 0
    own.weight = own.first = own.second = g.class_totals[level][:] = 0.0
    g.target_totals[level][:] = 0.0
    own.center = g.bag.target[0, own.start]
    _count(g, level, own.start, own.stop, 1)
    own.least_weight = own.weight * _PRECISION_LOST
    own.least_spread = max(_spread(own) * _PRECISION_LOST, own.second * 1e-12)


@inline
def _peel(g: SparseGrower, tip: np.ndarray, stop: int) -> None:
    """Swap the rows of some gathered entries to the places just before `stop`."""
    rows, weight, target = g.bag.rows[0], g.bag.weight[0], g.bag.target[0]
    for i in range(len(tip)):
        tip[i] = rows[np.uint32(tip[i])]
    for i, row in enumerate(tip):
        here, there = g.places[row], np.uint64(stop - 1 - i)
        g.places[rows[there]], g.places[row] = here, there
        rows[here], rows[there] = rows[there], rows[here]
        weight[here], weight[there] = weight[there], weight[here]
        target[here], target[there] = target[there], target[here]


@inline
def _split(g: SparseGrower, level: int) -> None:
    """Split by `g.best`. The larger child takes the level, and the smaller the next."""
    own, smaller, best, tree = g.pending[level], g.pending[level + 1], g.best, g.tree
    key, next_key = g.gathered[0, best.stop - 1] >> 32, g.gathered[0, best.stop] >> 32
    rule = rule_for_tip(g.tails, key, next_key, 2 * best.weight > own.weight)
    left, is_upper = tree.starts[1, NODES], int(key & UPPER > 0)
    tree.nodes[own.node, RULE], tree.nodes[own.node, CHILD] = rule, left
    tree.starts[1, NODES] += 2
    g.gains[column_of_key(key)] += best.gain
    _peel(g, g.gathered[0][best.start : best.stop], own.stop)
    middle = own.stop - (best.stop - best.start)
    few = left + is_upper, middle, own.stop
    many = left + 1 - is_upper, own.start, middle
    if own.stop - middle > middle - own.start:
        few, many = many, few
    smaller.node, smaller.start, smaller.stop = few
    own.node, own.start, own.stop = many
    own.depth = smaller.depth = own.depth + 1
    smaller.least_weight = np.inf
    _count(g, level, smaller.start, smaller.stop, -1)


@kernel
def grow(state: SparseGrower, seed: np.uint64, n_pending: int) -> int:
    """Split pending nodes for a tenth of a second or so. Return how many are left."""
    g, work = by_reference(state), 0
    (rows, weight, target), limits = g.bag, g.limits
    least_size = max(limits.min_split, 2 * limits.min_rows)
    while n_pending and work < _WORK_PER_CALL:
        level, own = n_pending - 1, g.pending[n_pending - 1]
        _refresh(g, level)
        g.tree.weights[own.node], g.best.gain = own.weight, -1
        can_split = own.depth < limits.max_depth and own.size >= least_size
        if can_split and own.second > 0:
            work += search(g, level, random_bits(seed, own.node))
        if g.best.gain >= limits.min_decrease * g.tree.weights[0]:
            _split(g, level)
            n_pending += 1
            continue
        start, n = own.start, own.stop - own.start
        leaf = Bag(rows[0][start:], weight[0][start:], target[0][start:])
        write_leaf(g, own.node, leaf, n, summarize(leaf.weight, leaf.target, n))
        n_pending -= 1
    return n_pending

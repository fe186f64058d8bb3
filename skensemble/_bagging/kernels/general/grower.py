"""Growing one tree by any criterion, under any constraint.

Buds wait in a heap. The top one is searched; when it is on top again, it is split or
becomes a leaf. With a limit on leaves, the bud that gains most comes first. Without
one the smallest does, which is depth first and keeps the heap under log2(rows).
"""

import numpy as np

from ...._simd.hashing import random_bits
from ...._simd.jit import helper, inline, kernel
from ...._simd.pointers import by_reference, if_none
from ...._simd.vector import short_loop
from ...._tree.kernels.nodes import CHILD, NODES, RULE
from ...._tree.kernels.tails import column_of_key
from ..grower import summarize, write_leaf
from ..state import Bag
from .criteria import least_weight
from .dense import adopt_column, search_columns
from .medians import rank_rows, write_medians
from .sparse import adopt_tail, search_tails
from .state import MEDIANS, SIZE, WEIGHT, Bud, GeneralGrower
from .sums import survey

_WORK_PER_CALL = 2**26


@inline
def _swap(buds: np.ndarray, i: int, j: int) -> None:
    buds[-1] = buds[i]
    buds[i] = buds[j]
    buds[j] = buds[-1]


@helper
def _sink(buds: np.ndarray, n: int) -> None:
    """Move the top of a heap of `n` down to its place."""
    i = 0
    while 2 * i + 1 < n:
        child = 2 * i + 1
        child += child + 1 < n and buds[child + 1].priority > buds[child].priority
        if buds[child].priority <= buds[i].priority:
            break
        _swap(buds, i, child)
        i = child


@inline
def _raise(buds: np.ndarray, i: int) -> None:
    """Move the last of a heap up to its place."""
    while i and buds[i].priority > buds[(i - 1) // 2].priority:
        _swap(buds, i, (i - 1) // 2)
        i = (i - 1) // 2


@inline
def _rows_of(g: GeneralGrower, own: Bud) -> Bag:
    rows, weight, target = g.bag
    return Bag(rows[0][own.start :], weight[0][own.start :], target[0][own.start :])


@inline
def _no_ranks(g: GeneralGrower, own: Bud) -> None:
    pass


@inline
def _can_split(g: GeneralGrower, own: Bud, key: np.uint64) -> bool:
    """Tell whether a bud is worth a search, and if so prepare that."""
    target, limits = g.bag.target[0][own.start : own.stop], g.limits
    is_pure = True
    for value in target:
        if value != target[0]:
            is_pure = False
            break
    if is_pure or own.depth >= limits.max_depth:
        return False
    survey(g, own, key)
    g.tree.weights[own.node] = g.totals[WEIGHT]
    too_light = g.totals[WEIGHT] < 2 * least_weight(g)
    if too_light or g.totals[SIZE] < max(limits.min_split, 2 * limits.min_rows):
        return False
    if_none(g.medians, _no_ranks, rank_rows)(g, own)
    return True


@inline
def _search(g: GeneralGrower, own: Bud, key: np.uint64, budget: int) -> int:
    """Take a bud's search further. Return about how much work it was."""
    work = (own.stop - own.start) * (4 + len(g.factors))
    if not own.n_tried and not _can_split(g, own, ~key):
        own.is_searched = True
        return work
    cost = g.survey.stride * (16 if g.rules.criterion == MEDIANS else 1)
    search = if_none(g.sparse, search_columns, search_tails)
    work += cost * search(g, own, key, budget // cost + 1)
    if own.is_searched and own.gain >= g.limits.min_decrease * g.tree.weights[0]:
        if_none(g.sparse, adopt_column, adopt_tail)(g, own)
    elif own.is_searched:
        own.gain = -1
    return work


@inline
def _part(
    items: np.ndarray, rows: np.ndarray, sides: np.ndarray, room: np.ndarray
) -> int:
    """Put the items of the rows that go left first, in order. Return how many do."""
    n_left = n_right = np.uint64(0)
    for i in range(len(items)):
        short_loop()
        side = np.uint64(sides[rows[i]])
        items[n_left] = room[n_right] = items[i]
        n_left, n_right = n_left + np.uint64(1) - side, n_right + side
    for i in range(n_right):
        items[n_left + i] = room[i]
    return np.int64(n_left)


@inline
def _part_ranks(g: GeneralGrower, own: Bud) -> None:
    for k in range(len(g.factors)):
        rows = g.medians.ordered[k][own.start : own.stop]
        _part(rows, rows, g.goes_right, g.bag.rows[1])


@inline
def _partition(g: GeneralGrower, own: Bud) -> int:
    """Part a bud's rows, and return where the right ones start."""
    bag, part, sides = g.bag, slice(own.start, own.stop), g.goes_right
    rows = bag.rows[0][part]
    _part(bag.weight[0][part], rows, sides, bag.weight[1])
    _part(bag.target[0][part], rows, sides, bag.target[1])
    n_left = _part(rows, rows, sides, bag.rows[1])
    for i in range(len(rows)):
        g.places[rows[i]] = own.start + i
    if_none(g.medians, _no_ranks, _part_ranks)(g, own)
    return own.start + n_left


@inline
def _sprout(g: GeneralGrower, child: Bud, node: int, sign: float) -> None:
    """Make a child of its parent's copy. If `sign` is 1, it is the one above."""
    middle = min(max(child.middle, child.lower), child.upper)
    child.lower = middle if sign > 0 else child.lower
    child.upper = middle if sign < 0 else child.upper
    child.node, child.depth = node, child.depth + 1
    child.n_tried, child.is_searched, child.gain = 0, False, -1
    child.priority = np.inf if g.rules.max_leaves else child.start - child.stop


@inline
def _split(g: GeneralGrower, n_buds: int) -> None:
    """Replace the top bud by its children."""
    own, tree = g.buds[0], g.tree
    first, middle, sign = tree.starts[1, NODES], _partition(g, own), own.sign
    tree.nodes[own.node, RULE], tree.nodes[own.node, CHILD] = own.rule, first
    tree.starts[1, NODES] += 2
    g.gains[column_of_key(own.key)] += own.gain
    g.buds[n_buds] = own
    left, right = own, g.buds[n_buds]
    left.stop = right.start = middle
    _sprout(g, left, first, -sign)
    _sprout(g, right, first + 1, sign)
    _raise(g.buds, n_buds)  # a child comes before all others, so the heap holds


@inline
def _keep_means(g: GeneralGrower, own: Bud, out: np.ndarray) -> None:
    pass


@inline
def _close(g: GeneralGrower, own: Bud) -> None:
    """Make a bud a leaf."""
    rows, n = _rows_of(g, own), own.stop - own.start
    summary = summarize(rows.weight, rows.target, n)
    g.tree.weights[own.node] = summary.weight
    write_leaf(g, own.node, rows, n, summary)
    values = g.tree.values[~g.tree.nodes[own.node, CHILD] :]
    if_none(g.medians, _keep_means, write_medians)(g, own, values)
    values[0] = min(max(values[0], own.lower), own.upper)


@kernel
def grow(state: GeneralGrower, seed: np.uint64, n_buds: int) -> int:
    """Work on buds for a tenth of a second or so. Return how many are left."""
    g, work = by_reference(state), 0
    buds, max_leaves = g.buds, g.rules.max_leaves
    while n_buds and work < _WORK_PER_CALL:
        own = buds[0]
        has_room = g.tree.starts[1, NODES] != 2 * max_leaves - 1
        if has_room and not own.is_searched:
            work += _search(g, own, random_bits(seed, own.node), _WORK_PER_CALL - work)
            if own.is_searched and max_leaves:
                own.priority = own.gain
                _sink(buds, n_buds)
            continue
        work += (own.stop - own.start + 16) * (4 + len(g.factors))
        if has_room and own.gain >= 0:
            _split(g, n_buds)
            n_buds += 1
        else:
            _close(g, own)
            n_buds -= 1
            buds[0] = buds[n_buds]
            _sink(buds, n_buds)
    return n_buds

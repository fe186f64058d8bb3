"""The best split of one node of a deep tree, in a table that is mostly zeros.

The node's entries in the drawn columns are gathered in the order of their tails: from
those columns or from the node's rows, whichever is less to read. One pass over them
then rates every cut.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.hashing import random_bits
from ..._simd.jit import Record, helper, inline
from ..._simd.vector import reduce_sum, splat
from ..._tree.kernels.nodes import Forest
from ..._tree.kernels.tails import COLUMN_SHIFT, Tails, column_of_key, tail_of
from .state import Bag, Limits
from .targets import MIXES, Targets, draw_signs, mixes_of

_PLACE = 2**32 - 1
_TIE = 1e-9  # gains that differ by a smaller share differ by rounding
# In entries that are passed over:
_COST_OF_A_COLUMN = 12
_COST_OF_SORTING = 8


class Tally(Record):
    """A pending node: where its rows lie in the bag, and their sums."""

    node: int
    start: int
    stop: int
    depth: int
    size: int
    n_entries: int
    weight: float
    center: float
    first: float
    second: float
    """The weighted sums of target − center, and of its square."""
    least_weight: float
    least_spread: float
    """Below these, subtraction has cost the sums too much of their precision."""


class Tip(Record):
    """The best cut so far: the gathered entries `start:stop`, against all others."""

    gain: float
    priority: np.uint64
    start: int
    stop: int
    weight: float


class SparseGrower(NamedTuple):
    """A tree and its buffers. Kernels call it `g`."""

    tails: Tails
    targets: Targets
    column_starts: np.ndarray
    row_starts: np.ndarray
    row_keys: np.ndarray
    limits: Limits
    sizes: np.ndarray
    """How many rows each row counts as. Empty if nodes may be any size."""
    tree: Forest
    gains: np.ndarray
    bag: Bag
    """Only the first copy is used: a split swaps rows."""
    places: np.ndarray
    """Where each row is in the bag."""
    pending: np.ndarray
    class_totals: np.ndarray
    """(pending node, class)."""
    target_totals: np.ndarray
    """(pending node, target), if there are several."""
    gathered: np.ndarray
    """Entries as `key << 32 | place`, and room to sort them."""
    counters: np.ndarray
    best: Tip
    class_tips: np.ndarray
    class_stamps: np.ndarray
    """The tail to which each class's weight in `class_tips` belongs."""


class Shuffle(NamedTuple):
    """A random order of the columns, in which any one's rank takes no search.

    The rank is `(column * factor + shift) & mask`. Some ranks are no column's.
    """

    factor: int
    inverse: int
    shift: int
    mask: int


@inline
def shuffle_columns(n_columns: int, n_candidates: int, key: np.uint64) -> Shuffle:
    """Draw a node's order of the columns."""
    mask = 1
    while mask + 1 < n_columns:
        mask += mask + 1
    if n_candidates >= n_columns:
        return Shuffle(1, 1, 0, mask)
    factor = inverse = np.int64(key >> np.uint64(32)) | 1
    for _ in range(3):  # Newton's step doubles the right bits, from 3
        inverse = inverse * (2 - factor * inverse) & mask
    return Shuffle(factor, inverse, np.int64(key) & mask, mask)


@inline
def first_ranks(order: Shuffle, n_columns: int, n_candidates: int) -> range:
    """Return the ranks that hold about `n_candidates` columns."""
    n_ranks = order.mask + 1
    return range(0, min(round(n_candidates * n_ranks / n_columns), n_ranks))


@inline
def size_of(g: SparseGrower, place: int) -> int:
    """Return how many rows the row at a place in the bag counts as."""
    return np.int64(g.sizes[g.bag.rows[0, np.uint64(place)]]) if len(g.sizes) else 1


@inline
def _gather_by_columns(
    g: SparseGrower, own: Tally, order: Shuffle, ranks: range
) -> int:
    keys, rows = g.tails.keys, g.tails.rows
    starts, gathered = g.column_starts, g.gathered[0]
    n, start, n_rows = np.uint64(0), own.start, np.uint64(own.stop - own.start)
    for rank in ranks:
        column = (rank - order.shift) * order.inverse & order.mask
        if column >= len(g.gains):
            continue
        for k in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            place = np.int64(g.places[rows[k]])
            gathered[n] = np.int64(keys[k]) << 32 | place
            n += np.uint64(np.uint64(place - start) < n_rows)
    return int(n)


@inline
def _sort(g: SparseGrower, n: int) -> None:
    """Sort the gathered entries by key, in four passes of a radix sort."""
    counters = g.counters
    for digit in range(4):
        source, target = g.gathered[digit & 1][:n], g.gathered[~digit & 1]
        shift, total = 32 + 8 * digit, 0
        counters[:] = 0
        for entry in source:
            counters[entry >> shift & 255] += 1
        for k in range(256):
            counters[k], total = total, total + counters[k]
        for entry in source:
            target[np.uint64(counters[entry >> shift & 255])] = entry
            counters[entry >> shift & 255] += 1


@inline
def _gather_by_rows(g: SparseGrower, own: Tally, order: Shuffle, ranks: range) -> int:
    keys, starts, gathered = g.row_keys, g.row_starts, g.gathered[0]
    n, n_ranks = np.uint64(0), np.uint64(ranks.stop - ranks.start)
    for place in range(own.start, own.stop):
        row = np.int64(g.bag.rows[0, place])
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            key = np.int64(keys[k])
            rank = (key >> COLUMN_SHIFT) * order.factor + order.shift & order.mask
            gathered[n] = key << 32 | place
            n += np.uint64(np.uint64(rank - ranks.start) < n_ranks)
    if n > 1:
        _sort(g, int(n))
    return int(n)


@inline
def gather_entries(
    g: SparseGrower, own: Tally, order: Shuffle, ranks: range
) -> tuple[int, int]:
    """Gather a node's entries in the columns of some ranks. Count them and the work."""
    share = (ranks.stop - ranks.start) / (order.mask + 1)
    by_columns = share * (len(g.row_keys) + _COST_OF_A_COLUMN * len(g.gains))
    by_rows = own.n_entries * (1 + _COST_OF_SORTING * share)
    if by_columns < by_rows:
        return _gather_by_columns(g, own, order, ranks), int(by_columns)
    return _gather_by_rows(g, own, order, ranks), int(by_rows)


@inline
def _offer(best: Tip, gain: float, priority: np.uint64) -> bool:
    """Take a gain that is no lower. Ties, the rule in small nodes, go by chance."""
    is_better = gain > best.gain * (1 + _TIE) or priority > best.priority
    if is_better:
        best.gain, best.priority = gain, priority
    return is_better


@helper
def _scan(g: SparseGrower, level: int, n: int, key: np.uint64) -> None:
    """Find the best cut among the gathered entries.

    A tip's excess is by how much its sum differs from its share of the node's, squared
    and summed over classes or mixes. The gain is that times W / (w (W − w)).
    """
    own, totals = g.pending[level], g.class_totals[level]
    best, entries = g.best, g.gathered[0]
    whole, mean = own.weight, own.center + own.first / own.weight
    least, most = g.limits.min_rows, own.size - g.limits.min_rows
    squared_shares = 0.0
    for k in range(len(totals)):
        squared_shares += (totals[k] / whole) ** 2
        g.class_stamps[k] = -1
    entries[n], bar, start, size = -1, -1.0, 0, 0
    weight = total = squares = 0.0
    means, tip = mixes_of(g.targets, g.target_totals[level]) / whole, splat(0.0, MIXES)
    for i in range(n):
        entry, following = entries[np.uint64(i)], entries[np.uint64(i + 1)]
        place = np.uint64(entry & _PLACE)
        w, target = np.float64(g.bag.weight[0, place]), g.bag.target[0, place]
        weight, size = weight + w, size + size_of(g, place)
        if len(totals):
            k = np.uint64(np.int64(target))
            before = g.class_tips[k] * (g.class_stamps[k] == start)
            g.class_tips[k], g.class_stamps[k] = before + w, start
            squares, total = squares + w * (2 * before + w), total + w * totals[k]
            excess = squares + weight * (weight * squared_shares - total * (2 / whole))
        elif g.targets.n:
            values = g.targets.values[g.bag.rows[0, place]]
            tip += (mixes_of(g.targets, values) - means) * w
            excess = reduce_sum(tip * tip)
        else:
            total += w * (target - mean)
            excess = total * total
        spread = weight * max(whole - weight, whole * 1e-12)
        is_cut = (following >> 32 != entry >> 32) & (size >= least) & (size <= most)
        if is_cut & (max(excess, 0.0) >= bar * spread):
            priority = random_bits(key, column_of_key(entry >> 32))
            if _offer(best, max(excess, 0.0) * whole / spread, priority):
                best.start, best.stop, best.weight = start, i + 1, weight
                bar = best.gain * (1 - _TIE) / whole
        if tail_of(following >> 32) != tail_of(entry >> 32):
            start, size, weight, total, squares = i + 1, 0, 0.0, 0.0, 0.0
            tip = splat(0.0, MIXES)


@inline
def search(g: SparseGrower, level: int, key: np.uint64) -> int:
    """Put a pending node's best cut in `g.best`. Return about how much work it was.

    If no drawn column can split, as many again are drawn.
    """
    own, n_columns, work = g.pending[level], len(g.gains), 0
    order = shuffle_columns(n_columns, g.limits.n_candidates, key)
    ranks, n_ranks = (
        first_ranks(order, n_columns, g.limits.n_candidates),
        order.mask + 1,
    )
    g.best.gain, g.best.priority = -1, 0
    draw_signs(g.targets, key)
    while g.best.gain < 0 and ranks.start < n_ranks:
        n, reading = gather_entries(g, own, order, ranks)
        _scan(g, level, n, ~key)
        work += reading + (4 + g.targets.n // 2) * n + 1024
        ranks = range(ranks.stop, min(2 * ranks.stop, n_ranks))
    return work

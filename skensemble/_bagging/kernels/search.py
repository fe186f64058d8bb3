"""The best split of one node of a deep tree, among randomly drawn columns.

Most nodes are small, and scanning 256 bins would be nearly all their cost. So the
smallest compare pairs of rows, and the next replace bins by ranks among their rows.
"""

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import inline
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    count_bits,
    gather,
    iota,
    lane,
    load,
    lowest_bit,
    maximum,
    reduce_max,
    short_loop,
    shuffler,
    splat,
    store,
    where,
)
from ..._tree.kernels.binning import Binned
from ..._tree.kernels.histogram import add_chosen, clear, sum_planes
from ..._tree.kernels.nodes import midway_rule
from ..._tree.kernels.split import LAST_RESORT, Node, best_cuts, describe_cut
from . import pairs
from .state import Bag, Grower
from .targets import MAX_RATED_AGAIN, MIXES, add_mixes, rate_on_all

MAX_RANKED = 96

_four_times = shuffler(lambda n: list(range(n)) * 4)


@inline
def _draw_columns(g: Grower, start: int, stop: int, key: np.uint64) -> None:
    """Shuffle fresh columns into `columns[start:stop]`, in ascending order."""
    columns, marks = g.columns, g.marks
    for i in range(start, stop):
        short_loop()
        j = np.uint64(i + to_index(random_bits(key, i), len(g.gains) - i))
        column = np.uint64(columns[j])
        columns[j] = columns[np.uint64(i)]
        marks[column >> np.uint64(6)] |= np.uint64(1) << (column & np.uint64(63))
    for word in range(len(marks)):
        short_loop()
        bits, marks[word] = marks[word], 0
        while bits:
            columns[np.uint64(start)] = word * 64 + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            start += 1


@inline
def _next_group(candidates: np.ndarray, data: Binned) -> tuple[int, int]:
    """Take up to 16 candidates of one kind. Return how many, and their most bins."""
    n = n_bins = 0
    for column in candidates[:LANES]:
        short_loop()
        if data.categorical[column] != data.categorical[candidates[0]]:
            break
        n, n_bins = n + 1, max(n_bins, data.n_bins[column])
    return n, n_bins


@inline
def _gather(
    by_row: np.ndarray, rows: np.ndarray, columns: np.ndarray, bins: np.ndarray
) -> None:
    """Copy the rows' bins in some columns, which are ascending, side by side."""
    first = np.int64(columns[0])
    if columns[-1] - first == len(columns) - 1:
        for i in range(len(rows)):
            short_loop()
            at = np.int64(rows[i]) * by_row.shape[1] + first
            store(bins, i * LANES, load(by_row, at, LANES))
    else:
        for i in range(len(rows)):
            for k in range(LANES):
                if k == len(columns):
                    break
                bins[i, k] = by_row[rows[i], columns[k]]


@inline
def _rank(bins: np.ndarray, n: int, ranks: np.ndarray) -> None:
    """Rank each bin as 1 + the rows below it, four rows at a time. 0 stays 0."""
    for i in range(0, n, 4):
        own = load(bins, i * LANES, 64)
        rank = splat(np.uint8(1), 64)
        for j in range(n):
            short_loop()
            other = load(bins, j * LANES, LANES)
            rank = where(_four_times(other, other) < own, rank + 1, rank)
        store(ranks, i * LANES, where(own == 0, own, rank))


@inline
def _fill(
    g: Grower,
    rows: np.ndarray,
    columns: np.ndarray,
    n_bins: int,
    ranked: bool,
    node: Node,
) -> None:
    size, by_row, mixes = n_bins * LANES * node.width, g.data.by_row, g.targets.stats
    step = size if node.n_classes and not len(mixes) else 0
    clear(g.cells[step:], (node.n_classes + 1) * size - step)
    if ranked:
        _gather(by_row, rows, columns, g.gathered.bins)
        _rank(g.gathered.bins, len(rows), g.ranks)
        rows, columns = g.counting[: len(rows)], g.counting[: len(columns)]
        by_row = g.ranks
    add_chosen(g.cells, by_row, columns, rows, g.stats, g.planes, step, node.width)
    if step:
        sum_planes(g.cells, node.n_classes, size)
    elif len(mixes) and ranked:  # each mix has a histogram, as a class does
        add_mixes(g.targets, g.cells[size:], size, g.ranks[: len(rows)], len(columns))
    else:  # only one full histogram stays in cache
        for k in range(len(mixes)):
            cells = g.cells[(k + 1) * size :]
            add_chosen(cells, by_row, columns, rows, mixes[k], g.planes, 0, node.width)


@inline
def _adopt(
    g: Grower,
    column: int,
    winner: int,
    cut: int,
    n_bins: int,
    n_ranked: int,
    node: Node,
) -> int:
    """Turn a cut into a rule; for categories, into `g.sides[0]` and -1."""
    sides, by_rank, categorical = g.sides[0], g.sides[1], g.data.categorical[column]
    found = by_rank if n_ranked else sides
    split = describe_cut(
        g.cells, n_bins, categorical, winner, cut, node, g.scratch, found
    )
    if categorical:
        if n_ranked:
            sides[:] = by_rank[255]
            for i in range(n_ranked):
                sides[g.gathered.bins[i, winner]] = by_rank[g.ranks[i, winner]]
        return -1
    low, high = split.threshold, split.next_bin
    if n_ranked:
        by_rank[0] = 0
        for i in range(n_ranked):
            short_loop()
            by_rank[g.ranks[i, winner]] = g.gathered.bins[i, winner]
        low, high = np.int64(by_rank[low]), np.int64(by_rank[high])
    return midway_rule(column, low, high, split.missing_right)


@inline
def _break_tie(
    gains: Vector, best: float, n_tied: int, key: np.uint64
) -> tuple[int, int]:
    """Return the lane that replaces the best so far, or -1, and how many now tie.

    Ties, the rule in small nodes, go to a random column: always taking the first
    would make the trees alike.
    """
    gain = reduce_max(gains)
    if gain < max(best, 0):
        return -1, n_tied
    n_here = count_bits(bitmask(gains == gain))
    n_tied = n_here + (n_tied if gain == best else 0)
    if to_index(key, n_tied) >= n_here:
        return -1, n_tied
    priorities = (iota(LANES) + 1) * np.int32(key)
    priorities = (priorities ^ (priorities >> 15)) * 0x2C1B3C6D & 0x7FFFFFF0 | iota(
        LANES
    )
    return reduce_max(where(gains == gain, priorities, -1)) & 15, n_tied


@inline
def _draw_more(g: Grower, done: int, drawn: int, key: np.uint64) -> int:
    """Draw further candidates if all are searched. Return how many are drawn."""
    if done < drawn:
        return drawn
    drawn = min(done + g.limits.n_candidates, len(g.gains))
    if g.limits.n_candidates < len(g.gains):
        _draw_columns(g, done, drawn, key)
    return drawn


@inline
def _doubts(g: Grower, first: int) -> Vector:
    return gather(g.data.doubts, load(g.columns, first, LANES))


@inline
def split_two(g: Grower, own: Bag, key: np.uint64) -> tuple[int, int]:
    """Try a few columns to part two rows, as all that can are equally good.

    Return the column, or -1, and the rule.
    """
    two, by_row = g.gathered, g.data.by_row
    for attempt in range(4):
        column = to_index(random_bits(key, -1 - attempt), len(g.gains))
        a, b = by_row[own.rows[0], column], by_row[own.rows[1], column]
        if a != b and not g.data.doubts[column]:
            two.bins[0, 0] = two.keys[0, 0] = a
            two.bins[1, 0] = two.keys[1, 0] = b
            two.stats[0].weight, two.stats[1].weight = own.weight[0], own.weight[1]
            is_set, sides = g.data.categorical[column], g.sides[0]
            return column, pairs.adopt(two, 2, column, is_set, 0, int(b < a), sides)
    return -1, 0


@inline
def split_by_pairs(
    g: Grower, rows: np.ndarray, weight: float, squares: float, key: np.uint64
) -> tuple[float, int, int]:
    """Return the best gain, or -1, its column and rule. The stats are written."""
    own, n = g.gathered, len(rows)
    best, column, rule, n_tied, done, drawn = np.float32(-1), 0, 0, 0, 0, 0
    while done < drawn or (best < 0 and done < len(g.gains)):
        drawn = _draw_more(g, done, drawn, key)
        columns = g.columns[done : min(done + LANES, drawn)]
        in_use = iota(LANES) < len(columns)
        are_sets = in_use & (load(g.columns, done, LANES) >= g.first_categorical)
        done += len(columns)
        _gather(g.data.by_row, rows, columns, own.bins)
        scores, cuts = pairs.best_cuts(own, n, in_use, are_sets, np.float32(weight))
        gains = where(scores >= 0, maximum(scores - squares / weight, 0.0), scores)
        if bitmask(are_sets):  # many levels can part so few rows in any way
            trust = maximum(1.0 - _doubts(g, done - len(columns)), LAST_RESORT)
            gains = where(gains > 0, gains * trust, gains)
        winner, n_tied = _break_tie(gains, best, n_tied, random_bits(~key, done))
        if winner >= 0:
            best, column = lane(gains, winner), np.int64(columns[winner])
            is_set, cut = g.data.categorical[column], np.int64(lane(cuts, winner))
            rule = pairs.adopt(own, n, column, is_set, winner, cut, g.sides[0])
    return np.float64(best), column, rule


@inline
def split_by_histograms(
    g: Grower, rows: np.ndarray, node: Node, key: np.uint64
) -> tuple[float, int, int]:
    """Return the best gain, or -1, with its column and rule.

    Columns are drawn until one can split.
    """
    signs = splat(np.float32(0), LANES)
    best, column, rule, n_tied, done, drawn = np.float32(-1), 0, 0, 0, 0, 0
    while done < drawn or (best < 0 and done < len(g.gains)):
        drawn = _draw_more(g, done, drawn, key)
        n_lanes, n_bins = _next_group(g.columns[done:drawn], g.data)
        columns = g.columns[done : done + n_lanes]
        done += n_lanes
        # Ranking pays once the histograms would be several times the rows.
        is_small = 2 * len(rows) < n_bins * (1 + (node.n_classes > 3))
        n_ranked = len(rows) if is_small and len(rows) <= MAX_RANKED else 0
        n_bins = n_ranked + 1 if n_ranked else n_bins
        _fill(g, rows, columns, n_bins, n_ranked > 0, node)
        lanes, is_set = (1 << n_lanes) - 1, g.data.categorical[columns[0]]
        doubts = _doubts(g, done - n_lanes) if is_set else signs
        gains, cuts = best_cuts(
            g.cells, n_bins, lanes, is_set, node, signs, doubts, g.scratch
        )
        if g.targets.n > MIXES and len(rows) <= MAX_RATED_AGAIN and not is_set:
            if not n_ranked:
                _gather(g.data.by_row, rows, columns, g.gathered.bins)
            bins = g.ranks if n_ranked else g.gathered.bins
            exact = rate_on_all(g.targets, rows, g.stats, bins, cuts)
            gains = where(gains >= 0, exact, gains)
        winner, n_tied = _break_tie(gains, best, n_tied, random_bits(~key, done))
        if winner >= 0:
            best, column = lane(gains, winner), np.int64(columns[winner])
            cut = np.int64(lane(cuts, winner))
            rule = _adopt(g, column, winner, cut, n_bins, n_ranked, node)
    return np.float64(best), column, rule

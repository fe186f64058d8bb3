"""The best split of one node of a deep tree, among randomly drawn columns.

Most nodes are small, and scanning 256 bins would be nearly all their cost. So a
small node first replaces each bin by its rank among the node's rows.
"""

from typing import Any, NamedTuple

import numpy as np

from .hashing import random_bits, to_index
from .histogram import add_chosen, clear, sum_planes
from .jit import inline
from .split import Node, Scratch, best_cuts, describe_cut
from .tree import numeric_rule
from .vector import (
    LANES,
    bitmask,
    count_bits,
    iota,
    lane,
    load,
    lowest_bit,
    reduce_max,
    shuffler,
    splat,
    store,
    where,
)

MAX_RANKED = 96

_four_times = shuffler(lambda n: list(range(n)) * 4)


class Buffers(NamedTuple):
    """One thread's working memory."""

    columns: np.ndarray
    """A permutation of the columns, whose head is a node's candidates."""
    marks: np.ndarray
    stats: np.ndarray
    planes: np.ndarray
    """For each of a node's rows, the histogram of its class."""
    cells: np.ndarray
    gathered: np.ndarray
    ranks: np.ndarray
    counting: np.ndarray
    sides: np.ndarray


@inline
def _draw_columns(buffers: Buffers, start: int, stop: int, key: np.uint64) -> None:
    """Shuffle fresh columns into `columns[start:stop]`, in ascending order."""
    columns, marks = buffers.columns, buffers.marks
    for i in range(start, stop):
        j = np.uint64(i + to_index(random_bits(key, i), len(columns) - i))
        column = np.uint64(columns[j])
        columns[j] = columns[np.uint64(i)]
        marks[column >> np.uint64(6)] |= np.uint64(1) << (column & np.uint64(63))
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            columns[np.uint64(start)] = word * 64 + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            start += 1


@inline
def _next_group(candidates: np.ndarray, data: Any) -> tuple[int, int]:
    """Take up to 16 candidates of one kind. Return how many, and their most bins."""
    n = n_bins = 0
    for column in candidates[:LANES]:
        if data.categorical[column] != data.categorical[candidates[0]]:
            break
        n, n_bins = n + 1, max(n_bins, data.n_bins[column])
    return n, n_bins


@inline
def _rank(
    by_row: np.ndarray, rows: np.ndarray, columns: np.ndarray, buffers: Buffers
) -> None:
    """Gather the rows' bins, and rank each as 1 + the rows below it. 0 stays 0."""
    bins, first = buffers.gathered, np.int64(columns[0])
    if columns[-1] - first == len(columns) - 1:
        for i in range(len(rows)):
            at = np.int64(rows[i]) * by_row.shape[1] + first
            store(bins, i * LANES, load(by_row, at, LANES))
    else:
        for i in range(len(rows)):
            for k in range(LANES):
                if k == len(columns):
                    break
                bins[i, k] = by_row[rows[i], columns[k]]
    for i in range(0, len(rows), 4):
        own = load(bins, i * LANES, 64)
        rank = splat(np.uint8(1), 64)
        for j in range(len(rows)):
            other = load(bins, j * LANES, LANES)
            rank = where(_four_times(other, other) < own, rank + 1, rank)
        store(buffers.ranks, i * LANES, where(own == 0, own, rank))


@inline
def _fill(
    by_row: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    n_bins: int,
    ranked: bool,
    node: Node,
    buffers: Buffers,
) -> None:
    size = n_bins * LANES * node.width
    clear(buffers.cells[size if node.n_classes else 0 :], max(node.n_classes, 1) * size)
    if ranked:
        _rank(by_row, rows, columns, buffers)
        rows, columns = buffers.counting[: len(rows)], buffers.counting[: len(columns)]
        by_row = buffers.ranks
    cells, step = buffers.cells, size if node.n_classes else 0
    add_chosen(
        cells, by_row, columns, rows, buffers.stats, buffers.planes, step, node.width
    )
    if node.n_classes:
        sum_planes(buffers.cells, node.n_classes, size)


@inline
def _adopt(
    column: int,
    categorical: bool,
    winner: int,
    cut: int,
    n_bins: int,
    n_ranked: int,
    node: Node,
    buffers: Buffers,
    scratch: Scratch,
) -> int:
    """Turn a cut into a rule; for categories, into `buffers.sides[0]` and -1."""
    sides, by_rank = buffers.sides[0], buffers.sides[1]
    found = by_rank if n_ranked else sides
    split = describe_cut(
        buffers.cells, n_bins, categorical, winner, cut, node, scratch, found
    )
    if categorical:
        if n_ranked:
            sides[:] = by_rank[255]
            for i in range(n_ranked):
                sides[buffers.gathered[i, winner]] = by_rank[buffers.ranks[i, winner]]
        return -1
    low, high = split.threshold, split.next_bin
    if n_ranked:
        by_rank[0] = 0
        for i in range(n_ranked):
            by_rank[buffers.ranks[i, winner]] = buffers.gathered[i, winner]
        low, high = np.int64(by_rank[low]), np.int64(by_rank[high])
    # Midway in the gap, unless the split only sets missing values apart.
    threshold = 255 if high == 0 else (low + high) >> 1 if low else 0
    return numeric_rule(column, threshold, split.missing_right)


@inline
def best_split(
    data: Any,
    rows: np.ndarray,
    node: Node,
    n_candidates: int,
    key: np.uint64,
    buffers: Buffers,
    scratch: Scratch,
) -> tuple[float, int, int]:
    """Return the best gain, or -1, with its column and rule.

    Columns are drawn until one can split. Ties, the rule in small nodes, go to a
    random column: always taking the first would make the trees alike.
    """
    n_columns, no_signs = len(buffers.columns), splat(np.float32(0), LANES)
    best, column, rule, n_tied, done, drawn = np.float32(-1), 0, 0, 0, 0, 0
    while done < drawn or (best < 0 and done < n_columns):
        if done == drawn:
            drawn = min(done + n_candidates, n_columns)
            if n_candidates < n_columns:
                _draw_columns(buffers, done, drawn, key)
        n_lanes, n_bins = _next_group(buffers.columns[done:drawn], data)
        columns = buffers.columns[done : done + n_lanes]
        done += n_lanes
        # Ranking pays once the histograms would be several times the rows.
        is_small = 2 * len(rows) < n_bins * (1 + (node.n_classes > 3))
        n_ranked = len(rows) if is_small and len(rows) <= MAX_RANKED else 0
        n_bins = n_ranked + 1 if n_ranked else n_bins
        _fill(data.by_row, rows, columns, n_bins, n_ranked > 0, node, buffers)
        categorical = data.categorical[columns[0]]
        lanes = (1 << n_lanes) - 1
        gains, cuts = best_cuts(
            buffers.cells, n_bins, lanes, categorical, node, no_signs, scratch
        )
        gain = reduce_max(gains)
        if gain < max(best, 0):
            continue
        tied = gains == gain
        n_here = count_bits(bitmask(tied))
        n_tied = n_here + (n_tied if gain == best else 0)
        if to_index(random_bits(~key, done), n_tied) < n_here:
            lots = (iota(LANES) + 1) * np.int32(random_bits(~key, -done))
            lots = (lots ^ (lots >> 15)) * 0x2C1B3C6D
            winner = reduce_max(where(tied, (lots & 0x7FFFFFF0) | iota(LANES), -1)) & 15
            best, column = gain, np.int64(columns[winner])
            rule = _adopt(
                *(column, categorical, np.int64(winner), np.int64(lane(cuts, winner))),
                *(n_bins, n_ranked, node, buffers, scratch),
            )
    return best, column, rule

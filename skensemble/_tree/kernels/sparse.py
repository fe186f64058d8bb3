"""A table that is mostly zeros: binning its other values, and sending it through trees.

A split sends all zeros one way. So a node's rows stay where they are, and only those
that go the other way are peeled off.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import (
    Vector,
    bitmask,
    convert,
    gather,
    iota,
    lane,
    load,
    minimum,
    splat,
    where,
)
from .binning import Bins, SparseBins, bin_of, find_edges
from .nodes import CHILD, RULE, Forest, TreeView, decode, goes_right, tree_at
from .predict import add_leaf

MAX_PENDING = 32

_AT_ONCE = 8  # searches, whose reads then overlap
_COST_OF_A_SEARCH = 12  # in entries of a column that are passed over


class Arrangement(NamedTuple):
    """Rows in an order that keeps each node's side by side. Arrays are padded."""

    order: np.ndarray
    places: np.ndarray
    """Where each row is in `order`."""
    peeled: np.ndarray
    pending: np.ndarray
    """A stack of nodes, each with its start and stop in `order`."""


@kernel
def find_all_edges(
    values: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    scratch: np.ndarray,
    own: np.ndarray,
    edges: np.ndarray,
    n_edges: np.ndarray,
) -> None:
    """Place the edges of columns whose sorted values lie end to end.

    `own` has room for one column's edges, and `edges` gets them all.
    """
    n = 0
    for column in range(len(n_edges)):
        part = slice(starts[column], starts[column + 1])
        if part.start < part.stop:
            n_edges[column] = find_edges(values[part], weights[part], scratch, own)
            for k in range(n_edges[column]):
                edges[n + k] = own[k]
            n += n_edges[column]


@inline
def _bisect(ascending: np.ndarray, start: int, stop: int, values: Vector) -> Vector:
    """Return for each lane the first index in a range that is not below its value."""
    low, n = splat(np.int64(start), _AT_ONCE), stop - start
    while n > 0:
        half = (n + 1) >> 1
        low = where(gather(ascending, low + (half - 1)) < values, low + half, low)
        n -= half
    return low


@kernel
def bin_columns(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    bins: Bins,
    out: SparseBins,
) -> None:
    """Bin a CSC matrix."""
    n = np.uint64(0)
    for column, feature in enumerate(bins.feature):
        out.zero_bins[column] = zero = bin_of(0.0, bins, column)
        first, stop = bins.edge_starts[column], starts[feature + 1]
        for k in range(starts[feature], stop, _AT_ONCE):
            places = minimum(convert(iota(_AT_ONCE), np.int64) + k, stop - 1)
            own = gather(values, places)
            found = _bisect(bins.edges, first, bins.edge_starts[column + 1], own)
            found = where(own == own, found + (1 - first), 0)
            for i in range(min(_AT_ONCE, stop - k)):
                out.rows[n], out.bins[n] = rows[np.uint64(k + i)], lane(found, i)
                n += np.uint64(lane(found, i) != zero)
        out.starts[column + 1] = n


@inline
def _first_entry(table: SparseBins, column: int, row: int) -> int:
    """Find a column's first entry from a row on. The fuller, the fewer can be it."""
    start, stop = table.starts[column], table.starts[column + 1]
    low = max(start, stop - max(table.n_rows - row, 0))
    n = min(stop, start + row) - low
    while n > 1:
        half = n >> 1
        low += half * (table.rows[np.uint64(low + half - 1)] < row)
        n -= half
    return low + (n > 0 and table.rows[np.uint64(low)] < row)


@inline
def _entries(table: SparseBins, column: int, start: int, stop: int) -> range:
    """Return a column's entries in the rows `start:stop`."""
    first, end = _first_entry(table, column, start), _first_entry(table, column, stop)
    return range(np.uint64(first), np.uint64(end))


@helper
def spread(
    table: SparseBins, column: int, start: int, stop: int, bins: np.ndarray
) -> None:
    """Write a column's bins for all the rows `start:stop`."""
    bins[start:stop] = table.zero_bins[column]
    for k in _entries(table, column, start, stop):
        bins[table.rows[k]] = table.bins[k]


@inline
def _list_peeled(
    table: SparseBins, rule: int, rows: Arrangement, node: range, block: range
) -> int:
    """List a node's rows that leave the zeros, and count them.

    Walk the column's entries in the block or look up the node's rows, if that is less.
    """
    column, n_rows, n = decode(rule)[0], node.stop - node.start, np.uint64(0)
    usual = goes_right(rule, np.int64(table.zero_bins[column]))
    end = table.starts[column + 1]
    expected = (end - table.starts[column]) * (block.stop - block.start)
    if expected < _COST_OF_A_SEARCH * n_rows * table.n_rows:
        for k in _entries(table, column, block.start, block.stop):
            row = rows.peeled[n] = table.rows[k]
            is_inside = np.uint64(rows.places[row] - node.start) < np.uint64(n_rows)
            leaves = goes_right(rule, np.int64(table.bins[k])) != usual
            n += np.uint64(is_inside & leaves)
        return int(n)
    for place in range(node.start, node.stop, _AT_ONCE):
        own = load(rows.order, place, _AT_ONCE)
        found = _bisect(table.rows, table.starts[column], end - 1, own)
        leaves = goes_right(rule, convert(gather(table.bins, found), np.int32)) ^ usual
        chosen = bitmask((gather(table.rows, found) == own) & leaves)
        for i in range(min(_AT_ONCE, node.stop - place)):
            rows.peeled[n] = lane(own, i)
            n += chosen >> np.uint64(i) & np.uint64(1)
    return int(n)


@inline
def _move_to_end(rows: Arrangement, n: int, stop: int) -> None:
    """Swap the first `n` rows of `rows.peeled` to the places just before `stop`."""
    for i in range(n):
        row, there = rows.peeled[i], np.uint64(stop - 1 - i)
        here, other = rows.places[row], rows.order[there]
        rows.order[here], rows.order[there] = other, row
        rows.places[other], rows.places[row] = here, there


@inline
def _push(pending: np.ndarray, n: int, node: int, start: int, stop: int) -> int:
    pending[n, 0], pending[n, 1], pending[n, 2] = node, start, stop
    return n + (start < stop)


@helper
def find_leaves(
    tree: TreeView,
    table: SparseBins,
    first: int,
    n_rows: int,
    rows: Arrangement,
    leaves: np.ndarray,
) -> None:
    """Find the leaves of `n_rows` rows from `first`."""
    block, pending = range(first, first + n_rows), rows.pending
    for row in range(np.uint64(first), np.uint64(first + n_rows)):
        rows.order[row] = rows.places[row] = row
    n = _push(pending, 0, 0, block.start, block.stop)
    while n:
        n -= 1
        node, start, stop = pending[n, 0], pending[n, 1], pending[n, 2]
        rule, child = np.int64(tree.nodes[node, RULE]), tree.nodes[node, CHILD]
        if child < 0:
            for row in rows.order[start:stop]:
                leaves[np.uint64(row - first)] = node
            continue
        middle = stop - _list_peeled(table, rule, rows, range(start, stop), block)
        _move_to_end(rows, stop - middle, stop)
        usual = goes_right(rule, np.int64(table.zero_bins[decode(rule)[0]]))
        larger = child + usual, start, middle
        smaller = child + 1 - usual, middle, stop
        if middle - start < stop - middle:
            larger, smaller = smaller, larger
        # With the smaller on top, the stack stays under log2(rows).
        n = _push(pending, _push(pending, n, *larger), *smaller)


@kernel
def apply_tree(
    forest: Forest,
    number: int,
    table: SparseBins,
    rows: Arrangement,
    leaves: np.ndarray,
) -> None:
    """Write each row's leaf in one tree."""
    find_leaves(tree_at(forest, number), table, 0, table.n_rows, rows, leaves)


@kernel
def add_leaves(
    forest: Forest, number: int, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add the values of each row's leaf in one tree to `scores`, (outputs, rows)."""
    nodes, _, values = tree_at(forest, number)
    for row in range(scores.shape[1]):
        add_leaf(nodes[leaves[row]], values, scores, row)

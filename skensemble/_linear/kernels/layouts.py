"""How rows meet weights: the dot products and updates of the SGD kernel.

A block trains groups of up to `LANES` members. Its weights have the shape
(group, outer, lane, inner), and the kind of table decides what that means:

=============  ========================  ===========================================
Table          outer, inner              A vector holds
=============  ========================  ===========================================
DenseRows      (output, column // 16),   16 columns of one member
               column % 16
SparseRows     1, (column, output)       4 outputs of one member, or a single number
SharedDense,   (output, column), 1       one column of 16 members that share a seed,
SharedSparse                             and so read the same row
=============  ========================  ===========================================

A shared layout adds in the same order as its sibling, and so gives the same bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import by_types, inline
from ..._simd.vector import (
    LANES,
    Vector,
    fma,
    gather,
    iota,
    lane,
    load,
    prefetch,
    shuffler,
    splat,
    store,
    where,
)

QUAD = 4
"""Members, or outputs, that are computed side by side."""
AHEAD = 4
"""Steps between asking memory for a row and using it."""
RUN = 8
"""Sparse entries between two branches, whose outcome is hard to predict."""
_TILE = LANES * LANES
_CACHED = 2**17  # a table of fewer values stays in the cache unasked


class DenseRows(NamedTuple):
    """Scaled rows, `stride` apart in a flat array with a spare vector at its end."""

    values: np.ndarray
    stride: int
    n_columns: int


class SparseRows(NamedTuple):
    """Scaled rows in CSR form, each filled up with zeros to a multiple of `RUN`."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    n_columns: int


class SharedDense(DenseRows):
    """Dense rows for groups whose members share a seed."""


class SharedSparse(SparseRows):
    """Sparse rows for groups whose members share a seed."""


LAYOUTS = (DenseRows, SparseRows, SharedDense, SharedSparse)


class Step(NamedTuple):
    """Where one row of each member of a group is found, as flat indices."""

    rows: np.ndarray
    row: int
    weights: np.ndarray
    weight: int
    outputs: np.ndarray
    """(output, lane): dot products on the way out, step sizes on the way back."""
    output: int
    n_outputs: int
    n_lanes: int
    n_tiles: int
    """The vectors that a dense row fills."""


def by_layout(*versions: Any) -> Callable[[Any, Any], Any]:
    """Make `f(table, step)`, which compiles to the version for the table's layout."""

    def function(table: Any, step: Any) -> None: ...

    @by_types(function)
    def choose(table: Any, step: Any) -> Any:
        return versions[LAYOUTS.index(table.instance_class)]

    return function


# Dense rows, each member its own


def _folder(size: int) -> Any:
    """Make `f(a, b)`, which adds the halves of each run of 2 * size lanes."""

    def picks(half: int) -> Any:
        return shuffler(lambda n: [k for k in range(2 * n) if k // size % 2 == half])

    low, high = picks(0), picks(1)
    return inline(lambda a, b: low(a, b) + high(a, b))


_fold8, _fold4, _fold2, _fold1 = map(_folder, (8, 4, 2, 1))


@inline
def _row_starts(table: DenseRows, rows: np.ndarray, at: int) -> tuple[int, ...]:
    return (
        _read(rows, at) * table.stride,
        _read(rows, at + 1) * table.stride,
        _read(rows, at + 2) * table.stride,
        _read(rows, at + 3) * table.stride,
    )


@inline
def _quad_dots(table: DenseRows, step: Step, weight: int, first: int) -> Vector:
    """Return the dot products of four members, each as four partial sums."""
    a = b = c = d = splat(np.float32(0), LANES)
    if first >= step.n_lanes:
        return a
    X, weights = table.values, step.weights
    p, q, r, s = _row_starts(table, step.rows, step.row + first)
    weight += first * LANES
    for j in range(0, step.n_tiles * LANES, LANES):
        at = weight + j * LANES
        a = fma(load(X, p + j, LANES), load(weights, at, LANES), a)
        b = fma(load(X, q + j, LANES), load(weights, at + LANES, LANES), b)
        c = fma(load(X, r + j, LANES), load(weights, at + 2 * LANES, LANES), c)
        d = fma(load(X, s + j, LANES), load(weights, at + 3 * LANES, LANES), d)
    return _fold4(_fold8(a, b), _fold8(c, d))


def _dense_dots(table: DenseRows, step: Step) -> None:
    for k in range(step.n_outputs):
        at = step.weight + k * step.n_tiles * _TILE
        low = _fold2(_quad_dots(table, step, at, 0), _quad_dots(table, step, at, 4))
        high = _fold2(_quad_dots(table, step, at, 8), _quad_dots(table, step, at, 12))
        store(step.outputs, step.output + k * LANES, _fold1(low, high))


@inline
def _add(weights: np.ndarray, at: int, size: Any, x: Vector, inside: Vector) -> None:
    # A mask on the sum would become a masked store, which the next load waits for.
    store(weights, at, fma(size, where(inside, x, 0.0), load(weights, at, LANES)))


def _dense_update(table: DenseRows, step: Step) -> None:
    X, weights = table.values, step.weights
    for k in range(step.n_outputs):
        for first in range(0, LANES, QUAD):
            if first >= step.n_lanes:
                break
            p, q, r, s = _row_starts(table, step.rows, step.row + first)
            P, Q, R, S = _row_starts(table, step.rows, step.row + first + AHEAD * LANES)
            sizes = step.output + k * LANES + first
            a, b = _read(step.outputs, sizes), _read(step.outputs, sizes + 1)
            c, d = _read(step.outputs, sizes + 2), _read(step.outputs, sizes + 3)
            for j in range(0, step.n_tiles * LANES, LANES):
                # Lanes past the last column hold the next row: their weights stay 0.
                inside = iota(LANES) < table.n_columns - j
                at = step.weight + k * step.n_tiles * _TILE + (first + j) * LANES
                _add(weights, at, a, load(X, p + j, LANES), inside)
                _add(weights, at + LANES, b, load(X, q + j, LANES), inside)
                _add(weights, at + 2 * LANES, c, load(X, r + j, LANES), inside)
                _add(weights, at + 3 * LANES, d, load(X, s + j, LANES), inside)
                _prefetch_quad(X, P + j, Q + j, R + j, S + j)
            if table.stride & (LANES - 1):  # a row may end in one more cache line
                j = table.n_columns - 1
                _prefetch_quad(X, P + j, Q + j, R + j, S + j)


@inline
def _prefetch_quad(X: np.ndarray, p: int, q: int, r: int, s: int) -> None:
    if len(X) > _CACHED:
        prefetch(X, p)
        prefetch(X, q)
        prefetch(X, r)
        prefetch(X, s)


@inline
def _read(array: np.ndarray, at: int) -> Any:
    """Read at a flat index, with no test for a negative one."""
    return lane(load(array, at, 1), 0)


# Sparse rows, each member its own


@inline
def span(table: SparseRows, row: int) -> tuple[int, int]:
    """Return where a sparse row starts and ends."""
    return _read(table.starts, row), _read(table.starts, row + 1)


@inline
def _prefetch_sparse(table: SparseRows, rows: np.ndarray, at: int) -> None:
    prefetch(table.starts, _read(rows, at + AHEAD * LANES))
    start = _read(table.starts, _read(rows, at + AHEAD // 2 * LANES))
    for line in range(4):  # the hardware follows a longer row by itself
        prefetch(table.values, start + line * LANES)
        prefetch(table.columns, start + line * LANES)


def _sparse_operations(width: int) -> tuple[Any, Any]:
    """Make a sparse row's dot product and update, on vectors of `width` weights."""

    @inline
    def term(table: Any, entry: int, weights: Any, at: int, pitch: int, to: Any) -> Any:
        weight = load(weights, at + _read(table.columns, entry) * pitch, width)
        return fma(_read(table.values, entry), weight, to)

    @inline
    def dot(table: Any, row: int, weights: Any, at: int, pitch: int) -> Vector:
        start, end = span(table, row)
        a = b = c = d = splat(np.float32(0), width)
        while start != end:
            for entry in range(0, RUN, 4):
                a = term(table, start + entry, weights, at, pitch, a)
                b = term(table, start + entry + 1, weights, at, pitch, b)
                c = term(table, start + entry + 2, weights, at, pitch, c)
                d = term(table, start + entry + 3, weights, at, pitch, d)
            start += RUN
        return (a + b) + (c + d)

    @inline
    def add(table: Any, row: int, weights: Any, at: int, pitch: int, size: Any) -> None:
        start, end = span(table, row)
        while start != end:
            for entry in range(RUN):
                to = at + _read(table.columns, start + entry) * pitch
                value = _read(table.values, start + entry)
                store(weights, to, fma(value, size, load(weights, to, width)))
            start += RUN

    return dot, add


_dot_one, _add_one = _sparse_operations(1)
_dot_quad, _add_quad = _sparse_operations(QUAD)
_dot_lanes, _add_lanes = _sparse_operations(LANES)


def _sparse_dots(table: SparseRows, step: Step) -> None:
    pitch = (step.n_outputs + QUAD - 1) & -QUAD
    for m in range(step.n_lanes):
        _prefetch_sparse(table, step.rows, step.row + m)
        row = _read(step.rows, step.row + m)
        at = step.weight + m * step.weights.shape[3]
        if step.n_outputs == 1:
            dot = _dot_one(table, row, step.weights, at, 1)
            store(step.outputs, step.output + m, dot)
            continue
        for first in range(0, pitch, QUAD):
            dots = _dot_quad(table, row, step.weights, at + first, pitch)
            for k in range(QUAD):
                to = step.output + (first + k) * LANES + m
                store(step.outputs, to, splat(lane(dots, k), 1))


def _sparse_update(table: SparseRows, step: Step) -> None:
    pitch = (step.n_outputs + QUAD - 1) & -QUAD
    for m in range(step.n_lanes):
        row = _read(step.rows, step.row + m)
        at = step.weight + m * step.weights.shape[3]
        if step.n_outputs == 1:
            size = _read(step.outputs, step.output + m)
            _add_one(table, row, step.weights, at, 1, size)
            continue
        for first in range(0, pitch, QUAD):
            sizes = gather(step.outputs, (iota(QUAD) + first) * LANES + step.output + m)
            _add_quad(table, row, step.weights, at + first, pitch, sizes)


# One row for all members of a group


@inline
def _column_dots(table: SharedDense, step: Step, row: int, weight: int) -> Vector:
    """Add up every fourth column, from the ones at `row` and `weight`."""
    a = b = c = d = splat(np.float32(0), LANES)
    X, weights = table.values, step.weights
    for j in range(0, step.n_tiles * LANES, LANES):
        at = weight + j * LANES
        a = fma(_read(X, row + j), load(weights, at, LANES), a)
        b = fma(_read(X, row + j + 8), load(weights, at + 8 * LANES, LANES), b)
        c = fma(_read(X, row + j + 4), load(weights, at + 4 * LANES, LANES), c)
        d = fma(_read(X, row + j + 12), load(weights, at + 12 * LANES, LANES), d)
    return (a + b) + (c + d)


def _shared_dense_dots(table: SharedDense, step: Step) -> None:
    row = _read(step.rows, step.row) * table.stride
    for k in range(step.n_outputs):
        at = step.weight + k * step.n_tiles * _TILE
        a = _column_dots(table, step, row, at)
        b = _column_dots(table, step, row + 1, at + LANES)
        c = _column_dots(table, step, row + 2, at + 2 * LANES)
        d = _column_dots(table, step, row + 3, at + 3 * LANES)
        store(step.outputs, step.output + k * LANES, (a + c) + (b + d))


@inline
def _add_columns(X: Any, row: int, weights: Any, at: int, sizes: Any, n: int) -> None:
    for j in range(n):
        to = at + j * LANES
        store(weights, to, fma(sizes, _read(X, row + j), load(weights, to, LANES)))


def _shared_dense_update(table: SharedDense, step: Step) -> None:
    X, weights = table.values, step.weights
    row = _read(step.rows, step.row) * table.stride
    coming = _read(step.rows, step.row + AHEAD * LANES) * table.stride
    for j in range(0, step.n_tiles * LANES, LANES):
        prefetch(X, coming + j)
    prefetch(X, coming + table.n_columns - 1)
    for k in range(step.n_outputs):
        sizes = load(step.outputs, step.output + k * LANES, LANES)
        start = step.weight + k * step.n_tiles * _TILE
        for j in range(0, step.n_tiles * LANES, LANES):
            at = start + j * LANES
            if j + LANES <= table.n_columns:  # a constant length unrolls the loop
                _add_columns(X, row + j, weights, at, sizes, LANES)
            else:
                _add_columns(X, row + j, weights, at, sizes, table.n_columns - j)


def _shared_sparse_dots(table: SharedSparse, step: Step) -> None:
    _prefetch_sparse(table, step.rows, step.row)
    for k in range(step.n_outputs):
        at, row = step.weight + k * table.n_columns * LANES, _read(step.rows, step.row)
        dots = _dot_lanes(table, row, step.weights, at, LANES)
        store(step.outputs, step.output + k * LANES, dots)
        # A column is a cache line. The next row's arrive while this step is sized.
        start, end = span(table, _read(step.rows, step.row + LANES))
        while start != end:
            for entry in range(RUN):
                prefetch(step.weights, at + _read(table.columns, start + entry) * LANES)
            start += RUN


def _shared_sparse_update(table: SharedSparse, step: Step) -> None:
    for k in range(step.n_outputs):
        at, row = step.weight + k * table.n_columns * LANES, _read(step.rows, step.row)
        sizes = load(step.outputs, step.output + k * LANES, LANES)
        _add_lanes(table, row, step.weights, at, LANES, sizes)


def _dense_tiles(table: DenseRows, step: None) -> int:
    return (table.n_columns + LANES - 1) >> 4


def _no_tiles(table: SparseRows, step: None) -> int:
    return 0


count_tiles = by_layout(_dense_tiles, _no_tiles, _dense_tiles, _no_tiles)
dots = by_layout(_dense_dots, _sparse_dots, _shared_dense_dots, _shared_sparse_dots)
update = by_layout(
    _dense_update, _sparse_update, _shared_dense_update, _shared_sparse_update
)

"""Growing one deep tree, depth first.

Each node sums its own rows, about its own mean and on its own scale, so a deep
node is as precise as the root whatever outliers the target has.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import (
    LANES,
    bitmask,
    convert,
    count_bits,
    gather,
    iota,
    load,
    maximum,
    reduce_sum,
    rint,
    short_loop,
    splat,
    where,
)
from ..._tree.kernels.histogram import FULL_SCALE, NARROW, WIDE, write_cells
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    RULE,
    Forest,
    write_level_set,
    write_sides,
)
from ..._tree.kernels.split import Node, SplitScratch, plain_node
from . import pairs
from .search import Buffers, split_by_histograms, split_by_pairs, split_two

N_PENDING, N_NODES, N_SET_WORDS, N_VALUES = range(4)

_WORK_PER_CALL = 2**27
_IN_CACHE = 256


class Bag(NamedTuple):
    """A tree's rows, padded. Each array has two copies: a split fills the other."""

    rows: np.ndarray
    weight: np.ndarray
    target: np.ndarray
    """Rows of a class lie side by side, and stay so."""


class Limits(NamedTuple):
    """What stops and steers growth."""

    max_depth: int
    min_rows: int
    n_candidates: int
    n_classes: int
    """0 for one output: regression, or the second class's share."""


class Summary(NamedTuple):
    """A node's target."""

    weight: float
    excess: float
    """The weighted sum of the targets, each less the first."""
    squared_spread: float
    """Its root bounds the sum of weight × |target − mean|."""
    n_runs: int
    """The runs of equal targets, which for classes is their number."""


@inline
def _summarize(weight: np.ndarray, target: np.ndarray, n: int) -> Summary:
    total = first = second = splat(0.0, LANES)
    n_runs = 1
    for i in range(0, n, LANES):
        short_loop()
        inside, values = iota(LANES) < n - i, load(target, i, LANES)
        share = where(inside, convert(load(weight, i, LANES), np.float64), 0.0)
        deviation = where(inside, values - target[0], 0.0)
        total += share
        first += share * deviation
        second += share * deviation * deviation
        changes = (values != load(target, i + 1, LANES)) & (iota(LANES) < n - i - 1)
        n_runs += count_bits(bitmask(changes))
    w, s1, s2 = reduce_sum(total), reduce_sum(first), reduce_sum(second)
    spread = max(w * s2 - s1 * s1, 1e-9 * w * s2, 1e-290)
    return Summary(w, s1, spread, n_runs)


@inline
def _quantize(
    rows: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    n: int,
    sizes: np.ndarray,
    summary: Summary,
    width: int,
    by_class: bool,
    stats: np.ndarray,
) -> tuple[int, int, int]:
    """Write each row's cell, and return their sum. `sizes` may be empty."""
    g_scale, h_scale = (
        FULL_SCALE / np.sqrt(summary.squared_spread),
        FULL_SCALE / summary.weight,
    )
    h_scale = np.floor(h_scale) if h_scale > 1 else h_scale  # keeps counts exact
    mean = target[0] + summary.excess / summary.weight
    gradient = hessian = count = splat(np.int32(0), LANES)
    for i in range(0, n, LANES):
        short_loop()
        inside = iota(LANES) < n - i
        share = where(inside, convert(load(weight, i, LANES), np.float64), 0.0)
        deviation = where(inside, load(target, i, LANES) - mean, 0.0)
        g = convert(rint(share * deviation * g_scale), np.int32)
        h = size = where(inside, convert(maximum(share * h_scale, 1.0), np.int32), 0)
        if len(sizes):
            size = where(
                inside, gather(sizes, where(inside, load(rows, i, LANES), 0)), 0
            )
        if by_class:
            g, h = h, size
        write_cells(stats, i, (g, h, size), width)
        gradient, hessian, count = gradient + g, hessian + h, count + size
    return (
        np.int64(reduce_sum(gradient)),
        np.int64(reduce_sum(hessian)),
        np.int64(reduce_sum(count)),
    )


@inline
def _number_classes(
    target: np.ndarray, n: int, buffers: Buffers, totals: np.ndarray
) -> None:
    """Give each class in the node a histogram, and total its weight."""
    k, total, previous = np.uint64(0), 0, target[0]
    for i in range(n):
        short_loop()
        is_new = np.int64(target[i] != previous)
        k, previous = k + np.uint64(is_new), target[i]
        total = total * (1 - is_new) + buffers.stats[NARROW * i + 1]
        totals[k], buffers.planes[i] = total, k + np.uint64(1)


@inline
def _partition(
    sample: Bag, source: int, start: int, stop: int, bins: np.ndarray, sides: Any
) -> int:
    """Move a node's rows to the other copy, and return where the right ones start."""
    rows, weight, target = sample.rows, sample.weight, sample.target
    here, there = np.uint64(source), np.uint64(1 - source)
    left, right = start, stop - 1
    for i in range(np.uint64(start), np.uint64(stop)):
        short_loop()
        row = rows[here, i]
        side = np.int64(sides[bins[np.uint64(row)]])
        to = np.uint64(left + side * (right - left))
        rows[there, to], weight[there, to] = row, weight[here, i]
        target[there, to] = target[here, i]
        left, right = left + 1 - side, right - side
    return left


@helper
def _write_leaf(
    tree: Forest,
    index: int,
    counters: np.ndarray,
    summary: Summary,
    n_classes: int,
    weight: np.ndarray,
    target: np.ndarray,
) -> None:
    """Store a leaf. Value 0 is the 1.0 that all leaves of one class share."""
    start = counters[N_VALUES]
    if n_classes == 0:
        tree.nodes[index, RULE] = 0
        tree.values[start] = target[0] + summary.excess / summary.weight
        counters[N_VALUES] += 1
    elif target[0] == target[-1]:
        tree.nodes[index, RULE], start = int(target[0]), 0
    else:
        tree.nodes[index, RULE] = ALL_OUTPUTS
        shares, total = tree.values[start : start + n_classes], 0.0
        shares[:] = 0
        for i in range(len(target)):
            shares[int(target[i])] += weight[i]
            total += weight[i]
        for k in range(n_classes):
            shares[k] /= total
        counters[N_VALUES] += n_classes
    tree.nodes[index, CHILD] = ~start


@inline
def _prepare(
    rows: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    n: int,
    sizes: np.ndarray,
    summary: Summary,
    limits: Limits,
    key: np.uint64,
    buffers: Buffers,
    scratch: SplitScratch,
) -> tuple[Node, float]:
    """Fill `buffers.stats`. Return the node, and the impurity that a gain of 1 is."""
    # Two classes split as their codes would in a regression.
    n_classes = summary.n_runs if limits.n_classes and summary.n_runs > 2 else 0
    width = WIDE if len(sizes) and not n_classes else NARROW
    gradient, hessian, count = _quantize(
        rows, weight, target, n, sizes, summary, width, n_classes > 0, buffers.stats
    )
    unit = summary.squared_spread / FULL_SCALE**2 / summary.weight
    if n_classes:
        _number_classes(target, n, buffers, scratch.class_totals)
        unit = summary.weight
    elif limits.n_classes:
        unit *= 2 / (target[n - 1] - target[0]) ** 2
    pivot = to_index(key, n_classes)
    node = plain_node(
        gradient, hessian, count, width, limits.min_rows, n_classes, pivot
    )
    return node, unit


@inline
def _search(
    data: Any,
    rows: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    n: int,
    sizes: np.ndarray,
    summary: Summary,
    limits: Limits,
    key: np.uint64,
    buffers: Buffers,
    scratch: SplitScratch,
) -> tuple[float, int, int]:
    """Return the best split's decrease in impurity, or less than 0, column and rule."""
    if n == 2 and not len(sizes):
        column, rule = split_two(data, rows, weight, key, buffers)
        if column >= 0:
            distance = 2.0 if limits.n_classes else (target[0] - target[1]) ** 2
            return distance * weight[0] * weight[1] / summary.weight, column, rule
    if n <= pairs.MAX_ROWS and not len(sizes):
        pivot = target[to_index(key, n)] if limits.n_classes else -1.0
        squares, unit = pairs.write_stats(
            weight, target, n, pivot, buffers.gathered.stats
        )
        score, column, rule = split_by_pairs(
            data, rows[:n], summary.weight, limits.n_candidates, key, buffers
        )
        gain = max(score - squares / summary.weight, 0.0) * unit
        return gain if score >= 0 else -1.0, column, rule
    node, unit = _prepare(
        rows, weight, target, n, sizes, summary, limits, key, buffers, scratch
    )
    if node.rows < 2 * node.min_rows:
        return -1.0, 0, 0
    gain, column, rule = split_by_histograms(
        data, rows[:n], node, limits.n_candidates, key, buffers, scratch
    )
    return gain * unit if gain >= 0 else -1.0, column, rule


@inline
def _push(
    pending: np.ndarray, left: int, start: int, middle: int, stop: int, depth: int
) -> None:
    """Stack two children, the smaller on top: the stack then stays under log2(rows)."""
    left_on_top = middle - start <= stop - middle
    for side in range(2):
        entry = pending[int(side != left_on_top)]
        entry[0], entry[3] = left + side, depth
        entry[1], entry[2] = (middle, stop) if side else (start, middle)


@kernel
def grow(
    data: Any,
    sample: Bag,
    sizes: np.ndarray,
    limits: Limits,
    seed: np.uint64,
    buffers: Buffers,
    pending: np.ndarray,
    scratch: SplitScratch,
    tree: Forest,
    counters: np.ndarray,
    importances: np.ndarray,
) -> None:
    """Split pending nodes for a tenth of a second or so, or until none is left.

    `pending` is a stack of (node, start, stop, depth). `sizes` is how many rows each
    row counts as; it is empty if leaves may be any size. `importances`
    gathers each column's decrease in impurity.
    """
    work = 0
    while counters[N_PENDING] and work < _WORK_PER_CALL:
        counters[N_PENDING] -= 1
        entry = pending[counters[N_PENDING]]
        index, start, stop, depth = entry[0], entry[1], entry[2], entry[3]
        n, copy = stop - start, depth & 1
        rows, weight = sample.rows[copy][start:], sample.weight[copy][start:]
        target = sample.target[copy][start:]
        work += (n + 32) * (limits.n_candidates + 16 + 2 * limits.n_classes)
        summary = Summary(np.float64(weight[0]), 0.0, 0.0, 1)
        if n > 1:
            summary = _summarize(weight, target, n)
        tree.weights[index] = summary.weight
        gain, column, rule = -1.0, 0, 0
        if summary.n_runs > 1 and depth < limits.max_depth:
            key = random_bits(seed, index)
            gain, column, rule = _search(
                data,
                rows,
                weight,
                target,
                n,
                sizes,
                summary,
                limits,
                key,
                buffers,
                scratch,
            )
        if gain < 0:
            _write_leaf(
                tree,
                index,
                counters,
                summary,
                limits.n_classes,
                weight,
                target[:n],
            )
            continue
        sides = buffers.sides[0]
        if rule < 0:
            rule = ~counters[N_SET_WORDS]
            counters[N_SET_WORDS] = write_level_set(
                column, data.n_bins[column], sides, tree.level_sets, ~rule
            )
        else:
            write_sides(rule, sides)
        importances[column] += gain
        left = counters[N_NODES]
        tree.nodes[index, RULE], tree.nodes[index, CHILD] = rule, left
        counters[N_NODES] += 2
        # A small node's rows are in cache from the search.
        bins = data.by_row[:, column] if n < _IN_CACHE else data.by_column[column]
        middle = _partition(sample, copy, start, stop, bins, sides)
        _push(pending[counters[N_PENDING] :], left, start, middle, stop, depth + 1)
        counters[N_PENDING] += 2

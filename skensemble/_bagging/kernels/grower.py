"""Growing one deep tree, depth first.

Each node sums its own rows, about its own mean and on its own scale, so a deep
node is as precise as the root whatever outliers the target has.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import inline, kernel
from ..._simd.pointers import by_reference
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
from ..._tree.kernels.histogram import FULL_SCALE, NARROW, WIDE, Cell, write_cells
from ..._tree.kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    VALUES,
    write_split,
)
from ..._tree.kernels.split import Node, plain_node
from . import pairs
from .search import split_by_histograms, split_by_pairs, split_two
from .state import Bag, Grower
from .targets import quantize_mixes, write_means

_WORK_PER_CALL = 2**27
IN_CACHE = 256
"""The search keeps so few rows in cache, with all their columns."""
MEAN_COUNT = 1.58  # of a row that a bootstrap has drawn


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
def summarize(weight: np.ndarray, target: np.ndarray, n: int) -> Summary:
    """Sum up the first `n` rows."""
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
    g: Grower, own: Bag, n: int, summary: Summary, width: int, by_class: bool
) -> Cell:
    """Write each row's cell, and return their sum."""
    (rows, weight, target), sizes = own, g.sizes
    g_scale = FULL_SCALE / np.sqrt(summary.squared_spread)
    h_scale = FULL_SCALE / summary.weight
    h_scale = np.floor(h_scale) if h_scale > 1 else h_scale  # keeps counts exact
    mean = target[0] + summary.excess / summary.weight
    gradient = hessian = count = splat(np.int32(0), LANES)
    for i in range(0, n, LANES):
        short_loop()
        inside = iota(LANES) < n - i
        share = where(inside, convert(load(weight, i, LANES), np.float64), 0.0)
        deviation = where(inside, load(target, i, LANES) - mean, 0.0)
        first = convert(rint(share * deviation * g_scale), np.int32)
        second = size = where(
            inside, convert(maximum(share * h_scale, 1.0), np.int32), 0
        )
        if g.limits.min_rows > 1:
            numbers = where(inside, load(rows, i, LANES), 0)
            size = where(inside, gather(sizes, numbers), 0)
        if by_class:
            first, second = second, size
        write_cells(g.stats, i, (first, second, size), width)
        gradient, hessian, count = gradient + first, hessian + second, count + size
    sums = reduce_sum(gradient), reduce_sum(hessian), reduce_sum(count)
    return Cell(np.int64(sums[0]), np.int64(sums[1]), np.int64(sums[2]))


@inline
def _number_classes(g: Grower, target: np.ndarray) -> None:
    """Give each class in the node a histogram, and total its weight."""
    k, total, previous = np.uint64(0), 0, target[0]
    for i in range(len(target)):
        short_loop()
        is_new = np.int64(target[i] != previous)
        k, previous = k + np.uint64(is_new), target[i]
        total = total * (1 - is_new) + g.stats[NARROW * i + 1]
        g.scratch.class_totals[k], g.planes[i] = total, k + np.uint64(1)


@inline
def _partition(
    bag: Bag, copy: int, start: int, stop: int, bins: np.ndarray, sides: np.ndarray
) -> int:
    """Move a node's rows to the other copy, and return where the right ones start."""
    rows, weight, target = bag
    here, there = np.uint64(copy), np.uint64(1 - copy)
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


@inline
def write_leaf(g: Grower, node: int, own: Bag, n: int, summary: Summary) -> None:
    """Store a leaf. Value 0 is the 1.0 that all leaves of one class share."""
    tree, n_classes, target = g.tree, g.limits.n_classes, own.target
    start = tree.starts[1, VALUES]
    if g.targets.n:
        tree.nodes[node, RULE] = ALL_OUTPUTS
        write_means(g.targets, own.rows[:n], own.weight, tree.values[start:])
        tree.starts[1, VALUES] += g.targets.n
    elif n_classes == 0:
        tree.nodes[node, RULE] = 0
        tree.values[start] = target[0] + summary.excess / summary.weight
        tree.starts[1, VALUES] += 1
    elif summary.n_runs == 1:
        tree.nodes[node, RULE], start = int(target[0]), 0
    else:
        tree.nodes[node, RULE] = ALL_OUTPUTS
        shares, total = tree.values[start : start + n_classes], 0.0
        shares[:] = 0
        for i in range(n):
            shares[int(target[i])] += own.weight[i]
            total += own.weight[i]
        for k in range(n_classes):
            shares[k] /= total
        tree.starts[1, VALUES] += n_classes
    tree.nodes[node, CHILD] = ~start


@inline
def _prepare(
    g: Grower, own: Bag, n: int, summary: Summary, key: np.uint64
) -> tuple[Node, float]:
    """Fill `g.stats`. Return the node, and the impurity that a gain of 1 is."""
    # Two classes split as their codes would in a regression.
    n_classes = summary.n_runs if g.limits.n_classes and summary.n_runs > 2 else 0
    n_classes = len(g.targets.stats) or n_classes  # mixes are searched as classes are
    width = WIDE if g.limits.min_rows > 1 and not n_classes else NARROW
    gradient, hessian, count = _quantize(g, own, n, summary, width, n_classes > 0)
    unit = summary.squared_spread / FULL_SCALE**2 / summary.weight
    impurity = FULL_SCALE**2  # in the search's units, for one degree of freedom
    min_rows, pivot = g.limits.min_rows, to_index(key, n_classes)
    if g.targets.n:
        scale, variance, pivot = quantize_mixes(
            g.targets, own.rows[:n], own.weight, gradient, key, g.scratch.class_totals
        )
        unit, impurity = summary.weight / scale**2, variance * scale**2
    elif n_classes:
        _number_classes(g, own.target[:n])
        unit, impurity = summary.weight, 1 / (n_classes - 1)
        for total in g.scratch.class_totals[:n_classes]:
            impurity -= (total / gradient) ** 2 / (n_classes - 1)
    elif g.limits.n_classes:
        unit *= 2 / (own.target[n - 1] - own.target[0]) ** 2
    chance_gain = impurity / max(n, summary.weight / MEAN_COUNT)
    sums = gradient, hessian, count
    return plain_node(*sums, width, min_rows, n_classes, pivot, chance_gain), unit


@inline
def _has_rows_to_split(g: Grower, rows: np.ndarray, n: int) -> bool:
    if n >= g.limits.min_split:
        return True
    size = 0
    for i in range(n):
        short_loop()
        size += g.sizes[rows[i]]
    return size >= g.limits.min_split


@inline
def _search(
    g: Grower, own: Bag, n: int, summary: Summary, key: np.uint64
) -> tuple[float, int, int]:
    """Return the best split's decrease in impurity, or less than 0, column and rule."""
    rows, weight, target = own
    is_plain = g.limits.min_rows == 1 and not g.targets.n
    if n == 2 and is_plain:
        column, rule = split_two(g, own, key)
        if column >= 0:
            distance = 2.0 if g.limits.n_classes else (target[0] - target[1]) ** 2
            return distance * weight[0] * weight[1] / summary.weight, column, rule
    if n <= pairs.MAX_ROWS and is_plain:
        pivot = target[to_index(key, n)] if g.limits.n_classes else -1.0
        squares, unit = pairs.write_stats(weight, target, n, pivot, g.gathered.stats)
        gain, column, rule = split_by_pairs(g, rows[:n], summary.weight, squares, key)
        return gain * unit if gain >= 0 else -1.0, column, rule
    node, unit = _prepare(g, own, n, summary, key)
    if node.rows < 2 * node.min_rows:
        return -1.0, 0, 0
    gain, column, rule = split_by_histograms(g, rows[:n], node, key)
    return gain * unit if gain >= 0 else -1.0, column, rule


@inline
def _push(
    pending: np.ndarray, left: int, start: int, middle: int, stop: int, depth: int
) -> None:
    """Stack two children, the smaller on top: the stack then stays under log2(rows)."""
    left_on_top = middle - start <= stop - middle
    for side in range(2):
        child = pending[int(side != left_on_top)]
        child.node, child.depth = left + side, depth
        child.start, child.stop = (middle, stop) if side else (start, middle)


@kernel
def grow(state: Grower, seed: np.uint64, n_pending: int) -> int:
    """Split pending nodes for a tenth of a second or so. Return how many are left."""
    g, work = by_reference(state), 0
    bag, limits, tree, ends = g.bag, g.limits, g.tree, g.tree.starts[1]
    while n_pending and work < _WORK_PER_CALL:
        n_pending -= 1
        top = g.pending[n_pending]
        node, start, stop, depth = top.node, top.start, top.stop, top.depth
        n, copy = stop - start, depth & 1
        own = Bag(
            bag.rows[copy][start:], bag.weight[copy][start:], bag.target[copy][start:]
        )
        n_cells = limits.n_candidates * (1 + len(g.targets.stats))
        work += (n + 32) * (n_cells + 16 + 2 * limits.n_classes + g.targets.n)
        summary = Summary(np.float64(own.weight[0]), 0.0, 0.0, 1)
        if n > 1:
            summary = summarize(own.weight, own.target, n)
        tree.weights[node] = summary.weight
        gain, column, rule = -1.0, 0, 0
        is_open = summary.n_runs > 1 and depth < limits.max_depth
        if is_open and _has_rows_to_split(g, own.rows, n):
            gain, column, rule = _search(g, own, n, summary, random_bits(seed, node))
        if gain < limits.min_decrease * tree.weights[0]:
            write_leaf(g, node, own, n, summary)
            continue
        sides, n_bins = g.sides[0], g.data.n_bins[column]
        tree.nodes[node, RULE] = write_split(tree, 0, rule, column, n_bins, sides)
        tree.nodes[node, CHILD] = left = ends[NODES]
        ends[NODES] += 2
        g.gains[column] += gain
        bins = g.data.by_row[:, column] if n < IN_CACHE else g.data.by_column[column]
        middle = _partition(bag, copy, start, stop, bins, sides)
        _push(g.pending[n_pending:], left, start, middle, stop, depth + 1)
        n_pending += 2
    return n_pending

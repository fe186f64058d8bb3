"""The search for a node's best split, in 16 columns' histograms at once.

For three or more classes the histogram of all rows is followed by one for each
class. Their cells are narrow, with the count as hessian and the weight as gradient.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ..._simd.hashing import to_index
from ..._simd.jit import Record, helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    fma,
    iota,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    reduce_max,
    short_loop,
    shuffler,
    splat,
    store,
    where,
)
from .histogram import NARROW, Group, clear, read_cell
from .nodes import numeric_rule

MISSING_RIGHT = 256
"""A cut is the last bin on the left, plus this if missing values go right."""

NOISE_STARTS = 4096
NOISE_PENALTY = 2.0
"""The chance gains that a level costs in a column that looks like noise."""
LAST_RESORT = 1e-6

_hessians = shuffler(lambda n: range(0, n, n // LANES))
_gradients = shuffler(lambda n: range(1, n, n // LANES))
_counts = shuffler(lambda n: range(n // LANES - 2, n, n // LANES))


class Cut(Record):
    """A thread's best split, with the sums on its left."""

    column: int
    rule: int
    """Numeric, or -1 for the set of levels in `sides`."""
    gain: float
    gradient: int
    hessian: int
    rows: int
    sides: Annotated[np.ndarray, (np.uint8, 256)]


class Node(NamedTuple):
    """A node's sums and the limits on its split, in the histogram's units."""

    gradient: int
    hessian: int
    rows: int
    width: int
    min_rows: int
    min_hessian: int
    l2: float
    smoothing: float
    """The hessian that pulls a level's mean toward the node's, when sorting levels."""
    chance_gain: float
    """What a cut of pure noise gains."""
    level_penalty: float
    """How many of those each level beyond two costs any column."""
    last_resort: float
    """The share of its gain that a doubted column keeps if the penalty is larger."""
    n_classes: int
    """The number of class histograms, or 0."""
    pivot: int
    """The class whose share sorts the levels."""
    constrained: bool
    lower: float
    upper: float
    noise: float
    """The scale of the random bonus that each cut's gain gets."""
    noise_start: int
    first_cut: int
    cut_step: int
    """Only every `cut_step`-th bin from `first_cut` on is tried as a cut."""


class SplitScratch(NamedTuple):
    """One thread's buffers for searching."""

    sorted_cells: np.ndarray
    keys: np.ndarray
    levels: np.ndarray
    class_left: np.ndarray
    class_totals: np.ndarray
    noise: np.ndarray
    n_levels: np.ndarray


class Split(NamedTuple):
    """A cut, with the sums on its left."""

    threshold: int
    next_bin: int
    """The first bin with rows on the right, or 0."""
    missing_right: int
    gradient: int
    hessian: int
    rows: int


@inline
def plain_node(
    gradient: int,
    hessian: int,
    rows: int,
    width: int,
    min_rows: int,
    n_classes: int,
    pivot: int,
    chance_gain: float,
) -> Node:
    """Make a node without shrinkage, constraint or noise."""
    # fmt: off
    return Node(
        gradient, hessian, rows, width, min_rows, min_hessian=0, l2=0.0, smoothing=0.0,
        n_classes=n_classes, pivot=pivot, constrained=False, lower=0.0, upper=0.0,
        noise=0.0, noise_start=0, first_cut=0, cut_step=1,
        chance_gain=chance_gain, level_penalty=0.0, last_resort=LAST_RESORT,
    )
    # fmt: on


@inline
def best_of(found: np.ndarray) -> int:
    """Pick among the threads' cuts. The first column wins a tie, as on one thread."""
    winner = 0
    for shard in range(1, len(found)):
        a, best = found[shard], found[winner]
        if a.gain > best.gain or (a.gain == best.gain and a.column < best.column):
            winner = shard
    return winner


@inline
def _gini_gain(
    cells: np.ndarray,
    at: int,
    size: int,
    sums: Vector,
    node: Node,
    scratch: SplitScratch,
) -> Vector:
    """Take in one more bin of each class, and rate the cut after it.

    The gain is the sum of the classes' squared excess on the left, over the product
    of both sides' weights.
    """
    left = convert(_gradients(sums, sums), np.float32)
    right = convert(node.gradient - _gradients(sums, sums), np.float32)
    share = left * (1 / node.gradient)
    total = splat(np.float32(0), LANES)
    for k in range(node.n_classes):
        short_loop()
        cell = load(cells, at + (k + 1) * size, 32)
        weight = load(scratch.class_left, k * LANES, LANES) + _gradients(cell, cell)
        store(scratch.class_left, k * LANES, weight)
        excess = convert(weight, np.float32) - share * scratch.class_totals[k]
        total = fma(excess, excess, total)
    return total / (left * right)


@inline
def newton_gain(sums: Vector, node: Node, signs: Vector, noise: Vector) -> Vector:
    """Rate a cut. Without constraints this is the gain, less a constant, times H.

    G_l²/H_l + G_r²/H_r - G²/H would cancel in float32; this form of it does not.
    """
    gradient, hessian = _gradients(sums, sums), _hessians(sums, sums)
    g_left = convert(gradient, np.float32)
    g_right = convert(node.gradient - gradient, np.float32)
    h_left = convert(hessian, np.float32) + node.l2
    h_right = convert(node.hessian - hessian, np.float32) + node.l2
    if node.constrained:
        left = minimum(maximum(g_left / h_left, node.lower), node.upper)
        right = minimum(maximum(g_right / h_right, node.lower), node.upper)
        whole = min(
            max(node.gradient / (node.hessian + node.l2), node.lower), node.upper
        )
        gain = g_left * (left - whole) + g_right * (right - whole)
        gain = where(signs * (right - left) >= 0, gain, -np.inf)
    else:
        imbalance = g_left * h_right - g_right * h_left
        gain = imbalance * (imbalance / (h_left * h_right))
    gain = fma(noise, node.noise, gain)
    return where(_both_reach(hessian, node.hessian, node.min_hessian), gain, -1)


@inline
def _both_reach(left: Vector, total: int, least: int) -> Vector:
    return (left >= least) & (left <= total - least)


@inline
def leaves_enough(sums: Vector, node: Node) -> Vector:
    """Tell whether each lane's sums, and the rest of the node, have enough rows."""
    return _both_reach(_counts(sums, sums), node.rows, node.min_rows)


@inline
def _scan(
    cells: np.ndarray,
    n_bins: int,
    lanes: int,
    node: Node,
    signs: Vector,
    scratch: SplitScratch,
    span: int,
) -> tuple[Vector, Vector]:
    """Rate every cut of 16 columns, and return each one's best gain and cut.

    Bins move from the right child to the left one at a time, so the left's sums are
    running sums. Missing values, bin 0, start on the left. If there are any, a
    second sweep leaves them on the right. `span` is the size of one bin's cells.
    """
    best, cuts = splat(np.float32(-1), LANES), splat(np.int32(0), LANES)
    in_use = splat(np.int32(lanes), LANES) >> iota(LANES) & 1 > 0
    missing = load(cells, 0, span)
    has_missing = bitmask(_counts(missing, missing) != 0) != 0
    for missing_right in range(1 + has_missing):
        left, next_cut = missing ^ missing, node.first_cut
        clear(scratch.class_left, node.n_classes * LANES)
        for bin in range(missing_right, n_bins - 1):
            left += load(cells, bin * span, span)
            n_left = _counts(left, left)
            has_enough_right = (n_left <= node.rows - node.min_rows) & in_use
            if bin & 7 == 7 and not bitmask(has_enough_right):
                break
            if node.n_classes:
                gain = _gini_gain(cells, bin * span, n_bins * span, left, node, scratch)
            elif bin >= next_cut:
                next_cut += node.cut_step if bin else 0
                noise = load(scratch.noise, node.noise_start + bin * LANES, LANES)
                gain = newton_gain(left, node, signs, noise)
            else:
                continue
            better = leaves_enough(left, node) & (gain > best)
            best = where(better, gain, best)
            cuts = where(better, bin + missing_right * MISSING_RIGHT, cuts)
    return where(in_use, best, -1), cuts


@helper
def _sort_levels(
    cells: np.ndarray, n_bins: int, column: int, node: Node, scratch: SplitScratch
) -> int:
    """Put the bins with rows in `scratch.levels`, by their mean. Count them."""
    keys, levels = scratch.keys, scratch.levels
    if node.n_classes:
        mean = scratch.class_totals[node.pivot] / node.gradient
    else:
        mean = node.gradient / node.hessian
    n = 0
    for bin in range(n_bins):
        short_loop()
        gradient, hessian, rows = read_cell(cells, bin, column, node.width)
        if node.n_classes:
            own = (node.pivot + 1) * n_bins + bin
            gradient, hessian = read_cell(cells, own, column, NARROW).gradient, gradient
        key = np.float32(
            (gradient - mean * hessian) / (hessian + node.smoothing + 1e-9)
        )
        # Integers in the floats' order, with the bin as the low byte to break ties.
        bits = np.int64(key.view(np.int32))
        keys[np.uint64(n)] = ((bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~255) | bin
        n += rows > 0
    for first in range(0, n, LANES):
        own, ranks = load(keys, first, LANES), splat(np.int32(0), LANES)
        for j in range(n):
            ranks += convert(own > keys[j], np.int32)
        for k in range(min(LANES, n - first)):
            short_loop()
            levels[np.uint64(lane(ranks, k))] = lane(own, k) & 255
    return n


@helper
def best_cuts(
    cells: np.ndarray,
    n_bins: int,
    lanes: int,
    categorical: bool,
    node: Node,
    signs: Vector,
    doubts: Vector,
    scratch: SplitScratch,
) -> tuple[Vector, Vector]:
    """Return each column's best gain, or -1, and its cut.

    `lanes` has a bit for each column to search. Categories are sorted, and then cut
    like numbers.
    """
    width = node.width
    if categorical:
        ordered, n_sorted = scratch.sorted_cells, n_bins + 1
        clear(ordered, (node.n_classes + 1) * n_sorted * LANES * width)
        for column in range(LANES):
            if not lanes >> column & 1:
                continue
            n_levels = _sort_levels(cells, n_bins, column, node, scratch)
            scratch.n_levels[column] = max(n_levels - 2, 0)
            for k in range(node.n_classes + 1):
                for rank in range(n_levels):
                    short_loop()
                    source = (k * n_bins + scratch.levels[rank]) * LANES + column
                    target = (k * n_sorted + rank + 1) * LANES + column
                    for half in range(0, width, 2):
                        cell = load(cells, source * width + half, 2)
                        store(ordered, target * width + half, cell)
        cells, n_bins = ordered, n_sorted
    if width == NARROW:
        gains, cuts = _scan(cells, n_bins, lanes, node, signs, scratch, 32)
    else:
        gains, cuts = _scan(cells, n_bins, lanes, node, signs, scratch, 64)
    if categorical:
        per_level = (
            maximum(doubts * NOISE_PENALTY, node.level_penalty) * node.chance_gain
        )
        penalty = load(scratch.n_levels, 0, LANES) * per_level
        least = where(doubts > 0, gains * node.last_resort, gains * 1e-3)
        gains = where(gains >= 0, maximum(gains - penalty, least), gains)
    return gains, cuts


@helper
def describe_cut(
    cells: np.ndarray,
    n_bins: int,
    categorical: bool,
    column: int,
    cut: int,
    node: Node,
    scratch: SplitScratch,
    sides: np.ndarray,
) -> Split:
    """Describe a cut from `best_cuts`; for categories, also fill `sides`.

    A level or a missing value that the node has not seen goes to the larger child.
    """
    threshold, missing_right = cut % MISSING_RIGHT, cut // MISSING_RIGHT
    n_levels = _sort_levels(cells, n_bins, column, node, scratch) if categorical else 0
    gradient = hessian = rows = 0
    for i in range(missing_right, threshold + (not categorical)):
        short_loop()
        bin = np.int64(scratch.levels[i]) if categorical else i
        cell = read_cell(cells, bin, column, node.width)
        gradient, hessian = gradient + cell.gradient, hessian + cell.hessian
        rows += cell.rows
    larger = int(2 * rows <= node.rows)
    next_bin = 0
    if categorical:
        for first in range(0, 256, 64):
            store(sides, first, splat(np.uint8(larger), 64))
        for rank in range(n_levels):
            short_loop()
            sides[scratch.levels[rank]] = rank >= threshold
    else:
        if read_cell(cells, 0, column, node.width).rows == 0:
            missing_right = larger
        for bin in range(threshold + 1, n_bins):
            if read_cell(cells, bin, column, node.width).rows:
                next_bin = bin
                break
    return Split(threshold, next_bin, missing_right, gradient, hessian, rows)


@inline
def keep_best(
    best: Cut,
    cells: np.ndarray,
    group: Group,
    found: tuple[Vector, Vector],
    node: Node,
    scratch: SplitScratch,
    key: np.uint64,
) -> None:
    """Replace `best`, if the gains and cuts `found` in a group hold a better one.

    The random `key` places a threshold in a run of empty bins; 0 is at its start.
    """
    (gains, cuts), n_bins, is_set = found, group.n_bins, group.categorical > 0
    gain = reduce_max(gains)
    if gain <= best.gain:
        return
    winner = lowest_bit(bitmask(gains == gain)) % LANES
    cut = np.int64(lane(cuts, winner))
    left = describe_cut(cells, n_bins, is_set, winner, cut, node, scratch, best.sides)
    best.gain, best.column, best.rule = gain, group.first_column + winner, -1
    best.gradient, best.hessian, best.rows = left.gradient, left.hessian, left.rows
    if not is_set:
        threshold = left.threshold if left.next_bin else 255
        if left.threshold and left.next_bin:
            threshold += to_index(key, left.next_bin - threshold)
        best.rule = numeric_rule(best.column, threshold, left.missing_right)

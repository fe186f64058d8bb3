"""Growing one deep tree, depth first.

Each node sums its own rows, about its own mean and on its own scale, so a deep
node is as precise as the root whatever outliers the target has.
"""

from typing import Any, NamedTuple

import numpy as np

from .hashing import random_bits, to_index
from .histogram import FULL_SCALE, NARROW, WIDE, add_rows, clear
from .jit import helper, inline, kernel
from .split import Node, Scratch, best_cuts, describe_cut
from .tree import (
    ALL_OUTPUTS,
    CHILD,
    RULE,
    Forest,
    numeric_rule,
    write_level_set,
    write_sides,
)
from .vector import (
    LANES,
    bitmask,
    count_bits,
    lane,
    load,
    lowest_bit,
    prefetch,
    reduce_max,
    shuffler,
    splat,
    store,
    where,
)

MAX_RANKED = 128
"""Up to this many rows, bins are replaced by their ranks, which are fewer."""

CHUNK = 1024
N_PENDING, N_NODES, N_SET_WORDS, N_VALUES = range(4)

_WORK_PER_CALL = 2**27
_four_times = shuffler(lambda n: list(range(n)) * 4)


class Sample(NamedTuple):
    """A tree's rows. Each array has two copies: a split moves rows to the other."""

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


class Buffers(NamedTuple):
    """One thread's working memory."""

    pending: np.ndarray
    """A stack of (node, start, stop, depth)."""
    columns: np.ndarray
    """A permutation of the columns, whose head is a node's candidates."""
    lanes: np.ndarray
    class_starts: np.ndarray
    stats: np.ndarray
    cells: np.ndarray
    gathered: np.ndarray
    ranks: np.ndarray
    counting: np.ndarray
    sides: np.ndarray


@inline
def _summarize(weight: np.ndarray, target: np.ndarray) -> tuple[float, float, float]:
    """Return the total weight, the mean, and a bound on sum(weight * |deviation|)."""
    total = first = second = 0.0
    for i in range(len(target)):
        deviation = target[i] - target[0]
        total += weight[i]
        first += weight[i] * deviation
        second += weight[i] * deviation * deviation
    spread = max(total * second - first * first, 1e-9 * total * second)
    return total, target[0] + first / total, np.sqrt(spread)


@inline
def _find_classes(target: np.ndarray, starts: np.ndarray) -> int:
    """Find where each run of a class starts, and count the runs."""
    n = 1
    for i in range(1, len(target)):
        starts[np.uint64(n)] = i
        n += target[i] != target[i - 1]
    starts[n] = len(target)
    return n


@helper
def _quantize(
    rows: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    sizes: np.ndarray,
    mean: float,
    scales: tuple[float, float],
    width: int,
    by_class: bool,
    stats: np.ndarray,
) -> tuple[int, int, int]:
    """Write each row's cell, and return their sum. `sizes` may be empty."""
    gradient = hessian = count = 0
    for i in range(len(rows)):
        h = int(max(weight[i] * scales[1], 1.0))
        g = h if by_class else int(np.rint(weight[i] * (target[i] - mean) * scales[0]))
        size = np.int64(sizes[np.uint64(rows[i])]) if len(sizes) else h
        at = np.uint64(i * width)
        stats[at], stats[at + np.uint64(1)] = g, h
        stats[at + np.uint64(width >> 1)] = size
        gradient, hessian, count = gradient + g, hessian + h, count + size
    return gradient, hessian, count


@inline
def _gather(
    by_row: np.ndarray, rows: np.ndarray, lanes: np.ndarray, out: np.ndarray
) -> None:
    """Copy the bins of the columns `lanes`, which are ascending, side by side."""
    stride, last = by_row.shape[1], len(rows) - 1
    adjacent = lanes[-1] - lanes[0] == len(lanes) - 1
    for i in range(len(rows)):
        ahead = np.int64(rows[np.uint64(min(i + 16, last))]) * stride
        prefetch(by_row, ahead + lanes[-1])
        row = np.uint64(rows[i])
        if adjacent:
            store(out, i * LANES, load(by_row, int(row) * stride + lanes[0], LANES))
        else:
            for k in range(len(lanes)):
                out[i, k] = by_row[row, np.uint64(lanes[k])]


@inline
def _rank(bins: np.ndarray, n: int, ranks: np.ndarray) -> None:
    """Replace each bin by 1 + the rows below it, four rows at a time. 0 stays 0."""
    for i in range(0, n, 4):
        own = load(bins, i * LANES, 64)
        rank = splat(np.uint8(1), 64)
        for j in range(n):
            other = load(bins, j * LANES, LANES)
            rank = where(_four_times(other, other) < own, rank + 1, rank)
        store(ranks, i * LANES, where(own == 0, own, rank))


@inline
def _build_histogram(
    by_row: np.ndarray,
    rows: np.ndarray,
    lanes: np.ndarray,
    n_bins: int,
    ranked: bool,
    node: Node,
    buffers: Buffers,
) -> None:
    size = n_bins * LANES * node.width
    clear(buffers.cells, (node.n_classes + 1) * size)
    bins = buffers.ranks if ranked else buffers.gathered
    for first in range(0, len(rows), CHUNK):
        n = min(CHUNK, len(rows) - first)
        _gather(by_row, rows[first : first + n], lanes, buffers.gathered)
        if ranked:
            _rank(buffers.gathered, n, bins)
        stats = buffers.stats[first * node.width :]
        for k in range(node.n_classes + 1):
            start = max(buffers.class_starts[k - 1] - first, 0) if k else 0
            stop = min(buffers.class_starts[k] - first, n) if k else n
            if start < stop:
                cells, part = buffers.cells[k * size :], buffers.counting[start:stop]
                add_rows(cells, bins, 0, len(lanes), part, stats, node.width)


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
def _next_lanes(
    candidates: np.ndarray, start: int, data: Any, lanes: np.ndarray
) -> tuple[int, int]:
    """Take up to 16 candidates of one kind. Return how many, and their most bins."""
    n = n_bins = 0
    categorical = data.categorical[candidates[start]]
    while n < min(LANES, len(candidates) - start):
        column = np.uint64(candidates[start + n])
        if data.categorical[column] != categorical:
            break
        lanes[n], n_bins = column, max(n_bins, data.n_bins[column])
        n += 1
    return n, n_bins


@inline
def _draw_candidates(
    columns: np.ndarray, start: int, stop: int, key: np.uint64, marks: np.ndarray
) -> None:
    """Shuffle fresh columns into `columns[start:stop]`, in ascending order."""
    for i in range(start, stop):
        j = np.uint64(i + to_index(random_bits(key, i), len(columns) - i))
        column = columns[j]
        columns[j] = columns[i]
        marks[np.uint64(column >> 6)] |= np.uint64(1) << np.uint64(column & 63)
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            columns[np.uint64(start)] = word * 64 + lowest_bit(bits)
            bits &= bits - np.uint64(1)
            start += 1


@inline
def _best_split(
    data: Any,
    rows: np.ndarray,
    node: Node,
    n_candidates: int,
    key: np.uint64,
    buffers: Buffers,
    marks: np.ndarray,
    scratch: Scratch,
) -> tuple[float, int, int]:
    """Return the best gain, or -1, with its column and rule.

    Columns are drawn until one can split. Ties, the rule in small nodes, go to a
    random column: always taking the first would make the trees alike.
    """
    columns, no_signs = buffers.columns, splat(np.float32(0), LANES)
    best, column, rule, n_tied, done, drawn = np.float32(-1), 0, 0, 0, 0, 0
    while done < drawn or (best < 0 and done < len(columns)):
        if done == drawn:
            drawn = min(done + n_candidates, len(columns))
            if n_candidates < len(columns):
                _draw_candidates(columns, done, drawn, key, marks)
        n_lanes, n_bins = _next_lanes(columns[:drawn], done, data, buffers.lanes)
        lanes = buffers.lanes[:n_lanes]
        done += n_lanes
        n_ranked = len(rows) if len(rows) < min(MAX_RANKED, n_bins - 1) else 0
        n_bins = n_ranked + 1 if n_ranked else n_bins
        _build_histogram(data.by_row, rows, lanes, n_bins, n_ranked > 0, node, buffers)
        categorical = data.categorical[lanes[0]]
        to_sort = (1 << n_lanes) - 1 if categorical else 0
        gains, cuts = best_cuts(buffers.cells, n_bins, to_sort, node, no_signs, scratch)
        gain = reduce_max(gains)
        if gain < max(best, 0):
            continue
        tied = bitmask(gains == gain)
        n_tied = count_bits(tied) + (n_tied if gain == best else 0)
        turn = to_index(random_bits(~key, done), n_tied)
        if turn < count_bits(tied):
            for _ in range(turn):
                tied &= tied - np.uint64(1)
            winner = lowest_bit(tied)
            best, column, cut = gain, lanes[winner], np.int64(lane(cuts, winner))
            rule = _adopt(
                column,
                categorical,
                winner,
                cut,
                n_bins,
                n_ranked,
                node,
                buffers,
                scratch,
            )
    return best, column, rule


@inline
def _partition(
    sample: Sample, source: int, start: int, stop: int, bins: np.ndarray, sides: Any
) -> int:
    """Move a node's rows to the other copy, and return where the right ones start."""
    rows, weight, target = sample.rows, sample.weight, sample.target
    here, there = np.uint64(source), np.uint64(1 - source)
    left, right = start, stop - 1
    for i in range(np.uint64(start), np.uint64(stop)):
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
    mean: float,
    n_classes: int,
    weight: np.ndarray,
    target: np.ndarray,
) -> None:
    """Store a leaf. Value 0 is the 1.0 that all leaves of one class share."""
    start = counters[N_VALUES]
    if n_classes == 0:
        tree.nodes[index, RULE], tree.values[start] = 0, mean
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
    sizes: np.ndarray,
    summary: tuple[float, float, float],
    limits: Limits,
    key: np.uint64,
    buffers: Buffers,
    scratch: Scratch,
) -> tuple[Node, float]:
    """Fill `buffers.stats`. Return the node, and the impurity that a gain of 1 is."""
    total, mean, spread = summary
    n_classes = _find_classes(target, buffers.class_starts) if limits.n_classes else 0
    # Two classes split as their codes would in a regression.
    n_classes = n_classes if n_classes > 2 else 0
    width = WIDE if len(sizes) and not n_classes else NARROW
    # A whole-number scale keeps whole-number weights exact.
    scales = FULL_SCALE / spread, FULL_SCALE / total
    scales = scales[0], np.floor(scales[1]) if scales[1] > 1 else scales[1]
    gradient, hessian, count = _quantize(
        rows, weight, target, sizes, mean, scales, width, n_classes > 0, buffers.stats
    )
    for k in range(n_classes):
        weight_of_class = 0
        for i in range(buffers.class_starts[k], buffers.class_starts[k + 1]):
            weight_of_class += buffers.stats[np.uint64(NARROW * i)]
        scratch.class_totals[k] = weight_of_class
    node = Node(
        *(gradient, hessian, count, width, limits.min_rows, 0, 0.0, 0.0),
        *(n_classes, to_index(key, n_classes), False, 0.0, 0.0, 0.0, 0, 0, 1),
    )
    if n_classes:
        return node, total
    unit = 1 / (scales[0] ** 2 * total)
    return node, unit * 2 / (target[-1] - target[0]) ** 2 if limits.n_classes else unit


@kernel
def grow(
    data: Any,
    sample: Sample,
    sizes: np.ndarray,
    limits: Limits,
    seed: np.uint64,
    buffers: Buffers,
    marks: np.ndarray,
    scratch: Scratch,
    tree: Forest,
    counters: np.ndarray,
    importances: np.ndarray,
) -> None:
    """Split pending nodes for a tenth of a second or so, or until none is left.

    `sizes` is how many rows each row counts as; it is empty if leaves may be any
    size. `importances` gathers each column's decrease in impurity.
    """
    work = 0
    while counters[N_PENDING] and work < _WORK_PER_CALL:
        counters[N_PENDING] -= 1
        entry = buffers.pending[counters[N_PENDING]]
        index, start, stop, depth = entry[0], entry[1], entry[2], entry[3]
        rows = sample.rows[depth & 1][start:stop]
        weight = sample.weight[depth & 1][start:stop]
        target = sample.target[depth & 1][start:stop]
        work += (len(rows) + 32) * (limits.n_candidates + 16 + 2 * limits.n_classes)
        summary = _summarize(weight, target)
        tree.weights[index] = summary[0]
        gain, column, rule, unit = np.float32(-1), 0, 0, 0.0
        if summary[2] > 0 and depth < limits.max_depth:
            key = random_bits(seed, index)
            node, unit = _prepare(
                rows, weight, target, sizes, summary, limits, key, buffers, scratch
            )
            if node.rows >= 2 * node.min_rows:
                gain, column, rule = _best_split(
                    data, rows, node, limits.n_candidates, key, buffers, marks, scratch
                )
        if gain < 0:
            _write_leaf(
                tree, index, counters, summary[1], limits.n_classes, weight, target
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
        importances[column] += gain * unit
        left = counters[N_NODES]
        tree.nodes[index, RULE], tree.nodes[index, CHILD] = rule, left
        counters[N_NODES] += 2
        middle = _partition(
            sample, depth & 1, start, stop, data.by_column[column], sides
        )
        # The smaller child goes on top, which keeps the stack under log2(rows).
        left_on_top = middle - start <= stop - middle
        for side in range(2):
            entry = buffers.pending[counters[N_PENDING] + (side != left_on_top)]
            entry[0], entry[3] = left + side, depth + 1
            entry[1], entry[2] = (middle, stop) if side else (start, middle)
        counters[N_PENDING] += 2

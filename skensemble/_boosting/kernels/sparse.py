"""A booster's search for cuts in a table that is mostly zeros.

A histogram has up to a cell for each of the table's entries, and a small node fills
few of them. So the lines that it touches are marked, and only those are read.
"""

import numpy as np

from ..._simd.hashing import random_bits, to_index
from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    compress,
    count_bits,
    gather,
    iota,
    lane,
    load,
    lowest_bit,
    prefetch,
    reinterpret,
    short_loop,
    splat,
    store,
    where,
)
from ..._tree.kernels import split
from ..._tree.kernels.histogram import WIDE, add_cell, read_cell
from ..._tree.kernels.nodes import TreeView
from ..._tree.kernels.sparse import find_leaves
from ..._tree.kernels.tails import NO_KEY, UPPER, column_of_key, rule_for_tip
from .search import describe_node
from .state import START, STOP, BoosterState, Branch, can_split, count_rows

LINE = LANES * WIDE
SPARE_HISTOGRAMS = 2

_FREE = -1
_ENTRIES_PER_LINE = 4  # with more, marking costs more than reading every line
_AHEAD = 4


@helper
def _list_marked(b: BoosterState, part: int, slot: int) -> slice:
    """List a part's marked lines, and return where in `lines`."""
    s, n = b.sparse, 0
    first, stop = s.strips.part_starts[part], s.strips.part_starts[part + 1]
    marks, lines = s.marks[slot], s.lines[first:]
    for line in range(first, stop, LANES):
        is_marked = load(marks, line, LANES) != 0
        store(lines, n, compress(iota(LANES) + line, is_marked))
        n += count_bits(bitmask(is_marked))
    return slice(first, first + n)


@helper
def _take_histogram(b: BoosterState, part: int, node: int) -> int:
    """Give a node the first free histogram, empty."""
    s, slot = b.sparse, 0
    while s.owners[part, slot] != _FREE:
        slot += 1
    s.owners[part, slot], cells, marks = node, s.histograms[slot], s.marks[slot]
    for line in b.sparse.lines[_list_marked(b, part, slot)]:
        store(cells, np.int64(line) * LINE, splat(np.int32(0), LINE))
        marks[np.uint32(line)] = 0
    return slot


@inline
def count_entries(b: BoosterState, node: int) -> int:
    """Return about how many entries a node's rows have."""
    return count_rows(b, node) * len(b.sparse.strips.cells) // len(b.rows.weight)


@helper
def _fill(b: BoosterState, part: int, node: int, parent_slot: int) -> int:
    """Build a node's histogram, and subtract it from its parent's. Return its slot."""
    s, slot = b.sparse, _take_histogram(b, part, node)
    own, marks, places = s.histograms[slot], s.marks[slot], s.strips.cells
    parent, order = s.histograms[parent_slot], b.order[b.branches[node].depth & 1]
    starts = s.strips.row_starts[part * len(b.rows.weight) :]
    is_large = count_entries(b, node) > _ENTRIES_PER_LINE * len(marks)
    for shard in range(len(b.ranges)):
        rows = order[b.ranges[shard, node, START] : b.ranges[shard, node, STOP]]
        for i in range(len(rows)):
            row = np.int64(rows[i])
            prefetch(places, starts[rows[min(i + _AHEAD, len(rows) - 1)]])
            cell = reinterpret(load(b.stats, row * WIDE, WIDE), np.int64)
            entries = places[starts[row] : starts[row + 1]]
            if is_large:
                for place in entries:
                    short_loop()
                    add_cell(own, np.int64(place) * WIDE, cell, WIDE)
                continue
            for place in entries:
                short_loop()
                add_cell(own, np.int64(place) * WIDE, cell, WIDE)
                marks[np.uint64(place) // np.uint64(LANES)] = 1
                if parent_slot != _FREE:
                    add_cell(parent, np.int64(place) * WIDE, 0 - cell, WIDE)
    if is_large:
        first, stop = s.strips.part_starts[part], s.strips.part_starts[part + 1]
        marks[first:stop] = 1
        if parent_slot != _FREE:
            for at in range(first * LINE, stop * LINE, LINE):
                store(parent, at, load(parent, at, LINE) - load(own, at, LINE))
    return slot


@inline
def _draw_lanes(b: BoosterState, strip: int, key: int) -> Vector:
    """Make each lane's column a candidate by chance."""
    tickets = load(b.sparse.strips.tickets, strip * LANES, LANES)
    hashes = (tickets ^ np.int32(key)) * 0x2C1B3C6D
    hashes = (hashes ^ hashes >> 15 ^ np.int32(key >> 32)) * 0x297A2D39
    share, luck = min(b.recipe.n_candidates / b.tree.n_allowed, 1), hashes >> 2
    if b.tree.n_allowed < len(b.allowed):
        keys = load(b.sparse.strips.first_keys, strip * LANES, LANES)
        luck = where(gather(b.allowed, column_of_key(keys)) > 0, luck, 1 << 29)
    return luck + (1 << 29) < int(share * (1 << 30))


@helper
def _offer(
    b: BoosterState, cells: np.ndarray, run: range, k: int, gain: float, best: split.Cut
) -> bool:
    """Take the cut after a run of one lane's cells, if it has rows and is better.

    The first key wins a tie, whichever thread finds it.
    """
    strips, line = b.sparse.strips, run.stop - 1
    strip = strips.strip_of_line[line]
    while line >= run.start and not read_cell(cells, line, k, WIDE).rows:
        line -= 1
    key = strips.first_keys[strip, k] + line - strips.line_starts[strip]
    is_better = gain > best.gain or (gain == best.gain and key < best.column)
    if line < run.start or not is_better:
        return False
    best.gain, best.column, best.rule = gain, key, NO_KEY
    for later in range(run.stop, strips.line_starts[strip + 1]):
        if read_cell(cells, later, k, WIDE).rows:
            best.rule = key + later - line
            break
    return True


@inline
def _run_around(line: int, strip: range, step: int, phase: int) -> range:
    """Return the lines between two cuts that are tried, which are `step` apart."""
    if step == 1:
        return range(line, line + 1)
    first = line - np.int64(np.uint32(line - strip.start + phase) % np.uint32(step))
    return range(max(first, strip.start), min(first + step, strip.stop))


@helper
def _scan(
    b: BoosterState, part: int, slot: int, branch: Branch, best: split.Cut
) -> None:
    """Replace `best`, if one of a part's tips is a better cut.

    Only lines with rows may decide, as the marks vary with the number of parts.
    """
    strips, cells = b.sparse.strips, b.sparse.histograms[slot]
    node, key = describe_node(b, branch, 0, 1), np.int64(random_bits(~branch.key, 0))
    tip, signs = splat(np.int32(0), LINE), splat(np.float32(0), LANES)
    own, step, chance, drawn = range(0), 1, 0, signs > 0
    lines = b.sparse.lines[_list_marked(b, part, slot)]
    noises, bar = b.search_scratch.noise, np.float32(max(best.gain, 0))
    for i in range(len(lines)):
        line = np.int64(np.uint32(lines[np.uint64(i)]))
        if line >= own.stop:
            strip = np.int64(np.uint32(strips.strip_of_line[line]))
            own = range(strips.line_starts[strip], strips.line_starts[strip + 1])
            keys = load(strips.first_keys, strip * LANES, LANES)
            tip, signs = tip ^ tip, load(strips.signs, strip * LANES, LANES)
            chance = to_index(random_bits(key, lane(keys, 0)), split.NOISE_STARTS)
            drawn, step = _draw_lanes(b, strip, key), 1
            if own.stop - own.start >= 2 * b.recipe.n_cuts:
                step = (own.stop - own.start) // b.recipe.n_cuts
        if not bitmask(drawn):
            continue
        tip += load(cells, line * LINE, LINE)
        run = _run_around(line, own, step, chance)
        if step > 1 and i + 1 < len(lines) and lines[np.uint64(i + 1)] < run.stop:
            continue
        noise = load(noises, chance + (run.start - own.start) * LANES, LANES)
        gains = split.newton_gain(tip, node, signs, noise)
        hits = bitmask(drawn & split.leaves_enough(tip, node) & (gains >= bar))
        while hits:
            k = lowest_bit(hits) % LANES
            hits &= hits - np.uint64(1)
            if _offer(b, cells, run, k, lane(gains, k), best):
                bar, best.hessian = lane(gains, k), lane(tip, WIDE * k)
                best.gradient = lane(tip, WIDE * k + 1)
                best.rows = lane(tip, WIDE * k + 2)


@inline
def _search_part(b: BoosterState, part: int, found: np.ndarray) -> None:
    tree, owners, parent_slot = b.tree, b.sparse.owners[part], _FREE
    for slot in range(len(owners)):
        if not tree.larger:
            owners[slot] = _FREE
        elif owners[slot] == tree.parent:
            parent_slot = slot
    for child in range(2 if tree.larger else 1):
        node = tree.larger if child else tree.smaller
        branch, slot = b.branches[node], parent_slot
        if not child or parent_slot == _FREE:
            slot = _fill(b, part, node, parent_slot)
        if can_split(b, branch):
            _scan(b, part, slot, branch, found[child])
        # Nodes share no rows, so those that keep theirs leave the spare ones free.
        is_large = branch.rows * (len(owners) - SPARE_HISTOGRAMS) >= b.branches[0].rows
        is_needed = branch.depth + 1 < b.recipe.max_depth and branch.rows > 0
        owners[slot] = node if is_large and is_needed else _FREE


@helper
def search(b: BoosterState, shard: int) -> None:
    """Find each new node's best tip in one thread's parts.

    It is noted as a cut, with its key as the column and the next key as the rule.
    """
    found = b.found[shard]
    found[0].gain = found[1].gain = -1
    for part in range(shard, len(b.sparse.owners), len(b.found)):
        _search_part(b, part, found)


@inline
def turn_tips_into_cuts(b: BoosterState) -> None:
    """Leave each new node's best tip alone in `b.found`, as a dense search would."""
    for child in range(2):
        found = b.found[:, child]
        winner = split.best_of(found)
        for shard in range(len(found)):
            found[shard].gain = found[shard].gain if shard == winner else -1
        best = found[winner]
        branch = b.branches[b.tree.larger if child else b.tree.smaller]
        if best.gain < 0:
            continue
        key, is_larger = best.column, 2 * best.rows > branch.rows
        best.rule = rule_for_tip(b.sparse.strips.tails, key, best.rule, is_larger)
        best.column = column_of_key(key)
        if key & UPPER:  # the tip is the right child
            best.gradient = branch.gradient - best.gradient
            best.hessian = branch.hessian - best.hessian
            best.rows = branch.rows - best.rows


@inline
def route(b: BoosterState, grown: TreeView, first: int, n: int) -> None:
    """Find the leaves of `n` rows from `first`."""
    find_leaves(grown, b.data.entries, first, n, b.sparse.rows, b.leaves.of_row[first:])

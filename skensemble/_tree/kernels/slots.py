"""Applying a small tree to many rows, a split at a time, with rows as lanes.

A row's slot is a byte that numbers its leaf so far. A left child keeps its parent's
slot, and the k-th split gives its right child slot k.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ..._simd.jit import Record, helper, inline
from ..._simd.targets import AVX512, can_permute, instruction_set
from ..._simd.vector import (
    Vector,
    convert,
    gather,
    iota,
    load,
    lookup,
    reinterpret,
    short_loop,
    splat,
    store,
    where,
)
from .binning import TILE
from .nodes import (
    CHILD,
    RULE,
    TreeView,
    column_of,
    decode,
)

MAX_SLOTS = 256
"""A tree with more leaves than a byte can number is walked."""

_HAS_WIDE_PERMUTES = can_permute(64, 64)
_SPAN = 512 if instruction_set() == AVX512 else 256  # half the registers, or less


class SlotTest(Record):
    """A split of a small tree. Bytes are held four times, to load them broadcast."""

    at: int
    """Where its column's bins start."""
    slot: np.uint32
    ahead: np.uint32
    """The slot of the rows that go right."""
    shift: np.uint32
    cut: np.uint32
    """A bin goes right if int8(bin + shift) > cut. AVX2 compares no unsigned bytes."""
    node: np.uint32
    is_set: np.uint32
    set_words: Annotated[np.ndarray, (np.uint32, 8)]


class SlotScratch(NamedTuple):
    """One thread's buffers for one small tree."""

    tests: np.ndarray
    slot_of_node: np.ndarray
    node_of_slot: np.ndarray
    slot_values: np.ndarray


@inline
def _four_times(byte: int) -> int:
    return (byte & 255) * 0x01010101


@inline
def _list_tests(tree: TreeView, stride: int, scratch: SlotScratch) -> int:
    """Give each leaf a slot, and list the splits. Return their number."""
    (nodes, level_sets, _), tests, n_tests = tree, scratch.tests, 0
    for node in range(len(nodes)):  # without a branch, which would be a coin toss
        tests[np.uint64(n_tests)].node = node
        n_tests += nodes[node, CHILD] >= 0
    slot_of_node, node_of_slot = scratch.slot_of_node, scratch.node_of_slot
    slot_of_node[0] = node_of_slot[0] = 0
    for k in range(n_tests):
        test = tests[k]
        rule, left = np.int64(nodes[test.node, RULE]), nodes[test.node, CHILD]
        slot, ahead = slot_of_node[test.node], k + 1
        slot_of_node[np.uint64(left)], slot_of_node[np.uint64(left + 1)] = slot, ahead
        node_of_slot[slot], node_of_slot[ahead] = left, left + 1
        test.at, test.is_set = column_of(rule, level_sets) * stride, rule < 0
        test.slot, test.ahead = _four_times(slot), _four_times(ahead)
        _, threshold, missing_right = decode(rule)
        test.shift = _four_times(128 - missing_right)
        test.cut = _four_times(128 + threshold - missing_right)
        if rule < 0:
            for word in range(min(8, len(level_sets) - ~rule - 1)):
                short_loop()
                test.set_words[word] = level_sets[~rule + 1 + word]
    return n_tests


def _slot_finder(n_rows: int) -> Any:
    """Make a function that finds the slots of so many rows, all held in registers.

    It takes them in two halves, as AVX-512 has few registers for masks.
    """
    half, n_words = n_rows // 2, n_rows // 8

    @inline
    def spread(word: int) -> Vector:
        return reinterpret(splat(word, n_words), np.int8)

    @inline
    def by_cut(slots: Vector, test: SlotTest, bins: np.ndarray, row: int) -> Vector:
        own = reinterpret(load(bins, test.at + row, half), np.int8)
        right = own + spread(test.shift) > spread(test.cut)
        return where((slots == spread(test.slot)) & right, spread(test.ahead), slots)

    @inline
    def by_set(slots: Vector, test: SlotTest, bins: np.ndarray, row: int) -> Vector:
        own = load(bins, test.at + row, half)
        set_bytes = reinterpret(load(test.set_words, 0, 8), np.uint8)
        powers = splat(np.uint8(1), 8) << convert(iota(8), np.uint8)
        right = lookup(set_bytes, own >> 3) & lookup(powers, own) != 0
        return where((slots == spread(test.slot)) & right, spread(test.ahead), slots)

    @inline
    def find(tests: np.ndarray, bins: np.ndarray, row: int, out: np.ndarray) -> None:
        low = high = splat(np.int8(0), half)
        k, n_tests = np.uint64(0), np.uint64(len(tests))
        while k < n_tests:
            # A loop for each kind. After an `if`, LLVM would merge the two masks.
            while k < n_tests and not tests[k].is_set:
                low = by_cut(low, tests[k], bins, row)
                high = by_cut(high, tests[k], bins, row + half)
                k += np.uint64(1)
            while k < n_tests and tests[k].is_set:
                low = by_set(low, tests[k], bins, row)
                high = by_set(high, tests[k], bins, row + half)
                k += np.uint64(1)
        store(out, 0, reinterpret(low, np.uint8))
        store(out, half, reinterpret(high, np.uint8))

    return find


_slots_of_span, _slots_of_tile = _slot_finder(_SPAN), _slot_finder(TILE)


@helper
def fill_slots(
    tree: TreeView,
    bins: np.ndarray,
    start: int,
    n: int,
    scratch: SlotScratch,
    slots: np.ndarray,
) -> int:
    """Find the slots of `n` rows from `start`, and return the number of slots."""
    tests = scratch.tests[: _list_tests(tree, bins.shape[1], scratch)]
    padded = (n + TILE - 1) & -TILE
    if padded < _SPAN:
        for i in range(0, n, TILE):
            _slots_of_tile(tests, bins, start + i, slots[i:])
    else:
        for i in range(0, n, _SPAN):
            first = min(i, padded - _SPAN)  # the last span overlaps the one before
            _slots_of_span(tests, bins, start + first, slots[first:])
    return len(tests) + 1


@inline
def add_by_slot(
    tree: TreeView,
    n_slots: int,
    slots: np.ndarray,
    n: int,
    scratch: SlotScratch,
    scores: np.ndarray,
) -> None:
    """Add the value of each of `n` rows' slots to its score."""
    table = scratch.slot_values
    for slot in range(n_slots):
        table[slot] = tree.values[~tree.nodes[scratch.node_of_slot[slot], CHILD]]
    n_whole = n - n % 32
    if _HAS_WIDE_PERMUTES and n_slots <= 64:
        values = load(table, 0, 64)
        for i in range(0, n_whole, 32):
            found = lookup(values, load(slots, i, 32))
            store(scores, i, load(scores, i, 32) + found)
    else:
        for i in range(0, n_whole, 8):
            found = gather(table, load(slots, i, 8))
            store(scores, i, load(scores, i, 8) + found)
    for i in range(n_whole, n):
        short_loop()
        scores[i] += table[slots[i]]

"""Logistic SGD for a block of members, which advance in lockstep as SIMD lanes."""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.vector import (
    LANES,
    Vector,
    bitmask,
    convert,
    fma,
    iota,
    lane,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ..._simd.vector_math import exp, log
from . import rules
from .layouts import (
    AHEAD,
    DenseRows,
    SparseRows,
    Step,
    by_layout,
    count_tiles,
    dots,
    span,
    update,
)

SCALE, DECAY, STEP, LOSS, PRODUCT, DUE, N_VECTORS = range(7)
"""The float32 vectors that a group keeps during a chunk.

The loss so far is LOSS + log(PRODUCT): one logarithm then serves a whole chunk.
"""

_NEGLIGIBLE = -40.0  # a smaller exponent would lead to slow subnormal numbers


class Order(NamedTuple):
    """How an epoch draws from a table whose rows are sorted by class."""

    n_draws: int
    low_bits: int
    n_high: int
    class_starts: np.ndarray
    first_rows: np.ndarray
    """The first row of each draw's cell of weight. Empty if weights are equal."""
    row_ends: np.ndarray
    """Cumulative weights, in fixed-point draws."""


class Block(NamedTuple):
    """The state of groups of members. Arrays are (group, ..., lane)."""

    members: np.ndarray
    weights: np.ndarray
    received: np.ndarray
    """The L1 penalty that each weight has had. Empty without L1."""
    bias: np.ndarray
    loss: np.ndarray
    """Summed over this epoch so far."""
    n_lanes: int
    batch_size: int
    fit_intercept: bool
    shared: bool
    """Whether the members of each group have one seed."""


class ChunkScratch(NamedTuple):
    """Buffers for one chunk."""

    keys: np.ndarray
    rows: np.ndarray
    vectors: np.ndarray
    outputs: np.ndarray


@inline
def _permute(positions: Vector, keys: Vector, order: Order) -> Vector:
    cells = rules.shuffle(positions, keys, order.low_bits, order.n_high)
    while bitmask(cells >= order.n_draws):
        again = rules.shuffle(cells, keys, order.low_bits, order.n_high)
        cells = where(cells >= order.n_draws, again, cells)
    return cells


@helper
def _draw_own(
    order: Order, keys: np.ndarray, rows: np.ndarray, position: int, n: int, lanes: int
) -> None:
    """Fill `rows`, which is (step, lane), with each member's next `n` rows."""
    for i in range(n):
        at = splat(np.uint32(min(position + i, order.n_draws - 1)), LANES)
        store(rows, i * LANES, _permute(at, load(keys, 0, LANES), order))
    if len(order.first_rows):
        for i in range(n):
            for m in range(LANES):
                cell, key = np.int64(rows[i, m]), np.int64(keys[m])
                rows[i, m] = (
                    rules.weighted_row(cell, key, order.first_rows, order.row_ends)
                    if m < lanes
                    else 0
                )


@helper
def _draw_shared(
    order: Order, keys: np.ndarray, rows: np.ndarray, position: int, n: int
) -> None:
    """Fill `rows` for members with one seed. Here the lanes are steps."""
    for first in range(0, n, LANES):
        at = minimum(iota(LANES) + (position + first), order.n_draws - 1)
        cells = _permute(convert(at, np.uint32), splat(keys[0], LANES), order)
        for i in range(first, min(first + LANES, n)):
            row = np.int64(lane(cells, i - first))
            if len(order.first_rows):
                key = np.int64(keys[0])
                row = rules.weighted_row(row, key, order.first_rows, order.row_ends)
            store(rows, i * LANES, splat(np.uint32(row), LANES))


@inline
def _shrink_vector(
    weights: Any, received: Any, at: int, due: Vector, keep: float
) -> None:
    weight, had = rules.shrink(load(weights, at, LANES), load(received, at, LANES), due)
    store(weights, at, weight)
    store(received, at, had * keep)


@helper
def _shrink_all(
    weights: np.ndarray, received: np.ndarray, due: np.ndarray, keep: float
) -> None:
    """Apply the L1 penalty to all weights of a group, and `keep` a share on file."""
    n_outer, n_lanes, n_inner = weights.shape
    for outer in range(n_outer):
        for m in range(n_lanes if n_inner > 1 else 1):
            penalty = splat(due[m], LANES) if n_inner > 1 else load(due, 0, LANES)
            start = (outer * n_lanes + m) * n_inner
            for at in range(start, start + n_inner, LANES):
                _shrink_vector(weights, received, at, penalty, keep)


def _shrink_dense(table: DenseRows, step: Any) -> None:
    weights, received, due, _, _ = step
    _shrink_all(weights, received, due, 1.0)


def _shrink_sparse(table: SparseRows, step: Any) -> None:
    weights, received, due, rows, n_outputs = step
    pitch = 1 if n_outputs == 1 else (n_outputs + 3) & -4
    for m in range(weights.shape[1]):
        weight, had = weights[0, m], received[0, m]
        for row in rows[:, m]:
            start, end = span(table, row)
            for column in table.columns[start:end]:
                for at in range(column * pitch, column * pitch + n_outputs):
                    weight[at], had[at] = rules.shrink(weight[at], had[at], due[m])


def _shrink_shared_sparse(table: SparseRows, step: Any) -> None:
    weights, received, due, rows, n_outputs = step
    for row in rows[:, 0]:
        start, end = span(table, row)
        for column in table.columns[start:end]:
            for k in range(n_outputs):
                at = (k * table.n_columns + column) * LANES
                _shrink_vector(weights, received, at, load(due, 0, LANES), 1.0)


_shrink_before_reading = by_layout(
    _shrink_dense, _shrink_sparse, _shrink_dense, _shrink_shared_sparse
)


@helper
def _fold_scale(weights: np.ndarray, m: int, factor: float) -> None:
    for outer in range(weights.shape[0]):
        for inner in range(weights.shape[2]):
            weights[outer, m, inner] *= factor


@inline
def _prepare_chunk(
    table: Any,
    order: Order,
    block: Block,
    scratch: ChunkScratch,
    position: int,
    length: int,
) -> None:
    """Draw a chunk's rows, set its rates, and apply the L1 penalty that is due."""
    has_l1 = block.received.size > 0
    for group in range(len(block.members)):
        keys, rows = scratch.keys[group], scratch.rows[group]
        vectors, weights = scratch.vectors[group], block.weights[group]
        for m in range(block.n_lanes):
            member = block.members[group, m]
            factor = rules.take_scale(member)
            if factor != 1:
                _fold_scale(weights, m, factor)
                if has_l1:
                    _fold_scale(block.received[group], m, factor)
            vectors[SCALE, m], vectors[DUE, m] = member["scale"], member["l1_due"]
            vectors[STEP, m], vectors[DECAY, m] = rules.plan_chunk(
                member, position, length, order.n_draws, block.batch_size
            )
            vectors[LOSS, m], vectors[PRODUCT, m] = 0, 1
            if member["epoch"] < member["horizon"]:
                keys[0 if block.shared else m] = rules.epoch_key(member)
        if block.shared:
            _draw_shared(order, keys, rows, position, length + AHEAD)
        else:
            _draw_own(order, keys, rows, position, length + AHEAD, block.n_lanes)
        if has_l1:
            received, n_outputs = block.received[group], block.bias.shape[1]
            step = weights, received, vectors[DUE], rows[:length], n_outputs
            _shrink_before_reading(table, step)


@inline
def _binary_step(
    step: Step, order: Order, bias: np.ndarray, at: int, scale: Vector, gain: Vector
) -> tuple[Vector, Vector]:
    """Turn dot products into step sizes. Return a and b of the losses a + log(b)."""
    margin = fma(load(step.outputs, step.output, LANES), scale, load(bias, at, LANES))
    positive = load(step.rows, step.row, LANES) >= order.class_starts[1]
    odds = exp(maximum(_NEGLIGIBLE, -abs(margin)))  # of the less likely class
    against = where(positive, -margin, margin)
    error = where(against > 0, 1.0, odds) * where(positive, gain, -gain)
    store(step.outputs, step.output, error / (1.0 + odds))
    return maximum(0.0, against), 1.0 + odds


@inline
def _softmax_step(
    step: Step, order: Order, bias: np.ndarray, at: int, scale: Vector, gain: Vector
) -> Vector:
    """Turn dot products into step sizes, and return the losses."""
    rows, starts = load(step.rows, step.row, LANES), order.class_starts
    largest = own = splat(np.float32(-np.inf), LANES)
    for k in range(step.n_outputs):
        dot = load(step.outputs, step.output + k * LANES, LANES)
        margin = fma(dot, scale, load(bias, at + k * LANES, LANES))
        store(step.outputs, step.output + k * LANES, margin)
        largest = maximum(largest, margin)
        own = where(rows >= starts[k], margin, own)
    total = splat(np.float32(0), LANES)
    for k in range(step.n_outputs):
        margin = load(step.outputs, step.output + k * LANES, LANES)
        odds = exp(maximum(_NEGLIGIBLE, margin - largest))
        store(step.outputs, step.output + k * LANES, odds)
        total += odds
    share = -gain / total
    for k in range(step.n_outputs):
        odds = load(step.outputs, step.output + k * LANES, LANES)
        target = where((rows >= starts[k]) & (rows < starts[k + 1]), gain, 0.0)
        store(step.outputs, step.output + k * LANES, fma(odds, share, target))
    return log(total) + (largest - own)


class Sizes(NamedTuple):
    """The lengths of the inner loops."""

    batch: int
    n_outputs: int
    n_tiles: int


@inline
def _locate(
    block: Block, scratch: ChunkScratch, sizes: Sizes, group: int, i: int, slot: int
) -> Step:
    """Find row `i` of the chunk, which is row `slot` of its batch."""
    weights, outputs = block.weights, scratch.outputs
    return Step(
        scratch.rows,
        (group * scratch.rows.shape[1] + i) * LANES,
        weights,
        group * weights.shape[1] * weights.shape[2] * weights.shape[3],
        outputs,
        (group * sizes.batch + slot) * outputs.shape[2] * LANES,
        sizes.n_outputs,
        block.n_lanes,
        sizes.n_tiles,
    )


@inline
def _take_steps(
    table: Any,
    order: Order,
    block: Block,
    scratch: ChunkScratch,
    length: int,
    sizes: Sizes,
) -> None:
    """Run through a chunk. Groups take turns, to hide each other's latency."""
    vectors, bias, n_outputs = scratch.vectors, block.bias, sizes.n_outputs
    for start in range(0, length, sizes.batch):
        for group in range(len(bias)):
            at, first = group * N_VECTORS * LANES, group * n_outputs * LANES
            scale = load(vectors, at + SCALE * LANES, LANES)
            decayed = scale * load(vectors, at + DECAY * LANES, LANES)
            gain = load(vectors, at + STEP * LANES, LANES) / decayed
            loss = load(vectors, at + LOSS * LANES, LANES)
            for slot in range(sizes.batch):
                step = _locate(block, scratch, sizes, group, start + slot, slot)
                dots(table, step)
                if n_outputs == 1:
                    wrong, total = _binary_step(step, order, bias, first, scale, gain)
                    if sizes.batch == 1:  # then at most CHUNK factors of at most 2
                        product = load(vectors, at + PRODUCT * LANES, LANES)
                        store(vectors, at + PRODUCT * LANES, product * total)
                        loss += wrong
                    else:
                        loss += wrong + log(total)
                else:
                    loss += _softmax_step(step, order, bias, first, scale, gain)
            store(vectors, at + SCALE * LANES, decayed)
            store(vectors, at + LOSS * LANES, loss)
        for group in range(len(bias)):
            scale = load(vectors, (group * N_VECTORS + SCALE) * LANES, LANES)
            for slot in range(sizes.batch):
                step = _locate(block, scratch, sizes, group, start + slot, slot)
                update(table, step)
                for k in range(n_outputs if block.fit_intercept else 0):
                    at = (group * n_outputs + k) * LANES
                    change = load(step.outputs, step.output + k * LANES, LANES)
                    store(bias, at, fma(change, scale, load(bias, at, LANES)))


@helper
def _train_chunk(
    table: Any, order: Order, block: Block, scratch: ChunkScratch, length: int
) -> None:
    """Take a chunk's steps, and add up its losses."""
    batch, n_outputs = min(block.batch_size, length), block.bias.shape[1]
    n_tiles = count_tiles(table, None)
    # Short loops cost more to run than their work does. With constants for their
    # lengths, the compiler makes a copy that has no loops.
    if batch > 1 or n_outputs > 1:
        sizes = Sizes(batch, n_outputs, n_tiles)
        _take_steps(table, order, block, scratch, length, sizes)
    elif n_tiles == 1:
        _take_steps(table, order, block, scratch, length, Sizes(1, 1, 1))
    elif n_tiles == 2:
        _take_steps(table, order, block, scratch, length, Sizes(1, 1, 2))
    elif n_tiles == 3:
        _take_steps(table, order, block, scratch, length, Sizes(1, 1, 3))
    elif n_tiles == 4:
        _take_steps(table, order, block, scratch, length, Sizes(1, 1, 4))
    else:
        _take_steps(table, order, block, scratch, length, Sizes(1, 1, n_tiles))
    for group in range(len(block.bias)):
        loss = load(scratch.vectors, (group * N_VECTORS + LOSS) * LANES, LANES)
        loss += log(load(scratch.vectors, (group * N_VECTORS + PRODUCT) * LANES, LANES))
        total = load(block.loss, group * LANES, LANES) + convert(loss, np.float64)
        store(block.loss, group * LANES, total)


@helper
def _end_epoch(block: Block, vectors: np.ndarray, n_draws: int, curve: Any) -> bool:
    """Settle the L1 penalty and record the losses. Tell if any member goes on."""
    going = False
    for group in range(len(block.members)):
        for m in range(block.n_lanes):
            member = block.members[group, m]
            vectors[group, DUE, m] = member["l1_due"]
            member["l1_due"] *= rules.L1_MEMORY
            if member["epoch"] < member["horizon"]:
                curve[group, m] = block.loss[group, m] / n_draws
                rules.end_epoch(member, curve[group, m])
            going |= member["epoch"] < member["horizon"]
            block.loss[group, m] = 0
        if block.received.size:
            weights, received = block.weights[group], block.received[group]
            _shrink_all(weights, received, vectors[group, DUE], rules.L1_MEMORY)
    return going


@kernel
def train(
    table: Any,
    order: Order,
    block: Block,
    scratch: ChunkScratch,
    curves: np.ndarray,
    position: int,
    budget: int,
) -> tuple[int, int]:
    """Go on from a position in an epoch, for about `budget` rows a member.

    It also returns when all members have stopped, or `curves`, which takes the
    losses as (epoch, group, lane), is full. Returns the number of epochs that it
    completed and the new position.
    """
    n_epochs = 0
    while budget > 0 and n_epochs < len(curves):
        length = rules.chunk_length(order.n_draws - position, block.batch_size)
        _prepare_chunk(table, order, block, scratch, position, length)
        _train_chunk(table, order, block, scratch, length)
        position += length
        budget -= length
        if position == order.n_draws:
            if not _end_epoch(block, scratch.vectors, position, curves[n_epochs]):
                budget = 0
            n_epochs, position = n_epochs + 1, 0
    return n_epochs, position

"""Logistic SGD on a GPU: one warp, which is also one block, for each member.

Thread t owns the columns t, t + 32, ... of every output, so rows are read
coalesced and weights, which live in shared memory, need no barrier. Thread 0 also
owns the intercepts and the member's record, on which it runs `rules`.

Sums across the warp go through shared memory and not through shuffles, which the
simulator lacks: it runs the very code that a GPU does. Constants are cast to
float32, as a Python float would widen a whole step to float64.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, float32, float64, int32

from . import rules

WARP = 32
TILE = 16
"""Rows that are drawn, and begin to load, together."""
_PITCH = WARP + 1  # threads that each add up one output then hit different banks
_FOLD, _SCALE, _DUE, _STEP, _DECAY, _KEY, _N_PLAN = range(7)
_ZERO, _ONE = np.float32(0), np.float32(1)
_TILE_CELLS = TILE * WARP
STATIC_BYTES = 4 * (_TILE_CELLS + 2 * TILE) + 8 * _N_PLAN

JOB = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("n_draws", "low_bits", "n_high", "n_outputs", "batch_size"),
            *("fit_intercept", "weighted", "first_row", "first_cell", "first_end"),
        )
    ],
    align=True,
)
"""A job's sizes, and where its part of each concatenated array starts."""

device = cuda.jit(device=True)


def shared_floats(n_columns: int, n_outputs: int, batched: bool) -> int:
    """Return the size of a member's dynamic shared memory."""
    return n_outputs * ((n_columns + 1) * (1 + batched) + 2 * _PITCH + 1)


@cuda.jit
def scale_rows(X: Any, rows: Any, center: Any, factor: Any, out: Any) -> None:
    """Copy a job's rows, scaled as on the CPU."""
    for place in range(cuda.blockIdx.x, len(rows), cuda.gridDim.x):
        for j in range(cuda.threadIdx.x, X.shape[1], WARP):
            out[place, j] = (X[rows[place], j] - center[j]) * factor[j]


@device
def _load_tile(data: Any, job: Any, key: int, position: int, tile: Any) -> None:
    """Draw the next rows, and fetch their labels and first columns."""
    table, labels, first_rows, row_ends = data
    rows, targets, heads = tile
    thread, n_draws = cuda.threadIdx.x, job["n_draws"]
    cuda.syncthreads()  # the last tile is no longer read
    if thread < TILE:
        row = min(position + thread, n_draws - 1)
        row = rules.shuffle(row, key, job["low_bits"], job["n_high"])
        while row >= n_draws:
            row = rules.shuffle(row, key, job["low_bits"], job["n_high"])
        if job["weighted"]:
            cells, ends = first_rows[job["first_cell"] :], row_ends[job["first_end"] :]
            row = np.int64(rules.weighted_row(row, key, cells, ends))
        rows[thread] = row
        targets[thread] = labels[job["first_row"] + row]
    cuda.syncthreads()
    if thread < table.shape[1]:
        first_row = job["first_row"]
        for i in range(TILE):
            heads[i * WARP + thread] = table[first_row + rows[i], thread]


@device
def _share_dots(
    row: Any, head: float, weights: Any, n_outputs: int, scale: float, parts: Any
) -> None:
    """Publish this thread's part of each margin, and wait for the others'."""
    thread, n_columns = cuda.threadIdx.x, len(row)
    for k in range(n_outputs):
        at, dot = k * (n_columns + 1), _ZERO
        if thread < n_columns:
            dot = head * weights[at + thread]
        for j in range(thread + WARP, n_columns, WARP):
            dot += row[j] * weights[at + j]
        bias = weights[at + n_columns] if thread == 0 else _ZERO
        parts[k * _PITCH + thread] = dot * scale + bias
    cuda.syncthreads()


@device
def _total(parts: Any, at: int) -> Any:
    a = b = c = d = _ZERO
    for t in range(0, WARP, 4):
        a += parts[at + t]
        b += parts[at + t + 1]
        c += parts[at + t + 2]
        d += parts[at + t + 3]
    return (a + b) + (c + d)


@device
def _add_row(row: Any, head: float, to: Any, k: int, size: float, bias: float) -> None:
    thread, n_columns = cuda.threadIdx.x, len(row)
    at = k * (n_columns + 1)
    if thread < n_columns:
        to[at + thread] += size * head
    for j in range(thread + WARP, n_columns, WARP):
        to[at + j] += size * row[j]
    if thread == 0:
        to[at + n_columns] += size * bias


@device
def _binary_step(example: Any, parts: Any, to: Any, gain: float, bias: float) -> Any:
    """Add one row's step to `to`, and return its loss."""
    row, head, label = example
    margin = _total(parts, 0)
    odds = np.float32(math.exp(-abs(margin)))
    against = -margin if label else margin
    error = (_ONE if against > _ZERO else odds) * (gain if label else -gain)
    _add_row(row, head, to, 0, error / (_ONE + odds), bias)
    return np.float32(math.log(_ONE + odds)) + max(against, _ZERO)


@device
def _softmax_step(
    example: Any, parts: Any, margins: Any, to: Any, gain: float, bias: float
) -> Any:
    """Add one row's step to `to`, and return its loss."""
    row, head, label = example
    for k in range(cuda.threadIdx.x, len(margins), WARP):
        margins[k] = _total(parts, k * _PITCH)
    cuda.syncthreads()
    largest, total = margins[0], _ZERO
    for k in range(len(margins)):
        largest = max(largest, margins[k])
    for k in range(len(margins)):
        total += np.float32(math.exp(margins[k] - largest))
    for k in range(len(margins)):
        chance = np.float32(math.exp(margins[k] - largest)) / total
        target = _ONE if k == label else _ZERO
        _add_row(row, head, to, k, (target - chance) * gain, bias)
    return np.float32(math.log(total)) + (largest - margins[label])


@device
def _end_batch(weights: Any, pending: Any, n_columns: int) -> None:
    for at in range(0, len(weights), n_columns + 1):
        for j in range(at + cuda.threadIdx.x, at + n_columns, WARP):
            weights[j], pending[j] = weights[j] + pending[j], _ZERO
        if cuda.threadIdx.x == 0:
            j = at + n_columns
            weights[j], pending[j] = weights[j] + pending[j], _ZERO


@device
def _train_chunk(
    data: Any, job: Any, plan: Any, tile: Any, memory: Any, position: int, length: int
) -> Any:
    """Take a chunk's steps, and return the sum of its losses."""
    table, (rows, targets, heads) = data[0], tile
    n_outputs, batch_size = job["n_outputs"], job["batch_size"]
    size, sums = n_outputs * (table.shape[1] + 1), n_outputs * _PITCH
    margins = memory[2 * sums : 2 * sums + n_outputs]
    start = 2 * sums + n_outputs
    weights = memory[start : start + size]
    # Within a batch, steps wait apart, so that every row meets the same weights.
    to = memory[start + size : start + 2 * size] if batch_size > 1 else weights
    scale, step = np.float32(plan[_SCALE]), np.float32(plan[_STEP])
    decay, key = np.float32(plan[_DECAY]), np.int64(plan[_KEY])
    first_row, has_bias = job["first_row"], job["fit_intercept"]
    loss, in_batch = _ZERO, 0
    for i in range(length):
        slot = i & (TILE - 1)
        if slot == 0:
            _load_tile(data, job, key, position + i, tile)
        row, head = table[first_row + rows[slot]], heads[slot * WARP + cuda.threadIdx.x]
        # Two buffers take turns, so that one barrier a step is enough.
        parts = memory[(i & 1) * sums :]
        _share_dots(row, head, weights, n_outputs, scale, parts)
        decayed = scale * decay
        example, gain = (row, head, targets[slot]), step / decayed
        bias = decayed if has_bias else _ZERO
        if n_outputs == 1:
            loss += _binary_step(example, parts, to, gain, bias)
        else:
            loss += _softmax_step(example, parts, margins, to, gain, bias)
        in_batch += 1
        if in_batch == batch_size or i == length - 1:
            scale, in_batch = decayed, 0
            if batch_size > 1:
                _end_batch(weights, to, table.shape[1])
    return loss


@device
def _settle(weights: Any, received: Any, n_columns: int, plan: Any, keep: Any) -> None:
    """Fold a small scale into the weights, and apply the L1 penalty that is due."""
    factor, due = np.float32(plan[_FOLD]), np.float32(plan[_DUE])
    if factor != _ONE or due > _ZERO:
        for at in range(0, len(weights), n_columns + 1):
            for j in range(at + cuda.threadIdx.x, at + n_columns, WARP):
                weights[j], had = rules.shrink(
                    weights[j] * factor, received[j] * factor, due
                )
                received[j] = had * keep


@device
def _plan(member: Any, job: Any, position: int, length: int, plan: Any) -> None:
    cuda.syncthreads()  # the last plan is no longer read
    if cuda.threadIdx.x == 0:
        plan[_FOLD] = rules.take_scale(member)
        plan[_SCALE], plan[_DUE] = member["scale"], member["l1_due"]
        plan[_KEY] = rules.epoch_key(member)
        plan[_STEP], plan[_DECAY] = rules.plan_chunk(
            member, position, length, job["n_draws"], job["batch_size"]
        )
    cuda.syncthreads()


@device
def _end_epoch(member: Any, loss: float, plan: Any) -> None:
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        rules.end_epoch(member, loss)
        plan[_FOLD], plan[_DUE] = 1.0, member["l1_due"]
        member["l1_due"] *= rules.L1_MEMORY
    cuda.syncthreads()


@cuda.jit
def train(
    table: Any,
    labels: Any,
    first_rows: Any,
    row_ends: Any,
    jobs: Any,
    members: Any,
    progress: Any,
    stored: Any,
    received: Any,
    losses: Any,
    budget: int,
) -> None:
    """Train each member for about `budget` rows, or until `losses` is full.

    A row of `progress` holds a member's job, its position in the epoch, and the
    epoch that its row of `losses` starts with.
    """
    m, thread, n_columns = cuda.blockIdx.x, cuda.threadIdx.x, table.shape[1]
    member, job = members[m], jobs[progress[m, 0]]
    position, first_epoch = progress[m, 1], progress[m, 2]
    memory = cuda.shared.array(0, float32)
    plan = cuda.shared.array(_N_PLAN, float64)
    rows = cuda.shared.array(TILE, int32)
    targets = cuda.shared.array(TILE, int32)
    heads = cuda.shared.array(_TILE_CELLS, float32)
    data, tile = (table, labels, first_rows, row_ends), (rows, targets, heads)
    start, size = (
        job["n_outputs"] * (2 * _PITCH + 1),
        job["n_outputs"] * (n_columns + 1),
    )
    weights = memory[start : start + size]
    for j in range(thread, size, WARP):
        weights[j] = stored[m, j]
        if job["batch_size"] > 1:
            memory[start + size + j] = _ZERO
    last_epoch = first_epoch + losses.shape[1]
    while budget > 0 and member["epoch"] < min(member["horizon"], last_epoch):
        column = member["epoch"] - first_epoch
        length = rules.chunk_length(job["n_draws"] - position, job["batch_size"])
        _plan(member, job, position, length, plan)
        _settle(weights, received[m], n_columns, plan, _ONE)
        loss = _train_chunk(data, job, plan, tile, memory, position, length)
        position, budget = position + length, budget - length
        if thread == 0:
            losses[m, column] += loss / job["n_draws"]
        if position == job["n_draws"]:
            _end_epoch(member, losses[m, column] if thread == 0 else 0.0, plan)
            _settle(weights, received[m], n_columns, plan, np.float32(rules.L1_MEMORY))
            position = 0
    cuda.syncthreads()
    for j in range(thread, size, WARP):
        stored[m, j] = weights[j]
    if thread == 0:
        progress[m, 1] = position

"""Train members on the CPU: blocks of them, each on one thread."""

from typing import Any

import numpy as np

from .._core.workers import Workers, checkpoint
from .._simd.arrays import aligned_zeros, blocks, round_up
from .._simd.vector import LANES
from .kernels import rules
from .kernels import sgd as kernels
from .kernels.layouts import (
    AHEAD,
    QUAD,
    DenseRows,
    SharedDense,
    SharedSparse,
    SparseRows,
)
from .problem import Job, Trained
from .scaling import scaled_copy

_CALL_WORK = 2**26  # weights touched in one kernel call: a few hundredths of a second
_THREAD_WORK = 2**26  # less is done before a second thread pays for its start
_CALL_EPOCHS = 128
_SHARED = SharedDense | SharedSparse
_STEP_WORK = 50  # what a step costs apart from its weights


class _Block:
    """Members that advance together, and the arrays that hold them."""

    def __init__(self, table: Any, job: Job, part: slice) -> None:
        problem, members = job.problem, job.members[part]
        self.table, self.order, self.n_members = table, problem.order, len(members)
        n_groups, n_outputs = -(-len(members) // LANES), problem.n_outputs
        n_lanes = min(len(members), LANES)
        padded = np.zeros(n_groups * LANES, rules.MEMBER)
        padded["scale"] = 1.0
        padded[: len(members)] = members
        shape = _weights_shape(table, n_outputs, n_lanes)
        row_length = table.n_columns
        if isinstance(table, SparseRows):
            row_length = 8 * table.starts[-1] // len(problem.rows)
        self.budget = _CALL_WORK // (
            len(padded) * n_outputs * (row_length + _STEP_WORK)
        )
        self.state = kernels.Block(
            padded.reshape(n_groups, LANES),
            aligned_zeros((n_groups, *shape), np.float32),
            aligned_zeros((n_groups * bool(members["l1"].any()), *shape), np.float32),
            aligned_zeros((n_groups, n_outputs, LANES), np.float32),
            np.zeros((n_groups, LANES)),
            n_lanes,
            job.batch_size,
            job.fit_intercept,
            isinstance(table, _SHARED),
        )
        self.members = padded[: len(members)]
        self.losses = [np.empty((0, len(members)))]
        if job.start is not None:
            self._write(job.start[..., part])

    @property
    def running(self) -> bool:
        return bool((self.members["epoch"] < self.members["horizon"]).any())

    def advance(self, n_epochs: int) -> None:
        """Train for `n_epochs` more epochs, or until every member has stopped."""
        n_groups, n_outputs, _ = self.state.bias.shape
        batch_size = self.state.batch_size
        n_steps = max(rules.CHUNK, batch_size) + AHEAD
        scratch = kernels.ChunkScratch(
            aligned_zeros((n_groups, LANES), np.uint32),
            aligned_zeros((n_groups, n_steps, LANES), np.uint32),
            aligned_zeros((n_groups, kernels.N_VECTORS, LANES), np.float32),
            aligned_zeros((n_groups, batch_size, _pitch(n_outputs), LANES), np.float32),
        )
        scratch.vectors[:, [kernels.SCALE, kernels.DECAY]] = 1  # for unused lanes
        position, budget = 0, max(int(self.budget), 1)
        while n_epochs and self.running:
            checkpoint()
            losses = np.full((min(n_epochs, _CALL_EPOCHS), n_groups, LANES), np.nan)
            done, position = kernels.train(
                self.table, self.order, self.state, scratch, losses, position, budget
            )
            n_epochs -= done
            if done:
                self.losses.append(losses[:done].reshape(done, -1)[:, : self.n_members])

    def _by_column(self, group: int) -> np.ndarray:
        """Return a group's stored weights as (column, output, lane)."""
        weights, n_outputs = self.state.weights[group], self.state.bias.shape[1]
        n_columns = self.table.n_columns
        if isinstance(self.table, _SHARED):
            return weights.reshape(n_outputs, -1, LANES).swapaxes(0, 1)[:n_columns]
        if isinstance(self.table, SparseRows):
            used = weights[0, :, : n_columns * _pitch(n_outputs)]
            return used.T.reshape(n_columns, -1, len(used))[:, :n_outputs]
        tiles = weights.reshape(n_outputs, -1, LANES, LANES)
        return tiles.transpose(1, 3, 0, 2).reshape(-1, n_outputs, LANES)[:n_columns]

    def read(self, out: np.ndarray) -> None:
        """Write the true weights to `out`, which is laid out as `Trained.weights`."""
        for group, part in enumerate(blocks(self.n_members, LANES)):
            n, scale = part.stop - part.start, self.members["scale"][part]
            np.multiply(self._by_column(group)[..., :n], scale, out=out[:-1, :, part])
            out[-1, :, part] = self.state.bias[group, :, :n]

    def _write(self, start: np.ndarray) -> None:
        """Start from weights that are laid out as `Trained.weights`."""
        for group, part in enumerate(blocks(self.n_members, LANES)):
            weights, n = self.state.weights[group], part.stop - part.start
            self.state.bias[group, :, :n] = start[-1, :, part]
            if type(self.table) is not DenseRows:
                self._by_column(group)[..., :n] = start[:-1, :, part]
            else:
                columns = np.arange(self.table.n_columns)
                tiles = weights.reshape(start.shape[1], -1, LANES, LANES)
                tiles[:, columns // LANES, :n, columns % LANES] = start[:-1, :, part]


def _pitch(n_outputs: int) -> int:
    """Return the room that sparse layouts give to one column's outputs."""
    return 1 if n_outputs == 1 else round_up(n_outputs, QUAD)


def _weights_shape(table: Any, n_outputs: int, n_lanes: int) -> tuple[int, int, int]:
    """Return a group's (outer, lane, inner), as `layouts` describes them."""
    n_tiles = -(-table.n_columns // LANES)
    return {
        DenseRows: (n_outputs * n_tiles, LANES, LANES),
        SparseRows: (1, n_lanes, round_up(table.n_columns * _pitch(n_outputs), LANES)),
        SharedDense: (n_outputs * n_tiles * LANES, LANES, 1),
        SharedSparse: (n_outputs * table.n_columns, LANES, 1),
    }[type(table)]


def _block_size(table: Any, n_members: int, n_threads: int) -> int:
    """Return how many members advance together. It never changes a result."""
    share = round_up(-(-n_members // n_threads), QUAD)
    if isinstance(table, _SHARED):
        narrow = table.n_columns <= 128
        return min(round_up(share, LANES), (4 if narrow else 1) * LANES)
    # Long rows hide the latency of a step by themselves, and fill the cache.
    if isinstance(table, SparseRows) or table.n_columns > 512:
        return QUAD
    if table.n_columns > 128:
        return min(share, 2 * QUAD)
    return 2 * LANES if share >= 2 * LANES else min(share, LANES)


class CpuTrainer:
    """Members of one problem on their way through the epochs.

    If each run of `LANES` members has one seed, they share every row that is read.
    """

    def __init__(self, X: Any, job: Job, workers: Workers) -> None:
        problem, members = job.problem, job.members
        table = scaled_copy(X, problem.rows, problem.scaling)
        seeds = members["seed"]
        if len(seeds) % LANES == 0 and (seeds == seeds[::LANES].repeat(LANES)).all():
            table = (SharedDense if type(table) is DenseRows else SharedSparse)(*table)
        self._shape = (X.shape[1] + 1, problem.n_outputs, len(members))
        self._workers = workers
        n_epochs = int((members["horizon"] - members["epoch"]).max())
        n_steps = len(members) * problem.order.n_draws * n_epochs * problem.n_outputs
        brief = n_steps * (X.shape[1] + _STEP_WORK) < _THREAD_WORK
        size = _block_size(table, len(members), 1 if brief else workers.n_threads)
        self._parts = blocks(len(members), size)
        self._blocks = [_Block(table, job, part) for part in self._parts]

    def advance(self, n_epochs: int) -> bool:
        """Train for at most `n_epochs` more epochs. Tell if any member goes on."""
        self._workers.map(lambda block: block.advance(n_epochs), self._blocks)
        return any(block.running for block in self._blocks)

    def results(self) -> list[Trained]:
        """Return the members as they are now, as the only item of a list."""
        curves = [np.concatenate(block.losses) for block in self._blocks]
        losses = np.full((self._shape[2], max(map(len, curves))), np.nan)
        weights = np.empty(self._shape)
        for part, curve in zip(self._parts, curves, strict=True):
            losses[part, : len(curve)] = curve.T
        pairs = zip(self._blocks, self._parts, strict=True)
        self._workers.map(lambda pair: pair[0].read(weights[..., pair[1]]), pairs)
        members = np.concatenate([block.members for block in self._blocks])
        return [Trained(members, weights, losses)]

"""The boosting loop: a leader plans one job after another, and all threads do it.

A round is EVALUATE, then for each output one tree::

    QUANTIZE, FILL, SEARCH, (PARTITION, FILL, SEARCH) for each split,
    SUM_LEAVES, UPDATE

FILL is part of SEARCH unless the threads divide it by rows.
"""

from typing import Any

import numpy as np

from ..._simd import team
from ..._simd.jit import inline, kernel
from ..._tree.kernels import predict, split
from . import derivatives as losses
from . import tasks as booster_tasks
from .state import (
    EVALUATE,
    FILL,
    PARTITION,
    QUANTIZE,
    SEARCH,
    START,
    SUM_BLOCK,
    SUM_LEAVES,
    UPDATE,
    BoosterState,
    Output,
    Shards,
)
from .tree import (
    draw_candidates,
    finish_tree,
    open_new_nodes,
    split_next_leaf,
    start_tree,
    sum_root,
)

_TOLERANCE = 5e-4  # a smaller relative fall in validation loss is no progress
_WORK_PER_CALL = 2**27  # updates of a cell: under a tenth of a second
_WORTH_SHARING = 2**15  # updates of a cell: several times what a hand-over costs


@inline
def _record_round(b: BoosterState, output: Output) -> bool:
    """Note the losses so far, and tell whether to go on."""
    settings, progress = b.settings[0], b.progress[0]
    totals = b.block_sums[-1]
    totals[:] = 0
    for block in range(len(b.block_sums) - 1):
        for k in range(len(totals)):
            totals[k] += b.block_sums[block, k]
    done = progress.n_trees // len(b.rows.scores)
    if done:
        held = totals[losses.HELD_LOSS]
        output.losses[done - 1, 0] = totals[losses.TRAIN_LOSS]
        output.losses[done - 1, 1] = held
        progress.round += 1
        progress.first_loss = progress.first_loss or held
        least_gain = _TOLERANCE * max(held, settings.floor * progress.first_loss)
        if held < progress.best_loss - least_gain:
            progress.best_loss, progress.best_round = held, progress.round
        patience = settings.patience + progress.best_round // 10
        progress.finished = progress.round >= progress.best_round + patience
    return done < len(output.losses) and not progress.finished


@inline
def _divide_histogram(b: BoosterState, n_columns: int) -> bool:
    """Divide a node's histograms among threads by rows, by groups, or not at all."""
    job, growth, n_shards = b.job[0], b.growth, len(b.shards.ranges)
    updates, size = _size(b.shards, job.built) * n_columns, growth.histograms.shape[1]
    has_groups = len(growth.groups) >= n_shards and not len(growth.rare.starts)
    b.progress[0].work += updates + size
    # Each thread's own histogram must cross to another core to be added up.
    cost = _WORTH_SHARING + size * (16 if has_groups else 6)
    by_rows = n_shards > 1 and updates > cost
    job.kind, job.n_private = FILL if by_rows else SEARCH, (n_shards - 1) * by_rows
    job.by_groups = not by_rows and has_groups and updates + size > _WORTH_SHARING
    return by_rows or job.by_groups > 0


@inline
def _plan(b: BoosterState, data: Any, output: Output) -> bool:
    """Wrap up the job that is done and set the next. Return False to pause or end."""
    job, progress, growth = b.job[0], b.progress[0], b.growth
    if progress.work > _WORK_PER_CALL:
        progress.work = 0
        return False
    done, shared = job.kind, True
    if done == START or (done == UPDATE and job.output == len(b.rows.scores) - 1):
        job.kind = EVALUATE
    elif done in (EVALUATE, UPDATE):
        if done == EVALUATE and not _record_round(b, output):
            job.kind = START
            return False
        progress.work += 32 * b.rows.scores.shape[1]
        start_tree(b, output)
        job.kind = QUANTIZE
    elif done in (QUANTIZE, PARTITION):
        if done == QUANTIZE:
            sum_root(growth.branches[0], b.shards.totals)
        draw_candidates(b, len(data.n_bins))
        shared = _divide_histogram(b, len(data.n_bins))
    elif done == FILL:
        job.kind, shared = SEARCH, len(growth.groups) > 1
    elif done == SEARCH:
        open_new_nodes(b)
        job.kind = PARTITION if split_next_leaf(b, data.n_bins, output) else SUM_LEAVES
        shared = (
            job.kind == SUM_LEAVES or _size(b.shards, job.parent) > _WORTH_SHARING // 8
        )
    else:
        finish_tree(b, output)
        job.kind = UPDATE
    job.shared = shared
    return True


@inline
def _size(shards: Shards, node: int) -> int:
    size = 0
    for shard in range(len(shards.ranges)):
        size += shards.ranges[shard, node, 1] - shards.ranges[shard, node, 0]
    return size


@inline
def _work(b: BoosterState, data: Any, scratch: Any, output: Output, shard: int) -> None:
    """Do one shard's part of the job."""
    settings, job, growth, shards = b.settings[0], b.job[0], b.growth, b.shards
    start, stop = shards.bounds[shard], shards.bounds[shard + 1]
    ranges = shards.ranges[shard]
    if job.kind == EVALUATE:
        for first in range(start, stop, SUM_BLOCK):
            last, sums = min(first + SUM_BLOCK, stop), b.block_sums[first // SUM_BLOCK]
            losses.evaluate(
                settings.loss, b.rows, first, last, shards.lanes[shard], sums
            )
    elif job.kind == QUANTIZE:
        booster_tasks.quantize(settings, job, b.rows, shards, growth.stats, shard)
    elif job.kind == PARTITION:
        parent, left = growth.branches[job.parent], min(job.built, job.other)
        start, stop = ranges[job.parent, 0], ranges[job.parent, 1]
        middle = start + booster_tasks.partition(
            shards.order[parent.depth & 1][start:stop],
            shards.order[~parent.depth & 1][start:stop],
            data.by_column[growth.cuts[job.parent].column],
            growth.cuts[job.parent].sides,
            scratch[1].slots,
        )
        ranges[left, 0], ranges[left, 1] = start, middle
        ranges[left + 1, 0], ranges[left + 1, 1] = middle, stop
    elif job.kind in (FILL, SEARCH):
        n_parts = len(shards.ranges) if job.shared else 1
        found = shards.cuts[shard]
        if shard >= n_parts:
            found[0].gain = found[1].gain = -1
            return
        if job.kind == FILL or not job.n_private:
            booster_tasks.fill(job, growth, shards, data.by_row, settings.width, shard)
        if job.kind == SEARCH:
            booster_tasks.search(
                settings, job, growth, shard, n_parts, scratch[0], found
            )
    elif job.kind == SUM_LEAVES:
        progress, forest = b.progress[0], output.forest
        starts = forest.starts[progress.n_trees]
        nodes = forest.nodes[starts[0] : starts[0] + progress.n_nodes]
        tree = nodes, forest.level_sets[starts[1] :]
        booster_tasks.sum_leaves(
            job, b.rows, tree, data.by_column, shards, scratch[1], shard
        )
    else:
        scores, leaves = b.rows.scores[job.output], shards.order[0]
        booster_tasks.update(scores[start:stop], leaves[start:stop], growth.values)


@kernel
def boost(
    b: BoosterState,
    data: Any,
    scratch: tuple[split.SplitScratch, predict.WalkScratch],
    output: Output,
    flags: np.ndarray,
    thread: int,
) -> None:
    """As thread 0, add a round for each row of `output.losses`, or stop early.

    It pauses now and then for Ctrl-C: call again until the job is START. As another
    thread, assist until no task has come for a while.
    """
    while team.await_job(flags, thread) if thread else _plan(b, data, output):
        shared = b.job[0].shared > 0
        shard = team.first_task(flags, thread, shared)
        while shard >= 0:
            _work(b, data, scratch, output, shard)
            shard = team.next_task(flags, thread, shared, shard)

"""The boosting loop. One thread leads it, and all threads share each step's task."""

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.pointers import by_reference, if_none
from ..._simd.team import teamwork
from . import outputs, rows, search, sparse, tree
from .derivatives import HELD_LOSS, TRAIN_LOSS
from .state import ANSWERED, ASKED, NOT_ASKED, BoosterState, count_rows

DERIVE, QUANTIZE, FILL, SEARCH, PARTITION, SUM_LEAVES, UPDATE = range(7)

_TOLERANCE = 5e-4  # a smaller relative fall in validation loss is no progress
_WORK_PER_CALL = 2**27  # updates of a cell: under a tenth of a second
_WORTH_SHARING = 2**15  # updates of a cell: several times what a hand-over costs


@helper
def _work(b: BoosterState, task: int, shard: int) -> None:
    if task == DERIVE:
        rows.derive(b, shard)
    elif task == QUANTIZE:
        rows.quantize(b, shard)
    elif task == FILL:  # a sparse search fills its own histograms
        if_none(b.sparse, search.fill, sparse.search)(b, shard)
    elif task == SEARCH:
        if_none(b.sparse, search.search, sparse.search)(b, shard)
    elif task == PARTITION:
        rows.partition(b, shard)
    elif task == SUM_LEAVES:
        rows.sum_leaves(b, shard)
        if len(b.directions):
            outputs.sum_outputs(b, shard)
    else:
        rows.update(b, shard)


_run, _assist = teamwork(_work)


@inline
def _judge(b: BoosterState, held: float) -> None:
    """Note whether the last round was progress, and whether patience has run out."""
    course, recipe, loss = b.course, b.recipe, held + b.course.left_out
    course.first_loss = course.first_loss or loss
    least_gain = _TOLERANCE * max(abs(loss), recipe.floor * course.first_loss)
    if course.left_out:  # outliers may make up most of it
        least_gain = min(least_gain, 4 * _TOLERANCE * abs(held))
    if recipe.by_score:
        held, least_gain = -course.held_score, 0.0
    if held < course.best_loss - least_gain:
        course.best_loss, course.best_round = held, course.round
    patience = recipe.patience + int(course.best_round * recipe.patience_growth)
    course.finished = course.round >= course.best_round + patience


@inline
def _score_round(b: BoosterState) -> bool:
    """Find the derivatives and the losses so far. Tell whether to go on."""
    _run(b, DERIVE, True)
    course, totals = b.course, b.block_sums[-1]
    for k in range(len(totals)):
        totals[k] = 0
        for block in range(len(b.block_sums) - 1):
            totals[k] += b.block_sums[block, k]
    done, held = course.n_trees // b.recipe.n_trees, totals[HELD_LOSS]
    if done:
        losses = b.losses[done - 1]
        losses[TRAIN_LOSS], losses[HELD_LOSS] = totals[TRAIN_LOSS], held
        losses[-1] = course.held_score
        course.round += 1
    if course.refits:
        return done < len(b.losses)
    if done or (course.round and course.best_loss == np.inf):  # or a warm start
        _judge(b, held)
    return done < len(b.losses) and not course.finished


@helper
def _search_groups(b: BoosterState) -> None:
    """Build the histograms of the root or of two children, and find their best cuts.

    Threads divide a large node by rows, a middling one by groups of columns, and
    leave a small one to the leader.
    """
    tree.draw_candidates(b)
    n_shards, size = len(b.ranges), b.histograms.shape[1]
    size = size * len(b.drawn) // len(b.groups)
    n_rows = count_rows(b, b.tree.smaller)
    updates = n_rows * b.tree.n_columns
    b.course.work += updates + size
    has_groups = len(b.drawn) >= n_shards and not len(b.rare.starts)
    # Each thread's own histogram must cross to another core to be added up.
    merging = _WORTH_SHARING + size * (16 if has_groups else 6)
    b.tree.by_rows = n_shards > 1 and updates > merging
    shared = has_groups and updates + size > _WORTH_SHARING
    b.tree.in_bundles = n_rows >= b.bundles.least_rows
    if b.tree.in_bundles and shared and not b.tree.by_rows:  # bundles cut across groups
        shared = b.bundles.by_row.shape[1] * n_shards > b.tree.n_columns
        b.tree.in_bundles = not shared
    if b.tree.by_rows:
        _run(b, FILL, True)
        shared = len(b.drawn) > 1
    b.tree.n_searchers = n_shards if shared else 1
    _run(b, SEARCH, shared)


@helper
def _search_strips(b: BoosterState) -> None:
    """Do the same for a table that is mostly zeros. Threads divide its strips."""
    work = sparse.count_entries(b, b.tree.smaller) + b.sparse.histograms.shape[1] // 8
    b.course.work += 4 * work
    _run(b, SEARCH, work > _WORTH_SHARING // 8)
    sparse.turn_tips_into_cuts(b)


@inline
def _search_new_nodes(b: BoosterState) -> None:
    if len(b.interactions.feature):
        tree.constrain(b)
    if_none(b.sparse, _search_groups, _search_strips)(b)
    tree.open_new_nodes(b)


@kernel
def boost(state: BoosterState, thread: int) -> bool:
    """As thread 0, add a round for each row of `losses`, or stop early.

    A round grows one tree for each output, or one for all. Growth takes the best open
    leaf, parts its rows, builds the smaller child's histograms and gets the larger
    one's by subtraction. It returns False now and then, for Ctrl-C or with a question:
    call it again. With `course.refits`, it takes the trees as grown.

    As another thread, assist until no task has come for a while.
    """
    b = by_reference(state)
    if thread:
        return _assist(b, thread)
    b.course.work = 0
    while b.course.work < _WORK_PER_CALL:
        if b.tree.n_nodes == 0:
            if b.course.n_trees % b.recipe.n_trees == 0:
                if b.recipe.asks and b.course.question != ANSWERED:
                    b.course.question = ASKED
                    return False
                b.course.question = NOT_ASKED
                if not _score_round(b):
                    return True
            b.course.work += 32 * b.rows.scores.size // b.recipe.n_trees
            tree.choose_scales(b)
            if b.course.refits:
                tree.reopen(b)
                continue
            tree.start(b)
            _run(b, QUANTIZE, True)
            tree.sum_root(b)
            _search_new_nodes(b)
        elif tree.split_best_leaf(b):
            _run(b, PARTITION, count_rows(b, b.tree.parent) > _WORTH_SHARING // 8)
            _search_new_nodes(b)
        else:
            _run(b, SUM_LEAVES, True)
            tree.finish(b)
            _run(b, UPDATE, True)
            b.tree.n_nodes = 0
    return False

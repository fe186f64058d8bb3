"""Real AdaBoost with logistic weights, for any number of classes.

Searching all columns costs far more than reweighting the rows. So a search makes a
shortlist of cuts, one a column, that serves several rounds. Each round sums the new
weights on the sides of those cuts alone, and takes the best.
"""

import numpy as np

from ..._simd.jit import helper, inline, kernel
from ..._simd.pointers import by_reference, if_none
from ..._simd.team import teamwork
from ..._simd.vector import (
    LANES,
    Vector,
    convert,
    lane,
    load,
    maximum,
    minimum,
    pick,
    reduce_sum,
    short_loop,
    splat,
    store,
    where,
)
from ..._simd.vector_math import exp
from ..._tree.kernels.binning import N_BINS, TILE
from ..._tree.kernels.nodes import goes_right, numeric_rule, write_sides
from ..._tree.kernels.sparse import spread
from .real_search import search_histograms, search_tails
from .real_state import (
    ALL_ROWS,
    BLOCK,
    EDGE,
    SLOTS,
    WEIGHT,
    RealState,
    gain_of,
)
from .stumps import choose_stump, write_stump

LEFT, RIGHT = 0, 1
SEARCH, PART, SUM, REWEIGHT = range(4)

_FIRST_STEP, _ROUNDS_TO_FULL_STEP = 0.5, 200
_STEP_A_CLASS = 0.8  # all classes move at once, so each must move less
_LEAST_NOISE, _NOISE_A_LOG, _CHANCE_GAIN = 0.4, 0.3, 3.0
_SPENT = 0.4  # of its first gain, below which a shortlist is given up
_SUREST = 30.0  # log-odds beyond which weights stop falling, and so never underflow
_LEAST_GAIN = 1e-6
_STRIDE = 2 * LANES  # two chains of additions


@inline
def _add_votes(s: RealState, output: int, i: int) -> Vector:
    """Add the newest stump to 16 rows' scores, and return them."""
    right = load(s.sides[s.shortlist.latest], i, LANES) != 0
    votes = where(right, splat(s.votes[RIGHT, output], LANES), s.votes[LEFT, output])
    scores = load(s.scores[output], i, LANES) + votes
    store(s.scores[output], i, scores)
    return scores


@inline
def _reweight_two(s: RealState, start: int, stop: int) -> None:
    """Give each row AdaBoost's weight u = exp(−margin), capped as u / (1 + u)."""
    for i in range(start, stop, LANES):
        scores, is_second = _add_votes(s, 0, i), load(s.codes, i, LANES) > 0
        margin = minimum(where(is_second, scores, -scores), _SUREST)
        weight = load(s.masses, i, LANES) / (1.0 + exp(maximum(margin, -_SUREST)))
        store(s.residuals, i, where(is_second, weight, -weight))


@inline
def _reweight_many(s: RealState, start: int, stop: int) -> None:
    """Give each row the residuals of the softmax of its scores."""
    outputs = range(np.uint64(len(s.scores)))
    for i in range(start, stop, LANES):
        top, total = splat(np.float32(-np.inf), LANES), splat(np.float32(0), LANES)
        for output in outputs:
            short_loop()
            top = maximum(top, _add_votes(s, output, i))
        for output in outputs:
            short_loop()
            odds = exp(maximum(load(s.scores[output], i, LANES) - top, -_SUREST))
            store(s.residuals[output], i, odds)
            total += odds
        share, codes = load(s.masses, i, LANES) / total, load(s.codes, i, LANES)
        for output in outputs:
            short_loop()
            odds = load(s.residuals[output], i, LANES)
            residual = where(codes == output, total - odds, -odds)
            store(s.residuals[output], i, residual * share)


@inline
def _is_unused(s: RealState, slot: int) -> bool:
    return s.shortlist.unused >> slot & 1 > 0


@inline
def _sum_right(
    s: RealState, slot: int, output: int, rows: range
) -> tuple[float, float]:
    """Return the weight and the edge of some rows on the right of a listed cut."""
    sides, residuals = s.sides[np.uint64(slot)], s.residuals[np.uint64(output)]
    weight = edge = splat(np.float32(0), _STRIDE)
    for i in range(rows.start, rows.stop, _STRIDE):
        short_loop()
        is_right = load(sides, i, _STRIDE) != 0
        residual = where(is_right, load(residuals, i, _STRIDE), 0.0)
        weight, edge = weight + abs(residual), edge + residual
    return reduce_sum(weight), reduce_sum(edge)


@inline
def _pass_over_rows(s: RealState, shard: int, reweight: bool) -> None:
    """Sum one shard's blocks for the unused cuts, after reweighting them if asked."""
    n_blocks, n_shards = len(s.block_sums), len(s.flags)
    for block in range(
        shard * n_blocks // n_shards, (shard + 1) * n_blocks // n_shards
    ):
        start, stop = block * BLOCK, min((block + 1) * BLOCK, len(s.masses))
        if reweight and len(s.scores) == 1:
            _reweight_two(s, start, stop)
        elif reweight:
            _reweight_many(s, start, stop)
        for output in range(len(s.scores)):
            sums = s.block_sums[block, output]
            for slot in range(LANES):
                short_loop()
                if _is_unused(s, slot) or slot == ALL_ROWS:
                    found = _sum_right(s, slot, output, range(start, stop))
                    sums[WEIGHT, slot], sums[EDGE, slot] = found


@inline
def _part_rows(s: RealState, slot: int, bins: np.ndarray) -> None:
    """Write which side of a listed cut each row is on. Weigh a new column's bins."""
    column, sides = s.columns[slot], s.sides[slot]
    masses = s.bin_masses[s.bin_starts[column] : s.bin_starts[column + 1]]
    if masses[0] < 0:
        masses[0] = 0
        for row in range(np.uint64(s.n_rows)):
            masses[bins[row]] += s.masses[row]
    rule, is_set = s.proposals[column].rule, s.data.categorical[column]
    for i in range(0, len(sides), TILE):
        short_loop()
        some = load(bins, i, TILE)
        if is_set:
            some = pick(s.ranks[column], 0, N_BINS, some)
        store(sides, i, convert(goes_right(rule, some), np.uint8))


@inline
def _part_dense(s: RealState, slot: int) -> None:
    _part_rows(s, slot, s.data.by_column[s.columns[slot]])


@inline
def _part_sparse(s: RealState, slot: int) -> None:
    spread(s.data.entries, s.columns[slot], 0, s.n_rows, s.sides[slot])
    _part_rows(s, slot, s.sides[slot])


@helper
def _work(s: RealState, task: int, shard: int) -> None:
    if task == SEARCH:
        if_none(s.tips, search_histograms, search_tails)(s, shard)
    elif task == PART:
        for slot in range(shard, SLOTS, len(s.flags)):
            if _is_unused(s, slot):
                if_none(s.tips, _part_dense, _part_sparse)(s, slot)
    else:
        _pass_over_rows(s, shard, task == REWEIGHT)


_run, _assist = teamwork(_work)


@helper
def _sum_blocks(s: RealState, task: int) -> None:
    """Pass over the rows, and total the blocks' sums."""
    _run(s, task, True)
    for at in range(0, s.sums.size, LANES):
        total = splat(0.0, LANES)
        for own in range(at, s.block_sums.size, s.sums.size):
            short_loop()
            total += convert(load(s.block_sums, own, LANES), np.float64)
        store(s.sums, at, total)


@inline
def _noise(s: RealState) -> float:
    """Return a gain that the best column might have by chance.

    That rises with the number of columns in the running, and with their usual gain.
    """
    total, n_columns = 0.0, 0
    for proposal in s.proposals:
        short_loop()
        total += min(max(proposal.gain, 0.0), _CHANCE_GAIN)
        n_columns += proposal.gain > 0
    n_columns = max(n_columns, 1)
    return _LEAST_NOISE + _NOISE_A_LOG * np.log(n_columns) * total / n_columns


@inline
def _renew_shortlist(s: RealState) -> None:
    """Search all columns, and list those of the largest gains, best first."""
    _run(s, SEARCH, True)
    columns, proposals, n = s.columns, s.proposals, 0
    for column in range(len(proposals)):
        slot, gain = n, proposals[column].gain
        while slot and proposals[columns[slot - 1]].gain < gain:
            columns[slot], slot = columns[slot - 1], slot - 1
        columns[slot] = column
        n += n < 2 * s.rounds_a_search and gain > _LEAST_GAIN
    if not n:  # a cut that parts no rows can still hold the classes' shares
        n, columns[0], proposals[0].rule = 1, 0, numeric_rule(0, N_BINS - 1, 0)
    s.shortlist.unused, s.shortlist.age, s.shortlist.noise = (1 << n) - 1, 0, _noise(s)
    _run(s, PART, True)
    _sum_blocks(s, SUM)


@helper
def _best_listed(s: RealState) -> tuple[int, float]:
    """Return the slot of the best unused cut, and its gain or 0."""
    gains = splat(0.0, LANES)
    for output in range(len(s.sums)):
        short_loop()
        weights, edges = s.sums[output, WEIGHT], s.sums[output, EDGE]
        right = load(weights, 0, LANES), load(edges, 0, LANES)
        gains += gain_of(*right, weights[ALL_ROWS], edges[ALL_ROWS], s.smoothing)
    best, most = 0, 0.0
    for slot in range(SLOTS):
        short_loop()
        gain = lane(gains, slot) - s.proposals[s.columns[slot]].penalty
        if _is_unused(s, slot) and gain > most:
            best, most = slot, gain
    return best, most


@inline
def _step_size(s: RealState, gain: float) -> float:
    """Return the factor on log(W₊ / W₋).

    Early steps are short, as later cuts would have to smooth a large jump away. So are
    those that gain little more than noise.
    """
    step = min(_FIRST_STEP * (1 + s.rounds.latest.round / _ROUNDS_TO_FULL_STEP), 1.0)
    step *= _STEP_A_CLASS if len(s.sums) > 1 else 1.0
    return s.rounds.learning_rate * step * gain / (gain + s.shortlist.noise)


@inline
def _cast_votes(s: RealState, slot: int, gain: float) -> None:
    """Give each side of a cut its votes, and record the round."""
    rounds, step = s.rounds, _step_size(s, gain)
    total = wrong = size = fall = 0.0
    for output in range(len(s.sums)):
        short_loop()
        sums = s.sums[output]
        for side in range(2):
            short_loop()
            weight, edge = sums[WEIGHT, slot], sums[EDGE, slot]
            if side == LEFT:
                weight, edge = (
                    sums[WEIGHT, ALL_ROWS] - weight,
                    sums[EDGE, ALL_ROWS] - edge,
                )
            weight = max(weight, abs(edge))  # in spite of rounding
            odds = (weight + edge + s.smoothing) / (weight - edge + s.smoothing)
            s.votes[side, output] = vote = step * np.log(odds)
            total, wrong = total + weight, wrong + (weight - abs(edge)) / 2
            size, fall = size + weight * abs(vote), fall + edge * vote
    now = rounds.latest.round
    rounds.errors[now], rounds.weights[now] = wrong / total, size / total
    s.outcomes[now].gain, s.outcomes[now].fall = gain, fall


@inline
def _write_stump(s: RealState, column: int) -> None:
    """Add a column's proposal to the forest, with the votes that were cast."""
    rounds, rule = s.rounds, s.proposals[column].rule
    write_sides(rule, rounds.sides)
    for i in range(0, N_BINS if s.data.categorical[column] else 0, TILE):
        ranks = load(s.ranks[column], i, TILE)
        store(rounds.sides, i, convert(goes_right(rule, ranks), np.uint8))
    masses = s.bin_masses[s.bin_starts[column] : s.bin_starts[column + 1]]
    rounds.sides[len(masses) :] = 0  # spare ranks depend on the thread that sorted
    choose_stump(rounds, s.data, column, masses)
    start = write_stump(rounds, s.data, len(s.sums))
    for at in range(s.votes.size):
        short_loop()
        rounds.forest.values[start + at] = s.votes.flat[at]


@inline
def _add_stump(s: RealState) -> None:
    """Add the best listed cut, from a new shortlist if the old one is spent."""
    shortlist, now = s.shortlist, s.rounds.latest.round
    slot, gain = _best_listed(s)
    if gain <= max(_SPENT * shortlist.first_gain, _LEAST_GAIN):
        _renew_shortlist(s)
        slot, gain = _best_listed(s)
        shortlist.first_gain = gain
    s.rounds.latest.finished = gain <= _LEAST_GAIN
    if s.rounds.latest.finished and now:  # the classes' shares need a first stump
        return
    _cast_votes(s, slot, 0.0 if s.rounds.latest.finished else gain)
    _write_stump(s, s.columns[slot])
    shortlist.latest, shortlist.age = slot, shortlist.age + 1
    shortlist.unused &= ~(1 << slot) if shortlist.age < s.rounds_a_search else 0
    _sum_blocks(s, REWEIGHT)
    for output in range(len(s.sums)):
        short_loop()
        s.outcomes[now].weight += s.sums[output, WEIGHT, ALL_ROWS]


@kernel
def boost(state: RealState, thread: int, stop: int) -> None:
    """As thread 0, add stumps up to round `stop`. As another thread, assist."""
    s, latest = by_reference(state), state.rounds.latest
    if thread:
        _assist(s, thread)
    elif latest.round == 0:
        _sum_blocks(s, REWEIGHT)  # by votes of 0
    while not thread and not latest.finished and latest.round < stop:
        _add_stump(s)

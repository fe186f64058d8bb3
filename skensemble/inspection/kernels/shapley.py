"""Shapley values of trees, with rows as lanes.

Let each player be known with a chance t. A known one sends a row its own way at a
split, and an unknown one divides it as the training weight did. A player's Shapley
value is the integral, over t from 0 to 1, of how fast the expected prediction grows
with that player's own chance (Owen, 1972). The integrand is a polynomial, so a few
Gauss-Legendre points give it exactly.

A row's *pull* at a split is 1 if it goes left, else 0, less the left share. If it has
left the path at an earlier split of that player, the player must be unknown here, and
the pull is 0. With h = t + (1 - t) cover, at each point t:

    left  = left share + pull t / h             the chance of going left
    reach = the parent's reach * left, or * (1 - left)                  on the way down
    mean  = right mean + left * (left mean - right mean)                on the way up

and the player gets reach * (left mean - right mean) * pull * cover / h², the last part
being the slope of `left`. Only chances are multiplied, so no depth makes errors grow.

If leaves hold many outputs, a mean for each costs more than following the leaves
themselves. A mean is the leaves' values times their chances, so those chances go up in
its place, and each leaf's credit is then multiplied by all its outputs.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline, kernel
from ..._simd.targets import AVX512, instruction_set
from ..._simd.vector import (
    Vector,
    convert,
    fma,
    iota,
    load,
    lookup,
    lowest_bit,
    reinterpret,
    short_loop,
    splat,
    store,
    where,
)
from ..._tree.kernels.nodes import decode
from .plan import LEFT, NO_LEAF, NO_SPLIT, RIGHT, PlannedSplit, ShapleyPlan

ROWS = 32 if instruction_set() == AVX512 else 16
"""Rows that go through a tree together: four registers."""
POINTS = 8
"""The most points in one pass. A deeper tree takes several."""


class Quadrature(NamedTuple):
    """Gauss-Legendre rules on (0, 1), end to end."""

    points: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    """Both are by tree."""


class LeafScratch(NamedTuple):
    """Buffers for a tree that is taken by leaves, in the order of their joining."""

    chances: np.ndarray
    """(leaf, point, row): of coming there from the last split that was joined."""
    credits: np.ndarray
    """(leaf, row): what that split's player gets for each unit of the leaf's value."""
    starts: np.ndarray
    """Where each leaf's values are."""
    spans: np.ndarray
    """By place, the first leaf of the branch that waits there, and its stop."""


class ShapleyScratch(NamedTuple):
    """One thread's buffers. The last axis of the first three is ROWS."""

    pulls: np.ndarray
    """By depth. At depth 0 they are -1, as if all rows had gone right."""
    reaches: np.ndarray
    """By depth and point."""
    means: np.ndarray
    """By place, output and point."""
    trust: np.ndarray
    """t / h, by split and point."""
    slopes: np.ndarray
    """The point's weight * cover / h², likewise."""
    leaves: LeafScratch


class LeafTables(NamedTuple):
    """What a plan points to."""

    values: np.ndarray
    level_sets: np.ndarray
    """Padded, so that eight words can be read from any set."""


class Pass(NamedTuple):
    """One tree at some of its points."""

    first: int
    stop: int
    n_points: int
    n_outputs: int
    stride: int
    """The room for points in the buffers."""
    by_leaves: bool


@inline
def _tabulate(
    splits: np.ndarray, own: Pass, rules: Quadrature, at: int, scratch: ShapleyScratch
) -> None:
    """Work out each split's constants at the points from `at` on."""
    t, weights = load(rules.points, at, POINTS), load(rules.weights, at, POINTS)
    for k in range(own.stop - own.first):
        cover = splits[own.first + k].cover
        inverse = 1.0 / fma(1.0 - t, cover, t)
        store(scratch.trust, k * own.stride, t * inverse)
        store(scratch.slopes, k * own.stride, weights * cover * inverse * inverse)


@inline
def _pull(
    split: PlannedSplit, bins: Vector, level_sets: np.ndarray, pulls: np.ndarray
) -> Vector:
    """Return the pulls of rows with these bins."""
    if_left, if_right = splat(split.shares[RIGHT], ROWS), -split.shares[LEFT]
    if split.rule >= 0:
        _, threshold, missing_right = decode(split.rule)
        goes_right = bins - missing_right > threshold - missing_right
        pull = where(goes_right, if_right, if_left)
    else:
        set_bytes = reinterpret(load(level_sets, ~split.rule + 1, 8), np.uint8)
        powers = splat(np.uint8(1), 8) << convert(iota(8), np.uint8)
        bits = lookup(set_bytes, bins >> 3) & lookup(powers, bins)
        pull = where(bits != 0, if_right, if_left)
    towards_here = load(pulls, split.earlier * ROWS, ROWS) * _sign(split.earlier_side)
    return where(towards_here > 0.0, pull, 0.0)


@inline
def _sign(side: int) -> float:
    """Return the sign of the pull of rows that go to a side."""
    return 1.0 - 2.0 * side


@inline
def _reach(
    split: PlannedSplit, splits: np.ndarray, own: Pass, scratch: ShapleyScratch
) -> None:
    """Work out the chance of coming to a split from its parent."""
    reaches, here = scratch.reaches, split.depth * own.stride
    share = splits[np.uint64(split.parent)].shares[split.side]
    pull = load(scratch.pulls, (split.depth - 1) * ROWS, ROWS) * _sign(split.side)
    constants = (split.parent - own.first) * own.stride
    for point in range(own.n_points):
        short_loop()
        chance = fma(pull, scratch.trust[np.uint64(constants + point)], share)
        above = load(reaches, (here - own.stride + point) * ROWS, ROWS)
        store(reaches, (here + point) * ROWS, above * chance)


@inline
def _branch(
    split: PlannedSplit, side: int, output: int, own: Pass, values: np.ndarray
) -> tuple[int, float]:
    """Return where a branch's means wait; or -1, and its one value."""
    if not split.outputs[side] >> np.uint64(output) & np.uint64(1):
        return -1, 0.0
    if split.leaves[side] != NO_LEAF:
        return -1, values[np.uint64(split.leaves[side] + output)]
    return (split.places[side] * own.n_outputs + output) * own.stride, 0.0


@inline
def _mean(branch: tuple[int, float], point: int, means: np.ndarray) -> Vector:
    at, value = branch
    return load(means, (at + point) * ROWS, ROWS) if at >= 0 else splat(value, ROWS)


@inline
def _join(
    split: PlannedSplit,
    constants: int,
    own: Pass,
    values: np.ndarray,
    scratch: ShapleyScratch,
    totals: np.ndarray,
) -> None:
    """Join a split's branches into its own means, and credit its player."""
    pull, share = load(scratch.pulls, split.depth * ROWS, ROWS), split.shares[LEFT]
    reached, outputs = (
        split.depth * own.stride,
        split.outputs[LEFT] | split.outputs[RIGHT],
    )
    while outputs:
        output = lowest_bit(outputs)
        outputs &= outputs - np.uint64(1)
        left = _branch(split, LEFT, output, own, values)
        right = _branch(split, RIGHT, output, own, values)
        to = (split.places[LEFT] * own.n_outputs + output) * own.stride
        gain = splat(0.0, ROWS)
        for point in range(own.n_points):
            short_loop()
            at, other = np.uint64(constants + point), _mean(right, point, scratch.means)
            gap = _mean(left, point, scratch.means) - other
            chance = fma(pull, scratch.trust[at], share)
            store(scratch.means, (to + point) * ROWS, fma(chance, gap, other))
            reach = load(scratch.reaches, (reached + point) * ROWS, ROWS)
            gain = fma(reach * scratch.slopes[at], gap, gain)
        total = (split.player * own.n_outputs + output) * ROWS
        store(totals, total, fma(gain, pull, load(totals, total, ROWS)))


@inline
def _credit_leaves(
    split: PlannedSplit,
    side: int,
    leaves: range,
    own: Pass,
    constants: int,
    scratch: ShapleyScratch,
) -> None:
    """Work out the credits of one side's leaves, and take their chances a level up."""
    pull = load(scratch.pulls, split.depth * ROWS, ROWS) * _sign(side)
    chances, reached = scratch.leaves.chances, split.depth * own.stride
    for leaf in leaves:
        credit = splat(0.0, ROWS)
        for point in range(own.n_points):
            short_loop()
            at, to = np.uint64(constants + point), (leaf * own.stride + point) * ROWS
            below = load(chances, to, ROWS)
            store(chances, to, below * fma(pull, scratch.trust[at], split.shares[side]))
            reach = load(scratch.reaches, (reached + point) * ROWS, ROWS)
            credit = fma(reach * scratch.slopes[at], below, credit)
        store(scratch.leaves.credits, leaf * ROWS, credit * pull)


@inline
def _pay_out(
    leaves: range, scratch: LeafScratch, values: np.ndarray, totals: np.ndarray
) -> None:
    """Add the leaves' credits times their values to one player's outputs."""
    last = len(totals) - 1
    for output in range(0, last + 1, 2):
        other = min(output + 1, last)  # two at a time, so that their sums overlap
        a, b = load(totals, output * ROWS, ROWS), load(totals, other * ROWS, ROWS)
        for leaf in leaves:
            short_loop()
            credit = load(scratch.credits, leaf * ROWS, ROWS)
            at = scratch.starts[np.uint64(leaf)]
            a = fma(credit, values[np.uint64(at + output)], a)
            b = fma(credit, values[np.uint64(at + other)], b)
        store(totals, other * ROWS, b)
        store(totals, output * ROWS, a)


@inline
def _join_leaves(
    split: PlannedSplit,
    constants: int,
    own: Pass,
    values: np.ndarray,
    scratch: ShapleyScratch,
    totals: np.ndarray,
    n_leaves: int,
) -> int:
    """Do the work of `_join` by leaves. Return how many have been joined by now."""
    leaves, first = scratch.leaves, n_leaves
    for side in range(2):
        if split.leaves[side] == NO_LEAF:
            span = leaves.spans[split.places[side]]
            start, stop = span[0], span[1]
        else:
            start, stop, n_leaves = n_leaves, n_leaves + 1, n_leaves + 1
            leaves.starts[start] = split.leaves[side]
            for point in range(own.n_points):
                short_loop()
                store(
                    leaves.chances,
                    (start * own.stride + point) * ROWS,
                    splat(1.0, ROWS),
                )
        _credit_leaves(split, side, range(start, stop), own, constants, scratch)
        first = min(first, start)
    span = leaves.spans[split.places[LEFT]]
    span[0], span[1] = first, n_leaves
    _pay_out(range(first, n_leaves), leaves, values, totals[split.player])
    return n_leaves


@inline
def _run(
    splits: np.ndarray,
    own: Pass,
    leaves: LeafTables,
    bins: np.ndarray,
    row: int,
    scratch: ShapleyScratch,
    totals: np.ndarray,
) -> None:
    """Take the ROWS rows from `row` on through one tree, depth first."""
    n_leaves = 0
    for k in range(own.first, own.stop):
        split = splits[np.uint64(k)]
        tested = load(bins, split.column * bins.shape[1] + row, ROWS)
        pull = _pull(split, tested, leaves.level_sets, scratch.pulls)
        store(scratch.pulls, split.depth * ROWS, pull)
        if split.parent != NO_SPLIT:
            _reach(split, splits, own, scratch)
        # Go up to the parent of the next split. A spare one follows the last.
        done, turning = k, splits[np.uint64(k + 1)].parent
        while done != turning:
            split, constants = splits[np.uint64(done)], (done - own.first) * own.stride
            if own.by_leaves:
                n_leaves = _join_leaves(
                    split, constants, own, leaves.values, scratch, totals, n_leaves
                )
            else:
                _join(split, constants, own, leaves.values, scratch, totals)
            done = np.int64(split.parent)


@kernel
def add_shapley_values(
    plan: ShapleyPlan,
    first: int,
    stop: int,
    rules: Quadrature,
    leaves: LeafTables,
    bins: np.ndarray,
    scratch: ShapleyScratch,
    totals: np.ndarray,
) -> None:
    """Add trees `first:stop` to `totals`: (row // ROWS, player, output, row % ROWS)."""
    for number in range(first, stop):
        tree, size = plan.trees[number], rules.sizes[number]
        for done in range(0, size, POINTS):
            n_points, stride = min(POINTS, size - done), scratch.reaches.shape[1]
            own = Pass(
                tree.first, tree.stop, n_points, totals.shape[2], stride, tree.by_leaves
            )
            _tabulate(plan.splits, own, rules, rules.starts[number] + done, scratch)
            for k in range(len(totals)):
                _run(plan.splits, own, leaves, bins, k * ROWS, scratch, totals[k])


@kernel
def add_by_row(
    totals: np.ndarray,
    factor: float,
    columns: np.ndarray,
    first_output: int,
    values: np.ndarray,
) -> None:
    """Add a multiple of `totals` to `values`, (row, column, output)."""
    for row in range(len(values)):
        own, lane = totals[row // ROWS], np.uint64(row % ROWS)
        for output in range(np.uint64(own.shape[1])):
            to = output + np.uint64(first_output)
            for player in range(len(columns)):
                column = np.uint64(columns[player])
                values[row, column, to] += factor * own[player, output, lane]

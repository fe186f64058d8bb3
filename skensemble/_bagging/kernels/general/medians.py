"""Absolute error, which no sum gives: each side of a cut needs its own median.

A node's rows are ranked by target. As they join the tip, they enter a Fenwick tree of
weight and weighted target by rank. A descent of that tree finds the tip's median with
the sums below it, and so its error. The rest is the node less the tip.
"""

from typing import NamedTuple

import numpy as np

from ...._simd.jit import helper, inline
from ...._simd.vector import LANES, Vector, load, maximum, short_loop, splat, store
from .state import SUMS, WEIGHT, Bud, GeneralGrower
from .sums import chance_share

GAIN, TIP_VALUE, REST_VALUE = range(3)


class Medians(NamedTuple):
    """The first axis of the first five is the target."""

    ordered: np.ndarray
    """The bag's rows, each node's by rising target."""
    # For the node that is being searched
    ranks: np.ndarray
    values: np.ndarray
    """By rank, less the middle one."""
    below: np.ndarray
    """(target, rank, 2): the weight and the weighted values of all lower ranks."""
    errors: np.ndarray
    fenwick: np.ndarray
    """(rank + 1, 2), of the tip. All zeros between uses."""
    results: np.ndarray
    """The GAIN, TIP_VALUE and REST_VALUE of each listed cut."""
    entries: np.ndarray
    starts: np.ndarray
    """Room to sort a dense column's rows by bin."""


@inline
def _descend(
    m: Medians, k: int, n: int, of_rest: float, weight: float
) -> tuple[int, float, float]:
    """Find the highest rank with less than `weight` of a side below it.

    `of_rest` is 1 for the rest and 0 for the tip. Return the side's sums there too.
    """
    below, tree, sign = m.below[k], m.fenwick, 1 - 2 * of_rest
    rank, tip_weight, tip_sum, step = 0, 0.0, 0.0, 1
    while 2 * step < n:
        step *= 2
    while step:
        at = np.uint64(min(rank + step, n))
        further = tip_weight + tree[at, 0]
        goes_on = (rank + step < n) & (of_rest * below[at, 0] + sign * further < weight)
        tip_weight += tree[at, 0] * goes_on
        tip_sum += tree[at, 1] * goes_on
        rank, step = rank + step * goes_on, step >> 1
    node_weight, node_sum = of_rest * below[rank, 0], of_rest * below[rank, 1]
    return rank, node_weight + sign * tip_weight, node_sum + sign * tip_sum


@inline
def _error(
    m: Medians, k: int, n: int, of_rest: float, weight: float, total: float
) -> tuple[float, float]:
    """Return the absolute error of a side with these sums, and its lower median."""
    rank, weight_below, total_below = _descend(m, k, n, of_rest, weight / 2)
    median = m.values[k, rank]
    return total - 2 * total_below + median * (2 * weight_below - weight), median


@helper
def _upper_median(g: GeneralGrower, n: int, of_rest: float, weight: float) -> float:
    rank = _descend(g.medians, 0, n, of_rest, weight / 2 * (1 + 1e-12))[0]
    return g.medians.values[0, rank]


@helper
def rank_rows(g: GeneralGrower, own: Bud) -> None:
    """Rank a surveyed node's rows by each target."""
    m, n, impurity = g.medians, own.stop - own.start, 0.0
    for k in range(len(g.factors)):
        rows, below = m.ordered[k][own.start : own.stop], m.below[k]
        origin, whole, total = g.values[rows[n // 2], k], 0.0, 0.0
        for rank in range(n):
            i = np.uint64(g.places[rows[rank]] - own.start)
            weight, value = g.cells[i, WEIGHT], g.values[rows[rank], k] - origin
            m.ranks[k, i], m.values[k, rank] = rank, value
            g.cells[i, SUMS + k] = weight * rank  # so no outlier misplaces a level
            whole, total = whole + weight, total + weight * value
            below[rank + 1, 0], below[rank + 1, 1] = whole, total
        m.errors[k] = _error(m, k, n, 1.0, whole, total)[0]
        impurity += m.errors[k] * g.factors[k]
        g.survey.origin = origin if k == 0 else g.survey.origin
    g.survey.chance_gain = impurity * chance_share(g, own)


@inline
def _empty(m: Medians, k: int, n: int, entries: np.ndarray, start: int) -> None:
    """Take some entries out of the Fenwick tree, which are all that it holds."""
    if 8 * len(entries) > n:
        m.fenwick[: n + 1] = 0
        return
    for entry in entries:
        at = np.int64(m.ranks[k, np.uint32(entry) - start]) + 1
        while at <= n and m.fenwick[at, 0]:
            store(m.fenwick, 2 * at, splat(0.0, 2))
            at += at & -at


@helper
def find_medians(g: GeneralGrower, own: Bud, entries: np.ndarray, first: int) -> None:
    """Work out the listed cuts from `first` on, one for each key among the entries.

    An entry is `key << 32 | place`, and they are in the order of the cuts.
    """
    m, n, results = g.medians, own.stop - own.start, g.medians.results
    results[GAIN, first : g.survey.n_cuts] = 0
    for k in range(len(g.factors)):
        cut, tip, tip_sum = first, 0.0, 0.0
        for j, entry in enumerate(entries):
            i = np.uint64(np.uint32(entry) - own.start)
            weight, at = g.cells[i, WEIGHT], np.int64(m.ranks[k, i]) + 1
            weighted = weight * m.values[k, np.uint64(at - 1)]
            tip, tip_sum = tip + weight, tip_sum + weighted
            while at <= n:
                short_loop()
                m.fenwick[np.uint64(at), 0] += weight
                m.fenwick[np.uint64(at), 1] += weighted
                at += at & -at
            if j + 1 < len(entries) and entries[j + 1] >> 32 == entry >> 32:
                continue
            rest, rest_sum = m.below[k, n, 0] - tip, m.below[k, n, 1] - tip_sum
            tip_error, of_tip = _error(m, k, n, 0.0, tip, tip_sum)
            rest_error, of_rest = _error(m, k, n, 1.0, rest, rest_sum)
            results[GAIN, cut] += (m.errors[k] - tip_error - rest_error) * g.factors[k]
            if len(g.rules.signs):
                results[TIP_VALUE, cut] = (of_tip + _upper_median(g, n, 0.0, tip)) / 2
                results[REST_VALUE, cut] = (
                    of_rest + _upper_median(g, n, 1.0, rest)
                ) / 2
            cut += 1
        _empty(m, k, n, entries, own.start)


@inline
def rate_by_medians(
    g: GeneralGrower, first: int, tip: Vector, rest: Vector
) -> tuple[Vector, Vector, Vector]:
    """Return the gains of 16 cuts, and the first target's median on both sides."""
    results, origin = g.medians.results, g.survey.origin
    return (
        maximum(load(results[GAIN], first, LANES), 0.0),
        load(results[TIP_VALUE], first, LANES) + origin,
        load(results[REST_VALUE], first, LANES) + origin,
    )


@inline
def write_medians(g: GeneralGrower, own: Bud, out: np.ndarray) -> None:
    """Write a leaf's medians. Where the weight halves between rows, take their mean."""
    weight, half = g.bag.weight[0], 0.0
    for place in range(own.start, own.stop):
        half += np.float64(weight[place]) / 2
    for k in range(len(g.factors)):
        rows, rank, so_far = g.medians.ordered[k][own.start : own.stop], -1, 0.0
        while so_far < half and rank + 1 < len(rows):
            rank += 1
            so_far += weight[g.places[rows[rank]]]
        other = min(rank + (so_far == half), len(rows) - 1)
        out[k] = (g.values[rows[rank], k] + g.values[rows[other], k]) / 2

"""Summing a node's rows in channels, and listing a cut with its tip's sums."""

import numpy as np

from ...._simd.hashing import to_unit
from ...._simd.jit import helper, inline
from ...._simd.vector import load, short_loop, splat, store
from ..grower import MEAN_COUNT
from .state import AT_ONCE, SIZE, SQUARES, SUMS, WEIGHT, Bud, GeneralGrower


@inline
def add_channels(
    sums: np.ndarray, at: int, more: np.ndarray, first: int, stride: int
) -> None:
    """Add `more[first:first + stride]` to `sums[at:]`."""
    for k in range(0, stride, AT_ONCE):
        short_loop()
        total = load(sums, at + k, AT_ONCE) + load(more, first + k, AT_ONCE)
        store(sums, at + k, total)


@inline
def clear_channels(sums: np.ndarray, at: int, stride: int) -> None:
    """Set `sums[at:at + stride]` to zero."""
    for k in range(0, stride, AT_ONCE):
        short_loop()
        store(sums, at + k, splat(0.0, AT_ONCE))


@inline
def add_row(g: GeneralGrower, sums: np.ndarray, at: int, i: int, stride: int) -> None:
    """Add the node's i-th row to the channels at `sums[at:]`."""
    if g.limits.n_classes:
        i = np.uint64(i)
        store(sums, at, load(sums, at, 2) + load(g.cells[i], 0, 2))
        sums[np.uint64(at + g.channels[i])] += g.cells[i, WEIGHT]
    else:
        add_channels(sums, at, g.cells, i * stride, stride)


@inline
def list_cut(g: GeneralGrower, key: int, next_key: int) -> None:
    """List the cut that parts the rows in `g.tip` from the rest."""
    cuts, n = g.cuts, np.uint64(g.survey.n_cuts)
    cuts.tips[WEIGHT, n], cuts.tips[SIZE, n] = g.tip[WEIGHT], g.tip[SIZE]
    for k in range(np.uint64(SUMS), np.uint64(g.survey.n_channels)):
        short_loop()
        cuts.tips[k, n] = g.tip[k]
    cuts.keys[n], cuts.next_keys[n] = key, next_key
    g.survey.n_cuts += 1


@inline
def _write_classes(g: GeneralGrower, own: Bud) -> int:
    """Give each class in the node a channel. Return the number of channels."""
    target, channel = g.bag.target[0][own.start : own.stop], SUMS
    previous = target[0]
    for i in range(len(target)):
        channel, previous = channel + (target[i] != previous), target[i]
        weight, g.channels[i] = g.cells[i, WEIGHT], channel
        g.totals[np.uint64(channel)] += weight
        g.spreads[np.uint64(channel)] += weight
    return channel + 1


@inline
def _write_values(g: GeneralGrower, own: Bud) -> int:
    """Give each target a channel. Return the number of channels."""
    rows = g.bag.rows[0][own.start : own.stop]
    for k in range(len(g.factors)):
        # Squared error ignores a shift, which would only cost digits.
        origin = g.values[rows[0], k] if g.rules.criterion == SQUARES else 0.0
        first = second = 0.0
        for i in range(len(rows)):
            value = (g.values[rows[i], k] - origin) * g.factors[k]
            g.cells[i, SUMS + k] = weighted = g.cells[i, WEIGHT] * value
            first, second = first + weighted, second + weighted * value
        g.totals[SUMS + k], g.spreads[SUMS + k] = first, second
        g.survey.origin = origin if k == 0 else g.survey.origin
    return SUMS + len(g.factors)


@inline
def chance_share(g: GeneralGrower, own: Bud) -> float:
    """Return the share of a node's impurity that a cut of pure noise removes."""
    return 1 / max(own.stop - own.start, g.totals[WEIGHT] / MEAN_COUNT)


@helper
def survey(g: GeneralGrower, own: Bud, key: np.uint64) -> None:
    """Write a node's cells, totals and `g.survey`."""
    found, totals, spreads = g.survey, g.totals, g.spreads
    rows, weight = g.bag.rows[0][own.start : own.stop], g.bag.weight[0][own.start :]
    whole = size = totals[:] = spreads[:] = 0.0
    for i in range(len(rows)):
        g.cells[i, WEIGHT], g.cells[i, SIZE] = weight[i], g.sizes[rows[i]]
        whole, size = whole + weight[i], size + g.sizes[rows[i]]
    totals[WEIGHT], totals[SIZE] = whole, size
    n = _write_classes(g, own) if g.limits.n_classes else _write_values(g, own)
    found.n_channels, found.stride = n, -(-n // AT_ONCE) * AT_ONCE
    found.salt, found.n_cuts = np.int32(key) | 1, 0

    spread = 0.0
    for k in range(SUMS, n):
        mean = totals[k] / whole
        spreads[k] = max(spreads[k] - mean * totals[k], 0.0)
        if g.rules.criterion != SQUARES and mean > 0:
            spreads[k] /= 2 * mean  # Pearson's approximation of half the deviance
        spread += spreads[k]
    freedom = max(n - SUMS - 1, 1) if g.limits.n_classes else 1
    found.chance_gain = spread / freedom * chance_share(g, own)
    luck, found.pivot = to_unit(key) * spread, SUMS
    for k in range(SUMS, n):  # a channel is drawn in proportion to its spread
        found.pivot = k if luck > 0 else found.pivot
        luck -= spreads[k]

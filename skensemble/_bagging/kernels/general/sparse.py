"""Listing a node's cuts in a table that is mostly zeros, one tail at a time."""

import numpy as np

from ...._simd.jit import inline
from ...._simd.pointers import by_reference, if_none
from ...._tree.kernels.tails import NO_KEY, UPPER, rule_for_tip, tail_of
from ..sparse_search import first_ranks, gather_entries, shuffle_columns
from .criteria import rate_cuts
from .medians import find_medians
from .state import BATCH, WEIGHT, Bud, GeneralGrower
from .sums import add_row, clear_channels, list_cut


@inline
def _needs_no_rows(g: GeneralGrower, own: Bud, entries: np.ndarray, first: int) -> None:
    pass


@inline
def _list_cuts(g: GeneralGrower, own: Bud, entries: np.ndarray, n: int) -> None:
    """List the cut after each key of the first `n` entries."""
    entries[n], stride = NO_KEY, g.survey.stride
    start, first = 0, g.survey.n_cuts
    clear_channels(g.tip, 0, stride)
    for j in range(n):
        key, next_key = entries[j] >> 32, entries[np.uint64(j + 1)] >> 32
        add_row(g, g.tip, 0, np.uint32(entries[j]) - own.start, stride)
        if next_key == key:
            continue
        list_cut(g, key, next_key)
        if tail_of(next_key) != tail_of(key):
            finish = if_none(g.medians, _needs_no_rows, find_medians)
            finish(g, own, entries[start : j + 1], first)
            if g.survey.n_cuts >= BATCH:
                rate_cuts(g, own, 0.0)
            clear_channels(g.tip, 0, stride)
            start, first = j + 1, g.survey.n_cuts


@inline
def search_tails(g: GeneralGrower, own: Bud, key: np.uint64, budget: int) -> int:
    """Try the drawn columns, or as many again. Return about how much work it was."""
    table, n_columns = by_reference(g.sparse), len(g.gains)
    order = shuffle_columns(n_columns, g.limits.n_candidates, key)
    ranks = range(own.n_tried, min(2 * own.n_tried, order.mask + 1))
    if not own.n_tried:
        ranks, own.n_entries = first_ranks(order, n_columns, g.limits.n_candidates), 0
        for row in g.bag.rows[0][own.start : own.stop]:
            own.n_entries += table.row_starts[row + 1] - table.row_starts[row]
    n, work = gather_entries(table, own, order, ranks)
    _list_cuts(g, own, table.gathered[0], n)
    rate_cuts(g, own, 0.0)
    own.n_tried = ranks.stop
    own.is_searched = own.gain >= 0 or ranks.stop > order.mask
    return work // 4 + n + 64


@inline
def adopt_tail(g: GeneralGrower, own: Bud) -> None:
    """Turn a node's best cut into its rule, and mark the side of each row."""
    rows, is_upper = g.bag.rows[0], own.key & UPPER > 0
    is_larger = 2 * own.tip_weight > g.totals[WEIGHT]
    own.rule = rule_for_tip(g.sparse.tails, own.key, own.next_key, is_larger)
    for row in rows[own.start : own.stop]:
        g.goes_right[row] = not is_upper
    for entry in g.sparse.gathered[0]:
        if tail_of(entry >> 32) == tail_of(own.key) and entry >> 32 <= own.key:
            g.goes_right[rows[np.uint32(entry)]] = is_upper
        elif entry == NO_KEY:
            break

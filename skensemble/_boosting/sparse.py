"""Laying out a booster's histograms for a table that is mostly zeros."""

import numpy as np

from .._simd.arrays import aligned_zeros, round_up
from .._simd.vector import LANES
from .._tree.kernels.binning import TILE, Binned
from .._tree.kernels.tails import UPPER, Tails, column_of_key
from .._tree.sparse import arrangement, by_group, find_tails, tail_starts
from .kernels.sparse import LINE, SPARE_HISTOGRAMS
from .kernels.state import Recipe
from .kernels.strips import SparseState, Strips

_CELLS_PER_ENTRY = 4  # in all the histograms that nodes keep
_MOST_KEPT = 64
_DRAWN_ALONE = 16 * LANES
"""Among many candidates, all but this many longest tails are drawn by the strip."""


def lay_out_strips(
    data: Binned,
    sizes: np.ndarray,
    n_padded: int,
    recipe: Recipe,
    signs: np.ndarray,
    n_threads: int,
) -> Strips:
    """Give each entry of the training rows, which count as `sizes` rows, its cell."""
    tails = find_tails(data, len(sizes))
    starts, keys = tail_starts(tails), tails.keys.view(np.int32)
    first_keys, lengths = _first_cuts(tails, starts, sizes, recipe.min_rows)
    # A part with few entries a row would spend its time on finding them.
    n_parts = max(min(n_threads, len(keys) // (2 * len(sizes))), 1)
    by_length = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    n_lines, part, strip, lane = _deal_out(lengths[by_length], n_parts)
    line_starts = np.append(0, np.cumsum(n_lines))

    lane_keys = np.zeros((n_lines.size, LANES), np.int32)
    lane_keys[strip, lane] = first_keys[by_length]
    tickets = column_of_key(lane_keys)
    lane_signs = signs[tickets]
    if recipe.n_candidates > _DRAWN_ALONE:  # a strip that is not drawn is not read
        whole = strip[_DRAWN_ALONE::LANES]
        tickets[whole] = tickets[whole, :1]

    first_cells, first_rows = np.zeros((2, len(lengths)), np.int32)
    first_cells[by_length] = line_starts[strip] * LANES + lane
    first_rows[by_length] = part * n_padded
    counts = np.diff(starts)
    lines = np.maximum(keys - first_keys.repeat(counts), 0)
    cells = first_cells.repeat(counts) + lines * LANES
    rows = first_rows.repeat(counts) + tails.rows.view(np.int32)
    kept = slice(None) if lengths.all() else (lengths > 0).repeat(counts)
    row_starts, cells = by_group(rows[kept], cells[kept], n_parts * n_padded)
    return Strips(
        tails=tails._replace(keys=tails.keys[:0].copy(), rows=tails.rows[:0].copy()),
        first_keys=lane_keys,
        signs=np.where(lane_keys & UPPER, -lane_signs, lane_signs),
        tickets=tickets,
        line_starts=line_starts,
        strip_of_line=np.arange(n_lines.size, dtype=np.int32).repeat(n_lines.ravel()),
        part_starts=line_starts[:: n_lines.shape[1]].copy(),
        row_starts=row_starts,
        cells=cells,
    )


def _deal_out(lengths: np.ndarray, n_parts: int) -> tuple[np.ndarray, ...]:
    """Deal out tails of falling `lengths`, a strip to each part in turn.

    Return the lengths of each part's strips, and each tail's part, strip and lane.
    """
    strip, lane = np.divmod(np.arange(len(lengths)), LANES)
    turn, part = np.divmod(strip, n_parts)
    n_lines = np.zeros((n_parts, turn.max(initial=0) + 2), np.int64)
    n_lines[part[::LANES], turn[::LANES]] = lengths[::LANES]
    # Each part ends in an empty strip, which fills its last cache line of marks.
    n_lines[:, -1] = -n_lines.sum(axis=1) % TILE
    return n_lines, part, part * n_lines.shape[1] + turn, lane


def _first_cuts(
    tails: Tails, starts: np.ndarray, sizes: np.ndarray, min_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each tail's first key that may be a cut, and its cells from there on.

    A tip of too few rows is never cut off, so its bins share a cell. A tail of too
    few has none.
    """
    counted = np.append(0, np.cumsum(sizes[tails.rows]))
    firsts = counted.searchsorted(counted[starts[:-1]] + min_rows) - 1
    keys, lasts = tails.keys.view(np.int32), starts[1:] - 1
    first_keys = keys[np.minimum(firsts, lasts)]
    return first_keys, np.where(firsts <= lasts, keys[lasts] - first_keys + 1, 0)


def sparse_state(strips: Strips, n_rows: int) -> SparseState:
    """Allocate one booster's histograms. Those that stay unused cost nothing."""
    n_lines = len(strips.strip_of_line)
    n_kept = _CELLS_PER_ENTRY * len(strips.cells) // max(n_lines * LANES, 1)
    n_slots = min(max(n_kept, 2), _MOST_KEPT) + SPARE_HISTOGRAMS
    return SparseState(
        strips=strips,
        histograms=aligned_zeros((n_slots, n_lines * LINE), np.int32),
        marks=aligned_zeros((n_slots, n_lines), np.uint8),
        owners=np.empty((len(strips.part_starts) - 1, n_slots), np.int64),
        lines=aligned_zeros(n_lines, np.int32),
        bins=aligned_zeros(round_up(n_rows, TILE), np.uint8),
        rows=arrangement(n_rows),
    )


def for_another_thread(state: SparseState | None) -> SparseState | None:
    """Return a state that shares all but a thread's own memory."""
    return state and state._replace(rows=arrangement(len(state.rows.order)))

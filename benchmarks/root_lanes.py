"""An experiment: all trees' root histograms in one pass, with trees as lanes.

It times the histograms alone, beside the engine's way of one tree at a time.
"""

import numba
import numpy as np

from skensemble._simd.arrays import aligned_zeros
from skensemble._simd.vector import LANES, load, store
from skensemble._tree.kernels.histogram import NARROW, add_chosen

from .harness import OURS, race


@numba.njit
def tree_by_tree(by_row, columns, samples, stats, planes, cells):
    for tree in range(LANES):
        for first in range(0, columns.shape[1], LANES):
            chosen = columns[tree, first : first + LANES]
            add_chosen(cells, by_row, chosen, samples[tree], stats, planes, 0, NARROW)


@numba.njit
def trees_as_lanes(by_column, stats, cells):
    """Every column is summed, as each is some tree's candidate."""
    for first in range(0, len(stats), 2048):
        for column in range(len(by_column)):
            for row in range(first, min(first + 2048, len(stats))):
                at = (column * 256 + by_column[column, np.uint64(row)]) * LANES
                store(
                    cells, at, load(cells, at, LANES) + load(stats, row * LANES, LANES)
                )


def run(options, n_rows=100_000, n_columns=32):
    rng = np.random.default_rng(0)
    by_row = rng.integers(256, size=(n_rows, n_columns), dtype=np.uint8)
    by_column, n_drawn = by_row.T.copy(), int(0.632 * n_rows)
    samples = np.sort([rng.permutation(n_rows)[:n_drawn] for _ in range(LANES)])
    samples, planes = samples.astype(np.uint32), np.zeros(n_rows, np.int16)
    stats = aligned_zeros((n_rows, LANES), np.int64)
    cells = aligned_zeros(n_columns * 256 * LANES, np.int64)
    own = stats.view(np.int32).ravel(), planes, cells.view(np.int32)
    for n_tried in (n_columns, int(n_columns**0.5)):
        columns = np.sort([rng.permutation(n_columns)[:n_tried] for _ in range(LANES)])
        columns = columns.astype(np.uint32)
        contenders = {
            OURS: lambda columns=columns: tree_by_tree(by_row, columns, samples, *own),
            "trees as lanes": lambda: trees_as_lanes(by_column, stats, cells),
        }
        race(
            f"16 roots, {n_tried} of {n_columns} columns",
            contenders,
            options,
            n_threads=1,
        )

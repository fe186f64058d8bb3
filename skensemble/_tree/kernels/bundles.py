"""Several columns in one byte, which numbers the combinations of their bins that occur.

A row then updates one cell for all of them, in a joint histogram. That is spread over
the columns' own histograms once for each node, which pays if the node is large.
"""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import kernel
from ..._simd.vector import load, reinterpret
from .histogram import add_cell, for_each_width

FEW_BINS = 8
"""In a group of no more bins, the common one is completed by subtraction."""


class Bundles(NamedTuple):
    """A table's bundled columns."""

    least_rows: int
    """The rows from which a node is quicker to sum in bundles."""
    by_row: np.ndarray
    groups: np.ndarray
    spreads: np.ndarray
    """(joint cell, a column's cell that it adds to). Common bins may be left out."""


@kernel
def combine(
    codes: np.ndarray,
    bins: np.ndarray,
    numbers: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> int:
    """Number the (code, bin) `pairs` that occur. Return 0 if there are too many.

    `numbers` has a -1 for each possible pair, before and after.
    """
    n, row = 0, 0
    while row < len(out):
        pair = np.uint64(codes[row]) << np.uint64(8) | np.uint64(bins[row])
        if numbers[pair] < 0:
            if n == len(pairs):
                break
            numbers[pair], pairs[n], n = n, pair, n + 1
        out[row], row = numbers[pair], row + 1
    for used in pairs[:n]:
        numbers[used] = -1
    return n if row == len(out) else 0


@for_each_width
def spread_joint(
    histogram: np.ndarray, joint: np.ndarray, spreads: np.ndarray, width: int
) -> None:
    """Add a joint histogram to those of the columns."""
    for k in range(len(spreads)):
        cell = reinterpret(load(joint, spreads[k, 0], width), np.int64)
        add_cell(histogram, spreads[k, 1], cell, width)

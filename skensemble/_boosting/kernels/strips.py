"""A booster's histograms for a table that is mostly zeros.

Sixteen tails of like length share a strip, one a lane. A line of a strip has one wide
cell of each, from the tips on. Zeros have no cell.
"""

from typing import NamedTuple

import numpy as np

from ..._tree.kernels.sparse import Arrangement
from ..._tree.kernels.tails import Tails


class Strips(NamedTuple):
    """What all seeds share. Strips are dealt out to parts, one for each thread."""

    tails: Tails
    """Without their entries."""
    first_keys: np.ndarray
    """(strip, lane), as are the next two."""
    signs: np.ndarray
    """Of the monotonic constraints, for a tip as the left child."""
    tickets: np.ndarray
    """Lanes with the same ticket are drawn as candidates together."""
    line_starts: np.ndarray
    """By strip."""
    strip_of_line: np.ndarray
    part_starts: np.ndarray
    """In lines."""
    row_starts: np.ndarray
    """(part, row), flat."""
    cells: np.ndarray
    """Each entry's line × 16 + lane."""


class SparseState(NamedTuple):
    """One booster's histograms. Only nodes with many rows keep theirs."""

    strips: Strips
    histograms: np.ndarray
    marks: np.ndarray
    """(histogram, line): 1 unless the line is surely empty."""
    owners: np.ndarray
    """(part, histogram): the node that keeps it, or -1."""
    lines: np.ndarray
    """Room for each part to list its marked lines."""
    bins: np.ndarray
    """The column that was split on last."""
    rows: Arrangement
    """This thread's own."""

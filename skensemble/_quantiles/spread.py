"""The distribution of a row's residual, from the residuals that share its leaves.

Residuals are handled by their *place*: their rank among all, stretched to run from 0
to `N_CELLS` so that the tails get many cells. A leaf holds a distribution over those
cells in place of its rows, and a row's is the mean over its leaves.
"""

from typing import NamedTuple

import numpy as np

N_CELLS = 64
_FULL = np.iinfo(np.uint16).max
_GRID = np.linspace(0, N_CELLS, 16 * N_CELLS + 1)
# The share of all residuals in each row's distribution. It gives levels of their own
# to residuals beyond those in a row's leaves, so that calibration can reach them.
POOLED = 0.01
POOLED_CDF = np.sin(np.linspace(0, np.pi / 2, N_CELLS + 1)) ** 2
_GRID_SHARES = np.sin(np.linspace(0, np.pi / 2, len(_GRID))) ** 2
# Calibration is right on average, so half of all fits would cover too little. This
# widens a 90% interval by about half the standard error of its coverage.
_CAUTION = 2.0


def stretch(share: np.ndarray) -> np.ndarray:
    """Turn shares, from 0 to 1, into places."""
    return np.arcsin(np.sqrt(share)) * (2 * N_CELLS / np.pi)


def rank_shares(values: np.ndarray, weight: np.ndarray, new: float) -> np.ndarray:
    """Return the chance that a new value, of weight `new`, is below each of these.

    With equal weights it is the conformal `rank / (n + 1)`. Ties go by position.
    """
    order, shares = np.argsort(values, kind="stable"), np.empty(len(values))
    below = np.cumsum(weight[order]) - weight[order] / 2
    shares[order] = (below + new / 2) / (weight.sum() + new)
    return shares


def tabulate(
    places: np.ndarray, values: np.ndarray, ends: tuple[float, float]
) -> np.ndarray:
    """Return the value at each place of a fixed grid, for `look_up`."""
    xs = np.r_[0, np.sort(places), N_CELLS]
    return np.interp(_GRID, xs, np.r_[ends[0], np.sort(values), ends[1]])


def look_up(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Read a table of `tabulate`."""
    return np.interp(places, _GRID, table)


class LeafCells(NamedTuple):
    """The distribution of the places in each leaf of one forest."""

    slots: np.ndarray
    """The row of `cumulative` for each tree and node."""
    cumulative: np.ndarray

    def total(self, leaves: np.ndarray) -> np.ndarray:
        """Sum the cumulative counts of each row's leaves."""
        slots = self.slots[np.arange(len(self.slots))[:, None], leaves.T]
        return self.cumulative[slots].sum(axis=0, dtype=np.uint32)


def fill_leaves(
    leaves: np.ndarray, places: np.ndarray, weight: np.ndarray
) -> LeafCells:
    """Count the places of the rows that a forest was grown on, by leaf."""
    n_trees = leaves.shape[1]
    trees, is_leaf = np.arange(n_trees), np.zeros((n_trees, leaves.max() + 1), bool)
    is_leaf[trees, leaves] = True
    slots = np.cumsum(is_leaf, dtype=np.int32).reshape(is_leaf.shape) - 1
    cells = slots[trees, leaves] * N_CELLS + _cell_of(places)[:, None]
    counts = np.bincount(cells.ravel(), weight.repeat(n_trees), is_leaf.sum() * N_CELLS)
    sums = counts.reshape(-1, N_CELLS).cumsum(axis=1)
    return LeafCells(slots, np.rint(sums / sums[:, -1:] * _FULL).astype(np.uint16))


def _cell_of(places: np.ndarray) -> np.ndarray:
    return np.minimum(places.astype(np.intp), N_CELLS - 1)


def as_cdf(total: np.ndarray) -> np.ndarray:
    """Turn sums of `LeafCells.total` into each row's CDF at the cells' edges."""
    cdf = np.tile(POOLED * POOLED_CDF, (len(total), 1))
    cdf[:, 1:] += total * ((1 - POOLED) / total[:, -1:])
    return cdf


def levels_at(cdf: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return each row's CDF at its own place."""
    rows, cells = np.arange(len(cdf)), _cell_of(places)
    low, high = cdf[rows, cells], cdf[rows, cells + 1]
    return low + (places - cells) * (high - low)


def places_at(cdf: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return where each row's CDF reaches each level: (rows, levels)."""
    rows, places = np.arange(len(cdf)), np.empty((len(cdf), len(levels)))
    for k, level in enumerate(levels):
        cells = np.count_nonzero(cdf[:, 1:-1] < level, axis=1)
        low, high = cdf[rows, cells], cdf[rows, cells + 1]
        places[:, k] = cells + (level - low) / (high - low)
    return places


def calibrate(
    levels: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Tabulate the level to read a CDF at, so that a given share of rows is below.

    `levels` are those at which held-out rows fell. Rows of a group that err together
    tell less than their number says, which moves the outer levels outward.
    """
    new = np.average(weight, weights=weight)
    caution, p = min(_CAUTION * np.sqrt(new / weight.sum()), 1), _GRID_SHARES
    wanted = p - caution * p * (1 - p) * (1 - 2 * p)
    if groups is not None:
        errors = levels - np.average(levels, weights=weight)
        together = np.sum(np.bincount(groups, weight * errors) ** 2)
        new = max(new, together / (np.sum(weight * errors**2) or 1))
    table = tabulate(stretch(rank_shares(levels, weight, new)), levels, (0, 1))
    return look_up(table, stretch(wanted))

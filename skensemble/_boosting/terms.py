"""The terms of a linear model, as functions of a table's bins."""

from typing import NamedTuple

import numpy as np

from .._tree.kernels.binning import Binned, Bins

_REACH = 4.0  # standard deviations, beyond which a value is clipped
_RANK_SCALE = 0.6  # so that the penalty favours a straight line
_MOST_FLAGS = 40  # rarer levels are better left to the trees, which pool them
_LARGEST = 1e300


class Terms(NamedTuple):
    """A number has its value and its rank. A level, or a missing value, has a flag."""

    curve_columns: np.ndarray
    curves: np.ndarray
    """(term, bin): the values, and then the ranks."""
    n_numbers: int
    flag_columns: np.ndarray
    flag_bins: np.ndarray

    @property
    def size(self) -> int:
        """The number of terms."""
        return len(self.curves) + len(self.flag_bins)

    def design(self, by_column: np.ndarray) -> np.ndarray:
        """Return (term, row) for the bins of some rows."""
        design = np.empty((self.size, by_column.shape[1]))
        for own, curve, column in zip(
            design, self.curves, self.curve_columns, strict=False
        ):
            curve.take(by_column[column], out=own, mode="clip")
        flags = by_column[self.flag_columns] == np.c_[self.flag_bins.astype(np.uint8)]
        design[len(self.curves) :] = flags
        return design

    def effects(self, coefficients: np.ndarray, n_columns: int) -> np.ndarray:
        """Turn coefficients, (term, output), into effects, (column, bin, output)."""
        slopes, shifts = np.split(coefficients, [len(self.curves)])
        effects = np.zeros((n_columns, self.curves.shape[1], slopes.shape[1]))
        for kind in (slice(self.n_numbers), slice(self.n_numbers, None)):
            parts = self.curves[kind, :, None] * slopes[kind, None]
            effects[self.curve_columns[kind]] += parts
        effects[self.flag_columns, self.flag_bins] += shifts
        return effects


def bin_weights(data: Binned, weight: np.ndarray) -> np.ndarray:
    """Total the first rows' weights by column and bin."""
    width, weight = max(data.n_bins.max(), 3), weight.astype(np.float64)
    columns = data.by_column[:, : len(weight)]
    return np.array([np.bincount(bins, weight, width) for bins in columns])


def choose_terms(
    data: Binned, bins: Bins, weights: np.ndarray, is_used: np.ndarray
) -> Terms:
    """Return the terms of the columns that are used. `weights` is by column and bin."""
    n_values = np.count_nonzero(weights[:, 1:], axis=1)
    numbers = np.flatnonzero(is_used & ~data.categorical & (n_values > 1))
    present = weights[numbers] * (np.arange(weights.shape[1]) > 0)
    shares = present / present.sum(axis=1, keepdims=True)
    ranks = shares.cumsum(axis=1) - shares / 2
    values = _standard(_bin_centres(bins, numbers, ranks), shares)
    can_bend = n_values[numbers] > 2
    curves = np.concatenate([values, _RANK_SCALE * _standard(ranks, shares)[can_bend]])
    curves[:, 0] = 0

    flagged = weights * np.c_[is_used]
    flagged[~data.categorical, 1:] = 0
    cells = np.flatnonzero(flagged)
    commonest = cells[np.argsort(-flagged.ravel()[cells], kind="stable")[:_MOST_FLAGS]]
    flags = np.divmod(commonest, weights.shape[1])
    return Terms(np.append(numbers, numbers[can_bend]), curves, len(numbers), *flags)


def _bin_centres(bins: Bins, columns: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the middle of each bin, moved and scaled to lie within -1 and 1."""
    first, stop = np.c_[bins.edge_starts[columns]], np.c_[bins.edge_starts[columns + 1]]
    lower_edges = first + np.arange(-2, ranks.shape[1] - 1)  # bin 0 is for the missing
    edges = bins.edges[lower_edges.clip(first, stop - 1)].clip(-_LARGEST, _LARGEST)
    edges -= np.take_along_axis(edges, np.c_[np.argmax(ranks >= 0.5, axis=1)], axis=1)
    widths = np.diff(edges, axis=1)
    centres = edges[:, :-1] + widths / 2
    # An outermost bin is taken to be as wide as its neighbour.
    rows, top = np.arange(len(columns)), np.ravel(stop - first) + 1
    centres[:, 1] -= np.where(top > 2, widths[:, 2] / 2, 1)
    centres[rows, top] += widths[rows, top - 1] / 2
    return centres / np.abs(centres).max(axis=1, keepdims=True, initial=5e-324)


def _standard(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    values = values - np.sum(values * shares, axis=1, keepdims=True)
    spreads = np.sqrt(np.sum(values**2 * shares, axis=1, keepdims=True))
    return np.clip(values / np.maximum(spreads, 1e-100), -_REACH, _REACH)

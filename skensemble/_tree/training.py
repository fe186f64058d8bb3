"""A table made ready for growing trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._inputs.rows import COMMON, COPIES_PER_DRAW, DistinctRows
from .kernels.binning import Bins

_MAX_DOMINANCE = 1000  # past it, lighter rows would vanish in 32-bit sums
_LEAST_ROWS_A_CLASS = 16
_MAX_TOTAL = 2.0**29  # counts are summed in int32
LEAST_WEIGHT = 1e-15  # and products of two weights taken in float32
_LEAST_RANGE = 1e-280


class TrainingSet(NamedTuple):
    """A checked table with its target, whose classes are codes.

    Several targets, or labels as 0 and 1, have the shape (rows, targets).
    """

    X: Any
    target: np.ndarray
    weight: np.ndarray | None
    n_levels: Sequence[int | None]
    n_classes: int
    """0 for regression and for several labels."""
    class_factors: np.ndarray | None = None
    """By how much class weights raised each class's share of the weight."""
    is_multilabel: bool = False

    @property
    def n_outputs(self) -> int:
        """One output serves a regression, a label, or two classes."""
        if self.target.ndim == 2:
            return self.target.shape[1]
        return self.n_classes if self.n_classes > 2 else 1

    def factors_of(self, rows: np.ndarray) -> np.ndarray | float:
        """Return the part of some rows' weight that class weights gave them."""
        factors = self.class_factors
        return 1.0 if factors is None else factors[self.target[rows]]

    def favour(self, n_rows: int) -> np.ndarray:
        """Return the class factors, scaled so that the most favoured class has 1.

        It has more, if the rows would else weigh under 16 a class in all.
        """
        assert self.class_factors is not None
        most = max(n_rows / _LEAST_ROWS_A_CLASS / self.n_classes, 1)
        return np.maximum(
            self.class_factors / min(self.class_factors.max(), most), LEAST_WEIGHT
        )


def weight_in_rows(rows: DistinctRows, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """Scale the distinct rows' weights so that a typical row weighs 1.

    Leaf sizes and penalties are in this unit, so the weights' scale is of no
    account, and one heavy row does not make the others count as nothing. With
    the `factors` of class weights, it is how many rows each counts as in a leaf.
    """
    weight = rows.capped(rows.weight / factors, _MAX_DOMINANCE)
    total, n, unit = weight.sum(), len(weight), weight.min()
    if rows.n_draws > n:  # mostly chance repeats
        unit = np.median((weight / rows.copies).repeat(rows.copies))
    elif total > COPIES_PER_DRAW * n * unit or not _are_whole(weight / unit):
        unit = np.partition(weight, (n - 1) // 2)[(n - 1) // 2]
    return np.maximum(weight / max(unit, total / _MAX_TOTAL), LEAST_WEIGHT)


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < 1e-9)


def count_pieces(rows: DistinctRows, sizes: np.ndarray) -> np.ndarray:
    """Return in how many pieces each distinct row may be held out.

    A row is held out whole, or it would be validated on itself. But one with many
    chance repeats is a common case, not one observation. So is one whose features
    recur with other targets; whole, it would contradict those that stay.
    """
    copies = rows.copies
    if rows.n_draws == len(copies):
        copies = np.where(copies < COMMON, 1, copies)
    pieces = -(-copies // COPIES_PER_DRAW)
    if pieces.max() > 1:
        pieces[~rows.by_chance] = 1
    if sizes.max() > 1.5 and (common := (sizes > 1.5) & rows.has_twin).any():
        common &= rows.by_chance
        pieces[common] = np.rint(sizes[common])
    return pieces.astype(np.int32)


def target_scale(target: np.ndarray) -> float:
    """Return a power of two near the largest value, to keep squares in range."""
    return float(np.ldexp(1.0, np.frexp(np.abs(target).max())[1]))


def target_spreads(targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or 1 if it is constant."""
    ranges = np.maximum(np.ptp(targets, axis=0), _LEAST_RANGE)
    shares = (targets - targets[0]) / ranges  # their squares cannot underflow
    shares -= np.average(shares, 0, weight)
    spreads = np.sqrt(np.average(shares**2, 0, weight)) * ranges
    return np.where(spreads > 0, spreads, 1.0)


def feature_shares(gains: np.ndarray, bins: Bins, n_features: int) -> np.ndarray:
    """Total the bin columns' gains by feature, as shares of the whole."""
    totals = np.bincount(bins.feature, gains, n_features)
    return totals / totals.sum() if totals.sum() > 0 else totals

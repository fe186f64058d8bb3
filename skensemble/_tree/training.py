"""A table made ready for growing trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._inputs.rows import COPIES_PER_DRAW, DistinctRows
from .kernels.binning import Bins

_MAX_TOTAL = 2.0**29  # counts are summed in int32
_LEAST = 1e-15  # and products of two weights taken in float32


class TrainingSet(NamedTuple):
    """A checked table with its target, whose classes are codes."""

    X: Any
    target: np.ndarray
    weight: np.ndarray | None
    n_levels: Sequence[int | None]
    n_classes: int
    """0 for regression."""
    class_factors: np.ndarray | None = None
    """By how much class weights raised each class's share of the weight."""


def weight_in_rows(rows: DistinctRows) -> np.ndarray:
    """Scale the distinct rows' weights so that a typical row weighs 1.

    Leaf sizes and penalties are in this unit, so the weights' scale is of no
    account, and one heavy row does not make the others count as nothing.
    """
    weight, total, n = rows.weight, rows.weight.sum(), len(rows.weight)
    unit = weight.min()
    if rows.n_draws > n:  # mostly duplicates
        unit = total / len(rows.order)
    elif total > COPIES_PER_DRAW * n * unit or np.any(
        weight / unit != np.rint(weight / unit)
    ):  # not counts
        unit = np.partition(weight, (n - 1) // 2)[(n - 1) // 2]
    return np.maximum(weight / max(unit, total / _MAX_TOTAL), _LEAST)


def target_scale(target: np.ndarray) -> float:
    """Return a power of two near the largest value, to keep squares in range."""
    return float(np.ldexp(1.0, np.frexp(np.abs(target).max())[1]))


def feature_shares(gains: np.ndarray, bins: Bins, n_features: int) -> np.ndarray:
    """Total the bin columns' gains by feature, as shares of the whole."""
    totals = np.bincount(bins.feature, gains, n_features)
    return totals / totals.sum() if totals.sum() > 0 else totals

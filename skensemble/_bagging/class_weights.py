"""Class weights that act on a tree's rows once they are drawn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.weights import class_factors

_WIDEST_RATIO = np.log(1e12)


def _product(logarithms: Any) -> np.ndarray:
    """Multiply the labels' factors. Only 0 becomes 0, however many labels there are."""
    total: Any = sum(logarithms)
    if not np.isfinite(total.max()):
        raise ValueError("class_weight is zero for every row of y.")
    return np.exp(np.maximum(total - total.max(), -_WIDEST_RATIO)) * np.isfinite(total)


def balancing(codes: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return each row's factor that gives the classes of a column equal totals.

    The factors of several columns are multiplied. A class without weight gets 0.
    """

    def logarithms(column: np.ndarray) -> np.ndarray:
        totals = np.bincount(column, weight)
        return -np.log(np.where(totals > 0, totals, np.inf))[column]

    return _product(map(logarithms, codes.reshape(len(codes), -1).T))


def label_factors(class_weight: Any, labels: np.ndarray, weight: Any) -> np.ndarray:
    """Return each row's factor for a matrix of labels."""
    if class_weight == "balanced":
        return balancing(labels, weight)
    if isinstance(class_weight, Mapping) or len(class_weight) != labels.shape[1]:
        raise ValueError(
            f"y has {labels.shape[1]} labels, so class_weight needs a list of as many "
            "dicts, such as {0: 1, 1: 5}."
        )
    with np.errstate(divide="ignore"):
        tables = [np.log(class_factors(own, [0, 1])) for own in class_weight]
    return _product(own[column] for own, column in zip(tables, labels.T, strict=True))

"""Sample weights and class weights."""

import math
from typing import Any

import numpy as np


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return float64 weights of which the largest is in [1, 2), or None if equal.

    Weights that are equal apart from zeros become ones and zeros. Others are
    scaled by a power of two, so sums of whole-number weights stay exact.
    """
    if sample_weight is None:
        return None
    try:
        weight = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; expected ({n_rows},), one "
            "weight for each row."
        )
    smallest, largest = weight.min(), weight.max()
    if not (smallest >= 0 and largest < np.inf):
        raise ValueError(
            "sample_weight must be finite and not negative. Give a row the weight 0 "
            "to leave it out."
        )
    if largest == 0:
        raise ValueError("sample_weight is zero for every row; no weight is left.")
    if smallest == largest:
        return None
    if np.all((weight == 0) | (weight == largest)):
        return weight / largest
    return np.ldexp(weight, 1 - np.frexp(largest)[1])


def cap_heavy_rows(weight: np.ndarray, ratio: float) -> np.ndarray:
    """Let a few rows each weigh at most `ratio` times all lighter rows together.

    Few is up to the root of the number of rows that have weight. More heavy rows
    than that are a sample of their own.
    """
    kept = weight[weight > 0]
    n_light = len(kept) - math.isqrt(len(kept))
    if n_light == 0:
        return weight
    kept.partition(n_light)
    heavy = np.sort(kept[n_light:])
    limits = ratio * np.cumsum([kept[:n_light].sum(), *heavy[:-1]])
    return np.minimum(weight, limits[heavy > limits].min(initial=np.inf))


def apply_class_weight(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weight: np.ndarray | None
) -> np.ndarray | None:
    """Multiply each row's weight by that of its class."""
    if class_weight is None:
        return weight
    if class_weight == "balanced":
        totals = np.bincount(codes, weight, len(classes))
        factors = totals.max() / np.where(totals > 0, totals, np.inf)
    else:
        factors = _class_factors(class_weight, classes.tolist())
    combined = factors[codes] if weight is None else factors[codes] * weight
    if not combined.any():
        raise ValueError("class_weight is zero for every class in y.")
    return check_weights(combined, len(codes))


def _class_factors(class_weight: Any, labels: list[Any]) -> np.ndarray:
    # A fold may lack a class, so a spare key is a typo only if a class has none.
    unknown = [key for key in class_weight if key not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {unknown}, but the classes in y are {labels}."
        )
    factors = np.array([class_weight.get(label, 1.0) for label in labels])
    if factors.dtype.kind not in "iuf" or not all((factors >= 0) & (factors < np.inf)):
        raise ValueError(
            f"class_weight must hold finite numbers of at least 0; got {class_weight}."
        )
    return factors.astype(np.float64)

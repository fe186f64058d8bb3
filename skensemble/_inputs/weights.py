"""Sample weights and class weights."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

_ROUNDING = 1e-6  # a few steps in float32
_MAX_LEAST_COUNT = 100


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return float64 weights of which the largest is in [1, 2), or None if equal.

    Weights that are counts in some unit become those counts, times a power of two.
    So their sums are exact, and the same whatever the unit and its rounding.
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
    weight = _as_whole_numbers(weight)
    if weight.min() == (largest := weight.max()):
        return None
    return np.ldexp(weight, 1 - np.frexp(largest)[1])


def _as_whole_numbers(weight: np.ndarray) -> np.ndarray:
    """Return the counts that weights stand for in any unit, or else the weights."""
    unit, multiple = weight.min(where=weight > 0, initial=np.inf), 1
    while multiple <= _MAX_LEAST_COUNT and weight.max() / 2**53 < unit:
        counts = weight / unit * multiple
        misses = np.abs(counts - np.rint(counts)) > _ROUNDING * counts
        if not misses.any():
            return np.rint(counts)
        fraction = Fraction(counts[misses.argmax()]).limit_denominator(_MAX_LEAST_COUNT)
        if fraction.denominator == 1:
            break
        multiple *= fraction.denominator
    return weight


def cap_heavy_rows(weight: np.ndarray, ratio: float) -> np.ndarray:
    """Let a few rows each weigh at most `ratio` times all lighter rows together.

    Few is up to the root of the number of rows that have weight. More heavy rows
    than that are a sample of their own.
    """
    if weight.max() * (1 + ratio * math.sqrt(len(weight))) < ratio * weight.sum():
        return weight  # none can be too heavy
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
        factors = class_factors(class_weight, classes.tolist())
    combined = factors[codes] if weight is None else factors[codes] * weight
    if not combined.any():
        raise ValueError("class_weight is zero for every class in y.")
    return check_weights(combined, len(codes))


def class_factors(class_weight: Any, labels: list[Any]) -> np.ndarray:
    """Return the factor that a dict gives each class."""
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

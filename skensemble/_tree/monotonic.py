"""Reading `monotonic_cst`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._inputs.mixed import count_unordered
from .._inputs.names import find_column, fitted_names
from .._inputs.parameters import NONE, instance_of

SIGNS = NONE | instance_of(Collection, "a list or dict of -1, 0 and 1")


def read_signs(model: Any) -> np.ndarray:
    """Return each feature's constraint, for the table that a model has just read."""
    given, n = model.monotonic_cst, model.n_features_in_
    if given is None:
        return np.zeros(n, np.float32)
    signs = [0] * n
    if hasattr(given, "items"):
        names = fitted_names(model)
        for key, sign in given.items():
            signs[find_column(key, names, "monotonic_cst")] = sign
    else:
        signs = list(given)
    if len(signs) != n or not all(np.ndim(s) == 0 and s in (-1, 0, 1) for s in signs):
        raise ValueError(
            f"monotonic_cst must have one of -1, 0 and 1 for each of the {n} "
            f"features; got {given!r}."
        )
    if any(signs) and model._n_outputs > 1:
        raise ValueError(
            "monotonic_cst needs a regression or two classes, on one target."
        )
    n_levels = count_unordered(model)
    if any(s and k is not None for s, k in zip(signs, n_levels, strict=True)):
        raise ValueError(
            "monotonic_cst must be 0 for a categorical feature, unless its dtype "
            "is ordered."
        )
    return np.array(signs, np.float32)

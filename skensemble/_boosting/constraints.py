"""A booster's constraints, from the user's features to the bin columns."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._inputs.names import find_column, fitted_names
from .._inputs.parameters import NONE, Rule, one_of
from .._tree.kernels.binning import Bins
from .._tree.monotonic import SIGNS, read_signs
from .kernels.interactions import Constraints, Interactions

_MOST_FEATURES = {"no_interactions": 1, "pairwise": 2}


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | dict)


CONSTRAINT_RULES = {
    "monotonic_cst": SIGNS,
    "interaction_cst": NONE
    | one_of(*_MOST_FEATURES)
    | Rule(
        "a list of lists of features' names or positions",
        lambda sets: _is_list(sets) and all(map(_is_list, sets)),
    ),
}


def read_constraints(model: Any, bins: Bins) -> Constraints:
    """Check a model's constraints against the table that it has just read."""
    return Constraints(read_signs(model)[bins.feature], _interactions(model, bins))


def _interactions(model: Any, bins: Bins) -> Interactions:
    given, n = model.interaction_cst, model.n_features_in_
    if given is None:
        return Interactions(np.empty(0, np.int64), np.empty((0, 0), np.int64), 0)
    listed, most = ([], _MOST_FEATURES[given]) if isinstance(given, str) else (given, n)
    names, words = fitted_names(model), np.zeros((len(listed) // 63 + 1, n), np.int64)
    for k, keys in enumerate(listed, start=1):
        features = [find_column(key, names, "interaction_cst") for key in keys]
        words[k // 63, features] |= 1 << k % 63
    words[0, ~words.any(axis=0)] = 1  # the features that no set names form one more
    return Interactions(bins.feature.copy(), words.take(bins.feature, axis=1), most)

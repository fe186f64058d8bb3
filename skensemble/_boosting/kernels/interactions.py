"""Interaction constraints: which columns may join those on a node's path."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import helper
from ..._simd.vector import short_loop


class Interactions(NamedTuple):
    """A path's features must all be in one set, and not be too many."""

    feature: np.ndarray
    """Each bin column's feature. Empty if nothing is constrained."""
    sets: np.ndarray
    """(word, column): a bit for each set that the column is in."""
    most: int
    """The most features on a path."""


class Constraints(NamedTuple):
    """What a booster's trees must keep to."""

    signs: np.ndarray
    """Each bin column's monotonic constraint."""
    interactions: Interactions


@helper
def find_allowed(rules: Interactions, path: np.ndarray, allowed: np.ndarray) -> None:
    """Mark the columns that may follow those of `path`, which is reordered."""
    n_features = 0
    for column in path:
        is_new = True
        for earlier in path[:n_features]:
            short_loop()
            is_new &= rules.feature[earlier] != rules.feature[column]
        path[n_features], n_features = column, n_features + is_new
    for column in range(len(rules.feature)):
        allowed[column] = 0
    if n_features == rules.most:
        for earlier in path[:n_features]:
            for column, feature in enumerate(rules.feature):
                allowed[column] |= feature == rules.feature[earlier]
        return
    for word in rules.sets:
        shared = -1
        for earlier in path[:n_features]:
            short_loop()
            shared &= word[earlier]
        for column in range(len(word) if shared else 0):
            allowed[column] |= word[column] & shared != 0

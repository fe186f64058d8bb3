"""A fitted model's trees, as every export reads them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._tree.base import TreeEnsemble
from .._tree.forest import count_trees
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.staged import ScoringClassifier
from .._tree.unpacking import Tree, unpack


def check_tree_model(model: Any) -> None:
    """Refuse all but a fitted tree model."""
    if not isinstance(model, TreeEnsemble):
        raise TypeError(
            f"A {type(model).__name__} is not one of skensemble's tree models. From a "
            "Pipeline, take the last step; from a search, best_estimator_."
        )
    model._check_fitted()


def unpacked_trees(model: Any, *, averaged: bool) -> Iterator[Tree]:
    """Yield a model's trees. If `averaged`, their sum is its output."""
    check_tree_model(model)
    n_levels = [len(levels or ()) for levels in model.categories_]
    trees = unpack(
        Forest(*model._forest), Bins(*model._bins), n_levels, model._n_outputs
    )
    divisor = len(getattr(model, "seeds_", [0])) if averaged else 1

    def converted(tree: Tree) -> Tree:
        values = tree.values
        if holds_votes(model) and model._n_outputs == 1:
            values = np.column_stack([(tree.left < 0) - values[:, 0], values])
        right_levels = tree.right_levels | {  # an ordered level's threshold is a set
            node: np.arange(n_levels[j]) > tree.threshold[node]
            for j in model._ordered
            for node in np.flatnonzero(tree.feature == j).tolist()
        }
        return tree._replace(values=values / divisor, right_levels=right_levels)

    if averaged and not count_trees(Forest(*model._forest)):  # no stump beat chance
        leaf, zeros = np.array([-1]), np.zeros((1, model._n_outputs))
        return iter(
            [Tree(leaf, leaf, leaf, zeros[0, :1], leaf > 0, np.ones(1), zeros, {})]
        )
    return map(converted, trees)


def holds_votes(model: Any) -> bool:
    """Tell whether the leaves hold probabilities."""
    return hasattr(model, "classes_") and not isinstance(model, ScoringClassifier)


def names_of(model: Any) -> list[str]:
    """Return the features' names."""
    default = [f"x{j}" for j in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", default))

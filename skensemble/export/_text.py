"""Trees as indented rules."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._inputs.parameters import NONE, integer
from .._tree.unpacking import Tree
from ._trees import names_of, unpacked_trees


def to_text(
    model: Any,
    *,
    max_trees: int | None = None,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
) -> str:
    """Write a tree model's trees as indented rules.

    A bagged tree's leaves hold its prediction. A booster's hold what the tree adds
    to its seed's score; trees go by seed, then round, then class if each has its own.
    A seed with a linear start begins with a tree for each feature, class by class if
    each has its own.

    Parameters
    ----------
    model : fitted tree model
        A bagging, gradient boosting or AdaBoost model.
    max_trees : int or None, default=None
        How many trees to write. None is all.
    max_depth : int or None, default=None
        How many levels of each tree to write. None is all.
    feature_names : sequence of str or None, default=None
        Names to use in place of those seen in `fit`.

    Returns
    -------
    str
        The rules.

    Examples
    --------
    >>> from skensemble import BaggingTreeRegressor, export
    >>> model = BaggingTreeRegressor(1, bootstrap=False).fit([[1], [2], [3]], [5, 7, 7])
    >>> print(export.to_text(model, feature_names=["age"]))
    tree 0
      age <= 1.5
        5 (weight 1)
      age > 1.5 or missing
        7 (weight 2)
    """
    (NONE | integer(1)).check("max_trees", max_trees)
    (NONE | integer(1)).check("max_depth", max_depth)
    trees = islice(unpacked_trees(model, averaged=False), max_trees)
    given = names_of(model) if feature_names is None else list(map(str, feature_names))
    if len(given) != model.n_features_in_:
        raise ValueError(
            f"feature_names has {len(given)} names for {model.n_features_in_} features."
        )
    # A line break or a terminal's control code in a name must stay text.
    names = [name if name.isprintable() else repr(name) for name in given]
    lines = []
    for number, tree in enumerate(trees):
        pending = [(0, 0, f"tree {number}")]
        while pending:
            node, depth, condition = pending.pop()
            lines.append("  " * depth + condition)
            indent = "  " * (depth + 1)
            if tree.left[node] < 0:
                values = ", ".join(f"{value:.12g}" for value in tree.values[node])
                lines.append(f"{indent}{values} (weight {tree.weight[node]:g})")
            elif depth == max_depth:
                lines.append(f"{indent}...")
            else:
                for side, child in ((1, tree.right[node]), (0, tree.left[node])):
                    text = _condition(tree, node, side, names, model.categories_)
                    pending.append((child, depth + 1, text))
    return "\n".join(lines)


def _condition(
    tree: Tree, node: int, side: int, names: list[str], categories: list[Any]
) -> str:
    feature = tree.feature[node]
    if node in tree.right_levels:
        chosen = np.flatnonzero(tree.right_levels[node] == side)
        text = f"in {[categories[feature][k] for k in chosen]!r}"
    else:
        text = f"{'>' if side else '<='} {tree.threshold[node]:.15g}"
    if tree.missing_right[node] == side:
        text += " or missing"
    return f"{names[feature]} {text}"

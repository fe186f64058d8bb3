"""Tree models as text, for SHAP and for Treelite."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ._engine.forest import count_trees
from ._engine.unpacking import Tree, unpack
from ._inputs.parameters import NONE, integer
from ._kernels.binning import Bins
from ._kernels.tree import Forest
from ._staged import ScoringClassifier
from ._trees import TreeEnsemble

__all__ = ["to_shap", "to_text", "to_treelite"]

_MAX_TREELITE_LEVEL = 2**24


def _trees(model: Any, *, averaged: bool) -> Iterator[Tree]:
    """Yield a model's trees. If `averaged`, their sum is its output."""
    if not isinstance(model, TreeEnsemble):
        raise TypeError(
            f"A {type(model).__name__} is not one of skensemble's tree models. From a "
            "Pipeline, take the last step; from a search, best_estimator_."
        )
    model._check_fitted()
    n_levels = [len(levels or ()) for levels in model.categories_]
    trees = unpack(
        Forest(*model._forest), Bins(*model._bins), n_levels, model._n_outputs
    )
    divisor = len(getattr(model, "seeds_", [0])) if averaged else 1

    def converted(tree: Tree) -> Tree:
        values = tree.values
        if _votes(model) and model._n_outputs == 1:
            values = np.column_stack([(tree.left < 0) - values[:, 0], values])
        return tree._replace(values=values / divisor)

    if averaged and not count_trees(Forest(*model._forest)):  # no stump beat chance
        leaf, zeros = np.array([-1]), np.zeros((1, model._n_outputs))
        return iter(
            [Tree(leaf, leaf, leaf, zeros[0, :1], leaf > 0, np.ones(1), zeros, {})]
        )
    return map(converted, trees)


def _votes(model: Any) -> bool:
    """Tell whether the leaves hold probabilities."""
    return hasattr(model, "classes_") and not isinstance(model, ScoringClassifier)


def _names(model: Any) -> list[str]:
    default = [f"x{j}" for j in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", default))


def to_text(
    model: Any,
    *,
    max_trees: int | None = None,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
) -> str:
    """Write a tree model's trees as indented rules.

    A bagged tree's leaves hold its prediction. A booster's hold what the tree adds
    to its seed's score; trees go by seed, then round, then class.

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
    trees = islice(_trees(model, averaged=False), max_trees)
    given = _names(model) if feature_names is None else list(map(str, feature_names))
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


def to_shap(model: Any) -> dict[str, Any]:
    """Return the dict that `shap.TreeExplainer` takes in place of a model.

    SHAP values then add up to `predict` for a regressor, to `predict_proba` for
    `BaggingTree`, and to `decision_function` for a boosted classifier.

    Parameters
    ----------
    model : fitted tree model
        One without categorical splits, which this format cannot express.

    Returns
    -------
    dict
        The trees.

    Examples
    --------
    >>> import shap
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import GradientBoostingSquared, export
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingSquared(random_state=0).fit(X, y)
    >>> shap.TreeExplainer(export.to_shap(model)).shap_values(X[:5]).shape
    (5, 10)
    """
    trees = []
    for tree in _trees(model, averaged=True):
        if tree.right_levels:
            name = _names(model)[tree.feature[min(tree.right_levels)]]
            raise ValueError(
                "SHAP's format has no categorical splits, and this model splits "
                f"{name!r} by category. Fit it on encoded columns, or use to_treelite."
            )
        trees.append(
            {
                "children_left": tree.left,
                "children_right": tree.right,
                "children_default": np.where(tree.missing_right, tree.right, tree.left),
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": tree.values,
                "node_sample_weight": np.maximum(tree.weight, 1e-30),  # SHAP divides
            }
        )
    output, objective = "raw_value", "squared_error"
    if hasattr(model, "classes_"):
        output = "probability" if _votes(model) else "log_odds"
        objective = "binary_crossentropy"
    return {
        "trees": trees,
        "base_offset": 0.0,
        "tree_output": output,
        "objective": objective,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def to_treelite(model: Any) -> Any:
    """Convert a tree model to a `treelite.Model`.

    It predicts what `predict` does for a regressor and `predict_proba` for a
    classifier; for a boosted one of two classes, the second class's alone.

    Treelite takes numbers only. Give it a categorical feature as it is if its levels
    are whole numbers from 0 to 2**24, and otherwise as positions in `categories_`.
    Give it dates as seconds since 1970.

    Parameters
    ----------
    model : fitted tree model
        A bagging, gradient boosting or AdaBoost model.

    Returns
    -------
    treelite.Model
        The same trees, in float64.

    Examples
    --------
    >>> import treelite
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import BaggingTree, export
    >>> X, y = load_iris(return_X_y=True)
    >>> converted = export.to_treelite(BaggingTree(random_state=0).fit(X, y))
    >>> treelite.gtil.predict(converted, X[:1]).round(2)
    array([[[1., 0., 0.]]])
    """
    from treelite import model_builder as treelite

    trees = list(_trees(model, averaged=True))
    width = trees[0].values.shape[1]
    by_class = width > 1 and model._one_output_a_tree and not _votes(model)
    outputs = [k % width if by_class else -(width > 1) for k in range(len(trees))]
    task, link = "kRegressor", "identity"
    if width > 1:
        task, link = "kMultiClf", "identity_multiclass" if _votes(model) else "softmax"
    elif hasattr(model, "classes_"):
        task, link = "kBinaryClf", "sigmoid"
    leaf_shape = (1, 1 if by_class else width)
    builder = treelite.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=treelite.Metadata(
            model.n_features_in_, task, False, 1, [width], leaf_shape
        ),
        tree_annotation=treelite.TreeAnnotation(len(trees), [0] * len(trees), outputs),
        postprocessor=treelite.PostProcessorFunc(link),
        base_scores=[0.0] * width,
    )
    codes = [_treelite_codes(levels or []) for levels in model.categories_]
    for tree, output in zip(trees, outputs, strict=True):
        builder.start_tree()
        for node in range(len(tree.left)):
            builder.start_node(node)
            _build_node(builder, tree, node, output, codes)
            builder.sum_hess(tree.weight[node])
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _treelite_codes(levels: list[Any]) -> np.ndarray:
    are_codes = all(
        isinstance(level, int | float)
        and 0 <= level <= _MAX_TREELITE_LEVEL
        and level % 1 == 0
        for level in levels
    )
    return np.array(levels, int) if are_codes else np.arange(len(levels))


def _build_node(
    builder: Any, tree: Tree, node: int, output: int, codes: list[np.ndarray]
) -> None:
    if (left := int(tree.left[node])) < 0:
        values = tree.values[node].tolist()
        builder.leaf(values if output < 0 else values[output])
        return
    feature, missing_right = int(tree.feature[node]), bool(tree.missing_right[node])
    test = {
        "feature_id": feature,
        "default_left": not missing_right,
        "left_child_key": left,
        "right_child_key": int(tree.right[node]),
    }
    if node not in tree.right_levels:
        builder.numerical_test(threshold=tree.threshold[node], opname="<=", **test)
        return
    # Listing the side without missing values sends unseen levels where those go.
    listed = codes[feature][tree.right_levels[node] != missing_right]
    builder.categorical_test(
        category_list=listed.tolist(),
        category_list_right_child=not missing_right,
        **test,
    )

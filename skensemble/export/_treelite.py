"""Trees for Treelite."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from .._tree.links import IDENTITY
from .._tree.unpacking import Tree
from ._trees import check_tree_model, holds_votes, unpacked_trees

_MAX_TREELITE_LEVEL = 2**24


def to_treelite(model: Any, *, sparse: bool | None = None) -> Any:
    """Convert a tree model to a `treelite.Model`.

    It predicts what `predict` does for a regressor and `predict_proba` for a
    classifier; for a boosted one of two classes, the second class's alone, and
    likewise for each of several labels.

    Treelite takes numbers only. `treelite_inputs` makes them from any table.

    Parameters
    ----------
    model : fitted tree model
        A bagging, gradient boosting or AdaBoost model.
    sparse : bool or None, default=None
        Whether Treelite will be given sparse tables. It cannot tell their absent
        cells from NaN, so it then reads both as 0. None goes by the table of `fit`.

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

    trees = list(unpacked_trees(model, averaged=True))
    codes = [_treelite_codes(levels or []) for levels in model.categories_]
    trees = [_with_scales(tree, model) for tree in trees]
    if sparse is None and model._sparse_gaps:
        raise ValueError(
            "This model was fitted on a sparse table with NaN, which Treelite cannot "
            "tell from an absent cell. Pass sparse=False and give Treelite dense "
            "tables, or sparse=True to have NaN read as 0."
        )
    if model._sparse_fit if sparse is None else sparse:
        trees = [_missing_as_zero(tree, codes) for tree in trees]
    width = trees[0].values.shape[1]
    by_class = width > 1 and model._one_output_a_tree and not holds_votes(model)
    # A tree of one output has zeros for the others.
    outputs = [
        int(tree.values.any(axis=0).argmax()) if by_class else -(width > 1)
        for tree in trees
    ]
    task, link = "kRegressor", getattr(model, "_link", IDENTITY).name
    if width > model.n_targets_:
        task = "kMultiClf"
        link = "identity_multiclass" if holds_votes(model) else "softmax"
    elif hasattr(model, "classes_") and not holds_votes(model):
        task, link = "kBinaryClf", "sigmoid"
    n_classes = [width // model.n_targets_] * model.n_targets_
    leaf_shape = (1, 1) if by_class else (model.n_targets_, n_classes[0])
    zeros = [0] * len(trees)
    targets, classes = (zeros, outputs) if model.n_targets_ == 1 else (outputs, zeros)
    builder = treelite.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=treelite.Metadata(
            model.n_features_in_, task, False, model.n_targets_, n_classes, leaf_shape
        ),
        tree_annotation=treelite.TreeAnnotation(len(trees), targets, classes),
        postprocessor=treelite.PostProcessorFunc(link),
        base_scores=[0.0] * width,
    )
    for tree, output in zip(trees, outputs, strict=True):
        builder.start_tree()
        for node in range(len(tree.left)):
            builder.start_node(node)
            _build_node(builder, tree, node, output, codes)
            builder.sum_hess(tree.weight[node])
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def treelite_inputs(model: Any, X: Any) -> Any:
    """Turn a table into the numbers that the model from `to_treelite` takes.

    The table is checked and read as in `predict`. A level stays as it is if all of its
    column's are whole numbers from 0 to 2**24, and otherwise becomes its position in
    `categories_`. Dates become seconds since 1970, and times of day seconds since
    midnight. Missing values and unseen levels become NaN.

    Parameters
    ----------
    model : fitted tree model
        The model that was converted.
    X : table of shape (n_samples, n_features)
        The rows, in any form that the model takes.

    Returns
    -------
    ndarray or csr_matrix of shape (n_samples, n_features)
        In float64. It is sparse if X is and the table of `fit` was, without NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import BaggingTreeRegressor, export
    >>> X = pd.DataFrame({"town": ["Rye", "Ely", None]})
    >>> model = BaggingTreeRegressor(bootstrap=False).fit(X, [1.0, 2.0, 3.0])
    >>> export.treelite_inputs(model, X).ravel()
    array([ 1.,  0., nan])
    """
    check_tree_model(model)
    table = model._read(X)
    if issparse(table):
        stays_sparse = model._sparse_fit and not model._sparse_gaps
        table = csr_matrix(table, dtype=np.float64)
        return table if stays_sparse else table.toarray()
    table = np.column_stack(table) if isinstance(table, list) else table
    table = np.array(table, np.float64, order="C")
    for j, levels in enumerate(model.categories_):
        if levels and _are_codes(levels):
            nearest = np.nan_to_num(np.ceil(table[:, j] - 0.5), nan=-1).astype(int)
            table[:, j] = np.append(levels, np.nan)[nearest]
    return table


def _are_codes(levels: list[Any]) -> bool:
    return all(
        isinstance(level, int | float)
        and 0 <= level <= _MAX_TREELITE_LEVEL
        and level % 1 == 0
        for level in levels
    )


def _treelite_codes(levels: list[Any]) -> np.ndarray:
    return np.array(levels, int) if _are_codes(levels) else np.arange(len(levels))


def _with_scales(tree: Tree, model: Any) -> Tree:
    """Split positions on a scale as numbers, for a new level lies between two."""
    scales = [j for j in model._ordered if not _are_codes(model.categories_[j])]
    sets = tree.right_levels.items()
    return tree._replace(
        right_levels={k: right for k, right in sets if tree.feature[k] not in scales}
    )


def _missing_as_zero(tree: Tree, codes: list[np.ndarray]) -> Tree:
    """Send missing values where 0 goes."""
    right = tree.threshold < 0
    for node, right_levels in tree.right_levels.items():
        zero = right_levels[codes[tree.feature[node]] == 0]
        right[node] = zero[0] if len(zero) else tree.missing_right[node]
    return tree._replace(missing_right=right)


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

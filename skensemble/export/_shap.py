"""Trees for the shap package."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._tree.unpacking import Tree
from ._trees import holds_votes, names_of, unpacked_trees

_MAX_LEAVES = 8192
"""With background data, SHAP numbers a tree's nodes with 16 bits."""
_MAX_PATH_FEATURES = 50
"""Without, its rounding errors may be 1e-3 here, and double with each further one."""


def to_shap(model: Any, *, interventional: bool = False) -> dict[str, Any]:
    """Return the dict that `shap.TreeExplainer` takes in place of a model.

    SHAP values then add up to `predict` for a regressor, to `predict_proba` for
    `BaggingTree`, and to `decision_function` for a boosted classifier. With several
    labels, a forest's add up to each one's probability.

    Parameters
    ----------
    model : fitted tree model
        One without categorical splits, which this format cannot express.
        `skensemble.inspection.shap_values` explains those too.
    interventional : bool, default=False
        Whether the explainer will get background data. Only then can SHAP explain
        a tree that tests more than 50 different features on the way to a leaf.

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
    trees: list[dict[str, np.ndarray]] = []
    for tree in unpacked_trees(model, averaged=True):
        if tree.right_levels:
            name = names_of(model)[tree.feature[min(tree.right_levels)]]
            raise ValueError(
                "SHAP's format has no categorical splits, and this model splits "
                f"{name!r} by category. Use skensemble.inspection.shap_values, which "
                "explains any tree model."
            )
        if not interventional and _is_too_deep(tree):
            raise ValueError(
                f"A tree tests more than {_MAX_PATH_FEATURES} different features on "
                "the way to a leaf, where SHAP's sums break down. Give TreeExplainer "
                "background data and pass interventional=True, or use "
                "skensemble.inspection.shap_values, which has no such limit."
            )
        trees.extend(map(_as_dict, _pieces(tree)))
    output, objective = _units(model)
    return {
        "trees": trees,
        "base_offset": 0.0,
        "tree_output": output,
        "objective": objective,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def _units(model: Any) -> tuple[str, str | None]:
    """Name what the leaves hold, and the loss that SHAP may compute from their sum.

    SHAP knows no softmax, and takes its log loss from log-odds only.
    """
    if holds_votes(model):
        return "probability", None
    if model._n_outputs > 1:
        return "raw_value", None
    if not hasattr(model, "classes_"):
        is_squared = getattr(model, "loss", "squared_error") == "squared_error"
        return "raw_value", "squared_error" if is_squared else None
    return "log_odds", "binary_crossentropy"


def _as_dict(tree: Tree) -> dict[str, np.ndarray]:
    return {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": np.where(tree.missing_right, tree.right, tree.left),
        "features": tree.feature,
        "thresholds": _safe_in_float32(tree.threshold),
        "values": tree.values,
        "node_sample_weight": np.maximum(tree.weight, 1e-30),  # SHAP divides
    }


def _safe_in_float32(thresholds: np.ndarray) -> np.ndarray:
    """Keep round numbers on their side of thresholds that SHAP rounds to float32.

    It does so with background data. A threshold between 0.3 and 0.4 is then just
    above or below 0.35, which other rows may well hold. Such a threshold moves by
    less than the last bit of a float32, and the others stay as they are.
    """
    safe, inverse = np.unique(thresholds, return_inverse=True)
    small = np.abs(safe) < 1e6  # beyond, that bit may lie between whole numbers
    exact = safe[small]
    likely = np.array([float(f"{value:.7g}") for value in exact])
    is_float64 = np.isclose(likely, exact, rtol=1e-12, atol=0)
    shorter = np.array([f"{value:.5g}" for value in exact], np.float32)
    likely = np.where(is_float64, likely, shorter)
    rounded = exact.astype(np.float32)
    left = likely <= exact
    other = np.nextafter(rounded, np.where(left, np.inf, -np.inf).astype(np.float32))
    safe[small] = np.where(left == (likely <= rounded), exact, other)
    return safe[inverse]


def _levels(tree: Tree) -> Iterator[np.ndarray]:
    """Yield the splits at each depth."""
    nodes = np.zeros(1, np.intp)
    while len(nodes := nodes[tree.left[nodes] >= 0]):
        yield nodes
        nodes = np.concatenate([tree.left[nodes], tree.right[nodes]])


def _is_too_deep(tree: Tree) -> bool:
    if len(np.unique(tree.feature)) <= _MAX_PATH_FEATURES:
        return False
    tested: dict[int, frozenset[int]] = {0: frozenset()}
    levels = list(_levels(tree))
    for node in np.concatenate(levels) if len(levels) > _MAX_PATH_FEATURES else ():
        path = tested.pop(node) | {tree.feature[node]}
        if len(path) > _MAX_PATH_FEATURES:
            return True
        tested[tree.left[node]] = tested[tree.right[node]] = path
    return False


def _pieces(tree: Tree) -> Iterator[Tree]:
    """Cut a large tree into trees that add up to it, as do their SHAP values.

    Each holds a run of its leaves, and has a leaf of 0 for each branch beside them.
    """
    if len(tree.left) < 2 * _MAX_LEAVES:
        yield tree
        return
    levels = list(_levels(tree))
    n_leaves, first = np.ones(len(tree.left), int), np.zeros(len(tree.left), int)
    for nodes in reversed(levels):
        n_leaves[nodes] = n_leaves[tree.left[nodes]] + n_leaves[tree.right[nodes]]
    for nodes in levels:
        first[tree.left[nodes]] = first[nodes]
        first[tree.right[nodes]] = first[nodes] + n_leaves[tree.left[nodes]]
    for start in range(0, n_leaves[0], _MAX_LEAVES):
        inside = (first < start + _MAX_LEAVES) & (first + n_leaves > start)
        splits = inside & (tree.left >= 0)
        kept = np.unique([0, *tree.left[splits], *tree.right[splits]])
        left, right = (
            np.where(splits, np.searchsorted(kept, child), -1)[kept]
            for child in (tree.left, tree.right)
        )
        yield Tree(
            left,
            right,
            np.where(splits, tree.feature, -1)[kept],
            tree.threshold[kept],
            tree.missing_right[kept],
            tree.weight[kept],
            tree.values[kept] * inside[kept, None],
            {},
        )

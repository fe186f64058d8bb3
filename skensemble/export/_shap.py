"""Trees for the shap package."""

from typing import Any

import numpy as np

from ._trees import holds_votes, names_of, unpacked_trees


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
    for tree in unpacked_trees(model, averaged=True):
        if tree.right_levels:
            name = names_of(model)[tree.feature[min(tree.right_levels)]]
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
        output = "probability" if holds_votes(model) else "log_odds"
        objective = "binary_crossentropy"
    return {
        "trees": trees,
        "base_offset": 0.0,
        "tree_output": output,
        "objective": objective,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }

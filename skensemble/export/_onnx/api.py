"""The public functions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .inputs import Inputs


def to_onnx(model: Any, *, quantiles: ArrayLike | None = None) -> Any:
    """Convert a fitted model to ONNX, in double precision.

    A model that was fitted on an array of numbers has one input, "X". Any other has
    one for each column, under its name, of shape (n_samples, 1): text for text, and
    else float64. `onnx_inputs` makes them from a table.

    A regressor has the output "prediction". A classifier has "label" and then, if it
    has `predict_proba`, "probabilities"; with several labels, one for each.

    Parameters
    ----------
    model : fitted classifier or regressor
        One of ours, or a pipeline or a search around one. Other libraries' steps and
        members are converted by skl2onnx.
    quantiles : array-like of shape (n_quantiles,), default=None
        For a `GradientBoostingQuantile`, the levels of an output "quantiles", which
        comes before the prediction.

    Returns
    -------
    onnx.ModelProto
        The model. Its last output is the prediction or the probabilities.

    Raises
    ------
    TypeError
        If a part cannot be converted. The message names it.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn.datasets import load_iris
    >>> from skensemble import BaggingTree, export
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BaggingTree(random_state=0).fit(X, y)
    >>> saved = export.to_onnx(model).SerializeToString()
    >>> session = onnxruntime.InferenceSession(saved)
    >>> label, probabilities = session.run(None, export.onnx_inputs(model, X[:1]))
    >>> probabilities
    array([[1., 0., 0.]])
    """
    from .outputs import build_model

    return build_model(model, quantiles)


def onnx_inputs(model: Any, X: Any) -> dict[str, np.ndarray]:
    """Turn a table into the inputs of the graph that `to_onnx` makes.

    The table is checked and read as in `predict`. Times become seconds, levels take
    the spelling that they had in `fit`, and a sparse table becomes dense.

    Parameters
    ----------
    model : fitted classifier or regressor
        The model that was converted.
    X : table of shape (n_samples, n_features)
        The rows, in any form that the model takes.

    Returns
    -------
    dict of ndarray
        What ``onnxruntime.InferenceSession.run`` takes.

    Examples
    --------
    >>> import pandas as pd
    >>> from skensemble import BaggingTreeRegressor, export
    >>> X = pd.DataFrame({"town": ["Ely", "Rye"]})
    >>> model = BaggingTreeRegressor(bootstrap=False).fit(X, [1.0, 2.0])
    >>> export.onnx_inputs(model, pd.DataFrame({"town": ["ELY ", None]}))
    {'town': array([['Ely'], ['<missing>']], dtype=object)}
    """
    return Inputs(model).feed(X)


def register_converters() -> None:
    """Tell skl2onnx of our estimators, before it converts an ensemble of them.

    This is needed for one of ours inside scikit-learn's own ensembles and wrappers,
    such as `VotingClassifier`. Alone, in a pipeline or in a search, one needs no call.

    Examples
    --------
    >>> import skl2onnx
    >>> from skensemble import BaggingTree, export
    >>> export.register_converters()
    >>> skl2onnx.get_model_alias(BaggingTree)
    'Skensemble'
    """
    from .skl2onnx_hooks import register

    register()

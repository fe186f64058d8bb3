"""A whole model, with its inputs and outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper
from sklearn.base import is_classifier, is_regressor

from ... import __version__
from ..._core.meta import CLASSIFIER_METHODS
from ..._quantiles.estimator import GradientBoostingQuantile, check_quantiles
from .convert import before_last, respond
from .graph import Graph, Tensor, element_type
from .inputs import LABEL, MATRIX, PREDICTION, PROBABILITIES, QUANTILES, Inputs
from .parts import at_end, count_columns
from .quantiles import quantiles as convert_quantiles
from .readings import Reading, as_text
from .tables import Source, Table, as_table
from .trees import MAX_BYTES

Outputs = dict[str, tuple[Tensor, Any, list[int]]]
"""By name, a tensor, its dtype, and its shape after the rows."""


def build_model(model: Any, quantiles: Any) -> onnx.ModelProto:
    """Do the work of `to_onnx`."""
    last = at_end(model, -1)
    if not (hasattr(last, "fit") and (is_classifier(last) or is_regressor(last))):
        raise TypeError(f"A {type(last).__name__} is no classifier or regressor.")
    inputs, prefix = Inputs(model), "node/"
    while any(name.startswith(prefix) for name in inputs.names.values()):
        prefix += "/"
    graph = Graph(prefix)
    table, declared = _declare(graph, inputs)
    if quantiles is not None:
        outputs = _with_quantiles(graph, model, table, quantiles)
    elif is_classifier(last):
        outputs = _classifier_outputs(graph, model, table)
    else:
        values, n = respond(graph, model, table, "predict").values, count_columns(last)
        outputs = {PREDICTION: _shaped(values, float, n)}
    for name, (tensor, _, _) in outputs.items():
        graph.name(tensor, name)
    results = [_describe(name, *about) for name, (_, *about) in outputs.items()]
    return _assemble(graph, type(last).__name__, declared, results)


def _describe(name: str, dtype: Any, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])


def _declare(graph: Graph, inputs: Inputs) -> tuple[Table, list[onnx.ValueInfoProto]]:
    if inputs.is_matrix:
        table = as_table(Tensor(graph, MATRIX), inputs.n_columns)
        return table, [_describe(MATRIX, float, [inputs.n_columns])]

    def source(j: int, reading: Reading) -> Source:
        tensor = Tensor(graph, inputs.names[j, reading])
        return Source(tensor, np.dtype(reading.dtype), 1, 0)

    columns: list[Callable] = [partial(source, j) for j in range(inputs.n_columns)]
    names = inputs.names.items()
    return columns, [
        _describe(name, reading.dtype, [1]) for (_, reading), name in names
    ]


def _shaped(matrix: Tensor, dtype: Any, width: int) -> tuple[Tensor, Any, list[int]]:
    """Give one column the shape that `predict` gives it."""
    return (matrix, dtype, [width]) if width > 1 else (matrix.reshape(-1), dtype, [])


def portable_classes(model: Any) -> np.ndarray:
    """Return the labels as numbers, flags or text. Each of several has 0 and 1."""
    if np.ndim(model.classes_) == 2:
        return model.classes_[0]
    if count_columns(model) > 1:
        return np.array([0, 1], model._label_type)
    if (classes := np.asarray(model.classes_)).dtype.kind in "biuf":
        return classes.astype(float) if classes.dtype.char == "g" else classes
    return np.array(list(map(as_text, classes)), object)


def best_method(classifier: Any) -> str:
    """Return the name of a classifier's most telling method."""
    return next(name for name in CLASSIFIER_METHODS if hasattr(classifier, name))


def _classifier_outputs(graph: Graph, model: Any, table: Table) -> Outputs:
    last = at_end(model, -1)
    method = best_method(last)
    answer, classes = respond(graph, model, table, method), portable_classes(last)
    assert answer.codes is not None
    labels = _shaped(answer.codes.pick(classes), classes.dtype, count_columns(last))
    if method != "predict_proba":
        return {LABEL: labels}
    return {LABEL: labels, PROBABILITIES: (answer.values, float, [len(last.classes_)])}


def _with_quantiles(graph: Graph, model: Any, table: Table, quantiles: Any) -> Outputs:
    if not isinstance(last := at_end(model, -1), GradientBoostingQuantile):
        raise ValueError(
            f"quantiles needs a GradientBoostingQuantile; got a {type(last).__name__}."
        )
    n_levels = len(shares := check_quantiles(quantiles))
    table = before_last(graph, model, table)
    values = convert_quantiles(graph, last, table, np.append(shares, 0.5))
    return {
        QUANTILES: (values.columns(range(n_levels)), float, [n_levels]),
        PREDICTION: _shaped(values.columns([n_levels]), float, 1),
    }


def _assemble(graph: Graph, name: str, inputs: Any, outputs: Any) -> onnx.ModelProto:
    parts: list[Any] = [*graph.nodes, *graph.constants]
    if (size := sum(part.ByteSize() for part in parts)) > MAX_BYTES:
        raise ValueError(
            f"This model needs {size / 1e9:.1f} GB, and an ONNX model holds 2 GiB. Fit "
            "fewer members, or smaller ones."
        )
    opsets = [helper.make_opsetid(*pair) for pair in graph.opsets.items()]
    model = helper.make_model(
        helper.make_graph([], name, inputs, outputs, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        producer_name="skensemble",
        producer_version=__version__,
    )
    model.graph.node.extend(graph.nodes)  # here, so that they are copied once
    return model

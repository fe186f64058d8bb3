"""Our estimators inside a graph of skl2onnx's, with its conventions for outputs."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import skl2onnx
from onnx.helper import make_attribute, tensor_dtype_to_np_dtype
from skl2onnx.common import data_types
from sklearn.base import is_classifier, is_regressor

from ..._core.meta import naming
from .convert import respond, transform
from .graph import LEAST_OPSET, ML, ML_OPSET, SIGNS, Graph, Tensor
from .outputs import best_method, portable_classes
from .parts import count_columns
from .tables import Table, as_table, numbers

_ALIAS = "Skensemble"
_OPTIONS = {name: [True, False] for name in ("zipmap", "raw_scores", "nocl")}
TENSOR_TYPES = {
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(object): data_types.StringTensorType,
}


def register(*others: type) -> None:
    """Tell skl2onnx of every public estimator, and of these subclasses."""
    package = import_module("skensemble")
    public = [getattr(package, name) for name in package.__all__ if name[0].isupper()]
    for kind in [*public, *others]:
        skl2onnx.update_registered_converter(
            kind, _ALIAS, _set_shapes, _convert, parser=_parse, options=_OPTIONS
        )


def parser_for(model: Any) -> Callable[..., list[Any]]:
    """Register, for skl2onnx has met a model that it does not know yet."""
    register(type(model))
    return partial(_adopt, model)


def _adopt(model: Any, scope: Any, inputs: list[Any]) -> list[Any]:
    scope.replace_raw_operator(model, model, _ALIAS)
    return _declare_outputs(scope, model, inputs)


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(_ALIAS, model)
    operator.inputs = inputs
    operator.outputs.extend(_declare_outputs(scope, model, inputs))
    return operator.outputs


def _dtype_of(variable: Any) -> np.dtype:
    return tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)


def _float_type(inputs: list[Any]) -> Any:
    is_double = any(_dtype_of(variable) == np.float64 for variable in inputs)
    return TENSOR_TYPES[np.dtype(np.float64 if is_double else np.float32)]


def _classes(scope: Any, model: Any) -> np.ndarray:
    """Return the labels as int64 or text, which are all that skl2onnx knows."""
    classes = portable_classes(model)
    if scope.get_options(model).get("nocl"):
        return np.arange(len(classes))
    return classes if classes.dtype == object else classes.astype(np.int64)


def _declare_outputs(scope: Any, model: Any, inputs: list[Any]) -> list[Any]:
    model._check_fitted()
    declare, values = scope.declare_local_variable, _float_type(inputs)()
    if not is_classifier(model):
        return [declare("variable", values)]
    label = TENSOR_TYPES[_classes(scope, model).dtype]
    has_map = count_columns(model) == 1 and hasattr(model, "predict_proba")
    if not (has_map and scope.get_options(model).get("zipmap", True)):
        return [declare("label", label()), declare("probabilities", values)]
    shares = data_types.DictionaryType(label([None]), data_types.FloatTensorType())
    maps = data_types.SequenceType(shares)
    return [declare("output_label", label()), declare("output_probability", maps)]


def _set_shapes(operator: Any) -> None:
    model, (*labels, values) = operator.raw_operator, operator.outputs
    n_rows = operator.inputs[0].get_first_dimension()
    if is_classifier(model):
        label = TENSOR_TYPES[_classes(operator.scope_inst, model).dtype]
        n_labels, width = count_columns(model), len(model.classes_)
        labels[0].type = label([n_rows, n_labels] if n_labels > 1 else [n_rows])
    elif is_regressor(model):
        width = count_columns(model)
    else:
        width = len(model.get_feature_names_out())
    if not isinstance(values.type, data_types.SequenceType):
        values.type = _float_type(operator.inputs)([n_rows, width])


def _read_inputs(graph: Graph, model: Any, inputs: list[Any]) -> Table:
    names = list(getattr(model, "feature_names_in_", ()))
    by_name = {variable.raw_name: variable for variable in inputs}
    if names and set(names) <= set(by_name):
        inputs = [by_name[name] for name in names]
    n_columns = getattr(model, "n_features_in_", 1)
    table: Table = []
    for variable in inputs:
        width = variable.get_second_dimension() or (1 if inputs[1:] else n_columns)
        matrix = Tensor(graph, variable.full_name).reshape(-1, width)
        table += as_table(matrix, width, _dtype_of(variable))
    if len(table) != n_columns:
        raise ValueError(f"It takes {n_columns} columns, and gets {len(table)}.")
    return table


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, (*labels, output) = operator.raw_operator, operator.outputs
    if (opset := container.target_opset_onnx) < LEAST_OPSET:
        raise ValueError(
            f"{type(model).__name__} needs a target_opset of {LEAST_OPSET} or more."
        )
    graph = Graph(f"{scope.get_unique_variable_name('skensemble')}/", opset)
    with naming(type(model).__name__):
        table = _read_inputs(graph, model, operator.inputs)
        if is_classifier(model):
            wants_scores = container.get_options(model).get("raw_scores")
            values = _classify(graph, scope, model, table, labels[0], wants_scores)
        elif is_regressor(model):
            values = respond(graph, model, table, "predict").values
        else:
            values = numbers(graph, transform(graph, model, table))
    is_map = isinstance(output.type, data_types.SequenceType)
    values = values.astype(np.float32 if is_map else _dtype_of(output))
    # A search has already added an Identity after our output, and that takes no maps.
    last = [node for node in container.nodes if _copies(node, output.full_name)]
    graph.name(values, output.full_name)
    _hand_over(graph, container)
    if is_map:
        _make_zipmap([*last, container.nodes[-1]][0], _classes(scope, model))
        container.node_domain_version_pair_sets.add((ML, ML_OPSET))


def _copies(node: Any, name: str) -> bool:
    return node.op_type == "Identity" and node.input[0] == name


def _make_zipmap(identity: Any, classes: np.ndarray) -> None:
    identity.op_type, identity.domain = "ZipMap", ML
    kind = "strings" if classes.dtype == object else "int64s"
    identity.attribute.append(make_attribute(f"classlabels_{kind}", classes.tolist()))


def _classify(
    graph: Graph, scope: Any, model: Any, table: Table, label: Any, wants_scores: Any
) -> Tensor:
    """Write the label, and return a value for each class."""
    method = best_method(model)
    if wants_scores and hasattr(model, "decision_function"):
        method = "decision_function"
    values, codes = respond(graph, model, table, method)
    assert codes is not None
    if is_single := count_columns(model) == 1:
        codes = codes.reshape(-1)
    graph.name(codes.pick(_classes(scope, model)), label.full_name)
    if method == "decision_function" and is_single and len(model.classes_) == 2:
        return values * SIGNS
    return values


def _hand_over(graph: Graph, container: Any) -> None:
    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        version = graph.opsets[node.domain]
        links = list(node.input), list(node.output)
        container.add_node(node.op_type, *links, node.domain, version, graph.new_name())
        container.nodes[-1].attribute.extend(node.attribute)

"""Other libraries' steps and members: skl2onnx converts each, and we splice it in."""

import warnings
from itertools import chain
from typing import Any

import numpy as np
import onnx
from onnx import inliner
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.svm import SVC, LinearSVC, NuSVC

from .graph import ML, ML_OPSET, Answer, Graph, Tensor
from .parts import count_columns
from .readings import as_text, reading_of
from .tables import Table, as_table, numbers, texts

_ROUNDS_TO_FLOAT32 = RandomForestClassifier | ExtraTreesClassifier
"""Other trees do too, but theirs do not convert in float64 to begin with."""


def refusal(model: Any, reason: str) -> TypeError:
    """Make the error for a part that has no ONNX form."""
    return TypeError(
        f"{type(model).__name__} cannot be converted to ONNX: {reason}. Fit the model "
        "with another part in its place, or without it: a stack's member can be 'drop'."
    )


def foreign_model(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a classifier or a regressor."""
    if np.any(getattr(model, "is_categorical_", None)):
        raise refusal(model, "skl2onnx would split its categories as numbers")
    if not is_classifier(model):
        *_, values = _splice(graph, model, table, {})
        return Answer(values.apply("Flatten").astype(float))
    options = {} if isinstance(model, LinearSVC) else {"zipmap": False}
    if method == "decision_function" and hasattr(model, "predict_proba"):
        options["raw_scores"] = True
    labels, values = _splice(graph, model, table, options)
    if count_columns(model) > 1:
        raise refusal(model, "it is another library's classifier of several labels")
    if method == "decision_function" and len(model.classes_) == 2:
        # skl2onnx gives both classes' scores, and those of an SVC in reverse.
        values = values.columns([0 if isinstance(model, SVC | NuSVC) else -1])
    if model.classes_.dtype.kind in "biuf":
        labels, keys = labels.astype(np.int64), model.classes_.astype(np.int64)
    else:
        keys = np.array(list(map(as_text, model.classes_)), object)
    codes = labels.reshape(-1, 1).look_up(keys, range(len(keys)))
    return Answer(values.astype(float), codes.astype(np.int64))


def foreign_step(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a transformer."""
    *_, values = _splice(graph, step, table, {})
    if hasattr(step, "get_feature_names_out"):
        width = len(step.get_feature_names_out())
    else:
        width = np.shape(step.transform(np.ones((1, len(table)))))[1]
    return as_table(values.astype(float), width)


def _splice(graph: Graph, part: Any, table: Table, options: dict) -> list[Tensor]:
    """Add a part's own graph to ours, and return its outputs."""
    if (reading := reading_of(part, 0)).is_text:
        values, dtypes = texts(table[0](reading), 0), [object]
    else:
        values = numbers(graph, table)
        dtypes = [np.float64] * (not isinstance(part, _ROUNDS_TO_FLOAT32)) + [
            np.float32
        ]
    converted, dtype = _convert(part, len(table), dtypes, options, graph.opsets[""])
    _add_prefix(own := converted.graph, f"{graph.new_name()}/")
    graph.name(values if dtype is object else values.astype(dtype), own.input[0].name)
    graph.nodes.extend(own.node)
    graph.constants.extend(own.initializer)
    for opset in converted.opset_import:
        graph.opsets.setdefault(opset.domain, opset.version)
    return [Tensor(graph, output.name) for output in own.output]


def _add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """Rename all in a graph. `onnx.compose` misses the names in nested branches."""
    declared = graph.input, graph.output, graph.initializer, graph.value_info
    for named in chain(*declared, graph.node):
        named.name = named.name and prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _add_prefix(attribute.g, prefix)


def _convert(
    part: Any, width: int, dtypes: list[Any], options: dict, opset: int
) -> tuple[onnx.ModelProto, Any]:
    """Convert in the first dtype that ONNX Runtime can then load, and gets right.

    Many converters write float32 operators for float64 input, which shows only there.
    """
    try:
        import onnxruntime
        import skl2onnx

        from .skl2onnx_hooks import TENSOR_TYPES, register
    except ImportError as error:
        raise ImportError(
            f"{type(part).__name__} is converted by skl2onnx and checked by "
            f"onnxruntime, and one of them cannot be imported: {error}"
        ) from error
    register()
    try:
        skl2onnx.get_model_alias(type(part))
    except RuntimeError:
        raise refusal(part, "skl2onnx has no converter for it") from None
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level, quiet.intra_op_num_threads = 4, 1
    for dtype in dtypes:
        try:
            converted = skl2onnx.convert_sklearn(
                part,
                initial_types=[("X", TENSOR_TYPES[np.dtype(dtype)]([None, width]))],
                target_opset={"": opset, ML: ML_OPSET},
                options={id(part): options} if options else None,
            )
            for function in converted.functions:  # or the inliner would pass it over
                del function.opset_import[:]
                function.opset_import.extend(converted.opset_import)
            converted = inliner.inline_local_functions(converted)
            session = onnxruntime.InferenceSession(converted.SerializeToString(), quiet)
            if dtype is not object and not hasattr(part, "predict"):
                _check_step(part, session, width, dtype)
        except Exception as error:  # both libraries raise many kinds
            failure = error
        else:
            return converted, dtype
    first_line = str(failure).partition("\n")[0][:300].rstrip(".")
    raise refusal(part, f"skl2onnx fails on it ({first_line})") from failure


def _check_step(step: Any, session: Any, width: int, dtype: Any) -> None:
    """Compare a transformer with its graph, on rows of many sizes that it takes."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((8, width)) * np.logspace(-1, 2, 8)[:, None]
    rows[0] = 0
    for probe in rows.astype(dtype), np.abs(rows).astype(dtype):
        try:
            with warnings.catch_warnings(action="ignore"):  # of names, and of overflow
                wanted = step.transform(probe.astype(float))
        except ValueError:
            continue
        wanted = wanted.toarray() if sparse.issparse(wanted) else np.asarray(wanted)
        found = session.run(None, {"X": probe})[-1].reshape(wanted.shape)
        is_held = np.abs(wanted) < np.finfo(dtype).max
        found, wanted = found[is_held], wanted[is_held].astype(float)
        if not np.allclose(found, wanted, 0.01, 0.01 * np.abs(wanted).max(initial=0)):
            raise ValueError("its graph gives other results than its transform")

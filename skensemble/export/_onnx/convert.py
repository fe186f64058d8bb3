"""Choosing a part's converter, and the models that are made of others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    Binarizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from ... import (
    CrossedClassifier,
    CrossedRegressor,
    LinearBlend,
    ProbabilityBlend,
    RidgeRegressor,
    SeedEnsemble,
    SeedEnsembleLogisticRegression,
    TableEncoder,
)
from ..._core.base import Ensemble
from ..._core.meta import naming
from ..._quantiles.estimator import GradientBoostingQuantile
from ..._stacking.base import Stack
from ..._stacking.prefit import known_classes
from ..._tree.base import TreeEnsemble
from . import models, preprocessing, quantiles
from .foreign import foreign_model, foreign_step, refusal
from .graph import SIGNS, Answer, Graph, Tensor
from .parts import branches, changes_nothing, steps_of, unwrapped
from .tables import Table, as_table, numbers


def respond(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert one method of a classifier or a regressor."""
    model = unwrapped(model)
    return _converter(model, _MODELS, foreign_model)(graph, model, table, method)


def transform(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a transformer."""
    if changes_nothing(step := unwrapped(step)):
        return table
    return _converter(step, _STEPS, foreign_step)(graph, step, table)


def _converter(part: Any, known: dict[type, Any], otherwise: Any) -> Any:
    if not isinstance(part, Ensemble):  # a subclass of theirs may well do otherwise
        return known.get(type(part), otherwise)
    for kind in type(part).__mro__:
        if kind in known:
            return known[kind]
    raise refusal(part, "it has no converter")


def before_last(graph: Graph, model: Any, table: Table) -> Table:
    """Return the table that reaches the last step, if the model is a pipeline."""
    if not isinstance(model := unwrapped(model), Pipeline):
        return table
    *steps, (_, last) = steps_of(model)
    return before_last(graph, last, _in_turn(graph, steps, table))


def _in_turn(graph: Graph, steps: list[tuple[str, Any]], table: Table) -> Table:
    for name, step in steps:
        with naming(f"The step {name!r}"):
            table = transform(graph, step, table)
    return table


def _pipeline(graph: Graph, model: Pipeline, table: Table, method: str) -> Answer:
    *steps, (name, last) = steps_of(model)
    table = _in_turn(graph, steps, table)
    with naming(f"The step {name!r}"):
        return respond(graph, last, table, method)


def _by_column(graph: Graph, model: ColumnTransformer, table: Table) -> Table:
    columns: Table = []
    for name, step, chosen in branches(model):
        with naming(f"The transformer {name!r}"):
            own = transform(graph, step, [table[k] for k in chosen])
        if name in (weights := model.transformer_weights or {}):
            own = as_table(numbers(graph, own) * float(weights[name]), len(own))
        columns += own
    return columns


def _codes(answer: Answer) -> Tensor:
    assert answer.codes is not None
    return answer.codes


def _seeds(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    method = model._averaged_method() if is_classifier(model) else "predict"
    with naming("A member of the SeedEnsemble"):
        answers = [respond(graph, m, table, method) for m in model.estimators_]
    if not is_classifier(model):
        return Answer(graph.mean([answer.values for answer in answers]))
    classes = np.arange(len(model.classes_))
    if method == "predict":
        votes = [_codes(a).apply("Equal", classes).astype(float) for a in answers]
        answers = list(map(Answer, votes))
    mean = graph.mean([answer.values for answer in answers])
    if method == "decision_function" and len(classes) == 2:
        return Answer(mean, (mean > 0.0).astype(np.int64))
    return Answer(mean, mean.argmax())


def _stacked(graph: Graph, stack: Any, table: Table) -> Table:
    """Return the table of a stack's final model."""
    columns: Table = []
    members = stack.oof_predictions_.items(), stack.estimators_, stack.stack_method_
    for (name, held_out), member, method in zip(*members, strict=True):
        with naming(f"The base model {name!r}"):
            answer = _ask_member(graph, stack, member, table, method)
        is_label = method == "predict" and answer.codes is not None
        values = _codes(answer).astype(float) if is_label else answer.values
        own = as_table(values, held_out[0].size)
        is_pair = method == "predict_proba" and len(own) == 2 and not stack._n_labels
        columns += own[1:] if is_pair else own
    return columns + table if stack.passthrough else columns


def _ask_member(
    graph: Graph, stack: Any, member: Any, table: Table, method: str
) -> Answer:
    if stack._n_labels:
        return _each_label(graph, member, table, method)
    answer = respond(graph, member, table, method)
    if not is_classifier(member):
        return answer
    seen = known_classes(member, stack.classes_)
    return _widened(answer, method, seen, len(stack.classes_))


def _stack(graph: Graph, stack: Any, table: Table, method: str) -> Answer:
    table, final = _stacked(graph, stack, table), stack.final_estimator_
    with naming("The final model"):
        if stack._n_labels:
            return _each_label(graph, final, table, method)
        answer = respond(graph, final, table, method)
    if not is_classifier(stack):
        return answer
    return _widened(answer, method, stack._final_classes, len(stack.classes_))


def _widened(answer: Answer, method: str, seen: np.ndarray, n_classes: int) -> Answer:
    """Add the classes that a model has not seen, as the stack does."""
    if len(seen) == n_classes:
        return answer
    values, placing = answer.values, np.eye(n_classes)[seen]
    codes = _codes(answer).pick(seen.astype(np.int64))
    if method != "decision_function":
        return Answer(values @ placing if method != "predict" else values, codes)
    values = values * SIGNS if len(seen) == 2 else values
    lowest = values.take(values.apply("ArgMin", axis=1)).apply("Min", 0.0) - 1.0
    return Answer(values @ placing + lowest * (1 - placing.sum(axis=0)), codes)


def _each_label(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a model of several labels, or a list with a model or a flag for each."""
    if not isinstance(model, list):
        return respond(graph, model, table, method)
    values, codes = {}, {}
    for j, one in enumerate(model):
        if not isinstance(one, int):
            own = table[j :: len(model)] if isinstance(one, ProbabilityBlend) else table
            answer = respond(graph, one, own, method)
            values[j], codes[j] = answer.values.columns([-1]), answer.codes
    if not values:
        raise ValueError("Each label had one value in fit, so no column is read.")
    first, labels = min(values), range(len(model))
    zeros = values[first].isnan().where(0, 0)
    for j in sorted(labels - values.keys()):
        value = 2 * model[j] - 1 if method == "decision_function" else model[j]
        values[j], codes[j] = (zeros + value).astype(float), zeros + model[j]
    flags = [code for j in labels if (code := codes[j])]  # a regressor has none
    joined = graph.join([values[j] for j in labels])
    return Answer(joined, graph.join(flags) if codes[first] else None)


_SCALERS = StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler
_ENCODERS = OneHotEncoder, OrdinalEncoder, TargetEncoder
_MODELS: dict[type, Callable[[Graph, Any, Table, str], Answer]] = {
    CrossedClassifier: models.crossed,
    CrossedRegressor: models.crossed,
    TreeEnsemble: models.tree_model,
    GradientBoostingQuantile: quantiles.median,
    SeedEnsembleLogisticRegression: models.logistic,
    ProbabilityBlend: models.probability_blend,
    LinearBlend: models.linear,
    RidgeRegressor: models.linear,
    SeedEnsemble: _seeds,
    Stack: _stack,
    Pipeline: _pipeline,
}
_STEPS: dict[type, Callable[[Graph, Any, Table], Table]] = {
    TableEncoder: models.table_encoder,
    Stack: _stacked,
    Pipeline: lambda graph, model, table: _in_turn(graph, steps_of(model), table),
    ColumnTransformer: _by_column,
    Binarizer: preprocessing.binarizer,
    SimpleImputer: preprocessing.imputer,
    **dict.fromkeys(_SCALERS, preprocessing.scaler),
    **dict.fromkeys(_ENCODERS, preprocessing.encoder),
}

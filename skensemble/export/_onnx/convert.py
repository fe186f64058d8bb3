"""Choosing a part's converter, and the models that are made of others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from ... import (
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
from ..._tree.base import TreeEnsemble
from . import encoders, models, quantiles
from .foreign import foreign_model, foreign_step, refusal
from .graph import Answer, Graph, Tensor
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
    for kind in type(part).__mro__:
        if kind in known:
            return known[kind]
    if isinstance(part, Ensemble):
        raise refusal(part, "it has no converter")
    return otherwise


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
            answer = respond(graph, member, table, method)
        is_label = method == "predict" and is_classifier(member)
        values = _codes(answer).astype(float) if is_label else answer.values
        own = as_table(values, held_out[0].size)
        columns += own[1:] if method == "predict_proba" and len(own) == 2 else own
    return columns + table if stack.passthrough else columns


def _stack(graph: Graph, stack: Any, table: Table, method: str) -> Answer:
    table = _stacked(graph, stack, table)
    with naming("The final model"):
        answer = respond(graph, stack.final_estimator_, table, method)
    if not is_classifier(stack) or len(stack._final_classes) == len(stack.classes_):
        return answer
    seen, n_classes = stack._final_classes, len(stack.classes_)
    values = _widened(answer.values, method, seen, n_classes)
    return Answer(values, _codes(answer).pick(seen.astype(np.int64)))


def _widened(values: Tensor, method: str, seen: np.ndarray, n_classes: int) -> Tensor:
    """Add the classes that the final model has not seen, as the stack does."""
    placing = np.eye(n_classes)[seen]
    if method != "decision_function":
        return values @ placing
    values = values * np.array([-1.0, 1.0]) if len(seen) == 2 else values
    lowest = values.take(values.apply("ArgMin", axis=1)).apply("Min", 0.0) - 1.0
    return values @ placing + lowest * (1 - placing.sum(axis=0))


_MODELS: dict[type, Callable[[Graph, Any, Table, str], Answer]] = {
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
    SimpleImputer: encoders.imputer,
    **dict.fromkeys([OneHotEncoder, OrdinalEncoder, TargetEncoder], encoders.encoder),
}

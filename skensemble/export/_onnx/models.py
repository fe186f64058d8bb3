"""Our models that hold no others. Each function follows its model's predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._stacking.encoder import LEVEL_DISTANCE
from .._trees import holds_votes
from .graph import SIGNS, Answer, Graph, Tensor, interpolate
from .tables import Table, as_table, numbers, read, read_features
from .trees import sum_trees

_OPERATIONS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}


def _sigmoid(scores: Tensor) -> Tensor:
    return 1.0 / (scores.apply("Neg").apply("Exp") + 1.0)


_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda scores: scores,
    "sigmoid": lambda scores: _sigmoid(scores * SIGNS),
    "each_sigmoid": _sigmoid,
    "softmax": lambda scores: scores.apply("Softmax", axis=-1),
    "exponential": lambda scores: scores.apply("Exp"),
}


def tree_model(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a forest, a booster or AdaBoost."""
    return _trees(
        graph, model, read_features(graph, model, table, model._bins[0]), method
    )


def crossed(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a booster that also sees crosses of its columns."""
    features, columns = read_features(graph, model, table, np.arange(len(table)))
    added = [
        features.columns(columns[[j]]).apply(
            _OPERATIONS[how], features.columns(columns[[k]]) * by
        )
        for j, how, by, k in model._crosses
    ]
    columns = np.append(columns, len(table) + np.arange(len(added)))
    answer = _trees(
        graph, model.booster_, (graph.join([features, *added]), columns), method
    )
    if hasattr(model, "bounds_"):
        return Answer(answer.values.clip(*model.bounds_))
    return answer


def _trees(
    graph: Graph, model: Any, features: tuple[Tensor, np.ndarray], method: str
) -> Answer:
    total = sum_trees(*features, model)
    mean = total / float(len(getattr(model, "seeds_", [0])))
    codes, votes = None, holds_votes(model)
    if hasattr(model, "classes_") and model._n_outputs > model.n_targets_:
        codes = mean.argmax()
    elif hasattr(model, "classes_"):
        codes = (mean > (0.5 if votes else 0.0)).astype(np.int64)
    if votes and model._n_outputs == 1:
        return Answer(graph.join([1.0 - mean, mean]), codes)
    if method == "decision_function" or not hasattr(model, "_link"):
        return Answer(mean, codes)
    return Answer(_LINKS[model._link.name](mean), codes)


def _decision(logits: Tensor, n_classes: int) -> Tensor:
    return (logits * SIGNS).sum() if n_classes == 2 else logits


def logistic(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert the seeds of a logistic regression."""
    n_seeds, n_outputs, n_features = model.member_coef_.shape
    slopes = model.member_coef_.reshape(-1, n_features).T
    margins = numbers(graph, table) @ slopes + model.member_intercept_.ravel()
    link = _LINKS["sigmoid" if n_outputs == 1 else "softmax"]
    shares = link(margins.reshape(-1, n_seeds, n_outputs)).sum(keepdims=False)
    values = mean = shares / float(n_seeds)
    if method == "decision_function":
        logs = mean.apply("Max", np.finfo(float).tiny).apply("Log")
        values = _decision(logs, len(model.classes_))
    return Answer(values, mean.argmax())


def probability_blend(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a weighted geometric mean of probabilities."""
    shares, n_classes = numbers(graph, table), len(model.classes_)
    if n_classes == 2:
        second = shares.reshape(-1, 1)
        shares = graph.join([1.0 - second, second])
    logs = (shares.apply("Max", 0.0) + float(model.floor_)).apply("Log")
    by_member = logs.reshape(-1, len(model.coef_), n_classes) * model.coef_[:, None]
    logits = by_member.sum(keepdims=False) + model.intercept_
    if method == "decision_function":
        return Answer(_decision(logits, n_classes), logits.argmax())
    return Answer(_LINKS["softmax"](logits), logits.argmax())


def linear(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert a weighted sum within bounds."""
    total = numbers(graph, table) @ model.coef_[:, None] + float(model.intercept_)
    return Answer(total.clip(*map(float, model.bounds_)))


def table_encoder(graph: Graph, model: Any, table: Table) -> Table:
    """Convert a `TableEncoder`, which rounds to float32."""
    if (scale := model._sparse_scale) is not None:
        values = numbers(graph, table)
        values = (values.apply("Abs") < np.inf).where(values, 0.0)
        encoded = (values / scale).clip(-1.0, 1.0)
        return as_table(encoded.astype(np.float32), len(scale), np.float32)
    parts = []
    for k, recipes in enumerate(model._recipes):
        if recipes:
            column = read(graph, model, table, k)
            parts += [_follow_recipe(column, *recipe) for recipe in recipes]
    parts = parts or [read(graph, model, table, 0).isnan().where(0.0, 0.0)]
    return as_table(graph.join(parts).astype(np.float32), len(parts), np.float32)


def _follow_recipe(column: Tensor, kind: str, *details: Any) -> Tensor:
    if kind == "curve":
        return column.isnan().where(0.0, interpolate(column, *details))
    if kind == "level":
        return column.apply("Equal", float(details[0])).where(LEVEL_DISTANCE, 0.0)
    return column.isnan().astype(float)

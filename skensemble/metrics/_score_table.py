"""Scores as people hold them, sorted by data set and model."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

_KEYS = ("dataset", "model", "fold", "seed")


class Runs(NamedTuple):
    """All models' scores on one data set. NaN marks a failed run."""

    scores: dict[Hashable, np.ndarray]
    """By model: one for each seed, or for each split with its seeds averaged."""
    test_ratio: float | None
    """The test rows of a split by its training rows, or None if they are seeds."""


def read_scores(scores: Any) -> dict[Hashable, Runs]:
    """Return the runs of each data set. Without any, the one key is None."""
    columns = _columns(scores)
    if not {"model", "score"} <= set(columns) or len(set(_KEYS) & set(columns)) < 2:
        raise ValueError(
            "scores needs the columns 'model', 'score', and 'dataset' or 'seed' or "
            f"both; got {list(columns)}. Melt a table with a column for each model."
        )
    cells = _cells(columns)
    models = list(dict.fromkeys(columns["model"]))
    if len(models) < 2:
        raise ValueError(f"A ranking needs at least two models; got {models}.")
    datasets = columns.get("dataset", [None] * len(columns["model"]))
    ratios: dict[Hashable, list[float]] = {}
    for dataset, ratio in zip(datasets, columns.get("test_ratio", []), strict=False):
        ratios.setdefault(dataset, []).append(ratio)
    return {
        dataset: _runs(dataset, by_model, models, ratios.get(dataset))
        for dataset, by_model in cells.items()
    }


def _columns(scores: Any) -> dict[str, list[Any]]:
    frame = nw.from_native(scores, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame.to_dict(as_series=False)
    if isinstance(scores, list) and scores and isinstance(scores[0], Mapping):
        return {name: [row.get(name) for row in scores] for name in scores[0]}
    if not isinstance(scores, Mapping):
        raise ValueError(
            "scores must be a long frame, or a dict from each model's name to its "
            f"scores; got {type(scores).__name__}."
        )
    if {"model", "score"} <= set(scores):
        return {name: list(values) for name, values in scores.items()}
    rows = [
        (model, dataset, seed, score)
        for model, own in scores.items()
        for dataset, runs in _by_dataset(model, own).items()
        for seed, score in enumerate(np.ravel(runs).tolist())
    ]
    names = "model", "dataset", "seed", "score"
    columns = {name: [row[k] for row in rows] for k, name in enumerate(names)}
    if not any(dataset is not None for dataset in columns["dataset"]):
        del columns["dataset"]
    return columns


def _by_dataset(model: Hashable, scores: Any) -> Mapping[Any, Any]:
    """Read one model's entry in a dict."""
    is_labelled = hasattr(scores, "items") and all(
        isinstance(label, str) for label, _ in scores.items()
    )
    if isinstance(scores, Mapping) or is_labelled:
        if "fit_time" in scores:
            raise ValueError(
                f"The scores of {model!r} come from cross_validate. Put them in a long "
                "frame with a column 'fold', or use evaluate or compare_runs."
            )
        scores = dict(scores.items())
    elif np.ndim(scores) == 2:
        scores = dict(enumerate(scores))
    else:
        scores = {None: scores}
    if not scores or not all(np.size(runs) for runs in scores.values()):
        raise ValueError(f"The scores of {model!r} are empty.")
    return scores


def _is_missing(value: Any) -> bool:
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def _number(score: Any) -> float:
    try:
        number = math.nan if _is_missing(score) else float(score)
    except (TypeError, ValueError):
        raise ValueError(f"A score must be a number; got {score!r}.") from None
    return number if math.isfinite(number) else math.nan


def _cells(columns: dict[str, list[Any]]) -> dict[Any, Any]:
    """Nest the scores by data set, model, fold and seed. A repeated row counts once."""
    n_rows, cells = len(columns["score"]), {}  # type: ignore[var-annotated]
    for name in _KEYS:
        if any(map(_is_missing, columns.get(name, []))):
            raise ValueError(f"The column {name!r} of scores has a missing value.")
    keys = [columns.get(name, [None] * n_rows) for name in _KEYS]
    for *key, score in zip(*keys, map(_number, columns["score"]), strict=True):
        dataset, model, fold, seed = key
        seeds = cells.setdefault(dataset, {}).setdefault(model, {}).setdefault(fold, {})
        if not np.array_equal(seeds.setdefault(seed, score), score, equal_nan=True):
            run = {k: v for k, v in zip(_KEYS, key, strict=True) if k in columns}
            raise ValueError(
                f"There are duplicate rows with different scores for {run}. Tell the "
                "runs apart by a column 'seed' or 'fold'."
            )
    return cells


def _runs(
    dataset: Hashable,
    by_model: dict[Hashable, dict[Hashable, dict[Hashable, float]]],
    models: list[Hashable],
    ratios: list[float] | None,
) -> Runs:
    folds = list(dict.fromkeys(fold for own in by_model.values() for fold in own))
    for model in models:
        if missing := [fold for fold in folds if fold not in by_model.get(model, {})]:
            where = f"the data set {dataset!r}"
            where = f"the fold {missing[0]!r}" if model in by_model else where
            raise ValueError(
                f"The model {model!r} has no score on {where}. If its run failed, give "
                "it the score NaN. Otherwise leave that out for all models."
            )
    seeds = {m: [list(by_model[m][fold].values()) for fold in folds] for m in models}
    if len(folds) == 1:
        return Runs({model: np.array(own[0]) for model, own in seeds.items()}, None)
    means = {m: np.array([exact_mean(s) for s in own]) for m, own in seeds.items()}
    return Runs(means, float(np.mean(ratios)) if ratios else 1 / (len(folds) - 1))


def exact_mean(scores: Any) -> float:
    """Return a mean that does not depend on the order, so that ties stay ties."""
    return math.fsum(scores) / len(scores)

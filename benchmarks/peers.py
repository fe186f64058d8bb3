"""Other libraries' models, each with the form of a table that it needs."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

from .harness import OURS, race


class Entry(NamedTuple):
    """A model with its tables. Converting them for a peer is not timed."""

    model: Any
    X: Any
    X_test: Any


def categorical_columns(X):
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


def as_is(model, table):
    return Entry(model, table.X, table.X_test)


def as_codes(model, table):
    """Give a model without categories or missing values codes and a low filler."""

    def convert(X):
        if not isinstance(X, pd.DataFrame):
            return X
        codes = {name: X[name].cat.codes for name in categorical_columns(X)}
        X = X.assign(**codes).fillna(table.X.min(numeric_only=True) - 1)
        return np.ascontiguousarray(X, np.float32)

    return Entry(model, convert(table.X), convert(table.X_test))


def with_text_levels(model, table):
    """Give a model categories as text, with a level for missing values."""
    names = categorical_columns(table.X)

    def convert(X):
        return (
            X.assign(**{n: X[n].astype(str).fillna("NA") for n in names})
            if names
            else X
        )

    return Entry(model, convert(table.X), convert(table.X_test))


def catboost(table, **settings):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if table.is_regression else CatBoostClassifier
    names = categorical_columns(table.X)
    model = kind(cat_features=names, verbose=0, allow_writing_files=False, **settings)
    return with_text_levels(model, table)


def chimeraboost(table, **settings):
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor

    kind = ChimeraBoostRegressor if table.is_regression else ChimeraBoostClassifier
    positions = [table.X.columns.get_loc(n) for n in categorical_columns(table.X)]
    return with_text_levels(kind(cat_features=positions or None, **settings), table)


def lightgbm(table, **settings):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if table.is_regression else LGBMClassifier
    return as_is(kind(verbose=-1, **settings), table)


def xgboost(table, **settings):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBRegressor if table.is_regression else XGBClassifier
    return as_is(kind(enable_categorical=True, **settings), table)


def predict(entry, table, X, n_threads):
    method = entry.model.predict if table.is_regression else entry.model.predict_proba
    if "CatBoost" in type(entry.model).__name__:
        return method(X, thread_count=n_threads)
    return method(X)


def onnx_runtime(booster, n_columns, n_threads):
    """Return a function that predicts by an XGBoost model, in ONNX Runtime."""
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from onnxruntime import InferenceSession, SessionOptions

    inputs = [("X", FloatTensorType([None, n_columns]))]
    graph = convert_xgboost(booster, initial_types=inputs).SerializeToString()
    settings = SessionOptions()
    settings.intra_op_num_threads = n_threads
    session = InferenceSession(graph, settings)
    last = [session.get_outputs()[-1].name]
    return lambda X: session.run(last, {"X": X})[0]


def tl2cgen(booster, n_threads):
    """Return a function that predicts by an XGBoost model, compiled as C."""
    import tl2cgen
    from treelite.frontend import from_xgboost

    trees = from_xgboost(booster.get_booster())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "trees.so")
        settings = {"parallel_comp": 8, "quantize": 1}
        tl2cgen.export_lib(trees, "gcc", library, settings, nthread=n_threads)
        predictor = tl2cgen.Predictor(library, nthread=n_threads)
    return lambda X: predictor.predict(tl2cgen.DMatrix(X))


def runtimes(entry, table, options, n_threads):
    """Return runtimes for an XGBoost entry: by name, a function and its table.

    They take float32 arrays only, so the model of a frame is fitted again to codes.
    """
    coded = as_codes(clone(entry.model), table)
    X, X_test = (np.ascontiguousarray(part, np.float32) for part in coded[1:])
    booster = entry.model if coded.X is entry.X else coded.model.fit(X, table.y)
    makers = {
        "ONNX Runtime": lambda: onnx_runtime(booster, X.shape[1], n_threads),
        "tl2cgen": lambda: tl2cgen(booster, n_threads),
    }
    return {n: (make(), X_test) for n, make in makers.items() if not options.skips(n)}


def held_out_loss(entry, table):
    """Return squared error or log loss on the test rows."""
    if table.is_regression:
        return mean_squared_error(table.y_test, entry.model.predict(entry.X_test))
    probabilities = entry.model.predict_proba(entry.X_test).astype(np.float64)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return log_loss(table.y_test, probabilities, labels=np.unique(table.y))


def held_out_score(entry, table):
    """Return R² or accuracy on the test rows."""
    return entry.model.score(entry.X_test, table.y_test)


def race_fits(case, entries, table, options, n_threads, rate=held_out_loss):
    weights = {} if table.weight is None else {"sample_weight": table.weight}
    fits = {
        name: lambda e=entry: e.model.fit(e.X, table.y, **weights)
        for name, entry in entries.items()
    }
    return race(
        f"fit {case}",
        fits,
        options,
        n_threads=n_threads,
        score=lambda name, _: rate(entries[name], table),
    )


def race_all(case, entries, table, options, n_threads, rate=held_out_loss):
    """Race fitting, batch prediction and, for an array, one-row prediction."""
    fitted = race_fits(case, entries, table, options, n_threads, rate)
    entries = {name: entries[name] for name in fitted}
    race_predictions(case, entries, table, options, n_threads, {}, rate)


def race_predictions(case, entries, table, options, n_threads, runtimes, rate):
    """Race fitted models on the test rows and, for an array, on one of them."""
    models = {
        name: (partial(predict, entry, table, n_threads=n_threads), entry.X_test)
        for name, entry in entries.items()
    }
    models |= runtimes
    batches = {name: partial(call, X) for name, (call, X) in models.items()}
    race(
        f"predict {case}",
        batches,
        options,
        n_threads=n_threads,
        score=lambda name, _: rate(entries[name], table) if name in entries else None,
    )
    if isinstance(entries[OURS].X_test, np.ndarray):
        rows = {name: partial(call, X[:1].copy()) for name, (call, X) in models.items()}
        race(f"one row {case}", rows, options, n_threads=n_threads, calls=100)

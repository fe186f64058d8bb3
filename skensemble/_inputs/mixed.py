"""Tables for tree models: numbers, categories, text, dates and missing values."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from . import columns
from .columns import Columns, Levels
from .numeric import check_numeric_table, check_row_count, is_ready
from .weights import check_weights


def learn_table(estimator: Any, X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Read a training table and its weights, and set `categories_`.

    The table comes back as a 2-D array, a CSR matrix or `Columns`, with categories as
    their positions in `categories_`.
    """
    table, names = _read(estimator, X, reset=True)
    is_list = isinstance(table, list)
    weight = check_weights(sample_weight, table.shape[0])
    named = _named_categorical(estimator.categorical_features, names)
    by_dtype = isinstance(estimator.categorical_features, str)
    estimator.categories_ = [None] * len(names)
    estimator._dates = _find_dates(table)
    if not (is_list or named):
        return table, weight
    table = _as_columns(table)
    for j, column in enumerate(table):
        if j in named:
            table[j] = column = columns.as_levels(column, names[j])
        elif isinstance(column, Levels) and (
            by_dtype or any(isinstance(value, str) for value in column.values)
        ):
            columns.refuse_numbers_as_text(column, names[j])
        else:
            continue
        estimator.categories_[j] = columns.learn_categories(column, weight)
    return _encode(table, names, estimator.categories_), weight


def read_table(estimator: Any, X: Any, used: np.ndarray | None = None) -> Any:
    """Read a table as `learn_table` did. Only the features `used` must be readable."""
    categories = estimator.categories_
    is_plain = categories.count(None) == len(categories) and not estimator._dates
    if is_plain and is_ready(estimator, X):
        return X
    table, names = _read(estimator, X, reset=False)
    if is_plain and not isinstance(table, list):
        return table
    table = _as_columns(table)
    needed = range(len(table)) if used is None else set(used.tolist())
    blank = np.full(table.shape[0], np.nan, np.float32)
    table = Columns(c if j in needed else blank for j, c in enumerate(table))
    for j in set(_find_dates(table)) ^ set(estimator._dates):
        if isinstance(table[j], np.ndarray) and not np.isnan(table[j]).all():
            raise TypeError(
                f"Column {names[j]!r} holds dates or durations either here or in fit, "
                "but not in both. Give it the dtype it had in fit."
            )
    return _encode(
        table, names, [c if j in needed else None for j, c in enumerate(categories)]
    )


def _find_dates(table: Any) -> list[int]:
    found = enumerate(table if isinstance(table, list) else ())
    return [j for j, column in found if isinstance(column, columns.Seconds)]


def _read(estimator: Any, X: Any, *, reset: bool) -> tuple[Any, list[Any]]:
    """Check a table's shape and names. Return it with its columns' names."""
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        _check_shape(estimator, X, frame.shape, reset)
        names = frame.columns
        if not nw.dependencies.is_pandas_dataframe(X):
            return Columns(map(columns.read_series, frame.iter_columns(), names)), names
        first, *others = X.dtypes
        is_plain = isinstance(first, np.dtype) and first.kind in "biuf"
        if is_plain and all(dtype is first for dtype in others):
            return np.asarray(X), names  # usually a view
        return Columns(columns.read_pandas(c, name) for name, c in X.items()), names
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind not in "biuf":
        X = np.array(X, dtype=object)  # so that numbers beside text stay numbers
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data)
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2:
        _check_shape(estimator, X, X.shape, reset)
        names = list(range(X.shape[1]))
        if X.dtype.kind in "biuf":
            return np.asarray(X), names
        return Columns(map(columns.read_array, X.T, names)), names
    X = check_numeric_table(estimator, X, reset=reset)
    return X, list(range(X.shape[1]))


def _check_shape(estimator: Any, X: Any, shape: tuple[int, ...], reset: bool) -> None:
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={shape}) while a minimum of 1 is "
                f"required by {type(estimator).__name__}."
            )
    check_row_count(shape[0])
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def _as_columns(table: Any) -> Columns:
    if sparse.issparse(table):
        raise ValueError(
            "A sparse matrix cannot have categorical_features. Pass a dense table."
        )
    return table if isinstance(table, Columns) else Columns(table.T)


def _encode(table: Columns, names: list[Any], categories: list[Any]) -> Columns:
    return Columns(
        np.asarray(columns.as_numbers(column, name))
        if levels is None
        else columns.encode(columns.as_levels(column, name), levels, name)
        for column, name, levels in zip(table, names, categories, strict=True)
    )


def _named_categorical(features: Any, names: list[Any]) -> set[int]:
    """Return the positions of the columns that `categorical_features` lists."""
    if features is None or isinstance(features, str):
        return set()
    features = list(features)
    if features and all(isinstance(flag, bool | np.bool_) for flag in features):
        if len(features) != len(names):
            raise ValueError(
                f"categorical_features is a mask of length {len(features)}, but X has "
                f"{len(names)} columns."
            )
        return set(np.flatnonzero(features).tolist())
    return {find_column(key, names, "categorical_features") for key in features}


def find_column(key: Any, names: list[Any], parameter: str) -> int:
    """Return the position of a column that is given by name or by position."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    raise ValueError(
        f"{parameter} has {key!r}, which is neither the name of a column of X nor a "
        f"position below {len(names)}."
    )

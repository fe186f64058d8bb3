"""The columns of a user's table, whatever its container."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .._inputs.indexing import as_indexable, take_rows


def as_table(X: Any) -> Any:
    """Return X in a form whose rows can be taken. A list of rows becomes an array."""
    if count_columns(X) and not sparse.issparse(X):
        return X
    X = as_indexable(X)
    if not isinstance(X, list | tuple) or not X or isinstance(X[0], str | dict):
        return X
    array = np.asarray(X)
    return array if array.dtype.kind in "biuf" else np.array(X, dtype=object)


def count_columns(X: Any) -> int:
    """Return the number of columns, which is 0 for a list of texts or the like."""
    shape: Any = getattr(X, "shape", ())
    return shape[1] if len(shape) == 2 else 0


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns, and None for any other table."""
    if nw.dependencies.is_pandas_dataframe(X):
        return X.columns.tolist()
    if isinstance(X, np.ndarray) or not nw.dependencies.is_into_dataframe(X):
        return None
    return nw.from_native(X).columns


def name_features(X: Any, model: Any = None) -> list[str]:
    """Name the columns as X does, or as `fit` saw them, or else x0, x1, ..."""
    names = column_names(X) or list(getattr(model, "feature_names_in_", ()))
    if len(names) != count_columns(X):
        return [f"x{j}" for j in range(count_columns(X))]
    return list(map(str, names))


def read_cells(X: Any, rows: slice, columns: np.ndarray) -> np.ndarray:
    """Return cells as they are: an array of numbers, or else one of objects."""
    X = take_rows(X, rows)
    if sparse.issparse(X):
        return X[:, columns].toarray()
    if isinstance(X, np.ma.MaskedArray):
        return np.where(X.mask, np.nan, X.data)[:, columns]
    if column_names(X) is None:
        return np.asarray(X)[:, columns]
    if nw.dependencies.is_pandas_dataframe(X):
        return X.iloc[:, columns].astype(object).to_numpy()
    return np.array(nw.from_native(X).rows(), dtype=object)[:, columns]


def with_shuffled_column(X: Any, column: int, donors: np.ndarray) -> Any:
    """Return a table like X, in which each row has its donor's value in one column."""
    if sparse.issparse(X):
        parts = X[:, :column], X[:, [column]][donors], X[:, column + 1 :]
        return sparse.hstack(parts, X.format)
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy(deep=False)
        X.isetitem(column, X.iloc[donors, column].set_axis(X.index))
        return X
    if column_names(X) is not None:
        frame = nw.from_native(X, eager_only=True)
        return frame.with_columns(frame[:, column][donors]).to_native()
    X = X.copy(order="K")
    X[:, column] = X[donors, column]
    return X

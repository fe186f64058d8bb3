"""Rows of a table of any kind, for code that hands the table on to other models."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from .columns import Columns
from .targets import check_target, class_codes


def refuse_lazy(X: Any) -> None:
    """Refuse a query in place of a table: each use of it would run it again."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Collect it first.")


def as_indexable(X: Any) -> Any:
    """Return X in a form whose rows can be taken, changing it as little as possible."""
    if sparse.issparse(X) and X.format in ("csr", "csc"):
        return X
    refuse_lazy(X)
    if X is None or np.isscalar(X) or getattr(X, "shape", None) == ():
        raise ValueError(f"X must be a table with one row a sample; got {X!r}.")
    return indexable(X)[0]


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a frame, a sparse matrix or a list."""
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """Return rows by position, in the same kind of container."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[rows].to_native()
    return X[rows] if isinstance(rows, slice) else [X[row] for row in rows]


def take_metadata(
    metadata: dict[str, Any], rows: np.ndarray, n_rows: int
) -> dict[str, Any]:
    """Take rows of each value that has one entry a row, validation data apart."""

    def has_rows(name: str, value: Any) -> bool:
        is_list = isinstance(value, list | tuple)
        shape = (len(value),) if is_list else getattr(value, "shape", ())
        return shape[:1] == (n_rows,) and not name.endswith("_val")

    return {
        name: take_rows(as_indexable(value), rows) if has_rows(name, value) else value
        for name, value in metadata.items()
    }


def as_numbers(X: Any) -> Any:
    """Return a table of numbers whose rows are equal where those of X are."""
    if sparse.issparse(X):
        return (
            sparse.csr_array(X, dtype=np.float64).tocoo().tocsr()
        )  # in canonical form
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        columns = [series.to_numpy() for series in frame.iter_columns()]
    else:
        X = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        columns = list(X.reshape(len(X), -1).T)
    return Columns(map(_as_codes, columns or [np.zeros(count_rows(X))]))


def _as_codes(column: np.ndarray) -> np.ndarray:
    if column.ndim == 1 and column.dtype.kind in "biuf":
        return column
    codes: dict[str, int] = {}
    return np.array([codes.setdefault(repr(v), len(codes)) for v in column.tolist()])


def number_groups(groups: np.ndarray) -> np.ndarray:
    """Number the groups from 0, in sorted order."""
    if groups.dtype.kind == "O":  # sorting every string is slow
        return class_codes(groups, np.array(sorted(set(groups)), dtype=object))
    return np.unique(groups, return_inverse=True)[1]


def check_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return each row's group as a number, or None if there are no groups."""
    return (
        None
        if groups is None
        else number_groups(check_target(groups, n_rows, "groups"))
    )

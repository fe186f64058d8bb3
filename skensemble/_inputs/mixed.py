"""Tables for tree models: numbers, categories, text, dates and missing values.

How a fitted estimator reads column `j` is said by four attributes:

- `categories_[j]`: its levels, read as their positions, or None for numbers.
- `j in _ordered`: those positions are split as numbers are, not in sets.
- `_times.get(j)`: the kind of time that it holds, read as seconds.
- `_unseen.get(j)`: the share of rows that may well have an unknown level. It decides
  on a warning only.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from . import columns, levels, times
from .columns import Column, Columns, Levels
from .indexing import refuse_lazy
from .names import check_labels, find_column
from .numeric import check_numeric_table, check_row_count, is_ready
from .text import refuse_quantities
from .weights import check_weights

_IN_FOLD = ContextVar("in_fold", default=False)  # warning filters bind all threads


@contextmanager
def in_fold() -> Iterator[None]:
    """Warn of no unseen level: the model has a part of the rows, by our own doing."""
    token = _IN_FOLD.set(True)
    try:
        yield
    finally:
        _IN_FOLD.reset(token)


class EncodedTable(NamedTuple):
    """A table that an estimator has read, and hands to the tree models inside it."""

    X: Any
    n_levels: list[int | None]
    """As `count_unordered` gives them."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.X.shape

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return some of the rows."""
        if isinstance(self.X, Columns):
            return self._replace(X=Columns(column[rows] for column in self.X))
        return self._replace(X=self.X[rows])

    def column(self, j: int) -> np.ndarray:
        """Return one column as float64."""
        if sparse.issparse(self.X):
            return self.X[:, [j]].toarray().ravel().astype(np.float64)
        return np.asarray(
            (self.X if isinstance(self.X, Columns) else self.X.T)[j], float
        )

    def with_columns(self, *added: np.ndarray) -> Self:
        """Return the table with more columns of numbers."""
        if not added:
            return self
        if sparse.issparse(self.X):
            X = sparse.hstack([self.X, sparse.csr_array(np.column_stack(added))], "csr")
        else:
            X = Columns([*_as_columns(self.X), *added])
        return type(self)(X, [*self.n_levels, *[None] * len(added)])


def learn_table(estimator: Any, X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Read a training table and its weights, and set how its columns are read.

    The table comes back as a 2-D array, a CSR matrix or `Columns`, with categories as
    their positions in `categories_`.
    """
    if isinstance(X, EncodedTable):
        estimator.n_features_in_ = X.shape[1]
        estimator._ordered, estimator._times, estimator._unseen = [], {}, {}
        estimator.categories_ = [None if n is None else [*range(n)] for n in X.n_levels]
        return X.X, check_weights(sample_weight, X.shape[0])
    table, names = read_columns(estimator, X, reset=True)
    weight = check_weights(sample_weight, table.shape[0])
    named = _named_categorical(estimator.categorical_features, names)
    by_dtype = isinstance(estimator.categorical_features, str)
    estimator.categories_ = [None] * len(names)
    estimator._ordered, estimator._times, estimator._unseen = [], {}, {}
    if not (isinstance(table, list) or named):
        return table, weight
    table = _as_columns(table)
    for j, (column, name) in enumerate(zip(table, names, strict=True)):
        if isinstance(column, Levels) and j not in named:
            column = _interpret(column, name, weight, by_dtype)
        if kind := _time_kind(column):
            estimator._times[j] = kind
        if j in named:
            column = columns.as_levels(column, name)._replace(ordered=False)
        if not isinstance(column, Levels):
            table[j] = columns.as_numbers(column, name)
            continue
        counts = levels.count_levels(column, weight)
        categories, estimator._unseen[j] = levels.learn_categories(column, counts)
        estimator.categories_[j] = categories
        estimator._ordered += [j] * column.ordered
        table[j] = levels.encode(column, categories, name)
    return table, weight


def _interpret(column: Levels, name: Any, weight: Any, by_dtype: bool) -> Column:
    """Return as quantities a column whose levels stand for such, or refuse it."""
    values = column.values
    if not column.declared:
        if found := times.gather_times(values, column.codes, name):
            return found
        counts = levels.count_levels(column, weight)
        refuse_quantities(
            [values[k] for k in np.flatnonzero(counts).tolist()],
            counts[counts > 0],
            f"Column {name!r}",
            "If these are categories, give it a categorical dtype, or name it in "
            "categorical_features.",
        )
    elif (column.ordered or not by_dtype) and all(map(columns.is_quantity, values)):
        ascend = all(a < b for a, b in pairwise(map(levels.plain, values)))
        if ascend or not column.ordered:
            return columns.as_quantities(column, name)
    return column


def _time_kind(column: Column) -> str | None:
    if isinstance(column, Levels):
        first = column.values[0] if column.values else None
        return times.kind_of(first) if columns.is_quantity(first) else None
    return column.kind if isinstance(column, times.Times) else None


def count_unordered(estimator: Any) -> list[int | None]:
    """Return each feature's number of levels, or None if it is split as a number."""
    counts = [None if c is None else len(c) for c in estimator.categories_]
    for j in estimator._ordered:
        counts[j] = None
    return counts


def upgrade_reading(estimator: Any) -> None:
    """Say in today's attributes how a model of format 1 reads its columns."""
    if (dates := vars(estimator).pop("_dates", None)) is not None:
        estimator._times = dict.fromkeys(dates, times.ANY_TIME)
        estimator._ordered, estimator._unseen = [], {}


def read_table(
    estimator: Any, X: Any, used: np.ndarray | None = None, must_know: bool = False
) -> Any:
    """Read a table as `learn_table` did. Only the features `used` must be readable.

    Many unseen levels get a warning; in rows to learn from, `must_know`, an error.
    """
    if isinstance(X, EncodedTable):
        return X.X
    categories = estimator.categories_
    is_plain = categories.count(None) == len(categories) and not estimator._times
    if is_plain and is_ready(estimator, X):
        return X
    table, names = read_columns(estimator, X, reset=False)
    if is_plain and not isinstance(table, list):
        return table
    needed = range(len(names)) if used is None else set(used.tolist())
    blank = np.full(table.shape[0], np.nan, np.float32)
    return Columns(
        read_column(estimator, j, column, names[j], must_know) if j in needed else blank
        for j, column in enumerate(_as_columns(table))
    )


def read_column(
    estimator: Any, j: int, column: Column, name: Any, must_know: bool = False
) -> np.ndarray:
    """Read what is an estimator's column `j`, as `read_table` does."""
    categories, kind = estimator.categories_[j], estimator._times.get(j)
    if categories is None and kind is None:
        if isinstance(column, np.ndarray):
            return column
        if isinstance(column, Levels) and _time_kind(column):
            kind = times.ANY_TIME  # format 1 did not note a category of dates
    if categories is None or kind:
        column = columns.as_quantities(column, name)
    is_other = not isinstance(column, Levels) and _time_kind(column) != kind
    if is_other and not np.isnan(columns.as_numbers(column, name)).all():
        times.check_same_kind(_time_kind(column), kind, name)
    if categories is None:
        return columns.as_numbers(column, name)
    column = columns.as_levels(column, name)
    positions = levels.encode(column, categories, name, j in estimator._ordered)
    expected = estimator._unseen.get(j, 1.0)
    if news := levels.describe_unseen(column, positions, expected, name):
        if must_know:
            raise ValueError(
                f"{news} A warm start cannot learn them. Fit anew on all rows."
            )
        advice = "They count as missing. Check their spelling, or fit on such rows."
        if not _IN_FOLD.get():
            warnings.warn(f"{news} {advice}", UserWarning, stacklevel=2)
    return positions


def read_columns(estimator: Any, X: Any, *, reset: bool) -> tuple[Any, Sequence[Any]]:
    """Check a table's shape and names. Return it with its columns' names."""
    refuse_lazy(X)
    if nw.dependencies.is_into_dataframe(X):
        if not nw.dependencies.is_pandas_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            _check_shape(estimator, X, frame.shape, reset)
            names = frame.columns
            return Columns(map(columns.read_series, frame.iter_columns(), names)), names
        _check_shape(estimator, X, X.shape, reset)
        names, (first, *others) = X.columns.tolist(), X.dtypes
        is_plain = isinstance(first, np.dtype) and first.kind in "biuf"
        if is_plain and all(dtype is first for dtype in others):
            return columns.narrowed(np.asarray(X)), names  # usually a view
        return Columns(columns.read_pandas(c, name) for name, c in X.items()), names
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind not in "biuf":
        X = np.array(X, dtype=object)  # so that numbers beside text stay numbers
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data)
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2:
        _check_shape(estimator, X, X.shape, reset)
        names = list(range(X.shape[1]))
        if X.dtype.kind in "biuf":
            return columns.narrowed(np.asarray(X)), names
        return Columns(map(columns.read_array, X.T, names)), names
    if nw.dependencies.is_into_series(X):
        raise ValueError(
            "X is a series, where a 2-dimensional table is needed. In pandas, one row "
            "is X.iloc[[i]], and one column is X[[name]]."
        )
    X = check_numeric_table(estimator, X, reset=reset)
    return X, range(X.shape[1])


def _check_shape(estimator: Any, X: Any, shape: tuple[int, ...], reset: bool) -> None:
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"Found array with 0 {unit}(s) (shape={shape}) while a minimum of 1 is "
                f"required by {type(estimator).__name__}."
            )
    check_row_count(shape[0])
    check_labels(estimator, X, reset=reset)
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def _as_columns(table: Any) -> Columns:
    if sparse.issparse(table):
        raise ValueError(
            "A sparse matrix cannot have categorical_features. Pass a dense table."
        )
    return table if isinstance(table, Columns) else Columns(table.T)


def _named_categorical(features: Any, names: Sequence[Any]) -> set[int]:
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
    return {find_column(key, list(names), "categorical_features") for key in features}

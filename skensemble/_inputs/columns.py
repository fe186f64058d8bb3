"""One column of any container, read as numbers, times or levels."""

import decimal
import numbers
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .times import (
    DATE_OR_DURATION,
    Times,
    gather_times,
    is_blank,
    parse_iso,
    read_times,
)

NUMBER = (numbers.Real, decimal.Decimal, np.bool_)
_LONGEST_SCALE = 255
"""An Enum is also polars' type for any fixed set, so a longer one has no order."""


class Levels(NamedTuple):
    """A column as positions in a list of values; -1 is missing."""

    codes: np.ndarray
    values: list[Any]
    declared: bool
    """Whether the column's dtype is categorical, as opposed to plain text."""
    ordered: bool = False
    """Whether that dtype says that `values` ascend."""


Column = np.ndarray | Times | Levels


class Columns(list):
    """A table as a list of its columns, each of which has its own type."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        first = self[0]
        return len(first if isinstance(first, np.ndarray) else first[0]), len(self)


def read_pandas(series: Any, name: Any) -> Column:
    """Read a pandas series. Going through narwhals would be most of a prediction."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":  # its name is slow to get
        return read_array(series.to_numpy(), name)
    if dtype.name == "category":
        codes = series.array.codes.astype(np.intp)
        return Levels(codes, dtype.categories.tolist(), True, bool(dtype.ordered))
    if dtype.name.startswith("period"):
        return read_array(series.dt.start_time.to_numpy(), name)
    if dtype.name.startswith("dictionary"):
        return _read_dictionary(series.array.__arrow_array__(), name)
    if dtype.kind in "OU":
        try:
            codes, values = series.factorize()
        except TypeError as error:
            raise _unhashable(name, error) from None
        return _settle(Levels(codes, values.tolist(), declared=False), name)
    return read_series(nw.from_native(series, series_only=True), name)


def read_series(series: Any, name: Any) -> Column:
    """Read a narwhals series."""
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _read_dictionary(series.to_native(), name)
    declared = dtype in (nw.Categorical, nw.Enum)
    if declared or dtype == nw.String:
        series = series.cast(nw.String)
        ordered = dtype == nw.Enum and len(dtype.categories) <= _LONGEST_SCALE
        values = list(dtype.categories if ordered else series.drop_nulls().unique())
        if not values:
            return np.full(len(series), np.nan)
        codes = series.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
        return Levels(codes.fill_null(-1).to_numpy(), values, declared, ordered)
    if dtype in (nw.Decimal, nw.Int128) or (
        dtype == nw.Boolean and series.null_count()
    ):
        series = series.cast(nw.Float64)
    if dtype == nw.Datetime:
        return read_times(series.to_numpy(), zoned=dtype.time_zone is not None)
    return read_array(series.to_numpy(), name)


def _read_dictionary(chunks: Any, name: Any) -> Levels:
    """Read an Arrow dictionary, whose values may be of any type, repeat or be null."""
    array = chunks.combine_chunks()
    codes, values = _factorize(array.dictionary.to_pylist(), name)
    indices = array.indices.cast("int64").fill_null(-1).to_numpy()
    return Levels(np.append(codes, -1)[indices], values, True, array.type.ordered)


def read_array(values: np.ndarray, name: Any) -> Column:
    """Read a 1-D array."""
    if values.ndim != 1:
        raise TypeError(f"Column {name!r} holds several values a row. Unnest it.")
    if values.dtype.kind in "biuf":
        return narrowed(values)
    if values.dtype.kind in "mM":
        return read_times(values)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in column {name!r}.")
    return _settle(Levels(*_factorize(values.tolist(), name), declared=False), name)


def narrowed(values: np.ndarray) -> np.ndarray:
    """Return numbers as they are, but a long double as float64."""
    return values.astype(np.float64) if values.dtype.char == "g" else values


def _factorize(items: list[Any], name: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each item's position among the distinct ones, or -1, and those."""
    positions: dict[Any, int] = {}
    try:
        codes = [positions.setdefault(item, len(positions)) for item in items]
    except TypeError as error:
        raise _unhashable(name, error) from None
    present = np.array([not is_missing(item) for item in positions], bool)
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    kept = [item for item, is_kept in zip(positions, present, strict=True) if is_kept]
    return renumbered[codes], kept


def _unhashable(name: Any, error: TypeError) -> TypeError:
    return TypeError(
        f"In column {name!r}, each argument must be a string or a number: {error}."
    )


def is_missing(item: Any) -> bool:
    """Tell whether an object is None, NaN, NaT or NA."""
    # pandas.NA answers a comparison with NA.
    return item is None or not ((same := item == item) is True or same is np.True_)


def is_quantity(value: Any) -> bool:
    """Tell a number, a date or a duration from text and other objects."""
    return type(value) is not str and isinstance(value, NUMBER + DATE_OR_DURATION)


def _settle(column: Levels, name: Any) -> Column:
    """Decide whether a column of objects holds text or quantities."""
    texts = [value for value in column.values if not is_quantity(value)]
    if 0 < len(texts) == len(column.values):
        return column
    if texts:
        raise ValueError(
            f"Column {name!r} mixes text, such as {texts[0]!r}, with other values. "
            "Make it all numbers, with NaN for missing ones, or all text."
        )
    return as_quantities(column, name)


def as_quantities(column: Column, name: Any) -> np.ndarray | Times:
    """Return a column's values as numbers or times."""
    if not isinstance(column, Levels):
        return column
    if times := gather_times(column.values, column.codes, name):
        return times
    if all(map(is_blank, column.values)):
        return np.full(len(column.codes), np.nan)
    if not all(isinstance(value, NUMBER) for value in column.values):
        raise _not_a_quantity(column, name)
    return np.array([*map(float, column.values), np.nan])[column.codes]


def _not_a_quantity(column: Levels, name: Any) -> TypeError:
    odd = [value for value in column.values if not is_quantity(parse_iso(value))]
    return TypeError(
        f"Column {name!r} must hold numbers or dates, as the model reads it as "
        f"numeric, but it holds {(odd or column.values)[0]!r}. Convert it to one of "
        "these, with NaN for missing values."
    )


def as_levels(column: Column, name: Any) -> Levels:
    """Return a column's values as levels."""
    if isinstance(column, Levels):
        return column
    values, codes = np.unique(as_numbers(column, name), return_inverse=True)
    if values.dtype == float and np.any((abs(values) > 2**53) & (abs(values) < 2**64)):
        raise ValueError(
            f"Column {name!r} has codes above 2**53, which floats cannot tell apart. "
            "Give it a categorical or string dtype."
        )
    if values[-1] != values[-1]:  # NaN sorts last
        values, codes = values[:-1], np.where(codes == len(values) - 1, -1, codes)
    return Levels(codes, values.tolist(), declared=True)


def as_numbers(column: Column, name: Any) -> np.ndarray:
    """Return a column's values as numbers, and times as seconds."""
    column = as_quantities(column, name)
    return column.seconds if isinstance(column, Times) else column

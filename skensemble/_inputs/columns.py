"""One column of a table, read as numbers or as categories."""

import datetime
import decimal
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

MAX_LEVELS = 8000
_FEW_LEVELS = 255
_TOO_FEW_TO_TELL = 20
_NUMBER = (numbers.Real, decimal.Decimal, np.bool_)
_TIME = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_DECIMAL_TEXT = re.compile(r"\s*[-+]?\d[\d,]*[.,]\d+([eE][-+]?\d+)?\s*")


class Seconds(np.ndarray):
    """A column of dates or durations."""


class Levels(NamedTuple):
    """A column as positions in a list of values; -1 is missing."""

    codes: np.ndarray
    values: list[Any]
    declared: bool
    """Whether the column's dtype is categorical, as opposed to plain text."""


class Columns(list):
    """A table as a list of its columns, each of which has its own type."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(getattr(self[0], "codes", self[0])), len(self)


def read_pandas(series: Any, name: Any) -> np.ndarray | Levels:
    """Read a pandas series. Going through narwhals would be most of a prediction."""
    dtype = series.dtype
    if dtype.name == "category":
        values = series.array
        return Levels(values.codes.astype(np.intp), values.categories.tolist(), True)
    if dtype.name.startswith("period"):
        return read_array(series.dt.start_time.to_numpy(), name)
    if dtype.kind in "OU":
        try:
            codes, values = series.factorize()
        except TypeError as error:
            raise _unhashable(name, error) from None
        return _settle(Levels(codes, values.tolist(), declared=False), name)
    if isinstance(dtype, np.dtype):
        return read_array(series.to_numpy(), name)
    return read_series(nw.from_native(series, series_only=True), name)


def read_series(series: Any, name: Any) -> np.ndarray | Levels:
    """Read a narwhals series."""
    dtype = series.dtype
    declared = dtype in (nw.Categorical, nw.Enum)
    if declared or dtype == nw.String:
        series = series.cast(nw.String)
        values = series.drop_nulls().unique().to_list()
        if not values:
            return np.full(len(series), np.nan)
        codes = series.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
        return Levels(codes.fill_null(-1).to_numpy(), values, declared)
    if dtype == nw.Decimal or (dtype == nw.Boolean and series.null_count()):
        series = series.cast(nw.Float64)
    return read_array(series.to_numpy(), name)


def read_array(values: np.ndarray, name: Any) -> np.ndarray | Levels:
    """Read a 1-D array. Dates and durations become seconds."""
    if values.ndim != 1:
        raise TypeError(f"Column {name!r} holds several values a row. Unnest it.")
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        if np.datetime_data(values.dtype)[0] in "YM":  # these differ in length
            values = values.astype(f"{values.dtype.kind}8[s]")
        zero = np.zeros((), values.dtype)
        return ((values - zero) / np.timedelta64(1, "s")).view(Seconds)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in column {name!r}.")
    positions: dict[Any, int] = {}
    try:
        codes = [positions.setdefault(item, len(positions)) for item in values.tolist()]
    except TypeError as error:
        raise _unhashable(name, error) from None
    present = np.array([not _is_missing(item) for item in positions])
    renumbered = np.where(present, np.cumsum(present) - 1, -1)
    kept = [item for item, is_kept in zip(positions, present, strict=True) if is_kept]
    return _settle(Levels(renumbered[codes], kept, declared=False), name)


def _unhashable(name: Any, error: TypeError) -> TypeError:
    return TypeError(
        f"In column {name!r}, each argument must be a string or a number: {error}."
    )


def _is_missing(item: Any) -> bool:
    # pandas.NA answers a comparison with NA.
    return item is None or not ((same := item == item) is True or same is np.True_)


def _settle(column: Levels, name: Any) -> np.ndarray | Levels:
    """Decide whether a column of objects holds text or numbers."""
    texts = [value for value in column.values if not isinstance(value, _NUMBER + _TIME)]
    if column.declared or 0 < len(texts) == len(column.values):
        return column
    if texts:
        raise ValueError(
            f"Column {name!r} mixes text, such as {texts[0]!r}, with other values. "
            "Make it all numbers, with NaN for missing ones, or all text."
        )
    return as_numbers(column, name)


def as_numbers(column: np.ndarray | Levels, name: Any) -> np.ndarray:
    """Return a column's values as numbers."""
    if isinstance(column, np.ndarray):
        return column
    values = [*(_as_number(value, name) for value in column.values), np.nan]
    is_time = any(isinstance(value, _TIME) for value in column.values[:1])
    return np.array(values)[column.codes].view(Seconds if is_time else np.ndarray)


def _as_number(value: Any, name: Any) -> float:
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.timestamp()
    if isinstance(value, _TIME):
        is_span = isinstance(value, datetime.timedelta | np.timedelta64)
        moment = np.array([value], "m8[us]" if is_span else "M8[us]")
        return float(as_numbers(read_array(moment, name), name)[0])
    if isinstance(value, _NUMBER):
        return float(value)
    raise TypeError(
        f"Column {name!r} must hold numbers or dates, as the model reads it as "
        f"numeric, but it holds {value!r}."
    )


def as_levels(column: np.ndarray | Levels, name: Any) -> Levels:
    """Return a column's values as levels."""
    if isinstance(column, Levels):
        return column
    values, codes = np.unique(np.asarray(column), return_inverse=True)
    if values.dtype == float and np.any((abs(values) > 2**53) & (abs(values) < 2**64)):
        raise ValueError(
            f"Column {name!r} has codes above 2**53, which floats cannot tell apart. "
            "Give it a categorical or string dtype."
        )
    if values[-1] != values[-1]:  # NaN sorts last
        values, codes = values[:-1], np.where(codes == len(values) - 1, -1, codes)
    return Levels(codes, values.tolist(), declared=True)


def refuse_numbers_as_text(column: Levels, name: Any) -> None:
    """Refuse text such as "1.5", whose order categories would silently lose."""
    if column.declared or len(column.values) <= _TOO_FEW_TO_TELL:
        return
    numerals = [v for v in column.values[:200] if _DECIMAL_TEXT.fullmatch(str(v))]
    if 2 * len(numerals) > len(column.values[:200]):
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {numerals[0]!r}. Convert "
            "it to numbers or, if these are categories, name it in "
            "categorical_features."
        )


def learn_categories(column: Levels, weight: np.ndarray | None) -> list[Any]:
    """Return the sorted levels that have weight.

    In an identifier, or among many levels, those seen once teach nothing about new
    rows. They are left out, and so count as missing, as do all but the `MAX_LEVELS`
    most frequent.
    """
    totals = np.bincount(column.codes + 1, _as_counts(weight), len(column.values) + 1)[
        1:
    ]
    values = [_plain(value) for value in column.values]
    order = np.array(
        sorted(range(len(values)), key=lambda k: _sort_key(values[k])), int
    )
    order = order[totals[order] > 0]
    n_single = np.sum(totals == 1)
    if len(order) > _FEW_LEVELS or n_single > max(totals.sum() / 2, _TOO_FEW_TO_TELL):
        order = order[totals[order] > 1]
        order = order[np.sort(np.argsort(-totals[order], kind="stable")[:MAX_LEVELS])]
    return [values[k] for k in order]


def _as_counts(weight: np.ndarray | None) -> np.ndarray | None:
    """Return whole-number weights, which were scaled, or else 1 for a row with any."""
    if weight is None:
        return None
    counts = np.ldexp(weight, 20)
    if (counts % 1).any():
        return weight > 0
    return counts / np.gcd.reduce(counts.astype(np.int64))


def _plain(value: Any) -> Any:
    """Reduce a level to a builtin, so that a saved model needs no other library."""
    if type(value) in (str, bytes, int, float, bool):
        return value
    if isinstance(value, np.generic) and not isinstance(value, _TIME):
        return value.item()
    return _as_number(value, "") if isinstance(value, _TIME + _NUMBER) else str(value)


def _sort_key(value: Any) -> tuple[bool, bool, Any]:
    return isinstance(value, str), isinstance(value, bytes), value


def _rounded(value: Any) -> Any:
    is_fraction = type(value) is float and abs(value) < 2**23
    return float(np.float32(value)) if is_fraction else value


def encode(column: Levels, categories: Sequence[Any], name: Any) -> np.ndarray:
    """Return each row's position in `categories`; NaN if missing or unseen."""
    values = [_plain(value) for value in column.values]
    kinds = [{isinstance(v, str) for v in side} for side in (values, categories)]
    if all(kinds) and not kinds[0] & kinds[1]:
        raise ValueError(
            f"Column {name!r} holds values such as {values[0]!r}, but its categories "
            f"in fit were such as {categories[0]!r}. Give it the dtype it had in fit."
        )
    positions: dict[Any, float] = {value: k for k, value in enumerate(categories)}
    if any(type(value) is float and value not in positions for value in values):
        # 0.1 is another number in float32 than in float64.
        rounded = {_rounded(value): code for value, code in positions.items()}
        positions = {
            value: rounded.get(_rounded(value), np.nan) for value in values
        } | positions
    codes = [*(positions.get(value, np.nan) for value in values), np.nan]
    return np.array(codes, np.float32)[column.codes]

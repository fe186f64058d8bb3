"""Dates, durations and times of day, as seconds."""

import datetime
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# The kinds of time. Saved models hold these words, and errors show them.
DATES, DURATIONS, TIMES_OF_DAY = "dates", "durations", "times of day"
ZONED = " with a time zone"
ANY_TIME = "dates or durations"
"""All that a model saved in format 1 knows."""

DATE_OR_DURATION = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_DAY = 86_400
# fromisoformat alone would also take codes, such as "1234" for 12:34.
_ISO = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d([T ]\d.*)?|(19|20)\d{6}(T\d.*)?)"
    r"|(?P<month>(19|20)\d\d-\d\d)"
    r"|(?P<clock>\d\d:\d\d(:\d\d.*)?)"
)


class Times(NamedTuple):
    """A column as seconds: since 1970, since midnight, or of a duration."""

    seconds: np.ndarray
    kind: str


def read_times(values: np.ndarray, zoned: bool = False) -> Times:
    """Read an array of datetime64, in UTC if `zoned`, or of timedelta64."""
    if np.datetime_data(values.dtype)[0] in "YM":  # these differ in length
        values = values.astype(f"{values.dtype.kind}8[s]")
    seconds = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    return Times(
        seconds, DATES + ZONED * zoned if values.dtype.kind == "M" else DURATIONS
    )


def parse_iso(value: Any) -> Any:
    """Return the date or time of day that text spells in ISO 8601, or else `value`."""
    if not isinstance(value, str) or not (match := _ISO.fullmatch(value.strip())):
        return value
    try:
        if match["clock"]:
            return datetime.time.fromisoformat(match[0])
        return datetime.datetime.fromisoformat(match[0] + "-01" * bool(match["month"]))
    except ValueError:
        return value


def kind_of(value: Any) -> str | None:
    """Return a value's kind of time, or None if it is no time."""
    zone = ZONED * (getattr(value, "tzinfo", None) is not None)
    if isinstance(value, datetime.date | np.datetime64):
        return DATES + zone
    if isinstance(value, datetime.time):
        return TIMES_OF_DAY + zone
    return DURATIONS if isinstance(value, DATE_OR_DURATION) else None


def seconds_of(value: Any) -> float:
    """Return a time in seconds. One without a zone is taken as it reads."""
    if isinstance(value, datetime.time):
        day = datetime.date(1970, 1, 1)
        return seconds_of(datetime.datetime.combine(day, value)) % _DAY
    if isinstance(value, datetime.datetime):
        zoned = value if value.tzinfo else value.replace(tzinfo=datetime.UTC)
        return zoned.timestamp()
    unit = "m8[us]" if kind_of(value) == DURATIONS else "M8[us]"
    return float(read_times(np.array([value], unit)).seconds[0])


def is_blank(value: Any) -> bool:
    """Tell if a value is an empty cell that was read as text."""
    return isinstance(value, str) and not value.strip()


def gather_times(values: Sequence[Any], codes: np.ndarray, name: Any) -> Times | None:
    """Return `values[codes]` as times, or None unless all are times, ISO or blank."""
    seconds, examples = np.full(len(values) + 1, np.nan), {}
    for k, value in enumerate(values):
        if kind := kind_of(time := parse_iso(value)):
            seconds[k], examples[kind] = seconds_of(time), value
        elif not is_blank(value):
            return None
    if len(examples) > 1:
        found = " and ".join(f"{kind}, such as {v!r}," for kind, v in examples.items())
        raise ValueError(
            f"Column {name!r} mixes {found} which cannot be compared. Convert them "
            "all to one kind."
        )
    return Times(seconds[codes], *examples) if examples else None


def check_same_kind(found: str | None, fitted: str | None, name: Any) -> None:
    """Refuse a column whose seconds would not mean what they did in `fit`."""
    if found == fitted or (found and fitted == ANY_TIME):
        return
    if found and fitted and found.removesuffix(ZONED) == fitted.removesuffix(ZONED):
        has, had = ("a", "none") if found.endswith(ZONED) else ("no", "one")
        raise ValueError(
            f"Column {name!r} has {has} time zone, but had {had} in fit, so its times "
            "could be hours off. Set or remove the zone, with dt.tz_localize in "
            "pandas or dt.replace_time_zone in polars."
        )
    raise TypeError(
        f"Column {name!r} holds {fitted or 'no times'} in fit, but "
        f"{found or 'no times'} here. Give it the dtype it had in fit."
    )

"""The levels of a category: which ones `fit` keeps, and how later rows find them."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from .columns import NUMBER, Levels
from .text import TOO_FEW_TO_TELL
from .times import DATE_OR_DURATION, is_blank, seconds_of

MAX_LEVELS = 8000
_FEW_LEVELS = 255


def count_levels(column: Levels, weight: np.ndarray | None) -> np.ndarray:
    """Return the number of rows of each level."""
    return np.bincount(column.codes + 1, _as_counts(weight), len(column.values) + 1)[1:]


def _as_counts(weight: np.ndarray | None) -> np.ndarray | None:
    """Return whole-number weights, which were scaled, or else 1 for a row with any."""
    if weight is None:
        return None
    counts = np.ldexp(weight, 20)
    if (counts % 1).any():
        return weight > 0
    return counts / np.gcd.reduce(counts.astype(np.int64))


def learn_categories(column: Levels, counts: np.ndarray) -> tuple[list[Any], float]:
    """Return the levels to keep, and the share of new rows that may have another.

    Ordered levels are all kept, in their order. Others are sorted. In an identifier,
    or among many levels, those seen once teach nothing about new rows. They are left
    out, and so count as missing, as do all but the `MAX_LEVELS` most frequent.
    """
    values, n_rows = [plain(value) for value in column.values], counts.sum()
    kept, fewest = np.arange(len(values)), 1
    if not column.ordered:
        kept, n_single = kept[counts > 0], np.sum(counts == 1)
        if len(kept) > _FEW_LEVELS or n_single > max(n_rows / 2, TOO_FEW_TO_TELL):
            kept, fewest = kept[counts[kept] > 1], 2
        elif n_single:
            kept = np.setdiff1d(kept, _slips(values, counts))
        kept = np.array(sorted(kept.tolist(), key=lambda k: _sort_key(values[k])), int)
        kept = kept[np.sort(np.argsort(-counts[kept], kind="stable")[:MAX_LEVELS])]
    # Good and Turing: a new row is unknown as often as a row left out of fit would be.
    share = 1 - counts[kept][counts[kept] > fewest].sum() / (n_rows + 1)
    doubt = 2 * np.sqrt(share * (1 - share) / (n_rows + 1))
    return [values[k] for k in kept], float(min(share + doubt, 1))


def _slips(values: list[Any], counts: np.ndarray) -> list[int]:
    """Return the levels of one row that respell a common one, which they then match."""
    common = by_spelling(tuple(values[k] for k in np.flatnonzero(counts > 1)))
    singles = np.flatnonzero(counts == 1).tolist()
    return [k for k in singles if common.get(_spelling(values[k]), np.nan) >= 0]


def plain(value: Any) -> Any:
    """Reduce a level to a builtin, so that a saved model needs no other library."""
    if type(value) in (str, bytes, int, float, bool):
        return value
    if isinstance(value, DATE_OR_DURATION):
        return seconds_of(value)
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        return value.item()
    return float(value) if isinstance(value, NUMBER) else str(value)


def _sort_key(value: Any) -> tuple[bool, bool, Any]:
    return isinstance(value, str), isinstance(value, bytes), value


def encode(
    column: Levels, categories: Sequence[Any], name: Any, ordered: bool = False
) -> np.ndarray:
    """Return each row's position in `categories`; NaN if missing or unseen."""
    values = [value if type(value) is str else plain(value) for value in column.values]
    known = dict(zip(categories, range(len(categories)), strict=True))
    found = [known.get(value, np.nan) for value in values]
    if categories and np.nan in found:
        _check_type(values, categories, name)
        alike = by_spelling(tuple(categories))
        found = [
            alike.get(_spelling(value), np.nan) if position is np.nan else position
            for value, position in zip(values, found, strict=True)
        ]
    positions = np.array([*found, np.nan], np.float32)
    if ordered and column.ordered:
        _place_between(positions[:-1])
    return positions[column.codes]


def _check_type(values: list[Any], categories: Sequence[Any], name: Any) -> None:
    is_text = isinstance(categories[0], str)
    if all(isinstance(value, str) != is_text for value in values) and all(
        isinstance(level, str) == is_text for level in categories
    ):
        raise ValueError(
            f"Column {name!r} holds values such as {values[0]!r}, but its categories "
            f"in fit were such as {categories[0]!r}. Give it the dtype it had in fit."
        )


def _spelling(value: Any) -> Any:
    """Return what is left of a level whoever types it, and in either float type."""
    if isinstance(value, bytes):
        return b" ".join(value.lower().split())
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    is_fraction = type(value) is float and abs(value) < 2**23
    return float(np.float32(value)) if is_fraction else value


@functools.lru_cache(maxsize=64)  # or it would be most of a one-row prediction
def by_spelling(categories: tuple[Any, ...]) -> dict[Any, float]:
    """Map a spelling to the one level that has it, or to NaN if several do."""
    positions: dict[Any, float] = {}
    for position, spelling in enumerate(map(_spelling, categories)):
        positions[spelling] = np.nan if spelling in positions else position
    return positions


def _place_between(positions: np.ndarray) -> None:
    """Put the new levels of an ordered dtype between their known neighbours."""
    known = np.flatnonzero(positions == positions)
    if 0 < len(known) < len(positions) and np.all(np.diff(positions[known]) > 0):
        positions[:] = np.interp(np.arange(len(positions)), known, positions[known])


def describe_unseen(
    column: Levels, positions: np.ndarray, expected: float, name: Any
) -> str:
    """Say so if far more rows than the `expected` share have an unknown level."""
    unknown = positions != positions
    if not np.count_nonzero(unknown):
        return ""
    codes = column.codes[unknown & (column.codes >= 0)]
    n_rows = len(positions)
    limit = n_rows * min(2 * expected + 0.05, (1 + expected) / 2)
    if len(codes) <= limit:
        return ""
    blanks = [k for k in np.unique(codes) if is_blank(column.values[k])]
    codes = codes[~np.isin(codes, blanks)]
    if len(codes) > limit and special.bdtrc(len(codes) - 1, n_rows, expected) < 1e-3:
        return (
            f"In column {name!r}, {len(codes) / n_rows:.0%} of the rows have levels "
            f"unseen in fit, such as {column.values[codes[0]]!r}, where up to "
            f"{expected:.1%} were to be expected."
        )
    return ""

"""How an estimator takes a column: as a number, or as text with these levels.

A graph has an input for each column and reading. `Reading.feed` fills it so that exact
matches, which are all that a graph can make of text, give what `predict` does.
"""

from collections.abc import Callable, Container
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._core.base import Ensemble
from ..._inputs.columns import Column, as_levels, as_numbers
from ..._inputs.estimators import nested_estimators
from ..._inputs.levels import plain
from ..._inputs.mixed import read_column
from ..._inputs.times import Times

GAP = "<missing>"
"""Stands for missing text, as a tensor of strings has no null."""
NONE = "<None>"
"""Stands for None, which scikit-learn's imputers and encoders tell from NaN."""


def unused(name: str, taken: Container[str]) -> str:
    """Lengthen a name until it is not taken."""
    while name in taken:
        name += "_"
    return name


def as_text(value: Any) -> str:
    """Write a level, a label or a name as text that UTF-8 can hold."""
    if value is None:
        return NONE
    if not isinstance(value, bytes):
        value = str(value).encode(errors="backslashreplace")
    return value.decode(errors="backslashreplace")


def is_exact(level: Any) -> bool:
    """Tell if a float64 can stand for a level."""
    return isinstance(level, float) or (isinstance(level, int) and abs(level) <= 2**53)


class Given(NamedTuple):
    """A column of the user's table."""

    column: Column
    name: Any
    cells: Callable[[], np.ndarray]
    """Returns it as the array that other libraries see."""


class Reading(NamedTuple):
    """One way to take a column."""

    is_text: bool = False
    levels: tuple[Any, ...] | None = None
    """Those of one of our models. None for quantities, and for text as it is."""
    is_ordered: bool = False

    @property
    def dtype(self) -> type:
        """The input's."""
        return object if self.is_text else float

    def keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a text for each level and their positions, and then a missing one's.

        A scale also has one for each gap, where `predict` puts levels that it gains.
        """
        texts = list(map(as_text, self.levels or ()))
        positions = np.arange(len(texts), dtype=float)
        if self.is_ordered:
            texts += [f"between {low} and {high}" for low, high in pairwise(texts)]
            positions = np.append(positions, positions[1:] - 0.5)
        distinct: dict[str, None] = {}
        for text in [*texts, GAP]:
            distinct[unused(text, distinct)] = None
        return np.array(list(distinct), object), np.append(positions, np.nan)

    def feed(self, reader: Any, k: int, given: Given) -> np.ndarray:
        """Return the input for what is the column `k` of an estimator."""
        if not hasattr(reader, "_times"):
            return self._feed_as_it_is(reader, given)
        column, name, _ = given
        values = read_column(reader, k, column, name).astype(float)
        if self.levels is None:
            return values
        n_levels, is_known = len(self.levels), values == values
        # Thresholds on a scale are multiples of a half, so this crosses none.
        values = np.where(is_known, np.ceil(2 * values) / 2, -1)
        places = values.astype(int) + n_levels * (values % 1 > 0)
        if self.is_text:
            return self.keys()[0][places]
        return np.array([*self.levels, np.nan], float)[places]

    def _feed_as_it_is(self, reader: Any, given: Given) -> np.ndarray:
        column, name, cells = given
        if self.is_text:
            found = as_levels(column, name)
            texts = [as_text(plain(value)) for value in found.values]
            values = np.array([*texts, GAP], object)[found.codes]
            values[[cell is None for cell in cells()]] = NONE
            return values
        if isinstance(column, Times) and _counts_ticks(reader):
            return cells().astype(float)
        values = as_numbers(column, name).astype(float)
        if isinstance(reader, Ensemble) and not np.isfinite(values).all():
            raise ValueError(
                f"Column {name!r} has NaN or infinity, which a "
                f"{type(reader).__name__} does not take."
            )
        return values


def reading_of(reader: Any, k: int) -> Reading:
    """Return how an estimator, ours or not, takes its column `k`."""
    if not isinstance(reader, Ensemble):
        return Reading(is_text=_takes_text(reader, k))
    if not hasattr(reader, "categories_") or (levels := reader.categories_[k]) is None:
        return Reading()
    is_ordered = k in reader._ordered
    is_text = is_ordered or not (levels and all(map(is_exact, levels)))
    return Reading(is_text, tuple(levels), is_ordered)


def _takes_text(step: Any, k: int) -> bool:
    """Tell by what an encoder, an imputer or a vectorizer has learned."""
    if hasattr(step, "categories_"):
        levels = [plain(v) for v in step.categories_[k] if v is not None]
        return not all(map(is_exact, levels))
    if hasattr(step, "statistics_"):
        return isinstance(step.statistics_[k], str | None)
    return hasattr(step, "vocabulary_")


def _counts_ticks(reader: Any) -> bool:
    """Tell if an estimator takes a time in its dtype's unit, as NumPy does."""
    has_ours = any(isinstance(part, Ensemble) for part in nested_estimators(reader))
    return not (has_ours or hasattr(reader, "categories_"))

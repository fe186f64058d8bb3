"""The columns that a part of a model gets, as tensors."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..._inputs.levels import by_spelling
from .graph import Graph, Tensor, count_below
from .readings import Reading, reading_of

_LARGEST_FRACTION = 2**23


class Source(NamedTuple):
    """A column of a matrix in the graph."""

    matrix: Tensor
    dtype: np.dtype
    width: int
    position: int

    def tensor(self) -> Tensor:
        """Return this column alone."""
        return self.matrix.columns([self.position]) if self.width > 1 else self.matrix


Table = list[Callable[[Reading], Source]]
"""A user's column has an input for each way in which it is read."""


def as_table(matrix: Tensor, width: int, dtype: Any = float) -> Table:
    """Return the columns of a matrix."""

    def column(position: int) -> Callable[[Reading], Source]:
        return lambda reading: Source(matrix, np.dtype(dtype), width, position)

    return list(map(column, range(width)))


def numbers(graph: Graph, table: Table, chosen: Sequence[int] | None = None) -> Tensor:
    """Return columns as one float64 matrix."""
    chosen = range(len(table)) if chosen is None else chosen
    sources = [_numeric(table[k](Reading()), k) for k in chosen]
    parts = []
    for (matrix, dtype, width), run in groupby(sources, lambda source: source[:3]):
        if (positions := [source.position for source in run]) != list(range(width)):
            matrix = matrix.columns(positions)
        parts.append(matrix if dtype == np.float64 else matrix.astype(float))
    return graph.join(parts)


def _numeric(source: Source, k: int) -> Source:
    if source.dtype == object:
        raise TypeError(f"Column {k} must come as numbers, and comes as text.")
    return source


def texts(source: Source, k: int) -> Tensor:
    """Return a column as text. Whole numbers are written out."""
    if source.dtype.kind not in "Oiu":
        raise TypeError(f"Column {k} must come as text, and comes as {source.dtype}.")
    column = source.tensor()
    return column if source.dtype == object else column.astype(object)


def exact_positions(x: Tensor, levels: np.ndarray, otherwise: Any = np.nan) -> Tensor:
    """Return each number's position among ascending levels."""
    below = count_below(x, levels)
    is_level = x.apply("Equal", below.pick(np.append(levels, np.nan)))
    return is_level.where(below.astype(float), otherwise)


def _level_positions(x: Tensor, levels: tuple[Any, ...]) -> Tensor:
    """Match numbers to levels: exactly, or else as float32 if just one then fits."""
    alike = {
        value: position
        for value, position in by_spelling(levels).items()
        if abs(value) < _LARGEST_FRACTION and position >= 0
    }
    keys, positions = np.array(list(alike), float), list(alike.values())
    found = x.astype(np.float32).look_up(keys, positions) if alike else np.nan
    if isinstance(found, Tensor) and len(alike) == len(levels):
        return found
    return exact_positions(x, np.array(levels, float), found)


def read(graph: Graph, model: Any, table: Table, k: int) -> Tensor:
    """Return a column as one of our models reads it: a level as its position."""
    reading = reading_of(model, k)
    if reading.levels is None:
        return numbers(graph, table, [k])
    source = table[k](reading)
    if not reading.levels and source.dtype != object:  # identifiers, of any type
        return source.tensor().astype(float) * np.nan
    if reading.is_text:
        return texts(source, k).look_up(*reading.keys())
    return _level_positions(_numeric(source, k).tensor().astype(float), reading.levels)


def read_features(
    graph: Graph, model: Any, table: Table, features: np.ndarray
) -> tuple[Tensor, np.ndarray]:
    """Return some of a model's features as a matrix, and each one's column there."""
    wanted = np.unique(features).tolist()
    plain = [k for k in wanted if model.categories_[k] is None]
    coded = [k for k in wanted if model.categories_[k] is not None]
    parts = [numbers(graph, table, plain)] if plain else []
    parts += [read(graph, model, table, k) for k in coded]
    columns = np.zeros(len(table), np.int64)
    columns[plain + coded] = range(len(wanted))
    return graph.join(parts), columns

"""scikit-learn's steps that take raw columns: imputers, scalers and encoders.

What they give must be exact, as trees compare it with thresholds. skl2onnx's converters
round ids to float32, and misplace rare levels.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder

from ..._inputs.levels import plain
from .graph import Graph, Tensor
from .readings import GAP, NONE, as_text, reading_of
from .tables import Table, as_table, exact_positions, numbers, texts


def _is_marked(text: Tensor, marker: Any) -> Tensor:
    """Tell which cells hold an imputer's `missing_values`."""
    keys = [GAP, NONE] if marker is None else [GAP]
    keys = [marker] if isinstance(marker, str) else keys
    return text.look_up(np.array(keys, object), np.ones(len(keys))) > 0.0


def imputer(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a `SimpleImputer`."""
    filled: Table = []
    flags, marker = [], step.missing_values
    for k, fill in enumerate(step.statistics_):
        if (reading := reading_of(step, k)).is_text:
            column, fill = texts(table[k](reading), k), np.array(as_text(fill), object)
            flags.append(_is_marked(column, marker))
        else:
            column, fill = numbers(graph, table, [k]), np.array(fill, float)
            is_number = isinstance(plain(marker), int | float) and marker == marker
            flags.append(
                column.apply("Equal", float(marker)) if is_number else column.isnan()
            )
        if fill == fill:  # a column that was empty is dropped
            filled += as_table(flags[-1].where(fill, column), 1, fill.dtype)
    for k in step.indicator_.features_ if step.add_indicator else ():
        filled += as_table(flags[k], 1, bool)
    return filled


def scaler(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a standard, robust, min-max or max-abs scaler."""
    values = numbers(graph, table)
    if isinstance(step, MinMaxScaler):
        values = values * step.scale_.astype(float) + step.min_.astype(float)
    else:
        has_mean = getattr(step, "with_mean", False)
        center = step.mean_ if has_mean else getattr(step, "center_", None)
        values = values if center is None else values - center.astype(float)
        values = values if step.scale_ is None else values / step.scale_.astype(float)
    if getattr(step, "clip", False):
        ends = map(float, getattr(step, "feature_range", (-1, 1)))
        values = values.isnan().where(values, values.clip(*ends))
    return as_table(values, len(table))


def binarizer(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a `Binarizer`. skl2onnx's gives 1 on the threshold too."""
    return as_table(numbers(graph, table) > float(step.threshold), len(table), bool)


def encoder(graph: Graph, step: Any, table: Table) -> Table:
    """Convert a `OneHotEncoder`, an `OrdinalEncoder` or a `TargetEncoder`."""
    encoded: Table = []
    for k in range(len(table)):
        codes, known = _codes(graph, step, table, k), _encode_levels(step, k)
        if not isinstance(step, OneHotEncoder):
            is_ordinal = isinstance(step, OrdinalEncoder)
            unknown = np.array(step.unknown_value if is_ordinal else step.target_mean_)
            width = unknown.size
            own = np.asarray(known)[:, len(encoded) : len(encoded) + width]
            values = codes.reshape(-1).pick(np.vstack([own, unknown.astype(float)]))
            encoded += as_table(values, width)
        elif width := _count_flags(step, k):
            own = sparse.csr_array(known)[:, len(encoded) : len(encoded) + width]
            ones = np.append(own @ np.arange(1.0, width + 1), _unknown_flag(step, k))
            flags = codes.pick(ones).apply("Equal", np.arange(1.0, width + 1))
            encoded += as_table(flags, width, bool)
    return encoded


def _codes(graph: Graph, step: Any, table: Table, k: int) -> Tensor:
    """Return each row's position in the step's levels; past them if unknown."""
    levels = list(step.categories_[k])
    n_present = sum(level is not None and level == level for level in levels)
    present = list(map(plain, levels[:n_present]))  # missing ones come last
    unknown = float(len(levels))
    # Of None and NaN, NaN comes last, and stands for a missing value if both are there.
    gap = unknown - (n_present < len(levels))
    if (reading := reading_of(step, k)).is_text:
        has_none = any(level is None for level in levels)
        named = map(as_text, [*present, *[None] * has_none])
        places = {GAP: gap} | {text: place for place, text in enumerate(named)}
        keys = np.array(list(places), object)
        found = texts(table[k](reading), k).look_up(keys, list(places.values()))
    else:
        column, order = numbers(graph, table, [k]), np.argsort(present)
        ranks = exact_positions(column, np.array(present, float)[order], -1.0)
        found = ranks.astype(np.int64).pick(np.append(order, np.nan))
        found = column.isnan().where(gap, found)
    return found.isnan().where(unknown, found).astype(np.int64)


def _encode_levels(step: Any, k: int) -> Any:
    """Transform a row for each level of one column."""
    rows = np.empty((len(step.categories_[k]), step.n_features_in_), object)
    rows[:] = [levels[0] for levels in step.categories_]
    rows[:, k] = list(step.categories_[k])
    with warnings.catch_warnings(), config_context(transform_output="default"):
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        encoded = step.transform(rows)
    return encoded if sparse.issparse(encoded) else np.asarray(encoded, float)


def _count_rare(step: Any, k: int) -> int:
    rare = getattr(step, "infrequent_categories_", None)
    return 0 if rare is None or rare[k] is None else len(rare[k])


def _count_flags(step: Any, k: int) -> int:
    drops_one = step.drop_idx_ is not None and step.drop_idx_[k] is not None
    return len(step.categories_[k]) - max(_count_rare(step, k) - 1, 0) - drops_one


def _unknown_flag(step: Any, k: int) -> int:
    """Return the flag of an unknown level, counted from 1, or 0 for none."""
    is_rare = step.handle_unknown in ("infrequent_if_exist", "warn")
    return _count_flags(step, k) if is_rare and _count_rare(step, k) else 0

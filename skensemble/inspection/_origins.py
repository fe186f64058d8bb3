"""Which of the user's columns each feature of a pipeline was made from.

An *origin* is a column's position in the user's table, or MIXED. A transformer's own
names for its outputs tell which inputs they come from.
"""

import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing  # in scikit-learn's API reference

from .._inputs.indexing import take_rows
from ._cells import column_names, count_columns

MIXED = -1
"""Made from several columns, or from who knows which."""

_MARK = re.compile("\ue000(\\d+)\ue001")  # characters that no level has


class Traced(NamedTuple):
    """A table on its way through a pipeline."""

    X: Any
    origins: np.ndarray
    names: Sequence[Any] | None = None
    """What its columns are called, if the table does not say and a step does."""

    def through(self, step: Any) -> "Traced":
        """Return what a fitted transformer makes of the table."""
        if isinstance(step, FrozenEstimator):
            return self.through(step.estimator)
        if isinstance(step, Pipeline):
            for _, inner in step.steps:
                self = self.through(inner)
            return self
        if not hasattr(step, "transform"):  # "passthrough", None or a sampler
            return self
        X = step.transform(self.X)
        head = self._replace(X=take_rows(self.X, slice(1)))
        origins = _origins(step, head, X)
        names = _names_out(step, self.names) if column_names(X) is None else None
        return Traced(X, origins, names)


def _origins(step: Any, before: Traced, after: Any) -> np.ndarray:
    width, distinct = count_columns(after), np.unique(before.origins)
    if len(distinct) == 1:
        return distinct.repeat(width)
    if isinstance(step, ColumnTransformer | FeatureUnion):
        parts = [part.through(inner).origins for inner, part in _parts(step, before)]
        return np.concatenate([np.zeros(0, int), *parts])
    if isinstance(step, FunctionTransformer) and (
        step.func is None or isinstance(step.func, np.ufunc)
    ):
        return before.origins
    origins = np.append(before.origins, MIXED)
    marks = [f"\ue000{j}\ue001" for j in range(len(before.origins))]
    if (names := _names_out(step, marks)) is not None and len(names) == width:
        found = ({origins[int(j)] for j in _MARK.findall(str(n))} for n in names)
        return np.array([own.pop() if len(own) == 1 else MIXED for own in found], int)
    # A column of a frame that keeps its name is still that column.
    positions = {name: j for j, name in enumerate(column_names(before.X) or ())}
    return origins[
        [positions.get(n, MIXED) for n in column_names(after) or [None] * width]
    ]


def _parts(step: Any, table: Traced) -> list[tuple[Any, Traced]]:
    """Return the transformers side by side in a step, each with what it sees."""
    if isinstance(step, FeatureUnion):
        return [(inner, table) for _, inner in step.transformer_list if inner != "drop"]
    # The step finds a frame's columns by name, in any order.
    positions = {name: j for j, name in enumerate(column_names(table.X) or ())}
    fitted, parts = getattr(step, "feature_names_in_", None), []
    for name, inner, columns in step.transformers_:
        if step.output_indices_[name].start == step.output_indices_[name].stop:
            continue
        is_named = isinstance(columns, str) or (
            np.ndim(columns) and isinstance(next(iter(columns)), str)
        )
        if (
            not is_named
            and fitted is not None
            and positions
            and not isinstance(columns, slice)
        ):
            columns = np.asarray(fitted[columns]).tolist()
        X = _safe_indexing(table.X, columns, axis=1)
        if positions:
            taken = [positions[n] for n in column_names(X) or [columns]]
        else:
            taken = np.atleast_1d(np.arange(len(table.origins))[columns]).tolist()
        parts.append((inner, Traced(X, table.origins[taken])))
    return parts


def _names_out(step: Any, names: Sequence[Any] | None) -> Sequence[Any] | None:
    """Return what a step would call its outputs, if its inputs had these names."""
    if names is not None:
        step = copy.copy(step)
        vars(step).pop("feature_names_in_", None)
    try:
        return step.get_feature_names_out(names)
    except (AttributeError, LookupError, TypeError, ValueError):  # it need not know
        return None

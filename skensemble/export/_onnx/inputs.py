"""A graph's inputs: which there are, and their values for a table."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..._core.meta import MetaEnsemble
from ..._inputs.mixed import read_columns
from ..._inputs.names import fitted_names
from ..._tree.base import TreeEnsemble
from .parts import at_end, branches, changes_nothing, steps_of, unwrapped
from .readings import GAP, Given, Reading, as_text, reading_of, unused

MATRIX = "X"
OUTPUTS = LABEL, PROBABILITIES, QUANTILES, PREDICTION = (
    "label",
    "probabilities",
    "quantiles",
    "prediction",
)

Origins = Sequence[int | None]
"""For each column that a part gets, its position in the user's table, if it has one."""


class Reader(NamedTuple):
    """An estimator that needs a column, and the column's position in its table."""

    estimator: Any
    position: int


class Inputs:
    """The inputs of a model's graph.

    `readers` and `names` go by a column's position and a `Reading` of it. A reader is
    None if the model has dropped the column.
    """

    def __init__(self, model: Any) -> None:
        self.first = at_end(model, 0)
        check_is_fitted(at_end(model, -1))
        if not hasattr(self.first, "n_features_in_"):
            raise TypeError(
                f"A {type(self.first).__name__} does not say what columns it takes. "
                "Convert this model with skl2onnx.to_onnx, which is told them."
            )
        self.n_columns = self.first.n_features_in_
        self.readers: dict[tuple[int, Reading], Reader | None] = {}
        self._trace(model, range(self.n_columns))
        columns = [j for j, reading in self.readers if not reading.is_text]
        self.is_matrix = len(set(columns)) == len(self.readers) and not hasattr(
            self.first, "feature_names_in_"
        )
        self.names = {} if self.is_matrix else self._name_inputs()

    def _trace(self, model: Any, columns: Origins) -> Origins:
        """Note who reads these columns. Return those of the part's output, or none."""
        model = unwrapped(model)
        if changes_nothing(model) or not columns:
            return columns
        if isinstance(model, list):  # a stack's, with a model or a flag for each label
            for one in model:
                self._trace(None if isinstance(one, int) else one, columns)
            return []
        if isinstance(model, Pipeline):
            for _, step in steps_of(model):
                columns = self._trace(step, columns)
            return columns
        if isinstance(model, ColumnTransformer):
            return self._trace_branches(model, columns)
        if isinstance(model, MetaEnsemble):
            return self._trace_members(model, columns)
        needed = _needed(model, len(columns))
        for k, j in enumerate(columns):
            if j is not None and not self.readers.get(key := (j, reading_of(model, k))):
                self.readers[key] = Reader(model, k) if needed[k] else None
        return []

    def _trace_branches(self, model: ColumnTransformer, columns: Origins) -> Origins:
        outputs: list[int | None] = []
        for name, step, chosen in branches(model):
            outputs += self._trace(step, [columns[k] for k in chosen])
            outputs += [None] * (model.output_indices_[name].stop - len(outputs))
        return outputs

    def _trace_members(self, model: Any, columns: Origins) -> Origins:
        for member in model.estimators_:
            self._trace(member, columns)
        if not getattr(model, "passthrough", False):
            return []
        n_added = len(model.get_feature_names_out()) - len(columns)
        columns = [*[None] * n_added, *columns]
        self._trace(model.final_estimator_, columns)
        return columns

    def _name_inputs(self) -> dict[tuple[int, Reading], str]:
        given = fitted_names(self.first)
        wanted = [as_text(n) if isinstance(n, str) else f"x{n}" for n in given]
        names, taken, others = {}, {"", *OUTPUTS}, set(wanted)
        for j, reading in sorted(self.readers, key=lambda key: key[0]):
            if (name := wanted[j]) in taken:
                name = unused(name, taken | others)
            names[j, reading] = name
            taken.add(name)
        return names

    def feed(self, X: Any) -> dict[str, np.ndarray]:
        """Check a table as the model does, and return each input's values."""
        X = self._in_order(X)
        table, names = read_columns(self.first, X, reset=False)
        table = table.toarray() if sparse.issparse(table) else table
        n_rows, columns = table.shape[0], table if isinstance(table, list) else table.T

        def values(j: int, reading: Reading) -> np.ndarray:
            if reader := self.readers[j, reading]:
                given = Given(columns[j], names[j], partial(_cells, X, j))
                return reading.feed(*reader, given)
            return np.full(n_rows, GAP if reading.is_text else np.nan, reading.dtype)

        if not self.is_matrix:
            return {name: values(*key)[:, None] for key, name in self.names.items()}
        matrix = np.full((n_rows, self.n_columns), np.nan)
        for j, reading in self.readers:
            matrix[:, j] = values(j, reading)
        return {MATRIX: matrix}

    def _in_order(self, X: Any) -> Any:
        """Pick columns by name where the model does. Dropped ones may be absent."""
        names = list(getattr(self.first, "feature_names_in_", ()))
        is_frame = nw.dependencies.is_into_dataframe(X)
        if not (names and is_frame and isinstance(self.first, ColumnTransformer)):
            return X
        frame = nw.from_native(X, eager_only=True)
        absent = set(names) - set(frame.columns)
        if absent & {names[j] for j, _ in self.readers}:
            return X  # for the usual error
        blanks = (nw.lit(np.nan).alias(name) for name in absent)
        return frame.with_columns(*blanks).select(names).to_native()


def _cells(X: Any, j: int) -> np.ndarray:
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[:, j].to_numpy()
    return (X if isinstance(X, np.ndarray) else np.array(X, object))[:, j]


def _needed(model: Any, n_columns: int) -> Sequence[Any]:
    """Flag the columns that an estimator reads. It lets the others hold anything."""
    if isinstance(model, TreeEnsemble):
        return np.bincount(model._bins[0], minlength=n_columns).tolist()
    return getattr(model, "_recipes", None) or [True] * n_columns

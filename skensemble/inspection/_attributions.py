"""The result of `shap_values`."""

import datetime
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._inputs.columns import NUMBER, as_numbers, is_missing, is_quantity, read_array
from ..metrics._plotting import plain
from ..metrics._tables import one_line
from ._cells import read_cells


class CellSource(NamedTuple):
    """Some columns of a table."""

    X: Any
    columns: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Attributions:
    """How much each column adds to each row's prediction.

    ``values.sum(axis=1) + base_values`` is the model's `output` for each row.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features[, n_outputs])
        The SHAP values. The last axis is there for three or more classes, and for
        several targets or labels. Of two classes, the second is explained.
    base_values : ndarray of shape (n_samples[, n_outputs])
        The mean output over the training rows, once for each row.
    feature_names : list of str
        The columns' names.
    output : {"prediction", "log of the prediction", "probability", "log-odds"}
        What the values add up to.
    output_names : list or None
        The classes along the last axis, or the numbers of the targets.
    sources : list of (table, ndarray)
        The tables and the positions of the columns, whose cells the plots show. They
        are not copies.
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]
    output: str
    output_names: list[Any] | None
    sources: list[CellSource]

    def __repr__(self) -> str:
        return f"<Attributions to the {self.output}, of shape {self.values.shape}>"

    def _cells(self, rows: slice) -> np.ndarray:
        """Return what the explained columns hold in some rows."""
        parts = [read_cells(X, rows, columns) for X, columns in self.sources]
        if not all(part.dtype.kind in "biuf" for part in parts):
            parts = [part.astype(object) for part in parts]
        return np.hstack([np.empty((len(self.values[rows]), 0), bool), *parts])

    def to_explanation(self) -> Any:
        """Return these values as a ``shap.Explanation``, for shap's plots.

        Returns
        -------
        Explanation
            Its `data` has numbers as they are, dates as seconds and levels as text.
            Its `display_data` has dates and levels as they are to be shown.
        """
        import shap

        cells, shown = self._cells(slice(None)), None
        data = np.array([*map(_as_data, cells.T)]).reshape(cells.shape[::-1]).T
        if cells.dtype.kind not in "biuf":
            shown = np.array([*map(_as_shown, cells.flat)], object).reshape(cells.shape)
        outputs = self.output_names
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            shown,
            # Two dollar signs would make a formula. Other names can stay as keys.
            feature_names=[
                plain(n) if n.count("$") > 1 else n for n in self.feature_names
            ],
            output_names=outputs and list(map(str, outputs)),
        )


def _as_data(cells: np.ndarray) -> np.ndarray:
    """Return a column as numbers, which shap can colour by, unless it holds levels."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    if cells.dtype.kind in "mM" or all(is_quantity(c) or is_missing(c) for c in cells):
        return as_numbers(read_array(cells, ""), "").astype(np.float64)
    return np.array(["missing" if is_missing(c) else str(c) for c in cells], object)


def _as_shown(cell: Any) -> Any:
    is_number = isinstance(cell, NUMBER) and not isinstance(cell, bool | np.bool_)
    return float(cell) if is_number and cell == cell else plain(write_cell(cell))


def write_cell(cell: Any) -> str:
    """Write a cell for a label."""
    if is_missing(cell):
        return "missing"
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral):
        return f"{cell:.0f}" if 1e3 <= abs(float(cell)) < 1e15 else f"{cell:.4g}"
    return one_line(cell)

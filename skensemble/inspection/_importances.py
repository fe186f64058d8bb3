"""The result of `feature_importance`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.names import find_column
from ..metrics._interval import Interval, number_writer, percent
from ..metrics._tables import Entry, as_text, one_line

_MOST_LINES = 30


@dataclass(frozen=True, repr=False)
class Importances:
    """Each column's permutation importance. It prints as a table, the largest first.

    ``importances["age"]`` or ``importances[0]`` is one column's `Interval`. A format
    sets the digits, as in ``f"{importances:.3f}"``.

    Attributes
    ----------
    feature_names : list of str
        The columns' names.
    intervals : tuple of Interval
        How far the score drops when each column is shuffled, in the order of the table.
    scoring : str
        The name of the score.
    score : float
        The score with nothing shuffled.
    """

    feature_names: list[str]
    intervals: tuple[Interval, ...]
    scoring: str
    score: float

    @property
    def order(self) -> list[int]:
        """The columns' positions, from the most important to the least."""
        means = np.array([interval.mean for interval in self.intervals])
        return np.argsort(-means, kind="stable").tolist()

    @property
    def important(self) -> list[str]:
        """The names of the columns whose whole interval is above 0, in that order."""
        return [self.feature_names[j] for j in self.order if self.intervals[j].low > 0]

    def __len__(self) -> int:
        return len(self.intervals)

    def __iter__(self) -> Iterator[Interval]:
        return iter(self.intervals)

    def __getitem__(self, column: str | int) -> Interval:
        return self.intervals[find_column(column, self.feature_names, "The index")]

    def to_frame(self) -> Any:
        """Return a pandas frame with one row for each column, in their own order.

        Returns
        -------
        DataFrame
            By name, each column's "mean", "low", "high" and "standard_error".
        """
        import pandas as pd

        fields = "mean", "low", "high", "standard_error"
        return pd.DataFrame(
            {name: [getattr(each, name) for each in self.intervals] for name in fields},
            index=pd.Index(self.feature_names, name="feature"),
        )

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        shown = self.order[:_MOST_LINES]
        first = self.intervals[shown[0]]
        if np.isnan(first.mean):
            return first.covers
        margins = [self.intervals[j].margin for j in shown]
        margin = max(float(np.median(margins)), first.margin / 100)
        write = number_writer(spec, [first.mean], margin)
        rows = [["feature", "importance", "low", "high", ""]]
        for j in shown:
            each = self.intervals[j]
            numbers = map(write, (each.mean, each.low, each.high))
            rows.append(
                [one_line(self.feature_names[j]), *numbers, "*" * (each.low > 0)]
            )
        lines = [as_text([list(map(Entry, row)) for row in rows])]
        if n_more := len(self) - len(shown):
            lines.append(f"... and {n_more:,} more; to_frame() has them all")
        level = percent(first.confidence)
        return "\n".join([*lines, f"{level} CI {first.covers}. * is above 0."])

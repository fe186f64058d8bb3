"""Predictions on a table with one column shuffled, for any model.

A row's *donor* is the row whose value it gets in that column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ..metrics._model import Model
from ..metrics._versions import Blends, Whole
from ._cells import with_shuffled_column


def draw_donors(seed: int, n_rows: int) -> np.ndarray:
    """Return a random permutation in which no row keeps its own value."""
    ring, donors = (
        np.random.default_rng(seed).permutation(n_rows),
        np.empty(n_rows, int),
    )
    donors[ring] = np.roll(ring, 1)
    return donors


class _SeveralTargets(Whole):
    """A model of several targets or labels, as it is."""

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Call a method. A list of each label's probabilities becomes a column each."""
        values = getattr(self.model.outer, method)(X)
        if isinstance(values, list):
            values = np.column_stack([both[:, -1] for both in values])
        return np.asarray(values)[None]


class TableShuffler:
    """Hands a model shuffled copies of the user's table."""

    def __init__(
        self, model: Model, X: Any, donors: np.ndarray, several_targets: bool
    ) -> None:
        self.unshuffled, self.donors = X, donors
        self.whole = (_SeveralTargets if several_targets else Whole)(model)
        # A blend of several targets is a mean, and labels have none.
        has_labels = several_targets and is_classifier(model.final)
        self.blends = self.whole if model.n_seeds < 2 or has_labels else Blends(model)

    def shuffle(self, column: int) -> Iterator[Any]:
        """Yield the table after each shuffle of a column."""
        for donors in self.donors:
            yield with_shuffled_column(self.unshuffled, column, donors)

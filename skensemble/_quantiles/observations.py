"""The rows that count as observations, and the folds that they are dealt into."""

from typing import NamedTuple, Self

import numpy as np

from .._inputs.mixed import EncodedTable
from .._inputs.rows import DistinctRows
from .._inputs.weights import cap_heavy_rows, check_weights
from .._tree.training import count_pieces, weight_in_rows

MAX_REFERENCES = 50_000
"""The most residuals that the spread is learned from."""
MIN_FOLDS = 5

_HEAVIEST = 0.05  # of the other rows' weight; one row must not set the quantiles


class Observations(NamedTuple):
    """Rows in a random order that depends on their content alone."""

    table: EncodedTable
    target: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(
            self.table.take(rows), self.target[rows], self.weight[rows], groups
        )


def observe(
    table: EncodedTable,
    target: np.ndarray,
    weight: np.ndarray | None,
    groups: np.ndarray | None,
) -> Observations:
    """Merge copies of a row, but keep apart the repeats that chance explains."""
    rows = DistinctRows(table.X, target, weight, groups)
    most = max(MAX_REFERENCES // len(rows.starts), MIN_FOLDS)
    pieces = np.minimum(count_pieces(rows, weight_in_rows(rows)), most)
    chosen = rows.first.repeat(pieces)
    weight = check_weights((rows.weight / pieces).repeat(pieces), len(chosen))
    return Observations(
        table.take(chosen),
        target[chosen],
        np.ones(len(chosen)) if weight is None else cap_heavy_rows(weight, _HEAVIEST),
        None if groups is None else groups[chosen],
    )


def deal_folds(rows: Observations, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Groups stay whole; else each fold spans the target."""
    rng, n_rows = np.random.default_rng(seed), len(rows.target)
    if rows.groups is not None:
        groups = np.unique_inverse(rows.groups)[1]
        if groups.max() == 0:
            raise ValueError(
                "groups leaves one group only to calibrate on. Pass more groups, or "
                "X_val."
            )
        return rng.permutation(groups.max() + 1)[groups] % n_folds
    if n_rows == 1:
        raise ValueError("Quantiles cannot be calibrated on 1 sample. Pass more rows.")
    n_whole, n_left = divmod(n_rows, n_folds)
    hands = rng.permuted(np.tile(np.arange(n_folds), (n_whole, 1)), axis=1)
    folds = np.empty(n_rows, np.intp)
    folds[np.argsort(rows.target, kind="stable")] = np.append(
        hands, rng.permutation(n_left)
    )
    return folds

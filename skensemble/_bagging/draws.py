"""The rows that each tree gets, and what they weigh in it."""

import zlib
from typing import NamedTuple

import numpy as np

from .._inputs.rows import COMMON, DistinctRows
from .._tree.training import TrainingSet, weight_in_rows
from .kernels.bootstrap import draw_counts

# A heavier row is drawn no more often than these many typical ones, and each of its
# draws weighs more. So it leaves draws for the others, and is out of bag at times.
# A common case may take up to a third of all draws.
_ONE_OBSERVATION = 2.5
_NEGLIGIBLE = 0.05  # of all draws


class Sampling(NamedTuple):
    """How each tree's rows are drawn."""

    bootstrap: bool
    size: int | float
    """A number of draws, or a share of the usual number."""


class Draws:
    """Draws rows, or whole groups. Arrays by row follow `rows.order`."""

    def __init__(
        self,
        training: TrainingSet,
        rows: DistinctRows,
        sampling: Sampling,
        groups: np.ndarray | None,
    ) -> None:
        self.rows, self.bootstrap, order = rows, sampling.bootstrap, rows.order
        self.groups = None if groups is None else np.unique_inverse(groups[order])[1]
        self.cumulative, self.guide = np.empty(0), np.empty(0, np.int64)
        self.weight: np.ndarray | None = None
        self.kept: np.ndarray | float = 1.0
        """The share of a row's usual chance that class weights leave to it."""
        if self.bootstrap and training.class_factors is not None:
            self.kept = training.favour(rows.n_draws).clip(max=1)[
                training.target[order]
            ]
        if self.bootstrap and groups is None:
            self.n_units, n_rows = len(order), rows.n_draws
            usual = n_rows * self._set_chances(training)
        else:
            self.weight = np.repeat(weight_in_rows(rows) / rows.copies, rows.copies)
            self.weight /= self.kept
            n_rows = len(rows.starts)
            self.n_units = usual = (
                n_rows if self.groups is None else self.groups.max() + 1
            )
        size = sampling.size
        share = size * (usual if isinstance(size, float) else 1)
        if groups is not None and not isinstance(size, float):
            share *= usual / n_rows
        self.n_draws = max(round(share), 1)
        parts = (rows.hashes, rows.weight, rows.starts, np.array(sampling))
        self.fingerprint = hash(tuple(zlib.crc32(part.data) for part in parts))
        """Equal fingerprints mean that a seed draws the same rows."""
        self.fingerprint ^= zlib.crc32(self.cumulative.data) ^ (len(order) - n_rows)
        if self.groups is not None:
            self.fingerprint ^= zlib.crc32(self.groups.data)

    def _set_chances(self, training: TrainingSet) -> float:
        """Set the rows' chances and weights. Return the share of draws that is kept."""
        rows, weight = self.rows, np.ones(len(self.rows.order))
        if training.weight is not None:
            weight = training.weight[rows.order]
            weight = np.maximum(weight, 1e-100 * weight.max())  # or chances underflow
        chances = weight / training.factors_of(rows.order)
        totals = np.add.reduceat(chances, rows.starts)
        is_one_draw_each = rows.n_draws == len(totals)
        typical = np.median(totals if is_one_draw_each else chances)
        excess = np.maximum(totals - _ONE_OBSERVATION * typical, 0).sum()
        if excess > _NEGLIGIBLE * totals.sum():
            common = COMMON * (1 if is_one_draw_each else rows.copies)
            common = np.maximum(common, np.minimum(totals / typical, common).sum() / 2)
            limits = typical * np.where(rows.by_chance, common, _ONE_OBSERVATION)
            chances = chances * np.minimum(limits / totals, 1).repeat(rows.copies)
        share = np.average(self.kept * np.ones(len(chances)), weights=chances)
        chances = chances * self.kept
        if np.ptp(ratios := weight / chances) > 1e-9 * ratios.max():
            self.weight = np.minimum(ratios / ratios.min(), 1e12)
        if np.ptp(chances):
            self.cumulative = np.cumsum(chances)
            marks = np.linspace(0, self.cumulative[-1], len(chances), endpoint=False)
            self.guide = np.maximum(np.searchsorted(self.cumulative, marks) - 1, 0)
        return float(share)

    @property
    def leaves_rows_out(self) -> bool:
        """Whether a tree may miss a row."""
        return self.bootstrap or self.n_draws < self.n_units

    def _counts(self, seed: int) -> np.ndarray:
        """Return how often a tree draws each row, or its group."""
        counts = np.ones(self.n_units)
        if self.bootstrap:
            draw_counts(
                np.uint64(seed), self.n_draws, self.cumulative, self.guide, counts
            )
        elif (n_out := self.n_units - self.n_draws) > 0:
            counts[np.random.default_rng(seed).permutation(self.n_units)[:n_out]] = 0
        if self.groups is not None:
            return counts[self.groups]
        return counts if self.bootstrap else counts.repeat(self.rows.copies)

    def weights(self, seed: int) -> np.ndarray:
        """Return each row's weight in a tree."""
        counts = self._counts(seed)
        if self.groups is not None and np.ndim(self.kept):
            luck = np.random.default_rng(seed).random(len(counts)) / self.kept
            counts *= luck <= max(luck[counts > 0].min(), 1)  # one row must stay
        return counts if self.weight is None else counts * self.weight

    def left_out(self, seed: int) -> np.ndarray:
        """Tell for each row whether a tree has seen neither it nor a copy of it."""
        rows, is_out = self.rows, self._counts(seed) == 0
        if len(rows.order) > len(rows.starts):
            all_out = np.logical_and.reduceat(is_out, rows.starts)
            is_out &= (all_out | rows.by_chance).repeat(rows.copies)
        return is_out

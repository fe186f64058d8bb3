"""The rows that each tree gets, and what they weigh in it."""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from .._inputs.rows import COMMON, DistinctRows
from .._tree.training import LEAST_WEIGHT, TrainingSet, weight_in_rows
from .class_weights import balancing
from .kernels.bootstrap import draw_counts

# A heavier row is drawn no more often than these many typical ones, and each of its
# draws weighs more. So it leaves draws for the others, and is out of bag at times.
# A common case may take up to a third of all draws.
_ONE_OBSERVATION = 2.5
_NEGLIGIBLE = 0.05  # of all draws
MAX_DRAWS = 2**29


class Sampling(NamedTuple):
    """How each tree's rows are drawn."""

    bootstrap: bool
    size: int | float
    """A number of draws, or a factor on the usual number."""


class Urn(NamedTuple):
    """All that it takes to draw a tree's rows again. Arrays by row follow `order`."""

    order: np.ndarray
    units: np.ndarray | None
    """For each row, what is drawn to get it: its group, or its distinct row."""
    n_units: int
    n_draws: int
    bootstrap: bool
    kept: np.ndarray | None
    """The chance that a row of a drawn group stays."""
    cumulative: np.ndarray
    guide: np.ndarray
    """As `draw_counts` takes them."""

    def saved(self) -> tuple[Any, ...]:
        """Return a plain tuple, as small as can be."""
        order, units = (
            a if a is None else a.astype(np.min_scalar_type(a.max())) for a in self[:2]
        )
        return order, units, *self[2:-1]

    @classmethod
    def restored(cls, saved: tuple[Any, ...]) -> Self:
        """Undo `saved`."""
        cumulative = np.array(saved[-1], np.float64)
        urn = cls._make([*saved[:-1], cumulative, _guide_to(cumulative)])
        if urn.n_units < 1 or len(cumulative) not in (0, urn.n_units):
            raise ValueError("This saved forest is damaged: its draws do not agree.")
        return urn

    def counts(self, seed: int) -> np.ndarray:
        """Return how often a tree draws each row, or its group."""
        counts = np.ones(self.n_units)
        if self.bootstrap:
            draw_counts(
                np.uint64(seed), self.n_draws, self.cumulative, self.guide, counts
            )
        elif (n_out := self.n_units - self.n_draws) > 0:
            counts[np.random.default_rng(seed).permutation(self.n_units)[:n_out]] = 0
        return counts if self.units is None else counts[self.units]

    def kept_counts(self, seed: int) -> np.ndarray:
        """Return how often each row is in a tree."""
        counts = self.counts(seed)
        if self.kept is not None:
            luck = np.random.default_rng(seed).random(len(counts)) / self.kept
            counts *= luck <= max(luck[counts > 0].min(), 1)  # one row must stay
        return counts

    def sample(self, seed: int) -> np.ndarray:
        """Return the table's rows in a tree, rising, once for each draw."""
        counts = self.kept_counts(seed).astype(np.intp)
        return np.sort(self.order.astype(np.int32).repeat(counts))


def _guide_to(cumulative: np.ndarray) -> np.ndarray:
    marks = np.linspace(0, cumulative[-1:].sum(), len(cumulative), endpoint=False)
    return np.maximum(np.searchsorted(cumulative, marks) - 1, 0)


class Draws:
    """Draws rows, or whole groups. Arrays by row follow `rows.order`.

    `factors`, by row of the table, weigh the rows once they are drawn. If `balances`,
    so do factors that give the classes in each tree equal totals.
    """

    def __init__(
        self,
        training: TrainingSet,
        rows: DistinctRows,
        sampling: Sampling,
        groups: np.ndarray | None,
        factors: np.ndarray | None = None,
        balances: bool = False,
    ) -> None:
        self.rows, self.bootstrap, order = rows, sampling.bootstrap, rows.order
        self.groups = None if groups is None else np.unique_inverse(groups[order])[1]
        self.cumulative = np.empty(0)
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
        if self.n_draws > MAX_DRAWS:
            raise ValueError(
                f"max_samples={size} asks for {self.n_draws:,} draws, and the limit is "
                f"{MAX_DRAWS:,}."
            )
        self.urn = self._fill_urn()
        self.factors = None if factors is None else factors[order]
        self.codes = training.target[order] if balances else None
        parts = (rows.hashes, rows.weight, rows.starts, np.array(sampling))
        self.fingerprint = hash(tuple(zlib.crc32(part.data) for part in parts))
        """Equal fingerprints mean that a seed draws the same rows."""
        self.fingerprint ^= zlib.crc32(self.cumulative.data) ^ (len(order) - n_rows)
        if self.groups is not None:
            self.fingerprint ^= zlib.crc32(self.groups.data)

    def _fill_urn(self) -> Urn:
        units, is_thinned = self.groups, self.groups is not None and np.ndim(self.kept)
        if units is None and not self.bootstrap:
            units = np.arange(self.n_units).repeat(self.rows.copies)
        kept = np.asarray(self.kept) if is_thinned else None
        draws = int(self.n_units), self.n_draws, self.bootstrap, kept, self.cumulative
        return Urn(self.rows.order, units, *draws, _guide_to(self.cumulative))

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
        return float(share)

    @property
    def leaves_rows_out(self) -> bool:
        """Whether a tree may miss a row."""
        return self.bootstrap or self.n_draws < self.n_units

    def weights(self, seed: int) -> np.ndarray:
        """Return each row's weight in a tree."""
        counts = self.urn.kept_counts(seed)
        weight = counts if self.weight is None else counts * self.weight
        factors = self.factors if self.codes is None else balancing(self.codes, weight)
        if factors is None:
            return weight
        scale = weight.sum() / np.sum(weight * factors)
        return np.maximum(weight * factors * scale, LEAST_WEIGHT * (weight > 0))

    def left_out(self, seed: int) -> np.ndarray:
        """Tell for each row whether a tree has seen neither it nor a copy of it."""
        rows, is_out = self.rows, self.urn.counts(seed) == 0
        if len(rows.order) > len(rows.starts):
            all_out = np.logical_and.reduceat(is_out, rows.starts)
            is_out &= (all_out | rows.by_chance).repeat(rows.copies)
        return is_out

"""How far a score drops on shuffled tables, and how that varies with rows and seeds.

A row counts twice in a drop: it is scored, and it is another row's donor. For a
column that matters the second part is as large as the first, and an interval that
left it out would be half as wide as it should.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.workers import checkpoint
from ..metrics._bounds import Estimate, estimate
from ..metrics._formulas import Formula
from ..metrics._model import Sample
from ..metrics._scorers import CallableScorer, FormulaScorer
from ..metrics._unseen import Unseen, find_unseen
from ..metrics._variance import Replicates, Units, analyze
from ..metrics._versions import Whole
from ._shuffles import TableShuffler
from ._tree_shuffles import TreeShuffler

N_FOLDS = 20
N_BLENDED = 2
"""The shuffles on which blends of the seeds are scored. More would tell little more."""

Shuffler = TableShuffler | TreeShuffler
Evaluated = tuple[np.ndarray, np.ndarray]
"""Each version's score, and its deviations."""


class Measured(NamedTuple):
    """The scores on a table for each shuffle."""

    scores: np.ndarray
    deviations: np.ndarray
    """Both are by version, as means over the shuffles."""
    by_shuffle: np.ndarray
    """The deviations of the model's own score."""


def _share_counted_once(by_shuffle: np.ndarray) -> float:
    """Return the share of the variance that is left if no luck counts twice.

    The luck of one pair of a row and its donor is in the deviations of both.
    """
    n, mean = len(by_shuffle), by_shuffle.mean(axis=0)
    if n == 1 or (variance := np.square(mean).sum()) == 0:
        return 1.0
    of_pairs = np.square(by_shuffle - mean).sum() / (n * (n - 1))
    return float(max(1 - of_pairs / variance / 2, 0.5))


class Drops(ABC):
    """Estimates the drop from a table's score to its mean score when shuffled."""

    units: Units

    def __init__(self, shuffler: Shuffler, sample: Sample) -> None:
        self.shuffler, self.sample, self.donors = shuffler, sample, shuffler.donors
        self._blended = self._scorer(shuffler.blends, shuffler.unshuffled)
        whole = self._scorer(shuffler.whole, shuffler.unshuffled)
        self._before = self._measure([shuffler.unshuffled] * len(self.donors))
        self.score = whole.score(0)
        self._unseen, self._limits = Unseen(), (-np.inf, np.inf)
        if sample.y.ndim == 1:
            variance = float(np.square(self._spread_of(whole)).sum())
            self._unseen = find_unseen(whole, variance, whole)
            low, high = whole.limits()
            self._limits = low - high, high - low
        self._unchanged = self._estimate(self._before)

    @abstractmethod
    def _scorer(self, versions: Whole, X: Any) -> Any: ...

    @abstractmethod
    def _evaluate(self, scorer: Any, repeat: int) -> Evaluated:
        """Score a table that has, or is paired with, one of the shuffles."""

    @abstractmethod
    def _spread_of(self, scorer: Any) -> np.ndarray:
        """Return the deviations of a score by itself."""

    def _measure(self, tables: Iterable[Any]) -> Measured:
        """Average over a table for each shuffle."""
        blends, whole = self.shuffler.blends, self.shuffler.whole
        scores, counts = np.zeros((2, blends.n_versions))
        deviations = np.zeros((blends.n_versions, self.units.count))
        by_shuffle = np.empty((len(self.donors), self.units.count))
        for repeat, X in enumerate(tables):
            checkpoint()
            versions = blends if repeat < N_BLENDED else whole
            own, spread = self._evaluate(self._scorer(versions, X), repeat)
            scores[: len(own)] += own
            counts[: len(own)] += 1
            deviations[: len(spread)] += spread
            by_shuffle[repeat] = spread[0]
        return Measured(scores / counts, deviations / counts[:, None], by_shuffle)

    def _estimate(self, after: Measured) -> Estimate:
        drops, deviations, by_shuffle = map(np.subtract, self._before, after)
        deviations *= np.sqrt(_share_counted_once(by_shuffle))
        replicates = Replicates(self._blended, lambda k: (drops[k], deviations[k]), 1.0)
        variation = analyze(replicates)
        return estimate(variation, self.units, 1.0, is_difference=True)._replace(
            unseen=self._unseen.minus(self._unseen, variation.over_rows),
            limits=self._limits,
        )

    def of_column(self, column: int) -> Estimate:
        """Estimate the drop when one column is shuffled."""
        if (tables := self.shuffler.shuffle(column)) is None:
            return self._unchanged
        return self._estimate(self._measure(tables))


class FormulaDrops(Drops):
    """Takes the deviations from each row's influence on a score."""

    def __init__(self, formula: Formula, shuffler: Shuffler, sample: Sample) -> None:
        self.units, shares = Units(sample), sample.shares
        self._formula, self._truth = formula, sample.truth(shuffler.whole.model)
        self._recipients = np.empty_like(shuffler.donors)
        np.put_along_axis(self._recipients, shuffler.donors, np.arange(len(shares)), 1)
        self._weight_ratios = shares[self._recipients] / shares
        super().__init__(shuffler, sample)

    def _scorer(self, versions: Whole, X: Any) -> FormulaScorer:
        sample = self.sample._replace(X=X)
        return FormulaScorer(self._formula, versions, sample, self._truth)

    def _evaluate(self, scorer: FormulaScorer, repeat: int) -> Evaluated:
        versions = range(scorer.versions.n_versions)
        scores, own = map(np.array, zip(*map(scorer.evaluate, versions), strict=True))
        own += own.take(self._recipients[repeat], 1) * self._weight_ratios[repeat]
        # A unit pulls the mean towards itself in both of its parts, and not in one.
        own *= self.units.count / (self.units.count - 1)
        return scores, np.array([*map(self.units.deviations, own)])

    def _spread_of(self, scorer: FormulaScorer) -> np.ndarray:
        return self.units.deviations(scorer.evaluate(0)[1])


class ScorerDrops(Drops):
    """Takes them from a jackknife, which drops a fold's rows as donors too."""

    def __init__(self, scoring: Any, shuffler: Shuffler, sample: Sample) -> None:
        folds = np.random.default_rng(0).permutation(Units(sample).count) % N_FOLDS
        self._folds = folds if sample.groups is None else folds[sample.groups]
        self.units, self._scoring = Units(sample._replace(groups=self._folds)), scoring
        super().__init__(shuffler, sample)

    def _scorer(self, versions: Whole, X: Any) -> CallableScorer:
        return CallableScorer(self._scoring, versions, self.sample._replace(X=X))

    def _evaluate(self, scorer: CallableScorer, repeat: int) -> Evaluated:
        # The blends get no deviations, so the seeds' whole variance is added.
        scores = np.array([*map(scorer.score, range(scorer.versions.n_versions))])
        return scores, self._jackknife(scorer, self.donors[repeat])[None]

    def _spread_of(self, scorer: CallableScorer) -> np.ndarray:
        return self._jackknife(scorer, np.arange(len(self._folds)))

    def _jackknife(self, scorer: CallableScorer, donors: np.ndarray) -> np.ndarray:
        scores = np.empty(n := self.units.count)
        with warnings.catch_warnings(action="ignore"):  # the sample itself has warned
            for fold in range(n):
                is_kept = self._folds != fold
                rows = np.flatnonzero(is_kept & is_kept[donors])
                scores[fold] = scorer.score(0, rows, scorer.sample.take(rows))
        if not np.isfinite(scores).all():
            raise ValueError(
                "scoring returned NaN or infinity on these rows or a part of them. A "
                "class may have too few rows for this score to be defined."
            )
        return (scores.mean() - scores) * np.sqrt((n - 1) / n)

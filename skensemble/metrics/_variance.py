"""How much a score would vary with other rows and other seeds.

Whatever the score, a version of a model is boiled down to its score and a vector
of deviations whose squares add up to the variance over rows: one entry for each
row or group if the score has a formula, and one for each resample if not. Two
models get the same entries, so a difference of vectors pairs them by row.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._formulas import Scored
from ._model import Model, Sample
from ._scorers import CallableScorer, FormulaScorer, Scorer, make_scorer
from ._versions import MAX_CONTRASTS, Blends, Members, Whole

N_RESAMPLES = 20 * MAX_CONTRASTS


class Units:
    """The independent parts of a sample: its groups, or else its rows."""

    def __init__(self, sample: Sample) -> None:
        self.groups = sample.groups
        self._weight = sample.shares
        shares = self._by_unit(self._weight)
        self.count = len(shares)
        if shares.max() > 1 - 1e-12:
            raise ValueError(
                "An interval needs at least two test rows with weight, in different "
                "groups if there are groups."
            )
        self.effective_count = float(1 / (shares @ shares))
        # For equal units this is Bessel's correction. A heavy unit needs more, as
        # it has pulled the score towards itself.
        correction = 1 / np.sqrt(1 - shares)
        self._weight *= correction if self.groups is None else correction[self.groups]

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        return values if self.groups is None else np.bincount(self.groups, values)

    def deviations(self, influence: np.ndarray) -> np.ndarray:
        """Turn the rows' influence on a score into the units' deviations."""
        return self._by_unit(influence * self._weight)


def _resamples(units: Units, gently: bool) -> Iterator[np.ndarray]:
    """Yield the rows of resamples of the units, the same on every pass.

    A bootstrap loses a third of the units, and with them perhaps all the rows that a
    classifier's score rests on. A gentle resample loses none, and doubles some.
    """
    random, n = np.random.default_rng(0), units.count
    for _ in range(N_RESAMPLES):
        if gently:
            counts = 1 + (random.permutation(n) < _count_doubled(n))
        else:
            counts = np.bincount(random.integers(n, size=n), None, n)
        counts = counts if units.groups is None else counts[units.groups]
        yield np.arange(len(counts)).repeat(counts)


def _count_doubled(n_units: int) -> int:
    """Return the number at which the counts are as skewed as a bootstrap's."""
    return round(0.276 * n_units)


def _resample(scorer: CallableScorer, units: Units) -> Callable[[int], Scored]:
    """Score the versions on resampled rows."""
    versions, gently = scorer.versions, scorer.versions.model.classes is not None
    scores = np.array([scorer.score(k) for k in range(versions.n_versions)])
    deviations = np.zeros((versions.n_versions, N_RESAMPLES))
    turns = np.ones(deviations.shape, bool)
    if isinstance(versions, Blends):  # each pair needs only a share of the resamples
        pair = np.arange(2 * versions.n_contrasts)[:, None] // 2
        turns[1:] = np.arange(N_RESAMPLES) % versions.n_contrasts == pair
    with warnings.catch_warnings(action="ignore"):  # the sample itself has warned
        for draw, rows in enumerate(_resamples(units, gently)):
            sample = scorer.sample.take(rows)
            for k in np.flatnonzero(turns[:, draw]).tolist():
                deviations[k, draw] = scorer.score(k, rows, sample) - scores[k]
    if not np.isfinite(deviations).all():
        raise ValueError(
            "scoring returned NaN or infinity on these rows or a resample of them. "
            "A class may have too few rows for this score to be defined."
        )
    n_turns = turns.sum(axis=1, keepdims=True)
    deviations -= turns * deviations.sum(axis=1, keepdims=True) / n_turns
    deviations *= np.sqrt(units.count / (units.count - 1) / (n_turns - 1))
    if gently:  # by how much more a bootstrap varies a unit's share, or its count
        share = _count_doubled(units.count) / units.count
        growth = 1 if scorer.is_total() else 1 + share
        deviations *= growth / np.sqrt(share * (1 - share))
    return lambda k: (scores[k], deviations[k])


def find_bias(scorer: Scorer, units: Units) -> float:
    """Estimate by how much a score exceeds the truth, on average, on so few rows.

    Doubling either half of the units moves a score equally far in opposite
    directions, but for its curvature, and that is what makes the bias.
    """
    if not scorer.may_be_biased() or np.bincount(scorer.truth).min() > 5000:
        return 0.0
    outputs, unit = scorer.outputs(), units.groups
    if unit is None:  # numbered so that the order of the rows does not matter
        unit = np.lexsort([outputs.reshape(len(outputs), -1)[:, -1], scorer.truth])
        unit = np.argsort(unit)
    random, shifts = np.random.default_rng(0), []
    scores = [scorer.score(version) for version in scorer.probed]
    for draw in range(8):
        half, k = random.integers(2, size=units.count)[unit], draw % len(scores)
        shifts += [
            scorer.score_repeated(k, c) - scores[k] for c in (1 + half, 2 - half)
        ]
    # Counts of 1 or 2 have a ninth of a bootstrap's relative variance.
    bias = 9 * float(np.nan_to_num(np.mean(shifts)))
    score = np.mean(scores)  # from 0 to 1
    return float(np.clip(bias, (score - 1) / 2, score / 2))


class Replicates(NamedTuple):
    """One model's versions, scored."""

    scorer: Scorer
    evaluate: Callable[[int], Scored]
    """Gives a version's score and deviations."""
    cubes: float
    """Turns the sum of cubed deviations into the score's third cumulant."""

    def minus(self, other: "Replicates") -> "Replicates":
        """Subtract those of a model with as many seeds, seed by seed."""

        def evaluate(version: int) -> Scored:
            (a, rows_a), (b, rows_b) = self.evaluate(version), other.evaluate(version)
            return a - b, rows_a - rows_b

        return self._replace(evaluate=evaluate)


def replicate(
    model: Model, sample: Sample, units: Units, scoring: Any, of: str
) -> Replicates:
    """Score the versions of a model that show how its score varies."""
    kind = Whole if model.n_seeds < 2 else Members if of == "member" else Blends
    scorer = make_scorer(scoring, kind(model), sample)
    if not isinstance(scorer, FormulaScorer):
        return Replicates(scorer, _resample(scorer, units), N_RESAMPLES**0.5)

    def evaluate(version: int) -> Scored:
        score, influence = scorer.evaluate(version)
        return score, units.deviations(influence)

    return Replicates(scorer, evaluate, 1.0)


class SeedVariance(NamedTuple):
    """What the seeds add to a score's variance."""

    of_scores: float
    """A: the variance from the seeds, on these rows."""
    interaction: float
    """E: the part of A that the variance over rows already holds."""
    df: int


class Variation(NamedTuple):
    """A score, and what its variance is made of."""

    score: float
    deviations: np.ndarray
    seeds: list[SeedVariance]

    @property
    def over_rows(self) -> float:
        """The variance over rows."""
        return float(self.deviations @ self.deviations)

    def minus(self, other: "Variation") -> "Variation":
        """Subtract that of a model with other seeds, on the same rows."""
        return Variation(
            self.score - other.score,
            self.deviations - other.deviations,
            self.seeds + other.seeds,
        )


def analyze(replicates: Replicates) -> Variation:
    """Split the variation, holding only one version's deviations at a time."""
    versions, evaluate = replicates.scorer.versions, replicates.evaluate
    score, deviations = evaluate(0)
    if (n := versions.n_versions) == 1:
        return Variation(score, deviations, [])
    if isinstance(versions, Blends):
        totals = np.zeros(2)
        for k in range(1, versions.n_versions, 2):
            (up, rows_up), (down, rows_down) = evaluate(k), evaluate(k + 1)
            rows = rows_up - rows_down
            totals += (up - down) ** 2, rows @ rows
        of_scores, interaction = totals / (
            versions.n_contrasts * (2 * versions.step) ** 2
        )
        seeds = SeedVariance(of_scores, interaction, versions.n_contrasts)
        return Variation(score, deviations, [seeds])
    # Sums are taken around the first member, which keeps them precise.
    offsets, total, squares = np.zeros(n), np.zeros_like(deviations), 0.0
    for k in range(1, n):
        own, rows = evaluate(k)
        rows = rows - deviations
        offsets[k] = own - score
        total += rows
        squares += rows @ rows
    interaction = max(squares - total @ total / n, 0) / (n * (n - 1))
    seeds = SeedVariance(float(offsets.var(ddof=1)) / n, interaction, n - 1)
    return Variation(score + offsets.mean(), deviations + total / n, [seeds])

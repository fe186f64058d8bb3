"""Scores and comparisons on rows to come."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.metrics import get_scorer

from .._inputs.parameters import one_of, real
from ._bounds import estimate, wilson
from ._interval import CONFIDENCE, Interval
from ._model import Model, Sample, check_sample
from ._scorers import (
    choose_scoring,
    find_formula,
    name_scoring,
    own_score,
    usual_scoring,
)
from ._variance import Units, analyze, replicate

_OF = one_of("ensemble", "member")

Verdict = Literal["a", "b", "equivalent", "inconclusive"]


def score_interval(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    of: str = "ensemble",
    groups: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
) -> Interval:
    """Estimate what a model will score on new rows.

    The interval counts the luck of the test rows and, if the model has `seeds_`,
    of the seeds. It takes the training set as given. It is longer on the side
    to which the score is skewed.

    Parameters
    ----------
    model : estimator
        Any fitted estimator, pipeline or search.
    X : table of shape (n_samples, n_features)
        Rows that the model was neither trained nor chosen on.
    y : array-like of shape (n_samples,)
        Their target.
    scoring : str or callable, default=None
        As in :func:`seed_scores`. The common names are computed in one pass. Any
        other scorer is called on 300 resamples, which are the same on every call.
    of : {"ensemble", "member"}, default="ensemble"
        Whose score: the model's own, or that of one run with one seed.
    groups : array-like of shape (n_samples,), default=None
        Marks rows that are not independent, such as visits of one patient.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row matters. A weight does not count as more evidence.
    confidence : float, default=0.95
        The level, between 0 and 1.

    Returns
    -------
    Interval
        The score on these rows, and bounds for the score on new ones.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble.metrics import score_interval
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> print(score_interval(model, X[1::2], y[1::2]))
    0.96, from 0.89 to 0.99 (95% CI for accuracy on new rows, from 75 rows)
    """
    CONFIDENCE.check("confidence", confidence)
    _OF.check("of", of)
    model, sample = Model(model), check_sample(X, y, sample_weight, groups)
    if of == "member":
        _require_members(model)
    scoring, units = choose_scoring(model, scoring), Units(sample)
    replicates = replicate(model, sample, units, scoring, of)
    found = estimate(analyze(replicates), units, replicates.cubes)
    covers = _describe(name_scoring(scoring), of, [model], units)
    interval = found.interval(confidence, covers, model.n_seeds)
    low, high = interval.low, interval.high
    if formula := find_formula(scoring, model, sample):
        if formula.limits == (0, 1):
            evidence = _evidence(scoring, model, sample, units)
            low, high = wilson(found, confidence, evidence, len(sample.y))
        low, high = max(low, formula.limits[0]), min(high, formula.limits[1])
    return replace(interval, low=float(low), high=float(high), margin=(high - low) / 2)


def _require_members(model: Model) -> None:
    model.require_seeds('of="member"')
    if model.n_seeds < 2:
        raise ValueError('of="member" needs at least two seeds; raise n_seeds.')


def _evidence(scoring: str, model: Model, sample: Sample, units: Units) -> float:
    """Count the units that a perfect score rests on."""
    if scoring == "accuracy" or scoring.endswith(("_micro", "_weighted")):
        return units.effective_count
    counts = np.bincount(sample.truth(model))
    return min(units.effective_count, counts[counts > 0].min())


def _describe(score: str, of: str, models: list[Model], units: Units) -> str:
    whose = "one seed's " if of == "member" else ""
    source = f"{units.count:,} {'rows' if units.groups is None else 'groups'}"
    if seeds := dict.fromkeys(f"{m.n_seeds:,}" for m in models if m.n_seeds > 1):
        source += f" and {' and '.join(seeds)} seeds"
    return f"for {whose}{score} on new rows, from {source}"


@dataclass(frozen=True)
class Comparison:
    """Whether one model is better than another. It prints as a sentence.

    Attributes
    ----------
    difference : Interval
        The score of a less that of b.
    pvalue : float
        The two-sided p-value for no difference.
    verdict : {"a", "b", "equivalent", "inconclusive"}
        "a" or "b" if the whole interval says that this model is better by more
        than the tolerance, and "equivalent" if it lies within the tolerance.
    tolerance : float
        The largest difference that does not matter.
    """

    difference: Interval
    pvalue: float
    verdict: Verdict
    tolerance: float

    def __str__(self) -> str:
        by = f" by more than {self.tolerance:g}" if self.tolerance else ""
        finding = {
            "a": f"a is better than b{by}",
            "b": f"b is better than a{by}",
            "equivalent": f"a and b are equivalent, to within {self.tolerance:g}",
            "inconclusive": f"Inconclusive whether a or b is better{by}",
        }[self.verdict]
        p = "p < 0.001" if self.pvalue < 0.001 else f"p = {self.pvalue:.2g}"
        return f"{finding}: a − b = {self.difference}, {p}"


def compare(
    a: Any,
    b: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    of: str = "ensemble",
    groups: Any = None,
    sample_weight: Any = None,
    tolerance: float = 0.0,
    confidence: float = 0.95,
) -> Comparison:
    """Tell whether one model will score better than another on new rows.

    The models are paired by row, which sees far smaller differences than two
    separate intervals do. As in :func:`score_interval`, rows and seeds count, and
    the training set is taken as given.

    Parameters
    ----------
    a : estimator
        Any fitted estimator, pipeline or search.
    b : estimator
        Another, with any number of seeds or none.
    X : table of shape (n_samples, n_features)
        Rows that neither model was trained or chosen on.
    y : array-like of shape (n_samples,)
        Their target.
    scoring : str or callable, default=None
        As in :func:`score_interval`. Greater is better.
    of : {"ensemble", "member"}, default="ensemble"
        Whether to compare the models themselves, or one run of each. A model
        without seeds is its own one run.
    groups : array-like of shape (n_samples,), default=None
        Marks rows that are not independent.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row matters.
    tolerance : float, default=0.0
        The largest difference in score that does not matter.
    confidence : float, default=0.95
        The level, between 0 and 1.

    Returns
    -------
    Comparison
        The difference, its p-value and a verdict.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skensemble.metrics import compare
    >>> X, y = load_iris(return_X_y=True)
    >>> a, b = (m.fit(X[::2], y[::2]) for m in (GaussianNB(), DummyClassifier()))
    >>> compare(a, b, X[1::2], y[1::2]).verdict
    'a'
    """
    CONFIDENCE.check("confidence", confidence)
    _OF.check("of", of)
    real(0).check("tolerance", tolerance)
    models, sample = [Model(a), Model(b)], check_sample(X, y, sample_weight, groups)
    scoring, units = _common_scoring(models, scoring), Units(sample)
    n_seeds = max(model.n_seeds for model in models)
    if of == "member":
        _require_members(max(models, key=lambda model: model.n_seeds))
    formulas = [find_formula(scoring, model, sample) for model in models]
    scorer = scoring if all(formulas) else get_scorer(scoring)
    first, second = (replicate(m, sample, units, scorer, of) for m in models)
    if models[0].n_seeds == models[1].n_seeds:
        variation = analyze(first.minus(second))
    else:
        variation = analyze(first).minus(analyze(second))
    found = estimate(variation, units, first.cubes)
    if a is not b and all(
        formula and formula.output == "label" for formula in formulas
    ):
        # Models that agree on every test row may still differ on a few new ones.
        n_labels = len(sample.y) * (n_seeds if of == "member" else 1)
        found = found._replace(resolution=1 / n_labels)
    covers = _describe(name_scoring(scoring), of, models, units)
    difference = found.interval(confidence, covers, n_seeds)
    verdict = _judge(difference, tolerance)
    return Comparison(difference, found.pvalue(), verdict, tolerance)


def _common_scoring(models: list[Model], scoring: Any) -> Any:
    first, second = (choose_scoring(model, scoring) for model in models)
    if own_score in (first, second) and models[0].name != models[1].name:
        first, second = (
            usual_scoring(model) if own is own_score else own
            for model, own in zip(models, (first, second), strict=True)
        )
    if first != second and repr(first) != repr(second):
        raise ValueError(
            f"By default a is scored by {name_scoring(first)} and b by "
            f"{name_scoring(second)}. Pass scoring, to compare them by one measure."
        )
    return first


def _judge(difference: Interval, tolerance: float) -> Verdict:
    if difference.low > tolerance:
        return "a"
    if difference.high < -tolerance:
        return "b"
    within = -tolerance <= difference.low and difference.high <= tolerance
    return "equivalent" if within else "inconclusive"

"""Scores and comparisons on rows to come."""

from typing import Any

from sklearn.metrics import get_scorer

from ._bounds import Estimate, estimate
from ._comparison import TOLERANCE, Comparison, judge
from ._interval import CONFIDENCE, Interval
from ._model import Model, Sample, check_sample
from ._scorers import (
    choose_scoring,
    find_formula,
    name_scoring,
    own_score,
    usual_scoring,
)
from ._unseen import Unseen, find_unseen
from ._variance import Replicates, Units, analyze, find_bias, replicate
from ._versions import OF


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
    0.960, from 0.887 to 0.991 (95% CI for accuracy on new rows, from 75 rows)
    """
    CONFIDENCE.check("confidence", confidence)
    OF.check("of", of)
    model, sample = Model(model), check_sample(X, y, sample_weight, groups)
    if of == "member":
        _require_members(model)
    scoring, units = choose_scoring(model, scoring), Units(sample)
    replicates = replicate(model, sample, units, scoring, of)
    variation = analyze(replicates)
    found = estimate(variation, units, replicates.cubes)._replace(
        unseen=find_unseen(replicates.scorer, variation.over_rows),
        limits=replicates.scorer.limits(),
        bias=find_bias(replicates.scorer, units),
    )
    return describe_estimate(found, confidence, scoring, of, [model], units)


def _require_members(model: Model) -> None:
    model.require_seeds('of="member"')
    if model.n_seeds < 2:
        raise ValueError('of="member" needs at least two seeds; raise n_seeds.')


def describe_estimate(
    found: Estimate,
    confidence: float,
    scoring: Any,
    of: str,
    models: list[Model],
    units: Units,
) -> Interval:
    """Bound an estimate, and say what it covers. `of` may also be "drop"."""
    score, seeded = name_scoring(scoring), [m for m in models if m.n_seeds > 1]
    kinds = list(dict.fromkeys(m.member for m in seeded))
    member = kinds[0] if len(kinds) == 1 else "member" if kinds else "seed"
    source = f"{units.count:,} {'rows' if units.groups is None else 'groups'}"
    if counts := dict.fromkeys(f"{m.n_seeds:,}" for m in seeded):
        source += f" and {' and '.join(counts)} {member}s"
    whose = {"member": f"one {member}'s ", "drop": "the drop in "}.get(of, "")
    covers = f"for {whose}{score} on new rows, from {source}"
    if found.unseen.undefined:
        covers = (
            f"The {score} is undefined: of these {source}, none counts towards it, as "
            "when no row is flagged or none is positive"
        )
    n_seeds = max(model.n_seeds for model in models)
    return found.interval(confidence, covers, n_seeds, f"{member}s")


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
    OF.check("of", of)
    TOLERANCE.check("tolerance", tolerance)
    models, sample = [Model(a), Model(b)], check_sample(X, y, sample_weight, groups)
    scoring, units = _common_scoring(models, scoring), Units(sample)
    if of == "member":
        _require_members(max(models, key=lambda model: model.n_seeds))
    found = _estimate_difference(models, sample, units, scoring, of)
    if a is b:  # other models that agree on every test row may differ on new ones
        found = found._replace(unseen=Unseen())
    difference = describe_estimate(found, confidence, scoring, of, models, units)
    if a is b:
        return Comparison(difference, 1.0, "equivalent", tolerance)
    return judge(difference, found.pvalue(), tolerance)


def _estimate_difference(
    models: list[Model], sample: Sample, units: Units, scoring: Any, of: str
) -> Estimate:
    if not all(find_formula(scoring, model, sample) for model in models):
        scoring = get_scorer(scoring)  # to pair them, both must be resampled
    first, second = (replicate(m, sample, units, scoring, of) for m in models)
    if models[0].n_seeds == models[1].n_seeds:
        variation = analyze(first.minus(second))
    else:
        variation = analyze(first).minus(analyze(second))
    low, high = first.scorer.limits()
    unseen = _unseen(first, second).minus(_unseen(second, first), variation.over_rows)
    return estimate(variation, units, first.cubes, is_difference=True)._replace(
        unseen=unseen, limits=(low - high, high - low)
    )


def _unseen(replicates: Replicates, rival: Replicates) -> Unseen:
    deviations = replicates.evaluate(0)[1]
    return find_unseen(replicates.scorer, float(deviations @ deviations), rival.scorer)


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

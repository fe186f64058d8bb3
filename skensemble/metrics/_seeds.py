"""Scores over seeds, on fixed rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._inputs.parameters import NONE
from ._interval import Interval, interval_over_runs, t_interval
from ._model import Model, Sample, check_sample
from ._scorers import choose_scoring, make_scorer
from ._unseen import find_unseen
from ._versions import OF, Blends, Members, Outvoted


def seed_scores(
    model: Any, X: Any, y: Any, *, scoring: Any = None, sample_weight: Any = None
) -> np.ndarray:
    """Score each seed of a model, from one pass of predictions.

    Parameters
    ----------
    model : estimator
        A fitted model with `seeds_`, or a pipeline or search around one.
    X : table of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their target.
    scoring : str or callable, default=None
        As in scikit-learn, so greater is better. None is what `model.score`
        measures: accuracy, R², or the scoring of a search.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    ndarray of shape (n_seeds,)
        The scores, in the order of `seeds_`. A forest has one for each tree.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import ExtraTreeClassifier
    >>> from skensemble import SeedEnsemble, metrics
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SeedEnsemble(ExtraTreeClassifier(), n_seeds=5).fit(X[::2], y[::2])
    >>> metrics.seed_scores(model, X[1::2], y[1::2]).shape
    (5,)
    """
    model = Model(model)
    model.require_seeds("A score by seed")
    scorer = make_scorer(
        choose_scoring(model, scoring),
        Members(model),
        check_sample(X, y, sample_weight),
    )
    return np.array([scorer.score(seed) for seed in range(model.n_seeds)])


def seed_interval(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    of: str | None = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    alternative: str = "two-sided",
) -> Interval:
    """Estimate what other seeds would score, on average, on these rows.

    The interval says nothing about other rows, and shrinks to nothing as seeds
    are added. For the score on new rows use :func:`score_interval`, and to tell
    two models apart :func:`compare`.

    Parameters
    ----------
    model : estimator
        A fitted model with at least two `seeds_`, or a pipeline or search around
        one.
    X : table of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their target.
    scoring : str or callable, default=None
        As in :func:`seed_scores`.
    of : {"member", "ensemble"}, default=None
        Whose score: that of one member, or that of the whole model under another
        `random_state`. None is "ensemble" for a forest, whose members are mere
        trees, and else "member".
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    confidence : float, default=0.95
        The level, between 0 and 1.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        "greater" gives a lower bound only, and "less" an upper bound only.

    Returns
    -------
    Interval
        The mean score of a member, or the model's own score, with bounds for the
        mean over all seeds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import ExtraTreeClassifier
    >>> from skensemble import SeedEnsemble, metrics
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SeedEnsemble(ExtraTreeClassifier(), random_state=0).fit(X[::2], y[::2])
    >>> print(metrics.seed_interval(model, X[1::2], y[1::2]))  # doctest: +ELLIPSIS
    0.9... ± 0.0... (95% CI over 10 seeds)
    """
    (NONE | OF).check("of", of)
    seen = Model(model)
    if of == "ensemble" or (of is None and seen.member == "tree"):
        sample = check_sample(X, y, sample_weight)
        return _over_refits(seen, sample, scoring, confidence, alternative)
    scores = seed_scores(model, X, y, scoring=scoring, sample_weight=sample_weight)
    return interval_over_runs(scores, confidence, alternative, f"{seen.member}s")


def _over_refits(
    model: Model, sample: Sample, scoring: Any, confidence: float, alternative: str
) -> Interval:
    """Bound an ensemble's score, by tilting its members as other seeds would."""
    model.require_seeds("A seed interval")
    members = f"{model.member}s"
    if model.n_seeds < 2:
        raise ValueError(f"A seed interval needs at least two {members}.")
    scoring, error = choose_scoring(model, scoring), 0.0
    for blends in Blends(model), Blends(model, halves=True):
        scorer = make_scorer(scoring, blends, sample)
        scores = np.array([scorer.score(k) for k in range(blends.n_versions)])
        if not np.isfinite(scores).all():
            raise ValueError("scoring returned NaN or infinity on these rows.")
        gaps = (scores[1::2] - scores[2::2]) / (2 * blends.step)
        error = max(error, math.sqrt(np.mean(gaps**2)))
    members_differ = error > 1e-12 * abs(scores[0])
    # A score of labels moves in steps, and the tilts may have missed the next one.
    if (unseen := find_unseen(scorer, 0.0)).certain and not unseen.undefined:
        error = max(error, max(unseen.down.of(1), unseen.up.of(1)) / 2)
    whole = "forest" if model.member == "tree" else "ensemble"
    covers = f"over refits of this {whole} of {model.n_seeds:,} {members}"
    found = t_interval(
        float(scores[0]), error, blends.n_contrasts, confidence, alternative, covers
    )
    gain = _unseen_votes(model, sample, scoring, confidence) if members_differ else 0
    found = _widen(found, found.mean + gain, scorer.limits())
    return replace(found, n_seeds=model.n_seeds, members=members)


def _unseen_votes(
    model: Model, sample: Sample, scoring: Any, confidence: float
) -> float:
    """Return what refits may gain on rows whose class no member gave any chance.

    No tilt moves such a row, but one vote cuts its log loss from 36 to about 5, and
    frees it from a tie with many others.
    """
    if model.classes is None or not model.has("predict_proba"):
        return 0.0
    versions = Outvoted(model, sample.X, sample.truth(model))
    if not versions.n_changed:
        return 0.0
    scorer = make_scorer(scoring, versions, sample)
    # As many as z² votes may be missing, however many rows lack one.
    share = min(special.ndtri((1 - confidence) / 2) ** 2 / versions.n_changed, 1)
    return float(share * (scorer.score(1) - scorer.score(0)))


def _widen(found: Interval, to: float, limits: tuple[float, float]) -> Interval:
    """Let the finite bounds take in a score, and keep them within its range."""
    low, high = found.low, found.high
    low = max(min(low, to), limits[0]) if math.isfinite(low) else low
    high = min(max(high, to), limits[1]) if math.isfinite(high) else high
    reaches = [abs(end - found.mean) for end in (low, high) if math.isfinite(end)]
    return replace(found, low=low, high=high, margin=sum(reaches) / len(reaches))

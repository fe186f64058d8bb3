"""Scores over seeds, on fixed rows."""

from typing import Any

import numpy as np

from ._interval import Interval, interval_over_runs
from ._model import Model, check_sample
from ._scorers import choose_scoring, make_scorer
from ._versions import Members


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
        The scores, in the order of `seeds_`.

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
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.
    confidence : float, default=0.95
        The level, between 0 and 1.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        "greater" gives a lower bound only, and "less" an upper bound only.

    Returns
    -------
    Interval
        The t interval for the mean score of one seed.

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
    scores = seed_scores(model, X, y, scoring=scoring, sample_weight=sample_weight)
    return interval_over_runs(scores, confidence, alternative, "seeds")

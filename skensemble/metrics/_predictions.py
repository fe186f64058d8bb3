"""Intervals and comparisons from stored predictions, of any framework."""

from typing import Any

import numpy as np

from .._inputs.targets import check_target
from ._comparison import Comparison
from ._interval import Interval
from ._new_rows import compare, score_interval
from ._scorers import check_scoring
from ._stored import stored_models
from ._versions import OF


def prediction_score_interval(
    y: Any,
    predictions: Any,
    *,
    scoring: Any = None,
    of: str = "member",
    groups: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
) -> Interval:
    """Estimate a score on new rows, from predictions for test rows.

    This is :func:`score_interval` without the model.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The target of rows that the model was neither trained nor chosen on.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        Labels, values or probabilities, in the order of `y`; for the AUC, any
        numbers that rank the rows. Columns follow the sorted classes, unless a frame
        names them, and for two classes that of the greater will do. A score of labels
        takes the most probable class. For several seeds, pass a list of such arrays.
    scoring : str or callable, default=None
        As in scikit-learn, so greater is better. None is accuracy if `y` and the
        predictions look like classes, and else R².
    of : {"member", "ensemble"}, default="member"
        With several seeds, whose score: that of one run, or that of the seeds'
        averaged predictions. Labels are averaged by a vote.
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
    >>> from skensemble.metrics import prediction_score_interval
    >>> y, flagged = [1] * 5 + [0] * 1995, [1] * 2 + [0] * 1998
    >>> print(prediction_score_interval(y, flagged, scoring="precision"))
    1.000, from 0.342 to 1.000 (95% CI for precision on new rows, from 2,000 rows)
    """
    arguments, scoring, of = _as_models(y, scoring, of, predictions=predictions)
    return score_interval(
        *arguments,
        scoring=scoring,
        of=of,
        groups=groups,
        sample_weight=sample_weight,
        confidence=confidence,
    )


def compare_predictions(
    y: Any,
    a: Any,
    b: Any,
    *,
    scoring: Any = None,
    of: str = "member",
    groups: Any = None,
    sample_weight: Any = None,
    tolerance: float = 0.0,
    confidence: float = 0.95,
) -> Comparison:
    """Tell which of two models is better, from their predictions for the same rows.

    This is :func:`compare` without the models.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The target of rows that neither model was trained or chosen on.
    a : array-like
        One model's predictions, as in :func:`prediction_score_interval`.
    b : array-like
        The other's, of any number of seeds.
    scoring : str or callable, default=None
        As in :func:`prediction_score_interval`. Greater is better.
    of : {"member", "ensemble"}, default="member"
        With several seeds, whether to compare one run of each, or their averages.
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
    >>> from skensemble.metrics import compare_predictions
    >>> y = [0, 1] * 50
    >>> four_wrong, ten_wrong = [1, 0] * 2 + y[4:], [1, 0] * 5 + y[10:]
    >>> compare_predictions(y, y, four_wrong).verdict
    'inconclusive'
    >>> compare_predictions(y, y, ten_wrong).verdict
    'a'
    """
    arguments, scoring, of = _as_models(y, scoring, of, a=a, b=b)
    return compare(
        *arguments,
        scoring=scoring,
        of=of,
        groups=groups,
        sample_weight=sample_weight,
        tolerance=tolerance,
        confidence=confidence,
    )


def _as_models(
    y: Any, scoring: Any, of: str, **predictions: Any
) -> tuple[list[Any], Any, str]:
    """Return the models with X and y, `scoring`, and `of`: one run is no member."""
    OF.check("of", of)
    if not hasattr(y, "__len__") or len(y) == 0:
        raise ValueError(f"y must hold the target of each test row; got {y!r}.")
    y = check_target(y, len(y))
    models, scoring = stored_models(y, check_scoring(scoring), **predictions)
    has_seeds = any(hasattr(model, "seeds_") for model in models)
    return [*models, np.arange(len(y)), y], scoring, of if has_seeds else "ensemble"

"""Accuracy, R² and other common scores, without scikit-learn's checks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score

QuickScore = Callable[[np.ndarray, np.ndarray, Any], float]


def usual_score(
    y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None, *, classify: bool
) -> float:
    """Score clean arrays. scikit-learn's checks would cost more than a small fit."""
    if classify:
        is_right = (predicted == y).all(axis=1) if y.ndim == 2 else predicted == y
        return float(np.average(is_right, weights=weight))
    if y.ndim == 2:
        columns = zip(y.T, predicted.T, strict=True)
        return float(
            np.mean([usual_score(*c, weight, classify=False) for c in columns])
        )
    error = np.average((predicted - y) ** 2, weights=weight)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / variance if variance else error == 0)


def checked_score(
    model: BaseEstimator, y: object, predicted: np.ndarray, weight: object
) -> float:
    """Score a target and weights as the user gave them."""
    metric = accuracy_score if is_classifier(model) else r2_score
    return metric(y, predicted, sample_weight=weight)


def _mean(values: np.ndarray, weight: np.ndarray | None) -> float:
    return float(
        values.mean() if weight is None else np.average(values, weights=weight)
    )


def _log_likelihood(codes: np.ndarray, proba: np.ndarray, weight: Any) -> float:
    tiny = np.finfo(float).eps
    return _mean(
        np.log(proba[np.arange(len(codes)), codes].clip(tiny, 1 - tiny)), weight
    )


def _auc(codes: np.ndarray, proba: np.ndarray, weight: Any) -> float:
    ranks = np.unique_inverse(proba[:, 1]).inverse_indices
    mass = np.bincount(2 * ranks + codes, weight, 2 * ranks.max() + 2).reshape(-1, 2)
    negatives, positives = mass.T
    pairs = np.sum(positives * (negatives.cumsum() - negatives / 2))
    return (
        float(pairs / total) if (total := negatives.sum() * positives.sum()) else np.nan
    )


_OF_NUMBERS: dict[Any, QuickScore] = {
    "r2": partial(usual_score, classify=False),
    "neg_mean_squared_error": lambda y, p, w: -_mean(np.square(p - y), w),
    "neg_root_mean_squared_error": lambda y, p, w: -(_mean(np.square(p - y), w) ** 0.5),
    "neg_mean_absolute_error": lambda y, p, w: -_mean(np.abs(p - y), w),
}
_OF_CLASSES: dict[Any, QuickScore] = {
    "accuracy": lambda y, p, w: usual_score(y, p.argmax(axis=1), w, classify=True),
    "neg_log_loss": _log_likelihood,
}


def find_quick_score(scoring: Any, n_classes: int) -> QuickScore | None:
    """Return a common score as a function of clean arrays, if `scoring` names one.

    It takes the target or class codes, predictions or probabilities, and weights.
    """
    if scoring is None:
        scoring = "accuracy" if n_classes else "r2"
    if scoring == "roc_auc" and n_classes == 2:
        return _auc
    scores = _OF_CLASSES if n_classes else _OF_NUMBERS
    return scores.get(scoring) if isinstance(scoring, str) else None

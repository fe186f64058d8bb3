"""The score that scikit-learn gives by default: accuracy, or R²."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score


def usual_score(
    y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None, *, classify: bool
) -> float:
    """Score clean arrays. scikit-learn's checks would cost more than a small fit."""
    if classify:
        return float(np.average(predicted == y, weights=weight))
    error = np.average((predicted - y) ** 2, weights=weight)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return float(1 - error / variance if variance else error == 0)


def checked_score(
    model: BaseEstimator, y: object, predicted: np.ndarray, weight: object
) -> float:
    """Score a target and weights as the user gave them."""
    metric = accuracy_score if is_classifier(model) else r2_score
    return metric(y, predicted, sample_weight=weight)

"""The common scores, each with the influence of every row on it.

A row's influence is the derivative of the score by the row's weight. For a mean
over rows it is the row's own score less the mean; for the AUC it is DeLong's
placement value. Influences give a score's variance in one pass, where a bootstrap
takes hundreds.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ._ranks import auc, number_ranks
from ._versions import Output

Scored = tuple[float, np.ndarray]
"""A score and each row's influence."""


def _as_is(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return values


def _mean(values: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> Scored:
    # Measured from one value, equal values have no influence, not a rounding error.
    influence = np.subtract(values, values[0], dtype=np.float64)
    offset = influence @ weight
    influence -= offset
    return values[0] + offset, influence


class Formula(NamedTuple):
    """How to compute one score."""

    output: Output
    """What the model must predict."""
    per_row: Callable[[np.ndarray, np.ndarray], np.ndarray] = _as_is
    """Reduces the predictions of all versions to what `score` needs."""
    score: Callable[[np.ndarray, np.ndarray, np.ndarray], Scored] = _mean
    """Scores one version, given the truth and weights that sum to 1."""
    limits: tuple[float, float] = (-np.inf, 0.0)
    binary: bool = False
    """Whether it is defined for two classes only."""
    biased: bool = False
    """Whether its mean over small samples is far from the truth."""


def _log_probability(proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
    cells = np.arange(len(truth)) * proba.shape[2] + truth
    chosen = proba.reshape(len(proba), -1).take(cells, axis=1)
    tiny = np.finfo(np.result_type(proba, np.float32)).eps
    return np.log(chosen.clip(tiny, 1 - tiny), dtype=np.float64)


def brier(proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return each row's Brier loss, halved for two classes as scikit-learn does."""
    if proba.shape[-1] == 2:
        return np.square(proba[..., 1] - truth)
    error = proba - (truth[:, None] == np.arange(proba.shape[-1]))
    return np.einsum("...k,...k->...", error, error)


def _positive(support: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return support if support.ndim == 2 else support[..., 1]


def _auc_of_each_class(
    proba: np.ndarray, truth: np.ndarray, weight: np.ndarray, *, weighted: bool
) -> Scored:
    n_classes = proba.shape[1]
    shares = np.bincount(truth, weight) if weighted else [1 / n_classes] * n_classes
    aucs, influence = np.zeros(n_classes), np.zeros(len(truth))
    for k, share in enumerate(shares):
        aucs[k], of_class = auc(proba[:, k], truth == k, weight)
        influence += share * of_class
    score = float(aucs @ shares)
    return score, influence + aucs[truth] - score if weighted else influence


def _average_precision(
    values: np.ndarray, truth: np.ndarray, weight: np.ndarray
) -> Scored:
    ranks = number_ranks(values)
    positives = np.bincount(ranks, weight * truth)
    flagged = np.bincount(ranks, weight)[::-1].cumsum()[::-1]
    precision = positives[::-1].cumsum()[::-1] / flagged
    score = positives @ precision / positives.sum()
    # A row also changes the precision of every positive at or below its rank.
    pull = positives / flagged
    if_positive = precision - score + pull.cumsum()
    influence = truth * if_positive[ranks] - (pull * precision).cumsum()[ranks]
    return score, influence / positives.sum()


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, with 0 for a class that never occurs."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom.real > 0)


# Each takes the weight of the hits, predictions and true rows of every class.
_OF_A_CLASS: dict[str, Callable[..., np.ndarray]] = {
    "precision": lambda hits, said, true: _ratio(hits, said),
    "recall": lambda hits, said, true: _ratio(hits, true),
    "f1": lambda hits, said, true: _ratio(2 * hits, said + true),
    "jaccard": lambda hits, said, true: _ratio(hits, said + true - hits),
}


def _average_of_classes(name: str, average: str, *totals: np.ndarray) -> np.ndarray:
    scores, (_, said, true) = _OF_A_CLASS[name](*totals), totals
    if average == "binary":
        return scores[..., 1]
    if average == "micro":
        return _OF_A_CLASS[name](*(total.sum(-1) for total in totals))
    counted = {"weighted": true, "macro": (said + true).real > 0, "true": true.real > 0}
    return (scores * counted[average]).sum(-1) / counted[average].sum(-1)


def _matthews(hits: np.ndarray, said: np.ndarray, true: np.ndarray) -> np.ndarray:
    n = true.sum(-1)
    spreads = (n**2 - (said**2).sum(-1)) * (n**2 - (true**2).sum(-1))
    spreads[spreads.real < 1e-14] = 0  # all in one class, to rounding
    return _ratio(hits.sum(-1) * n - (said * true).sum(-1), np.sqrt(spreads))


def _from_confusion(
    function: Callable[..., np.ndarray],
    labels: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
) -> Scored:
    """Score by a function of the classes' totals, and differentiate it."""
    n_classes = max(int(labels.max()), int(truth.max()), 1) + 1
    labels, hit = labels.astype(np.intp), labels == truth
    counts = (truth, weight * hit), (labels, weight), (truth, weight)
    totals = np.concatenate([np.bincount(k, w, n_classes) for k, w in counts])
    # A step along the imaginary axis gives a derivative with no rounding error.
    step = 1e-30
    scores = function(*np.split(totals + 1j * step * np.eye(len(totals)), 3, axis=1))
    by_hit, by_label, by_truth = np.split(scores.imag / step, 3)
    return scores[0].real, hit * by_hit[truth] + by_label[labels] + by_truth[truth]


def _root(values: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> Scored:
    negative_square, influence = _mean(values, truth, weight)
    root = np.sqrt(-negative_square)
    return -root, influence / (2 * root or 1)


def _explained(
    errors: np.ndarray, truth: np.ndarray, weight: np.ndarray, *, center: bool
) -> Scored:
    left = np.square(_mean(errors, truth, weight)[1] if center else errors)
    total = np.square(_mean(truth, truth, weight)[1])
    if not total.any():  # a constant target, scored as scikit-learn does
        return float(not left.any()), total
    ratio = (left @ weight) / (total @ weight)
    return 1 - ratio, (ratio * total - left) / (total @ weight)


def _negative_square(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return -np.square(values - truth)


def _negative_relative_error(values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return -np.abs(values - truth) / np.maximum(np.abs(truth), np.finfo(float).eps)


def _of_confusion(function: Callable[..., np.ndarray], **more: object) -> Formula:
    formula = Formula("label", _as_is, partial(_from_confusion, function), (0, 1))
    return formula._replace(**more)  # type: ignore[arg-type]


FORMULAS = {
    "accuracy": Formula("label", np.equal, limits=(0, 1)),
    "balanced_accuracy": _of_confusion(partial(_average_of_classes, "recall", "true")),
    "matthews_corrcoef": _of_confusion(_matthews, limits=(-1, 1)),
    **{
        f"{name}_{average}".removesuffix("_binary"): _of_confusion(
            partial(_average_of_classes, name, average),
            binary=average == "binary",
            biased=average == "macro" and name != "recall",
        )
        for name in _OF_A_CLASS
        for average in ("binary", "micro", "macro", "weighted")
    },
    "neg_log_loss": Formula("probability", _log_probability),
    "neg_brier_score": Formula("probability", lambda p, truth: -brier(p, truth)),
    "roc_auc": Formula("ranking", _positive, auc, (0, 1), binary=True),
    "roc_auc_ovr": Formula(
        "probability", _as_is, partial(_auc_of_each_class, weighted=False), (0, 1)
    ),
    "roc_auc_ovr_weighted": Formula(
        "probability", _as_is, partial(_auc_of_each_class, weighted=True), (0, 1)
    ),
    "average_precision": Formula(
        "ranking", _positive, _average_precision, (0, 1), binary=True, biased=True
    ),
    "neg_mean_squared_error": Formula("value", _negative_square),
    "neg_root_mean_squared_error": Formula("value", _negative_square, _root),
    "neg_mean_absolute_error": Formula("value", lambda v, truth: -np.abs(v - truth)),
    "neg_mean_absolute_percentage_error": Formula("value", _negative_relative_error),
    "r2": Formula(
        "value", np.subtract, partial(_explained, center=False), (-np.inf, 1)
    ),
    "explained_variance": Formula(
        "value", np.subtract, partial(_explained, center=True), (-np.inf, 1)
    ),
}
"""By scikit-learn's names. Any other scoring is called through its scorer."""

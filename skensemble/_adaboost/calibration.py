"""Turning votes into log-odds: `shift + scale * votes`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._inputs.rows import DistinctRows

_MAX_STEPS = 30
_LUCK = 1.5  # standard errors
_FOLDS = 3
_LEAST_FOR_FOLDS, _LEAST_FOR_A_SHIFT = 9, 30  # rows
_LEEWAY = 2  # on a factor from held-out rows, which is too low for a strong effect
_BEARABLE, _WORTH_A_SHIFT = 0.015, 0.005  # in log loss


class Votes(NamedTuple):
    """The votes for some rows, as (classes, rows)."""

    scores: np.ndarray
    codes: np.ndarray
    weight: np.ndarray


def calibrate(
    trained: Votes,
    class_sizes: np.ndarray,
    optimism: float,
    most_optimism: float,
    held_out: Callable[[], Votes | None],
) -> tuple[float, np.ndarray]:
    """Return the scale and each class's shift, which is 0 unless the votes are poor.

    `optimism` is about how much a row's own class scores higher for being trained
    on. Where `most_optimism` would make the votes worse than the classes' shares alone,
    cross-validation decides.
    """
    no_shift = np.zeros(len(class_sizes))
    prior = np.log(class_sizes / class_sizes.sum())
    scale = _fit_scale(trained, no_shift, class_sizes, optimism)
    worst = _loss(trained, no_shift, scale) + scale * most_optimism
    if worst < _loss(trained, prior, 0) + _BEARABLE or (votes := held_out()) is None:
        return scale, no_shift
    scale = _fit_scale(votes, no_shift, class_sizes, 0)
    if _loss(votes, no_shift, scale) < _loss(votes, prior, 0) + _WORTH_A_SHIFT:
        return scale, no_shift
    mean = np.average(votes.scores, axis=1, weights=votes.weight)
    centered = votes._replace(scores=votes.scores - mean[:, None])
    scale = _fit_scale(centered, prior, class_sizes, 0)
    return scale, prior - scale * mean


def most_scale(votes: Votes | None, class_sizes: np.ndarray) -> float:
    """Return the largest factor that held-out votes bear out, with no shift."""
    if votes is None:
        return np.inf
    no_shift = np.zeros(len(class_sizes))
    return _LEEWAY * _fit_scale(without_luck(votes), no_shift, class_sizes, 0)


def cross_validate(
    rows: DistinctRows,
    codes: np.ndarray,
    without: Callable[[list[np.ndarray]], Iterable[Votes]],
    enough: int,
    may_shift: bool = True,
) -> Votes | None:
    """Hold out a third of the distinct rows in turn, until `enough` have votes.

    `without` boosts again without the rows of each mask, and returns their votes. It
    takes more rows if the votes `may_shift` the classes, and so change predictions.
    """
    if len(codes) < (_LEAST_FOR_A_SHIFT if may_shift else _LEAST_FOR_FOLDS):
        return None
    # Classes are dealt out in turn. Twins, and a class's only row, always train.
    turns = np.argsort(np.argsort(codes, kind="stable")) % _FOLDS
    turns[rows.has_twin | (np.bincount(codes)[codes] == 1)] = -1
    if np.mean(turns < 0) > 0.5:
        return None
    masks = []
    for k in range(_FOLDS):
        masks.append(turns == k)
        if masks[-1].sum() * len(masks) >= enough:
            break
    parts = without(masks)
    return Votes(*(np.concatenate(each, -1) for each in zip(*parts, strict=True)))


def without_luck(votes: Votes) -> Votes:
    """Lower the scores of the rows' own classes by what chance may have added."""
    scores, codes, weight = votes
    shares, is_own = weight / weight.sum(), codes == np.arange(len(scores))[:, None]
    residuals = is_own - (is_own @ shares)[:, None]
    evidence = np.sum(residuals * (scores - (scores @ shares)[:, None]), axis=0)
    luck = _LUCK * np.linalg.norm(shares * evidence) / ((residuals**2).sum(0) @ shares)
    return votes._replace(scores=scores - luck * residuals)


def _loss(votes: Votes, shift: np.ndarray, scale: float) -> float:
    logits = shift[:, None] + scale * votes.scores
    logits -= logits.max(axis=0)
    own = logits[votes.codes, np.arange(len(votes.codes))]
    losses = np.log(np.exp(logits).sum(axis=0)) - own
    return float(losses @ votes.weight / votes.weight.sum())


def _fit_scale(
    votes: Votes, shift: np.ndarray, class_sizes: np.ndarray, optimism: float
) -> float:
    """Return the factor that minimizes log loss.

    As in Platt's method, a label of a class with n rows is trusted only to
    (n + 1) / (n + 2). Otherwise the factor would grow without end on separated rows.
    """
    scores, codes, weight = votes
    scores = scores - scores.max(axis=0)
    if not (spread := -scores.mean(axis=0) @ weight):
        return 1.0
    own = scores[codes, np.arange(len(codes))]
    others = (scores.sum(axis=0) - own) / (len(scores) - 1)
    smoothed = own + (others - own) / (class_sizes[codes] + 2)
    wanted = smoothed @ weight - optimism * weight.sum()
    # The slope is concave near 0, so Newton's steps rise to its root from below.
    scale = least = 1e-3 * weight.sum() / spread
    for _ in range(_MAX_STEPS):
        shares = np.exp(shift[:, None] + scale * scores)
        shares /= shares.sum(axis=0)
        mean = (shares * scores).sum(axis=0)
        curvature = (shares * (scores - mean) ** 2).sum(axis=0) @ weight
        step = (wanted - mean @ weight) / curvature
        scale = max(scale + step, scale / 2, least)
        if abs(step) < 1e-2 * scale or scale == least:
            break
    return float(scale)

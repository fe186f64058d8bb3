"""What the outcomes that a sample lacks would do to a score.

A variance sees only what happened. Two flagged rows that were both right show none,
although the third may well be wrong. So a few rows that did not happen are added to
the sample, and it is scored again. That works for any scorer, and it shows how many
rows really carry the score: two for that precision, however long the table.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from sklearn.base import is_regressor

from ._model import Sample
from ._scorers import Ghost, Scorer

_GHOSTS = 4
"""How many are added: about as many as a 95% bound allows for."""
_LARGE_ERROR = 4
"""A regressor's unseen error, in RMSEs. Simulation chose the least that covers with
Laplace, log-normal and Student's errors on 10 to 30 rows."""


class Pull(NamedTuple):
    """How far unseen rows of one kind would move a score, up or down."""

    step: float = 0.0
    """The effect of one row, or group, to first order."""
    room: float = math.inf
    """The effect of any number of them."""

    def of(self, n_rows: float) -> float:
        """Return the effect of some rows. It is exact for a ratio of counts."""
        return self.step * n_rows / (1 + self.step * n_rows / self.room)

    def plus(self, other: "Pull") -> "Pull":
        """Add the pull that the same rows have on another score."""
        pulls = [pull for pull in (self, other) if pull.step]
        return Pull(*map(sum, zip(*pulls, strict=True)))


class Unseen(NamedTuple):
    """What a score's variance may have missed."""

    down: Pull = Pull()
    up: Pull = Pull()
    certain: float = 0.0
    """The share of a pull that counts however much variance was seen.

    A wrong label costs a whole step, where a wrong rank or probability mostly costs
    a part of one.
    """
    seen: float = 0.0
    """The variance over rows of the score, or of both scores of a difference."""
    padding: float = 0.0
    """The variance of two more rows, for a score whose spread is itself estimated."""
    lone: bool = False
    """Whether a single row or group carries the score, so that no spread is known."""
    undefined: bool = False
    """Whether no row carries it."""

    def pull(self, side: int) -> Pull:
        """Return the pull up (side 1) or down (-1) that a bound allows for."""
        step, room = self.up if side > 0 else self.down
        share = step**2 / (step**2 + 2 * self.seen) if step else 0.0
        return Pull(step * max(share, self.certain), room)

    def minus(self, other: "Unseen", variance: float) -> "Unseen":
        """Return that of a difference of scores, which has this variance over rows."""
        seen, padding = self.seen + other.seen, self.padding + other.padding
        # Models that err alike on the rows that were seen will do so on others.
        unlike = min((variance + padding) / (seen + padding), 1) if padding else 0.0
        return Unseen(
            self.down.plus(other.up),
            self.up.plus(other.down),
            min(self.certain, other.certain),
            seen,
            padding * unlike,
            self.lone or other.lone,
            self.undefined or other.undefined,
        )


def find_unseen(scorer: Scorer, variance: float, rival: Scorer | None = None) -> Unseen:
    """Try unseen rows on a score that has this variance over rows.

    A `rival` is the other model of a comparison.
    """
    if (labels := scorer.versions.model.classes) is None:
        if not variance:
            return _after_exact_values(scorer)
        # A target that is far off costs a rival about as much.
        return Unseen() if rival else _after_small_errors(scorer)
    truth, outputs = scorer.truth, scorer.outputs()
    is_label, n_averaged = outputs.dtype.kind != "f", scorer.versions.n_averaged
    classes = _Classes(scorer.sample, truth, max(len(labels), 2))
    # A row moves a score of ranks by about its share of its class, at most.
    is_ample = variance * classes.units.min() ** 2 > 1e4
    is_rank = not is_label and scorer.limits() == (0, 1)
    if is_ample and is_rank:
        return Unseen(seen=variance)
    ghosts = (_label_ghosts if is_label else _soft_ghosts)(outputs, truth, classes)
    sizes = classes.unit_weights([scorer, rival] if rival and is_label else [scorer])
    score, down, up = _try_ghosts(scorer, {g: sizes[g.truth] for g in ghosts})
    # One row decides a score that has no other: it takes it the whole way.
    undefined = is_label and any(p.room > 0.999 and p.step > 1e6 for p in (down, up))
    undefined = undefined and all(scorer.score(k) == score for k in range(n_averaged))
    is_single = not is_label and classes.units.min() < 1.001
    lone = is_single and any(pull.room < 2 * pull.step for pull in (down, up))
    # Where several classes are as rare, the unseen rows may fall into all of them.
    n_rare = float(np.sum(classes.units.min() / classes.units))
    down, up = (Pull(pull.step, pull.room * n_rare) for pull in (down, up))
    found = Unseen(down, up, seen=variance, lone=lone, undefined=undefined)
    if not is_label and np.any((outputs > outputs.min()) & (outputs < outputs.max())):
        # At chance a ghost from the other class costs nothing, but others would.
        fall = max(down.step, up.step * min(abs(score) / up.room, 1))
        padding = 2 * up.step * fall
        if is_rank and scorer.sample.groups is None:  # a group's step is generous
            padding += _one_more_miss(down.step, variance, classes.units.min())
        return found._replace(padding=padding)
    if n_averaged == 1:
        return found._replace(certain=1.0)
    # Averaged over seeds, a row is no longer just right or wrong.
    return found._replace(certain=1 / n_averaged, padding=2 * up.step * down.step)


def _one_more_miss(step: float, variance: float, n_rare: float) -> float:
    """Return the variance of another row of a kind that the model ranks at chance.

    One or two such rows make most of a good model's variance, and tell little about
    how common they are. Without any, or on ten rows, the pull covers them. Simulation
    chose the factor.
    """
    share = 1.25 * max(1 - (10 / n_rare) ** 2, 0)
    return share * step**2 * variance / (step**2 + variance or 1)


def _after_exact_values(scorer: Scorer) -> Unseen:
    """Allow a regressor whose errors did not vary to take one row for another."""
    y, shares, groups = scorer.sample.y, scorer.sample.shares, scorer.sample.groups
    if y.dtype.kind not in "iuf":
        return Unseen()
    order = np.argsort(y)
    low, high = order[[len(y) // 4, -1 - len(y) // 4]]
    low, high = (low, high) if y[low] < y[high] else order[[0, -1]]
    units = shares if groups is None else np.bincount(groups, shares)
    size = float(scorer.total_weight * (units @ units))
    return Unseen(*_try_ghosts(scorer, {Ghost(low, y[high]): size})[1:])


def _after_small_errors(scorer: Scorer) -> Unseen:
    """Allow a regressor a large error: a sample that lacks them looks precise too."""
    sample = scorer.sample
    if not is_regressor(scorer.versions.model.final) or sample.y.dtype.kind in "SU":
        return Unseen()
    values, shares = scorer.outputs(), sample.shares
    squares = np.square(values - scorer.truth)
    typical = np.partition(values, len(values) // 2)[len(values) // 2]
    error = math.copysign(_LARGE_ERROR * math.sqrt(squares @ shares), typical)
    size, excess = shares @ shares, squares - squares @ shares
    if sample.groups is not None and excess.any():  # as many rows as err together
        together = np.bincount(sample.groups, shares * excess)
        size = max(size, together @ together / (shares @ excess**2))
    ghost = Ghost(int(np.argmax(values == typical)), float(typical + error))
    _, down, up = _try_ghosts(scorer, {ghost: float(scorer.total_weight * size)})
    return Unseen(down, up, certain=1.0)


def _try_ghosts(scorer: Scorer, sizes: dict[Ghost, float]) -> tuple[float, Pull, Pull]:
    """Return the score, and the strongest pulls down and up. A size is one's weight."""
    before = float(np.mean([scorer.score(k) for k in scorer.probed]))

    def weigh(ghost: Ghost, n_units: int) -> float:
        weight = n_units * sizes[ghost]  # without weights, rows come whole
        return weight if scorer.sample.weight is not None else round(weight)

    def change(ghost: Ghost, n_units: int) -> float:
        weight = weigh(ghost, n_units)
        after = np.mean([scorer.score_with(k, ghost, weight) for k in scorer.probed])
        return float(after - before) if np.isfinite(after) else 0.0

    far = {ghost: change(ghost, _GHOSTS) for ghost in sizes}

    def strongest(side: int) -> Pull:
        ghost = max(far, key=lambda ghost: side * far[ghost])
        if side * far[ghost] <= 1e-13 * abs(before):
            return Pull()
        counts = [float(weigh(ghost, n) / sizes[ghost]) for n in (1, _GHOSTS)]
        return _fit_pull(counts, [side * change(ghost, 1), side * far[ghost]])

    return before, strongest(-1), strongest(1)


def _fit_pull(counts: list[float], effects: list[float]) -> Pull:
    """Find the pull that has these effects at two numbers of rows."""
    (few, many), (near, far) = counts, effects
    if near / few <= far / many:
        return Pull(far / many)
    # The reciprocal of the effect is linear in that of the count.
    slope = max((1 / near - 1 / far) / (1 / few - 1 / many), 1e-9 / far)
    return Pull(1 / slope, 1 / (1 / far - slope / many))


class _Classes:
    """How the weight of each class is spread over the units of a sample."""

    def __init__(self, sample: Sample, truth: np.ndarray, n_classes: int) -> None:
        self.count, self.truth, self._groups = n_classes, truth, sample.groups
        self._weight = np.ones(len(truth)) if sample.weight is None else sample.weight
        self._mass, self._class = self._weight, truth
        if sample.groups is not None:  # a part is a group's rows of one class
            width = truth.max() + 1
            parts, self._part = np.unique(
                sample.groups * width + truth, return_inverse=True
            )
            self._mass, self._class = (
                np.bincount(self._part, self._weight),
                parts % width,
            )
        self.totals = np.bincount(self._class, self._mass, n_classes)
        self._squares = np.bincount(self._class, self._mass**2, n_classes)
        present = self.totals > 0
        self.units = self.totals[present] ** 2 / self._squares[present]
        """The effective number of units of each class that has any."""

    def unit_weights(self, scorers: list[Scorer]) -> np.ndarray:
        """Return, by class, the weight of the rows that these models fail together."""
        sizes = np.full(len(self.totals), self._squares.sum() / self.totals.sum())
        np.divide(self._squares, self.totals, out=sizes, where=self.totals > 0)
        if self._groups is None:
            return sizes
        one_row = (self._weight @ self._weight) / self._weight.sum()
        seen, most = np.sum([self._spread_of_groups(s) for s in scorers], axis=0)
        # A group fails as one, until several wrong labels show otherwise.
        is_label = scorers[0].outputs().dtype.kind != "f"
        n_errors = is_label * np.sum(most / sizes) / one_row
        prior = (sizes / (1 + n_errors)) ** 2
        likeness = (seen + prior) / (most + prior)
        # Three groups cannot show otherwise.
        likeness = np.maximum(likeness, 3 * sizes / np.maximum(self.totals, sizes))
        return np.minimum(np.maximum(sizes * likeness, one_row), sizes)

    def _spread_of_groups(self, scorer: Scorer) -> list[np.ndarray]:
        """Return, by class, the groups' spread, and what it would be for equal rows."""
        truth, weight = self.truth, self._weight
        merit = _merit(scorer.outputs(), scorer.truth)
        merit -= np.bincount(truth, weight * merit)[truth] / self.totals[truth]
        together = np.bincount(self._part, weight * merit) ** 2
        at_most = self._mass * np.bincount(self._part, weight * merit**2)
        n_classes = len(self.totals)
        return [np.bincount(self._class, v, n_classes) for v in (together, at_most)]


def _merit(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return a number from 0 to 1 that is alike for rows that fare alike."""
    if outputs.dtype.kind != "f":
        return (outputs == truth).astype(np.float64)
    own = outputs if outputs.ndim == 1 else outputs[np.arange(len(truth)), truth]
    return (own - own.min()) / np.float64(np.ptp(own) or 1)


def _label_ghosts(
    labels: np.ndarray, truth: np.ndarray, classes: _Classes
) -> list[Ghost]:
    """Return the hits and misses among the rarest classes and the commonest."""
    n = classes.count
    true, said = classes.totals[:n], np.bincount(labels, minlength=n)
    known = np.flatnonzero((true + said > 0) | (n == 2))
    chosen = {known[true[known].argmin()], known[said[known].argmin()]}
    chosen.add(known[::-1][true[known][::-1].argmax()])
    if len(chosen) == 1:
        chosen.add((known[0] + 1) % n)
    donors = {int(label): int(np.argmax(labels == label)) for label in sorted(chosen)}
    return [Ghost(donors[b], a, b) for a, b in itertools.product(donors, repeat=2)]


def _soft_ghosts(
    support: np.ndarray, truth: np.ndarray, classes: _Classes
) -> list[Ghost]:
    """Return rows that look like a typical row of another class, or their own best."""
    totals = classes.totals[: classes.count]
    order = np.argsort(np.where(totals > 0, totals, np.inf))
    ghosts = []
    for own, other in itertools.permutations(order[:2].tolist()):
        merit = support[:, own] if support.ndim == 2 else support * (2 * own - 1)
        ghosts.append(Ghost(int(merit.argmax()), own))
        if len(rivals := np.flatnonzero(truth == other)):
            middle = len(rivals) // 2
            row = rivals[np.argpartition(merit[rivals], middle)[middle]]
            ghosts.append(Ghost(int(row), own))
    return ghosts

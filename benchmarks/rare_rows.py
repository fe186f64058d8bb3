"""Calibration where a few positive rows carry the score, and at scores near 1.

A row's score is normal, and higher for the positives. Two models share half of its
variance. The truth comes from scikit-learn's metrics on a very large sample.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from sklearn import metrics as reference

from skensemble import metrics

N_ROWS, N_SEEDS, GROUP_SIZE, N_TRUTH = 1000, 5, 4, 400_000
THRESHOLD = 2.5
SEPARATIONS = {"fair": 2.0, "near 1": 4.5}
WEAKER = 0.6  # the worse model's share of the separation

SCORES = {
    "accuracy": reference.accuracy_score,
    "precision": reference.precision_score,
    "recall": reference.recall_score,
    "f1": reference.f1_score,
    "balanced_accuracy": reference.balanced_accuracy_score,
    "matthews_corrcoef": reference.matthews_corrcoef,
    "roc_auc": reference.roc_auc_score,
    "average_precision": reference.average_precision_score,
    "neg_log_loss": reference.log_loss,
    "neg_brier_score": reference.brier_score_loss,
}
OF_LABELS = list(SCORES)[:6]


class Case(NamedTuple):
    """A score, on `n_rare` positive rows or groups."""

    scoring: str
    quality: str
    n_rare: int
    variant: str = "plain"
    """Or "seeds", "ensemble", "weights", "groups" or "scorer"."""

    def __str__(self):
        return f"rare, {self.variant}, {self.quality}, {self.scoring}, {self.n_rare}"


def cases():
    some = ["precision", "recall", "matthews_corrcoef", "roc_auc", "average_precision"]
    for variant, scores, counts in [
        ("plain", SCORES, (3, 5, 10, 30, 100)),
        *((v, some, (3, 20)) for v in ("seeds", "ensemble", "weights", "groups")),
        ("scorer", ["f1"], (3, 20)),
    ]:
        for quality in SEPARATIONS:
            yield from (Case(s, quality, n, variant) for s in scores for n in counts)


def probabilities(case, y, noise, strength=1.0):
    """Return a model's probabilities, given noise of variance 1."""
    separation = SEPARATIONS[case.quality]
    threshold = max(THRESHOLD, 0.7 * separation)
    return special.expit(2 * (strength * separation * y + noise - threshold))


def draw_noise(case, shared, random):
    """Add a model's own noise, of which a fifth differs between its seeds."""
    own = random.normal(size=len(shared))
    if case.variant in ("seeds", "ensemble"):
        own = 0.8**0.5 * own + 0.2**0.5 * random.normal(size=(N_SEEDS, len(shared)))
    return (shared + own) / 2**0.5


@functools.cache
def population(quality, is_ensemble):
    """Return as many positives as negatives, on the quantiles of their scores."""
    case, y = Case("", quality, 0, "ensemble"), np.arange(N_TRUTH) % 2
    if not is_ensemble:
        noise = special.ndtri((np.arange(N_TRUTH) // 2 + 0.5) / (N_TRUTH / 2))
        return y, probabilities(case, y, noise)
    random = np.random.default_rng(0)
    noise = draw_noise(case, random.normal(size=N_TRUTH), random)
    return y, probabilities(case, y, noise).mean(axis=0)


@functools.cache
def true_score(case):
    y, p = population(case.quality, case.variant == "ensemble")
    n_units = N_ROWS // GROUP_SIZE if case.variant == "groups" else N_ROWS
    weight = np.where(y, case.n_rare, n_units - case.n_rare)
    values = p > 0.5 if case.scoring in OF_LABELS else p
    score = SCORES[case.scoring](y, values, sample_weight=weight)
    return -score if case.scoring.startswith("neg_") else score


def f1_scorer(estimator, X, y):
    """A scorer that only its values tell about. scikit-learn's is ten times as slow."""
    flagged = estimator.predict(X)
    return 2 * (flagged @ y) / (flagged.sum() + y.sum())


def draw_sample(case, random):
    """Return the target, the noise that models share, and the options of a call."""
    options = {"scoring": f1_scorer if case.variant == "scorer" else case.scoring}
    units = np.arange(N_ROWS)
    if case.variant == "groups":
        options["groups"] = units = units // GROUP_SIZE
    if case.variant == "weights":
        options["sample_weight"] = random.lognormal(0, 0.7, N_ROWS)
    if case.variant == "ensemble":
        options["of"] = "ensemble"
    return (units < case.n_rare) * 1, random.normal(size=N_ROWS)[units], options


def trial(case, random, with_power):
    """Return what one test set shows, by name."""
    y, shared, options = draw_sample(case, random)
    truth = true_score(case)
    a, equal, worse = (
        probabilities(case, y, draw_noise(case, shared, random), strength)
        for strength in (1, 1, WEAKER)
    )
    if case.variant == "scorer":
        a, equal, worse = (1 * (p > 0.5) for p in (a, equal, worse))
    interval = metrics.prediction_score_interval(y, a, **options)
    compare = functools.partial(metrics.compare_predictions, y, a, **options)
    found = {
        "coverage": truth in interval,
        "false_verdicts": compare(equal).verdict in ("a", "b"),
        "width": interval.high - interval.low,
    }
    if with_power:
        found["power"] = compare(worse).verdict == "a"
    if case.variant == "plain" and case.scoring in PEERS:
        low, high, false, power = PEERS[case.scoring](y, a, equal, worse)
        found |= {"peer_coverage": low <= truth <= high, "peer_width": high - low}
        found |= {"peer_false_verdicts": false} if false is not None else {}
        found |= {"peer_power": power} if with_power and power is not None else {}
    return found


def wilson(hits):
    n, z2 = len(hits), stats.norm.ppf(0.975) ** 2
    if n == 0:
        return 0, 1
    reach = np.sqrt(z2 * (n * hits.var() + z2 / 4))
    return (hits.sum() + z2 / 2 + np.array([-reach, reach])) / (n + z2)


def mcnemar(a, b):
    """Return 1 or -1 if the exact test finds that a or b is right more often."""
    wins, losses = np.sum(a > b), np.sum(a < b)
    is_significant = special.bdtr(min(wins, losses), wins + losses, 0.5) <= 0.025
    return np.sign(wins - losses) * is_significant


def of_proportion(rows, y, *models):
    a, equal, worse = ((p > 0.5)[rows(y)] == y[rows(y)] for p in models)
    return *wilson(a), mcnemar(a, equal) != 0, mcnemar(a, worse) > 0


def delong(y, *models):
    def estimate(wins):
        by_class = (wins.mean(axis) for axis in (0, 1))
        return wins.mean(), 1.96 * sum(v.var(ddof=1) / len(v) for v in by_class) ** 0.5

    a, equal, worse = (1.0 * (p[y == 1, None] > p[y == 0]) for p in models)
    (auc, margin), false, real = map(estimate, (a, a - equal, a - worse))
    bounds = max(auc - margin, 0), min(auc + margin, 1)
    return *bounds, abs(false[0]) > false[1], real[0] > real[1]


# Each returns its bounds, whether it gave a false verdict, and whether the right one.
PEERS = {
    "accuracy": functools.partial(of_proportion, lambda y: y >= 0),
    "recall": functools.partial(of_proportion, lambda y: y == 1),
    "precision": lambda y, a, *_: (*wilson(y[a > 0.5]), None, None),
    "roc_auc": delong,
}

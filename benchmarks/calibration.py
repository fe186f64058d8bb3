"""How often intervals cover a known truth, and how often comparisons are right.

A finite population of rows and a finite pool of fitted seeds stand for all rows
and all seeds, so the truth can be computed. A trial draws from both. The cases with
few positive rows are in `rare_rows`, and those with a few large errors in `hard_rows`.
"""

import collections
import functools
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn import metrics as reference
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import SGDClassifier, SGDRegressor

from skensemble import metrics

from . import hard_rows, rare_rows

N_GROUPS, N_POOL, N_ENSEMBLES = 1500, 100, 200
LEAST_COVERAGE, MOST_FALSE = 0.93, 0.06
BATCH, MOST_TRIALS = 500, 4000

# The problem, the scoring, and scikit-learn's score of a probability or a value.
SCORES = {
    "accuracy": ("classes", "accuracy", lambda y, p: np.mean(y == (p > 0.5))),
    "accuracy near 1": ("easy", "accuracy", lambda y, p: np.mean(y == (p > 0.5))),
    "log loss": ("classes", "neg_log_loss", lambda y, p: -reference.log_loss(y, p)),
    "AUC": ("classes", "roc_auc", reference.roc_auc_score),
    "F1": ("classes", "f1", lambda y, p: reference.f1_score(y, p > 0.5)),
    "squared error": (
        "numbers",
        "neg_mean_squared_error",
        lambda y, values: -reference.mean_squared_error(y, values),
    ),
    "R²": ("numbers", "r2", reference.r2_score),
}


class Design(NamedTuple):
    """The size of a trial. With `grouped`, whole groups of about 20 rows are drawn."""

    n_seeds: int
    n_rows: int
    grouped: bool = False

    def __str__(self):
        return f"{self.n_seeds} seeds, {self.n_rows} rows{' in groups' * self.grouped}"


DESIGNS = [
    Design(3, 100),
    Design(50, 100),
    Design(10, 1000),
    Design(10, 1000, grouped=True),
    Design(3, 10_000),
    Design(50, 10_000),
]


class Recorded(BaseEstimator):
    """A model whose seeds' predictions for the test rows are known."""

    def __init__(self, values):
        self.values = values
        self.seeds_, self.classes_ = np.arange(len(values)), np.arange(2)

    def fit(self, X, y):
        return self


class RecordedRegressor(RegressorMixin, Recorded):
    def predict_members(self, X):
        return self.values


class RecordedClassifier(ClassifierMixin, Recorded):
    def predict_members(self, X):
        return (self.values > 0.5).view(np.int8)

    def predict_proba_members(self, X):
        return np.stack([1 - self.values, self.values], axis=-1)


class World:
    """A population, and what a pool of SGD fits predicts for it.

    Each row has a mirror image with its columns reversed and the same target. So
    a model that reads the columns in reverse is a different model, and exactly as
    good. The worse model's pool misses two columns.
    """

    def __init__(self, problem):
        self.problem, random = problem, np.random.default_rng(0)
        sizes = random.integers(10, 31, N_GROUPS)
        X, y = self._draw(np.arange(N_GROUPS).repeat(sizes), random)
        X, self.y = np.vstack([X, X[:, ::-1]]), np.tile(y, 2)
        self.groups = np.split(np.arange(len(X)), np.tile(sizes, 2).cumsum()[:-1])
        train = self._draw(np.arange(1000 if problem == "easy" else 200), random)
        self.pools = {"a": self._fit_pool(*train, X)}
        self.pools["equal"] = np.roll(self.pools["a"], len(y), axis=1)
        self.pools["worse"] = self._fit_pool(train[0][:, 1:-1], train[1], X[:, 1:-1])

    def _draw(self, groups, random):
        """Draw rows that share half their variance with their group."""
        shared = random.normal(size=(groups.max() + 1, 9))[groups]
        normal = (shared + random.normal(size=shared.shape)) / np.sqrt(2)
        X, noise = normal[:, :8], normal[:, 8]
        slopes = [0.06 if self.problem == "easy" else 0.3, 1, 0.5, 0]
        signal = X @ (slopes + slopes[::-1])
        if self.problem == "numbers":
            return X, signal + noise
        return X, (signal + noise * (0.05 if self.problem == "easy" else 1) > 0.5) * 1

    def _fit_pool(self, X, y, population):
        options = {"learning_rate": "constant", "tol": None, "max_iter": 5}
        if self.problem == "numbers":
            model = SGDRegressor(eta0=0.02, **options)
        else:
            model = SGDClassifier("log_loss", eta0=0.08, **options)
        pool = np.empty((N_POOL, len(population)))
        for seed in range(N_POOL):
            model.set_params(random_state=seed).fit(X, y)
            pool[seed] = population @ model.coef_.ravel() + model.intercept_
        return pool if self.problem == "numbers" else special.expit(pool)

    def draw_rows(self, design, random):
        """Return test rows, and their groups if the design has any."""
        if not design.grouped:
            return random.integers(len(self.y), size=design.n_rows), None
        drawn = random.integers(len(self.groups), size=design.n_rows // 20)
        parts = [self.groups[k] for k in drawn]
        return np.concatenate(parts), np.arange(len(parts)).repeat(
            list(map(len, parts))
        )

    def draw_model(self, pool, rows, n_seeds, random):
        """Return a model made of seeds from a pool."""
        seeds = random.integers(N_POOL, size=n_seeds)
        values = np.stack([self.pools[pool][seed].take(rows) for seed in seeds])
        kind = RecordedRegressor if self.problem == "numbers" else RecordedClassifier
        return kind(values)


get_world = functools.cache(World)


@functools.cache
def true_score(score, n_seeds):
    """Return the mean over seeds of the population's score, for ensembles of a size."""
    problem, _, function = SCORES[score]
    world = get_world(problem)
    # Each seed is drawn equally often, which leaves almost no Monte Carlo error.
    n_ensembles = N_POOL if n_seeds == 1 else N_ENSEMBLES
    seeds = np.random.default_rng(0).permutation(n_ensembles * n_seeds) % N_POOL
    pool = world.pools["a"]
    return np.mean(
        [function(world.y, pool[own].mean(0)) for own in seeds.reshape(-1, n_seeds)]
    )


def trial(score, of, design, random, with_power):
    """Return what one draw of rows and seeds shows, by name."""
    problem, scoring, _ = SCORES[score]
    world = get_world(problem)
    rows, groups = world.draw_rows(design, random)
    data = rows, world.y[rows]
    options = {"scoring": scoring, "of": of, "groups": groups}
    draw = functools.partial(
        world.draw_model, rows=rows, n_seeds=design.n_seeds, random=random
    )
    a, truth = draw("a"), true_score(score, 1 if of == "member" else design.n_seeds)
    equal = metrics.compare(a, draw("equal"), *data, **options)
    found = {
        "coverage": truth in metrics.score_interval(a, *data, **options),
        "false_verdicts": equal.verdict in ("a", "b"),
    }
    if with_power:
        contest = metrics.compare(a, draw("worse"), *data, **options)
        found |= {"power": contest.verdict == "a", "gap": contest.difference.mean}
    return found


def simulate(run_trial, seed, n_trials=None):
    """Return the mean of each thing that the trials show, and their number.

    Without `n_trials`, they go on for as long as chance could turn a hit into a miss
    or a miss into a hit.
    """
    random, found, n = np.random.default_rng(seed), collections.defaultdict(list), 0
    while n < (n_trials or MOST_TRIALS):
        for name, value in run_trial(
            random, with_power=n % 2 == 0 and n < BATCH
        ).items():
            found[name].append(value)
        n += 1
        if not n_trials and n % BATCH == 0 and is_settled(found, n):
            break
    if gaps := found.pop("gap", None):  # a z test that knows the true standard error
        found["peer_power"] = np.array(gaps) > 1.96 * np.std(gaps)
    return {name: np.mean(values) for name, values in found.items()} | {"trials": n}


def is_settled(found, n):
    """Tell whether both rates are over a standard error from their aims."""
    return all(
        abs(np.mean(found[name]) - aim) > np.sqrt(aim * (1 - aim) / n)
        for name, aim in [("coverage", LEAST_COVERAGE), ("false_verdicts", MOST_FALSE)]
    )


def cases():
    """Yield each case's name, and the function that runs one trial of it."""
    for design in DESIGNS:
        for score in SCORES:
            for of in ("member", "ensemble"):
                name = f"{design}, {score}, {of}"
                yield name, functools.partial(trial, score, of, design)
    for case in rare_rows.cases():
        yield str(case), functools.partial(rare_rows.trial, case)
    yield from hard_rows.cases()


def run(options):
    for name, run_trial in cases():
        if options.wants(name):
            rates = simulate(run_trial, seed=list(name.encode()))
            is_hit = (
                rates["coverage"] >= LEAST_COVERAGE
                and rates["false_verdicts"] <= MOST_FALSE
            )
            cells = (f"{what} {rate:.4g}" for what, rate in rates.items())
            print(
                f"{name:<54}", *cells, "" if is_hit else "MISSED", sep="  ", flush=True
            )

"""How often intervals cover a known truth, and how often comparisons are right.

A finite population of rows and a finite pool of fitted seeds stand for all rows
and all seeds, so the truth can be computed. A trial draws from both.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn import metrics as reference
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import SGDClassifier, SGDRegressor

from skensemble import metrics

N_GROUPS, N_POOL, N_ENSEMBLES = 1500, 100, 200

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
    n_trials: int
    grouped: bool = False

    def __str__(self):
        return f"{self.n_seeds} seeds, {self.n_rows} rows{' in groups' * self.grouped}"


DESIGNS = [
    Design(3, 100, 1000),
    Design(50, 100, 1000),
    Design(10, 1000, 1000),
    Design(10, 1000, 1000, grouped=True),
    Design(3, 10_000, 1000),
    Design(50, 10_000, 300),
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


class Rates(NamedTuple):
    """Shares of trials."""

    coverage: float
    false_verdicts: float
    """A winner among two equally good models."""
    power: float
    """The better model found, against a worse one."""
    best_power: float
    """That of a z test that is told the true standard error."""


def simulate(score, of, design):
    """Run the trials of one case."""
    problem, scoring, _ = SCORES[score]
    world, random = get_world(problem), np.random.default_rng(design)
    truth = true_score(score, 1 if of == "member" else design.n_seeds)
    covered, verdicts, contests = [], [], []
    for trial in range(design.n_trials):
        rows, groups = world.draw_rows(design, random)
        data, options = (rows, world.y[rows]), {"scoring": scoring, "of": of}
        draw = functools.partial(
            world.draw_model, rows=rows, n_seeds=design.n_seeds, random=random
        )
        compare = functools.partial(metrics.compare, groups=groups, **options)
        a = draw("a")
        interval = metrics.score_interval(a, *data, groups=groups, **options)
        covered.append(truth in interval)
        verdicts.append(compare(a, draw("equal"), *data).verdict in ("a", "b"))
        if trial % 3 == 0:
            contests.append(compare(a, draw("worse"), *data))
    gaps = np.array([contest.difference.mean for contest in contests])
    return Rates(
        np.mean(covered),
        np.mean(verdicts),
        np.mean([contest.verdict == "a" for contest in contests]),
        np.mean(gaps > 1.96 * gaps.std()),
    )


def run(options):
    print(f"{'':<58}covers  false verdicts  power (z test)")
    for design in DESIGNS:
        for score in SCORES:
            for of in ("member", "ensemble"):
                if options.wants(case := f"{design}, {score}, {of}"):
                    rates = simulate(score, of, design)
                    missed = not 0.93 <= rates.coverage <= 0.98 or rates[1] > 0.07
                    print(
                        f"{case:<58}{rates[0]:6.1%}{rates[1]:16.1%}{rates[2]:7.0%} "
                        f"({rates[3]:.0%}){'  missed' * int(missed)}",
                        flush=True,
                    )

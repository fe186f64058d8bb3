"""Stacks beside scikit-learn's, and seeds beside a loop."""

import warnings
from functools import partial

from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.parallel import Parallel, delayed

from skensemble import (
    BaggingTree,
    CVStacking,
    GradientBoostingLogistic,
    SeedEnsemble,
)

from . import peers
from .harness import OURS, race
from .tables import Table

LIGHT = [
    LogisticRegression(),
    GaussianNB(),
    DecisionTreeClassifier(max_depth=5, random_state=0),
]
HEAVY = [
    RandomForestClassifier(30, random_state=0),
    HistGradientBoostingClassifier(early_stopping=False),
    MLPClassifier((32,), max_iter=20, tol=0, random_state=0),
]
OWN = [
    BaggingTree(max_features="sqrt", random_state=0),
    GradientBoostingLogistic(100, n_seeds=1, random_state=0),
]
TEAMS = [
    ("light", LIGHT, 500),
    ("light", LIGHT, 30_000),
    ("heavy", HEAVY, 500),
    ("heavy", HEAVY, 5000),
    ("our", OWN, 10_000),
]


def synthetic(n_rows):
    X, y = make_classification(n_rows + 2000, n_informative=10, random_state=0)
    return Table(f"{n_rows} rows", X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def same_models(options):
    """Race both libraries with the same `n_jobs`, None included."""
    for team, models, n_rows in TEAMS:
        if not options.wants(case := f"{team} models, {n_rows} rows"):
            continue
        table, members = synthetic(n_rows), [(f"m{k}", m) for k, m in enumerate(models)]
        for n_jobs in [None, *options.threads]:
            for model in OWN:  # or scikit-learn's one job would use every core
                model.set_params(n_jobs=1 if n_jobs == 1 else None)
            settings = {"final_estimator": LogisticRegression(), "cv": 5}
            entries = {
                name: peers.as_is(kind(members, n_jobs=n_jobs, **settings), table)
                for name, kind in [(OURS, CVStacking), ("sklearn", StackingClassifier)]
            }
            if n_jobs and n_jobs > 1:  # start the worker processes, untimed
                entries["sklearn"].model.fit(table.X[:200], table.y[:200])
            n_threads = n_jobs or max(options.threads)
            peers.race_fits(
                f"{case}, n_jobs={n_jobs}", entries, table, options, n_threads
            )


def seeds(options):
    if not options.wants(case := "10 seeds of a forest"):
        return
    table, model = synthetic(3000), RandomForestClassifier(10)
    fits = [
        delayed(clone(model).set_params(random_state=seed).fit)(table.X, table.y)
        for seed in range(10)
    ]
    for n_threads in options.threads:
        ensemble = SeedEnsemble(model, n_jobs=n_threads)
        contenders = {
            OURS: partial(ensemble.fit, table.X, table.y),
            "joblib": partial(Parallel(n_threads), fits),
        }
        race(case, contenders, options, n_threads=n_threads)


def run(options):
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    same_models(options)
    seeds(options)

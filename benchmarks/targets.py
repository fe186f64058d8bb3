"""Several targets on one tree, beside scikit-learn's forest, XGBoost and CatBoost."""

from itertools import product

import numpy as np
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import skensemble as sk

from . import peers
from .harness import OURS
from .tables import Table, real_tables

# The columns of a public table that join its target, or replace its classes.
MORE_TARGETS = {"abalone": [5, 6, 7], "california": [2, 7], "satimage": range(24, 36)}


def make_targets(n_targets, n_signals, noise):
    """Make 20 features, and targets that each have a signal or mix a few."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 20), np.float32)
    a, b, c = (X[:, rng.integers(20, size=n_signals)] for _ in range(3))
    y = np.sin(2 * a) + 0.7 * b * (c > 0.0)
    if n_signals < n_targets:
        y = y @ rng.standard_normal((n_signals, n_targets))
    return X, scale(scale(y.astype(float)) + noise * rng.standard_normal(y.shape))


def tables(options):
    """Yield tables whose targets are standardized, which the peers need."""
    made_up = {
        "4 unrelated": make_targets(4, 4, 0.3),
        "16 unrelated": make_targets(16, 16, 0.3),
        "40 related": make_targets(40, 5, 0.7),
        "20 labels": make_multilabel_classification(
            8000, 40, n_classes=20, n_labels=3, length=150, random_state=0
        ),
    }
    for name in filter(options.wants, made_up):
        yield Table(name, *train_test_split(*made_up[name], random_state=0))
    for table in (t for t in real_tables(options) if t.name in MORE_TARGETS):
        names, parts = table.X.columns[MORE_TARGETS[table.name]], []
        for X, y in (table.X, table.y), (table.X_test, table.y_test):
            y = np.column_stack([X[names], y] if table.is_regression else [X[names]])
            parts.append((X.drop(columns=names).select_dtypes("number"), y * 1.0))
        (X, y), (X_test, y_test) = parts
        y, y_test = ((own - y.mean(axis=0)) / y.std(axis=0) for own in (y, y_test))
        yield Table(table.name, X, X_test, y, y_test)


def mean_r2(entry, table):
    """Return the targets' mean R²; for labels, that of their probabilities."""
    if table.is_regression:
        return r2_score(table.y_test, entry.model.predict(entry.X_test))
    shares = entry.model.predict_proba(entry.X_test)
    if isinstance(shares, list):
        shares = np.column_stack([own[:, 1] for own in shares])
    return r2_score(table.y_test, shares)


def race_forests(table, options, n_threads):
    kinds = sk.BaggingTree, RandomForestClassifier
    if table.is_regression:
        kinds = sk.BaggingTreeRegressor, RandomForestRegressor
    for max_features in 1.0, "sqrt":
        settings = {"max_features": max_features, "n_jobs": n_threads}
        models = (kind(random_state=0, **settings) for kind in kinds)
        entries = {
            name: peers.as_is(model, table)
            for name, model in zip([OURS, "scikit-learn"], models, strict=True)
        }
        case = f"{table.name}, forest, {max_features}"
        peers.race_fits(case, entries, table, options, n_threads, mean_r2)


def race_boosters(table, options, n_threads):
    kind, loss = sk.GradientBoostingLogistic, "MultiLogloss"
    if table.is_regression:
        kind, loss = sk.GradientBoostingSquared, "MultiRMSE"
    alike = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}
    ours = {"n_jobs": n_threads, "random_state": 0}
    one = alike | ours | {"n_seeds": 1, "max_features": 1.0}
    entries = {
        OURS: peers.as_is(kind(**one), table),
        "XGBoost": peers.xgboost(
            table, multi_strategy="multi_output_tree", n_jobs=n_threads, **alike
        ),
        "CatBoost": peers.catboost(
            table, loss_function=loss, thread_count=n_threads, **alike
        ),
    }
    case = f"{table.name}, booster"
    peers.race_fits(case, entries, table, options, n_threads, mean_r2)
    others = {"200 rounds": one | {"n_estimators": 200}, "defaults": ours}
    for name, settings in others.items():
        alone = {OURS: peers.as_is(kind(**settings), table)}
        peers.race_fits(f"{case}, {name}", alone, table, options, n_threads, mean_r2)


def run(options):
    for table, n_threads in product(tables(options), options.threads):
        race_forests(table, options, n_threads)
        race_boosters(table, options, n_threads)

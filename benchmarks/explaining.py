"""SHAP values and permutation importances, beside the peers' own."""

from functools import partial

import numpy as np
from sklearn import ensemble
from sklearn.inspection import permutation_importance

from skensemble import BaggingTree, BaggingTreeRegressor
from skensemble.inspection import feature_importance, shap_values

from . import boosting, peers
from .harness import OURS, race
from .synthetic import make_table
from .tables import real_tables

# training rows, columns, form, classes
SHAPES = [(6_000, 5, "float64", 0), (6_000, 20, "frame", 2), (3_000, 16, "float32", 4)]
N_TRAINING, N_ROWS = 6_000, 3_000


def some_rows(table, n_rows):
    """Return so many of a table's rows, which are repeated if there are too few."""
    rows = np.arange(n_rows) % len(table)
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def explainers(entries, table, n_threads):
    """Return, by name, a function from rows to their SHAP values."""
    from catboost import Pool

    categories = peers.categorical_columns(table.X)
    return {
        OURS: partial(shap_values, entries[OURS].model),
        "LightGBM": partial(entries["LightGBM"].model.predict, pred_contrib=True),
        "CatBoost": lambda X: entries["CatBoost"].model.get_feature_importance(
            Pool(X, cat_features=categories), type="ShapValues", thread_count=n_threads
        ),
    }


def race_shap(entries, table, options, n_threads):
    explain = explainers(entries, table, n_threads)
    for n_rows, calls, names in ((N_ROWS, 1, explain), (1, 20, [OURS, "LightGBM"])):
        contenders = {
            name: partial(explain[name], some_rows(entries[name].X_test, n_rows))
            for name in names
        }
        race(
            f"SHAP {table.name}, {n_rows} row(s)",
            contenders,
            options,
            n_threads=n_threads,
            score=lambda name, _: peers.held_out_loss(entries[name], table),
            calls=calls,
        )


def race_importances(case, ours, theirs, table, options, n_threads):
    """Race five shuffles a column. The score is the largest importance."""
    y = table.y_test[:N_ROWS]
    X, X_theirs = ours.X_test[:N_ROWS], theirs.X_test[:N_ROWS]
    contenders = {
        OURS: lambda: [i.mean for i in feature_importance(ours.model, X, y)],
        "scikit-learn": lambda: (
            permutation_importance(theirs.model, X_theirs, y).importances_mean
        ),
    }
    race(
        f"importance {table.name}, {case}",
        contenders,
        options,
        n_threads=n_threads,
        score=lambda _, means: max(means),
    )


def forests(table, n_threads):
    """Return our forest and scikit-learn's, at its defaults."""
    ours, theirs = BaggingTreeRegressor(), ensemble.RandomForestRegressor()
    if not table.is_regression:
        ours = BaggingTree(max_features="sqrt")
        theirs = ensemble.RandomForestClassifier()
    settings = {"n_jobs": n_threads, "random_state": 0}
    return (
        peers.as_is(ours.set_params(**settings), table),
        peers.as_codes(theirs.set_params(**settings), table),
    )


def run(options):
    made_up = [make_table(*shape) for shape in SHAPES]
    for table in (*made_up, *real_tables(options)):
        if not options.wants(table.name):
            continue
        table = table._replace(X=table.X[:N_TRAINING], y=table.y[:N_TRAINING])
        for n_threads in options.threads:
            ours = boosting.alike(table, n_threads)
            if not table.is_regression:  # one tree for all classes, as CatBoost has
                ours.set_params(multi_strategy="multi_output_tree")
            rivals = boosting.rivals(table, n_threads, 6)
            entries = {OURS: peers.as_is(ours, table)}
            entries |= {n: rivals[n] for n in ("LightGBM", "CatBoost", "scikit-learn")}
            levels = [table.X[n].nunique() for n in peers.categorical_columns(table.X)]
            if max(levels, default=0) > 255:  # more than scikit-learn takes
                hist = entries["scikit-learn"].model
                entries["scikit-learn"] = peers.as_codes(hist, table)
            pair = forests(table, n_threads)
            for entry in (*entries.values(), *pair):
                entry.model.fit(entry.X, table.y)
            race_shap(entries, table, options, n_threads)
            boosters = entries[OURS], entries["scikit-learn"]
            race_importances("booster", *boosters, table, options, n_threads)
            race_importances("forest", *pair, table, options, n_threads)

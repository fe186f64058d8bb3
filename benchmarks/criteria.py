"""Forests with another criterion or a limit on their trees, beside scikit-learn's."""

from itertools import product

import numpy as np
from scipy.sparse import issparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from skensemble import BaggingTree, BaggingTreeRegressor

from . import sparse, synthetic
from .harness import OURS
from .peers import as_codes, as_is, held_out_score, race_fits
from .tables import real_tables

N_TREES = {1.0: 4, "sqrt": 20}
"""By `max_features`, so that no fit of scikit-learn's takes long."""
FOR_NUMBERS = [
    {},
    {"criterion": "poisson"},
    {"criterion": "absolute_error"},
    {"min_samples_split": 10},
    {"min_impurity_decrease": 1e-4},
    {"min_weight_fraction_leaf": 1e-3},
    {"max_leaf_nodes": 100},
    {"monotonic_cst": 1},
]
FOR_CLASSES = [{}, {"criterion": "entropy"}, {"class_weight": "balanced_subsample"}]


def tables(options):
    for n_classes in (0, 2, 10):
        yield synthetic.make_table(20_000, 20, "float32", n_classes)
    yield (words := sparse.make_table(sparse.word_counts, 3000, 10_000, 5))
    name = words.name.replace("5 classes", "regression")
    yield words._replace(name=name, y=words.y * 1.0, y_test=words.y_test * 1.0)
    yield from real_tables(options)


def run(options):
    for table in tables(options):
        kinds, cases = (BaggingTree, RandomForestClassifier), FOR_CLASSES
        if table.is_regression:
            kinds, cases = (BaggingTreeRegressor, RandomForestRegressor), FOR_NUMBERS
            least = min(table.y.min(), 0)  # for Poisson
            table = table._replace(y=table.y - least, y_test=table.y_test - least)
        for own, max_features, n_threads in product(cases, N_TREES, options.threads):
            case = f"{table.name}, {own}, {max_features}"
            # scikit-learn takes half a minute a tree for medians on a sparse table.
            is_slow = "absolute_error" in case and issparse(table.X)
            if is_slow or not options.wants(case):
                continue
            settings = own | {"max_features": max_features, "n_jobs": n_threads}
            settings["n_estimators"] = N_TREES[max_features]
            if "monotonic_cst" in own:  # on the first feature
                settings["monotonic_cst"] = np.arange(table.X.shape[1]) == 0
            ours, theirs = (kind(random_state=0, **settings) for kind in kinds)
            entries = {
                OURS: as_is(ours, table),
                "scikit-learn": as_codes(theirs, table),
            }
            race_fits(case, entries, table, options, n_threads, held_out_score)

"""Forests with another criterion or a limit on their trees, beside scikit-learn's."""

from itertools import product

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from skensemble import BaggingTree, BaggingTreeRegressor

from . import sparse, synthetic
from .harness import OURS
from .peers import as_codes, as_is, held_out_score, race_fits
from .tables import real_tables

N_TREES = 4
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
    for n_classes in (0, 5):
        yield sparse.make_table(sparse.word_counts, 3000, 10_000, n_classes)
    yield from real_tables(options)


def run(options):
    for table in tables(options):
        kinds, cases = (BaggingTree, RandomForestClassifier), FOR_CLASSES
        if table.is_regression:
            kinds, cases = (BaggingTreeRegressor, RandomForestRegressor), FOR_NUMBERS
            least = min(table.y.min(), 0)  # for Poisson
            table = table._replace(y=table.y - least, y_test=table.y_test - least)
        for own, max_features, n_threads in product(
            cases, (1.0, "sqrt"), options.threads
        ):
            case = f"{table.name}, {own}, {max_features}"
            if not options.wants(case):
                continue
            settings = own | {"max_features": max_features, "n_jobs": n_threads}
            if "monotonic_cst" in own:  # on the first feature
                settings["monotonic_cst"] = np.arange(table.X.shape[1]) == 0
            ours, theirs = (kind(N_TREES, random_state=0, **settings) for kind in kinds)
            entries = {
                OURS: as_is(ours, table),
                "scikit-learn": as_codes(theirs, table),
            }
            race_fits(case, entries, table, options, n_threads, held_out_score)

"""Full-depth forests, beside scikit-learn-intelex and scikit-learn."""

from itertools import product

from sklearn import ensemble
from sklearnex import ensemble as intelex

from skensemble import BaggingTree, BaggingTreeRegressor

from .harness import OURS
from .peers import as_codes, as_is, held_out_score, race_all
from .synthetic import tree_tables


def count_trees(table):
    """Grow fewer trees on large tables, where the peers take seconds for each."""
    cells = table.X.shape[0] * table.X.shape[1]
    return 2 * min(max(40_000_000 // cells, 1), 50)


def run(options):
    for table in tree_tables(options):
        ours = BaggingTreeRegressor if table.is_regression else BaggingTree
        name = "RandomForest" + ("Regressor" if table.is_regression else "Classifier")
        for max_features, n_threads in product((1.0, "sqrt"), options.threads):
            settings = {
                "n_estimators": count_trees(table),
                "max_features": max_features,
                "n_jobs": n_threads,
                "random_state": 0,
            }
            entries = {
                OURS: as_is(ours(**settings), table),
                "intelex": as_codes(getattr(intelex, name)(**settings), table),
                "scikit-learn": as_codes(getattr(ensemble, name)(**settings), table),
            }
            case = f"{table.name}, {count_trees(table)} trees, {max_features}"
            race_all(case, entries, table, options, n_threads, held_out_score)

"""200 stumps of each kind, beside trees of depth 1 and scikit-learn's AdaBoost."""

from itertools import product

from sklearn.ensemble import AdaBoostClassifier

from skensemble import AdaBoostStump

from . import peers
from .boosting import rivals
from .harness import OURS
from .synthetic import tree_tables


def run(options):
    for table in tree_tables(options, tasks=(2,)):
        for n_threads, algorithm in product(options.threads, ("discrete", "real")):
            ours = AdaBoostStump(algorithm=algorithm, n_jobs=n_threads)
            others = rivals(table, n_threads, depth=1, rate=0.5)
            entries = {OURS: peers.as_is(ours, table)}
            entries |= {
                name: others[name] for name in ("LightGBM", "XGBoost", "CatBoost")
            }
            if algorithm == "discrete":
                classic = AdaBoostClassifier(n_estimators=200)
                entries["scikit-learn"] = peers.as_codes(classic, table)
            case = f"{algorithm} {table.name}"
            peers.race_all(
                case, entries, table, options, n_threads, peers.held_out_score
            )

"""200 stumps, beside boosted trees of depth 1 and scikit-learn's AdaBoost."""

from sklearn.ensemble import AdaBoostClassifier

from skensemble import AdaBoostStump

from . import peers
from .boosting import rivals
from .harness import OURS
from .synthetic import tree_tables


def run(options):
    for table in tree_tables(options, tasks=(2,)):
        for n_threads in options.threads:
            others = rivals(table, n_threads, depth=1, rate=0.5)
            entries = {
                OURS: peers.as_is(AdaBoostStump(n_jobs=n_threads), table),
                "LightGBM": others["LightGBM"],
                "XGBoost": others["XGBoost"],
                "CatBoost": others["CatBoost"],
                "scikit-learn": peers.as_codes(
                    AdaBoostClassifier(n_estimators=200), table
                ),
            }
            peers.race_all(
                table.name, entries, table, options, n_threads, peers.held_out_score
            )

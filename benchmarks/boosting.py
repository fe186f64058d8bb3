"""200 boosted trees of depth 6, one seed, beside the peers at the same settings."""

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from skensemble import GradientBoostingLogistic, GradientBoostingSquared

from . import peers
from .harness import OURS
from .synthetic import tree_tables


def rivals(table, n_threads, depth, rounds=200, rate=0.1):
    """Return the four gradient boosting libraries, set alike."""
    shared = {"max_depth": depth, "learning_rate": rate}
    named = shared | {"n_estimators": rounds, "reg_lambda": 1.0}
    light = named | {"num_leaves": 2**depth, "n_jobs": n_threads}
    hist = (
        HistGradientBoostingRegressor
        if table.is_regression
        else HistGradientBoostingClassifier
    )(
        max_iter=rounds,
        max_leaf_nodes=None,
        l2_regularization=1.0,
        early_stopping=False,
        **shared,
    )
    # Without one_hot_max_size, CatBoost spends most of its time on category statistics.
    cat = named | {"border_count": 254, "one_hot_max_size": 255, "bootstrap_type": "No"}
    return {
        "LightGBM": peers.lightgbm(table, **light),
        "quantized": peers.lightgbm(table, use_quantized_grad=True, **light),
        "XGBoost": peers.xgboost(table, n_jobs=n_threads, **named),
        "CatBoost": peers.catboost(table, thread_count=n_threads, **cat),
        "scikit-learn": peers.as_is(hist, table),
    }


def alike(table, n_threads):
    """Return our booster, set as the `rivals` of depth 6 are."""
    kind = GradientBoostingSquared if table.is_regression else GradientBoostingLogistic
    return kind(
        200,
        n_seeds=1,
        learning_rate=0.1,
        max_depth=6,
        min_samples_leaf=20,
        l2_regularization=1.0,
        max_features=1.0,
        n_jobs=n_threads,
    )


def run(options):
    for table in tree_tables(options):
        for n_threads in options.threads:
            ours = peers.as_is(alike(table, n_threads), table)
            entries = {OURS: ours} | rivals(table, n_threads, 6)
            peers.race_fits(table.name, entries, table, options, n_threads)

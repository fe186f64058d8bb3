"""90% prediction intervals from default settings: score, coverage and time."""

import math
import statistics
from functools import partial

import numpy as np
from sklearn.model_selection import train_test_split

from skensemble import GradientBoostingQuantile

from . import peers
from .harness import OURS, race
from .tables import real_tables

CONFIDENCE, ENDS = 0.9, [0.05, 0.95]
FOREST = "quantile-forest"


def interval_score(y, intervals):
    """Return Winkler's score: the width, plus a penalty on each miss's distance."""
    low, high = intervals.T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return np.mean(high - low + 2 / (1 - CONFIDENCE) * misses)


def coverage(y, intervals):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


def ours(table, n_threads):
    model = GradientBoostingQuantile(n_jobs=n_threads, random_state=0)
    model.fit(table.X, table.y)
    return model.predict_interval(table.X_test, confidence=CONFIDENCE)


def two_models(table, n_threads, X, y):
    """Fit LightGBM for each end, and return a function that predicts intervals."""
    settings = {"objective": "quantile", "n_jobs": n_threads}
    models = [peers.lightgbm(table, alpha=end, **settings).model for end in ENDS]
    models = [model.fit(X, y) for model in models]
    return lambda X: np.column_stack([model.predict(X) for model in models])


def lightgbm(table, n_threads):
    return two_models(table, n_threads, table.X, table.y)(table.X_test)


def conformalized(table, n_threads):
    """Widen LightGBM's intervals until they cover a held-out fifth of the rows."""
    X, X_held, y, held = train_test_split(
        table.X, table.y, test_size=0.2, random_state=0
    )
    predict = two_models(table, n_threads, X, y)
    low, high = predict(X_held).T
    misses = np.sort(np.maximum(low - held, held - high))
    margin = misses[min(math.ceil(CONFIDENCE * (len(held) + 1)), len(held)) - 1]
    return predict(table.X_test) + np.array([-margin, margin])


def catboost(table, n_threads):
    loss = "MultiQuantile:alpha={},{}".format(*ENDS)
    model, X, X_test = peers.catboost(table, loss_function=loss, thread_count=n_threads)
    return model.fit(X, table.y).predict(X_test, thread_count=n_threads)


def quantile_forest(table, n_threads):
    from quantile_forest import RandomForestQuantileRegressor

    forest = RandomForestQuantileRegressor(n_jobs=n_threads, random_state=0)
    _, X, X_test = peers.as_codes(forest, table)
    return forest.fit(X, table.y).predict(X_test, quantiles=ENDS)


METHODS = {
    OURS: ours,
    "LightGBM": lightgbm,
    "conformalized": conformalized,
    "CatBoost": catboost,
    FOREST: quantile_forest,
}


def run(options):
    n_threads, outcomes = min(options.threads), []
    for table in real_tables(options):
        if not table.is_regression:
            continue
        results = race(
            table.name,
            {name: partial(fit, table, n_threads) for name, fit in METHODS.items()},
            options,
            n_threads=n_threads,
            score=lambda _, intervals, y=table.y_test: interval_score(y, intervals),
        )
        covered = {name: coverage(table.y_test, r.value) for name, r in results.items()}
        print("    covered:", " | ".join(f"{k} {v:.1%}" for k, v in covered.items()))
        outcomes.append((results, covered))
    if outcomes and len(outcomes[0][0]) > 1:
        summarize(*zip(*outcomes, strict=True))


def summarize(results, covered):
    best = [min(r.score for name, r in row.items() if name != OURS) for row in results]
    for name in results[0]:
        ratios = [row[name].score / b for row, b in zip(results, best, strict=True)]
        shares = [row[name] for row in covered]
        print(
            f"{name}: {statistics.geometric_mean(ratios):.3f} of the best peer's "
            f"score; covers {np.mean(shares):.1%}, at worst {min(shares):.1%}"
        )
    if FOREST in results[0]:
        ratios = [row[OURS].seconds / row[FOREST].seconds for row in results]
        print(
            f"time over {FOREST}'s: {statistics.geometric_mean(ratios):.2f}, at worst "
            f"{max(ratios):.2f}"
        )

"""Every public method beside its peer's, on shapes that nothing was tuned to."""

import numpy as np
from scipy import sparse
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from skensemble import AdaBoostStump, BaggingTree, GradientBoostingLogistic

from . import peers
from .harness import OURS, race
from .synthetic import make_table
from .tables import Table

METHODS = [
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "apply",
]
STAGED = ["staged_predict", "staged_predict_proba"]


def text_like(n_rows=20_000, n_columns=2_000):
    """Make counts of words: 40 a row, most of them rare."""
    rng = np.random.default_rng(0)
    words = (n_columns ** rng.random((2 * n_rows, 40))).astype(np.int32)
    starts = np.arange(0, words.size + 1, 40, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(words.size, np.float32), words.ravel(), starts))
    X.sum_duplicates()
    signal = X @ rng.standard_normal(X.shape[1])
    y = (signal > np.median(signal)).astype(int)
    return Table("", X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


# Each with the number of trees or rounds that keeps the peers' turns short.
SHAPES = {
    "50 rows": (lambda: make_table(50, 8, "float64", 2), 100),
    "2,000 columns": (lambda: make_table(1_000, 2_000, "float64", 2), 20),
    "100 classes": (lambda: make_table(10_000, 12, "float32", 100), 10),
    "3M rows": (lambda: make_table(3_000_000, 8, "float32", 2), 2),
    "frame": (lambda: make_table(8_000, 12, "frame", 3), 50),
    "weights": (lambda: make_table(30_000, 10, "weights", 3), 30),
    "sparse": (text_like, 30),
}


def pairs(table, n, n_threads):
    """Yield each of our models with its peer."""
    forest = {"n_estimators": n, "max_features": "sqrt", "n_jobs": n_threads}
    boosting = {"learning_rate": 0.1, "n_jobs": n_threads}
    alike = {"max_leaf_nodes": 31, "min_samples_leaf": 20, "max_features": 1.0}
    yield BaggingTree(**forest), peers.as_codes(RandomForestClassifier(**forest), table)
    yield (
        GradientBoostingLogistic(n, n_seeds=1, **alike, **boosting),
        peers.lightgbm(table, n_estimators=n, reg_lambda=1.0, **boosting),
    )
    yield (
        AdaBoostStump(n, n_jobs=n_threads),
        peers.as_codes(AdaBoostClassifier(n_estimators=n), table),
    )


def race_methods(case, entries, options, n_threads):
    for name in METHODS + STAGED:
        if all(hasattr(entry.model, name) for entry in entries.values()):

            def call(entry, name=name):
                result = getattr(entry.model, name)(entry.X_test[:20_000])
                return sum(1 for _ in result) if name in STAGED else result

            calls = {who: lambda e=entry: call(e) for who, entry in entries.items()}
            race(f"{name} {case}", calls, options, n_threads=n_threads)


def run(options):
    n_threads = max(options.threads)
    np.seterr(divide="ignore")  # a forest's log probabilities
    for shape in filter(options.wants, SHAPES):
        table, n = SHAPES[shape][0](), SHAPES[shape][1]
        for ours, peer in pairs(table, n, n_threads):
            case = f"{type(ours).__name__}, {shape}"
            entries = {OURS: peers.as_is(ours, table), type(peer.model).__name__: peer}
            peers.race_fits(
                case, entries, table, options, n_threads, peers.held_out_score
            )
            race_methods(case, entries, options, n_threads)
    if options.wants("GridSearchCV"):
        table = make_table(3_000, 20, "float64", 2)
        for ours, peer in pairs(table, 50, None):
            entries = {
                who: peers.as_is(
                    GridSearchCV(m, {"n_estimators": [25, 50]}, n_jobs=n_threads), table
                )
                for who, m in [(OURS, ours), (type(peer.model).__name__, peer.model)]
            }
            case = f"{type(ours).__name__}, GridSearchCV"
            peers.race_fits(
                case, entries, table, options, n_threads, peers.held_out_score
            )

"""A grid of 16 settings × 5 folds × 8 seeds, beside GridSearchCV."""

from functools import partial

from joblib import parallel_config
from sklearn.model_selection import GridSearchCV

from skensemble import SeedEnsembleLogisticRegressionCV

from .harness import OURS, race
from .logistic import N_EPOCHS, dense, sgd_classifier, text

N_SEEDS = 8
RATES = [0.001, 0.003, 0.01, 0.03]
ALPHAS = [1e-5, 1e-4, 1e-3, 1e-2]

CASES = {
    "2k x 32": (lambda: dense(2000, 32), 0.0),
    "20k x 32": (lambda: dense(20_000, 32), 0.0),
    "100k x 32": (lambda: dense(100_000, 32), 0.0),
    "5k x 32, elastic net": (lambda: dense(5000, 32), 0.5),
    "5k x 256": (lambda: dense(5000, 256), 0.0),
    "2k x 32, 10 classes": (lambda: dense(2000, 32, 10), 0.0),
    "sparse 5k x 20k": (lambda: text(5000, 20_000), 0.0),
}


def search_ours(table, l1_ratio, n_threads):
    search = SeedEnsembleLogisticRegressionCV(
        {"learning_rate": rates(table), "alpha": ALPHAS},
        n_seeds=N_SEEDS,
        l1_ratio=l1_ratio,
        schedule="constant",
        max_iter=N_EPOCHS,
        tol=None,
        n_jobs=n_threads,
        random_state=0,
    )
    return search.fit(table.X, table.y)


def search_sklearn(table, l1_ratio, n_threads):
    penalty = {"penalty": "elasticnet", "l1_ratio": l1_ratio} if l1_ratio else {}
    grid = {"eta0": rates(table), "alpha": ALPHAS, "random_state": range(N_SEEDS)}
    search = GridSearchCV(sgd_classifier(table, **penalty), grid, n_jobs=n_threads)
    with parallel_config(backend="loky"):  # processes scale better than threads here
        return search.fit(table.X, table.y)


def rates(table):
    return [rate * (10 if table.name == "text" else 1) for rate in RATES]


def run(options):
    print("Search and refit (test accuracy of the chosen model)")
    for case, (make, l1_ratio) in CASES.items():
        if not options.wants(case):
            continue
        table = make()
        for n in options.threads:
            search_sklearn(dense(50, 2), l1_ratio, n)  # starts the peer's processes
            contenders = {
                OURS: partial(search_ours, table, l1_ratio, n),
                "GridSearchCV": partial(search_sklearn, table, l1_ratio, n),
            }
            race(
                case,
                contenders,
                options,
                n_threads=n,
                score=lambda _, search, t=table: search.score(t.X_test, t.y_test),
            )

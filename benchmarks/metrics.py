"""What an interval costs, on 32 seeds and 100,000 rows, and an AUC on a million."""

from functools import partial

import numpy as np
from scipy import stats
from sklearn import metrics as reference
from sklearn.datasets import make_classification
from sklearn.linear_model import SGDRegressor

from skensemble import SeedEnsemble, SeedEnsembleLogisticRegression, metrics

from .harness import OURS, race

N_SEEDS, N_ROWS, N_TRAIN = 32, 100_000, 5000

# The members' prediction that each mean over rows needs.
MEANS = {
    "accuracy": "predict_members",
    "neg_log_loss": "predict_proba_members",
    "neg_brier_score": "predict_proba_members",
    "neg_mean_squared_error": "predict_members",
}
# The function, its input, and the resamples. SciPy's default of 9,999 takes minutes.
OTHERS = {
    "roc_auc": (reference.roc_auc_score, "decision_function", 200),
    "average_precision": (reference.average_precision_score, "decision_function", 200),
    "f1": (reference.f1_score, "predict", 1000),
    "r2": (reference.r2_score, "predict", 2000),
}


def calls(a, b, X, y, scoring):
    """Return each call by name, with the models that it must predict with."""
    one = {
        "seed_interval": metrics.seed_interval,
        "score_interval, member": partial(metrics.score_interval, of="member"),
        "score_interval, ensemble": metrics.score_interval,
    }
    cases = {k: (partial(f, a, X, y, scoring=scoring), [a]) for k, f in one.items()}
    for of in ("member", "ensemble"):
        call = partial(metrics.compare, a, b, X, y, scoring=scoring, of=of)
        cases[f"compare, {of}"] = call, [a, b]
    return cases


def predict(method, models, X):
    for model in models:
        getattr(model, method)(X)


def bootstrap(function, method, n_resamples, models, X, y):
    """Resample rows alone, for the ensembles alone: less than we compute."""

    def statistic(y, *predictions):
        return np.subtract.reduce([function(y, values) for values in predictions])

    data = y, *(getattr(model, method)(X) for model in models)
    options = {"paired": True, "vectorized": False, "method": "percentile", "batch": 20}
    return stats.bootstrap(data, statistic, n_resamples=n_resamples, rng=0, **options)


def million_rows(options, n_threads):
    X, y = make_classification(N_TRAIN + 1_000_000, 8, random_state=0)
    model = SeedEnsembleLogisticRegression(16, random_state=0, n_jobs=n_threads)
    model.fit(X[:N_TRAIN], y[:N_TRAIN])
    X, y = X[N_TRAIN:], y[N_TRAIN:]
    contenders = {
        OURS: partial(metrics.score_interval, model, X, y, scoring="roc_auc"),
        "the bare score": partial(reference.get_scorer("roc_auc"), model, X, y),
    }
    race("roc_auc: a million rows", contenders, options, n_threads=n_threads)


def run(options):
    X, labels = make_classification(N_TRAIN + N_ROWS, 32, random_state=0)
    numbers = X[:, 0] + labels
    for n_threads in options.threads:
        if options.wants("a million rows"):
            million_rows(options, n_threads)
        for scoring in [*MEANS, *OTHERS]:
            if not options.wants(scoring):
                continue
            if scoring in ("r2", "neg_mean_squared_error"):
                y, make = numbers, partial(SeedEnsemble, SGDRegressor(), n_jobs=1)
            else:
                y, make = (
                    labels,
                    partial(SeedEnsembleLogisticRegression, n_jobs=n_threads),
                )
            a, b = (
                make(n_seeds=N_SEEDS, random_state=seed).fit(X[:N_TRAIN], y[:N_TRAIN])
                for seed in (0, 1)
            )
            test = X[N_TRAIN:], y[N_TRAIN:]
            cases = calls(a, b, *test, scoring)
            if scoring == "neg_brier_score":
                cases["diversity"] = partial(metrics.diversity, a, *test), [a]
            for name, (call, models) in cases.items():
                if scoring in MEANS:
                    peer = {
                        "prediction": partial(predict, MEANS[scoring], models, test[0])
                    }
                else:
                    peer = {
                        "scipy": partial(bootstrap, *OTHERS[scoring], models, *test)
                    }
                race(
                    f"{scoring}: {name}",
                    {OURS: call} | peer,
                    options,
                    n_threads=n_threads,
                )

"""How often the 95% intervals of `feature_importance` hold the truth."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

import skensemble as sk
from skensemble.inspection import feature_importance

N_SIGNAL, N_NOISE = 2, 8
N_FITS, N_TESTS = 50, 400


class Case(NamedTuple):
    name: str
    scoring: str
    n_rows: int = 300
    cuts: tuple[float, ...] = ()
    """The values of a regression target at which the class changes."""
    group_size: int = 1
    is_skewed: bool = False
    """Whether errors are log-normal and rows have weights."""


CASES = [
    Case("regression", "r2"),
    Case("20 rows", "r2", 20),
    Case("skewed errors, weights", "neg_mean_squared_error", is_skewed=True),
    Case("30 groups of 10", "r2", group_size=10),
    Case("median error, by its scorer", "neg_median_absolute_error"),
    Case("accuracy", "accuracy", cuts=(0,)),
    Case("accuracy, 30 rows", "accuracy", 30, (0,)),
    Case("log loss, 3 classes", "neg_log_loss", cuts=(-0.6, 0.6)),
    Case("AUC", "roc_auc", cuts=(0,)),
    Case("AUC, 30 groups of 10", "roc_auc", cuts=(0,), group_size=10),
    Case("AUC, 4% positives", "roc_auc", cuts=(2.6,)),
    Case("F1, 4% positives", "f1", cuts=(2.6,)),
]


def draw(case, n_rows, rng):
    """Return X, y and keywords. A group shares its errors and every other column."""
    groups = np.arange(n_rows) // case.group_size
    X, errors = (
        rng.standard_normal((n_rows, N_SIGNAL + N_NOISE)),
        rng.standard_normal(n_rows),
    )
    X[:, ::2] = X[groups, ::2]
    y = X[:, 0] + X[:, 1] / 2 + (np.exp(errors) if case.is_skewed else errors)[groups]
    options = {"scoring": case.scoring, "groups": groups}
    if case.is_skewed:
        options["sample_weight"] = rng.exponential(size=n_rows)
    return X, np.digitize(y, case.cuts) if case.cuts else y, options


def models(case):
    if case.cuts:
        forest = sk.BaggingTree(30, max_features="sqrt")
        return sk.GradientBoostingLogistic(30), forest, LogisticRegression()
    forest = sk.BaggingTreeRegressor(30)
    return sk.GradientBoostingSquared(30), forest, LinearRegression()


def measure(model, case, n_rows, rng):
    X, y, options = draw(case, n_rows, rng)
    return feature_importance(
        model, X, y, **options, random_state=int(rng.integers(999))
    )


def noise_coverage(model, case, rng, n_fits):
    """Return the share of noise columns whose interval holds 0, over fresh fits."""
    held = []
    for _ in range(n_fits):
        if "random_state" in model.get_params():
            model.set_params(random_state=int(rng.integers(2**31)), n_jobs=None)
        model.fit(*draw(case, 400, rng)[:2])
        found = measure(model, case, case.n_rows, rng).intervals
        held += [0 in interval for interval in found[N_SIGNAL:]]
    return np.mean(held)


def signal_coverage(model, case, rng, n_tests):
    """Return the share of intervals that hold a fitted model's drop on many rows."""
    model.fit(*draw(case, 400, rng)[:2])
    truths = measure(model, case._replace(group_size=1), 100_000, rng).intervals[
        :N_SIGNAL
    ]
    tests = (measure(model, case, case.n_rows, rng) for _ in range(n_tests))
    return np.mean(
        [[t.mean in found[j] for j, t in enumerate(truths)] for found in tests]
    )


def run(options):
    print(f"{'':<30}noise: booster forest linear | signal: linear")
    for case in CASES:
        if options.wants(case.name):
            rng, share = np.random.default_rng(0), 8 if "scorer" in case.name else 1
            noise = [
                noise_coverage(m, case, rng, N_FITS // share) for m in models(case)
            ]
            signal = signal_coverage(models(case)[-1], case, rng, N_TESTS // share)
            cells = "".join(f"{value:8.1%}" for value in (*noise, signal))
            print(f"{case.name:<34}{cells}", flush=True)

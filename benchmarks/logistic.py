"""Seeds of logistic SGD: speed at equal work, and the accuracy of the defaults."""

import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble import SeedEnsembleLogisticRegression

from .harness import OURS, race
from .tables import Table, real_tables

N_SEEDS, N_EPOCHS, N_TEST = 32, 10, 5000
RATE, ALPHA = 0.01, 1e-4


def labelled(name, X, margins, rng):
    """Draw labels from a softmax of the margins, and hold out `N_TEST` rows."""
    y = np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)
    return Table(name, X[N_TEST:], X[:N_TEST], y[N_TEST:], y[:N_TEST])


def dense(n_rows, n_columns, n_classes=2, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + N_TEST, n_columns), dtype)
    coef = rng.normal(0, 2 / n_columns**0.5, (n_columns, n_classes)).astype(dtype)
    return labelled("dense", X, X @ coef, rng)


def text(n_rows, n_words, n_classes=2, *, length=50, signal=2.0, tfidf=True):
    """Documents whose words follow Zipf's law, so that most columns are rare."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(10, n_words + 10)
    n = n_rows + N_TEST
    words = rng.choice(n_words, n * length, p=frequency / frequency.sum())
    cells = np.arange(n, dtype=np.int32).repeat(length), words.astype(np.int32)
    X = sparse.csr_array((np.ones(n * length), cells), shape=(n, n_words))
    margins = X @ rng.normal(size=(n_words, n_classes))
    margins = (margins - margins.mean(axis=0)) * signal / margins.std(axis=0)
    X = TfidfTransformer().fit_transform(X) if tfidf else X
    return labelled("text", X, margins, rng)


def as_frame(table):
    return table._replace(X=pd.DataFrame(table.X), X_test=pd.DataFrame(table.X_test))


def with_weights(table):
    return table._replace(weight=np.random.default_rng(0).uniform(0.5, 2, len(table.y)))


CASES = {
    "2k x 32": lambda: dense(2000, 32),
    "100k x 32": lambda: dense(100_000, 32),
    "1M x 32": lambda: dense(1_000_000, 32),
    "100k x 5": lambda: dense(100_000, 5),
    "20k x 256": lambda: dense(20_000, 256),
    "5k x 800": lambda: dense(5000, 800),
    "20k x 32, 10 classes": lambda: dense(20_000, 32, 10),
    "20k x 50, float64 frame": lambda: as_frame(dense(20_000, 50, dtype=np.float64)),
    "20k x 32, weights": lambda: with_weights(dense(20_000, 32)),
    "sparse 20k x 20k": lambda: text(20_000, 20_000),
    "sparse 5k x 20k, 8 classes": lambda: text(5000, 20_000, 8),
}
TEXT_CASES = {
    f"text {n_rows // 1000}k, {'tf-idf' if tfidf else 'counts'}, signal {signal}": (
        partial(text, n_rows, 20_000, signal=signal, tfidf=tfidf)
    )
    for n_rows in (2000, 20_000)
    for tfidf in (True, False)
    for signal in (1, 4)
}


def fit_ours(table, n_threads, n_seeds=N_SEEDS):
    model = SeedEnsembleLogisticRegression(
        n_seeds,
        alpha=ALPHA,
        max_iter=N_EPOCHS,
        tol=None,
        n_jobs=n_threads,
        random_state=0,
    )
    return model.fit(table.X, table.y, table.weight)


def sgd_classifier(table, **settings):
    """A constant rate is the peer's fastest schedule."""
    rate = RATE * (30 if sparse.issparse(table.X) else min(32 / table.X.shape[1], 1))
    settings |= {"learning_rate": "constant", "eta0": rate, "max_iter": N_EPOCHS}
    return SGDClassifier("log_loss", alpha=ALPHA, tol=None, **settings)


def fit_sklearn(table, n_threads):
    def fit(seed):
        model = sgd_classifier(table, random_state=seed)
        return model.fit(table.X, table.y, sample_weight=table.weight)

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(fit, range(N_SEEDS)))


def jax_member(X, y, rows, start):
    """Take one step on each of the rows, from the (weights, intercept) `start`."""
    import jax

    def step(state, row):
        w, b = state
        error = jax.nn.sigmoid(X[row] @ w + b) - y[row]
        return (w - RATE * (error * X[row] + ALPHA * w), b - RATE * error), None

    return jax.lax.scan(step, start, rows)[0]


def jax_contender(table):
    """Compile first. NumPy shuffles the rows."""
    import jax

    X, y = table.X, table.y.astype(np.float32)
    rows = np.tile(np.arange(len(y), dtype=np.int32), (N_SEEDS, N_EPOCHS, 1))
    member = partial(jax_member, start=(jax.numpy.zeros(X.shape[1]), 0.0))
    train = jax.jit(jax.vmap(member, (None, None, 0)))
    train = train.lower(X, y, rows.reshape(N_SEEDS, -1)).compile()

    def fit():
        np.random.default_rng(0).permuted(rows, axis=2, out=rows)
        return tuple(map(np.asarray, train(X, y, rows.reshape(N_SEEDS, -1))))

    return fit


def member_accuracy(table, name, fitted):
    if name.startswith(OURS):
        predictions = fitted.predict_members(table.X_test)
    elif isinstance(fitted, list):
        predictions = np.array([model.predict(table.X_test) for model in fitted])
    else:
        predictions = (table.X_test @ fitted[0].T + fitted[1]).T > 0
    return np.mean(predictions == table.y_test)


def race_fits(options):
    print(f"Fit {N_SEEDS} seeds for {N_EPOCHS} epochs (members' mean test accuracy)")
    for case, make in CASES.items():
        if not options.wants(f"fit {case}"):
            continue
        table = make()
        for n in options.threads:
            contenders = {
                OURS: partial(fit_ours, table, n),
                "SGDClassifier": partial(fit_sklearn, table, n),
            }
            # JAX takes every core, so it meets the highest thread count.
            skipped = options.skip and re.search(options.skip, "JAX")
            if case.endswith("x 32") and n == max(options.threads) and not skipped:
                contenders["JAX"] = jax_contender(table)
            score = partial(member_accuracy, table)
            race(f"fit {case}", contenders, options, n_threads=n, score=score)


def race_predictions(options):
    for case, n_rows, calls in (("100k rows", 100_000, 1), ("one row", 1, 200)):
        if not options.wants(f"predict {case}"):
            continue
        table, X = dense(2000, 32), dense(n_rows, 32).X
        peers = fit_sklearn(table, 1)
        for n in options.threads:
            contenders = {
                OURS: partial(fit_ours(table, n).predict_proba, X),
                "SGDClassifier": lambda X=X, peers=peers: np.mean(
                    [model.predict_proba(X) for model in peers], axis=0
                ),
            }
            race(f"predict {case}", contenders, options, n_threads=n, calls=calls)


def measure_memory(options):
    for n_columns, n_seeds in ((32, N_SEEDS), (32, 1000), (5, N_SEEDS)):
        case = f"memory 500k x {n_columns}, {n_seeds} seeds"
        if options.memory and options.wants(case):
            table = dense(500_000, n_columns)
            model = SeedEnsembleLogisticRegression(n_seeds, max_iter=1)
            fit = {OURS: partial(model.fit, table.X, table.y)}
            case += f", X {table.X.nbytes / 2**20:.0f} MiB"
            race(case, fit, options, n_threads=max(options.threads))


def one_hot(table):
    """Encode categories and fill gaps with the median. Nothing is scaled."""
    both = pd.get_dummies(pd.concat([table.X, table.X_test]), dtype=float)
    both = both.fillna(both[: len(table.y)].median()).to_numpy(float)
    return table._replace(X=both[: len(table.y)], X_test=both[len(table.y) :])


def compare_defaults(title, tables, peer):
    ratios = []
    for table in tables:
        cells = []
        SeedEnsembleLogisticRegression(1, max_iter=1).fit(table.X, table.y)  # loads it
        for model in (SeedEnsembleLogisticRegression(random_state=0), peer):
            start = time.perf_counter()
            model.fit(table.X, table.y)
            seconds = time.perf_counter() - start
            loss = log_loss(table.y_test, model.predict_proba(table.X_test))
            cells.append((loss, f"{loss:.4f} in {seconds * 1e3:.0f} ms"))
        ratios.append(cells[0][0] / cells[1][0])
        print(f"{table.name:<44}{ratios[-1]:6.3f}   {cells[0][1]} | {cells[1][1]}")
    if ratios:
        print(f"Log loss over {title}: {statistics.geometric_mean(ratios):.3f}")


def run(options):
    race_fits(options)
    race_predictions(options)
    measure_memory(options)
    compare_defaults(
        "that of StandardScaler + LogisticRegression",
        (one_hot(table) for table in real_tables(options) if not table.is_regression),
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    )
    compare_defaults(
        "that of LogisticRegression",
        (f()._replace(name=k) for k, f in TEXT_CASES.items() if options.wants(k)),
        LogisticRegression(max_iter=1000),
    )

"""Tree models on tables that are mostly zeros: text, one-hot columns and noise."""

from itertools import product

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer

from skensemble import AdaBoostStump, BaggingTree, GradientBoostingLogistic

from . import peers
from .boosting import rivals
from .harness import OURS
from .tables import Table

N_TREES = 20


def word_counts(rng, n_rows, n_words, n_classes):
    """Draw words by Zipf's law. Each class says some of them more or less often."""
    y = rng.integers(n_classes, size=n_rows)
    leanings = rng.standard_normal((n_classes, n_words))
    leanings *= rng.random(leanings.shape) < 0.1
    leanings[:, :50] = 0
    chances = np.exp(leanings) / (np.arange(n_words) + 2.7)
    rows = np.arange(n_rows).repeat(rng.lognormal(4.6, 0.6, n_rows).astype(int) + 1)
    words = np.empty(len(rows), int)
    for k, own in enumerate(chances):
        said = y[rows] == k
        words[said] = rng.choice(n_words, said.sum(), p=own / own.sum())
    cells = rows, rng.permutation(n_words)[words]
    return sparse.csr_matrix((np.ones(len(rows)), cells), (n_rows, n_words)), y


def tf_idf(rng, n_rows, n_words, n_classes):
    X, y = word_counts(rng, n_rows, n_words, n_classes)
    return TfidfTransformer().fit_transform(X), y


def one_hot(rng, n_rows, n_columns, n_classes):
    """Encode 20 categories, whose levels' shares follow Zipf's law."""
    n_levels = n_columns // 20
    chances = 1 / np.arange(1, n_levels + 1)
    levels = rng.choice(n_levels, (n_rows, 20), p=chances / chances.sum())
    columns = (levels + n_levels * np.arange(20)).ravel()
    cells = np.arange(n_rows).repeat(20), columns
    X = sparse.csr_matrix((np.ones(len(columns)), cells), (n_rows, n_columns))
    return X, noisy_classes(rng, X @ rng.standard_normal(n_columns), n_classes)


def scattered(rng, n_rows, n_columns, n_classes):
    """Put ten values in each row, anywhere. A hundredth of the columns matter."""
    cells = np.arange(n_rows).repeat(10), rng.integers(n_columns, size=10 * n_rows)
    X = sparse.csr_matrix((rng.random(10 * n_rows), cells), (n_rows, n_columns))
    effects = rng.standard_normal(n_columns) * (rng.random(n_columns) < 0.01)
    return X, noisy_classes(rng, X @ effects, n_classes)


def noisy_classes(rng, signal, n_classes):
    y = signal + 0.3 * signal.std() * rng.standard_normal(len(signal))
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


CASES = [
    (tf_idf, 12_000, 40_000, 2),
    (word_counts, 12_000, 40_000, 2),
    (tf_idf, 12_000, 40_000, 5),
    (one_hot, 50_000, 2_000, 2),
    (scattered, 100_000, 100_000, 2),
]


def make_table(make, n_rows, n_columns, n_classes):
    """Make a table, with half as many rows again to test on."""
    X, y = make(np.random.default_rng(0), n_rows * 3 // 2, n_columns, n_classes)
    name = f"{make.__name__} {n_rows}x{n_columns} {n_classes} classes"
    return Table(name, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def forests(table, n_threads):
    settings = {"max_features": "sqrt", "n_jobs": n_threads, "random_state": 0}
    return {
        OURS: peers.as_is(BaggingTree(N_TREES, **settings), table),
        "scikit-learn": peers.as_is(RandomForestClassifier(N_TREES, **settings), table),
    }


def _beside_boosters(ours, table, n_threads, **settings):
    others = rivals(table, n_threads, **settings)
    chosen = {name: others[name] for name in ("LightGBM", "XGBoost")}
    return {OURS: peers.as_is(ours, table)} | chosen


def boosters(table, n_threads, depth=6, rate=0.1):
    ours = GradientBoostingLogistic(
        200,
        n_seeds=1,
        learning_rate=rate,
        max_depth=depth,
        min_samples_leaf=20,
        max_features=1.0,
        n_jobs=n_threads,
    )
    return _beside_boosters(ours, table, n_threads, depth=depth, rate=rate)


def newton_stumps(table, n_threads):
    return boosters(table, n_threads, depth=1, rate=0.5)


def stumps(table, n_threads):
    ours = AdaBoostStump(n_jobs=n_threads)
    return _beside_boosters(ours, table, n_threads, depth=1, rate=0.5)


def run(options):
    kinds = forests, boosters, newton_stumps, stumps
    for case in CASES:
        table = make_table(*case)
        for models, n_threads in product(kinds, options.threads):
            if options.wants(name := f"{models.__name__}, {table.name}"):
                entries = models(table, n_threads)
                peers.race_all(
                    name, entries, table, options, n_threads, peers.held_out_score
                )

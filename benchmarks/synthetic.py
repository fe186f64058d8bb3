"""Made-up tables for the tree models: nonlinear, noisy, and in many forms."""

import numpy as np
import pandas as pd

from .tables import Table, real_tables

# rows, columns, form
SHAPES = [
    (2_000, 32, "float32"),
    (20_000, 5, "float64"),
    (20_000, 64, "fortran"),
    (5_000, 800, "float32"),
    (50_000, 20, "frame"),
    (50_000, 20, "weights"),
    (100_000, 32, "float32"),
    (1_000_000, 32, "float32"),
]


def make_table(n_rows, n_columns, form, n_classes):
    """Make a table. A "frame" has categories and missing values."""
    rng = np.random.default_rng(0)
    n = n_rows + min(max(n_rows, 20_000), 100_000, 4_000_000 // n_columns)
    X = rng.standard_normal((n, n_columns), np.float32)
    k = min(n_columns, 20)
    signal = np.tanh(X[:, :k]) @ np.geomspace(1.5, 0.1, k)
    signal += X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3])
    if form == "frame":
        X = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix(
            "x"
        )
        for name, n_levels in zip(X.columns[-3:], (4, 20, 100), strict=True):
            codes = rng.integers(n_levels, size=n)
            signal += 0.5 * rng.standard_normal(n_levels)[codes]
            X[name] = pd.Categorical(codes.astype(str))
    elif form in ("float64", "fortran"):
        X = X.astype(np.float64)
    y = signal + rng.standard_normal(n)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    parts = [X[:n_rows], X[n_rows:]]
    if form == "fortran":
        parts = map(np.asfortranarray, parts)
    weight = rng.exponential(size=n_rows) if form == "weights" else None
    task = f"{n_classes} classes" if n_classes else "regression"
    name = f"{n_rows}x{n_columns} {form} {task}"
    return Table(name, *parts, y[:n_rows], y[n_rows:], weight)


def tree_tables(options, tasks=(0, 2)):
    """Yield the made-up tables and those of `--data`. A task is a number of classes."""
    cases = [(*shape, task) for shape in SHAPES for task in tasks]
    for case in [*cases, (20_000, 32, "float32", 10)]:
        task = f"{case[3]} classes" if case[3] else "regression"
        if options.wants("{}x{} {} ".format(*case) + task):
            yield make_table(*case)
    for table in real_tables(options):
        if 0 in tasks or not table.is_regression:
            yield table

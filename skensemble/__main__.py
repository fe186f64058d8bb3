"""The command line: `python -m skensemble compile` fills the compile cache."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier

import skensemble

_N_ROWS = 200
_METHODS = ("predict", "predict_members", "apply", "decision_path")


def _models() -> list[Any]:
    """Return models that reach every kernel between them."""
    grid = {"alpha": np.geomspace(1e-6, 0.1, 8).tolist()}
    return [
        skensemble.GradientBoostingLogistic(5),
        skensemble.GradientBoostingLogistic(5, multi_strategy="multi_output_tree"),
        skensemble.GradientBoostingSquared(n_seeds=1),
        *(
            skensemble.GradientBoostingRegressor(5, loss=loss)
            for loss in ("absolute_error", "huber", "poisson")
        ),
        skensemble.BaggingTree(20, oob_score=True),
        *(
            skensemble.BaggingTreeRegressor(5, criterion=criterion)
            for criterion in ("squared_error", "absolute_error", "poisson")
        ),
        skensemble.GradientBoostingQuantile(5),
        skensemble.AdaBoostStump(5),
        skensemble.AdaBoostStump(5, algorithm="real"),
        skensemble.SeedEnsembleLogisticRegression(2),
        skensemble.SeedEnsembleLogisticRegressionCV(grid, n_seeds=2, cv=2),
        skensemble.NearbyRegressor(),  # with those above, the default stacks' members
    ]


def _tables() -> Iterator[Any]:
    """Yield one table in each form that has kernels of its own."""
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((_N_ROWS, 6))
    mostly_zeros = rng.random((_N_ROWS, 2000)) < 0.01
    for dtype in (np.float64, np.float32):
        yield dense.astype(dtype)
        yield dense.astype(dtype, order="F")
        yield mostly_zeros.astype(dtype)
        for values in (dense, mostly_zeros):
            table = sparse.csr_array(values, dtype=dtype)
            yield table
            long = table.indices.astype(np.int64), table.indptr.astype(np.int64)
            yield sparse.csr_array((table.data, *long), table.shape)


def _exercise(model: Any, X: Any, y: np.ndarray) -> None:
    for weight in (None, 1.0 + np.arange(_N_ROWS) % 2 / 2):
        fitted = clone(model).fit(X, y, sample_weight=weight)
    for name in _METHODS:
        if hasattr(fitted, name):
            getattr(fitted, name)(X)
            getattr(fitted, name)(X[:1])


def _explain() -> None:
    """Reach the kernels of `inspection`, of which one needs large trees."""
    X = np.random.default_rng(0).standard_normal((10 * _N_ROWS, 2))
    y = np.arange(len(X)) % 2
    model = skensemble.BaggingTree(2).fit(X, y)
    skensemble.inspection.shap_values(model, X[:1])
    skensemble.inspection.feature_importance(model, X, y, scoring="roc_auc")


def compile_kernels() -> None:
    """Fit every kind of model to small tables, predict with it, and explain one."""
    for model in _models():
        start = time.perf_counter()
        for X in _tables():
            for n_values in (2, 3) if is_classifier(model) else (7,):
                _exercise(model, X, np.arange(_N_ROWS) % n_values)
        print(
            f"{type(model).__name__}: {time.perf_counter() - start:.0f} s", flush=True
        )
    start = time.perf_counter()
    _explain()
    print(f"inspection: {time.perf_counter() - start:.0f} s")


def main() -> None:
    """Run the command that the arguments name."""
    parser = argparse.ArgumentParser("python -m skensemble")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser(
        "compile", help="compile all kernels for this CPU and cache them"
    )
    parser.parse_args()
    compile_kernels()


if __name__ == "__main__":
    main()

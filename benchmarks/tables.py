"""Tables to benchmark on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


class Table(NamedTuple):
    """A table split for training and testing. Classes are coded 0, 1, ..."""

    name: str
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray
    weight: np.ndarray | None = None

    @property
    def is_regression(self):
        return self.y.dtype.kind == "f"


def whole_tables(options):
    """Yield the name, X and y of each table of `--data`. A float y is regressed."""
    for path in sorted(options.data.glob("*.parquet")) if options.data else []:
        if options.wants(path.stem):
            X = pd.read_parquet(path)
            y = X.pop("target").to_numpy()
            for name in X.select_dtypes(["datetime", "datetimetz"]):  # peers take none
                X[name] = (X[name] - X[name].min()).dt.total_seconds()
            codes = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
            yield path.stem, X, codes


def real_tables(options, seed=0):
    """Yield the tables of `--data`, with a quarter held out."""
    for name, X, y in whole_tables(options):
        classes = None if y.dtype.kind == "f" else y
        parts = train_test_split(
            X, y, test_size=0.25, random_state=seed, stratify=classes
        )
        yield Table(name, *parts)

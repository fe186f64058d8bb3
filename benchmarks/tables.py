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


def real_tables(options, seed=0):
    """Yield the tables of `--data`, a quarter held out. Float targets are regressed."""
    for path in sorted(options.data.glob("*.parquet")) if options.data else []:
        if not options.wants(path.stem):
            continue
        X = pd.read_parquet(path)
        y = X.pop("target").to_numpy()
        for name in X.select_dtypes(["datetime", "datetimetz"]):  # the peers take none
            X[name] = (X[name] - X[name].min()).dt.total_seconds()
        classes = None if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
        parts = train_test_split(
            X,
            y if classes is None else classes,
            test_size=0.25,
            random_state=seed,
            stratify=classes,
        )
        yield Table(path.stem, *parts)

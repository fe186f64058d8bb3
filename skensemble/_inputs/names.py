"""The names of a table's columns, strings or not."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def check_labels(estimator: Any, X: Any, *, reset: bool) -> None:
    """Set or check `_labels`: column names that are no strings.

    scikit-learn ignores those, and so would take such columns in any order.
    """
    if reset:
        vars(estimator).pop("_labels", None)
    if _has_labels(X):
        names = [int(n) if isinstance(n, int | np.integer) else str(n) for n in X]
        if reset:
            estimator._labels = names
            return
    elif hasattr(estimator, "_labels") and nw.dependencies.is_into_dataframe(X):
        names = nw.from_native(X).columns
    else:
        return
    fitted = list(
        getattr(estimator, "_labels", getattr(estimator, "feature_names_in_", names))
    )
    # Beside strings, the numbers that pandas gives by default are as no names.
    positions = list(range(len(names)))
    has_strings = not (_has_labels(X) and hasattr(estimator, "_labels"))
    if has_strings and positions in (names, fitted):
        return
    if list(map(str, names)) != list(map(str, fitted)):
        raise ValueError(
            f"X has the columns {_listed(names)}, but fit had {_listed(fitted)}. The "
            "feature names should match, and be in the same order."
        )


def _has_labels(X: Any) -> bool:
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    return is_pandas and len(X.columns) > 0 and type(X.columns[0]) is not str


def _listed(names: list[Any]) -> str:
    return f"{names[:20]}{' and more' * (len(names) > 20)}"


def fitted_names(estimator: Any) -> list[Any]:
    """Return the names that the columns had in `fit`, or else their positions."""
    labels = getattr(estimator, "_labels", range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", labels))


def find_column(key: Any, names: list[Any], parameter: str) -> int:
    """Return the position of a column that is given by name or by position."""
    is_whole = isinstance(key, int | np.integer)
    found = {int(key)} if is_whole and 0 <= key < len(names) else set()
    if (is_whole or isinstance(key, str)) and key in names:
        found.add(names.index(key))
    if len(found) > 1:
        raise ValueError(
            f"{parameter} has {key!r}, which is the name of one column of X and the "
            "position of another. Give the columns strings as names."
        )
    if not found:
        raise ValueError(
            f"{parameter} has {key!r}, which is neither the name of a column of X nor "
            f"a position below {len(names)}."
        )
    return found.pop()

"""The scores of a search by setting and split, and how much its splits overlap."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection as selection


class Settings(NamedTuple):
    """The candidates of a search, with those that differ only by seed merged."""

    params: list[dict[str, Any]]
    rows: list[list[int]]
    """Each setting's rows in `cv_results_`."""
    scores: np.ndarray
    """By setting and split, averaged over seeds."""
    metric: str


def read_settings(results: Mapping[str, Any], metric: str | None) -> Settings:
    """Read `cv_results_`."""
    if "n_resources" in results:
        raise ValueError(
            "A halving search scores its candidates on different rows, so they cannot "
            "be ranked together. Use GridSearchCV or RandomizedSearchCV."
        )
    metrics = [k.removeprefix("split0_test_") for k in results if "split0_test_" in k]
    if metric is None and len(metrics) == 1:
        metric = metrics[0]
    if metric is None or metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}; got {metric!r}.")
    columns: list[np.ndarray] = []
    while (key := f"split{len(columns)}_test_{metric}") in results:
        columns.append(np.asarray(results[key], np.float64))
    scores, candidates = np.column_stack(columns), list(results["params"])
    seeded = any(_is_seed(name) for params in candidates for name in params)
    params = [{k: v for k, v in each.items() if not _is_seed(k)} for each in candidates]
    merged: dict[Hashable, list[int]] = {}
    for row, each in enumerate(params):
        identity = frozenset((name, _identify(value)) for name, value in each.items())
        merged.setdefault(identity if seeded else row, []).append(row)
    rows = list(merged.values())
    means = np.stack([scores[each].mean(axis=0) for each in rows])
    return Settings([params[each[0]] for each in rows], rows, means, metric)


def _is_seed(name: str) -> bool:
    return name.rpartition("__")[2] == "random_state"


def _identify(value: Any) -> object:
    """Tell values apart: 1 and 1.0 are different settings of `max_features`."""
    try:
        return type(value), hash(value), value
    except TypeError:  # a search puts the same object into each of its candidates
        return id(value)


_REMEDY = "Pass test_ratio: the test rows of a split divided by its training rows."


def held_out_ratio(cv: Any, n_splits: int, remedy: str = _REMEDY) -> float:
    """Return the mean over splits of test rows by training rows."""
    folds = (
        selection.KFold,
        selection.StratifiedKFold,
        selection.GroupKFold,
        selection.StratifiedGroupKFold,
        selection.LeaveOneOut,
        selection.LeaveOneGroupOut,
    )
    if cv is None or isinstance(cv, (numbers.Integral, *folds)):
        return 1 / (n_splits - 1)
    if hasattr(cv, "n_repeats"):
        return 1 / (n_splits / cv.n_repeats - 1)
    if (ratio := _ratio_from_sizes(cv, n_splits)) is not None:
        return ratio
    if isinstance(cv, selection.PredefinedSplit):
        cv = cv.split()
    elif hasattr(cv, "split"):
        cv = []
    if ratios := [_count(test) / _count(train) for train, test in cv]:
        return float(np.mean(ratios))
    raise ValueError(f"The size of the splits cannot be told from cv. {remedy}")


def _count(rows: Any) -> int:
    return int(np.sum(rows)) if np.asarray(rows).dtype == bool else len(rows)


def _ratio_from_sizes(cv: Any, n_splits: int) -> float | None:
    test = getattr(cv, "test_size", None)
    if isinstance(cv, selection.TimeSeriesSplit):
        if test and cv.max_train_size:
            return test / cv.max_train_size
        is_plain = test is None and cv.max_train_size is None
        return float(np.mean(1 / np.arange(1, n_splits + 1))) if is_plain else None
    if not hasattr(cv, "train_size"):
        return None
    train = cv.train_size
    if test is None and train is None:  # scikit-learn's defaults
        test = 0.2 if isinstance(cv, selection.GroupShuffleSplit) else 0.1
    if test is None or train is None:
        test, train = (1 - train, train) if test is None else (test, 1 - test)
    is_known = min(test, train) > 0 and (test < 1) == (train < 1)
    return test / train if is_known else None

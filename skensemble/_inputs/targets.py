"""Class labels and regression targets."""

from decimal import Decimal
from itertools import repeat
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from .text import refuse_quantities

MAX_CLASSES = MAX_TARGETS = 1000


def count_targets(y: Any) -> int:
    """Return the columns of a 2-D `y`, or else 1."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return shape[1] if len(shape) == 2 and shape[1] else 1


def check_target(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Return `y` as one value a row, with none missing."""
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is "
            "None."
        )
    series = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        y = np.full(len(series), np.nan) if series.null_count() else series.to_numpy()
    if np.ma.is_masked(y):
        y = np.full(len(y), np.nan)
    if isinstance(y, list | tuple) and len({isinstance(value, str) for value in y}) > 1:
        y = np.array(y, dtype=object)  # NumPy would turn NaN into the text "nan"
    if not (type(y) is np.ndarray and y.ndim == 1):
        if isinstance(y, str):
            raise ValueError(
                f"{name} must hold a value for each row, not the name {y!r}."
            )
        _refuse_several(y, name)
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: the table has {n_rows} rows and "
            f"{name} has {len(y)}."
        )
    if y.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if y.dtype.kind == "O" and not all(
        issubclass(t, str) for t in {*map(type, y.tolist())}
    ):
        y = _from_objects(y, name)
    if y.dtype.kind in "fmM" and not np.isfinite(y).all():
        raise ValueError(
            f"Input {name} contains NaN, infinity or a missing value. Drop those rows."
        )
    return y


def _refuse_several(y: Any, name: str) -> None:
    if (n_targets := count_targets(y)) > 1 and name == "y":
        raise ValueError(
            f"y should be a 1d array here, but has {n_targets} columns. Several "
            "targets need a forest, or a booster with squared error or log loss. Or "
            "take one at a time, as MultiOutputRegressor and MultiOutputClassifier do."
        )


def _from_objects(y: np.ndarray, name: str) -> np.ndarray:
    values = (float(value) if isinstance(value, Decimal) else value for value in y)
    numbers = np.array([np.nan if value is None else value for value in values])
    if numbers.dtype.kind not in "biuf" or numbers.ndim != 1:
        raise ValueError(
            f"Unknown label type: {name} mixes kinds of values, has missing ones "
            "(NaN), or holds other objects. Make it all numbers or all strings."
        )
    return numbers


def check_regression_target(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Return a finite float64 target."""
    y = check_target(y, n_rows, name)
    try:
        y = check_target(np.asarray(y, dtype=np.float64), n_rows, name)
    except ValueError as error:
        raise ValueError(
            f"{name} must hold numbers. Convert quantities that are held as text; for "
            f"labels, use a classifier. {error}"
        ) from None
    if np.abs(y).max() > 1e150:
        raise ValueError(f"{name} has values beyond 1e150, whose squares overflow.")
    return y


def _check_columns(y: Any, n_rows: int, name: str, check: Any) -> np.ndarray:
    """Apply the check of one target to each column of an array, frame or matrix."""
    if (n_targets := count_targets(y)) > MAX_TARGETS:
        raise ValueError(
            f"{name} has {n_targets:,} targets and the limit is {MAX_TARGETS:,}."
        )
    y = y.toarray() if sparse.issparse(y) else y
    y = y if np.ma.isMaskedArray(y) else np.asarray(y)
    columns = [check(y[:, k], n_rows, f"{name}[:, {k}]") for k in range(n_targets)]
    return np.array(columns).T


def check_regression_targets(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Return several finite float64 targets, (rows, targets)."""
    return _check_columns(y, n_rows, name, check_regression_target)


def check_indicators(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Return a matrix of 0 and 1, (rows, labels), in the type that it has."""
    y = _check_columns(y, n_rows, name, check_target)
    if y.dtype.kind not in "biuf" or np.any((y != 0) & (y != 1)):
        raise ValueError(
            f"Unknown label type: {name} has several columns, so it must hold only 0 "
            "and 1, as MultiLabelBinarizer gives. For several targets of other "
            "classes, use MultiOutputClassifier; for numbers, a regressor."
        )
    return y


def encode_classes(
    y: Any, n_rows: int, weight: np.ndarray | None, regressor: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes that have weight, and each row's int32 code.

    A row without weight may get any code. `regressor` names the estimator to
    suggest for a continuous target.
    """
    y = check_target(y, n_rows)
    kept = y if weight is None else y[weight > 0]
    if y.dtype.kind == "f" and np.any(kept != np.rint(kept)):
        raise ValueError(
            "Unknown label type: continuous. A classifier needs class labels; to "
            f"predict a number, use {regressor}."
        )
    if y.dtype.kind == "O":  # sorting every string would take longer than the fit
        classes = np.array(sorted(set(kept.tolist())), dtype=object)
    else:
        classes = np.unique(kept)
    if y.dtype.kind in "OSU":
        _check_text_labels(kept, classes, regressor)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class with weight ({classes.tolist()[0]!r}); a classifier "
            "needs at least two classes."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes and the limit is {MAX_CLASSES:,}. To "
            f"predict a number, use {regressor}."
        )
    return classes, np.maximum(class_codes(y, classes), 0)


def _check_text_labels(y: np.ndarray, classes: np.ndarray, regressor: str) -> None:
    """Refuse a continuous target that is held as text, and a class typed two ways."""
    labels = classes.tolist()
    if 3 * len(labels) > len(y):
        counts = np.bincount(class_codes(y, classes))
        otherwise = f"Then use {regressor}. If these are classes, number them."
        refuse_quantities(labels, counts, "y", otherwise)
    seen: dict[Any, Any] = {}
    for label in labels:
        if (other := seen.setdefault(label.strip(), label)) != label:
            raise ValueError(
                f"y has the classes {other!r} and {label!r}, which differ by spaces "
                "only. Strip them."
            )


def class_codes(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's int32 position in the sorted `classes`, or -1."""
    if y.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        codes = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
        return np.where(classes[codes] == y, codes, -1).astype(np.int32)
    positions = {label: code for code, label in enumerate(classes.tolist())}
    return np.fromiter(map(positions.get, y.tolist(), repeat(-1)), np.int32, len(y))

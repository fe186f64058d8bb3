"""Tables of numbers, dense or sparse."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import assert_all_finite, validate_data

from .indexing import refuse_lazy
from .names import check_labels
from .times import kind_of

MAX_ROWS = 2**29
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_TIMES = (nw.Datetime, nw.Date, nw.Time, nw.Duration)
_NOT_NUMBERS = (nw.String, nw.Categorical, nw.Enum, *_TIMES)


def check_numeric_table(
    estimator: Any, X: Any, *, reset: bool, keep_integers: bool = False
) -> Any:
    """Return a float32 or float64 array, or a canonical CSR matrix.

    NaN and infinity pass: the kernel that first reads the values can find them
    for free. With `reset`, the estimator's `n_features_in_` and
    `feature_names_in_` are set; otherwise they are checked. `keep_integers`
    spares an array of integers or booleans a float64 copy.
    """
    if not reset and is_ready(estimator, X):
        return X
    refuse_lazy(X)
    if shape := getattr(X, "shape", None):
        check_row_count(shape[0])
    _refuse_text(estimator, X)
    if sparse.issparse(X):
        _check_structure(X)
    whole = keep_integers and isinstance(X, np.ndarray) and X.dtype.kind in "biu"
    check_labels(estimator, X, reset=reset)
    try:
        X = validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=None if whole else _FLOATS,
            ensure_all_finite=False,
        )
    except (TypeError, ValueError):
        _refuse_objects(estimator, X)
        raise
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_finite_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return what `check_numeric_table` does, and refuse NaN and infinity."""
    X = check_numeric_table(estimator, X, reset=reset)
    assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
    return X


def check_row_count(n_rows: int) -> None:
    """Refuse a table whose rows the kernels' 32-bit counts cannot hold."""
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows and the limit is {MAX_ROWS:,}. Pass it in parts."
        )


def is_ready(estimator: Any, X: Any) -> bool:
    """Tell if `validate_data`, most of a one-row prediction, has nothing to do."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in _FLOATS
        and 0 < X.shape[0] <= MAX_ROWS
        and X.shape[1] == estimator.n_features_in_
        and not hasattr(estimator, "feature_names_in_")
    )


def _refuse_text(estimator: Any, X: Any) -> None:
    """Refuse by dtype what NumPy might convert: codes, or times in their own unit."""
    names: list[Any] = []
    if nw.dependencies.is_into_dataframe(X):
        schema = nw.from_native(X).collect_schema()
        names = [name for name, dtype in schema.items() if dtype in _NOT_NUMBERS]
    elif isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        names = list(range(X.shape[-1]))
    if names:
        raise _not_numbers(estimator, names)


def _refuse_objects(estimator: Any, X: Any) -> None:
    """Name the columns of objects that could not be converted, if that is the fault."""
    cells = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if cells.ndim == 2 and cells.dtype.kind in "OSU":
        is_frame = nw.dependencies.is_into_dataframe(X)
        names = nw.from_native(X).columns if is_frame else range(cells.shape[1])
        pairs = zip(names, cells.T, strict=True)
        if bad := [name for name, column in pairs if any(map(_is_text, column))]:
            raise _not_numbers(estimator, bad) from None


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str | bytes) or kind_of(cell) is not None


def _not_numbers(estimator: Any, names: list[Any]) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} takes numbers, but the columns {names[:10]} hold "
        "text, categories or dates. Convert quantities and dates to numbers, and "
        "encode categories, for example with OneHotEncoder in a ColumnTransformer."
    )


def _check_structure(X: Any) -> None:
    """Refuse indices out of bounds, which SciPy lets a caller build."""
    if X.format in ("csr", "csc", "bsr"):
        try:
            type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
        except ValueError as error:
            raise ValueError(f"X is a damaged sparse matrix: {error}") from None

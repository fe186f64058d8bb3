"""The default stack's linear member for numbers."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.linear_model import RidgeCV

from .._core.base import Ensemble, one_step_fit, public
from .._core.docs import numeric_docs
from .._core.tasks import ONE_BLAS_THREAD
from .._inputs.numeric import check_finite_table
from .._inputs.targets import check_regression_target
from .._inputs.weights import check_weights
from .bounds import UNBOUNDED, sign_bounds
from .sampling import (
    column_units,
    dense_columns,
    sample_rows,
    strongest_columns,
    tempered,
)

_MAX_CELLS, _MAX_COLUMNS = 2**22, 512


@public
@numeric_docs
class RidgeRegressor(RegressorMixin, Ensemble):
    """Ridge regression on a table from `TableEncoder`, tuned by leaving one row out.

    Unlike `RidgeCV` alone, it does not depend on the scale of the weights, and a
    repeated row is never validated on its own copy. It looks at no more than 512
    columns, and at as many rows as make four million cells.

    Parameters
    ----------
    $verbose

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        What is added.
    bounds_ : tuple of float
        Predictions are clipped to these, so that they have no sign that `y` never had.
    """

    _takes = ("sparse",)
    n_features_in_: int
    _training_means: Any = 0.0  # format 1 did not keep them

    def __init__(self, *, verbose: int = 0) -> None:
        self.verbose = verbose

    @one_step_fit
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients.

        $fit
        """
        X = check_finite_table(self, X, reset=True)
        y = check_regression_target(y, X.shape[0])
        limit = _MAX_CELLS // min(X.shape[1], _MAX_COLUMNS)
        weight = check_weights(sample_weight, len(y))
        self.bounds_ = sign_bounds(y if weight is None else y[weight > 0])
        rows, weight = sample_rows(X, y, tempered(weight), limit)
        X, y = X[rows], y[rows]
        self.coef_, self.intercept_ = np.zeros(X.shape[1]), float(y[0])
        self._training_means = np.zeros(X.shape[1])
        if spread := np.ptp(y):
            standard = (y - y[0]) / spread
            with ONE_BLAS_THREAD:
                columns = strongest_columns(X, standard[:, None], weight, _MAX_COLUMNS)
                was_sparse, X = sparse.issparse(X), dense_columns(X, columns)
                self._training_means[columns] = weight / len(weight) @ X
                units = column_units(X, was_sparse)
                ridge = RidgeCV(np.logspace(-2, 4, 7))
                ridge.fit((X - X[0]) / units, standard, weight)
            self.coef_[columns] = spread * ridge.coef_ / units
            self.intercept_ -= float(X[0] @ self.coef_[columns])
            self.intercept_ += float(spread * ridge.intercept_)
        return self

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions.

        $returns_values
        """
        self._check_fitted()
        X = check_finite_table(self, X, reset=False)
        return (X @ self.coef_ + self.intercept_).clip(*self.bounds_)

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        if hasattr(self, "coef_"):
            self.bounds_ = UNBOUNDED

    def _check_loaded(self) -> None:
        if hasattr(self, "coef_"):
            self._refuse_unless(self.coef_.shape == (self.n_features_in_,))

"""The default stack's linear member for numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.linear_model import RidgeCV

from .._core.base import Ensemble, fit_method, public
from .._core.docs import numeric_docs
from .._inputs.numeric import check_finite_table
from .._inputs.targets import check_regression_target
from .._inputs.weights import check_weights
from .sampling import dense_columns, sample_rows, strongest_columns

_MAX_CELLS, _MAX_COLUMNS = 2**22, 512


@public
class RidgeRegressor(RegressorMixin, Ensemble):
    """Ridge regression on a table from `TableEncoder`, tuned by leaving one row out.

    Unlike `RidgeCV` alone, it does not depend on the scale of the weights, and a
    repeated row is never validated on its own copy. It looks at no more than 512
    columns, and at as many rows as make four million cells.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes.
    intercept_ : float
        What is added.
    """

    _takes = ("sparse",)

    @fit_method
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients.

        $fit
        """
        X = check_finite_table(self, X, reset=True)
        y = check_regression_target(y, X.shape[0])
        limit = _MAX_CELLS // min(X.shape[1], _MAX_COLUMNS)
        rows, weight = sample_rows(X, y, check_weights(sample_weight, len(y)), limit)
        X, y = X[rows], y[rows]
        self.coef_, self.intercept_ = np.zeros(X.shape[1]), float(y[0])
        if spread := np.ptp(y):
            standard = (y - y[0]) / spread
            columns = strongest_columns(X, standard[:, None], weight, _MAX_COLUMNS)
            ridge = RidgeCV(np.logspace(-2, 4, 7))
            ridge.fit(dense_columns(X, columns), standard, weight)
            self.coef_[columns] = spread * ridge.coef_
            self.intercept_ += float(spread * ridge.intercept_)
        return self

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions.

        $returns_values
        """
        self._check_fitted()
        return check_finite_table(self, X, reset=False) @ self.coef_ + self.intercept_

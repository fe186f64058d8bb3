"""The default stack's local member: a weighted average of similar rows."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.base import Ensemble, one_step_fit, public
from .._core.docs import numeric_docs, shared_docs
from .._core.tasks import ONE_BLAS_THREAD
from .._core.workers import run_blocks
from .._inputs.numeric import check_finite_table
from .._inputs.targets import check_regression_target, encode_classes
from .._inputs.weights import check_weights
from .._simd.arrays import blocks
from .kernels.neighbors import LANES
from .neighbors import closeness, learn_projection, nearest, pack_references
from .sampling import (
    column_units,
    dense_columns,
    sample_rows,
    strongest_columns,
    tempered,
)

_MAX_ROWS, _MAX_COLUMNS, _NEIGHBORS = 20_000, 256, 24
_TUNING_ROWS = 1000
_FARTHEST = 1e15  # its square is a float32
_SHARPNESS = (1, 2, 4, 8, 16, 32)
_SMOOTHING = (0.003, 0.03, 0.3, 1)

_documented = shared_docs(
    nearby="""It averages 24 neighbours among up to 20,000 rows, in the 256 columns that
    vary most with the target. Put a :class:`TableEncoder` before it.

    Parameters
    ----------
    $verbose

    Attributes
    ----------
    projection_ : ndarray of shape (n_columns, n_dimensions)
        Stretches the directions along which the target changes.
    sharpness_, smoothing_ : float
        How fast a neighbour's weight falls with distance, and how much the overall
        mean counts beside the neighbours. Chosen by leaving one row out."""
)


class _Nearby(Ensemble):
    _takes = ("sparse",)
    _distrust: ClassVar[int]
    """The power of the neighbours' distance by which the mean counts for more."""

    def __init__(self, *, verbose: int = 0) -> None:
        self.verbose = verbose

    def _targets(self, y: np.ndarray) -> np.ndarray:
        """Return what is averaged, with a column for each output."""
        raise NotImplementedError

    def _totals(self, found: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """Sum the neighbours' targets."""
        raise NotImplementedError

    def _losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, X: Any, y: np.ndarray, weight: np.ndarray | None) -> Self:
        rows, self._weight = sample_rows(X, y, weight, _MAX_ROWS)
        X, self._y = X[rows], y[rows]
        targets = self._targets(self._y)
        self._mean = np.average(targets, axis=0, weights=self._weight)
        standard = (targets - self._mean) / (np.ptp(targets) or 1)
        with ONE_BLAS_THREAD:
            self._columns = strongest_columns(X, standard, self._weight, _MAX_COLUMNS)
            was_sparse, X = sparse.issparse(X), dense_columns(X, self._columns)
            units = column_units(X, was_sparse)
            # Distances are float32, which a large offset would leave no digits.
            self._origin = X.mean(axis=0)
            X = X - self._origin
            self.projection_ = learn_projection(X / units, standard) / units[:, None]
            points = X @ self.projection_
        self._references = pack_references(points)
        self._tune(points[:_TUNING_ROWS])
        return self

    def _tune(self, points: np.ndarray) -> None:
        n = len(points)
        found, distances = nearest(
            self._references, points, min(_NEIGHBORS + 1, len(self._y))
        )
        if len(self._y) > 1:  # leave out the row itself, or else the farthest
            others = np.argsort(found == np.arange(n)[:, None], 1, kind="stable")[
                :, :-1
            ]
            found, distances = (
                np.take_along_axis(a, others, 1) for a in (found, distances)
            )
        self._usual_reach = float(np.median(distances[:, -1]))

        losses = {}
        for sharpness in _SHARPNESS:
            poll = self._poll(found, distances, sharpness)
            for smoothing in _SMOOTHING:
                by_row = self._losses(self._average(*poll, smoothing), self._y[:n])
                losses[sharpness, smoothing] = by_row @ self._weight[:n]
        self.sharpness_, self.smoothing_ = min(losses, key=losses.__getitem__)

    def _poll(
        self, found: np.ndarray, distances: np.ndarray, sharpness: float
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the neighbours' summed targets and votes, and the doubt in them."""
        votes = closeness(distances, sharpness) * self._weight[found]
        reach = distances[:, -1:] / self._usual_reach if self._usual_reach else 1.0
        n_votes = votes.sum(axis=1, keepdims=True)
        return self._totals(found, votes), n_votes, reach**self._distrust

    def _average(
        self, totals: np.ndarray, n_votes: np.ndarray, doubt: Any, smoothing: float
    ) -> np.ndarray:
        return (totals + smoothing * doubt * self._mean) / (n_votes + smoothing * doubt)

    def _predict(self, X: Any) -> np.ndarray:
        self._check_fitted()
        X = check_finite_table(self, X, reset=False)
        predictions = np.empty((X.shape[0], len(self._mean)))

        def predict(rows: slice) -> None:
            table = dense_columns(X[rows], self._columns) - self._origin
            points = (table @ self.projection_).clip(-_FARTHEST, _FARTHEST)
            near = nearest(self._references, points, min(_NEIGHBORS, len(self._y)))
            poll = self._poll(*near, self.sharpness_)
            predictions[rows] = self._average(*poll, self.smoothing_)

        run_blocks(predict, blocks(X.shape[0], 1024), None)
        return predictions

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        if hasattr(self, "_columns"):
            self._origin = np.zeros(len(self._columns))

    def _check_loaded(self) -> None:
        if hasattr(self, "_references"):
            n_rows, (n_columns, n_dimensions) = len(self._y), self.projection_.shape
            self._refuse_unless(
                self._references.shape
                == (-(-n_rows // LANES), n_dimensions + 1, LANES),
                self._references.dtype == np.float32,
                len(self._weight) == n_rows > 0,
                len(self._columns) == len(self._origin) == n_columns,
                len(self._mean) == len(getattr(self, "classes_", [0])),
            )


@public
@_documented
class NearbyClassifier(ClassifierMixin, _Nearby):
    """Weighted nearest neighbours under a learned distance, for classes.

    $nearby
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    _distrust = 0  # a rare class often lives on the outskirts

    @one_step_fit
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distance, and keep the rows.

        $fit
        """
        X = check_finite_table(self, X, reset=True)
        weight = check_weights(sample_weight, X.shape[0])
        self.classes_, codes = encode_classes(y, X.shape[0], weight, "NearbyRegressor")
        return self._learn(X, codes, tempered(weight, codes))

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return np.eye(len(self.classes_))[y]

    def _totals(self, found: np.ndarray, votes: np.ndarray) -> np.ndarray:
        n_rows, n_classes = len(found), len(self.classes_)
        cells = np.arange(n_rows)[:, None] * n_classes + self._y[found]
        totals = np.bincount(cells.ravel(), votes.ravel(), n_rows * n_classes)
        return totals.reshape(n_rows, n_classes)

    def _losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.log(predictions[np.arange(len(y)), y])

    @numeric_docs
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the classes' shares among the neighbours.

        $returns_probabilities
        """
        return self._predict(X)

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable labels.

        $returns_labels
        """
        codes = self._predict(X).argmax(axis=1)
        return self.classes_[codes]


@public
@_documented
class NearbyRegressor(RegressorMixin, _Nearby):
    """Weighted nearest neighbours under a learned distance, for numbers.

    $nearby
    """

    _distrust = 2  # one bold guess for an outlier can outweigh all other errors

    @one_step_fit
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distance, and keep the rows.

        $fit
        """
        X = check_finite_table(self, X, reset=True)
        y = check_regression_target(y, X.shape[0])
        return self._learn(X, y, tempered(check_weights(sample_weight, len(y))))

    def _targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def _totals(self, found: np.ndarray, votes: np.ndarray) -> np.ndarray:
        return (votes * self._y[found]).sum(axis=1, keepdims=True)

    def _losses(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.square(predictions[:, 0] - y)

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the neighbours' mean target.

        $returns_values
        """
        return self._predict(X)[:, 0]

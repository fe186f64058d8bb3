"""Gradient boosting for the whole distribution of the target."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._core.base import Ensemble, fit_method, public
from .._core.docs import shared_docs
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.indexing import check_groups
from .._inputs.mixed import EncodedTable, count_unordered, learn_table, read_table
from .._inputs.parameters import Rule, integer, real
from .._inputs.seeds import member_seeds
from .._inputs.targets import check_regression_target
from .._inputs.weights import check_weights
from .._simd.arrays import blocks
from .._tree.base import TREE_RULES
from . import spread
from .centres import CrossFit, choose_settings
from .forests import learn_spread
from .observations import Observations, observe
from .scale import TargetScale, learn_scale

_ROWS_A_BLOCK = 4096
_CONFIDENCE = real(0, 1, "()")

_documented = shared_docs()


def check_quantiles(quantiles: ArrayLike) -> np.ndarray:
    """Return levels as an array."""
    levels = np.atleast_1d(quantiles)
    if levels.ndim > 1 or not all(map(_CONFIDENCE.accepts, levels.tolist())):
        raise ValueError(
            "quantiles must be a list of numbers strictly between 0 and 1, such "
            f"as [0.1, 0.5, 0.9]; got {quantiles!r}."
        )
    return levels.astype(np.float64)


@public
@_documented
class GradientBoostingQuantile(RegressorMixin, Ensemble):
    """Calibrated quantiles and prediction intervals, at levels chosen after `fit`.

    Boosters predict each row's centre. A forest learns from their held-out residuals
    how the target spreads around it, and held-out rows calibrate the levels.

    Parameters
    ----------
    n_estimators : int or None, default=None
        The number of rounds. With None, each booster stops when its loss on the rows
        that it holds out no longer falls, or after 1,000 rounds.
    n_seeds : int, default=5
        The number of boosters, up to 100. Each holds out its own fold, of as many
        folds but at least five. With fewer boosters, fewer rows calibrate. From
        120,000 rows up, all hold out the same rows.
    learning_rate : float or "auto", default="auto"
        The factor on each tree. ``"auto"`` follows the table's size.
    max_depth : int or None, default=None
        The deepest that a booster's tree may grow. None is no limit.
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves in a booster's tree. None is no limit. ``"auto"`` follows the
        table's size up to 64, or is no limit if `max_depth` is set.
    min_samples_leaf : int, default=2
        The fewest training rows in a booster's leaf.
    l2_regularization : float, default=1.0
        The penalty on the boosters' leaf values.
    subsample : float, default=1.0
        The share of the rows that each of a booster's trees is grown on.
    max_features : int, float, {"sqrt", "log2", "auto"} or None, default="auto"
        The number or share of the features that each split of a booster chooses from.
    early_stopping : bool or "auto", default="auto"
        Whether boosters stop by their held-out rows. ``"auto"`` does if `n_estimators`
        is None, and True makes a number there a cap. Rows are held out either way.
    n_iter_no_change : int or "auto", default="auto"
        The rounds without progress after which a booster stops.
    max_bins : int or "auto", default="auto"
        The boosters' most bins for a numeric feature, from 2 to 255.
    $table_parameters
    $random_state
    $verbose

    Attributes
    ----------
    n_iter_ : ndarray of shape (n_seeds,)
        The rounds that each booster kept.
    learning_rate_ : float
        The boosters' learning rate.
    n_calibration_rows_ : int
        The number of held-out rows that the quantiles rest on, at most 50,000.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the boosters' gain.
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skensemble import GradientBoostingQuantile
    >>> X, y = make_friedman1(3000, noise=1.0, random_state=0)
    >>> model = GradientBoostingQuantile(random_state=0).fit(X[:1000], y[:1000])
    >>> low, high = model.predict_interval(X[1000:], confidence=0.9).T
    >>> covered = (low <= y[1000:]) & (y[1000:] <= high)
    >>> bool(0.89 < covered.mean() < 0.96)
    True
    """

    # The boosters check the parameters that are theirs.
    _rules: ClassVar[dict[str, Rule]] = {
        "n_seeds": integer(1, 100),
        "categorical_features": TREE_RULES["categorical_features"],
    }
    _takes = ("sparse", "allow_nan")
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}

    n_seeds: int
    n_jobs: int | None
    random_state: Any
    _boosters: list[Any]
    _forests: list[Any]
    _cells: list[tuple[np.ndarray, ...]]
    _residuals: np.ndarray
    _levels: np.ndarray

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        n_seeds: int = 5,
        learning_rate: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int = 2,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        early_stopping: bool | str = "auto",
        n_iter_no_change: int | str = "auto",
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    @fit_method
    @_documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the boosters, learn the spread of their errors, and calibrate it.

        Parameters
        ----------
        $training
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster. Clusters are held out whole, so that the quantiles
            hold for new clusters. Not used with `X_val`.
        X_val : array-like, data frame or sparse matrix, default=None
            Rows to validate and calibrate on, in place of holding any out. The
            quantiles then hold for rows like these.
        y_val : array-like, default=None
            Their target.
        sample_weight_val : array-like, default=None
            Their weights.

        $returns_self
        """
        table, weight = learn_table(self, X, sample_weight)
        target = check_regression_target(y, table.shape[0])
        clusters = check_groups(groups, len(target))
        validation = self._read_validation(X_val, y_val, sample_weight_val)
        clusters = clusters if validation is None else None
        rows = observe(self._encoded(table), target, weight, clusters)
        self._grow(rows, validation, Progress(self, X, y, sample_weight))
        return self

    def _encoded(self, table: Any) -> EncodedTable:
        return EncodedTable(table, count_unordered(self))

    def _read_validation(self, X: Any, y: Any, weight: Any) -> Observations | None:
        if X is None and y is None and weight is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val must be given together.")
        table = self._encoded(read_table(self, X))
        target = check_regression_target(y, table.shape[0], "y_val")
        return observe(table, target, check_weights(weight, len(target)), None)

    def _grow(
        self, rows: Observations, validation: Observations | None, progress: Progress
    ) -> None:
        seen = [rows] if validation is None else [rows, validation]
        scale = learn_scale(
            np.concatenate([part.target for part in seen]),
            np.concatenate([part.weight for part in seen]),
        )
        self._scale = tuple(scale)
        settings = choose_settings(self.get_params(), len(rows.target))
        seeds = member_seeds(self.random_state, self.n_seeds + 1)
        engine = CrossFit(rows, validation, scale, settings, seeds)

        def fitted() -> dict[str, Any]:
            state = learn_spread(*engine.references(), scale, engine.seed, workers)
            return state | engine.attributes()

        with Workers(self.n_jobs) as workers:
            step = workers.n_threads if progress.watched else self.n_seeds
            waves = blocks(len(engine.seeds), step)
            steps = engine.train(waves, workers)
            progress.follow(steps, "boosters", len(waves), fitted)

    def _check_loaded(self) -> None:
        if hasattr(self, "_boosters"):
            self._refuse_unless(
                len(self._boosters) == len(self.n_iter_),
                len(self._forests) == len(self._cells),
                *(b.n_features_in_ == len(self.categories_) for b in self._boosters),
                *(f.n_features_in_ == len(self.categories_) + 1 for f in self._forests),
            )

    def _read(self, X: Any) -> EncodedTable:
        self._check_fitted()
        return self._encoded(read_table(self, X))

    def _quantiles(self, X: Any, quantiles: np.ndarray) -> np.ndarray:
        table, scale = self._read(X), TargetScale(*self._scale)
        levels = spread.look_up(self._levels, spread.stretch(quantiles))
        result = np.empty((table.shape[0], len(levels)))

        def predict(part: slice) -> None:
            rows = table.take(part)
            centres = np.zeros(rows.shape[0])
            for booster in self._boosters:
                centres += booster.predict(rows) / len(self._boosters)
            rows = rows.with_columns(centres)
            total: Any = sum(
                spread.LeafCells(*cells).total(forest.apply(rows))
                for forest, cells in zip(self._forests, self._cells, strict=True)
            )
            places = spread.places_at(spread.as_cdf(total), levels)
            residuals = spread.look_up(self._residuals, places)
            result[part] = scale.restore(centres[:, None], residuals)

        with Workers(self.n_jobs) as workers:
            workers.map(predict, blocks(len(result), _ROWS_A_BLOCK))
        return result

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the median.

        $returns_values
        """
        return self._quantiles(X, np.array([0.5]))[:, 0]

    @_documented
    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        """Predict quantiles of the target. They never cross.

        Parameters
        ----------
        $X
        quantiles : float or array-like of shape (n_quantiles,)
            Levels between 0 and 1, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            Columns follow `quantiles`.
        """
        return self._quantiles(X, check_quantiles(quantiles))

    @_documented
    def predict_interval(self, X: Any, *, confidence: float = 0.95) -> np.ndarray:
        """Predict a range for each row's target, with an equal chance on either side.

        Parameters
        ----------
        $X
        confidence : float, default=0.95
            The share of new rows whose target is to lie in its range, ends included.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends.
        """
        _CONFIDENCE.check("confidence", confidence)
        tail = (1 - float(confidence)) / 2
        return self._quantiles(X, np.array([tail, 1 - tail]))

    @_documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict each booster's centre, in the target's units.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_seeds, n_samples)
            Rows follow `n_iter_`.
        """
        table = self._read(X)
        with Workers(self.n_jobs) as workers:
            centres = workers.map(lambda b: b.predict(table), self._boosters)
        return TargetScale(*self._scale).unwarp(np.array(centres))

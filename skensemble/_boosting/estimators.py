"""Gradient boosting, averaged over seeds."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from .._core.base import public
from .._inputs.parameters import CALLABLE, NONE, Rule, one_of, real
from .._inputs.targets import count_targets
from .._tree.staged import ScoringClassifier
from .._tree.training import TrainingSet
from . import log_losses, robust_losses  # noqa: F401 (they are found by name)
from .base import GradientBoosting
from .docs import documented
from .losses import Loss, make_loss, regression_losses
from .own_loss import OwnLoss


class _Regressor(RegressorMixin, GradientBoosting):
    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict from the seeds' mean score.

        $returns_values
        """
        return self._to_predictions(self._scores(X))


@public
@documented
class GradientBoostingRegressor(_Regressor):
    """Gradient-boosted trees for regression, with any of the common losses.

    Parameters
    ----------
    $n_estimators
    loss : str or callable, default="squared_error"
        ``"squared_error"`` predicts the mean. ``"absolute_error"``, ``"huber"`` and
        ``"quantile"`` resist outliers. ``"poisson"``, ``"gamma"`` and ``"tweedie"``
        predict a positive mean, through its logarithm. A function ``(y, raw) ->
        (gradient, hessian)`` of arrays must treat each row by itself; the model then
        predicts ``raw``. Only squared error takes several targets.
    quantile : float or None, default=None
        The level that ``loss="quantile"`` predicts, between 0 and 1.
    power : float, default=1.5
        For ``loss="tweedie"``, from 1 (Poisson) to 2 (gamma).
    $parameters
    $tree_parameters
    $random_state
    $verbose

    Attributes
    ----------
    $attributes
    $tree_attributes

    Examples
    --------
    >>> import numpy as np
    >>> from skensemble import GradientBoostingRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 3))
    >>> visits = rng.poisson(np.exp(X[:, 0] - 1))
    >>> model = GradientBoostingRegressor(loss="poisson", random_state=0).fit(X, visits)
    >>> bool(model.predict(X).min() > 0)
    True
    """

    loss: Any
    _rules: ClassVar[dict[str, Rule]] = GradientBoosting._rules | {
        "loss": one_of(*regression_losses()) | CALLABLE,
        "quantile": NONE | real(0, 1, "()"),
        "power": real(1, 2, "[]"),
    }

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        loss: Any = "squared_error",
        quantile: float | None = None,
        power: float = 1.5,
        n_seeds: int | str = "auto",
        init: str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int = 2,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        split_noise: float | str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def _loss(self) -> Loss:
        return OwnLoss(self.loss) if callable(self.loss) else make_loss(self.loss, self)

    @property
    def _takes_several_targets(self) -> bool:
        return isinstance(self.loss, str) and self.loss == "squared_error"

    def _learn(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        if (n_targets := count_targets(y)) > 1 and not self._takes_several_targets:
            raise ValueError(
                f"y has {n_targets} columns, and loss={self.loss!r} takes one target. "
                'Use loss="squared_error", or MultiOutputRegressor.'
            )
        return super()._learn(X, y, sample_weight)


@public
@documented
class GradientBoostingSquared(_Regressor):
    """Gradient-boosted trees for regression, with squared error.

    It is :class:`GradientBoostingRegressor` with the loss fixed.

    Parameters
    ----------
    $n_estimators
    $parameters
    $tree_parameters
    $random_state
    $verbose

    Attributes
    ----------
    $attributes
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skensemble import GradientBoostingSquared
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = GradientBoostingSquared(random_state=0).fit(X[:1000], y[:1000])
    >>> model.score(X[1000:], y[1000:]) > 0.9
    True
    """

    _loss_name = "squared_error"
    _takes_several_targets = True


@public
@documented
class GradientBoostingLogistic(ScoringClassifier, GradientBoosting):
    """Gradient-boosted trees for classification, with log loss and Newton steps.

    The seeds' log-odds are averaged. With several labels, `classes_` numbers them,
    and each has a column of probabilities or log-odds of its own.

    Parameters
    ----------
    $n_estimators
    $parameters
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, \
default="auto"
        Whether a round grows one tree for three or more classes, or for several labels,
        or one for each. ``"auto"`` is the first, but not for classes if `n_estimators`
        is set.
    $class_weight
    $tree_parameters
    $random_state
    $verbose

    Attributes
    ----------
    $classes
    $attributes
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skensemble import GradientBoostingLogistic
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = GradientBoostingLogistic(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _regressor = "GradientBoostingSquared"
    _takes_several_targets = True
    multi_strategy: str

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        n_seeds: int | str = "auto",
        init: str = "auto",
        learning_rate: float | str = "auto",
        learning_rate_growth: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int = 2,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        split_noise: float | str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        warm_start: bool = False,
        multi_strategy: str = "auto",
        class_weight: Any = None,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _shares_trees(self) -> bool:
        if self.multi_strategy == "auto":
            is_set = self.n_estimators is not None and self.n_targets_ == 1
            return self._n_outputs > 1 and not is_set
        return self._n_outputs > 1 and self.multi_strategy == "multi_output_tree"

    @property
    def _loss_name(self) -> str:
        if self.n_targets_ > 1:
            return "multilabel"
        return "binomial" if self._n_outputs == 1 else "multinomial"

    @documented
    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Predict each seed's probabilities.

        $returns_member_probabilities
        """
        return self._link.apply(self._member_scores(X))

    @documented
    def staged_predict_proba_members(self, X: Any) -> Iterator[np.ndarray]:
        """Predict each seed's probabilities after each round.

        $yields
        """
        return map(self._link.apply, self._staged_member_scores(X))

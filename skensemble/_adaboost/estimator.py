"""AdaBoost on decision stumps."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.base import fit_method, public
from .._core.docs import shared_docs
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.parameters import Rule, integer, real
from .._tree.base import MAX_TREES, TREE_RULES, TreeEnsemble
from .._tree.forest import count_trees
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.links import SIGMOID, SOFTMAX, Link
from .._tree.staged import ROUNDS_PER_REPORT, ScoringClassifier
from .._tree.training import TrainingSet
from .booster import AdaBooster, error_bound

_documented = shared_docs()


@public
@_documented
class AdaBoostStump(ScoringClassifier, TreeEnsemble):
    """AdaBoost on trees of one split.

    Two classes use discrete AdaBoost, and more use AdaBoost.MH. One fitted factor turns
    the stumps' weighted votes into log-odds. Nothing is random.

    Parameters
    ----------
    n_estimators : int, default=200
        The most stumps. Boosting stops sooner if a stump is perfect, or no better
        than chance.
    learning_rate : float, default=1.0
        The factor on each stump's weight, up to 10. Above 2, boosting diverges.
    $tree_parameters
    $verbose

    Attributes
    ----------
    $classes
    n_iter_ : int
        The number of stumps.
    estimator_errors_ : ndarray of shape (n_stumps,)
        Each stump's weighted error; for AdaBoost.MH, over (row, class) pairs.
    estimator_weights_ : ndarray of shape (n_stumps,)
        Each stump's vote, ``learning_rate * log((1 - error) / error)``.
    training_error_bound_ : ndarray of shape (n_stumps,)
        An upper bound on the weighted training error after each round.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the stumps' weight.
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skensemble import AdaBoostStump
    >>> X, y = load_digits(return_X_y=True)
    >>> AdaBoostStump().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _regressor = "GradientBoostingSquared"
    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": integer(1, MAX_TREES),
        "learning_rate": real(0, 10, "(]"),
    }

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        learning_rate: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fit_method
    @_documented
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add the stumps.

        $fit
        """
        return self._fit(X, y, sample_weight)

    def _grow(
        self, training: TrainingSet, bins: Bins, workers: Workers, progress: Progress
    ) -> None:
        n_rounds = int(self.n_estimators)
        step = ROUNDS_PER_REPORT if progress.watched else n_rounds
        booster = AdaBooster(training, bins, n_rounds, self.learning_rate, workers)

        def steps() -> Iterator[None]:
            while not booster.is_finished:
                workers.run_teams([booster], step)
                yield

        n_steps = -(-n_rounds // step)
        progress.follow(steps(), "stumps", n_steps, lambda: self._fitted(booster))

    def _fitted(self, booster: AdaBooster) -> dict[str, Any]:
        stumps = booster.stumps()
        # A stump that votes alike on both sides owes nothing to its feature.
        votes = stumps.forest.values.reshape(-1, 2, self._n_outputs)
        gains = stumps.weights * (votes[:, 0] != votes[:, 1]).any(axis=1)
        return self._finished(stumps.forest, booster.bins, np.repeat(gains, 3)) | {
            "n_iter_": len(stumps.errors),
            "estimator_errors_": stumps.errors,
            "estimator_weights_": stumps.weights,
            "training_error_bound_": error_bound(stumps, len(self.classes_)),
        }

    def _is_sound(self) -> bool:
        return (
            super()._is_sound() and count_trees(Forest(*self._forest)) == self.n_iter_
        )

    @property
    def _link(self) -> Link:
        return SIGMOID if self._n_outputs == 1 else SOFTMAX

    def _scores(self, X: Any) -> np.ndarray:
        return self._sum_of_trees(X)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        return (scores[0] for scores in self._predictor(X).staged([0, self.n_iter_], 1))

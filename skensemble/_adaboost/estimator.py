"""AdaBoost on decision stumps."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.base import fit_method, public
from .._core.docs import shared_docs
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.parameters import Rule, integer, one_of, real
from .._tree.base import MAX_TREES, TREE_RULES, TreeEnsemble
from .._tree.forest import count_trees
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.links import SIGMOID, SOFTMAX, Link
from .._tree.staged import ROUNDS_PER_REPORT, ScoringClassifier
from .._tree.training import TrainingSet
from .booster import AdaBooster
from .real import RealBooster

_BOOSTERS: dict[str, Any] = {"discrete": AdaBooster, "real": RealBooster}

_documented = shared_docs()


@public
@_documented
class AdaBoostStump(ScoringClassifier, TreeEnsemble):
    """AdaBoost on trees of one split.

    The model is a sum of one function for each feature. Nothing is random.

    Parameters
    ----------
    n_estimators : int, default=200
        The most stumps. Boosting stops sooner if a stump is no better than chance, or
        if a discrete one is perfect.
    algorithm : {"discrete", "real"}, default="discrete"
        A ``"discrete"`` stump votes for or against a class: classic AdaBoost, and
        AdaBoost.MH for three or more classes. A ``"real"`` stump also rates its
        confidence on each side, and rows get logistic weights. That is more accurate,
        most of all with many classes.
    learning_rate : float, default=1.0
        The factor on each stump's votes, up to 10. Above 2, boosting diverges.
    $tree_parameters
    $verbose

    Attributes
    ----------
    $classes
    n_iter_ : int
        The number of stumps.
    estimator_errors_ : ndarray of shape (n_stumps,)
        Each stump's weighted error, by the signs of its votes. With three or more
        classes it is over (row, class) pairs.
    estimator_weights_ : ndarray of shape (n_stumps,)
        The size of each stump's votes. For a discrete one that is ``learning_rate *
        log((1 - error) / error)``, and for a real one their weighted mean size.
    training_error_bound_ : ndarray of shape (n_stumps,)
        An upper bound on the weighted training error after each round.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the discrete stumps' weight, or of what the real ones
        took off the training loss.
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
        "algorithm": one_of(*_BOOSTERS),
        "learning_rate": real(0, 10, "(]"),
    }

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        algorithm: str = "discrete",
        learning_rate: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.algorithm = algorithm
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
        kind = _BOOSTERS[self.algorithm]
        booster = kind(training, bins, n_rounds, self.learning_rate, workers)

        def steps() -> Iterator[None]:
            while not booster.is_finished:
                workers.run_teams([booster], step)
                yield

        n_steps = -(-n_rounds // step)
        progress.follow(steps(), "stumps", n_steps, lambda: self._fitted(booster))

    def _fitted(self, booster: AdaBooster | RealBooster) -> dict[str, Any]:
        stumps = booster.stumps()
        gains = np.repeat(stumps.credits, 3)
        return self._finished(stumps.forest, booster.bins, gains) | {
            "n_iter_": len(stumps.errors),
            "estimator_errors_": stumps.errors,
            "estimator_weights_": stumps.weights,
            "training_error_bound_": stumps.bounds,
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

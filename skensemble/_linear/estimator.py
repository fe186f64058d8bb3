"""Many seeds of logistic regression, trained together by SGD."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from .._core.base import fit_method, public
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.numeric import check_numeric_table
from .._inputs.rows import hash_table
from .._inputs.seeds import member_seeds
from .._inputs.targets import encode_classes
from .._inputs.weights import check_weights
from . import coefficients
from .base import LogisticEnsemble, documented
from .scaling import Moments, choose_scaling
from .setup import (
    REGRESSOR,
    Examples,
    Seen,
    check_size,
    encode_chunk,
    fitted_state,
    new_job,
    refuse_values,
    set_up,
    start_members,
    start_training,
)


@public
@documented
class SeedEnsembleLogisticRegression(LogisticEnsemble):
    """Logistic regression from many seeds, trained together and averaged.

    Each member runs stochastic gradient descent on its own order of the rows, and
    minimizes the weighted mean log loss plus
    ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|_2 ** 2)``.
    More than two classes are fitted with a softmax. The table may be dense or
    sparse, and needs no scaler.

    Parameters
    ----------
    n_seeds : int, default=16
        The number of members.
    $settings

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coef_ : ndarray of shape (n_outputs, n_features)
        The members' mean coefficients, in the units of X. `n_outputs` is 1 for two
        classes, and otherwise the number of classes.
    intercept_ : ndarray of shape (n_outputs,)
        The members' mean intercepts.
    seeds_ : ndarray of shape (n_seeds,)
        Each member's seed.
    n_iter_ : ndarray of shape (n_seeds,)
        The epochs that each member ran.
    loss_curves_ : ndarray of shape (n_seeds, n_epochs)
        Each member's mean log loss by epoch, with each row scored just before its
        step. NaN once the member has stopped. `partial_fit` keeps the last 100.
    alpha_ : float
        The strength of the penalty that was used.
    learning_rate_ : float
        The size of the first step that was used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had any.

    See Also
    --------
    SeedEnsembleLogisticRegressionCV : Train a whole grid of settings in one pass.
    skensemble.metrics.seed_interval : The members' mean score, with its interval.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skensemble import SeedEnsembleLogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = SeedEnsembleLogisticRegression(n_seeds=32, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.98
    True
    >>> model.predict_members(X).shape
    (32, 569)
    """

    seeds_: np.ndarray
    n_iter_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray
    loss_curves_: np.ndarray
    n_features_in_: int
    _coef: np.ndarray
    _seen: tuple[Any, ...]

    def __init__(
        self,
        n_seeds: int = 16,
        *,
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        learning_rate: float | str = "auto",
        schedule: str = "anneal",
        batch_size: int = 1,
        max_iter: int = 100,
        tol: float | None = 1e-3,
        fit_intercept: bool = True,
        standardize: bool = True,
        class_weight: Any = None,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_seeds = n_seeds
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.class_weight = class_weight
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the members.

        Parameters
        ----------
        $examples
        $weight

        $returns_self
        """
        progress = Progress(self, X, y, sample_weight)
        X = check_numeric_table(self, X, reset=True, keep_integers=True)
        weight = check_weights(sample_weight, X.shape[0])
        classes, codes = encode_classes(y, X.shape[0], weight, REGRESSOR)
        self._train(Examples(X, classes, codes, weight, sample_weight), None, progress)
        return self

    @fit_method
    @documented
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train the members for one epoch on one more part of the data.

        Column statistics, and the rows that ``alpha="auto"`` counts, cover all
        parts so far. A part with heavier weights counts for more.

        Parameters
        ----------
        $examples
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever occur. The first call needs it.
        $weight

        Returns
        -------
        self
            The updated model.
        """
        progress = Progress(self, X, y, sample_weight)
        first = not hasattr(self, "classes_")
        X = check_numeric_table(self, X, reset=first, keep_integers=True)
        weight = check_weights(sample_weight, X.shape[0])
        classes, codes = encode_chunk(self, y, X.shape[0], weight, classes)
        seen = Seen() if first else Seen(*self._seen)
        self._train(Examples(X, classes, codes, weight, sample_weight), seen, progress)
        return self

    def _train(
        self, examples: Examples, before: Seen | None, progress: Progress
    ) -> None:
        """Train from nothing, or for one epoch that follows what was seen `before`."""
        X, classes = examples.X, examples.classes
        check_size(self.n_seeds, X, len(classes), self.device)
        problem, seen = set_up(self, examples, hash_table(X), before)
        if before is None or before.n_draws == 0:
            seeds = member_seeds(self.random_state, self.n_seeds)
            start = None
        else:
            moments = Moments(*before.moments)
            old = choose_scaling(moments, self.standardize, self.fit_intercept)
            start = coefficients.rescale(self._unpacked(), old, problem.scaling)
            seeds = self.seeds_
        members = start_members(self, X, problem, seeds, seen, before)
        job = new_job(self, problem, members, start)
        with Workers(self.n_jobs) as workers:
            (training,) = start_training(self.device, X, [job], workers)
            stride = 1 if progress.watched else self.max_iter

            def epochs() -> Iterator[None]:
                while training.advance(stride):
                    yield
                yield

            def fitted() -> dict[str, Any]:
                (trained,) = training.results()
                goes_on = start is not None
                return fitted_state(self, classes, job, seen, trained, goes_on)

            n = self.max_iter if before is None else 1
            progress.follow(epochs(), "epoch", n, fitted)

    def _unpacked(self) -> np.ndarray:
        self._check_fitted()
        return coefficients.unpack(self._coef, self.n_features_in_, len(self.seeds_))

    @property
    def member_coef_(self) -> np.ndarray:
        """Each member's coefficients, of shape (n_seeds, n_outputs, n_features)."""
        return self._unpacked()[:-1].T

    @property
    def member_intercept_(self) -> np.ndarray:
        """Each member's intercepts, of shape (n_seeds, n_outputs)."""
        return self._unpacked()[-1].T

    @property
    def _training_means(self) -> np.ndarray:
        return Moments(*Seen(*self._seen).moments).mean

    def _probabilities(self, X: Any, average: bool) -> np.ndarray:
        self._check_fitted()
        X = check_numeric_table(self, X, reset=False)
        self._check_coefficients()
        result = coefficients.probabilities(
            X,
            self._coef,
            len(self.seeds_),
            len(self.classes_),
            average=average,
            n_jobs=self.n_jobs,
        )
        return refuse_values(self, X) if result is None else result

    def _check_coefficients(self) -> None:
        """Refuse a model that would send the predicting kernel out of bounds."""
        shape = (self.n_features_in_, len(self.classes_), len(self.seeds_))
        self._refuse_unless(shape[1] > 1, coefficients.is_packed(self._coef, *shape))

    def _check_loaded(self) -> None:
        if "_coef" in vars(self):
            self._check_coefficients()
            seen, n_seeds = Seen(*self._seen), len(self.seeds_)
            self._refuse_unless(
                self.coef_.shape == self.member_coef_.shape[1:],
                self.intercept_.shape == self.member_intercept_.shape[1:],
                len(seen.steps) == len(self.n_iter_) == n_seeds,
                len(self.loss_curves_) == n_seeds,
                np.shape(seen.moments) == (3, self.n_features_in_),
            )

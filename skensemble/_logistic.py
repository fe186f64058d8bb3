"""Many seeds of logistic regression, trained together by SGD."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from ._base import Ensemble, fit_method, public
from ._engine import linear_model
from ._engine.rows import hash_table
from ._engine.scaling import Moments, choose_scaling
from ._engine.workers import Workers
from ._inputs.numeric import check_numeric_table
from ._inputs.parameters import Rule
from ._inputs.seeds import member_seeds
from ._inputs.targets import encode_classes
from ._inputs.weights import check_weights
from ._logistic_setup import (
    REGRESSOR,
    RULES,
    Examples,
    Seen,
    fitted_state,
    new_job,
    start_training,
    check_size,
    encode_chunk,
    refuse_values,
    set_up,
    start_members,
)
from ._progress import follow, has_callbacks


@public
class SeedEnsembleLogisticRegression(ClassifierMixin, Ensemble):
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
    alpha : float or "auto", default="auto"
        The strength of the penalty on the weights of the scaled columns. "auto" is
        one over the rows of an epoch, as ``LogisticRegression(C=1)`` has it.
    l1_ratio : float, default=0.0
        The share of L1 in the penalty: 0 is ridge and 1 is lasso.
    learning_rate : float or "auto", default="auto"
        The size of the first step. "auto" derives it from the scaled rows' length.
    schedule : {"anneal", "invscaling", "constant"}, default="anneal"
        How the rate changes. "anneal" lowers it along a parabola that reaches zero
        as the member finishes. "invscaling" divides it by
        ``sqrt(1 + steps / 100)``. `partial_fit` knows no finish, and takes
        "anneal" as "invscaling".
    batch_size : int, default=1
        The rows whose mean gradient makes one step.
    max_iter : int, default=100
        The most epochs that a member runs.
    tol : float or None, default=1e-3
        A member has stalled when three epochs in a row fail to lower its best
        training loss by this share. It then stops, or with "anneal" cools down for
        as many epochs again as it has run. None runs all `max_iter` epochs.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalized.
    standardize : bool, default=True
        Whether to learn on scaled columns. A column is standardized, unless it is
        mostly zeros: then it is divided by the typical size of its other values.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows.
    device : {"cpu", "cuda"}, default="cpu"
        Where to train. "cuda" needs the ``cuda`` extra and a dense table.
    n_jobs : int or None, default=None
        The number of threads. None uses every core that the process may use.
    random_state : int, RandomState or None, default=None
        The source of the members' seeds.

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
        step. NaN once the member has stopped.
    alpha_ : float
        The strength of the penalty that was used.
    learning_rate_ : float
        The size of the first step that was used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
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

    _rules: ClassVar[dict[str, Rule]] = RULES
    classes_: np.ndarray
    seeds_: np.ndarray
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

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the members.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A table of finite numbers.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn in proportion to their weights.

        Returns
        -------
        self
            The fitted model.
        """
        report = {"X": X, "y": y, "sample_weight": sample_weight}
        X = check_numeric_table(self, X, reset=True)
        weight = check_weights(sample_weight, X.shape[0])
        classes, codes = encode_classes(y, X.shape[0], weight, REGRESSOR)
        self._train(Examples(X, classes, codes, weight, sample_weight), None, report)
        return self

    @fit_method
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train the members for one epoch on one more part of the data.

        Column statistics, and the rows that ``alpha="auto"`` counts, cover all
        parts so far. A part with heavier weights counts for more.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A table of finite numbers.
        y : array-like of shape (n_samples,)
            Class labels.
        classes : array-like of shape (n_classes,), default=None
            Every label that will ever occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn in proportion to their weights.

        Returns
        -------
        self
            The updated model.
        """
        report = {"X": X, "y": y, "sample_weight": sample_weight}
        first = not hasattr(self, "classes_")
        X = check_numeric_table(self, X, reset=first)
        weight = check_weights(sample_weight, X.shape[0])
        classes, codes = encode_chunk(self, y, X.shape[0], weight, classes)
        seen = Seen() if first else Seen(*self._seen)
        self._train(Examples(X, classes, codes, weight, sample_weight), seen, report)
        return self

    def _train(self, examples: Examples, before: Seen | None, report: Any) -> None:
        """Train from nothing, or for one epoch that follows what was seen `before`."""
        X, classes = examples.X, examples.classes
        check_size(self.n_seeds, X, len(classes), self.device)
        problem, seen = set_up(self, examples, hash_table(X), before)
        if before is None or before.n_draws == 0:
            seeds = member_seeds(self.random_state, self.n_seeds)
            start, earlier = None, None
        else:
            moments = Moments(*before.moments)
            old = choose_scaling(moments, self.standardize, self.fit_intercept)
            start = linear_model.rescale(self._unpacked(), old, problem.scaling)
            seeds, earlier = self.seeds_, self.loss_curves_
        members = start_members(self, X, problem, seeds, seen, before)
        job = new_job(self, problem, members, start)
        with Workers(self.n_jobs) as workers:
            (training,) = start_training(self.device, X, [job], workers)
            stride = 1 if has_callbacks(self) else self.max_iter

            def epochs() -> Iterator[None]:
                while training.advance(stride):
                    yield
                yield

            def fitted() -> dict[str, Any]:
                (trained,) = training.results()
                return fitted_state(self, classes, job, seen, trained, earlier)

            n = self.max_iter if before is None else 1
            follow(self, epochs(), name="epoch", n_steps=n, fitted=fitted, **report)
        self.__dict__.update(fitted())

    def _unpacked(self) -> np.ndarray:
        self._check_fitted()
        return linear_model.unpack(self._coef, self.n_features_in_, len(self.seeds_))

    @property
    def member_coef_(self) -> np.ndarray:
        """Each member's coefficients, of shape (n_seeds, n_outputs, n_features)."""
        return self._unpacked()[:-1].T

    @property
    def member_intercept_(self) -> np.ndarray:
        """Each member's intercepts, of shape (n_seeds, n_outputs)."""
        return self._unpacked()[-1].T

    def _probabilities(self, X: Any, average: bool) -> np.ndarray:
        self._check_fitted()
        X = check_numeric_table(self, X, reset=False)
        self._check_loaded()
        result = linear_model.probabilities(
            X,
            self._coef,
            len(self.seeds_),
            len(self.classes_),
            average=average,
            n_jobs=self.n_jobs,
        )
        return refuse_values(self, X) if result is None else result

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of the members' class probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._probabilities(X, average=True)[0]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log probabilities, which are always finite.
        """
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores whose sigmoid or softmax is `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log odds of the second of two classes, or else log probabilities.
        """
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest mean probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            Class labels.
        """
        codes = linear_model.most_likely(self.predict_proba(X))
        return self.classes_[codes]

    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Return each member's class probabilities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_seeds, n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._probabilities(X, average=False)

    def predict_members(self, X: Any) -> np.ndarray:
        """Return each member's most likely class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_seeds, n_samples)
            Class labels.
        """
        codes = linear_model.most_likely(self.predict_proba_members(X))
        return self.classes_[codes]

    def _check_loaded(self) -> None:
        if "_coef" in vars(self):
            n_classes = len(self.classes_)
            shape = (self.n_features_in_, n_classes, len(self.seeds_))
            if not linear_model.is_packed(self._coef, *shape):
                raise ValueError(
                    f"This {type(self).__name__} is damaged: its coefficients do not "
                    "match its columns, classes and seeds. Fit it again."
                )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.device == "cpu"
        return tags

"""Independent seeds for any estimator."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if

from .._core.base import fit_method, public
from .._core.docs import shared_docs
from .._core.meta import (
    CLASSIFIER_METHODS,
    Dataset,
    MetaEnsemble,
    best_codes,
    naming,
    predicted_codes,
    predicts,
)
from .._core.progress import Progress
from .._core.scores import checked_score
from .._core.tasks import run_tasks
from .._inputs.estimators import ESTIMATOR, seeded_clone
from .._inputs.routing import router_for
from .._inputs.seeds import member_seeds


class _SeedFits:
    """One fit for each seed."""

    def __init__(self, model: Any, seeds: np.ndarray, data: Dataset) -> None:
        self.model, self.seeds, self.data = model, seeds, data
        self.models, self.n_rows = [model], len(data.y)

    def __len__(self) -> int:
        return len(self.seeds)

    def estimator(self, task: int) -> Any:
        return seeded_clone(self.model, self.seeds[task])

    def run(self, task: int, estimator: Any) -> Any:
        name = type(estimator).__name__
        with naming(f"{name} failed as member {task} (seed {self.seeds[task]})"):
            return self.data.fit(estimator)


def _averages(method: str) -> Callable[["SeedEnsemble"], bool]:
    return lambda self: is_classifier(self) and self._averaged_method() == method


@public
@shared_docs()
class SeedEnsemble(MetaEstimatorMixin, MetaEnsemble):
    """Fit any classifier or regressor with several seeds, and average them.

    Each member is a clone in which every nested `random_state` has a value of its
    own. All of :mod:`skensemble.metrics` works on the result.

    Classifiers are averaged by their probabilities; if they have none, by their
    decision function; if they have neither, by vote.

    Parameters
    ----------
    estimator : estimator
        A classifier, a regressor, or a pipeline that ends in one.
    n_seeds : int, default=10
        The number of members.
    n_jobs : int, default=None
        The number of members to fit at once. None uses every core, but fits other
        libraries' models in turn if there are fewer than 10,000 rows.
    random_state : int or RandomState, default=None
        Decides the seeds. Member k depends on it and on k alone.
    $verbose

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    seeds_ : ndarray of shape (n_seeds,)
        Their seeds.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import ExtraTreeClassifier
    >>> from skensemble import SeedEnsemble
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SeedEnsemble(ExtraTreeClassifier(), n_seeds=5).fit(X, y)
    >>> model.predict_members(X).shape
    (5, 150)
    """

    _rules: ClassVar = {"estimator": ESTIMATOR}
    seeds_: np.ndarray

    def __init__(
        self,
        estimator: Any,
        *,
        n_seeds: int = 10,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_seeds = n_seeds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        inner_groups: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit every member.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Anything that the estimator takes.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Goes to the estimator, or to each step of a pipeline that takes it.
        groups : array-like of shape (n_samples,), default=None
            Goes to the estimator, if it holds out rows by group.
        inner_groups : array-like of shape (n_samples,), default=None
            The same as `groups`, under a name that a search passes on when
            metadata routing is off.
        **fit_params : dict
            Further arguments for the estimator's `fit`. With metadata routing on,
            they go where the estimator requests them.

        Returns
        -------
        self
            The fitted ensemble.
        """
        if not (is_classifier(self) or is_regressor(self)):
            raise ValueError(
                f"estimator must be a classifier or a regressor; got {self.estimator}."
            )
        groups, remedy = (groups, inner_groups), "a regressor as estimator"
        data = self._check_training(X, y, sample_weight, groups, fit_params, remedy)
        if not get_tags(self).input_tags.pairwise:
            data = data.take(data.weighted_rows)
        seeds = member_seeds(self.random_state, self.n_seeds)
        members: list[Any] = []
        progress = Progress(self, X, y, sample_weight)
        fits = _SeedFits(self.estimator, seeds, data)

        def fitted() -> dict[str, Any]:
            return {"estimators_": list(members), "seeds_": seeds[: len(members)]}

        with closing(run_tasks(fits, self.n_jobs, progress.watched)) as results:
            progress.follow(map(members.append, results), "seed", len(seeds), fitted)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata `fit` passes on to the estimator.

        Returns
        -------
        MetadataRouter
            The routes.
        """
        return router_for(self, {"estimator": (self.estimator, "fit")})

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if hasattr(self, "estimators_"):
            self._refuse_unless(len(self.estimators_) == len(self.seeds_) > 0)

    def _averaged_method(self) -> str:
        member = getattr(self, "estimators_", [self.estimator])[0]
        return next(name for name in CLASSIFIER_METHODS if hasattr(member, name))

    def _each(self, method: str, X: Any) -> Iterator[np.ndarray]:
        self._check_fitted()
        self._check_table(X)
        for member in self.estimators_:
            if method == "predict" and is_classifier(self):
                yield predicted_codes(member, X)
            else:
                yield np.asarray(getattr(member, method)(X), np.float64)

    def _mean(self, method: str, X: Any) -> np.ndarray:
        return np.divide(sum(self._each(method, X)), len(self.estimators_))

    @predicts("(n_samples,)")
    def predict(self, X: Any) -> np.ndarray:
        """Predict with the members' average."""
        if not is_classifier(self):
            return self._mean("predict", X)
        if (method := self._averaged_method()) != "predict":
            support: Any = self._mean(method, X)
        else:
            support = sum(
                codes[:, None] == np.arange(len(self.classes_))
                for codes in self._each(method, X)
            )
        return self.classes_[best_codes(support)]

    @predicts("(n_members, n_samples)")
    def predict_members(self, X: Any) -> np.ndarray:
        """Return each member's predictions."""
        predictions = np.stack(list(self._each("predict", X)))
        return self.classes_[predictions] if is_classifier(self) else predictions

    @available_if(_averages("predict_proba"))
    @predicts("(n_samples, n_classes)")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of the members' probabilities."""
        return self._mean("predict_proba", X)

    @available_if(_averages("predict_proba"))
    @predicts("(n_samples, n_classes)")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @available_if(_averages("predict_proba"))
    @predicts("(n_members, n_samples, n_classes)")
    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Return each member's probabilities."""
        return np.stack(list(self._each("predict_proba", X)))

    @available_if(_averages("decision_function"))
    @predicts("(n_samples,) or (n_samples, n_classes)")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the mean decision function of members that have no probabilities."""
        return self._mean("decision_function", X)

    @available_if(_averages("decision_function"))
    @predicts("(n_members, n_samples[, n_classes])")
    def decision_function_members(self, X: Any) -> np.ndarray:
        """Return each member's decision function."""
        return np.stack(list(self._each("decision_function", X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score of `predict`.
        """
        return checked_score(self, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and ESTIMATOR.accepts(
            self.estimator
        ):
            inner = copy.deepcopy(get_tags(self.estimator))
            tags.estimator_type = inner.estimator_type
            tags.input_tags = inner.input_tags
            tags.classifier_tags = inner.classifier_tags
            tags.regressor_tags = inner.regressor_tags
            tags.target_tags = inner.target_tags
            tags.no_validation = inner.no_validation
        tags.target_tags.required = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags

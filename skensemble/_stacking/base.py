"""What stacks of classifiers and of regressors share."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import (
    ClassifierMixin,
    MetaEstimatorMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    is_classifier,
    is_regressor,
)
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import validate_data

from .._core.base import fit_method
from .._core.meta import CLASSIFIER_METHODS, Dataset, MetaEnsemble, naming, predicts
from .._core.progress import Progress
from .._core.tasks import ONE_BLAS_THREAD, run_tasks
from .._inputs.estimators import ESTIMATOR, seeded_clone
from .._inputs.indexing import count_rows
from .._inputs.parameters import FLAG, NONE, Rule, integer, one_of
from .._inputs.routing import add_predict_route, add_route, check_metadata, router_for
from .._inputs.seeds import member_seeds
from .blend import ProbabilityBlend
from .defaults import (
    are_defaults,
    default_final,
    default_members,
    default_prior,
    first_encoder,
)
from .folds import BaseModel, StackFits, fit_model, make_folds, out_of_fold, respond
from .labels import ABSENT_OR_PRESENT, respond_labels
from .prefit import check_prefit, known_classes

_NAMED_ESTIMATORS = Rule(
    "a list of (name, estimator) pairs, where an estimator may be 'drop'",
    lambda pairs: (
        _is_named(pairs)
        and all((ESTIMATOR | one_of("drop")).accepts(model) for _, model in pairs)
    ),
)
_SPLITS = Rule(
    "a splitter or a list of (train, test) positions",
    lambda cv: (
        not isinstance(cv, str | type)
        and (hasattr(cv, "split") or isinstance(cv, Iterable))
    ),
)


class Stack(MetaEstimatorMixin, TransformerMixin, MetaEnsemble):
    """Base models, and a final model fitted on their out-of-fold predictions."""

    _rules: ClassVar = {
        "estimators": NONE | _NAMED_ESTIMATORS,
        "final_estimator": NONE | ESTIMATOR,
        "cv": NONE | integer(2) | one_of("prefit") | _SPLITS,
        "stack_method": one_of("auto", *CLASSIFIER_METHODS),
        "passthrough": FLAG,
    }

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.stack_method = stack_method
        self.passthrough = passthrough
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
        **params: Any,
    ) -> Self:
        """Fit the base models on each fold and on all rows, then the final model.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Anything that the base models take.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The target. A classifier also takes a matrix of 0 and 1.
        sample_weight : array-like of shape (n_samples,), default=None
            Goes to every model, and to each step of a pipeline that takes it. A
            model that takes no weights is an error.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold. Models that hold out rows
            themselves get the groups too.
        inner_groups : array-like of shape (n_samples,), default=None
            The same as `groups`, under a name that a search passes on when
            metadata routing is off.
        **params : dict
            With metadata routing on, what the models or the splitter request.

        Returns
        -------
        self
            The fitted stack.
        """
        groups, remedy = (groups, inner_groups), "CVStackingRegressor"
        data = self._check_training(X, y, sample_weight, groups, params, remedy)
        fold_seed, final_seed, *seeds = member_seeds(
            self.random_state, 2 + len(self._named())
        )
        routed = check_metadata(self, params)
        members = self._members(seeds, routed)
        self._members_share_classes = not (self._is_prefit or self._n_labels)
        progress = Progress(self, X, y, sample_weight)
        if self._is_prefit:
            data = check_prefit(members, data)
            predictions = self._ask_members(members, data, progress)
        else:
            folds = make_folds(self.cv, data, fold_seed)
            job = StackFits(members, folds, data, are_defaults(self._named()))
            predictions = self._fit_members(job, progress)
        self.stack_method_ = [member.method for member in members]
        self.oof_predictions_ = {
            member.name: values
            for member, values in zip(members, predictions, strict=True)
        }
        self._fit_final(data._replace(params=routed.final_estimator.fit), final_seed)
        return self

    @property
    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str)

    @property
    def _n_labels(self) -> int:
        """The columns of y if it was a matrix of labels, or else 0."""
        classes = getattr(self, "classes_", ())
        return len(classes) if np.ndim(classes) == 2 else 0

    def _fit_members(self, job: StackFits, progress: Progress) -> list[np.ndarray]:
        """Set `estimators_`, and return their out-of-fold predictions."""
        results: list[Any] = []
        with closing(run_tasks(job, self.n_jobs, progress.watched)) as tasks:
            progress.follow(map(results.append, tasks), "fit", len(job))
            results.extend(tasks)  # a callback cannot stop a stack halfway
        n = len(job.members)
        self.estimators_ = results[:n]
        return [
            out_of_fold(job.folds, results[n + k :: n], job.n_rows) for k in range(n)
        ]

    def _ask_members(
        self, members: list[BaseModel], data: Dataset, progress: Progress
    ) -> list[np.ndarray]:
        """Take fitted models as `estimators_`, and return their predictions."""
        self.estimators_ = [member.estimator for member in members]
        if data.classes is not None:
            self.classes_ = data.classes

        def ask(member: BaseModel) -> np.ndarray:
            with naming(f"The base model {member.name!r} failed to predict"):
                return self._ask(member.estimator, member.method, data.X)

        results: list[np.ndarray] = []
        answers = map(ask, members)
        progress.follow(map(results.append, answers), "predict", len(members))
        return [*results, *answers]

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata `fit` and `predict` pass on, and to which part.

        Returns
        -------
        MetadataRouter
            The routes.
        """
        members = {f"estimators__{n}": (model, "fit") for n, model in self._named()}
        router = router_for(self, members | {"cv": (self.cv, "split")})
        final = self.final_estimator
        add_route(router, "final_estimator", final, "fit", strict=False)
        return add_predict_route(router, "final_estimator_", self._final_model)

    @property
    def _final_model(self) -> Any:
        """The model whose methods the stack has. None is the default, before `fit`."""
        fitted = getattr(self, "final_estimator_", [])
        return self.final_estimator if isinstance(fitted, list) else fitted

    def _named(self) -> list[tuple[str, Any]]:
        if self.estimators is None:
            return default_members(isinstance(self, ClassifierMixin))
        return self.estimators if _is_named(self.estimators) else []

    def _members(self, seeds: list[int], routed: Any) -> list[BaseModel]:
        if self._is_prefit and self.estimators is None:
            raise ValueError("cv='prefit' needs fitted models in estimators.")
        named = self._named()
        reserved = self.get_params(deep=False)
        names = [name for name, _ in named]
        if bad := [
            n for n in names if names.count(n) > 1 or "__" in n or n in reserved
        ]:
            raise ValueError(
                "The names in estimators must be distinct, hold no '__', and differ "
                f"from the stack's parameters; got {bad}."
            )
        members = [
            BaseModel(
                name,
                model if self._is_prefit else seeded_clone(model, seed, keep_set=True),
                self._choose_method(name, model),
                routed.get(f"estimators__{name}", Bunch(fit={})).fit,
            )
            for (name, model), seed in zip(named, seeds, strict=True)
            if model != "drop"
        ]
        if not members:
            raise ValueError("estimators must hold at least one that is not 'drop'.")
        if self.final_estimator is not None:
            self._check_kind("final_estimator", self.final_estimator)
        return members

    def _check_kind(self, name: str, model: Any) -> None:
        if not (is_classifier if is_classifier(self) else is_regressor)(model):
            raise ValueError(
                f"{name} must be a {get_tags(self).estimator_type} in "
                f"{type(self).__name__}; got {type(model).__name__}."
            )

    def _choose_method(self, name: str, model: Any) -> str:
        if not is_regressor(model):  # a regressor may score ordered classes
            self._check_kind(f"The base model {name!r}", model)
        methods = CLASSIFIER_METHODS if is_classifier(model) else ("predict",)
        for method in methods:
            if self.stack_method in ("auto", method) and hasattr(model, method):
                return method
        raise ValueError(
            f"stack_method is {self.stack_method!r}, which the base model {name!r} "
            "does not have."
        )

    def _fit_final(self, data: Dataset, seed: int) -> None:
        predictions = list(self.oof_predictions_.values())
        first = predictions[0].reshape(len(data.y), -1)[:, 0]
        rows = data.weighted_rows
        rows = rows[~np.isnan(first[rows])]
        predictions = [values[rows] for values in predictions]
        data = (data if self.passthrough else data._replace(X=first)).take(rows)
        self.oof_scores_, self.oof_losses_ = {}, {}
        for k, name in enumerate(self.oof_predictions_):
            rating = self._rate(predictions[k], self.stack_method_[k], data)
            self.oof_scores_[name], self.oof_losses_[name] = rating
        final = self.final_estimator
        if final is None:
            classes = ABSENT_OR_PRESENT if self._n_labels else data.classes
            prior = default_prior(self._named())
            final = default_final(classes, self.stack_method_, self.passthrough, prior)
        final = seeded_clone(final, seed, keep_set=True)
        if isinstance(final, ProbabilityBlend) and final.classes is None:
            final.set_params(classes=data.classes)  # the predicted rows may lack one
        with naming("The final model failed"), ONE_BLAS_THREAD:
            table = self._final_table(predictions, data.X)
            self.final_estimator_ = fit_model(final, data._replace(X=table))
        if data.classes is not None:
            # The rows that were predicted may lack a class.
            n_known, seen = len(self.final_estimator_.classes_), np.unique(data.y)
            self._final_classes = seen if n_known == len(seen) else np.arange(n_known)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if hasattr(self, "estimators_"):
            parts = self.estimators_, self.stack_method_, self.oof_predictions_
            self._refuse_unless(len(set(map(len, parts))) == 1)

    def _rate(
        self, values: np.ndarray, method: str, data: Dataset
    ) -> tuple[float, float]:
        """Return the score and the loss of a member's predictions."""
        raise NotImplementedError

    @property
    def named_estimators_(self) -> Bunch:
        """The base models fitted on all rows, by name."""
        fitted = dict(zip(self.oof_predictions_, self.estimators_, strict=True))
        dropped = {name: "drop" for name, model in self._named() if model == "drop"}
        return Bunch(**dropped | fitted)

    def _respond(self, X: Any, methods: list[str]) -> list[np.ndarray]:
        """Call one method on each base model."""
        self._check_table(X)
        pairs = zip(self.estimators_, methods, strict=True)
        return [self._ask(model, method, X) for model, method in pairs]

    def _ask(self, model: Any, method: str, X: Any) -> np.ndarray:
        if self._n_labels:
            return respond_labels(model, method, X, count_rows(X), self._n_labels)
        if not is_classifier(model):
            return respond(model, method, X, None, 0)
        seen = np.arange(len(self.classes_))
        if not self._members_share_classes:
            seen = known_classes(model, self.classes_)
        return respond(model, method, X, seen, len(self.classes_))

    def _columns(self, predictions: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Give each member's columns. Of two probabilities, the first is redundant."""
        columns = [values.reshape(len(values), -1) for values in predictions]
        return [
            values[:, 1:]
            if method == "predict_proba" and values.shape[1] == 2 and not self._n_labels
            else values
            for values, method in zip(columns, self.stack_method_, strict=True)
        ]

    def _final_table(self, predictions: list[np.ndarray], X: Any) -> Any:
        table = np.hstack(self._columns(predictions), dtype=np.float64)
        if not self.passthrough:
            return table
        if sparse.issparse(X):
            return sparse.hstack([table, X], format="csr")
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            X = np.asarray(X)
            return np.hstack([table, X if X.dtype.kind in "biuf" else X.astype(object)])
        # A frame stays one, so that its categories reach the final model.
        names, n = self.get_feature_names_out().tolist(), table.shape[1]
        frame = frame.rename(dict(zip(frame.columns, names[n:], strict=True)))
        added = [
            nw.new_series(name, column, backend=frame.implementation)
            for name, column in zip(names, table.T, strict=False)
        ]
        return frame.with_columns(added).select(names).to_native()

    def _table_for(self, X: Any) -> Any:
        self._check_fitted()
        predictions = self._respond(X, self.stack_method_)
        if self.passthrough:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._final_table(predictions, X)

    @predicts("(n_samples, n_features_out)")
    def transform(self, X: Any) -> Any:
        """Return what the final model sees: the members' predictions, side by side."""
        return self._table_for(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X, which `passthrough` keeps.

        Returns
        -------
        ndarray of str
            The names.
        """
        self._check_fitted()
        prefix = type(self).__name__.lower()
        columns = self._columns(values[:1] for values in self.oof_predictions_.values())
        names = [
            f"{prefix}_{name}{k if values.shape[1] > 1 else ''}"
            for name, values in zip(self.oof_predictions_, columns, strict=True)
            for k in range(values.shape[1])
        ]
        if self.passthrough or input_features is not None:
            inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
            names += list(inputs) if self.passthrough else []
        return np.asarray(names, dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, those of each base model too.

        Parameters
        ----------
        deep : bool, default=True
            Whether to list the base models and their parameters.

        Returns
        -------
        dict
            The values by name.
        """
        parameters = super().get_params(deep=deep)
        for name, model in self._named() if deep else []:
            parameters[name] = model
            if ESTIMATOR.accepts(model):
                parameters |= {f"{name}__{k}": v for k, v in model.get_params().items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters: `name=` replaces a base model, `name__C=` changes it.

        Parameters
        ----------
        **params : dict
            The values by name.

        Returns
        -------
        self
            The stack.
        """
        self.estimators = params.pop("estimators", self.estimators)
        named = self._named()
        if any(key.split("__")[0] in dict(named) for key in params):
            self.estimators = [(name, params.pop(name, model)) for name, model in named]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        models = [model for _, model in self._named() if ESTIMATOR.accepts(model)]
        # A pipeline's tags do not show that its encoder takes missing values.
        models = [first_encoder(model) for model in models]
        if self.passthrough is True and ESTIMATOR.accepts(self.final_estimator):
            models.append(self.final_estimator)
        inputs = [get_tags(model).input_tags for model in models]
        for name in ("allow_nan", "sparse", "categorical", "string", "pairwise"):
            setattr(tags.input_tags, name, all(getattr(i, name) for i in inputs))
        return tags


def _is_named(estimators: Any) -> bool:
    """Tell if `get_params` can list these. Only `fit` may refuse a parameter."""
    return isinstance(estimators, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in estimators
    )

"""A grid search over logistic regression that trains the whole grid in one pass."""

import numbers
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils.metadata_routing import MetadataRouter

from .._core.base import fit_method, public
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.folds import Fold, split_rows
from .._inputs.indexing import as_indexable, number_groups, take_metadata, take_rows
from .._inputs.numeric import check_numeric_table
from .._inputs.parameters import CALLABLE, FLAG, NONE, Rule, instance_of, integer
from .._inputs.routing import check_metadata, keywords_for, router_for
from .._inputs.targets import check_target, encode_classes
from .._inputs.weights import check_weights
from .base import LogisticEnsemble, documented
from .estimator import SeedEnsembleLogisticRegression
from .grid import train_grid
from .scoreboard import ScoreBoard, make_scorers
from .setup import REGRESSOR, RULES, Examples, check_values

MAX_SETTINGS = 100_000
_DEFAULT_GRID = {"alpha": [float(f"{10 ** (-k / 2):.1g}") for k in range(2, 13)]}
_SEARCH_PARAMETERS = ("param_grid", "cv", "scoring", "refit", "verbose")
_FROM_BEST = ("seeds_", "coef_", "intercept_", "n_iter_")


@public
@documented
class SeedEnsembleLogisticRegressionCV(LogisticEnsemble):
    """A grid search over `SeedEnsembleLogisticRegression`, trained in one pass.

    It gives the scores of `GridSearchCV` over that model. Settings that share a
    seed and a fold read each row together, which is faster and also pairs the
    comparison: they differ in nothing but the setting.

    Parameters
    ----------
    param_grid : dict, list of dicts or None, default=None
        Lists of values by parameter name, as `GridSearchCV` takes them. Any
        parameter of the model but `device`, `n_jobs` and `verbose` may be named. None
        tries eleven values of `alpha`, from 0.1 to 1e-6.
    n_seeds : int, default=16
        The members of each setting on each fold, and of the refitted model.
    cv : int, splitter, iterable or None, default=None
        The folds. None is five. A number gives stratified folds, which keep groups
        together if `fit` gets `groups`.
    scoring : str, callable, list, dict or None, default=None
        How to score a setting's averaged members. None is accuracy.
    refit : bool, str or callable, default=True
        Whether to fit the best setting on all rows. With several scores, the name
        of the one that decides. A callable takes `cv_results_` and returns a row,
        as :func:`skensemble.metrics.simplest_tied` does.
    $settings

    Attributes
    ----------
    cv_results_ : dict of ndarray
        Scores by setting and split, with the keys of `GridSearchCV`. A setting that
        diverges scores NaN. Settings trained together share their time equally.
    best_index_ : int
        The chosen row of `cv_results_`.
    best_params_ : dict
        The chosen setting.
    best_score_ : float
        Its mean score. Not set if `refit` is a callable.
    best_estimator_ : SeedEnsembleLogisticRegression
        The chosen setting, fitted on all rows. It makes all predictions, and
        `seeds_`, `coef_`, `intercept_` and `n_iter_` are copied from it.
    refit_time_ : float
        The seconds that its fit took.
    scorer_ : callable or dict
        The scorer, or the scorers by name.
    multimetric_ : bool
        Whether there are several scores.
    n_splits_ : int
        The number of splits.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had any.

    See Also
    --------
    skensemble.metrics.rank_candidates : Which settings are tied with the best.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skensemble import SeedEnsembleLogisticRegressionCV
    >>> search = SeedEnsembleLogisticRegressionCV(
    ...     {"alpha": [1.0, 0.003], "l1_ratio": [0.0, 1.0]}, random_state=0
    ... )
    >>> search.fit(*load_breast_cancer(return_X_y=True)).best_params_["alpha"]
    0.003
    """

    param_grid: Any
    cv: Any
    scoring: Any
    refit: Any
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "param_grid": NONE | instance_of(Mapping | list | tuple, "dicts of lists"),
        "refit": FLAG | instance_of(str, "a score's name") | CALLABLE,
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        param_grid: Any = None,
        *,
        n_seeds: int = 16,
        cv: Any = None,
        scoring: Any = None,
        refit: Any = True,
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
        self._keep_parameters(locals())

    @fit_method
    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Score every setting on every fold, and refit the best.

        Parameters
        ----------
        $examples
        $weight
            The scores are weighted too.
        groups : array-like of shape (n_samples,), default=None
            Labels of rows that must stay on one side of a split.
        **params : dict
            With metadata routing on, what the scorers or the splitter request.

        Returns
        -------
        self
            The fitted search.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # an earlier fit may have set others than this one
        table = check_numeric_table(self, X, reset=True, keep_integers=True)
        weight = check_weights(sample_weight, table.shape[0])
        check_values(self, table, weight)
        y = check_target(y, table.shape[0])
        self.classes_, codes = encode_classes(y, len(y), weight, REGRESSOR)
        settings, models = self._settings()
        self.scorer_ = make_scorers(models[0], self.scoring)
        self._deciding_score(self.scorer_ if isinstance(self.scorer_, dict) else None)
        check_metadata(self, params)
        if sample_weight is not None:  # scorers get them in the user's units
            given = np.asarray(sample_weight, np.float64)
            params["sample_weight"] = np.broadcast_to(given, len(y))
        folds = self._folds(table, y, weight, groups, params)
        board = ScoreBoard(settings, len(folds), self.scoring, self.scorer_)
        examples = Examples(table, self.classes_, codes, weight)
        with closing(
            self._scored(models, examples, folds, board, (X, y, params))
        ) as fits:
            Progress(self, X, y, None).follow(fits, "fit", len(models) * len(folds))
        self.cv_results_, self.n_splits_ = board.results(), len(folds)
        self.multimetric_ = board.multimetric
        self._choose()
        if self.refit:
            start = time.perf_counter()
            best = clone(models[self.best_index_]).fit(X, y, sample_weight)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
            self.__dict__.update({name: getattr(best, name) for name in _FROM_BEST})
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata `fit` passes on to the scorers and the splitter.

        Returns
        -------
        MetadataRouter
            The routes.
        """
        scorer = check_scoring(SeedEnsembleLogisticRegression(), self.scoring)
        return router_for(self, {"scorer": (scorer, "score"), "cv": (self.cv, "split")})

    def _scored(
        self,
        models: list[Any],
        examples: Examples,
        folds: list[Fold],
        board: ScoreBoard,
        given: tuple[Any, np.ndarray, dict[str, Any]],
    ) -> Generator[None, None, None]:
        """Train and score each fit in turn. `given` is the user's X, y and metadata."""
        X, y, metadata = given
        # A scorer of the user's own may need the table as it was given.
        as_given = not isinstance(self.scoring, str | None)
        shown = as_indexable(X) if as_given else examples.X
        names = {k: v for k, v in vars(self).items() if k == "feature_names_in_"}
        tested = -1
        with Workers(self.n_jobs) as workers:
            for fit in train_grid(models, examples, [f.train for f in folds], workers):
                if fit.fold != tested:
                    tested, rows = fit.fold, folds[fit.fold].test
                    keywords = board.route(take_metadata(metadata, rows, len(y)))
                    test = (take_rows(shown, rows), y[rows], keywords)
                if fit.error is not None:
                    board.fail(fit.error)
                else:
                    vars(fit.model).update(names if as_given else {})
                    board.add((fit.setting, fit.fold), fit.model, test, fit.seconds)
                yield

    def _settings(self) -> tuple[list[dict[str, Any]], list[Any]]:
        """Return each setting, and an unfitted model that has it."""
        grid = ParameterGrid(
            _DEFAULT_GRID if self.param_grid is None else self.param_grid
        )
        if not 0 < len(grid) <= MAX_SETTINGS:
            raise ValueError(
                f"param_grid has {len(grid):,} settings, but needs from 1 to "
                f"{MAX_SETTINGS:,}."
            )
        fixed = self.get_params(deep=False)
        fixed = {k: v for k, v in fixed.items() if k not in _SEARCH_PARAMETERS}
        allowed = sorted(fixed.keys() - {"device", "n_jobs"})
        params, models = list(grid), []
        for setting in params:
            if unknown := [name for name in setting if name not in allowed]:
                raise ValueError(f"param_grid names {unknown}; it may name {allowed}.")
            models.append(SeedEnsembleLogisticRegression(**(fixed | setting)))
            models[-1]._check_parameters()
        return params, models

    def _folds(
        self, X: Any, y: np.ndarray, weight: Any, groups: Any, params: dict[str, Any]
    ) -> list[Fold]:
        cv = 5 if self.cv is None else self.cv
        if isinstance(cv, numbers.Number):
            integer(2).check("cv", cv)
        if groups is not None:
            groups = number_groups(check_target(groups, len(y), "groups"))
        metadata = params | {"groups": groups}
        if self.cv is None and weight is not None:  # the default folds skip zeros
            rows = np.flatnonzero(weight)
            metadata = take_metadata(metadata, rows, len(y))
            given = split_rows(cv, rows, y[rows], metadata, classify=True)
            folds = [Fold(rows[train], rows[test]) for train, test in given]
        else:
            folds = list(split_rows(cv, X, y, metadata, classify=True))
        if weight is not None:
            folds = [Fold(train, test[weight[test] > 0]) for train, test in folds]
        if not folds or not all(len(train) and len(test) for train, test in folds):
            raise ValueError("cv must give folds with rows to train and to test on.")
        return folds

    def _deciding_score(self, names: Any) -> str | None:
        """Return the name of the score that ranks. `names` is None for one score."""
        if names is None:
            return "score"
        if self.refit and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                f"With several scores, refit must be one of {list(names)}, a callable "
                f"or False; got {self.refit!r}."
            )
        return self.refit if isinstance(self.refit, str) else None

    def _choose(self) -> None:
        """Set the attributes that tell the best setting, if there is one."""
        results, prefix = self.cv_results_, "rank_test_"
        names = [key.removeprefix(prefix) for key in results if key.startswith(prefix)]
        name = self._deciding_score(names if self.multimetric_ else None)
        if callable(self.refit):
            best = self.refit(results)
            integer(0, len(results["params"]) - 1).check("The result of refit", best)
        elif name is None:
            return
        else:
            best = results[prefix + name].argmin()
            self.best_score_ = float(results[f"mean_test_{name}"][best])
            if np.isnan(self.best_score_):
                raise ValueError(
                    "No setting has a score on every fold, so none is the best. See "
                    "the warnings, and change cv or scoring."
                )
        self.best_index_, self.best_params_ = int(best), results["params"][best]

    def _best(self) -> SeedEnsembleLogisticRegression:
        self._check_fitted()
        if not hasattr(self, "best_estimator_"):
            raise NotFittedError(
                "This search was fitted with refit=False, so it has no model to "
                "predict with. Use refit=True, or fit best_params_ yourself."
            )
        return self.best_estimator_

    def _check_loaded(self) -> None:
        if best := vars(self).get("best_estimator_"):
            self._refuse_unless(np.array_equal(self.classes_, best.classes_))

    def _probabilities(self, X: Any, average: bool) -> np.ndarray:
        return self._best()._probabilities(X, average)

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the refitted model as the search did.

        Parameters
        ----------
        $examples
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows.

        Returns
        -------
        float
            The value of `scoring`; of several, that which `refit` names.
        """
        model, scorer = self._best(), self.scorer_
        if self.multimetric_ and not isinstance(self.refit, str):
            raise ValueError("With several scores, refit must name the one to use.")
        scorer = scorer[self.refit] if isinstance(scorer, dict) else scorer
        metadata = {"sample_weight": sample_weight}
        keywords = keywords_for(scorer, "score", "sample_weight", metadata)
        score = scorer(model, X, y, **keywords)
        return score[self.refit] if isinstance(score, dict) else score

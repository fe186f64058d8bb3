"""What all boosters share: their parameters, their fit and their seeds."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.base import fit_method
from .._core.progress import Progress
from .._core.tasks import ONE_BLAS_THREAD
from .._core.workers import Workers
from .._inputs.indexing import check_groups
from .._inputs.parameters import (
    CALLABLE,
    FLAG,
    FRACTION,
    NONE,
    SHARED_RULES,
    Rule,
    instance_of,
    integer,
    one_of,
    real,
)
from .._inputs.seeds import member_seeds
from .._tree.base import MAX_TREES, TREE_RULES, TreeEnsemble
from .._tree.forest import count_trees, join, some_trees
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import CHILD, Forest
from .._tree.links import LINKS, Link
from .._tree.rebinning import rebin
from .._tree.staged import ROUNDS_PER_REPORT, Staged
from .._tree.training import TrainingSet
from .booster import BoostedSeed
from .constraints import CONSTRAINT_RULES, read_constraints
from .defaults import (
    RATE_GROWTH,
    USUAL_ROUNDS,
    choose_bins,
    choose_recipe,
    choose_seeds,
    choose_start,
)
from .docs import documented
from .kernels.state import Recipe
from .losses import Loss, make_loss
from .scoring import make_rater
from .seeds import BoostedSeeds, Earlier, Plan, Validation
from .validation import read_validation

_AUTO = one_of("auto")


class GradientBoosting(Staged, TreeEnsemble):
    _loss_name: Any
    _link_name: str
    _total_gain = np.inf
    n_iter_: np.ndarray
    train_loss_: np.ndarray
    validation_loss_: np.ndarray
    feature_importances_: np.ndarray
    learning_rate_: float
    seeds_: np.ndarray
    _feature_gains: Any = 0.0
    """(seed, feature): the kernels' `column_gains`, kept for a warm start."""
    _n_opening = 0
    """Each seed's trees from before its first round."""
    _is_shared = False
    """Whether each tree serves all outputs."""
    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": NONE | integer(1, MAX_TREES),
        "n_seeds": SHARED_RULES["n_seeds"] | _AUTO,
        "init": _AUTO | one_of("linear", "constant"),
        "learning_rate": real(0, 2, "()") | _AUTO,
        "learning_rate_growth": real(0, 1, "[]") | _AUTO,
        "early_stopping": FLAG | _AUTO,
        "scoring": instance_of(str, "a scorer's name") | CALLABLE | NONE,
        "n_iter_no_change": integer(1) | _AUTO,
        "warm_start": FLAG,
        "max_bins": TREE_RULES["max_bins"] | _AUTO,
        "multi_strategy": _AUTO | one_of("multi_output_tree", "one_output_per_tree"),
        "max_leaf_nodes": integer(2) | NONE | _AUTO,
        "max_features": TREE_RULES["max_features"] | _AUTO,
        "l2_regularization": real(0, 1e30, "[]"),
        "subsample": FRACTION,
        "split_noise": real(0, 1e6) | _AUTO,
        **CONSTRAINT_RULES,
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}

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
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_seeds = n_seeds
        self.init = init
        self.learning_rate = learning_rate
        self.learning_rate_growth = learning_rate_growth
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.split_noise = split_noise
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    @documented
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
        """Train the boosters.

        Parameters
        ----------
        $training_on_several
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster. Clusters are held out whole.
        X_val : array-like, data frame or sparse matrix, default=None
            Rows to validate on, in place of holding any out.
        y_val : array-like, default=None
            Their target.
        sample_weight_val : array-like, default=None
            Their weights.

        $returns_self
        """
        held = X_val, y_val, sample_weight_val
        return self._fit(X, y, sample_weight, X_given=X, groups=groups, held=held)

    def _grow(
        self,
        training: TrainingSet,
        bins: Bins,
        workers: Workers,
        progress: Progress,
        X_given: Any,
        groups: Any,
        held: tuple[Any, Any, Any],
    ) -> None:
        validation, loss = read_validation(self, *held), self._loss
        for name, part in (("y", training), ("y_val", validation)):
            if part is not None:
                kept = slice(None) if part.weight is None else part.weight > 0
                loss.check_target(part.target[kept], name)
        earlier = None
        if self._is_warm:
            earlier = self._recall_earlier_rounds(training, bins, validation)
        else:
            self._link_name, self._is_shared = loss.link.name, self._shares_trees()
        groups = check_groups(groups, len(training.target))
        held_whole = self._held_out_groups(groups, validation)
        engine = BoostedSeeds(
            training, bins, loss, validation, held_whole, self._stops_early, workers
        )
        constraints, rater = read_constraints(self, bins), None
        if self.scoring != "loss":
            rated = (
                (X_given, training.target)
                if validation is None
                else (held[0], validation.target)
            )
            rater = partial(make_rater, self, *rated)
        n_rows, signs = len(engine.weight), constraints.signs
        recipe = choose_recipe(self, engine.weight, loss, bool(signs.any()))
        self._warn_of_other_rate(recipe)
        with ONE_BLAS_THREAD:
            if not self._is_warm:
                self.seeds_ = member_seeds(
                    self.random_state, choose_seeds(self, n_rows)
                )
                is_linear = choose_start(self, engine, bins, signs, groups)
                self._n_opening = is_linear * len(signs) * recipe.n_trees
            # A warm start must still be able to trust the rows that were held out.
            rounds, refits = self.n_estimators or USUAL_ROUNDS, not self.warm_start
            plan = Plan(self.seeds_, constraints, rounds, rater, earlier, refits)
            step = ROUNDS_PER_REPORT if progress.watched else recipe.max_rounds
            n_steps = None if self._stops_early else -(-recipe.max_rounds // step)
            fitted = partial(self._fitted, engine, bins, recipe)
            progress.follow(engine.train(recipe, plan, step), "rounds", n_steps, fitted)

    def _warn_of_other_rate(self, recipe: Recipe) -> None:
        """Warn if the rounds that the last fit found are to run at another rate."""
        if self.learning_rate != "auto" or not hasattr(self, "refit_params_"):
            return
        is_found = self.n_iter_.min() <= (self.n_estimators or 0) <= self.n_iter_.max()
        grew = self.refit_params_["learning_rate_growth"] > recipe.rate_growth
        if is_found and grew:
            warnings.warn(
                f"The last fit found its rounds at a learning rate that began at "
                f"{self.learning_rate_:.3g}, but with n_estimators set the rate is "
                f"{recipe.learning_rate:g}. Use set_params(**model.refit_params_).",
                stacklevel=2,
            )

    @property
    def _stops_early(self) -> bool:
        if self.early_stopping == "auto":
            return self.n_estimators is None
        return bool(self.early_stopping)

    def _held_out_groups(
        self, groups: np.ndarray | None, validation: Validation | None
    ) -> np.ndarray | None:
        if not self._stops_early or validation is not None:
            return None
        if groups is not None and groups.max() == 0:
            raise ValueError(
                "groups has one group only, so none can be held out. Pass X_val, or "
                "set n_estimators."
            )
        return groups

    def _count_grown(self) -> int:
        return int(self.n_iter_.max())

    def _find_bins(self, training: TrainingSet, workers: Workers) -> Bins:
        if not self._is_warm:
            return super()._find_bins(training, workers)
        forest, old = Forest(*self._forest), Bins(*self._bins)
        forest, bins = rebin(forest, old, super()._find_bins(training, workers))
        self._forest, self._bins = tuple(forest), tuple(bins)
        return bins

    def _recall_earlier_rounds(
        self, training: TrainingSet, bins: Bins, validation: Validation | None
    ) -> Earlier:
        n_seeds, link = len(self.seeds_), self._loss.link
        if self.n_seeds not in ("auto", n_seeds) or link.name != self._link_name:
            raise ValueError("With warm_start, n_seeds and the kind of loss must stay.")
        trained = self._predictor_of(training.X).sums(self._bounds())
        held = trained[..., :0]
        if validation is not None:
            held = self._predictor_of(validation.X).sums(self._bounds())
        gains = np.zeros((n_seeds, self.n_features_in_)) + self._feature_gains
        gains = gains[:, bins.feature] / np.bincount(bins.feature)[bins.feature]
        return Earlier(self.n_iter_, trained, held, gains)

    def _shares_trees(self) -> bool:
        return self.n_targets_ > 1

    def _choose_bins(self, training: TrainingSet) -> int:
        if self.max_bins != "auto":
            return int(self.max_bins)
        return choose_bins(training) if self.max_features == "auto" else 255

    @property
    def _loss(self) -> Loss:
        return make_loss(self._loss_name, self)

    @property
    def _link(self) -> Link:
        return LINKS[self._link_name]

    def _fitted(
        self, engine: BoostedSeeds, bins: Bins, recipe: Recipe
    ) -> dict[str, Any]:
        members = engine.members()
        if engine.is_warm:
            members = [self._after_earlier(k, new) for k, new in enumerate(members)]
        n_iter = np.array([len(member.losses) for member in members])
        losses = np.full((3, len(members), n_iter.max()), np.nan)
        for k, member in enumerate(members):
            losses[:, k, : n_iter[k]] = member.losses.T
        forest = join([member.forest for member in members])
        gains = np.concatenate([member.gains for member in members])
        fitted = self._finished(forest, bins, gains)
        total = float(np.maximum(gains[forest.nodes[:, CHILD] >= 0], 0).sum())
        if engine.is_warm:
            share = total / (total + self._total_gain or 1)
            before, total = self.feature_importances_, total + self._total_gain
            fitted["feature_importances_"] *= share
            fitted["feature_importances_"] += (1 - share) * before
        fitted["_feature_gains"] = self.warm_start and np.array(
            [
                np.bincount(bins.feature, m.column_gains, self.n_features_in_)
                for m in members
            ]
        )
        return fitted | {
            "_total_gain": total,
            "n_iter_": n_iter,
            "train_loss_": losses[0],
            "validation_loss_": losses[1],
            "validation_score_": losses[2],
            "learning_rate_": recipe.learning_rate,
            "refit_params_": self._refit_params(
                n_iter, recipe.learning_rate, recipe.rate_growth
            ),
        }

    def _after_earlier(self, k: int, new: BoostedSeed) -> BoostedSeed:
        """Put a seed's rounds from before a warm start in front of its new ones."""
        old = some_trees(Forest(*self._forest), *self._bounds()[k : k + 2])
        curves = self.train_loss_, self.validation_loss_, self.validation_score_
        losses = np.column_stack([curve[k, : self.n_iter_[k]] for curve in curves])
        gains = np.pad(new.gains, (len(old.nodes), 0))
        forest, losses = join([old, new.forest]), np.vstack([losses, new.losses])
        return BoostedSeed(forest, gains, losses, new.column_gains)

    def _refit_params(
        self, n_iter: np.ndarray, rate: float, growth: float
    ) -> dict[str, Any]:
        params: dict[str, Any] = {
            "n_estimators": round(float(n_iter.mean())),
            "n_seeds": len(n_iter),
            "early_stopping": False,
            "learning_rate": rate,
            "learning_rate_growth": growth,
        }
        if self._n_opening:
            params["init"] = "linear"
        if self._is_shared and hasattr(self, "multi_strategy"):
            params["multi_strategy"] = "multi_output_tree"
        return params

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        if hasattr(self, "_forest"):
            self._link_name = self._loss.link.name
            self.validation_score_ = np.full_like(self.train_loss_, np.nan)
            growth = RATE_GROWTH * (self._stops_early and self.learning_rate == "auto")
            self.refit_params_ = self._refit_params(
                self.n_iter_, self.learning_rate_, growth
            )

    @property
    def _one_output_a_tree(self) -> bool:
        return not self._is_shared

    @property
    def _trees_a_round(self) -> int:
        return 1 if self._is_shared else self._n_outputs

    def _bounds(self) -> list[int]:
        """Return where each seed's trees start, and where the last end."""
        return [
            0,
            *np.cumsum(self.n_iter_ * self._trees_a_round + self._n_opening).tolist(),
        ]

    def _is_sound(self) -> bool:
        n_trees = count_trees(Forest(*self._forest))
        is_whole = (
            self.n_iter_.min() > 0 <= self._n_opening and self._bounds()[-1] == n_trees
        )
        return super()._is_sound() and is_whole

    def _scores(self, X: Any) -> np.ndarray:
        return self._sum_of_trees(X) / len(self.n_iter_)

    def _member_scores(self, X: Any) -> np.ndarray:
        return self._predictor(X).sums(self._bounds())

    def _staged_member_scores(self, X: Any) -> Iterator[np.ndarray]:
        return self._predictor(X).staged(
            self._bounds(), self._trees_a_round, self._n_opening
        )

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        return (scores.mean(axis=0) for scores in self._staged_member_scores(X))

    @documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict with each seed.

        $returns_members
        """
        return self._to_predictions(self._member_scores(X))

    @documented
    def staged_predict_members(self, X: Any) -> Iterator[np.ndarray]:
        """Predict with each seed after each round. One that has stopped stays put.

        $yields
        """
        return map(self._to_predictions, self._staged_member_scores(X))

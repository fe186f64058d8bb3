"""Gradient boosting, averaged over seeds."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._core.base import fit_method, public
from .._core.docs import shared_docs
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.indexing import check_groups
from .._inputs.mixed import count_unordered
from .._inputs.names import find_column, fitted_names
from .._inputs.parameters import (
    FRACTION,
    NONE,
    Rule,
    instance_of,
    integer,
    one_of,
    real,
)
from .._inputs.seeds import member_seeds
from .._inputs.targets import check_regression_target, check_target, class_codes
from .._inputs.weights import apply_class_weight, check_weights
from .._tree.base import MAX_TREES, TREE_RULES, TreeEnsemble
from .._tree.forest import count_trees, join
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.links import Link
from .._tree.staged import (
    ROUNDS_PER_REPORT,
    ScoringClassifier,
    Staged,
)
from .._tree.training import TrainingSet
from .defaults import choose_bins, choose_recipe
from .losses import Loss, make_loss
from .seeds import BoostedSeeds, Validation

_AUTO = one_of("auto")

_documented = shared_docs(
    parameters="""n_estimators : int or None, default=None
        The number of rounds, trained on all rows. With None, each seed holds out
        its own eighth of the rows and stops when its loss on them no longer falls.
    n_seeds : int, default=4
        The number of boosters that are averaged.
    learning_rate : float or "auto", default="auto"
        The factor on each tree. ``"auto"`` is 0.1 if `n_estimators` is set. Otherwise
        it starts at a value that follows the table's size, and slowly grows.
    max_depth : int or None, default=None
        The deepest that a tree may grow. None is no limit.
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves in a tree; the best splits are made first. None is no limit.
        ``"auto"`` follows the table's size, or is no limit if `max_depth` is set.
    min_samples_leaf : int, default=2
        The fewest training rows in a leaf.
    l2_regularization : float, default=1.0
        The penalty on leaf values, added to the sum of a leaf's hessians.
    subsample : float, default=1.0
        The share of the rows that each tree is grown on.
    max_features : int, float, {"sqrt", "log2", "auto"} or None, default="auto"
        The number or share of the features that each split chooses from. ``"auto"``
        is 30%, or the square root of their number if that is more.
    split_noise : float or "auto", default="auto"
        The scale of a random bonus on each split's gain, in units of what a split of
        pure noise gains. Above 0, a node also tries only some thresholds.
        ``"auto"`` follows the table's size, but
        is 0 if `subsample` and `max_features` are 1.0, so that nothing is random.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 for a feature with which the prediction may only rise, -1 for one with
        which it may only fall, else 0. A dict goes by feature name.""",
    max_bins="""max_bins : int or "auto", default="auto"
        The most bins for a numeric feature, from 2 to 255. ``"auto"`` is 255, but down
        to 63 on a wide table of few rows if `max_features` is ``"auto"`` too.""",
    attributes="""seeds_ : ndarray of shape (n_seeds,)
        Each booster's seed.
    n_iter_ : ndarray of shape (n_seeds,)
        The rounds that each booster kept.
    train_loss_ : ndarray of shape (n_seeds, n_rounds)
        Each booster's mean training loss after each round; NaN past its last.
    validation_loss_ : ndarray of shape (n_seeds, n_rounds)
        The same on the held-out rows; NaN if there were none.
    learning_rate_ : float
        The first round's learning rate.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the splits' gain.""",
)


class _GradientBoosting(Staged, TreeEnsemble):
    _loss_name: Any
    _is_shared = False
    """Whether each tree serves all outputs."""
    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": NONE | integer(1, MAX_TREES),
        "learning_rate": real(0, 2, "()") | _AUTO,
        "max_bins": TREE_RULES["max_bins"] | _AUTO,
        "multi_strategy": _AUTO | one_of("multi_output_tree", "one_output_per_tree"),
        "max_leaf_nodes": integer(2) | NONE | _AUTO,
        "max_features": TREE_RULES["max_features"] | _AUTO,
        "l2_regularization": real(0, 1e30, "[]"),
        "subsample": FRACTION,
        "split_noise": real(0, 1e6) | _AUTO,
        "monotonic_cst": NONE
        | instance_of(Collection, "a list or dict of -1, 0 and 1"),
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        n_seeds: int = 4,
        learning_rate: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int = 2,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        split_noise: float | str = "auto",
        monotonic_cst: Any = None,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_seeds = n_seeds
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.split_noise = split_noise
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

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
        """Train the boosters.

        Parameters
        ----------
        $training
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
        return self._fit(X, y, sample_weight, groups=groups, held=held)

    def _grow(
        self,
        training: TrainingSet,
        bins: Bins,
        workers: Workers,
        progress: Progress,
        groups: Any,
        held: tuple[Any, Any, Any],
    ) -> None:
        signs, validation = self._signs(bins), self._read_validation(*held)
        stops_early = self.n_estimators is None
        groups = check_groups(groups, len(training.target))
        if not stops_early or validation is not None:
            groups = None
        elif groups is not None and groups.max() == 0:
            raise ValueError(
                "groups has one group only, so none can be held out. Pass X_val, or "
                "set n_estimators."
            )
        loss = self._loss
        self._is_shared = self._shares_trees()
        loss.check_target(training.target, "y")
        if validation is not None:
            loss.check_target(validation.target, "y_val")
        engine = BoostedSeeds(
            training, bins, loss, validation, groups, stops_early, workers
        )
        recipe = choose_recipe(self, len(engine.weight), loss, bool(signs.any()))
        self.seeds_ = member_seeds(self.random_state, self.n_seeds)
        self.learning_rate_ = recipe.learning_rate
        step = ROUNDS_PER_REPORT if progress.watched else recipe.max_rounds
        n_steps = None if stops_early else -(-recipe.max_rounds // step)
        steps = engine.train(recipe, signs, self.seeds_, step)
        progress.follow(steps, "rounds", n_steps, lambda: self._fitted(engine, bins))

    def _shares_trees(self) -> bool:
        return False

    def _choose_bins(self, training: TrainingSet) -> int:
        if self.max_bins != "auto":
            return int(self.max_bins)
        return choose_bins(training) if self.max_features == "auto" else 255

    def _read_validation(self, X: Any, y: Any, weight: Any) -> Validation | None:
        if X is None and y is None and weight is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val must be given together.")
        X = self._read(X)
        weight = check_weights(weight, X.shape[0])
        if not hasattr(self, "classes_"):
            y = check_regression_target(y, X.shape[0], "y_val")
            # A row without weight gets a harmless target.
            y = y if weight is None else np.where(weight > 0, y, y[weight.argmax()])
            return Validation(X, y, weight)
        labels = check_target(y, X.shape[0], "y_val")
        if weight is not None:
            labels = labels[np.where(weight > 0, range(len(labels)), weight.argmax())]
        codes = class_codes(labels, self.classes_)
        if codes.min() < 0:
            raise ValueError(
                f"y_val has the class {labels[codes < 0].tolist()[0]!r}, which y lacks."
            )
        class_weight = getattr(self, "class_weight", None)
        weight = apply_class_weight(class_weight, self.classes_, codes, weight)
        return Validation(X, codes, weight)

    def _signs(self, bins: Bins) -> np.ndarray:
        """Return each bin column's monotonic constraint."""
        given, n = self.monotonic_cst, self.n_features_in_
        if given is None:
            return np.zeros(len(bins.feature), np.float32)
        signs = [0] * n
        if hasattr(given, "items"):
            names = fitted_names(self)
            for key, sign in given.items():
                signs[find_column(key, names, "monotonic_cst")] = sign
        else:
            signs = list(given)
        if len(signs) != n or not all(
            np.ndim(s) == 0 and s in (-1, 0, 1) for s in signs
        ):
            raise ValueError(
                f"monotonic_cst must have one of -1, 0 and 1 for each of the {n} "
                f"features; got {given!r}."
            )
        if any(signs) and self._n_outputs > 1:
            raise ValueError("monotonic_cst needs a regression or two classes.")
        n_levels = count_unordered(self)
        if any(s and k is not None for s, k in zip(signs, n_levels, strict=True)):
            raise ValueError(
                "monotonic_cst must be 0 for a categorical feature, unless its dtype "
                "is ordered."
            )
        return np.array(signs, np.float32)[bins.feature]

    @property
    def _loss(self) -> Loss:
        return make_loss(self._loss_name, self)

    @property
    def _link(self) -> Link:
        return self._loss.link

    def _fitted(self, engine: BoostedSeeds, bins: Bins) -> dict[str, Any]:
        members = engine.members()
        n_iter = np.array([len(member.losses) for member in members])
        losses = np.full((2, len(members), n_iter.max()), np.nan)
        for k, member in enumerate(members):
            losses[:, k, : n_iter[k]] = member.losses.T
        forest = join([member.forest for member in members])
        gains = np.concatenate([member.gains for member in members])
        return self._finished(forest, bins, gains) | {
            "n_iter_": n_iter,
            "train_loss_": losses[0],
            "validation_loss_": losses[1],
        }

    @property
    def _one_output_a_tree(self) -> bool:
        return not self._is_shared

    @property
    def _trees_a_round(self) -> int:
        return 1 if self._is_shared else self._n_outputs

    def _bounds(self) -> list[int]:
        """Return where each seed's trees start, and where the last end."""
        return [0, *(np.cumsum(self.n_iter_) * self._trees_a_round).tolist()]

    def _is_sound(self) -> bool:
        n_trees = count_trees(Forest(*self._forest))
        is_whole = self.n_iter_.min() > 0 and self._bounds()[-1] == n_trees
        return super()._is_sound() and is_whole

    def _scores(self, X: Any) -> np.ndarray:
        predictor = self._predictor(X)
        return predictor.sums([0, count_trees(predictor.forest)])[0] / len(self.n_iter_)

    def _member_scores(self, X: Any) -> np.ndarray:
        return self._predictor(X).sums(self._bounds())

    def _staged_member_scores(self, X: Any) -> Iterator[np.ndarray]:
        return self._predictor(X).staged(self._bounds(), self._trees_a_round)

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        return (scores.mean(axis=0) for scores in self._staged_member_scores(X))

    @_documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict with each seed.

        $returns_members
        """
        return self._to_predictions(self._member_scores(X))

    @_documented
    def staged_predict_members(self, X: Any) -> Iterator[np.ndarray]:
        """Predict with each seed after each round. One that has stopped stays put.

        $yields
        """
        return map(self._to_predictions, self._staged_member_scores(X))


@public
@_documented
class GradientBoostingSquared(RegressorMixin, _GradientBoosting):
    """Gradient-boosted trees for regression, with squared error.

    Parameters
    ----------
    $parameters
    $tree_parameters
    $random_state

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

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the seeds' mean.

        $returns_values
        """
        return self._to_predictions(self._scores(X))


@public
@_documented
class GradientBoostingLogistic(ScoringClassifier, _GradientBoosting):
    """Gradient-boosted trees for classification, with log loss and Newton steps.

    The seeds' log-odds are averaged.

    Parameters
    ----------
    $parameters
    multi_strategy : {"auto", "multi_output_tree", "one_output_per_tree"}, \
default="auto"
        Whether a round grows one tree for three or more classes together, or one for
        each. ``"auto"`` is the first, unless `n_estimators` is set.
    $class_weight
    $tree_parameters
    $random_state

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
    multi_strategy: str

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        n_seeds: int = 4,
        learning_rate: float | str = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: int = 2,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float | str | None = "auto",
        split_noise: float | str = "auto",
        monotonic_cst: Any = None,
        multi_strategy: str = "auto",
        class_weight: Any = None,
        max_bins: int | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _shares_trees(self) -> bool:
        if self.multi_strategy == "auto":
            return self._n_outputs > 1 and self.n_estimators is None
        return self._n_outputs > 1 and self.multi_strategy == "multi_output_tree"

    @property
    def _loss_name(self) -> str:
        return "binomial" if self._n_outputs == 1 else "multinomial"

    @_documented
    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Predict each seed's probabilities.

        $returns_member_probabilities
        """
        return self._link.apply(self._member_scores(X))

    @_documented
    def staged_predict_proba_members(self, X: Any) -> Iterator[np.ndarray]:
        """Predict each seed's probabilities after each round.

        $yields
        """
        return map(self._link.apply, self._staged_member_scores(X))

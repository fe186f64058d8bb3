"""Bagged trees and random forests."""

import re
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.base import fit_method, public
from .._core.docs import shared_docs
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.indexing import check_groups
from .._inputs.parameters import (
    CALLABLE,
    FLAG,
    FRACTION,
    NONE,
    Rule,
    instance_of,
    integer,
)
from .._inputs.seeds import member_seeds
from .._simd.arrays import blocks
from .._tree.base import MAX_TREES, TREE_RULES, TreeEnsemble, both_classes, each_label
from .._tree.forest import count_trees, join
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.links import by_row
from .._tree.training import TrainingSet, feature_shares
from .bagger import Bagger
from .draws import Sampling
from .kernels.state import Limits
from .out_of_bag import make_scorer

_TREES_PER_REPORT = 4

_documented = shared_docs(
    parameters="""n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=None
        The deepest that a tree may grow. None is no limit.
    min_samples_leaf : int, default=1
        The fewest training rows in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The number or share of the features that each split chooses from.
        ``"sqrt"`` makes a random forest.
    max_samples : int, float or None, default=None
        The number of rows drawn for each tree, or their share of the usual number.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement, in proportion to their weight.
    oob_score : bool, str or callable, default=False
        Whether to score each row with the trees that did not see it. True uses the
        metric of `score`. Also takes a scorer, its name, or ``metric(y_true,
        y_pred)``, which gets probabilities if it calls its second argument
        ``y_score``, ``y_proba`` or ``y_prob``.
    warm_start : bool, default=False
        Whether `fit` adds to the trees of the last fit, keeping its bins.""",
    attributes="""seeds_ : ndarray of shape (n_estimators,)
        Each tree's seed.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in impurity.
    oob_score_ : float
        The out-of-bag score. Set with `oob_score`.
    oob_scores_ : ndarray of shape (n_estimators,)
        The out-of-bag score of the first 1, 2, ... trees. Set with `oob_score`.""",
)


class _Bagging(TreeEnsemble):
    _takes_several_targets = True
    _tally: tuple[Any, ...] | None = None
    """The out-of-bag sums so far, from which a warm start goes on."""

    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": integer(1, MAX_TREES),
        "max_samples": NONE | integer(1, 2**29) | FRACTION,
        "bootstrap": FLAG,
        "oob_score": FLAG | instance_of(str, "a scorer's name") | CALLABLE,
        "warm_start": FLAG,
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}
    members_are_trees = True
    """Tells `metrics` that a member is no run of this model, but one of its trees."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_features: float | str | None = 1.0,
        max_samples: float | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        warm_start: bool = False,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    @_documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        $training_on_several
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster. Trees draw whole clusters, so that a row is scored
            out of bag by trees that saw none of its own.

        $returns_self
        """
        return self._fit(X, y, sample_weight, weight=sample_weight, groups=groups)

    def _find_bins(self, training: TrainingSet, workers: Workers) -> Bins:
        return (
            Bins(*self._bins)
            if self._is_warm
            else super()._find_bins(training, workers)
        )

    @property
    def _keeps_ranges(self) -> bool:
        return (
            True  # beside deep trees they cost nothing, and warm_start may come later
        )

    def _count_grown(self) -> int:
        return len(self.seeds_)

    def _sampling(self) -> Sampling:
        size = 1.0 if self.max_samples is None else self.max_samples
        is_count = isinstance(size, int | np.integer)
        return Sampling(bool(self.bootstrap), int(size) if is_count else float(size))

    def _limits(self) -> Limits:
        return Limits(
            max_depth=int(self.max_depth or 2**31),
            min_rows=int(self.min_samples_leaf),
            n_candidates=self._count_candidates(self.max_features),
            n_classes=self._n_outputs if self._n_outputs > self.n_targets_ else 0,
        )

    def _grow(
        self,
        training: TrainingSet,
        bins: Bins,
        workers: Workers,
        progress: Progress,
        weight: Any,
        groups: Any,
    ) -> None:
        groups = check_groups(groups, len(training.target))
        if groups is not None and groups.max() == 0:
            raise ValueError("groups has one group only, so all trees would be alike.")
        for name in [name for name in vars(self) if re.fullmatch("oob_.*_", name)]:
            delattr(self, name)
        bagger = Bagger(
            training, bins, self._sampling(), self._limits(), groups, workers
        )
        if self.oob_score and not bagger.draws.leaves_rows_out:
            raise ValueError(
                "oob_score needs rows that a tree has not seen: set bootstrap=True, or "
                "a lower max_samples."
            )
        tally = self._tally if self._is_warm else None
        self._add_trees(bagger, workers, progress)
        self._tally = None
        if self.oob_score:
            self._score_out_of_bag(bagger, tally, weight, workers)

    def _add_trees(self, bagger: Bagger, workers: Workers, progress: Progress) -> None:
        seeds = member_seeds(self.random_state, self.n_estimators)
        n_old = len(self.seeds_) if self._is_warm else 0
        forests, gains = [], np.zeros(len(bagger.bins.feature))
        draws: int | None = bagger.draws.fingerprint
        if self._is_warm:
            seeds[:n_old] = self.seeds_
            forests, gains = [Forest(*self._forest)], self._gains.copy()
            draws = draws if draws == self._draws else None
        if self.oob_score and draws is None:
            raise ValueError(
                "With warm_start, oob_score needs the same rows, weights, groups, "
                "bootstrap and max_samples in every fit."
            )
        step = _TREES_PER_REPORT * workers.n_threads if progress.watched else 1024
        batches = blocks(len(seeds) - n_old, step)

        def steps() -> Iterator[None]:
            for batch in batches:
                for tree, gain in workers.map(bagger.grow, seeds[n_old:][batch]):
                    forests.append(tree)
                    np.add(gains, gain / (gain.sum() or 1), out=gains)
                yield

        def fitted() -> dict[str, Any]:
            forests[:] = [join(forests)]
            shares = feature_shares(gains, bagger.bins, self.n_features_in_)
            return {
                "_forest": tuple(forests[0]),
                "_gains": gains.copy(),
                "_draws": draws,
                "seeds_": seeds[: count_trees(forests[0])],
                "feature_importances_": shares,
            }

        progress.follow(steps(), "trees", len(batches), fitted)

    def _score_out_of_bag(
        self, bagger: Bagger, tally: Any, sample_weight: Any, workers: Workers
    ) -> None:
        target, classes = bagger.training.target, getattr(self, "classes_", None)
        score = make_scorer(self.oob_score, target, sample_weight, classes)
        # The sums are by row of X, so they hold only if those come in the same order.
        about = [zlib.crc32(bagger.rows.order.data), repr(self.oob_score)]
        if tally is None or tally[0] != about:
            tally = about, np.zeros((self._n_outputs, len(target))), 0.0, []
        _, sums, votes, scores = tally
        forest, scores = Forest(*self._forest), list(scores)
        for is_out, outputs in bagger.out_of_bag(
            forest, self.seeds_, len(scores), workers
        ):
            sums, votes = sums + outputs, votes + is_out
            try:
                scores.append(score(sums, votes))
            except ValueError:  # the first few trees' rows may lack a class
                if len(scores) + 1 == len(self.seeds_):
                    raise
                scores.append(np.nan)
        self._tally = (about, sums, votes, scores) if self.warm_start else None
        self.oob_scores_, self.oob_score_ = np.array(scores), scores[-1]
        means = sums / np.where(votes > 0, votes, np.nan)
        if classes is None:
            self.oob_prediction_ = by_row(means)
        elif self.n_targets_ > 1:
            self.oob_decision_function_ = np.stack(each_label(means), axis=-1)
        else:
            self.oob_decision_function_ = both_classes(means)

    def _mean(self, X: Any) -> np.ndarray:
        return self._sum_of_trees(X) / len(self.seeds_)

    def _members(self, X: Any) -> np.ndarray:
        return self._predictor(X).sums(range(len(self.seeds_) + 1))

    def _is_sound(self) -> bool:
        n_trees = count_trees(Forest(*self._forest))
        return super()._is_sound() and n_trees == len(self.seeds_)

    @_documented
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Node numbers, counted from each tree's root.
        """
        return self._predictor(X).leaves()


@public
@_documented
class BaggingTree(ClassifierMixin, _Bagging):
    """Bagged classification trees, or a random forest.

    Trees split by Gini impurity, and their probabilities are averaged.

    Parameters
    ----------
    $parameters
    $class_weight
    $tree_parameters
    $random_state
    $verbose

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, sorted. With several labels, 0 and 1 for each.
    $attributes
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Out-of-bag probabilities; NaN for a row that every tree saw. Set with
        `oob_score`. With several labels, the shape is (n_samples, 2, n_targets).
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import BaggingTree
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = BaggingTree(max_features="sqrt", oob_score=True, random_state=0)
    >>> forest.fit(X, y).oob_score_ > 0.95
    True
    """

    _regressor = "BaggingTreeRegressor"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_features: float | str | None = 1.0,
        max_samples: float | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        warm_start: bool = False,
        class_weight: Any = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _learn_labels(self, y: Any, n_rows: int) -> np.ndarray:
        labels = super()._learn_labels(y, n_rows)
        self.classes_ = [np.array([0, 1], self._label_type) for _ in labels.T]
        return labels

    def _to_labels(self, shares: np.ndarray) -> np.ndarray:
        if self.n_targets_ > 1:
            return by_row(shares > 0.5).astype(self._label_type)
        if self._n_outputs == 1:
            return self.classes_[(shares[..., 0, :] > 0.5).view(np.uint8)]
        return self.classes_[shares.argmax(axis=-2)]

    def _to_probabilities(self, shares: np.ndarray) -> Any:
        return each_label(shares) if self.n_targets_ > 1 else both_classes(shares)

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        $returns_labels
        """
        return self._to_labels(self._mean(X))

    @_documented
    def predict_proba(self, X: Any) -> Any:
        """Predict the trees' mean probabilities.

        With several labels, a list holds such an array for each.

        $returns_probabilities
        """
        return self._to_probabilities(self._mean(X))

    @_documented
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithms of the trees' mean probabilities.

        $returns_probabilities
        """
        with np.errstate(divide="ignore"):
            logs = np.log(self.predict_proba(X))
        return list(logs) if self.n_targets_ > 1 else logs

    @_documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict each tree's most probable class.

        $returns_members
        """
        return self._to_labels(self._members(X))

    @_documented
    def predict_proba_members(self, X: Any) -> Any:
        """Predict each tree's probabilities.

        $returns_member_probabilities
        """
        return self._to_probabilities(self._members(X))


@public
@_documented
class BaggingTreeRegressor(RegressorMixin, _Bagging):
    """Bagged regression trees, or a random forest.

    Trees split by squared error, and their predictions are averaged.

    Parameters
    ----------
    $parameters
    $tree_parameters
    $random_state
    $verbose

    Attributes
    ----------
    $attributes
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Out-of-bag predictions; NaN for a row that every tree saw. Set with
        `oob_score`.
    $tree_attributes

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skensemble import BaggingTreeRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> BaggingTreeRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.8
    True
    """

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the trees' mean.

        $returns_values
        """
        return by_row(self._mean(X))

    @_documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict with each tree.

        $returns_members
        """
        return by_row(self._members(X))

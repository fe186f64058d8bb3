"""What the tree models share: reading tables, and holding and checking trees."""

import math
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from .._core.base import Ensemble
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.mixed import count_unordered, learn_table, read_table, upgrade_reading
from .._inputs.names import fitted_names
from .._inputs.parameters import FRACTION, NONE, Rule, integer, one_of
from .._inputs.targets import (
    check_indicators,
    check_regression_target,
    check_regression_targets,
    count_targets,
    encode_classes,
)
from .._inputs.weights import apply_class_weight, check_weights
from .._simd.arrays import read_only
from .binning import find_bins
from .forest import count_trees, find_splits, is_sound, without_unused_bins
from .kernels.binning import Bins
from .kernels.nodes import Forest
from .prediction import Predictor, sum_for_few_rows
from .ranges import check_ranges, estimate_ranges, measure_ranges
from .sparse import compress
from .sparse_prediction import make_predictor
from .training import TrainingSet, feature_shares

MAX_TREES = 1_000_000
_FEW_ROWS = 16

TREE_RULES = {
    "max_bins": integer(2, 255),
    "max_depth": NONE | integer(1),
    "max_features": integer(1) | FRACTION | one_of("sqrt", "log2") | NONE,
    "min_samples_leaf": integer(1, 2**29),
    "categorical_features": one_of("from_dtype")
    | NONE
    | Rule(
        "a list of names, positions or flags",
        lambda value: isinstance(value, Collection) and not isinstance(value, str),
    ),
}


class TreeEnsemble(Ensemble):
    """The base of the tree models.

    `_bins` and `_forest` are plain tuples of the arrays of `Bins` and `Forest`.
    """

    _regressor: ClassVar[str]
    """The estimator that a classifier suggests for a continuous target."""

    _takes = ("sparse", "allow_nan")
    _sparse_fit = _sparse_gaps = False
    """Whether the table was sparse, and then if it had NaN. Exports need to know."""
    _grow: Callable[..., None]
    _ranges: tuple[Any, ...] | None = None
    n_estimators: Any
    _n_classes = 0
    """Saved apart from `classes_`, to notice if that is damaged."""
    _takes_several_targets: Any = False
    n_targets_: int
    classes_: Any
    max_bins: Any
    n_jobs: int | None
    _bins: tuple[np.ndarray, ...]
    _forest: tuple[np.ndarray, ...]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_targets
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = self._takes_several_targets
        return tags

    @property
    def _n_outputs(self) -> int:
        """One output serves a regression, a label, or two classes."""
        if self.n_targets_ > 1:
            return self.n_targets_
        n_classes = len(getattr(self, "classes_", ()))
        return n_classes if n_classes > 2 else 1

    @property
    def _one_output_a_tree(self) -> bool:
        return self._n_outputs == 1

    def _fit(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> Self:
        """Read the data, find its bins, and have `_grow` make the trees."""
        training = self._learn(X, y, sample_weight)
        training = training._replace(X=compress(training.X, training.n_levels))
        with Workers(self.n_jobs) as workers:
            bins = self._find_bins(training, workers)
            progress = Progress(self, X, y, sample_weight)
            self._grow(training, bins, workers, progress, **more)
        return self

    def _learn(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Check the training data, and set `categories_` and `classes_`."""
        if self._is_warm:
            return self._learn_more(X, y, sample_weight)
        X, weight = learn_table(self, X, sample_weight)
        self._sparse_fit = sparse.issparse(X)
        self._sparse_gaps = self._sparse_fit and bool(np.isnan(X.data).any())
        self._ranges = None
        if self._keeps_ranges:
            self._ranges = measure_ranges(X, weight)
        elif (
            hasattr(self, "warm_start") and not self._sparse_fit
        ):  # it may be set later
            self._ranges = estimate_ranges(X, weight)
        return self._with_target(X, y, weight)

    @property
    def _keeps_ranges(self) -> bool:
        return getattr(self, "warm_start", False)

    @property
    def _is_warm(self) -> bool:
        return getattr(self, "warm_start", False) and hasattr(self, "_forest")

    def _count_grown(self) -> int:
        """Return the `n_estimators` that a warm start has reached."""
        return count_trees(Forest(*self._forest))

    def _learn_more(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Read the data of a warm start, as the first fit read its own."""
        if (self.n_estimators or np.inf) < (n_grown := self._count_grown()):
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least "
                f"the {n_grown} that are already grown."
            )
        if count_targets(y) != self.n_targets_:
            raise ValueError(
                f"With warm_start, y must keep its {self.n_targets_} column(s)."
            )
        X = read_table(self, X, must_know=True)
        classes = getattr(self, "classes_", None)
        training = self._with_target(X, y, check_weights(sample_weight, X.shape[0]))
        if classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"With warm_start, y must keep its classes, {classes.tolist()}."
            )
        if self._ranges is not None:
            check_ranges(self._ranges, X, training.weight, fitted_names(self))
        return training

    @property
    def _class_weight(self) -> Any:
        """The class weights that go into the rows' weights."""
        return getattr(self, "class_weight", None)

    def _with_target(self, X: Any, y: Any, weight: np.ndarray | None) -> TrainingSet:
        n_rows = X.shape[0]
        n_levels = count_unordered(self)
        self.n_targets_ = count_targets(y) if self._takes_several_targets else 1
        if not is_classifier(self):
            is_one = self.n_targets_ == 1
            check = check_regression_target if is_one else check_regression_targets
            return TrainingSet(X, check(y, n_rows), weight, n_levels, 0)
        if self.n_targets_ > 1:
            labels = self._learn_labels(y, n_rows)
            return TrainingSet(X, labels, weight, n_levels, 0, is_multilabel=True)
        self.classes_, codes = encode_classes(y, n_rows, weight, self._regressor)
        self._n_classes = len(self.classes_)
        combined = apply_class_weight(self._class_weight, self.classes_, codes, weight)
        before, after = np.bincount(codes, weight), np.bincount(codes, combined)
        factors = (
            None if combined is weight else after / after.sum() / before * before.sum()
        )
        return TrainingSet(X, codes, combined, n_levels, len(self.classes_), factors)

    def _learn_labels(self, y: Any, n_rows: int) -> np.ndarray:
        """Check a matrix of labels, and set `classes_` to their positions."""
        labels = check_indicators(y, n_rows)
        if self._class_weight is not None:
            raise ValueError(
                "class_weight needs one class a row, and y has several labels. Pass "
                "sample_weight."
            )
        self.classes_, self._n_classes = np.arange(self.n_targets_), self.n_targets_
        self._label_type = labels.dtype.str
        return labels.astype(np.uint8)

    def _choose_bins(self, training: TrainingSet) -> int:
        return int(self.max_bins)

    def _find_bins(self, training: TrainingSet, workers: Workers) -> Bins:
        X, weight, n_levels = training.X, training.weight, training.n_levels
        bins = find_bins(X, weight, n_levels, self._choose_bins(training), workers)
        self._bins = tuple(bins)
        return bins

    def _count_candidates(self, max_features: Any, rounding: Any = int) -> int:
        """Return how many bin columns a split may choose from."""
        n = self.n_features_in_
        if isinstance(max_features, str):
            wanted = int(math.sqrt(n) if max_features == "sqrt" else math.log2(n))
        elif isinstance(max_features, int | np.integer):
            if (wanted := int(max_features)) > n:
                raise ValueError(
                    f"max_features is {wanted}, but X has only {n} feature(s)."
                )
        else:
            wanted = rounding((max_features or 1.0) * n)
        return max(round(max(wanted, 1) / n * len(Bins(*self._bins).feature)), 1)

    def _finished(
        self, forest: Forest, bins: Bins, gains: np.ndarray
    ) -> dict[str, Any]:
        """Return the attributes of a forest that will not grow. Gains are by node."""
        splits, columns, _ = find_splits(forest)
        by_column = np.bincount(
            columns, np.maximum(gains[splits], 0), len(bins.feature)
        )
        shares = feature_shares(by_column, bins, self.n_features_in_)
        forest, bins = without_unused_bins(forest, bins)
        return {
            "_forest": tuple(forest),
            "_bins": tuple(bins),
            "feature_importances_": shares,
        }

    def _read(self, X: Any) -> Any:
        return read_table(self, X, self._bins[0])

    def _predictor(self, X: Any) -> Predictor:
        self._check_fitted()
        return self._predictor_of(self._read(X))

    def _predictor_of(self, X: Any) -> Predictor:
        bins, forest = Bins(*self._bins), Forest(*self._forest)
        outputs = self._n_outputs, self._one_output_a_tree
        return make_predictor(X, bins, forest, *outputs, self.n_jobs)

    def _sum_of_trees(self, X: Any) -> np.ndarray:
        """Return the sum of all trees, (outputs, rows)."""
        self._check_fitted()
        X = self._read(X)
        if isinstance(X, list) and len(X[0]) < _FEW_ROWS:
            X = np.array(X).T
        if isinstance(X, np.ndarray) and len(X) < _FEW_ROWS:
            return sum_for_few_rows(X, self._bins, self._forest, self._n_outputs)
        predictor = self._predictor_of(X)
        return predictor.sums([0, count_trees(predictor.forest)])[0]

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        upgrade_reading(self)
        self._n_classes = len(getattr(self, "classes_", ()))
        if hasattr(self, "_forest"):
            self.n_targets_ = 1

    def _check_loaded(self) -> None:
        if not hasattr(self, "_forest"):
            return
        self._bins = tuple(map(read_only, self._bins))
        self._forest = tuple(map(read_only, self._forest))
        if not self._is_sound():
            raise ValueError(
                f"This saved {type(self).__name__} is damaged: its trees do not fit "
                "its bins or its classes."
            )

    def _is_sound(self) -> bool:
        forest, bins, n = Forest(*self._forest), Bins(*self._bins), self.n_features_in_
        return (
            len(self.categories_) == n
            and self.n_targets_ >= 1
            and (self.n_targets_ == 1 or self._n_classes in (0, self.n_targets_))
            and len(getattr(self, "classes_", ())) == self._n_classes != 1
            and is_sound(forest, bins, n, self._n_outputs, self._one_output_a_tree)
        )


def both_classes(second: np.ndarray) -> np.ndarray:
    """Turn outputs (..., outputs, rows) into probabilities (..., rows, classes)."""
    if second.shape[-2] == 1:
        second = np.concatenate([1 - second, second], axis=-2)
    return np.ascontiguousarray(np.swapaxes(second, -1, -2))


def each_label(shares: np.ndarray) -> list[np.ndarray]:
    """Turn outputs (..., labels, rows) into each label's `both_classes`."""
    return [both_classes(shares[..., k : k + 1, :]) for k in range(shares.shape[-2])]

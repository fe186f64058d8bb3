"""Bagged trees and random forests."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.base import public
from .._inputs.parameters import SHARED_RULES, Rule, one_of
from .._inputs.weights import check_weights
from .._tree.base import both_classes, each_label
from .._tree.links import by_row
from .._tree.training import TrainingSet
from .base import Bagging
from .class_weights import label_factors
from .docs import documented
from .settings import FOR_CLASSES, FOR_NUMBERS

_DICTS = Rule(
    "a list of dicts",
    lambda value: (
        isinstance(value, list) and all(isinstance(v, Mapping) for v in value)
    ),
)


@public
@documented
class BaggingTree(ClassifierMixin, Bagging):
    """Bagged classification trees, or a random forest.

    The trees' probabilities are averaged.

    Parameters
    ----------
    $n_estimators
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower. The last two are the same, in bits.
    $parameters
    class_weight : dict, list of dicts, str or None, default=None
        A factor on the weight of each class's rows. ``"balanced"`` gives every
        class the same total, and ``"balanced_subsample"`` does so among each tree's
        own rows. Several labels take a dict each, and their factors are multiplied.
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
    _rules: ClassVar[dict[str, Rule]] = Bagging._rules | {
        "criterion": one_of(*FOR_CLASSES),
        "class_weight": SHARED_RULES["class_weight"]
        | one_of("balanced_subsample")
        | _DICTS,
    }
    class_weight: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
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

    @property
    def n_classes_(self) -> int | list[int]:
        """The number of classes; with several labels, a list of them."""
        self._check_fitted()
        return len(self.classes_) if self.n_targets_ == 1 else [2] * self.n_targets_

    @property
    def _class_weight(self) -> Any:
        if self.n_targets_ > 1 or self.class_weight == "balanced_subsample":
            return None  # `_reweighing` has these
        if isinstance(self.class_weight, list):
            raise ValueError("y has one column, so class_weight needs a dict, no list.")
        return self.class_weight

    def _with_target(self, X: Any, y: Any, weight: np.ndarray | None) -> TrainingSet:
        training = super()._with_target(X, y, weight)
        factors = self._reweighing(training).get("factors")
        if factors is None or factors.all():
            return training
        kept = (factors > 0) * (1 if weight is None else weight)
        return training._replace(weight=check_weights(kept, len(kept)))

    def _reweighing(self, training: TrainingSet) -> dict[str, Any]:
        if self.class_weight == "balanced_subsample":
            return {"balances": True}
        if self.class_weight is None or self.n_targets_ == 1:
            return {}
        labels, weight = training.target, training.weight
        return {"factors": label_factors(self.class_weight, labels, weight)}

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

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        $returns_labels
        """
        return self._to_labels(self._mean(X))

    @documented
    def predict_proba(self, X: Any) -> Any:
        """Predict the trees' mean probabilities.

        With several labels, a list holds such an array for each.

        $returns_probabilities
        """
        return self._to_probabilities(self._mean(X))

    @documented
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithms of the trees' mean probabilities.

        $returns_probabilities
        """
        with np.errstate(divide="ignore"):
            logs = np.log(self.predict_proba(X))
        return list(logs) if self.n_targets_ > 1 else logs

    @documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict each tree's most probable class.

        $returns_members
        """
        return self._to_labels(self._members(X))

    @documented
    def predict_proba_members(self, X: Any) -> Any:
        """Predict each tree's probabilities.

        $returns_member_probabilities
        """
        return self._to_probabilities(self._members(X))


@public
@documented
class BaggingTreeRegressor(RegressorMixin, Bagging):
    """Bagged regression trees, or a random forest.

    The trees' predictions are averaged.

    Parameters
    ----------
    $n_estimators
    criterion : str, default="squared_error"
        The impurity that splits lower: ``"squared_error"``; ``"absolute_error"``,
        whose leaves hold medians; or ``"poisson"``, half the deviance of a target that
        is not negative. ``"friedman_mse"`` is squared error.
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

    _rules: ClassVar[dict[str, Rule]] = Bagging._rules | {
        "criterion": one_of(*FOR_NUMBERS)
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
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
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags

    def _with_target(self, X: Any, y: Any, weight: np.ndarray | None) -> TrainingSet:
        training = super()._with_target(X, y, weight)
        if self.criterion == "poisson":
            counted = training.target if weight is None else training.target[weight > 0]
            if counted.min() < 0 or not counted.any():
                raise ValueError(
                    'criterion="poisson" needs a y that is never negative, and not all '
                    "zeros."
                )
        return training

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the trees' mean.

        $returns_values
        """
        return by_row(self._mean(X))

    @documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict with each tree.

        $returns_members
        """
        return by_row(self._members(X))

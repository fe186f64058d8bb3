"""What the estimators that wrap other estimators share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._inputs.estimators import wants_codes
from .._inputs.indexing import (
    as_indexable,
    count_rows,
    refuse_lazy,
    take_metadata,
    take_rows,
)
from .._inputs.names import check_labels
from .._inputs.routing import fit_estimator, takes, training_keywords
from .._inputs.targets import (
    check_indicators,
    check_regression_target,
    check_target,
    class_codes,
    count_targets,
    encode_classes,
)
from .._inputs.weights import check_weights
from .base import Ensemble, Method

CLASSIFIER_METHODS = ("predict_proba", "decision_function", "predict")
"""From the most telling to the least."""


def predicts(shape: str, more: str = "") -> Callable[[Method], Method]:
    """Make a decorator that documents a method's table, `more` and result."""

    def document(method: Method) -> Method:
        method.__doc__ = (
            f"{method.__doc__}\n\nParameters\n----------\n"
            "X : table of shape (n_samples, n_features)\n"
            f"    The rows, in a form that the members take.\n{more}\n"
            f"Returns\n-------\nndarray of shape {shape}\n    The result for each row."
        )
        return method

    return document


class Dataset(NamedTuple):
    """Training data, with the table as the user gave it."""

    X: Any
    y: np.ndarray
    """Numbers, positions in `classes`, or a matrix of labels."""
    classes: np.ndarray | None
    weight: np.ndarray | None
    """In the user's scale, to which other libraries' penalties are relative."""
    groups: np.ndarray | None
    params: dict[str, Any]
    """Further metadata, under the names that the user gave it."""
    has_equal_weights: bool = False
    """Whether weights were given and are all equal, so that `weight` is None."""

    @property
    def weighted_rows(self) -> np.ndarray:
        """The positions of the rows that have weight."""
        if self.weight is None:
            return np.arange(len(self.y))
        return np.flatnonzero(self.weight)

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return some rows. Weights that are equal in all rows with any become none."""
        whole = len(rows) == len(self.y) and np.array_equal(rows, np.arange(len(rows)))
        weight, are_equal = self.weight, self.has_equal_weights
        if weight is not None:
            are_equal = not np.ptp(weight[weight > 0])
            weight = None if are_equal else weight[rows]
        return Dataset(
            self.X if whole else take_rows(self.X, rows),
            self.y[rows],
            self.classes,
            weight,
            None if self.groups is None else self.groups[rows],
            self.params if whole else take_metadata(self.params, rows, len(self.y)),
            are_equal,
        )

    def fit(self, estimator: Any) -> Any:
        """Fit an estimator on all these rows."""
        if self.classes is None or not is_classifier(estimator):
            y = self.y
        elif wants_codes(estimator):
            y = np.unique(self.y, return_inverse=True)[1]
        else:
            y = self.classes[self.y]
        weight = self.weight
        if self.has_equal_weights and takes(estimator, "sample_weight"):
            weight = np.ones(len(y))  # it may need some
        keywords = training_keywords(estimator, weight, self.groups)
        return fit_estimator(estimator, self.X, y, keywords | self.params)


def predicted_codes(estimator: Any, X: Any, /, **params: Any) -> np.ndarray:
    """Return each prediction's position among the classes that a classifier saw."""
    labels = np.ravel(estimator.predict(X, **params))
    return class_codes(labels, np.sort(estimator.classes_))


def finite_output(values: Any, method: str) -> np.ndarray:
    """Return what a model's method gave, as finite numbers."""
    values = np.asarray(values, np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"{method} returned NaN or infinity.")
    return values


def best_codes(support: np.ndarray) -> np.ndarray:
    """Return the class that probabilities or a decision function favour."""
    return (support > 0).astype(np.intp) if support.ndim == 1 else support.argmax(1)


@contextlib.contextmanager
def naming(where: str) -> Iterator[None]:
    """Say in any error where it happened. It keeps its type and its traceback."""
    try:
        yield
    except Exception as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (f"{where}: {error.args[0]}",)
        if where not in str(error):
            error.add_note(where)
        raise


class MetaEnsemble(Ensemble):
    """An ensemble of other estimators, which are left to check the table."""

    estimators_: list[Any]
    classes_: Any
    _members_share_classes = True
    """Whether each classifier among the members was fitted on `classes_`."""
    # Weights and groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {
        "sample_weight": True,
        "groups": True,
        "inner_groups": True,
    }
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def _check_loaded(self) -> None:
        is_fitted = hasattr(self, "estimators_")
        if is_fitted and is_classifier(self) and self._members_share_classes:
            counts = {
                len(m.classes_) for m in self.estimators_ if hasattr(m, "classes_")
            }
            self._refuse_unless(counts <= {len(self.classes_)})

    def _check_training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: tuple[Any, Any],
        params: dict[str, Any],
        regressor: str,
    ) -> Dataset:
        """Check the arguments of `fit`. `groups` is `(groups, inner_groups)`."""
        X = as_indexable(X)
        n_rows = count_rows(X)
        if n_rows == 0:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        scaled = check_weights(sample_weight, n_rows)
        classes = None
        self.__dict__.pop("classes_", None)  # it may have wrapped a classifier before
        tags = get_tags(self)
        if getattr(tags.classifier_tags, "multi_label", False) and count_targets(y) > 1:
            y = check_indicators(y, n_rows)
            self.classes_ = np.array([[0, 1]] * y.shape[1], y.dtype)
            y = y.astype(np.intp)
        elif is_classifier(self):
            classes, y = encode_classes(y, n_rows, scaled, regressor)
            self.classes_ = classes
        elif tags.target_tags.multi_output and np.asarray(y).ndim == 2:
            y = np.column_stack(
                [check_regression_target(column, n_rows) for column in np.asarray(y).T]
            )
        else:
            y = check_regression_target(y, n_rows)
        self.__dict__.pop("n_features_in_", None)  # a list of texts has no columns
        check_labels(self, X, reset=True)
        validate_data(self, X, skip_check_array=True)
        weight = None if scaled is None else np.array(sample_weight, np.float64)
        given = groups[0] if groups[1] is None else groups[1]
        checked = None if given is None else check_target(given, n_rows, "groups")
        are_equal = sample_weight is not None and weight is None
        return Dataset(X, y, classes, weight, checked, params, are_equal)

    def _check_table(self, X: Any) -> None:
        """Refuse before a prediction what other libraries' members would misread."""
        refuse_lazy(X)
        check_labels(self, X, reset=False)

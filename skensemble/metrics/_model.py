"""A fitted model, seen through any pipelines and searches around it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._inputs.indexing import as_indexable, count_rows, number_groups, take_rows
from .._inputs.targets import check_regression_target, check_target, class_codes
from .._inputs.weights import check_weights
from .._simd.arrays import blocks

_CELLS_AT_ONCE = 2**24  # of the members' predictions: 128 MiB


class Unwrapped(NamedTuple):
    """What lies inside pipelines, searches and frozen estimators."""

    transformers: list[Any]
    final: Any
    scoring: Any
    """What a search around the model scores by."""


def unwrap(model: Any) -> Unwrapped:
    """Find the estimator that predicts, and the transformers that lead to it."""
    transformers, scoring = [], None
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *steps, model = (step for _, step in model.steps)
            transformers += [step for step in steps if _transforms(step)]
        elif not hasattr(model, "cv_results_"):
            break
        elif hasattr(model, "best_estimator_"):
            scoring = scoring or _scoring_of_search(model)
            model = model.best_estimator_
        elif getattr(model, "refit", True):
            break
        else:
            raise ValueError(
                "This search kept no model, as it was fitted with refit=False."
            )
    return Unwrapped(transformers, model, scoring)


class Model:
    """A fitted model. With `several_targets`, its labels count as numbers."""

    def __init__(self, model: Any, *, several_targets: bool = False) -> None:
        check_is_fitted(model)
        self.outer = model
        self.transformers, model, self.scoring = unwrap(model)
        self.final = model
        self.name = type(model).__name__
        if getattr(model, "n_targets_", 1) > 1 and not several_targets:
            raise ValueError(
                f"skensemble.metrics takes models of one target, and this {self.name} "
                f"has {model.n_targets_}. Pass one column of y and of its predictions "
                "to prediction_score_interval."
            )
        has_classes = is_classifier(model) and not several_targets
        self.classes = np.asarray(model.classes_) if has_classes else None
        self.n_seeds = len(model.seeds_) if self.has("seeds_", "predict_members") else 0
        self.member = "tree" if getattr(model, "members_are_trees", False) else "seed"

    def has(self, *names: str) -> bool:
        """Tell whether the estimator has all these attributes."""
        return all(hasattr(self.final, name) for name in names)

    def transform(self, X: Any) -> Any:
        """Return the table that the estimator sees."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def require_seeds(self, purpose: str) -> None:
        """Refuse a model whose members, if any, are not replicates."""
        if not self.n_seeds:
            raise ValueError(
                f"{purpose} needs members that differ by their seed alone, and "
                f"{self.name} has none: boosting rounds and stacked models are no "
                "replicates. Wrap it in SeedEnsemble, or use score_interval for its "
                "score on new rows."
            )

    def row_blocks(self, X: Any, n_members: int) -> Iterator[tuple[slice, Any]]:
        """Cut X, if the predictions of all members would take much memory."""
        width = 1 if self.classes is None else len(self.classes)
        most = max(_CELLS_AT_ONCE // (n_members * width), 1)
        # Small blocks reuse their memory, where fresh pages would cost more than sums.
        parts = blocks(count_rows(X), min(most, max(most // 16, 8192)))
        for part in parts:
            yield part, X if len(parts) == 1 else take_rows(X, part)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Return the position in `classes` of each predicted label."""
        assert self.classes is not None
        n_classes = len(self.classes)
        if labels.dtype.kind == "i" and np.array_equal(self.classes, range(n_classes)):
            return labels
        if n_classes <= 5:  # quicker than a search
            codes = np.zeros(labels.shape, np.int8)
            for code, label in enumerate(self.classes[1:], 1):
                codes += (labels == label).view(np.int8) * np.int8(code)
            return codes
        order = np.argsort(self.classes)
        return order[np.searchsorted(self.classes, labels, sorter=order)]


def _transforms(step: Any) -> bool:
    # imbalanced-learn's samplers act in fit only.
    return hasattr(step, "transform") and not hasattr(step, "fit_resample")


def _scoring_of_search(search: Any) -> Any:
    scoring, refit = getattr(search, "scoring", None), getattr(search, "refit", None)
    if not getattr(search, "multimetric_", False):
        return scoring
    if not isinstance(refit, str) or callable(scoring):
        return None
    return scoring[refit] if isinstance(scoring, dict) else refit


class Sample(NamedTuple):
    """The test rows that have weight."""

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    """Each row's group, numbered from 0."""

    @property
    def shares(self) -> np.ndarray:
        """The rows' weights, scaled to add up to 1."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        return weight / weight.sum()

    def truth(self, model: Model) -> np.ndarray:
        """Return the target as numbers. Classes that the model never saw come last."""
        if model.classes is None:
            return check_regression_target(self.y, len(self.y))
        order = np.argsort(model.classes)
        codes = class_codes(self.y, model.classes[order])
        unseen = codes < 0
        if unseen.all():
            raise ValueError(
                f"No label in y is a class of the model. y starts with "
                f"{self.y[:3].tolist()}; the classes are {model.classes[:10].tolist()}."
            )
        codes = order[codes]
        codes[unseen] = len(order) + np.unique(self.y[unseen], return_inverse=True)[1]
        return codes

    def take(self, rows: np.ndarray) -> "Sample":
        """Return some of the rows."""
        return Sample._make(
            None if part is None else take_rows(part, rows) for part in self
        )


def check_sample(X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
    """Check test data, and drop the rows of weight zero."""
    X = as_indexable(X)
    n_rows = count_rows(X)
    if n_rows == 0:
        raise ValueError("X has no rows to score on.")
    is_weighted = check_weights(sample_weight, n_rows) is not None
    sample = Sample(
        X,
        check_target(y, n_rows),
        np.asarray(sample_weight, np.float64) if is_weighted else None,
        None if groups is None else check_target(groups, n_rows, "groups"),
    )
    if sample.weight is not None and not sample.weight.all():
        sample = sample.take(np.flatnonzero(sample.weight))
        if check_weights(sample.weight, len(sample.y)) is None:
            sample = sample._replace(weight=None)
    if sample.groups is not None:
        sample = sample._replace(groups=number_groups(sample.groups))
    return sample

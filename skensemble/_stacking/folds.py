"""The folds of a stack, and the fits on them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from .._core.meta import Dataset, finite_output, naming, predicted_codes
from .._inputs.folds import Fold, split_rows
from .._inputs.indexing import as_numbers, number_groups, take_rows
from .._inputs.mixed import in_fold
from .._inputs.rows import DistinctRows
from .labels import fit_labels, respond_labels

N_FOLDS, _FEW_FOLDS = 5, 3
_AMPLE = 5000
"""From so many rows or groups on, fewer folds tell as much, in half the time."""


def make_folds(cv: Any, data: Dataset, random_state: Any) -> list[Fold]:
    """Split the rows that have weight as `cv` says."""
    if cv is None:
        return _shuffled_folds(data, random_state)
    if data.groups is None and get_routing_for_object(cv).consumes("split", ["groups"]):
        raise ValueError(
            f"cv={cv!r} needs groups in fit. A search passes them on if metadata "
            "routing is on. If it is off, use search.fit(X, y, groups=groups, "
            "inner_groups=groups)."
        )
    metadata, classify = data.params | {"groups": data.groups}, data.classes is not None
    given = split_rows(cv, data.X, data.y, metadata, classify=classify)
    folds = []
    for number, fold in enumerate(given):
        if np.isin(fold.test, fold.train, kind="table").any():
            raise ValueError(
                f"Fold {number} of cv has rows on both sides, so the final model would "
                "learn from predictions on training rows."
            )
        if data.weight is not None:
            fold = Fold(*(rows[data.weight[rows] > 0] for rows in fold))
        if len(fold.train) and len(fold.test):
            folds.append(fold)
    if not folds:
        raise ValueError("cv gives no fold with weighted rows to train and test on.")
    return folds


def _copy_groups(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Name each row by the first of its copies, which must share its fold."""
    distinct = DistinctRows(as_numbers(data.X), data.y, data.weight)
    groups = np.arange(len(data.y))
    if len(distinct.starts) < len(rows):
        first = np.minimum.reduceat(distinct.order, distinct.starts)
        is_copy = ~distinct.by_chance.repeat(distinct.copies)
        groups[distinct.order[is_copy]] = first.repeat(distinct.copies)[is_copy]
    return groups[rows]


def _shuffled_folds(data: Dataset, random_state: Any) -> list[Fold]:
    """Deal rows or groups to the folds like cards, one class after another.

    Unlike scikit-learn's splitters, this takes classes and tables of any size.
    """
    rows = data.weighted_rows
    groups = _copy_groups(data, rows) if data.groups is None else data.groups[rows]
    groups = number_groups(groups)
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise ValueError(
            "Stacking needs at least two rows with weight, in different groups; got "
            f"1 {'sample' if data.groups is None else 'group'}."
        )
    # A group counts as a member of the rarest class in it.
    stratum = np.full(len(sizes), len(rows))
    if data.classes is not None:
        rarity = np.argsort(np.argsort(np.bincount(data.y[rows]), kind="stable"))
        np.minimum.at(stratum, groups, rarity[data.y[rows]])
    shuffled = check_random_state(random_state).permutation(len(sizes))
    n_folds = min(N_FOLDS, len(sizes)) if len(sizes) < _AMPLE else _FEW_FOLDS
    fold = np.empty(len(sizes), np.intp)
    fold[np.lexsort((shuffled, sizes, stratum))] = np.arange(len(sizes)) % n_folds
    return [
        Fold(rows[fold[groups] != k], rows[fold[groups] == k]) for k in range(n_folds)
    ]


class BaseModel(NamedTuple):
    """A base model, the method whose output the final model sees, and its metadata."""

    name: str
    estimator: Any
    method: str
    params: dict[str, Any]


class StackFits:
    """Every member's fit on all rows, then on each fold.

    If `saves_seeds`, a member with n_seeds="auto" has one seed in a fold.
    """

    def __init__(
        self,
        members: list[BaseModel],
        folds: list[Fold],
        data: Dataset,
        saves_seeds: bool,
    ):
        self.saves_seeds = saves_seeds
        self.members, self.folds, self.data = members, folds, data
        self.models = [member.estimator for member in members]
        self.n_rows = len(data.y)

    def __len__(self) -> int:
        return len(self.members) * (len(self.folds) + 1)

    def estimator(self, task: int) -> Any:
        """Return a new, unfitted estimator for a task."""
        turn, index = divmod(task, len(self.members))
        estimator = clone(self.members[index].estimator)
        if turn and self.saves_seeds and getattr(estimator, "n_seeds", 1) == "auto":
            estimator.set_params(n_seeds=1)
        return estimator

    def run(self, task: int, estimator: Any) -> Any:
        """Return a model fitted on all rows, or its predictions for a fold."""
        turn, index = divmod(task, len(self.members))
        name, _, method, params = self.members[index]
        model = f"The base model {name!r}"
        data = self.data._replace(params=params)
        if turn == 0:
            with naming(f"{model} failed in the fit on all rows, not in a fold"):
                if _is_pairwise(estimator):  # it needs a column for every row
                    return fit_model(estimator, data)
                return fit_model(estimator, data.take(data.weighted_rows))
        with (
            naming(f"{model} failed in fold {turn - 1} of {len(self.folds)}"),
            in_fold(),
        ):
            return self._predict_fold(estimator, method, data, self.folds[turn - 1])

    def _predict_fold(
        self, estimator: Any, method: str, data: Dataset, fold: Fold
    ) -> np.ndarray:
        train, X = data.take(fold.train), take_rows(data.X, fold.test)
        if _is_pairwise(estimator):
            train, X = train._replace(X=train.X[:, fold.train]), X[:, fold.train]
        if train.y.ndim == 2:
            fitted = fit_labels(estimator, train)
            return respond_labels(fitted, method, X, len(fold.test), train.y.shape[1])
        if train.classes is None or not is_classifier(estimator):
            return respond(train.fit(estimator), method, X, None, 0)
        seen = np.flatnonzero(np.bincount(train.y))
        if len(seen) > 1:
            fitted = train.fit(estimator)
            return respond(fitted, method, X, seen, len(train.classes))
        # Few classifiers can fit one class, and there is nothing to learn.
        if method == "predict":
            return np.full(len(fold.test), seen[0])
        return _widen(np.ones((len(fold.test), 1)), method, seen, len(train.classes))


def fit_model(estimator: Any, data: Dataset) -> Any:
    """Fit an estimator on one target, or on a matrix of labels."""
    return fit_labels(estimator, data) if data.y.ndim == 2 else data.fit(estimator)


def _is_pairwise(estimator: Any) -> bool:
    return get_tags(estimator).input_tags.pairwise


def respond(
    estimator: Any,
    method: str,
    X: Any,
    seen: np.ndarray | None,
    n_classes: int,
    /,
    **params: Any,
) -> np.ndarray:
    """Call a method. A classifier that saw only the classes `seen` answers for all."""
    if seen is not None and method == "predict":
        return seen[predicted_codes(estimator, X, **params)]
    values = finite_output(getattr(estimator, method)(X, **params), method)
    if seen is None:
        return values.reshape(len(values))
    if len(seen) == n_classes:
        return values
    if values.ndim == 1:
        values = np.column_stack([-values, values])
    return _widen(values, method, seen, n_classes)


def _widen(
    values: np.ndarray, method: str, seen: np.ndarray, n_classes: int
) -> np.ndarray:
    """Add columns for absent classes: no probability, and the lowest decision."""
    wide = np.zeros((len(values), n_classes))
    if method == "decision_function":
        wide += np.minimum(values.min(axis=1, keepdims=True), 0) - 1
    wide[:, seen] = values
    return wide[:, 1] if method == "decision_function" and n_classes == 2 else wide


def out_of_fold(folds: list[Fold], parts: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Average each row's predictions. A row that no fold tests gets NaN."""
    rows = np.concatenate([fold.test for fold in folds])
    values = np.concatenate(parts)
    counts = np.bincount(rows, minlength=n_rows)
    if values.dtype.kind == "i":  # labels vote
        votes = np.zeros((n_rows, values.max() + 1), np.int32)
        np.add.at(votes, (rows, values), 1)
        return np.where(counts > 0, votes.argmax(axis=1), np.nan)
    columns = values.reshape(len(rows), -1).T
    sums = np.stack([np.bincount(rows, column, n_rows) for column in columns])
    means = sums / np.where(counts > 0, counts, np.nan)
    return np.ascontiguousarray(means.T).reshape(n_rows, *values.shape[1:])

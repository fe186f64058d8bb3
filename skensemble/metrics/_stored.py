"""Stored predictions, made to look like a model whose table is the rows' numbers."""

import functools
import warnings
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from .._core.base import known_as
from .._inputs.targets import check_regression_target, check_target, class_codes
from ._formulas import FORMULAS
from ._versions import favourites

Kind = Literal["labels", "probabilities", "support"]


class _Stored(BaseEstimator):
    """`values` has one run along its first axis."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        if len(values) > 1:
            self.seeds_ = np.arange(len(values))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> Any:
        """Do nothing, as the predictions are made."""
        return self

    def _of(self, rows: np.ndarray) -> np.ndarray:
        """Return the values of some rows, without a copy if they are a range."""
        if np.all(np.diff(rows) == 1):
            return self.values[:, rows[0] : rows[-1] + 1]
        return self.values[:, rows]


@known_as("the predicting model")
class _StoredRegressor(RegressorMixin, _Stored):
    def predict_members(self, X: np.ndarray) -> np.ndarray:
        return self._of(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._of(X)[0]


def _holds_probabilities(model: "_StoredClassifier") -> bool:
    return model.kind == "probabilities"


def _holds_numbers(model: "_StoredClassifier") -> bool:
    return model.kind == "support"


@known_as("the predicting model")
class _StoredClassifier(ClassifierMixin, _Stored):
    """It is asked for its own predictions only if it has one run."""

    def __init__(self, values: np.ndarray, kind: Kind, classes: np.ndarray) -> None:
        super().__init__(values)
        self.kind, self.classes, self.classes_ = kind, classes, classes

    def predict_members(self, X: np.ndarray) -> np.ndarray:
        values = self._of(X)
        if self.kind == "labels":
            return self.classes_[values]
        is_flat_probability = self.kind == "probabilities" and values.ndim == 2
        codes = values > 0.5 if is_flat_probability else favourites(values)
        return self.classes_[codes.astype(np.intp)]

    @available_if(_holds_probabilities)
    def predict_proba_members(self, X: np.ndarray) -> np.ndarray:
        values = self._of(X)
        return values if values.ndim == 3 else np.stack([1 - values, values], axis=-1)

    @available_if(_holds_numbers)
    def decision_function_members(self, X: np.ndarray) -> np.ndarray:
        return self._of(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predict_members(X)[0]

    @available_if(_holds_probabilities)
    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.predict_proba_members(X)[0]

    @available_if(_holds_numbers)
    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self._of(X)[0]


def stored_models(
    y: np.ndarray, scoring: Any, **predictions: Any
) -> tuple[list[Any], Any]:
    """Return a model for each named set of predictions, and the scoring for them."""
    runs = {name: _read(name, values, y) for name, values in predictions.items()}
    need = _find_need(scoring, y, list(runs.values()))
    if need == "value" and callable(scoring) and set(np.unique(y)) == {0, 1}:
        # Such as make_scorer(roc_auc_score). One of the classes may be rare.
        need, scoring = "ranking", functools.partial(_score_numbers, scoring)
    if need == "value":
        return [_regressor(name, values) for name, values in runs.items()], scoring
    if _has_fractions(y):
        raise ValueError("This scoring needs classes, but y holds fractions.")
    kinds = {name: _find_kind(name, values, y, need) for name, values in runs.items()}
    classes = _find_classes(y, runs, kinds)
    return [_classifier(runs[name], kinds[name], classes) for name in runs], scoring


def _score_numbers(scorer: Any, model: Any, X: Any, y: Any, **weight: Any) -> float:
    """Call a scorer that takes a classifier's numbers from `predict`."""
    numbers = _StoredRegressor(model.decision_function(X)[None])
    return scorer(numbers, np.arange(len(y)), y, **weight)


def _read(name: str, predictions: Any, y: np.ndarray) -> np.ndarray:
    """Return an array by run and row, and perhaps by class."""
    values, n = _as_array(name, predictions, y), len(y)
    if values.ndim > 1 and values.shape[-2:] == (n, 1):
        values = values[..., 0]
    # In a square table of probabilities, rows add up to 1.
    has_runs = values.ndim > 1 and values.shape[1] == n
    if not has_runs or (values.shape == (n, n) and _are_probabilities(values[None])):
        values = values[None]
    if values.ndim not in (2, 3) or values.shape[1] != n or not values.size:
        raise ValueError(
            f"{name} has the shape {np.shape(predictions)}, but y has {n:,} rows. Give "
            "one value a row, or a column a class; for several seeds, a list of those."
        )
    if values.dtype.kind == "f" and np.isfinite(values).all():
        return values
    return check_target(values.ravel(), values.size, name).reshape(values.shape)


def _as_array(name: str, predictions: Any, y: np.ndarray) -> np.ndarray:
    frame = nw.from_native(predictions, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        values, columns = frame.to_numpy(), list(map(str, frame.columns))
        classes = list(map(str, _distinct(y))) if len(columns) < len(y) else []
        if sorted(columns) == sorted(classes):  # each is named after its class
            return values[:, [columns.index(label) for label in classes]]
        return values
    if not isinstance(predictions, list | tuple) or not predictions:
        return np.asarray(np.ma.filled(predictions, np.nan))
    if np.ndim(predictions[0]) == 0:
        return check_target(predictions, len(predictions), name)
    if len({np.shape(part) for part in predictions}) > 1:
        raise ValueError(f"The parts of {name} differ in length or shape.")
    if len(predictions) == len(y) and not isinstance(predictions[0][0], str):
        return np.asarray(predictions)
    return np.stack([_as_array(name, run, y) for run in predictions])


def _is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf"


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool(np.any(values != np.rint(values)))


def _are_probabilities(values: np.ndarray) -> bool:
    if not _is_numeric(values) or values.min() < 0 or values.max() > 1:
        return False
    # Files often keep only a few decimals.
    return values.ndim == 2 or np.allclose(values.sum(axis=2), 1, atol=0.02)


def _distinct(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":  # sorting every string is slow
        return np.array(sorted(set(values.ravel())), dtype=object)
    return np.unique(values)


def _find_need(scoring: Any, y: np.ndarray, runs: list[np.ndarray]) -> str:
    """Return the output that a scoring works on, as `Formula.output` names it."""
    if isinstance(scoring, str) and scoring in FORMULAS:
        return FORMULAS[scoring].output
    if scoring is not None and (output := _asked_for(get_scorer(scoring), y)):
        return output
    if not _is_numeric(y) or any(values.ndim == 3 for values in runs):
        return "label"
    if _has_fractions(y) or (n_classes := len(np.unique(y))) > 100:
        return "value"
    if not any(map(_has_fractions, runs)):
        return "label"
    is_binary = scoring is None and n_classes <= 2
    return "label" if is_binary else "value"


def _asked_for(scorer: Any, y: np.ndarray) -> str | None:
    """Try a scorer on made-up predictions, to see what it takes. None is unsure."""
    if _has_fractions(y):
        return "value"
    X, classes = np.arange(len(y)), _distinct(y)
    if len(classes) > 100:
        return None
    sure = np.eye(len(classes))[class_codes(y, classes)][None]
    support = sure[..., 1] - 0.5 if len(classes) == 2 else sure

    def accepts(model: Any) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                scorer(model, X, y)
        except (AttributeError, TypeError, ValueError):
            return False
        return True

    if accepts(_StoredClassifier(sure.argmax(axis=2), "labels", classes)):
        fits = _is_numeric(y) and accepts(
            _StoredRegressor((y[None] + y.mean()) / 2.001)
        )
        return None if fits else "label"
    if accepts(_StoredClassifier(support, "support", classes)):
        return "ranking"
    is_soft = accepts(_StoredClassifier(sure, "probabilities", classes))
    return "probability" if is_soft else None


def _regressor(name: str, values: np.ndarray) -> _StoredRegressor:
    if values.ndim == 3:
        raise ValueError(
            f"{name} has several columns, and this scoring takes one number a row. "
            "If they are seeds, transpose it: seeds come first."
        )
    numbers = check_regression_target(values.ravel(), values.size, name)
    return _StoredRegressor(numbers.reshape(values.shape))


def _find_kind(name: str, values: np.ndarray, y: np.ndarray, need: str) -> Kind:
    if need == "label" and values.ndim == 2 and not _has_fractions(values):
        return "labels"
    if values.ndim == 3 and not _are_probabilities(values):
        are_two_runs = values.shape[2] == 2 and _are_probabilities(values[0])
        if are_two_runs or not _has_fractions(values):
            raise ValueError(
                f"The columns of {name} are not the probabilities of classes. If they "
                "are seeds, transpose it: seeds come first."
            )
    if need == "ranking" and values.ndim == 2 and _is_numeric(values):
        return "support"
    if _are_probabilities(values):
        return "probabilities"
    if need != "probability" and values.ndim == 3:
        return "support"
    wanted = {"label": "labels or probabilities", "ranking": "numbers that rank rows"}
    raise ValueError(
        f"This scoring needs {wanted.get(need, 'probabilities')}, but {name} starts "
        f"with {values[0, :3].tolist()}. Probabilities lie from 0 to 1, and those of "
        "all classes add up to 1."
    )


def _find_classes(
    y: np.ndarray, runs: dict[str, np.ndarray], kinds: dict[str, Kind]
) -> np.ndarray:
    classes = _distinct(y)
    for name, values in runs.items():
        if kinds[name] == "labels":
            if _is_numeric(values) != _is_numeric(y):
                raise ValueError(
                    f"y and {name} must hold the same kind of labels; they start with "
                    f"{y[:3].tolist()} and {values[0, :3].tolist()}."
                )
            classes = np.union1d(classes, _distinct(values))
    widths = {
        name: 2 if values.ndim == 2 else values.shape[2]
        for name, values in runs.items()
        if kinds[name] != "labels"
    }
    width = max([2, *widths.values()])
    if len(classes) < width and _is_numeric(y) and np.isin(classes, range(width)).all():
        classes = np.arange(width)  # the test rows lack a class
    for name, width in widths.items():
        if width != len(classes):
            raise ValueError(
                f"{name} has numbers for {width} classes, but y has {len(classes)}. "
                "Give a column a class, in sorted order. Seeds come on the first axis."
            )
    return classes


def _classifier(
    values: np.ndarray, kind: Kind, classes: np.ndarray
) -> _StoredClassifier:
    if kind == "labels":
        values = class_codes(values.ravel(), classes).reshape(values.shape)
    elif values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64)
    if kind == "support" and values.shape[2:] == (2,):
        values = values[..., 1] - values[..., 0]
    return _StoredClassifier(values, kind, classes)

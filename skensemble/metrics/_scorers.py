"""Scores of a model's versions, by a formula or by any scikit-learn scorer."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import get_tags

from .._core.base import known_as
from .._simd.arrays import blocks
from ._formulas import FORMULAS, Formula, Scored
from ._model import Model, Sample
from ._versions import Whole, rows_in_cache

_USUAL_SCORES = ("skensemble", "sklearn.base", "sklearn.dummy", "sklearn.neighbors._c")
"""The modules whose `score` methods are accuracy or R²."""
_METHODS = ("predict", "predict_proba", "decision_function")


def check_scoring(scoring: Any) -> Any:
    """Return None, a name or a scorer, and refuse anything else."""
    if scoring is None or isinstance(scoring, str):
        return scoring
    if not callable(scoring):
        raise ValueError(
            f"scoring must be one name, like 'accuracy', or a scorer; got {scoring!r}."
        )
    if not _is_metric(scoring):
        return scoring
    name = getattr(scoring, "__name__", "metric")
    stem = name.removesuffix("_score")
    names = {stem, name, f"neg_{stem}", f"neg_{name.removesuffix('_loss')}"}
    known = [f"scoring={n!r}, or " for n in get_scorer_names() if n in names]
    raise ValueError(
        f"scoring got {name}, a metric of (y_true, y_pred), but needs a name or a "
        f"scorer of (estimator, X, y). Pass {''.join(known)}"
        f"scoring=sklearn.metrics.make_scorer({name}), with "
        "response_method='predict_proba' if it takes probabilities and "
        "greater_is_better=False if it is a loss."
    )


def _is_metric(function: Callable[..., Any]) -> bool:
    signature = inspect.signature(function)
    try:
        first = next(iter(signature.bind_partial(None, None, None).arguments))
    except TypeError:
        return True
    return first in ("y", "y_true", "labels_true")


def choose_scoring(model: Model, scoring: Any) -> Any:
    """Return a scorer's name or a callable. None means what `model.score` does."""
    scoring = model.scoring if scoring is None else scoring
    if check_scoring(scoring) is not None:
        return scoring
    source = getattr(getattr(model.final, "score", None), "__module__", "skensemble")
    return usual_scoring(model) if source.startswith(_USUAL_SCORES) else own_score


def usual_scoring(model: Model) -> str:
    """Return the score that scikit-learn uses for this kind of model."""
    return "r2" if model.classes is None else "accuracy"


def own_score(version: "_Replay", X: Any, y: Any, **weight: Any) -> float:
    """Score a model whose `score` method may measure anything."""
    if version.model.n_seeds:
        return type(version.model.final).score(version, X, y, **weight)
    return version.model.outer.score(X, y, **weight)


def name_scoring(scoring: Any) -> str:
    """Return a word for a score."""
    return scoring if isinstance(scoring, str) else "score"


def find_formula(scoring: Any, model: Model, sample: Sample) -> Formula | None:
    """Return the formula of a scoring, unless the case is for the scorer to judge."""
    formula = FORMULAS.get(scoring) if isinstance(scoring, str) else None
    if formula is None or model.classes is None:
        fits = formula and formula.output == "value" and is_regressor(model.final)
        return formula if fits else None
    if formula.output == "value":
        return None
    # Of the scores for two classes, all but the AUC take the label 1 as positive.
    has_positive = scoring == "roc_auc" or model.classes[-1] == 1
    if formula.binary and not (len(model.classes) == 2 and has_positive):
        return None
    return formula


def check_labels_seen(model: Model, sample: Sample, truth: np.ndarray) -> None:
    """Refuse a label to which the model can give no probability."""
    if model.classes is not None and (unseen := truth >= len(model.classes)).any():
        raise ValueError(
            f"y has the label {sample.y[unseen].tolist()[0]!r}, which the model never "
            "saw, so this score is not defined."
        )


class Ghost(NamedTuple):
    """A row that was not seen: a real one with another target."""

    row: int
    truth: Any
    """A class's code, or a regressor's target."""
    label: int | None = None
    """What is predicted for it, if not the same as for the real row."""


class _Scorer:
    """Scores the versions of a model on a sample."""

    def __init__(self, versions: Whole, sample: Sample) -> None:
        self.versions, self.sample = versions, sample
        self.total_weight = (
            len(sample.y) if sample.weight is None else sample.weight.sum()
        )
        # Seeds may differ in how many rows they flag, if those are few.
        self.probed = range(min(versions.n_averaged, 4 if len(sample.y) < 5000 else 1))
        """The versions on which ghosts are tried."""

    @functools.cached_property
    def truth(self) -> np.ndarray:
        """The target, with classes as codes."""
        return self.sample.truth(self.versions.model)

    def _codes_or_floats(self, method: str, values: np.ndarray) -> np.ndarray:
        are_codes = method == "predict" and self.versions.model.classes is not None
        return values.astype(np.intp if are_codes else np.float64, copy=False)


class FormulaScorer(_Scorer):
    """Scores each version by a formula, from one pass of predictions."""

    def __init__(
        self, formula: Formula, versions: Whole, sample: Sample, truth: Any = None
    ) -> None:
        super().__init__(versions, sample)
        if truth is not None:  # another scorer has read the same target
            self.truth = truth
        self.formula, self.weight = formula, sample.shares
        self.method = versions.method_for(formula.output)
        self._check_classes()
        self._values: np.ndarray | None = None

    def _check_classes(self) -> None:
        classes, formula = self.versions.model.classes, self.formula
        if classes is None or (formula.output == "label" and not formula.binary):
            return
        check_labels_seen(self.versions.model, self.sample, self.truth)
        counts = np.bincount(self.truth, minlength=len(classes))
        if formula.output != "label" and formula.limits == (0, 1) and not counts.all():
            raise ValueError(
                f"y has no row of the class {classes.tolist()[counts.argmin()]!r}, so "
                "this score is not defined."
            )

    def predict_again(self) -> None:
        """Forget the predictions, as the versions have changed."""
        self._values = None

    def _predict(self) -> np.ndarray:
        """Return what the formula needs of all predictions, and keep a few whole."""
        values, outputs = None, []
        for rows, X in self.versions.row_blocks(self.sample.X):
            predictions, truth = self.versions.predict(self.method, X), self.truth[rows]
            outputs.append(predictions[: len(self.probed)].copy())
            for part in blocks(len(truth), rows_in_cache(predictions)):
                needed = self.formula.per_row(predictions[:, part], truth[part])
                if values is None:
                    shape = len(needed), len(self.truth), *needed.shape[2:]
                    values = np.empty(shape, needed.dtype)
                values[:, rows][:, part] = needed
            del predictions, needed  # before the next block is predicted
        self._outputs = np.concatenate(outputs, axis=1)
        assert values is not None
        return values

    def _values_of(self, version: int) -> np.ndarray:
        if self._values is None:
            self._values = self._predict()
        values = self._values[version]
        if values.dtype.kind == "f" and np.isnan(values.min()):
            raise ValueError(f"{self.versions.model.name} predicted NaN.")
        return values

    def evaluate(self, version: int) -> Scored:
        """Return a version's score, and each row's influence on it."""
        return self.formula.score(self._values_of(version), self.truth, self.weight)

    def score(self, version: int) -> float:
        """Return a version's score."""
        return float(self.evaluate(version)[0])

    def outputs(self) -> np.ndarray:
        """Return the predictions that the first version was scored by."""
        return self._codes_or_floats(self.method, self._outputs[0])

    def score_with(self, version: int, ghost: Ghost, weight: float) -> float:
        """Return a version's score, with a ghost of some weight among the rows."""
        output, truth = self._outputs[version, [ghost.row]], np.array([ghost.truth])
        output = output if ghost.label is None else np.array([ghost.label], np.int16)
        added = self.formula.per_row(output[None], truth)[0]
        share = weight / self.total_weight
        score, _ = self.formula.score(
            np.concatenate([self._values_of(version), added]),
            np.append(self.truth, truth),
            np.append(self.weight, share) / (1 + share),
        )
        return float(score)

    def score_repeated(self, version: int, counts: np.ndarray) -> float:
        """Return a version's score, with each row taken some number of times."""
        weight = self.weight * counts
        values = self._values_of(version)
        return float(self.formula.score(values, self.truth, weight / weight.sum())[0])

    def may_be_biased(self) -> bool:
        """Tell whether a bias is worth looking for."""
        return self.formula.biased

    def limits(self) -> tuple[float, float]:
        """Return the range of the score."""
        return self.formula.limits


class CallableScorer(_Scorer):
    """Scores each version by calling a scorer on a stand-in that replays it."""

    def __init__(self, scoring: Any, versions: Whole, sample: Sample) -> None:
        super().__init__(versions, sample)
        self.scorer = get_scorer(scoring)
        self._predictions: dict[str, np.ndarray] = {}

    def predict_again(self) -> None:
        """Forget the predictions, as the versions have changed."""
        self._predictions.clear()

    def predictions(self, method: str) -> np.ndarray:
        """Return every version's predictions on the whole sample."""
        if method not in self._predictions:
            self._predictions[method] = self.versions.predict(method, self.sample.X)
        return self._predictions[method]

    def _call(
        self, version: int, sample: Sample, replay: Callable[[str], np.ndarray]
    ) -> float:
        """Call the scorer. `replay` gives a method's predictions for `sample`."""
        X, y, weight, _ = sample

        def predict(method: str, table: Any) -> np.ndarray:
            if table is X:
                return replay(method)
            return self.versions.predict(method, table)[version]

        keywords = {} if weight is None else {"sample_weight": weight}
        score = self.scorer(_Replay(self.versions, predict), X, y, **keywords)
        if np.ndim(score) or isinstance(score, dict):
            raise ValueError(f"scoring must return one number; got {score!r}.")
        return float(score)

    def _try(self, *arguments: Any) -> float:
        """Call the scorer on a case that we made up, which it is free to refuse."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._call(*arguments)
        except (ValueError, ArithmeticError):
            return math.nan

    def score(
        self, version: int, rows: Any = slice(None), sample: Sample | None = None
    ) -> float:
        """Return a version's score, on all rows or on `sample`, which is `rows`."""
        return self._call(
            version, sample or self.sample, lambda m: self.predictions(m)[version][rows]
        )

    def outputs(self) -> np.ndarray:
        """Return the predictions that the first version was scored by."""
        method = next((m for m in self._predictions if m != "predict"), "predict")
        return self._codes_or_floats(method, self.predictions(method)[0])

    def score_with(self, version: int, ghost: Ghost, weight: float) -> float:
        """Return a version's score, with a ghost of some weight among the rows."""
        n, classes = len(self.truth), self.versions.model.classes
        if classes is not None and max(ghost.truth, ghost.label or 0) >= len(classes):
            return math.nan  # there is no name for a second class
        copies = round(weight) if self.sample.weight is None else 1
        rows = np.append(np.arange(n), [ghost.row] * copies)
        sample = self.sample.take(rows)
        truths = [ghost.truth] * copies
        y = np.concatenate(
            [self.sample.y, truths if classes is None else classes[truths]]
        )
        if sample.weight is not None:
            sample.weight[n:] = weight

        def replay(method: str) -> np.ndarray:
            values = self.predictions(method)[version][rows]
            if method == "predict" and ghost.label is not None:
                values[n:] = ghost.label
            return values

        return self._try(version, sample._replace(y=y), replay)

    def score_repeated(self, version: int, counts: np.ndarray) -> float:
        """Return a version's score, with each row taken some number of times."""
        rows = np.arange(len(counts)).repeat(counts)
        return self._try(
            version,
            self.sample.take(rows),
            lambda m: self.predictions(m)[version][rows],
        )

    def may_be_biased(self) -> bool:
        """Tell whether a bias is worth looking for: not with two plain labels."""
        classes = self.versions.model.classes
        if classes is None or (len(classes) == 2 and self.outputs().dtype.kind != "f"):
            return False
        return self.limits() == (0, 1)

    def is_total(self) -> bool:
        """Tell whether the score is a sum over rows, such as a cost, and no mean."""
        twice = self.score_repeated(0, np.full(len(self.sample.y), 2))
        return twice != 0 and math.isclose(twice, 2 * self.score(0), rel_tol=1e-6)

    def limits(self) -> tuple[float, float]:
        """Find the range of the score, from predictions that are all right or wrong."""
        best, worst = (self._score_sure(shift) for shift in (0, 1))
        score = self.score(0)
        if math.isclose(best, 1) and worst != best and score <= 1 + 1e-12:
            least = min(worst, score) if worst == worst else -math.inf
            return next(low for low in (0, -1, -math.inf) if least >= low - 1e-12), 1
        if abs(best) < 1e-12 and worst != best:
            is_loss = min(worst, score) < 0 if worst == worst else score <= 0
            return (-math.inf, 0) if is_loss else (0, math.inf)
        return -math.inf, math.inf

    def _score_sure(self, shift: int) -> float:
        """Score sure predictions of the truth, or with `shift`, of another class."""
        classes = self.versions.model.classes
        if classes is None:
            is_numeric = self.sample.y.dtype.kind in "biuf"
            known = is_numeric and not shift and self._predictions
            return (
                self._try(0, self.sample, lambda _: self.truth) if known else math.nan
            )
        codes = (self.truth + shift) % len(classes)

        def replay(method: str) -> np.ndarray:
            if method == "predict":
                return codes
            if self.predictions(method).ndim == 2:
                return 2.0 * codes - 1
            return np.eye(len(classes))[codes]

        return self._try(0, self.sample, replay)


Scorer = FormulaScorer | CallableScorer


@known_as("The model")
class _Replay:
    """Looks to a scorer like a fitted estimator."""

    def __init__(self, versions: Whole, predict: Callable[..., np.ndarray]) -> None:
        self.model, self._versions, self._predict = versions.model, versions, predict

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model.final)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS or not self._versions.offers(name):
            if name.endswith("_") or not self._versions.suffix:
                return getattr(self.model.outer, name)
            raise AttributeError(f"The members of {self.model.name} have no {name}.")

        def method(X: Any) -> np.ndarray:
            values, classes = self._predict(name, X), self.model.classes
            is_label = name == "predict" and classes is not None
            return classes[values] if is_label else values.copy()  # type: ignore[index]

        method.__name__ = name
        return method

    def score(self, X: Any, y: Any, **weight: Any) -> float:
        scoring = choose_scoring(self.model, None)
        return get_scorer(scoring)(self, X, y, **weight)


def make_scorer(scoring: Any, versions: Whole, sample: Sample) -> Scorer:
    """Return the fastest way to score the versions."""
    if formula := find_formula(scoring, versions.model, sample):
        return FormulaScorer(formula, versions, sample)
    return CallableScorer(scoring, versions, sample)

"""Scores of a model's versions, by a formula or by any scikit-learn scorer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils import get_tags

from .._simd.arrays import blocks
from ._formulas import FORMULAS, Formula, Scored
from ._model import Model, Sample
from ._versions import Whole, rows_in_cache

_USUAL_SCORES = ("skensemble", "sklearn.base", "sklearn.dummy", "sklearn.neighbors._c")
"""The modules whose `score` methods are accuracy or R²."""
_METHODS = ("predict", "predict_proba", "decision_function")


def choose_scoring(model: Model, scoring: Any) -> Any:
    """Return a scorer's name or a callable. None means what `model.score` does."""
    scoring = model.scoring if scoring is None else scoring
    if isinstance(scoring, str) or callable(scoring):
        return scoring
    if scoring is not None:
        raise ValueError(
            f"scoring must be one name, like 'accuracy', or a scorer; got {scoring!r}."
        )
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


class FormulaScorer:
    """Scores each version by a formula, from one pass of predictions."""

    def __init__(self, formula: Formula, versions: Whole, sample: Sample) -> None:
        self.formula, self.versions, self.sample = formula, versions, sample
        self.truth = sample.truth(versions.model)
        self.weight = sample.shares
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

    def _reduce(self, predictions: np.ndarray, rows: slice) -> np.ndarray:
        """Keep what the formula needs of some rows' predictions."""
        truth = self.truth[rows]
        return np.concatenate(
            [
                self.formula.per_row(predictions[:, part], truth[part])
                for part in blocks(len(truth), rows_in_cache(predictions))
            ],
            axis=1,
        )

    def evaluate(self, version: int) -> Scored:
        """Return a version's score, and each row's influence on it."""
        if self._values is None:
            parts = [
                self._reduce(self.versions.predict(self.method, X), rows)
                for rows, X in self.versions.row_blocks(self.sample.X)
            ]
            self._values = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        values = self._values[version]
        if values.dtype.kind == "f" and np.isnan(values.min()):
            raise ValueError(f"{self.versions.model.name} predicted NaN.")
        return self.formula.score(values, self.truth, self.weight)

    def score(self, version: int) -> float:
        """Return a version's score."""
        return float(self.evaluate(version)[0])


class CallableScorer:
    """Scores each version by calling a scorer on a stand-in that replays it."""

    def __init__(self, scoring: Any, versions: Whole, sample: Sample) -> None:
        self.scorer, self.versions, self.sample = get_scorer(scoring), versions, sample
        self._predictions: dict[str, np.ndarray] = {}

    def predict_again(self) -> None:
        """Forget the predictions, as the versions have changed."""
        self._predictions.clear()

    def predictions(self, method: str) -> np.ndarray:
        """Return every version's predictions on the whole sample."""
        if method not in self._predictions:
            self._predictions[method] = self.versions.predict(method, self.sample.X)
        return self._predictions[method]

    def score(
        self, version: int, rows: Any = slice(None), sample: Sample | None = None
    ) -> float:
        """Return a version's score, on all rows or on `sample`, which is `rows`."""
        X, y, weight, _ = sample or self.sample

        def predict(method: str, table: Any) -> np.ndarray:
            if table is X:
                return self.predictions(method)[version][rows]
            return self.versions.predict(method, table)[version]

        keywords = {} if weight is None else {"sample_weight": weight}
        score = self.scorer(_Replay(self.versions, predict), X, y, **keywords)
        if np.ndim(score) or isinstance(score, dict):
            raise ValueError(f"scoring must return one number; got {score!r}.")
        return float(score)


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


def make_scorer(
    scoring: Any, versions: Whole, sample: Sample
) -> FormulaScorer | CallableScorer:
    """Return the fastest way to score the versions."""
    if formula := find_formula(scoring, versions.model, sample):
        return FormulaScorer(formula, versions, sample)
    return CallableScorer(scoring, versions, sample)

"""The versions of a model that get scored: itself, its members, or blends of them.

Each kind predicts all its versions in one pass, as an array with one version
along the first axis.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from .._inputs.parameters import one_of
from .._simd.arrays import blocks
from ._model import Model

Output = Literal["label", "probability", "ranking", "value"]
"""Class codes; a column a class (two kinds); or the prediction of a regressor."""

OF = one_of("ensemble", "member")
MAX_CONTRASTS = 15
STEP = 2**-0.5
"""The size of a contrast, in standard errors: the most that keeps weights >= 0."""

_METHODS = {
    "label": ["predict"],
    "probability": ["predict_proba"],
    "ranking": ["decision_function", "predict_proba"],
    "value": ["predict"],
}


def rows_in_cache(predictions: np.ndarray) -> int:
    """Return how many rows of all versions' predictions to work on at a time."""
    return max(2**16 * predictions.shape[1] // predictions.size, 64)


def favourites(support: np.ndarray) -> np.ndarray:
    """Return the first class of most support, by version and row."""
    if support.ndim == 2:
        return support > 0
    if support.shape[2] > 5:
        return support.argmax(axis=2)
    # Along so short an axis, argmax takes several times as long.
    most, codes = support[..., 0], np.zeros(support.shape[:2], np.int8)
    for code in range(1, support.shape[2]):
        np.maximum(codes, (support[..., code] > most) * np.int8(code), out=codes)
        most = np.maximum(most, support[..., code])
    return codes


class Whole:
    """The model as it is: one version."""

    suffix = ""
    n_averaged = 1
    """How many of the first versions make up the estimate."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.n_versions = 1

    def offers(self, method: str) -> bool:
        """Tell whether the versions have a method such as `predict_proba`."""
        return self.model.has(method + self.suffix)

    def method_for(self, output: Output) -> str:
        """Name the method that gives an output."""
        for method in _METHODS[output]:
            if self.offers(method):
                return method
        raise ValueError(
            f"This scoring needs {' or '.join(_METHODS[output])}, which "
            f"{self.model.name} does not have."
        )

    def row_blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        """Cut X into the parts that are predicted at once."""
        return self.model.row_blocks(X, max(self.model.n_seeds, self.n_versions))

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Call a method on every version. Labels come as codes."""
        values = np.asarray(getattr(self.model.outer, method)(X))
        return self.tidy(method, values[None])

    def tidy(self, method: str, values: np.ndarray) -> np.ndarray:
        """Turn labels into codes, and a one-column prediction into a flat one."""
        if method != "predict":
            return values
        values = values[..., 0] if values.shape[2:] == (1,) else values
        return values if self.model.classes is None else self.model.encode(values)


class Outvoted(Whole):
    """The model, then the same if one member had been right where none was."""

    def __init__(self, model: Model, X: Any, truth: np.ndarray) -> None:
        self.model, self.n_versions, self._X = model, 2, X
        self._proba = super().predict("predict_proba", X).repeat(2, axis=0)
        rows = np.flatnonzero(truth < self._proba.shape[2])
        rows = rows[self._proba[0, rows, truth[rows]] == 0]
        self._proba[1, rows] *= 1 - 1 / model.n_seeds
        self._proba[1, rows, truth[rows]] = 1 / model.n_seeds
        self.n_changed = len(rows)

    def row_blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        """Leave X whole."""
        yield slice(None), X

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Call a method on both versions. They differ in their probabilities alone."""
        if method == "predict_proba" and X is self._X:
            return self._proba
        return super().predict(method, X).repeat(2, axis=0)


class Members(Whole):
    """One version for each seed."""

    suffix = "_members"

    def __init__(self, model: Model) -> None:
        self.model = model
        self.n_versions = self.n_averaged = model.n_seeds

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Call a method on every version. Labels come as codes."""
        call = getattr(self.model.final, method + self.suffix)
        return self.tidy(method, np.asarray(call(self.model.transform(X))))


class Blends(Members):
    """The members' mean, then pairs of means with opposite tilts in their weights.

    A pair shows how the ensemble's score moves when its mean moves as it would
    with other seeds. It is a bootstrap over seeds with the chance taken out: the
    tilts are orthogonal cosines, so few are needed, and the difference within a
    pair cancels the loss that unequal weights cause by themselves.

    With `halves`, each of a pair is the mean of half the members. That also shows
    what happens where a single vote is lost.
    """

    def __init__(self, model: Model, *, halves: bool = False) -> None:
        self.model, self.step = model, 1.0 if halves else STEP
        self.n_contrasts = min(model.n_seeds - 1, MAX_CONTRASTS)
        self.n_versions = 1 + 2 * self.n_contrasts
        phase = np.pi * (np.arange(model.n_seeds) + 0.5) / model.n_seeds
        tilts = np.cos(np.arange(1, self.n_contrasts + 1)[:, None] * phase)
        if halves:
            places = np.argsort(np.argsort(tilts, kind="stable"))
            tilts = np.sign(places - (model.n_seeds - 1) / 2)
        # Weights of one, not 1 / n_seeds, so that tied votes stay exactly tied.
        self._weights = np.ones((self.n_versions, model.n_seeds))
        self._weights[1::2] += tilts
        self._weights[2::2] -= tilts

    def predict(self, method: str, X: Any) -> np.ndarray:
        """Call a method on every version. Labels come as codes."""
        blends = self._predict_blends(method, X)
        if method == "predict_proba":  # scorers refuse a rounding error above 1
            np.minimum(blends, 1, out=blends)
        if self.model.has("staged_predict", "classes_"):  # boosters average log-odds
            blends[0] = Whole(self.model).predict(method, X)[0]
        return blends

    def _predict_blends(self, method: str, X: Any) -> np.ndarray:
        if method != "predict" or self.model.classes is None:
            return self._blend(super().predict(method, X), self.model.n_seeds)
        soft = [m for m in ("predict_proba", "decision_function") if self.offers(m)]
        if soft:
            support = super().predict(soft[0], X)
        else:
            votes = super().predict("predict", X)
            support = votes[..., None] == np.arange(len(self.model.classes))
        codes = np.empty((self.n_versions, support.shape[1]), np.int16)
        for rows in blocks(support.shape[1], rows_in_cache(support)):
            codes[:, rows] = favourites(self._blend(support[:, rows], 1))
        return codes

    def _blend(self, values: np.ndarray, divisor: int) -> np.ndarray:
        blended = self._weights @ values.reshape(len(values), -1)
        if divisor != 1:  # after the sum, or equal votes would differ by rounding
            blended /= divisor
        return blended.reshape(-1, *values.shape[1:])

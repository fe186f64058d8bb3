"""A booster's score after each round."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._model import Model, Sample
from ._scorers import make_scorer
from ._versions import Whole


class _Stage(Whole):
    """The model or its members at one round, which `advance` moves on."""

    def __init__(self, model: Model, X: Any, *, members: bool) -> None:
        self.model, self.suffix = model, "_members" if members else ""
        self.n_versions = model.n_seeds if members else 1
        self._X = model.transform(X)
        self._rounds: dict[str, Iterator[np.ndarray]] = {}
        self._current: dict[str, np.ndarray] = {}

    def offers(self, method: str) -> bool:
        return self.model.has(f"staged_{method}{self.suffix}")

    def row_blocks(self, X: Any) -> Iterator[tuple[slice, Any]]:
        yield slice(None), X

    def predict(self, method: str, X: Any) -> np.ndarray:
        if method not in self._rounds:  # in the first round, the scorer shows its needs
            staged = getattr(self.model.final, f"staged_{method}{self.suffix}")
            self._rounds[method] = staged(self._X)
            self._current[method] = next(self._rounds[method])
        values = np.asarray(self._current[method])
        if method == "decision_function" and values.shape[-1] == 1:
            values = values[..., 0]
        return self.tidy(method, values if self.suffix else values[None])

    def advance(self) -> bool:
        """Go to the next round, if there is one."""
        try:
            for method, rounds in self._rounds.items():
                self._current[method] = next(rounds)
        except StopIteration:
            return False
        return bool(self._rounds)


def staged_scores(
    model: Model, sample: Sample, scoring: Any, *, members: bool = False
) -> np.ndarray:
    """Return the scores by round and version."""
    stage = _Stage(model, sample.X, members=members)
    if not stage.offers("predict"):
        raise ValueError(f"{model.name} has no rounds: it lacks staged_predict.")
    scorer = make_scorer(scoring, stage, sample)
    scores: list[list[float]] = []
    while not scores or stage.advance():
        scorer.predict_again()
        scores.append([scorer.score(k) for k in range(stage.n_versions)])
    return np.array(scores)

"""The methods of boosters, which add up scores round by round.

Scores have the shape (..., outputs, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin

from .._core.docs import shared_docs
from .._core.scores import checked_score
from .links import Link, both_logits, by_row

ROUNDS_PER_REPORT = 10

_documented = shared_docs()


class Staged(ABC):
    """Predictions and scores by round."""

    @property
    @abstractmethod
    def _link(self) -> Link: ...

    @abstractmethod
    def _scores(self, X: Any) -> np.ndarray: ...

    @abstractmethod
    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]: ...

    def _to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return self._link.apply(scores)

    @_documented
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Predict after each round.

        $yields
        """
        return map(self._to_predictions, self._staged_scores(X))

    @_documented
    def staged_score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Score after each round, by accuracy or R².

        Parameters
        ----------
        $training

        Yields
        ------
        float
            The score after each round in turn.
        """
        stages = self.staged_predict(X)
        return (checked_score(self, y, stage, sample_weight) for stage in stages)


class ScoringClassifier(ClassifierMixin, Staged):
    """A classifier whose scores are log-odds."""

    classes_: np.ndarray
    n_targets_: int
    _label_type: str

    def _to_predictions(self, scores: np.ndarray) -> np.ndarray:
        if self.n_targets_ > 1:
            return by_row(scores > 0).astype(self._label_type)
        if scores.shape[-2] == 1:
            return self.classes_[(scores[..., 0, :] > 0).view(np.uint8)]
        return self.classes_[scores.argmax(axis=-2)]

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        $returns_labels
        """
        return self._to_predictions(self._scores(X))

    @_documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Predict log-odds.

        $returns_scores
        """
        return by_row(self._scores(X))

    @_documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict probabilities.

        $returns_probabilities
        """
        scores = self._scores(X)  # refuses a model that has no link yet
        return self._link.apply(scores)

    @_documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the probabilities' logarithms.

        $returns_probabilities
        """
        if len(scores := self._scores(X)) == 1:
            return log_expit(both_logits(scores))
        if self.n_targets_ > 1:
            return log_expit(by_row(scores))
        return log_softmax(scores, axis=0).T

    @_documented
    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Predict log-odds after each round.

        $yields
        """
        return map(by_row, self._staged_scores(X))

    @_documented
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Predict probabilities after each round.

        $yields
        """
        return map(self._link.apply, self._staged_scores(X))

"""Plots, in the manner of scikit-learn's displays. They need matplotlib."""

from typing import Any, Self

import numpy as np

from ._diversity import Diversity, diversity
from ._interval import CONFIDENCE, percent, t_quantile
from ._model import Model, check_sample
from ._plotting import MOST_LABELS, Display, plain, shorten, width_of
from ._scorers import choose_scoring, name_scoring
from ._staged import staged_scores

_DASHES = "-", "--", ":", "-."  # the colours repeat after ten


class StagedScoreDisplay(Display):
    """A booster's training and test score by round, with the seeds' band.

    The line is the ensemble's score. The band is the confidence interval for the
    mean score of one seed, on these rows; the ensemble often lies above it.

    Parameters
    ----------
    scores : dict of ndarray of shape (n_rounds,)
        The ensemble's scores, by the name of the rows, such as "train" and "test".
    member_scores : dict of ndarray of shape (n_rounds, n_seeds), default=None
        Each seed's scores, by the same names.
    score_name : str, default="score"
        The label of the vertical axis.
    confidence : float, default=0.95
        The level of the band.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> from skensemble.metrics import StagedScoreDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    >>> model = GradientBoostingRegressor(n_estimators=30).fit(*train)
    >>> StagedScoreDisplay.from_estimator(model, *train, *test).scores["test"].shape
    (30,)
    """

    def __init__(
        self,
        scores: dict[str, np.ndarray],
        member_scores: dict[str, np.ndarray] | None = None,
        *,
        score_name: str = "score",
        confidence: float = 0.95,
    ) -> None:
        CONFIDENCE.check("confidence", confidence)
        self.scores = scores
        self.member_scores = member_scores or {}
        self.score_name = score_name
        self.confidence = confidence

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: Any,
        y: Any,
        X_test: Any = None,
        y_test: Any = None,
        *,
        scoring: Any = None,
        sample_weight: Any = None,
        sample_weight_test: Any = None,
        confidence: float = 0.95,
        ax: Any = None,
    ) -> Self:
        """Score any fitted model with `staged_predict` by round, and plot it.

        Parameters
        ----------
        model : estimator
            A fitted booster, or a pipeline or search around one.
        X : table of shape (n_samples, n_features)
            The training rows; or without `X_test`, any rows.
        y : array-like of shape (n_samples,)
            Their target.
        X_test : table of shape (n_test, n_features), default=None
            The test rows.
        y_test : array-like of shape (n_test,), default=None
            Their target.
        scoring : str or callable, default=None
            As in :func:`seed_scores`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row of `X`.
        sample_weight_test : array-like of shape (n_test,), default=None
            The weight of each test row.
        confidence : float, default=0.95
            The level of the band.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display
            The plotted display.
        """
        model = Model(model)
        scoring = choose_scoring(model, scoring)
        samples = {"ensemble": check_sample(X, y, sample_weight)}
        if X_test is not None or y_test is not None:
            test = check_sample(X_test, y_test, sample_weight_test)
            samples = {"train": samples["ensemble"], "test": test}
        has_band = model.n_seeds > 1 and model.has("staged_predict_members")
        return cls(
            {k: staged_scores(model, s, scoring)[:, 0] for k, s in samples.items()},
            {
                name: staged_scores(model, sample, scoring, members=True)
                for name, sample in samples.items()
                if has_band
            },
            score_name=name_scoring(scoring),
            confidence=confidence,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        labels = dict(zip(self.scores, shorten(self.scores, 50), strict=True))
        n_entries = len(labels) + bool(self.member_scores)
        is_crowded = n_entries > 5  # for a legend within the axes
        width = 7 + is_crowded * width_of(labels.values())
        ax = self._start(ax, width, max(4.8, 0.22 * n_entries + 0.6))
        band = {}
        for k, (name, scores) in enumerate(self.scores.items()):
            rounds = np.arange(1, len(scores) + 1)
            (line,) = ax.plot(
                rounds, scores, label=labels[name], linestyle=_DASHES[k // 10 % 4]
            )
            if (members := self.member_scores.get(name)) is not None:
                n_seeds, mean = members.shape[1], members.mean(axis=1)
                error = members.std(axis=1, ddof=1) / np.sqrt(n_seeds)
                margin = t_quantile(self.confidence, n_seeds - 1) * error
                label = f"one seed ({percent(self.confidence)} CI over {n_seeds})"
                band[label] = ax.fill_between(
                    np.arange(1, len(mean) + 1),
                    mean - margin,
                    mean + margin,
                    facecolor=line.get_color(),
                    alpha=0.25,
                )
        ax.set(xlabel="round", ylabel=plain(self.score_name))
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_crowded else {}
        lines = ax.lines[-len(labels) :]
        ax.legend([*lines, *band.values()], [*labels.values(), *band], **place)
        return self


class DiversityDisplay(Display):
    """The correlations of the members' errors. The lower, the more an ensemble gains.

    Parameters
    ----------
    diversity : Diversity
        From :func:`diversity`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.
    im_ : matplotlib AxesImage
        The matrix.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skensemble.metrics import DiversityDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(5).fit(X[::2], y[::2])
    >>> display = DiversityDisplay.from_estimator(model, X[1::2], y[1::2])
    """

    def __init__(self, diversity: Diversity) -> None:
        self.diversity = diversity

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Any = None
    ) -> Self:
        """Measure a fitted ensemble with `diversity`, and plot it.

        Parameters
        ----------
        model : estimator
            A fitted ensemble, as in :func:`diversity`.
        X : table of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display
            The plotted display.
        """
        return cls(diversity(model, X, y, sample_weight=sample_weight)).plot(ax)

    def plot(self, ax: Any = None, *, colorbar: bool = True) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        colorbar : bool, default=True
            Whether to add a scale.

        Returns
        -------
        self
            The display.
        """
        matrix, names = self.diversity.error_correlation, self.diversity.names
        labels = shorten(names, 40) if len(names) <= MOST_LABELS else []
        side, margin = max(4, 0.2 * len(labels)), width_of(labels)
        ax = self._start(ax, side + margin + 1.5, side + 0.7 * margin + 0.6)
        self.im_ = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        if labels:
            slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            ax.set_xticks(range(len(names)), labels, **slanted)
            ax.set_yticks(range(len(names)), labels)
        if len(names) <= 10:
            for (row, column), value in np.ndenumerate(matrix):
                color = "white" if abs(value) > 0.6 else "black"
                ax.text(column, row, f"{value:.2f}", ha="center", va="center", c=color)
        ax.set_title(f"Error correlation (mean {self.diversity.mean_correlation:.2f})")
        if colorbar:
            self.figure_.colorbar(self.im_, ax=ax)
        return self

"""Plots of rankings: of a search's settings, and of models. They need matplotlib."""

import itertools
import math
import re
from typing import Any, Self

from .._inputs.parameters import instance_of, integer
from ._interval import number_writer, percent
from ._model_ranking import ModelRanking
from ._plotting import MOST_LABELS, Display, plain, shorten, width_of
from ._rank_models import rank_models
from ._ranking import Ranking, rank_candidates

_STYLES = {"best": ("C0", "D"), "tied": ("C0", "o"), "worse": ("0.45", "x")}


class RankingDisplay(Display):
    """Each setting's paired difference from the best, which the verdict rests on.

    A setting is tied if its bar reaches the line at 0.

    Parameters
    ----------
    ranking : Ranking
        From :func:`rank_candidates`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.svm import SVC
    >>> from skensemble.metrics import RankingDisplay
    >>> search = GridSearchCV(SVC(), {"C": [0.01, 1, 100]})
    >>> display = RankingDisplay.from_estimator(search.fit(*load_iris(return_X_y=True)))
    """

    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking

    @classmethod
    def from_estimator(cls, search: Any, *, ax: Any = None, **options: Any) -> Self:
        """Rank a fitted search and plot it.

        Parameters
        ----------
        search : estimator
            A fitted search.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            Arguments for :func:`rank_candidates`.

        Returns
        -------
        display
            The plotted display.
        """
        return cls(rank_candidates(search, **options)).plot(ax)

    def plot(self, ax: Any = None, *, max_settings: int = MOST_LABELS) -> Self:
        """Draw the intervals.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_settings : int, default=30
            How many of the best settings to show.

        Returns
        -------
        self
            The display.
        """
        instance_of(Ranking, "from rank_candidates").check("ranking", self.ranking)
        integer(1).check("max_settings", max_settings)
        ranking = self.ranking
        shown = ranking.order[:max_settings]
        statuses = list(map(ranking.status, shown))
        labels = list(map(ranking.label, shown))
        names = {name for params in ranking.params for name in params}
        if len({name.rpartition("__")[2] for name in names}) == len(names):
            labels = [
                re.sub(r"\b\w+__(?=\w+=)", "", label) for label in labels
            ]  # steps
        labels = [
            label + " (failed)" * (status == "failed")
            for label, status in zip(shorten(labels, 70), statuses, strict=True)
        ]
        ax = self._start(ax, 5.5 + width_of(labels), 1.8 + 0.28 * len(shown))
        for status, (color, marker) in _STYLES.items():
            if places := [k for k, own in enumerate(statuses) if own == status]:
                bars = [ranking.differences[shown[k]] for k in places]
                reach = [
                    [b.mean - b.low for b in bars],
                    [b.high - b.mean for b in bars],
                ]
                style = {"fmt": marker, "color": color, "label": status}
                ax.errorbar([b.mean for b in bars], places, xerr=reach, **style)
        ax.axvline(0, color="C0", linewidth=0.8, linestyle=":")
        ax.set_yticks(range(len(shown)), labels)
        ax.set_ylim(len(shown) - 0.5, -0.5)
        self._annotate(len(shown))
        return self

    def _annotate(self, n_shown: int) -> None:
        ranking, ax = self.ranking, self.ax_
        best, n_settings = ranking.intervals[ranking.best], len(ranking.intervals)
        score = number_writer("", [best.mean], best.margin)(best.mean)
        ax.set_xlabel(
            f"{plain(ranking.metric)} less the best ({score})\n"
            f"paired by split, {percent(best.confidence)} confidence"
        )
        ax.locator_params(axis="x", nbins=6)
        title = f"Tied for the best: {len(ranking.tied)} of {n_settings} settings"
        # The legend lies between the title and the axes, where it can cover nothing.
        ax.set_title(title + f" ({n_shown} shown)" * (n_shown < n_settings), pad=26)
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
        ax.legend(ncols=3, frameon=False, **place)


class CriticalDifferenceDisplay(Display):
    """The models' mean ranks, with a bar across those that cannot be told apart.

    No pair under one bar differs by the tests of :func:`rank_models`. Those tests
    look at each pair alone, so there is no single critical distance.

    Parameters
    ----------
    ranking : ModelRanking
        From :func:`rank_models`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.
    cliques_ : list of tuple
        The names under each bar.

    Examples
    --------
    >>> from skensemble.metrics import CriticalDifferenceDisplay
    >>> scores = {"a": {"iris": 0.96, "wine": 0.98}, "b": {"iris": 0.95, "wine": 0.91}}
    >>> CriticalDifferenceDisplay.from_scores(scores).cliques_
    [('a', 'b')]
    """

    def __init__(self, ranking: ModelRanking) -> None:
        self.ranking = ranking

    @classmethod
    def from_scores(cls, scores: Any, *, ax: Any = None, **options: Any) -> Self:
        """Rank models by their scores, and plot it.

        Parameters
        ----------
        scores : DataFrame or dict
            As in :func:`rank_models`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            Arguments for :func:`rank_models`.

        Returns
        -------
        display
            The plotted display.
        """
        return cls(rank_models(scores, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the diagram.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        instance_of(ModelRanking, "from rank_models").check("ranking", self.ranking)
        ranking, ranks = self.ranking, self.ranking.mean_ranks
        labels, self.cliques_ = shorten(ranks, 40), _cliques(ranking)
        top = 0.5 * len(self.cliques_) + 1  # the first label's depth, in lines
        depth = top + math.ceil(len(ranks) / 2) - 0.5
        ax = self._start(ax, 5.5 + 2 * width_of(labels), 1.1 + 0.25 * depth)
        self._draw_models(labels, top)
        for k, clique in enumerate(self.cliques_):
            ends = [ranks[clique[0]], ranks[clique[-1]]]
            style = {"linewidth": 4, "solid_capstyle": "round", "clip_on": False}
            ax.plot(ends, [0.5 * (k + 1)] * 2, color="black", **style)
        ax.set(xlim=(0.8, len(ranks) + 0.2), ylim=(depth, 0), yticks=[])
        ax.set_xticks(range(1, len(ranks) + 1, math.ceil(len(ranks) / 12)))
        ax.xaxis.tick_top()
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        ax.set_title(f"Mean rank {ranking.covers}")
        note = f"A bar joins models not told apart at {percent(ranking.confidence)}."
        if any("too few for any verdict" in text for text in ranking.notes):
            note = "There are too few for any verdict."
        ax.set_xlabel(note, color="0.35")
        return self

    def _draw_models(self, labels: list[str], top: float) -> None:
        """Lead a line from each rank to its label: the better half's to the left."""
        ranks, ax = self.ranking.mean_ranks, self.ax_
        for k, (model, label) in enumerate(zip(ranks, labels, strict=True)):
            is_left, rank = k < len(ranks) / 2, ranks[model]
            edge = 0.8 if is_left else len(ranks) + 0.2
            depth = top + (k if is_left else len(ranks) - 1 - k)
            color = "C0" if model in self.ranking.tied else "0.35"
            ax.plot([rank, rank, edge], [0, depth, depth], color=color, linewidth=0.9)
            ax.annotate(
                f"{label} ({rank:.2f})" if is_left else f"({rank:.2f}) {label}",
                (edge, depth),
                (-4 if is_left else 4, 0),
                textcoords="offset points",
                ha="right" if is_left else "left",
                va="center",
                color=color,
                annotation_clip=False,
            )


def _cliques(ranking: ModelRanking) -> list[tuple[Any, ...]]:
    """Return the longest runs of neighbours of which no two differ."""
    models = [m for m in ranking.mean_ranks if ranking.status(m) != "failed"]
    cliques, reached = [], 0
    for start in range(len(models)):
        stop = max(reached, start + 1)
        while stop < len(models) and all(
            ranking.adjusted_pvalues[pair] > 1 - ranking.confidence
            for pair in itertools.product(models[start:stop], [models[stop]])
        ):
            stop += 1
        if stop > max(reached, start + 1):
            cliques.append(tuple(models[start:stop]))
        reached = stop
    return cliques

"""Plots of importances and of one row's reasons. They need matplotlib."""

from typing import Any, Self

import numpy as np

from .._inputs.indexing import count_rows, take_rows
from .._inputs.parameters import instance_of, integer
from ..metrics._interval import number_writer, percent
from ..metrics._plotting import Display, plain, shorten, width_of
from ..metrics._tables import one_line
from ._attributions import Attributions, write_cell
from ._cells import as_table
from ._importance import feature_importance
from ._importances import Importances
from ._shap import shap_values

_UP, _DOWN, _UNSURE = "C3", "C0", "0.72"


class ImportanceDisplay(Display):
    """Each column's permutation importance, as a bar with its interval.

    A bar is grey unless its whole interval is above 0.

    Parameters
    ----------
    importances : Importances
        From :func:`feature_importance`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.
    bars_ : matplotlib BarContainer
        The bars, from the top.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import BaggingTree
    >>> from skensemble.inspection import ImportanceDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = BaggingTree(random_state=0).fit(X[::2], y[::2])
    >>> display = ImportanceDisplay.from_estimator(model, X[1::2], y[1::2])
    """

    def __init__(self, importances: Importances) -> None:
        self.importances = importances

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: Any,
        y: Any,
        *,
        max_features: int = 20,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Measure a fitted model with `feature_importance`, and plot it.

        Parameters
        ----------
        model : estimator
            Any fitted estimator, pipeline or search.
        X : table of shape (n_samples, n_features)
            Rows that the model was neither trained nor chosen on.
        y : array-like of shape (n_samples,)
            Their target.
        max_features : int, default=20
            How many of the most important columns to show.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            Arguments for :func:`feature_importance`, such as `scoring` and `groups`.

        Returns
        -------
        display
            The plotted display.
        """
        integer(1).check("max_features", max_features)
        importances = feature_importance(model, X, y, **options)
        return cls(importances).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=20
            How many of the most important columns to show.

        Returns
        -------
        self
            The display.
        """
        found = self.importances
        instance_of(Importances, "from feature_importance").check("importances", found)
        integer(1).check("max_features", max_features)
        shown = found.order[:max_features]
        labels = shorten([found.feature_names[j] for j in shown], 40)
        mean, low, high = np.array(
            [(each.mean, each.low, each.high) for each in map(found.__getitem__, shown)]
        ).T
        ax = self._start(ax, 5.5 + width_of(labels), 1.4 + 0.28 * len(shown))
        self.bars_ = ax.barh(
            range(len(shown)),
            mean,
            xerr=[mean - low, high - mean],
            color=np.where(low > 0, "C0", _UNSURE),
            error_kw={"linewidth": 1, "capsize": 2},
        )
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_yticks(range(len(shown)), labels)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        ax.locator_params(axis="x", nbins=6)
        level = percent(found[0].confidence)
        ax.set_xlabel(f"drop in {plain(found.scoring)} when shuffled, with {level} CI")
        title = f"Above 0: {len(found.important):,} of {len(found):,} columns"
        ax.set_title(title + f" ({len(shown)} shown)" * (len(shown) < len(found)))
        return self


class AttributionDisplay(Display):
    """One row's reasons: steps from the base value to its prediction.

    Parameters
    ----------
    attributions : Attributions
        From :func:`shap_values`.
    row : int, default=0
        The position of the row.
    output : class or int, default=None
        Which of three or more classes, or which of several targets. None is the one
        with the largest output, so the predicted class.

    Attributes
    ----------
    ax_ : matplotlib Axes
        What was drawn on.
    figure_ : matplotlib Figure
        Its figure.
    bars_ : matplotlib BarContainer
        The steps, from the top.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skensemble import BaggingTree
    >>> from skensemble.inspection import AttributionDisplay
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = BaggingTree(random_state=0).fit(X, y)
    >>> display = AttributionDisplay.from_estimator(model, X, row=70)
    """

    def __init__(
        self, attributions: Attributions, row: int = 0, *, output: Any = None
    ) -> None:
        self.attributions, self.row, self.output = attributions, row, output

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: Any,
        row: int = 0,
        *,
        output: Any = None,
        max_features: int = 10,
        ax: Any = None,
    ) -> Self:
        """Explain one row with `shap_values`, and plot it.

        Parameters
        ----------
        model : estimator
            A fitted model, as in :func:`shap_values`.
        X : table of shape (n_samples, n_features)
            The table that holds the row.
        row : int, default=0
            Its position.
        output : class or int, default=None
            Which of three or more classes, or which of several targets. None is the
            one with the largest output.
        max_features : int, default=10
            How many columns get a step of their own.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display
            The plotted display, whose attributions are those of this row alone.
        """
        X = as_table(X)
        attributions = shap_values(model, take_rows(X, _one_row(row, count_rows(X))))
        return cls(attributions, output=output).plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 10) -> Self:
        """Draw the steps, the largest first.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_features : int, default=10
            How many columns get a step of their own. The others share one.

        Returns
        -------
        self
            The display.
        """
        found = self.attributions
        instance_of(Attributions, "from shap_values").check("attributions", found)
        integer(1).check("max_features", max_features)
        row = _one_row(self.row, len(found.values))
        values, base, unit = self._choose_output(row)
        order = np.argsort(-np.abs(values), kind="stable")
        n_shown = len(order) if len(order) <= max_features + 1 else max_features
        shown, cells = order[:n_shown], found._cells(row)[0]
        names = shorten([found.feature_names[j] for j in shown], 32)
        texts = shorten(map(write_cell, cells[shown]), 28)
        labels = [f"{name} = {text}" for name, text in zip(names, texts, strict=True)]
        steps = values[shown]
        if n_others := len(order) - n_shown:
            labels.append(f"{n_others:,} other columns")
            steps = np.append(steps, values[order[n_shown:]].sum())
        ax = self._start(ax, 5.5 + width_of(labels), 1.5 + 0.32 * len(labels))
        self._draw(base, steps)
        ax.set_yticks(range(len(labels)), labels)
        ax.set_xlabel(unit)
        return self

    def _choose_output(self, row: slice) -> tuple[np.ndarray, float, str]:
        """Return one output's values and base for the row, and what it is called."""
        found, names = self.attributions, self.attributions.output_names
        (values,), (base,) = found.values[row], found.base_values[row]
        if names is None:
            if self.output is not None:
                raise ValueError(
                    "This model has one output, so output must be None. Of two "
                    "classes, the second is explained."
                )
            return values, base, found.output
        if self.output is None:
            k = int(np.argmax(values.sum(axis=0) + base))
        elif self.output in names:
            k = names.index(self.output)
        else:
            raise ValueError(f"output must be one of {names}; got {self.output!r}.")
        return values[:, k], base[k], plain(f"{found.output} for {one_line(names[k])}")

    def _draw(self, base: float, steps: np.ndarray) -> None:
        ax, marks = self.ax_, np.cumsum([base, *steps])
        places, colors = np.arange(len(steps)), np.where(steps > 0, _UP, _DOWN)
        self.bars_ = ax.barh(places, steps, 0.65, marks[:-1], color=colors)
        ax.vlines(marks[1:-1], places[:-1], places[1:], "0.4", linewidth=0.8, zorder=0)
        span = float(np.ptp(marks)) or 1.0
        write = number_writer("", [span], span / 20)
        # Every number stands to the right of its bar, where the names cannot be hit.
        for place, step, end in zip(
            places, steps, np.maximum(marks[:-1], marks[1:]), strict=True
        ):
            sign = "−" if step < 0 else "+"
            ax.text(end + span / 80, place, sign + write(abs(step)), va="center")
        ax.axvline(base, color="0.4", linewidth=0.8, linestyle=":", zorder=0)
        ax.vlines(marks[-1], len(steps) - 1, len(steps), "black", linewidth=1.2)
        ax.set_xlim(marks.min() - span / 20, marks.max() + span / 5)
        ax.set_ylim(max(len(steps), 1) - 0.3, -0.7)
        ax.locator_params(axis="x", nbins=6)
        start, end = (write(mark).replace("-", "−") for mark in marks[[0, -1]])
        ax.set_title(f"From {start} on average to {end} for this row")


def _one_row(row: int, n_rows: int) -> slice:
    integer(-n_rows, n_rows - 1).check("row", row)
    return slice(row % n_rows, row % n_rows + 1)

"""A ranking of models, and its tables."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from ._comparison import write_pvalue
from ._interval import Interval, number_writer, percent
from ._tables import Entry, Table, as_latex, as_markdown, as_text, one_line

Pairs = dict[tuple[Hashable, Hashable], float]


@dataclass(frozen=True)
class ModelRanking:
    """Models from the best to the worst, and which are tied. It prints as a table.

    Attributes
    ----------
    best : str
        The model with the lowest mean rank.
    tied : tuple of str
        The models that cannot be told from the best, which is the first of them.
    mean_ranks : dict of float
        Each model's mean rank over the data sets, best first. The top rank is 1.
    intervals : dict of Interval
        Each model's mean score, with NaN if a run failed. Across data sets its margin
        mostly shows how they differ, and no verdict rests on it.
    pvalues : dict of float
        By pair of names, the two-sided p-value. It depends on those two alone.
    adjusted_pvalues : dict of float
        The same with Holm's correction for all pairs. These give the verdicts.
    win_probabilities : dict of float
        By pair of names `(a, b)`, the share of data sets on which a beats b, with a
        tie as half. On one data set, the share of splits, or of pairs of seeds.
    confidence : float
        The level, such as 0.95.
    covers : str
        What the tests count, in words.
    notes : tuple of str
        What a reader must know: failed runs, or too few data sets for a verdict.
    by_dataset : dict of ModelRanking
        The ranking on each data set alone.
    """

    best: Hashable
    tied: tuple[Hashable, ...]
    mean_ranks: dict[Hashable, float]
    intervals: dict[Hashable, Interval] = field(repr=False)
    pvalues: Pairs = field(repr=False)
    adjusted_pvalues: Pairs = field(repr=False)
    win_probabilities: Pairs = field(repr=False)
    confidence: float
    covers: str
    notes: tuple[str, ...]
    by_dataset: dict[Hashable, "ModelRanking"] = field(default_factory=dict, repr=False)

    def status(self, model: Hashable) -> str:
        """Return "best", "tied", "worse" or "failed".

        Parameters
        ----------
        model : str
            The model's name.

        Returns
        -------
        str
            How the model fared. It has failed if it did so on every data set.
        """
        if model in self.tied:
            return "best" if model == self.best else "tied"
        rankings = self.by_dataset.values() or [self]
        failed = all(math.isnan(each.intervals[model].mean) for each in rankings)
        return "failed" if failed else "worse"

    def to_frame(self) -> Any:
        """Return a pandas frame with one row for each model, best first.

        Returns
        -------
        DataFrame
            The mean rank, the mean score with its bounds, and against the best model,
            the probability of a win and the p-values.
        """
        import pandas as pd

        def row(model: Hashable) -> dict[str, Any]:
            interval, pair = self.intervals[model], (model, self.best)
            return {
                "model": model,
                "mean_rank": self.mean_ranks[model],
                **{k: getattr(interval, k) for k in ("mean", "margin", "low", "high")},
                "win_probability": self.win_probabilities.get(pair, math.nan),
                "pvalue": self.pvalues.get(pair, math.nan),
                "adjusted_pvalue": self.adjusted_pvalues.get(pair, math.nan),
                "tied": model in self.tied,
                "status": self.status(model),
            }

        return pd.DataFrame(map(row, self.mean_ranks))

    def to_latex(self, *, by_dataset: bool = False, float_format: str = "") -> str:
        """Write a table of mean ± margin for LaTeX, with the tied models in bold.

        Parameters
        ----------
        by_dataset : bool, default=False
            Whether to give each data set a row, and each model a column.
        float_format : str, default=""
            The format of the scores, such as ".3f". By default it suits the margins.

        Returns
        -------
        str
            A `tabular` that needs no package, after a comment to use as its caption.
        """
        return as_latex(*self._for_print(by_dataset, float_format))

    def to_markdown(self, *, by_dataset: bool = False, float_format: str = "") -> str:
        """Write a table of mean ± margin in Markdown, with the tied models in bold.

        Parameters
        ----------
        by_dataset : bool, default=False
            Whether to give each data set a row, and each model a column.
        float_format : str, default=""
            The format of the scores, such as ".3f". By default it suits the margins.

        Returns
        -------
        str
            The table and its caption.
        """
        return as_markdown(*self._for_print(by_dataset, float_format))

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        n_tied, n_models = len(self.tied), len(self.mean_ranks)
        verb = "are tied for the best" if n_tied > 1 else "is the best"
        level = f"{percent(self.confidence)} confidence, {self.covers}"
        statuses = ["", *map(self.status, self.mean_ranks)]
        table = [
            [*row, Entry(status)]
            for row, status in zip(self._by_model(spec), statuses, strict=True)
        ]
        heading = f"{n_tied} of {n_models} models {verb} ({level})"
        return "\n".join([heading, as_text(table), *self.notes])

    def _for_print(self, by_dataset: bool, spec: str) -> tuple[Table, str]:
        """Return a table and its caption."""
        if by_dataset and not self.by_dataset:
            raise ValueError("by_dataset needs scores with a column 'dataset'.")
        where = "within each data set" if by_dataset else self.covers
        caption = (
            f"Mean ± margin of the {percent(self.confidence)} confidence interval "
            f"{where}. Bold: not told from the best, with Holm's correction."
        )
        table = self._by_dataset(spec) if by_dataset else self._by_model(spec)
        return table, one_line(" ".join([caption, *self.notes]))

    def _score_writer(self, spec: str) -> Callable[[Hashable], Entry]:
        """Return a function that writes a model's mean ± margin."""
        means = [interval.mean for interval in self.intervals.values()]
        write = number_writer(spec, means, self.intervals[self.best].margin)

        def cell(model: Hashable) -> Entry:
            mean, margin = self.intervals[model].mean, self.intervals[model].margin
            text = write(mean) + f" ± {write(margin)}" * math.isfinite(margin)
            return Entry("failed" if math.isnan(mean) else text, model in self.tied)

        return cell

    def _by_model(self, spec: str) -> Table:
        score, across = self._score_writer(spec), len(self.by_dataset) > 1
        titles = "model", *["mean rank"] * across, "score", "P(beats best)", "p (Holm)"
        table = [list(map(Entry, titles))]
        for model, rank in self.mean_ranks.items():
            pair, is_tied, contest = (model, self.best), model in self.tied, ["", ""]
            if self.status(model) not in ("best", "failed"):
                won, pvalue = self.win_probabilities[pair], self.adjusted_pvalues[pair]
                contest = [f"{won:.2f}", write_pvalue(pvalue)]
            names = [one_line(model), *[f"{rank:.2f}"] * across]
            row = [Entry(text, is_tied) for text in names]
            table.append([*row, score(model), *map(Entry, contest)])
        return table

    def _by_dataset(self, spec: str) -> Table:
        models = list(self.mean_ranks)
        table = [[Entry(one_line(title)) for title in ("data set", *models)]]
        for name, ranking in self.by_dataset.items():
            table.append(
                [Entry(one_line(name)), *map(ranking._score_writer(spec), models)]
            )
        ranks = [Entry(f"{self.mean_ranks[m]:.2f}", m in self.tied) for m in models]
        return [*table, [Entry("mean rank"), *ranks]]

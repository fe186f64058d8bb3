"""Exact SHAP values, for the columns of the user's own table."""

from typing import Any

import numpy as np
from scipy import sparse

from .._inputs.indexing import count_rows
from .._inputs.parameters import FLAG
from ._attributions import Attributions, CellSource
from ._cells import as_table, column_names, count_columns, name_features
from ._origins import MIXED, Traced
from ._terms import Term, find_terms

MAX_VALUES = 2**28
"""For a sparse table, whose values are dense and may be far larger than it: 2 GiB."""


def shap_values(model: Any, X: Any, *, used_only: bool = False) -> Attributions:
    """Split each row's prediction among its columns, by exact Shapley values.

    In a tree, a column that is left out sends a row both ways, as the training weight
    went. In a linear model it takes its training mean. So no background data is
    needed, and a row's values do not depend on the other rows of `X`.

    Parameters
    ----------
    model : estimator
        A fitted tree model or linear model of skensemble's, or a pipeline, search,
        tuned threshold or `FrozenEstimator` around one. A `SeedEnsemble` or a
        `CVStackingRegressor` will do if it is a weighted sum of such models' values.
    X : table of shape (n_samples, n_features)
        The rows to explain, as `predict` takes them. All features that a pipeline
        makes of one column count as that column. One that it makes of several is
        listed under its own name.
    used_only : bool, default=False
        Whether to leave out the columns that the model never uses, whose values are
        0. On a wide table this saves most of the memory.

    Returns
    -------
    Attributions
        The values. With the base, they add up to a regressor's prediction (or its
        logarithm, if the loss works on that), to a forest's probabilities, or to
        another classifier's log-odds.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble import GradientBoostingSquared
    >>> from skensemble.inspection import shap_values
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = GradientBoostingSquared(random_state=0).fit(X, y)
    >>> reasons = shap_values(model, X)
    >>> np.allclose(reasons.values.sum(axis=1) + reasons.base_values, model.predict(X))
    True
    """
    FLAG.check("used_only", used_only)
    X = as_table(X)
    total = find_terms(model, Traced(X, np.arange(count_columns(X))))
    terms = [term for _, term in total.terms]
    players = Players(X, name_features(X, model), terms, used_only)
    # A model that uses no column still has a base, and adds its zeros somewhere.
    shape = count_rows(X), max(len(players.names), 1), terms[0].n_outputs
    _check_size(shape, terms, used_only)
    values, base = np.zeros(shape), np.full(shape[2], total.constant)
    for (factor, term), own in zip(total.terms, players.by_term, strict=True):
        base += term.add_to(values, own, factor)
    values = values[:, : len(players.names)]
    bases = base[None].repeat(len(values), axis=0)
    if total.output_names is None:
        values, bases = values[..., 0], bases[:, 0]
    names = players.names
    return Attributions(
        values, bases, names, total.output, total.output_names, players.sources
    )


class Players:
    """The columns of the result: the user's, then those that a pipeline mixed."""

    def __init__(
        self, X: Any, names: list[str], terms: list[Term], used_only: bool
    ) -> None:
        listed = [
            term.used_features() if used_only else np.arange(len(term.table.origins))
            for term in terms
        ]
        pairs = list(zip((term.table for term in terms), listed, strict=True))
        origins = np.concatenate([table.origins[own] for table, own in pairs])
        # A column that was only mixed into others must not seem to have no effect.
        kept = np.arange(len(names))
        if used_only or (origins == MIXED).any():
            kept = np.unique(origins[origins != MIXED])
        self.names = [names[j] for j in kept.tolist()]
        self.sources = [CellSource(X, kept)] if len(kept) else []
        """Where the cells of those columns are, in their order."""
        self._mixed: dict[str, int] = {}
        self.by_term = [self._place(table, own, kept) for table, own in pairs]
        """Each feature's player. That of one which is not listed means nothing."""

    def _place(self, table: Traced, listed: np.ndarray, kept: np.ndarray) -> np.ndarray:
        players = kept[:-1].searchsorted(table.origins)
        mixed, new = listed[table.origins[listed] == MIXED].tolist(), []
        names = column_names(table.X) or table.names
        for j in mixed:
            name = f"derived {j}" if names is None else str(names[j])
            if name not in self._mixed:  # the members of an ensemble share theirs
                self._mixed[name] = len(self.names)
                self.names.append(name)
                new.append(j)
            players[j] = self._mixed[name]
        if new:
            self.sources.append(CellSource(as_table(table.X), np.array(new)))
        return players


def _check_size(
    shape: tuple[int, int, int], terms: list[Term], used_only: bool
) -> None:
    n_rows, a_row = shape[0], shape[1] * shape[2]
    if n_rows * a_row > MAX_VALUES and any(sparse.issparse(t.X) for t in terms):
        other = "" if used_only else ", or pass used_only=True"
        raise ValueError(
            f"A sparse table's zeros have SHAP values too, and these would take "
            f"{n_rows * a_row / 2**27:,.1f} GiB. Explain at most "
            f"{max(MAX_VALUES // a_row, 1):,} rows at a time{other}."
        )

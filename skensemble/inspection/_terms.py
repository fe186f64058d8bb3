"""A model as a weighted sum of tree models and linear models, if it is one."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from .. import (
    CrossedClassifier,
    CrossedRegressor,
    CVStacking,
    CVStackingRegressor,
    GradientBoostingQuantile,
    LinearBlend,
    RidgeRegressor,
    SeedEnsemble,
    SeedEnsembleLogisticRegression,
)
from .._inputs.numeric import check_finite_table
from .._simd.arrays import blocks
from .._tree.base import TreeEnsemble
from .._tree.forest import find_splits
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.staged import Staged
from ..metrics._model import unwrap
from ._origins import MIXED, Traced
from ._tree_shap import TreeShap

PREDICTION, PROBABILITY = "prediction", "probability"
_LOG_ODDS, _LOGARITHM = "log-odds", "log of the prediction"
_BLOCK_CELLS = 2**18
_ANY_MODEL = "feature_importance takes any model, and so does shap.Explainer."
_CROSSED = CrossedClassifier, CrossedRegressor
_KINDS = (
    *_CROSSED,
    TreeEnsemble,
    SeedEnsembleLogisticRegression,
    RidgeRegressor,
    SeedEnsemble,
    CVStackingRegressor,
)
_WEIGHTED_SUMS = (
    LinearBlend,
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.LassoCV,
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
)
"""The final models through which a stack stays a sum of its members."""


def _output_names(model: Any, n_outputs: int) -> list[Any] | None:
    if n_outputs == 1:
        return None
    has_classes = is_classifier(model) and getattr(model, "n_targets_", 1) == 1
    return model.classes_.tolist() if has_classes else list(range(n_outputs))


class TreeTerm:
    """A tree model, with the table that it sees."""

    def __init__(self, model: Any, table: Traced) -> None:
        self.model, self.table, self.X = model, table, model._read(table.X)
        self.bins, self.forest = Bins(*model._bins), Forest(*model._forest)
        self.n_outputs = model._n_outputs
        has_classes = hasattr(model, "classes_")
        self.output = PROBABILITY if has_classes else PREDICTION
        if isinstance(model, Staged) and model._link.name != "identity":
            self.output = _LOG_ODDS if has_classes else _LOGARITHM

    def used_features(self) -> np.ndarray:
        """Return the features that can have a value other than 0."""
        return np.unique(self.bins.feature[find_splits(self.forest)[1]])

    def add_to(self, values: np.ndarray, players: np.ndarray, factor: float) -> Any:
        """Add a multiple of its values to their players. Return that of its base."""
        players, model = players[self.bins.feature], self.model
        trees = TreeShap(self.X, self.bins, self.forest, players, model.n_jobs)
        return trees.add_to(values, factor / len(getattr(model, "seeds_", [0])))


class LinearTerm:
    """A linear model, with the table that it sees."""

    def __init__(self, model: Any, table: Traced) -> None:
        self.model, self.table = model, table
        self.X = check_finite_table(model, table.X, reset=False)
        self.coef = np.atleast_2d(model.coef_).T
        self.n_outputs = self.coef.shape[1]
        self.output = _LOG_ODDS if is_classifier(model) else PREDICTION
        self.means = np.broadcast_to(model._training_means, len(self.coef))

    def used_features(self) -> np.ndarray:
        """Return the features that can have a value other than 0."""
        return np.flatnonzero(self.coef.any(axis=1))

    def add_to(self, values: np.ndarray, players: np.ndarray, factor: float) -> Any:
        """Add a multiple of its values to their players. Return that of its base."""
        used, (_, n_players, n_outputs) = self.used_features(), values.shape
        features, outputs = np.indices((len(used), n_outputs)).reshape(2, -1)
        slopes = sparse.csr_array(
            (
                self.coef[used].ravel(),
                (features, players[used][features] * n_outputs + outputs),
            ),
            (len(used), n_players * n_outputs),
        )
        size = _BLOCK_CELLS // (len(self.coef) * n_outputs) + 1
        for part in blocks(len(values), size):
            X = self.X[part]
            offsets = (X.toarray() if sparse.issparse(X) else X) - self.means
            own = factor * (offsets[:, used] @ slopes)
            values[part] += own.reshape(-1, n_players, n_outputs)
        at_means = np.einsum("j,jk->k", self.means, self.coef)
        return factor * (at_means + self.model.intercept_)


Term = TreeTerm | LinearTerm


class Sum(NamedTuple):
    """What a model's output is made of."""

    terms: list[tuple[float, Term]]
    """Each has its factor."""
    constant: float
    output: str
    """What they add up to."""
    output_names: list[Any] | None


def find_terms(model: Any, table: Traced, *, is_member: bool = False) -> Sum:
    """Take a fitted model apart, or say why its output is no sum."""
    transformers, model, _ = unwrap(model)
    for step in transformers:
        table = table.through(step)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        inner = getattr(model, "estimator_", model.estimator)
        return find_terms(inner, table, is_member=is_member)
    if not isinstance(model, _KINDS):
        raise TypeError(_why_not(model))
    model._check_fitted()
    if is_member:
        _refuse_clipped(model, table.X)
    if isinstance(model, SeedEnsemble):
        return _of_seeds(model, table)
    if isinstance(model, CVStackingRegressor):
        return _of_stack(model, table)
    term: Term
    if isinstance(model, _CROSSED):
        term = _of_crosses(model, table)
    else:
        term = (TreeTerm if isinstance(model, TreeEnsemble) else LinearTerm)(
            model, table
        )
    return Sum([(1.0, term)], 0.0, term.output, _output_names(model, term.n_outputs))


def _of_crosses(model: Any, table: Traced) -> TreeTerm:
    """Return the term of the booster inside. Each cross is a player of its own."""
    crossed = model._read(table.X)
    origins = np.append(table.origins, np.full(len(model.crosses_), MIXED))
    term = TreeTerm(model.booster_, Traced(crossed, origins))
    cells = np.column_stack(crossed.X) if isinstance(crossed.X, list) else crossed.X
    term.table = Traced(cells, origins, [*range(len(table.origins)), *model.crosses_])
    return term


def _one_member(stack: Any) -> str:
    """Advise to explain a member, and name the first that is a tree model."""
    members = getattr(stack, "named_estimators_", {}).items()
    names = [name for name, m in members if isinstance(unwrap(m).final, TreeEnsemble)]
    example = f", such as named_estimators_[{names[0]!r}]" if names else ""
    return f"Explain a member{example}."


def _why_not(model: Any) -> str:
    if isinstance(model, GradientBoostingQuantile):
        return (
            "GradientBoostingQuantile looks its quantiles up among residuals, so they "
            "are no sum of trees and have no exact SHAP values. Explain one level "
            f"with GradientBoostingRegressor(loss='quantile'). {_ANY_MODEL}"
        )
    if isinstance(model, CVStacking):
        return (
            "CVStacking's probabilities are no weighted sum of its members', so they "
            f"have no exact SHAP values. {_one_member(model)} {_ANY_MODEL}"
        )
    return (
        f"{type(model).__name__} is none of skensemble's tree models or linear "
        f"models, whose SHAP values can be found exactly. {_ANY_MODEL}"
    )


def _refuse_clipped(model: Any, X: Any) -> None:
    """Refuse a member whose predictions its values would not add up to."""
    bounds = getattr(getattr(model, "final_estimator_", model), "bounds_", ())
    if np.isfinite(bounds).any() and np.isin(model.predict(X), bounds).any():
        raise TypeError(
            f"{type(model).__name__} clips its predictions for some of these rows, so "
            f"the model around it has no exact SHAP values there. {_ANY_MODEL}"
        )


def _weighted(parts: list[tuple[float, Sum]], constant: float) -> Sum:
    terms = [(a * b, term) for a, part in parts for b, term in part.terms]
    constant += sum(a * part.constant for a, part in parts)
    return parts[0][1]._replace(terms=terms, constant=constant)


def _of_seeds(model: Any, table: Traced) -> Sum:
    members = [find_terms(m, table, is_member=True) for m in model.estimators_]
    if (output := members[0].output) not in (PREDICTION, PROBABILITY):
        averaged = "probabilities" if is_classifier(model) else "predictions"
        raise TypeError(
            f"This SeedEnsemble averages {averaged}, and its members' SHAP values add "
            f"up to the {output}, so it has no exact ones. Fit the member alone with "
            f"a larger n_seeds, or explain one of estimators_. {_ANY_MODEL}"
        )
    total = _weighted([(1 / len(members), member) for member in members], 0.0)
    return total._replace(output_names=total.output_names and model.classes_.tolist())


def _of_stack(model: Any, table: Traced) -> Sum:
    transformers, final, _ = unwrap(model.final_estimator_)
    if model.passthrough or transformers or not isinstance(final, _WEIGHTED_SUMS):
        raise TypeError(
            "A stack has exact SHAP values only if its final model is a weighted sum "
            f"of the members alone, as by default. {_one_member(model)} {_ANY_MODEL}"
        )
    parts, remedy = [], f"{_one_member(model)} {_ANY_MODEL}"
    names, weights = model.oof_predictions_, final.coef_.tolist()
    for name, member, weight in zip(names, model.estimators_, weights, strict=True):
        # Even one without weight is refused, or the next fit's luck would decide.
        try:
            part = find_terms(member, table, is_member=weight != 0)
        except TypeError as error:
            reason = str(error).removesuffix(_ANY_MODEL)
            raise TypeError(
                f"In the stack's member {name!r}: {reason}{remedy}"
            ) from None
        if part.output != PREDICTION:
            raise TypeError(
                f"The stack weighs predictions, and the SHAP values of {name!r} add up "
                f"to the {part.output}. {remedy}"
            )
        if weight or not any(weights):
            parts.append((weight, part))
    return _weighted(parts, float(final.intercept_))

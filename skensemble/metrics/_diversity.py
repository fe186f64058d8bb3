"""Why an ensemble helps: its members' diversity, and the variance that it removes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._simd.arrays import blocks
from ._formulas import brier
from ._model import Model, check_sample
from ._scorers import check_labels_seen
from ._versions import Members, Whole, favourites, rows_in_cache


@dataclass(frozen=True, eq=False)
class Diversity:
    """How much the members' disagreement is worth. It prints as a sentence.

    `member_loss - diversity == ensemble_loss`, exactly.

    Attributes
    ----------
    member_loss : float
        The members' mean loss: squared error, or the Brier loss for classes.
    diversity : float
        Their mean squared distance from their average.
    ensemble_loss : float
        The loss of their plain average. A stack weighs them, and may do better.
    error_correlation : ndarray of shape (n_members, n_members)
        The correlation of their residuals, or for classes, of their being wrong.
        It is 0 for a member whose errors do not vary.
    member_losses : ndarray of shape (n_members,)
        Each member's loss.
    names : tuple of str
        The members' names, or numbers.
    loss : str
        The name of the loss.
    """

    member_loss: float
    diversity: float
    ensemble_loss: float
    error_correlation: np.ndarray = field(repr=False)
    member_losses: np.ndarray = field(repr=False)
    names: tuple[str, ...] = field(repr=False)
    loss: str

    @property
    def mean_correlation(self) -> float:
        """The mean error correlation of two different members."""
        pairs = np.triu_indices(len(self.names), 1)
        return float(self.error_correlation[pairs].mean())

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return (
            f"{self.loss} {self.member_loss:{spec}} of a member − diversity "
            f"{self.diversity:{spec}} = {self.ensemble_loss:{spec}} of their average "
            f"({len(self.names):,} members, mean error correlation "
            f"{self.mean_correlation:.2f})"
        )


def diversity(model: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Diversity:
    """Split an ensemble's loss into its members' loss and their diversity.

    An average is never worse than its mean member, and is better by exactly as
    much as the members disagree.

    Parameters
    ----------
    model : estimator
        A fitted ensemble with `predict_members`, or one of scikit-learn's forests,
        bags, votes or stacks; or a pipeline or search around one.
    X : table of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,)
        Their target.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    Diversity
        The three terms, and the correlations of the members' errors.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import ExtraTreesRegressor
    >>> from skensemble.metrics import diversity
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExtraTreesRegressor(20, random_state=0).fit(X[::2], y[::2])
    >>> found = diversity(model, X[1::2], y[1::2])
    >>> found.ensemble_loss < 0.7 * found.member_loss
    True
    """
    model, sample = Model(model), check_sample(X, y, sample_weight)
    predict, truth = _member_predictor(model), sample.truth(model)
    check_labels_seen(model, sample, truth)
    weight = sample.shares
    n_members = model.n_seeds or len(getattr(model.final, "estimators_", [None]))
    totals: Any = 0
    for rows, table in model.row_blocks(sample.X, n_members):
        values, own_truth, own_weight = predict(table), truth[rows], weight[rows]
        for part in blocks(len(own_truth), rows_in_cache(values)):
            totals += _moments(values[:, part], own_truth[part], own_weight[part])
    if len(totals) < 3:
        raise ValueError("Diversity needs at least two members.")
    losses, ensemble_loss = totals[:-1, -1], float(totals[-1, -1])
    named = getattr(model.final, "named_estimators_", {})
    names = [name for name, member in named.items() if member != "drop"]
    return Diversity(
        float(losses.mean()),
        max(float(losses.mean()) - ensemble_loss, 0.0),
        ensemble_loss,
        _correlation(totals[:-1, :-1], totals[-1, :-1]),
        losses,
        tuple(names or map(str, range(len(losses)))),
        "Squared error" if model.classes is None else "Brier loss",
    )


def _moments(values: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Sum [[products of errors, members' losses], [errors, the average's loss]]."""
    if values.ndim == 2:
        errors = values - truth
        losses, loss = np.square(errors), np.square(errors.mean(axis=0))
    else:
        errors = (favourites(values) != truth).astype(np.float64)
        losses, loss = brier(values, truth), brier(values.mean(axis=0), truth)
    sums = np.empty((len(values) + 1, len(values) + 1))
    sums[:-1, :-1], sums[:-1, -1] = (errors * weight) @ errors.T, losses @ weight
    sums[-1, :-1], sums[-1, -1] = errors @ weight, loss @ weight
    return sums


def _correlation(products: np.ndarray, means: np.ndarray) -> np.ndarray:
    covariance = products - np.outer(means, means)
    variance = covariance.diagonal()
    varies = variance > 1e-12 * products.diagonal()
    spread = np.sqrt(np.where(varies, variance, np.inf))
    correlation = (covariance / spread / spread[:, None]).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return correlation


def _member_predictor(model: Model) -> Callable[[Any], np.ndarray]:
    """Return a function that gives each member's values or probabilities."""
    if model.has("predict_members"):
        return lambda X: soft_predictions(Members(model), X)
    from sklearn import ensemble  # slow to import, and rarely needed

    if any(
        isinstance(model.final, getattr(ensemble, family + kind))
        for family in ("Bagging", "ExtraTrees", "RandomForest", "Stacking", "Voting")
        for kind in ("Classifier", "Regressor")
    ):
        return lambda X: _predict_sklearn_members(model, model.transform(X))
    raise ValueError(
        f"{model.name} has no members that each predict on their own. Wrap it in "
        "SeedEnsemble, to see how diverse its seeds are."
    )


def soft_predictions(versions: Whole, X: Any) -> np.ndarray:
    """Return values or probabilities. A bare label counts as a sure prediction."""
    if (classes := versions.model.classes) is None:
        return versions.predict("predict", X)
    if versions.offers("predict_proba"):
        return versions.predict("predict_proba", X)
    return np.eye(len(classes))[versions.predict("predict", X)]


def _predict_sklearn_members(model: Model, X: Any) -> np.ndarray:
    members = model.final.estimators_
    if not model.has("named_estimators_"):  # forests and bags fit on plain arrays
        options = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
        X = validate_data(model.final, X, reset=False, **options)
    columns = getattr(model.final, "estimators_features_", [None] * len(members))
    tables = (X if own is None else X[:, own] for own in columns)
    if model.classes is None:
        return np.stack([m.predict(X) for m, X in zip(members, tables, strict=True)])
    # The members were fitted on class codes, and some may have seen only a few.
    # Those of a prefit stack were fitted by the user, on labels.
    prefit = getattr(model.final, "cv", None) == "prefit"
    encode = model.encode if prefit else lambda codes: codes.astype(int)
    sure = np.eye(len(model.classes))
    return np.stack(
        [
            member.predict_proba(table) @ sure[encode(member.classes_)]
            if hasattr(member, "predict_proba")
            else sure[encode(member.predict(table))]
            for member, table in zip(members, tables, strict=True)
        ]
    )

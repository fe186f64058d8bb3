"""The default final models of a stack: one weight for each member."""

from typing import Any, Self

import numpy as np
from scipy import optimize, sparse, special
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.base import Ensemble, one_step_fit, public
from .._core.docs import numeric_docs, shared_docs
from .._core.tasks import ONE_BLAS_THREAD
from .._inputs.numeric import check_finite_table
from .._inputs.rows import DistinctRows
from .._inputs.targets import (
    check_regression_target,
    check_target,
    class_codes,
    encode_classes,
)
from .._inputs.weights import check_weights
from .bounds import UNBOUNDED, sign_bounds
from .sampling import tempered

_FROM_EQUAL, _FROM_GIVEN = 0.3, 0.2
"""How far a weight or an intercept is expected to lie from its prior."""
_KEPT = 0.2  # for the most trusted member
_SLACK = 1e-4  # rounding may take a probability just past 0 or 1


_documented = shared_docs(
    prior="""prior : array-like of shape (n_members,), default=None
        The members' weights before any row is seen, on any scale. None is equal."""
)


def _read_prior(prior: Any, n_members: int) -> tuple[np.ndarray, float]:
    """Return the weights of a prior, and its width."""
    weights = np.ones(n_members) if prior is None else np.asarray(prior, np.float64)
    if (
        weights.shape != (n_members,)
        or weights.min() < 0
        or not 0 < weights.sum() < np.inf
    ):
        raise ValueError(
            f"prior must have a weight of at least 0 for each of the {n_members} "
            f"members, and not only zeros; got {prior!r}."
        )
    return weights / weights.sum(), _FROM_EQUAL if prior is None else _FROM_GIVEN


def _noise(errors: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> float:
    """Return the spread of the noise that blurs the weights, from members' errors.

    Rows on which the members disagree decide the weights, and those are often outliers.
    """
    squares = np.square(errors[:, np.argmin(counts @ errors**2)])  # the best member's
    sway = counts * np.square(errors - np.c_[errors @ prior]).sum(axis=1)
    usual, swaying = squares @ counts / counts.sum(), squares @ sway / (sway.sum() or 1)
    return np.sqrt(max(usual, swaying, 1e-24))


def _as_counts(table: np.ndarray, y: np.ndarray, weight: Any) -> np.ndarray:
    """Scale weights to add up to the number of distinct rows.

    The prior then weighs the same whatever their scale, and whether a row is
    repeated or weighted. Rounding lets copies match that differ in the last bits.
    """
    n_draws = DistinctRows(table.astype(np.float32), y, weight).n_draws
    weight = np.ones(len(y)) if weight is None else weight
    return weight * (n_draws / weight.sum())


def _weighted_rows(X: Any, y: np.ndarray, sample_weight: Any) -> tuple[Any, ...]:
    """Return the table, the target and the weights of the rows that have weight."""
    weight = check_weights(sample_weight, len(y))
    if weight is None:
        return X, y, None
    return X[weight > 0], y[weight > 0], weight[weight > 0]


def _check_table(model: Any, X: Any, *, reset: bool) -> np.ndarray:
    if sparse.issparse(X):
        raise TypeError(
            f"{type(model).__name__} takes the members' predictions alone, and X is "
            "sparse. In a stack, set passthrough=False."
        )
    return check_finite_table(model, X, reset=reset)


@public
@_documented
class ProbabilityBlend(ClassifierMixin, Ensemble):
    """Combine the probabilities of classifiers by a weighted geometric mean.

    The weights are not negative and are shrunk towards a prior. They need not add
    up to one, so the blend also corrects members that are too sure or too timid.

    Parameters
    ----------
    classes : array-like of shape (n_classes,), default=None
        The sorted labels, if `y` may lack one. The table has a column for each
        member and class, or for two classes, one for each member.
    $prior
    $verbose

    Attributes
    ----------
    coef_ : ndarray of shape (n_members,)
        The weight of each member's log probabilities.
    intercept_ : ndarray of shape (n_classes,)
        What is added for each class.
    floor_ : float
        What is added to a probability before its logarithm is taken.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def __init__(
        self, classes: Any = None, *, prior: Any = None, verbose: int = 0
    ) -> None:
        self.prior = prior
        self.classes = classes
        self.verbose = verbose

    def _learn_classes(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Set `classes_`, check that X has their probabilities, and encode y."""
        labels = y if self.classes is None else self.classes
        self.classes_ = encode_classes(labels, len(labels), None, "LinearBlend")[0]
        codes, n_classes = class_codes(y, self.classes_), len(self.classes_)
        if codes.min() < 0:
            raise ValueError(
                f"y has the label {y[codes < 0].tolist()[0]!r}, which classes lacks."
            )
        is_whole = n_classes == 2 or X.shape[1] % n_classes == 0
        if not is_whole or X.min() < -_SLACK or X.max() > 1 + _SLACK:
            raise ValueError(
                f"X must hold each member's probabilities of {n_classes} classes, but "
                f"has {X.shape[1]} column(s) with values from {X.min():.3g} to "
                f"{X.max():.3g}. In a stack, every member needs predict_proba, and "
                "passthrough must be False."
            )
        return codes

    def _logs(self, X: np.ndarray) -> np.ndarray:
        """Return log probabilities, as (n_members, n_classes, n_samples)."""
        columns = np.ascontiguousarray(X.T, np.float64)
        if len(self.classes_) == 2:
            columns = np.stack([1 - columns, columns], axis=1)
        proba = columns.reshape(-1, len(self.classes_), len(X))
        return np.log(proba.clip(0) + self.floor_)

    @one_step_fit
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the weights of least log loss.

        $fit
        """
        X = _check_table(self, X, reset=True)
        X, y, weight = _weighted_rows(X, check_target(y, len(X)), sample_weight)
        codes = self._learn_classes(X, y)
        counts = _as_counts(X, codes, tempered(weight, codes))
        self.floor_ = 1e-4
        logs = self._logs(X)
        n_members, n_classes, n_rows = logs.shape
        flat, truth = logs.reshape(n_members, -1), (codes, np.arange(n_rows))
        prior, width = _read_prior(self.prior, n_members)
        prior = np.r_[prior, np.zeros(n_classes)]

        def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
            logits = (theta[:n_members] @ flat).reshape(n_classes, n_rows)
            logits += theta[n_members:, None]
            logits -= logits.max(axis=0)
            error = np.exp(logits)
            total = error.sum(axis=0)
            loss = counts @ (np.log(total) - logits[truth])
            error *= counts / total
            error[truth] -= counts
            pull = (theta - prior) / width**2
            gradient = np.r_[flat @ error.ravel(), error.sum(axis=1)] + pull
            return loss + pull @ (theta - prior) / 2, gradient

        bounds = [(0, None)] * n_members + [(None, None)] * n_classes
        with ONE_BLAS_THREAD:
            theta = optimize.minimize(objective, prior, jac=True, bounds=bounds).x
        self.coef_, self.intercept_ = np.split(theta, [n_members])
        return self

    @numeric_docs
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the blended probabilities.

        $returns_probabilities
        """
        return special.softmax(self._logits(X), axis=1)

    @numeric_docs
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores whose sigmoid or softmax is `predict_proba`.

        $returns_scores
        """
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def _logits(self, X: Any) -> np.ndarray:
        self._check_fitted()
        logs = self._logs(_check_table(self, X, reset=False))
        return np.einsum("m,mkn->nk", self.coef_, logs) + self.intercept_

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable labels.

        $returns_labels
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _check_loaded(self) -> None:
        if hasattr(self, "coef_"):
            n_classes = len(self.classes_)
            width = len(self.coef_) * (1 if n_classes == 2 else n_classes)
            self._refuse_unless(
                self.intercept_.shape == (n_classes,), width == self.n_features_in_
            )


@public
@_documented
class LinearBlend(RegressorMixin, Ensemble):
    """Combine the predictions of regressors by a weighted sum.

    The weights are not negative and are shrunk towards a prior, by an amount that
    does not depend on the units of the target. If `prior` is given, a fifth of the
    weight goes to its most trusted member whatever the rows say, as a few outliers
    can decide a squared error.

    Parameters
    ----------
    $prior
    $verbose

    Attributes
    ----------
    coef_ : ndarray of shape (n_members,)
        The weight of each member.
    intercept_ : float
        What is added.
    bounds_ : tuple of float
        Predictions are clipped to these, so that they have no sign that `y` never had.
    """

    def __init__(self, *, prior: Any = None, verbose: int = 0) -> None:
        self.prior = prior
        self.verbose = verbose

    @one_step_fit
    @numeric_docs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the weights of least squared error.

        $fit
        """
        X = _check_table(self, X, reset=True)
        X, y, weight = _weighted_rows(
            X, check_regression_target(y, len(X)), sample_weight
        )
        self.bounds_ = sign_bounds(y)
        table = np.column_stack([X, y])
        standard = (table - y.min()) / (np.ptp(y) or 1)
        counts = _as_counts(standard, y, tempered(weight))
        center = np.average(table, axis=0, weights=counts)
        standard -= np.average(standard, axis=0, weights=counts)
        rows = np.asarray(np.linalg.qr(standard * np.sqrt(counts)[:, None], mode="r"))
        prior, width = _read_prior(self.prior, X.shape[1])
        strength = _noise(standard[:, :-1] - standard[:, -1:], counts, prior) / width
        rows = np.vstack(
            [rows, strength * np.column_stack([np.eye(len(prior)), prior])]
        )
        self.coef_ = optimize.nnls(rows[:, :-1], rows[:, -1])[0]
        if self.prior is not None:
            favourites = prior == prior.max()
            self.coef_ += _KEPT * (favourites / favourites.sum() - self.coef_)
        self.intercept_ = float(center[-1] - center[:-1] @ self.coef_)
        return self

    @numeric_docs
    def predict(self, X: Any) -> np.ndarray:
        """Return the blended predictions.

        $returns_values
        """
        self._check_fitted()
        X = _check_table(self, X, reset=False)
        blend = np.einsum("nm,m->n", X, self.coef_) + self.intercept_
        return blend.clip(*self.bounds_)

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        if hasattr(self, "coef_"):
            self.bounds_ = UNBOUNDED

    def _check_loaded(self) -> None:
        if hasattr(self, "coef_"):
            self._refuse_unless(self.coef_.shape == (self.n_features_in_,))

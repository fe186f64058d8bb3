"""How much of a loss is due to the luck of the training set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.parallel import Parallel, delayed

from .._inputs.estimators import (
    ESTIMATOR,
    seeded_clone,
)
from .._inputs.parameters import SHARED_RULES, integer, real
from .._inputs.routing import fit_estimator, training_keywords
from .._inputs.seeds import member_seeds
from .._inputs.targets import check_regression_target, class_codes, encode_classes
from ._diversity import soft_predictions
from ._model import Model, Sample, check_sample
from ._versions import Whole


@dataclass(frozen=True)
class BiasVariance:
    """The parts of a loss. It prints as a sentence.

    `bias + variance == loss`, exactly.

    Attributes
    ----------
    loss : float
        The expected squared error, or Brier loss for classes.
    bias : float
        The loss of the mean prediction over all training sets and seeds: the
        squared bias plus the noise in the target, which no data can tell apart.
    variance : float
        What the prediction's scatter around that mean adds.
    n_fits, n_rows : int
        How many models were fitted, and on how many rows each, on average.
    name : str
        The name of the loss.
    """

    loss: float
    bias: float
    variance: float
    n_fits: int
    n_rows: int
    name: str

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        spec = spec or ".4g"
        return (
            f"{self.name} {self.loss:{spec}} = bias² and noise {self.bias:{spec}} + "
            f"variance {self.variance:{spec}} ({self.n_fits:,} fits on "
            f"{self.n_rows:,} rows each)"
        )


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_repeats: int = 10,
    test_size: float = 0.2,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BiasVariance:
    """Split an estimator's loss into bias and variance, by refitting it.

    Each repeat holds out test rows, and fits two clones with different seeds on
    the two halves of the rest. Halves share no row, so the variance is estimated
    without bias, which bootstrap samples would not do. It is that of a model
    trained on half the rows.

    Parameters
    ----------
    estimator : estimator
        A classifier, regressor or pipeline. It is cloned.
    X : table of shape (n_samples, n_features)
        All the rows.
    y : array-like of shape (n_samples,)
        Their target.
    n_repeats : int, default=10
        The number of pairs of fits.
    test_size : float, default=0.2
        The share of rows, or of groups, that a repeat tests on.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay together.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in fitting and in the loss.
    n_jobs : int, default=None
        The number of repeats to run at once, as in scikit-learn.
    random_state : int or RandomState, default=0
        Decides the splits and seeds. Give estimators the same, to compare them.

    Returns
    -------
    BiasVariance
        The loss and its two parts.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skensemble.metrics import bias_variance
    >>> X, y = load_diabetes(return_X_y=True)
    >>> deep = bias_variance(DecisionTreeRegressor(), X, y)
    >>> stump = bias_variance(DecisionTreeRegressor(max_depth=1), X, y)
    >>> deep.variance > stump.variance and deep.bias < stump.bias
    True
    """
    ESTIMATOR.check("estimator", estimator)
    integer(1).check("n_repeats", n_repeats)
    real(0, 1, "()").check("test_size", test_size)
    SHARED_RULES["random_state"].check("random_state", random_state)
    sample, classes = check_sample(X, y, sample_weight, groups), None
    if is_classifier(estimator):
        classes = encode_classes(sample.y, len(sample.y), None, "a regressor")[0]
    else:
        sample = sample._replace(y=check_regression_target(sample.y, len(sample.y)))
    repeats = Parallel(n_jobs)(
        delayed(_repeat)(estimator, sample, classes, test_size, seed)
        for seed in member_seeds(random_state, n_repeats)
    )
    bias, variance, n_rows = np.mean(repeats, axis=0).tolist()
    name = "Squared error" if classes is None else "Brier loss"
    return BiasVariance(
        bias + variance, bias, variance, 2 * n_repeats, round(n_rows), name
    )


def _repeat(
    estimator: Any, sample: Sample, classes: Any, test_size: float, seed: int
) -> tuple[float, float, float]:
    """Return the bias and variance that one pair of fits shows, and their size."""
    units = np.arange(len(sample.y)) if sample.groups is None else sample.groups
    n_units = int(units.max()) + 1
    n_test = max(round(test_size * n_units), 1)
    if n_units - n_test < 2:
        raise ValueError("bias_variance needs at least two rows or groups to train on.")
    place = np.random.default_rng(seed).permutation(n_units)[units]
    test = sample.take(np.flatnonzero(place < n_test))
    errors = []
    for half, own_seed in enumerate(member_seeds(seed, 2)):
        train = sample.take(np.flatnonzero((place >= n_test) & (place % 2 == half)))
        errors.append(_errors(seeded_clone(estimator, own_seed), train, test, classes))
    bias = test.shares @ (errors[0] * errors[1]).sum(axis=1)
    variance = test.shares @ np.square(errors[0] - errors[1]).sum(axis=1) / 2
    return bias, variance, (len(sample.y) - len(test.y)) / 2


def _errors(estimator: Any, train: Sample, test: Sample, classes: Any) -> np.ndarray:
    keywords = training_keywords(estimator, train.weight, train.groups)
    model = Model(fit_estimator(estimator, train.X, train.y, keywords))
    values = soft_predictions(Whole(model), test.X)[0]
    if model.classes is None:
        return (values - test.y)[:, None]
    sure = np.eye(len(classes))  # a half may lack a class
    errors = values @ sure[class_codes(model.classes, classes)]
    errors -= sure[class_codes(test.y, classes)]
    return errors[:, 1:] if len(classes) == 2 else errors

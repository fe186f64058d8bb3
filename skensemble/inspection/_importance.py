"""Permutation importance, with an interval."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from .._core.tasks import ONE_BLAS_THREAD
from .._core.workers import Workers, count_threads
from .._inputs.indexing import count_rows
from .._inputs.parameters import SHARED_RULES, integer
from .._inputs.seeds import member_seeds
from .._inputs.targets import count_targets
from ..metrics._bounds import Estimate
from ..metrics._formulas import Formula
from ..metrics._interval import CONFIDENCE
from ..metrics._model import Model, Sample, check_sample
from ..metrics._new_rows import describe_estimate
from ..metrics._scorers import choose_scoring, find_formula, name_scoring
from ..metrics._variance import Units
from ._cells import as_table, count_columns, name_features
from ._drops import Drops, FormulaDrops, ScorerDrops
from ._importances import Importances
from ._shuffles import TableShuffler, draw_donors
from ._tree_shuffles import MAX_CELLS, TreeShuffler, takes_trees

_LEAST_UNITS = 4
_ROWS_FOR_THREADS = 1000  # on fewer, most of the time is Python's


def feature_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_repeats: int = 5,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Importances:
    """Estimate how far the score on new rows drops when each column is shuffled.

    Each interval counts the luck of the test rows, of the shuffles and, if the model
    has `seeds_`, of the seeds. It takes the training set as given.

    Parameters
    ----------
    model : estimator
        Any fitted estimator, pipeline or search.
    X : table of shape (n_samples, n_features)
        Rows that the model was neither trained nor chosen on.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their target.
    scoring : str or callable, default=None
        As in scikit-learn, so greater is better. None is the model's `score`. The
        common names are computed in one pass, and any other scorer is called about 25
        times a shuffle.
    groups : array-like of shape (n_samples,), default=None
        Marks rows that are not independent, such as visits of one patient.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row matters. A weight does not count as more evidence.
    n_repeats : int, default=5
        How often each column is shuffled. More narrow the intervals a little.
    confidence : float, default=0.95
        The level of each interval, between 0 and 1.
    n_jobs : int, default=None
        The number of threads, which share the columns. None is a tree model's own
        `n_jobs`, and one for other models.
    random_state : int or RandomState, default=0
        Decides the shuffles.

    Returns
    -------
    Importances
        An `Interval` for each column. It prints as a table.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from skensemble.inspection import feature_importance
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = LinearRegression().fit(X[::2], y[::2])
    >>> importances = feature_importance(model, X[1::2], y[1::2])
    >>> importances["bmi"].low > 0, 0 in importances["age"]
    (True, True)
    """
    CONFIDENCE.check("confidence", confidence)
    integer(1, 1000).check("n_repeats", n_repeats)
    SHARED_RULES["n_jobs"].check("n_jobs", n_jobs)
    SHARED_RULES["random_state"].check("random_state", random_state)
    sample = _check_sample(X, y, sample_weight, groups)
    model = Model(model, several_targets=sample.y.ndim > 1)
    scoring, units = _choose_scoring(model, scoring), Units(sample)
    if units.count < _LEAST_UNITS:
        raise ValueError(
            f"Shuffling needs at least {_LEAST_UNITS} test rows with weight, in "
            "different groups if there are groups."
        )
    seeds = member_seeds(random_state, n_repeats)
    donors = np.array([draw_donors(seed, len(sample.y)) for seed in seeds])
    formula = find_formula(scoring, model, sample) if sample.y.ndim == 1 else None
    if formula and takes_trees(model, len(sample.y)):
        score, found = _of_trees(model, sample, formula, donors, n_jobs)
    else:
        shuffler = TableShuffler(model, sample.X, donors, sample.y.ndim > 1)
        kind = FormulaDrops if formula else ScorerDrops
        drops = kind(formula or scoring, shuffler, sample)
        score, found = _each_column(drops, n_jobs or 1)
    intervals = tuple(
        describe_estimate(each, confidence, scoring, "drop", [model], units)
        for each in found
    )
    names = name_features(sample.X, model.outer)
    return Importances(names, intervals, name_scoring(scoring), score)


def _check_sample(X: Any, y: Any, sample_weight: Any, groups: Any) -> Sample:
    if not count_columns(X := as_table(X)):
        raise ValueError(
            "X must be a table, with columns to shuffle. For a list of texts, pass the "
            "model without its vectorizer, and what the vectorizer makes of them."
        )
    if count_targets(y) == 1:
        return check_sample(X, y, sample_weight, groups)
    sample = check_sample(X, np.arange(count_rows(y)), sample_weight, groups)
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    return sample._replace(y=y[sample.y])


def _choose_scoring(model: Model, scoring: Any) -> Any:
    chosen = choose_scoring(model, scoring)
    is_usual = scoring is None and model.scoring is None and chosen == "r2"
    return "accuracy" if is_usual and is_classifier(model.final) else chosen


def _of_trees(
    model: Model, sample: Sample, formula: Formula, donors: np.ndarray, n_jobs: Any
) -> tuple[float, list[Estimate]]:
    n_threads = count_threads(model.final.n_jobs if n_jobs is None else n_jobs)
    n_threads = n_threads if len(sample.y) >= _ROWS_FOR_THREADS else 1
    with ONE_BLAS_THREAD:
        with Workers(n_threads) as workers:
            shuffler = TreeShuffler(model, sample.X, donors, workers)
        n_threads = min(n_threads, MAX_CELLS // shuffler.table.size + 1)
        return _each_column(FormulaDrops(formula, shuffler, sample), n_threads)


def _each_column(drops: Drops, n_jobs: int) -> tuple[float, list[Estimate]]:
    columns = range(count_columns(drops.sample.X))
    if n_jobs == 1:  # outside a pool, the model keeps its own threads
        return drops.score, list(map(drops.of_column, columns))
    with Workers(n_jobs) as workers:
        return drops.score, workers.map(drops.of_column, columns)

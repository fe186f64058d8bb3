"""Cross-validate several models on several data sets."""

import itertools
import math
import time
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring as find_scorer
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GroupKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from .._inputs.estimators import ESTIMATOR, seeded_clone
from .._inputs.parameters import FLAG, SHARED_RULES, Rule
from .._inputs.routing import fit_estimator, training_keywords
from .._inputs.seeds import member_seeds
from ._model import Sample, check_sample
from ._scorers import check_scoring

_NAMED = Rule(
    "a dict with at least one entry",
    lambda value: isinstance(value, Mapping) and bool(value),
)

Split = tuple[np.ndarray, np.ndarray]


def evaluate(
    models: Mapping[Any, Any],
    datasets: Mapping[Any, Any],
    *,
    scoring: Any = None,
    cv: Any = 5,
    n_seeds: int = 1,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = True,
) -> Any:
    """Cross-validate each model on each data set, for :func:`rank_models`.

    All models and seeds get the same splits. A fit that fails does not stop the
    others: its row has the score NaN and the error's text. It needs pandas.

    Parameters
    ----------
    models : dict of estimators
        By name. They are cloned.
    datasets : dict of tuples
        By name, `(X, y)`, or `(X, y, groups)` to keep each group within one fold.
    scoring : str or callable, default=None
        As in scikit-learn, so greater is better. None is each model's `score`.
    cv : int or splitter, default=5
        As in `cross_validate`. A number of folds does not shuffle the rows, and is
        stratified for classifiers.
    n_seeds : int, default=1
        How often to fit on each split. A seed replaces every `random_state` in a
        model.
    n_jobs : int, default=None
        The number of fits to run at once, as in scikit-learn. Inside
        ``joblib.parallel_config(backend="dask")`` they run on the cluster.
    random_state : int or RandomState, default=0
        Decides the seeds.
    verbose : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row for each fit, with the columns "model", "dataset", "seed", "fold",
        "score", "fit_time" in seconds, "test_ratio" (test rows by training rows),
        "failed" and "error".

    Examples
    --------
    >>> from sklearn.datasets import load_iris, load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skensemble.metrics import evaluate
    >>> models = {"bayes": GaussianNB(), "tree": DecisionTreeClassifier()}
    >>> iris, wine = load_iris(return_X_y=True), load_wine(return_X_y=True)
    >>> evaluate(models, {"iris": iris, "wine": wine}, verbose=False).shape
    (20, 9)
    """
    import pandas as pd
    from tqdm import tqdm

    _check(models, datasets, scoring, n_seeds=n_seeds, n_jobs=n_jobs)
    FLAG.check("verbose", verbose)
    SHARED_RULES["random_state"].check("random_state", random_state)
    seeds = member_seeds(random_state, n_seeds).tolist()
    classify = any(map(is_classifier, models.values()))
    cv = list(cv) if isinstance(cv, Iterator) else cv
    rows, tasks = [], []
    for dataset, data in datasets.items():
        sample, splits = _split(dataset, data, cv, classify)
        for model, seed, fold in itertools.product(models, seeds, range(len(splits))):
            rows.append(
                {"model": model, "dataset": dataset, "seed": seed, "fold": fold}
            )
            # Apart, not as a Sample, for joblib to share the arrays between tasks.
            arguments = models[model], seed, scoring, splits[fold], *sample
            tasks.append(delayed(_run)(*arguments))
    results = Parallel(n_jobs, return_as="generator")(tasks)
    progress = tqdm(results, "evaluate", len(tasks), unit="fit", disable=not verbose)
    frame = pd.DataFrame(row | found for row, found in zip(rows, progress, strict=True))
    if len(errors := frame["error"][frame["failed"]]):
        warnings.warn(
            f"{len(errors)} of {len(frame)} fits failed; see the column 'error'. The "
            f"first: {errors.iloc[0]}",
            FitFailedWarning,
            stacklevel=2,
        )
    return frame


def _check(models: Any, datasets: Any, scoring: Any, **shared: Any) -> None:
    """Refuse at once what would make every fit fail, or the scores incomparable."""
    _NAMED.check("models", models)
    _NAMED.check("datasets", datasets)
    for name, model in models.items():
        ESTIMATOR.check(f"models[{name!r}]", model)
    for name, value in shared.items():
        SHARED_RULES[name].check(name, value)
    get_scorer(check_scoring(scoring))
    kinds = {get_tags(model).estimator_type for model in models.values()}
    if scoring is None and {"classifier", "regressor"} <= kinds:
        raise ValueError(
            "By default classifiers are scored by accuracy and regressors by r2. Pass "
            "scoring, to compare them by one measure."
        )


def _split(
    name: Hashable, data: Any, cv: Any, classify: bool
) -> tuple[Sample, list[Split]]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(f"datasets[{name!r}] must be (X, y) or (X, y, groups).")
    try:
        sample = check_sample(data[0], data[1], None, *data[2:])
        splitter = check_cv(cv, sample.y, classifier=classify)
        if sample.groups is not None and not (
            hasattr(cv, "split") or isinstance(cv, list)
        ):
            is_stratified = isinstance(splitter, StratifiedKFold)
            kind = StratifiedGroupKFold if is_stratified else GroupKFold
            splitter = kind(splitter.get_n_splits())
        rows = np.arange(len(sample.y))
        splits = splitter.split(sample.X, sample.y, sample.groups)
        return sample, [(rows[train], rows[test]) for train, test in splits]
    except (IndexError, ValueError) as error:
        raise ValueError(f"In datasets[{name!r}]: {error}") from error


def _run(
    model: Any, seed: int, scoring: Any, split: Split, *data: Any
) -> dict[str, Any]:
    """Fit and score one model on one split."""
    train, test = map(Sample(*data).take, split)
    score, seconds, error, start = math.nan, math.nan, "", time.perf_counter()
    try:
        model = seeded_clone(model, seed)
        keywords = training_keywords(model, None, train.groups)
        fit_estimator(model, train.X, train.y, keywords)
        seconds = time.perf_counter() - start
        score = float(find_scorer(model, scoring)(model, test.X, test.y))
        error = "" if math.isfinite(score) else f"The score is {score}."
    except Exception as failure:
        error = f"{type(failure).__name__}: {failure}"
    return {
        "score": math.nan if error else score,
        "fit_time": seconds,
        "test_ratio": len(test.y) / len(train.y),
        "failed": bool(error),
        "error": error or None,
    }

"""From a logistic model's parameters and data to a problem and members for SGD."""

import math
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from .._core.workers import Workers
from .._inputs.parameters import FLAG, NONE, POSITIVE, integer, one_of, real
from .._inputs.rows import DistinctRows
from .._inputs.targets import check_target, class_codes, encode_classes
from .._inputs.weights import apply_class_weight, cap_heavy_rows, check_weights
from . import coefficients
from .cpu import CpuTrainer
from .kernels.rules import SCHEDULES
from .problem import Job, Problem, Trained, automatic_rate, make_problem, new_members
from .scaling import Moments, choose_scaling, measure

REGRESSOR = "GradientBoostingSquared"
RULES = {
    "alpha": real(0, 1e12, "[]") | one_of("auto"),
    "l1_ratio": real(0, 1, "[]"),
    "learning_rate": POSITIVE | one_of("auto"),
    "schedule": one_of(*SCHEDULES),
    "batch_size": integer(1),
    "max_iter": integer(1),
    "tol": NONE | real(0),
    "fit_intercept": FLAG,
    "standardize": FLAG,
    "device": one_of("cpu", "cuda"),
}
MAX_COEFFICIENTS = 2**30
MAX_VALUE = 1e140  # sums of squares stay within float64
MAX_UNSCALED_LENGTH = 1e15  # and dot products within float32
MIN_WEIGHT = 2.0**-64  # the largest is 1 or more
MAX_DOMINANCE, MANY_ROWS = 100, 100
"""Among many rows, one that outweighed the rest by more would take every draw."""
STREAM_HISTORY = 100
"""The epochs of `loss_curves_` that `partial_fit` keeps."""
DIVERGED = 30
"""A member has diverged if it ends with this many times the loss of a blind guess."""


class Examples(NamedTuple):
    """Checked training data."""

    X: Any
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray | None
    raw_weight: Any = None
    """The caller's weights, whose scale matters between calls of `partial_fit`."""


class Seen(NamedTuple):
    """What a model has trained on. With the coefficients, it is enough to go on."""

    moments: tuple[np.ndarray, ...] = ()
    total_weight: float = 0.0
    n_rows: int = 0
    n_draws: int = 0
    steps: Any = 0.0
    n_epochs: int = 0
    shortfall: float = 1.0
    """The share of its one draw that the last part deserved, if it was that light."""


def _cuda() -> Any:
    """Import the CUDA back end, which nothing else may pay for."""
    return import_module("skensemble._linear.cuda")


def check_size(n_members: int, X: Any, n_classes: int, device: str) -> None:
    """Refuse a model that the device cannot train, before anything is allocated."""
    if device == "cuda":
        if sparse.issparse(X):
            raise TypeError(
                'device="cuda" takes dense tables only, and X is sparse. Use '
                'device="cpu", or X.toarray() if that fits in memory.'
            )
        _cuda().check_device()
    n_columns = X.shape[1]
    size = int(n_members) * (n_columns + 1) * (1 if n_classes == 2 else n_classes)
    if size > MAX_COEFFICIENTS:
        raise ValueError(
            f"{n_members:,} members with {n_columns:,} columns and {n_classes} classes "
            f"need {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            "Lower n_seeds or drop columns."
        )


def refuse_values(model: Any, X: Any) -> NoReturn:
    """Raise an error that names the first column with the worst kind of value."""
    if sparse.issparse(X):
        sizes = np.zeros(X.shape[1])
        with np.errstate(invalid="ignore"):
            np.maximum.at(sizes, X.indices, abs(X.data))
    else:
        sizes = np.abs(np.array([X.max(axis=0), X.min(axis=0)], float)).max(axis=0)
    column = int(np.argmax(sizes))
    name = getattr(model, "feature_names_in_", range(len(sizes)))[column]
    if np.isfinite(sizes[column]):
        raise ValueError(
            f"Input X contains a value too large to work with ({sizes[column]:.3g}) "
            f"in column {name!r}. Rescale that column."
        )
    raise ValueError(
        f"Input X contains {'NaN' if np.isnan(sizes[column]) else 'infinity'} in "
        f"column {name!r}. A linear model needs finite numbers: fill the gaps first, "
        "for example with SimpleImputer, or use a tree model."
    )


def check_values(model: Any, X: Any, weight: np.ndarray | None) -> None:
    """Refuse NaN and infinity in any row that has weight."""
    values = X.data if sparse.issparse(X) else X
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        if weight is None:
            refuse_values(model, X)
        check_values(model, X[weight > 0], None)


def encode_chunk(
    model: Any, y: Any, n_rows: int, weight: np.ndarray | None, classes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Check a call of `partial_fit`. Return all classes, and the rows' codes."""
    if model.class_weight == "balanced":
        raise ValueError(
            'partial_fit cannot use class_weight="balanced", as it sees only a part of '
            "y. Pass a dict, for example from sklearn.utils.compute_class_weight."
        )
    known = getattr(model, "classes_", None)
    if known is not None and model.n_seeds != len(model.seeds_):
        raise ValueError("n_seeds has changed since training began. Call fit instead.")
    if classes is not None:
        classes = encode_classes(classes, len(classes), None, REGRESSOR)[0]
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(
                f"classes={classes.tolist()} is not the same as on the last call to "
                f"partial_fit, which was {known.tolist()}."
            )
    elif (classes := known) is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    y = check_target(y, n_rows)
    codes = class_codes(y, classes)
    if (unknown := (codes < 0) & (True if weight is None else weight > 0)).any():
        raise ValueError(
            f"y has the label {y[unknown].tolist()[0]!r}, which is not in "
            f"classes={classes.tolist()}."
        )
    return classes, np.maximum(codes, 0)


def _total_weight(model: Any, examples: Examples, weight: np.ndarray | None) -> float:
    """Return the sum of the combined `weight`, on the scale that the caller used."""
    # The lightest row was not capped.
    row = 0 if weight is None else int(np.where(weight > 0, weight, np.inf).argmin())
    raw = np.asarray(
        1.0 if examples.raw_weight is None else examples.raw_weight
    ).ravel()
    unit = float(raw[row % len(raw)])
    if model.class_weight not in (None, "balanced"):
        unit *= model.class_weight.get(
            examples.classes.tolist()[examples.codes[row]], 1
        )
    return unit * (
        len(examples.codes) if weight is None else weight.sum() / weight[row]
    )


def set_up(
    model: Any, examples: Examples, hashes: np.ndarray, before: Seen | None = None
) -> tuple[Problem, Seen]:
    """Choose the rows to draw and the columns' units."""
    X, classes, codes = examples[:3]
    before = before or Seen()
    weight = examples.weight
    if weight is not None and np.count_nonzero(weight) >= MANY_ROWS:
        weight = check_weights(cap_heavy_rows(weight, MAX_DOMINANCE), len(weight))
    weight = apply_class_weight(model.class_weight, classes, codes, weight)
    if weight is not None:  # a row too light ever to be drawn could still overflow
        weight = np.where(weight < MIN_WEIGHT, 0, weight)
    moments = measure(X, weight)
    if not (np.maximum(abs(moments.mean), moments.variance**0.5) < MAX_VALUE).all():
        refuse_values(model, X if weight is None else X[weight > 0])
    distinct = DistinctRows(X, codes, weight, hashes=hashes)
    added, n_rows = float(_total_weight(model, examples, weight)), len(distinct.order)
    total, deserved = before.total_weight + added, float(distinct.n_draws)
    if before.moments:
        moments = Moments(*before.moments).blend(moments, added / total)
        deserved *= added / total * (before.n_rows + n_rows) / n_rows
    n_draws = max(round(deserved), 1)
    scaling = choose_scaling(moments, model.standardize, model.fit_intercept)
    if scaling.squared_length > MAX_UNSCALED_LENGTH**2:
        refuse_values(model, X)
    seen = Seen(
        tuple(moments),
        total,
        before.n_rows + n_rows,
        before.n_draws + n_draws,
        shortfall=min(max(deserved, 1e-300), 1.0),
    )
    return make_problem(distinct, codes, len(classes), n_draws, scaling), seen


def start_members(
    model: Any,
    X: Any,
    problem: Problem,
    seeds: np.ndarray,
    seen: Seen,
    before: Seen | None = None,
) -> np.ndarray:
    """Return the members of `fit`, or those of a `partial_fit` after `before`."""
    alpha = 1 / seen.n_draws if model.alpha == "auto" else float(model.alpha)
    if (rate := model.learning_rate) == "auto":
        rate = 1 / (1 / automatic_rate(X, problem, model.batch_size) + 2 * alpha)
    streams = before is not None and model.schedule == "anneal"
    members = new_members(
        seeds,
        rate=float(rate) * seen.shortfall,
        schedule="invscaling" if streams else model.schedule,
        alpha=alpha,
        l1_ratio=float(model.l1_ratio),
        n_epochs=model.max_iter if before is None else 1,
        tol=model.tol,
    )
    if before is not None:
        members["steps"], members["epoch"] = before.steps, before.n_epochs
        members["horizon"] += before.n_epochs
    return members


def new_job(
    model: Any, problem: Problem, members: np.ndarray, start: np.ndarray | None = None
) -> Job:
    """Add the settings that all members of a job have in common."""
    batch_size = min(int(model.batch_size), problem.order.n_draws)
    return Job(problem, members, batch_size, bool(model.fit_intercept), start)


def start_training(
    device: str, X: Any, jobs: list[Job], workers: Workers
) -> Iterator[Any]:
    """Yield trainings whose `results()`, put together, are those of the jobs.

    A GPU takes all jobs at once. The CPU takes one at a time, as each has its own
    scaled copy of X.
    """
    if device == "cuda":
        yield _cuda().CudaTrainer(X, jobs)
    else:
        yield from (CpuTrainer(X, job, workers) for job in jobs)


def fitted_state(
    model: Any,
    classes: np.ndarray,
    job: Job,
    seen: Seen,
    trained: Trained,
    goes_on: bool = False,
) -> dict[str, Any]:
    """Return the attributes of a `SeedEnsembleLogisticRegression` after its job.

    If the job `goes_on` from the model's present state, its history is extended.
    """
    members, n_epochs = job.members, trained.members["epoch"] - job.members["epoch"]
    last_losses = trained.losses[np.arange(len(members)), n_epochs - 1]
    with np.errstate(invalid="ignore", over="ignore"):  # refused below
        packed = coefficients.pack(trained.weights, job.problem.scaling)
    coef = coefficients.unpack(packed, len(trained.weights) - 1, len(members))
    mean = np.einsum("jkm->jk", coef) / len(members)  # `mean` is slow on a short axis
    _check_convergence(model, last_losses.max(), mean, len(classes))
    losses = trained.losses[:, : n_epochs.max()].copy()
    if goes_on:
        losses = np.hstack([model.loss_curves_[:, 1 - STREAM_HISTORY :], losses])
        n_epochs = model.n_iter_ + n_epochs
    last_epoch = int(trained.members["epoch"].max())
    steps = trained.members["steps"].copy()
    return {
        "_coef": packed,
        "_seen": tuple(seen._replace(steps=steps, n_epochs=last_epoch)),
        "classes_": classes,
        "coef_": mean[:-1].T.copy(),
        "intercept_": mean[-1].copy(),
        "seeds_": members["seed"].copy(),
        "n_iter_": n_epochs,
        "loss_curves_": losses,
        "alpha_": float(members["l1"][0] + members["l2"][0]),
        "learning_rate_": float(members["rate"][0]) / seen.shortfall,
    }


def _check_convergence(
    model: Any, worst: float, weights: np.ndarray, n_classes: int
) -> None:
    """Raise a ValueError if the learning rate made any member diverge."""
    guess = math.log(n_classes)
    if not np.isfinite([worst, weights.min(), weights.max()]).all():
        sign = "the weights overflowed"
    elif model.learning_rate == "auto":
        return
    elif (
        model.alpha != "auto"
        and model.learning_rate * model.alpha * (1 - model.l1_ratio) > 2
    ):
        sign = f"with alpha={model.alpha!r}, every step overshoots zero"
    elif worst > DIVERGED * guess:
        sign = f"the log loss reached {worst:.3g}, where a blind guess has {guess:.3g}"
    else:
        return
    raise ValueError(
        f"Training diverged with learning_rate={model.learning_rate!r}: {sign}. Lower "
        'learning_rate, or use learning_rate="auto" with standardize=True.'
    )

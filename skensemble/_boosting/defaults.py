"""What "auto" means in gradient boosting: smooth rules in the table's size.

A larger table can bear larger trees and steps, and needs less noise against
overfitting. The constants were chosen together on public tables.
"""

import math
from typing import Any

import numpy as np

from .._inputs.rows import DistinctRows
from .._simd.vector import LANES
from .._tree.kernels.binning import Bins
from .._tree.links import SIGMOID
from .._tree.training import TrainingSet
from .booster import NEVER
from .kernels.state import Recipe
from .linear_start import Reach
from .losses import Loss
from .seeds import BoostedSeeds

_REFERENCE_ROWS = 5000
_MAX_ROUNDS = 10_000
USUAL_ROUNDS = 100
"""For a booster that neither stops early nor has a number of rounds."""
RATE_GROWTH = 0.003
_FEW_GROUPS = 10
_FEW_ROWS = 2500
"""On fewer, seeds differ more, cost less, and have few rows to tell when to stop."""
_FOCUS = 4.0
# The larger one leaves room to repeat a fit with `refit_params_` on more rows.
_CHEAP, _POSSIBLE = Reach(2**21, 2**10), Reach(2**24, 2**11)


def choose_seeds(model: Any, n_rows: int) -> int:
    """Return the number of seeds."""
    if model.n_seeds != "auto":
        return int(model.n_seeds)
    return 8 if model.n_estimators is None and n_rows < _FEW_ROWS else 4


def choose_start(
    model: Any, engine: BoostedSeeds, bins: Bins, signs: np.ndarray, groups: Any
) -> bool:
    """Have the engine start from a linear model if it should. Tell whether it does."""
    if model.init == "linear":
        if not engine.loss.slope:
            raise ValueError(
                f'init="linear" needs a smooth loss of ours, not loss={model.loss!r}.'
            )
        if not engine.start_linear(bins, signs == 0, groups, _POSSIBLE):
            raise ValueError(
                f'X is too large for init="linear", which takes {_POSSIBLE.cells:,} '
                f"rows times terms, with at most {_POSSIBLE.side:,} of one or the "
                "other, as many features times bins times classes or targets, and no "
                "wide table of mostly zeros. A number has two terms."
            )
        return True
    # The opening trees would not keep to limits that the user has set.
    is_unlimited = (
        model.n_estimators is model.max_depth is None
        and model.max_leaf_nodes in ("auto", None)
        and model.min_samples_leaf <= 2
        and not signs.any()
    )
    is_wanted = model.init == "auto" and is_unlimited and model._stops_early
    return bool(
        is_wanted
        and engine.loss.slope
        and engine.start_linear(bins, signs == 0, groups, _CHEAP)
        and engine.confirm_start(_CHEAP)
    )


def choose_bins(training: TrainingSet) -> int:
    """Return the most bins. On a wide table, bins must not outnumber a node's rows."""
    if training.X.shape[1] <= _FEW_GROUPS * LANES:
        return 255
    n_rows = len(DistinctRows(training.X, training.target, training.weight).starts)
    return min(max(n_rows // 64, 63), 255)


def _usual_noise(size: float, loss: Loss, trees_a_round: int) -> float:
    noise = min((size * (5 if loss.link is SIGMOID else 1)) ** -0.5, 1)
    return noise * (1.5 if trees_a_round > 1 else 1)


def _coarseness(weight: np.ndarray) -> float:
    """Return how much larger progress must be. On few rows, fine progress is luck."""
    n_rows = max(float(weight.sum()), len(weight))
    return min(max(_REFERENCE_ROWS / n_rows, 1), 100)


def choose_recipe(
    model: Any, weight: np.ndarray, loss: Loss, constrained: bool
) -> Recipe:
    """Return a model's settings, with each "auto" replaced. `weight` is in rows."""

    def given(name: str, automatic: Any) -> Any:
        value = getattr(model, name)
        if model._is_warm and name.startswith("learning_rate"):
            automatic = model.refit_params_[name]
        return automatic if isinstance(value, str) and value == "auto" else value

    n_rows = len(weight)
    size, n_features = n_rows / _REFERENCE_ROWS, model.n_features_in_
    stops_early, n_classes = model._stops_early, model._n_outputs
    is_open_ended = stops_early and model.n_estimators is None
    rate = min(max(0.045 * size**0.3 * max(n_classes / 4, 1) ** 0.4, 0.04), 0.2)
    rate = float(given("learning_rate", rate if is_open_ended else 0.1))
    leaves = min(max(round(22 * size**0.42), 6), 255)
    features = given(
        "max_features", round(max(0.3 * n_features, math.sqrt(n_features)))
    )
    takes_all = features is None or features == (
        n_features if isinstance(features, int) else 1.0
    )
    is_random = model.subsample < 1 or model.max_features == "auto" or not takes_all
    noise = _usual_noise(size, loss, model._trees_a_round)
    noise = float(given("split_noise", noise * is_random))
    leaves = given("max_leaf_nodes", None if model.max_depth else leaves) or 2**31
    full_tree = 2 ** min(int(model.max_depth or 31), 31)
    n_candidates, n_groups = model._count_candidates(features, math.ceil), 2**31
    if model.max_features == "auto":  # on a wide table, each tree draws its share
        n_groups = max(-(-n_candidates // LANES), _FEW_GROUPS)
    patience = round((3 if n_rows < _FEW_ROWS else 2) / rate)
    patience = given("n_iter_no_change", min(max(patience, 10), _MAX_ROUNDS))
    # Only a table with much to learn gets far, and it can bear the larger steps.
    growth = RATE_GROWTH * (is_open_ended and model.learning_rate == "auto")
    return Recipe(
        max_rounds=int(
            model.n_estimators or (_MAX_ROUNDS if stops_early else USUAL_ROUNDS)
        ),
        patience=int(patience) if stops_early else NEVER,
        patience_growth=0.1 * (model.n_iter_no_change == "auto"),
        by_score=False,
        asks=False,
        learning_rate=rate,
        rate_growth=float(given("learning_rate_growth", growth)),
        max_depth=int(model.max_depth or 2**31),
        max_leaves=min(int(leaves), full_tree),
        best_first=int(leaves) < full_tree,
        min_rows=int(model.min_samples_leaf),
        l2=float(model.l2_regularization),
        subsample=float(model.subsample),
        n_candidates=n_candidates,
        focus=min(5 * size, _FOCUS) * (model.max_features == "auto"),
        n_groups=n_groups,
        n_trees=model._trees_a_round,
        constrained=constrained,
        noise=noise,
        n_cuts=max(round(32 * size**0.5), 32) if noise else 256,
        min_hessian=float(min(loss.least_leaf(is_random), n_rows / 16)),
        max_dispersion=loss.max_dispersion,
        floor=loss.floor * _coarseness(weight),
        is_newton=loss.is_newton,
        is_random=bool(is_random),
    )

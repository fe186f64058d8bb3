"""What "auto" means in gradient boosting: smooth rules in the table's size.

A larger table can bear larger trees and steps, and needs less noise against
overfitting. The constants were chosen together on public tables.
"""

import math
from typing import Any, NamedTuple

_REFERENCE_ROWS = 5000
_MAX_ROUNDS = 10_000


class AutoSettings(NamedTuple):
    """The settings that may follow the table."""

    learning_rate: float
    rate_growth: float
    """The share of its first value that the rate gains each round."""
    max_leaf_nodes: int | None
    max_features: Any
    split_noise: float
    n_cuts: int
    """About how many of a column's cuts a node tries."""
    patience: int | None
    max_rounds: int


def choose_settings(model: Any, n_rows: int, n_classes: int) -> AutoSettings:
    """Return a model's settings, with each "auto" replaced."""

    def given(name: str, automatic: Any) -> Any:
        value = getattr(model, name)
        return automatic if isinstance(value, str) and value == "auto" else value

    size, n_features = n_rows / _REFERENCE_ROWS, model.n_features_in_
    stops_early = model.n_estimators is None
    rate = min(max(0.045 * size**0.3 * max(n_classes / 4, 1) ** 0.4, 0.04), 0.2)
    rate = float(given("learning_rate", rate if stops_early else 0.1))
    leaves = min(max(round(22 * size**0.42), 6), 255)
    features = given(
        "max_features", round(max(0.3 * n_features, math.sqrt(n_features)))
    )
    takes_all = features is None or features == (
        n_features if isinstance(features, int) else 1.0
    )
    is_random = model.subsample < 1 or model.max_features == "auto" or not takes_all
    noise = min(size**-0.5, 1) * (1.5 if n_classes > 2 else 1)
    noise = float(given("split_noise", noise * is_random))
    return AutoSettings(
        learning_rate=rate,
        # Only a table with much to learn gets far, and it can bear the larger steps.
        rate_growth=0.003 * (stops_early and model.learning_rate == "auto"),
        max_leaf_nodes=given("max_leaf_nodes", None if model.max_depth else leaves),
        max_features=features,
        split_noise=noise,
        n_cuts=max(round(32 * size**0.5), 32) if noise else 256,
        patience=min(max(round(2 / rate), 10), _MAX_ROUNDS) if stops_early else None,
        max_rounds=int(model.n_estimators or _MAX_ROUNDS),
    )

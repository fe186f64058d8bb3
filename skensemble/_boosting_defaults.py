"""What "auto" means in gradient boosting."""

from typing import Any, NamedTuple


class Settings(NamedTuple):
    """The settings that may follow the table."""

    learning_rate: float
    max_leaf_nodes: int | None
    max_features: Any
    split_noise: float
    patience: int
    max_rounds: int


def choose_settings(model: Any, n_rows: int, n_classes: int) -> Settings:
    """Return the model's settings, with each "auto" replaced."""

    def given(name: str, automatic: Any) -> Any:
        value = getattr(model, name)
        return automatic if isinstance(value, str) and value == "auto" else value

    rate = given("learning_rate", 0.07)
    leaves = given("max_leaf_nodes", None if model.max_depth else 24)
    features = given("max_features", 0.4)
    is_random = model.subsample < 1 or features not in (None, 1.0)
    noise = given("split_noise", 0.0 * is_random)
    return Settings(rate, leaves, features, noise, max(round(2 / rate), 10), 10_000)

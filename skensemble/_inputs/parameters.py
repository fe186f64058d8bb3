"""Rules for parameter values. Rules combine with `|`."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_SEEDS = 100_000


@dataclass(frozen=True)
class Rule:
    """The values that a parameter may take, and how to say so."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        """Raise a ValueError that names the parameter, unless the value is allowed."""
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}.")


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: int = 2**31 - 1) -> Rule:
    """Allow whole numbers from `low` to `high`."""
    return Rule(
        f"an integer from {low:,} to {high:,}",
        lambda value: _is_number(value, numbers.Integral) and low <= value <= high,
    )


def real(low: float, high: float = math.inf, ends: str = "[)") -> Rule:
    """Allow numbers in an interval. `ends` says which ends belong to it."""
    return Rule(
        f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}",
        lambda value: (
            _is_number(value, numbers.Real)
            and (low <= value if ends[0] == "[" else low < value)
            and (value <= high if ends[1] == "]" else value < high)
        ),
    )


def one_of(*options: str) -> Rule:
    """Allow the given strings."""
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: isinstance(value, str) and value in options,
    )


def instance_of(kinds: Any, description: str) -> Rule:
    """Allow instances of a type or a union of types."""
    return Rule(description, lambda value: isinstance(value, kinds))


NONE = Rule("None", lambda value: value is None)
FLAG = instance_of(bool | np.bool_, "True or False")
CALLABLE = Rule("a callable", callable)
POSITIVE = real(0, ends="()")
FRACTION = real(0, 1, "(]")

SHARED_RULES = {
    "n_seeds": integer(1, MAX_SEEDS),
    "n_jobs": NONE | integer(1, 4096) | integer(-4096, -1),
    "random_state": NONE
    | integer(0, 2**32 - 1)
    | instance_of(np.random.RandomState, "a RandomState"),
    "verbose": integer(-1) | FLAG,  # -1 is how LightGBM's users ask for silence
    "class_weight": NONE | one_of("balanced") | instance_of(Mapping, "a dict"),
}
"""Rules for the parameters that mean the same in every estimator."""

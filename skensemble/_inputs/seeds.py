"""Members' seeds."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

_SEED_RANGE = 2**31  # every library takes a seed below this


def member_seeds(random_state: Any, n_members: int) -> np.ndarray:
    """Return distinct seeds. Seed k depends on `random_state` and k alone."""
    start, step = check_random_state(random_state).randint(
        _SEED_RANGE, size=2, dtype=np.int64
    )
    # An odd step visits every value before it repeats one.
    return (start + (step | 1) * np.arange(n_members)) % _SEED_RANGE

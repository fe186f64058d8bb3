"""What keeps a linear prediction on the side of zero that the target is on."""

import numpy as np

UNBOUNDED = (-np.inf, np.inf)
_MARGIN = 1e-3


def sign_bounds(y: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest sensible prediction for a target.

    Only its sign is kept, so a trend may still run past the values that were seen.
    A target that is never zero gets a bound short of zero, for losses that take logs.
    """
    low, high = float(y.min()), float(y.max())
    margin = _MARGIN * (high - low)
    return (
        min(low, margin) if low >= 0 else -np.inf,
        max(high, -margin) if high <= 0 else np.inf,
    )

"""Labels of clustered rows."""

from typing import Any

import numpy as np

from .targets import check_target


def encode_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Number each row's group 0, 1, ... in the labels' sorted order."""
    return np.unique(check_target(groups, n_rows, "groups"), return_inverse=True)[1]

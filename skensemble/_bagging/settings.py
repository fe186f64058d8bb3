"""The parameters that shape a tree, from the user's units to the kernels'."""

import math
from typing import NamedTuple

import numpy as np

from .._tree.training import TrainingSet
from .kernels.general.state import ENTROPY, MEDIANS, POISSON, SQUARES, Rules
from .kernels.state import Limits
from .kernels.targets import MIXES

FOR_CLASSES = {"gini": SQUARES, "entropy": ENTROPY, "log_loss": ENTROPY}
FOR_NUMBERS = {
    "squared_error": SQUARES,
    "absolute_error": MEDIANS,
    "poisson": POISSON,
    "friedman_mse": SQUARES,
}


class TreeSettings(NamedTuple):
    """A forest's parameters. A float in `min_rows` or `min_split` is a share."""

    criterion: int
    max_depth: int
    min_rows: int | float
    min_split: int | float
    min_weight: float
    max_leaves: int
    min_decrease: float
    n_candidates: int
    signs: np.ndarray

    def rules(self, n_targets: int) -> Rules | None:
        """Return what the general grower needs, or None if the plain one will do."""
        signs = self.signs.astype(np.float64) if self.signs.any() else np.empty(0)
        # On mixes of the targets, a gain is right on average only.
        needs_true_gain = self.min_decrease > 0 and n_targets > MIXES
        is_constrained = self.max_leaves or self.min_weight or len(signs)
        if self.criterion == SQUARES and not (is_constrained or needs_true_gain):
            return None
        return Rules(self.criterion, self.max_leaves, self.min_weight, signs)

    @property
    def counts_rows(self) -> bool:
        """Whether the size of a node matters."""
        return self.min_rows != 1 or self.min_split != 2

    def limits(self, training: TrainingSet, n_rows: int, spreads: np.ndarray) -> Limits:
        """Return the limits on a table that counts as `n_rows` rows.

        `spreads` are the units in which the kernels measure each target.
        """
        min_rows, min_split = (
            math.ceil(least * n_rows) if isinstance(least, float) else least
            for least in (self.min_rows, self.min_split)
        )
        n_classes = training.n_classes if training.n_classes > 2 else 0
        # An impurity is a mean over the targets, and a kernel's gain is a sum.
        least = self.min_decrease * len(spreads)
        if self.criterion == ENTROPY:
            least *= math.log(2)  # from bits
        elif training.n_classes or training.is_multilabel:
            least /= 1 if n_classes else 2  # Gini is twice an indicator's variance
        elif largest := float(spreads.max()):
            power = 2 if self.criterion == SQUARES else 1
            least /= float(np.mean((spreads / largest) ** power)) * largest
            least /= largest ** (power - 1)
        return Limits(
            self.max_depth, min_rows, min_split, least, self.n_candidates, n_classes
        )

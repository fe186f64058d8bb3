"""The memory for growing bagged trees on several targets."""

import numpy as np

from .._inputs.rows import DistinctRows
from .._simd.arrays import aligned_zeros, round_up
from .._simd.vector import LANES
from .._tree.kernels.histogram import NARROW
from .._tree.training import TrainingSet, target_spreads, weight_in_rows
from .kernels.targets import MIXES, Targets

_MAX_VALUES = 2**31 - 2 * MIXES  # a leaf finds its own by an int32


class SharedTargets:
    """The distinct rows' targets, if there are several. All threads share them."""

    def __init__(self, training: TrainingSet, rows: DistinctRows) -> None:
        self.n = training.target.shape[1] if training.target.ndim == 2 else 0
        n_rows = len(rows.starts) if self.n else 0
        if n_rows * self.n > _MAX_VALUES:
            raise ValueError(
                f"y has {n_rows:,} rows and {self.n:,} targets. A forest takes up to "
                f"{_MAX_VALUES:,} such cells."
            )
        self.values = aligned_zeros((n_rows, round_up(self.n, MIXES)), np.float64)
        self.factors = np.zeros(self.values.shape[1])
        if self.n:
            self.values[:, : self.n] = target = training.target[rows.first]
            # Labels all count alike, as in the sum of their Gini impurities.
            spreads = np.ones(self.n)
            if not training.is_multilabel:
                spreads = target_spreads(target, weight_in_rows(rows))
            # A large constant would swamp the others in its mix.
            self.factors[: self.n] = (np.ptp(target, axis=0) > 0) / spreads

    def allocate(self) -> Targets:
        """Return one thread's state. Memory that stays unwritten costs nothing."""
        n_rows = len(self.values)
        return Targets(
            self.n,
            self.values,
            self.factors,
            signed=np.zeros_like(self.factors),
            mixed=aligned_zeros((n_rows, MIXES), np.float64),
            stats=np.zeros((min(self.n, MIXES), NARROW * n_rows), np.int32),
            by_row=aligned_zeros((n_rows, MIXES), np.int32),
            excess=aligned_zeros((self.n, LANES), np.float32),
        )

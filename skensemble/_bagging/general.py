"""The memory for growing bagged trees by any criterion, under any constraint."""

import numpy as np

from .._simd.arrays import aligned_zeros, round_up
from .._simd.vector import LANES
from .._tree.kernels.binning import N_BINS, Binned
from .._tree.kernels.nodes import Forest
from .._tree.kernels.sparse import MAX_PENDING
from .kernels.general.medians import Medians
from .kernels.general.state import (
    AT_ONCE,
    ENTROPY,
    MAX_CUTS,
    MEDIANS,
    SQUARES,
    SUMS,
    Bud,
    Cuts,
    GeneralGrower,
    Rules,
    Survey,
)
from .kernels.sparse_search import SparseGrower
from .kernels.state import Bag, Limits
from .kernels.targets import Targets
from .sparse import mark_places
from .targets import SharedTargets


class Channels:
    """What the general grower sums for each distinct row. All threads share it."""

    def __init__(
        self, target: np.ndarray, several: SharedTargets, limits: Limits, rules: Rules
    ) -> None:
        self.limits, self.rules = limits, rules
        values = several.values[:, : several.n] if several.n else target[:, None]
        if limits.n_classes:
            values = values[:, :0]
        elif rules.criterion == ENTROPY:
            values = np.hstack([values, 1 - values])
        self.values, self.factors = values.copy(), np.ones(values.shape[1])
        if several.n and rules.criterion in (SQUARES, MEDIANS):
            self.factors = several.factors[: several.n].copy()
        self.ordered = None
        if rules.criterion == MEDIANS:
            self.ordered = np.argsort(values.T, kind="stable").astype(np.uint32)

    def allocate(
        self,
        data: Binned,
        sparse: SparseGrower | None,
        targets: Targets,
        sizes: np.ndarray,
        tree: Forest,
        bag: Bag,
    ) -> GeneralGrower:
        """Return one thread's state. Memory that stays unwritten costs nothing."""
        (n_rows, n_values), n_columns = self.values.shape, len(data.n_bins)
        stride = round_up(SUMS + (self.limits.n_classes or n_values), AT_ONCE)
        n_buds = min(self.rules.max_leaves, n_rows) or MAX_PENDING
        return GeneralGrower(
            data=data,
            sparse=sparse,
            medians=None if self.ordered is None else _medians(n_values, n_rows),
            targets=targets,
            values=self.values,
            factors=self.factors,
            limits=self.limits,
            rules=self.rules,
            sizes=sizes,
            tree=tree,
            gains=np.zeros(n_columns),
            bag=bag,
            places=sparse.places if sparse else np.empty(n_rows, np.uint32),
            goes_right=np.empty(n_rows, np.uint8),
            buds=Bud.array(n_buds + 1),
            survey=Survey.new(),
            cells=aligned_zeros((n_rows, stride if n_values else SUMS), np.float64),
            channels=np.empty(n_rows, np.uint16),
            totals=np.zeros(stride),
            spreads=np.zeros(stride),
            tip=aligned_zeros(stride, np.float64),
            cuts=Cuts(
                aligned_zeros((stride, MAX_CUTS), np.float64),
                aligned_zeros(MAX_CUTS, np.int32),
                aligned_zeros(MAX_CUTS, np.int32),
            ),
            columns=np.empty(0 if sparse else n_columns, np.uint32),
            varies=np.empty(n_columns + LANES, np.uint8),
            histogram=aligned_zeros(N_BINS * stride, np.float64),
            seen=aligned_zeros(N_BINS, np.uint8),
            orders=np.empty((2, N_BINS), np.uint8),
            means=np.empty(N_BINS + LANES),
            sides=aligned_zeros(N_BINS, np.uint8),
        )

    def plant(self, g: GeneralGrower, n_rows: int) -> None:
        """Make the bag's first `n_rows` rows the root."""
        mark_places(g.places, g.bag, n_rows)
        g.columns[:] = np.arange(len(g.columns))
        g.buds[0] = 0
        g.buds[["stop", "lower", "upper", "gain"]][0] = n_rows, -np.inf, np.inf, -1
        if self.ordered is not None:
            drawn = self.ordered[g.places[self.ordered] < n_rows]
            g.medians.ordered[:, :n_rows] = drawn.reshape(-1, n_rows)


def _medians(n_targets: int, n_rows: int) -> Medians:
    return Medians(
        ordered=np.empty((n_targets, n_rows), np.uint32),
        ranks=np.empty((n_targets, n_rows), np.uint32),
        values=np.empty((n_targets, n_rows)),
        below=np.zeros((n_targets, n_rows + 1, 2)),
        errors=np.empty(n_targets),
        fenwick=np.zeros((n_rows + 1, 2)),
        results=np.zeros((3, MAX_CUTS)),
        entries=np.empty(n_rows, np.int64),
        starts=np.empty(N_BINS, np.int64),
    )

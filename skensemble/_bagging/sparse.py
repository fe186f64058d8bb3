"""The memory for growing bagged trees on a table that is mostly zeros."""

import numpy as np

from .._tree.kernels.binning import Binned
from .._tree.kernels.nodes import Forest
from .._tree.kernels.sparse import MAX_PENDING
from .._tree.kernels.tails import COLUMN_SHIFT
from .._tree.sparse import by_group, find_tails
from .kernels.sparse_search import SparseGrower, Tally, Tip
from .kernels.state import Bag, Limits
from .kernels.targets import Targets

_OUT_OF_BAG = 2**32 - 1


class SparseIndex:
    """A table's tails, to be read by column or by row. All threads share it."""

    def __init__(self, data: Binned, n_rows: int) -> None:
        self.tails = tails = find_tails(data, n_rows)
        firsts = np.arange(len(data.n_bins) + 1, dtype=np.uint32) << COLUMN_SHIFT
        self.column_starts = tails.keys.searchsorted(firsts)
        self.row_starts, self.row_keys = by_group(tails.rows, tails.keys, n_rows)

    def allocate(
        self,
        targets: Targets,
        limits: Limits,
        sizes: np.ndarray,
        tree: Forest,
        bag: Bag,
    ) -> SparseGrower:
        """Return one thread's state. Memory that stays unwritten costs nothing."""
        return SparseGrower(
            tails=self.tails,
            targets=targets,
            column_starts=self.column_starts,
            row_starts=self.row_starts,
            row_keys=self.row_keys,
            limits=limits,
            sizes=sizes,
            tree=tree,
            gains=np.zeros(len(self.column_starts) - 1),
            bag=bag,
            places=np.empty(len(self.row_starts) - 1, np.uint32),
            pending=Tally.array(MAX_PENDING),
            class_totals=np.zeros((MAX_PENDING, limits.n_classes)),
            target_totals=np.zeros((MAX_PENDING, len(targets.factors))),
            gathered=np.empty((2, len(self.row_keys) + 1), np.int64),
            counters=np.empty(256, np.int64),
            best=Tip.new(),
            class_tips=np.zeros(limits.n_classes),
            class_stamps=np.empty(limits.n_classes, np.int64),
        )


def mark_places(places: np.ndarray, bag: Bag, n_rows: int) -> None:
    """Write where each row is among the bag's first `n_rows`."""
    places[:] = _OUT_OF_BAG
    places[bag.rows[0, :n_rows]] = np.arange(n_rows)


def plant(g: SparseGrower, n_rows: int) -> None:
    """Make the bag's first `n_rows` rows the root."""
    mark_places(g.places, g.bag, n_rows)
    g.pending[0] = 0
    g.pending["stop"][0] = n_rows

"""Turning a table into bins, once for all trees.

A table is a 2-D array of numbers, a CSR matrix or a list of columns. Categories
arrive as whole-number codes, and missing values as NaN.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._core.workers import Workers
from .._inputs.rows import DistinctRows
from .._simd.arrays import aligned_zeros, blocks, float_type, read_only, round_up
from .._simd.vector import LANES
from .doubt import doubt_by_column
from .kernels import binning as kernels
from .kernels.binning import N_BINS, TILE, Binned, Bins
from .kernels.dense_bins import LEAST_DEPTH, STRIP, EdgeHeaps, bin_dense, fill_heaps
from .kernels.nodes import MAX_COLUMNS
from .sparse import bin_entries, find_sparse_edges, is_sparse
from .training import TrainingSet

LEVELS_PER_COLUMN = N_BINS - 3
"""One bin is for missing values, and two for the levels of other columns."""

_MAX_CELLS = 2**34
_BLOCK_CELLS = 2**19
_NO_WEIGHTS = np.empty(0)


def find_bins(
    X: Any,
    weight: np.ndarray | None,
    n_levels: Sequence[int | None],
    max_bins: int,
    workers: Workers,
) -> Bins:
    """Choose every column's edges. `n_levels` is None for a numeric feature."""
    if sparse.issparse(X):
        features, counts, edges = find_sparse_edges(X, weight, max_bins, workers)
        categorical = np.zeros(len(features), bool)
    else:
        found = _find_dense_edges(X, weight, n_levels, max_bins, workers)
        categorical, features, counts, edges = found
    if not len(features):  # there must be a column
        categorical, features, counts = np.zeros(1, bool), *np.zeros((2, 1), np.int64)
    if len(features) > MAX_COLUMNS:
        raise ValueError(
            f"X has {len(features):,} columns that vary, and tree models take up to "
            f"{MAX_COLUMNS:,}. Select features first."
        )
    # Columns share SIMD lanes, so those of one kind and similar length go together.
    order = np.lexsort((-(counts // 16), categorical))
    starts = np.append(0, np.cumsum(counts[order]))
    shifts = (np.cumsum(counts) - counts)[order] - starts[:-1]
    edges = edges[np.arange(len(edges)) + shifts.repeat(counts[order])]
    return Bins(
        read_only(features[order], np.int64),
        read_only(categorical[order]),
        read_only(starts, np.int64),
        read_only(edges),
    )


def _find_dense_edges(
    X: Any,
    weight: np.ndarray | None,
    n_levels: Sequence[int | None],
    max_bins: int,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each bin column's kind, feature and number of edges, and all edges."""
    n_rows, n_features = X.shape
    read = _column_reader(X, weight)

    def columns_of(features: slice) -> list[tuple[bool, int, np.ndarray]]:
        scratch = np.empty((2, n_rows + 2 * LANES))
        columns = []
        for feature in range(features.start, features.stop):
            if (count := n_levels[feature]) is not None:
                columns += [(True, feature, edges) for edges in _level_edges(count)]
            elif (edges := _edges(read(feature), max_bins, scratch)) is not None:
                columns.append((False, feature, edges))
        return columns

    parts = workers.map(columns_of, blocks(n_features, _BLOCK_CELLS // n_rows + 1))
    columns = [column for part in parts for column in part] or [(False, 0, np.empty(0))]
    categorical, features, edges = zip(*columns, strict=True)
    counts = np.array([len(own) for own in edges])
    return np.array(categorical), np.array(features), counts, np.concatenate(edges)


def _column_reader(X: Any, weight: np.ndarray | None) -> Callable[[int], Any]:
    """Make a function that returns a copy of a feature's values, and their weights."""
    kept = slice(None) if weight is None or weight.all() else weight > 0
    weight = None if weight is None else weight[kept]
    columns = X if isinstance(X, list) else X.T
    return lambda j: (columns[j][kept].astype(float_type(columns[j])), weight)


def _edges(
    column: tuple[np.ndarray, Any], max_bins: int, scratch: np.ndarray
) -> np.ndarray | None:
    """Return a numeric feature's edges, or None if it can part no rows."""
    values, weight = column
    n_values = len(values)
    if np.isnan(values.max()):  # sorting is several times faster without NaN
        present = ~np.isnan(values)
        values, weight = values[present], None if weight is None else weight[present]
    if not len(values):
        return None
    if weight is None:
        values.sort()
        weight = _NO_WEIGHTS
    else:
        order = np.argsort(values)
        values, weight = values[order], weight[order]
    edges = np.empty(max_bins - 1)
    n_edges = kernels.find_edges(values, weight, scratch, edges)
    return edges[:n_edges] if n_edges or len(values) < n_values else None


def _level_edges(n_levels: int) -> list[np.ndarray]:
    """Give each level a bin of its own, in as many columns as that takes."""
    between = np.arange(n_levels - 1) + 0.5
    if n_levels < N_BINS:
        return [between] if n_levels else []
    return [
        between[max(part.start - 1, 0) : part.stop]
        for part in blocks(n_levels, LEVELS_PER_COLUMN)
    ]


def count_bins(bins: Bins) -> np.ndarray:
    """Return each column's number of bins, the one for missing values included."""
    return np.diff(bins.edge_starts) + 2


def empty_bins(n_columns: int, n_rows: int) -> np.ndarray:
    """Return column-major bins, padded so that whole vectors can be read."""
    if n_rows < LANES:
        return np.zeros((n_columns, n_rows), np.uint8)
    # An odd number of cache lines keeps the columns in different cache sets.
    return aligned_zeros((n_columns, round_up(n_rows, TILE) | TILE), np.uint8)


def _edge_heaps(bins: Bins) -> EdgeHeaps:
    depths = np.maximum(np.frexp(np.diff(bins.edge_starts))[1], LEAST_DEPTH)
    starts = np.append(0, np.cumsum(1 << depths, dtype=np.int64))
    edges = aligned_zeros(int(starts[-1]), np.float32)
    heaps = EdgeHeaps(edges, starts, np.argsort(bins.feature))
    fill_heaps(bins, heaps)
    return heaps


class Binner:
    """Bins blocks of one table's rows."""

    def __init__(self, X: Any, bins: Bins) -> None:
        self.X, self.bins = X, bins
        self.n_rows, self.n_features = X.shape
        self.is_sparse = not isinstance(X, np.ndarray | list)
        if self.is_sparse:
            self.n_features = len(bins.feature)  # the others cost a row no time
            self.column = np.full(X.shape[1], -1, np.int32)
            self.column[bins.feature] = np.arange(len(bins.feature))
        else:
            self.heaps = _edge_heaps(bins)

    def write(self, part: slice, out: np.ndarray, start: int) -> None:
        """Write the bins of the rows `part` to `out[:, start:]`."""
        X = self.X
        if self.is_sparse:
            indptr = X.indptr[part.start : part.stop + 1].astype(np.int64)
            entries = slice(indptr[0], indptr[-1])
            data = read_only(X.data[entries], np.float64)
            columns = self.column[X.indices[entries]]
            kernels.bin_sparse(data, columns, indptr - indptr[0], self.bins, out, start)
            return
        if isinstance(X, list):
            block, transposed = np.array([column[part] for column in X]), True
        elif transposed := X.strides[0] < X.strides[1]:
            block = X[part].T
        else:
            block = X[part]
        block = read_only(block, float_type(block))
        strips = aligned_zeros(2 * LANES * STRIP, np.float32)
        bin_dense(block, transposed, self.bins, self.heaps, strips, out, start)

    def block(self, part: slice) -> np.ndarray:
        """Return the column-major bins of the rows `part`."""
        out = empty_bins(len(self.bins.feature), part.stop - part.start)
        self.write(part, out, 0)
        return out

    def write_all(self, out: np.ndarray, start: int, workers: Workers) -> None:
        """Write the bins of every row to `out[:, start:]`."""
        size = round_up(max(_BLOCK_CELLS // self.n_features, 256), TILE)
        workers.map(
            lambda part: self.write(part, out, start + part.start),
            blocks(self.n_rows, size),
        )


def bin_for_training(
    training: TrainingSet,
    distinct: DistinctRows,
    bins: Bins,
    rows: np.ndarray,
    workers: Workers,
    X_after: Any = None,
) -> Binned:
    """Bin the given training rows, in that order, and then all rows of `X_after`."""
    X, doubts = (
        training.X,
        np.pad(doubt_by_column(training, distinct, bins), (0, LANES)),
    )
    if is_sparse(X, bins, distinct.first):
        none, entries = np.empty((0, 0), np.uint8), bin_entries(X, bins, rows, X_after)
        return Binned(none, none, count_bins(bins), bins.categorical, doubts, entries)
    n_columns, n_rows = len(bins.feature), len(rows)
    if n_columns * n_rows > _MAX_CELLS:
        raise ValueError(
            f"X has {n_rows:,} rows and {n_columns:,} columns that vary. Tree models "
            f"take up to {_MAX_CELLS:,} cells, unless most are zeros."
        )
    n_after = 0 if X_after is None else X_after.shape[0]
    by_column = empty_bins(n_columns, max(X.shape[0], n_rows + n_after, TILE))
    Binner(X, bins).write_all(by_column, 0, workers)

    def reorder(columns: slice) -> None:
        by_column[columns, :n_rows] = by_column[columns].take(rows, axis=1)

    workers.map(reorder, blocks(n_columns, _BLOCK_CELLS // n_rows + 1))
    if n_after:
        Binner(X_after, bins).write_all(by_column, n_rows, workers)
    # Spare rows at the end let a whole vector be read from any column.
    by_row = aligned_zeros((n_rows + LANES, n_columns), np.uint8)
    workers.map(
        lambda part: kernels.transpose(by_column, by_row, part.start, part.stop),
        blocks(n_rows, max(_BLOCK_CELLS // n_columns, TILE)),
    )
    return Binned(by_column, by_row, count_bins(bins), bins.categorical, doubts)

"""Wide tables that are mostly zeros, held in memory in step with their other values.

Training has loops of its own for them. Whether it takes those follows from the values
alone, so a sparse matrix and its dense copy give the same model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from .._core.workers import Workers
from .._simd.arrays import blocks, float_type, read_only
from .._simd.vector import LANES
from .kernels import sparse as kernels
from .kernels.binning import Binned, Bins, SparseBins
from .kernels.sparse import MAX_PENDING, Arrangement
from .kernels.tails import COLUMN_SHIFT, UPPER, WITH_MISSING, Tails, group_by

MIN_COLUMNS = 128
_CELLS_PER_VALUE = 32
_SAMPLE = 256
_BLOCK_CELLS = 2**20
_BLOCK_COLUMNS = 2**16  # NumPy sorts 16-bit integers by radix
_BLOCK_VALUES = 2**16


def _is_mostly_zeros(X: Any, rows: np.ndarray, features: np.ndarray) -> bool:
    """Tell whether some rows and features of a table are many, and mostly zeros."""
    if len(features) < MIN_COLUMNS:
        return False
    if issparse(X):
        sample = X[rows]
        counts = np.bincount(sample.indices, sample.data != 0, X.shape[1])
    elif isinstance(X, list):
        counts = np.count_nonzero([column[rows] for column in X], axis=1)
    else:
        counts = np.count_nonzero(X[rows], axis=0)
    return counts[features].sum() * _CELLS_PER_VALUE <= len(rows) * len(features)


def is_sparse(X: Any, bins: Bins, rows: np.ndarray) -> bool:
    """Tell whether to train on entries. `rows` are distinct and in random order."""
    is_numeric = not bins.categorical.any()
    return is_numeric and _is_mostly_zeros(X, rows[:_SAMPLE], bins.feature)


def has_few_values(X: Any, n_columns: int) -> bool:
    """Tell whether a table is CSR, and its entries take less room than its bins."""
    if n_columns < MIN_COLUMNS or not issparse(X):
        return False
    return X.nnz * _CELLS_PER_VALUE <= X.shape[0] * n_columns


def compress(X: Any, n_levels: Sequence[int | None]) -> Any:
    """Return a table of numbers as CSR if that is quicker to read. No value changes."""
    (n_rows, n_features), step = X.shape, X.shape[0] // 32 + 1
    if issparse(X) or n_levels.count(None) < n_features:
        return X
    rows, features = np.arange(0, n_rows, step), np.arange(n_features)
    return as_csr(X) if _is_mostly_zeros(X, rows, features) else X


def as_csr(X: Any) -> Any:
    """Return any table of numbers as a CSR matrix."""
    if issparse(X):
        return X
    by_column = isinstance(X, list) or X.strides[0] < X.strides[1]
    lines = X.T if by_column and not isinstance(X, list) else X
    length, parts = len(lines[0]), []
    for part in blocks(len(lines), _BLOCK_CELLS // length + 1):
        block = np.asarray(lines[part])
        cells = np.flatnonzero(block != 0)
        values: np.ndarray = block.ravel()[cells].astype(float_type(block))
        starts = cells.searchsorted(np.arange(len(block) + 1) * length)
        parts.append(csr_array((values, cells % length, starts), block.shape))
    return vstack(parts).T.tocsr() if by_column else vstack(parts)


def find_sparse_edges(
    X: Any, weight: np.ndarray | None, max_bins: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features of a CSR matrix that vary, their edges' counts, and those."""
    if weight is None:
        weight = np.ones(X.shape[0])
    elif not weight.all():
        X, weight = X[weight > 0], weight[weight > 0]
    X, total = X.tocsc(), weight.sum()

    def edges_of(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts = X.indptr[part.start : part.stop + 1]
        entries, counts = slice(starts[0], starts[-1]), np.diff(starts)
        columns = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
        weights = weight[X.indices[entries]]
        # One more entry stands for all the zeros of a column.
        with_zeros = np.flatnonzero((counts > 0) & (counts < len(weight)))
        rest = total - np.bincount(columns, weights, len(counts))[with_zeros]
        varies, n_edges, edges = _edges_of_entries(
            np.append(columns, with_zeros.astype(np.uint16)),
            np.append(X.data[entries], np.zeros(len(rest))),
            np.append(weights, np.maximum(rest, 0)),
            len(counts),
            max_bins,
        )
        return part.start + np.flatnonzero(varies), n_edges[varies], edges

    by_size = X.indptr.searchsorted(np.arange(0, X.nnz, _BLOCK_VALUES))
    bounds = np.unique(np.r_[by_size, 0 : X.shape[1] : _BLOCK_COLUMNS, X.shape[1]])
    found = workers.map(edges_of, map(slice, bounds[:-1], bounds[1:]))
    features, n_edges, edges = map(np.concatenate, zip(*found, strict=True))
    return features, n_edges, edges


def _edges_of_entries(
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    n_columns: int,
    max_bins: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether each column can part rows, its edges' count, and all edges."""
    is_missing = np.isnan(values)
    order = np.flatnonzero(~is_missing)
    order = order[np.argsort(values[order])]
    order = order[np.argsort(columns[order], kind="stable")]
    counts = np.bincount(columns[order], minlength=n_columns)
    edges, n_edges = np.empty(len(order)), np.zeros(n_columns, np.int64)
    scratch, own = np.empty((2, counts.max() + 2 * LANES)), np.empty(max_bins - 1)
    starts = np.append(0, np.cumsum(counts))
    kernels.find_all_edges(
        values[order], weights[order], starts, scratch, own, edges, n_edges
    )
    has_missing = np.bincount(columns[is_missing], minlength=n_columns) > 0
    varies = (n_edges > 0) | (has_missing & (counts > 0))
    return varies, n_edges, edges[: n_edges.sum()].copy()


def bin_entries(X: Any, bins: Bins, rows: Any, X_after: Any = None) -> SparseBins:
    """Bin the given rows of X, in that order, and then all rows of `X_after`."""
    X = as_csr(X)[rows]
    X = (X if X_after is None else vstack([X, as_csr(X_after)])).tocsc()
    n_columns = len(bins.feature)
    table = SparseBins(
        np.zeros(n_columns + 1, np.int64),
        np.empty(X.nnz, np.uint32),
        np.empty(X.nnz, np.uint8),
        np.empty(n_columns, np.uint8),
        int(X.shape[0]),
    )
    types = np.float64, np.uint32, np.int64
    arrays = map(read_only, (X.data, X.indices, X.indptr), types)
    kernels.bin_columns(*arrays, bins, table)
    n_entries = table.starts[-1]
    return table._replace(rows=table.rows[:n_entries], bins=table.bins[:n_entries])


def find_tails(data: Binned, n_rows: int) -> Tails:
    """Sort the entries of a table's first `n_rows` rows into tails."""
    table, n_bins = data.entries, data.n_bins
    columns = np.repeat(np.arange(len(n_bins), dtype=np.uint32), np.diff(table.starts))
    rows, bins = table.rows, table.bins
    if n_rows < table.n_rows:
        columns, rows, bins = (a[table.rows < n_rows] for a in (columns, rows, bins))
    from_top = (UPPER + n_bins).astype(np.uint32)[columns] - bins
    keys = np.where(bins > table.zero_bins[columns], from_top, bins)
    keys |= columns << COLUMN_SHIFT
    has_missing, is_missing = np.zeros(len(n_bins), bool), bins == 0
    if is_missing.any():
        has_missing[columns[is_missing]] = True
        chosen = ~is_missing, has_missing[columns], is_missing
        flags = 0, WITH_MISSING, WITH_MISSING | UPPER
        keys = np.concatenate([keys[c] | f for c, f in zip(chosen, flags, strict=True)])
        rows = np.concatenate([rows[c] for c in chosen])
    entries = keys.astype(np.uint64) << 32 | rows
    entries.sort()
    keys, rows = (entries >> 32).astype(np.uint32), entries.astype(np.uint32)
    return Tails(keys, rows, n_bins, table.zero_bins, has_missing)


def tail_starts(tails: Tails) -> np.ndarray:
    """Return where each tail's entries start, and where the last end."""
    numbers = (tails.keys // UPPER).view(np.int32)
    return np.append(np.flatnonzero(np.diff(numbers, prepend=-1)), len(numbers))


def by_group(
    groups: np.ndarray, values: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sort values by their groups. Return where each group starts, and the values."""
    starts, out = np.zeros(n_groups + 2, np.int64), np.empty(len(values), np.uint32)
    group_by(read_only(groups, np.uint32), read_only(values, np.uint32), starts, out)
    return starts[:-1], out


def arrangement(n_rows: int) -> Arrangement:
    """Allocate room to send rows through a tree."""
    order, places, peeled = np.empty((3, n_rows + LANES), np.uint32)
    return Arrangement(order, places, peeled, np.empty((MAX_PENDING, 3), np.int64))

"""Moving a forest onto new bins, so that more trees can be grown beside it."""

import numpy as np

from .._simd.arrays import read_only
from .forest import find_splits
from .kernels.binning import N_BINS, Bins
from .kernels.nodes import RULE, Forest, decode, numeric_rule

Columns = dict[tuple[bool, int, float], np.ndarray]


def _columns(bins: Bins) -> Columns:
    """Name each column by its kind and feature, and by its first level, if any."""
    all_edges = np.split(bins.edges, bins.edge_starts[1:-1])
    kinds = zip(
        bins.categorical.tolist(), bins.feature.tolist(), all_edges, strict=True
    )
    return {(is_set, j, edges[:is_set].sum()): edges for is_set, j, edges in kinds}


def rebin(forest: Forest, old: Bins, new: Bins) -> tuple[Forest, Bins]:
    """Return the same trees on the `new` bins, to which their own edges are added."""
    used, columns = _columns(old), _columns(new)
    for key, edges in used.items():
        others = np.setdiff1d(columns.get(key, edges), edges)
        n_kept = min(len(others), N_BINS - 2 - len(edges))
        kept = np.linspace(0, len(others) - 1, n_kept).round().astype(int)
        columns[key] = np.union1d(edges, others[kept])
    keys = sorted(columns, key=lambda key: key[0])  # numbers come before categories
    places = dict(zip(keys, range(len(keys)), strict=True))
    renumbered = np.array([places[key] for key in used])
    ranks = np.concatenate(
        [columns[k].searchsorted(edges) for k, edges in used.items()]
    )

    splits, tested, set_starts = find_splits(forest)
    is_set = set_starts >= 0
    nodes, level_sets = forest.nodes.copy(), forest.level_sets.copy()
    level_sets[set_starts[is_set]] = renumbered[tested[is_set]]
    column, threshold, missing_right = decode(nodes[splits[~is_set], RULE])
    edge = old.edge_starts[column] + threshold - 1
    has_edge = (threshold > 0) & (edge < old.edge_starts[column + 1])
    threshold[~has_edge & (threshold > 0)] = N_BINS - 1
    threshold[has_edge] = ranks[edge[has_edge]] + 1
    nodes[splits[~is_set], RULE] = numeric_rule(
        renumbered[column], threshold, missing_right
    )

    categorical, features, _ = map(np.array, zip(*keys, strict=True))
    starts = np.cumsum([0, *(len(columns[key]) for key in keys)])
    edges = np.concatenate([columns[key] for key in keys])
    moved = forest._replace(nodes=read_only(nodes), level_sets=read_only(level_sets))
    return moved, Bins(*map(read_only, (features, categorical, starts, edges)))

"""Joining, checking and searching with trees in the shared format."""

from collections.abc import Sequence

import numpy as np

from .._simd.arrays import aligned_zeros, read_only
from .._simd.vector import LANES
from .binning import count_bins
from .kernels import split
from .kernels.binning import N_BINS, Bins
from .kernels.histogram import NARROW, WIDE
from .kernels.nodes import (
    ALL_OUTPUTS,
    CHILD,
    NODES,
    RULE,
    SETS,
    VALUES,
    Forest,
    decode,
    numeric_rule,
)

_FOREST_TYPES = (np.int32, np.float32, np.uint32, np.float64, np.int64)
_BINS_TYPES = (np.int64, np.bool_, np.int64, np.float64)


def empty_forest(n_trees: int, n_nodes: int, n_set_words: int, n_values: int) -> Forest:
    """Allocate room for trees. Memory that stays unwritten costs nothing."""
    return Forest(
        np.empty((n_nodes, 2), np.int32),
        np.empty(n_nodes, np.float32),
        np.empty(n_set_words, np.uint32),
        np.empty(n_values, np.float64),
        np.zeros((n_trees + 1, 3), np.int64),
    )


def count_trees(forest: Forest) -> int:
    """Return the number of trees."""
    return len(forest.starts) - 1


def first_trees(forest: Forest, n_trees: int) -> Forest:
    """Copy the first trees."""
    n_nodes, n_set_words, n_values = forest.starts[n_trees].tolist()
    lengths = (n_nodes, n_nodes, n_set_words, n_values, n_trees + 1)
    return Forest(*(a[:n].copy() for a, n in zip(forest, lengths, strict=True)))


def some_trees(forest: Forest, first: int, stop: int) -> Forest:
    """Copy a run of trees."""
    nodes, words, values = starts = forest.starts[first]
    arrays = zip(forest, (nodes, nodes, words, values), strict=False)
    rest = Forest._make([*(a[n:] for a, n in arrays), forest.starts[first:] - starts])
    return first_trees(rest, stop - first)


def one_tree(forest: Forest, k: int) -> Forest:
    """Return a read-only view of one tree."""
    bounds = forest.starts[k : k + 2]
    nodes, words, values = map(slice, *bounds.tolist())
    parts = zip(forest, (nodes, nodes, words, values), strict=False)
    return Forest._make([*(a[own] for a, own in parts), read_only(bounds - bounds[0])])


def pick_trees(forest: Forest, trees: np.ndarray) -> Forest:
    """Copy the trees with these numbers, into read-only arrays."""
    sizes = forest.starts[trees + 1] - forest.starts[trees]
    starts = np.cumsum(np.concatenate([np.zeros((1, 3), np.int64), sizes]), axis=0)
    shifts = forest.starts[trees] - starts[:-1]
    nodes, words, values = (
        np.arange(starts[-1, k]) + shifts[:, k].repeat(sizes[:, k]) for k in range(3)
    )
    places = zip(forest, (nodes, nodes, words, values), strict=False)
    return Forest(*map(read_only, [*(a.take(at, 0) for a, at in places), starts]))


def join(forests: Sequence[Forest]) -> Forest:
    """Put forests end to end, in read-only arrays."""
    sizes = [forest.starts[1:] - forest.starts[:-1] for forest in forests]
    starts = np.cumsum(np.concatenate([np.zeros((1, 3), np.int64), *sizes]), axis=0)
    arrays = [np.concatenate([forest[k] for forest in forests]) for k in range(4)]
    return Forest(*map(read_only, [*arrays, starts]))


def find_splits(forest: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes that split, their columns, and their sets' starts or -1."""
    splits = np.flatnonzero(forest.nodes[:, CHILD] >= 0)
    rules = forest.nodes[splits, RULE]
    columns, set_starts = decode(rules)[0], np.full(len(splits), -1)
    if (is_set := rules < 0).any():
        trees = forest.starts[:, NODES].searchsorted(splits[is_set], "right") - 1
        set_starts[is_set] = forest.starts[trees, SETS] + ~rules[is_set]
        columns[is_set] = forest.level_sets[set_starts[is_set]]
    return splits, columns, set_starts


def without_unused_bins(forest: Forest, bins: Bins) -> tuple[Forest, Bins]:
    """Drop the columns and edges that no node tests, so that prediction bins less."""
    splits, columns, set_starts = find_splits(forest)
    is_set = set_starts >= 0
    numeric, thresholds, missing_right = decode(forest.nodes[splits[~is_set], RULE])
    firsts = bins.edge_starts[numeric]
    has_edge = (thresholds > 0) & (firsts + thresholds <= bins.edge_starts[numeric + 1])

    kept_columns = np.bincount(columns, minlength=len(bins.feature)) > 0
    kept_columns[0] = True  # there must be one
    kept_edges = np.repeat(bins.categorical & kept_columns, np.diff(bins.edge_starts))
    kept_edges[(firsts + thresholds - 1)[has_edge]] = True
    n_before = np.append(0, np.cumsum(kept_edges))
    renumbered = np.cumsum(kept_columns) - 1

    ranks = n_before[firsts + thresholds * has_edge] - n_before[firsts]
    cuts = np.where(has_edge, ranks, thresholds)
    nodes, level_sets = forest.nodes.copy(), forest.level_sets.copy()
    nodes[splits[~is_set], RULE] = numeric_rule(
        renumbered[numeric], cuts, missing_right
    )
    level_sets[set_starts[is_set]] = renumbered[columns[is_set]]
    edge_starts = n_before[bins.edge_starts[np.append(kept_columns, True)]]
    kept = (bins.feature[kept_columns], bins.categorical[kept_columns])
    return (
        forest._replace(nodes=read_only(nodes), level_sets=read_only(level_sets)),
        Bins(*map(read_only, (*kept, edge_starts, bins.edges[kept_edges]))),
    )


def histogram_size(n_bins: int, n_classes: int) -> int:
    """Return how many int32 hold one group's histograms."""
    return n_bins * LANES * max(WIDE, NARROW * (n_classes + 1))


def search_scratch(n_classes: int = 0) -> split.SplitScratch:
    """Allocate one thread's buffers for the split search."""
    return split.SplitScratch(
        aligned_zeros(histogram_size(N_BINS + 1, n_classes), np.int32),
        np.zeros(N_BINS + LANES, np.int32),
        np.zeros(N_BINS + 1, np.uint8),
        aligned_zeros((n_classes + 2) * LANES, np.int32),
        np.zeros(n_classes + 1, np.float32),
        np.zeros(split.NOISE_STARTS + (N_BINS + 1) * LANES, np.float32),
        np.zeros(LANES, np.float32),
    )


def is_sound(
    forest: Forest, bins: Bins, n_features: int, n_outputs: int, one_output_a_tree: bool
) -> bool:
    """Tell whether every index that prediction follows is in bounds."""
    typed = zip((*forest, *bins), (*_FOREST_TYPES, *_BINS_TYPES), strict=True)
    if not all(isinstance(a, np.ndarray) and a.dtype == kind for a, kind in typed):
        return False
    starts, n_columns, n_bins = forest.starts, len(bins.feature), count_bins(bins)
    ends = [len(forest.nodes), len(forest.level_sets), len(forest.values)]
    rising = bins.edges[1:] > bins.edges[:-1]
    return bool(
        [a.ndim for a in (*forest, *bins)] == [2, 1, 1, 1, 2, 1, 1, 1, 1]
        and 0 < n_columns == len(n_bins) == len(bins.categorical)
        and _within(bins.feature, n_features)
        and _within(n_bins - 2, N_BINS - 1)
        and bins.edge_starts[[0, -1]].tolist() == [0, len(bins.edges)]
        and np.isin(np.flatnonzero(~rising) + 1, bins.edge_starts).all()
        and forest.nodes.shape == (len(forest.weights), 2)
        and starts[:1].tolist() == [[0, 0, 0]]
        and starts[-1].tolist() == ends
        and np.all(np.diff(starts, axis=0) >= [1, 0, 1])
        and _nodes_are_sound(forest, n_bins, n_outputs, one_output_a_tree)
    )


def _within(indices: np.ndarray, stop: np.ndarray | int) -> bool:
    return bool(np.all((indices >= 0) & (indices < stop)))


def _nodes_are_sound(
    forest: Forest, n_bins: np.ndarray, n_outputs: int, one_output_a_tree: bool
) -> bool:
    sizes = np.diff(forest.starts, axis=0)
    tree = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes[:, NODES])
    is_leaf = forest.nodes[:, CHILD] < 0

    output, value = forest.nodes[is_leaf].T
    every = (output == ALL_OUTPUTS) & (not one_output_a_tree)
    n_starts = sizes[tree[is_leaf], VALUES] - every * (n_outputs - 1)
    if not (_within(output[~every], n_outputs) and _within(~value, n_starts)):
        return False

    # Each node but a root has exactly one parent, which comes before it.
    splits = np.flatnonzero(~is_leaf)
    rule, tree = forest.nodes[splits, RULE], tree[splits]
    left = forest.starts[tree, NODES] + forest.nodes[splits, CHILD]
    if not np.all((splits < left) & (left + 1 < forest.starts[tree + 1, NODES])):
        return False
    everyone = np.concatenate([forest.starts[:-1, NODES], left, left + 1])
    if np.any(np.bincount(everyone, minlength=len(is_leaf)) != 1):
        return False

    start, tree = ~rule[rule < 0], tree[rule < 0]
    if not _within(start, sizes[tree, SETS]):
        return False
    columns = forest.level_sets[forest.starts[tree, SETS] + start]
    return (
        _within(decode(rule[rule >= 0])[0], len(n_bins))
        and _within(columns, len(n_bins))
        and _within(start + (n_bins[columns] + 31) // 32, sizes[tree, SETS])
    )

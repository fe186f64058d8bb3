"""The histograms of a booster's new nodes, and their best cuts."""

import numpy as np

from ..._simd.hashing import random_bits
from ..._simd.jit import helper, inline
from ..._simd.vector import LANES, fma, load, where
from ..._tree.kernels import split
from ..._tree.kernels.bundles import FEW_BINS, spread_joint
from ..._tree.kernels.histogram import Group, accumulate, add_rows, clear_group
from ..._tree.kernels.sparse_histogram import add_rare, fill_common_bins
from .state import START, STOP, BoosterState, Branch, can_split, scaled_l2

_CHUNK = 2048  # rows that stay in cache from one group of columns to the next
_LEVEL_PENALTY = 0.5  # about what each level gains by chance, once levels are sorted
_LEVEL_SMOOTHING = 10.0  # rows


@helper
def fill(b: BoosterState, shard: int) -> None:
    """Build one thread's part of the smaller node's histograms.

    That is its own rows, in a histogram of its own, or else all rows in the groups
    that it will search, which then never leave its cache.
    """
    node, stats, width, by_row = b.tree.smaller, b.stats, b.width, b.data.by_row
    slot, order = b.branches[node].slot, b.order[b.branches[node].depth & 1]
    sources, drawn = (
        range(0, len(b.ranges)),
        b.drawn[shard :: max(b.tree.n_searchers, 1)],
    )
    if b.tree.by_rows:
        sources, drawn = range(shard, shard + 1), b.drawn[::1]
        slot = shard - 1 if shard else slot
    histogram, joint, bundles = b.histograms[slot], b.joints[shard], b.bundles
    for index in drawn:
        clear_group(histogram, b.groups[index], width)
    for group in bundles.groups[: len(bundles.groups) * b.tree.in_bundles]:
        clear_group(joint, group, width)
    for source in sources:
        stop = b.ranges[source, node, STOP]
        for first in range(b.ranges[source, node, START], stop, _CHUNK):
            rows, n = order[first:], min(_CHUNK, stop - first)
            if b.tree.in_bundles:
                for group in bundles.groups:
                    add_rows(joint, bundles.by_row, group, rows, n, stats, width)
                continue
            if len(b.rare.starts):
                add_rare(histogram, b.rare, rows[:n], stats, width)
            for index in drawn:
                if not b.groups[index].sparse:
                    add_rows(histogram, by_row, b.groups[index], rows, n, stats, width)
    if b.tree.in_bundles:
        spread_joint(histogram, joint, bundles.spreads, width)


@inline
def _complete(b: BoosterState, group: Group) -> None:
    """Finish a group's histograms: one from its parts, its sibling by subtraction."""
    smaller, larger = b.branches[b.tree.smaller], b.branches[b.tree.larger]
    cells = b.histograms[smaller.slot][group.offset :]
    for own in range(len(b.ranges) - 1 if b.tree.by_rows else 0):
        accumulate(b.histograms[smaller.slot], b.histograms[own], group, 1, b.width)
    if group.sparse or (b.tree.in_bundles and group.n_bins <= FEW_BINS):
        common = b.rare.common_bins[group.first_column :][: group.n_lanes]
        sums = smaller.hessian, smaller.gradient, smaller.rows, 0
        fill_common_bins(cells, group.n_bins, common, sums, b.width)
    if b.tree.larger:
        accumulate(
            b.histograms[larger.slot], b.histograms[smaller.slot], group, -1, b.width
        )


@inline
def describe_node(b: BoosterState, branch: Branch, key: int, step: int) -> split.Node:
    """Return a node's sums and limits. `key` draws its noise and its cuts."""
    recipe, chance_gain = b.recipe, b.tree.chance_gain
    if not recipe.constrained:
        chance_gain *= branch.hessian + 2 * scaled_l2(b)
    return split.Node(
        gradient=branch.gradient,
        hessian=branch.hessian,
        rows=branch.rows,
        width=b.width,
        min_rows=recipe.min_rows,
        min_hessian=int(min(recipe.min_hessian * b.tree.hessian_scale, 2**30)),
        l2=scaled_l2(b),
        smoothing=_LEVEL_SMOOTHING * b.tree.hessian_scale,
        chance_gain=chance_gain,
        level_penalty=_LEVEL_PENALTY,
        last_resort=0.0,
        n_classes=0,
        pivot=0,
        constrained=recipe.constrained,
        lower=branch.lower,
        upper=branch.upper,
        noise=recipe.noise * chance_gain,
        noise_start=key % split.NOISE_STARTS,
        first_cut=(key >> 12 & 0xFFFF) % step,
        cut_step=step,
    )


@inline
def _search_group(
    b: BoosterState, branch: Branch, group: Group, lanes: int, best: split.Cut
) -> None:
    """Replace `best`, if one of a group's `lanes` has a better cut."""
    recipe, scratch, is_set = b.recipe, b.search_scratch, group.categorical > 0
    key = np.int64(random_bits(branch.key, group.first_column + 2))
    step = 1 if is_set else max(group.n_bins // recipe.n_cuts, 1)
    node = describe_node(b, branch, key, step)
    cells, n_bins = b.histograms[branch.slot][group.offset :], group.n_bins
    signs = load(b.signs, group.first_column, LANES)
    doubts = load(b.data.doubts, group.first_column, LANES)
    found = split.best_cuts(cells, n_bins, lanes, is_set, node, signs, doubts, scratch)
    gains, lead = found[0], load(b.head_starts, group.first_column, LANES)
    found = where(gains > 0, fma(lead, node.chance_gain, gains), gains), found[1]
    place = np.uint64(branch.key if recipe.noise else 0)
    split.keep_best(best, cells, group, found, node, scratch, place)


@helper
def search(b: BoosterState, shard: int) -> None:
    """Find each new node's best cut in one thread's groups of columns."""
    tree, found = b.tree, b.found[shard]
    found[0].gain = found[1].gain = -1
    if shard >= tree.n_searchers:
        return
    if not tree.by_rows:
        fill(b, shard)
    for index in b.drawn[shard :: tree.n_searchers]:
        _complete(b, b.groups[index])
        for child in range(2 if tree.larger else 1):
            branch = b.branches[tree.larger if child else tree.smaller]
            lanes = b.candidates[child, index]
            if lanes and can_split(b, branch):
                _search_group(b, branch, b.groups[index], lanes, found[child])

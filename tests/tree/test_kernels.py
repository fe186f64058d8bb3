"""Histograms and the split search, called directly, against slow references."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skensemble._simd.jit import kernel
from skensemble._simd.vector import LANES, splat, store
from skensemble._tree.forest import search_scratch
from skensemble._tree.kernels import histogram, sparse_histogram, split
from skensemble._tree.kernels.histogram import AHEAD, NARROW, WIDE, Group
from skensemble._tree.kernels.nodes import goes_right

seeds = st.integers(0, 2**32 - 1)
widths = st.sampled_from([NARROW, WIDE])


@kernel
def fill_dense(cells, by_row, group, rows, stats, width):
    histogram.add_rows(cells, by_row, group, rows, len(rows) - AHEAD, stats, width)


@kernel
def fill_chosen(cells, by_row, columns, rows, stats, planes, width):
    size = len(cells) // 3
    histogram.add_chosen(cells, by_row, columns, rows, stats, planes, size, width)


@kernel
def fill_sparse(cells, rare, n_lanes, rows, stats, sums, width):
    sparse_histogram.add_rare(cells, rare, rows, stats, width)
    n_bins, common = len(cells) // (LANES * width), rare.common_bins[:n_lanes]
    sparse_histogram.fill_common_bins(cells, n_bins, common, sums, width)


@kernel
def search(cells, n_bins, is_set, sums, min_rows, n_classes, scratch, gains):
    width = NARROW if n_classes else WIDE
    node = split.plain_node(*sums, width, min_rows, n_classes, 0, 0.0)
    signs = splat(np.float32(0), LANES)
    found = split.best_cuts(
        cells, n_bins, 2**LANES - 1, is_set, node, signs, signs, scratch
    )
    store(gains, 0, found[0])


@kernel
def search_and_keep(cells, group, sums, scratch, best):
    node = split.plain_node(*sums, WIDE, 1, 0, 0, 0.0)
    signs, is_set = splat(np.float32(0), LANES), group.categorical > 0
    lanes = (1 << group.n_lanes) - 1
    found = split.best_cuts(
        cells, group.n_bins, lanes, is_set, node, signs, signs, scratch
    )
    split.keep_best(best, cells, group, found, node, scratch, np.uint64(0))


def random_stats(rng, n_rows, width):
    """Return each row's cell: hessian, gradient and, if wide, a count of 1."""
    stats = np.zeros((n_rows, width), np.int32)
    stats[:, 0], stats[:, 1] = rng.integers((1, -999), 999, (n_rows, 2)).T
    stats[:, 2:3] = 1
    return stats


def slow_histogram(bins, stats, n_bins):
    cells = np.zeros((n_bins, LANES, stats.shape[1]), np.int32)
    for row, own in zip(bins, stats, strict=True):
        cells[row, range(len(row))] += own
    return cells.ravel()


def group_of(first_column, n_lanes, n_bins, categorical=False):
    fields = (first_column, n_lanes, n_bins, 0, categorical, 0)
    return np.array([fields], Group.dtype)


@given(seeds, widths, st.integers(1, LANES), st.integers(0, 300))
def test_adjacent_columns(seed, width, n_lanes, n_rows):
    rng = np.random.default_rng(seed)
    by_row = rng.integers(256, size=(300 + LANES, 3 + n_lanes), dtype=np.uint8)
    stats, rows = random_stats(rng, 300, width), rng.permutation(300)[:n_rows]
    cells, padded = np.zeros(256 * LANES * width, np.int32), np.pad(rows, (0, AHEAD))
    group = group_of(3, n_lanes, 256)[0]
    fill_dense(cells, by_row, group, padded.astype(np.uint32), stats.ravel(), width)
    assert_array_equal(cells, slow_histogram(by_row[rows, 3:], stats[rows], 256))


@given(seeds, widths, st.integers(1, LANES))
def test_chosen_columns_in_planes(seed, width, n_lanes):
    rng = np.random.default_rng(seed)
    by_row = rng.integers(9, size=(200, 40), dtype=np.uint8)
    columns = rng.permutation(40)[:n_lanes].astype(np.uint32)
    rows = rng.permutation(200)[:90].astype(np.uint32)
    stats, planes = random_stats(rng, 90, width), rng.integers(3, size=90, dtype="i2")
    cells = np.zeros((3, 9 * LANES * width), np.int32)
    fill_chosen(cells.ravel(), by_row, columns, rows, stats.ravel(), planes, width)
    for k in range(3):
        bins = by_row[np.ix_(rows[planes == k], columns)]
        assert_array_equal(cells[k], slow_histogram(bins, stats[planes == k], 9))


@given(seeds, widths, st.integers(1, LANES))
def test_sparse_columns(seed, width, n_lanes):
    rng = np.random.default_rng(seed)
    common = rng.integers(9, size=LANES, dtype=np.uint8)
    others = rng.integers(9, size=(200 + LANES, n_lanes), dtype=np.uint8)
    by_row = np.where(rng.random(others.shape) < 0.8, common[:n_lanes], others)
    room = np.zeros(201, np.uint64), np.zeros(200 * LANES, np.uint32)
    rare = sparse_histogram.RareCells(common, *room)
    sparse_histogram.list_rare_cells(by_row, group_of(0, n_lanes, 9), width, rare)
    stats, rows = random_stats(rng, 200, width), rng.permutation(200)[:70]
    sums = tuple(np.pad(stats[rows].sum(axis=0), (0, WIDE - width)).tolist())
    cells = np.zeros(9 * LANES * width, np.int32)
    fill_sparse(cells, rare, n_lanes, rows.astype("u4"), stats.ravel(), sums, width)
    assert_array_equal(cells, slow_histogram(by_row[rows], stats[rows], 9))


def every_cut(bins, n_bins, is_set):
    """Yield which rows go left, for each threshold or each set of levels."""
    if is_set:
        for chosen in itertools.product([False, True], repeat=n_bins):
            yield np.array(chosen)[bins]
    else:
        for last in range(n_bins):
            yield bins <= last
            yield (bins <= last) & (bins > 0)


def slow_gain(left, gradients, hessian):
    """Return the fall in weighted squared error, summed over the gradients' columns."""
    score = [
        np.square(gradients[s].sum(0)).sum() / hessian[s].sum() for s in (left, ~left)
    ]
    return sum(score) - np.square(gradients.sum(0)).sum() / hessian.sum()


def slow_best(bins, n_bins, is_set, min_rows, gradients, hessian):
    cuts = every_cut(bins, n_bins, is_set)
    allowed = [left for left in cuts if min_rows <= left.sum() <= len(left) - min_rows]
    return max((slow_gain(left, gradients, hessian) for left in allowed), default=None)


@given(seeds, st.booleans(), st.booleans(), st.integers(2, 40), st.integers(1, 8))
def test_the_best_cut_of_each_column(seed, is_set, has_missing, n_rows, min_rows):
    rng, min_rows = np.random.default_rng(seed), 1 if is_set else min_rows
    n_bins = 5 if is_set else 20
    bins = rng.integers(not has_missing, n_bins, (n_rows, LANES))
    stats, gains = random_stats(rng, n_rows, WIDE), np.empty(LANES, np.float32)
    hessian, gradient, count, _ = stats.sum(axis=0).tolist()
    cells, sums = slow_histogram(bins, stats, n_bins), (gradient, hessian, count)
    search(cells, n_bins, is_set, sums, min_rows, 0, search_scratch(), gains)
    for column, gain in zip(bins.T, gains, strict=True):
        best = slow_best(column, n_bins, is_set, min_rows, stats[:, 1:2], stats[:, 0])
        assert gain == (-1 if best is None else pytest.approx(best * hessian, 1e-3))


@given(seeds, st.integers(3, 6))
def test_the_best_gini_cut_of_each_column(seed, n_classes):
    rng = np.random.default_rng(seed)
    bins, weight = rng.integers(12, size=(60, LANES)), rng.integers(1, 999, 60)
    by_class = np.eye(n_classes, dtype=int)[rng.integers(n_classes, size=60)]
    stats = np.column_stack([np.ones(60), weight]).astype(np.int32)
    planes = [stats, *(stats * own[:, None].astype(np.int32) for own in by_class.T)]
    cells = np.concatenate([slow_histogram(bins, plane, 12) for plane in planes])
    scratch, gains = search_scratch(n_classes), np.empty(LANES, np.float32)
    scratch.class_totals[:n_classes], total = weight @ by_class, int(weight.sum())
    search(cells, 12, False, (total, 60, 60), 1, n_classes, scratch, gains)
    for column, gain in zip(bins.T, gains, strict=True):
        best = slow_best(column, 12, False, 1, by_class * weight[:, None], weight)
        assert gain * total == pytest.approx(best, 1e-3)


@given(seeds, st.booleans(), st.integers(1, LANES))
def test_the_cut_that_is_kept_parts_the_rows_as_it_says(seed, is_set, n_lanes):
    rng, best = np.random.default_rng(seed), split.Cut.new()
    bins, stats = rng.integers(6, size=(50, n_lanes)), random_stats(rng, 50, WIDE)
    hessian, gradient, count, _ = stats.sum(axis=0).tolist()
    cells, group = slow_histogram(bins, stats, 6), group_of(0, n_lanes, 6, is_set)[0]
    search_and_keep(cells, group, (gradient, hessian, count), search_scratch(), best)
    column, rule = bins[:, best["column"]], best["rule"]
    left = best["sides"][column] == 0 if is_set else ~goes_right(rule, column)
    sums = [best["hessian"], best["gradient"], best["rows"], 0]
    assert stats[left].sum(axis=0).tolist() == sums
    gains = [slow_best(own, 6, is_set, 1, stats[:, 1:2], stats[:, 0]) for own in bins.T]
    assert slow_gain(left, stats[:, 1:2], stats[:, 0]) == pytest.approx(
        max(gains), 1e-3
    )

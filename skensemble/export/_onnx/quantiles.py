"""`GradientBoostingQuantile`, step by step as in `_quantiles/`."""

from typing import Any

import numpy as np

from ..._quantiles import spread
from ..._quantiles.scale import TargetScale
from ..._tree.kernels.nodes import CHILD, NODES, Forest
from .graph import Answer, Graph, Tensor, count_below, interpolate
from .tables import Table, read_features
from .trees import LeafValues, sum_trees

_NUDGE = 1e-10
"""A mean of two boosters can be just the threshold between their own centres. This
keeps it left of that, however its sum was rounded."""


def median(graph: Graph, model: Any, table: Table, method: str) -> Answer:
    """Convert `predict`."""
    return Answer(quantiles(graph, model, table, np.array([0.5])))


def quantiles(graph: Graph, model: Any, table: Table, shares: np.ndarray) -> Tensor:
    """Convert `predict_quantiles`."""
    features, columns = read_features(graph, model, table, np.arange(len(table)))
    centres = graph.mean([sum_trees(features, columns, b) for b in model._boosters])
    features = graph.join([features, centres - _NUDGE])
    columns = np.append(columns, len(table))
    counts = [
        sum_trees(
            features, columns, forest, _cell_counts(forest, cells), spread.N_CELLS
        )
        for forest, cells in zip(model._forests, model._cells, strict=True)
    ]
    cdf, scale = _as_cdf(graph.apply("Sum", *counts)), TargetScale(*model._scale)
    residuals = [
        _look_up(model._residuals, _place_at(cdf, level))
        for level in spread.look_up(model._levels, spread.stretch(shares))
    ]
    return graph.join([_restore(scale, centres, each) for each in residuals])


def _cell_counts(model: Any, cells: tuple[np.ndarray, ...]) -> LeafValues:
    """Return each leaf's count in each cell."""
    forest, (slots, cumulative) = Forest(*model._forest), spread.LeafCells(*cells)
    leaves, roots = np.flatnonzero(forest.nodes[:, CHILD] < 0), forest.starts[:, NODES]
    trees = roots.searchsorted(leaves, "right") - 1
    counts = np.diff(cumulative[slots[trees, leaves - roots[trees]]], prepend=0.0)
    which, cell = np.nonzero(counts)
    return LeafValues(leaves[which], cell, counts[which, cell])


def _as_cdf(counts: Tensor) -> Tensor:
    total = counts.apply("Pad", [0, 1, 0, 0]).apply("CumSum", 1)
    pooled = spread.POOLED * spread.POOLED_CDF
    return total * ((1 - spread.POOLED) / counts.sum()) + pooled


def _place_at(cdf: Tensor, level: float) -> Tensor:
    cell = (cdf.columns(range(1, spread.N_CELLS)) < level).astype(np.int64).sum()
    low, high = cdf.take(cell), cdf.take(cell + 1)
    return cell.astype(float) + (level - low) / (high - low)


def _look_up(values: np.ndarray, places: Tensor) -> Tensor:
    """Interpolate on the even grid of `spread.tabulate`."""
    last = len(values) - 1.0
    steps = (places * (last / spread.N_CELLS)).clip(0.0, last)
    below = steps.astype(np.int64)
    rise = below.pick(np.diff(values, append=values[-1]))
    return below.pick(values) + rise * (steps - below.astype(float))


def _restore(scale: TargetScale, centres: Tensor, residuals: Tensor) -> Tensor:
    low = _unwarp(scale, centres + (residuals - scale._gap))
    if not len(scale.pile):
        return low
    high = _unwarp(scale, centres + (residuals + scale._gap))
    return low.clip(scale.pile, high)


def _unwarp(scale: TargetScale, warped: Tensor) -> Tensor:
    slopes, ends = np.diff(scale.knots) / np.diff(scale.warped), scale.warped[[0, -1]]
    below = (warped - ends[0]).apply("Min", 0.0) * slopes[0]
    above = (warped - ends[1]).apply("Max", 0.0) * slopes[-1]
    target = interpolate(warped, scale.warped, scale.knots) + below + above
    target = target.clip(*scale.bounds)
    if not len(values := scale.values):
        return target
    nearest = count_below(target, (values[1:] + values[:-1]) / 2).pick(values)
    is_inside = (target > values[0]).apply("And", target < values[-1])
    return is_inside.where(nearest, target)

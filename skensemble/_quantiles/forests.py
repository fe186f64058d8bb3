"""Forests that learn, from held-out residuals, how a row's target spreads."""

from typing import Any

import numpy as np

from .. import BaggingTree, BaggingTreeRegressor
from .._core.workers import Workers
from . import spread
from .observations import Observations
from .scale import TargetScale

_N_TREES = 100
_BANDS = [0.08, 0.3, 0.7, 0.92]
"""The ranks that cut the residuals into the classes that the trees tell apart."""


def learn_spread(
    rows: Observations,
    centres: np.ndarray,
    folds: np.ndarray,
    scale: TargetScale,
    seed: int,
    workers: Workers,
) -> dict[str, Any]:
    """Return the fitted state that turns a centre into calibrated quantiles.

    `centres` are from boosters that did not train on these rows. Each fold is left
    out of one forest, and the levels at which its rows fall there calibrate all.
    """
    table, weight = rows.table.with_columns(centres), rows.weight
    residuals = scale.residuals(scale.dither(rows.target, seed), centres)
    shares = spread.rank_shares(residuals, weight, np.average(weight, weights=weight))
    places, bands = spread.stretch(shares), _classify(shares, scale.sides(rows.target))
    n_folds, levels = folds.max() + 1, np.empty(len(folds))
    # Weights count in the leaves, not in the splits. Uneven ones need larger leaves.
    worth = weight.sum() ** 2 / np.sum(weight**2)
    leaf_size = round(max(0.35 * worth**0.5, 10) * len(weight) / worth)

    def grow(fold: int) -> tuple[Any, spread.LeafCells]:
        is_held = folds == fold
        # A classifier needs two classes; with one, the trees are single leaves.
        kind = BaggingTree if np.ptp(bands[~is_held]) else BaggingTreeRegressor
        forest = kind(
            -(-_N_TREES // n_folds),
            min_samples_leaf=leaf_size,
            max_features=max(int(0.6 * table.shape[1]), 2),  # one would be no choice
            random_state=seed + fold,
        )
        leaves = forest.fit(table, bands, ~is_held).apply(table)
        cells = spread.fill_leaves(leaves[~is_held], places[~is_held], weight[~is_held])
        cdf = spread.as_cdf(cells.total(leaves[is_held]))
        levels[is_held] = spread.levels_at(cdf, places[is_held])
        return forest, cells

    forests, cells = zip(*workers.map(grow, range(n_folds)), strict=True)
    # Levels too extreme for so few rows reach out as far again as any residual did.
    errors = scale.warp(rows.target) - centres
    least, most = np.quantile(errors - np.median(errors), [0, 1])
    ends = residuals.min() + least, residuals.max() + most
    return {
        "_forests": list(forests),
        "_cells": list(map(tuple, cells)),
        "_residuals": spread.tabulate(places, residuals, ends),
        "_levels": spread.calibrate(levels, weight, rows.groups),
        "n_calibration_rows_": len(folds),
    }


def _classify(shares: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return a class for each band of residuals on each side, and one for the pile."""
    cuts = np.quantile(shares[sides != 0], _BANDS) if sides.any() else np.empty(0)
    return (1 + np.searchsorted(cuts, shares)) * sides.astype(np.intp)

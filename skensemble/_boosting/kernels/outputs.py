"""One tree for all outputs.

Its splits are searched on one random mix of the outputs' derivatives, which serves as
one more output, so the search costs no more than for a single one (Iosipoi and
Vakhrushev's SketchBoost). Its leaves are fitted on all, with outputs as lanes.
"""

import numpy as np

from ..._simd.jit import helper, inline
from ..._simd.vector import (
    LANES,
    convert,
    fma,
    interleave,
    load,
    rint,
    splat,
    store,
    where,
)
from ..._tree.kernels.histogram import FULL_SCALE
from .derivatives import ABSOLUTE_RESIDUAL, HESSIAN, SUMS_PER_OUTPUT, put_derivatives
from .state import BoosterState

_SQUARE = LANES * LANES


@helper
def mix(b: BoosterState, start: int, stop: int, sums: np.ndarray) -> None:
    """Write the derivatives along this tree's direction, after those of the outputs."""
    rows = b.rows
    # The round is counted only once its losses are known.
    number = b.course.round + (b.course.n_trees > 0)
    direction = b.directions[number % len(b.directions)]
    for i in range(start, stop, LANES):
        residual = hessian = splat(np.float32(0), LANES)
        for k, share in enumerate(direction):
            residual = fma(load(rows.residuals[k], i, LANES), share, residual)
            hessian = fma(load(rows.hessians[k], i, LANES), share * share, hessian)
        weight = load(rows.weight, i, LANES)
        unweigh = where(weight > 0, 1.0 / weight, 0.0)
        put_derivatives(
            rows, len(direction), i, residual * unweigh, hessian * unweigh, sums
        )


@inline
def _scale(b: BoosterState, output: int, which: int) -> float:
    """Return the factor that makes an output's residuals or hessians fill an int32."""
    return FULL_SCALE / max(b.block_sums[-1, output * SUMS_PER_OUTPUT + which], 1e-20)


@inline
def _transpose(squares: np.ndarray) -> None:
    """Transpose the first of two 16 × 16 squares, by four perfect shuffles."""
    for turn in range(4):
        source, target = (turn & 1) * _SQUARE, (1 - (turn & 1)) * _SQUARE
        for k in range(0, _SQUARE // 2, LANES):
            upper = load(squares, source + k, LANES)
            lower = load(squares, source + _SQUARE // 2 + k, LANES)
            store(squares, target + 2 * k, interleave(upper, lower))


@helper
def sum_outputs(b: BoosterState, shard: int) -> None:
    """Total each leaf's residuals and hessians, eight outputs' pairs to a vector."""
    rows, leaves, squares = b.rows, b.leaves.of_row, b.search_scratch.sorted_cells
    scales = b.search_scratch.n_levels
    for block, sums in enumerate(b.output_sums[shard]):
        first = block * LANES // 2
        n = min(LANES // 2, len(rows.scores) - first)
        for k in range(n):
            scales[2 * k] = _scale(b, first + k, ABSOLUTE_RESIDUAL)
            scales[2 * k + 1] = _scale(b, first + k, HESSIAN)
        sums[: b.tree.n_nodes * LANES] = 0
        for i in range(b.bounds[shard], b.bounds[shard + 1], LANES):
            for k in range(n):
                g = load(rows.residuals[first + k], i, LANES) * scales[2 * k]
                h = load(rows.hessians[first + k], i, LANES) * scales[2 * k + 1]
                store(squares, 2 * k * LANES, convert(rint(g), np.int32))
                store(squares, (2 * k + 1) * LANES, convert(rint(h), np.int32))
            _transpose(squares)
            for k in range(LANES):
                at = np.int64(leaves[np.uint64(i + k)]) * LANES
                store(sums, at, load(sums, at, LANES) + load(squares, k * LANES, LANES))


@inline
def leaf_sums(b: BoosterState, node: int, output: int) -> tuple[float, float]:
    """Return one output's residual and hessian in a leaf."""
    block, at = output // (LANES // 2), node * LANES + 2 * output % LANES
    residual = hessian = 0
    for shard in range(len(b.output_sums)):
        residual += b.output_sums[shard, block, at]
        hessian += b.output_sums[shard, block, at + 1]
    g_scale, h_scale = _scale(b, output, ABSOLUTE_RESIDUAL), _scale(b, output, HESSIAN)
    return residual / g_scale, hessian / h_scale

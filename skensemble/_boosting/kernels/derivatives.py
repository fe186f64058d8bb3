"""What the kernels of a loss read and write. The losses are in `..losses`."""

from typing import NamedTuple

import numpy as np

from ..._simd.jit import inline
from ..._simd.vector import LANES, Vector, load, store

TRAIN_LOSS, HELD_LOSS = 0, 1
"""A block's sums: these two, then for each output the three that follow."""
ABSOLUTE_RESIDUAL, SQUARED_RESIDUAL, HESSIAN = 2, 3, 4
SUMS_PER_OUTPUT = 3


class Rows(NamedTuple):
    """What a booster knows of each row. Padding rows have no weight."""

    target: np.ndarray
    """Several targets lie end to end, as the scores do."""
    weight: np.ndarray
    held_weight: np.ndarray
    """The weight in validation, where `weight` is that in training."""
    scores: np.ndarray
    residuals: np.ndarray
    """(output, row): the negative gradient, times the weight."""
    hessians: np.ndarray
    parameters: np.ndarray
    """The fields of the loss."""


class Leaves(NamedTuple):
    """A grown tree. Sums and values are by output and then by node."""

    of_row: np.ndarray
    residuals: np.ndarray
    curvatures: np.ndarray
    """The sum of hessians, with the penalty."""
    values: np.ndarray
    ends: np.ndarray
    sorted: np.ndarray
    """Room to sort errors and weights by leaf, if the loss takes no Newton steps."""


@inline
def _add(sums: np.ndarray, which: int, values: Vector) -> None:
    store(sums, which * LANES, load(sums, which * LANES, LANES) + values)


@inline
def put_loss(rows: Rows, i: int, loss: Vector, sums: np.ndarray) -> None:
    """Count the loss of the 16 rows from `i`."""
    _add(sums, TRAIN_LOSS, loss * load(rows.weight, i, LANES))
    _add(sums, HELD_LOSS, loss * load(rows.held_weight, i, LANES))


@inline
def put_derivatives(
    rows: Rows, output: int, i: int, residual: Vector, hessian: Vector, sums: np.ndarray
) -> None:
    """Store and count one output's derivatives for the 16 rows from `i`."""
    weight, own = load(rows.weight, i, LANES), output * SUMS_PER_OUTPUT
    store(rows.residuals[output], i, residual * weight)
    store(rows.hessians[output], i, hessian * weight)
    _add(sums, own + ABSOLUTE_RESIDUAL, abs(residual) * weight)
    _add(sums, own + SQUARED_RESIDUAL, residual * residual * weight)
    _add(sums, own + HESSIAN, hessian * weight)

"""A loss that the user gives as a function of NumPy arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from .._simd.jit import kernel
from .._simd.vector import LANES, convert, load
from .kernels.derivatives import Rows, put_derivatives, put_loss
from .losses import Loss

LOSS, GRADIENT, HESSIAN, SCORE = range(4)
"""The `parameters`: each row's, when the function was last called."""


@dataclass
class OwnLoss(Loss, name=None):
    """The function gives no loss, so the gradient is integrated along the way."""

    loss: Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]
    is_python, min_hessian = True, 0.0

    def _call(self, target: np.ndarray, score: np.ndarray) -> np.ndarray:
        result = self.loss(target.copy(), score.copy())
        try:
            gradient, hessian = (np.broadcast_to(part, score.shape) for part in result)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"loss must return a gradient and a hessian for each row: {error}"
            ) from None
        return np.array([gradient, hessian], np.float64)

    def check_target(self, target: np.ndarray, name: str) -> None:
        score, half = np.zeros(len(target)), slice(len(target) // 2, None)
        whole, part = self._call(target, score), self._call(target[half], score[half])
        if not whole[1].any():
            raise ValueError("loss gives hessians of 0 only. Return ones instead.")
        if not np.allclose(whole[:, half], part, equal_nan=True):
            raise ValueError(
                "loss must treat each row by itself, as it gets them merged and in "
                "another order. Pass any weights as sample_weight."
            )

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        target, weight = target[weight > 0], weight[weight > 0]

        def slope(score: float) -> float:
            return float(
                np.sum(self._call(target, np.full(len(target), score))[0] * weight)
            )

        near, far = 0.0, -np.sign(slope(0))
        with np.errstate(all="ignore"):
            while far and abs(far) < 1e30 and np.isfinite(at_far := slope(far)):
                if at_far * far >= 0:
                    return [optimize.brentq(slope, near, far, disp=False)]
                near, far = far, 2 * far
        return [0.0]

    def parameters(self, rows: Rows, is_random: bool) -> np.ndarray:
        parameters = np.zeros((4, len(rows.target)))
        parameters[SCORE] = rows.scores[0]
        return parameters.ravel()

    def prepare(self, rows: Rows, n_rows: int) -> None:
        last = rows.parameters.reshape(4, -1)[:, :n_rows]
        score = rows.scores[0, :n_rows]
        gradient, hessian = derivatives = self._call(rows.target[:n_rows], score)
        if not (np.abs(derivatives).max() < 1e15 and hessian.min() >= 0):
            raise ValueError(
                "loss must return finite gradients, and hessians of at least 0, all "
                "below 1e15. Check its sign, or lower learning_rate."
            )
        last[LOSS] += (last[GRADIENT] + gradient) / 2 * (score - last[SCORE])
        last[GRADIENT], last[HESSIAN], last[SCORE] = gradient, hessian, score

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        n = len(rows.target)
        for i in range(start, stop, LANES):
            loss = convert(load(rows.parameters, LOSS * n + i, LANES), np.float32)
            gradient = convert(
                load(rows.parameters, GRADIENT * n + i, LANES), np.float32
            )
            hessian = convert(load(rows.parameters, HESSIAN * n + i, LANES), np.float32)
            put_loss(rows, i, loss, sums)
            put_derivatives(rows, 0, i, -gradient, hessian, sums)

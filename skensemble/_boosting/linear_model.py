"""A penalized linear model, for any smooth loss.

Its sums go through BLAS, which must be held to one thread to give the same bits.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from .._core.workers import checkpoint
from .._simd.arrays import aligned_zeros
from .._simd.vector import LANES
from .kernels.derivatives import SUMS_PER_OUTPUT, TRAIN_LOSS, Rows
from .losses import Loss

_PENALTIES = np.geomspace(1e-2, 1e6, 49)  # in rows
_KNEE = 0.5
"""Beyond this share of the slopes' spread, the penalty grows in step with a slope."""
_FARTHEST = 50  # a trial step may go further, where a mean would overflow float32
_LIMITS = {"maxiter": 40, "ftol": 1e-4}


class Trial(NamedTuple):
    """Rows in folds, on which a penalty is tried. Those of fold -1 only train."""

    design: np.ndarray
    residuals: np.ndarray
    hessians: np.ndarray
    folds: np.ndarray

    def losses(self, penalties: np.ndarray) -> np.ndarray:
        """Return what the first Newton step adds to the held-out loss, by penalty."""
        losses = np.zeros(len(penalties))
        for fold in range(self.folds.max() + 1):
            is_held = self.folds == fold
            residuals, hessians = self.residuals[:, ~is_held], self.hessians[~is_held]
            shifts = residuals.sum(axis=1, keepdims=True) / hessians.sum()
            design, held = self.design[:, ~is_held], self.design[:, is_held]
            design -= (centre := np.c_[design @ hessians / hessians.sum()])
            sizes, axes = _principal_axes(design * np.sqrt(hessians))
            pulls, held = residuals @ design.T @ axes, axes.T @ (held - centre)
            residuals, hessians = self.residuals[:, is_held], self.hessians[is_held]
            for k, penalty in enumerate(penalties):
                checkpoint()
                moves = shifts + pulls / (sizes + penalty) @ held
                losses[k] += np.sum(moves * (hessians * moves / 2 - residuals))
        return losses


def first_derivatives(
    loss: Loss, rows: Rows, taken: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows' residuals, and their hessians as a mean over the outputs."""
    _derive(loss, rows)
    hessians = rows.hessians[:, taken].mean(axis=0, dtype=float) + 1e-30
    return rows.residuals[:, taken].astype(np.float64), hessians


def _derive(loss: Loss, rows: Rows) -> float:
    """Set the rows' derivatives, and return the loss whose slope they are."""
    n_sums = 2 + SUMS_PER_OUTPUT * len(rows.scores)
    sums = aligned_zeros(n_sums * LANES, np.float32)
    loss.derive(rows, 0, len(rows.weight), sums)
    return sums.reshape(-1, LANES)[TRAIN_LOSS].sum(dtype=float) / loss.slope


class LinearModel:
    """Holds what fits to parts of one table share: the penalty and a preconditioner.

    Both come from the first Newton step, which is a ridge regression.
    """

    def __init__(
        self, design: np.ndarray, loss: Loss, rows: Rows, trial: Trial | None
    ) -> None:
        """Take over `design`, (term, row). `rows` are at the baseline."""
        self.loss, self.n_rows = loss, design.shape[1]
        residuals, hessians = first_derivatives(loss, rows, slice(self.n_rows))
        self.centre = design @ hessians / hessians.sum()
        design -= np.c_[self.centre]
        self.design, pulls = design.astype(np.float32), design @ residuals.T
        design *= np.sqrt(hessians)
        sizes, axes = _principal_axes(design)

        # The penalty of greatest marginal likelihood, and the squares that it leaves
        total = np.sum(residuals**2 / hessians)
        penalties = _PENALTIES * np.median(hessians)
        curvatures = sizes + np.c_[penalties]
        explained = np.sum(np.square(axes.T @ pulls).sum(axis=1) / curvatures, axis=1)
        left = np.maximum(total - explained, 1e-30)
        volumes = np.log(curvatures / np.c_[penalties]).sum(axis=1)
        best = np.argmin((self.n_rows - 1) * np.log(left) + volumes)

        self.noise = np.sqrt(left[best] / hessians.sum())
        self.knee = _KNEE * np.sqrt(left[best] / residuals.size / penalties[best])
        if trial is not None:  # the likelihood takes a cluster's rows as independent
            best += np.argmin(trial.losses(penalties[best:]))
        self.penalties = penalties[best:]
        self.penalty = penalties[best] * np.hypot(1, 1 / _KNEE)
        if len(residuals) > 1 and len(rows.target) == len(rows.weight):
            # That step overstates the slopes of a class, the more the rarer it is.
            self.penalty *= len(residuals) / 2
        self.unit = np.sqrt(total) or 1.0
        self.to_slopes = axes * (self.unit / np.sqrt(curvatures[best]))
        self.to_shifts = self.unit / np.sqrt(hessians.sum())

    def fit(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Return the intercepts, the slopes by term and output, and two losses.

        `rows` start at the baseline, and the intercepts count from it. The losses are
        the totals before and after.
        """
        baseline, first_loss = rows.scores[:, :1].copy(), _derive(self.loss, rows)

        def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            point = point.reshape(-1, len(baseline))
            return self.to_shifts * point[0], self.to_slopes @ point[1:]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            checkpoint()
            shifts, slopes = unpack(point)
            moves = slopes.T.astype(np.float32) @ self.design
            scores = moves + (baseline + shifts[:, None])
            rows.scores[:, : self.n_rows] = scores.clip(-_FARTHEST, _FARTHEST)
            loss, residuals = _derive(self.loss, rows), rows.residuals[:, : self.n_rows]
            roots = np.hypot(1, slopes / self.knee)
            loss += self.penalty * self.knee**2 * np.sum(roots - 1)
            pulls = self.design @ residuals.T - self.penalty * slopes / roots
            pulls = np.append(
                self.to_shifts * residuals.sum(1), self.to_slopes.T @ pulls
            )
            return loss / self.unit**2, pulls / -(self.unit**2)

        zeros = np.zeros((1 + self.to_slopes.shape[1]) * len(baseline))
        found = optimize.minimize(
            objective, zeros, jac=True, method="L-BFGS-B", options=_LIMITS
        )
        shifts, slopes = unpack(found.x)
        last_loss = found.fun * self.unit**2
        return shifts - self.centre @ slopes, slopes, first_loss, last_loss


def _principal_axes(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and vectors of `design @ design.T`, but for those of 0."""
    is_wide = len(design) > design.shape[1]
    products = design.T @ design if is_wide else design @ design.T
    checkpoint()
    sizes, vectors = np.linalg.eigh(products)
    is_kept = sizes > 1e-10 * sizes.max(initial=0)
    sizes, vectors = sizes[is_kept], vectors[:, is_kept]
    return sizes, design @ (vectors / np.sqrt(sizes)) if is_wide else vectors

"""Starting a booster from a linear model, which is written as trees.

Trees need many splits, each chosen amid noise, to follow a straight line, and they miss
weak effects that only add up. A linear model gets both, and leaves the trees the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.workers import checkpoint
from .._simd.arrays import aligned_zeros
from .._tree.forest import count_trees, join
from .._tree.kernels.binning import Binned, Bins
from .._tree.kernels.nodes import ALL_OUTPUTS, NODES, Forest
from .._tree.kernels.predict import add_trees
from .._tree.prediction import prediction_scratch
from .kernels.derivatives import Rows
from .kernels.state import Recipe
from .linear_model import LinearModel, Trial, first_derivatives
from .losses import Loss
from .staircases import make_staircases
from .terms import bin_weights, choose_terms

_ROWS, _SHARES = (2500, 7500), (0.7, 0.4)
"""How much of the linear model is taken. Trees add to a line more easily than they undo
one, and on many rows they find it themselves."""
_LEVEL_SHARE = 0.2  # trees follow levels exactly, and these often act only together
_STEP_HEIGHT = 0.35  # of the noise: the steps' errors add about 1% to its variance
_N_FOLDS = 4
_OFTEN = 0.02  # of the rows
_HEAVY = 10  # times the weight that nine rows in ten keep below


class Reach(NamedTuple):
    """The largest table that gets a linear start."""

    cells: int
    """Of the design, rows times terms, and of the effects, bins times outputs."""
    side: int
    """The fewer of rows and terms."""


class Opening(NamedTuple):
    """One seed's trees from before its first round, with their nodes' gains."""

    forest: Forest
    gains: np.ndarray
    baseline_loss: float
    """The mean loss without them."""


class LinearStart:
    """Gives each seed the linear model of the rows that it trains on."""

    def __init__(
        self,
        data: Binned,
        bins: Bins,
        is_free: np.ndarray,
        loss: Loss,
        target: np.ndarray,
        weight: np.ndarray,
        n_outputs: int,
        reach: Reach,
        groups: np.ndarray | None,
    ) -> None:
        """Prepare the model of the free columns, if the table is in `reach`."""
        self.data, self.loss, self.target = data, loss, target
        self.n_outputs, self.is_in_reach, n_rows = n_outputs, False, len(weight)
        self.share = float(np.interp(n_rows, _ROWS, _SHARES))
        a_column = max(n_rows, int(data.n_bins.max()) * n_outputs)
        if data.entries is not None or a_column * len(data.n_bins) > reach.cells:
            return
        self.cap = _HEAVY * max(np.partition(weight, at := n_rows * 9 // 10)[at], 1)
        self.weights = tame = bin_weights(data, weight)
        if weight.max() > self.cap:
            tame = bin_weights(data, np.minimum(weight, self.cap))
        is_used = is_free & (data.doubts[: len(is_free)] < 0.5)
        self.terms = terms = choose_terms(data, bins, tame, is_used)
        if n_rows * terms.size > reach.cells or min(n_rows, terms.size) > reach.side:
            return
        rows = self._at_baseline(np.pad(weight, (0, target.shape[-1] - n_rows)))
        design, trial = terms.design(data.by_column[:, :n_rows]), None
        if groups is not None and np.ptp(groups):
            folds = np.unique_inverse(groups)[1] % _N_FOLDS
            trial = self._trial(rows, np.arange(n_rows), folds)
        self.model, self.is_in_reach = LinearModel(design, loss, rows, trial), True

    def holds_on(self, weight: np.ndarray, held_weight: np.ndarray, most: int) -> bool:
        """Tell if it saves half the held-out loss that a larger penalty would save.

        It looks at no more than about `most` cells of the held-out rows.
        """
        trained, held = np.flatnonzero(weight), np.flatnonzero(held_weight)
        held = held[:: len(held) * self.terms.size // most + 1]
        rows = self._at_baseline(weight)
        rows.weight[held] = held_weight[held] / held_weight.max()
        folds = np.repeat([-1, 0], [len(trained), len(held)])
        trial = self._trial(rows, np.append(trained, held), folds)
        losses = trial.losses(self.model.penalties)
        return bool(losses[0] <= losses.min() / 2)

    def crosses(self, zero: Any, weight: np.ndarray) -> bool:
        """Tell if it often predicts a sign that a target never has. That is no line.

        `zero` is in the target's units, and the scores must be too.
        """
        is_used = weight > 0
        target = self.target.reshape(self.n_outputs, -1)[:, is_used] - zero
        signs = np.c_[np.all(target >= 0, axis=1) * 1 - np.all(target <= 0, axis=1)]
        if not signs.any():
            return False
        rows = self._at_baseline(weight)
        baseline = rows.scores[:, :1].copy()
        self.model.fit(rows)
        scores = baseline + self.share * (rows.scores[:, is_used] - baseline) - zero
        return bool(np.mean(signs * scores < 0) > _OFTEN)

    def _trial(self, rows: Rows, taken: np.ndarray, folds: np.ndarray) -> Trial:
        design = self.terms.design(self.data.by_column[:, taken])
        return Trial(design, *first_derivatives(self.loss, rows, taken), folds)

    def _at_baseline(self, weight: np.ndarray) -> Rows:
        weights = aligned_zeros((2, len(weight)), np.float32)
        weights[0] = np.minimum(weight, self.cap)
        baseline = np.c_[self.loss.baseline(self.target, weights[0], self.n_outputs)]
        return self.loss.rows(self.target, weights, baseline, is_random=True)

    def open(
        self, weight: np.ndarray, recipe: Recipe, seed: int
    ) -> tuple[Opening, np.ndarray]:
        """Return a seed's opening trees, and their scores on all rows."""
        rows, n_columns = self._at_baseline(weight), len(self.weights)
        baseline = rows.scores[:, 0].copy()
        shifts, slopes, before, after = self.model.fit(rows)
        effects = self.terms.effects(slopes, n_columns)
        shares = self.weights / self.weights[0].sum()
        means = shares[:, None] @ effects
        effects -= means
        effects *= np.where(self.data.categorical, _LEVEL_SHARE, self.share)[
            :, None, None
        ]
        variances = np.einsum("cb,cbk,cbk->c", shares, effects, effects)
        effects[0] += baseline + self.share * (shifts + means.sum(axis=0))

        checkpoint()
        forest = self._as_trees(effects, recipe.n_trees, seed)
        # Rounds count a split's whole gain each time that they take a share of it.
        gain = (
            max(before - after, 0)
            * self.share
            * (2 - self.share)
            / recipe.learning_rate
        )
        gains = np.zeros(len(forest.nodes))
        gains[forest.starts[:n_columns, NODES]] = (
            gain * variances / (variances.sum() or 1)
        )
        scores = aligned_zeros(rows.scores.shape, np.float64)
        is_single = recipe.n_trees == self.n_outputs
        bins, scratch = self.data.by_column, prediction_scratch()
        add_trees(forest, is_single, 0, count_trees(forest), bins, scratch, scores)
        baseline_loss = before * self.loss.slope / rows.weight.sum(dtype=float)
        return Opening(forest, gains, baseline_loss), scores

    def _as_trees(self, effects: np.ndarray, n_kinds: int, seed: int) -> Forest:
        """Write a tree for each column: for all outputs, or for each, as rounds do."""
        rng = np.random.default_rng([seed, 3])
        height = _STEP_HEIGHT * self.model.noise / np.sqrt(len(effects))
        outputs = range(n_kinds) if n_kinds == self.n_outputs else [ALL_OUTPUTS]
        return join(
            [
                make_staircases(own, self.weights, self.data, height, output, rng)
                for output, own in zip(
                    outputs, np.split(effects, n_kinds, 2), strict=True
                )
            ]
        )

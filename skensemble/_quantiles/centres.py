"""Boosters that predict each row's centre, and their errors on held-out rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import GradientBoostingSquared
from .._core.workers import Workers
from .observations import MAX_REFERENCES, MIN_FOLDS, Observations, deal_folds
from .scale import TargetScale

_RATE_GROWTH = 0.006  # a table with much to learn then needs half the rounds
# These two keep a saved model from growing with the table.
_MAX_ROUNDS, _MAX_LEAVES = 1000, 64
_ROWS_FOR_MAX_LEAVES = 64_000  # where the booster's own rule reaches that
_AMPLE_ROWS, _AMPLE_GROUPS = 120_000, 5000


def choose_settings(parameters: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """Return one booster's parameters, from those of the estimator."""

    def is_auto(name: str) -> bool:
        return isinstance(parameters[name], str) and parameters[name] == "auto"

    settings = parameters | {"n_seeds": 1, "n_jobs": None, "verbose": 0}
    if is_auto("learning_rate"):
        # Twice the rate of a booster for the mean: intervals hardly widen by it.
        settings["learning_rate"] = min(max(0.09 * (n_rows / 5000) ** 0.3, 0.08), 0.3)
        settings["learning_rate_growth"] = _RATE_GROWTH
    if parameters["n_estimators"] is None and (
        is_auto("early_stopping") or parameters["early_stopping"] is True
    ):
        settings |= {"n_estimators": _MAX_ROUNDS, "early_stopping": True}
    is_large = n_rows > _ROWS_FOR_MAX_LEAVES
    if is_large and is_auto("max_leaf_nodes") and parameters["max_depth"] is None:
        settings["max_leaf_nodes"] = _MAX_LEAVES
    return settings


def _set_aside(
    rows: Observations, seed: int
) -> tuple[Observations, Observations | None]:
    """Split off rows for all boosters to hold out, if the table can spare them.

    Their residuals are those of the boosters' mean, which errs less than one does.
    """
    n_rows = len(rows.target)
    if n_rows < _AMPLE_ROWS or (
        rows.groups is not None and len(np.unique(rows.groups)) < _AMPLE_GROUPS
    ):
        return rows, None
    is_held = deal_folds(rows, max(n_rows // MAX_REFERENCES, 6), seed) == 0
    return rows.take(np.flatnonzero(~is_held)), rows.take(np.flatnonzero(is_held))


class CrossFit:
    """Trains boosters that each hold out a fold of `rows`, or all of `validation`."""

    def __init__(
        self,
        rows: Observations,
        validation: Observations | None,
        scale: TargetScale,
        settings: dict[str, Any],
        seeds: np.ndarray,
    ) -> None:
        self.seed, *self.seeds = seeds.tolist()
        if validation is None:
            rows, validation = _set_aside(rows, self.seed)
        self.rows, self.scale, self.settings = rows, scale, settings
        self.held_out = rows if validation is None else validation
        n_folds = max(len(self.seeds), MIN_FOLDS)
        self.folds = deal_folds(self.held_out, n_folds, self.seed)
        if validation is None:  # there may be fewer groups than boosters
            self.seeds = self.seeds[: self.folds.max() + 1]
        self.boosters: list[Any] = []
        self.sums, self.votes = np.zeros((2, len(self.folds)))

    def _train(self, k: int) -> tuple[Any, np.ndarray, np.ndarray]:
        rows, weight, is_held = self.rows, self.rows.weight, self.folds == k
        if self.held_out is rows:
            weight = weight * ~is_held
        else:
            is_held[:] = True
        held = self.held_out.take(np.flatnonzero(is_held))
        booster = GradientBoostingSquared(**self.settings)
        booster.set_params(random_state=self.seeds[k]).fit(
            rows.table,
            self.scale.tame(rows.target),
            weight,
            X_val=held.table,
            y_val=self.scale.tame(held.target),
            sample_weight_val=held.weight,
        )
        return booster, is_held, booster.predict(held.table)

    def train(self, waves: list[slice], workers: Workers) -> Iterator[None]:
        """Train the boosters, yielding after each wave of them."""
        for wave in waves:
            trained = workers.map(self._train, range(len(self.seeds))[wave])
            for booster, is_held, centres in trained:
                self.boosters.append(booster)
                self.sums[is_held] += centres
                self.votes[is_held] += 1
            yield

    def references(self) -> tuple[Observations, np.ndarray, np.ndarray]:
        """Return the rows held out so far, with their centres and their folds.

        Forests keep the boosters' folds if they can. With others, they could learn
        one booster's errors, which new rows do not share.
        """
        known = np.flatnonzero(self.votes)[:MAX_REFERENCES]
        rows, folds = self.held_out.take(known), self.folds[known]
        if not self.votes.all() or len(np.unique(folds)) <= self.folds.max():
            folds = deal_folds(rows, MIN_FOLDS, self.seed)
        return rows, self.sums[known] / self.votes[known], folds

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that come from the boosters."""
        shares = sum(booster.feature_importances_ for booster in self.boosters)
        return {
            "_boosters": list(self.boosters),
            "n_iter_": np.concatenate([booster.n_iter_ for booster in self.boosters]),
            "learning_rate_": self.boosters[0].learning_rate_,
            "feature_importances_": shares / (np.sum(shares) or 1),
        }

"""What both forests share: their parameters' rules, and their fit."""

import re
import warnings
import zlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.base import fit_method
from .._core.progress import Progress
from .._core.workers import Workers
from .._inputs.indexing import check_groups
from .._inputs.parameters import CALLABLE, FLAG, NONE, Rule, instance_of, integer, real
from .._inputs.rows import DistinctRows
from .._inputs.seeds import member_seeds
from .._simd.arrays import blocks
from .._tree.base import MAX_TREES, TREE_RULES, both_classes, each_label
from .._tree.forest import count_trees, join
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import Forest
from .._tree.links import by_row
from .._tree.monotonic import SIGNS, read_signs
from .._tree.training import TrainingSet, feature_shares
from .bagger import Bagger
from .docs import documented
from .draws import MAX_DRAWS, Draws, Sampling
from .members import NO_GAINS, TreeSequence
from .out_of_bag import make_scorer
from .settings import FOR_CLASSES, FOR_NUMBERS, TreeSettings

_TREES_PER_REPORT = 4


def _floats(rule: Rule) -> Rule:
    """Keep integers out of a rule for shares, as they would be counts."""
    return Rule(
        rule.description.replace("number", "float"),
        lambda value: rule.accepts(value) and not isinstance(value, Integral),
    )


def _count_or_share(value: Any) -> int | float:
    return int(value) if isinstance(value, Integral) else float(value)


class Bagging(TreeSequence):
    """The base of both forests."""

    _takes_several_targets = True
    _tally: tuple[Any, ...] | None = None
    """The out-of-bag sums so far, from which a warm start goes on."""

    _rules: ClassVar[dict[str, Rule]] = TREE_RULES | {
        "n_estimators": integer(1, MAX_TREES),
        "min_samples_split": integer(2, 2**29) | _floats(real(0, 1, "(]")),
        "min_samples_leaf": integer(1, 2**29) | _floats(real(0, 1, "()")),
        "min_weight_fraction_leaf": real(0, 0.5, "[]"),
        "max_leaf_nodes": NONE | integer(2),
        "min_impurity_decrease": real(0),
        "monotonic_cst": SIGNS,
        "max_samples": NONE | integer(1, MAX_DRAWS) | _floats(real(0, MAX_DRAWS, "()")),
        "bootstrap": FLAG,
        "oob_score": FLAG | instance_of(str, "a scorer's name") | CALLABLE,
        "warm_start": FLAG,
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}
    members_are_trees = True
    """Tells `metrics` that a member is no run of this model, but one of its trees."""

    criterion: Any
    max_depth: Any
    min_samples_split: Any
    min_samples_leaf: Any
    min_weight_fraction_leaf: Any
    max_features: Any
    max_leaf_nodes: Any
    min_impurity_decrease: Any
    max_samples: Any
    bootstrap: Any
    oob_score: Any
    warm_start: Any
    random_state: Any

    @fit_method
    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees.

        Parameters
        ----------
        $training_on_several
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster. Trees draw whole clusters, so that a row is scored
            out of bag by trees that saw none of its own.

        $returns_self
        """
        return self._fit(X, y, sample_weight, weight=sample_weight, groups=groups)

    def _find_bins(self, training: TrainingSet, workers: Workers) -> Bins:
        return (
            Bins(*self._bins)
            if self._is_warm
            else super()._find_bins(training, workers)
        )

    @property
    def _keeps_ranges(self) -> bool:
        """Beside deep trees they cost nothing, and a warm start may come later."""
        return True

    def _count_grown(self) -> int:
        return len(self.seeds_)

    def _sampling(self) -> Sampling:
        size = _count_or_share(1.0 if self.max_samples is None else self.max_samples)
        if not self.bootstrap and isinstance(size, float) and size > 1:
            raise ValueError(
                f"max_samples={size} asks for more rows than there are, which needs "
                "bootstrap=True."
            )
        return Sampling(bool(self.bootstrap), size)

    def _tree_settings(self, bins: Bins) -> TreeSettings:
        return TreeSettings(
            criterion=(FOR_CLASSES | FOR_NUMBERS)[self.criterion],
            max_depth=int(self.max_depth or 2**31),
            min_rows=_count_or_share(self.min_samples_leaf),
            min_split=_count_or_share(self.min_samples_split),
            min_weight=float(self.min_weight_fraction_leaf),
            max_leaves=int(self.max_leaf_nodes or 0),
            min_decrease=float(self.min_impurity_decrease),
            n_candidates=self._count_candidates(self.max_features),
            signs=read_signs(self)[bins.feature],
        )

    def _reweighing(self, training: TrainingSet) -> dict[str, Any]:
        """Return the class weights that `Draws` applies to the rows of each tree."""
        return {}

    def _grow(
        self,
        training: TrainingSet,
        bins: Bins,
        workers: Workers,
        progress: Progress,
        weight: Any,
        groups: Any,
    ) -> None:
        groups = check_groups(groups, len(training.target))
        if groups is not None and groups.max() == 0:
            raise ValueError("groups has one group only, so all trees would be alike.")
        self._warn_if_idle()
        for name in [*vars(self)]:
            if re.fullmatch("oob_.*_|_views|_is_member", name):
                delattr(self, name)
        rows = DistinctRows(training.X, training.target, training.weight, groups)
        reweighing = self._reweighing(training)
        draws = Draws(training, rows, self._sampling(), groups, **reweighing)
        bagger = Bagger(training, bins, draws, self._tree_settings(bins), workers)
        if self.oob_score and not draws.leaves_rows_out:
            raise ValueError(
                "oob_score needs rows that a tree has not seen: set bootstrap=True, or "
                "a lower max_samples."
            )
        tally = self._tally if self._is_warm else None
        self._add_trees(bagger, workers, progress)
        self._tally = None
        if self.oob_score:
            self._score_out_of_bag(bagger, tally, weight, workers)

    def _warn_if_idle(self) -> None:
        adds_score = self.oob_score and not hasattr(self, "oob_score_")
        if self._is_warm and self.n_estimators == len(self.seeds_) and not adds_score:
            warnings.warn(
                f"With warm_start, this fit adds no tree to the {self.n_estimators} "
                "that are grown. Raise n_estimators, or set warm_start=False.",
                UserWarning,
                stacklevel=7,
            )

    def _urns_with(self, draws: Draws) -> list[Any]:
        """Return each tree's urn. Warm starts on the same table share one."""
        urn, old = draws.urn.saved(), self._urns if self._is_warm else []
        if old and old[-1] and all(map(np.array_equal, urn, old[-1])):
            urn = old[-1]
        return old + [urn] * (self.n_estimators - len(old))

    def _add_trees(self, bagger: Bagger, workers: Workers, progress: Progress) -> None:
        seeds = member_seeds(self.random_state, self.n_estimators)
        n_old = len(self.seeds_) if self._is_warm else 0
        forests, gains = [], np.zeros(len(bagger.bins.feature))
        draws: int | None = bagger.draws.fingerprint
        urns, tree_gains = self._urns_with(bagger.draws), [NO_GAINS]
        if self._is_warm:
            seeds[:n_old] = self.seeds_
            forests, gains = [Forest(*self._forest)], self._gains.copy()
            draws = draws if draws == self._draws else None
            tree_gains = [self._tree_gains]
        if self.oob_score and draws is None:
            raise ValueError(
                "With warm_start, oob_score needs the same rows, weights, groups, "
                "bootstrap and max_samples in every fit."
            )
        step = _TREES_PER_REPORT * workers.n_threads if progress.watched else 1024
        batches = blocks(len(seeds) - n_old, step)

        def steps() -> Iterator[None]:
            for batch in batches:
                grown = workers.map(bagger.grow, seeds[n_old:][batch])
                for k, (tree, gain) in enumerate(grown, n_old + batch.start):
                    forests.append(tree)
                    np.add(gains, gain := gain / (gain.sum() or 1), out=gains)
                    used = gain.nonzero()[0]
                    tree_gains.append((used + k * len(gain), gain[used]))
                yield

        def fitted() -> dict[str, Any]:
            forests[:] = [join(forests)]
            tree_gains[:] = [tuple(map(np.concatenate, zip(*tree_gains, strict=True)))]
            n_trees = count_trees(forests[0])
            shares = feature_shares(gains, bagger.bins, self.n_features_in_)
            return {
                "_forest": tuple(forests[0]),
                "_gains": gains.copy(),
                "_tree_gains": tree_gains[0],
                "_draws": draws,
                "_urns": urns[:n_trees],
                "seeds_": seeds[:n_trees],
                "feature_importances_": shares,
            }

        progress.follow(steps(), "trees", len(batches), fitted)

    def _score_out_of_bag(
        self, bagger: Bagger, tally: Any, sample_weight: Any, workers: Workers
    ) -> None:
        target, classes = bagger.training.target, getattr(self, "classes_", None)
        score = make_scorer(self.oob_score, target, sample_weight, classes)
        # The sums are by row of X, so they hold only if those come in the same order.
        about = [zlib.crc32(bagger.rows.order.data), repr(self.oob_score)]
        if tally is None or tally[0] != about:
            tally = about, np.zeros((self._n_outputs, len(target))), 0.0, []
        _, sums, votes, scores = tally
        forest, scores = Forest(*self._forest), list(scores)
        for is_out, outputs in bagger.out_of_bag(
            forest, self.seeds_, len(scores), workers
        ):
            sums, votes = sums + outputs, votes + is_out
            try:
                scores.append(score(sums, votes))
            except ValueError:  # the first few trees' rows may lack a class
                if len(scores) + 1 == len(self.seeds_):
                    raise
                scores.append(np.nan)
        self._tally = (about, sums, votes, scores) if self.warm_start else None
        self.oob_scores_, self.oob_score_ = np.array(scores), scores[-1]
        means = sums / np.where(votes > 0, votes, np.nan)
        if classes is None:
            self.oob_prediction_ = by_row(means)
        elif self.n_targets_ > 1:
            self.oob_decision_function_ = np.stack(each_label(means), axis=-1)
        else:
            self.oob_decision_function_ = both_classes(means)

    def _mean(self, X: Any) -> np.ndarray:
        return self._sum_of_trees(X) / len(self.seeds_)

    def _members(self, X: Any) -> np.ndarray:
        return self._predictor(X).sums(range(len(self.seeds_) + 1))

    def _is_sound(self) -> bool:
        n_trees = count_trees(Forest(*self._forest))
        return super()._is_sound() and n_trees == len(self.seeds_) == len(self._urns)

"""What a loss is, and the basic ones. Each class holds all that is particular to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._simd.arrays import aligned_zeros
from .._simd.jit import kernel
from .._simd.vector import LANES, convert, load, maximum, splat, store, where
from .._simd.vector_math import exp, log, log1p
from .._tree.links import EACH_SIGMOID, IDENTITY, SIGMOID, SOFTMAX, Link
from .._tree.training import target_scale, target_spreads
from .kernels.derivatives import Leaves, Rows, put_derivatives, put_loss

_BY_NAME: dict[str, type["Loss"]] = {}


class TargetUnits(NamedTuple):
    """Kernels see each `(value - offset) / scale`, and the true loss over `of_loss`."""

    offset: Any = 0.0
    scale: Any = 1.0
    score_offset: Any = 0.0
    score_scale: Any = 1.0
    """Each is a number, or for several targets a column, (targets, 1)."""
    of_loss: float = 1.0


@dataclass
class Loss(ABC):
    """A loss. Its fields are taken from the estimator's parameters of those names."""

    link: ClassVar[Link] = IDENTITY
    unit_hessian: ClassVar[bool] = False
    """Whether a row's hessian is its weight, so that histograms need not hold both."""
    is_newton: ClassVar[bool] = True
    """Whether leaves take the step that the split search foresaw."""
    is_python: ClassVar[bool] = False
    """Whether `prepare` must run before each round."""
    slope: ClassVar[float] = 0.0
    """The loss's fall for a unit of residual. With 0, there is no linear start."""
    min_hessian: ClassVar[float] = 1e-3
    """The least curvature, in rows, on which a Newton step is taken."""
    max_dispersion: ClassVar[float] = np.inf
    """The most that a cut of pure noise is taken to gain."""
    floor: ClassVar[float] = 1e-6
    """Below this share of the first loss, progress is measured against that share."""

    def __init_subclass__(cls, name: str | None) -> None:
        if name:
            _BY_NAME[name] = cls

    def check_target(self, target: np.ndarray, name: str) -> None:  # noqa: B027
        """Refuse values for which the loss is not defined."""

    def units(self, target: np.ndarray) -> TargetUnits:
        """Return units that keep the derivatives within float32."""
        return TargetUnits()

    def units_of_each(self, targets: np.ndarray, weight: np.ndarray) -> TargetUnits:
        """Return the units of several targets. Their loss is the mean in those."""
        return TargetUnits(of_loss=1 / targets.shape[1])

    def least_leaf(self, is_random: bool) -> float:
        """Return the least curvature of a leaf. Unless `is_random`, be the textbook."""
        return self.min_hessian

    def parameters(self, rows: Rows, is_random: bool) -> np.ndarray:
        """Return the numbers that one seed's kernels need, and may change."""
        return np.array(astuple(self), np.float64)

    def rows(
        self,
        target: np.ndarray,
        weights: Iterable[np.ndarray],
        scores: np.ndarray,
        is_random: bool,
        n_mixes: int = 0,
    ) -> Rows:
        """Allocate rows with these first scores, and room for mixes of the outputs."""
        (weight, held_weight), n_rows = weights, target.shape[-1]
        rows = Rows(
            target.ravel(),
            weight,
            held_weight,
            scores=aligned_zeros((len(scores), n_rows), np.float64),
            residuals=aligned_zeros((len(scores) + n_mixes, n_rows), np.float32),
            hessians=aligned_zeros((len(scores) + n_mixes, n_rows), np.float32),
            parameters=np.empty(0),
        )
        rows.scores[:] = scores
        return rows._replace(parameters=self.parameters(rows, is_random))

    def left_out(self, target: np.ndarray) -> np.ndarray | None:
        """Return the part of each row's loss that would swamp `derive`'s sum."""
        return None

    def prepare(self, rows: Rows, n_rows: int) -> None:  # noqa: B027
        """Update the `parameters` for the scores so far."""

    @abstractmethod
    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        """Return the best constant score of each output."""

    @staticmethod
    @abstractmethod
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        """A kernel that calls `put_loss` and `put_derivatives` on each 16 rows."""

    @staticmethod
    @kernel
    def fit_leaves(rows: Rows, leaves: Leaves, n_values: int) -> None:
        """Set the leaves' values, by default to Newton's step."""
        for k in range(n_values):
            leaves.values[k] = leaves.residuals[k] / leaves.curvatures[k]


def make_loss(name: str, model: object) -> Loss:
    """Return the loss of a name, with the parameters that `model` has for it."""
    if (kind := _BY_NAME.get(name)) is None:
        raise ValueError(f"loss must be one of {sorted(_BY_NAME)}; got {name!r}.")
    return kind(*(getattr(model, field.name) for field in fields(kind) if field.init))


def regression_losses() -> list[str]:
    """Return the names of the losses for numbers."""
    return [
        name for name, kind in _BY_NAME.items() if not issubclass(kind, Multinomial)
    ]


class SquaredError(Loss, name="squared_error"):
    """The square of target less score."""

    unit_hessian, min_hessian, slope = True, 0.0, 2.0

    def units(self, target: np.ndarray) -> TargetUnits:
        offset, scale = float(target[0]), target_scale(target - target[0])
        return TargetUnits(offset, scale, offset, scale, of_loss=scale**2)

    def units_of_each(self, targets: np.ndarray, weight: np.ndarray) -> TargetUnits:
        offset, scale = np.c_[targets[0]], np.c_[target_spreads(targets, weight)]
        return TargetUnits(offset, scale, offset, scale, of_loss=1 / len(scale))

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        return np.ravel(np.average(target, -1, weight))

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        for k in range(len(rows.scores)):
            target, scores = rows.target[k * len(rows.weight) :], rows.scores[k]
            for i in range(start, stop, LANES):
                error = load(target, i, LANES) - load(scores, i, LANES)
                residual = convert(error, np.float32)
                put_loss(rows, i, residual * residual, sums)
                put_derivatives(rows, k, i, residual, splat(np.float32(1), LANES), sums)


class Multinomial(Loss, name="multinomial"):
    """The log loss of three or more classes, with a score for each."""

    link, floor = SOFTMAX, 0.3  # separable classes would else improve for ever
    max_dispersion = 4.0  # confident rows have next to no curvature
    slope = 1.0

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        totals = np.bincount(target.astype(np.intp), weight, max(n_outputs, 2))
        logs = np.log(np.maximum(totals / totals.sum(), 1e-15))  # a class may weigh 0
        return np.diff(logs) if n_outputs == 1 else logs - logs.mean()

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        for i in range(start, stop, LANES):
            target, total = load(rows.target, i, LANES), splat(np.float32(0), LANES)
            top = own = load(rows.scores, i, LANES)
            for k in range(1, len(rows.scores)):
                score = load(rows.scores[k], i, LANES)
                top, own = maximum(top, score), where(target == k, score, own)
            for k in range(len(rows.scores)):
                logit = convert(load(rows.scores[k], i, LANES) - top, np.float32)
                odds = exp(maximum(logit, -40.0))  # subnormal products would be slow
                store(rows.residuals[k], i, odds)
                total += odds
            put_loss(rows, i, log(total) + convert(top - own, np.float32), sums)
            for k in range(len(rows.scores)):
                p = load(rows.residuals[k], i, LANES) * (1.0 / total)
                residual = where(target == k, 1.0 - p, -p)
                put_derivatives(rows, k, i, residual, p * (1.0 - p), sums)


class Binomial(Multinomial, name="binomial"):
    """The log loss of two classes, from the second's log-odds."""

    link = SIGMOID

    @staticmethod
    @kernel
    def derive(rows: Rows, start: int, stop: int, sums: np.ndarray) -> None:
        for k in range(len(rows.scores)):
            target, scores = rows.target[k * len(rows.weight) :], rows.scores[k]
            for i in range(start, stop, LANES):
                logit = convert(load(scores, i, LANES), np.float32)
                positive = load(target, i, LANES) > 0
                # The less likely class's probability keeps its digits; 1 - p would not.
                odds = exp(-abs(logit))
                likely = 1.0 / (1.0 + odds)
                unlikely, is_wrong = odds * likely, (logit > 0) ^ positive
                miss = where(is_wrong, likely, unlikely)
                put_loss(rows, i, log1p(odds) + where(is_wrong, abs(logit), 0.0), sums)
                residual = where(positive, miss, -miss)
                put_derivatives(rows, k, i, residual, likely * unlikely, sums)


class Multilabel(Binomial, name="multilabel"):
    """The mean log loss of several labels, from each one's log-odds."""

    link = EACH_SIGMOID

    def baseline(self, target: np.ndarray, weight: np.ndarray, n_outputs: int) -> Any:
        # A rare label's rows may all be held out, and must not then seem impossible.
        on, off = (
            np.maximum((own * weight).sum(1), 0.5) for own in (target, 1 - target)
        )
        return np.log(on / off)

"""Raw tables as scaled numbers, for the members of a stack that are not trees."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .._core.base import Ensemble, one_step_fit, public
from .._core.docs import shared_docs
from .._inputs.mixed import learn_table, read_table, upgrade_reading
from .._inputs.parameters import real
from .._tree.kernels.binning import merge_rounded
from .sampling import sample_rows, tempered

_SAMPLE = 10_000
_MAX_DENSE_COLUMNS = 256
"""A sparse table that is wider stays sparse."""
_MAX_LEVELS, _RAREST_LEVEL = 32, 0.005
LEVEL_DISTANCE = 1.5
_REACH = 5
"""Standard deviations, beyond which a value is clipped."""
_GAP = 20
"""A value this many times farther out than the last has no say in the scale."""

_documented = shared_docs()


@public
@_documented
class TableEncoder(TransformerMixin, Ensemble):
    """Turn any table that the tree models take into finite, scaled float32 columns.

    Numbers are standardized and clipped, and missing ones become the mean and get
    a column that marks them. The common levels of a category get a column each;
    ordered levels get a number too. A wide sparse table is only scaled.

    Parameters
    ----------
    rank_share : float, default=0.0
        How much of a number's rank is mixed into its value, to even out skew.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        As in the tree models.
    $verbose
    """

    _rules: ClassVar = {"rank_share": real(0, 1, "[]")}
    _takes = ("sparse", "allow_nan")
    categories_: list[Any]
    n_features_in_: int
    _ordered: list[int]

    def __init__(
        self,
        rank_share: float = 0.0,
        *,
        categorical_features: Any = "from_dtype",
        verbose: int = 0,
    ) -> None:
        self.rank_share = rank_share
        self.categorical_features = categorical_features
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @one_step_fit
    @_documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's encoding.

        $fit
        """
        table, weight = learn_table(self, X, sample_weight)
        n_rows, n_columns = table.shape
        self._sparse_scale, self._recipes = None, []
        if sparse.issparse(table) and n_columns > _MAX_DENSE_COLUMNS:
            kept = _finite(table if weight is None else table[weight > 0])
            largest = np.ravel(abs(kept).max(axis=0).toarray())
            self._sparse_scale = np.where(largest > 0, largest, np.inf)
            return self
        rows, weight = sample_rows(table, np.zeros(n_rows), tempered(weight), _SAMPLE)
        weight = _rounded(weight)
        for j, column in enumerate(_columns(table)):
            values = column[rows].astype(np.float64)
            if self.categories_[j] is None:
                recipes = _learn_numbers(values, weight, self.rank_share)
            elif j in self._ordered:
                recipes = _learn_scale(values, weight, self.rank_share)
            else:
                recipes = _learn_levels(values, weight)
            self._recipes.append(list(recipes))
        return self

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        upgrade_reading(self)

    @_documented
    def transform(self, X: Any) -> Any:
        """Return the encoded table.

        $returns_table
        """
        self._check_fitted()
        used = np.flatnonzero(list(map(len, self._recipes))) if self._recipes else None
        table = read_table(self, X, used)
        if self._sparse_scale is not None:
            table = _finite(
                np.column_stack(table) if isinstance(table, list) else table
            )
            table.data = (table.data / self._sparse_scale[table.indices]).clip(-1, 1)
            return table.astype(np.float32)
        width = max(sum(map(len, self._recipes)), 1)
        encoded = np.zeros((width, table.shape[0]), np.float32)
        outputs = iter(encoded)
        for column, recipes in zip(_columns(table), self._recipes, strict=True):
            for kind, *details in recipes:
                next(outputs)[:] = _apply(column, kind, *details)
        return np.ascontiguousarray(encoded.T)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of `transform`: "age", "age_missing", "town_Ely".

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X, if it had none.

        Returns
        -------
        ndarray of str
            The names.
        """
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self._sparse_scale is not None:
            return inputs
        names = [
            _name(name, levels, *recipe)
            for name, levels, recipes in zip(
                inputs, self.categories_, self._recipes, strict=True
            )
            for recipe in recipes
        ]
        return np.array(names or ["constant"], dtype=object)

    def _check_loaded(self) -> None:
        if hasattr(self, "_recipes"):
            columns = (
                self._recipes if self._sparse_scale is None else self._sparse_scale
            )
            self._refuse_unless(
                len(columns) == len(self.categories_) == self.n_features_in_
            )


def _rounded(weight: np.ndarray) -> np.ndarray:
    """Round weights to six bits, so that their last digits change no bit of output.

    Models that sample rows by their content would else draw other rows.
    """
    mantissa, exponent = np.frexp(weight / np.quantile(weight, 0.5, method="lower"))
    rounded = np.ldexp(np.floor(64 * mantissa + 0.43), exponent)  # no tie at a half
    return rounded / rounded.mean()


def _name(column: str, levels: Any, kind: str, *details: Any) -> str:
    if kind == "curve":
        return column
    return f"{column}_{levels[details[0]] if kind == 'level' else kind}"


def _apply(column: np.ndarray, kind: str, *details: Any) -> np.ndarray:
    if kind == "curve":
        return np.nan_to_num(np.interp(column, *details), copy=False)
    if kind == "level":
        return (column == details[0]) * LEVEL_DISTANCE
    return column != column


def _columns(table: Any) -> Iterator[np.ndarray]:
    if sparse.issparse(table):
        table = table.toarray()
    return iter(table if isinstance(table, list) else table.T)


def _finite(table: Any) -> Any:
    table = sparse.csr_array(table, dtype=np.float64, copy=True)
    table.data[~np.isfinite(table.data)] = 0
    return table


def _learn_levels(codes: np.ndarray, weight: np.ndarray) -> Iterator[tuple[Any, ...]]:
    shares = np.bincount(np.nan_to_num(codes + 1).astype(int), weight) / len(weight)
    common = np.argsort(-shares, kind="stable")[:_MAX_LEVELS]
    n_present = np.count_nonzero(shares)
    # Of two levels one says it all, and one level says nothing.
    for level in common[: n_present - 1 if n_present <= 2 else n_present].tolist():
        if shares[level] >= _RAREST_LEVEL:
            yield ("level", level - 1) if level else ("missing",)


def _bulk_moments(knots: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Return the mean and spread of sorted values, without those past a wide gap.

    One typing error, or a code such as -9999, would else flatten all the others.
    A long tail has no such gap.
    """
    low, middle, high = knots[np.searchsorted(shares.cumsum(), [0.099, 0.499, 0.901])]
    if high > low:
        distances = np.abs(knots - middle)
        steps = np.sort(distances).clip(high - low)
        near = distances <= steps[:-1][steps[1:] > _GAP * steps[:-1]].min(
            initial=np.inf
        )
        knots, shares = knots[near], shares[near] / shares[near].sum()
    mean, unit = shares @ knots, np.ptp(knots)
    return mean, unit * np.sqrt(shares @ np.square((knots - mean) / unit))


def _learn_scale(
    codes: np.ndarray, weight: np.ndarray, rank_share: float
) -> Iterator[tuple[Any, ...]]:
    """Encode ordered levels. A rare or new one is a mix of its common neighbours."""
    yield from _learn_numbers(codes, weight, rank_share)
    recipes = _learn_levels(codes, weight)
    common = np.sort([float(r[1]) for r in recipes if r[0] == "level"])
    if len(common) > 2:
        for level in common:
            yield "curve", common, (common == level) * LEVEL_DISTANCE


def _learn_numbers(
    values: np.ndarray, weight: np.ndarray, rank_share: float
) -> Iterator[tuple[Any, ...]]:
    if 0.01 < np.average(np.isnan(values), weights=weight) < 0.99:
        yield ("missing",)
    known = np.abs(values) < 1e150  # larger ones would overflow, and are clipped
    knots, positions = np.unique(values[known], return_inverse=True)
    totals = np.bincount(positions, weight[known])
    if len(knots) < 2 or (n := merge_rounded(knots, totals, len(knots))) < 2:
        return
    knots, shares = knots[:n], totals[:n] / totals[:n].sum()
    ranks = shares.cumsum() - shares / 2
    mean, spread = _bulk_moments(knots, shares)
    ends = mean + spread * np.array([-_REACH, _REACH])
    marks = np.searchsorted(ranks, np.linspace(0, 1, 33)).clip(0, len(knots) - 1)
    points = np.union1d(ends, knots[marks] if rank_share else [])
    standard = ((points - mean) / spread).clip(-_REACH, _REACH)
    even = (np.interp(points, knots, ranks) - 0.5) * np.sqrt(12)
    curve = (1 - rank_share) * standard + rank_share * even
    spread = np.sqrt(shares @ np.square(np.interp(knots, points, curve)))
    yield "curve", points, curve / (spread or 1)

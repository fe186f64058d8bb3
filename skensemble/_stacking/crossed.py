"""The default stack's second booster, which sees the table from another side."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import GradientBoostingLogistic, GradientBoostingRegressor
from .._core.base import Ensemble, one_step_fit, public
from .._core.docs import shared_docs
from .._inputs.mixed import EncodedTable, count_unordered, learn_table, read_table
from .._inputs.names import fitted_names
from .._inputs.parameters import SHARED_RULES, one_of
from .._inputs.targets import check_regression_target, encode_classes
from .._inputs.times import DATES
from .._tree.base import TREE_RULES
from .sampling import sample_rows, tempered

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
Cross = tuple[int, str, float, int]
"""A column, an operation, and a factor on another column."""

_PILOT_ROWS, _PILOT_ROUNDS, _PILOT_RATE = 3000, 16, 0.3
_N_COLUMNS, _N_CROSSES = 5, 10
_FEW_VALUES = 6  # trees cross such columns well enough by themselves
_LIKE_SPREADS = 3  # columns within this factor are taken to share a unit
_IN_ORDER = 0.9  # the correlation of a clock with the rows' positions
_SKEWED = 0.5
_RATE, _RATE_GROWTH = 0.1, 0.003  # brisk, as the first booster does the fine work
_N_SEEDS = 2

_documented = shared_docs(
    crossed="""Trees can follow these only by many small steps. A short first fit finds
    the five numeric features that matter most, and a second their ten best crosses.
    A cross with a date would drift, so dates, and numbers that rise or fall with the
    rows' order, are only subtracted from each other.""",
    parameters="""n_seeds : int or "auto", default="auto"
        The number of boosters that are averaged. ``"auto"`` is 2.
    $table_parameters
    $random_state
    $verbose""",
    attributes="""crosses_ : list of str
        The added columns, such as ``"price / area"``.
    booster_ : estimator
        The booster, which knows the columns by position.
    categories_ : list of length n_features
        The levels of each categorical feature, and None for a numeric one.""",
    fit_groups="""Parameters
    ----------
    $training
    groups : array-like of shape (n_samples,), default=None
        Each row's cluster. Clusters are held out whole.

    $returns_self""",
)


def _crossed(table: EncodedTable, crosses: list[Cross]) -> EncodedTable:
    used = {j for first, _, _, second in crosses for j in (first, second)}
    columns = {j: table.column(j) for j in used}
    with np.errstate(all="ignore"):  # trees take infinity and NaN
        added = [
            OPERATIONS[how](columns[j], by * columns[k]) for j, how, by, k in crosses
        ]
    return table.with_columns(*added)


def _candidates(
    table: EncodedTable, importances: np.ndarray, dates: set[int], positions: np.ndarray
) -> list[Cross]:
    """Return the crosses of the most important columns that hold quantities."""
    spreads: dict[int, float] = {}
    clocks = set(dates)
    for j in np.argsort(-importances)[: np.count_nonzero(importances)].tolist():
        if table.n_levels[j] is not None or len(spreads) == _N_COLUMNS:
            continue
        is_known = np.abs(column := table.column(j)) < 1e150
        values, ranks = np.unique(column[is_known], return_inverse=True)
        if len(values) > _FEW_VALUES:
            spreads[j] = float(np.subtract(*np.quantile(values, [0.8, 0.2])))
            if abs(np.corrcoef(ranks, positions[is_known])[0, 1]) > _IN_ORDER:
                clocks.add(j)
    crosses = []
    for j, k in itertools.combinations(spreads, 2):
        ratio = spreads[j] / spreads[k]
        are_alike = 1 / _LIKE_SPREADS < ratio < _LIKE_SPREADS
        unit = 1.0 if are_alike else float(f"{ratio:.2g}")
        if not clocks & {j, k}:
            crosses += [(j, how, unit if how in "+-" else 1.0, k) for how in OPERATIONS]
        elif clocks >= {j, k} and are_alike:
            crosses.append((j, "-", 1.0, k))
    return crosses


class _Crossed(Ensemble):
    _takes = ("sparse", "allow_nan")
    _rules: ClassVar = {
        "n_seeds": SHARED_RULES["n_seeds"] | one_of("auto"),
        "categorical_features": TREE_RULES["categorical_features"],
    }
    # Groups are always used, so routing need not ask for them.
    __metadata_request__fit: ClassVar = {"groups": True}
    n_features_in_: int
    _times: dict[int, str]

    def __init__(
        self,
        n_seeds: int | str = "auto",
        *,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_seeds = n_seeds
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _encoded(self, table: Any) -> EncodedTable:
        return EncodedTable(table, count_unordered(self))

    def _choose_crosses(
        self, booster: Any, table: EncodedTable, y: np.ndarray, weight: Any
    ) -> list[Cross]:
        rows, weight = sample_rows(table.X, y, weight, _PILOT_ROWS)
        table, y = table.take(rows), y[rows]
        dates = {j for j, kind in self._times.items() if kind.startswith(DATES)}
        if not np.ptp(y):
            return []
        settings: dict[str, Any] = {
            "n_estimators": _PILOT_ROUNDS,
            "learning_rate": _PILOT_RATE,
            "n_seeds": 1,
        }
        if len(getattr(self, "classes_", ())) > 2:
            settings["multi_strategy"] = "multi_output_tree"
        pilot = type(booster)(**booster.get_params() | settings)
        importances = pilot.fit(table, y, weight).feature_importances_
        crosses = _candidates(table, importances, dates, rows)
        if len(crosses) <= _N_CROSSES:
            return crosses
        pilot.fit(_crossed(table, crosses), y, weight)
        best = np.argsort(-pilot.feature_importances_[-len(crosses) :], kind="stable")
        return [crosses[k] for k in best[:_N_CROSSES]]

    def _learn(
        self,
        booster: Any,
        table: Any,
        y: np.ndarray,
        weight: Any,
        tame: Any,
        groups: Any,
    ) -> Self:
        booster.set_params(
            n_seeds=_N_SEEDS if self.n_seeds == "auto" else self.n_seeds,
            learning_rate=_RATE,
            learning_rate_growth=_RATE_GROWTH,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )
        table, names = self._encoded(table), fitted_names(self)
        self._crosses = self._choose_crosses(booster, table, y, tame)
        self.booster_ = booster.fit(
            _crossed(table, self._crosses), y, weight, groups=groups
        )
        names = [name if isinstance(name, str) else f"x{name}" for name in names]
        self.crosses_ = [
            f"{names[j]} {how} {f'{by:g} * ' * (by != 1)}{names[k]}"
            for j, how, by, k in self._crosses
        ]
        return self

    def _read(self, X: Any) -> EncodedTable:
        self._check_fitted()
        return _crossed(self._encoded(read_table(self, X)), self._crosses)

    def _check_loaded(self) -> None:
        if hasattr(self, "booster_"):
            n_columns = self.n_features_in_ + len(self._crosses)
            self._refuse_unless(n_columns == self.booster_.n_features_in_)


@public
@_documented
class CrossedClassifier(ClassifierMixin, _Crossed):
    """Gradient boosting that also sees sums, differences, products and ratios.

    $crossed

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes
    $classes
    """

    @one_step_fit
    @_documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Choose the crosses, and train the booster.

        $fit_groups
        """
        table, weight = learn_table(self, X, sample_weight)
        self.classes_, codes = encode_classes(
            y, table.shape[0], weight, "CrossedRegressor"
        )
        return self._learn(
            GradientBoostingLogistic(),
            table,
            codes,
            weight,
            tempered(weight, codes),
            groups,
        )

    @_documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict probabilities.

        $returns_probabilities
        """
        table = self._read(X)
        return self.booster_.predict_proba(table)

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        $returns_labels
        """
        table = self._read(X)
        return self.classes_[self.booster_.predict(table)]


@public
@_documented
class CrossedRegressor(RegressorMixin, _Crossed):
    """Gradient boosting that also sees sums, differences, products and ratios.

    $crossed

    A skewed target that is never negative gets the Poisson loss, which still aims at
    the mean, but lets effects multiply.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes
    bounds_ : tuple of float
        Predictions are clipped to these, the least and the greatest target.
    """

    @one_step_fit
    @_documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Choose the crosses, and train the booster.

        $fit_groups
        """
        table, weight = learn_table(self, X, sample_weight)
        y, tame = check_regression_target(y, table.shape[0]), tempered(weight)
        kept = slice(None) if tame is None else tame > 0
        self.bounds_ = float(y[kept].min()), float(y[kept].max())
        is_skewed = _is_skewed(y[kept], None if tame is None else tame[kept])
        booster = GradientBoostingRegressor(
            loss="poisson" if is_skewed else "squared_error"
        )
        return self._learn(booster, table, y, weight, tame, groups)

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the mean.

        $returns_values
        """
        table = self._read(X)
        return self.booster_.predict(table).clip(*self.bounds_)


def _is_skewed(y: np.ndarray, weight: np.ndarray | None) -> bool:
    """Tell whether a target is never negative, and has a long upper tail."""
    if y.min() < 0 or not np.ptp(y):
        return False
    errors = y / y.max() - np.average(y / y.max(), weights=weight)
    second, third = (np.average(errors**n, weights=weight) for n in (2, 3))
    return bool(third > _SKEWED * second**1.5)

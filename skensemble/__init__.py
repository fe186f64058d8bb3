"""Fast scikit-learn ensembles, with a confidence interval on every score."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import export, inspection, metrics
    from ._adaboost.estimator import AdaBoostStump
    from ._bagging.estimators import BaggingTree, BaggingTreeRegressor
    from ._boosting.estimators import (
        GradientBoostingLogistic,
        GradientBoostingRegressor,
        GradientBoostingSquared,
    )
    from ._linear.estimator import SeedEnsembleLogisticRegression
    from ._linear.search import SeedEnsembleLogisticRegressionCV
    from ._quantiles.estimator import GradientBoostingQuantile
    from ._seeds.estimator import SeedEnsemble
    from ._stacking.blend import LinearBlend, ProbabilityBlend
    from ._stacking.crossed import CrossedClassifier, CrossedRegressor
    from ._stacking.encoder import TableEncoder
    from ._stacking.estimators import CVStacking, CVStackingRegressor
    from ._stacking.nearby import NearbyClassifier, NearbyRegressor
    from ._stacking.ridge import RidgeRegressor

__version__ = "0.2.0"

# Names load on first use, so a script pays only for the models that it runs.
_MODULES = {
    "AdaBoostStump": "_adaboost.estimator",
    "BaggingTree": "_bagging.estimators",
    "BaggingTreeRegressor": "_bagging.estimators",
    "CVStacking": "_stacking.estimators",
    "CVStackingRegressor": "_stacking.estimators",
    "CrossedClassifier": "_stacking.crossed",
    "CrossedRegressor": "_stacking.crossed",
    "GradientBoostingLogistic": "_boosting.estimators",
    "GradientBoostingQuantile": "_quantiles.estimator",
    "GradientBoostingRegressor": "_boosting.estimators",
    "GradientBoostingSquared": "_boosting.estimators",
    "LinearBlend": "_stacking.blend",
    "NearbyClassifier": "_stacking.nearby",
    "NearbyRegressor": "_stacking.nearby",
    "ProbabilityBlend": "_stacking.blend",
    "RidgeRegressor": "_stacking.ridge",
    "SeedEnsemble": "_seeds.estimator",
    "SeedEnsembleLogisticRegression": "_linear.estimator",
    "SeedEnsembleLogisticRegressionCV": "_linear.search",
    "TableEncoder": "_stacking.encoder",
}
__all__ = [
    "AdaBoostStump",
    "BaggingTree",
    "BaggingTreeRegressor",
    "CVStacking",
    "CVStackingRegressor",
    "CrossedClassifier",
    "CrossedRegressor",
    "GradientBoostingLogistic",
    "GradientBoostingQuantile",
    "GradientBoostingRegressor",
    "GradientBoostingSquared",
    "LinearBlend",
    "NearbyClassifier",
    "NearbyRegressor",
    "ProbabilityBlend",
    "RidgeRegressor",
    "SeedEnsemble",
    "SeedEnsembleLogisticRegression",
    "SeedEnsembleLogisticRegressionCV",
    "TableEncoder",
    "export",
    "inspection",
    "metrics",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

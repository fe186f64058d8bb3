"""Fast scikit-learn ensembles, with a confidence interval on every score."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import export, metrics
    from ._adaboost import AdaBoostStump
    from ._bagging import BaggingTree, BaggingTreeRegressor
    from ._gradient_boosting import GradientBoostingLogistic, GradientBoostingSquared
    from ._logistic import SeedEnsembleLogisticRegression
    from ._logistic_cv import SeedEnsembleLogisticRegressionCV
    from ._seed_ensemble import SeedEnsemble
    from ._stacking import CVStacking, CVStackingRegressor

__version__ = "0.1.0"

__all__ = [
    "AdaBoostStump",
    "BaggingTree",
    "BaggingTreeRegressor",
    "CVStacking",
    "CVStackingRegressor",
    "GradientBoostingLogistic",
    "GradientBoostingSquared",
    "SeedEnsemble",
    "SeedEnsembleLogisticRegression",
    "SeedEnsembleLogisticRegressionCV",
    "export",
    "metrics",
]

# Names load on first use, so a script pays only for the models that it runs.
_ESTIMATOR_MODULES = {
    "AdaBoostStump": "_adaboost",
    "BaggingTree": "_bagging",
    "BaggingTreeRegressor": "_bagging",
    "CVStacking": "_stacking",
    "CVStackingRegressor": "_stacking",
    "GradientBoostingLogistic": "_gradient_boosting",
    "GradientBoostingSquared": "_gradient_boosting",
    "SeedEnsemble": "_seed_ensemble",
    "SeedEnsembleLogisticRegression": "_logistic",
    "SeedEnsembleLogisticRegressionCV": "_logistic_cv",
    # Parts of the default stack, which its pickle names.
    "LinearBlend": "_blend",
    "NearbyClassifier": "_nearby",
    "NearbyRegressor": "_nearby",
    "ProbabilityBlend": "_blend",
    "RidgeRegressor": "_ridge",
    "TableEncoder": "_encoder",
}


def __getattr__(name: str) -> Any:
    if name in _ESTIMATOR_MODULES:
        return getattr(import_module(f".{_ESTIMATOR_MODULES[name]}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

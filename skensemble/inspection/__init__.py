"""Why this prediction, and which columns matter? SHAP values and importances."""

from ._attributions import Attributions
from ._displays import AttributionDisplay, ImportanceDisplay
from ._importance import feature_importance
from ._importances import Importances
from ._shap import shap_values

__all__ = [
    "AttributionDisplay",
    "Attributions",
    "ImportanceDisplay",
    "Importances",
    "feature_importance",
    "shap_values",
]

"""Tree models as text, for SHAP and for Treelite."""

from ._shap import to_shap
from ._text import to_text
from ._treelite import to_treelite

__all__ = ["to_shap", "to_text", "to_treelite"]

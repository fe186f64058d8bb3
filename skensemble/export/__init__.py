"""Models as text, and for ONNX, SHAP and Treelite."""

from ._onnx.api import onnx_inputs, register_converters, to_onnx
from ._shap import to_shap
from ._text import to_text
from ._treelite import to_treelite, treelite_inputs

__all__ = [
    "onnx_inputs",
    "register_converters",
    "to_onnx",
    "to_shap",
    "to_text",
    "to_treelite",
    "treelite_inputs",
]

"""Writing an ONNX graph as one would write NumPy.

Every operator that is used reads the same from opset 13 on, so that the nodes also
fit into a graph of skl2onnx's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
OPSET, LEAST_OPSET = 18, 13
ML_OPSET = 3
"""The last that skl2onnx writes, and the last with several values in a leaf."""
SIGNS = np.array([-1.0, 1.0])
"""Turn the second of two classes' score into those of both."""


def element_type(dtype: Any) -> int:
    """Return ONNX's number for a dtype. `object` is text."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operator(kind: str, reflected: bool = False) -> Callable[..., "Tensor"]:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return self.graph.apply(kind, *((other, self) if reflected else (self, other)))

    return apply


class Tensor:
    """A value in a graph. Unless it is a final output, it has a row for each row."""

    __array_ufunc__ = None  # so that an array on the left leaves the operator to us

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    __add__, __mul__, __matmul__ = map(_operator, ("Add", "Mul", "MatMul"))
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __lt__, __gt__ = _operator("Less"), _operator("Greater")

    def apply(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator whose first input this is."""
        return self.graph.apply(kind, self, *others, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        """Convert to a dtype."""
        return self.apply("Cast", to=element_type(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """Give it another shape."""
        return self.apply("Reshape", shape)

    def columns(self, positions: Any) -> "Tensor":
        """Return some columns."""
        return self.apply("Gather", np.array(positions, np.int64), axis=1)

    def take(self, positions: "Tensor") -> "Tensor":
        """Return each row's values at its own positions."""
        return self.apply("GatherElements", positions, axis=1)

    def sum(self, keepdims: bool = True) -> "Tensor":
        """Add along the second axis."""
        return self.apply("ReduceSum", [1], keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """Return the position of each row's first largest value, as a column."""
        return self.apply("ArgMax", axis=1)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Limit the values."""
        return self.apply("Max", low).apply("Min", high)

    def isnan(self) -> "Tensor":
        """Tell which values are NaN."""
        return self.apply("IsNaN")

    def where(self, chosen: Any, otherwise: Any) -> "Tensor":
        """Choose by these flags."""
        return self.apply("Where", chosen, otherwise)

    def pick(self, values: Any) -> "Tensor":
        """Return `values` at these positions."""
        return self.graph.apply("Gather", values, self, axis=0)

    def look_up(self, keys: np.ndarray, values: Any) -> "Tensor":
        """Map text, int64 or float32 to float64, by way of float32. Others get NaN."""
        kind = {"O": "strings", "i": "int64s", "f": "floats"}[keys.dtype.kind]
        return self.apply(
            "LabelEncoder",
            domain=ML,
            values_floats=np.asarray(values, np.float64),
            default_float=np.nan,
            **{f"keys_{kind}": keys},
        ).astype(float)


class Answer(NamedTuple):
    """What a model's method returns."""

    values: Tensor
    """A float64 matrix. A classifier's `predict` has some support for each class."""
    codes: Tensor | None = None
    """A classifier's prediction: a column of positions in `classes_`, or of 0 and 1
    for each of several labels."""


class Graph:
    """Nodes and constants, whose names all start with `prefix`."""

    def __init__(self, prefix: str, opset: int = OPSET) -> None:
        self.prefix, self.n_names = prefix, 0
        self.opsets = {"": opset, ML: ML_OPSET}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def new_name(self) -> str:
        """Return a name that nothing has yet."""
        self.n_names += 1
        return f"{self.prefix}{self.n_names}"

    def apply(
        self, kind: str, *inputs: Any, domain: str = "", **attributes: Any
    ) -> Tensor:
        """Add a node. An input that is no `Tensor` becomes a constant."""
        names, name = list(map(self._name_of, inputs)), self.new_name()
        node = helper.make_node(kind, names, [name], name, domain=domain)
        for key, value in attributes.items():
            _add_attribute(node, key, value)
        self.nodes.append(node)
        return Tensor(self, name)

    def name(self, tensor: Tensor, name: str) -> None:
        """Make a tensor known by an output's name."""
        node = helper.make_node("Identity", [tensor.name], [name], self.new_name())
        self.nodes.append(node)

    def join(self, tensors: list[Tensor]) -> Tensor:
        """Put matrices side by side."""
        return self.apply("Concat", *tensors, axis=1) if tensors[1:] else tensors[0]

    def mean(self, tensors: list[Tensor]) -> Tensor:
        """Average tensors of one shape."""
        return self.apply("Sum", *tensors) / float(len(tensors))

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        self.constants.append(numpy_helper.from_array(np.array(value), self.new_name()))
        return self.constants[-1].name


def _add_attribute(node: onnx.NodeProto, name: str, value: Any) -> None:
    """Write an array as a list. The helper would test the type of every item."""
    if not isinstance(value, np.ndarray):
        node.attribute.append(helper.make_attribute(name, value))
        return
    attribute, items = node.attribute.add(name=name), value.tolist()
    if value.dtype.kind == "O":
        attribute.type = attribute.STRINGS
        attribute.strings.extend(list(map(str.encode, items)))
    elif value.dtype.kind == "f":
        attribute.type = attribute.FLOATS
        attribute.floats.extend(items)
    else:
        attribute.type = attribute.INTS
        attribute.ints.extend(items)


def interpolate(x: Tensor, knots: np.ndarray, values: np.ndarray) -> Tensor:
    """Do as `np.interp` does, for a column and a few knots."""
    steps = x.clip(knots[:-1], knots[1:]) - knots[:-1]
    return (steps * (np.diff(values) / np.diff(knots))).sum() + values[0]


def count_below(x: Tensor, ascending: np.ndarray) -> Tensor:
    """Do as `np.searchsorted` does, by bisection. NaN gets 0."""
    n_steps = max(len(ascending).bit_length(), 1)
    padded = np.append(ascending, np.full(2**n_steps - len(ascending), np.inf))
    # `rises[k]` is the value that must be below x for the count to reach k.
    rises, step = np.roll(padded, 1), 2 ** (n_steps - 1)
    count = (x > rises[step]).where(step, 0)
    while step := step // 2:
        further = count + step
        count = (x > further.pick(rises)).where(further, count)
    return count

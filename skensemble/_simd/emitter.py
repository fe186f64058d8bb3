"""The Numba type of a vector, and the means to write LLVM instructions on it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

INT32 = ir.IntType(32)
INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "sdiv", "udiv"),
    "and": ("and_", "and_", "and_"),
    "or": ("or_", "or_", "or_"),
    "xor": ("xor", "xor", "xor"),
    "lshift": ("shl", "shl", "shl"),
    "rshift": ("ashr", "ashr", "lshr"),
    "min": ("<", "llvm.smin", "llvm.umin"),
    "max": (">", "llvm.smax", "llvm.umax"),
}


class VectorType(types.Type):
    """The Numba type of `lanes` values of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = types.unliteral(dtype)
        self.lanes = lanes
        super().__init__(f"Vector({self.dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class Emitter:
    """Builds the LLVM instructions of one intrinsic call."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder = context, builder
        self.result = signature.return_type

    def call(self, name: str, result: Any, *args: Any) -> Any:
        """Call an LLVM intrinsic."""
        signature = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, args)

    def lanewise(self, name: str, *args: Any) -> Any:
        """Call an LLVM intrinsic that is overloaded on its operands' vector type."""
        return self.call(f"llvm.{name}.{_suffix(args[0])}", args[0].type, *args)

    def shuffle(self, a: Any, b: Any, picks: Sequence[int]) -> Any:
        """Pick lanes from `a` followed by `b`."""
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return self.builder.shuffle_vector(a, b, mask)

    def resize(self, vector: Any, lanes: int) -> Any:
        """Cut a vector short, or repeat it."""
        count = vector.type.count
        return self.shuffle(vector, vector, [k % count for k in range(lanes)])

    def split(self, vector: Any, lanes: int) -> list[Any]:
        """Cut a vector into pieces."""
        starts = range(0, vector.type.count, lanes)
        return [self.shuffle(vector, vector, range(k, k + lanes)) for k in starts]

    def join(self, pieces: Sequence[Any]) -> Any:
        """Put equal vectors, a power of two of them, end to end."""
        if not (half := len(pieces) // 2):
            return pieces[0]
        low, high = self.join(pieces[:half]), self.join(pieces[half:])
        return self.shuffle(low, high, range(2 * low.type.count))

    def broadcast(self, scalar: Any, lanes: int) -> Any:
        """Repeat a scalar in every lane."""
        empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        return self.resize(self.builder.insert_element(empty, scalar, INT32(0)), lanes)

    def spread(self, value: Any, given: Any, vector: VectorType) -> Any:
        """Broadcast a scalar to `vector`; pass a vector through."""
        if isinstance(given, VectorType):
            return value
        scalar = self.context.cast(self.builder, value, given, vector.dtype)
        return self.broadcast(scalar, vector.lanes)

    def address(self, array: Any, given: Any, index: Any, span: int = 0) -> Any:
        """Point at a flat index. NUMBA_BOUNDSCHECK covers `span` elements from it."""
        context, builder = self.context, self.builder
        fields = context.make_array(given)(context, builder, array)
        index = builder.zext(index, ir.IntType(64))
        if span and context.enable_boundscheck:
            for end in (index, builder.add(index, index.type(span - 1))):
                cgutils.do_boundscheck(context, builder, end, fields.nitems)
        return builder.gep(fields.data, [index])

    def offset(self, pointer: Any, index: Any) -> Any:
        """Point an unsigned number of elements further."""
        return self.builder.gep(pointer, [self.builder.zext(index, ir.IntType(64))])

    def read(self, pointer: Any, offset: int, vector: Any) -> Any:
        """Load a vector that starts `offset` elements after `pointer`."""
        first = self.builder.gep(pointer, [INT32(offset)])
        first = self.builder.bitcast(first, vector.as_pointer())
        return self.builder.load(first, align=1, typ=vector)

    def collect(self, indices: Any, read: Callable[[Any], Any]) -> Any:
        """Make each lane of the result `read(its index)`."""
        result = ir.Constant(self.context.get_value_type(self.result), ir.Undefined)
        for k in map(INT32, range(indices.type.count)):
            value = read(self.builder.extract_element(indices, k))
            result = self.builder.insert_element(result, value, k)
        return result

    def arithmetic(self, name: str, dtype: Any, a: Any, b: Any) -> Any:
        """Apply a binary operation of `INSTRUCTIONS`."""
        instruction = INSTRUCTIONS[name][kind_of(dtype)]
        if instruction.startswith("llvm."):
            return self.lanewise(instruction.removeprefix("llvm."), a, b)
        if instruction in "<>":  # a compare and a select are one instruction on x86
            return self.builder.select(self.compare(instruction, dtype, a, b), a, b)
        return getattr(self.builder, instruction)(a, b)

    def compare(self, symbol: str, dtype: Any, a: Any, b: Any) -> Any:
        """Compare lane by lane. NaN is unequal to everything."""
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        method = (floats, "icmp_signed", "icmp_unsigned")[kind_of(dtype)]
        return getattr(self.builder, method)(symbol, a, b)


def lowered(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """Pair an intrinsic's signature with `emit(emitter, *values)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *values)
        return context.get_dummy_value() if result == types.none else value

    return result(*arguments), generate


def filled(like: Any, value: float) -> Any:
    """Return a constant of another vector's type."""
    return ir.Constant(like.type, [value] * like.type.count)


def _suffix(value: Any) -> str:
    return f"v{value.type.count}{value.type.element.intrinsic_name}"


def kind_of(dtype: Any) -> int:
    """Return 0 for floats, 1 for signed integers, 2 for unsigned ones and masks."""
    if isinstance(dtype, types.Float):
        return 0
    return 1 if getattr(dtype, "signed", False) else 2

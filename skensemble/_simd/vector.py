"""SIMD vectors as values in Numba code.

A vector is an LLVM vector, so it lowers to AVX-512, AVX2, NEON or scalar code.
Operators work lane by lane and keep the dtype; a scalar operand is cast to it.
Comparisons give masks. Lane counts must be compile-time constants.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

LANES = 16
"""Lanes of float32 or int32 in a cache line."""

Vector = Any
"""Annotates a vector in a kernel's signature."""

_INT32 = ir.IntType(32)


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
        mask = ir.Constant(ir.VectorType(_INT32, len(picks)), list(picks))
        return self.builder.shuffle_vector(a, b, mask)

    def spread(self, value: Any, given: Any, vector: VectorType) -> Any:
        """Broadcast a scalar to `vector`; pass a vector through."""
        if isinstance(given, VectorType):
            return value
        scalar = self.context.cast(self.builder, value, given, vector.dtype)
        empty = ir.Constant(self.context.get_value_type(vector), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, _INT32(0))
        return self.shuffle(first, empty, [0] * vector.lanes)

    def address(self, array: Any, given: Any, index: Any, span: int = 0) -> Any:
        """Point at a flat index. NUMBA_BOUNDSCHECK covers `span` elements from it."""
        context, builder = self.context, self.builder
        fields = context.make_array(given)(context, builder, array)
        if index.type.width < 64:
            index = builder.zext(index, ir.IntType(64))
        if span and context.enable_boundscheck:
            for end in (index, builder.add(index, index.type(span - 1))):
                cgutils.do_boundscheck(context, builder, end, fields.nitems)
        return builder.gep(fields.data, [index])

    def read(self, pointer: Any, offset: int, vector: Any) -> Any:
        """Load a vector that starts `offset` elements after `pointer`."""
        first = self.builder.gep(pointer, [_INT32(offset)])
        first = self.builder.bitcast(first, vector.as_pointer())
        return self.builder.load(first, align=1, typ=vector)

    def collect(self, indices: Any, read: Callable[[Any], Any]) -> Any:
        """Make each lane of the result `read(its index)`."""
        result = ir.Constant(self.context.get_value_type(self.result), ir.Undefined)
        for k in map(_INT32, range(indices.type.count)):
            value = read(self.builder.extract_element(indices, k))
            result = self.builder.insert_element(result, value, k)
        return result

    def arithmetic(self, name: str, dtype: Any, a: Any, b: Any) -> Any:
        """Apply a binary operation of `_INSTRUCTIONS`."""
        instruction = _INSTRUCTIONS[name][_kind(dtype)]
        if instruction.startswith("llvm."):
            return self.lanewise(instruction.removeprefix("llvm."), a, b)
        if instruction in "<>":  # a compare and a select are one instruction on x86
            return self.builder.select(self.compare(instruction, dtype, a, b), a, b)
        return getattr(self.builder, instruction)(a, b)

    def compare(self, symbol: str, dtype: Any, a: Any, b: Any) -> Any:
        """Compare lane by lane. NaN is unequal to everything."""
        floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        method = (floats, "icmp_signed", "icmp_unsigned")[_kind(dtype)]
        return getattr(self.builder, method)(symbol, a, b)


def lowered(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """Pair an intrinsic's signature with `emit(emitter, *values)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(Emitter(context, builder, signature), *values)
        return context.get_dummy_value() if result == types.none else value

    return result(*arguments), generate


def _suffix(value: Any) -> str:
    return f"v{value.type.count}{value.type.element.intrinsic_name}"


def _kind(dtype: Any) -> int:
    """Return 0 for floats, 1 for signed integers, 2 for unsigned ones and masks."""
    if isinstance(dtype, types.Float):
        return 0
    return 1 if getattr(dtype, "signed", False) else 2


def _common(*operands: Any) -> Any:
    """Return the one vector type among the operands, or None."""
    vectors = {given for given in operands if isinstance(given, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _constant(lanes: Any) -> bool:
    return isinstance(lanes, types.IntegerLiteral)


# Operators

_INSTRUCTIONS = {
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
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _define_binary(function: Any, name: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        vector = _common(a, b)
        if vector is not None and name in _COMPARISONS:
            return VectorType(types.boolean, vector.lanes)
        return vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, vector = Emitter(context, builder, signature), _common(*signature.args)
        a, b = map(emit.spread, values, signature.args, [vector] * 2)
        if name in _COMPARISONS:
            return emit.compare(_COMPARISONS[name], vector.dtype, a, b)
        return emit.arithmetic(name, vector.dtype, a, b)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, VectorType, VectorType)(generate)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, VectorType, scalar)(generate)
        lower_builtin(function, scalar, VectorType)(generate)


def minimum(a: Vector, b: Vector) -> Vector:
    """Take the smaller of each lane, and `b` where either is NaN."""


def maximum(a: Vector, b: Vector) -> Vector:
    """Take the larger of each lane, and `b` where either is NaN."""


_define_binary(minimum, "min")
_define_binary(maximum, "max")
for _name in _COMPARISONS:
    _define_binary(getattr(operator, _name), _name)
for _name in _INSTRUCTIONS.keys() - {"min", "max"}:
    _define_binary(getattr(operator, f"__{_name}__"), _name)
    _define_binary(getattr(operator, f"__i{_name}__"), _name)


def _define_unary(function: Any, emit: Callable[[Emitter, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda a: _common(a))
    lower_builtin(function, VectorType)(
        lambda context, builder, signature, values: emit(
            Emitter(context, builder, signature), values[0]
        )
    )


_define_unary(abs, lambda e, a: e.lanewise("fabs", a))
_define_unary(operator.neg, lambda e, a: e.builder.fneg(a))
_define_unary(operator.invert, lambda e, a: e.builder.not_(a))


# Memory


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read `lanes` elements from a flat index of a contiguous array."""
    if not _constant(lanes):
        return None

    def emit(e: Emitter, data: Any, at: Any, _: Any) -> Any:
        pointer = e.address(data, array, at, lanes.literal_value)
        return e.read(pointer, 0, e.context.get_value_type(e.result))

    result = VectorType(array.dtype, lanes.literal_value)
    return lowered(result, (array, index, lanes), emit)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index of a contiguous array of its dtype."""
    if vector.dtype != array.dtype or not array.mutable:
        return None

    def emit(e: Emitter, data: Any, at: Any, value: Any) -> None:
        pointer = e.address(data, array, at, vector.lanes)
        pointer = e.builder.bitcast(pointer, value.type.as_pointer())
        e.builder.store(value, pointer, align=1)

    return lowered(types.none, (array, index, vector), emit)


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """Read one element a lane, at flat indices of a contiguous array."""

    def emit(e: Emitter, data: Any, at: Any) -> Any:
        return e.collect(at, lambda k: e.builder.load(e.address(data, array, k, 1)))

    return lowered(VectorType(array.dtype, indices.lanes), (array, indices), emit)


@intrinsic(prefer_literal=True)
def pick(_: Any, array: Any, start: Any, size: Any, indices: Any) -> Any:
    """Read `array[start + indices % size]`, for a small table of floats.

    The result fills a cache line, `indices` are as wide as the floats, and `size`
    is a constant power of two that fills at least two cache lines.
    """
    if not _constant(size):
        return None
    lanes, n = indices.lanes, size.literal_value

    def emit(e: Emitter, data: Any, first: Any, _: Any, at: Any) -> Any:
        builder, vector = e.builder, e.context.get_value_type(e.result)
        table = e.address(data, array, first, n)

        def masked(bits: int) -> Any:
            return builder.and_(at, ir.Constant(at.type, [bits] * lanes))

        def permute(offset: int, count: int) -> Any:
            if count > 2 * lanes:
                half = count // 2
                upper = builder.icmp_signed("!=", masked(half), at.type(None))
                halves = permute(offset + half, half), permute(offset, half)
                return builder.select(upper, *halves)
            low, high = (e.read(table, offset + k, vector) for k in (0, lanes))
            kind = "ps" if lanes == LANES else "pd"
            name = f"llvm.x86.avx512.vpermi2var.{kind}.512"
            return e.call(name, vector, low, at, high)

        # With AVX-512 the table sits in registers, which is far faster.
        if "+avx512f" in e.context.codegen().magic_tuple()[2]:
            return permute(0, n)
        return e.collect(masked(n - 1), lambda k: builder.load(builder.gep(table, [k])))

    result = VectorType(array.dtype, lanes)
    return lowered(result, (array, start, size, indices), emit)


@intrinsic
def frozen(_: Any, array: Any) -> Any:
    """View an array as read-only, so that a callee compiles once for both kinds."""
    return lowered(array.copy(readonly=True), (array,), lambda e, data: data)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the cache line at a flat index, which may be out of bounds."""

    def emit(e: Emitter, data: Any, at: Any) -> None:
        pointer = e.builder.bitcast(e.address(data, array, at), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, 3, 1)))

    return lowered(types.none, (array, index), emit)


# Making and converting vectors


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """Repeat a scalar in every lane. The vector has the scalar's dtype."""
    if not _constant(lanes):
        return None
    result = VectorType(value, lanes.literal_value)
    return lowered(result, (value, lanes), lambda e, a, _: e.spread(a, value, result))


@intrinsic(prefer_literal=True)
def iota(_: Any, lanes: Any) -> Any:
    """Return 0, 1, 2, ... as int32."""
    if not _constant(lanes):
        return None
    n = lanes.literal_value
    value = ir.Constant(ir.VectorType(_INT32, n), list(range(n)))
    return lowered(VectorType(types.int32, n), (lanes,), lambda e, _: value)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value. Floats are cut toward zero and must fit."""
    source, target = vector.dtype, dtype.instance_type

    def emit(e: Emitter, value: Any, _: Any) -> Any:
        old, new = getattr(source, "bitwidth", 1), target.bitwidth
        if _kind(source) == 0 and _kind(target) == 0:
            name = "fpext" if new > old else "fptrunc"
        elif _kind(source) == 0:
            name = "fptosi" if target.signed else "fptoui"
        elif _kind(target) == 0:
            name = "sitofp" if _kind(source) == 1 else "uitofp"
        else:
            name = "trunc" if new < old else "sext" if _kind(source) == 1 else "zext"
        return getattr(e.builder, name)(value, e.context.get_value_type(e.result))

    return lowered(VectorType(target, vector.lanes), (vector, dtype), emit)


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """View the same bits as lanes of another dtype."""
    target = dtype.instance_type
    return lowered(
        VectorType(target, vector.lanes * vector.dtype.bitwidth // target.bitwidth),
        (vector, dtype),
        lambda e, a, _: e.builder.bitcast(a, e.context.get_value_type(e.result)),
    )


# Lane by lane


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Take `a` where the mask is set and `b` elsewhere. One may be a scalar."""
    result = _common(a, b)
    return lowered(
        result,
        (mask, a, b),
        lambda e, m, x, y: e.builder.select(
            m, e.spread(x, a, result), e.spread(y, b, result)
        ),
    )


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the CPU has it."""
    result = _common(a, b, c)
    return lowered(
        result,
        (a, b, c),
        lambda e, *values: e.lanewise(
            "fmuladd", *map(e.spread, values, (a, b, c), [result] * 3)
        ),
    )


@intrinsic
def rint(_: Any, vector: Any) -> Any:
    """Round each lane to the nearest whole number."""
    return lowered(vector, (vector,), lambda e, a: e.lanewise("rint", a))


# Across lanes


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Read one lane."""
    return lowered(
        vector.dtype, (vector, index), lambda e, a, k: e.builder.extract_element(a, k)
    )


@intrinsic
def lookup(_: Any, table: Any, indices: Any) -> Any:
    """Pick lanes of `table` by a vector of indices, taken modulo its length."""

    def emit(e: Emitter, entries: Any, at: Any) -> Any:
        at = e.builder.and_(at, ir.Constant(at.type, [table.lanes - 1] * indices.lanes))
        return e.collect(at, lambda index: e.builder.extract_element(entries, index))

    return lowered(VectorType(table.dtype, indices.lanes), (table, indices), emit)


@intrinsic
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """Move the masked lanes to the front, in order. The rest are unspecified."""

    def emit(e: Emitter, value: Any, chosen: Any) -> Any:
        return e.lanewise("experimental.vector.compress", value, chosen, value)

    return lowered(vector, (vector, mask), emit)


@intrinsic
def bitmask(_: Any, mask: Any) -> Any:
    """Pack a mask into a uint64, lane 0 lowest."""

    def emit(e: Emitter, value: Any) -> Any:
        bits = e.builder.bitcast(value, ir.IntType(mask.lanes))
        return e.builder.zext(bits, ir.IntType(64))

    return lowered(types.uint64, (mask,), emit)


def shuffler(picks: Callable[[int], Sequence[int]]) -> Any:
    """Make `f(a, b)`, which takes the lanes `picks(n)` of `a` followed by `b`."""

    @intrinsic
    def shuffle(_: Any, a: Any, b: Any) -> Any:
        chosen = picks(a.lanes)
        result = VectorType(a.dtype, len(chosen))
        return lowered(result, (a, b), lambda e, x, y: e.shuffle(x, y, chosen))

    return shuffle


interleave = shuffler(lambda n: [k // 2 + k % 2 * n for k in range(2 * n)])


def _reduction(name: str) -> Any:
    """Make a reduction that folds halves, in the same order on every CPU."""

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(e: Emitter, value: Any) -> Any:
            while half := value.type.count // 2:
                low = e.shuffle(value, value, range(half))
                high = e.shuffle(value, value, range(half, 2 * half))
                value = e.arithmetic(name, vector.dtype, low, high)
            return e.builder.extract_element(value, _INT32(0))

        return lowered(vector.dtype, (vector,), emit)

    return reduce


reduce_sum = _reduction("add")
reduce_max = _reduction("max")


@intrinsic
def short_loop(_: Any) -> Any:
    """Keep the enclosing loop as it is written. This emits no instruction.

    Unrolling adds branches for the remainder, which a loop of few turns mispredicts.
    """

    def emit(e: Emitter) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", True)
        e.builder.call(nothing, [], attrs=("convergent", "nounwind", "readnone"))

    return lowered(types.none, (), emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of a uint64, or 64."""
    return lowered(
        types.int64, (types.uint64,), lambda e, a: e.builder.cttz(a, cgutils.false_bit)
    )


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Count the set bits of a uint64."""
    return lowered(types.int64, (types.uint64,), lambda e, a: e.builder.ctpop(a))

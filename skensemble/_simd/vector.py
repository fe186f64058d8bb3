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
from numba.extending import intrinsic, lower_builtin, type_callable

from . import targets
from .emitter import INSTRUCTIONS, INT32, Emitter, VectorType, filled, kind_of, lowered

LANES = 16
"""Lanes of float32 or int32 in a cache line."""

Vector = Any
"""Annotates a vector in a kernel's signature."""


def _common(*operands: Any) -> Any:
    """Return the one vector type among the operands, or None."""
    vectors = {given for given in operands if isinstance(given, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _constant(lanes: Any) -> bool:
    return isinstance(lanes, types.IntegerLiteral)


# Operators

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
            mask = emit.compare(_COMPARISONS[name], vector.dtype, a, b)
            return targets.keep_wide(emit, mask, a)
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
for _name in INSTRUCTIONS.keys() - {"min", "max"}:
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
    """Read `array[start + indices % size]`, from registers if the table is small.

    `size` is a constant power of two.
    """
    if not _constant(size):
        return None
    lanes, n = indices.lanes, size.literal_value

    def emit(e: Emitter, data: Any, first: Any, _: Any, at: Any) -> Any:
        builder, table = e.builder, e.address(data, array, first, n)
        if targets.can_permute(array.dtype.bitwidth, n):
            kind = e.context.get_value_type(VectorType(array.dtype, n))
            return targets.permute(e, e.read(table, 0, kind), at)
        at = builder.and_(at, filled(at, n - 1))
        return e.collect(at, lambda k: builder.load(e.offset(table, k)))

    result = VectorType(array.dtype, lanes)
    return lowered(result, (array, start, size, indices), emit)


@intrinsic
def frozen(_: Any, array: Any) -> Any:
    """View an array as read-only, so that a callee compiles once for both kinds."""
    return lowered(array.copy(readonly=True), (array,), lambda e, data: data)


@intrinsic
def viewed(_: Any, array: Any, dtype: Any) -> Any:
    """View a contiguous array as flat and of another dtype, without `view`'s checks."""
    result = array.copy(dtype=dtype.instance_type, ndim=1)

    def emit(e: Emitter, data: Any, _: Any) -> Any:
        old = e.context.make_array(array)(e.context, e.builder, data)
        new = e.context.make_array(result)(e.context, e.builder)
        size = old.itemsize.type(result.dtype.bitwidth // 8)
        count = e.builder.udiv(e.builder.mul(old.nitems, old.itemsize), size)
        start = e.builder.bitcast(old.data, new.data.type)
        layout = {"shape": [count], "strides": [size], "itemsize": size}
        e.context.populate_array(new, data=start, meminfo=None, **layout)
        return new._getvalue()

    return lowered(result, (array, dtype), emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the cache line at a flat index, which may be out of bounds."""

    def emit(e: Emitter, data: Any, at: Any) -> None:
        pointer = e.builder.bitcast(e.address(data, array, at), cgutils.voidptr_t)
        e.call("llvm.prefetch.p0", ir.VoidType(), pointer, *map(INT32, (0, 3, 1)))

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
    value = ir.Constant(ir.VectorType(INT32, n), list(range(n)))
    return lowered(VectorType(types.int32, n), (lanes,), lambda e, _: value)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value. Floats are cut toward zero and must fit."""
    source, target = vector.dtype, dtype.instance_type

    def emit(e: Emitter, value: Any, _: Any) -> Any:
        old, new = getattr(source, "bitwidth", 1), target.bitwidth
        if targets.instruction_set() == targets.AVX2:
            if kind_of(source) == 0 and target == types.int64:
                return targets.float_to_int64(e, value)
            if source == types.int64 and target == types.float64:
                return targets.int64_to_double(e, value)
        if kind_of(source) == 0 and kind_of(target) == 0:
            name = "fpext" if new > old else "fptrunc"
        elif kind_of(source) == 0:
            name = "fptosi" if target.signed else "fptoui"
        elif kind_of(target) == 0:
            name = "sitofp" if kind_of(source) == 1 else "uitofp"
        else:
            name = "trunc" if new < old else "sext" if kind_of(source) == 1 else "zext"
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
        if targets.can_permute(table.dtype.bitwidth, table.lanes):
            return targets.permute(e, entries, at)
        at = e.builder.and_(at, filled(at, table.lanes - 1))
        return e.collect(at, lambda index: e.builder.extract_element(entries, index))

    return lowered(VectorType(table.dtype, indices.lanes), (table, indices), emit)


@intrinsic
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """Move the masked lanes to the front, in order. The rest are unspecified."""
    return lowered(vector, (vector, mask), targets.compress)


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
            return e.builder.extract_element(value, INT32(0))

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

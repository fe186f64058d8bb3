"""What LLVM would do a lane at a time on some CPUs, written out for each of them.

Every version gives the same bits. Other CPUs get LLVM's scalar code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from .emitter import INT32, Emitter, filled

AVX512, AVX2, NEON, GENERIC = "AVX-512", "AVX2", "NEON", "generic"

_BYTE, _INT64 = ir.IntType(8), ir.IntType(64)
_ROUNDER = 1.5 * 2**52  # adding it leaves a double's whole number in the low bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
# For each mask of eight lanes, the lanes that are set and then the others.
_SET_LANES_FIRST = bytearray(
    lane
    for mask in range(256)
    for lane in sorted(range(8), key=lambda k: ~mask >> k & 1)
)


def instruction_set() -> str:
    """Name the vector instructions that kernels are compiled to."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if triple.startswith(("aarch64", "arm64")):
        return NEON
    if "+avx512bw" in features:
        return AVX512
    return AVX2 if "+avx2" in features else GENERIC


# Permuting by a vector of indices


def _shuffle_bytes(e: Emitter, table: Any, at: Any) -> Any:
    name = "avx512.pshuf.b.512" if at.type.count == 64 else "avx2.pshuf.b"
    return e.call(f"llvm.x86.{name}", at.type, e.resize(table, at.type.count), at)


def _permute_one(e: Emitter, table: Any, at: Any) -> Any:
    return e.call("llvm.x86.avx2.permd", at.type, e.resize(table, 8), at)


def _permute_two(e: Emitter, table: Any, at: Any) -> Any:
    lanes = at.type.count
    low, high = e.split(e.resize(table, 2 * lanes), lanes)
    name = f"llvm.x86.avx512.vpermi2var.{'hi' if lanes == 32 else 'd'}.512"
    return e.call(name, at.type, low, at, high)


def _look_up_bytes(e: Emitter, table: Any, at: Any) -> Any:
    builder, register = e.builder, ir.VectorType(_BYTE, 16)
    pieces = e.split(
        e.resize(table, max(table.type.count, at.type.count)), at.type.count
    )
    if at.type.element == INT32:  # index k stands for bytes 4k to 4k + 3
        at = builder.add(
            builder.mul(at, filled(at, 0x04040404)), filled(at, 0x03020100)
        )
    operands = [builder.bitcast(vector, register) for vector in (*pieces, at)]
    found = e.call(f"llvm.aarch64.neon.tbl{len(pieces)}.v16i8", register, *operands)
    return builder.bitcast(found, at.type)


class _Permutation(NamedTuple):
    """An instruction that fills `lanes` from a table of up to `entries`."""

    emit: Callable[[Emitter, Any, Any], Any]
    lanes: int
    entries: int
    most_entries: int
    """In several turns. From a larger table, loads are faster."""
    wraps: bool
    """Whether it ignores the high bits of an index."""


_PERMUTATIONS = {  # by the bits of a lane
    (AVX512, 8): _Permutation(_shuffle_bytes, 64, 16, 256, False),
    (AVX512, 16): _Permutation(_permute_two, 32, 64, 256, True),
    (AVX512, 32): _Permutation(_permute_two, 16, 32, 128, True),
    (AVX2, 8): _Permutation(_shuffle_bytes, 32, 16, 256, False),
    (AVX2, 32): _Permutation(_permute_one, 8, 8, 64, True),
    (NEON, 8): _Permutation(_look_up_bytes, 16, 64, 256, False),
    (NEON, 32): _Permutation(_look_up_bytes, 4, 16, 32, False),
}


def can_permute(bits: int, n_entries: int) -> bool:
    """Tell whether a table is best kept in registers, and read by `permute`."""
    found = _PERMUTATIONS.get((instruction_set(), 16 if bits == 64 else bits))
    return found is not None and n_entries <= found.most_entries


def _bits(vector: Any) -> int:
    return int(vector.type.element.intrinsic_name[1:])


def _permute_in_quarters(e: Emitter, table: Any, indices: Any) -> Any:
    """Read 64-bit entries 16 bits at a time: a register then holds four times more."""
    builder, size, count = e.builder, table.type.count, indices.type.count

    def interleaved(a: Any, b: Any) -> Any:
        both = e.shuffle(a, b, [k // 2 + k % 2 * count for k in range(2 * count)])
        return builder.bitcast(both, ir.VectorType(ir.IntType(2 * _bits(a)), count))

    words = builder.bitcast(table, ir.VectorType(ir.IntType(16), 4 * size))
    quarters = (e.shuffle(words, words, range(k, 4 * size, 4)) for k in range(4))
    a, b, c, d = (permute(e, quarter, indices) for quarter in quarters)
    found = interleaved(interleaved(a, b), interleaved(c, d))
    return builder.bitcast(found, ir.VectorType(table.type.element, count))


def permute(e: Emitter, table: Any, indices: Any) -> Any:
    """Return `table[indices % len(table)]`."""
    if _bits(table) == 64:
        return _permute_in_quarters(e, table, indices)
    builder, count, whole = e.builder, indices.type.count, ir.IntType(_bits(table))
    instruction = _PERMUTATIONS[instruction_set(), whole.width]

    def search(part: Any, at: Any) -> Any:
        size = part.type.count
        if size > instruction.entries:
            low, high = (search(half, at) for half in e.split(part, size // 2))
            upper = builder.and_(at, filled(at, size // 2))
            return builder.select(
                builder.icmp_signed("==", upper, filled(at, 0)), low, high
            )
        at = at if instruction.wraps else builder.and_(at, filled(at, size - 1))
        return instruction.emit(e, part, at)

    cast = builder.trunc if _bits(indices) > whole.width else builder.zext
    indices = cast(indices, ir.VectorType(whole, count))
    entries = builder.bitcast(table, ir.VectorType(whole, table.type.count))
    pieces = e.split(
        e.resize(indices, max(count, instruction.lanes)), instruction.lanes
    )
    found = e.resize(e.join([search(entries, at) for at in pieces]), count)
    return builder.bitcast(found, ir.VectorType(table.type.element, count))


def compress(e: Emitter, vector: Any, mask: Any) -> Any:
    """Move the masked lanes to the front. Only AVX-512 has an instruction for it."""
    is_usual = _bits(vector) == 32 and vector.type.count == 16
    if not is_usual or instruction_set() not in (AVX2, NEON):
        return e.lanewise("experimental.vector.compress", vector, mask, vector)
    builder, eight = e.builder, ir.VectorType(INT32, 8)
    table = cgutils.make_bytearray(_SET_LANES_FIRST)
    table = e.context.insert_unique_const(builder.module, "set_lanes_first", table)

    def order(bits: Any) -> Any:
        row = e.offset(builder.bitcast(table, _INT64.as_pointer()), bits)
        return builder.zext(e.read(row, 0, ir.VectorType(_BYTE, 8)), eight)

    low_bits, high_bits = (builder.bitcast(half, _BYTE) for half in e.split(mask, 8))
    n_low = e.broadcast(builder.ctpop(builder.zext(low_bits, INT32)), 8)
    # The upper half is rotated, so that it starts where the lower one ends.
    turn = builder.sub(ir.Constant(eight, list(range(8))), n_low)
    low, high = e.split(vector, 8)
    low = permute(e, low, order(low_bits))
    high = permute(e, high, permute(e, order(high_bits), turn))
    is_low = builder.icmp_signed("<", turn, filled(turn, 0))
    return e.join([builder.select(is_low, low, high), high])


# Masks


def keep_wide(e: Emitter, mask: Any, compared: Any) -> Any:
    """Keep a mask in lanes as wide as those compared, as AVX2 has no mask registers.

    LLVM would pack each mask into bytes to combine it, and unpack it to use it. It
    cannot see through the fence, so it combines the lanes and then tests their signs.
    """
    bits, count = _bits(compared), mask.type.count
    if instruction_set() != AVX2 or bits < 32 or count < 8:
        return mask
    builder, wide = e.builder, ir.VectorType(ir.IntType(bits), count)
    floats = ir.VectorType(ir.FloatType(), count * bits // 32)
    fenced = e.lanewise(
        "arithmetic.fence", builder.bitcast(builder.sext(mask, wide), floats)
    )
    return builder.icmp_signed("<", builder.bitcast(fenced, wide), wide(None))


# AVX2 converts no 64-bit integers, so they go as two halves


def float_to_int64(e: Emitter, vector: Any) -> Any:
    """Cut floats toward zero."""
    builder, count = e.builder, vector.type.count
    x = builder.fpext(vector, ir.VectorType(ir.DoubleType(), count))
    high = e.lanewise("trunc", builder.fmul(x, filled(x, 2.0**-32)))
    low = e.lanewise("trunc", e.lanewise("fmuladd", high, filled(x, -(2.0**32)), x))
    high, low = (
        builder.bitcast(
            builder.fadd(half, filled(x, _ROUNDER)), ir.VectorType(_INT64, count)
        )
        for half in (high, low)
    )
    low = builder.sub(low, filled(low, _ROUNDER_BITS))
    return builder.add(builder.shl(high, filled(high, 32)), low)


def int64_to_double(e: Emitter, vector: Any) -> Any:
    """Round integers to the nearest double."""
    builder, count = e.builder, vector.type.count
    doubles, halves = ir.VectorType(ir.DoubleType(), count), ir.VectorType(INT32, count)
    high = builder.trunc(builder.lshr(vector, filled(vector, 32)), halves)
    high = builder.sitofp(high, doubles)
    low = builder.and_(vector, filled(vector, 2**32 - 1))
    low = builder.bitcast(builder.or_(low, filled(low, _ROUNDER_BITS)), doubles)
    low = builder.fsub(low, filled(low, _ROUNDER))
    return e.lanewise("fmuladd", high, filled(high, 2.0**32), low)

"""Pointers in kernels: to a large state, and to functions that are compiled apart."""

import hashlib
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from .emitter import Emitter, lowered


class ReferenceType(types.Type):
    """The Numba type of a pointer to a named tuple, whose fields it has."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Keep the whole tuple's type out of each function's symbol, but for a hash."""
        return hashlib.sha256(self.name.encode()).hexdigest()[:16], ()


@register_model(ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: ReferenceType) -> None:
        target = manager.lookup(reference.target).get_value_type()
        super().__init__(manager, reference, target.as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, reference: ReferenceType, name: str) -> Any:
        return reference.target[reference.target.fields.index(name)]


@lower_getattr_generic(ReferenceType)
def _read_field(context: Any, builder: Any, given: Any, pointer: Any, name: str) -> Any:
    index = given.target.fields.index(name)
    field = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # hoistable
    return field


@intrinsic
def by_reference(_: Any, state: Any) -> Any:
    """Point at a named tuple, until the calling function returns.

    Numba passes a tuple of arrays as hundreds of numbers, which is slow both to
    compile and to run.
    """

    def emit(e: Emitter, value: Any) -> Any:
        pointer = cgutils.alloca_once_value(e.builder, value)
        # An empty instruction, which keeps the reads behind that store.
        kind = ir.FunctionType(pointer.type, [pointer.type])
        return e.builder.asm(kind, "", "=r,0,~{memory}", [pointer], True)

    return lowered(ReferenceType(state), (state,), emit)


def entry_point(kernel: Any, *args: Any) -> int:
    """Return the address of a kernel, whose arguments always have these types."""
    if not kernel.overloads:
        kernel.compile(tuple(map(numba.typeof, args)))
    (compiled,) = kernel.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call(_: Any, address: Any, args: Any) -> Any:
    """Call the kernel at an `entry_point`, which returns None, with a tuple."""

    def emit(e: Emitter, at: Any, packed: Any) -> None:
        builder, convention = e.builder, e.context.call_conv
        kind = convention.get_function_type(types.none, args.types)
        callee = builder.inttoptr(at, kind.as_pointer())
        values = cgutils.unpack_tuple(builder, packed)
        status, _ = convention.call_function(
            builder, callee, types.none, args.types, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return lowered(types.none, (address, args), emit)


@intrinsic
def if_none(_: Any, state: Any, then: Any, otherwise: Any) -> Any:
    """Return the function `then` if `state` is None, else the function `otherwise`.

    The choice is made by type, so the other function is never compiled.
    """
    chosen = then if state == types.none else otherwise
    arguments = state, then, otherwise
    return lowered(chosen, arguments, lambda e, *_: e.context.get_dummy_value())

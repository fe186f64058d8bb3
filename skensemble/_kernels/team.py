"""Handing tasks to other threads from inside a kernel.

A node of a tree takes microseconds, less than waking a thread does. So assistants
wait in the kernel, each watching the flag of its own task. The leader takes back
any task that is not yet claimed, so an assistant that has no core delays nobody.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .jit import inline
from .vector import Emitter, lowered

DONE, OPEN, CLAIMED = range(3)
FLAG_SPACING = 16
"""Flags lie two cache lines apart, so that watching one does not slow another."""

_SPINS_PER_YIELD = 1024
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


@intrinsic
def _read(_: Any, array: Any, index: Any) -> Any:
    def emit(e: Emitter, data: Any, at: Any) -> Any:
        return e.builder.load_atomic(e.address(data, array, at, 1), "acquire", 8)

    return lowered(types.int64, (array, index), emit)


@intrinsic
def _write(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(e: Emitter, data: Any, at: Any, new: Any) -> None:
        e.builder.store_atomic(new, e.address(data, array, at, 1), "release", 8)

    return lowered(types.none, (array, index, types.int64), emit)


@intrinsic
def _swap_if(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    def emit(e: Emitter, data: Any, at: Any, old: Any, new: Any) -> Any:
        pointer = e.address(data, array, at, 1)
        result = e.builder.cmpxchg(pointer, old, new, "acquire", "acquire")
        return e.builder.extract_value(result, 1)

    return lowered(types.boolean, (array, index, types.int64, types.int64), emit)


@intrinsic
def _yield_core(_: Any) -> Any:
    return lowered(types.none, (), lambda e: e.call(_YIELD, ir.IntType(32)))


@inline
def mark(flags: np.ndarray, task: int, state: int) -> None:
    """Set a task's state, after all that this thread has written."""
    _write(flags, task * FLAG_SPACING, state)


@inline
def claim(flags: np.ndarray, task: int) -> bool:
    """Take a task if it is open."""
    at = task * FLAG_SPACING
    return _read(flags, at) == OPEN and _swap_if(flags, at, OPEN, CLAIMED)


@inline
def wait_for(flags: np.ndarray, task: int, state: int, most_yields: int) -> bool:
    """Wait until a task is in a state. Return False on giving up."""
    for _ in range(most_yields):
        for _ in range(_SPINS_PER_YIELD):
            if _read(flags, task * FLAG_SPACING) == state:
                return True
        _yield_core()
    return False

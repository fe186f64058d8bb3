"""Handing tasks to other threads from inside a kernel.

A node of a tree takes microseconds, less than waking a thread does. So assistants
wait in the kernel, each watching the flag of its own task. The leader takes back
any task that is not yet claimed, so an assistant that has no core delays nobody.

Thread 0 leads, and all threads run the same loop::

    while await_job(flags, thread) if thread else plan_next_job():
        task = first_task(flags, thread, shared)
        while task >= 0:
            do(task)
            task = next_task(flags, thread, shared, task)
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .jit import helper, inline
from .vector import Emitter, lowered

FLAG_SPACING = 16
"""Flags lie two cache lines apart, so that watching one does not slow another."""

_DONE, _OPEN, _CLAIMED = range(3)
_SPINS_PER_YIELD = 1024
_YIELDS_BEFORE_LEAVING = 1000  # about a millisecond
_YIELD_FUNCTION = "SwitchToThread" if os.name == "nt" else "sched_yield"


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
    return lowered(types.none, (), lambda e: e.call(_YIELD_FUNCTION, ir.IntType(32)))


@inline
def _claim(flags: np.ndarray, task: int) -> bool:
    at = task * FLAG_SPACING
    return _read(flags, at) == _OPEN and _swap_if(flags, at, _OPEN, _CLAIMED)


@inline
def _wait_for(flags: np.ndarray, task: int, state: int, most_yields: int) -> bool:
    for spin in range(1, most_yields * _SPINS_PER_YIELD):
        if _read(flags, task * FLAG_SPACING) == state:
            return True
        if spin % _SPINS_PER_YIELD == 0:
            _yield_core()
    return False


@inline
def await_job(flags: np.ndarray, thread: int) -> bool:
    """Wait until this assistant has claimed its task. Give up if none comes."""
    while _wait_for(flags, thread, _OPEN, _YIELDS_BEFORE_LEAVING):
        if _claim(flags, thread):
            return True
    return False


@inline
def first_task(flags: np.ndarray, thread: int, shared: bool) -> int:
    """Return this thread's own task. The leader first opens the others."""
    if shared and not thread:
        for at in range(FLAG_SPACING, len(flags), FLAG_SPACING):
            _write(flags, at, _OPEN)
    return thread


@helper
def next_task(flags: np.ndarray, thread: int, shared: bool, done: int) -> int:
    """Finish a task, and return another or -1. The leader waits for all to finish."""
    n_tasks = len(flags) // FLAG_SPACING
    if not (shared or thread):
        return done + 1 if done + 1 < n_tasks else -1
    _write(flags, done * FLAG_SPACING, _DONE)
    if thread:
        return -1
    for task in range(done + 1, n_tasks):
        if _claim(flags, task):
            return task
    for task in range(1, n_tasks):
        _wait_for(flags, task, _DONE, 2**50)
    return -1

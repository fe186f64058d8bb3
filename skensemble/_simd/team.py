"""Handing tasks to other threads from inside a kernel.

A node of a tree takes microseconds, less than waking a thread does. So assistants
wait in the kernel, each watching the flag of its own shard. The leader takes back
any shard that is not yet claimed, so an assistant that has no core delays nobody.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .arrays import aligned_zeros
from .emitter import Emitter, lowered
from .jit import helper, inline

_SPACING = 16  # two cache lines, so that watching one flag does not slow another
_TASK = 1  # follows the flag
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
def _claim(flags: np.ndarray, shard: int) -> bool:
    at = shard * _SPACING
    return _read(flags, at) == _OPEN and _swap_if(flags, at, _OPEN, _CLAIMED)


@inline
def _wait_for(flags: np.ndarray, shard: int, state: int, most_yields: int) -> bool:
    for spin in range(1, most_yields * _SPINS_PER_YIELD):
        if _read(flags, shard * _SPACING) == state:
            return True
        if spin % _SPINS_PER_YIELD == 0:
            _yield_core()
    return False


def make_flags(n_threads: int) -> np.ndarray:
    """Return the `flags` that the state of a team must have."""
    return aligned_zeros((n_threads, _SPACING), np.int64)


def teamwork(work: Callable[[Any, int, int], None]) -> tuple[Any, Any]:
    """Make the two sides of a team that does `work(state, task, shard)`."""

    @helper
    def run(state: Any, task: int, shared: bool) -> None:
        """Do a task on every shard: with the assistants if `shared`, else alone."""
        flags = state.flags
        for shard in range(1, len(flags) if shared else 0):
            flags[shard, _TASK] = task
            _write(flags, shard * _SPACING, _OPEN)
        for shard in range(len(flags)):
            if shard == 0 or not shared:
                work(state, task, shard)
            elif _claim(flags, shard):
                work(state, task, shard)
                _write(flags, shard * _SPACING, _DONE)
        for shard in range(1, len(flags) if shared else 0):
            _wait_for(flags, shard, _DONE, 2**50)

    @helper
    def assist(state: Any, shard: int) -> bool:
        """Do one shard of each task, until none has come for a while."""
        flags = state.flags
        while _wait_for(flags, shard, _OPEN, _YIELDS_BEFORE_LEAVING):
            if _claim(flags, shard):
                work(state, flags[shard, _TASK], shard)
                _write(flags, shard * _SPACING, _DONE)
        return True

    return run, assist


def abandon(flags: np.ndarray, shard: int) -> None:
    """Let the leader go on, after an error in the middle of a shard."""
    if flags[shard, 0] == _CLAIMED:
        flags[shard, 0] = _DONE

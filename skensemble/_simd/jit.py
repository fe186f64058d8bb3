"""Compile flags, and a disk cache that can neither stop a fit nor go stale."""

import contextlib
import functools
import gc
import hashlib
import multiprocessing
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.types import unliteral
from numba.extending import overload, register_jitable

from .arrays import aligned_zeros
from .compiler import Compiler, with_deep_stack

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: NaN tests must work, and sums must keep their order. Without the
# runtime (_nrt), a tuple of arrays is passed with no atomic reference counting.
_FLAGS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "pipeline_class": Compiler,
}
_RELATIVE_IMPORT = re.compile(r"^from (\.\S*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL and is cached."""
    if numba.config.DISABLE_JIT:
        raise ImportError(
            "skensemble's models cannot run with NUMBA_DISABLE_JIT set: their kernels "
            "are vector instructions, which exist only when compiled. Unset it."
        )
    dispatcher = numba.njit(function, nogil=True, **_FLAGS)
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = _Cache(function)
    build = dispatcher._compiler.compile  # called only when the cache has no entry

    def announce_and_build(*signature: Any) -> Any:
        _announce(is_cached=isinstance(dispatcher._cache, _Cache))
        return with_deep_stack(build, *signature)

    dispatcher._compiler.compile = announce_and_build
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return dispatcher


@functools.cache
def _announce(is_cached: bool) -> None:
    """Explain the wait. Of one parent's worker processes, only the first does."""
    parent = multiprocessing.parent_process()
    try:
        name = f"skensemble-compiling-{parent.pid if parent else os.getpid()}"
        Path(tempfile.gettempdir(), name).touch(exist_ok=False)
    except OSError:
        if parent:
            return
    outlook = (
        "This takes some seconds, and happens once for each kind of model."
        if is_cached
        else "Set NUMBA_CACHE_DIR to a writable folder, so that it happens only once."
    )
    print(f"skensemble: compiling kernels for this CPU. {outlook}", file=sys.stderr)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would take a seventh of a compile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    dispatcher = numba.njit(function, no_cpython_wrapper=True, **_FLAGS)
    resolve = dispatcher.get_call_template  # would compile again for each constant
    dispatcher.get_call_template = lambda a, kw: resolve(tuple(map(unliteral, a)), kw)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small helper that is always inlined into its caller."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_FLAGS)


def by_types(function: Callable[..., Any]) -> Any:
    """Decorate what picks, by the arguments' types, the code of `function`."""
    options = _FLAGS | {"forceinline": True}
    return overload(function, options, strict=False, target="cpu")


def portable(function: Function) -> Function:
    """Keep a function plain Python, for NumPy arrays, and let any kernel inline it."""
    register_jitable(forceinline=True)(function)  # for CUDA
    by_types(function)(lambda *_, **__: function)
    return function


class Record:
    """State that a kernel may change: the annotated fields, as a NumPy record."""

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        fields = cls.__annotations__.items()
        types = [(name, getattr(t, "__metadata__", [t])[0]) for name, t in fields]
        cls.dtype = np.dtype(types, align=True)

    @classmethod
    def array(cls, shape: int | tuple[int, ...]) -> np.ndarray:
        """Return records of zeros."""
        return aligned_zeros(shape, cls.dtype)

    @classmethod
    def new(cls) -> Any:
        """Return one record of zeros, which a kernel takes by reference."""
        return cls.array(1)[0]


@functools.cache
def _source_stamp(name: str) -> bytes:
    """Hash a module together with all that it imports by `from . import` lines."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_text(encoding="utf-8")
    digest = hashlib.sha256(source.encode())
    for origin, imported in _RELATIVE_IMPORT.findall(source):
        origin = resolve_name(origin, module.__package__)
        submodules = [f"{origin}.{word}" for word in re.findall(r"\w+", imported)]
        for used in [s for s in submodules if s in sys.modules] or [origin]:
            digest.update(_source_stamp(used))
    return digest.digest()


class _CacheFile(caching.IndexDataCacheFile):
    """Entries that carry their key and a checksum.

    Damaged machine code would crash the process, and two processes that save at
    once can leave the index pointing at each other's entry.
    """

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps((key, self._source_stamp, data))
        super().save(key, (hashlib.sha256(payload).digest(), payload))

    def load(self, key: Any) -> Any:
        if (entry := super().load(key)) is None:
            return None
        checksum, payload = entry
        if hashlib.sha256(payload).digest() != checksum:
            return None
        saved_key, stamp, data = pickle.loads(payload)
        return data if (saved_key, stamp) == (key, self._source_stamp) else None


class _Cache(caching.FunctionCache):
    """Numba's cache, keyed on callees and flags too. A failure is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(function.__module__)
        self._cache_file = _CacheFile(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        config = numba.config
        return super()._index_key(sig, codegen), config.BOUNDSCHECK, int(config.OPT)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)

"""The compile cache, tried on a small package of its own."""

import importlib
import os
import shutil
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from skensemble._simd import arrays, compiler, jit

CALLEE = """
from ..simd.jit import inline
from .constants import OFFSET
@inline
def offset():
    return OFFSET + {}
"""
CALLER = """
from ..shared import (
    callee,
)
from ..simd.jit import kernel
@kernel
def shifted(x):
    return x + callee.offset()
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "toy"
    for name in ("simd", "shared", "family"):
        (folder / name).mkdir(parents=True)
    for module in (arrays, compiler, jit):
        shutil.copy(module.__file__, folder / "simd")
    (folder / "shared/constants.py").write_text("OFFSET = 0")
    (folder / "shared/callee.py").write_text(CALLEE.format(1))
    (folder / "family/caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def run():
    """Import the package anew. Return its result and whether the cache served it."""
    try:
        shifted = importlib.import_module("toy.family.caller").shifted
        return shifted(10), bool(shifted.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
            del sys.modules[name]


def test_an_edit_to_a_callee_in_another_package_is_noticed(package):
    assert [run(), run()] == [(11, False), (11, True)]
    (package / "shared/callee.py").write_text(CALLEE.format(2))
    assert [run(), run()] == [(12, False), (12, True)]
    (package / "shared/constants.py").write_text("OFFSET = 5")
    assert [run(), run()] == [(17, False), (17, True)]


def test_compiling_is_announced_once_and_only_on_a_miss(package, capsys):
    for n_lines in (1, 0):
        run()
        assert capsys.readouterr().err.count("compiling kernels") == n_lines


def test_one_worker_speaks_for_all(package):
    script = """
import joblib
def work(kind):
    from toy.family.caller import shifted
    return shifted(kind(1))
joblib.Parallel(2)(joblib.delayed(work)(kind) for kind in (int, float, bool, complex))
"""
    folder = str(package.parent)
    environment = os.environ | {"PYTHONPATH": folder, "TMPDIR": folder}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert done.stderr.count(b"compiling kernels") == 1


def test_bounds_checking_has_entries_of_its_own(package, monkeypatch):
    run()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert run() == (11, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-400] + bytes(200) + data[-200:],
    ],
)
def test_a_damaged_cache_is_rebuilt(package, pattern, damage):
    run()
    (path,) = package.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(11, False), (11, True)]


@pytest.mark.parametrize(
    ("owner", "name"), [(caching.os, "replace"), (caching.tempfile, "TemporaryFile")]
)
def test_a_full_or_read_only_disk_stops_nothing(package, monkeypatch, owner, name):
    def refuse(*args, **kwargs):
        raise OSError("no room")

    monkeypatch.setattr(owner, name, refuse)
    assert run() == (11, False)


def test_disabling_the_compiler_is_explained(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(ImportError, match="NUMBA_DISABLE_JIT"):
        jit.kernel(lambda: None)

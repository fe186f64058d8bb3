"""Races between contenders: same threads, turns interleaved, median times."""

import ctypes
import gc
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

OURS = "skensemble"
LONG_TURN = 3.0  # seconds; noise is small beside a turn this long, so one is enough


@dataclass(frozen=True)
class Options:
    """The command line."""

    threads: list[int]
    repeats: int
    only: str
    skip: str | None
    data: Path | None
    memory: bool

    def wants(self, case):
        return re.search(self.only, case) is not None

    def skips(self, peer):
        return bool(self.skip and re.search(self.skip, peer))


@dataclass(frozen=True)
class Result:
    """One contender's median time, and what its last turn returned."""

    seconds: float
    value: object
    score: float | None


def race(case, contenders, options, *, n_threads, score=None, calls=1):
    """Time each callable in the dict `contenders`, and print one line.

    `score(name, value)` rates what a contender returned. The printed ratio is the
    fastest peer's time over that of `OURS`, whose first turn loads its kernels
    and is not timed. Returns a `Result` by name.
    """
    contenders = {
        name: run
        for name, run in contenders.items()
        if name == OURS or not options.skips(name)
    }
    times, values, peaks = {name: [] for name in contenders}, {}, {}
    with threadpool_limits(n_threads):
        contenders[OURS]()
        for _ in range(options.repeats):
            for name, run in contenders.items():
                if sum(times[name]) * calls > LONG_TURN:
                    continue
                values.pop(name, None)
                before = _reset_peak_memory() if options.memory else 0
                start = time.perf_counter()
                for _ in range(calls):
                    values[name] = run()
                times[name].append((time.perf_counter() - start) / calls)
                if options.memory:
                    peaks[name] = _peak_memory() - before
                time.sleep(0.02)  # OpenMP threads spin for a while after their work
    results = {
        name: Result(
            statistics.median(times[name]),
            values[name],
            score(name, values[name]) if score else None,
        )
        for name in contenders
    }
    _report(f"{case}, {n_threads} thr", results, peaks)
    return results


def speedup(results):
    """Return the fastest peer's time over ours."""
    peers = [result.seconds for name, result in results.items() if name != OURS]
    return min(peers, default=float("nan")) / results[OURS].seconds


def _report(case, results, peaks):
    cells = [
        f"{name} {result.seconds * 1e3:.4g} ms"
        + ("" if result.score is None else f" ({result.score:.4g})")
        + (f" {peaks[name]:.0f} MiB" if peaks else "")
        for name, result in results.items()
    ]
    print(f"{case:<44}{speedup(results):6.2f}×  {' | '.join(cells)}", flush=True)


def _reset_peak_memory():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_memory()


def _peak_memory():
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

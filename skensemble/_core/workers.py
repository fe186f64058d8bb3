"""The thread pool that runs kernels, which release the GIL."""

import multiprocessing
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Protocol, Self, TypeVar

import joblib
import numba
import numpy as np
from joblib.parallel import get_active_backend

from .._simd.team import abandon

Item = TypeVar("Item")
Result = TypeVar("Result")

# `stops` holds the stop flag of each pool that this thread works for, and
# `share` the threads that a fit nested in its task may use.
_task = threading.local()


class Team(Protocol):
    """One booster and its threads, which hand over work inside a kernel."""

    n_threads: int
    flags: np.ndarray

    def lead(self, n_rounds: int) -> None:
        """Add up to `n_rounds` rounds."""

    def assist(self, thread: int) -> None:
        """Share the leader's work, until none has come for a while."""


def count_threads(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads. None never oversubscribes."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if share := getattr(_task, "share", 0):
        available = share
    elif get_active_backend()[0].nesting_level and (
        threading.current_thread() is not threading.main_thread()
        or multiprocessing.current_process().daemon
    ):
        available = 1  # one of joblib's threads, or of its multiprocessing pool
    else:
        # joblib lowers Numba's count in its other worker processes.
        available = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)
    return available if n_jobs is None else max(available + 1 + int(n_jobs), 1)


def checkpoint() -> None:
    """End this task if another one failed or Ctrl-C was pressed.

    A long task calls this between kernel calls of at most about 0.1 s.
    """
    if any(stop.is_set() for stop in getattr(_task, "stops", ())):
        raise CancelledError


class Workers:
    """Threads that live for one `with` block. The calling thread works too.

    A pool that outlived its fit would hang a forked child.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = count_threads(n_jobs)
        self._pool = ThreadPoolExecutor(max(self.n_threads - 1, 1), "skensemble")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Apply `function` to each item, and return the results in order."""
        tasks = list(items)
        results: dict[int, Result] = {}
        errors: list[BaseException] = []
        turns = iter(range(len(tasks)))
        n_threads = max(min(self.n_threads, len(tasks)), 1)
        stop = threading.Event()
        stops = (*getattr(_task, "stops", ()), stop)

        def work() -> None:
            outer = vars(_task).copy()
            _task.stops, _task.share = stops, self.n_threads // n_threads
            try:
                for turn in turns:
                    checkpoint()
                    results[turn] = function(tasks[turn])
            except BaseException as error:
                errors.append(error)
                stop.set()
            finally:
                vars(_task).clear()
                vars(_task).update(outer)

        try:
            others = [self._pool.submit(work) for _ in range(n_threads - 1)]
            work()
            wait(others)
        finally:
            stop.set()
        if errors:
            raise next((e for e in errors if not isinstance(e, Exception)), errors[0])
        return [results[turn] for turn in range(len(tasks))]

    def run_teams(self, teams: Sequence[Team], n_rounds: int) -> None:
        """Have each team's leader add up to `n_rounds` rounds, with its assistants."""
        over = [threading.Event() for _ in teams]

        def work(task: tuple[int, int]) -> None:
            thread, k = task
            if thread == 0:
                try:
                    teams[k].lead(n_rounds)
                finally:
                    over[k].set()
            while not over[k].is_set():
                checkpoint()
                try:
                    teams[k].assist(thread)
                except BaseException:
                    abandon(teams[k].flags, thread)
                    raise

        # Leaders come first, so no assistant waits for one that has no thread.
        tasks = [(t, k) for k, team in enumerate(teams) for t in range(team.n_threads)]
        self.map(work, sorted(tasks))


def run_blocks(
    function: Callable[[slice], object], parts: list[slice], n_jobs: int | None
) -> None:
    """Call `function` on each block of rows. One block starts no pool."""
    if len(parts) == 1:
        function(parts[0])
        return
    with Workers(n_jobs) as workers:
        workers.map(function, parts)

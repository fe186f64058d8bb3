"""Where the fits of other estimators run: here, on threads, in processes, on Dask.

skensemble's own models release the GIL, so they share threads. Other models may
hold it, and some share one random generator between threads, so they get
processes, if `n_jobs` asks for them or the table is large. A joblib backend that
the user chose always wins.
"""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol

import joblib
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from .._inputs.estimators import nested_estimators
from .._simd.arrays import blocks
from .workers import Workers, count_threads

ROWS_FOR_PROCESSES = 10_000
"""On fewer rows, most fits are over before worker processes have started."""

_HINTS = ("processes", "threads")


class TaskSet(Protocol):
    """Numbered tasks on one table, each of which fits a clone of one of `models`."""

    models: list[Any]
    n_rows: int

    def __len__(self) -> int:
        """Count the tasks."""

    def estimator(self, task: int) -> Any:
        """Return a new, unfitted estimator for a task."""

    def run(self, task: int, estimator: Any) -> Any:
        """Do a task with that estimator."""


def run_tasks(
    job: TaskSet, n_jobs: int | None, watched: bool
) -> Generator[Any, None, None]:
    """Yield each task's result, in order; if `watched`, as soon as it comes."""
    tasks, n_threads = range(len(job)), count_threads(n_jobs)
    backend, backend_jobs = get_active_backend()
    # A hint changes the backend only if the user has chosen none.
    hinted = [get_active_backend(hint, require=None)[0] for hint in _HINTS]
    chosen = type(hinted[0]) is type(hinted[1])
    with ONE_BLAS_THREAD:
        if hasattr(backend, "client"):
            yield from _on_joblib(_on_cluster(job, backend.client), tasks, -1, 1)
        elif chosen and not backend.nesting_level:
            yield from _on_joblib(job, tasks, n_jobs or backend_jobs or n_threads, 1)
        elif all(map(_is_ours, job.models)):
            yield from _on_threads(job, n_threads, watched)
        elif n_threads == 1 or (n_jobs is None and job.n_rows < ROWS_FOR_PROCESSES):
            for task in tasks:
                yield _with_threads(n_threads, job.run, task, job.estimator(task))
        else:
            share = max(n_threads // len(tasks), 1)
            yield from _on_joblib(job, tasks, min(n_threads, len(tasks)), share)


def _is_ours(model: Any) -> bool:
    return all(
        type(part).__module__ == "skensemble" or isinstance(part, Pipeline)
        for part in nested_estimators(model)
    )


def _on_threads(job: TaskSet, n_threads: int, watched: bool) -> Iterator[Any]:
    config = get_config()

    def run(task: int) -> Any:
        with config_context(**config):
            return job.run(task, job.estimator(task))

    with Workers(n_threads) as workers:
        for wave in blocks(len(job), n_threads if watched else len(job)):
            yield from workers.map(run, range(len(job))[wave])


def _with_threads(n_threads: int, function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in which skensemble's models use `n_threads` threads."""
    with Workers(n_threads) as workers:
        return workers.map(lambda _: function(*args), [None])[0]


def _on_joblib(job: Any, tasks: range, n_jobs: int, share: int) -> Iterator[Any]:
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(
        n_jobs,
        return_as="generator" if streams else "list",
        pre_dispatch="all",
        batch_size=1,
    )
    return iter(parallel(delayed(_run_in_worker)(job, task, share) for task in tasks))


def _on_cluster(job: TaskSet, client: Any) -> Any:
    """Send a job to a Dask cluster, where each worker fetches it once.

    joblib would scatter it, and scattered data dies with the worker that holds
    it. The result of a task is computed again.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_Parcel(job), pure=False)


class _Parcel:
    """Hides a job from Dask, which would search arguments for tasks and copy them."""

    def __init__(self, job: TaskSet) -> None:
        self.job = job

    def __call__(self) -> TaskSet:
        return self.job


def _run_in_worker(job: TaskSet, task: int, n_threads: int) -> Any:
    """Run one task beside others, on its share of the threads."""
    estimator = job.estimator(task)
    # The boosting libraries take every core, whatever joblib and OpenMP say.
    for part in nested_estimators(estimator):
        if type(part).__module__.startswith("catboost."):
            part.set_params(**{"thread_count": n_threads} | part.get_params())
    greedy = {
        part: part.n_jobs
        for part in nested_estimators(estimator)
        if not type(part).__module__.startswith(("sklearn.", "skensemble"))
        and (getattr(part, "n_jobs", 1) or -1) < 0
    }
    for part in greedy:
        part.set_params(n_jobs=n_threads)
    with (
        ONE_BLAS_THREAD,
        _thread_pools().select(user_api="openmp").limit(limits=n_threads),
        joblib.parallel_config(backend="sequential"),
    ):
        result = _with_threads(n_threads, job.run, task, estimator)
    for part, n_jobs in greedy.items():
        part.set_params(n_jobs=n_jobs)
    return result


_thread_pools = functools.cache(ThreadpoolController)  # each search takes milliseconds


class _OneBlasThread:
    """Keeps BLAS to one thread while any fit runs: its sums depend on the count.

    The limit holds for the whole process, so the last fit to end lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                blas = _thread_pools().select(user_api="blas")
                self._limit.enter_context(blas.limit(limits=1))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


ONE_BLAS_THREAD = _OneBlasThread()

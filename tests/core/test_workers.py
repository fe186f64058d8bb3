import threading
import time

import joblib
import pytest

from skensemble._core.workers import Workers, checkpoint, count_threads


def test_results_keep_their_order_and_the_caller_works_too():
    together = threading.Barrier(3, timeout=30)

    def task(k):
        together.wait()
        return k, threading.current_thread()

    with Workers(3) as workers:
        numbers, threads = zip(*workers.map(task, range(6)), strict=True)
    assert numbers == tuple(range(6))
    assert [thread for thread in set(threads) if thread.is_alive()] == [
        threading.current_thread()
    ]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_ends_the_other_tasks(error):
    started = []

    def task(k):
        started.append(k)
        if k == 1:
            raise error("first")
        for _ in range(3000):
            checkpoint()
            time.sleep(0.01)

    with Workers(2) as workers, pytest.raises(error, match="first"):
        workers.map(task, range(9))
    assert sorted(started) == [0, 1]


def test_nested_work_shares_the_threads():
    with Workers(6) as workers:
        assert workers.map(lambda _: count_threads(None), range(2)) == [3, 3]
        assert workers.map(lambda _: count_threads(-1), range(9)) == [1] * 9
    assert count_threads(None) <= joblib.cpu_count()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblibs_workers_do_not_oversubscribe(backend):
    n_jobs = max(joblib.cpu_count(), 2)
    tasks = [joblib.delayed(count_threads)(None)] * 2
    assert joblib.Parallel(n_jobs, backend=backend)(tasks) == [1, 1]

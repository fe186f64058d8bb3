"""The team of threads, on a task whose every step depends on all shards' last."""

import threading
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skensemble._core.workers import Workers, checkpoint
from skensemble._simd.jit import helper, kernel
from skensemble._simd.pointers import by_reference
from skensemble._simd.team import make_flags, teamwork

PRIME = 1_000_003


class Relay(NamedTuple):
    flags: np.ndarray
    values: np.ndarray
    thread: int
    turns: np.ndarray


@helper
def work(relay, task, shard):
    last = relay.values[task - 1]
    relay.values[task, shard] += (last.sum() * (shard + 2) + task) % PRIME
    relay.turns[relay.thread] += 1


run, assist = teamwork(work)


@kernel
def take_part(state):
    relay = by_reference(state)
    if state.thread:
        assist(relay, state.thread)
    else:
        for task in range(1, len(state.values)):
            run(relay, task, task % 7 > 0)


@pytest.mark.parametrize(("n_shards", "n_assistants"), [(1, 0), (3, 0), (2, 1), (5, 4)])
def test_each_shard_of_each_task_is_done_once_and_in_order(n_shards, n_assistants):
    expected = np.zeros((20_000, n_shards), np.int64)
    for task in range(1, len(expected)):
        total = expected[task - 1].sum()
        expected[task] = (total * (np.arange(n_shards) + 2) + task) % PRIME
    turns, over = np.zeros(n_shards, np.int64), threading.Event()
    relay = Relay(make_flags(n_shards), np.zeros_like(expected), 0, turns)
    take_part(relay._replace(thread=0, values=relay.values[:1]))  # compiles

    def stand_by(thread):
        while not over.is_set():
            take_part(relay._replace(thread=thread))

    threads = [
        threading.Thread(target=stand_by, args=[k + 1]) for k in range(n_assistants)
    ]
    for thread in threads:
        thread.start()
    take_part(relay)
    over.set()
    for thread in threads:
        thread.join()
    assert_array_equal(relay.values, expected)
    assert turns.sum() == (len(expected) - 1) * n_shards


@helper
def fail_as_assistant(relay, task, shard):
    if relay.thread:
        raise ValueError("in an assistant")


run_failing, assist_failing = teamwork(fail_as_assistant)


@kernel
def take_part_and_fail(state):
    relay = by_reference(state)
    if state.thread:
        assist_failing(relay, state.thread)
    else:
        for task in range(10_000):
            run_failing(relay, task, True)


class FailingTeam:
    n_threads, flags = 2, make_flags(2)

    def lead(self, n_rounds):
        while True:
            checkpoint()
            self.assist(0)

    def assist(self, thread):
        take_part_and_fail(Relay(self.flags, np.empty(0), thread, np.empty(0)))


def test_an_error_in_an_assistant_reaches_the_caller():
    with Workers(2) as workers, pytest.raises(ValueError, match="in an assistant"):
        workers.run_teams([FailingTeam()], 1)

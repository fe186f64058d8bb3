"""Where the fits of SeedEnsemble and the stacks run."""

import os
import time
import uuid
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import threadpool_info

from skensemble import CVStackingRegressor, SeedEnsemble
from skensemble._core import tasks
from skensemble._core.workers import count_threads

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 5))
y = X[:, 0] + rng.normal(size=3000)


class Witness(RegressorMixin, BaseEstimator):
    """A random tree that notes where each fit ran, and can end its process once."""

    def __init__(self, folder, crash_in=(), n_jobs=None, random_state=None):
        self.folder = folder
        self.crash_in = crash_in
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X, y):
        folder = Path(self.folder)
        (folder / f"{os.getpid()}.{uuid.uuid4()}.fit").touch()
        time.sleep(0.03)
        if os.getpid() in self.crash_in and len(list(folder.glob("*.fit"))) > 2:
            os._exit(1)
        pools = [pool["num_threads"] for pool in threadpool_info()]
        self.threads_ = {*pools, self.n_jobs, count_threads(None)}
        self.tree_ = ExtraTreeRegressor(max_depth=4, random_state=self.random_state)
        self.tree_.fit(X, y)
        return self

    def predict(self, X):
        return self.tree_.predict(X)


class Tracked(np.ndarray):
    """An array that notes each process into which it is unpickled."""

    def __reduce_ex__(self, protocol):
        return arrive, (np.asarray(self), self.folder)


def arrive(array, folder):
    (Path(folder) / f"{os.getpid()}.{uuid.uuid4()}.table").touch()
    tracked = array.view(Tracked)
    tracked.folder = folder
    return tracked


def processes(folder, kind):
    return [int(path.name.split(".")[0]) for path in folder.glob(f"*.{kind}")]


def seeds(witness):
    return SeedEnsemble(witness, n_seeds=8, random_state=0)


def stack(witness):
    return CVStackingRegressor([("tree", witness), ("line", Ridge())], random_state=0)


@pytest.fixture(params=[seeds, stack])
def build(request):
    return request.param


@pytest.fixture
def expected(build, tmp_path_factory):
    model = build(Witness(tmp_path_factory.mktemp("alone")))
    return model.set_params(n_jobs=1).fit(X, y).predict(X)


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def workers(cluster):
    cluster.wait_for_workers(2, timeout=60)
    return set(cluster.run(os.getpid).values())


def test_on_dask_with_the_table_sent_once(build, expected, workers, tmp_path):
    table = X.view(Tracked)
    table.folder = tmp_path
    with joblib.parallel_config(backend="dask"):
        model = build(Witness(tmp_path)).fit(table, y)
    assert_array_equal(model.predict(X), expected)
    assert set(processes(tmp_path, "fit")) == workers
    arrivals = [pid for pid in processes(tmp_path, "table") if pid in workers]
    assert sorted(arrivals) == sorted(workers)


@pytest.mark.parametrize("build", [stack])
def test_dask_workers_that_die_lose_nothing(build, expected, workers, tmp_path):
    with joblib.parallel_config(backend="dask"):
        model = build(Witness(tmp_path, crash_in=workers)).fit(X, y)
    assert_array_equal(model.predict(X), expected)
    assert set(processes(tmp_path, "fit")) - workers - {os.getpid()}


@pytest.mark.parametrize("backend", ["loky", "threading", "sequential"])
def test_same_bits_on_any_backend(build, expected, backend, tmp_path):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        model = build(Witness(tmp_path)).fit(X, y)
    assert_array_equal(model.predict(X), expected)
    assert (os.getpid() in processes(tmp_path, "fit")) == (backend != "loky")


def test_workers_do_not_oversubscribe(build, tmp_path):
    before = threadpool_info()
    member = build(Witness(tmp_path)).set_params(n_jobs=2).fit(X, y).estimators_[0]
    assert member.threads_ == {1}
    assert member.n_jobs is None
    assert threadpool_info() == before


@pytest.mark.parametrize(
    ("n_jobs", "n_rows", "is_here"),
    [(None, 9_999, True), (None, 10_000, False), (1, 10_000, True), (2, 50, False)],
)
def test_the_rule_for_processes(build, n_jobs, n_rows, is_here, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "count_threads", lambda n_jobs: n_jobs or 2)
    rows = np.arange(n_rows) % len(X)
    build(Witness(tmp_path)).set_params(n_jobs=n_jobs).fit(X[rows], y[rows])
    assert {pid == os.getpid() for pid in processes(tmp_path, "fit")} == {is_here}


def test_an_error_in_a_worker_names_the_model():
    with pytest.raises(ValueError, match=r"'bad' failed.*alpha"):
        CVStackingRegressor([("bad", Ridge(alpha=-1))], n_jobs=2).fit(X, y)


@pytest.mark.parametrize("backend", [{}, {"backend": "loky"}])
def test_shared_memory_can_be_required(build, expected, backend, tmp_path):
    with joblib.parallel_config(require="sharedmem", **backend):
        model = build(Witness(tmp_path)).set_params(n_jobs=2).fit(X, y)
    assert_array_equal(model.predict(X), expected)
    assert set(processes(tmp_path, "fit")) == {os.getpid()}


def test_a_multiprocessing_pool_is_not_oversubscribed():
    parallel = joblib.Parallel(2, backend="multiprocessing")
    assert parallel(joblib.delayed(count_threads)(None) for _ in range(2)) == [1, 1]

"""The GPU against the CPU: on hardware if there is some, else in the simulator."""

import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skensemble import SeedEnsembleLogisticRegression, SeedEnsembleLogisticRegressionCV
from skensemble._linear import cuda as sgd_cuda

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
HAS_EXTRA = find_spec("numba_cuda") is not None
HAS_DEVICE = SIMULATED or (HAS_EXTRA and cuda.is_available())
on_device = pytest.mark.skipif(not HAS_DEVICE, reason="runs in the simulator's process")
needs_compiler = pytest.mark.skipif(SIMULATED or not HAS_EXTRA, reason="needs NVVM")


def table(n_rows, n_columns, n_classes):
    """The simulator takes Python threads and milliseconds for a step."""
    n_rows *= 1 if SIMULATED else 50
    X = np.random.default_rng(0).normal(100, 3, (n_rows, n_columns))
    return X, np.arange(n_rows) % n_classes


def model(n_seeds=1, **settings):
    settings = {"max_iter": 2, "random_state": 0, "device": "cuda"} | settings
    return SeedEnsembleLogisticRegression(n_seeds, **settings)


def assert_same_model(gpu, cpu, X):
    assert_allclose(gpu.member_coef_, cpu.member_coef_, atol=1e-5)
    assert_allclose(gpu.predict_proba(X), cpu.predict_proba(X), atol=1e-4)
    assert_allclose(gpu.loss_curves_, cpu.loss_curves_, rtol=1e-4)


@pytest.mark.skipif(HAS_DEVICE, reason="the tests run in this process")
def test_in_the_simulator():
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__]
    subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)


@on_device
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((7, 3, 2), {"n_seeds": 2}),
        ((67, 2, 2), {"max_iter": 1, "alpha": 4, "learning_rate": 0.2}),
        ((8, 35, 3), {"batch_size": 3, "l1_ratio": 0.5, "class_weight": {0: 3}}),
        ((6, 33, 2), {"batch_size": 4, "fit_intercept": False, "l1_ratio": 1}),
        ((3, 1, 2), {"schedule": "invscaling", "tol": 0.9, "max_iter": 9}),
    ],
)
def test_the_model_is_that_of_the_cpu(shape, settings, monkeypatch):
    monkeypatch.setattr(sgd_cuda, "_LAUNCH_STEPS", 1)  # resume after every chunk
    monkeypatch.setattr(sgd_cuda, "_LAUNCH_EPOCHS", 3)
    X, y = table(*shape)
    gpu = model(**settings).fit(X, y)
    assert_same_model(gpu, model(**settings, device="cpu").fit(X, y), X)


@on_device
def test_partial_fit_goes_on_from_the_cpu_with_any_array():
    X, y = table(6, 4, 3)
    X = np.asfortranarray(X, np.float32)
    X.setflags(write=False)
    gpu = model(device="cpu").fit(X, y).set_params(device="cuda").partial_fit(X, y)
    assert_same_model(gpu, model(device="cpu").fit(X, y).partial_fit(X, y), X)


@on_device
def test_a_grid_shares_one_upload_and_its_launches(monkeypatch):
    X, y = table(8, 3, 2)
    search = SeedEnsembleLogisticRegressionCV(
        {"alpha": [0.01, 1]}, n_seeds=1, cv=2, scoring="neg_log_loss", refit=False
    ).set_params(max_iter=2, random_state=0)
    weight, trainings, real = np.arange(len(y)) + 1, [], sgd_cuda.CudaTrainer
    monkeypatch.setattr(
        sgd_cuda, "CudaTrainer", lambda X, jobs: trainings.append(jobs) or real(X, jobs)
    )
    gpu = clone(search).set_params(device="cuda").fit(X, y, weight).cv_results_
    cpu = search.fit(X, y, weight).cv_results_
    assert [[len(job.members) for job in jobs] for jobs in trainings] == [[2, 2]]
    for key in ("split0_test_score", "split1_test_score"):
        assert_allclose(gpu[key], cpu[key], rtol=1e-4)


@on_device
def test_a_saved_model_predicts_without_importing_cuda(tmp_path):
    X, y = table(4, 2, 2)
    fitted = model().fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((fitted, X)))
    script = """
import pickle, sys
model, X = pickle.load(open(sys.argv[1], "rb"))
print(*model.predict(X))
assert not [name for name in sys.modules if ".cuda" in name]
"""
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", script, tmp_path / "model"]
    output = subprocess.check_output(command, env=environment, text=True)
    assert_array_equal(np.array(output.split(), int), fitted.predict(X))


@on_device
def test_too_little_memory_is_named(monkeypatch):
    with pytest.raises(ValueError, match=r"shared memory.*20,000 columns"):
        model().fit(*table(4, 20_000, 2))
    waiting = ["an earlier fit's array"]
    context = SimpleNamespace(
        get_memory_info=lambda: SimpleNamespace(free=100 if waiting else 10**6),
        memory_manager=SimpleNamespace(deallocations=waiting),
    )
    monkeypatch.setattr(cuda, "current_context", lambda: context)
    assert model().fit(*table(4, 2, 2)).n_iter_ == 2
    with pytest.raises(MemoryError, match=r"device memory.* 1.0 MiB free"):
        model(n_seeds=1000).fit(*table(4, 2, 2))


def test_nothing_falls_back_to_the_cpu(monkeypatch):
    X, y = table(4, 2, 2)
    with pytest.raises(TypeError, match="dense tables only"):
        model().fit(sparse.csr_array(X), y)
    monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 0)
    monkeypatch.setattr(sgd_cuda, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"skensemble\[cuda\]"):
        model().fit(X, y)
    monkeypatch.setattr(sgd_cuda, "find_spec", lambda name: True)
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="no CUDA GPU"):
        SeedEnsembleLogisticRegressionCV(cv=2, device="cuda").fit(X, y)


@needs_compiler
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kernels_compile_for_a_real_gpu(dtype, monkeypatch):
    """The argument types are those that the engine passes, taken from a dry run."""
    from skensemble._linear.kernels import cuda as kernels

    compiled = {}

    def compile_instead(self, kernel, n_blocks, shared_bytes):
        def launch(*arguments):
            types = tuple(map(numba.typeof, arguments))
            ptx, _ = cuda.compile_ptx(kernel.py_func, types, cc=(8, 0), abi="numba")
            compiled[kernel] = ptx
            if kernel is kernels.train:
                raise InterruptedError

        return launch

    gpu = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda, "to_device", np.array)
    monkeypatch.setattr(cuda, "device_array", np.empty)
    monkeypatch.setattr(cuda, "synchronize", lambda: None)
    monkeypatch.setattr(sgd_cuda.CudaTrainer, "_check_memory", lambda *_: None)
    monkeypatch.setattr(sgd_cuda.CudaTrainer, "_launch", compile_instead)
    X, y = table(4, 2, 2)
    with pytest.raises(InterruptedError):
        model().fit(X.astype(dtype), y)
    assert all(
        ".target sm_80" in compiled[k] for k in (kernels.scale_rows, kernels.train)
    )
    # Only a chunk's loss is widened, and nothing spills to slow local memory.
    assert compiled[kernels.train].count("cvt.f64.f32") <= 2
    assert "ld.local" not in compiled[kernels.train]

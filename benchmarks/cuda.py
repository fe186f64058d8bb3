"""1,024 seeds on a GPU, transfers included, beside JAX, PyTorch and our CPU path."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import joblib
import numba
import numpy as np

from skensemble import SeedEnsembleLogisticRegression
from skensemble._linear.cuda import check_device

from .harness import OURS, race
from .logistic import ALPHA, N_EPOCHS, RATE, dense, jax_member, member_accuracy

N_SEEDS = 1024
CPU = "skensemble on the CPU"


def fit_ours(table, device):
    model = SeedEnsembleLogisticRegression(
        N_SEEDS, alpha=ALPHA, max_iter=N_EPOCHS, tol=None, device=device, random_state=0
    )
    return model.fit(table.X, table.y)


def jax_contender(table):
    """Compile first. Rows are shuffled on the device, an epoch at a time."""
    import jax

    def member(X, y, key):
        def epoch(state, key):
            return jax_member(X, y, jax.random.permutation(key, len(y)), state), None

        start = jax.numpy.zeros(X.shape[1]), jax.numpy.zeros(())
        return jax.lax.scan(epoch, start, jax.random.split(key, N_EPOCHS))[0]

    keys = jax.random.split(jax.random.key(0), N_SEEDS)
    inputs = table.X, table.y.astype(np.float32), keys
    train = jax.jit(jax.vmap(member, (None, None, 0))).lower(*inputs).compile()
    return lambda: tuple(map(np.asarray, train(*inputs)))


def fit_torch(table):
    import torch

    X = torch.as_tensor(table.X, device="cuda")
    y = torch.as_tensor(table.y, device="cuda", dtype=X.dtype)
    w, b = X.new_zeros(N_SEEDS, X.shape[1]), X.new_zeros(N_SEEDS)
    for _ in range(N_EPOCHS):
        for rows in torch.rand(len(y), N_SEEDS, device="cuda").argsort(dim=0):
            x = X[rows]
            error = torch.sigmoid((x * w).sum(dim=1) + b) - y[rows]
            w.mul_(1 - RATE * ALPHA).addcmul_(error[:, None], x, value=-RATE)
            b.add_(error, alpha=-RATE)
    return w.cpu().numpy(), b.cpu().numpy()


def gpu_peers(table):
    peers = {}
    if find_spec("jax") and import_module("jax").default_backend() == "gpu":
        peers["JAX"] = jax_contender(table)
    if find_spec("torch") and import_module("torch").cuda.is_available():
        peers["PyTorch"] = partial(fit_torch, table)
    return peers


def run(options):
    try:
        check_device()
    except (ImportError, RuntimeError) as error:
        print(f"Not measured: {error}")
        return
    if numba.config.ENABLE_CUDASIM:
        print("Not measured: the simulator is not a GPU.")
        return
    table = dense(100_000, 32)
    ours = {OURS: partial(fit_ours, table, "cuda")}
    how = {"n_threads": joblib.cpu_count(), "score": partial(member_accuracy, table)}
    race(
        "100k x 32, the CPU",
        ours | {CPU: partial(fit_ours, table, "cpu")},
        options,
        **how,
    )
    if peers := gpu_peers(table):
        race("100k x 32, GPU peers", ours | peers, options, **how)
    else:
        print("Neither JAX nor PyTorch is installed with CUDA, so neither is measured.")

"""Train members on a GPU. All jobs share one upload of X, and every launch."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np

from .._simd.arrays import float_type
from .problem import Job, Trained

SHARED_BYTES = 48 * 1024
"""The shared memory that a block may use on every GPU."""

_LAUNCH_EPOCHS = 128
_LAUNCH_STEPS = 2**17  # keeps a launch short, for Ctrl-C and display watchdogs
_RESIDENT_MEMBERS = 1024
_SCALING_BLOCKS = 4096
_SCALING_CELLS = 2**12


def check_device() -> None:
    """Say what is missing, if a GPU cannot be used."""
    if not numba.config.ENABLE_CUDASIM and find_spec("numba_cuda") is None:
        raise ImportError(
            'device="cuda" needs the numba-cuda package, which the cuda extra '
            'installs: pip install "skensemble[cuda]". Or use device="cpu".'
        )
    if not import_module("numba.cuda").is_available():
        raise RuntimeError(
            'device="cuda" found no CUDA GPU, or no driver for it. Check nvidia-smi '
            'and CUDA_VISIBLE_DEVICES, or use device="cpu".'
        )


def _starts(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, arrays)])[:-1]


def _describe(jobs: list[Job], dtype: np.dtype) -> np.ndarray:
    """Return the jobs' records, and where their parts of the joint arrays start."""
    orders = [job.problem.order for job in jobs]
    records = np.zeros(len(jobs), dtype)
    for name in ("n_draws", "low_bits", "n_high"):
        records[name] = [getattr(order, name) for order in orders]
    records["n_outputs"] = [job.problem.n_outputs for job in jobs]
    records["batch_size"] = [job.batch_size for job in jobs]
    records["fit_intercept"] = [job.fit_intercept for job in jobs]
    records["weighted"] = [len(order.first_rows) > 0 for order in orders]
    records["first_row"] = _starts([job.problem.rows for job in jobs])
    records["first_cell"] = _starts([order.first_rows for order in orders])
    records["first_end"] = _starts([order.row_ends for order in orders])
    return records


def _row_arrays(jobs: list[Job]) -> list[np.ndarray]:
    """Return all jobs' labels and sampling tables. None of them is empty."""
    orders = [job.problem.order for job in jobs]
    counts = [np.diff(order.class_starts) for order in orders]
    return [
        np.concatenate([np.arange(len(n), dtype=np.int32).repeat(n) for n in counts]),
        np.concatenate([*(o.first_rows for o in orders), [0]]).astype(np.int32),
        np.concatenate([*(o.row_ends for o in orders), [0]]),
    ]


class CudaTrainer:
    """The members of several jobs on their way through the epochs."""

    def __init__(self, X: np.ndarray, jobs: list[Job]) -> None:
        self._cuda = cuda = import_module("numba.cuda")
        self._kernels = kernels = import_module("skensemble._linear.kernels.cuda")
        self._jobs, self._n_columns = jobs, X.shape[1]
        records = _describe(jobs, kernels.JOB)
        n_outputs = int(records["n_outputs"].max())
        self._shared = self._shared_bytes(n_outputs, records["batch_size"].max() > 1)
        self._members = np.concatenate([job.members for job in jobs])
        self._parts = [
            slice(start, start + len(job.members))
            for job, start in zip(jobs, _starts([j.members for j in jobs]), strict=True)
        ]
        n_members, size = len(self._members), n_outputs * (X.shape[1] + 1)
        self._progress = np.zeros((n_members, 3), np.int64)
        weights = np.zeros((n_members, size), np.float32)
        for number, (job, part) in enumerate(zip(jobs, self._parts, strict=True)):
            self._progress[part, 0] = number
            if job.start is not None:
                start = job.start.T.reshape(len(job.members), -1)
                weights[part, : start.shape[1]] = start
        arrays = [*_row_arrays(jobs), records, self._members]
        n_rows = len(arrays[0])
        self._check_memory(
            X.size * np.dtype(float_type(X)).itemsize
            + 4 * n_rows * (X.shape[1] + 1)
            + sum(array.nbytes for array in arrays)
            + 2 * weights.nbytes
            + 16 * n_members * _LAUNCH_EPOCHS
        )
        self._inputs = [self._scaled_table(X, n_rows), *map(cuda.to_device, arrays)]
        self._weights = cuda.to_device(weights)
        self._received = cuda.to_device(np.zeros_like(weights))
        waves = -(-n_members // _RESIDENT_MEMBERS)
        work = waves * n_outputs * -(-X.shape[1] // kernels.WARP)
        self._budget = max(_LAUNCH_STEPS // work, 1)
        self._losses = [np.empty((n_members, 0))]

    def _shared_bytes(self, n_outputs: int, batched: bool) -> int:
        size = 4 * self._kernels.shared_floats(
            self._n_columns, n_outputs, bool(batched)
        )
        if size > (limit := SHARED_BYTES - self._kernels.STATIC_BYTES - 64):
            raise ValueError(
                'device="cuda" keeps a member in shared memory, which has '
                f"{limit:,} bytes, but {self._n_columns:,} columns with "
                f"{max(n_outputs, 2)} classes need {size:,}. Use fewer columns, or "
                'device="cpu".'
            )
        return size

    def _check_memory(self, n_bytes: int) -> None:
        context = self._cuda.current_context()
        if n_bytes > context.get_memory_info().free:
            # Earlier fits' arrays wait in this queue to be freed.
            context.memory_manager.deallocations.clear()
            if n_bytes > (free := context.get_memory_info().free):
                raise MemoryError(
                    f"This fit needs {n_bytes / 2**20:,.1f} MiB of device memory, and "
                    f"the GPU has {free / 2**20:,.1f} MiB free. Use float32, fewer "
                    'rows, folds or seeds, partial_fit, or device="cpu".'
                )

    def _scaled_table(self, X: np.ndarray, n_rows: int) -> Any:
        """Upload X once, and make every job's scaled rows from it on the device."""
        cuda = self._cuda
        # A plain, writable, contiguous array is the only kind that CUDA copies as is.
        source = cuda.to_device(np.require(X, float_type(X), ("C", "W", "E")))
        table, start = cuda.device_array((n_rows, X.shape[1]), np.float32), 0
        for job in self._jobs:
            rows, (center, factor, _) = job.problem.rows, job.problem.scaling
            n_blocks = min(
                len(rows) * X.shape[1] // _SCALING_CELLS + 1, _SCALING_BLOCKS
            )
            inputs = map(cuda.to_device, (rows, center, factor))
            self._launch(self._kernels.scale_rows, n_blocks, 0)(
                source, *inputs, table[start : start + len(rows)]
            )
            start += len(rows)
        cuda.synchronize()
        return table

    def _launch(self, kernel: Any, n_blocks: int, shared_bytes: int) -> Any:
        # Few seeds make a small grid. That is the user's choice and needs no warning.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=r"(?s).*Grid size")
            return kernel[n_blocks, self._kernels.WARP, 0, shared_bytes]

    def advance(self, n_epochs: int) -> bool:
        """Train for at most `n_epochs` more epochs. Tell if any member goes on."""
        launch = self._launch(self._kernels.train, len(self._members), self._shared)
        while n_epochs and self._running().any():
            n = min(n_epochs, _LAUNCH_EPOCHS)
            first = self._progress[:, 2] = self._members["epoch"].copy()
            progress = self._cuda.to_device(self._progress)
            losses = self._cuda.to_device(np.zeros((len(first), n)))
            state = (progress, self._weights, self._received, losses)
            while (self._running() & (self._members["epoch"] < first + n)).any():
                launch(*self._inputs, *state, self._budget)
                self._members = self._inputs[-1].copy_to_host()
            ran = np.arange(n) < (self._members["epoch"] - first)[:, None]
            self._losses.append(np.where(ran, losses.copy_to_host(), np.nan))
            n_epochs -= n
        return bool(self._running().any())

    def _running(self) -> np.ndarray:
        return self._members["epoch"] < self._members["horizon"]

    def results(self) -> list[Trained]:
        """Return each job's members as they are now."""
        stored, losses = self._weights.copy_to_host(), np.hstack(self._losses)
        results = []
        for job, part in zip(self._jobs, self._parts, strict=True):
            members, shape = self._members[part], (job.problem.n_outputs, -1)
            used = stored[part, : shape[0] * (self._n_columns + 1)]
            weights = used.reshape(len(members), *shape).T.astype(np.float64)
            weights[:-1] *= members["scale"]
            results.append(Trained(members, weights, losses[part]))
        return results

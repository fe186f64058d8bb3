"""The default booster and forest in ONNX Runtime, beside their own `predict`."""

import time
import timeit

import onnxruntime

import skensemble as sk
from skensemble import export

from .synthetic import make_table
from .tables import real_tables

# training rows, columns, form, classes
SHAPES = [
    (20_000, 20, "frame", 2),
    (20_000, 8, "float64", 0),
    (5_000, 32, "float64", 10),
]
N_ROWS = 2000


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(model, X, repeats):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    saved, converting = timed(lambda: export.to_onnx(model).SerializeToString())
    session, loading = timed(onnxruntime.InferenceSession, saved, settings)
    batch, row = export.onnx_inputs(model, X), export.onnx_inputs(model, X[:1])

    def microseconds(function, *arguments):
        turns = timeit.repeat(
            lambda: function(*arguments), number=1, repeat=repeats + 1
        )
        return 1e6 * min(turns)

    return (
        f"{len(saved) / 1e6:6.1f} MB | convert {converting:.2f} s | "
        f"load {loading:.2f} s | µs a row: "
        f"ONNX {microseconds(session.run, None, batch) / len(X):.1f}, "
        f"predict {microseconds(model.predict, X) / len(X):.1f}, "
        f"ONNX alone {microseconds(session.run, None, row):.0f}"
    )


def run(options):
    export.to_onnx(sk.AdaBoostStump().fit([[0], [1]], [0, 1]))  # the imports
    for table in (*(make_table(*shape) for shape in SHAPES), *real_tables(options)):
        if not options.wants(table.name):
            continue
        kinds = sk.GradientBoostingLogistic, sk.BaggingTree
        if table.is_regression:
            kinds = sk.GradientBoostingSquared, sk.BaggingTreeRegressor
        for label, kind in zip(("booster", "forest"), kinds, strict=True):
            model = kind(n_jobs=1, random_state=0).fit(table.X, table.y)
            figures = measure(model, table.X_test[:N_ROWS], options.repeats)
            print(f"{f'{table.name}, {label}':<48}{figures}", flush=True)

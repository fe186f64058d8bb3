"""Time skensemble beside its peers, with the test score next to each time."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from .harness import Options

SUITES = [
    "logistic",
    "bagging",
    "criteria",
    "root_lanes",
    "boosting",
    "prediction",
    "onnx",
    "defaults",
    "future",
    "losses",
    "quantiles",
    "targets",
    "adaboost",
    "sparse",
    "stacking",
    "grid",
    "metrics",
    "calibration",
    "explaining",
    "importance_coverage",
    "sweep",
    "startup",
    "cuda",
]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {SUITES}; default: all")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3, help="turns for each model")
    parser.add_argument("--only", default="", help="regex that picks cases by name")
    parser.add_argument("--skip", help="regex that leaves out peers by name")
    parser.add_argument(
        "--data", type=Path, help="folder of Parquet tables with a column 'target'"
    )
    parser.add_argument(
        "--memory", action="store_true", help="also report peak memory (Linux)"
    )
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="run skensemble as AVX2 code, as on most laptops; the peers stay native",
    )
    arguments = vars(parser.parse_args())
    suites = arguments.pop("suites") or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; choose from {SUITES}")
    if arguments.pop("avx2"):
        os.environ.update(AVX2)  # before Numba is imported
    from skensemble._simd.targets import instruction_set

    print(f"skensemble runs as {instruction_set()} code")
    for suite in suites:
        print(f"\n# {suite}")
        import_module(f"benchmarks.{suite}").run(Options(**arguments))


if __name__ == "__main__":
    main()

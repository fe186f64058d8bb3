"""A whole small script, with an empty compile cache and with a full one."""

import os
import subprocess
import sys
import tempfile
import time

from .harness import OURS, race

SCRIPT = """
from sklearn.datasets import load_breast_cancer
from {} import {} as Model
X, y = load_breast_cancer(return_X_y=True)
Model().fit(X, y).predict(X)
"""
PEERS = {
    "SeedEnsembleLogisticRegression": ("sklearn.linear_model", "SGDClassifier"),
    "BaggingTree": ("sklearn.ensemble", "RandomForestClassifier"),
    "GradientBoostingLogistic": ("sklearn.ensemble", "HistGradientBoostingClassifier"),
    "AdaBoostStump": ("sklearn.ensemble", "AdaBoostClassifier"),
    "CVStacking": ("sklearn.ensemble", "HistGradientBoostingClassifier"),
}


def script(module, name, cache):
    command = [sys.executable, "-c", SCRIPT.format(module, name)]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return lambda: subprocess.run(command, env=environment, check=True)


def run(options):
    for name in filter(options.wants, PEERS):
        with tempfile.TemporaryDirectory() as cache:
            scripts = {
                OURS: script("skensemble", name, cache),
                "scikit-learn": script(*PEERS[name], cache),
            }
            start = time.perf_counter()
            scripts[OURS]()
            first = time.perf_counter() - start
            cached = race(name, scripts, options, n_threads=max(options.threads))[OURS]
            ratio = first / cached.seconds
            print(f"{name}, first run: {first:.1f} s, {ratio:.1f}× a cached run")

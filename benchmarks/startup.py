"""The CPU time of a small script, with an empty compile cache and a full one."""

import os
import subprocess
import sys
import tempfile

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


def cpu_seconds(run_script):
    before = os.times()
    run_script()
    return sum(os.times()[2:4]) - sum(before[2:4])  # of child processes


def run(options):
    for name in filter(options.wants, PEERS):
        with tempfile.TemporaryDirectory() as cache:
            ours, peer = script("skensemble", name, cache), script(*PEERS[name], cache)
            first, cached, theirs = map(cpu_seconds, (ours, ours, peer))
            print(
                f"{name:<32}first run {first:.1f} s, {first / cached:.1f}× a cached run"
                f" of {cached:.2f} s | scikit-learn {theirs:.2f} s",
                flush=True,
            )

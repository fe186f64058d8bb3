"""Run scikit-learn's own tests, from its wheel, on our classes in place of theirs.

python -m benchmarks.drop_in forests|stacks [options for pytest]
"""

import inspect
import sys
from pathlib import Path
from unittest import mock

import pytest
from sklearn import ensemble

import skensemble

SUITES = {
    "forests": (
        "test_forest.py",
        {
            "RandomForestClassifier": skensemble.BaggingTree,
            "RandomForestRegressor": skensemble.BaggingTreeRegressor,
        },
    ),
    "stacks": (
        "test_stacking.py",
        {
            "StackingClassifier": skensemble.CVStacking,
            "StackingRegressor": skensemble.CVStackingRegressor,
        },
    ),
}
NOT_OURS = ("ExtraTrees", "RandomTreesEmbedding", "random_trees_embedding")


class DropIn:
    """A pytest plugin that swaps the classes while a test file is imported."""

    def __init__(self, classes):
        self.classes = classes

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        with mock.patch.multiple(ensemble, **self.classes):
            return (yield)

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self._runs_ours(item)]

    def _runs_ours(self, test):
        if any(name in test.name for name in NOT_OURS):
            return False
        source = inspect.getsource(test.function)
        names_ours = any(name in source + test.name for name in self.classes)
        return names_ours or not any(name in source for name in NOT_OURS)


def main(suite=None, *options):
    if suite not in SUITES:
        return __doc__
    file, classes = SUITES[suite]
    path = Path(ensemble.__file__).parent / "tests" / file
    quiet = ["-q", "--tb=no", "--disable-warnings", "-p", "no:cacheprovider"]
    return pytest.main([str(path), *quiet, *options], plugins=[DropIn(classes)])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

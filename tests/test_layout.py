"""The direction of imports, as doc/design.rst gives it."""

import ast
import functools
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skensemble

ROOT = Path(skensemble.__file__).parent
FAMILIES = {"_adaboost", "_bagging", "_boosting", "_linear"}
FAMILIES |= {"_quantiles", "_seeds", "_stacking"}
# These take other families' estimators, by their public names.
BORROWERS = {"_quantiles.centres", "_quantiles.forests", "_stacking.defaults"}
BORROWERS |= {"_stacking.crossed", "inspection._terms"}
BELOW = ["_tree", "_core", "_inputs", "_simd"]
# Each room, with the rooms that it may import.
ALLOWED = {room: BELOW[k + 1 :] for k, room in enumerate(BELOW)}
ALLOWED |= dict.fromkeys([*FAMILIES, "export"], BELOW) | {"metrics": BELOW[1:]}
# These follow the families' predictions step by step.
CONVERTERS = {"convert", "models", "outputs", "quantiles"}
ALLOWED["inspection"] = ["metrics", *BELOW]
LOOPS = [
    "_adaboost.booster",
    "_adaboost.real",
    "_bagging.bagger",
    "_boosting.seeds",
    "_linear.coefficients",
    "_linear.cpu",
    "_linear.cuda",
    "_stacking.neighbors",
    "_tree.prediction",
    "_tree.sparse_prediction",
    "_tree.unpacking",
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(ROOT.glob("*/**/*.py"))
}


def imports(module):
    """Yield what a module imports: ours as in `TREES`, others in full."""
    package = f"skensemble.{module}".rpartition(".")[0]
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            # The compile cache follows relative imports only.
            assert node.level or not origin.startswith("skensemble")
            origin = origin.removeprefix("skensemble.")
            for alias in node.names:
                is_module = f"{origin}.{alias.name}" in TREES
                yield f"{origin}.{alias.name}" if is_module else origin


@functools.cache
def reached(module):
    """Return all that a module imports, directly or not."""
    direct = set(imports(module))
    return direct.union(*(reached(name) for name in direct if name in TREES))


def room_of(module):
    return module.split(".")[0]


@pytest.mark.parametrize("module", TREES)
def test_imports_run_down(module):
    rooms = {room_of(name) for name in imports(module)} & {*ALLOWED, "skensemble"}
    allowed = {room_of(module), *ALLOWED[room_of(module)]}
    if module in BORROWERS:
        allowed.add("skensemble")
    if module.removeprefix("export._onnx.") in CONVERTERS:
        allowed |= {"skensemble", "_quantiles", "_stacking"}
    assert rooms <= allowed


@pytest.mark.parametrize("module", [name for name in TREES if ".kernels." in name])
def test_kernels_import_kernels_only(module):
    ours = [name for name in imports(module) if name in TREES]
    assert all(".kernels." in name or room_of(name) == "_simd" for name in ours)


@pytest.mark.parametrize("module", LOOPS)
def test_a_training_loop_knows_no_scikit_learn(module):
    assert "sklearn" not in map(room_of, reached(module))


def test_one_class_name_means_one_thing():
    nodes = [node for tree in TREES.values() for node in tree.body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

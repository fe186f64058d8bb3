"""The tree kernels as code for other CPUs than this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}
HAS_AVX2 = binding.get_host_cpu_features().get("avx2", False)
# The direct tests, and whole fits and predictions that must equal scikit-learn's.
TESTS = [
    "tree/test_kernels.py",
    "bagging/test_kernels.py",
    "boosting/test_kernels.py",
    "tree/test_binning.py",
    "tree/test_prediction.py",
    "simd/test_vector.py",
    "inspection/test_shap.py::test_values_are_shapleys_on_a_raw_frame_with_weights",
    "inspection/test_importance.py::test_large_trees_are_walked_again_where_it_matters",
    "tree/test_sparse.py::test_a_tree_is_as_good_as_scikit_learns",
    "tree/test_sparse.py::test_losses_are_those_of_the_predictions",
    "boosting/test_estimators.py::test_deterministic_settings_are_hist_gradient_boosting",
    "boosting/test_estimators.py::test_a_tree_with_hundreds_of_leaves",
    "bagging/test_estimators.py::test_one_tree_is_scikit_learns",
    "bagging/test_estimators.py::test_a_full_tree_fits_its_rows",
    "bagging/test_parameters.py::test_a_split_is_the_best_of_all",
    "adaboost/test_estimator.py::test_two_classes_are_scikit_learns_adaboost",
    "adaboost/test_estimator.py::test_more_classes_match_a_numpy_reference",
    "adaboost/test_real.py::test_stumps_match_a_numpy_reference",
]


@pytest.mark.parametrize(
    "cpu",
    [
        pytest.param({"NUMBA_CPU_NAME": "generic"}, id="generic"),
        pytest.param(
            AVX2, id="avx2", marks=pytest.mark.skipif(not HAS_AVX2, reason="no AVX2")
        ),
    ],
)
def test_the_tree_kernels_on_another_cpu(cpu):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *TESTS]
    subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | cpu, check=True)


@pytest.mark.parametrize(
    ("name", "permute", "one_lane"),
    [
        (
            "AVX2",
            "vpermd",
            r"vp?(extr|insr)[bwdq]|vextractps|vinsertps|vcvtt?s[di]2s[di]",
        ),
        ("NEON", "tbl", r"\b(u?mov|smov|ld1|st1)\.[bhsd]\b"),
    ],
)
def test_hot_loops_do_not_fall_back_to_a_lane_at_a_time(name, permute, one_lane):
    command = [sys.executable, "-m", "tests.assembly", name]
    root = Path(__file__).parent.parent
    code = subprocess.check_output(command, cwd=root, text=True)
    assert permute in code
    # A fallback moves each of 16 lanes or more. NEON's compress moves one mask.
    assert len(re.findall(one_lane, code)) <= 2

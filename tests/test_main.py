"""`python -m skensemble compile`, on one of its models."""

import sys

import numpy as np
import pytest

from skensemble import AdaBoostStump
from skensemble import __main__ as command
from skensemble._tree.kernels.dense_bins import bin_dense
from skensemble.inspection.kernels.plan import list_splits
from skensemble.inspection.kernels.rewalk import move_rows
from skensemble.inspection.kernels.shapley import add_shapley_values


def test_compile_reaches_both_kinds_of_float(monkeypatch, capsys):
    models = [model for model in command._models() if type(model) is AdaBoostStump]
    monkeypatch.setattr(command, "_models", lambda: models)
    monkeypatch.setattr(sys, "argv", ["skensemble", "compile"])
    command.main()
    assert capsys.readouterr().out.startswith("AdaBoostStump: ")
    compiled = {np.dtype(table.dtype.name) for table, *_ in bin_dense.signatures}
    assert compiled == {np.dtype(np.float32), np.dtype(np.float64)}


def test_compile_reaches_the_kernels_that_explain():
    command._explain()
    kernels = list_splits, add_shapley_values, move_rows
    # No other model or table, such as those of earlier tests, needs a second version.
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1]


def test_a_command_is_required(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["skensemble"])
    with pytest.raises(SystemExit):
        command.main()
    assert "compile" in capsys.readouterr().err

"""`python -m skensemble compile`, on one of its models."""

import sys

import numpy as np
import pytest

from skensemble import AdaBoostStump
from skensemble import __main__ as command
from skensemble._tree.kernels.dense_bins import bin_dense


def test_compile_reaches_both_kinds_of_float(monkeypatch, capsys):
    models = [model for model in command._models() if type(model) is AdaBoostStump]
    monkeypatch.setattr(command, "_models", lambda: models)
    monkeypatch.setattr(sys, "argv", ["skensemble", "compile"])
    command.main()
    assert capsys.readouterr().out.startswith("AdaBoostStump: ")
    compiled = {np.dtype(table.dtype.name) for table, *_ in bin_dense.signatures}
    assert compiled == {np.dtype(np.float32), np.dtype(np.float64)}


def test_a_command_is_required(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["skensemble"])
    with pytest.raises(SystemExit):
        command.main()
    assert "compile" in capsys.readouterr().err

"""Running a converted model in ONNX Runtime, beside the model itself."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from skensemble import export


def need_skl2onnx():
    # Its releases lag behind scikit-learn's, and then fail to import.
    return pytest.importorskip("skl2onnx", exc_type=ImportError)


def session_of(converted):
    onnx.checker.check_model(converted, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(converted.SerializeToString(), options)


def assert_serves(model, *tables, tolerance=1e-9):
    """Compare every output on every row, and return the session."""
    session = session_of(export.to_onnx(model))
    for X in tables:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*levels unseen in fit")
            outputs = session.run(None, export.onnx_inputs(model, X))
            assert_outputs(model, X, outputs, tolerance)
        for about, values in zip(session.get_outputs(), outputs, strict=True):
            assert about.shape[1:] == list(values.shape[1:])
    return session


def assert_outputs(model, X, outputs, tolerance):
    predicted = model.predict(X)
    if not is_classifier(model):
        (found,) = outputs
        assert found.shape == predicted.shape
        scale = np.abs(predicted).max(axis=0) + 1e-300
        assert_allclose(found / scale, predicted / scale, rtol=0, atol=tolerance)
        return
    is_clear = np.ones(predicted.shape, bool)
    assert len(outputs) == 1 + hasattr(model, "predict_proba")
    if len(outputs) == 2:
        shares = model.predict_proba(X)
        if isinstance(shares, list):
            shares = np.column_stack([each[:, 1] for each in shares])
        assert_allclose(outputs[1], shares, rtol=0, atol=tolerance)
        # Rounding decides a tie of fractions. One of whole votes must go the same way.
        gap = np.diff(np.sort(shares))[:, -1] if predicted.ndim == 1 else shares - 0.5
        is_exact = (outputs[1] == shares).all(axis=1).reshape(-1, *[1] * (gap.ndim - 1))
        is_clear = (np.abs(gap) > tolerance) | is_exact
    assert_array_equal(outputs[0][is_clear], predicted[is_clear])

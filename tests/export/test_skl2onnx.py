"""Our estimators in skl2onnx's own functions."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skensemble as sk
from skensemble import export

from ..estimators import name_of, small_models, table_for
from ..tree_models import as_classes, mixed, numbers
from .serving import need_skl2onnx, session_of

skl2onnx = need_skl2onnx()
FloatTensorType = skl2onnx.common.data_types.FloatTensorType
StringTensorType = skl2onnx.common.data_types.StringTensorType

MODELS = [model for model in small_models() if "Stacking" not in name_of(model)]
MODELS += [
    sk.CVStacking(
        [("ours", sk.AdaBoostStump(5)), ("theirs", RandomForestClassifier(2))],
        cv=2,
        random_state=0,
    )
]


def assert_agrees(model, X, converted, inputs):
    *labels, values = session_of(converted).run(None, inputs)
    if not is_classifier(model):
        assert_allclose(values, model.predict(X).reshape(len(X), -1), 1e-5, 1e-5)
        return values
    assert_array_equal(labels[0], model.predict(X))
    shares = values
    if isinstance(values, list):
        shares = [[row[label] for label in model.classes_] for row in values]
    assert_allclose(shares, model.predict_proba(X), atol=1e-5)
    return values


@pytest.mark.parametrize("model", MODELS, ids=name_of)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipeline_with_default_options(model, dtype):
    y = table_for(model)[1]
    X = numbers(len(y))[0].astype(dtype)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    values = assert_agrees(pipeline, X, skl2onnx.to_onnx(pipeline, X[:1]), {"X": X})
    assert isinstance(values, list) if is_classifier(model) else values.dtype == dtype


@pytest.mark.parametrize("opset", [13, 18, {"": 15, "ai.onnx.ml": 3}, None])
@pytest.mark.parametrize("labels", [[False, True], [3, 9], [1.0, 2.0]])
def test_convert_sklearn(opset, labels):
    X, y = numbers()
    X, y = X.astype(np.float32), np.array(labels)[as_classes(y, 2)]
    model = sk.GradientBoostingLogistic(5, random_state=0).fit(X, y)
    types = [("input", FloatTensorType([None, None]))]
    converted = skl2onnx.convert_sklearn(model, "m", types, target_opset=opset)
    assert_agrees(model, X, converted, {"input": X})


def test_options():
    X, y = numbers()
    model = sk.GradientBoostingLogistic(5).fit(X, np.where(y > 0, "up", "down"))
    pipeline = make_pipeline(model)
    converted = skl2onnx.to_onnx(pipeline, X, options={"zipmap": False})
    assert assert_agrees(model, X, converted, {"X": X}).dtype == np.float64
    options = {id(model): {"zipmap": False, "raw_scores": True, "nocl": True}}
    session = session_of(skl2onnx.to_onnx(pipeline, X, options=options))
    codes, scores = session.run(None, {"X": X})
    assert_array_equal(model.classes_[codes], model.predict(X))
    assert_allclose(scores[:, 1], model.decision_function(X))


@pytest.mark.parametrize("is_encoded", [False, True])
def test_a_frame_with_text(is_encoded):
    X, y = mixed()
    X = X.assign(
        town=X.town.astype("str").fillna("Ely"), code=np.arange(600) % 5 + 2**25
    )
    X = X.rename(columns={"x": "floor area"})
    model = sk.BaggingTree(3, random_state=0)
    if is_encoded:
        flags = (OneHotEncoder(), ["town"]), ("passthrough", ["floor area", "code"])
        model = make_pipeline(
            make_column_transformer(*flags, sparse_threshold=0), model
        )
    else:
        model.set_params(categorical_features=["town", "code"])
    converted = skl2onnx.to_onnx(model.fit(X, as_classes(y + X.code % 2, 3)), X[:1])
    inputs = {name.replace(" ", "_"): X[[name]].to_numpy() for name in X}
    assert_agrees(model, X, converted, inputs)


def test_several_targets_and_our_transformer():
    X = numbers()[0]
    for model, y in [
        (sk.GradientBoostingLogistic(5), (X > 0).astype(int)),
        (sk.BaggingTreeRegressor(3), X),
        (make_pipeline(sk.TableEncoder(), Ridge()), X[:, 0]),
    ]:
        assert_agrees(model.fit(X, y), X, skl2onnx.to_onnx(model, X), {"X": X})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {"max_bins": [9, 99]}, cv=2),
        lambda model: GridSearchCV(make_pipeline(model), {"verbose": [False]}, cv=2),
        lambda model: StackingClassifier([("a", model)], cv=2),
        lambda model: VotingClassifier(
            [("a", model), ("b", RandomForestClassifier(2, random_state=0))],
            voting="soft",
            flatten_transform=False,
        ),
    ],
    ids=["search", "pipeline search", "stack", "vote"],
)
def test_inside_scikit_learn_wrappers(wrap):
    X, y = numbers()
    X = X.astype(np.float32)
    model = wrap(sk.AdaBoostStump(9)).fit(X, as_classes(y, 3))
    export.register_converters()
    assert_agrees(model, X, skl2onnx.to_onnx(model, X), {"X": X})


def test_wrong_inputs_are_named():
    X, y = mixed()
    model = sk.BaggingTreeRegressor(2).fit(X, y)
    for types, error, message in [
        (FloatTensorType([None, 3]), TypeError, "Column 1 must come as text"),
        (StringTensorType([None, 3]), TypeError, "Column 0 must come as numbers"),
        (FloatTensorType([None, 2]), ValueError, "takes 3 columns, and gets 2"),
    ]:
        with pytest.raises(error, match=f"BaggingTreeRegressor: .*{message}"):
            skl2onnx.convert_sklearn(model, initial_types=[("X", types)])
    with pytest.raises(ValueError, match="target_opset of 13"):
        skl2onnx.to_onnx(model, np.ones((1, 3)), target_opset=12)


PROGRAM = """
import sys
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skensemble import AdaBoostStump, export
X = np.arange(8, dtype=np.float32)[:, None]
pipeline = make_pipeline(StandardScaler(), AdaBoostStump()).fit(X, list("aaaabbbb"))
export.onnx_inputs(pipeline, X)
assert "onnx" not in sys.modules
export.to_onnx(pipeline)
assert not {"skl2onnx", "onnxruntime"} & set(sys.modules)

import onnxruntime, skl2onnx
saved = skl2onnx.to_onnx(pipeline, X).SerializeToString()
session = onnxruntime.InferenceSession(saved)
labels, shares = session.run(None, {"X": X})
assert "".join(labels) == "aaaabbbb" and shares[0]["a"] > 0.5
"""


def test_a_program_need_register_nothing_and_imports_only_what_it_uses():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)

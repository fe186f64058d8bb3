"""Every kind of model gives in ONNX Runtime what it predicts."""

import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import skensemble as sk
from skensemble import export

from ..estimators import name_of, small_models
from ..test_saved_models import FOLDER, saved_table
from ..tree_models import CASES, as_classes, mixed, numbers, prebinned, seeded
from .serving import assert_serves, session_of

every_case = pytest.mark.parametrize(("kind", "n_classes"), CASES)


@np.errstate(over="ignore")
def around_thresholds(model, X):
    """Return rows with a value on each threshold, and one ulp to each side."""
    features, _, starts, edges = model._bins
    values = np.concatenate(
        [np.nextafter(edges, to) for to in (-np.inf, edges, np.inf)]
    )
    columns = np.tile(features.repeat(np.diff(starts)), 3)
    rows = X[np.arange(4 * len(values)) % len(X)]
    rows[np.arange(len(rows)), columns.repeat(4)] = values.repeat(4)
    return rows


@every_case
def test_values_on_and_beside_thresholds(kind, n_classes):
    X, y = numbers(400, 5)
    y = X.sum(axis=1)
    X[:, 1] = 20240315 + (4 * X[:, 1]).round()
    X[:, 2] = 1.7e9 + X[:, 2].round(2)
    X[:, 3] *= 1e-60
    X[::5, 0] = X[::9, 2] = np.nan
    y[::5] += 3
    model = seeded(kind, 12).fit(X, as_classes(y, n_classes))
    odd = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, -0.0], X.shape)
    odd = np.where(np.random.default_rng(1).random(X.shape) < 0.3, odd, X)
    assert_serves(model, X, around_thresholds(model, X), odd, X.astype("f4"), X[:1])


@every_case
@pytest.mark.parametrize("n_levels", [2, 40, 600])
def test_categories(kind, n_classes, n_levels):
    X, y = mixed(3000, n_levels)
    model = seeded(kind, 5).fit(X, as_classes(y, n_classes))
    assert_serves(model, X, mixed(500, n_levels + 9, seed=1)[0])


CELLS = st.sampled_from([np.nan, np.inf, -np.inf, 0, 1, 2, 3]) | st.floats(
    -1e300, 1e300
)


@given(
    case=st.sampled_from(CASES),
    X=arrays(float, (40, 3), elements=CELLS, fill=st.nothing()),
    seed=st.integers(0, 99),
)
def test_any_table(case, X, seed):
    (kind, n_classes), rng = case, np.random.default_rng(seed)
    X[:, 2] = np.where(np.isnan(X[:, 2]), np.nan, rng.integers(-3, 5, 40) / 4)
    y = rng.permutation(40) % n_classes if n_classes else rng.standard_normal(40)
    model = seeded(kind, 4, categorical_features=[2]).fit(X[:30], y[:30])
    assert_serves(model, np.vstack([X, around_thresholds(model, X)]))


@pytest.mark.parametrize("y", [[0, 0, 1, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
def test_infinities_stay_apart_from_missing_values(y):
    X = np.array([[-np.inf], [1], [np.nan], [np.nan], [np.inf]])
    for seed in range(3):
        model = sk.BaggingTreeRegressor(1, bootstrap=False, random_state=seed)
        assert_serves(model.fit(X, y), X)


@pytest.mark.parametrize(
    "loss",
    ["absolute_error", "quantile", "poisson", "gamma", lambda y, f: (f - y, 1 + 0 * y)],
)
def test_losses(loss):
    X, y = numbers()
    model = sk.GradientBoostingRegressor(9, loss=loss, quantile=0.8, n_seeds=3)
    assert_serves(model.set_params(random_state=0).fit(X, np.exp(y / 2)), X)


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
@pytest.mark.parametrize("is_multilabel", [False, True])
def test_trees_for_one_output_and_for_all(strategy, is_multilabel):
    X, y = numbers()
    y = X > 0 if is_multilabel else as_classes(y, 5)
    model = sk.GradientBoostingLogistic(
        9,
        n_seeds=2,
        init="linear",
        early_stopping=True,
        multi_strategy=strategy,
        random_state=0,
    )
    assert_serves(model.fit(X, y), X)


@pytest.mark.parametrize("n_labels", [2, 3])
def test_a_forest_of_several_labels(n_labels):
    X = numbers()[0]
    model = sk.BaggingTree(6, random_state=0).fit(X, (X[:, :n_labels] > 0).astype("i1"))
    assert_serves(model, numbers(seed=1)[0])


@pytest.mark.parametrize("kind", [sk.BaggingTreeRegressor, sk.GradientBoostingSquared])
def test_targets_keep_more_than_float32_holds(kind):
    X = numbers()[0]
    y = X * [1e-60, 1e100, 1] + [0, 0, 1.7e9]
    assert_serves(seeded(kind, 20).fit(X, y), X, tolerance=1e-11)
    assert_serves(seeded(kind, 20).fit(X, y[:, 2]), X, tolerance=1e-11)


def test_a_tree_thousands_of_splits_deep(monkeypatch):
    X = sparse.eye_array(3000, format="csr")
    model = sk.BaggingTreeRegressor(1, bootstrap=False).fit(X, np.arange(3000.0))
    assert_serves(model, X[::10])
    indents = [
        line.index("x") for line in export.to_text(model).split("\n") if "x" in line
    ]
    depth = max(indents) // 2
    assert depth > 2000
    monkeypatch.setattr("skensemble.export._onnx.trees.MAX_DEPTH", depth - 1)
    with pytest.raises(ValueError, match=f"{depth:,} tests deep"):
        export.to_onnx(model)


def test_models_that_learned_nothing():
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert_serves(sk.AdaBoostStump().fit(X, [0, 1, 1, 0]), X)
    assert_serves(sk.BaggingTreeRegressor(3).fit(X, np.zeros(4)), X)
    assert_serves(sk.GradientBoostingSquared(3).fit(0 * X, np.arange(4)), X)
    pipeline = make_pipeline(sk.TableEncoder(), sk.RidgeRegressor())
    assert_serves(pipeline.fit(0 * X, np.arange(4)), X)


def test_adaboost_on_noise_keeps_its_shift():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 30)), rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    assert_serves(sk.AdaBoostStump().fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", small_models()[:2], ids=name_of)
def test_logistic_models(model, n_classes):
    X, y = numbers()
    X[:, 1] += 1e5
    model = clone(model).fit(X, as_classes(y, n_classes))
    assert_serves(model, X, X * [1e4, 1, 1], sparse.csr_array(X))
    with pytest.raises(ValueError, match="Column 0 has NaN"):
        export.onnx_inputs(model, X * np.nan)


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-5, 2**60, 7],
        np.array([3, 200], np.uint8),
        [1.0, 4.0],
        ["ja", "näh", ""],
        np.array(["a", "b"], object),
    ],
    ids=repr,
)
def test_labels_keep_their_type(labels):
    X, y = numbers()
    y = np.asarray(labels)[as_classes(y, len(labels))]
    model = sk.BaggingTree(4, random_state=0).fit(X, y)
    found = assert_serves(model, X).run(["label"], {"X": X})[0]
    assert found.dtype == (y.dtype if y.dtype.kind in "biuf" else object)


@pytest.mark.parametrize("dtype", ["S", "M8[D]"])
def test_labels_that_onnx_lacks_become_text(dtype):
    X, y = numbers()
    texts = np.array(["2024-01-01", "2024-03-15"])[as_classes(y, 2)]
    model = sk.BaggingTree(1, bootstrap=False).fit(X, texts.astype(dtype))
    assert_array_equal(session_of(export.to_onnx(model)).run(None, {"X": X})[0], texts)


@pytest.mark.parametrize(
    "target",
    [lambda y: y, np.exp, np.round, lambda y: y.clip(0), lambda y: 0 * y + 3],
    ids=["plain", "skewed", "discrete", "mostly zero", "constant"],
)
@pytest.mark.parametrize("n_seeds", [2, 5])
def test_quantiles(target, n_seeds):
    X, y = mixed()
    model = sk.GradientBoostingQuantile(20, n_seeds=n_seeds, random_state=0)
    model.fit(X, target(y))
    X, levels = mixed(seed=1)[0], [0.9, 0.001, 0.3]
    assert_serves(model, X)
    session = session_of(export.to_onnx(make_pipeline(model), quantiles=levels))
    quantiles, median = session.run(None, export.onnx_inputs(model, X))
    assert_allclose(quantiles, model.predict_quantiles(X, levels), 1e-8, 1e-8)
    assert_allclose(median, model.predict(X), 1e-8, 1e-8)
    with pytest.raises(ValueError, match="between 0 and 1"):
        export.to_onnx(model, quantiles=[50])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*1.*.gz")), ids=lambda p: p.name)
def test_models_of_format_1(path):
    model, _, columns, _ = pickle.loads(gzip.decompress(path.read_bytes()))
    X = saved_table(model)[0]
    X = X.assign(**columns) if isinstance(columns, dict) else columns
    if not hasattr(model, "named_estimators_"):
        assert_serves(model, X)
        return
    for name in ("boosting", "forest", "linear"):
        assert_serves(model.named_estimators_[name], X)


@pytest.mark.parametrize("model", small_models(), ids=name_of)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError):
        export.to_onnx(model)
    with pytest.raises(NotFittedError):
        export.onnx_inputs(make_pipeline(model), [[1.0]])


def test_other_refusals(monkeypatch):
    X, y = prebinned()
    model = sk.BaggingTreeRegressor(2).fit(X, y)
    with pytest.raises(ValueError, match="needs a GradientBoostingQuantile"):
        export.to_onnx(model, quantiles=[0.5])
    for other in (sk.TableEncoder().fit(X), "model"):
        with pytest.raises(TypeError, match="no classifier or regressor"):
            export.to_onnx(other)
    with pytest.raises(ValueError, match="expecting 6 features"):
        export.onnx_inputs(model, X[:, 1:])
    size = export.to_onnx(model).ByteSize()
    monkeypatch.setattr("skensemble.export._onnx.trees.MAX_BYTES", size * 3 // 2)
    export.to_onnx(model)
    monkeypatch.setattr("skensemble.export._onnx.trees.MAX_BYTES", size // 2)
    with pytest.raises(ValueError, match="holds 2 GiB"):
        export.to_onnx(model)

"""What holds for every estimator."""

import inspect
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpydoc.docscrape import NumpyDocString
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ProgressBar
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import skensemble as sk

from .callbacks import Recorder
from .estimators import name_of, small_models, table_for
from .tree_models import numbers, output


@pytest.fixture(params=small_models(), ids=name_of)
def model(request):
    return clone(request.param)


def test_inspection_finds_the_feature_that_matters(model):
    X, y = table_for(model)
    model.fit(X, y)
    importance = permutation_importance(model, X, y, n_repeats=2, random_state=0)
    assert importance.importances_mean.argmax() == 0
    curve = partial_dependence(model, X, [0], grid_resolution=4)["average"][-1]
    assert curve[-1] > curve[0]


def test_cross_val_predict_and_calibration(model):
    X, y = table_for(model)
    predicted = cross_val_predict(model, X, y, cv=2)
    assert_array_equal(predicted[:5].dtype.kind, y.dtype.kind)
    if not is_classifier(model):
        assert np.corrcoef(predicted, y)[0, 1] > 0.6
        return
    assert np.mean(predicted == y) > 0.5
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_search_gives_the_same_bits_on_any_backend(model, backend):
    X, y = table_for(model)
    grid = {f"{name_of(model).lower()}__n_jobs": [None, 2]}
    search = GridSearchCV(
        make_pipeline(model), grid, cv=2, refit=False, error_score="raise"
    )
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend, n_jobs=2):
        assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], expected)
    assert expected[0] == expected[1]


def test_read_only_memory_maps(model, tmp_path):
    X, y = table_for(model)
    joblib.dump((model.fit(X, y), X, y), tmp_path / "saved")
    mapped, X_mapped, y_mapped = joblib.load(tmp_path / "saved", mmap_mode="r")
    assert_array_equal(output(mapped, X_mapped), output(model, X))
    assert_array_equal(output(mapped.fit(X_mapped, y_mapped), X), output(model, X))


def fit_and_predict(model):
    X, y = table_for(model)
    return output(model.set_params(n_jobs=2).fit(X, y), X)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="no fork"
)
def test_a_forked_child_can_fit(model):
    expected = fit_and_predict(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(
            pool.apply_async(fit_and_predict, [model]).get(120), expected
        )


def test_many_threads_predict_on_one_model(model):
    model.fit(*table_for(model))
    tables = [table_for(model, n_rows)[0] for n_rows in (1, 30, 700, 9000) * 4]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda X: output(model, X), tables))
    for X, result in zip(tables[:4] * 4, results, strict=True):
        assert_array_equal(result, output(model, X))


@pytest.mark.parametrize(
    "endless",
    [
        sk.SeedEnsembleLogisticRegression(64, max_iter=100_000, tol=None),
        sk.BaggingTree(1_000_000),
        sk.GradientBoostingLogistic(1_000_000),
        sk.GradientBoostingLogistic(1_000_000, n_seeds=1),
        sk.GradientBoostingQuantile(1_000_000),
        sk.AdaBoostStump(1_000_000, learning_rate=0.001),
        sk.SeedEnsemble(sk.GradientBoostingLogistic(1_000_000)),
        sk.CVStacking([("trees", sk.BaggingTree(1_000_000))]),
    ],
    ids=name_of,
)
def test_ctrl_c_leaves_no_model_and_no_thread(endless):
    for small in small_models()[:6]:  # so that the signal meets no compiler
        small.fit(X := numbers(99, 20)[0], X[:, 0] > 0)
    X = numbers(30_000, 20)[0]
    before = set(threading.enumerate())
    timer = threading.Timer(0.4, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        endless.set_params(n_jobs=2).fit(X, X[:, 0] * X[:, 1] > 0)
    timer.join()
    assert [name for name in vars(endless) if name.endswith("_")] == []
    assert set(threading.enumerate()) <= before


def test_a_failed_fit_keeps_the_model_that_was_there(model):
    X, y = table_for(model)
    expected = output(model.fit(X, y), X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y, sample_weight=-np.ones(len(y)))
    assert_array_equal(output(model, X), expected)


def test_a_progress_bar_changes_nothing(model, capsys):
    expected = fit_and_predict(model)
    assert_array_equal(fit_and_predict(model.set_callbacks(ProgressBar())), expected)
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "n_kept"),
    [(sk.BaggingTree, 4), (sk.GradientBoostingLogistic, 10), (sk.AdaBoostStump, 10)],
)
def test_a_callback_can_stop_and_score_a_tree_model(kind, n_kept):
    short = kind(n_kept, n_jobs=1)
    if kind is not sk.AdaBoostStump:
        short.set_params(random_state=0)
    X, y = table_for(short)
    monitor = Recorder(kind.score, stop=True)
    stopped = clone(short).set_params(n_estimators=99).set_callbacks(monitor)
    assert_allclose(output(stopped.fit(X, y), X), output(short.fit(X, y), X))
    assert monitor.values == [short.score(X, y)] * 2


def test_users_text_stays_text_in_html(model):
    X, y = table_for(model)
    X = pd.DataFrame(X, columns=["<script>x</script>", "b", "c", "d"])
    assert "<script>x" not in estimator_html_repr(model.fit(X, y))


def public_callables():
    for module in (sk, sk.metrics, sk.inspection, sk.export):
        for name in module.__all__:
            if not callable(item := getattr(module, name)):
                continue
            yield pytest.param(item, id=name)
            for method_name, method in inspect.getmembers(item, inspect.isfunction):
                is_ours = method.__module__.startswith("skensemble")
                if is_ours and not method_name.startswith("_"):
                    yield pytest.param(method, id=f"{name}.{method_name}")


@pytest.mark.parametrize("item", list(public_callables()))
def test_a_docstring_lists_the_parameters_of_the_signature(item):
    sections = NumpyDocString(inspect.getdoc(item))
    is_result = hasattr(item, "__dataclass_fields__") and not sections["Parameters"]
    entries = sections["Attributes" if is_result else "Parameters"]
    documented = [
        name.strip(" *\\") for entry in entries for name in entry.name.split(",")
    ]
    names = [name for name in inspect.signature(item).parameters if name != "self"]
    assert sections["Summary"]
    assert set(names) <= set(documented) if is_result else documented == names


@pytest.mark.parametrize("model", small_models()[:8], ids=name_of)
def test_a_watched_clone_refits_on_fewer_columns(model):
    X, y = table_for(model)
    recorder = Recorder(lambda fitted, X, y: fitted and fitted.n_features_in_)
    model = clone(clone(model).set_callbacks(recorder))
    model.fit(X, y).fit(X[:, :2], y)
    assert recorder.values[-1] in (2, None)
    assert recorder.tasks.count("fit") >= 2

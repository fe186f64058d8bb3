import multiprocessing
import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skensemble import SeedEnsembleLogisticRegression

from ..callbacks import Recorder

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5))
MARGINS = X[:, :3] * 2 + RNG.gumbel(size=(400, 3))
Y2, Y3 = MARGINS[:, :2].argmax(axis=1), MARGINS.argmax(axis=1)
both_targets = pytest.mark.parametrize("y", [Y2, Y3], ids=["binary", "multinomial"])
both_formats = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])


def model(n_seeds=4, **settings):
    return SeedEnsembleLogisticRegression(n_seeds, random_state=0, **settings)


def coefficients(table=X, y=Y3, weight=None, **settings):
    return model(**settings).fit(table, y, weight).member_coef_


def loss_of(fitted, table, y):
    return log_loss(y, fitted.predict_proba(table))


@parametrize_with_checks([SeedEnsembleLogisticRegression()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


# The optimum


@both_targets
@both_formats
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_reaches_the_optimum_of_logistic_regression(y, container, l1_ratio):
    Z = StandardScaler().fit_transform(X)
    exact = LogisticRegression(
        C=1 / (0.05 * len(y)), l1_ratio=l1_ratio, solver="saga", tol=1e-8, max_iter=999
    ).fit(Z, y)
    fitted = model(alpha=0.05, l1_ratio=l1_ratio, tol=None).fit(container(Z), y)
    assert_allclose(fitted.predict_proba(Z), exact.predict_proba(Z), atol=0.01)
    assert_allclose(fitted.coef_, exact.coef_, atol=0.02)
    if l1_ratio == 1:
        assert_array_equal(np.r_[fitted.coef_[:, 3], exact.coef_[:, 3]], 0)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_wine])
@pytest.mark.parametrize(("batch_size", "limit"), [(1, 1.02), (16, 1.2)])
def test_defaults_need_no_scaler(load, batch_size, limit):
    train, test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    scaled = make_pipeline(StandardScaler(), LogisticRegression()).fit(train, y)
    fitted = model(batch_size=batch_size).fit(train, y)
    assert loss_of(fitted, test, y_test) < limit * loss_of(scaled, test, y_test)


@pytest.mark.parametrize("tfidf", [False, True])
def test_rare_words_do_as_well_as_in_logistic_regression(tfidf):
    rng = np.random.default_rng(0)
    cells = np.arange(3000).repeat(30), rng.zipf(1.2, 90_000) % 5000
    words = sparse.csr_array((np.ones(90_000), cells))
    y = rng.random(3000) < expit(words @ rng.normal(0, 0.5, words.shape[1]))
    words = TfidfTransformer().fit_transform(words) if tfidf else words
    train, test, y, y_test = train_test_split(words, y, random_state=0)
    peer = LogisticRegression(max_iter=500).fit(train, y)
    ours = model().fit(train, y)
    assert loss_of(ours, test, y_test) < 1.01 * loss_of(peer, test, y_test)


@pytest.mark.parametrize("schedule", ["anneal", "invscaling", "constant"])
def test_each_member_stops_when_its_own_loss_stalls(schedule):
    fitted = model(16, schedule=schedule, max_iter=500).fit(X, Y2)
    assert len(set(fitted.n_iter_)) > 1
    assert fitted.loss_curves_.shape == (16, fitted.n_iter_.max())
    for n_epochs, curve in zip(fitted.n_iter_, fitted.loss_curves_, strict=True):
        stalled = curve[1:] >= np.minimum.accumulate(curve)[:-1] * (1 - 1e-3)
        third = np.argmax(np.convolve(stalled, np.ones(3)) == 3) + 2
        assert n_epochs == third * (2 if schedule == "anneal" else 1)
    assert_array_equal(model(max_iter=300, tol=None).fit(X, Y2).n_iter_, 300)


# Predictions


@both_targets
@both_formats
def test_predictions_agree_with_each_other_and_the_coefficients(y, container):
    labels = np.array(["a", "b", "c"])[y]
    table = X * [1, 10, 100, 1, 1] + 5
    fitted = model(19).fit(table, labels)
    margins = table @ fitted.member_coef_.swapaxes(1, 2)
    margins += fitted.member_intercept_[:, None]
    if margins.shape[2] == 1:
        margins = np.concatenate([0 * margins, margins], axis=2)
    members, table = softmax(margins, axis=2), container(table)
    mean = members.mean(axis=0)
    assert_allclose(fitted.predict_proba_members(table), members, rtol=1e-12)
    assert_allclose(fitted.predict_proba(table), mean, rtol=1e-12)
    assert_allclose(fitted.predict_log_proba(table), np.log(mean), atol=1e-12)
    assert_array_equal(fitted.predict(table), fitted.classes_[mean.argmax(1)])
    assert_array_equal(
        fitted.predict_members(table), fitted.classes_[members.argmax(2)]
    )
    scores = fitted.decision_function(table)
    scores = np.c_[0 * scores, scores] if scores.ndim == 1 else scores
    assert_allclose(softmax(scores, axis=1), mean, rtol=1e-12)
    assert_allclose(fitted.coef_, fitted.member_coef_.mean(axis=0))
    assert_allclose(fitted.intercept_, fitted.member_intercept_.mean(axis=0))
    assert np.isfinite(fitted.decision_function(table * 1e9)).all()


# The same model


@both_targets
@both_formats
def test_threads_and_other_members_change_no_bit(y, container):
    table = container(np.tile(X, (20, 1)))
    one, two, few = (
        model(n, n_jobs=n_jobs, l1_ratio=0.2).fit(container(X), y)
        for n, n_jobs in ((37, 1), (37, 2), (1, 1))
    )
    assert_array_equal(one.predict_proba(table), two.predict_proba(table))
    assert_array_equal(one.predict_proba_members(X)[:1], few.predict_proba_members(X))
    assert len(np.unique(one.member_coef_, axis=0)) == 37


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_search_over_a_pipeline_runs_on_any_backend(backend):
    grid = {"seedensemblelogisticregression__alpha": [1e-3, 10]}
    search = GridSearchCV(make_pipeline(SimpleImputer(), model()), grid, cv=2)
    serial = search.set_params(scoring="neg_log_loss").fit(X, Y2).cv_results_
    with joblib.parallel_config(backend=backend):
        parallel = search.set_params(n_jobs=2).fit(X, Y2).cv_results_
    assert_array_equal(parallel["mean_test_score"], serial["mean_test_score"])
    assert search.best_index_ == 0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_on_threads():
    settings = {"n_seeds": 32, "n_jobs": 2}
    expected = coefficients(**settings)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(
            pool.apply_async(coefficients, (), settings).get(60), expected
        )


def test_tables_as_users_hold_them(tmp_path):
    whole = np.rint(X * 10)
    np.save(tmp_path / "X.npy", whole)
    frame = pd.DataFrame(whole, index=np.arange(400)[::-1]).add_prefix("x")
    expected = model().fit(whole, Y3).predict_proba(whole)
    for table in (
        whole.astype(np.float32),
        whole.astype(np.int8),
        whole.tolist(),
        np.asfortranarray(whole),
        np.repeat(whole, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        frame,
        frame.astype("Int64"),
        pl.DataFrame(whole),
    ):
        assert_array_equal(model().fit(table, Y3).predict_proba(table), expected)


def test_booleans_are_zeros_and_ones():
    assert_array_equal(coefficients(X > 0), coefficients((X > 0) * 1.0))


def test_row_order_does_not_matter():
    order = RNG.permutation(400)
    assert_array_equal(coefficients(X[order], Y3[order]), coefficients())


@both_formats
@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e100, 0), (1, 1.7e9)])
def test_units_and_offsets_do_not_matter(container, unit, offset):
    plain = np.c_[X, np.zeros(400), np.full(400, 0.1)]
    plain[::10, -2] = Y2[::10]
    table = container(plain * unit + offset * (plain != 0).all(axis=0))
    expected = model(tol=None).fit(plain, Y2).predict_proba(plain)
    fitted = model(tol=None).fit(table, Y2)
    assert_allclose(fitted.predict_proba(table), expected, atol=0.005)
    assert fitted.coef_[0, -1] == 0


@both_formats
def test_a_step_in_a_timestamp_is_found(container):
    stamps, late = container(1.7e9 + np.arange(100.0)[:, None]), np.arange(100) >= 30
    assert model().fit(stamps, late).score(stamps, late) >= 0.99


@both_targets
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_and_dense_give_the_same_model(y, container):
    table = np.c_[X * (np.abs(X) > 1), X[:, 0] + 100]
    settings = {"l1_ratio": 0.5, "tol": None, "max_iter": 20}
    dense = coefficients(table, y, **settings)
    assert_allclose(coefficients(container(table), y, **settings), dense, atol=1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_memory_is_one_float32_copy_and_little_else(is_sparse):
    rng = np.random.default_rng(0)
    if is_sparse:
        table = sparse.random_array((20_000, 5000), density=0.02, format="csr", rng=rng)
        copy, n_seeds = 8 * table.nnz, 4
    else:
        table = rng.integers(9, size=(20_000, 100), dtype=np.uint8)
        copy, n_seeds = 4 * table.size, 200
    y, fitted = rng.integers(2, size=20_000), model(n_seeds, max_iter=1)
    fitted.fit(table[:50], y[:50])
    tracemalloc.start()
    fitted.fit(table, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * copy


# Weights


@pytest.mark.parametrize("size", [1 / 200, 1e-6, 1e200])
def test_equal_weights_are_no_weights(size):
    assert_array_equal(coefficients(weight=np.full(400, size)), coefficients())


@both_formats
def test_whole_weights_repeat_rows_and_zero_drops_them(container):
    counts = np.arange(400) % 4
    table = np.where(counts[:, None] > 0, X, 1e30)
    repeated = coefficients(container(X.repeat(counts, axis=0)), Y3.repeat(counts))
    assert_array_equal(coefficients(container(table), Y3, counts), repeated)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5}])
def test_weights_mean_what_they_do_in_logistic_regression(class_weight):
    weight = np.where(X[:, 4] > 0, 1 + 9 * (Y3 == 1), 0.5)
    exact = LogisticRegression(C=1e9, class_weight=class_weight).fit(X, Y3, weight)
    fitted = model(16, alpha=0, class_weight=class_weight, tol=None).fit(X, Y3, weight)
    assert_allclose(fitted.predict_proba(X), exact.predict_proba(X), atol=0.03)


def test_a_class_with_one_row_keeps_its_column():
    fitted = model().fit(np.r_[X, [[0, 0, 0, 0, 30]]], np.r_[Y2 * 2, 1])
    assert fitted.predict([[0, 0, 0, 0, 30]]) == 1
    assert fitted.predict_proba(X)[:, 1].max() < 0.1


# partial_fit


@both_targets
@both_formats
@pytest.mark.parametrize("part_size", [1, 100])
def test_parts_of_an_unscaled_table_reach_the_full_fit(y, container, part_size):
    table, fitted = container(X * [1e3, 1, 1e-3, 1, 1] + 1e4), model()
    starts = [*range(0, 400, part_size)] * (1 if part_size == 1 else 5)
    for start in starts:
        part = slice(start, start + part_size)
        fitted.partial_fit(table[part], y[part], classes=np.unique(y))
        fitted = pickle.loads(pickle.dumps(fitted)) if start == 100 else fitted
    assert_array_equal(fitted.n_iter_, len(starts))
    assert loss_of(fitted, table, y) < 1.1 * loss_of(model().fit(table, y), table, y)


@both_formats
def test_calls_of_partial_fit_are_the_epochs_of_fit(container):
    settings = {"alpha": 0.01, "schedule": "invscaling", "max_iter": 3}
    table, fitted = container(np.tile(X, 4)), model(20, **settings)
    for _ in range(3):
        fitted.partial_fit(table, Y3, classes=[0, 1, 2])
    expected = coefficients(table, n_seeds=20, **settings)
    assert_allclose(fitted.member_coef_, expected, atol=1e-5)


def test_a_light_part_counts_for_little():
    fitted = model().fit(X, Y2, np.full(400, 1e3))
    before = fitted.coef_
    assert_allclose(fitted.partial_fit(X, 1 - Y2).coef_, before, atol=0.1)
    assert (
        abs(fitted.partial_fit(X, 1 - Y2, sample_weight=1e3).coef_ - before).max() > 1
    )


def test_partial_fit_checks_its_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        model().partial_fit(X, Y2)
    with pytest.raises(ValueError, match="balanced"):
        model(class_weight="balanced").partial_fit(X, Y2, [0, 1])
    fitted = model().partial_fit(X, Y2, [0, 1])
    with pytest.raises(ValueError, match="label 2"):
        fitted.partial_fit(X, Y3)
    with pytest.raises(ValueError, match="not the same"):
        fitted.partial_fit(X, Y3, [0, 1, 2])
    with pytest.raises(ValueError, match="n_seeds"):
        fitted.set_params(n_seeds=9).partial_fit(X, Y2)


# Progress and bad input


def test_a_callback_sees_every_epoch_and_changes_nothing():
    monitor = Recorder(loss_of)
    fitted = model(max_iter=5).set_callbacks(monitor).fit(X, Y3)
    assert_array_equal(fitted.member_coef_, coefficients(max_iter=5))
    assert monitor.tasks.count("epoch") == 5
    assert monitor.values[4] == pytest.approx(loss_of(fitted, X, Y3))


@both_targets
@both_formats
@pytest.mark.parametrize("rate", [1e4, 1e30, 1e300])
@pytest.mark.parametrize("alpha", ["auto", 0, 1e-4, 1])
def test_divergence_is_an_error_and_leaves_no_model(y, container, rate, alpha):
    fitted = model(learning_rate=rate, alpha=alpha, schedule="constant")
    with pytest.raises(ValueError, match="diverged with learning_rate"):
        fitted.fit(container(X), y)
    assert not hasattr(fitted, "coef_")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_seeds", 0),
        ("n_seeds", 10**9),
        ("alpha", -1),
        ("alpha", np.nan),
        ("l1_ratio", 1.5),
        ("learning_rate", 0),
        ("schedule", "optimal"),
        ("batch_size", 1.5),
        ("max_iter", True),
        ("tol", -1),
        ("standardize", "no"),
        ("device", "gpu"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        model().set_params(**{name: value}).fit(X, Y2)


@both_formats
@pytest.mark.parametrize(
    ("value", "words"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e308, "too large")]
)
def test_a_bad_value_is_named_with_its_column(container, value, words):
    table = X.copy()
    table[7, 1] = value
    with pytest.raises(ValueError, match=f"{words}.* column 1"):
        model().fit(container(table), Y2)
    with pytest.raises(ValueError, match=f"{words}.* column 1"):
        model().fit(X, Y2).predict(container(table))


def test_other_bad_input_names_the_remedy():
    with pytest.raises(ValueError, match=r"town.*OneHotEncoder"):
        model().fit(pd.DataFrame({"town": ["a", "b"]}), [0, 1])
    with pytest.raises(ValueError, match="GradientBoostingSquared"):
        model().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="Lower n_seeds"):
        model(100_000).fit(sparse.eye_array(2, 10**6), [0, 1])
    damaged = model().fit(X, Y2)
    damaged.seeds_ = np.arange(50)
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(damaged))


@given(
    arrays(float, st.tuples(st.integers(3, 9), st.integers(1, 4))),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1, 2]),
    st.lists(st.floats(1e-300, 1e300), min_size=9, max_size=9),
)
@pytest.mark.filterwarnings("error")
def test_any_numbers_give_probabilities_or_a_clear_error(
    table, container, standardize, fit_intercept, batch_size, weight
):
    fitted = model(
        standardize=standardize, fit_intercept=fit_intercept, batch_size=batch_size
    )
    rows = np.arange(len(table))
    try:
        fitted.fit(container(table), rows % 3, weight[: len(table)])
        outcome = fitted.predict_proba(container(table))
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "Input X contains" in outcome or "only one class" in outcome
    else:
        assert_allclose(outcome.sum(axis=1), 1)


def test_a_stream_keeps_a_history_of_one_size():
    stream, sizes, last = model(), [], []
    for _ in range(150):
        stream.partial_fit(X[:20], Y2[:20], classes=[0, 1])
        sizes.append(len(pickle.dumps(stream)))
        last.append(stream.loss_curves_[:, -1])
    assert sizes[-1] == sizes[100]
    assert_array_equal(stream.loss_curves_, np.transpose(last[-100:]))
    assert_array_equal(stream.n_iter_, 150)

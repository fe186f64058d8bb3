"""Stacks, seeds, pipelines and searches, given straight to `to_onnx`."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC

import skensemble as sk
from skensemble import export

from ..tree_models import as_classes, mixed, numbers
from .serving import assert_serves, need_skl2onnx

FLOAT32 = 1e-5


def booster(**parameters):
    return sk.GradientBoostingLogistic(5, n_seeds=2, random_state=0, **parameters)


def forest(**parameters):
    return sk.BaggingTreeRegressor(4, random_state=0, **parameters)


def stack_of(*members, kind=sk.CVStacking, cv=2, **parameters):
    named = [(f"m{k}", member) for k, member in enumerate(members)]
    return kind(named, cv=cv, random_state=0, **parameters)


def need_skl2onnx_for(part):
    if type(part).__module__ not in ("skensemble", "builtins"):
        need_skl2onnx()


def words(y, n_classes):
    return np.array(["c", "a", "b"])[as_classes(y, n_classes)]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"passthrough": True},
        {"stack_method": "decision_function"},
        {"stack_method": "predict"},
        {"final_estimator": booster(), "passthrough": True},
        {"final_estimator": LogisticRegression()},
        {"final_estimator": RidgeClassifier()},
    ],
    ids=str,
)
def test_a_stack_of_classifiers(options, n_classes):
    need_skl2onnx_for(options.get("final_estimator"))
    X, y = mixed(300)
    linear = make_pipeline(sk.TableEncoder(), sk.SeedEnsembleLogisticRegression(2))
    model = stack_of(booster(), "drop", sk.AdaBoostStump(9), linear, **options)
    assert_serves(model.fit(X, words(y, n_classes)), X, mixed(200, 13, seed=1)[0])


@pytest.mark.parametrize("passthrough", [False, True])
def test_a_stack_of_regressors(passthrough):
    X, y = mixed(300)
    linear = make_pipeline(sk.TableEncoder(), sk.RidgeRegressor())
    model = stack_of(forest(), linear, kind=sk.CVStackingRegressor)
    model.set_params(passthrough=passthrough).fit(X, y.clip(0))
    assert_serves(model, X, X.assign(x=9 * X.x), tolerance=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["auto", "predict"])
def test_a_stack_of_scikit_learn_members(n_classes, method):
    need_skl2onnx()
    X, y = numbers()
    members = RandomForestClassifier(3), LogisticRegression(), SVC(), LinearSVC()
    model = stack_of(*members, forest(), booster(), stack_method=method)
    assert_serves(model.fit(X, words(y, n_classes)), X, tolerance=FLOAT32)


@pytest.mark.parametrize("final", [None, LogisticRegression(), RidgeClassifier()])
def test_a_final_model_that_missed_a_class(final):
    need_skl2onnx_for(final)
    X, y = numbers()
    y = np.r_[[0] * 20, 1 + as_classes(y[20:], 2)]
    model = stack_of(booster(), cv=TimeSeriesSplit(2), final_estimator=final)
    assert_serves(model.fit(X, y), X)
    assert_serves(sk.SeedEnsemble(model, n_seeds=2, random_state=0).fit(X, y), X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "member", [booster(), RandomForestClassifier(3), LinearSVC()], ids=str
)
def test_seeds_of_a_classifier(member, n_classes):
    need_skl2onnx_for(member)
    X, y = numbers()
    model = sk.SeedEnsemble(member, n_seeds=2, random_state=0)
    assert_serves(model.fit(X, words(y, n_classes)), X, tolerance=FLOAT32)


@pytest.mark.parametrize("method", ["auto", "decision_function", "predict"])
def test_fitted_members_that_know_other_classes(method):
    X, y = numbers()
    y = words(y, 3)
    members = [booster().fit(X[y != label], y[y != label]) for label in "abz"]
    assert_serves(stack_of(*members, cv="prefit", stack_method=method).fit(X, y), X)


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"passthrough": True},
        {"stack_method": "decision_function"},
        {"stack_method": "predict", "final_estimator": sk.BaggingTree(3)},
        {"final_estimator": LinearSVC()},
    ],
    ids=str,
)
def test_a_stack_of_several_labels(options, n_labels):
    need_skl2onnx_for(options.get("final_estimator"))
    X = mixed(300)[0]
    y = np.column_stack([X.x > 0, X.town.cat.codes % 2 == 0, X.x > 99])[:, :n_labels]
    model = stack_of(booster(), sk.AdaBoostStump(5), **options)
    assert_serves(model.fit(X, y), X, tolerance=FLOAT32)


def test_regressors_that_score_several_labels():
    X = numbers()[0]
    model = stack_of(forest(), sk.RidgeRegressor()).fit(X, X > [0, 1, 99])
    assert_serves(model, X, tolerance=FLOAT32)


def test_seeds_that_vote(monkeypatch):
    monkeypatch.setattr(sk.SeedEnsemble, "_averaged_method", lambda self: "predict")
    X, y = numbers()
    model = sk.SeedEnsemble(sk.BaggingTree(1), n_seeds=4, random_state=0)
    assert_serves(model.fit(X, words(y + 3 * X[:, 1], 3)), numbers(seed=1)[0])


@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize(
    "member",
    [forest(), Ridge(), RandomForestRegressor(3), KNeighborsRegressor()],
    ids=str,
)
def test_seeds_of_a_regressor(member, n_targets):
    need_skl2onnx_for(member)
    X = numbers()[0]
    model = sk.SeedEnsemble(member, n_seeds=2, random_state=0)
    assert_serves(model.fit(X, X[:, :n_targets].squeeze()), X, tolerance=FLOAT32)


def test_members_that_read_a_column_in_different_ways():
    X, y = mixed(300)
    X = X.assign(town=X.town.astype("str"), count=X["count"].fillna(0))
    X.loc[0, "town"] = "TOWN 0001"
    flags = by_column((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    members = forest(), forest(categorical_features=["town", "count"])
    model = stack_of(
        *members, make_pipeline(flags, sk.RidgeRegressor()), kind=sk.CVStackingRegressor
    )
    other = X.assign(town=X.town.str.upper(), count=X["count"] + 0.5)
    session = assert_serves(model.fit(X, y), X, other)
    names = [each.name for each in session.get_inputs()]
    assert names == ["x", "town", "town_", "count", "count_"]


def test_searches_and_frozen_models():
    X, y = mixed(300)
    search = GridSearchCV(forest(), {"max_depth": [1, 5]}, cv=2).fit(X, y)
    assert_serves(search, X)
    assert_serves(FrozenEstimator(search), X)
    steps = [("nothing", "passthrough"), ("model", booster())]
    grid = {"model__max_depth": [1, 5]}
    search = RandomizedSearchCV(Pipeline(steps), grid, n_iter=2, cv=2)
    assert_serves(search.fit(X, y > 0), X)
    with pytest.raises(NotFittedError, match="refit=False"):
        export.to_onnx(search.set_params(refit=False).__sklearn_clone__().fit(X, y > 0))


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        RobustScaler(),
        RobustScaler(with_centering=False),
        MinMaxScaler((1, 3), clip=True),
        MaxAbsScaler(),
    ],
    ids=str,
)
def test_ids_survive_an_imputer_and_a_scaler(scaler):
    X = 20240315 + np.arange(200.0)[:, None] % 9 * 2
    y = X[:, 0] % 4
    X[::11] = np.nan
    assert_serves(make_pipeline(scaler, forest()).fit(X, y), X, X + 1)
    assert_serves(make_pipeline(SimpleImputer(), scaler, forest()).fit(X, y), X)
    linear = make_pipeline(SimpleImputer(), scaler, sk.RidgeRegressor())
    assert_serves(linear.fit(X, X[:, 0] > 20240320), X + 9, tolerance=1e-7)


def test_only_other_libraries_parts_need_skl2onnx(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    X, y = numbers()
    assert_serves(make_pipeline(StandardScaler(), forest()).fit(X, y), X)
    with pytest.raises(ImportError, match="PCA is converted by skl2onnx"):
        export.to_onnx(make_pipeline(PCA(), forest()).fit(X, y))


@pytest.mark.parametrize(
    "step",
    [
        PCA(2),
        PolynomialFeatures(),
        KNNImputer(),
        Binarizer(),
        PowerTransformer(),
        SimpleImputer(missing_values=0, add_indicator=True),
        stack_of(forest(), kind=sk.CVStackingRegressor, passthrough=True),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_on_numbers(step):
    need_skl2onnx_for(step)
    X, y = numbers()
    X[::9, 1] = 0
    model = make_pipeline(step, sk.RidgeRegressor()).fit(X, y)
    assert_serves(model, X, tolerance=FLOAT32)


def test_a_step_whose_graph_is_wrong_is_refused():
    need_skl2onnx()
    X, y = numbers()
    X[:, 0] = 75 - np.abs(X[:, 0])  # its power is past float32's range
    with pytest.raises(TypeError, match=r"'powertransformer'.*other results"):
        export.to_onnx(make_pipeline(PowerTransformer(), forest()).fit(X, y))


def raw_table(seed=0):
    X, y = mixed(300, 6 + seed, seed)
    rng = np.random.default_rng(seed)
    shop = 20240315 + rng.geometric(0.4 - seed / 10, 300)
    X = X.assign(town=X.town.astype("str"), shop=shop, open=rng.random(300) < 0.5)
    return X, y + shop % 3 + X.open


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", sparse_output=False),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=4),
        OneHotEncoder(handle_unknown="ignore", min_frequency=30, drop="first"),
        OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=-1,
            encoded_missing_value=9,
        ),
        TargetEncoder(),
        make_pipeline(
            SimpleImputer(strategy="most_frequent", add_indicator=True),
            OneHotEncoder(handle_unknown="ignore"),
        ),
    ],
    ids=str,
)
def test_encoders(encoder):
    X, y = raw_table()
    steps = by_column((encoder, ["town", "count", "shop", "open"]))
    model = make_pipeline(steps, sk.RidgeRegressor()).fit(X, y)
    assert_serves(model, X, raw_table(1)[0])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_an_encoder_of_dates(unit):
    X, y = raw_table()
    X = pd.to_datetime(X["count"], unit="D").dt.as_unit(unit).dropna().to_frame()
    assert_serves(make_pipeline(OneHotEncoder(), forest()).fit(X, y[X.index]), X)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_scaler_of_dates(unit, zone):
    X = pd.date_range("2024", periods=50, unit=unit, tz=zone).to_frame(name="day")
    assert_serves(make_pipeline(StandardScaler(), forest()).fit(X, range(50)), X)


@pytest.mark.parametrize("container", ["pandas", "polars", "array"])
@pytest.mark.parametrize(
    "imputer",
    [
        "passthrough",
        SimpleImputer(strategy="most_frequent", add_indicator=True),
        SimpleImputer(strategy="constant"),
        SimpleImputer(strategy="constant", missing_values=None),
    ],
    ids=str,
)
def test_none_in_text_is_not_nan(imputer, container):
    has_nan = (
        container != "polars" and getattr(imputer, "missing_values", 0) is not None
    )
    cells = np.array(["a", None, "b", None, np.nan if has_nan else "c"] * 9, object)
    X = {
        "pandas": lambda: pd.DataFrame({"word": cells}, dtype=object),
        "polars": lambda: pl.DataFrame({"word": cells.tolist()}),
        "array": lambda: cells[:, None],
    }[container]()
    for encoder in OneHotEncoder(), OrdinalEncoder(), "passthrough":
        model = make_pipeline(imputer, encoder, forest())
        assert_serves(model.fit(X, [1, 2, 3, 2, 5] * 9), X)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_column_transformer_picks_its_columns_by_name(container):
    X, y = raw_table()
    steps = by_column((StandardScaler(), ["x"]), (OrdinalEncoder(), ["shop"]))
    model = make_pipeline(steps, forest()).fit(container(X), y)
    assert_serves(model, container(X[["shop", "x"]].assign(more=1)))
    with pytest.raises(ValueError, match="shop"):
        export.onnx_inputs(model, container(X[["x"]]))


def test_a_target_encoder_of_several_classes():
    X, y = raw_table()
    model = make_pipeline(TargetEncoder(), booster()).fit(X, as_classes(y, 3))
    assert_serves(model, X, raw_table(1)[0])


@pytest.mark.parametrize(
    "chosen",
    [["count", "x"], [-3, 0], slice("count", "shop"), make_column_selector("ou|sh")],
)
def test_text_and_dates_pass_through_a_column_transformer(chosen):
    X, y = raw_table()
    X.insert(2, "day", pd.Timestamp("2024", tz="UTC") + pd.to_timedelta(y, "D"))
    steps = ColumnTransformer(
        [
            ("scaled", StandardScaler(), chosen),
            ("none", StandardScaler(), []),
            ("gone", "drop", np.arange(6) == 5),
        ],
        remainder="passthrough",
        transformer_weights={"scaled": 2},
    )
    if chosen == [-3, 0]:
        steps.set_params(remainder="drop")
    model = make_pipeline(steps.set_output(transform="pandas"), forest()).fit(X, y)
    assert "open" not in export.onnx_inputs(model, X)
    assert_serves(model, X)


def test_another_library_s_classifier_of_several_labels_is_refused():
    need_skl2onnx()
    X = numbers()[0]
    model = stack_of(RandomForestClassifier(2)).fit(X, X > 0)
    with pytest.raises(TypeError, match="'m0': RandomForestClassifier cannot"):
        export.to_onnx(model)


def test_ours_inside_one_of_scikit_learn():
    need_skl2onnx()
    X, y = numbers()
    model = CalibratedClassifierCV(booster(), cv=2).fit(X, as_classes(y, 3))
    assert_serves(model, X.astype("f4"), tolerance=FLOAT32)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (sk.NearbyRegressor(), "'m1': NearbyRegressor cannot"),
        (
            make_pipeline(by_column((FunctionTransformer(np.abs), [0])), forest()),
            "'m1': The step 'columntransformer': The transformer 'functiontransformer'",
        ),
        (type("Own", (Ridge,), {})(), "'m1': Own cannot .* no converter"),
        (HistGradientBoostingRegressor(categorical_features=[0]), "'m1': Hist"),
    ],
    ids=["ours", "step", "unknown", "categories"],
)
def test_an_error_names_the_part(member, message):
    need_skl2onnx_for(member)
    X, y = numbers(40)
    model = stack_of(forest(), member, kind=sk.CVStackingRegressor)
    with pytest.raises(TypeError, match=message):
        export.to_onnx(model.fit(np.abs(X).round(), y))

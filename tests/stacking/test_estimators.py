import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.callback import ProgressBar
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skensemble import CVStacking, CVStackingRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = 2 * X[:, 0] + 0.1 * rng.normal(size=200)
GROUPS = np.arange(200) % 20
CLASSIFIERS = [
    ("linear", LogisticRegression()),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
]
REGRESSORS = [
    ("linear", Ridge()),
    ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
]


def classification(n_classes):
    X, y = make_classification(
        150, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    return X, np.array(["a", "b", "c"])[y]


class SeenBefore(RegressorMixin, BaseEstimator):
    """Predicts 1 where the first column has a value that it had in training."""

    def fit(self, X, y):
        self.seen_ = np.unique(X[:, 0])
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.seen_).astype(float)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("options", "weighted"),
    [
        ({"cv": 3}, False),
        ({"cv": KFold(4, shuffle=True, random_state=0)}, True),
        ({"cv": 3, "passthrough": True}, True),
        ({"cv": 3, "stack_method": "predict"}, False),
    ],
)
def test_equals_scikit_learn_for_classes(n_classes, options, weighted):
    X, y = classification(n_classes)
    weight = 1 + np.arange(len(y)) % 3 if weighted else None
    members = [*CLASSIFIERS, ("ridge", RidgeClassifier()), ("gone", "drop")]
    ours, theirs = (
        kind(members, final_estimator=LogisticRegression(), **options).fit(
            X, y, sample_weight=weight
        )
        for kind in (CVStacking, StackingClassifier)
    )
    for method in ("transform", "predict_proba", "decision_function"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.stack_method_ == theirs.stack_method_
    assert ours.named_estimators_.gone == "drop"


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_equals_scikit_learn_for_numbers(container):
    options = {"final_estimator": Ridge(), "cv": 4, "passthrough": True}
    ours = CVStackingRegressor(REGRESSORS, **options).fit(container(X), y)
    theirs = StackingRegressor(REGRESSORS, **options).fit(container(X), y)
    assert_allclose(ours.predict(container(X)), theirs.predict(container(X)))


def test_a_member_that_memorizes_earns_no_trust():
    noisy = y + 2 * np.random.default_rng(1).normal(size=len(y))
    members = [("linear", Ridge()), ("memory", KNeighborsRegressor(1))]
    stack = CVStackingRegressor(members, random_state=0).fit(X, noisy)
    assert stack.named_estimators_.memory.score(X, noisy) == 1
    assert stack.final_estimator_.coef_[0] > 0.7
    assert stack.final_estimator_.coef_[1] < 0.2
    members = [("linear", LogisticRegression()), ("memory", KNeighborsClassifier(1))]
    stack = CVStacking(members, random_state=0).fit(X, noisy > 0)
    assert stack.final_estimator_.coef_[1] < 0.1 < stack.final_estimator_.coef_[0]


def test_out_of_fold_predictions_and_scores():
    stack = CVStackingRegressor(REGRESSORS, cv=3).fit(X, y)
    expected = cross_val_predict(Ridge(), X, y, cv=3)
    assert_allclose(stack.oof_predictions_["linear"], expected)
    assert stack.oof_scores_["linear"] == pytest.approx(r2_score(y, expected))
    assert stack.oof_losses_["linear"] == pytest.approx(mean_squared_error(y, expected))
    assert_allclose(stack.predict_members(X)[0], Ridge().fit(X, y).predict(X))

    table, labels = classification(3)
    stack = CVStacking(CLASSIFIERS, cv=3).fit(table, labels)
    linear = LogisticRegression()
    proba = cross_val_predict(linear, table, labels, cv=3, method="predict_proba")
    accuracy = accuracy_score(labels, stack.classes_[proba.argmax(axis=1)])
    assert stack.oof_scores_["linear"] == pytest.approx(accuracy)
    assert stack.oof_losses_["linear"] == pytest.approx(log_loss(labels, proba))
    linear.fit(table, labels)
    assert_array_equal(stack.predict_members(table)[0], linear.predict(table))
    assert_allclose(stack.predict_proba_members(table)[0], linear.predict_proba(table))


@pytest.mark.parametrize("cv", [None, 4, GroupKFold(4)])
@pytest.mark.parametrize("routing", [False, True])
def test_groups_stay_in_one_fold(cv, routing):
    table = np.column_stack([GROUPS, X])
    stack = CVStackingRegressor([("spy", SeenBefore())], cv=cv)
    search = GridSearchCV(
        stack,
        {"passthrough": [False]},
        cv=GroupKFold(2),
        scoring=lambda fitted, X, y: fitted.oof_predictions_["spy"].sum(),
        error_score="raise",
    )
    more = {} if routing else {"inner_groups": GROUPS}
    with config_context(enable_metadata_routing=routing):
        stack.fit(table, y, groups=pd.Series(GROUPS).astype(str))
        search.fit(table, y, groups=GROUPS, **more)
    assert stack.oof_predictions_["spy"].sum() == search.best_score_ == 0
    assert search.best_estimator_.oof_predictions_["spy"].sum() == 0


def test_a_routed_search_needs_no_requests():
    search = GridSearchCV(CVStackingRegressor(REGRESSORS), {}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        search.fit(X, y, groups=GROUPS, sample_weight=1 + GROUPS)
    assert search.best_score_ > 0.99


def test_groups_reach_members_that_split():
    inner = CVStackingRegressor([("spy", SeenBefore())])
    stack = CVStackingRegressor([("inner", make_pipeline("passthrough", inner))])
    stack.fit(np.column_stack([GROUPS, X]), y, groups=GROUPS)
    assert stack.estimators_[0][-1].oof_predictions_["spy"].sum() == 0


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(4),
        ShuffleSplit(3, test_size=0.2, random_state=0),
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    ],
)
def test_final_model_learns_from_the_rows_that_were_predicted(cv):
    members = [("linear", Ridge(alpha=50))]
    stack = CVStackingRegressor(members, final_estimator=Ridge(), cv=cv).fit(X, y)
    expected = pd.concat(
        pd.Series(Ridge(alpha=50).fit(X[train], y[train]).predict(X[test]), test)
        for train, test in cv.split(X)
    )
    expected = expected.groupby(level=0).mean()
    assert_allclose(stack.oof_predictions_["linear"], expected.reindex(range(len(y))))
    final = Ridge().fit(expected.to_numpy()[:, None], y[expected.index])
    assert_allclose(stack.final_estimator_.coef_, final.coef_)


def test_a_sorted_table_does_no_harm():
    order = np.argsort(y)
    stack = CVStackingRegressor(REGRESSORS, random_state=0).fit(X[order], y[order])
    assert stack.oof_scores_["tree"] > 0.9


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("cv", [None, 3, TimeSeriesSplit(3)])
@pytest.mark.parametrize("final", [None, LogisticRegression()])
@pytest.mark.parametrize("more", [[], [("ridge", RidgeClassifier())]])
def test_a_class_with_one_row(cv, final, more):
    labels = np.where(y > 0, "up", "down")
    labels[0] = "odd"
    stack = CVStacking(CLASSIFIERS + more, final_estimator=final, cv=cv).fit(X, labels)
    proba = stack.predict_proba(X)
    assert stack.classes_.tolist() == ["down", "odd", "up"]
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(stack.classes_[proba.argmax(axis=1)], stack.predict(X))
    assert stack.score(X, labels) > 0.95


@given(
    st.lists(st.integers(0, 3), min_size=2, max_size=12).filter(
        lambda labels: len(set(labels)) > 1
    ),
    st.sampled_from(["auto", "predict"]),
)
def test_tiny_tables(labels, method):
    stack = CVStacking(CLASSIFIERS[1:], stack_method=method, random_state=0)
    proba = stack.fit(X[: len(labels)], labels).predict_proba(X)
    assert proba.shape == (len(X), len(set(labels)))
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_in_a_pipeline_equal_repeated_rows(routing):
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    members = [("scaled", make_pipeline(StandardScaler(), Ridge(alpha=30)))]
    half = np.arange(len(y)) % 2
    stack = CVStackingRegressor([*members, ("plain", Ridge(alpha=300))], cv=2)
    with config_context(enable_metadata_routing=routing):
        weighted = stack.fit(X, y, weight, groups=half).predict(X)
    stack.fit(X.repeat(weight, 0), y.repeat(weight), groups=half.repeat(weight))
    assert_allclose(weighted, stack.predict(X))


def test_equal_weights_are_none_and_zero_drops_the_row():
    stack = CVStacking([*CLASSIFIERS, ("near", KNeighborsClassifier())], random_state=0)
    expected = clone(stack).fit(X[10:], y[10:] > 0).predict_proba(X)
    weight = np.where(np.arange(len(y)) < 10, 0, 1e-6)
    assert_array_equal(stack.fit(X, y > 0, weight).predict_proba(X), expected)


def test_weights_never_vanish():
    stack = CVStackingRegressor([("near", make_pipeline(KNeighborsRegressor()))])
    with pytest.raises(ValueError, match=r"'near'.*takes no sample_weight"):
        stack.fit(X, y, sample_weight=1 + GROUPS)
    stack = CVStackingRegressor(REGRESSORS, final_estimator=KNeighborsRegressor())
    with pytest.raises(ValueError, match=r"final model.*takes no sample_weight"):
        stack.fit(X, y, sample_weight=1 + GROUPS)


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e9)])
def test_units_of_the_target(scale, offset, passthrough):
    stack = CVStackingRegressor(REGRESSORS[:1], passthrough=passthrough)
    target = y * scale + offset
    assert stack.fit(X, target).score(X, target) > 0.99


def test_labels_reach_the_members_as_they_are():
    member = LogisticRegression(class_weight={1: 1000, 2: 1})
    stack = CVStacking([("linear", member)]).fit(X, 1 + (y > 0))
    assert_allclose(stack.estimators_[0].coef_, member.fit(X, 1 + (y > 0)).coef_)


def test_precomputed_kernel():
    final, labels = LogisticRegression(), y > 0
    plain = CVStacking([("svm", SVC(kernel="linear"))], final_estimator=final, cv=3)
    gram = clone(plain).set_params(svm__kernel="precomputed").fit(X @ X.T, labels)
    assert_allclose(gram.transform(X @ X.T), plain.fit(X, labels).transform(X))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_categories(library):
    columns = {"x": X[:, 0], "town": np.array(["north", "south"])[GROUPS % 2]}
    if library == "pandas":
        frame = pd.DataFrame(columns, index=GROUPS).astype({"town": "category"})
    else:
        frame = pl.DataFrame(columns).cast({"town": pl.Categorical})
    target = y + 10 * (GROUPS % 2)
    member = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())
    final = HistGradientBoostingRegressor(max_iter=10, learning_rate=0.5)
    stack = CVStackingRegressor(
        [("x", member)], final_estimator=final, passthrough=True
    )
    stack.set_output(transform=library).fit(frame, target)
    assert stack.score(frame, target) > 0.98
    table = stack.transform(frame)
    assert type(table) is type(frame)
    assert list(table.columns) == ["cvstackingregressor_x", "x", "town"]


def test_set_output_names_the_columns():
    table, labels = classification(3)
    stack = CVStacking(CLASSIFIERS[:1]).set_output(transform="pandas")
    columns = stack.fit_transform(table, labels).columns
    assert columns.tolist() == [f"cvstacking_linear{k}" for k in range(3)]


def test_nested_parameters():
    stack = clone(CVStacking(CLASSIFIERS, final_estimator=LogisticRegression()))
    stack.set_params(linear__C=3, tree=GaussianNB(), tree__var_smoothing=0.5)
    stack.set_params(final_estimator__C=7)
    found = clone(stack).get_params()
    assert (found["linear__C"], found["tree__var_smoothing"]) == (3, 0.5)
    assert found["final_estimator__C"] == 7
    assert len(stack.set_params(tree="drop").fit(X, y > 0).estimators_) == 1
    with pytest.raises(ValueError, match="forest"):
        stack.set_params(forest__n_estimators=3)


def test_random_state_seeds_only_what_is_unset():
    members = [("free", DecisionTreeRegressor(max_features=1)), REGRESSORS[1]]
    stack = CVStackingRegressor(members, random_state=0)
    first = clone(stack).fit(X, y)
    assert_array_equal(first.predict(X + 1), stack.fit(X, y).predict(X + 1))
    assert first.named_estimators_.tree.random_state == 0


def test_progress_bar(capsys):
    CVStackingRegressor(REGRESSORS).set_callbacks(ProgressBar()).fit(X, y)
    assert "100%" in capsys.readouterr().out


def test_an_error_names_the_model_and_fold():
    members = [*REGRESSORS, ("near", KNeighborsRegressor(100))]
    with pytest.raises(ValueError, match=r"'near' failed in fold 0 of 3.*n_neighbors"):
        CVStackingRegressor(members, cv=TimeSeriesSplit(3)).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": []}, "at least one"),
        ({"estimators": [("a", "drop")]}, "at least one"),
        ({"estimators": [Ridge()]}, "pairs"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "distinct"),
        ({"estimators": [("cv", Ridge())]}, "differ from"),
        ({"estimators": CLASSIFIERS}, "'linear' must be a regressor"),
        ({"final_estimator": GaussianNB()}, "final_estimator must be a regressor"),
        ({"stack_method": "predict_proba"}, "'linear' does not have"),
        ({"cv": "prefit"}, "'linear' must be fitted"),
        ({"cv": "prefit", "estimators": None}, "needs fitted models"),
        ({"cv": "fitted"}, "cv must be"),
        ({"cv": 1}, "cv must be"),
        ({"cv": GroupKFold()}, "inner_groups"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "both sides"),
        ({"cv": [([0, 1], [999])]}, "row positions"),
        ({"cv": []}, "no fold"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        CVStackingRegressor(**{"estimators": REGRESSORS} | options).fit(X, y)


def test_a_continuous_target_names_the_regressor():
    with pytest.raises(ValueError, match="CVStackingRegressor"):
        CVStacking(CLASSIFIERS).fit(X, y)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skensemble.metrics import _model, confidence_interval, seed_interval, seed_scores

from .models import SeededClassifier, problem


def on_even_rows(estimator, X, y):
    return np.mean(estimator.predict(X[::2]) == y[::2])


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        (2, "accuracy"),
        (2, "neg_log_loss"),
        (2, make_scorer(f1_score, pos_label=0)),
        (2, get_scorer("roc_auc")),
        (3, "roc_auc_ovo"),
        (3, lambda estimator, X, y: estimator.score(X, y)),
        (0, "neg_median_absolute_error"),
    ],
)
def test_members_predict_once(n_classes, scoring):
    model, X, y = problem(n_classes)
    expected = [get_scorer(scoring)(member, X, y) for member in model.members_]
    assert seed_scores(model, X, y, scoring=scoring) == pytest.approx(expected)
    assert model.passes_ == [len(y)]


def test_a_scorer_may_predict_on_other_rows():
    model, X, y = problem(3)
    expected = [on_even_rows(member, X, y) for member in model.members_]
    assert seed_scores(model, X, y, scoring=on_even_rows) == pytest.approx(expected)


def test_large_predictions_come_in_blocks(monkeypatch):
    model, X, y = problem(3)
    expected = seed_scores(model, X, y, scoring="neg_log_loss")
    monkeypatch.setattr(_model, "_CELLS_AT_ONCE", 15 * 150)
    assert seed_scores(model, X, y, scoring="neg_log_loss") == pytest.approx(expected)
    assert model.passes_ == [400, 150, 150, 100]


@pytest.mark.parametrize("n_classes", [0, 2])
def test_interval_is_that_of_the_scores(n_classes):
    model, X, y = problem(n_classes)
    expected = confidence_interval([m.score(X, y) for m in model.members_])
    interval = seed_interval(model, X, y)
    assert (interval.low, interval.high) == pytest.approx((expected.low, expected.high))
    assert str(interval).endswith("(95% CI over 5 seeds)")


def test_through_a_search_around_a_pipeline():
    _, X, y = problem(2)
    pipeline = make_pipeline(StandardScaler(), "passthrough", SeededClassifier())
    grid = {"seededclassifier__depth": [2, 3]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2).fit(X * 50, y)
    scaler, _, model = search.best_estimator_
    scaled = scaler.transform(X * 50)
    expected = [get_scorer("roc_auc")(m, scaled, y) for m in model.members_]
    assert seed_scores(search, X * 50, y) == pytest.approx(expected)
    with pytest.raises(ValueError, match="refit=False"):
        seed_scores(GridSearchCV(pipeline, grid, cv=2, refit=False).fit(X, y), X, y)


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("scoring", ["f1_macro", "neg_brier_score"])
def test_frames_text_labels_and_zero_weights(n_classes, scoring):
    _, X, y = problem(n_classes)
    kept = np.arange(len(y)) % 3 > 0
    clean = SeededClassifier().fit(X, y)
    expected = seed_scores(clean, X[kept], y[kept], scoring=scoring)
    labels, names = np.array(list("abcdefg"))[y], list("uvwxyz")
    index = np.arange(len(y))[::-1]
    for table, target in [
        (pd.DataFrame(X, index, names), pd.Series(labels, index, dtype="category")),
        (pl.DataFrame(X, names), pl.Series(labels)),
        (X.tolist(), labels.tolist()),
    ]:
        model = SeededClassifier().fit(table, target)
        found = seed_scores(model, table, target, scoring=scoring, sample_weight=kept)
        assert found == pytest.approx(expected)


def test_refusals():
    model, X, y = problem(2)
    with pytest.raises(ValueError, match="SeedEnsemble"):
        seed_interval(GradientBoostingClassifier(n_estimators=2).fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        seed_interval(SeededClassifier(), X, y)
    with pytest.raises(ValueError, match="at least two seeds"):
        seed_interval(SeededClassifier(n_seeds=1).fit(X, y), X, y)
    for target, scoring, message in [
        (y[1:], None, "inconsistent"),
        (y.astype(str), None, "No label in y"),
        (y + 1, "neg_log_loss", "never saw"),
        (y * 0, "roc_auc", "no row of the class 1"),
        (y, "acuracy", "acuracy"),
        (y, ["accuracy", "f1"], "one name"),
    ]:
        with pytest.raises(ValueError, match=message):
            seed_scores(model, X, target, scoring=scoring)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as reference
from sklearn.metrics import get_scorer, make_scorer

from skensemble.metrics import (
    compare,
    compare_predictions,
    prediction_score_interval,
    score_interval,
)

from .models import problem


def numbers(interval):
    return pytest.approx((interval.mean, interval.low, interval.high))


def summary(*data, **options):
    interval = prediction_score_interval(*data, **options)
    return interval.mean, interval.low, interval.high


@pytest.mark.parametrize("of", ["member", "ensemble"])
@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "roc_auc"), (2, "f1"), (3, "neg_log_loss"), (3, None), (0, None)],
)
def test_the_same_as_with_the_model(n_classes, scoring, of):
    (a, X, y), (b, *_) = problem(n_classes), problem(n_classes, n_seeds=3, depth=2)
    method = "predict_proba_members" if n_classes else "predict_members"
    stored = [getattr(model, method)(X) for model in (a, b)]
    options = {"scoring": scoring, "of": of, "groups": np.arange(len(y)) // 3}
    options["sample_weight"] = np.arange(len(y)) % 4
    expected = score_interval(a, X, y, **options)
    assert summary(y, list(stored[0]), **options) == numbers(expected)
    found = compare_predictions(y, *stored, **options)
    assert found.pvalue == pytest.approx(compare(a, b, X, y, **options).pvalue)


@pytest.mark.parametrize(
    ("n_classes", "scoring", "method"),
    [
        (3, "roc_auc_ovo", "predict_proba"),
        (3, make_scorer(reference.cohen_kappa_score), "predict"),
        (2, get_scorer("neg_brier_score"), "predict_proba"),
        (0, "neg_median_absolute_error", "predict"),
    ],
)
def test_any_scorer(n_classes, scoring, method):
    model, X, y = problem(n_classes, 60)
    found = prediction_score_interval(y, getattr(model, method)(X), scoring=scoring)
    assert found.mean == pytest.approx(get_scorer(scoring)(model, X, y))
    assert found.low < found.mean < found.high


def test_counts_are_no_classes():
    y, values = np.arange(60) % 5, np.arange(60) % 5 + np.cos(np.arange(60))
    assert summary(y, values)[0] == pytest.approx(reference.r2_score(y, values))
    scorer = make_scorer(reference.mean_absolute_error)
    assert summary(y, values, scoring=scorer)[0] == np.abs(values - y).mean()


def test_a_scorer_of_numbers_gets_probabilities_as_they_are():
    scorer = make_scorer(reference.brier_score_loss)
    assert summary([0, 1] * 9, [0.2, 0.7] * 9, scoring=scorer)[0] == pytest.approx(
        0.065
    )


def test_labels_as_people_hold_them():
    model, X, y = problem(3)
    labels, names = model.predict(X), np.array(["ant", "bee", "cat"])
    expected = numbers(prediction_score_interval(y, labels, scoring="f1_macro"))
    proba = pd.DataFrame(model.predict_proba(X), columns=names)
    for data in [
        (names[y].tolist(), names[labels].tolist()),
        (pd.Series(names[y], dtype="category"), pd.Series(names[labels])),
        (pl.Series(names[y]), pl.Series(names[labels])),
        (y.astype(float), labels[:, None]),
        (names[y], proba[["cat", "ant", "bee"]]),
        (y, np.log(proba.to_numpy() + 1e-9).tolist()),
    ]:
        assert summary(*data, scoring="f1_macro") == expected


def test_scores_of_two_classes_in_any_form():
    model, X, y = problem(2)
    proba = model.predict_proba(X)
    expected = numbers(prediction_score_interval(y, proba, scoring="roc_auc"))
    assert summary(y == 1, proba[:, 1].tolist(), scoring="roc_auc") == expected
    assert (
        summary(np.array(["n", "y"])[y], 9 * proba[:, 1], scoring="roc_auc") == expected
    )
    assert summary(y, proba[:, 1])[0] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize(
    ("predictions", "scoring", "message"),
    [
        ([0, 1, 1], "accuracy", "y has 4 rows"),
        ([0.1, np.nan, 0.3, 0.4], "roc_auc", "NaN"),
        ([0, None, 1, 1], "accuracy", "missing"),
        (pd.Series([0, None, 1, 1], dtype="Int64"), "accuracy", "missing"),
        (list("abab"), "accuracy", "same kind of labels"),
        (list("abab"), "roc_auc", "numbers that rank"),
        ([-2.5, 1.5, 0.5, 3], "accuracy", "labels or probabilities"),
        ([-2.5, 1.5, 0.5, 3], "neg_log_loss", "needs probabilities"),
        ([[0, 1, 1, 0], [0, 1]], "accuracy", "differ in length"),
        (np.ones((4, 3), int), "accuracy", "transpose"),
        (np.ones((4, 2)) / 3, "roc_auc", "transpose"),
        (np.ones((4, 3)) / 2, "r2", "transpose"),
        ([0, 1, 1, 0], reference.roc_auc_score, "Pass scoring='roc_auc', or"),
        ([0, 1, 1, 0], reference.log_loss, "'neg_log_loss'"),
        ([0, 1, 1, 0], lambda truth, labels: 1, "make_scorer"),
    ],
)
def test_refusals(predictions, scoring, message):
    with pytest.raises(ValueError, match=message):
        prediction_score_interval([0, 1, 0, 1], predictions, scoring=scoring)

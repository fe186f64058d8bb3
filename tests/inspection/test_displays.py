"""The plots, and what shap's plots are given."""

import datetime

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skensemble as sk
from skensemble.inspection import (
    AttributionDisplay,
    ImportanceDisplay,
    feature_importance,
    shap_values,
)

from ..tree_models import as_classes, numbers

NAMES = ["cost ($)", r"$\bad{ to $", "day", "paid"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def awkward():
    """Names and levels that would be broken formulas, with dates and gaps."""
    X, y = numbers(120)
    columns = [
        np.where(np.arange(120) == 1, np.nan, X[:, 0]),
        pd.Categorical(np.where(X[:, 1] > 0, r"$\worse^", "$1_$")),
        pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(120), "D"),
        X[:, 2] > 0,
    ]
    X, y = pd.DataFrame(dict(zip(NAMES, columns, strict=True))), y + X[:, 1]
    return sk.BaggingTreeRegressor(9, random_state=0).fit(X, y), X, y


def labels(display):
    display.figure_.canvas.draw()  # which would raise on a broken formula
    return [t.get_text().replace(r"\$", "$") for t in display.ax_.get_yticklabels()]


def test_bars_show_the_importances(awkward):
    found, ax = feature_importance(*awkward), plt.subplots()[1]
    display = ImportanceDisplay.from_estimator(*awkward, max_features=3, ax=ax)
    shown = [found[j] for j in found.order[:3]]
    assert display.ax_ is ax
    assert labels(display) == [NAMES[j] for j in found.order[:3]]
    assert_allclose(display.bars_.datavalues, [each.mean for each in shown])
    ends = np.array(display.bars_.errorbar.lines[2][0].get_segments())[..., 0]
    assert_allclose(ends, [(each.low, each.high) for each in shown])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_steps_lead_from_the_base_to_the_prediction(awkward, container):
    model, X, _ = awkward
    display = AttributionDisplay.from_estimator(model, container(X), 1)
    level, paid = X.iloc[1, [1, 3]]
    cells = "missing", level, "2024-03-02", paid
    assert set(labels(display)) == set(map("{} = {}".format, NAMES, cells))
    display.plot(max_features=2)
    first, _, last = display.bars_
    assert labels(display)[-1] == "2 other columns"
    assert first.get_x() == pytest.approx(display.attributions.base_values[0])
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(X)[1])


def test_the_predicted_class_is_shown_unless_another_is_named():
    X, y = numbers(90)
    y = np.array(["$a", "$b$", "c"])[as_classes(y, 3)]
    found = shap_values(sk.BaggingTree(9, random_state=0).fit(X, y), X)
    for row, output, expected in ((4, None, y[4]), (-1, "$b$", "$b$")):
        display = AttributionDisplay(found, row, output=output).plot()
        assert (
            display.ax_.get_xlabel().replace("\\", "") == f"probability for {expected}"
        )
        values = found.values[row, :, found.output_names.index(expected)]
        assert_allclose(sorted(display.bars_.datavalues), sorted(values))
    with pytest.raises(ValueError, match="output must be one of"):
        AttributionDisplay(found, output="d").plot()
    with pytest.raises(ValueError, match="row must be an integer from -90 to 89"):
        AttributionDisplay(found, 90).plot()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shaps_plots_get_the_users_names_and_levels(awkward):
    import shap

    model, X, _ = awkward
    explanation = shap_values(model, X).to_explanation()
    assert_array_equal(explanation[:, "cost ($)"].data.astype(float), X["cost ($)"])
    assert explanation.data[:, 1].tolist() == X.iloc[:, 1].tolist()
    start = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC).timestamp()
    assert explanation.data[0, 2] == start
    ax = shap.plots.waterfall(explanation[1], show=False)
    ax.figure.canvas.draw()
    texts = {t.get_text().strip() for t in ax.figure.axes[0].get_yticklabels()}
    assert {"2024-03-02 = day", "missing = cost ($)"} <= texts
    plt.figure()
    shap.plots.beeswarm(explanation, show=False).figure.canvas.draw()


@pytest.mark.parametrize("n_rows", [3, 20])
def test_an_explanation_of_classes_is_cut_by_their_names(n_rows):
    X, y = numbers(60)
    model = sk.BaggingTree(3).fit(X, np.array(["a", "b", "c"])[as_classes(y, 3)])
    found = shap_values(model, X[:n_rows])
    one = found.to_explanation()[1, :, "b"]
    assert_array_equal(one.values, found.values[1, :, 1])
    assert_array_equal(one.data, X[1])
    assert one.base_values == found.base_values[1, 1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_gaps_beside_text_are_explained_without_a_warning():
    pytest.importorskip("shap")
    X = pd.DataFrame({"size": [1.5, np.nan] * 50, "town": ["Ely", None] * 50})
    model = sk.BaggingTreeRegressor(2).fit(X, np.arange(100) % 2)
    shown = shap_values(model, X).to_explanation().display_data
    assert shown[:2].tolist() == [[1.5, "Ely"], ["missing", "missing"]]

"""Names, containers and rounding, in every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

import skensemble as sk

from ..estimators import name_of, small_models, table_for
from ..tree_models import output
from .test_mixed import forest


@pytest.fixture(
    params=range(len(small_models())), ids=lambda k: name_of(small_models()[k])
)
def model(request):
    return small_models()[request.param]


def check_order(model, names):
    X, y = table_for(model)
    frame = pd.DataFrame(X, columns=names)
    assert_allclose(output(model.fit(frame, y), frame), output(model, X), atol=1e-6)
    for other in (frame.iloc[:, ::-1], frame.set_axis([5, 6, 7, 8], axis=1)):
        with pytest.raises(ValueError, match="same order"):
            model.predict(other)
    assert len(model.fit(X, y).predict(frame.iloc[:, ::-1])) == len(X)


def test_names_that_are_numbers_keep_their_order(model):
    check_order(model, [10, 20, 30, 40])


@pytest.mark.parametrize(
    "names",
    [
        None,
        [0.5, 1.5, 2.5, 3.5],
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
        pd.date_range("2024", periods=4),
        pd.Index(list(np.array(list("abcd"))), dtype=object),
    ],
)
def test_names_of_any_type_keep_their_order_for_any_member(names):
    check_order(sk.SeedEnsemble(Ridge(), n_seeds=2), names)
    check_order(sk.CVStackingRegressor([("ridge", Ridge())], cv=2), names)


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_names_may_turn_into_strings_but_not_move():
    X, y = table_for(forest())
    numbered = pd.DataFrame(X, columns=[10, 20, 30, 40])
    for a, b in [(numbered, numbered.rename(columns=str))[::s] for s in (1, -1)]:
        assert_array_equal(forest().fit(a, y).predict(b), forest().fit(X, y).predict(X))
        with pytest.raises(ValueError, match="same order"):
            forest().fit(a, y).predict(b.iloc[:, ::-1])


def test_a_number_that_is_a_name_and_another_position_is_refused():
    X, y = table_for(forest())
    X = pd.DataFrame(X, columns=[1, 2, 3, 40])
    assert forest(categorical_features=[40]).fit(X, y).categories_[3]
    with pytest.raises(ValueError, match="name of one column"):
        forest(categorical_features=[1]).fit(X, y)
    with pytest.raises(ValueError, match="name of one column"):
        sk.GradientBoostingSquared(monotonic_cst={1: 1}).fit(X, y)


def test_long_doubles_work_and_a_lazy_frame_is_refused(model):
    X, y = table_for(model)
    expected, long = output(model.fit(X, y), X), X.astype(np.longdouble)
    for form in (long, pd.DataFrame(long).astype({0: int})):
        assert_allclose(output(model.fit(form, y), form), expected, atol=1e-6)
    lazy = pl.DataFrame(X).lazy()
    with pytest.raises(TypeError, match="Collect it"):
        model.predict(lazy)
    with pytest.raises(TypeError, match="Collect it"):
        model.fit(lazy, y)


def test_float32_rows_get_the_same_predictions(model):
    rng = np.random.default_rng(0)
    hour = rng.integers(24, size=500)
    sin, cos = np.sin(hour * np.pi / 12), np.cos(hour * np.pi / 12)
    X = np.column_stack([sin, cos, 0.3 * (sin**2 + cos**2)])
    y = rng.standard_normal(24)[hour] + 0.3 * rng.standard_normal(500)
    model.fit(X, y > 0 if is_classifier(model) else y)
    assert_allclose(output(model, X.astype("f4")), output(model, X), atol=2e-3)

"""Levels that are retyped, unseen or ordered."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import treelite
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skensemble as sk
from skensemble import export

from .test_mixed import forest

TOWNS = ["Ely", "St Ives", "Gießen", "Besançon"]
GRADES = list("jihgfedcba")  # their order is not the alphabet's


def towns(names):
    return pd.DataFrame({"town": names})


def fit_towns(names):
    return forest().fit(towns(names * 50), list(range(len(names))) * 50)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([str.upper, str.lower, str.title, str.swapcase]),
    st.sampled_from(["", " ", "\t", "\xa0"]),
    st.sampled_from(["str", "category", object]),
)
def test_a_retyped_level_is_matched(case, space, dtype):
    typed = [name.replace(" ", space + " ").replace("ç", "c\u0327") for name in TOWNS]
    X = towns([space + case(name) + space for name in typed]).astype(dtype)
    assert fit_towns(TOWNS).predict(X).tolist() == [0, 1, 2, 3]


def test_one_retyped_cell_in_fit_changes_nothing():
    X, y = towns(TOWNS * 50), np.arange(200)
    slipped = X.copy()
    slipped.loc[[0, 4], "town"] = ["ELY", "Ely "]
    model = forest().fit(slipped, y)
    assert model.categories_ == [sorted(TOWNS)]
    assert_array_equal(model.predict(X), forest().fit(X, y).predict(X))


@pytest.mark.filterwarnings("ignore:In column")
def test_a_spelling_that_fits_two_levels_is_missing():
    model = fit_towns(["Aa", "AA", None, "B"])
    assert model.predict(towns(["Aa", "AA", "aa", "b"])).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("exponent", [1.2, 1.5, 3])
def test_only_far_more_unseen_levels_than_expected_get_a_warning(exponent):
    X = towns([f"t{k}" for k in np.random.default_rng(0).zipf(exponent, 3000)])
    model = forest().fit(X[:1000], X.town[:1000] == "t1")
    with warnings.catch_warnings(action="error"):
        for size in (20, 200, 2000):
            model.predict(X[1000 : 1000 + size])
        model.predict(towns([None, "", " "] * 50))
    with pytest.warns(UserWarning, match="'town', 100% of the rows.*unseen in fit"):
        model.predict(X[1000:] + "x")


@pytest.mark.filterwarnings("error")
def test_levels_too_rare_to_keep_are_expected():
    X = towns([f"t{k}" for k in np.random.default_rng(0).integers(1000, size=5000)])
    model = forest().fit(X[:3000], np.arange(3000))
    assert (~X.town[3000:].isin(model.categories_[0])).mean() > 0.15
    model.predict(X[3000:])


def ordered(positions, names=GRADES):
    grade = pd.Categorical.from_codes(positions, names, ordered=True)
    return pd.DataFrame({"grade": grade})


ORDERED = {
    "text": ordered,
    "numbers": lambda positions: ordered(positions, range(10)),
    "falling numbers": lambda positions: ordered(positions, range(10, 0, -1)),
    "intervals": lambda positions: ordered(positions, pd.interval_range(0, 10)),
    "those present": lambda positions: ordered(positions).apply(
        lambda grade: grade.cat.set_categories(
            [GRADES[k] for k in sorted({0, 1, 2, 7, 9, *positions})]
        )
    ),
    "arrow": lambda positions: pa.table(ordered(positions)),
    "enum": lambda positions: pl.from_pandas(ordered(positions)).cast(pl.Enum(GRADES)),
}


@pytest.mark.parametrize("form", ORDERED)
@pytest.mark.parametrize(
    "model",
    [
        forest(),
        sk.GradientBoostingSquared(n_seeds=1, monotonic_cst={"grade": 1}),
        sk.CVStackingRegressor(cv=2, random_state=0).set_params(forest__n_estimators=4),
    ],
    ids=["forest", "monotonic", "stack"],
)
def test_an_ordered_level_lies_between_its_neighbours(form, model):
    y = np.array([0, 1, 2, 7, 9] * 60)
    found = model.fit(ORDERED[form](y), y).predict(ORDERED[form]([5, 8]))
    assert 1.95 < found[0] < 7.05
    assert 6.95 < found[1] < 9.05


def test_the_encoder_mixes_the_neighbours_of_an_ordered_level():
    encoder = sk.TableEncoder().fit(ordered([0, 1, 2, 7, 9] * 60))
    low, middle, high = encoder.transform(ordered([7, 8, 9]))
    assert_allclose(middle, (low + high) / 2, atol=1e-6)


def test_ordered_levels_take_a_constraint_unless_named():
    positions = np.arange(500) % 10
    X, y = ordered(positions), positions + 3 * (positions % 2)
    model = sk.GradientBoostingSquared(50, monotonic_cst=[1], random_state=0)
    assert np.diff(model.fit(X, y).predict(X[:10])).min() >= 0
    assert_array_equal(model.predict(X.astype(str)), model.predict(X))
    with pytest.raises(ValueError, match="must be 0 for a categorical"):
        model.set_params(categorical_features=["grade"]).fit(X, y)


@pytest.mark.parametrize("form", ["text", "numbers", "falling numbers"])
def test_exports_follow_ordered_levels(form):
    y = np.array([0, 1, 2, 7, 9, -1] * 60)
    model = forest().fit(ORDERED[form](y), y)
    X = ORDERED[form](np.arange(-1, 10))
    given = X.grade.cat.codes.replace(-1, np.nan) if form == "text" else X.grade
    found = treelite.gtil.predict(
        export.to_treelite(model), given.astype(float).to_numpy()[:, None]
    )
    assert_allclose(found.ravel(), model.predict(X))


def test_text_names_ordered_levels():
    model = forest(bootstrap=False).fit(ordered([0, 1, 4, 5]), [0, 0, 1, 1])
    assert "grade in ['j', 'i', 'h']" in export.to_text(model)


def test_an_arrow_dictionary_of_integers_is_a_category():
    X = pd.DataFrame({"a": pd.Categorical([30, 4, None, 100] * 25)})
    y = [1, 2, 3, 0] * 25
    chunks = [pa.array(part).dictionary_encode() for part in ([30], [4, None, 100])]
    table = pa.table({"a": pa.chunked_array(chunks * 25)})
    for form in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        model = forest().fit(form, y)
        assert model.categories_ == [[4, 30, 100]]
        assert_array_equal(model.predict(X), y)
        assert_array_equal(forest().fit(X, y).predict(form), y)

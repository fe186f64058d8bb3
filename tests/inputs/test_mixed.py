"""Tables as users hold them give the results of a clean one."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skensemble import BaggingTreeRegressor, GradientBoostingSquared

from ..tree_models import MODELS, mixed, output, prebinned, seeded, target_for


def forest(**parameters):
    return BaggingTreeRegressor(5, random_state=0, **parameters)


def with_none(series, convert=lambda value: value):
    return pd.Series([None if pd.isna(v) else convert(v) for v in series], dtype=object)


FRAMES = {
    "other order": lambda X: X.assign(
        town=X.town.cat.set_categories(["unused", *X.town.cat.categories[::-1]])
    ),
    "strings": lambda X: X.astype({"town": "string"}),
    "objects": lambda X: X.astype(object),
    "None": lambda X: X.apply(with_none),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.astype({"town": "string"}).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "decimal": lambda X: X.assign(count=with_none(X["count"], decimal.Decimal)),
    "sparse column": lambda X: X.astype({"count": "Sparse[float]"}),
    "index": lambda X: X.set_axis([7] * len(X)),
    "polars": pl.from_pandas,
    "polars strings": lambda X: pl.from_pandas(X).cast(
        {"town": pl.String, "count": pl.UInt8}
    ),
    "pyarrow": pa.Table.from_pandas,
    "arrow dictionary": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "array": lambda X: X.to_numpy(),
    "array with NA": lambda X: X.convert_dtypes().to_numpy(),
    "lists": lambda X: X.to_numpy().tolist(),
}


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("form", FRAMES)
def test_frames(form):
    X, y = mixed()
    clean, other = forest().fit(X, y), FRAMES[form](X)
    assert_array_equal(clean.predict(other), clean.predict(X))
    assert_array_equal(forest().fit(other, y).predict(X), clean.predict(X))


@pytest.mark.parametrize(
    "convert",
    [
        *[
            lambda X, t=t: X.astype(t)
            for t in ("u1", "i8", "f2", "f4", ">f8", "g", object)
        ],
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: sparse.csr_array(X.astype(int)),
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "i1", 1: "f4", 2: "u8"}),
    ],
)
def test_arrays(convert):
    X, y = prebinned(300)
    expected = forest().fit(X, y).predict(X)
    assert_array_equal(forest().fit(convert(X), y).predict(convert(X)), expected)


def test_masked_cells_are_missing():
    X, y = prebinned(300)
    masked = np.ma.masked_less(X, 5)
    model = forest().fit(masked.filled(np.nan), y)
    assert_array_equal(model.predict(masked), model.predict(masked.filled(np.nan)))


def test_dates_in_any_unit():
    days = pd.Series(pd.date_range("2020-01-01", periods=100)).mask(np.arange(100) == 7)
    y = np.arange(100.0)
    model = forest(bootstrap=False).fit(days.to_frame("day"), y)
    for form in [
        days.astype("M8[s]"),
        days.astype("M8[ns]"),
        with_none(days, datetime.datetime.date),
        with_none(days),
    ]:
        assert_array_equal(model.predict(form.to_frame("day")), y)
        if form.dtype != object:
            assert_array_equal(model.predict(pl.from_pandas(form.to_frame("day"))), y)
    with pytest.raises(TypeError, match="'day' holds dates"):
        model.predict(pd.DataFrame({"day": [20200101]}))
    assert_array_equal(model.predict(days.dt.to_period("D").to_frame("day")), y)
    spans = (days - days[0]).to_frame("span")
    assert_array_equal(forest(bootstrap=False).fit(spans, y).predict(spans), y)


def test_flags_with_missing_values():
    X = pd.DataFrame({"flag": pd.array([True, False, None] * 9, dtype="boolean")})
    model = forest().fit(X, [1, 2, 3] * 9)
    for form in (X, X.astype(object), pl.from_pandas(X)):
        assert model.predict(form[:3]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", MODELS)
def test_an_unseen_level_is_missing(kind):
    X, y = mixed()
    model = seeded(kind, 20).fit(X, target_for(kind, y))
    with pytest.warns(UserWarning, match="'town', 100% of the rows.*'new'"):
        unseen = output(model, X.assign(town="new"))
    assert_array_equal(unseen, output(model, X.assign(town=None)))


@pytest.mark.parametrize("kind", [BaggingTreeRegressor, GradientBoostingSquared])
def test_thousands_of_levels_are_learned(kind):
    rng = np.random.default_rng(0)
    level = rng.permutation(40_000) % 5000
    X = pd.DataFrame({"code": level.astype(str)})
    y = rng.integers(2, size=5000)[level] + 0.1 * rng.standard_normal(40_000)
    model = seeded(kind, 10 if kind is BaggingTreeRegressor else 100)
    assert model.fit(X[:35_000], y[:35_000]).score(X[35_000:], y[35_000:]) > 0.85


@pytest.mark.parametrize("n_rows", [100, 600])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_identifier_teaches_nothing(n_rows, weighted):
    X, y = mixed(n_rows)
    weight = np.random.default_rng(0).exponential(size=n_rows) if weighted else None
    model = forest().fit(X.assign(name=[f"row {k}" for k in range(n_rows)]), y, weight)
    assert model.feature_importances_[-1] == 0


def test_one_row_a_level_with_its_count_is_no_identifier():
    X, y = pd.DataFrame({"town": np.arange(300).astype(str)}), np.arange(300.0)
    model = forest(bootstrap=False).fit(X, y, sample_weight=7 + y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("empty", [np.nan, None])
def test_a_column_that_was_empty_may_hold_text(empty):
    X, y = mixed()
    model = forest().fit(X.assign(town=empty), y)
    assert_array_equal(model.predict(X), model.predict(X.assign(town=empty)))


def test_fractions_match_across_float_types():
    X = (np.arange(60) % 6 / 10)[:, None]
    model = forest(categorical_features=[0]).fit(X, X[:, 0])
    assert_array_equal(model.predict(X.astype("f4")), model.predict(X))


def test_categorical_features_by_name_position_and_mask():
    X, y = mixed()
    expected = forest().fit(X.astype({"count": "category"}), y).predict(X)
    for named in (["count"], [2], [False, False, True], np.array([1, 2])):
        assert_array_equal(
            forest(categorical_features=named).fit(X, y).predict(X), expected
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda X: X.assign(x=X.x.astype(object).fillna("n/a")),
            "'x' mixes text.*'n/a'",
        ),
        (lambda X: X.assign(x=X.x.astype(str)), "'x' holds numbers as text"),
        (lambda X: X.assign(x=1j), "Complex"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_ambiguous_columns_are_named(change, message):
    X, y = mixed()
    with pytest.raises(ValueError, match=message):
        forest().fit(change(X), y)


def test_a_column_must_keep_its_kind():
    X, y = mixed()
    model = forest().fit(X, y)
    with pytest.raises(ValueError, match=r"'town' holds values such as 0"):
        model.predict(X.assign(town=np.arange(600)))
    with pytest.raises(TypeError, match="'x' must hold numbers"):
        model.predict(X.assign(x="high"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])

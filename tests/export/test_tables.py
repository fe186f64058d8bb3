"""Every form of table reaches ONNX Runtime and Treelite as it reaches `predict`."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import treelite
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline

import skensemble as sk
from skensemble import export

from ..tree_models import mixed, numbers
from .serving import assert_serves

pytestmark = pytest.mark.filterwarnings("ignore:.*levels unseen in fit")

CODES = np.arange(240) % 6
TARGET = np.array([3.0, 0, 5, 1, 4, 2])[CODES] + 6 * (np.arange(240) % 7 == 0)
DAYS = pd.date_range("2024-03-15 09:30:00.25", periods=6, freq="500ms")
WORDS = ["Ely", "Rye", "", "<missing>", "Aa", "AA"]
COLUMNS = {
    "text": (WORDS, None),
    "objects": (["é", "日本", "a\nb", "a\0b", "\udc80", " "], object),
    "bytes": ([b"a", b"b", b"\xff", b"\\xff", b"e", b"f"], object),
    "category": (WORDS, "category"),
    "mixed category": ([1, "1", 2.5, "b", 7, "c"], "category"),
    "whole category": ([-3, 0, 7, 20240315, 20240316, 2**53], "category"),
    "small codes": ([0, 3, 4, 9, 70, 2**24], "category"),
    "huge codes": ([2**60 + k for k in range(6)], "category"),
    "fractions": ([0.1, 0.1 + 1e-12, 0.3, -0.0, 1e300, np.inf], "category"),
    "flag category": ([True, False] * 3, "category"),
    "flags": ([True, False] * 3, "boolean"),
    "nullable": (range(6), "Int64"),
    "scale": (WORDS, pd.CategoricalDtype([*WORDS, "unused"], ordered=True)),
    "number scale": (range(6), pd.CategoricalDtype(range(6), ordered=True)),
    "falling scale": (range(6), pd.CategoricalDtype(range(5, -1, -1), ordered=True)),
    "dates": (DAYS, None),
    "zoned": (DAYS.tz_localize("Asia/Tokyo"), None),
    "date category": (DAYS, "category"),
    "durations": (DAYS - DAYS[0], None),
    "iso": ([f"2024-03-1{k}" for k in range(6)], None),
    "clock": ([datetime.time(9, k) for k in range(6)], object),
}


def column_of(kind):
    values, dtype = COLUMNS[kind]
    values = pd.Series(list(values), dtype=dtype).iloc[CODES].reset_index(drop=True)
    return pd.DataFrame({"c": values.mask(np.arange(240) % 7 == 0)})


def forest(**parameters):
    return sk.BaggingTreeRegressor(3, random_state=0, **parameters)


def assert_exports(model, *tables):
    converted = export.to_treelite(model)
    for X in tables:
        found = treelite.gtil.predict(converted, export.treelite_inputs(model, X))
        assert_allclose(found.ravel(), model.predict(X), atol=1e-9)
    return assert_serves(model, *tables)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("named", ["from_dtype", ["c"]])
def test_a_kind_of_column(kind, named):
    X, seen = column_of(kind), CODES != 2
    model = forest(categorical_features=named).fit(X[seen], TARGET[seen])
    assert len(np.unique(model.predict(X))) > 2
    assert_exports(model, X, X[:1], X[1:2])
    encoded = make_pipeline(sk.TableEncoder(0.5, categorical_features=named), forest())
    assert_serves(encoded.fit(X[seen], TARGET[seen]), X)


@pytest.mark.parametrize("container", [pl.from_pandas, pa.table, pd.DataFrame.to_numpy])
def test_containers(container):
    X, y = mixed()
    X = container(X.assign(day=pd.Timestamp("2024") + pd.to_timedelta(y, "D")))
    assert_exports(forest().fit(X, y), X)


def test_another_time_zone_and_unit():
    X = column_of("zoned")
    model = forest().fit(X, TARGET)
    assert_exports(model, X.assign(c=X.c.dt.tz_convert("UTC").dt.as_unit("ms")))
    for encode in (export.onnx_inputs, export.treelite_inputs):
        with pytest.raises(ValueError, match="no time zone"):
            encode(model, column_of("dates"))


@given(st.lists(st.text("aAbB é", max_size=2) | st.none(), min_size=60, max_size=60))
def test_any_spelling(cells):
    X = pd.DataFrame({"c": pd.Series(cells, dtype="str")})
    assert_exports(forest().fit(X[:40], np.arange(40.0) % 7), X)


def test_levels_that_a_scale_has_gained():
    def table(values, scale):
        return pd.DataFrame({"c": pd.Categorical(values, scale, ordered=True)})

    seen = list("aeiq" * 9)
    model = forest().fit(table(seen, list("aeimq")), list(map(ord, seen)))
    letters = list("0abcdefghijklmnopqr")
    assert_exports(model, table(letters, letters), table(letters, letters[::-1]))


def test_the_graph_takes_raw_text_and_numbers():
    X = column_of("text").assign(code=np.array([0.1, 0.0, 20240315, 3] * 60))
    y = TARGET + np.arange(240) % 4
    model = forest(categorical_features=["c", "code"]).fit(X, y)
    session = assert_serves(model, X)
    assert [(i.name, i.type) for i in session.get_inputs()] == [
        ("c", "tensor(string)"),
        ("code", "tensor(double)"),
    ]
    codes = [0.1, np.float32(0.1), -0.0, 20240315, 20240316, 3.5, np.nan]
    towns = ["Ely", "Rye", "", "<missing>", "Aa", "AA", "Hull"]
    X = pd.DataFrame([(c, float(k)) for c in towns for k in codes], columns=X.columns)
    found = session.run(None, {name: X[[name]].to_numpy() for name in X})[0]
    assert_allclose(found, model.predict(X))


@pytest.mark.parametrize(
    "names",
    [
        ["a b", "a_b", "größe (m²)", "1", "a\nb"],
        ["", "_", "prediction", "prediction_", "X"],
        ["node/1", "node//2", "label", "rows", "\udc80"],
        [10, 20, 30, 40, 50],
        [("a", k) for k in range(5)],
    ],
)
@pytest.mark.parametrize("has_text", [False, True])
def test_odd_names(names, has_text):
    X = pd.DataFrame(numbers(n_features=5)[0])
    y = X.sum(axis=1)
    X[0] = np.where(X[0] > 0, "up", "down") if has_text else X[0]
    X.columns = pd.Index(names, dtype=object, tupleize_cols=False)
    model = forest().fit(X, y)
    assert_exports(model, X)
    with pytest.raises(ValueError, match="same order"):
        export.onnx_inputs(model, X.iloc[:, ::-1])


def test_a_dropped_column_may_hold_anything():
    X, y = mixed()
    X = X.assign(constant=1.0, ticket=[f"id{k}" for k in range(len(X))])
    model = forest().fit(X, y)
    session = assert_exports(model, X, X.assign(constant="text", ticket=7))
    assert [each.name for each in session.get_inputs()] == list(X)
    assert_exports(forest().fit(X[["ticket"]], y), X[["ticket"]])


@pytest.mark.parametrize("has_gaps", [False, True])
def test_sparse_tables(has_gaps):
    X = sparse.random_array((200, 300), density=0.02, format="csr", rng=0)
    y = X.sum(axis=1)
    X.data[::9] = np.nan if has_gaps else 1
    assert_exports(forest().fit(X.toarray(), y), X, X.tocoo())
    model = forest().fit(X, y)
    converted = export.to_treelite(model, sparse=not has_gaps)
    encoded = export.treelite_inputs(model, X.tocsc())
    assert sparse.issparse(encoded) != has_gaps
    assert_allclose(treelite.gtil.predict(converted, encoded).ravel(), model.predict(X))
    assert_serves(model, X)
    assert_serves(make_pipeline(sk.TableEncoder(), sk.RidgeRegressor()).fit(X, y), X)


def test_treelite_inputs_leaves_the_table_alone():
    X = np.array([[5.0], [7], [9]])
    model = forest(categorical_features=[0]).fit(X[:2], [0, 1])
    assert_allclose(export.treelite_inputs(model, X).ravel(), [5, 7, np.nan])
    assert X[2, 0] == 9
    with pytest.raises(TypeError, match="last step"):
        export.treelite_inputs(make_pipeline(model), X)

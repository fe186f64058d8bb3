"""Text that holds quantities is read or refused. Names and codes still fit."""

import datetime
import string
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import skensemble as sk

from ..estimators import name_of, small_models
from .test_mixed import forest

RNG = np.random.default_rng(0)
AMOUNTS = np.exp(RNG.uniform(2, 12, 400))
MOMENTS = pd.Timestamp("2021") + pd.to_timedelta(RNG.integers(10**8, size=400), "s")
CONTAINERS = [
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns, dtype=object),
    pl.DataFrame,
    pa.table,
]


def spelled(pattern, marks=",."):
    swap = str.maketrans(",.", marks)
    return [pattern.format(amount).translate(swap) for amount in AMOUNTS]


def with_cells(values, *cells):
    return [*map(str, values[len(cells) :]), *cells]


def letters(k, n):
    return "".join(string.ascii_uppercase[k // 26**i % 26] for i in range(n))


NUMBERS = [
    *map(spelled, ["${:,.2f}", "{:.2f}%", "{:,.0f}", "£{:.0f}", "({:,.2f})", "{:.3e}"]),
    *map(spelled, ["-${:.2f}", "USD {:,.2f}", "{:.0f} kg", "{:.1f}K", "{:8.0f}"]),
    *map(spelled, ["-{:.0f}", "{:.2f}-", "{:.1f} °C", "{:.0f} m²", "{:.0f} EUR"]),
    *(spelled("{:,.2f}", marks) for marks in [".,", " ,", "\u202f,", "'."]),
    spelled("{:.2f} €", ".,"),
    spelled("R$ {:,.2f}", ".,"),
    *(with_cells(AMOUNTS.astype(int), cell) for cell in ["-", "", " ", "n/a", "<5"]),
    with_cells(RNG.integers(18, 90, 400), "?", "unknown"),
    with_cells(RNG.integers(1950, 2020, 400), "-"),
    with_cells(RNG.integers(30_000, 90_000, 400), "-"),
    with_cells(RNG.integers(1000, size=400), "1,200"),
    with_cells(RNG.integers(8, size=400), "-", "#N/A"),
    with_cells(RNG.integers(8, size=400), "about 3"),
    with_cells(AMOUNTS.astype(int), "007", "10-15"),
    [f"{k % 9},5" for k in range(400)],
]
TIMES = [
    *(
        list(MOMENTS.strftime(form))
        for form in [
            *("%d.%m.%Y", "%m/%d/%y", "%Y/%m/%d", "%d-%m-%Y %H:%M", "%d-%b-%y"),
            *("%B %d, %Y", "%d %b %Y", "%b %Y", "%m/%Y", "%I:%M %p", "%Y-W%V"),
            *("%m/%d/%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT", "%c"),
        ]
    ),
    [f"{moment.hour}:{moment.minute:02}" for moment in MOMENTS],
    [str(moment - MOMENTS[0]) for moment in MOMENTS],
    with_cells(MOMENTS.date, "unknown"),
    with_cells(MOMENTS.date, "2023-02-30"),
]
CODES = [
    *("{}", "{:05}", "C{}", "ID {}", "user_{}", "#{}", "{}@example.org", "{:x}"),
    *("INV-2024-{}", "555-{:06}", "+4420{:07}", "{} High Street West", "A{}.1"),
]
SPELLERS = [
    *(pattern.format for pattern in CODES),
    lambda k: str(uuid.UUID(int=k**9 % 2**128)),
    lambda k: f"{1000 + k % 9000} {letters(k, 2)}",
    lambda k: f"{letters(k, 2)}{k % 20} {k % 9}{letters(k // 7, 2)}",
    lambda k: f"{k % 40}{'ABCDEF'[k % 6]}",
    lambda k: f"10.{k % 256}.{k % 251}.{k % 241}",
    lambda k: f"{k % 100:02}-{k % 997:03}",
    lambda k: f"{k % 99_991:05}-{k % 9973:04}",
    lambda k: f"{k:06}" if k % 20 else "-",
    lambda k: str(k) if k % 4 else f"A/5 {k}",
]


@pytest.mark.parametrize("cells", NUMBERS + TIMES, ids=lambda cells: cells[-1])
def test_quantities_as_text_are_refused(cells):
    kind = "numbers" if cells in NUMBERS else "dates or times"
    for container in CONTAINERS:
        with pytest.raises(ValueError, match=f"'cost' holds {kind} as text.*Convert"):
            forest().fit(container({"cost": cells}), AMOUNTS)
    rows = [[1.0, cell] for cell in cells]
    for X in (rows, np.array(rows, object)):
        with pytest.raises(ValueError, match=f"Column 1 holds {kind} as text"):
            forest().fit(X, AMOUNTS)


@pytest.mark.parametrize("model", small_models(), ids=name_of)
def test_every_estimator_names_the_column(model):
    X, y = pd.DataFrame({"a": AMOUNTS, "cost": NUMBERS[0]}), AMOUNTS > 1000
    for table, name in [(X, "'cost'"), (X.to_numpy(), "1"), (X.values.tolist(), "1")]:
        with pytest.raises(ValueError, match=rf"olumns? \[?{name}\]? hold.*Convert"):
            model.fit(table, y)


@pytest.mark.parametrize("spell", SPELLERS, ids=lambda spell: spell(123_457))
@pytest.mark.parametrize("n_copies", [1, 8])
def test_identifiers_and_postcodes_fit(spell, n_copies):
    codes = np.random.default_rng(1).choice(10**6, 400 // n_copies, replace=False)
    cells = [spell(code) for code in codes.tolist()] * n_copies
    model = forest().fit(pd.DataFrame({"code": cells}), AMOUNTS)
    assert {c for c in cells if cells.count(c) > 1} <= set(model.categories_[0])


@pytest.mark.parametrize("pattern", ["{}{}", "{} {}"])
def test_postcodes_of_one_width_may_have_gaps(pattern):
    cells = [pattern.format(981, 10 + k % 40) for k in range(399)] + ["-"]
    model = forest().fit(pd.DataFrame({"code": cells}), AMOUNTS)
    assert len(model.categories_[0]) == 41


@pytest.mark.parametrize("cells", [NUMBERS[0], TIMES[0], list(map(str, MOMENTS))])
def test_the_remedies_work(cells):
    X = pd.DataFrame({"a": cells[:50] * 8})
    assert len(forest().fit(X.astype("category"), AMOUNTS).categories_[0]) > 45
    assert len(forest(categorical_features=["a"]).fit(X, AMOUNTS).categories_[0]) > 45


@pytest.mark.parametrize(
    "names",
    [
        ["10%", "20%", "$5", "1.5"],
        ["1", "2", "3", "4", "5", "more"],
        ["< 1 year", "1 year", "2 years", "3 years", "4 years", "10+ years"],
        ["0-17", "18-24", "25-34", "35-49", "50-64", "65+"],
    ],
)
def test_a_few_levels_may_have_digits(names):
    X, y = pd.DataFrame({"a": names * 50}), list(range(len(names))) * 50
    assert forest().fit(X, y).predict(X).tolist() == y


def test_the_error_shows_the_cell_at_fault():
    X = pd.DataFrame({"a": with_cells(AMOUNTS, "#DIV/0!")})
    with pytest.raises(ValueError, match="beside '#DIV/0!'"):
        forest().fit(X, AMOUNTS)


def test_a_row_without_weight_spoils_no_column():
    X = pd.DataFrame({"a": with_cells(np.arange(400) % 50, "-")})
    assert len(forest().fit(X, AMOUNTS, X.a != "-").categories_[0]) == 50


@pytest.mark.parametrize(
    ("form", "typed"),
    [
        ("%Y-%m-%d", MOMENTS.normalize()),
        ("%Y%m%d", MOMENTS.normalize()),
        ("%Y-%m", MOMENTS.to_period("M").start_time),
        (" %Y-%m-%d %H:%M:%S", MOMENTS),
        ("%Y-%m-%dT%H:%M:%S.000Z", MOMENTS.tz_localize("UTC")),
        ("%Y-%m-%dT%H:%M:%S+09:00", MOMENTS.tz_localize("Asia/Tokyo")),
        ("%H:%M:%S", MOMENTS.time),
    ],
)
@pytest.mark.parametrize("container", CONTAINERS)
def test_iso_text_is_time(form, typed, container):
    text = container({"day": ["", None, *MOMENTS.strftime(form)[2:]]})
    clean = pd.DataFrame({"day": [None, None, *typed[2:]]})
    expected = forest().fit(clean, AMOUNTS).predict(clean)
    assert_array_equal(forest().fit(text, AMOUNTS).predict(clean), expected)
    assert_array_equal(forest().fit(clean, AMOUNTS).predict(text), expected)
    assert_array_equal(forest().fit(clean, AMOUNTS).predict(text[:1]), expected[:1])


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_time_of_day_is_seconds_since_midnight(container):
    X = container({"at": list(MOMENTS.time)})
    seconds = (MOMENTS - MOMENTS.normalize()).total_seconds().to_numpy()[:, None]
    expected = forest().fit(seconds, AMOUNTS).predict(seconds)
    assert_array_equal(forest().fit(X, AMOUNTS).predict(X), expected)


@given(st.lists(st.datetimes(), min_size=2, max_size=9))
def test_iso_text_keeps_the_order_of_any_dates(moments):
    days = sorted({moment.date() for moment in moments})
    X, y = [[day.isoformat()] for day in days], np.arange(len(days))
    model = forest(bootstrap=False).fit(X, y)
    assert_array_equal(model.predict(np.array(days, "M8[D]")[:, None]), y)


@given(st.lists(st.text("0123456789-:., TZ+$%e", max_size=12), min_size=1, max_size=40))
def test_any_text_fits_or_is_named(cells):
    X, y = pd.DataFrame({"a": cells}), np.arange(len(cells))
    try:
        outcome = str(np.isfinite(forest().fit(X, y).predict(X)).all())
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith(("True", "Column 'a'"))


@pytest.mark.parametrize(
    "form",
    [
        lambda days: pd.DataFrame({"day": days}),
        lambda days: pd.DataFrame({"day": days}, dtype=object),
        lambda days: pd.DataFrame({"day": days.astype(str)}),
        lambda days: pd.DataFrame({"day": days[:40].repeat(10)}, dtype="category"),
        lambda days: pl.from_pandas(pd.DataFrame({"day": days})),
        lambda days: pa.table({"day": days}).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_a_time_zone_must_be_on_both_sides_or_neither(form):
    zoned = MOMENTS.tz_localize("UTC")
    with pytest.raises(ValueError, match="'day' has a time zone, but had none"):
        forest().fit(form(MOMENTS), AMOUNTS).predict(form(zoned))
    model = forest().fit(form(zoned), AMOUNTS)
    with pytest.raises(ValueError, match="'day' has no time zone, but had one"):
        model.predict(form(MOMENTS))
    in_tokyo = form(zoned.tz_convert("Asia/Tokyo"))
    assert_array_equal(model.predict(in_tokyo), model.predict(form(zoned)))


def test_kinds_of_time_do_not_mix():
    X = pd.DataFrame({"day": MOMENTS})
    with pytest.raises(TypeError, match="'day' holds dates in fit, but durations"):
        forest().fit(X, AMOUNTS).predict(X - MOMENTS[0])
    with pytest.raises(ValueError, match="'day' has a time zone"):
        sk.GradientBoostingSquared().fit(
            X, AMOUNTS, X_val=X.assign(day=X.day.dt.tz_localize("UTC")), y_val=AMOUNTS
        )
    for cells in (
        ["2024-01-01 10:00", "2024-01-01 10:00Z"],
        [datetime.date(2024, 1, 1), datetime.timedelta(1)],
    ):
        with pytest.raises(ValueError, match="'day' mixes dates"):
            forest().fit(pd.DataFrame({"day": cells}), [1, 2])


def test_a_model_of_format_1_reads_dates_as_it_did():
    X = pd.DataFrame({"day": MOMENTS})
    model, loaded = forest().fit(X, AMOUNTS), forest()
    state = model.__getstate__() | {"_format": 1, "_dates": [0]}
    del state["_times"], state["_ordered"], state["_unseen"]
    loaded.__setstate__(state)
    for form in (X, X.assign(day=X.day.dt.tz_localize("UTC"))):
        assert_array_equal(loaded.predict(form), model.predict(X))


def test_a_linear_model_refuses_times():
    model = sk.SeedEnsembleLogisticRegression()
    for X in (MOMENTS.to_numpy()[:, None], pl.DataFrame({"a": list(MOMENTS.time)})):
        with pytest.raises(ValueError, match="takes numbers, but the columns"):
            model.fit(X, AMOUNTS > 1000)


def test_targets_and_weights_as_text():
    X = AMOUNTS[:, None]
    with pytest.raises(ValueError, match=r"y must hold numbers. Convert"):
        forest().fit(X, NUMBERS[0])
    with pytest.raises(ValueError, match="sample_weight must hold numbers"):
        forest().fit(X, AMOUNTS, NUMBERS[0])
    with pytest.raises(ValueError, match=r"y holds numbers as text.*TreeRegressor"):
        sk.BaggingTree().fit(X, NUMBERS[0])
    with pytest.raises(ValueError, match="'yes' and 'yes ', which differ by spaces"):
        sk.BaggingTree().fit(X, ["yes", "no", "no", "yes "] * 100)

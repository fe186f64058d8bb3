import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skensemble import CrossedClassifier, CrossedRegressor, GradientBoostingSquared

from ..export.serving import assert_serves
from ..tree_models import as_classes, output

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.lognormal(0, 0.5, (3000, 4)), columns=["debt", "pay", "a", "b"])
X["town"] = rng.choice(["Ely", "Rye"], 3000)
RATIO = np.sin(3 * np.log(X.debt / X.pay)).to_numpy()
y = RATIO + 0.1 * rng.normal(size=3000)


def test_a_ratio_is_found_and_beats_plain_trees():
    crossed, plain = (
        kind(random_state=0).fit(X[:600], y[:600])
        for kind in (CrossedRegressor, GradientBoostingSquared)
    )
    assert crossed.crosses_[0] in ("debt / pay", "pay / debt")
    errors = [np.mean((m.predict(X) - RATIO)[600:] ** 2) for m in (crossed, plain)]
    assert errors[0] < 0.5 * errors[1]


def test_the_names_of_the_crosses_are_the_boosters_columns():
    table = X.assign(pay=X.pay * 1000)[:600]
    model = CrossedRegressor(1, random_state=0).fit(table, y[:600])
    assert any(len(name.split()) == 5 for name in model.crosses_)  # one has a factor
    added = [table.eval(name) for name in model.crosses_]
    by_hand = np.column_stack([table.iloc[:, :4], table.town == "Rye", *added])
    assert_allclose(
        model.booster_.predict(by_hand).clip(*model.bounds_), model.predict(table)
    )


@pytest.mark.parametrize(("shift", "loss"), [(0, "poisson"), (-1, "squared_error")])
def test_only_a_skewed_target_that_is_never_negative_gets_the_log_link(shift, loss):
    target = np.exp(2 * y[:300]) + shift
    model = CrossedRegressor(1).fit(X[:300], target)
    assert model.booster_.loss == loss
    far = X.assign(debt=X.debt * 1e6, pay=0.0)
    assert (
        target.min()
        <= model.predict(far).min()
        <= model.predict(far).max()
        <= target.max()
    )


def test_sparse_tables_and_whole_weights_give_the_same_model():
    table, weight = X.iloc[:300, :4].to_numpy(), np.arange(300) % 2
    dense, others = (
        CrossedRegressor(1, random_state=0),
        CrossedRegressor(1, random_state=0),
    )
    expected = dense.fit(table[1::2], y[1:300:2]).predict(table)
    others.fit(sparse.csr_array(table), y[:300], weight)
    assert_array_equal(others.predict(sparse.csr_array(table)), expected)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_onnx_serves_the_crosses(n_classes):
    kind = CrossedClassifier if n_classes else CrossedRegressor
    model = kind(1, random_state=0).fit(
        X[:300], as_classes(np.exp(2 * y), n_classes)[:300]
    )
    rows = X[:600].assign(pay=np.r_[0, np.nan, X.pay[2:600]])
    assert np.isfinite(output(model, rows)).all()
    assert_serves(model, rows)


@pytest.mark.parametrize("as_dates", [False, True])
def test_clocks_are_only_subtracted_from_each_other(as_dates):
    day = np.arange(600.0)
    table = X[:600].assign(start=day, end=day + 60 * rng.random(600))
    target = y[:600] + day / 100 + (table.end - day) / 20
    if as_dates:  # their order then plays no part
        for name in ("start", "end"):
            table[name] = pd.to_datetime(table[name], unit="D")
        table = table.sample(frac=1, random_state=0)
    crosses = (
        CrossedRegressor(1, random_state=0).fit(table, target[table.index]).crosses_
    )
    timed = [
        set(name.split()) for name in crosses if {"start", "end"} & {*name.split()}
    ]
    assert timed == [{"start", "-", "end"}]

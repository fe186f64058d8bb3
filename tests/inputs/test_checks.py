"""Parameters, seeds, targets and weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.class_weight import compute_sample_weight

from skensemble._inputs import parameters, targets, weights
from skensemble._inputs.numeric import check_numeric_table
from skensemble._inputs.seeds import member_seeds


@pytest.mark.parametrize("value", [np.nan, True, 0, 1.5, "0.5", None, [0.5], np.inf])
def test_a_rule_names_the_parameter_and_what_it_allows(value):
    rule = parameters.FRACTION | parameters.one_of("auto")
    with pytest.raises(
        ValueError, match=r"share must be a number in \(0, 1\] or 'auto'"
    ):
        rule.check("share", value)
    assert all(map(rule.accepts, [1, np.float32(0.5), "auto"]))


def test_seeds_are_distinct_and_do_not_depend_on_their_number():
    seeds = member_seeds(0, parameters.MAX_SEEDS)
    assert len(set(seeds)) == len(seeds)
    assert_array_equal(member_seeds(0, 8), seeds[:8])
    assert not set(member_seeds(1, 100)) & set(seeds[:100])


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        pd.Categorical,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, index=[9, 9, 0]).convert_dtypes(),
    ],
)
@pytest.mark.parametrize("labels", [["b", "a", "b"], [7, -1, 7], [True, False, True]])
def test_labels_in_any_container(form, labels):
    classes, codes = targets.encode_classes(form(labels), 3, None, "")
    assert classes.tolist() == sorted(set(labels))
    assert codes.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan], "NaN"),
        (pd.Series(["a", "b", None]), "missing"),
        (pl.Series([0, 1, None]), "missing"),
        (["a", "b", None], "missing"),
        (["a", "b", np.nan], "missing"),
        (np.ma.masked_equal([0, 1, -9], -9), "missing"),
        (np.array(["a", 1, 2], object), "mixes"),
        ([0, 1], "inconsistent"),
        (np.eye(3), "1d array"),
        ([1, 1, 1], "one class"),
        ([0.5, 1, 2], "use SomeRegressor"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        targets.encode_classes(y, 3, None, "SomeRegressor")


def test_too_many_classes():
    with pytest.raises(ValueError, match="limit is 1,000"):
        targets.encode_classes(np.arange(1001), 1001, None, "")


@pytest.mark.parametrize(
    "weight", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [1], "ab"]
)
def test_bad_weights(weight):
    with pytest.raises(ValueError, match="sample_weight"):
        weights.check_weights(weight, 2)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3}])
def test_class_weights_are_scikit_learns(class_weight):
    y = np.array(list("abbccc"))
    ours = weights.apply_class_weight(
        class_weight, *np.unique(y, return_inverse=True), None
    )
    theirs = compute_sample_weight(class_weight, y)
    assert_allclose(ours / ours.sum(), theirs / theirs.sum())


@pytest.mark.parametrize("class_weight", [{"0": 2}, {0: -1}, {0: 0, 1: 0}, {0: "2"}])
def test_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        weights.apply_class_weight(class_weight, np.arange(2), np.arange(2), None)


def test_a_sparse_index_out_of_bounds_never_reaches_a_kernel():
    X = sparse.csr_array(np.eye(3))
    X.indices[1] = 99
    with pytest.raises(ValueError, match="damaged sparse"):
        check_numeric_table(BaseEstimator(), X, reset=True)


def test_too_many_rows_are_refused_before_copying():
    X = np.broadcast_to(np.int8(0), (2**40, 3))
    with pytest.raises(ValueError, match="limit"):
        check_numeric_table(BaseEstimator(), X, reset=True)

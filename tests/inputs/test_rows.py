import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from skensemble._inputs.columns import Columns
from skensemble._inputs.rows import DistinctRows, hash_table

cells = st.sampled_from([0.0, -0.0, 1.0, 2.0, -2.0, np.nan, np.inf])
tables = arrays(
    np.float64, st.tuples(st.integers(1, 60), st.integers(2, 4)), elements=cells
)


@given(tables)
def test_a_hash_depends_on_the_values_alone(X):
    for form in (
        X.astype("f4"),
        np.asfortranarray(X),
        Columns(X.T),
        sparse.csr_array(X),
    ):
        assert_array_equal(hash_table(form), hash_table(X))


@given(tables)
def test_duplicates_merge_as_in_pandas(table):
    X, y = table[:, 1:], np.isfinite(table[:, 0])
    weight = (np.arange(len(X)) + 1.0) % 3
    rows = DistinctRows(X, y, weight)
    frame = pd.DataFrame(X).assign(y=y)
    totals = pd.Series(weight).groupby([frame[c] for c in frame], dropna=False)
    assert_array_equal(rows.weight, totals.transform("sum")[rows.first])
    assert len(rows.first) == (totals.sum() > 0).sum()

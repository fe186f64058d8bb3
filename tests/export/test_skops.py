"""skops loads every estimator, trusting only classes of ours and scikit-learn's."""

import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.base import clone

import skensemble

from ..estimators import name_of, small_models
from ..test_saved_models import saved_table
from ..tree_models import output

PUBLIC = [f"skensemble.{name}" for name in skensemble.__all__ if name[0].isupper()]
# A search keeps its scorer, as scikit-learn's do.
TRUSTED = [*PUBLIC, "sklearn.metrics._scorer._PassthroughScorer"]


@pytest.mark.parametrize("model", small_models(), ids=name_of)
def test_a_round_trip(model):
    X, y = saved_table(model)
    saved = skops.io.dumps(model.fit(X, y))
    assert set(skops.io.get_untrusted_types(data=saved)) <= set(TRUSTED)
    loaded = skops.io.loads(saved, trusted=TRUSTED)
    assert_array_equal(output(loaded, X), output(model, X))
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(output(clone(loaded).fit(X, y), X), output(model, X))


def test_a_damaged_model_is_refused_on_loading():
    model = skensemble.BaggingTreeRegressor(2).fit([[0], [1], [2]], [0, 1, 2])
    model._forest = (model._forest[0] + 5, *model._forest[1:])
    with pytest.raises(ValueError, match="damaged"):
        skops.io.loads(skops.io.dumps(model), trusted=TRUSTED)

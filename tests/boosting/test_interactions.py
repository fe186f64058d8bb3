import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble

from skensemble.export._trees import unpacked_trees

from ..tree_models import as_classes, mixed, output, prebinned
from .test_estimators import booster


def paths(model):
    """Return the sets of features on the ways to all leaves."""
    found = set()
    for tree in unpacked_trees(model, averaged=False):
        waiting = [(0, frozenset())]
        while waiting:
            node, above = waiting.pop()
            if tree.left[node] < 0:
                found.add(above)
            else:
                above |= {int(tree.feature[node])}
                waiting += [(tree.left[node], above), (tree.right[node], above)]
    return found


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "sets", ["pairwise", "no_interactions", [{0, 1}], [[0, 2], (2, 3), [1, 3, 4]]]
)
def test_constrained_trees_are_those_of_scikit_learn(n_classes, sets):
    X, y = prebinned()
    y = as_classes(y, n_classes)
    alike = {"learning_rate": 0.2, "max_leaf_nodes": 12, "min_samples_leaf": 25}
    alike |= {"l2_regularization": 2.0, "max_features": 1.0, "interaction_cst": sets}
    task = "Classifier" if n_classes else "Regressor"
    theirs = getattr(ensemble, f"HistGradientBoosting{task}")(max_iter=8, **alike)
    ours = booster(n_classes, 8, n_seeds=1, **alike)
    assert_allclose(output(ours.fit(X, y), X), output(theirs.fit(X, y), X), atol=1e-5)


@given(st.lists(st.sets(st.integers(0, 5)), max_size=70), st.booleans())
def test_every_path_is_within_one_set(sets, is_default):
    X, y = prebinned(300)
    settings = {} if is_default else {"max_features": 1.0, "max_leaf_nodes": 40}
    model = booster(0, 3, n_seeds=1, interaction_cst=sets, **settings).fit(X, y)
    sets = [*sets, set(range(6)).difference(*sets)]
    assert all(any(path <= own for own in sets) for path in paths(model))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("name", "most"), [("no_interactions", 1), ("pairwise", 2)])
def test_wide_tables_keep_to_the_constraints_on_any_threads(form, name, most):
    rng = np.random.default_rng(0)
    shares = np.r_[np.full(4, 0.6), np.full(396, 0.01 if form != np.asarray else 1)]
    X = rng.random((3000, 400)) * (rng.random((3000, 400)) < shares)
    y = X[:, :4].prod(axis=1) * 9 + np.sin(9 * X[:, 0])
    one, two = (
        booster(0, 40, n_seeds=1, interaction_cst=name, n_jobs=n).fit(form(X), y)
        for n in (1, 2)
    )
    assert max(map(len, paths(one))) == most
    assert one.score(X, y) > 0.5
    assert_array_equal(one.predict(X), two.predict(X))


def test_features_go_by_name_and_the_columns_of_a_large_category_are_one():
    X, y = mixed(4000, n_levels=600)
    model = booster(0, 20, interaction_cst=[["x", "count"]]).fit(X, y)
    assert paths(model) <= set(map(frozenset, [{0}, {1}, {2}, {0, 2}]))
    assert {frozenset({1}), frozenset({0, 2})} <= paths(model)


@pytest.mark.parametrize("sets", [[["z"]], [[3]], [0, 1], "pairs", ["x"], [[0.5]]])
def test_faulty_sets_are_refused(sets):
    with pytest.raises(ValueError, match="interaction_cst"):
        booster(0, interaction_cst=sets).fit(*mixed())

"""A forest's trees, their rows and their nodes."""

import gzip
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from skensemble import BaggingTree, BaggingTreeRegressor, export

from ..test_saved_models import FOLDER, saved_table
from ..tree_models import as_classes, mixed, numbers, output, prebinned
from .test_parameters import forest, mostly_zeros, target, their_tree

TASKS = [("gini", "two"), ("entropy", "four"), ("gini", "several")]
TASKS += [("squared_error", "one"), ("squared_error", "several")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("criterion", "shape"), TASKS)
def test_trees_predict_alone_and_their_mean_is_the_forest(criterion, shape):
    X, y = mixed()
    model = forest(criterion, 7, oob_score=True).fit(X, target(y, criterion, shape))
    assert len(model) == len(model.estimators_) == 7
    for rows in (X, X[:1]):
        each = [output(tree, rows) for tree in model]
        assert_allclose(np.mean(each, axis=0), output(model, rows), atol=1e-12)
    assert_array_equal([tree.predict(X) for tree in model], model.predict_members(X))
    assert_array_equal(model[-1].predict(X.to_numpy()), model[6].predict(X))
    assert_array_equal([tree.apply(X) for tree in model], model.apply(X).T)
    shares = [tree.feature_importances_ for tree in model]
    assert_allclose(np.mean(shares, axis=0), model.feature_importances_)
    assert not hasattr(model[0], "oob_score_")
    assert model.n_outputs_ == (3 if shape == "several" else 1)
    n_classes = {"two": 2, "four": 4, "several": [2, 2, 2]}
    expected = None if criterion == "squared_error" else n_classes[shape]
    assert getattr(model, "n_classes_", None) == expected


def test_a_tree_is_a_model_of_its_own():
    X, y = mixed()
    model = BaggingTreeRegressor(4, max_depth=2, random_state=0).fit(X, y)
    size, tree = len(pickle.dumps(model)), model[2]
    assert tree.tree_.node_count == 7
    assert len(pickle.dumps(model)) == size
    assert_array_equal(pickle.loads(pickle.dumps(tree)).apply(X), tree.apply(X))
    assert "town" in export.to_text(tree)
    before = tree.predict(X)
    assert not np.array_equal(model.fit(X, -y)[2].predict(X), before)
    assert_array_equal(tree.predict(X), before)
    assert tree.fit(X, y).apply(X).shape == (600, 1)


def test_what_only_a_fitted_forest_or_a_tree_has():
    model = BaggingTree(2)
    assert model
    for name in ("estimators_", "estimators_samples_", "n_classes_", "n_outputs_"):
        assert not hasattr(model, name)
    model.fit(X := numbers()[0], X[:, 0] > 0)
    assert not hasattr(model, "tree_")
    assert not hasattr(model, "get_depth")
    assert np.array([model], object).shape == (1, 2)
    with pytest.raises(AttributeError):
        model.estimators_ = model.estimators_[:1]


@pytest.mark.parametrize(("criterion", "shape"), TASKS)
def test_a_trees_nodes_are_scikit_learns(criterion, shape):
    X, y = prebinned()
    y, limits = target(y, criterion, shape), {"max_depth": 3, "min_samples_leaf": 99}
    ours = forest(criterion, 1, bootstrap=False, **limits).fit(X, y)[0]
    theirs = their_tree(criterion, **limits).fit(X, y)
    assert ours.get_depth() == theirs.get_depth() == ours.tree_.max_depth
    assert ours.get_n_leaves() == theirs.get_n_leaves() == ours.tree_.n_leaves
    a, b, pairs = ours.tree_, theirs.tree_, [(0, 0)]
    paths = ours.decision_path(X).toarray(), theirs.decision_path(X).toarray()
    for i, j in pairs:
        for name in ("feature", "threshold", "weighted_n_node_samples", "value"):
            assert_allclose(a[name][i], getattr(b, name)[j], atol=1e-12, strict=False)
        assert_array_equal(paths[0][:, i], paths[1][:, j])
        if b.children_left[j] >= 0:
            pairs.append((a.children_left[i], b.children_left[j]))
            pairs.append((a.children_right[i], b.children_right[j]))
    assert len(pairs) == a.node_count
    assert a.value.shape == b.value.shape


@pytest.mark.parametrize("is_sparse", [False, True])
def test_paths_lead_from_each_root_to_the_leaf_of_apply(is_sparse):
    X, y = mostly_zeros(300) if is_sparse else mixed(300)
    X = sparse.csr_array(X) if is_sparse else X
    model = BaggingTreeRegressor(4, random_state=0).fit(X, y)
    paths, firsts = model.decision_path(X)
    assert isinstance(paths, sparse.csr_matrix)
    assert paths.has_canonical_format
    for k, tree in enumerate(model):
        own, nodes = paths[:, firsts[k] : firsts[k + 1]].toarray(), tree.tree_
        is_leaf = nodes.children_left < 0
        children = own[:, nodes.children_left] + own[:, nodes.children_right]
        assert_array_equal(own[:, ~is_leaf], children[:, ~is_leaf])
        assert own[:, 0].all()
        assert_array_equal((own * is_leaf).argmax(axis=1), model.apply(X)[:, k])
    with config_context(sparse_interface="sparray"):
        assert isinstance(model.decision_path(X)[0], sparse.csr_array)


@pytest.mark.parametrize(
    ("parameters", "data", "n_drawn"),
    [
        ({}, {}, 300),
        ({"max_samples": 2.5}, {}, 750),
        ({"max_samples": 0.5, "bootstrap": False}, {}, 150),
        ({}, {"sample_weight": np.arange(300) % 3}, 200),
        ({}, {"groups": np.arange(300) // 3}, 300),
    ],
)
def test_the_samples_are_the_rows_in_each_tree(parameters, data, n_drawn):
    X, y = numbers(300)
    model = BaggingTreeRegressor(6, max_depth=3, oob_score=True, **parameters)
    model = pickle.loads(pickle.dumps(model.fit(X, y, **data)))
    is_out = np.ones((6, 300), bool)
    for k, rows in enumerate(model.estimators_samples_):
        assert (len(rows), rows.dtype) == (n_drawn, np.int32)
        leaves, is_out[k, rows] = model[k].apply(X[rows]), False
        means = np.bincount(leaves, y[rows])[leaves] / np.bincount(leaves)[leaves]
        assert_allclose(model[k].predict(X[rows]), means)
    expected = np.ma.array(model.predict_members(X), mask=~is_out).mean(axis=0)
    assert_allclose(model.oob_prediction_, expected.filled(np.nan))


def test_the_samples_of_groups_are_thinned_by_class_weights():
    X, y = numbers(900)
    y, model = 1 * (y > 2), BaggingTree(3, class_weight="balanced", random_state=0)
    model.fit(X, y, groups=np.arange(900) // 3)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert y[rows].mean() == pytest.approx(tree.tree_.value[0, 0, 1])


def test_after_a_warm_start_each_tree_has_the_rows_of_its_own_fit():
    X, y = numbers()
    model = BaggingTreeRegressor(2, warm_start=True, random_state=0)
    first, later = clone(model).fit(X, y), clone(model).set_params(n_estimators=4)
    model.fit(X, y).set_params(n_estimators=4).fit(X[:99], y[:99])
    expected = first.estimators_samples_
    expected += later.fit(X[:99], y[:99]).estimators_samples_[2:]
    assert all(map(np.array_equal, model.estimators_samples_, expected))
    with pytest.warns(UserWarning, match="adds no tree") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__


def test_a_notebook_draws_no_samples(monkeypatch):
    X, y = numbers()
    model = BaggingTree(2).fit(X, as_classes(y, 2))
    monkeypatch.setattr("skensemble._bagging.draws.Urn.sample", lambda *_: 1 / 0)
    assert "n_classes_" in model._repr_html_()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["BaggingTree", "BaggingTreeRegressor"])
def test_a_forest_of_format_1_has_trees_but_not_their_rows(name):
    saved = (FOLDER / f"{name}.format1.pickle.gz").read_bytes()
    model, _, columns, expected = pickle.loads(gzip.decompress(saved))
    X, y = saved_table(model)
    X = X.assign(**columns)
    each = [output(tree, X) for tree in model]
    assert_allclose(np.mean(each, axis=0), expected, atol=1e-6)
    assert model.decision_path(X)[1][1] == model[0].tree_.node_count
    assert not hasattr(model[0], "feature_importances_")
    n_trees = len(model) + 1
    model.set_params(warm_start=True, oob_score=False, n_estimators=n_trees).fit(X, y)
    with pytest.raises(AttributeError, match="format 1"):
        _ = model.estimators_samples_
    assert model[-1].estimators_samples_[0].max() < len(y)
    assert (
        len(model.set_params(warm_start=False).fit(X, y).estimators_samples_) == n_trees
    )

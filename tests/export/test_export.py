import numpy as np
import pytest
import shap
import treelite
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from skensemble import (
    AdaBoostStump,
    BaggingTreeRegressor,
    GradientBoostingLogistic,
    GradientBoostingSquared,
    export,
)

from ..tree_models import CASES, as_classes, mixed, numbers, output, prebinned, seeded
from .serving import assert_serves

every_case = pytest.mark.parametrize(("kind", "n_classes"), CASES)


def assert_treelite_agrees(model, X, X_coded, **options):
    predicted = treelite.gtil.predict(export.to_treelite(model, **options), X_coded)[
        :, 0
    ]
    expected = output(model, X).reshape(len(X), -1)
    assert_allclose(predicted, expected[:, -predicted.shape[1] :], atol=1e-6)


@every_case
def test_shap_values_add_up(kind, n_classes):
    X, y = numbers(400, 4)
    X[:, 0] += 1.7e9
    y[::5] += 3
    X[::5, 1] = X[::9, 0] = np.nan
    model = seeded(kind, 6).fit(X, as_classes(y, n_classes))
    X[::7, 2] = np.nan
    explainer = shap.TreeExplainer(export.to_shap(model))
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    has_scores = hasattr(model, "decision_function")
    assert_allclose(
        totals,
        model.decision_function(X) if has_scores else output(model, X),
        atol=1e-6,
    )


def test_shap_values_are_those_of_the_same_tree_in_scikit_learn():
    X, y = prebinned()
    ours = BaggingTreeRegressor(1, bootstrap=False, max_depth=4).fit(X, y)
    theirs = DecisionTreeRegressor(max_depth=4).fit(X, y)
    values = [
        shap.TreeExplainer(m).shap_values(X) for m in (export.to_shap(ours), theirs)
    ]
    assert_allclose(*values, atol=1e-9)


@every_case
@pytest.mark.parametrize("n_levels", [40, 600])
def test_treelite_predicts_alike(kind, n_classes, n_levels):
    X, y = mixed(3000, n_levels)
    model = seeded(kind, 4).fit(X, as_classes(y, n_classes))
    X = mixed(500, n_levels + 9, seed=1)[0]
    codes = {level: code for code, level in enumerate(model.categories_[1])}
    coded = X.assign(town=X.town.astype(object).map(codes)).to_numpy(float)
    assert_treelite_agrees(model, X, coded)
    with pytest.raises(ValueError, match="'town' by category"):
        export.to_shap(model)


def test_treelite_takes_whole_number_levels_as_they_are():
    X, y = prebinned()
    model = BaggingTreeRegressor(3, categorical_features=[0, 1]).fit(X * 10, y)
    assert_treelite_agrees(model, X * 5, X * 5)


def test_a_model_without_stumps():
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    model = AdaBoostStump().fit(X, [0, 1, 1, 0])
    assert_treelite_agrees(model, X, X)
    assert not shap.TreeExplainer(export.to_shap(model)).shap_values(X).any()


@every_case
def test_text_has_every_leaf(kind, n_classes):
    X, y = mixed()
    model = seeded(kind, 2).fit(X, as_classes(y, n_classes))
    text, converted = export.to_text(model), export.to_treelite(model)
    assert text.count("tree ") == converted.num_tree
    assert text.count("(weight") == converted.dump_as_json().count("leaf_value")
    assert len(export.to_text(model, max_trees=1, max_depth=1).splitlines()) == 5


def test_text_keeps_names_and_levels_on_their_line():
    X = mixed(2)[0][[]].assign(**{"a\nb": ["x\ny", "z"]})
    assert export.to_text(BaggingTreeRegressor(1, bootstrap=False).fit(X, [1, 2])) == (
        "tree 0\n  'a\\nb' in ['x\\ny']\n    1 (weight 1)\n"
        "  'a\\nb' in ['z'] or missing\n    2 (weight 1)"
    )


@pytest.mark.parametrize(
    "function", [export.to_text, export.to_shap, export.to_treelite]
)
def test_other_models_are_refused(function):
    with pytest.raises(TypeError, match="last step"):
        function(make_pipeline(BaggingTreeRegressor(1)).fit(*numbers()))
    with pytest.raises(NotFittedError):
        function(BaggingTreeRegressor())


@pytest.mark.parametrize("y", [[0, 0, 1, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
def test_infinities_stay_apart_from_missing_values(y):
    X = np.array([[-np.inf], [1], [np.nan], [np.nan], [np.inf]])
    for seed in range(3):
        model = BaggingTreeRegressor(1, bootstrap=False, random_state=seed).fit(X, y)
        assert_treelite_agrees(model, X, X)


@every_case
def test_treelite_reads_absent_cells_as_zeros(kind, n_classes):
    X, y = numbers(400, 4)
    X = np.where(np.abs(X) < 0.7, 0, np.nan_to_num(X))
    table, y = sparse.csr_matrix(X), as_classes(y, n_classes)
    assert_treelite_agrees(seeded(kind, 4).fit(table, y), X, table)
    assert_treelite_agrees(seeded(kind, 4).fit(X, y), X, table, sparse=True)


def test_treelite_cannot_tell_nan_from_an_absent_cell():
    X = np.array([[0.0], [np.nan], [1]])
    model = BaggingTreeRegressor(1, bootstrap=False).fit(sparse.csr_array(X), [0, 1, 2])
    with pytest.raises(ValueError, match="sparse=False"):
        export.to_treelite(model)
    assert_treelite_agrees(model, X, X, sparse=False)


def shap_totals(model, X, background=None, **options):
    converted = export.to_shap(model, interventional=background is not None)
    explainer = shap.TreeExplainer(converted, background, **options)
    return explainer.shap_values(X).sum(axis=1) + explainer.expected_value


@pytest.mark.parametrize(("kind", "n_classes"), [c for c in CASES if c[1]])
def test_shap_gives_true_probabilities_or_refuses(kind, n_classes):
    X, y = prebinned()
    model = seeded(kind, 4).fit(X, as_classes(y, n_classes))
    is_booster = hasattr(model, "decision_function")
    if is_booster and n_classes > 2:
        with pytest.raises(NotImplementedError):
            shap_totals(model, X, X[:9], model_output="probability")
    else:
        found = shap_totals(model, X, X[:9], model_output="probability")
        expected = model.predict_proba(X)
        assert_allclose(found, expected[:, 1] if is_booster else expected, atol=1e-5)
    if not is_booster:
        with pytest.raises(NotImplementedError):
            shap.TreeExplainer(
                export.to_shap(model), X[:9], model_output="log_loss"
            ).shap_values(X, as_classes(y, n_classes))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_background", [0, 9])
def test_shap_on_values_that_lie_on_a_threshold(dtype, n_background):
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = BaggingTreeRegressor(2, random_state=0)
    model.fit(X.round(1).astype(dtype), X.sum(axis=1))
    X = X.round(2).astype(dtype)
    found = shap_totals(model, X, X[:n_background] if n_background else None)
    assert_allclose(found, model.predict(X), atol=1e-5)


def test_shap_on_a_tree_of_more_nodes_than_it_can_number():
    X = np.random.default_rng(0).normal(size=(17_000, 6))
    model = BaggingTreeRegressor(1, bootstrap=False).fit(X[:, 1:], X[:, 0])
    X = X[:5, 1:]
    assert export.to_text(model).count("(weight") > 2**14
    assert_allclose(shap_totals(model, X, X + 1), model.predict(X), atol=1e-5)


def test_pieces_of_a_tree_have_its_shap_values(monkeypatch):
    X, y = prebinned()
    model = BaggingTreeRegressor(2, random_state=0).fit(X, y)
    whole = export.to_shap(model)
    monkeypatch.setattr("skensemble.export._shap._MAX_LEAVES", 7)
    pieces = export.to_shap(model)
    assert len(pieces["trees"]) > 20
    values = [shap.TreeExplainer(each).shap_values(X[:50]) for each in (whole, pieces)]
    assert_allclose(*values, atol=1e-9)


def test_shap_on_a_path_of_many_features():
    X = np.eye(120)
    model = BaggingTreeRegressor(1, bootstrap=False).fit(X, 1.03 ** np.arange(120))
    with pytest.raises(ValueError, match="background data"):
        export.to_shap(model)
    assert_allclose(shap_totals(model, X, X[:5]), model.predict(X), atol=1e-4)
    model.set_params(max_depth=50).fit(X, 1.03 ** np.arange(120))
    assert_allclose(shap_totals(model, X), model.predict(X), rtol=2e-3)


@pytest.mark.parametrize(
    ("kind", "n_classes", "options"),
    [
        (GradientBoostingSquared, 0, {}),
        (GradientBoostingLogistic, 2, {}),
        (GradientBoostingLogistic, 3, {"multi_strategy": "multi_output_tree"}),
        (GradientBoostingLogistic, 3, {"multi_strategy": "one_output_per_tree"}),
    ],
)
def test_every_export_has_a_linear_start(kind, n_classes, options):
    X, y = numbers(200, 4)
    X[::9, 0] = np.nan
    model = seeded(kind, 3, n_seeds=2, init="linear", **options)
    model.fit(X, as_classes(y, n_classes))
    X[::7, 1] = np.nan
    assert_treelite_agrees(model, X, X)
    assert_serves(model, X)
    scores = model.decision_function(X) if n_classes else model.predict(X)
    assert_allclose(shap_totals(model, X, None), scores, atol=1e-9)
    n_kinds = 3 if "one_output_per_tree" in options.values() else 1
    assert export.to_text(model).count("tree ") == 2 * (4 + 3) * n_kinds

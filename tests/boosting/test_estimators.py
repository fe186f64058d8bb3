import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1
from sklearn.metrics import log_loss, mean_squared_error

from skensemble import GradientBoostingLogistic, GradientBoostingSquared, metrics
from skensemble._tree import layout
from skensemble._tree.bundling import NO_BUNDLES, bundle

from ..tree_models import as_classes, mixed, numbers, output, prebinned


def booster(n_classes, *args, **parameters):
    kind = GradientBoostingLogistic if n_classes else GradientBoostingSquared
    return kind(*args, **{"random_state": 0} | parameters)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "variant",
    ["depth", "leaves", "unlimited", "missing", "weights", "monotonic", "zeros"],
)
def test_deterministic_settings_are_hist_gradient_boosting(n_classes, variant):
    X, y = prebinned()
    y, rng = as_classes(y, n_classes), np.random.default_rng(0)
    settings = {
        "learning_rate": 0.2,
        "max_leaf_nodes": None if variant in ("depth", "unlimited") else 12,
        "max_depth": 4 if variant == "depth" else None,
        "min_samples_leaf": 25,
        "l2_regularization": 0.0 if variant == "depth" else 2.0,
        "max_features": 1.0,
    }
    weight = None
    if variant == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    elif variant == "zeros":  # most columns are summed sparsely
        X = np.column_stack([X, *(prebinned(seed=k)[0] for k in range(1, 9))])
        X[:, 2:] *= rng.random((1500, 52)) < 0.1
    elif variant == "weights":
        weight = rng.uniform(0.6, 1.4, len(y))
        weight /= np.sort(weight)[749]  # our unit of weight
    elif variant == "monotonic" and n_classes < 3:
        settings["monotonic_cst"] = [1, -1, 1, 0, 0, 0]
    task = "Classifier" if n_classes else "Regressor"
    theirs = getattr(ensemble, f"HistGradientBoosting{task}")(max_iter=15, **settings)
    ours = booster(n_classes, 15, n_seeds=1, **settings)
    ours.fit(X, y, weight), theirs.fit(X, y, weight)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-5)


def test_a_tree_with_hundreds_of_leaves():
    X, y = prebinned(6000)
    settings = {"max_leaf_nodes": 400, "min_samples_leaf": 5, "l2_regularization": 0}
    settings |= {"learning_rate": 0.5, "max_features": 1.0}
    theirs = ensemble.HistGradientBoostingRegressor(max_iter=2, **settings).fit(X, y)
    ours = GradientBoostingSquared(2, n_seeds=1, **settings).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_stages_members_and_losses_agree(n_classes):
    X, y = mixed(900)
    y, weight = as_classes(y, n_classes), 1 + np.arange(300) % 3
    model = booster(n_classes, 20, n_seeds=2, subsample=0.7)
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:], sample_weight_val=weight)
    loss = log_loss if n_classes else mean_squared_error
    name = "predict_proba" if n_classes else "predict"
    stages = list(getattr(model, f"staged_{name}_members")(X))
    assert model.n_iter_.tolist() == [20, 20]
    for seed, round_ in [(0, 0), (1, 7), (1, 19)]:
        predicted = stages[round_][seed]
        train, held = (
            loss(y[:600], predicted[:600]),
            loss(y[600:], predicted[600:], sample_weight=weight),
        )
        assert model.train_loss_[seed, round_] == pytest.approx(train, rel=1e-5)
        assert model.validation_loss_[seed, round_] == pytest.approx(held, rel=1e-5)
    assert_allclose(stages[-1], getattr(model, f"{name}_members")(X))
    assert_allclose(list(getattr(model, f"staged_{name}")(X))[-1], output(model, X))
    assert list(model.staged_score(X, y))[-1] == pytest.approx(model.score(X, y))
    mean = (
        np.exp(np.log(stages[-1]).mean(axis=0))
        if n_classes
        else stages[-1].mean(axis=0)
    )
    assert_allclose(
        mean / mean.sum(axis=1, keepdims=True) if n_classes else mean, output(model, X)
    )


def test_seeds_are_replicates():
    X, y = make_friedman1(600, noise=1, random_state=0)
    many, few = (booster(0, n_seeds=n).fit(X, y) for n in (6, 2))
    assert_array_equal(many.predict_members(X)[:2], few.predict_members(X))
    assert len(set(many.validation_loss_[:, 0])) == 6
    assert metrics.seed_interval(many, X, y).margin > 0


def test_early_stopping_follows_the_signal():
    X, y = make_friedman1(2000, random_state=0)
    noise = np.random.default_rng(0).standard_normal(2000)
    assert booster(0).fit(X, noise).score(X, noise) < 0.3
    assert booster(0).fit(X, y).n_iter_.mean() > 150
    assert booster(0).fit(X, y, X_val=X[:99], y_val=-y[:99]).n_iter_.max() < 3


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(3000) // 10
    X = rng.standard_normal((300, 4))[groups] + 0.01 * rng.standard_normal((3000, 4))
    y = rng.integers(2, size=300)[groups]
    leaky, honest = (
        booster(2).fit(X, y),
        booster(2).fit(X, y, groups=groups.astype(str)),
    )
    assert np.nanmin(leaky.validation_loss_) < 0.2
    assert np.nanmin(honest.validation_loss_) > 0.6
    with pytest.raises(ValueError, match="one group"):
        booster(2).fit(X, y, groups=groups * 0)


@pytest.mark.parametrize("how", ["copies", "weights"])
def test_a_row_is_not_validated_on_itself(how):
    X, rng = numbers(1000)[0], np.random.default_rng(1)
    y, weight = rng.standard_normal(1000), rng.integers(1, 50, 1000)
    data = (X, y, weight) if how == "weights" else (X.repeat(3, axis=0), y.repeat(3))
    assert np.nanmin(booster(0).fit(*data).validation_loss_, axis=1).mean() > 0.85


def test_a_table_of_few_distinct_rows_gets_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20_000, 1))
    y = rng.random(20_000) < 0.2 + 0.5 * X[:, 0]
    for subsample in (1.0, 0.5):
        model = booster(2, subsample=subsample).fit(X, y)
        assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.2, 0.7], atol=0.02)


@pytest.mark.parametrize("n_rows", [2, 3, 6, 15, 30])
def test_tiny_tables(n_rows):
    X, y = load_iris(return_X_y=True)
    rows = (np.arange(n_rows) % 3) * 50 + np.arange(n_rows) // 3
    model = booster(3).fit(X[rows], y[rows])
    assert model.score(X[rows], y[rows]) >= (0.9 if n_rows > 5 else 1 / 3)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_constraints_hold_under_default_settings(n_classes):
    X, y = mixed()
    model = booster(n_classes, monotonic_cst={"x": 1, "count": -1})
    model.fit(X, as_classes(y + np.sin(5 * X.x.fillna(0)), n_classes))
    for name, sign in model.monotonic_cst.items():
        grid = np.linspace(-3, 9, 60)
        curves = [
            output(model, X.assign(**{name: v})).reshape(600, -1)[:, -1] for v in grid
        ]
        assert np.all(sign * np.diff(curves, axis=0) >= -1e-12)
    assert model.feature_importances_[0] > 0.2


def test_subsample_and_max_features_draw_what_they_say():
    X, y = numbers(4000, 10)
    stumps = {"n_seeds": 200, "max_depth": 1, "learning_rate": 1.0}
    members = booster(0, 1, max_features=0.3, **stumps).fit(X, y).predict_members(X)
    assert np.mean(members.std(axis=1) > 1) == pytest.approx(0.3, abs=0.1)
    X = (X[:, :1] > 0) * 1.0 + np.zeros((4000, 1))
    members = booster(0, 1, subsample=0.25, **stumps).fit(X, y).predict_members([[1]])
    standard_error = y[X[:, 0] > 0].std() * np.sqrt(3 / 2000)
    assert members.std() == pytest.approx(standard_error, rel=0.2)


def test_class_weight_moves_the_prior():
    X, y = numbers(2000)[0], np.arange(2000) % 10 == 0
    model = booster(2, class_weight="balanced").fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.07)


def test_validation_data_is_checked():
    X, y = numbers()
    with pytest.raises(ValueError, match="together"):
        booster(0).fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="features"):
        booster(0).fit(X, y, X_val=X[:, :2], y_val=y)
    with pytest.raises(ValueError, match="y_val has the class 2"):
        booster(2).fit(X, as_classes(y, 2), X_val=X, y_val=as_classes(y, 3))


def test_rows_with_equal_features_and_other_targets_do_not_stop_it_early():
    rng, errors = np.random.default_rng(0), []
    for _ in range(6):
        X = rng.integers(2, size=(300, 5))
        truth = 1 / (1 + np.exp(1.75 - 2 * X[:, 0] - 1.5 * X[:, 4]))
        model = booster(2).fit(X, rng.random(300) < truth)
        errors.append(
            np.mean((model.predict_proba(X)[:, 1] - truth) ** 2) / truth.var()
        )
    assert np.mean(errors) < 0.15


def test_a_share_of_the_features_is_rounded_up():
    X, y = prebinned()
    share, count = (booster(0, 5, max_features=m).fit(X, y) for m in (0.4, 3))
    assert_array_equal(share.predict(X), count.predict(X))


@pytest.mark.parametrize("n_classes", [3, 8, 19])
def test_a_tree_for_all_classes_takes_newton_steps(n_classes):
    X, y = prebinned()
    y, weight = as_classes(y, n_classes), 1.0 + np.arange(len(y)) % 2
    model = booster(n_classes, 4, n_seeds=1, multi_strategy="multi_output_tree")
    model.fit(X, y, weight)
    truth = np.eye(n_classes)[y]
    before = np.tile(np.log(weight @ truth), (len(y), 1))
    before -= before.mean()
    for after in model.staged_decision_function(X):
        step, p = after - before, softmax(before, axis=1)
        leaves = np.unique(step.round(9), axis=0, return_inverse=True)[1]
        assert 1 < leaves.max() < 15
        members = np.eye(leaves.max() + 1)[leaves].T * weight
        expected = members @ (truth - p) / (members @ (p * (1 - p)) + 1)
        assert_allclose(step, 0.1 * expected[leaves], atol=1e-4)
        before = after
    assert model.train_loss_[0, -1] == pytest.approx(
        log_loss(y, model.predict_proba(X), sample_weight=weight), 1e-5
    )


def test_a_tree_for_all_classes_is_as_accurate_as_one_for_each():
    X, y = prebinned(4000)
    y, model = as_classes(y, 6), booster(6, n_seeds=2)
    shared, apart = (
        log_loss(y[2000:], each.fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for each in (
            model,
            clone(model).set_params(multi_strategy="one_output_per_tree"),
        )
    )
    assert shared < 1.02 * apart


def test_a_wide_table_is_learned_from_a_share_of_its_columns_a_tree():
    X = numbers(1500, 600)[0]
    y = X[:, 3] * (X[:, 590] > 0) + X[:, 300]
    model = booster(0, n_seeds=2).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9
    assert set(np.argsort(model.feature_importances_)[-3:]) == {3, 300, 590}


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_bundled_columns_give_the_same_trees(n_classes, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(9, size=(30_000, 8)), rng.standard_normal(30_000)
    X = np.column_stack([x, codes[:, :4] % 3, *np.eye(9)[codes[:, 4:].T]])
    X[:50, 1] = np.nan
    y = as_classes(x + rng.standard_normal(len(X.T)) @ np.nan_to_num(X.T), n_classes)
    model, made = booster(n_classes, 5, n_seeds=1, n_jobs=n_jobs), []
    monkeypatch.setattr(
        layout, "bundle", lambda *a: made.append(bundle(*a)) or made[-1]
    )
    expected = output(model.fit(X, y), X)
    assert 0 < made[0].by_row.shape[1] < 8
    monkeypatch.setattr(layout, "bundle", lambda *a: NO_BUNDLES)
    assert_array_equal(output(model.fit(X, y), X), expected)

"""The stack with no arguments, and the models that exist for it."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import check_estimator

from skensemble import (
    CrossedClassifier,
    CrossedRegressor,
    CVStacking,
    CVStackingRegressor,
    LinearBlend,
    NearbyClassifier,
    NearbyRegressor,
    ProbabilityBlend,
    RidgeRegressor,
    TableEncoder,
)
from skensemble._stacking.neighbors import nearest, pack_references

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = 2 * X[:, 0] + 0.1 * rng.normal(size=200)
TOWN = rng.choice(["north", "south", "east"], 200)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind",
    [
        CVStacking,
        CVStackingRegressor,
        CrossedClassifier,
        CrossedRegressor,
        TableEncoder,
        NearbyClassifier,
        NearbyRegressor,
        RidgeRegressor,
    ],
)
def test_check_estimator(kind):
    check_estimator(kind())


def messy_frame():
    return pd.DataFrame(
        {
            "x": pd.array(X[:, 0]).astype("Float64"),
            "gaps": np.where(X[:, 1] > 1, np.nan, X[:, 1]),
            "empty": np.nan,
            "town": pd.Categorical(TOWN, ["south", "north", "east"]),
            "id": [f"row {k}" for k in range(200)],
            "day": pd.date_range("2020-01-01", periods=200),
        },
        index=np.arange(200) % 7,
    )


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("kind", [CVStacking, CVStackingRegressor])
def test_raw_frames(kind, passthrough):
    frame, target = messy_frame(), y + 3 * (TOWN == "east")
    target = target > 1 if kind is CVStacking else target
    stack = kind(passthrough=passthrough, random_state=0).fit(frame[::2], target[::2])
    assert stack.score(frame[1::2], target[1::2]) > 0.9
    assert min(stack.oof_scores_.values()) > 0.6
    polars = pl.from_pandas(frame)
    assert_allclose(stack.predict(polars), stack.predict(frame))
    unseen, missing = frame.assign(town="west"), frame.assign(town=None)
    assert_array_equal(stack.predict_members(unseen), stack.predict_members(missing))


@pytest.mark.parametrize(
    ("table", "target", "weight"),
    [
        (X, y + 1e9, None),
        (X, y * 1e-9, None),
        (X + 1.7e9, y, None),
        (X * 1e-12, y, None),
        (X, y, np.full(200, 1e-6)),
        (np.asfortranarray(X), y, None),
        (sparse.csr_array(X), y, None),
    ],
)
def test_units_offsets_and_layouts(table, target, weight):
    expected = CVStackingRegressor(random_state=0).fit(X, y)
    stack = clone(expected).fit(table, target, weight)
    assert stack.score(table, target) > 0.995
    assert stack.oof_scores_ == pytest.approx(expected.oof_scores_, abs=0.03)


def test_wide_sparse_tables():
    table = sparse.random_array((600, 3000), density=0.005, rng=0, format="csr")
    words = np.random.default_rng(0).integers(20, size=600)
    table += sparse.csr_array((np.ones(600), (np.arange(600), words)), table.shape)
    for stack, target in [(CVStacking(), words % 2), (CVStackingRegressor(), words)]:
        stack.set_params(random_state=0, boosting__n_estimators=30)
        stack.fit(table[:400], target[:400])
        assert stack.score(table[400:], target[400:]) > 0.95
        assert_allclose(
            stack.transform(table[:5].toarray()), stack.transform(table[:5])
        )


def test_same_bits_on_any_number_of_threads_and_once_saved():
    labels = np.where(y > 0, "up", "down")
    labels[0] = "odd"
    one, two = (CVStacking(n_jobs=n, random_state=0).fit(X, labels) for n in (1, 2))
    saved = pickle.dumps(two)
    assert_array_equal(one.predict_proba(X), pickle.loads(saved).predict_proba(X))
    assert one.predict_proba_members(X).shape == (5, 200, 3)
    texts = [text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("skensemble.")]


def test_default_members_are_parameters():
    stack = CVStackingRegressor().set_params(forest__n_estimators=3, nearby="drop")
    stack = clone(stack).fit(X, y)
    assert len(stack.named_estimators_.forest.seeds_) == 3
    assert list(stack.oof_scores_) == ["boosting", "forest", "linear", "crossed"]
    assert CVStackingRegressor().get_params()["forest__n_estimators"] > 3


@given(st.integers(1, 90), st.integers(1, 9), st.integers(1, 20), st.integers(1, 30))
def test_nearest_against_all_distances(n_references, n_queries, n_features, k):
    points = np.random.default_rng(k).normal(
        size=(n_references + n_queries, n_features)
    )
    references, queries = np.split(points, [n_references])
    found, distances = nearest(
        pack_references(references), queries, min(k, n_references)
    )
    expected = cdist(queries, references, "sqeuclidean")
    assert_allclose(distances**2, np.sort(expected)[:, :k], atol=1e-4)
    assert_allclose(distances**2, np.take_along_axis(expected, found, 1), atol=1e-4)


def test_the_learned_distance_ignores_noise():
    table = np.random.default_rng(0).normal(size=(2000, 12))
    target = np.sin(table[:, 0] + table[:, 1])
    plain, learned = (
        model.fit(table[::2], target[::2]).score(table[1::2], target[1::2])
        for model in (KNeighborsRegressor(10), NearbyRegressor())
    )
    assert 1 - learned < 0.5 * (1 - plain)
    table, labels = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    assert (
        log_loss(labels, NearbyClassifier().fit(table, labels).predict_proba(table))
        < 0.05
    )


def test_encoder_standardizes_and_marks():
    frame = messy_frame()[["x", "gaps", "empty", "town"]]
    encoded = TableEncoder().fit_transform(frame)
    assert_allclose(
        encoded[:, 0], (X[:, 0] - X[:, 0].mean()) / X[:, 0].std(), atol=1e-6
    )
    assert_array_equal(encoded[:, 1], X[:, 1] > 1)
    assert_array_equal(np.count_nonzero(encoded[:, 3:], axis=1), 1)
    assert encoded.shape == (200, 6)


def test_blends_recover_known_weights():
    random = np.random.default_rng(0)
    members = random.normal(size=(20_000, 3))
    target = members @ [0.7, 0.4, 0] + 5 + 0.3 * random.normal(size=20_000)
    blend, plain = LinearBlend().fit(members, target), LinearRegression(positive=True)
    assert_allclose(blend.coef_, plain.fit(members, target).coef_, atol=0.01)
    labels = random.random(20_000) < special.expit(members @ [1.5, 0.5, 0])
    blend = ProbabilityBlend([False, True]).fit(special.expit(members), labels)
    assert_allclose(blend.coef_, [1.5, 0.5, 0], atol=0.1)


@pytest.mark.parametrize("kind", [LinearBlend, ProbabilityBlend])
def test_a_blend_keeps_to_its_prior_on_few_rows(kind):
    members, target = special.expit(X[:6, :2] / 9), y[:6] > 0
    assert_allclose(kind(prior=[4, 1]).fit(members, target).coef_, [0.8, 0.2], atol=0.1)
    for prior in ([1], [1, -1], [0, 0], [1, np.nan]):
        with pytest.raises(ValueError, match="prior"):
            kind(prior=prior).fit(members, target)


def test_the_default_booster_saves_seeds_in_folds_only():
    stack = CVStackingRegressor(random_state=0).set_params(nearby="drop").fit(X, y)
    booster = stack.named_estimators_.boosting
    assert len(booster.seeds_) == 8
    assert_array_equal(booster.predict(X), clone(booster).fit(X, y).predict(X))
    assert len(stack.final_estimator_.prior) == 4


def test_a_skewed_target_on_few_rows_leaves_the_stack_near_its_booster():
    ratios = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        table = random.lognormal(size=(4500, 4))
        mean = np.sqrt(table[:, 0]) * table[:, 1] ** 0.3
        target = mean * random.lognormal(-0.125, 0.5, 4500)
        stack = CVStackingRegressor(random_state=0).fit(table[:500], target[:500])
        own = stack.named_estimators_.boosting
        errors = [np.mean((m.predict(table) - target)[500:] ** 2) for m in (stack, own)]
        ratios.append(errors[0] / errors[1])
    assert max(ratios) < 1.02


@pytest.mark.parametrize("scale", [10, 1000])
def test_a_wild_member_does_not_spoil_the_blend(scale):
    members = np.c_[2 * X[:, 0], scale * X[:, 1]]
    blend = LinearBlend().fit(members[:100], y[:100])
    assert np.mean((blend.predict(members) - y)[100:] ** 2) < 0.015

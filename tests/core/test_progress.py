"""What `verbose` shows, and what it leaves alone."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.model_selection import GridSearchCV

import skensemble as sk

from ..callbacks import Recorder
from ..estimators import name_of, small_models, table_for
from ..tree_models import output

CLASSES = [getattr(sk, name) for name in sk.__all__ if name[0].isupper()]
PARTS = [
    sk.LinearBlend(),
    sk.NearbyClassifier(),
    sk.NearbyRegressor(),
    sk.ProbabilityBlend(),
    sk.RidgeRegressor(),
    sk.TableEncoder(),
]


def bars(capsys):
    """Return the name on each bar that was shown, all of which must be full."""
    lines = capsys.readouterr().out.splitlines()
    assert all("100%" in line for line in lines)
    return [line.split()[0] for line in lines]


@pytest.mark.parametrize("kind", CLASSES)
def test_verbose_is_keyword_only_and_off(kind):
    parameter = inspect.signature(kind).parameters["verbose"]
    assert (parameter.kind, parameter.default) == (parameter.KEYWORD_ONLY, 0)


@pytest.mark.parametrize("model", small_models() + PARTS, ids=name_of)
def test_verbose_shows_one_bar_and_changes_nothing(model, capsys):
    X, y = table_for(model, 90)
    if isinstance(model, sk.ProbabilityBlend):
        X = np.random.default_rng(0).dirichlet(np.ones(3), len(y))
    result = sk.TableEncoder.transform if isinstance(model, sk.TableEncoder) else output
    expected = result(clone(model).fit(X, y), X)
    assert bars(capsys) == []
    loud = clone(clone(model).set_params(verbose=1)).fit(X, y)
    assert bars(capsys) == [name_of(model)]
    saved = pickle.dumps(loud)
    assert b"callback" not in saved
    assert_array_equal(result(pickle.loads(saved), X), expected)


def test_verbose_members_add_no_bars(capsys):
    forest = sk.BaggingTreeRegressor(3, verbose=1)
    sk.SeedEnsemble(forest, n_seeds=3, n_jobs=2, verbose=1).fit(*table_for(forest))
    assert bars(capsys) == ["SeedEnsemble"]


def test_the_users_callbacks_still_hear_and_stop_the_fit(capsys):
    recorder = Recorder(lambda fitted, X, y: fitted.n_iter_, stop=True)
    model = sk.AdaBoostStump(99, verbose=True).set_callbacks(recorder)
    model.fit(*table_for(model)).set_params(verbose=-1).fit(*table_for(model))
    assert recorder.values == [10] * 4
    assert bars(capsys) == ["AdaBoostStump"]


def test_the_users_own_bar_is_the_only_one(capsys):
    model = clone(sk.AdaBoostStump(9, verbose=1).set_callbacks(ProgressBar()))
    model.fit(*table_for(model))
    assert bars(capsys) == ["AdaBoostStump"]


def test_each_fit_of_a_search_has_its_bar(capsys):
    model = sk.AdaBoostStump(verbose=1)
    search = GridSearchCV(model, {"n_estimators": [3]}, cv=2, error_score="raise")
    search.fit(*table_for(model))
    assert bars(capsys) == ["AdaBoostStump"] * 3


def test_a_failed_fit_frees_the_screen(capsys):
    model = sk.RidgeRegressor(verbose=1)
    X, y = table_for(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    capsys.readouterr()
    model.fit(X, y)
    assert bars(capsys) == ["RidgeRegressor"]

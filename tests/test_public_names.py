"""No error, warning or repr names a class of ours that users cannot import."""

import ast
import inspect
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.utils import estimator_html_repr

import skensemble as sk

from .core.test_progress import CLASSES, PARTS
from .estimators import name_of, small_models, table_for
from .test_layout import TREES

BASES = {kind.__name__ for public in CLASSES for kind in public.__mro__}
OURS = [n.name for t in TREES.values() for n in t.body if isinstance(n, ast.ClassDef)]
HIDDEN = [n for n in OURS if n[0] == "_" or (n in BASES and n not in sk.__all__)]
PRIVATE = re.compile(rf"\b({'|'.join(HIDDEN)})\b")


def said_by(function, *args, **kwargs):
    """Return the error, the warnings and the repr of the result of a call."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*args, **kwargs)
            texts = [] if isinstance(result, np.ndarray) else [repr(result)]
        except Exception as error:
            texts = [str(error), *getattr(error, "__notes__", ())]
    return texts + [str(warning.message) for warning in caught]


def html_body(model):
    """Return the diagram without scikit-learn's own styles and scripts."""
    return re.sub(r"(?s)<(style|script)\b.*?</\1>", "", estimator_html_repr(model))


def assert_public(texts):
    assert texts
    assert {text for text in texts if PRIVATE.search(text)} == set()


def methods(model):
    names = [name for name in dir(model) if not name.startswith(("_", "set_"))]
    found = [getattr(model, name, None) for name in names]
    return [m for m in found if inspect.ismethod(m) and "skensemble" in m.__module__]


@pytest.mark.parametrize("kind", CLASSES)
def test_a_wrong_argument_names_the_class_that_was_called(kind):
    name = kind.__name__
    with pytest.raises(TypeError, match=rf"^{name}\.__init__\(\) got an unexpected"):
        kind(num_leaves=31)
    with pytest.raises(TypeError, match=rf"^{name}\.fit\(\) missing"):
        object.__new__(kind).fit()
    assert pickle.loads(pickle.dumps(kind.fit)) is kind.fit


@pytest.mark.parametrize("model", small_models() + PARTS, ids=name_of)
def test_misuse_of_an_estimator(model):
    model = clone(model)
    X, y = table_for(model, 60)
    X = (
        np.random.default_rng(0).dirichlet([1, 1, 1], 60)
        if "Blend" in repr(model)
        else X
    )
    named = pd.DataFrame(X).add_prefix("x")
    tables = [X[:0], X[:, :1], X[0], X * np.nan, named, named.astype(str), None]
    texts = []
    for name in model.get_params(deep=False):
        texts += said_by(clone(model).set_params(**{name: {1j}}).fit, X, y)
    for fitted in (clone(model), model.fit(X, y)):
        texts += [repr(fitted), re.sub("<[^>]*>", " ", html_body(fitted))]
        texts += said_by(fitted.set_params, wrong=1)
        for name in dir(fitted):
            texts += said_by(getattr, fitted, name) if name[0] != "_" else []
        for method in methods(fitted):
            texts += said_by(method) + said_by(method, X, y, wrong=1)
            for table in [] if "fit" in method.__name__ else tables:
                texts += said_by(method, table)
    for bad in [(X[:0], y[:0]), (X, None), (X, y[1:]), (X, X[:, :2]), (X, y, -X[:, 0])]:
        texts += said_by(clone(model).fit, *bad)
    with config_context(enable_metadata_routing=True):
        texts += said_by(clone(model).fit, X, y, wrong=y)
    assert_public(texts)


@pytest.mark.parametrize("kind", [sk.BaggingTree, sk.BaggingTreeRegressor])
def test_a_scorer_that_does_not_suit_the_rows_out_of_bag(kind):
    scorer = make_scorer(hinge_loss, response_method="decision_function")
    model = kind(9, oob_score=scorer)
    with pytest.raises(AttributeError, match=f"^{kind.__name__} has none"):
        model.fit(*table_for(model))


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "top_k_accuracy", "r2"])
@pytest.mark.parametrize("predicted", [[0, 1, 1], [0.2, 0.9, 0.6], [-4.5, 7, 2]])
def test_a_scorer_that_does_not_suit_stored_predictions(scoring, predicted):
    for y in ([0, 1, 0], [0.5, 1.5, 2.5]):
        rate = sk.metrics.prediction_score_interval
        assert_public(said_by(rate, y * 9, predicted * 9, scoring=scoring))

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import ShuffleSplit, StratifiedGroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import ExtraTreeClassifier

from skensemble.metrics import compare_runs, evaluate, rank_models

MODELS = {"bayes": GaussianNB(), "tree": ExtraTreeClassifier()}
DATASETS = {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)}
X, y = DATASETS["iris"]


def test_matches_cross_val_score(capsys):
    frame = evaluate(MODELS, DATASETS, scoring="f1_macro", cv=3, n_seeds=2)
    assert "24/24" in capsys.readouterr().err
    for (dataset, seed), own in frame.query("model == 'tree'").groupby(
        ["dataset", "seed"]
    ):
        tree = ExtraTreeClassifier(random_state=seed)
        expected = cross_val_score(tree, *DATASETS[dataset], scoring="f1_macro", cv=3)
        assert own["score"].tolist() == expected.tolist()
    assert rank_models(frame).covers == "over 2 data sets"


def test_all_models_get_the_same_random_splits():
    models, cv = MODELS | {"twin": GaussianNB()}, ShuffleSplit(6, test_size=0.4)
    frame = evaluate(models, {"iris": (X, y)}, cv=cv, verbose=False)
    bayes, tree, twin = frame["score"].to_numpy().reshape(3, 6)
    assert bayes.tolist() == twin.tolist()
    expected = compare_runs(bayes, tree, cv=cv).pvalue
    assert rank_models(frame).pvalues["bayes", "tree"] == pytest.approx(expected)


def test_groups_frames_and_text_labels():
    groups, labels = np.arange(150) // 5, np.array(list("abc"))[y]
    datasets = {
        "pandas": (pd.DataFrame(X), pd.Series(labels), groups),
        "polars": (pl.DataFrame(X), pl.Series(labels), groups.astype(str).tolist()),
    }
    frame = evaluate({"bayes": GaussianNB()}, datasets, verbose=False)
    expected = cross_val_score(
        GaussianNB(), X, y, groups=groups, cv=StratifiedGroupKFold()
    )
    assert frame["score"][:5].tolist() == expected.tolist()
    assert not frame["failed"].any()


def test_a_failed_fit_is_a_marked_row():
    models = MODELS | {"broken": ExtraTreeClassifier(max_depth=-1)}
    with pytest.warns(FitFailedWarning, match="10 of 30 fits failed"):
        frame = evaluate(models, DATASETS, verbose=False)
    assert frame["failed"].equals(frame["model"] == "broken")
    assert frame["failed"].equals(frame["score"].isna())
    assert frame["error"].dropna().str.contains("max_depth").all()
    assert rank_models(frame).mean_ranks["broken"] == 3


def test_on_a_dask_cluster():
    from distributed import Client, get_task_stream

    here = evaluate(MODELS, DATASETS, verbose=False)
    with (
        Client(processes=False, n_workers=2, dashboard_address=None),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        there = evaluate(MODELS, DATASETS, n_jobs=-1, verbose=False)
    assert stream.data
    assert there["score"].equals(here["score"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": [GaussianNB()]}, "models must be a dict"),
        ({"models": {"a": GaussianNB}}, "estimator instance"),
        ({"models": MODELS | {"ridge": Ridge()}}, "Pass scoring"),
        ({"datasets": {"iris": X}}, r"must be \(X, y\)"),
        ({"datasets": {"iris": (X, y[1:])}}, "'iris'.*inconsistent"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": f1_score}, "scoring='f1'"),
        ({"n_seeds": 0}, "n_seeds"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"models": MODELS, "datasets": DATASETS} | options)

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skensemble.metrics import compare_runs, rank_models

NAMES = list("abcd")


def draw(n_datasets, n_seeds=1, step=0.02, seed=0):
    """Return scores by model, data set and seed. Earlier models are better."""
    random = np.random.default_rng(seed)
    means = random.uniform(0.6, 0.9, n_datasets) - step * np.arange(4)[:, None]
    means += random.normal(0, 0.01, means.shape)
    return means[..., None] + random.normal(0, 0.003, (4, n_datasets, n_seeds))


def long(scores):
    rows = [(NAMES[m], f"d{d}", s, v) for (m, d, s), v in np.ndenumerate(scores)]
    return pd.DataFrame(rows, columns=["model", "dataset", "seed", "score"])


@given(st.integers(2, 30), st.integers(1, 3), st.floats(0, 0.03))
def test_across_data_sets_matches_scipy(n_datasets, n_seeds, step):
    scores = draw(n_datasets, n_seeds, step)
    ranking, means = (
        rank_models(long(scores)),
        dict(zip(NAMES, scores.mean(axis=2), strict=True)),
    )
    ranks = stats.rankdata(-scores.mean(axis=2), axis=0).mean(axis=1)
    assert ranking.mean_ranks == pytest.approx(dict(zip(NAMES, ranks, strict=True)))
    pvalues = {
        (a, b): stats.wilcoxon(means[a], means[b]).pvalue
        for a, b in itertools.combinations(NAMES, 2)
    }
    holm = 0
    for k, (a, b) in enumerate(sorted(pvalues, key=pvalues.get)):
        holm = min(max(holm, (6 - k) * pvalues[a, b]), 1)
        assert ranking.pvalues[b, a] == pytest.approx(pvalues[a, b])
        assert ranking.adjusted_pvalues[a, b] == pytest.approx(holm)
        assert ranking.win_probabilities[a, b] == np.mean(means[a] > means[b])


def test_ties_and_many_data_sets():
    for n in (9, 300):
        a, b = np.random.default_rng(0).integers(90, 96, (2, n, 1))
        found = rank_models({"a": a / 100, "b": b / 100}).pvalues["a", "b"]
        assert found == pytest.approx(stats.wilcoxon(a[:, 0], b[:, 0]).pvalue)


def test_neither_scale_nor_pool_nor_seeds_decide():
    errors = (1 - draw(12)) * 10.0 ** np.arange(12)[:, None]
    ranking = rank_models(long(errors), greater_is_better=False)
    assert ranking.tied == ("a",)
    rescaled = errors * 10.0 ** np.random.default_rng(0).integers(-9, 9, (12, 1))
    for frame in long(-rescaled), long(-errors[:2]), long(-errors.repeat(20, axis=2)):
        assert rank_models(frame).pvalues["a", "b"] == ranking.pvalues["a", "b"]


@pytest.mark.parametrize("n_datasets", [2, 7, 8])
def test_too_few_data_sets_are_said(n_datasets):
    ranking = rank_models(long(draw(n_datasets, 10, step=0.1)))
    is_few = n_datasets < 8
    assert ("too few for any verdict" in str(ranking)) == is_few
    assert len(ranking.tied) == (4 if is_few else 1)


def test_one_data_set_is_judged_by_seeds_or_folds():
    scores = draw(1, 6, step=0.005)
    a, b = scores[:2, 0]
    by_seed = rank_models(dict(zip(NAMES, scores[:, 0], strict=True)))
    assert by_seed.pvalues == rank_models(long(scores)).pvalues
    expected = stats.ttest_ind(a, b, equal_var=False).pvalue
    assert by_seed.pvalues["a", "b"] == pytest.approx(expected)
    assert (
        by_seed.win_probabilities["a", "b"] == stats.mannwhitneyu(a, b).statistic / 36
    )
    by_fold = rank_models(long(scores).rename(columns={"seed": "fold"}))
    assert by_fold.pvalues["a", "b"] == pytest.approx(compare_runs(a, b, cv=6).pvalue)
    assert "too few" in str(rank_models({"a": [0.9], "b": [0.1]}))


def test_scores_as_people_hold_them():
    scores = draw(9, 2)
    frame = long(scores)
    expected = rank_models(frame).to_markdown()
    for held in [
        pd.concat([frame, frame[:7]]).sample(frac=1, random_state=0),
        frame.astype({"model": "category", "score": "Float64"}),
        pl.from_pandas(frame),
        frame.to_dict("records"),
        frame.to_dict("list"),
        dict(zip(NAMES, scores, strict=True)),
        {m: dict(enumerate(s.tolist())) for m, s in zip(NAMES, scores, strict=True)},
    ]:
        assert rank_models(held).to_markdown() == expected


def test_a_failure_ranks_last():
    scores = draw(10, 2, step=0.1)
    scores[0, 0, 0] = scores[:, 1, 1] = np.nan
    ranking = rank_models(long(scores))
    assert ranking.mean_ranks["a"] == pytest.approx((8 + 4) / 9)
    assert ranking.notes == (
        "Every model failed on d1, which is left out.",
        "a failed on d0, and ranks last there.",
    )
    assert ranking.by_dataset["d0"].status("a") == "failed"
    assert "nan" not in str(ranking) + ranking.to_latex(by_dataset=True)


def test_tables_keep_names_as_text():
    name = "[a]_b & 5% <i>|*\n$x$\\"
    ranking = rank_models({name: [-0.91, -0.92, -0.93], "b": [-1.91, -1.92, -1.93]})
    assert ranking.to_frame()["status"].tolist() == ["best", "worse"]
    assert (
        r"\textbf{{[}a{]}\_b \& 5\% \textless{}i\textgreater{}\textbar{}{*} \$x\$"
        r"\textbackslash{}} & \textbf{$-$0.920 $\pm$ 0.025} &"
    ) in ranking.to_latex()
    best, worse = ranking.to_markdown(float_format=".2f").splitlines()[2:4]
    assert best.startswith(
        r"| **\[a\]\_b &amp; 5% &lt;i&gt;\|\* \$x\$\\** | **-0.92 ± 0.02**"
    )
    assert "**" not in worse


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[1:], "'a' has no score on the data set 'd0'"),
        (lambda frame: pd.concat([frame, frame.assign(score=0)]), "duplicate"),
        (lambda frame: frame.drop(columns="model"), "needs the columns"),
        (lambda frame: frame[frame["model"] == "a"], "two models"),
        (lambda frame: frame.assign(score="high"), "must be a number"),
        (lambda frame: frame.assign(score=None), "Every model"),
        (lambda frame: frame.assign(dataset=None), "missing value"),
        (lambda frame: frame.to_numpy(), "long frame"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        rank_models(change(long(draw(3))))


def test_a_model_that_always_failed_is_never_tied():
    scores = draw(3)
    scores[1] = np.nan
    ranking = rank_models(long(scores))
    assert ranking.tied == ("a", "c", "d")
    assert ranking.status("b") == "failed"

"""Which models cannot be told from the best, on one data set or across several."""

import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from .._inputs.parameters import FLAG
from ._interval import CONFIDENCE, Interval, no_interval
from ._model_ranking import ModelRanking
from ._runs import mean_gap, mean_over, welch
from ._score_table import Runs, exact_mean, read_scores

Test = Callable[[np.ndarray, np.ndarray], tuple[float, float]]
"""Gives the p-value of two models' scores, and a number that is positive if a leads."""


def rank_models(
    scores: Any, *, greater_is_better: bool = True, confidence: float = 0.95
) -> ModelRanking:
    """Find the models that cannot be told from the best, from their scores.

    Across data sets, the data set is the unit: seeds and folds are averaged, the
    best model has the lowest mean rank, and each pair gets Wilcoxon's signed-rank
    test. On one data set, a pair gets Welch's t test over seeds, or Nadeau and
    Bengio's over folds. Holm's correction allows for the number of pairs.

    Parameters
    ----------
    scores : DataFrame or dict
        A long frame with the columns "model", "score", and any of "dataset", "seed"
        and "fold", such as :func:`evaluate` returns. Or a dict from each model's name
        to its scores: a list with one a seed, an array by data set and seed, or a
        dict by data set. A score that is missing or infinite marks a failed run, and
        ranks its model last on that data set.
    greater_is_better : bool, default=True
        False for a loss.
    confidence : float, default=0.95
        The level of the margins, and of all the tests together.

    Returns
    -------
    ModelRanking
        The best model, those tied with it, and the evidence.

    Examples
    --------
    >>> from skensemble.metrics import rank_models
    >>> scores = {
    ...     "forest": [0.912, 0.908, 0.915, 0.910],
    ...     "booster": [0.915, 0.909, 0.918, 0.913],
    ...     "linear": [0.871, 0.874, 0.869, 0.872],
    ... }
    >>> rank_models(scores).tied
    ('booster', 'forest')
    """
    FLAG.check("greater_is_better", greater_is_better)
    CONFIDENCE.check("confidence", confidence)
    sign, table = 1 if greater_is_better else -1, read_scores(scores)
    # A data set on which every model failed says nothing about any of them.
    kept = {k: r for k, r in table.items() if not all(map(_failed, r.scores.values()))}
    if not kept:
        raise ValueError("Every model has a failed run, so none can be ranked.")
    each = {k: ModelRanking(**_on_one(r, sign, confidence)) for k, r in kept.items()}
    found = next(iter(each.values()))
    if len(kept) > 1:
        found = ModelRanking(**_across(list(kept.values()), sign, confidence))
    return replace(
        found,
        notes=_notes_on_failures(table, kept, len(kept) > 1) + found.notes,
        by_dataset={k: ranking for k, ranking in each.items() if k is not None},
    )


def _failed(scores: np.ndarray) -> bool:
    return bool(np.isnan(scores).any())


def _notes_on_failures(
    table: dict[Hashable, Runs], kept: dict[Hashable, Runs], across: bool
) -> tuple[str, ...]:
    notes = [
        f"Every model failed on {k}, which is left out." for k in table if k not in kept
    ]
    for model in next(iter(kept.values())).scores:
        if where := [str(k) for k, r in kept.items() if _failed(r.scores[model])]:
            outcome = f"on {', '.join(where)}, and ranks last there"
            notes.append(f"{model} failed {outcome if across else 'in a run'}.")
    return tuple(notes)


def _on_one(runs: Runs, sign: int, confidence: float) -> dict[str, Any]:
    """Rank by the seeds or folds of one data set."""
    scores, ratio = runs
    unit = "seeds" if ratio is None else "splits"

    def test(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
        if min(len(a), len(b)) < 2 or _failed(a) or _failed(b):
            return 1.0, 0.0
        found = welch(a, b) if ratio is None else mean_gap(a, b, ratio)
        return found.pvalue(), sign * found.mean

    def share_won(a: np.ndarray, b: np.ndarray) -> float:
        a, b = _merits(a, sign), _merits(b, sign)
        return _share_won(a if ratio else a[:, None], b)

    means = _merits(np.array([exact_mean(own) for own in scores.values()]), sign)
    ranks = dict(zip(scores, stats.rankdata(-means).tolist(), strict=True))
    counts = sorted({len(own) for own in scores.values()})
    covers = f"over {counts[0]:,}{f' to {counts[-1]:,}' * (len(counts) > 1)} {unit}"
    covers = covers.removesuffix("s") if counts == [1] else covers
    found = _rank(scores, ranks, test, share_won, confidence)
    found["tied"] = tuple(m for m in found["tied"] if not _failed(scores[m]))
    few = "One data set with a single run of a model is too few for any verdict on it."
    return found | {
        "intervals": {
            m: _interval(s, ratio, confidence, covers) for m, s in scores.items()
        },
        "covers": covers,
        "notes": (few,) * (counts[0] < 2),
    }


def _across(datasets: list[Runs], sign: int, confidence: float) -> dict[str, Any]:
    """Rank by the models' mean scores on several data sets."""
    scores = {
        model: np.array([exact_mean(runs.scores[model]) for runs in datasets])
        for model in datasets[0].scores
    }
    merits = np.array([_merits(own, sign) for own in scores.values()])
    ranks = stats.rankdata(-merits, axis=0).mean(axis=1)
    found = _rank(
        scores,
        dict(zip(scores, ranks.tolist(), strict=True)),
        lambda a, b: _signed_rank(_merits(a, sign), _merits(b, sign)),
        lambda a, b: _share_won(_merits(a, sign), _merits(b, sign)),
        confidence,
    )
    found["tied"] = tuple(m for m in found["tied"] if not np.isnan(scores[m]).all())
    n, covers = len(datasets), f"over {len(datasets):,} data sets"
    # To win on all of n data sets has the p-value 2 / 2**n.
    n_needed = math.ceil(math.log2(2 * math.comb(len(scores), 2) / (1 - confidence)))
    few = (
        f"{n} data sets are too few for any verdict: {len(scores)} models need at "
        f"least {n_needed}."
    )
    return found | {
        "intervals": {
            m: _interval(s, None, confidence, covers) for m, s in scores.items()
        },
        "covers": covers,
        "notes": (few,) * (n < n_needed),
    }


def _merits(scores: np.ndarray, sign: int) -> np.ndarray:
    """Return scores of which greater is better, rid of rounding errors."""
    rounded = np.array([float(f"{score:.13g}") for score in scores])
    return np.where(np.isnan(scores), -np.inf, sign * rounded)


def _share_won(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.mean(a > b) + np.mean(a == b) / 2)


def _interval(
    scores: np.ndarray, test_ratio: float | None, confidence: float, covers: str
) -> Interval:
    if _failed(scores):
        return no_interval(confidence, "a run failed")
    if len(scores) == 1:
        mean, inf = float(scores[0]), math.inf
        return Interval(mean, -inf, inf, inf, inf, 0, confidence, "from one run")
    return mean_over(scores, test_ratio or 0).interval(confidence, covers, 0)


def _signed_rank(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Test two models' merits by data set. No third model has a say."""
    differs = a != b
    if not differs.any():
        return 1.0, 0.0
    sizes = np.maximum(np.abs(a), np.abs(b))
    known = np.isfinite(sizes) & differs
    gaps = np.zeros(len(a))
    gaps[known] = a[known] - b[known]
    if known.any() and not _share_a_scale(a[known], b[known], sizes[known]):
        gaps[known] /= sizes[known]
    largest = np.abs(gaps).max() or 1
    gaps[:] = np.round(gaps / largest, 10)  # 0.3 - 0.2 ties with 0.2 - 0.1
    gaps[differs & ~known] = np.where(a > b, 2, -2)[differs & ~known]  # a failure
    ranks = stats.rankdata(np.abs(gaps[differs]))
    won = ranks[gaps[differs] > 0].sum()
    return _sign_flip_pvalue(ranks, won), won - ranks.sum() / 2


def _share_a_scale(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> bool:
    """Tell whether differences can be compared as they are, as those of accuracies."""
    are_shares = min(a.min(), b.min()) >= 0 and sizes.max() <= 1
    return bool(are_shares or sizes.max() <= 10 * sizes.min())


def _sign_flip_pvalue(ranks: np.ndarray, won: float) -> float:
    """Return the two-sided p-value of a rank sum.

    It is exact with ties too, where SciPy's is approximate or takes seconds a pair.
    """
    least = min(won, ranks.sum() - won)
    if len(ranks) > 200:
        return 2 * stats.norm.cdf(least, ranks.sum() / 2, math.sqrt(ranks @ ranks) / 2)
    chances = np.zeros(round(2 * ranks.sum()) + 1)  # of each sum, in half ranks
    chances[0] = 1
    for step in np.rint(2 * ranks).astype(int):
        chances = (chances + np.roll(chances, step)) / 2
    return min(2 * chances[: round(2 * least) + 1].sum(), 1.0)


def _rank(
    scores: dict[Hashable, np.ndarray],
    ranks: dict[Hashable, float],
    test: Test,
    share_won: Callable[[np.ndarray, np.ndarray], float],
    confidence: float,
) -> dict[str, Any]:
    """Test all pairs, and return the fields of a ranking that follow."""
    models = sorted(scores, key=lambda model: (ranks[model], str(model)))
    pairs = list(itertools.combinations(models, 2))
    pvalues, leads = np.array([test(scores[a], scores[b]) for a, b in pairs]).T
    adjusted = _holm(pvalues)
    # The signed ranks may favour the model whose mean rank is the worse.
    beaten = {
        b
        for (a, b), pvalue, lead in zip(pairs, adjusted, leads, strict=True)
        if a == models[0] and pvalue <= 1 - confidence and lead > 0
    }

    def both_ways(values: np.ndarray) -> dict[tuple[Hashable, Hashable], float]:
        keys = pairs + [(b, a) for a, b in pairs]
        return dict(zip(keys, values.tolist() * 2, strict=True))

    return {
        "best": models[0],
        "tied": tuple(model for model in models if model not in beaten),
        "mean_ranks": {model: ranks[model] for model in models},
        "pvalues": both_ways(pvalues),
        "adjusted_pvalues": both_ways(adjusted),
        "win_probabilities": {
            (a, b): share_won(scores[a], scores[b])
            for a, b in itertools.permutations(models, 2)
        },
        "confidence": confidence,
    }


def _holm(pvalues: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(
        pvalues[order] * np.arange(len(order), 0, -1)
    )
    return np.minimum(adjusted, 1)

"""Is this score real? Intervals, comparisons, rankings and diagnostics."""

from ._bias_variance import BiasVariance, bias_variance
from ._comparison import Comparison
from ._displays import DiversityDisplay, StagedScoreDisplay
from ._diversity import Diversity, diversity
from ._evaluate import evaluate
from ._interval import Interval, confidence_interval
from ._model_ranking import ModelRanking
from ._new_rows import compare, score_interval
from ._planning import SeedCount, majority_vote_accuracy, seeds_needed
from ._predictions import compare_predictions, prediction_score_interval
from ._rank_models import rank_models
from ._ranking import Ranking, rank_candidates, simplest_tied
from ._ranking_displays import CriticalDifferenceDisplay, RankingDisplay
from ._runs import compare_runs
from ._seeds import seed_interval, seed_scores

__all__ = [
    "BiasVariance",
    "Comparison",
    "CriticalDifferenceDisplay",
    "Diversity",
    "DiversityDisplay",
    "Interval",
    "ModelRanking",
    "Ranking",
    "RankingDisplay",
    "SeedCount",
    "StagedScoreDisplay",
    "bias_variance",
    "compare",
    "compare_predictions",
    "compare_runs",
    "confidence_interval",
    "diversity",
    "evaluate",
    "majority_vote_accuracy",
    "prediction_score_interval",
    "rank_candidates",
    "rank_models",
    "score_interval",
    "seed_interval",
    "seed_scores",
    "seeds_needed",
    "simplest_tied",
]

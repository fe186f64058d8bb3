"""Is this score real? Intervals, comparisons and diagnostics for fitted models."""

from ._bias_variance import BiasVariance, bias_variance
from ._comparison import Comparison
from ._displays import DiversityDisplay, RankingDisplay, StagedScoreDisplay
from ._diversity import Diversity, diversity
from ._interval import Interval, confidence_interval
from ._new_rows import compare, score_interval
from ._planning import SeedCount, majority_vote_accuracy, seeds_needed
from ._predictions import compare_predictions, prediction_score_interval
from ._ranking import Ranking, rank_candidates, simplest_tied
from ._seeds import seed_interval, seed_scores

__all__ = [
    "BiasVariance",
    "Comparison",
    "Diversity",
    "DiversityDisplay",
    "Interval",
    "Ranking",
    "RankingDisplay",
    "SeedCount",
    "StagedScoreDisplay",
    "bias_variance",
    "compare",
    "compare_predictions",
    "confidence_interval",
    "diversity",
    "majority_vote_accuracy",
    "prediction_score_interval",
    "rank_candidates",
    "score_interval",
    "seed_interval",
    "seed_scores",
    "seeds_needed",
    "simplest_tied",
]

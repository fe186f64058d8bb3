"""Is this score real? Intervals, comparisons and diagnostics for fitted models."""

from ._interval import Interval, confidence_interval
from ._seeds import seed_interval, seed_scores

__all__ = ["Interval", "confidence_interval", "seed_interval", "seed_scores"]

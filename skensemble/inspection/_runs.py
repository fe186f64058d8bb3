"""Cutting a forest into runs of trees, so that no kernel call takes long."""

from collections.abc import Iterator

import numpy as np


def runs_within(costs: np.ndarray, budget: int) -> Iterator[slice]:
    """Yield the longest runs whose costs fit the budget. A costlier item runs alone."""
    totals, start = costs.cumsum(), 0
    while start < len(costs):
        spent = totals[start] - costs[start]
        stop = max(int(totals.searchsorted(spent + budget, "right")), start + 1)
        yield slice(start, stop)
        start = stop

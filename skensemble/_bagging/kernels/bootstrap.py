"""Bootstrap samples, as counts."""

import numpy as np

from ..._simd.hashing import random_bits, to_unit
from ..._simd.jit import kernel
from .state import Bag


@kernel
def draw_counts(
    seed: np.uint64,
    n_draws: int,
    cumulative: np.ndarray,
    guide: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count how often each row is drawn, in proportion to its weight.

    `cumulative` is empty for equal weights. Otherwise `guide[k]` is a row at or
    before the one that lies k / n of the way through the total weight.
    """
    n = len(counts)
    counts[:] = 0
    for draw in range(n_draws):
        position = to_unit(random_bits(~seed, draw))
        row = int(position * n)
        if len(cumulative):
            row, position = guide[np.uint64(row)], position * cumulative[-1]
            for _ in range(2):  # steps without a branch are mostly enough
                row += (cumulative[np.uint64(row)] <= position) & (row < n - 1)
            while row < n - 1 and cumulative[np.uint64(row)] <= position:
                row += 1
        counts[np.uint64(row)] += 1


@kernel
def fill_bag(
    counts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    target: np.ndarray,
    bag: Bag,
) -> int:
    """List the distinct rows that were drawn, and return how many there are.

    Row i of the binned table stands for `counts[starts[i]:stops[i]]`.
    """
    n = np.uint64(0)
    for row in range(len(starts)):
        weight = counts[np.uint64(starts[row])]
        for copy in range(np.uint64(starts[row] + 1), np.uint64(stops[row])):
            weight += counts[copy]
        bag.rows[0, n], bag.weight[0, n] = row, weight
        bag.target[0, n] = target[row]
        n += np.uint64(np.float32(weight) > 0)
    return int(n)

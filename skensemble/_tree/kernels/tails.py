"""The cuts of a table that is mostly zeros.

A column has two tails: its values below zero, from the lowest up, and those above
zero, from the highest down. Every cut parts the tip of a tail from all other rows. So
running sums along the tails rate every cut, and no zero is ever read.

A column with missing values has both tails a second time, with those at their tips.

Each entry has a key, `column << 10 | WITH_MISSING | UPPER | step`. Its step counts
the bins from the tip: 0 is for missing values, and 1 for the outermost bin.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._simd.jit import helper, kernel, portable
from .nodes import numeric_rule

STEP, UPPER, WITH_MISSING = 255, 256, 512
COLUMN_SHIFT = 10
NO_KEY = -1


class Tails(NamedTuple):
    """Each tail's entries by rising key, and then what is known of each column."""

    keys: np.ndarray
    rows: np.ndarray
    n_bins: np.ndarray
    zero_bins: np.ndarray
    has_missing: np.ndarray


@portable
def tail_of(key: Any) -> Any:
    """Return a number that the keys of one tail share."""
    return key >> 8


@portable
def column_of_key(key: Any) -> Any:
    """Return a key's column."""
    return key >> COLUMN_SHIFT


@helper
def rule_for_tip(tails: Tails, key: int, next_key: int, is_larger: bool) -> int:
    """Encode the cut between a node's entry `key` and its next one.

    The threshold falls midway. After a tail's last entry it falls next to zero, so
    that it asks whether a value is present. A column's first missing value goes to
    the larger side.
    """
    column, step, is_upper = column_of_key(key), key & STEP, key & UPPER > 0
    n_bins, zero = tails.n_bins[column], np.int64(tails.zero_bins[column])
    if step and tail_of(next_key) == tail_of(key):
        step = (step + (next_key & STEP) - 1) >> 1
    elif step:
        step = (n_bins - zero if is_upper else zero) - 1
    on_tip = key & WITH_MISSING > 0 if tails.has_missing[column] else is_larger
    threshold = step
    if is_upper:
        threshold = n_bins - 1 - step if step else 255
    return numeric_rule(column, threshold, np.int64(on_tip == is_upper))


@kernel
def group_by(
    groups: np.ndarray, values: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Sort values by their groups, stably. `starts` is zeros, two more than groups."""
    for group in groups:
        starts[np.uint64(group + 2)] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    for k, group in enumerate(groups):
        out[np.uint64(starts[np.uint64(group + 1)])] = values[k]
        starts[np.uint64(group + 1)] += 1

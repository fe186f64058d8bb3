"""The rows that one seed holds out to decide when to stop."""

import numpy as np

from .._inputs.rows import COMMON, DistinctRows
from .._tree.training import target_spreads

ONE_IN = 8


def find_too_heavy(
    rows: DistinctRows, sizes: np.ndarray, pieces: np.ndarray
) -> np.ndarray:
    """Return the few rows that would decide the validation loss by themselves."""
    if sizes.max() <= COMMON:
        return np.empty(0, np.intp)
    limits = [rows.capped(sizes, ratio).max() for ratio in (1 / COMMON, 1)]
    return np.flatnonzero(
        sizes > np.maximum(np.where(pieces > 1, *limits[::-1]), COMMON)
    )


def order_by_target(target: np.ndarray) -> np.ndarray:
    """Sort the rows by their target; for several, by how unusual those are."""
    if target.ndim == 2:
        spreads = target_spreads(target, np.ones(len(target)))
        target = np.square((target - target.mean(axis=0)) / spreads).sum(axis=1)
    return np.argsort(target, kind="stable").astype(np.int32)


def hold_out_rows(
    rng: np.random.Generator,
    pieces: np.ndarray,
    by_target: np.ndarray,
    classes: np.ndarray | None,
) -> np.ndarray:
    """Return the share of each distinct row that is held out.

    It is one of each eight neighbours in `by_target`, the order of the target, so
    that rare classes and rare values are validated too.
    """
    whole = len(pieces) - len(pieces) % ONE_IN
    runs = rng.permuted(by_target[:whole].reshape(-1, ONE_IN), axis=1)
    order = np.append(runs, rng.permutation(by_target[whole:]))
    share = 1 / min(ONE_IN, pieces.sum())
    marks = np.floor(np.cumsum(pieces[order]) * share + rng.random())
    held = np.empty(len(pieces))
    held[order] = np.diff(marks, prepend=0) / pieces[order]
    return _keep_every_class(held, classes)


def hold_out_groups(
    rng: np.random.Generator, groups: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    """Return 1 for each row of the groups that are held out, else 0."""
    n_groups = groups.max() + 1
    is_held = np.zeros(n_groups, bool)
    n_wanted = max(round(n_groups / ONE_IN), 1)
    if classes is None:
        is_held[rng.permutation(n_groups)[:n_wanted]] = n_groups > 1
        return is_held[groups].astype(np.float64)
    n_classes = int(classes.max()) + 1
    group_of, class_of = np.divmod(np.unique(groups * n_classes + classes), n_classes)
    starts = np.searchsorted(group_of, np.arange(n_groups + 1))
    n_left = np.bincount(class_of)
    for group in rng.permutation(n_groups):
        own = class_of[starts[group] : starts[group + 1]]
        if n_left[own].min() > 1:  # training keeps a group of every class
            n_left[own] -= 1
            is_held[group] = True
            if not (n_wanted := n_wanted - 1):
                break
    return is_held[groups].astype(np.float64)


def _keep_every_class(held: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    codes = np.zeros(len(held), np.intp) if classes is None else classes
    held[np.bincount(codes, 1 - held)[codes] == 0] = 0
    return held

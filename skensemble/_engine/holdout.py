"""The rows that one seed holds out to decide when to stop."""

import numpy as np

HELD_OUT = 1 / 8


def hold_out_rows(
    rng: np.random.Generator, pieces: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    """Return the share of each distinct row that is held out, by class.

    A row is held out whole, or it would be validated on itself. Only a row with
    many copies has several `pieces`: it is a common case, not one observation.
    """
    order = rng.permutation(len(pieces))
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    share = max(HELD_OUT, 1 / pieces.sum())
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
    n_wanted = max(round(n_groups * HELD_OUT), 1)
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

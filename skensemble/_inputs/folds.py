"""The folds that a `cv` parameter describes."""

import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from .routing import keywords_for


class Fold(NamedTuple):
    """Positions of rows."""

    train: np.ndarray
    test: np.ndarray


def split_rows(
    cv: Any, X: Any, y: np.ndarray, metadata: dict[str, Any], *, classify: bool
) -> Iterator[Fold]:
    """Yield the folds. A number as `cv` keeps the metadata's "groups" together."""
    keywords = keywords_for(cv, "split", "groups", metadata)
    groups = keywords.pop("groups", None)
    if isinstance(cv, numbers.Integral) and groups is not None:
        cv = (StratifiedGroupKFold if classify else GroupKFold)(cv)
    rows = np.arange(len(y))
    splits = check_cv(cv, y, classifier=classify).split(X, y, groups, **keywords)
    for number, split in enumerate(splits):
        try:
            yield Fold(*(rows[np.asarray(p)] if len(p) else rows[:0] for p in split))
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Fold {number} of cv must be two arrays of row positions: {error}"
            ) from None

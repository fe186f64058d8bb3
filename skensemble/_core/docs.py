"""Docstring passages that estimators share."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")


def _method(section: str, shape: str, text: str) -> str:
    heading = f"{section}\n{'-' * len(section)}"
    result = f"ndarray of shape {shape}" if shape else "ndarray"
    return f"Parameters\n----------\n$X\n\n{heading}\n{result}\n    {text}"


_PASSAGES = {
    "X": """X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
    The rows. Categories, text, dates and missing values need no encoding.""",
    "training": """$X
y : array-like of shape (n_samples,)
    The target.
$sample_weight""",
    "sample_weight": """sample_weight : array-like of shape (n_samples,), default=None
    Weights, of any scale. A row of weight 0 is left out.""",
    "training_on_several": """$X
y : array-like of shape (n_samples,) or (n_samples, n_targets)
    The target, or several that share each tree. For a classifier, those are
    labels: a dense or sparse matrix of 0 and 1.
$sample_weight""",
    "fit": "Parameters\n----------\n$training\n\n$returns_self",
    "returns_self": "Returns\n-------\nself\n    The fitted model.",
    "class_weight": """class_weight : dict, "balanced" or None, default=None
    A factor on the weight of each class's rows. ``"balanced"`` gives every
    class the same total.""",
    "max_bins": """max_bins : int, default=255
    The most bins for a numeric feature, from 2 to 255.""",
    "tree_parameters": "$max_bins\n$table_parameters",
    "table_parameters": """\
categorical_features : "from_dtype", list or None, default="from_dtype"
    The features to split by sets of levels: those of an unordered
    categorical dtype, or the names, positions or mask given. Text is always
    categorical, unless it holds ISO dates or times.
n_jobs : int or None, default=None
    The number of threads. None is every core that this process may use. The
    result does not depend on it.""",
    "random_state": """random_state : int, RandomState or None, default=None
    The source of the members' seeds.""",
    "verbose": """verbose : int, default=0
    Above 0, `fit` shows a progress bar.""",
    "classes": """classes_ : ndarray of shape (n_classes,)
    The labels, sorted.""",
    "tree_attributes": """categories_ : list of length n_features
    The levels of each categorical feature, and None for a numeric one. Ordered
    levels are in their order; if they are rising numbers, the feature is numeric.
n_targets_ : int
    The number of columns of y. If there are several, they are the last axis of
    each prediction.
n_features_in_ : int
    The number of features seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X was a data frame whose names are all strings.""",
    "returns_values": _method("Returns", "(n_samples,)", "The predictions."),
    "returns_labels": _method("Returns", "(n_samples,)", "Labels from `classes_`."),
    "returns_scores": _method(
        "Returns",
        "(n_samples,) or (n_samples, n_classes)",
        "For two classes, the second class's score alone.",
    ),
    "returns_probabilities": _method(
        "Returns", "(n_samples, n_classes)", "Columns follow `classes_`."
    ),
    "returns_members": _method(
        "Returns", "(n_members, n_samples)", "Rows follow `seeds_`."
    ),
    "returns_member_probabilities": _method(
        "Returns", "(n_members, n_samples, n_classes)", "Members follow `seeds_`."
    ),
    "returns_table": _method("Returns", "(n_samples, n_columns)", "The new table."),
    "yields": _method("Yields", "", "The result after each round in turn."),
}


def shared_docs(**own: str) -> Callable[[Documented], Documented]:
    """Make a decorator that replaces each `$name` line of a docstring."""
    passages = _PASSAGES | {
        name: textwrap.dedent(f"    {text}") for name, text in own.items()
    }

    def fill(item: Documented) -> Documented:
        text = inspect.cleandoc(item.__doc__ or "")  # None under python -OO
        while "$" in text:  # a passage may name others
            text = re.sub(r"\$(\w+)", lambda match: passages[match[1]], text)
        item.__doc__ = text
        return item

    return fill


numeric_docs = shared_docs(
    X="""X : array-like or sparse matrix of shape (n_samples, n_features)
        Finite numbers, such as :class:`TableEncoder` gives."""
)

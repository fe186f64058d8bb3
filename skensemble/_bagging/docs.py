"""The docstring passages that both forests share."""

from .._core.docs import shared_docs

documented = shared_docs(
    n_estimators="""n_estimators : int, default=100
        The number of trees.""",
    parameters="""max_depth : int or None, default=None
        The deepest that a tree may grow. None is no limit.
    min_samples_split : int or float, default=2
        The fewest training rows in a node that is split, or their share of all.
    min_samples_leaf : int or float, default=1
        The fewest training rows in a leaf, or their share of all.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's weight in a leaf, up to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The number or share of the features that each split chooses from.
        ``"sqrt"`` makes a random forest.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree. The splits that gain most are made first.
    min_impurity_decrease : float, default=0.0
        The least that a split must lower the impurity of the whole tree, which is
        the weighted mean over its leaves.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 for a feature with which the prediction may only rise, -1 for one with
        which it may only fall, else 0. A dict goes by feature name. For a regression
        or two classes, on one target.
    max_samples : int, float or None, default=None
        The number of rows drawn for each tree, or a factor on the usual number.
        With `bootstrap`, it may be above 1.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement, in proportion to their weight.
    oob_score : bool, str or callable, default=False
        Whether to score each row with the trees that did not see it. True uses the
        metric of `score`. Also takes a scorer, its name, or ``metric(y_true,
        y_pred)``, which gets probabilities if it calls its second argument
        ``y_score``, ``y_proba`` or ``y_prob``.
    warm_start : bool, default=False
        Whether `fit` adds to the trees of the last fit, keeping its bins.""",
    attributes="""seeds_ : ndarray of shape (n_estimators,)
        Each tree's seed.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decrease in impurity.
    oob_score_ : float
        The out-of-bag score. Set with `oob_score`.
    oob_scores_ : ndarray of shape (n_estimators,)
        The out-of-bag score of the first 1, 2, ... trees. Set with `oob_score`.""",
)

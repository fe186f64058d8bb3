"""The parts of the docstrings that all boosters share."""

from .._core.docs import shared_docs

documented = shared_docs(
    n_estimators="""n_estimators : int or None, default=None
        The number of rounds, trained on all rows; with early stopping, the most. With
        None, each seed stops when its validation loss no longer falls.""",
    parameters="""n_seeds : int or "auto", default="auto"
        The number of boosters that are averaged. ``"auto"`` is 4, or 8 on fewer than
        2,500 rows if `n_estimators` is None.
    init : {"auto", "linear", "constant"}, default="auto"
        What the rounds start from. ``"linear"`` is a penalized linear model, held as
        one tree for each feature. ``"auto"`` is that on small and middling tables,
        unless the rounds or the trees' size are set, a feature is monotonic, or the
        line fails on `X_val`. With `groups`, its penalty is chosen on whole groups.
    learning_rate : float or "auto", default="auto"
        The factor on each tree. ``"auto"`` is 0.1 if `n_estimators` is set. Otherwise
        it starts at a value that follows the table's size, and slowly grows. A warm
        start keeps the last fit's.
    learning_rate_growth : float or "auto", default="auto"
        The share of its first value that the rate gains each round, up to 0.3.
        ``"auto"`` is 0.003 if the rate follows the table's size, and otherwise 0.
    max_depth : int or None, default=None
        The deepest that a tree may grow. None is no limit.
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves in a tree; the best splits are made first. None is no limit.
        ``"auto"`` follows the table's size, or is no limit if `max_depth` is set.
    min_samples_leaf : int, default=2
        The fewest training rows in a leaf.
    l2_regularization : float, default=1.0
        The penalty on leaf values, added to the sum of a leaf's hessians.
    subsample : float, default=1.0
        The share of the rows that each tree is grown on.
    max_features : int, float, {"sqrt", "log2", "auto"} or None, default="auto"
        The number or share of the features that each split chooses from. ``"auto"``
        is 30%, or the square root of their number if that is more, and at times the
        features that have gained most.
    split_noise : float or "auto", default="auto"
        The scale of a random bonus on each split's gain, in units of what a split of
        pure noise gains. Above 0, a node also tries only some thresholds. ``"auto"``
        follows the table's size, but is 0 if `subsample` and `max_features` are 1.0.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 for a feature with which the prediction may only rise, -1 for one with
        which it may only fall, else 0. A dict goes by feature name.
    interaction_cst : list of lists, {"pairwise", "no_interactions"} or None, \
default=None
        Sets of features, by name or position. Those on a path from a tree's root to a
        leaf are all in one set. The features that no set names form one more.
        ``"pairwise"`` allows any two on a path, and ``"no_interactions"`` one.
    early_stopping : bool or "auto", default="auto"
        Whether to stop by validation: on `X_val`, or else each seed on its own eighth
        of the rows, which its leaves then learn from too. ``"auto"`` does if
        `n_estimators` is None. Without either, there are 100 rounds.
    scoring : str, callable or None, default="loss"
        What decides when to stop: the loss, a scorer or its name, or for None the
        metric of `score`.
    n_iter_no_change : int or "auto", default="auto"
        The rounds without progress after which a seed stops. ``"auto"`` is 2 over the
        learning rate (3 on fewer than 2,500 rows), plus a tenth of the rounds so far.
    warm_start : bool, default=False
        Whether `fit` adds rounds to those of the last fit.""",
    max_bins="""max_bins : int or "auto", default="auto"
        The most bins for a numeric feature, from 2 to 255. ``"auto"`` is 255, but down
        to 63 on a wide table of few rows if `max_features` is ``"auto"`` too.""",
    attributes="""seeds_ : ndarray of shape (n_seeds,)
        Each booster's seed.
    n_iter_ : ndarray of shape (n_seeds,)
        The rounds that each booster kept.
    train_loss_ : ndarray of shape (n_seeds, n_rounds)
        Each booster's mean training loss after each round; NaN past its last. For
        several targets it is the mean over them, each in units of its variance.
    validation_loss_ : ndarray of shape (n_seeds, n_rounds)
        The same on the held-out rows, before the leaves learned from those; NaN if
        there were none.
    validation_score_ : ndarray of shape (n_seeds, n_rounds)
        The same for `scoring`, unless that is the loss.
    learning_rate_ : float
        The first round's learning rate.
    refit_params_ : dict
        The parameters that repeat this fit on all rows, without early stopping: its
        seeds' mean number of rounds, at the same learning rates.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the splits' gain.""",
)

"""Shapley values the slow way, from trees in the user's terms."""

import itertools
import math

import numpy as np
from sklearn.base import is_classifier

from skensemble._tree.kernels.binning import Bins
from skensemble._tree.kernels.nodes import Forest
from skensemble._tree.unpacking import unpack


def trees_of(model):
    n_levels = [len(levels or ()) for levels in model.categories_]
    forest, bins = Forest(*model._forest), Bins(*model._bins)
    return list(unpack(forest, bins, n_levels, model._n_outputs))


def as_array(model, X):
    table = model._read(X)
    if isinstance(table, list):
        return np.column_stack(table)
    return table.toarray() if hasattr(table, "toarray") else table


def goes_right(tree, node, x):
    if node in tree.right_levels:
        right = tree.right_levels[node][np.nan_to_num(x).astype(int)]
    else:
        right = x > tree.threshold[node]
    return np.where(np.isnan(x), tree.missing_right[node], right)


def expectation(tree, X, known, node=0):
    """Return (subset, row, output). `known` is (subset, feature)."""
    left, right, feature = tree.left[node], tree.right[node], tree.feature[node]
    if left < 0:
        return np.broadcast_to(
            tree.values[node], (len(known), len(X), len(tree.values.T))
        )
    share = tree.weight[right] / (tree.weight[left] + tree.weight[right])
    own = goes_right(tree, node, X[:, feature])
    chance = np.where(known[:, [feature]], own, share)[..., None]
    below = [expectation(tree, X, known, child) for child in (left, right)]
    return (1 - chance) * below[0] + chance * below[1]


def brute_force(model, X, players=None):
    """Return the values and the base, by Shapley's sum over all subsets of players."""
    X = as_array(model, X)
    players = np.arange(X.shape[1]) if players is None else np.array(players)
    n = players.max() + 1
    subsets = np.array(list(itertools.product([False, True], repeat=n)))
    worth = sum(expectation(tree, X, subsets[:, players]) for tree in trees_of(model))
    worth = worth / len(getattr(model, "seeds_", [0]))
    values = np.zeros((len(X), n, worth.shape[2]))
    for j in range(n):
        gains = worth[subsets[:, j]] - worth[~subsets[:, j]]
        weights = [1 / n / math.comb(n - 1, k) for k in subsets[~subsets[:, j]].sum(1)]
        values[:, j] = np.tensordot(weights, gains, 1)
    is_single = worth.shape[2] == 1
    return (values[..., 0], worth[0, :, 0]) if is_single else (values, worth[0])


def by_leaves(tree, x):
    """Return one row's values in a tree of any depth, from each leaf's polynomial.

    All its coefficients are positive, so no rounding error can grow.
    """
    values, paths = np.zeros(len(x)), [(0, {})]
    while paths:
        node, path = paths.pop()
        if (left := tree.left[node]) >= 0:
            children, j = (left, tree.right[node]), tree.feature[node]
            cover, taken = path.get(j, (1.0, 1.0))
            for side, child in enumerate(children):
                share = tree.weight[child] / tree.weight[list(children)].sum()
                follows = goes_right(tree, node, x[j]) == side
                paths.append((child, path | {j: (cover * share, taken * follows)}))
            continue
        covers, taken = np.array(list(path.values())).T
        n = len(path)
        others = np.zeros((n, n))  # by the feature left out, and the subset's size
        others[:, 0] = 1
        for k in range(n):
            grown = others * covers[k]
            grown[:, 1:] += others[:, :-1] * taken[k]
            others = np.where(np.arange(n)[:, None] == k, others, grown)
        weights = [1 / n / math.comb(n - 1, size) for size in range(n)]
        values[list(path)] += (
            tree.values[node, 0] * (taken - covers) * (others @ weights)
        )
    return values


def raw_output(model, X):
    """Return what a tree model's values must add up to."""
    if not is_classifier(model):
        is_log = getattr(model, "loss", "") in ("poisson", "gamma", "tweedie")
        return np.log(model.predict(X)) if is_log else model.predict(X)
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    proba = model.predict_proba(X)
    if isinstance(proba, list):
        return np.column_stack([both[:, 1] for both in proba])
    return proba[:, 1] if proba.shape[1] == 2 else proba


def total(attributions):
    return attributions.values.sum(axis=1) + attributions.base_values

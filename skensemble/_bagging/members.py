"""What a fitted forest shows of its trees."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import csr_matrix
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from .._inputs.mixed import read_table
from .._tree.base import TreeEnsemble
from .._tree.forest import one_tree
from .._tree.kernels.binning import Bins
from .._tree.kernels.nodes import NODES, Forest
from .._tree.training import feature_shares
from .._tree.unpacking import unpack
from .docs import documented
from .draws import Urn
from .structure import ancestry, describe, paths_to

NO_GAINS: tuple[np.ndarray, ...] = np.empty(0, np.int64), np.empty(0)


def _is_a_tree(model: Any) -> bool:
    if not model._is_member:
        raise AttributeError("Only a tree has that. Take one from estimators_.")
    return True


class TreeSequence(TreeEnsemble):
    """A forest as a sequence of trees: forests of one that share its arrays."""

    seeds_: np.ndarray
    _is_member = False
    _tree_gains: tuple[np.ndarray, ...]
    """The shares of gain by (tree, bin column) but for 0: flat indices, and values."""
    _urns: list[Any]
    """For each tree, the `Urn` that it drew from, as a tuple; None in format 1."""

    def _kept(self, name: str, make: Callable[[], Any]) -> Any:
        """Make a view of the trees once, as users index such attributes in loops."""
        forest, views = vars(self).get("_views", (None, {}))
        if forest is not self._forest:
            self._views: tuple[Any, dict[str, Any]] = (self._forest, views := {})
        if name not in views:
            views[name] = make()
        return views[name]

    def _member(self, k: int) -> Self:
        tree, bins = copy.copy(self), Bins(*self._bins)
        for name in [*vars(tree)]:
            if name.startswith("oob_") or name in ("_views", "_tally"):
                delattr(tree, name)
        tree._gains = gains = np.zeros(len(bins.feature))
        (indices, shares), first = self._tree_gains, k * len(gains)
        own = slice(*indices.searchsorted([first, first + len(gains)]))
        gains[indices[own] - first] = shares[own]
        tree.feature_importances_ = feature_shares(gains, bins, self.n_features_in_)
        if self._urns[k] is None:  # format 1 kept the forest's alone
            del tree.feature_importances_
        tree.__dict__.update(
            n_estimators=1,
            max_samples=None,
            bootstrap=False,
            oob_score=False,
            warm_start=False,
            random_state=int(self.seeds_[k]),
            seeds_=self.seeds_[k : k + 1],
            _forest=tuple(one_tree(Forest(*self._forest), k)),
            _tree_gains=(indices[own] - first, shares[own]),
            _urns=self._urns[k : k + 1],
            _is_member=True,
        )
        return tree

    @property
    def estimators_(self) -> tuple[Self, ...]:
        """The trees. Each predicts alone, and their mean is the forest."""
        self._check_fitted()
        numbers = range(len(self.seeds_))
        return self._kept("trees", lambda: tuple(map(self._member, numbers)))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the rows that it drew, once for each draw and rising."""
        self._check_fitted()
        if any(urn is None for urn in self._urns):
            raise AttributeError(
                "This forest has trees that were saved in format 1, which did not keep "
                "their rows. Fit it anew to get estimators_samples_."
            )
        urns = {id(urn): urn for urn in self._urns}
        urns = {key: Urn.restored(urn) for key, urn in urns.items()}
        draws = zip(self._urns, self.seeds_, strict=True)
        return [urns[id(urn)].sample(seed) for urn, seed in draws]

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y, as `n_targets_`."""
        self._check_fitted()
        return self.n_targets_

    def __len__(self) -> int:
        if self._is_member or not hasattr(self, "seeds_"):
            raise TypeError("Only a fitted forest has a length: its number of trees.")
        return len(self.seeds_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Self]:
        return iter(self.estimators_[: len(self)])

    def __bool__(self) -> bool:
        return True  # or `if model:` would ask for the length

    def __dir__(self) -> list[str]:
        # A notebook displays each attribute that is listed, and these are made anew.
        costly = ("estimators_", "estimators_samples_")
        names = (name for name in object.__dir__(self) if name not in costly)
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_views"}

    def _upgrade_format_1(self) -> None:
        super()._upgrade_format_1()
        if hasattr(self, "seeds_"):
            self._tree_gains, self._urns = NO_GAINS, [None] * len(self.seeds_)

    def _read(self, X: Any) -> Any:
        if not self._is_member or nw.dependencies.is_into_dataframe(X):
            return super()._read(X)
        nameless = copy.copy(self)  # scikit-learn's trees are used to arrays
        nameless.__dict__.pop("feature_names_in_", None)
        return read_table(nameless, X, self._bins[0])

    @documented
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Node numbers, counted from each tree's root. An item of `estimators_`
            gives the shape (n_samples,).
        """
        leaves = self._predictor(X).leaves()
        return leaves[:, 0] if self._is_member else leaves

    @documented
    def decision_path(self, X: Any) -> Any:
        """Return the nodes that each row passes in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            1 where a row passes a node. An item of `estimators_` gives this alone.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Each tree's first column, from which `apply` counts its nodes.
        """
        leaves, forest = self._predictor(X).leaves(), Forest(*self._forest)
        paths = paths_to(forest, leaves)
        if get_config()["sparse_interface"] == "spmatrix":
            paths = csr_matrix(paths)
        return paths if self._is_member else (paths, forest.starts[:, NODES].copy())

    def _describe(self) -> Bunch:
        forest, n_levels = (
            Forest(*self._forest),
            [len(c or ()) for c in self.categories_],
        )
        (tree,) = unpack(forest, Bins(*self._bins), n_levels, self._n_outputs)
        found = Bunch(**describe(tree, ancestry(forest)[1]), apply=self.apply)
        value = found.value[:, :, None]
        if self._n_outputs > self.n_targets_:
            value = value.swapaxes(1, 2)
        elif is_classifier(self):
            value = np.concatenate([1 - value, value], axis=2)
        found.value = value
        return found

    @property
    def tree_(self) -> Bunch:
        """For an item of `estimators_`, its nodes as arrays."""
        _is_a_tree(self)
        return self._kept("nodes", self._describe)

    @available_if(_is_a_tree)
    def get_depth(self) -> int:
        """Return the depth of an item of `estimators_`.

        Returns
        -------
        int
            The most splits on the way to a leaf.
        """
        return int(ancestry(Forest(*self._forest))[1].max())

    @available_if(_is_a_tree)
    def get_n_leaves(self) -> int:
        """Return the size of an item of `estimators_`.

        Returns
        -------
        int
            Its number of leaves.
        """
        return len(Forest(*self._forest).nodes) // 2 + 1

"""Every way to send rows through random trees, beside a plain walk in NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skensemble._simd.arrays import read_only
from skensemble._tree.forest import join
from skensemble._tree.kernels.binning import Bins
from skensemble._tree.kernels.nodes import ALL_OUTPUTS, Forest, numeric_rule
from skensemble._tree.prediction import Predictor, sum_for_few_rows

N_COLUMNS = 5
BINS = Bins(  # a whole number from 1 to 255 is its own bin
    read_only(np.arange(N_COLUMNS)),
    read_only(np.zeros(N_COLUMNS, bool)),
    read_only(np.arange(N_COLUMNS + 1) * 254),
    read_only(np.tile(np.arange(1.5, 255), N_COLUMNS)),
)


def random_tree(rng, n_leaves, n_outputs, binned):
    """Return a tree, each row's leaf, and each node's outputs."""
    nodes, sets = np.full((2 * n_leaves - 1, 2), -1, np.int32), []
    leaves, open_leaves = np.zeros(len(binned), int), [0]
    for left in range(1, len(nodes), 2):
        node = open_leaves.pop(rng.integers(len(open_leaves)))
        column, missing_right = rng.integers(N_COLUMNS), rng.integers(2)
        if rng.random() < 0.2:
            sides, rule = rng.random(256) < 0.5, ~len(sets)
            sets += [column, *np.packbits(sides, bitorder="little").view(np.uint32)]
        else:
            threshold = rng.choice([1, 127, 128, 255, rng.integers(1, 256)])
            sides = np.append(missing_right, np.arange(1, 256) > threshold)
            rule = numeric_rule(column, threshold, missing_right)
        nodes[node] = rule, left
        leaves = np.where(leaves == node, left + sides[binned[:, column]], leaves)
        open_leaves += [left, left + 1]
    values, outputs = [], np.zeros((len(nodes), n_outputs))
    for leaf in open_leaves:
        is_whole = n_outputs > 1 and rng.random() < 0.8
        own = np.arange(n_outputs) if is_whole else rng.integers(n_outputs, size=1)
        nodes[leaf] = ALL_OUTPUTS if is_whole else own[0], ~len(values)
        outputs[leaf, own] = rng.standard_normal(len(own))
        values += outputs[leaf, own].tolist()
    starts = np.array([[0, 0, 0], [len(nodes), len(sets), len(values)]])
    weights = np.ones(len(nodes), np.float32)
    arrays = nodes, weights, np.array(sets, np.uint32), np.array(values), starts
    return Forest(*arrays), leaves, outputs


@given(
    st.sampled_from([1, 5, 16, 63, 250, 257, 511, 700, 4200]),
    st.sampled_from([1, 3, 8, 19]),
    st.sampled_from([3, 64, 65, 256, 300]),
    st.integers(1, 18),
)
def test_sums_and_leaves_are_those_of_a_plain_walk(n_rows, n_outputs, most, n_trees):
    rng = np.random.default_rng(n_rows + n_trees)
    binned = rng.integers(256, size=(n_rows, N_COLUMNS))
    X = np.where(binned, binned, np.nan)
    sizes = [most, *rng.integers(1, min(most, 40), n_trees - 1)]
    trees = [random_tree(rng, size, n_outputs, binned) for size in sizes]
    forest = join([tree for tree, _, _ in trees])
    by_tree = [outputs[leaves].T for _, leaves, outputs in trees]

    predictor = Predictor(X, BINS, forest, n_outputs, n_outputs == 1, 1)
    assert_array_equal(predictor.sums([0, n_trees])[0], sum(by_tree))
    assert_array_equal(predictor.sums(range(n_trees + 1)), by_tree)
    assert_array_equal(predictor.leaves().T, [leaves for _, leaves, _ in trees])
    few = sum_for_few_rows(X[:9], tuple(BINS), tuple(forest), n_outputs)
    assert_array_equal(few, sum(by_tree)[:, :9])

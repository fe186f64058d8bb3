"""
How much variance does bagging remove?
======================================

Averaging *n* independent models would divide their variance by *n*. Bagged trees
share one training set, so their variance levels off early, and their bias stays.
The out-of-bag score shows where, without a test set.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

from skensemble import BaggingTreeRegressor, metrics

X, y = make_friedman1(6000, noise=1, random_state=0)
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]

counts = np.array([1, 3, 10, 30, 100])
parts = [metrics.bias_variance(BaggingTreeRegressor(n), X, y) for n in counts.tolist()]
print("1 tree:   ", parts[0])
print("100 trees:", parts[-1])

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
labels = counts.astype(str)
bias, variance = np.array([(part.bias, part.variance) for part in parts]).T
left.bar(labels, bias, color="0.7", label="bias² and noise")
left.bar(labels, variance, bottom=bias, label="variance")
left.plot(labels, bias + variance[0] / counts, "k_", ms=30, label="if independent")
left.set(title="What averaging removes", xlabel="trees", ylabel="squared error")
left.legend()

# Each row is out of the bag for about 37% of the trees. So the out-of-bag score is
# that of a smaller ensemble, and catches up with the test score as trees are added.
model = BaggingTreeRegressor(200, oob_score=True, random_state=0).fit(X, y)
n_trees = np.arange(1, 201)
running_mean = model.predict_members(X_test).cumsum(axis=0) / n_trees[:, None]
test_score = 1 - np.mean((running_mean - y_test) ** 2, axis=1) / y_test.var()
right.plot(n_trees, test_score, label="5,000 test rows")
right.plot(n_trees, model.oob_scores_, label="out of bag")
right.set(title="A score for free", xlabel="trees", ylabel="R²", xscale="log")
right.legend()
plt.show()

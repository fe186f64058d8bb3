"""
Condorcet's jury, and correlated errors
=======================================

Voters who are each right 60% of the time make a nearly perfect majority, if they
err independently. Models trained on the same rows do not, and a little correlation
eats most of the gain.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification

from skensemble import BaggingTree, metrics

sizes = np.arange(1, 102, 2)
_, (theory, practice) = plt.subplots(
    1, 2, figsize=(10, 4), sharey=True, layout="constrained"
)
for correlation in [0, 0.05, 0.2, 0.5, 1]:
    jury = [
        metrics.majority_vote_accuracy(n, 0.6, correlation=correlation) for n in sizes
    ]
    theory.plot(sizes, jury, label=f"ρ = {correlation}")
theory.set(title="Voters who are right 60% of the time", xlabel="voters")
theory.set_ylabel("accuracy of the majority")
theory.legend()

# Bagged trees vote too. If their errors were independent, they would follow the
# dashed line.
X, y = make_classification(6000, n_informative=10, class_sep=0.7, random_state=0)
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]
forest = BaggingTree(101, max_features="sqrt", random_state=0).fit(X, y)
print(metrics.diversity(forest, X_test, y_test))

is_right = forest.predict_members(X_test) == y_test
majority = [np.mean(is_right[:n].mean(axis=0) > 0.5) for n in sizes]
independent = [metrics.majority_vote_accuracy(n, is_right.mean()) for n in sizes]
practice.plot(sizes, independent, "k--", label="if they erred independently")
practice.plot(sizes, majority, "k", label="measured")
practice.set(title=f"Trees that are right {is_right.mean():.0%} of the time")
practice.set_xlabel("trees")
practice.legend(loc="lower right")
plt.show()

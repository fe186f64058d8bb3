"""
AdaBoost's bound is about the training rows
===========================================

While each stump beats a coin, AdaBoost's training error is held under a bound that
falls with every round. The bound promises nothing about new rows: here the labels
are noisy, and the test score stalls early, and then slips.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification

from skensemble import AdaBoostStump, metrics

X, y = make_classification(
    5500, n_informative=8, n_clusters_per_class=1, flip_y=0.05, random_state=0
)
X, X_test, y, y_test = X[:500], X[500:], y[:500], y[500:]
model = AdaBoostStump(2000).fit(X, y)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
display = metrics.StagedScoreDisplay.from_estimator(
    model, X, y, X_test, y_test, ax=right
)
right.set(title="The test score stalls", xscale="log")

rounds = np.arange(1, model.n_iter_ + 1)
left.plot(rounds, model.training_error_bound_, "k--", label="bound")
left.plot(rounds, 1 - display.scores["train"], label="training error")
left.set(title="The training error falls", xlabel="round", xscale="log")
left.legend()
plt.show()

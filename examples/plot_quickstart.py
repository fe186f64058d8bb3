"""
Quick start: a score with its interval
======================================

Train 32 seeds of logistic regression in one pass, and report their accuracy with
a confidence interval. The table ships with scikit-learn.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skensemble import SeedEnsembleLogisticRegression, metrics

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

model = make_pipeline(
    VarianceThreshold(),  # drops the pixels that are always blank; no scaler is needed
    SeedEnsembleLogisticRegression(n_seeds=32, max_iter=10, random_state=0),
).fit(X_train, y_train)

interval = metrics.seed_interval(model, X_test, y_test)
print("Accuracy:", interval)

# %%
# One seed could have reported any of these scores. The interval says where their
# mean lies.

scores = metrics.seed_scores(model, X_test, y_test)
_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.plot(scores, "o", label="one seed")
ax.axhline(interval.mean, color="C1", label="mean")
ax.axhspan(interval.low, interval.high, color="C1", alpha=0.25, label="95% interval")
ax.set(xlabel="Member", ylabel="Test accuracy", title=str(interval))
ax.figure.legend(loc="outside lower center", ncols=3)
plt.show(block=False)

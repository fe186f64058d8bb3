"""
Two intervals for one accuracy
==============================

Seeds differ, so one run's accuracy is partly luck. More seeds pin down their mean
on *these* test rows as closely as you like. But the test rows are luck too, and no
number of seeds narrows the interval for *new* rows below what they allow.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skensemble import SeedEnsembleLogisticRegression, metrics

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

counts, over_seeds, on_new_rows = [4, 8, 16, 32, 64, 128], [], []
for n_seeds in counts:
    # A short training leaves the seeds far enough apart to see.
    model = SeedEnsembleLogisticRegression(
        n_seeds, schedule="constant", max_iter=3, tol=None, random_state=0
    ).fit(X, y)
    over_seeds.append(metrics.seed_interval(model, X_test, y_test))
    on_new_rows.append(metrics.score_interval(model, X_test, y_test, of="member"))

print(over_seeds[-1])
print(on_new_rows[-1])
print(metrics.seeds_needed(on_new_rows[-1], margin=0.005))

# %%
# Quote the narrow interval to say how much a rerun would differ. Quote the wide one
# to say how good the model is.

_, (left, right) = plt.subplots(
    1, 2, figsize=(9, 4), sharey=True, width_ratios=[1, 3], layout="constrained"
)
scores = metrics.seed_scores(model, X_test, y_test)
left.barh(*np.unique(scores.round(6), return_counts=True), 1 / len(y_test), color="0.6")
left.set(title="128 single runs", xlabel="seeds", ylabel="accuracy")
for intervals, label, color in [
    (on_new_rows, "on new rows (score_interval)", "lightsteelblue"),
    (over_seeds, "on these rows (seed_interval)", "tab:blue"),
]:
    low, high = [i.low for i in intervals], [i.high for i in intervals]
    right.fill_between(counts, low, high, color=color, label=label)
right.set(title="95% intervals for their mean", xlabel="seeds", xscale="log")
right.set_xticks(counts, map(str, counts))
right.minorticks_off()
right.legend(loc="center right", bbox_to_anchor=(1, 0.35))
plt.show()

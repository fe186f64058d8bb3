"""
Prediction intervals that cover
===============================

Rides take longer with distance, and in the rush hours they are less certain too. One
fit gives an interval for each ride at any level, and new rides show whether the levels
are true.
"""

import matplotlib.pyplot as plt
import numpy as np

from skensemble import GradientBoostingQuantile

rng = np.random.default_rng(0)
hour, distance = rng.uniform(5, 23, 14_000), rng.uniform(2, 10, 14_000)
rush = np.exp(-((hour - 8.5) ** 2) / 2) + np.exp(-((hour - 17.5) ** 2) / 3)
minutes = 2 * distance + rng.gamma(2, 1 + 7 * rush)
X, X_test = np.split(np.column_stack([hour, distance]), [4000])
y, y_test = np.split(minutes, [4000])

model = GradientBoostingQuantile(random_state=0).fit(X, y)

levels = [0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99]
is_rush, covered = rush[4000:] > 0.5, []
for level in levels:
    low, high = model.predict_interval(X_test, confidence=level).T
    covered.append((low <= y_test) & (y_test <= high))
    print(f"The {level:.0%} intervals cover {covered[-1].mean():.1%} of new rides.")

# %%
# The intervals follow the hour, and reach farther up than down. So they cover rides
# in the rush hours about as often as the others.

_, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), width_ratios=[3, 2], layout="constrained"
)
hours = np.linspace(5, 23, 200)
rides = np.column_stack([hours, np.full(200, 6.0)])
for level, color in [(0.9, "#cfe0f1"), (0.5, "#8db8de")]:
    low, high = model.predict_interval(rides, confidence=level).T
    left.fill_between(hours, low, high, color=color, label=f"{level:.0%} interval")
left.plot(hours, model.predict(rides), color="navy", label="median")
near = np.abs(X_test[:, 1] - 6) < 0.25
left.scatter(X_test[near, 0], y_test[near], s=4, color="0.25", label="new rides")
left.set(title="Rides of 6 km", xlabel="hour", ylabel="minutes")
left.legend(loc="upper center", ncols=2)

right.plot([0, 1], [0, 1], color="0.7", linestyle="--")
for rows, label in [(is_rush, "rush hours"), (~is_rush, "other hours")]:
    right.plot(levels, np.array(covered)[:, rows].mean(axis=1), "o-", label=label)
right.set(title="Coverage of new rides", xlabel="confidence", ylabel="share covered")
right.legend()
plt.show()

"""
Learning rate against the number of trees
=========================================

A booster with half the learning rate needs about twice the trees. It ends up
better, up to a point, and suffers less from running too long.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

from skensemble import GradientBoostingSquared

X, y = make_friedman1(4000, noise=2, random_state=0)
X, X_test, y, y_test = X[:1000], X[1000:], y[:1000], y[1000:]

_, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for rate in [0.8, 0.3, 0.1, 0.03, 0.01]:
    model = GradientBoostingSquared(
        2000, n_seeds=1, learning_rate=rate, max_depth=3, random_state=0
    ).fit(X, y)
    scores = np.array(list(model.staged_score(X_test, y_test)))
    best = scores.argmax()
    label = f"rate {rate}: {scores[best]:.3f} at {best + 1} trees"
    (line,) = ax.plot(np.arange(1, 2001), scores, label=label)
    ax.plot(best + 1, scores[best], "o", color=line.get_color())

# With ``n_estimators=None``, the default, a booster finds its own peak by early
# stopping.
ax.set(
    xlabel="trees", ylabel="test R²", xscale="log", ylim=(0.5, 0.85), xlim=(0.8, 2500)
)
ax.legend(loc="upper left", fontsize="small")
plt.show()

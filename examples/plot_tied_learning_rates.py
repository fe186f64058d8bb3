"""
Which learning rates are tied?
==============================

``GridSearchCV`` always names a winner. :func:`~skensemble.metrics.rank_candidates`
says which other settings cannot be told from it, so that you can choose among them
on other grounds.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold

from skensemble import SeedEnsembleLogisticRegression, metrics

model = SeedEnsembleLogisticRegression(
    n_seeds=8, schedule="constant", max_iter=10, tol=None, random_state=0
)
search = GridSearchCV(
    model,
    {"learning_rate": [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]},
    cv=RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0),
    scoring="accuracy",
).fit(*load_digits(return_X_y=True))

ranking = metrics.rank_candidates(search)
print(ranking)
print("The lowest tied rate:", ranking.params[ranking.simplest("learning_rate")])

# %%
# Settings are compared split by split, so one can lose although its margin overlaps
# the winner's. The plot shows those paired differences.

metrics.RankingDisplay(ranking).plot()
plt.show()

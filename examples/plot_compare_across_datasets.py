"""
From models and data sets to a paper's table
============================================

:func:`~skensemble.metrics.evaluate` cross-validates every model on every data set,
and :func:`~skensemble.metrics.rank_models` says which cannot be told from the best.
"""

import matplotlib.pyplot as plt
from sklearn import datasets as tables
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skensemble import BaggingTree, SeedEnsembleLogisticRegression, metrics

models = {
    "Random forest": BaggingTree(max_features="sqrt"),
    "Logistic regression": SeedEnsembleLogisticRegression(n_seeds=4),
    "Naive Bayes": GaussianNB(),
    "One tree": DecisionTreeClassifier(),
}
datasets = {
    "iris": tables.load_iris(return_X_y=True),
    "wine": tables.load_wine(return_X_y=True),
    "cancer": tables.load_breast_cancer(return_X_y=True),
    "digits": tables.load_digits(return_X_y=True),
    "moons": tables.make_moons(500, noise=0.3, random_state=0),
    "circles": tables.make_circles(500, noise=0.2, factor=0.5, random_state=0),
} | {
    f"{n} features": tables.make_classification(500, n, n_informative=5, random_state=n)
    for n in (8, 12, 16, 20, 30, 40)
}

# %%
# The whole study is five lines. To run its fits on a Dask cluster, put the first of
# them inside ``with Client(address), joblib.parallel_config(backend="dask"):`` and
# add ``n_jobs=-1``.

scores = metrics.evaluate(models, datasets, scoring="accuracy", cv=5, n_seeds=2)
ranking = metrics.rank_models(scores)
print(ranking.to_markdown())
print(ranking.to_latex(by_dataset=True))
metrics.CriticalDifferenceDisplay(ranking).plot()

plt.show()

"""
Stack different families, not different depths
==============================================

A final model can only mend the mistakes on which its members disagree. One tree at
three depths makes the same mistakes three times. A tree, a linear model and nearest
neighbours make different ones, and their stack beats each of them.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skensemble import CVStacking, metrics

X, y = make_classification(
    7000, 30, n_informative=8, n_clusters_per_class=2, class_sep=0.8, random_state=0
)
X, X_test, y, y_test = X[:2000], X[2000:], y[:2000], y[2000:]


def tree(depth):
    return DecisionTreeClassifier(max_depth=depth, min_samples_leaf=10, random_state=0)


teams = {
    "One family": [(f"depth {depth}", tree(depth)) for depth in (5, 7, 9)],
    "Three families": [
        ("tree", tree(7)),
        ("linear", LogisticRegression()),
        ("neighbours", KNeighborsClassifier(15)),
    ],
}
stacks = {
    name: CVStacking(team, random_state=0).fit(X, y) for name, team in teams.items()
}
print(metrics.compare(stacks["Three families"], stacks["One family"], X_test, y_test))

# %%
# The lower the correlation of the members' errors, the more the stack gains.

_, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
for (name, stack), (top, bottom) in zip(stacks.items(), axes.T, strict=True):
    for label, model in [*stack.named_estimators_.items(), ("stack", stack)]:
        score = metrics.score_interval(model, X_test, y_test)
        color = "tab:red" if model is stack else "tab:blue"
        top.errorbar(label, score.mean, score.margin, fmt="o", color=color)
    top.set(title=name, ylabel="test accuracy", xlim=(-0.5, 3.5))
    found = metrics.diversity(stack, X_test, y_test)
    metrics.DiversityDisplay(found).plot(bottom, colorbar=False)
axes[0, 1].sharey(axes[0, 0])
axes[0, 1].autoscale(axis="y")
plt.show()

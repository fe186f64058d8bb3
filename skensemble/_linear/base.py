"""What the logistic model and its search share: documentation and predictions."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from .._core.base import Ensemble
from .._core.docs import shared_docs
from .._inputs.parameters import Rule
from . import coefficients
from .setup import RULES

documented = shared_docs(
    settings="""alpha : float or "auto", default="auto"
        The strength of the penalty on the weights of the scaled columns. "auto" is
        one over the rows of an epoch, as ``LogisticRegression(C=1)`` has it.
    l1_ratio : float, default=0.0
        The share of L1 in the penalty: 0 is ridge and 1 is lasso.
    learning_rate : float or "auto", default="auto"
        The size of the first step. "auto" derives it from the length of the scaled
        rows and of an epoch.
    schedule : {"anneal", "invscaling", "constant"}, default="anneal"
        How the rate changes. "anneal" lowers it along a parabola that reaches zero
        as the member finishes. "invscaling" divides it by
        ``sqrt(1 + steps / 100)``. `partial_fit` knows no finish, and takes
        "anneal" as "invscaling".
    batch_size : int, default=1
        The rows whose mean gradient makes one step.
    max_iter : int, default=100
        The most epochs that a member runs.
    tol : float or None, default=1e-3
        A member has stalled when three epochs in a row fail to lower its best
        training loss by this share. It then stops, or with "anneal" cools down for
        as many epochs again as it has run. None runs all `max_iter` epochs.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalized.
    standardize : bool, default=True
        Whether to learn on scaled columns. A column is standardized, unless it is
        mostly zeros: then it is divided by the typical size of its other values.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows.
    device : {"cpu", "cuda"}, default="cpu"
        Where to train. "cuda" needs the ``cuda`` extra and a dense table.
    n_jobs : int or None, default=None
        The number of threads. None uses every core that the process may use.
    random_state : int, RandomState or None, default=None
        The source of the members' seeds.
    $verbose""",
    examples="""X : array-like or sparse matrix of shape (n_samples, n_features)
        A table of finite numbers.
    y : array-like of shape (n_samples,)
        Class labels.""",
    weight="""sample_weight : array-like of shape (n_samples,), default=None
        Rows are drawn in proportion to their weights.""",
    X="""X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows to predict.""",
)


class LogisticEnsemble(ClassifierMixin, Ensemble):
    """Predictions that all follow from the members' probabilities."""

    _rules: ClassVar[dict[str, Rule]] = RULES
    classes_: np.ndarray
    device: str

    def _probabilities(self, X: Any, average: bool) -> np.ndarray:
        """Return (member, row, class), or the mean as (1, row, class)."""
        raise NotImplementedError

    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of the members' class probabilities.

        $returns_probabilities
        """
        return self._probabilities(X, average=True)[0]

    @documented
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is always finite.

        $returns_probabilities
        """
        return np.log(self.predict_proba(X))

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores whose sigmoid or softmax is `predict_proba`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log odds of the second of two classes, or else log probabilities.
        """
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest mean probability.

        $returns_labels
        """
        codes = coefficients.most_likely(self.predict_proba(X))
        return self.classes_[codes]

    @documented
    def predict_proba_members(self, X: Any) -> np.ndarray:
        """Return each member's class probabilities.

        $returns_member_probabilities
        """
        return self._probabilities(X, average=False)

    @documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Return each member's most likely class.

        $returns_members
        """
        codes = coefficients.most_likely(self.predict_proba_members(X))
        return self.classes_[codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.device == "cpu"
        return tags

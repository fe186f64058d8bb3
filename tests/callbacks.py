"""A callback of our own: scikit-learn's monitor differs between its releases."""

from sklearn.callback import FitCallback


class Recorder(FitCallback):
    """Keeps `measure(model, X, y)` at the end of each task, and may ask to stop."""

    def __init__(self, measure, stop=False):
        self.measure, self.stop = measure, stop
        self.tasks, self.values = [], []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(
        self, estimator, context, *, X=None, y=None, fitted_estimator=None
    ):
        self.tasks.append(context.task_name)
        self.values.append(self.measure(fitted_estimator, X, y))
        return self.stop

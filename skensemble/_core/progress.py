"""Progress reports. Only this file uses `sklearn.callback`, whose API is young."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from sklearn.callback import CallbackSupportMixin, with_callbacks

__all__ = ["Progress", "Watchable", "with_callbacks"]


class Watchable(CallbackSupportMixin):
    """Notes whether callbacks are set, which scikit-learn has no public way to ask."""

    _watched = False

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Set the callbacks that hear of each fit.

        Parameters
        ----------
        *callbacks : callbacks
            Objects that follow `sklearn.callback.FitCallback`.

        Returns
        -------
        self
            The estimator.
        """
        super().set_callbacks(*callbacks)
        self._watched = bool(callbacks)
        return self

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._watched:  # a clone keeps the callbacks
            twin._watched = True
        return twin


class Progress:
    """Tells the callbacks of an estimator about one call of `fit`."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator = estimator
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        self._report = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self.watched = estimator._watched
        """Whether anybody watches this fit. If not, its steps may be coarse."""

    def follow(
        self,
        steps: Iterable[object],
        name: str,
        n_steps: int | None,
        fitted: Callable[[], dict[str, Any]] | None = None,
    ) -> None:
        """Run `steps` to the end, or until a callback asks to stop.

        Each item of `steps` is one finished step, of at most `n_steps`. `fitted`
        returns the attributes that make the estimator ready to predict at that
        point. They are set at the end.
        """
        if self.watched:
            report, end = self._report, {"reconstruction_attributes": fitted}
            fit = self._estimator._init_callback_context(max_subtasks=n_steps)
            fit.call_on_fit_task_begin(**report)
            for _ in steps:
                step = fit.subcontext(task_name=name).call_on_fit_task_begin(**report)
                if step.call_on_fit_task_end(**report, **end):
                    break
            fit.call_on_fit_task_end(**report, **end)
        else:
            for _ in steps:
                pass
        vars(self._estimator).update(fitted() if fitted else {})

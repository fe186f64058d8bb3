"""Progress reports. Only this file uses `sklearn.callback`, whose API is young."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from sklearn.callback import CallbackSupportMixin, ProgressBar, with_callbacks

__all__ = ["Progress", "Watchable", "with_callbacks"]

_SCREEN = threading.Lock()
"""Held while `verbose` shows a bar, so that the fits inside or beside it show none."""


class Watchable(CallbackSupportMixin):
    """Notes which callbacks are set, which scikit-learn has no public way to ask."""

    verbose: int = 0
    _watched = _has_bar = False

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
        self._has_bar = any(isinstance(c, ProgressBar) for c in callbacks)
        return self

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._watched:  # a clone keeps the callbacks
            twin._watched, twin._has_bar = True, self._has_bar
        return twin


class Progress:
    """Tells the callbacks of an estimator, and its bar, about one call of `fit`."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator = estimator
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        self._report = {"X": X, "y": y, "metadata": metadata}
        wants_bar = estimator.verbose > 0 and not estimator._has_bar
        self._bar = _bar_for(estimator) if wants_bar else None
        self.watched = estimator._watched or wants_bar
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
        estimator = self._estimator
        if estimator._watched:
            steps = _reported(estimator, steps, name, n_steps, fitted, **self._report)
        if self._bar is not None and _SCREEN.acquire(blocking=False):
            try:
                _show(self._bar, steps, name, n_steps)
            finally:
                _SCREEN.release()
        else:
            deque(steps, maxlen=0)
        vars(estimator).update(fitted() if fitted else {})


def _bar_for(estimator: Any) -> Any:
    """Return a blank namesake of an estimator, whose one callback is the bar.

    The estimator's own callbacks, its clones and its pickles then never meet the bar.
    """
    blank: Any = object.__new__(type(estimator))
    return blank.set_callbacks(ProgressBar())


@with_callbacks
def _show(bar: Any, steps: Iterable[object], name: str, n_steps: int | None) -> None:
    deque(_reported(bar, steps, name, n_steps, None), maxlen=0)


def _reported(
    estimator: Any,
    steps: Iterable[object],
    name: str,
    n_steps: int | None,
    fitted: Callable[[], dict[str, Any]] | None,
    **report: Any,
) -> Iterator[None]:
    """Pass the steps on, and report each, until a callback asks to stop."""
    begin = report | {"estimator": estimator}
    end = begin | {"reconstruction_attributes": fitted}
    fit = estimator._init_callback_context(max_subtasks=n_steps)
    fit.call_on_fit_task_begin(**begin)
    for _ in steps:
        step = fit.subcontext(task_name=name).call_on_fit_task_begin(**begin)
        if step.call_on_fit_task_end(**end):
            break
        yield
    fit.call_on_fit_task_end(**end)

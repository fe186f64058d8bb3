"""Progress reports. Only this file uses `sklearn.callback`, whose API is young."""

from collections.abc import Callable, Iterator
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

__all__ = ["CallbackSupportMixin", "follow", "has_callbacks", "with_callbacks"]


def has_callbacks(estimator: Any) -> bool:
    """Tell whether anybody watches this fit. If not, its steps may be coarse."""
    return bool(getattr(estimator, "_skl_callbacks", None))


def follow(
    estimator: Any,
    steps: Iterator[object],
    *,
    name: str,
    n_steps: int | None,
    fitted: Callable[[], dict[str, Any]] | None = None,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
) -> None:
    """Run `steps` to the end, or until a callback asks to stop.

    Each item of `steps` is one finished step, of at most `n_steps`. `fitted`
    returns the attributes that make the estimator ready to predict at that
    point; it is called only for a callback that wants the model.
    """
    if not has_callbacks(estimator):
        for _ in steps:
            pass
        return
    metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
    report = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
    fit = estimator._init_callback_context(max_subtasks=n_steps)
    fit.call_on_fit_task_begin(**report)
    for _ in steps:
        step = fit.subcontext(task_name=name).call_on_fit_task_begin(**report)
        if step.call_on_fit_task_end(**report, reconstruction_attributes=fitted):
            break
    fit.call_on_fit_task_end(**report, reconstruction_attributes=fitted)

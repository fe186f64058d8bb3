"""What every estimator shares: parameter checks, all-or-nothing fits, saved state."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from types import CellType, FunctionType
from typing import Any, ClassVar, Self, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._inputs.parameters import SHARED_RULES, Rule
from .progress import Progress, Watchable, with_callbacks

FORMAT = 2
"""The version of saved state. Raise it, and migrate on load, when state changes."""

Method = TypeVar("Method", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Have pickles name a class as `skensemble.Name`, and errors name no base of it.

    Its module can then move. Python names a method after the class that defines it,
    so the class gets a copy of each one that it inherits from ours.
    """
    cls.__module__ = "skensemble"
    for name, method in inspect.getmembers_static(cls, inspect.isfunction):
        is_ours = method.__module__.partition(".")[0] == "skensemble"
        is_called = name == "__init__" or not name.startswith("_")
        if is_ours and is_called and name not in vars(cls):
            setattr(cls, name, _renamed(method, f"{cls.__name__}.{name}"))
    return cls


def known_as(name: str) -> Callable[[Class], Class]:
    """Make a decorator for a stand-in, which errors then name as what it stands for."""

    def rename(cls: Class) -> Class:
        cls.__name__ = name
        return cls

    return rename


def _renamed(function: Any, name: str) -> Any:
    """Copy a function under another name, along with the one that it decorates."""
    inner = getattr(function, "__wrapped__", function)
    cells = tuple(
        CellType(_renamed(inner, name)) if cell.cell_contents is inner else cell
        for cell in function.__closure__ or ()
    )
    code, defaults = function.__code__, function.__defaults__
    twin = FunctionType(code, function.__globals__, None, defaults, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(twin, function)
    twin.__module__, twin.__qualname__ = "skensemble", name
    return twin


def fit_method(method: Method) -> Method:
    """Check parameters first, and put the estimator back as it was on failure.

    The method must replace fitted attributes, never change them in place.
    """
    reporting = with_callbacks(method)

    @functools.wraps(reporting)
    def fit(self: "Ensemble", *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = vars(self).copy()
        try:
            return reporting(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, fit)


def one_step_fit(method: Method) -> Method:
    """Make a `fit_method` of a fit that has no steps of its own to report."""

    @fit_method
    @functools.wraps(method)
    def fit(self: "Ensemble", *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("X", "y", "sample_weight"), args, strict=False)) | kwargs
        progress = Progress(self, *map(given.get, ("X", "y", "sample_weight")))
        progress.follow((method(self, *args, **kwargs) for _ in [0]), "fit", 1, dict)
        return self

    return cast(Method, fit)


class Ensemble(Watchable, BaseEstimator):
    """The base of every estimator.

    Fitted state is builtins, NumPy arrays and nested estimators, so that a pickle
    depends on no private class.
    """

    _rules: ClassVar[dict[str, Rule]] = {}
    """The allowed values of the parameters that `SHARED_RULES` does not cover."""

    _takes: ClassVar[tuple[str, ...]] = ()
    """The input tags that are true."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, **dict.fromkeys(self._takes, True))
        return tags

    def onnx_parser(self) -> Callable[..., Any]:
        """Register skensemble's converters with skl2onnx, which calls this by itself.

        Returns
        -------
        callable
            Declares the model's outputs to skl2onnx.
        """
        return import_module("skensemble.export._onnx.skl2onnx_hooks").parser_for(self)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor, which then lists its names once."""
        self.__dict__.update({k: v for k, v in arguments.items() if k != "self"})

    def _check_parameters(self) -> None:
        for name, rule in (SHARED_RULES | self._rules).items():
            if name in vars(self):
                rule.check(name, getattr(self, name))

    def _check_fitted(self) -> None:
        """Do what `check_is_fitted` does, at a fraction of a one-row prediction."""
        for name in reversed(vars(self)):
            if name[-1] == "_":
                return
        raise NotFittedError(
            f"This {type(self).__name__} is not fitted yet. Call fit first."
        )

    def _check_loaded(self) -> None:
        """Raise a ValueError if loaded arrays could send a kernel out of bounds."""

    def _refuse_unless(self, *agreements: Any) -> None:
        """Raise the error of `_check_loaded`, unless all of these hold."""
        if not all(agreements):
            raise ValueError(
                f"This {type(self).__name__} is damaged: its fitted attributes do not "
                "agree with each other. Fit it again."
            )

    def _upgrade_format_1(self) -> None:
        """Bring loaded state, fitted or not, up to date. Overrides call `super()`."""
        for name, parameter in inspect.signature(type(self)).parameters.items():
            self.__dict__.setdefault(name, parameter.default)
        if vars(self).get("_skl_callbacks"):  # the name that format 1 saved them under
            self._watched = True

    def __copy__(self) -> Self:
        # Callbacks copy a model in mid-fit, when it would fail the checks of loading.
        twin: Any = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (saved := state.pop("_format", None)) not in range(1, FORMAT + 1):
            raise ValueError(
                f"This {type(self).__name__} was saved in format {saved}, and this "
                f"version of skensemble reads formats up to {FORMAT}. Upgrade "
                "skensemble."
            )
        super().__setstate__(state)
        if saved == 1:
            self._upgrade_format_1()
        self._check_loaded()

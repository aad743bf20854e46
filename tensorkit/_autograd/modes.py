"""Turns the recording of gradients on and off."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, cast, overload

from tensorkit._backends.interrupts import Steps, exit_that_runs
from tensorkit._core.flags import grad_mode
from tensorkit._errors import ArgumentTypeError

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Outer(threading.local):
    way_back: Steps = ()


_outer = _Outer()


class _Mode:
    """Holds no state, so it can be entered again, and from several threads."""

    _enabled: bool

    def __enter__(self) -> None:
        _outer.way_back = (
            functools.partial(setattr, grad_mode, "enabled", grad_mode.enabled),
            functools.partial(setattr, _outer, "way_back", _outer.way_back),
        )
        grad_mode.enabled = self._enabled

    if TYPE_CHECKING:

        def __exit__(self, *error: object) -> None: ...
    else:
        __exit__ = exit_that_runs(functools.partial(getattr, _outer, "way_back"))

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with self:
                return function(*args, **kwargs)

        def generate(*args: _P.args, **kwargs: _P.kwargs) -> Generator[Any, Any, Any]:
            # The mode must not hold while the caller runs, between two items.
            inner: Any = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                try:
                    with self:
                        item = resume(message)
                except StopIteration as end:
                    return end.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as error:
                    resume, message = inner.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast("Callable[_P, _R]", functools.wraps(function)(wrapper))  # One of the two is.


class _Fixed(_Mode):
    """A mode that needs no argument, and so decorates with or without parentheses."""

    @overload
    def __new__(cls) -> Self: ...
    @overload
    def __new__(cls, function: Callable[_P, _R], /) -> Callable[_P, _R]: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., object] | None = None, /) -> object:  # type: ignore[misc]
        if function is None:
            return object.__new__(cls)
        if not callable(function):
            raise ArgumentTypeError(f"takes only a function, got {function!r}", cls.__name__)
        return cls()(function)


class no_grad(_Fixed):
    """Within a ``with`` block, or a function that it decorates, ops record no gradients.

    The mode holds for the current thread.

    >>> with tk.no_grad():
    ...     (tk.ones(1, requires_grad=True) * 2).requires_grad
    False
    """

    _enabled = False


class enable_grad(_Fixed):
    """Undoes :func:`no_grad`, within a ``with`` block or a function that it decorates.

    >>> with tk.no_grad(), tk.enable_grad():
    ...     tk.is_grad_enabled()
    True
    """

    _enabled = True


def _check_mode(mode: object, subject: str) -> None:
    if not isinstance(mode, bool):
        raise ArgumentTypeError(f"needs a bool for mode, got {type(mode).__name__}", subject)


class inference_mode(_Mode):
    """As :func:`no_grad`. Its results are ordinary tensors, which later graphs may use.

    :param mode: If it is false, this is :func:`enable_grad` instead.

    >>> with tk.inference_mode():
    ...     tk.is_grad_enabled()
    False
    """

    @overload
    def __new__(cls, mode: bool = True) -> Self: ...
    @overload
    def __new__(cls, mode: Callable[_P, _R]) -> Callable[_P, _R]: ...  # type: ignore[misc]
    def __new__(cls, mode: Callable[..., object] | bool = True) -> object:  # type: ignore[misc]
        if callable(mode):
            return cls()(mode)
        _check_mode(mode, "inference_mode")
        self = object.__new__(cls)
        self._enabled = not mode
        return self


class set_grad_enabled(_Mode):
    """Turn the recording of gradients on or off in this thread, from now on.

    As a ``with`` block or a decorator, it holds only there.

    :param mode: Whether ops record gradients.

    >>> with tk.set_grad_enabled(False):
    ...     tk.is_grad_enabled()
    False
    """

    def __init__(self, mode: bool) -> None:
        _check_mode(mode, "set_grad_enabled")
        self._enabled, self._before = mode, [grad_mode.enabled]
        grad_mode.enabled = mode

    def _undo_call(self) -> None:
        if self._before:
            grad_mode.enabled = self._before.pop()

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        self._undo_call()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops in this thread record gradients.

    >>> tk.is_grad_enabled()
    True
    """
    return grad_mode.enabled


def mode(enabled: bool) -> _Mode:
    return enable_grad() if enabled else no_grad()

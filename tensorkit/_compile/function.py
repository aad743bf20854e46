"""The public face of the compiler. The rest of it is imported on the first call."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from tensorkit._backends import generated
from tensorkit._errors import ArgumentTypeError
from tensorkit._transforms.derivatives import AnyOp
from tensorkit._transforms.modules import AnyModule, is_module

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R_co = TypeVar("_R_co", covariant=True)
_R = TypeVar("_R")
_Owner = TypeVar("_Owner")
_Op = TypeVar("_Op", bound=AnyOp)
_Module = TypeVar("_Module", bound=AnyModule)


def _own(value: Any) -> Any:
    """A float that is not the same object as any literal, as scalars are told apart by identity."""
    return value * 1.0 if type(value) is float and value == value else value


class Compiled(Generic[_P, _R_co]):
    """What :func:`compile` returns."""

    __wrapped__: Callable[_P, _R_co]

    def __init__(self, function: Callable[_P, _R_co]) -> None:
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R_co:
        if not generated.is_enabled:
            return self.__wrapped__(*args, **kwargs)
        from tensorkit._compile.trace import run_traced

        named = {name: _own(value) for name, value in kwargs.items()}
        return run_traced(functools.partial(self.__wrapped__, *map(_own, args), **named))

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        """Run the function once, and print its typed ops in their fused groups."""
        from tensorkit._compile.explaining import Explanation
        from tensorkit._compile.trace import run_traced

        explanation = Explanation()
        run_traced(functools.partial(self.__wrapped__, *args, **kwargs), explanation)
        print("\n".join(explanation.lines))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[_Owner, _Rest], _R], instance: _Owner, owner: type | None = None
    ) -> Compiled[_Rest, _R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return Compiled[..., _R_co](MethodType(self.__wrapped__, instance))

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has taken the name of the one that it wraps.
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Compiled, (self.__wrapped__,))


class _CompiledOp(Protocol[_Op]):
    """A `Compiled` that keeps every overload."""

    __call__: _Op
    __wrapped__: _Op

    def explain(self, /, *args: object, **kwargs: object) -> None: ...


@overload
def compile(function: _Module, /) -> _Module: ...
@overload
def compile(function: _Op, /) -> _CompiledOp[_Op]: ...
@overload
def compile(function: Callable[_P, _R], /) -> Compiled[_P, _R]: ...
def compile(function: Any, /) -> object:
    """Fuse a function's pointwise ops, and the reductions around them, into a few kernels.

    The result has the function's signature and gives what it gives. The function's own code runs on
    every call. Its ``explain`` method takes the same arguments, and prints what is fused.
    For a module, the result is a module that shares all its state.

    >>> @tk.compile
    ... def distance(a, b):
    ...     return (a - b).square().sum(-1).sqrt()
    >>> distance(tk.tensor([[3.0, 4.0]]), tk.zeros(2))
    tensor([5.], dtype=float32)
    """
    if not callable(function):
        raise ArgumentTypeError(f"needs a function, got {type(function).__name__}", "compile")
    return function._compiled_twin() if is_module(function) else Compiled(function)

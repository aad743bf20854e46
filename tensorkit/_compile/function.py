"""The public face of the compiler. The rest of it is imported on the first call."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from tensorkit._backends import generated
from tensorkit._errors import ArgumentTypeError

if TYPE_CHECKING:
    from tensorkit._compile.calling import Caller

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R_co = TypeVar("_R_co", covariant=True)
_R = TypeVar("_R")
_Owner = TypeVar("_Owner")


class Compiled(Generic[_P, _R_co]):
    """What :func:`compile` returns."""

    __wrapped__: Callable[_P, _R_co]

    def __init__(self, function: Callable[_P, _R_co]) -> None:
        functools.update_wrapper(self, function, updated=())

    @functools.cached_property
    def _caller(self) -> Caller:
        from tensorkit._compile.calling import Caller

        return Caller(self.__wrapped__)

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R_co:
        if not generated.is_enabled:
            return self.__wrapped__(*args, **kwargs)
        result: _R_co = self._caller.call(args, kwargs)
        return result

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        """Run the function once, and print its typed ops in their fused groups."""
        print(self._caller.explanation(args, kwargs))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[_Owner, _Rest], _R], instance: _Owner, owner: type | None = None
    ) -> Compiled[_Rest, _R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        bound = Compiled[..., _R_co](MethodType(self.__wrapped__, instance))
        bound._caller = self._caller.sharing(bound.__wrapped__)
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has taken the name of the one that it wraps.
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Compiled, (self.__wrapped__,))


def compile(function: Callable[_P, _R], /) -> Compiled[_P, _R]:
    """Fuse a function's pointwise ops, and the reductions around them, into a few kernels.

    The result has the function's signature and gives what it gives, except that half precision is
    rounded only when it is stored. Its ``explain`` method takes the same arguments, and prints
    what is fused.

    >>> @tk.compile
    ... def distance(a, b):
    ...     return (a - b).square().sum(-1).sqrt()
    >>> distance(tk.tensor([[3.0, 4.0]]), tk.zeros(2))
    tensor([5.], dtype=float32)
    """
    if not callable(function):
        raise ArgumentTypeError(f"needs a function, got {type(function).__name__}", "compile")
    return Compiled(function)

"""The public face of the compiler. The rest of it is imported on the first call."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from itertools import islice
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from tensorkit._backends import generated
from tensorkit._core.flags import DEFERRED, ON_GPU, RECORDING, TRACKED, state
from tensorkit._core.tensor import Tensor
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._transforms.derivatives import AnyOp
from tensorkit._transforms.modules import AnyModule, is_module

if TYPE_CHECKING:
    from tensorkit._static.function import StaticFunction

# After this many it looks again, as the tensors that a function captures may have grown.
_EAGER_CALLS, _MOST_ITEMS = 4096, 16
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs", "lite")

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


def _size_of(value: object, depth: int = 2) -> int:
    """Roughly its number of elements. A tensor that no plan can take counts as huge."""
    if isinstance(value, Tensor):
        return value._data.size if value._key & ~TRACKED < ON_GPU else 1 << 64
    if not depth or not isinstance(value, tuple | list | dict):
        return 0
    items = value.values() if isinstance(value, dict) else value
    return sum([_size_of(item, depth - 1) for item in islice(items, _MOST_ITEMS)])


class Compiled(Generic[_P, _R_co]):
    """What :func:`compile` returns."""

    __wrapped__: Callable[_P, _R_co]

    def __init__(
        self, function: Callable[_P, _R_co], static: bool = False, disable: bool = False
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._options = static, disable
        # By the order of the arguments' size: how many more calls run eagerly, as fusing lost.
        self._eager: dict[int, int] = {}
        self._static: StaticFunction | None = None
        if static and not disable:
            from tensorkit._static.function import StaticFunction

            self._static = StaticFunction()

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R_co:
        if self._static is not None:
            replayed: _R_co = self._static(self.__wrapped__, args, kwargs)
            return replayed
        size = _size_of(kwargs) if kwargs else 0
        for arg in args:
            size += arg._data.size if type(arg) is Tensor and arg._key < ON_GPU else _size_of(arg)
        order, eager = size.bit_length(), self._eager
        if left := eager.get(order):
            eager[order] = left - 1
            return self.__wrapped__(*args, **kwargs)
        return self._traced(order, args, kwargs)

    def _traced(self, order: int, args: Any, kwargs: Any) -> _R_co:
        if not generated.is_enabled or self._options[1] or state.mode & (RECORDING | DEFERRED):
            return self.__wrapped__(*args, **kwargs)
        from tensorkit._compile.gains import Gains
        from tensorkit._compile.trace import run_traced

        named, gains = {name: _own(value) for name, value in kwargs.items()}, Gains()
        result = run_traced(functools.partial(self.__wrapped__, *map(_own, args), **named), gains)
        if not gains.pays:
            self._eager[order] = _EAGER_CALLS
        return result

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> None:
        """Run the function once, and print what is fused and what is not."""
        from tensorkit._compile.explaining import Explanation
        from tensorkit._compile.trace import run_traced

        if self._static is not None:
            return print(self._static.explain(self.__wrapped__, args, kwargs))
        explanation = Explanation()
        run_traced(functools.partial(self.__wrapped__, *args, **kwargs), explanation)
        if not explanation.pays:
            explanation.lines.append("fusing does not pay at this size, so later calls run eagerly")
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
        bound = object.__new__(Compiled)  # It shares what this one has learnt.
        vars(bound).update(vars(self), __wrapped__=MethodType(self.__wrapped__, instance))
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has taken the name of the one that it wraps.
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Compiled, (self.__wrapped__, *self._options))


class _CompiledOp(Protocol[_Op]):
    """A `Compiled` that keeps every overload."""

    __call__: _Op
    __wrapped__: _Op

    def explain(self, /, *args: object, **kwargs: object) -> None: ...


class _Options(TypedDict, total=False):
    static: bool
    fullgraph: bool
    dynamic: bool | None
    backend: str | Callable[..., object]
    mode: str | None
    options: Mapping[str, object] | None
    disable: bool


class _Decorator(Protocol):
    @overload
    def __call__(self, function: _Module, /) -> _Module: ...
    @overload
    def __call__(self, function: _Op, /) -> _CompiledOp[_Op]: ...
    @overload
    def __call__(self, function: Callable[_P, _R], /) -> Compiled[_P, _R]: ...


@overload
def compile(model: _Module, **options: Unpack[_Options]) -> _Module: ...
@overload
def compile(model: _Op, **options: Unpack[_Options]) -> _CompiledOp[_Op]: ...
@overload
def compile(model: Callable[_P, _R], **options: Unpack[_Options]) -> Compiled[_P, _R]: ...
@overload
def compile(**options: Unpack[_Options]) -> _Decorator: ...
def compile(
    model: Any = None,
    *,
    static: bool = False,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., object] = "inductor",
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    disable: bool = False,
) -> object:
    """Speed up a function or a module. The result has its signature and gives what it gives.

    By default its own code runs on every call, and its pointwise ops and reductions on large
    tensors fuse into a few kernels. The result's ``explain`` method takes the same arguments, and
    prints what is fused. For a module, the result is a module that shares all its state.

    :param model: A function or a module. Without one, the result is a decorator.
    :param static: A promise that its Python does the same for the same shapes, dtypes and plain
        arguments. It is then recorded, and later calls replay all its work natively.
    :param mode: Accepted for PyTorch's programs, like ``fullgraph``, ``dynamic``, ``backend`` and
        ``options``. None of them changes anything.
    :param disable: Whether to leave it as it is.

    >>> @tk.compile(static=True)
    ... def distance(a, b):
    ...     return (a - b).square().sum(-1).sqrt()
    >>> distance(tk.tensor([[3.0, 4.0]]), tk.zeros(2))
    tensor([5.], dtype=float32)
    """
    if mode is not None and mode not in _MODES:
        raise ArgumentValueError(f"needs one of {_MODES} for mode, got {mode!r}", "compile")
    if model is None:
        return functools.partial(compile, static=static, disable=disable)
    if not callable(model):
        raise ArgumentTypeError(f"needs a function, got {type(model).__name__}", "compile")
    if is_module(model):
        return model if disable else model._compiled_twin(static)
    return Compiled(model, static, disable)

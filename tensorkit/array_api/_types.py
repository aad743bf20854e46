"""The type variables, and the static signatures that several functions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, TypeVar, cast, overload

import tensorkit as tk
from tensorkit import (
    AnyDType,
    Bool,
    Complex,
    DType,
    Exact,
    Floating,
    Inexact,
    Int64,
    Integer,
    Promoted,
    Tensor,
    TensorOf,
)

D = TypeVar("D", bound=DType)
# For what only makes, moves or converts values, and so takes the storage dtypes too.
S = TypeVar("S", bound=AnyDType)
E = TypeVar("E", bound=DType)
F = TypeVar("F", bound=Floating)
C = TypeVar("C", bound=Complex)
X = TypeVar("X", bound=Inexact)
N = TypeVar("N", bound=Integer)
_Signature = TypeVar("_Signature")

Axes: TypeAlias = int | tuple[int, ...] | None
Shape: TypeAlias = int | tuple[int, ...]
Device: TypeAlias = tk.device | str | None
AnyTensor: TypeAlias = TensorOf[DType]
Stored: TypeAlias = TensorOf[AnyDType]
Operand: TypeAlias = AnyTensor | complex


def typed_as(op: _Signature) -> Callable[[Callable[..., object]], _Signature]:
    """Give a function the exact signatures of the op whose dtypes it has."""
    return lambda function: cast(_Signature, function)


class Promoting(Protocol):
    """A function of two operands that has the dtype which they promote to."""

    @overload
    def __call__(self, x1: Tensor[D], x2: Tensor[D], /) -> Tensor[D]: ...
    @overload
    def __call__(self, x1: Tensor[D], x2: Tensor[E], /) -> Tensor[Promoted[D, E]]: ...
    @overload
    def __call__(self, x1: Tensor[F], x2: float, /) -> Tensor[F]: ...
    @overload
    def __call__(self, x1: float, x2: Tensor[F], /) -> Tensor[F]: ...
    @overload
    def __call__(self, x1: Tensor[N], x2: int, /) -> Tensor[N]: ...
    @overload
    def __call__(self, x1: int, x2: Tensor[N], /) -> Tensor[N]: ...


class OfFloats(Protocol):
    """The same, for floating operands alone."""

    @overload
    def __call__(self, x1: Tensor[F], x2: Tensor[F] | float, /) -> Tensor[F]: ...
    @overload
    def __call__(self, x1: float, x2: Tensor[F], /) -> Tensor[F]: ...
    @overload
    def __call__(self, x1: Tensor[F], x2: Tensor[E], /) -> Tensor[Promoted[F, E]]: ...


class Predicate(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /) -> Tensor[Bool]: ...


class Total(Protocol):
    @overload
    def __call__(
        self, x: Tensor[X], /, *, axis: Axes = None, dtype: None = None, keepdims: bool = False
    ) -> Tensor[X]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Exact],
        /,
        *,
        axis: Axes = None,
        dtype: None = None,
        keepdims: bool = False,
    ) -> Tensor[Int64]: ...
    @overload
    def __call__(
        self, x: AnyTensor, /, *, axis: Axes = None, dtype: D, keepdims: bool = False
    ) -> Tensor[D]: ...


class RunningTotal(Protocol):
    @overload
    def __call__(
        self,
        x: Tensor[X],
        /,
        *,
        axis: int | None = None,
        dtype: None = None,
        include_initial: bool = False,
    ) -> Tensor[X]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Exact],
        /,
        *,
        axis: int | None = None,
        dtype: None = None,
        include_initial: bool = False,
    ) -> Tensor[Int64]: ...
    @overload
    def __call__(
        self, x: AnyTensor, /, *, axis: int | None = None, dtype: D, include_initial: bool = False
    ) -> Tensor[D]: ...


class Factory(Protocol):
    @overload
    def __call__(
        self, shape: Shape, *, dtype: None = None, device: Device = None
    ) -> Tensor[tk.Float32]: ...
    @overload
    def __call__(self, shape: Shape, *, dtype: S, device: Device = None) -> Tensor[S]: ...


def typed_by(protocol: Callable[..., _Signature]) -> Callable[[Callable[..., Any]], _Signature]:
    """Give a function the signatures of one of these protocols."""
    return lambda function: cast(_Signature, function)


def standing_for(op: Callable[..., object], name: str, function: Callable[..., object]) -> Any:
    """Give a function that was made for an op its name, and the op's summary."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (op.__doc__ or "").partition("\n\n")[0]
    return function

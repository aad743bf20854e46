"""The standard's Fourier transform extension.

>>> tk.array_api.fft.fftshift(tk.arange(4), axes=0)
tensor([2, 3, 0, 1], dtype=int64)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, overload

import tensorkit as tk
from tensorkit import (
    Complex,
    Complex64,
    Complex128,
    Exact,
    Float32,
    Float64,
    Floating,
    Inexact,
    Tensor,
    TensorOf,
)
from tensorkit.array_api._types import D, standing_for
from tensorkit.fft import fftfreq, rfftfreq

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Norm: TypeAlias = Literal["backward", "ortho", "forward"]
_Ints: TypeAlias = Sequence[int] | None


class _ToComplex(Protocol):
    @overload
    def __call__(
        self,
        x: TensorOf[Exact | Float32 | Complex64],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Complex64]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Float64 | Complex128],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Complex128]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Inexact],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Complex]: ...


class _ToReal(Protocol):
    @overload
    def __call__(
        self,
        x: TensorOf[Exact | Float32 | Complex64],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Float32]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Float64 | Complex128],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Float64]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Inexact],
        /,
        *,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = "backward",
    ) -> Tensor[Floating]: ...


class _SeveralToComplex(Protocol):
    @overload
    def __call__(
        self,
        x: TensorOf[Exact | Float32 | Complex64],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Complex64]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Float64 | Complex128],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Complex128]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Inexact],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Complex]: ...


class _SeveralToReal(Protocol):
    @overload
    def __call__(
        self,
        x: TensorOf[Exact | Float32 | Complex64],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Float32]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Float64 | Complex128],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Float64]: ...
    @overload
    def __call__(
        self,
        x: TensorOf[Inexact],
        /,
        *,
        s: _Ints = None,
        axes: _Ints = None,
        norm: _Norm = "backward",
    ) -> Tensor[Floating]: ...


def _along_one(op: Callable[..., object]) -> Any:
    def transform(
        x: object, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
    ) -> object:
        return op(x, n, axis, norm)

    return standing_for(op, op.__name__, transform)


def _along_several(op: Callable[..., object]) -> Any:
    def transform(
        x: object, /, *, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward"
    ) -> object:
        return op(x, s, axes, norm)

    return standing_for(op, op.__name__, transform)


fft: _ToComplex = _along_one(tk.fft.fft)
ifft: _ToComplex = _along_one(tk.fft.ifft)
rfft: _ToComplex = _along_one(tk.fft.rfft)
ihfft: _ToComplex = _along_one(tk.fft.ihfft)
irfft: _ToReal = _along_one(tk.fft.irfft)
hfft: _ToReal = _along_one(tk.fft.hfft)
fftn: _SeveralToComplex = _along_several(tk.fft.fftn)
ifftn: _SeveralToComplex = _along_several(tk.fft.ifftn)
rfftn: _SeveralToComplex = _along_several(tk.fft.rfftn)
irfftn: _SeveralToReal = _along_several(tk.fft.irfftn)


def fftshift(x: Tensor[D], /, *, axes: int | _Ints = None) -> Tensor[D]:
    """A spectrum with the frequency 0 moved to the middle."""
    return tk.fft.fftshift(x, axes)


def ifftshift(x: Tensor[D], /, *, axes: int | _Ints = None) -> Tensor[D]:
    """The inverse of `fftshift`."""
    return tk.fft.ifftshift(x, axes)

"""Discrete Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from tensorkit._backends.arrays import WIDENED
from tensorkit._backends.devices import DeviceLike
from tensorkit._backends.protocol import Transform
from tensorkit._core.dims import real_axis_of
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.chained import chained
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes.classes import DType, Floating, Real, complex32, complex64, float32, float64
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.terms import (
    COMPLEX_TO_REAL,
    FLOAT_PROMOTED,
    PROMOTED,
    evaluate,
    promote,
)
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.fourier import fourier_transform
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.factories import new_zeros
from tensorkit._ops.creation.ranges import arange
from tensorkit._ops.shape.joining import cat
from tensorkit._ops.shape.rearranging import roll
from tensorkit._ops.shape.splitting import narrow
from tensorkit._shapes.rules import fourier as fourier_shapes

_FUNCTION = Public(Form.FUNCTION, module="fft")
_WITH_OUT = Public(Form.FUNCTION | Form.OUT, module="fft")

_TO_COMPLEX = Rule(PROMOTED(FLOAT_PROMOTED(COMMON), complex32))
_FROM_REAL = _TO_COMPLEX._replace(common=Real, cure="use the transform without the r")
_TO_REAL = Rule(COMPLEX_TO_REAL(_TO_COMPLEX.result))
_FREQUENCIES = Rule(float32, requested=Floating)

_Ints = int | Sequence[int] | None


@structural()
def _transformed(
    input: Array, name: Transform, lengths: tuple[int, ...], axes: tuple[int, ...], norm: str | None
) -> Array:
    return fourier_transform(name, input, lengths, axes, norm)


def _opposite(norm: str | None) -> str:
    """What gives a transform in the other direction the scale that `norm` gives this one."""
    return {"forward": "backward", "ortho": "ortho"}.get(norm or "", "forward")


def _adjoint(
    grad: Operand,
    name: Transform,
    lengths: tuple[int, ...],
    axes: tuple[int, ...],
    norm: str | None,
) -> Tensor[Any]:
    """The transform in the other direction, with the scale of this one."""
    norm = _opposite(norm)
    if name != "irfftn":
        whole = _resize(grad, axes[-1], lengths[-1])
        return _transformed(whole, "fftn" if name == "ifftn" else "ifftn", lengths, axes, norm)
    half = _transformed(grad, "rfftn", lengths, axes, norm)
    narrow(half, axes[-1], 1, (lengths[-1] - 1) // 2).mul_(2)  # These stand for their mirrors too.
    return half


_transformed.derivative(input=_adjoint).batching(
    lambda input, name, lengths, axes, norm: _transformed(
        input, name, lengths, tuple([axis + 1 for axis in axes]), norm
    )
)
_transformed.linear()


def _resize(input: Tensor[D], axis: int, length: int) -> Tensor[D]:
    """`input` cut to a length, or padded to it with zeros."""
    missing = length - input.shape[axis]
    if missing <= 0:
        return narrow(input, axis, 0, length) if missing else input
    shape = (*input.shape[:axis], missing, *input.shape[axis + 1 :])
    return cat((input, new_zeros(input, shape)), axis)


def _axes(input: Tensor[Any], lengths: Sequence[int] | None, dim: _Ints) -> tuple[int, ...]:
    if dim is None:
        count = input.ndim if lengths is None else len(lengths)
        if count > input.ndim:
            raise OpError(f"got {count} lengths in s for a tensor of shape {tuple(input.shape)}")
        return tuple(range(input.ndim - count, input.ndim))
    axes = tuple([real_axis_of(each, input.ndim) for each in as_ints("dim", dim)])
    if len(set(axes)) != len(axes):
        raise OpError(f"needs each dimension at most once, got {dim}")
    if lengths is not None and len(lengths) != len(axes):
        raise OpError(f"needs a length in s for each dimension, got s={lengths} and dim={dim}")
    return axes


def _check_length(length: int) -> None:
    if length < 1:
        raise ArgumentValueError(f"needs a signal of at least one point, got a length of {length}")


def _along_several(
    name: Transform, input: Tensor[Any], s: _Ints, dim: _Ints, norm: str | None
) -> Tensor[Any]:
    given = None if s is None else as_ints("s", s)
    axes, is_to_real = _axes(input, given, dim), name == "irfftn"
    result = evaluate((_TO_REAL if is_to_real else _TO_COMPLEX).result, [input.dtype])
    if not axes:
        if name in ("rfftn", "irfftn"):
            raise OpError("needs at least one dimension to transform")
        return to(input, result, copy=True)
    whole = [input.shape[axis] for axis in axes]
    whole[-1] = 2 * (whole[-1] - 1) if is_to_real else whole[-1]
    lengths = tuple(
        [old if new == -1 else new for old, new in zip(whole, given or whole, strict=True)]
    )
    _check_length(min(lengths))

    compute = FLOAT_PROMOTED.compute(input.dtype)
    input = to(input, promote(compute, complex64) if is_to_real else WIDENED.get(compute, compute))
    for axis, length in zip(axes, lengths, strict=True):
        input = _resize(input, axis, length // 2 + 1 if is_to_real and axis == axes[-1] else length)
    return to(_transformed(input, name, lengths, axes, norm), result)


def _along_one(
    name: Transform, input: Tensor[Any], n: int | None, dim: int, norm: str | None
) -> Tensor[Any]:
    if n is not None:
        _check_length(n)  # Here, -1 does not stand for the default.
    return _along_several(name, input, n, dim, norm)


@shape_rule(fourier_shapes.fft)
@composite(_TO_COMPLEX, _WITH_OUT)
def fft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    r"""The discrete Fourier transform along one dimension.

    .. math:: y_k = \sum_{j=0}^{n-1} x_j \, e^{-2 \pi i j k / n}

    :param n: The length to cut the input to, or to pad it to with zeros. By default, its own.

    >>> tk.fft.fft(tk.tensor([0j, 1, 2, 3]))
    tensor([ 6.+0.j, -2.+2.j, -2.+0.j, -2.-2.j], dtype=complex64)
    """
    return _along_one("fftn", input, n, dim, norm)


@shape_rule(fourier_shapes.fft)
@composite(_TO_COMPLEX, _WITH_OUT)
def ifft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    r"""The inverse of :func:`fft.fft`.

    .. math:: y_j = \frac{1}{n} \sum_{k=0}^{n-1} x_k \, e^{2 \pi i j k / n}

    :param n: The length to cut the input to, or to pad it to with zeros. By default, its own.

    >>> tk.fft.ifft(tk.tensor([6, -2 + 2j, -2, -2 - 2j]))
    tensor([0.+0.j, 1.+0.j, 2.+0.j, 3.+0.j], dtype=complex64)
    """
    return _along_one("ifftn", input, n, dim, norm)


@shape_rule(fourier_shapes.rfft)
@composite(_FROM_REAL, _WITH_OUT)
def rfft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    r"""The first half of the :func:`fft.fft` of a real signal. The rest would mirror it.

    .. math:: y_k = \sum_{j=0}^{n-1} x_j \, e^{-2 \pi i j k / n}, \quad 0 \le k \le n / 2

    :param n: The length to cut the input to, or to pad it to with zeros. By default, its own.

    >>> tk.fft.rfft(tk.tensor([0, 1, 2, 3]))
    tensor([ 6.+0.j, -2.+2.j, -2.+0.j], dtype=complex64)
    """
    return _along_one("rfftn", input, n, dim, norm)


@shape_rule(fourier_shapes.irfft)
@composite(_TO_REAL, _WITH_OUT)
def irfft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The real signal whose :func:`fft.rfft` is given.

    Imaginary parts that no real signal could give, as at frequency 0, are ignored.

    :param n: The length of the signal. By default it is even: ``2 * (m - 1)`` for ``m`` inputs.

    >>> tk.fft.irfft(tk.tensor([6, -2 + 2j, -2]))
    tensor([0., 1., 2., 3.], dtype=float32)
    """
    return _along_one("irfftn", input, n, dim, norm)


@shape_rule(fourier_shapes.irfft)
@composite(_TO_REAL, _WITH_OUT)
def hfft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    r"""The real :func:`fft.fft` of a Hermitian signal, given the first half of that signal.

    .. math:: y_k = \sum_{j=0}^{n-1} x_j \, e^{-2 \pi i j k / n}, \quad x_{n-j} = \overline{x_j}

    :param n: The length of the whole signal. By default, ``2 * (m - 1)`` for ``m`` inputs.

    >>> tk.fft.hfft(tk.tensor([1, 2, 3]))
    tensor([ 8., -2.,  0., -2.], dtype=float32)
    """
    return _along_one("irfftn", input.conj_physical(), n, dim, _opposite(norm))


@shape_rule(fourier_shapes.rfft)
@composite(_FROM_REAL._replace(cure="use ifft"), _WITH_OUT)
def ihfft(
    input: Operand,
    n: int | None = None,
    dim: int = -1,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The inverse of :func:`fft.hfft`: the first half of the :func:`fft.ifft` of a real input.

    :param n: The length to cut the input to, or to pad it to with zeros. By default, its own.

    >>> tk.fft.ihfft(tk.tensor([8, -2, 0, -2])).real
    tensor([1., 2., 3.], dtype=float32)
    """
    return _along_one("rfftn", input, n, dim, _opposite(norm)).conj_physical()


@shape_rule(fourier_shapes.fftn)
@composite(_TO_COMPLEX, _WITH_OUT)
def fft2(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] = (-2, -1),
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The :func:`fft.fft` along each of two dimensions.

    :param dim: The dimensions to transform.

    >>> tk.fft.fft2(tk.tensor([[1, 2], [3, 4]])).real
    tensor([[10., -2.],
            [-4.,  0.]], dtype=float32)
    """
    return _along_several("fftn", input, s, dim, norm)


@shape_rule(fourier_shapes.fftn)
@composite(_TO_COMPLEX, _WITH_OUT)
def ifft2(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] = (-2, -1),
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The inverse of :func:`fft.fft2`.

    :param dim: The dimensions to transform.

    >>> tk.fft.ifft2(tk.tensor([[10, -2], [-4, 0]])).real
    tensor([[1., 2.],
            [3., 4.]], dtype=float32)
    """
    return _along_several("ifftn", input, s, dim, norm)


@shape_rule(fourier_shapes.rfftn)
@composite(_FROM_REAL, _WITH_OUT)
def rfft2(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] = (-2, -1),
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The :func:`fft.fft2` of a real signal, with only the first half of the last of ``dim``.

    :param dim: The dimensions to transform.

    >>> tk.fft.rfft2(tk.ones(4, 6)).shape
    tensorkit.Size([4, 4])
    """
    return _along_several("rfftn", input, s, dim, norm)


@shape_rule(fourier_shapes.irfftn)
@composite(_TO_REAL, _WITH_OUT)
def irfft2(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] = (-2, -1),
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The real signal whose :func:`fft.rfft2` is given.

    :param s: The lengths of the signal. -1 or ``None`` keeps the input's, except that the last is
        then even, as in :func:`fft.irfft`.
    :param dim: The dimensions to transform.

    >>> tk.fft.irfft2(tk.fft.rfft2(tk.ones(2, 3)), s=(2, 3))
    tensor([[1., 1., 1.],
            [1., 1., 1.]], dtype=float32)
    """
    return _along_several("irfftn", input, s, dim, norm)


@shape_rule(fourier_shapes.fftn)
@composite(_TO_COMPLEX, _WITH_OUT)
def fftn(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The :func:`fft.fft` along each of any number of dimensions.

    :param dim: The dimensions to transform. By default, as many of the last as ``s`` has, or all.

    >>> tk.fft.fftn(tk.ones(2, 2, 2))[0, 0].real
    tensor([8., 0.], dtype=float32)
    """
    return _along_several("fftn", input, s, dim, norm)


@shape_rule(fourier_shapes.fftn)
@composite(_TO_COMPLEX, _WITH_OUT)
def ifftn(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The inverse of :func:`fft.fftn`.

    :param dim: The dimensions to transform. By default, as many of the last as ``s`` has, or all.

    >>> tk.fft.ifftn(tk.ones(2, 2, 2))[0, 0].real
    tensor([1., 0.], dtype=float32)
    """
    return _along_several("ifftn", input, s, dim, norm)


@shape_rule(fourier_shapes.rfftn)
@composite(_FROM_REAL, _WITH_OUT)
def rfftn(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The :func:`fft.fftn` of a real signal, with only the first half of the last of ``dim``.

    :param dim: The dimensions to transform. By default, as many of the last as ``s`` has, or all.

    >>> tk.fft.rfftn(tk.ones(2, 4, 6)).shape
    tensorkit.Size([2, 4, 4])
    """
    return _along_several("rfftn", input, s, dim, norm)


@shape_rule(fourier_shapes.irfftn)
@composite(_TO_REAL, _WITH_OUT)
def irfftn(
    input: Operand,
    s: int | Sequence[int] | None = None,
    dim: int | Sequence[int] | None = None,
    norm: Literal["backward", "forward", "ortho"] | None = None,
) -> Tensor[Result]:
    """The real signal whose :func:`fft.rfftn` is given.

    :param s: The lengths of the signal, as for :func:`fft.irfft2`.
    :param dim: The dimensions to transform. By default, as many of the last as ``s`` has, or all.

    >>> tk.fft.irfftn(tk.fft.rfftn(tk.ones(2, 4, 5)), s=(2, 4, 5)).shape
    tensorkit.Size([2, 4, 5])
    """
    return _along_several("irfftn", input, s, dim, norm)


def _check_count(n: int) -> None:
    if n < 0:
        raise ArgumentValueError(f"needs a number of samples that is not negative, got {n}")


@chained
def _frequencies(places: Operand, n: int, wraps: bool, spacing: float, dtype: DType) -> Operand:
    cycles = places.where(places < n - n // 2, places - n) if wraps else places
    return to(cycles / (n * spacing), dtype)


@shape_rule(fourier_shapes.fftfreq)
@composite(_FREQUENCIES, _WITH_OUT)
def fftfreq(
    n: int, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    r"""The frequency that each output of :func:`fft.fft` stands for. The negative ones come last.

    .. math:: y_k = \frac{k}{n d} \text{ if } 2k < n, \text{ else } \frac{k - n}{n d}

    :param n: The number of samples.
    :param d: The time between samples.

    >>> tk.fft.fftfreq(4)
    tensor([ 0.00,  0.25, -0.50, -0.25], dtype=float32)
    """
    _check_count(n)
    places = arange(n, dtype=float64, device=device)
    return _frequencies(places=places, n=n, wraps=True, spacing=d, dtype=dtype or float32)


@shape_rule(fourier_shapes.rfftfreq)
@composite(_FREQUENCIES, _WITH_OUT)
def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor[Result]:
    r"""The frequency that each output of :func:`fft.rfft` stands for.

    .. math:: y_k = \frac{k}{n d}, \quad 0 \le k \le n / 2

    :param n: The number of samples.
    :param d: The time between samples.

    >>> tk.fft.rfftfreq(4, d=0.5)
    tensor([0.0, 0.5, 1.0], dtype=float32)
    """
    _check_count(n)
    places = arange(n // 2 + 1, dtype=float64, device=device)
    return _frequencies(places=places, n=n, wraps=False, spacing=d, dtype=dtype or float32)


def _rolled_by_half(input: Tensor[D], dim: _Ints, sign: int) -> Tensor[D]:
    dims = range(input.ndim) if dim is None else as_ints("dim", dim)
    if not dims:
        raise OpError("needs at least one dimension to shift")
    shifts = [sign * (input.shape[real_axis_of(each, input.ndim)] // 2) for each in dims]
    return roll(input, shifts, dims)


@shape_rule(fourier_shapes.shift)
@composite(None, _FUNCTION)
def fftshift(input: Tensor[D], dim: int | Sequence[int] | None = None) -> Tensor[D]:
    """Reorder a transform so that its frequencies ascend, with 0 in the middle.

    :param dim: The dimensions to reorder. By default, all.

    >>> tk.fft.fftshift(tk.tensor([0, 1, 2, -2, -1]))
    tensor([-2, -1,  0,  1,  2], dtype=int64)
    """
    return _rolled_by_half(input, dim, 1)


@shape_rule(fourier_shapes.shift)
@composite(None, _FUNCTION)
def ifftshift(input: Tensor[D], dim: int | Sequence[int] | None = None) -> Tensor[D]:
    """The inverse of :func:`fft.fftshift`.

    :param dim: The dimensions to reorder. By default, all.

    >>> tk.fft.ifftshift(tk.tensor([-2, -1, 0, 1, 2]))
    tensor([ 0,  1,  2, -2, -1], dtype=int64)
    """
    return _rolled_by_half(input, dim, -1)

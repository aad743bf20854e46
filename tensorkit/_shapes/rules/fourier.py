"""Fourier transforms."""

from __future__ import annotations

from tensorkit._shapes.checks import Dims, along, listed, require, shape_from
from tensorkit._shapes.shape import Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, less


def _transformed(
    input: Shape, sizes: Dims | None, dim: Dims | None, halves: bool, doubles: bool
) -> Shape:
    """The last axis of a real signal's spectrum is halved, and doubled on the way back."""
    if dim is None:
        count = input.ndim if sizes is None else len(listed(sizes))
        dim = range(-count, 0)
    axes = listed(dim)
    lengths = (-1,) * len(axes) if sizes is None else listed(sizes)
    require(len(axes) == len(lengths), "needs a size for each dimension")
    result = along(input, axes)
    for place, (axis, length) in enumerate(zip(axes, lengths, strict=True), 1):
        is_last, present = place == len(axes), input[axis]
        if length == -1:
            length = 2 * (present - 1) if doubles and is_last else present
        require(not less(length, 1), f"cannot transform {length} points")
        result = result.replace(axis, length // 2 + 1 if halves and is_last else length)
    return result


def _one(n: Dim | None) -> Dims | None:
    require(n != -1, "cannot transform -1 points")
    return None if n is None else (n,)


def fft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return fftn(input, _one(n), (dim,))


def rfft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return rfftn(input, _one(n), (dim,))


def irfft(input: Shape, n: Dim | None, dim: Dim) -> Shape:
    return irfftn(input, _one(n), (dim,))


def fftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=False, doubles=False)


def rfftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=True, doubles=False)


def irfftn(input: Shape, s: Dims | None, dim: Dims | None) -> Shape:
    return _transformed(input, s, dim, halves=False, doubles=True)


def fftfreq(n: Dim) -> Shape:
    return shape_from((n,))


def rfftfreq(n: Dim) -> Shape:
    return Shape(fftfreq(n)[0] // 2 + 1)


def shift(input: Shape, dim: Dims | None) -> Shape:
    if dim is not None and dim is not UNKNOWN and not input.variadic:
        input.locate(*listed(dim))
    return input

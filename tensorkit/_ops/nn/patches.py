"""Moving the pixels of an image into channels, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorkit._backends.placement import device_of, empty
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    Operand,
    Result,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.convolution import col2im, im2col
from tensorkit._kernels.elementwise import copy_elements, full_array
from tensorkit._kernels.sliding import Windows
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.window_options import check_rank, per_side
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._shapes.rules import images as image_shapes


def _as_columns(patches: Array, windows: Sequence[Windows]) -> Array:
    """A view of a row-major (batch, features, windows), with the axes that `im2col` gives."""
    sizes, numbers = [each.size for each in windows], [each.number for each in windows]
    return np.moveaxis(patches.reshape(patches.shape[0], -1, *sizes, *numbers), 0, 3)


@structural()
def _unfolded(input: Array, windows: Sequence[Windows]) -> Array:
    (rows, columns), device = windows, device_of(input)
    shape = input.shape[0], input.shape[1] * rows.size * columns.size, rows.number * columns.number
    result = empty(shape, input.dtype, device)
    if result.size:
        copy_elements(im2col(input, windows), _as_columns(result, windows), device)
    return result


@structural()
def _folded(input: Array, size: tuple[int, ...], windows: Sequence[Windows]) -> Array:
    """The transpose of `_unfolded`."""
    channels = input.shape[1] // (windows[0].size * windows[1].size)
    result = full_array((input.shape[0], channels, *size), input.dtype, device_of(input), 0)
    if result.size:
        col2im(_as_columns(input, windows), result, windows)
    return result


_unfolded.derivative(
    input=lambda grad, input_shape, windows: _folded(grad, input_shape[2:], windows)
).batching(
    lambda input, windows: _unfolded(input.flatten(0, 1), windows).unflatten(0, input.shape[:2])
).linear()
_folded.derivative(input=lambda grad, windows: _unfolded(grad, windows)).batching(
    lambda input, size, windows: _folded(input.flatten(0, 1), size, windows).unflatten(
        0, input.shape[:2]
    )
).linear()


def _windows(
    size: Sequence[int], kernel_size: object, dilation: object, padding: object, stride: object
) -> tuple[Windows, ...]:
    options = (
        per_side("kernel_size", kernel_size, 2, least=1),
        per_side("stride", stride, 2, least=1),
        per_side("dilation", dilation, 2, least=1),
        per_side("padding", padding, 2, least=0),
    )
    windows = []
    for length, *own in zip(size, *options, strict=True):
        each = Windows._make([*own, 0])
        if (room := length + 2 * each.before - each.reach) < 0:
            raise OpError(f"cannot fit a window that spans {each.reach} in an image of {(*size,)}")
        windows.append(each._replace(number=room // each.stride + 1))
    return tuple(windows)


@shape_rule(image_shapes.unfold)
@composite(ANY, FUNCTIONAL)
def unfold(
    input: Operand,
    kernel_size: int | Sequence[int],
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
) -> Tensor[Result]:
    """Copy each window that slides over an image into a column.

    The result has the shape ``([batch,] channels * taps of a window, windows)``.

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param padding: How many zeros to add at each edge.

    >>> tk.nn.functional.unfold(tk.tensor([[[1.0, 2.0, 3.0]]]), (1, 2))
    tensor([[1., 2.],
            [2., 3.]], dtype=float32)
    """
    check_rank(input, 2)
    if 0 in input.shape[-3:]:
        raise OpError(f"allows only the batch to be empty, got shape {tuple(input.shape)}")
    windows = _windows(input.shape[-2:], kernel_size, dilation, padding, stride)
    result = _unfolded(to_opmath(input if input.ndim == 4 else input[None]), windows)
    return to_dtype(result if input.ndim == 4 else result[0], input.dtype)


@shape_rule(image_shapes.fold)
@composite(ANY, FUNCTIONAL)
def fold(
    input: Operand,
    output_size: int | Sequence[int],
    kernel_size: int | Sequence[int],
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
) -> Tensor[Result]:
    """Add columns back where :func:`nn.functional.unfold` would take them from.

    :param input: The columns, of shape ``([batch,] channels * taps of a window, windows)``.
    :param output_size: The height and width of the image.
    :param padding: How far the windows reach beyond each edge.

    >>> tk.nn.functional.fold(tk.tensor([[1.0, 2.0], [2.0, 3.0]]), (1, 3), (1, 2))
    tensor([[[1., 4., 3.]]], dtype=float32)
    """
    size, shape = per_side("output_size", output_size, 2, least=0), tuple(input.shape)
    rows, columns = windows = _windows(size, kernel_size, dilation, padding, stride)
    taps, number = rows.size * columns.size, rows.number * columns.number
    if len(shape) not in (2, 3) or not shape[-2] or shape[-2] % taps or shape[-1] != number:
        raise OpError(
            f"needs an input of shape ([batch,] channels * {taps}, {number}), got {shape}"
        )
    result = _folded(to_opmath(input if input.ndim == 3 else input[None]), size, windows)
    return to_dtype(result if input.ndim == 3 else result[0], input.dtype)


def _regrouped(
    input: Operand, split: Sequence[int], order: Sequence[int], merged: Sequence[int]
) -> Operand:
    """A copy of images, whose dimensions are split in five, put in this order and merged."""
    leading = input.shape[:-3]
    parts = input.reshape(math.prod(leading), *split).permute(0, *order)
    return (parts.clone() if parts.is_contiguous() else parts.contiguous()).view(*leading, *merged)


def _check_factor(input: Operand, factor: int) -> None:
    if input.ndim < 3 or factor < 1:
        raise ArgumentValueError(
            f"needs at least 3 dimensions and a positive factor, got {input.ndim} and {factor}"
        )


@shape_rule(image_shapes.pixel_shuffle)
@composite(ANY, FUNCTIONAL)
def pixel_shuffle(input: Operand, upscale_factor: int) -> Tensor[Result]:
    """Spread each run of ``r * r`` channels over a square of pixels.

    :param input: An image of shape ``(..., channels * r * r, height, width)``.
    :param upscale_factor: The factor ``r`` by which both sides grow.

    >>> tk.nn.functional.pixel_shuffle(tk.arange(4).reshape(4, 1, 1), 2)
    tensor([[[0, 1],
             [2, 3]]], dtype=int64)
    """
    _check_factor(input, r := upscale_factor)
    given, height, width = input.shape[-3:]
    channels, rest = divmod(given, r * r)
    if rest:
        raise OpError(f"needs a multiple of {r * r} channels, got shape {tuple(input.shape)}")
    split = channels, r, r, height, width
    return _regrouped(input, split, (1, 4, 2, 5, 3), (channels, height * r, width * r))


@shape_rule(image_shapes.pixel_unshuffle)
@composite(ANY, FUNCTIONAL)
def pixel_unshuffle(input: Operand, downscale_factor: int) -> Tensor[Result]:
    """Gather squares of pixels into channels, undoing :func:`nn.functional.pixel_shuffle`.

    :param input: An image of shape ``(..., channels, height * r, width * r)``.
    :param downscale_factor: The factor ``r`` by which both sides shrink.

    >>> tk.nn.functional.pixel_unshuffle(tk.arange(4).reshape(1, 2, 2), 2).shape
    tensorkit.Size([4, 1, 1])
    """
    _check_factor(input, r := downscale_factor)
    if input.shape[-2] % r or input.shape[-1] % r:
        raise OpError(f"needs sides that are multiples of {r}, got shape {tuple(input.shape)}")
    channels, height, width = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    split = channels, height, r, width, r
    return _regrouped(input, split, (1, 3, 5, 2, 4), (channels * r * r, height, width))

"""The maximum or the average of each window of a signal, an image or a volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, overload

import numpy as np

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import REAL_NUMBER
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.native import pooling as native
from tensorkit._kernels.sliding import (
    Windows,
    maxima_positions,
    pool_windows,
    unpool_windows,
)
from tensorkit._ops.creation.ranges import arange
from tensorkit._ops.indexing.positions import are_ordinary
from tensorkit._ops.nn.layer_activation import FUNCTIONAL, FUNCTIONAL_WITH_OUT
from tensorkit._ops.nn.window_options import check_rank, per_side
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._shapes.rules import windows as window_shapes


def _is_native(input: Array, windows: Sequence[Windows]) -> bool:
    return native.suits(input, input.shape[-len(windows) :], windows)


@structural()
def _sums(input: Array, windows: Sequence[Windows]) -> Array:
    if _is_native(input, windows):
        return native.pool(input, windows, "add")
    return pool_windows(np.add, input, windows)


@structural()
def _unpooled(input: Array, lengths: Sequence[int], windows: Sequence[Windows]) -> Array:
    """The transpose of `_sums`, whose input has last axes of these lengths."""
    if native.suits(input, lengths, windows):
        return native.unpool(input, lengths, windows)
    return unpool_windows(input, lengths, windows)


_sums.derivative(
    input=lambda grad, input_shape, windows: _unpooled(grad, input_shape[-len(windows) :], windows)
).batching(lambda input, windows: _sums(input, windows))
_sums.linear()
_unpooled.derivative(input=lambda grad, windows: _sums(grad, windows)).batching(
    lambda input, lengths, windows: _unpooled(input, lengths, windows)
)
_unpooled.linear()


@structural()
def _maxima(input: Array, windows: Sequence[Windows]) -> Array:
    if _is_native(input, windows):
        return native.pool(input, windows, "max")
    return pool_windows(np.maximum, input, windows)


@structural()
def _maxima_positions(input: Array, windows: Sequence[Windows]) -> Array:
    if _is_native(input, windows):
        return native.pool(input, windows, "where")
    return maxima_positions(input, windows)


@structural()
def _routed(grad: Array, input: Array, windows: Sequence[Windows]) -> Array:
    """`_to_winners` in one pass, for tensors that no transform follows."""
    return native.pool(input, windows, "where", grad)


_routed.derivative(grad=None, input=None).batching(
    lambda grad, input, windows: _to_winners(grad, input, windows)
)


def _to_winners(grad: Operand, input: Operand, windows: Sequence[Windows]) -> Operand:
    """As in PyTorch, a window's whole gradient goes to its first maximum."""
    if are_ordinary(grad, input) and _is_native(input._data, windows):
        return _routed(grad, input, windows)
    winners, first = _maxima_positions(input, windows), -len(windows)
    if any(each.dilation > 1 and each.before for each in windows):
        # Such a window can straddle the input, and then has no winner.
        is_empty = _sums(input.new_ones(input.shape[first:]), windows) == 0
        grad, winners = grad.masked_fill(is_empty, 0), winners.masked_fill(is_empty, 0)
    planes = grad.new_zeros(input.shape).flatten(first)
    return planes.scatter_add(-1, winners.flatten(first), grad.flatten(first)).reshape(input.shape)


_maxima.derivative(input=_to_winners).batching(lambda input, windows: _maxima(input, windows))
_maxima_positions.derivative(input=None).batching(
    lambda input, windows: _maxima_positions(input, windows)
)


def window_maxima(
    input: Operand, windows: Sequence[Windows], return_indices: bool
) -> Operand | tuple[Operand, Operand]:
    values = to_opmath(input)
    maxima = to_dtype(_maxima(values, windows), input.dtype)
    return (maxima, _maxima_positions(values, windows)) if return_indices else maxima


def _windows(
    input: Operand,
    sides: int,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None,
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    ceil_mode: bool,
) -> list[Windows]:
    sizes = per_side("kernel_size", kernel_size, sides, least=1)
    strides = per_side(
        "stride", as_ints("stride", () if stride is None else stride) or sizes, sides, 1
    )
    paddings = per_side("padding", padding, sides, least=0)
    dilations = per_side("dilation", dilation, sides, least=1)
    check_rank(input, sides)
    shape, windows = tuple(input.shape), []
    if 0 in shape[-sides - 1 :]:
        raise OpError(f"allows only the batch to be empty, got shape {shape}")
    for length, *options in zip(shape[-sides:], sizes, strides, dilations, paddings, strict=True):
        each = Windows._make([*options, 0])
        if each.before > each.size // 2:
            raise OpError(f"needs a padding of at most half of {sizes}, got {paddings}")
        room = length + 2 * each.before - each.reach + (each.stride - 1) * ceil_mode
        number = room // each.stride + 1
        if ceil_mode and (number - 1) * each.stride >= length + each.before:
            number -= 1  # It would start beyond the input.
        if number < 1:
            raise OpError(f"cannot fit a window that spans {each.reach} in shape {shape}")
        windows.append(each._replace(number=number))
    return windows


@overload
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor[Result]: ...
@overload
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@overload
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None,
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    ceil_mode: bool,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.pooling(1))
@composite(REAL_NUMBER, FUNCTIONAL)
def max_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """The largest element of each window that slides along a signal. NaN wins.

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How far the windows may reach beyond each edge, up to half their size.
    :param return_indices: Whether also to give the position of each maximum in its signal.

    >>> tk.nn.functional.max_pool1d(tk.tensor([[1.0, 3.0, 2.0, 0.0]]), 2)
    tensor([[3., 2.]], dtype=float32)
    """
    windows = _windows(input, 1, kernel_size, stride, padding, dilation, ceil_mode)
    return window_maxima(input, windows, return_indices)


@overload
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor[Result]: ...
@overload
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@overload
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None,
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    ceil_mode: bool,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.pooling(2))
@composite(REAL_NUMBER, FUNCTIONAL)
def max_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """The largest element of each window that slides over an image. NaN wins.

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How far the windows may reach beyond each edge, up to half their size.
    :param return_indices: Whether also to give the position of each maximum in its plane, counted
        row by row.

    >>> tk.nn.functional.max_pool2d(tk.arange(8.0).reshape(1, 2, 4), 2)
    tensor([[[5., 7.]]], dtype=float32)
    """
    windows = _windows(input, 2, kernel_size, stride, padding, dilation, ceil_mode)
    return window_maxima(input, windows, return_indices)


@overload
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor[Result]: ...
@overload
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@overload
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None,
    padding: int | Sequence[int],
    dilation: int | Sequence[int],
    ceil_mode: bool,
    return_indices: Literal[True],
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.pooling(3))
@composite(REAL_NUMBER, FUNCTIONAL)
def max_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """The largest element of each window that slides through a volume. NaN wins.

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How far the windows may reach beyond each edge, up to half their size.
    :param return_indices: Whether also to give the position of each maximum in its volume, counted
        row by row.

    >>> tk.nn.functional.max_pool3d(tk.arange(8.0).reshape(1, 2, 2, 2), 2)
    tensor([[[[7.]]]], dtype=float32)
    """
    windows = _windows(input, 3, kernel_size, stride, padding, dilation, ceil_mode)
    return window_maxima(input, windows, return_indices)


def _counts(input: Operand, axis: int, windows: Windows, count_padding: bool) -> Operand:
    """How many elements each window on an axis averages."""
    margin = windows.before * count_padding
    starts: Operand = arange(windows.number, dtype=d.int64, device=input.device)
    starts = starts * windows.stride - windows.before
    return (starts + windows.size).clamp_max(input.shape[axis] + margin) - starts.clamp_min(-margin)


def _averages(
    input: Operand,
    windows: Sequence[Windows],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Operand:
    if divisor_override == 0:
        raise ArgumentValueError("needs a divisor_override other than 0")
    is_exact = isinstance(input.dtype, d.Integer)
    sums = _sums(to_opmath(input, d.int64 if is_exact else None), windows)
    divisor: Operand | int = divisor_override or math.prod([each.size for each in windows])
    is_uneven = ceil_mode or (not count_include_pad and any(each.before for each in windows))
    if divisor_override is None and is_uneven:
        counts = _counts(input, -len(windows), windows[0], count_include_pad)
        for axis, each in enumerate(windows[1:], 1 - len(windows)):
            counts = counts[..., None] * _counts(input, axis, each, count_include_pad)
        divisor = to_dtype(counts, sums.dtype)
    averages = sums.div(divisor, rounding_mode="trunc") if is_exact else sums / divisor
    return to_dtype(averages, input.dtype)


@shape_rule(window_shapes.pooling(1))
@composite(REAL_NUMBER, FUNCTIONAL)
def avg_pool1d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor[Result]:
    """The average of each window that slides along a signal. Integers round toward zero.

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How many zeros to add at each end, up to half of ``kernel_size``.
    :param count_include_pad: Whether those zeros count in the divisor.

    >>> tk.nn.functional.avg_pool1d(tk.arange(4.0)[None], 2)
    tensor([[0.5, 2.5]], dtype=float32)
    """
    windows = _windows(input, 1, kernel_size, stride, padding, 1, ceil_mode)
    return _averages(input, windows, ceil_mode, count_include_pad, None)


@shape_rule(window_shapes.pooling(2))
@composite(REAL_NUMBER, FUNCTIONAL_WITH_OUT)
def avg_pool2d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor[Result]:
    """The average of each window that slides over an image. Integers round toward zero.

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How many zeros to add at each edge, up to half of ``kernel_size``.
    :param count_include_pad: Whether those zeros count in the divisor.
    :param divisor_override: What to divide each sum by, in place of the count.

    >>> tk.nn.functional.avg_pool2d(tk.arange(8.0).reshape(1, 2, 4), 2)
    tensor([[[2.5, 4.5]]], dtype=float32)
    """
    windows = _windows(input, 2, kernel_size, stride, padding, 1, ceil_mode)
    return _averages(input, windows, ceil_mode, count_include_pad, divisor_override)


@shape_rule(window_shapes.pooling(3))
@composite(REAL_NUMBER, FUNCTIONAL_WITH_OUT)
def avg_pool3d(
    input: Operand,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor[Result]:
    """The average of each window that slides through a volume. Integers round toward zero.

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param stride: The step between windows. ``None`` means ``kernel_size``.
    :param padding: How many zeros to add at each face, up to half of ``kernel_size``.
    :param count_include_pad: Whether those zeros count in the divisor.
    :param divisor_override: What to divide each sum by, in place of the count.

    >>> tk.nn.functional.avg_pool3d(tk.arange(8.0).reshape(1, 2, 2, 2), 2)
    tensor([[[[3.5]]]], dtype=float32)
    """
    windows = _windows(input, 3, kernel_size, stride, padding, 1, ceil_mode)
    return _averages(input, windows, ceil_mode, count_include_pad, divisor_override)

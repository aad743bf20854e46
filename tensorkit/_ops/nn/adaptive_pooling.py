"""Pooling to a given size, over nearly equal windows that may overlap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, overload

from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Operand,
    Result,
)
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.sliding import Windows
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.indexing.positions import take_at
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.pooling import window_maxima
from tensorkit._ops.nn.window_options import check_rank, corner_of, per_side
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.shape.joining import cat
from tensorkit._shapes.rules import windows as window_shapes

# Up to this many windows, an op for each is quicker than copying them all side by side.
_FEW_WINDOWS = 32
# Up to this many elements, it never is.
_FEW_ELEMENTS = 512


def _output_sizes(input: Operand, output_size: object, sides: int) -> tuple[int, ...]:
    check_rank(input, sides)
    if isinstance(output_size, tuple | list):
        if len(output_size) != sides:
            raise ArgumentValueError(
                f"needs an int or {sides} for output_size, got {len(output_size)}"
            )
        pairs = zip(input.shape[-sides:], output_size, strict=True)
        output_size = [old if new is None else new for old, new in pairs]
    sizes = per_side("output_size", output_size, sides, least=0)
    if 0 in input.shape[-sides:]:
        raise OpError(f"cannot pool a side of length 0, got shape {tuple(input.shape)}")
    input.new_empty((*input.shape[:-sides], *sizes))  # Refuses an absurd size before any work.
    return sizes


def _nothing_pooled(input: Operand, sizes: Sequence[int]) -> Operand:
    """An empty result that, unlike new zeros, stays in the graph."""
    return corner_of(input, len(sizes)).expand(*input.shape[: -len(sizes)], *sizes).clone()


def _taps(input: Operand, length: int, number: int) -> tuple[Operand, Operand]:
    """A row of places for each window, as long as the widest, and where each window stops."""
    widest = (length - math.gcd(length, number) - 1) // number + 2
    bounds: Operand = positions(number + 1, input.device)[:, None] * length
    return bounds[:-1] // number + positions(widest, input.device), -(-bounds[1:] // number)


def _averaged_at_once(input: Operand, axis: int, number: int) -> Operand:
    length, trailing = input.shape[axis], [1] * (input.ndim - axis - 1)
    places, stops = _taps(input, length, number)
    taps = take_at(input, (places.clamp_max(length - 1),), axis)
    sums = taps.masked_fill((places >= stops).reshape(*places.shape, *trailing), 0).sum(axis + 1)
    return sums / to_dtype(stops - places[:, :1], input.dtype).reshape(number, *trailing)


def _parts(input: Operand, axis: int, number: int) -> list[Operand]:
    length = input.shape[axis]
    spans = [slice(i * length // number, -(-(i + 1) * length // number)) for i in range(number)]
    return [input[(*[slice(None)] * axis, span)] for span in spans]


def _adaptive_average(input: Operand, axis: int, number: int) -> Operand:
    """`input` with an axis cut into `number` nearly equal parts, and each averaged."""
    length = input.shape[axis]
    if length % number == 0:
        shape = (*input.shape[:axis], number, length // number, *input.shape[axis + 1 :])
        return input.reshape(shape).mean(axis + 1)
    if number > _FEW_WINDOWS or input.numel() <= _FEW_ELEMENTS:
        return _averaged_at_once(input, axis, number)
    return cat(tuple([x.mean(axis, keepdim=True) for x in _parts(input, axis, number)]), axis)


def adaptive_averages(input: Operand, output_size: object, sides: int) -> Operand:
    sizes = _output_sizes(input, output_size, sides)
    if 0 in sizes or not input.numel():
        return _nothing_pooled(input, sizes)
    passes, result = enumerate(sizes, input.ndim - sides), to_opmath(input)
    if set(sizes) == {1}:
        return to_dtype(result.mean(tuple(range(-sides, 0)), keepdim=True), input.dtype)
    # With the sides that grow last, nothing on the way is larger than the input or the result.
    for axis, number in sorted(passes, key=lambda each: each[1] > input.shape[each[0]]):
        result = _adaptive_average(result, axis, number)
    return to_dtype(result, input.dtype)


def _adaptive_maxima(
    input: Operand, output_size: object, sides: int, return_indices: bool
) -> Operand | tuple[Operand, Operand]:
    sizes, lengths = _output_sizes(input, output_size, sides), input.shape[-sides:]
    if 0 in input.shape[1:]:
        raise OpError(f"allows only the batch to be empty, got shape {tuple(input.shape)}")
    if 0 in sizes or not input.numel():
        nothing = _nothing_pooled(input, sizes)
        return (nothing, nothing.long()) if return_indices else nothing
    pairs = list(zip(lengths, sizes, strict=True))
    are_wide = all(number <= min(_FEW_WINDOWS, length // 8) for length, number in pairs)
    if are_wide and not (return_indices or is_transformed(input._key)):  # So ties do not matter.
        for axis, number in enumerate(sizes, input.ndim - sides):
            parts = _parts(input, axis, number)
            input = cat(tuple([part.amax(axis, keepdim=True) for part in parts]), axis)
        return input
    if not any(length % number for length, number in pairs):
        windows = [Windows(length // n, length // n, 1, 0, n) for length, n in pairs]
        return window_maxima(input, windows, return_indices)
    # Side by side, with the short ones repeating their last element, the windows are regular.
    places, windows = positions(1, input.device)[0], []
    for length, number in pairs:
        taps, stops = _taps(input, length, number)
        places = places[..., None] * length + taps.minimum(stops - 1).flatten()
        windows.append(Windows(taps.shape[1], taps.shape[1], 1, 0, number))
    spread = take_at(input.flatten(-sides), (places,), input.ndim - sides)
    found = window_maxima(spread, windows, return_indices)
    return (found[0], places.take(found[1])) if isinstance(found, tuple) else found


@shape_rule(window_shapes.adaptive_pooling(1))
@composite(FLOATING, FUNCTIONAL)
def adaptive_avg_pool1d(input: Operand, output_size: int | Sequence[int | None]) -> Tensor[Result]:
    """Average a signal down to a given size, over nearly equal windows that may overlap.

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param output_size: The length of the result.

    >>> tk.nn.functional.adaptive_avg_pool1d(tk.tensor([[1.0, 5.0, 2.0]]), 2)
    tensor([[3.0, 3.5]], dtype=float32)
    """
    return adaptive_averages(input, output_size, 1)


@shape_rule(window_shapes.adaptive_pooling(2))
@composite(FLOATING, FUNCTIONAL)
def adaptive_avg_pool2d(input: Operand, output_size: int | Sequence[int | None]) -> Tensor[Result]:
    """Average an image down to a given size, over nearly equal windows that may overlap.

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param output_size: The height and width of the result. ``None`` for either keeps the input's.

    >>> tk.nn.functional.adaptive_avg_pool2d(tk.arange(6.0).reshape(1, 2, 3), (1, 2))
    tensor([[[2., 3.]]], dtype=float32)
    """
    return adaptive_averages(input, output_size, 2)


@shape_rule(window_shapes.adaptive_pooling(3))
@composite(FLOATING, FUNCTIONAL)
def adaptive_avg_pool3d(input: Operand, output_size: int | Sequence[int | None]) -> Tensor[Result]:
    """Average a volume down to a given size, over nearly equal windows that may overlap.

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param output_size: The three sides of the result. ``None`` for one keeps the input's.

    >>> tk.nn.functional.adaptive_avg_pool3d(tk.arange(8.0).reshape(1, 2, 2, 2), 1)
    tensor([[[[3.5]]]], dtype=float32)
    """
    return adaptive_averages(input, output_size, 3)


@overload
def adaptive_max_pool1d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[False] = False
) -> Tensor[Result]: ...
@overload
def adaptive_max_pool1d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[True]
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.adaptive_pooling(1))
@composite(FLOATING, FUNCTIONAL)
def adaptive_max_pool1d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """Bring a signal to a given size, by the maxima of nearly equal windows. NaN wins.

    :param input: A signal of shape ``([batch,] channels, length)``.
    :param output_size: The length of the result.
    :param return_indices: Whether also to give the position of each maximum in its channel.

    >>> tk.nn.functional.adaptive_max_pool1d(tk.tensor([[1.0, 5.0, 2.0]]), 2)
    tensor([[5., 5.]], dtype=float32)
    """
    return _adaptive_maxima(input, output_size, 1, return_indices)


@overload
def adaptive_max_pool2d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[False] = False
) -> Tensor[Result]: ...
@overload
def adaptive_max_pool2d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[True]
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.adaptive_pooling(2))
@composite(FLOATING, FUNCTIONAL)
def adaptive_max_pool2d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """Bring an image to a given size, by the maxima of nearly equal windows. NaN wins.

    :param input: An image of shape ``([batch,] channels, height, width)``.
    :param output_size: The height and width of the result. ``None`` for either keeps the input's.
    :param return_indices: Whether also to give the position of each maximum in its channel.

    >>> tk.nn.functional.adaptive_max_pool2d(tk.arange(6.0).reshape(1, 2, 3), (1, 2))
    tensor([[[4., 5.]]], dtype=float32)
    """
    return _adaptive_maxima(input, output_size, 2, return_indices)


@overload
def adaptive_max_pool3d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[False] = False
) -> Tensor[Result]: ...
@overload
def adaptive_max_pool3d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: Literal[True]
) -> tuple[Tensor[Result], Tensor[d.Int64]]: ...
@shape_rule(window_shapes.adaptive_pooling(3))
@composite(FLOATING, FUNCTIONAL)
def adaptive_max_pool3d(
    input: Operand, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor[Result] | tuple[Tensor[Result], Tensor[d.Int64]]:
    """Bring a volume to a given size, by the maxima of nearly equal windows. NaN wins.

    :param input: A volume of shape ``([batch,] channels, depth, height, width)``.
    :param output_size: The three sides of the result. ``None`` for one keeps the input's.
    :param return_indices: Whether also to give the position of each maximum in its channel.

    >>> tk.nn.functional.adaptive_max_pool3d(tk.arange(8.0).reshape(1, 2, 2, 2), 1)
    tensor([[[[7.]]]], dtype=float32)
    """
    return _adaptive_maxima(input, output_size, 3, return_indices)

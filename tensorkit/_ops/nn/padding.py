"""Extending a tensor beyond its edges."""

from __future__ import annotations

from typing import Literal

from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.placement import check_shape, device_of, empty
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Shape
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes.classes import int64
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import OpError, UnsupportedError
from tensorkit._kernels.elementwise import copy_elements
from tensorkit._kernels.native import borders
from tensorkit._kernels.native.borders import Widths
from tensorkit._ops.creation.factories import full
from tensorkit._ops.creation.ranges import arange
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._shapes.rules import windows as window_shapes

# Shorter rows are quicker to copy along another dimension.
_LONG_ROW = 8


@structural()
def _framed(input: Array, fill: Array, widths: Widths) -> Array:
    """No width is negative."""
    is_large = input.size >= LEAST_MOVED and input.itemsize <= 8 and can_run(input, fill)
    if is_large and 0 < borders.count_sides(widths) <= 3 and input.shape[-1] >= _LONG_ROW:
        return borders.padded(input, widths, "constant", fill)
    device, sides = device_of(input), list(zip(input.shape, widths, strict=True))
    result = empty(tuple([size + sum(pair) for size, pair in sides]), input.dtype, device)
    inner = result
    for axis, (size, (before, after)) in enumerate(sides):
        outer = (slice(None),) * axis
        if before or after:
            inner[(*outer, slice(before))] = inner[(*outer, slice(before + size, None))] = fill
            inner = inner[(*outer, slice(before, before + size))]
    copy_elements(input, inner, device)
    return result


def _inside_frame(grad: Operand, widths: Widths) -> Operand:
    return _crop(grad, [(-before, -after) for before, after in widths])[0]


_framed.derivative(input=_inside_frame, fill=None).batching(
    lambda input, fill, widths, narrow: _framed(input, fill[0], [(0, 0), *widths])
)


def _crop(input: Operand, widths: Widths) -> tuple[Operand, Widths]:
    """The view that negative widths leave, and the widths that are still to be added."""
    spans = [
        slice(max(-before, 0), size + min(after, 0))
        for size, (before, after) in zip(input.shape, widths, strict=True)
    ]
    if any(span.start > span.stop for span in spans):
        raise OpError(f"cannot cut more from shape {tuple(input.shape)} than it has")
    return input[tuple(spans)], [(max(before, 0), max(after, 0)) for before, after in widths]


def _sources(input: Operand, axis: int, before: int, after: int, mode: str) -> Operand:
    """For each position of the padded axis, the position that it copies."""
    size = input.shape[axis]
    positions: Operand = arange(-before, size + after, dtype=int64, device=input.device)
    if mode == "reflect":
        return (size - 1) - (positions.abs() - (size - 1)).abs()
    return positions % max(size, 1) if mode == "circular" else positions.clamp(0, size - 1)


@fused(Kernels(borders.pad_forward, borders.pad_backward, is_linear=True))
def _extended(input: Operand, widths: Widths, mode: str) -> Operand:
    """Padded from its own elements."""
    for axis in reversed(range(input.ndim - max(borders.count_sides(widths), 1), input.ndim)):
        input = input.index_select(axis, _sources(input, axis, *widths[axis], mode))
    return input


def _check_reach(input: Operand, widths: Widths, mode: str) -> None:
    for axis, (before, after) in reversed(list(enumerate(widths))):
        most = {"reflect": max(input.shape[axis] - 1, 0), "circular": input.shape[axis]}.get(mode)
        if most is not None and max(before, after) > most:
            raise OpError(
                f"can add at most {most} on each side of dimension {axis} of shape "
                f"{tuple(input.shape)} in mode {mode!r}, got {before} and {after}"
            )


def _check_edges(input: Operand, widths: Widths, mode: str) -> None:
    """Only the sides of signals, images and volumes are padded from their own elements."""
    shape, count = tuple(input.shape), len(widths)
    if not 1 <= count <= 3 or len(shape) - count not in (1, 2):
        raise UnsupportedError(
            f"needs widths for 1 to 3 dimensions, with 1 or 2 more in front, in mode {mode!r}, "
            f"got {2 * count} widths for shape {shape}"
        )
    if mode == "circular":
        return
    if 0 in shape[-count - 1 :]:
        raise OpError(f"allows only the batch to be empty in mode {mode!r}, got shape {shape}")
    sides = tuple([size + sum(pair) for size, pair in zip(shape[-count:], widths, strict=True)])
    if min(sides) < 0 or not any(sides):
        raise OpError(f"would cut the sides of shape {shape} to {sides} in mode {mode!r}")


@shape_rule(window_shapes.pad)
@composite(ANY, FUNCTIONAL)
def pad(
    input: Operand,
    pad: Shape,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float | None = None,
) -> Tensor[Result]:
    """A copy with elements added at the ends of the last dimensions.

    :param pad: How many to add before and after the last dimension, then the one before it, and so
        on. A negative width cuts elements off.
    :param mode: ``"constant"`` adds ``value``, ``"reflect"`` mirrors about the edge element,
        ``"replicate"`` repeats it, and ``"circular"`` wraps around. The last three pad 1 to 3
        dimensions, and need 1 or 2 more in front of those.
    :param value: The constant. ``None`` means 0.

    >>> tk.nn.functional.pad(tk.tensor([[1, 2, 3]]), (2, 1), mode="reflect")
    tensor([[3, 2, 1, 2, 3, 2]], dtype=int64)
    """
    count = len(pad) // 2
    if len(pad) % 2 or count > input.ndim:
        raise OpError(f"needs two widths for each of at most {input.ndim} dimensions, got {pad}")
    widths: Widths = [(0, 0)] * (input.ndim - count) + [
        (pad[place], pad[place + 1]) for place in reversed(range(0, len(pad), 2))
    ]
    if mode == "constant":
        kept, widths = _crop(input, widths)
        fill = full((), 0 if value is None else value, dtype=input.dtype, device=input.device)
        return _framed(kept, fill, widths)
    if value:
        raise OpError(f"takes a value only in mode 'constant', got mode {mode!r}")
    _check_edges(input, widths[input.ndim - count :], mode)
    result, widths = _crop(input, widths) if mode == "circular" else (input, widths)
    _check_reach(result, widths, mode)
    shape = [size + sum(pair) for size, pair in zip(result.shape, widths, strict=True)]
    check_shape(shape, input.element_size())
    extended: Operand = (_extended if all(shape) else _extended.declaration)(
        result, tuple(widths), mode
    )
    return extended

"""Reading an image between its pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Literal, overload

from tensorkit._backends.arrays import Storage, storage_of
from tensorkit._backends.devices import Device
from tensorkit._backends.placement import to_device, working_on
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dispatch.annotations import (
    Array,
    Operand,
    Result,
    Shape,
)
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import shape_rule
from tensorkit._dispatch.parameters import as_float, as_ints
from tensorkit._dispatch.plans.launch import launch_whole
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import ArgumentValueError, OpError, UnsupportedError
from tensorkit._kernels.resizing import Resizing, cubic_far, cubic_near, resizing_matrix
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.creation.ranges import linspace
from tensorkit._ops.nn.adaptive_pooling import adaptive_averages
from tensorkit._ops.nn.hard_activation import hardtanh
from tensorkit._ops.nn.layer_activation import FUNCTIONAL
from tensorkit._ops.nn.padding import pad
from tensorkit._ops.nn.weighted_sums import weighted_sums
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.shape.broadcasting import broadcast_tensors
from tensorkit._ops.shape.joining import stack
from tensorkit._shapes.rules import images as image_shapes

_PIXELS = FLOATING._replace(common=(d.UInt8, d.Float16, d.BFloat16, d.Float32, d.Float64))
# The kernel of each mode that blends neighbours, and the number of sides that it is for.
_BLENDS = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "lanczos": ("lanczos", 2),
}


def _check_mode(input: Operand, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if align_corners is not None and mode not in _BLENDS:
        raise ArgumentValueError(f"takes no align_corners in mode {mode!r}")
    if antialias and (mode not in ("bilinear", "bicubic", "lanczos") or input.ndim != 4):
        raise ArgumentValueError("has antialias only for images, in bilinear, bicubic and lanczos")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ArgumentValueError("needs antialias=True and no align_corners in mode 'lanczos'")
    ranks = [_BLENDS[mode][1] + 2] if mode in _BLENDS else [3, 4, 5]
    if input.ndim not in ranks:
        raise UnsupportedError(
            f"needs (batch, channels, ...) with {' or '.join(map(str, ranks))} dimensions in mode "
            f"{mode!r}, got shape {tuple(input.shape)}"
        )
    if mode in ("linear", "trilinear", "area"):
        FLOATING.resolve([input.dtype])


def _for_each_side(name: str, value: object, sides: int) -> Sequence[object]:
    if not isinstance(value, tuple | list):
        return [value] * sides
    if len(value) != sides:
        raise ArgumentValueError(f"needs a {name} for each of {sides} sides, got {len(value)}")
    return value


def _new_sides(
    input: Operand, size: object, scale_factor: object
) -> tuple[tuple[int, ...], list[float]]:
    """The sides of the result, and any factors that they came from."""
    lengths, factors = input.shape[2:], []
    if (size is None) == (scale_factor is None):
        raise ArgumentValueError("needs either size or scale_factor")
    if size is None:
        given = _for_each_side("scale_factor", scale_factor, len(lengths))
        factors = [as_float("scale_factor", factor) for factor in given]
        if not all(0 < factor < 2**31 for factor in factors):
            raise ArgumentValueError(f"needs a scale_factor above 0 and below 2**31, got {factors}")
        size = [int(length * factor) for length, factor in zip(lengths, factors, strict=True)]
    return as_ints("size", _for_each_side("size", size, len(lengths))), factors


def _matrix_on(side: Resizing, storage: Storage, device: Device) -> tuple[Array, ...]:
    return tuple([to_device(array, device) for array in resizing_matrix(side, storage)])


def _resized(input: Operand, axis: int, side: Resizing) -> Operand:
    with working_on(input.device):
        matrix = launch_whole(_matrix_on, side, storage_of(input.dtype), input.device)
    before, after = input.shape[:axis], input.shape[axis + 1 :]
    planes = input.reshape(math.prod(before), side.length, math.prod(after))
    result = weighted_sums(planes, *map(wrap, matrix), side.number)
    result = result.reshape(*before, side.number, *after)
    return (result + 0.5).floor().clamp(0, 255) if side.is_fixed_point else result


@overload
def interpolate(
    input: Operand,
    size: Sequence[int] | int | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Literal["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"] = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor[Result]: ...
@overload
def interpolate(
    input: Operand,
    size: Sequence[int] | int | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Literal[
        "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "lanczos", "area"
    ] = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Annotated[Tensor[Result], FLOATING]: ...
@shape_rule(image_shapes.interpolate)
@composite(_PIXELS, FUNCTIONAL)
def interpolate(
    input: Operand,
    size: Sequence[int] | int | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Literal[
        "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "lanczos", "area"
    ] = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor[Result]:
    """Resize a signal, an image or a volume.

    :param input: A tensor of shape ``(batch, channels, ...)`` with 1 to 3 sides. It may be uint8 in
        the nearest modes and those for images.
    :param size: The sides of the result.
    :param scale_factor: What to multiply the sides by, in place of ``size``. They round down.
    :param mode: ``"nearest"`` takes the element at or before a result's corner, and
        ``"nearest-exact"`` the one under its centre. ``"linear"`` blends neighbours in a signal,
        ``"bilinear"``, ``"bicubic"`` and ``"lanczos"`` in an image, and ``"trilinear"`` in a
        volume. ``"area"`` averages, as adaptive pooling does.
    :param align_corners: Whether a blend lines up the centres of the corner elements, rather than
        their outer edges.
    :param recompute_scale_factor: Whether to sample by the ratio of the rounded sides, rather than
        by ``scale_factor`` itself.
    :param antialias: Whether shrinking an image blends all the pixels that a result covers, as
        Pillow does. ``"lanczos"`` needs it.

    >>> tk.nn.functional.interpolate(tk.tensor([[[0.0, 4.0]]]), scale_factor=2, mode="linear")
    tensor([[[0., 1., 3., 4.]]], dtype=float32)
    """
    _check_mode(input, mode, align_corners, antialias)
    sizes, factors = _new_sides(input, size, scale_factor)
    if recompute_scale_factor and not factors:
        raise ArgumentValueError("takes recompute_scale_factor only with a scale_factor")
    if mode == "area":
        return adaptive_averages(input, sizes, len(sizes))
    if min(sizes) < 1 or 0 in input.shape[1:]:
        raise OpError(f"cannot resize shape {tuple(input.shape)} to sides of {sizes}")
    input.new_empty((*input.shape[:2], *sizes))  # Refuses an absurd size before any work.
    kernel, is_aligned = _BLENDS[mode][0] if mode in _BLENDS else mode, bool(align_corners)
    is_bytes = input.dtype is d.uint8
    options = kernel, is_aligned, antialias, is_bytes and mode in _BLENDS
    # As in PyTorch, channels last stay so.
    is_last = input.ndim > 3 and not input.is_contiguous() and input.movedim(1, -1).is_contiguous()
    passes = []
    for place, (length, number) in enumerate(zip(input.shape[2:], sizes, strict=True)):
        step = 1 / factors[place] if factors and not recompute_scale_factor else length / number
        step = (length - 1) / (number - 1 or math.inf) if is_aligned else step
        is_blurred = kernel == "cubic" and step != 1 and not (antialias or is_bytes)
        if number != length or is_blurred:
            passes.append((place + 2 - is_last, Resizing(length, number, step, *options)))
    # The order keeps the slow pass over the last side small. Bytes round between passes.
    passes.reverse()
    if not (is_bytes and mode in _BLENDS):
        shrinking = [each for each in passes[::-1] if each[1].number < each[1].length]
        passes = shrinking + [each for each in passes if each not in shrinking]
    values = input.movedim(1, -1) if is_last else input.contiguous()
    result = to_opmath(values, d.float64 if is_bytes else None)
    for axis, side in passes:
        result = _resized(result, axis, side)
    result = to_dtype(result, input.dtype) if passes else values.clone()
    return result.movedim(-1, 1) if is_last else result


def _reflected(places: Operand, low: float, span: float) -> Operand:
    """Mirrored at both ends of a span, again and again, until within it."""
    if not span:
        return places * 0
    distances = (places - low).abs()
    rest, is_even = distances.fmod(span), distances.fmod(2 * span) < span
    return rest.where(is_even, span - rest) + low


def _padded(places: Operand, length: int, padding_mode: str, align_corners: bool) -> Operand:
    """Where the padding reads from. Zeros are left to the taps."""
    if padding_mode == "reflection":
        places = _reflected(places, 0 if align_corners else -0.5, length - align_corners)
    if padding_mode == "zeros":
        return places
    return hardtanh(places.masked_fill(places.isnan(), 0), 0, length - 1)


def _grid_taps(
    grid: Operand, length: int, mode: str, padding_mode: str, align_corners: bool
) -> tuple[Operand, Operand]:
    """For each tap on one side, its place from -1 to `length` for every point, and its weight."""
    places = (grid + 1) * ((length - align_corners) / 2)
    places = places if align_corners else places - 0.5
    if mode != "bicubic":
        places = _padded(places, length, padding_mode, align_corners)
    if mode == "nearest":
        taps, weights = places.detach().round()[None], places.new_ones(1, *places.shape)
    else:
        starts = places.detach().floor()
        t = places - starts
        if mode == "bilinear":
            taps, weights = stack((starts, starts + 1)), stack((1 - t, t))
        else:
            taps = stack(tuple([starts + tap for tap in range(-1, 3)]))
            taps = _padded(taps, length, padding_mode, align_corners)
            near = cubic_near(t, -0.75), cubic_near(1 - t, -0.75)
            weights = stack((cubic_far(t + 1, -0.75), *near, cubic_far(2 - t, -0.75)))
    return taps.nan_to_num(-1.0).clamp(-1, length).long(), weights


@shape_rule(image_shapes.grid_sample)
@composite(FLOATING._replace(same=True), FUNCTIONAL)
def grid_sample(
    input: Operand,
    grid: Operand,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool | None = None,
) -> Tensor[Result]:
    """Read each image or volume of a batch at given points, which may lie between its pixels.

    :param input: Images of shape ``(batch, channels, height, width)``, or volumes.
    :param grid: The points, of shape ``(batch, *sides of the result, 2 or 3)``. Each is ``(x, y)``
        or ``(x, y, z)``, where ``x`` runs along the width, from -1 at one edge to 1 at the other.
    :param mode: How to blend neighbours. ``"bicubic"`` is for images alone.
    :param padding_mode: What lies outside: zeros, the nearest edge, or a mirror image.
    :param align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their
        outer edges. ``None`` means false.

    >>> image, points = tk.tensor([[[[2.0, 4.0]]]]), tk.tensor([[[[0.0, 0.0], [1.0, 0.0]]]])
    >>> tk.nn.functional.grid_sample(image, points, align_corners=False)
    tensor([[[[3., 2.]]]], dtype=float32)
    """
    sides = input.ndim - 2
    is_alike = sides in (2, 3) and grid.ndim == input.ndim
    if not is_alike or (len(grid), grid.shape[-1]) != (len(input), sides):
        raise OpError(
            "needs an input (batch, channels, *sides) with 2 or 3 sides, and a grid "
            f"(batch, ..., 2 or 3) to match, got {tuple(input.shape)} and {tuple(grid.shape)}"
        )
    if 0 in input.shape[2:]:
        raise OpError(f"cannot sample an image with no pixels, got shape {tuple(input.shape)}")
    if mode == "bicubic" and sides == 3:
        raise OpError("has mode 'bicubic' only for images, got volumes")
    points = to_opmath(grid).flatten(1, -2)
    # With a frame of zeros, every tap has a pixel, which is one row of its channels.
    pixels = pad(to_opmath(input).movedim(1, -1), (0, 0, *[1] * 2 * sides)).flatten(0, -2)
    columns, weights = positions(len(input), input.device)[None, :, None], points.new_ones(1, 1, 1)
    for length, along in zip(input.shape[2:], points.unbind(-1)[::-1], strict=True):
        taps, own = _grid_taps(along, length, mode, padding_mode, bool(align_corners))
        columns = ((columns * (length + 2) + 1)[:, None] + taps).flatten(0, 1)
        weights = (weights[:, None] * own).flatten(0, 1)
    count = math.prod(points.shape[:2])
    rows = positions(count, input.device).repeat(len(columns))
    result = weighted_sums(pixels, rows, columns.flatten(), weights.flatten(), count)
    if mode == "nearest" and is_transformed(grid._key):  # Its gradient is zeros, and not missing.
        result = result + points.sign().sum(-1).reshape(count, 1) * 0
    result = result.reshape(*grid.shape[:-1], input.shape[1]).movedim(-1, 1)
    return to_dtype(result.contiguous(), input.dtype)


@shape_rule(image_shapes.affine_grid)
@composite(None, FUNCTIONAL)
def affine_grid(
    theta: Operand, size: Shape, align_corners: bool | None = None
) -> Annotated[Tensor[Result], FLOATING]:
    r"""The grid with which :func:`nn.functional.grid_sample` applies an affine map to each image.

    .. math:: g = \theta \, (x, y, 1)^\top

    :param theta: The maps from a point of the result to one of the input, of shape
        ``(batch, 2, 3)``, or ``(batch, 3, 4)`` for volumes.
    :param size: The shape of the images or volumes to be made, with their batch and channels.
    :param align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their
        outer edges. ``None`` means false.

    >>> tk.nn.functional.affine_grid(tk.eye(2, 3)[None], (1, 1, 1, 2), align_corners=False)
    tensor([[[[-0.5,  0.0],
              [ 0.5,  0.0]]]], dtype=float32)
    """
    if not theta.dtype.is_floating_point:  # For once, PyTorch raises a ValueError for a dtype.
        raise ArgumentValueError(f"needs a floating theta, got {theta.dtype._name}; call .float()")
    sides = len(size) - 2
    if sides not in (2, 3):
        raise UnsupportedError(f"needs the size of a batch of images or volumes, got {size}")
    if theta.shape != (size[0], sides, sides + 1) or min(size) < 1:
        raise ArgumentValueError(
            f"needs a positive size and a theta of shape ({size[0]}, {sides}, {sides + 1}), got "
            f"{size} and {tuple(theta.shape)}"
        )
    maps = to_opmath(theta)
    maps.new_empty((size[0], *size[2:], sides))  # Refuses an absurd size before any work.
    coordinates = []
    for place, number in enumerate(reversed(size[2:])):
        reach = float(number > 1) if align_corners else (number - 1) / number
        along: Operand = linspace(-reach, reach, number, dtype=maps.dtype, device=maps.device)
        coordinates.append(along.reshape(number, *[1] * place))
    points = stack(broadcast_tensors(*coordinates, maps.new_ones(())), -1)
    return to_dtype((points.flatten(0, -2) @ maps.mT).unflatten(1, size[2:]), theta.dtype)

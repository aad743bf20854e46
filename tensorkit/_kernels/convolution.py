"""Convolutions of raw images as matrix products, a bounded block of windows at a time.

Images have the shape (batch, channels, *sides), with `Windows` for each side, and none is empty.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.cpu.blas_threads import for_each_product
from tensorkit._backends.cpu.blocks import Block, block_shape, cut
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import as_strided, row_major
from tensorkit._backends.placement import device_of, empty
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.sliding import Windows

# The elements in a block's matrices, on the CPU and on a GPU.
_BUDGET = 1 << 19
_GPU_BUDGET = 1 << 26
# BLAS packs the whole weight for each product, which only this many windows repay.
_FEWEST_WINDOWS = 256
_PARTIAL_SUMS = 8


def _axes(image: Array) -> tuple[int, ...]:
    """The axes that blocks cut: all but the channels."""
    return (0, *range(2, image.ndim))


def _parts(windows: Sequence[Windows], block: Block) -> list[Windows]:
    return [each.part(span) for each, span in zip(windows, block[2:], strict=True)]


def _extents(image: Array, per_window: int) -> list[int]:
    """The shape of a block of an image that has an element for each window."""
    budget = _BUDGET if device_of(image) is CPU else _GPU_BUDGET
    return block_shape(image.shape, _axes(image), max(budget // per_window, _FEWEST_WINDOWS))


def _run(task: Callable[[Block], object], blocks: Sequence[Block], image: Array) -> None:
    if device_of(image) is CPU:
        for_each_product(task, blocks)
    else:
        for block in blocks:
            task(block)


def _patch(image: Array, windows: Sequence[Windows]) -> Array:
    """The part of an image that the windows span, with zeros where they reach beyond it."""
    shape, sources, targets = list(image.shape[:2]), [], []
    for length, each in zip(image.shape[2:], windows, strict=True):
        shape.append((each.number - 1) * each.stride + each.reach)
        start = max(-each.before, 0)
        stop = max(min(shape[-1] - each.before, length), start)
        sources.append(slice(start, stop))
        targets.append(slice(start + each.before, stop + each.before))
    inside = image[:, :, *sources]
    if list(inside.shape) == shape:
        return inside
    patch = full_array(shape, image.dtype, device_of(image), 0)
    patch[:, :, *targets] = inside
    return patch


def im2col(image: Array, windows: Sequence[Windows]) -> Array:
    """A view whose axes are a window's channel and taps, then its image and its place there."""
    patch = _patch(image, windows)
    per_image, per_channel, *per_side = patch.strides
    taps = [step * each.dilation for step, each in zip(per_side, windows, strict=True)]
    steps = [step * each.stride for step, each in zip(per_side, windows, strict=True)]
    sizes, numbers = [each.size for each in windows], [each.number for each in windows]
    shape = (image.shape[1], *sizes, image.shape[0], *numbers)
    return as_strided(patch, shape, (per_channel, *taps, per_image, *steps))


def col2im(columns: Array, image: Array, windows: Sequence[Windows]) -> None:
    """Add windows, laid out as `im2col` gives them, to where they lie in an image."""
    target, sides = image.swapaxes(0, 1), zip(windows, image.shape[2:], strict=True)
    for taps in product(*[each.taps(length) for each, length in sides]):
        tap, numbers, places = zip(*taps, strict=True)
        sums = target[:, :, *places]
        sums += columns[:, *tap, :, *numbers]


def conv_forward(
    image: Array, weight: Array, bias: Array | None, windows: Sequence[Windows], groups: int
) -> Array:
    """The product of each window with each filter. Call it under `quiet`."""
    filters = row_major(weight).reshape(groups, weight.shape[0] // groups, -1)
    shape = (image.shape[0], weight.shape[0], *[each.number for each in windows])
    result, depth = empty(shape, image.dtype, device_of(image)), filters.shape[2]

    def convolve(block: Block) -> None:
        columns = im2col(image[block[0]], _parts(windows, block))
        matrix = row_major(columns).reshape(groups, depth, -1)
        target = result[block].swapaxes(0, 1)
        products = (filters @ matrix).reshape(target.shape)
        if bias is None:
            target[...] = products
        else:
            np.add(products, bias[:, None, *[None] * len(windows)], out=target)

    _run(convolve, cut(shape, _extents(result, groups * depth + shape[1]), _axes(image)), image)
    return result


def conv_backward_input(
    image: Array, weight: Array, size: Sequence[int], windows: Sequence[Windows], groups: int
) -> Array:
    """The transpose of `conv_forward` in its image, which is of `size`. Call it under `quiet`."""
    filters = row_major(weight).reshape(groups, weight.shape[0] // groups, -1).swapaxes(1, 2)
    result = full_array(
        (image.shape[0], groups * weight.shape[1], *size), image.dtype, device_of(image), 0
    )
    extents = _extents(image, groups * filters.shape[1] + image.shape[1])

    def spread_images(images: Block) -> None:
        # Neighbouring blocks of an image add to the same elements, so one thread takes them all.
        whole, target = image[images], result[images]
        for block in cut(whole.shape, extents, _axes(image)[1:]):
            part = row_major(whole[block].swapaxes(0, 1))
            products = filters @ part.reshape(groups, filters.shape[2], -1)
            columns = products.reshape(-1, *weight.shape[2:], *part.shape[1:])
            col2im(columns, target, _parts(windows, block))

    _run(spread_images, cut(image.shape, extents, (0,)), image)
    return result


def conv_backward_weight(
    image: Array, factors: Array, windows: Sequence[Windows], groups: int
) -> Array:
    """The transpose of `conv_forward` in its weight. Call it under `quiet`.

    `factors` has the shape of that convolution's result.
    """
    shape = (factors.shape[1], image.shape[1] // groups, *[each.size for each in windows])
    filters, depth = shape[0], math.prod(shape[1:])
    blocks = cut(factors.shape, _extents(factors, groups * depth + filters), _axes(image))
    # A fixed number of partial sums bounds memory, and makes any number of threads round alike.
    lanes = min(len(blocks), _PARTIAL_SUMS)
    sums = full_array((lanes, groups, filters // groups, depth), image.dtype, device_of(image), 0)

    def correlate(lane: Block) -> None:
        total = sums[lane][0]
        for block in blocks[lane[0].start :: lanes]:
            columns = im2col(image[block[0]], _parts(windows, block))
            matrix = row_major(columns).reshape(groups, depth, -1)
            part = row_major(factors[block].swapaxes(0, 1)).reshape(groups, filters // groups, -1)
            total += part @ matrix.swapaxes(1, 2)

    _run(correlate, [(slice(lane, lane + 1),) for lane in range(lanes)], image)
    weight: Array = sums.sum(0, dtype=sums.dtype)
    return weight.reshape(shape)

"""Runs a pointwise kernel over arrays of any size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorkit._backends.arrays import Array, Storage, cast, native_follower, one_step, to_storage
from tensorkit._backends.cpu.blocks import (
    BLOCK,
    LONG_RUN,
    Block,
    block_shape,
    cut,
    for_each,
    part_of,
    tile_shape,
)
from tensorkit._backends.cpu.copies import copy_natively
from tensorkit._backends.cpu.threads import get_num_threads
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.layout import copy_with_layout, memory_order
from tensorkit._backends.placement import check_shape, empty, to_device

# Takes one piece of each array, and the piece of the result that it may write straight into.
Compute: TypeAlias = Callable[[Sequence[Array], Array | None], Array]


def is_one_block(elements: int) -> bool:
    return elements <= BLOCK


def _keeping_layout(compute: Compute, arrays: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The result, laid out like the first operand of its shape. CuPy's are all row-major."""
    order = next((memory_order(array) for array in arrays if array.shape == shape), [])
    if order == sorted(order):
        return compute(arrays, None)
    turned = [array[(None,) * (len(shape) - array.ndim)].transpose(order) for array in arrays]
    return compute(turned, None).transpose([order.index(axis) for axis in range(len(shape))])


def map_elements(
    compute: Compute,
    arrays: Sequence[Array],
    shape: tuple[int, ...],
    storage: Storage,
    device: Device,
    target: Array | None = None,
    is_lean: bool = False,
) -> Array:
    """The result, of `shape` and `storage`, in `target` if there is one. Call it under `quiet`.

    `is_lean` says that `compute` makes no temporaries.
    """

    def fill(pieces: Sequence[Array], out: Array) -> None:
        result = compute(pieces, out if out.dtype == storage else None)
        if result is not out:
            out[...] = cast(to_storage(result, storage), out.dtype)

    elements = math.prod(shape)
    if target is None and device is not CPU:
        return to_storage(_keeping_layout(compute, arrays, shape), storage)
    if elements <= BLOCK or device is not CPU:
        if target is None:
            return to_storage(compute(arrays, None), storage)
        fill(arrays, target)
        return target

    if target is None:
        model = next((array for array in arrays if array.shape == shape), None)
        target = empty(shape, storage, device, None if model is None else memory_order(model))
    if native_follower.get():  # Its loop needs no temporaries.
        fill(arrays, target)
        return target
    result, order = target, memory_order(target)

    def fill_block(block: Block) -> None:
        pieces = [part_of(array, block) for array in arrays]
        for position in crossing:
            pieces[position] = copy_with_layout(result[block], pieces[position])
        fill(pieces, result[block])

    # The operands that are laid out along another axis than the result.
    inner = {i: memory_order(array)[-1] for i, array in enumerate(arrays) if array.shape == shape}
    crossing = {position: axis for position, axis in inner.items() if axis != order[-1]}
    if crossing:
        extents = tile_shape(shape, order, min(crossing.values()), BLOCK)
    elif is_lean and result.dtype == storage:
        budget = min(BLOCK * LONG_RUN, max(BLOCK, -(-elements // get_num_threads())))
        extents = block_shape(shape, order, budget)
    else:
        extents = block_shape(shape, order, BLOCK)
    for_each(fill_block, cut(shape, extents, order), elements)
    return result


def copy_elements(source: Array, target: Array, device: Device) -> None:
    """Broadcast and cast `source` into `target`. Call it under `quiet`."""
    if copy_natively(source, target):
        return
    shape, storage = target.shape, target.dtype
    is_lean = source.dtype == storage
    map_elements(lambda pieces, _: pieces[0], [source], shape, storage, device, target, is_lean)


def _full(shape: tuple[int, ...], storage: Storage, value: Any) -> Array:
    array = np.empty(shape, storage)  # `np.full` takes three times as long.
    array.fill(value)
    return array


def full_array(
    shape: Sequence[int],
    storage: Storage,
    device: Device,
    value: Any,
    order: Sequence[int] | None = None,
) -> Array:
    """A new array that holds one scalar everywhere. Call it under `quiet`."""
    check_shape(shape, storage.itemsize)
    is_plain = storage.kind in "biuf" and storage.isbuiltin == 1
    if device is CPU and math.prod(shape) <= BLOCK and is_plain and order is None:
        return one_step(_full, tuple(shape), storage, value)
    target = empty(tuple(shape), storage, device, order)
    copy_elements(to_device(cast(np.asarray(value), storage), device), target, device)
    return target


def copy_as(source: Array, storage: Storage, device: Device) -> Array:
    """A new array of `storage` with the layout of `source`. Call it under `quiet`."""
    if device is CPU and source.size <= BLOCK and source.flags.c_contiguous:
        is_plain = source.dtype.kind in "biuf" and storage.kind in "bifc"
        is_plain = is_plain and source.dtype.isbuiltin == storage.isbuiltin == 1
        if is_plain or source.dtype == storage:
            return source.astype(storage, "C")
    target = empty(source.shape, storage, device, memory_order(source))
    copy_elements(source, target, device)
    return target

"""Questions about strides: memory order, overlap and broadcast views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tensorkit._backends.arrays import Array, Storage, on_host, one_step
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.cpu.copies import LEAST_MOVED, copy_natively
from tensorkit._backends.placement import check_shape, device_of
from tensorkit._backends.registry import backend_of
from tensorkit._errors import OpError


def memory_order(array: Array) -> list[int]:
    """The axes from the largest stride to the smallest. Axes that do not move keep their place."""
    order = list(range(array.ndim))
    if array.flags.c_contiguous:
        return order
    moving = [axis for axis in order if array.shape[axis] > 1 and array.strides[axis]]
    ranked = sorted(moving, key=lambda axis: -abs(array.strides[axis]))
    for place, axis in zip(moving, ranked, strict=True):
        order[place] = axis
    return order


def row_major(array: Array) -> Array:
    """`array` if it is contiguous, and otherwise a copy that is."""
    if array.flags.c_contiguous:
        return array
    if array.size >= LEAST_MOVED and array.__class__ is np.ndarray:
        result = allocate(array.shape, array.dtype)
        if copy_natively(array, result):
            return result
    return array.copy(order="C")


def copy_with_layout(model: Array, array: Array) -> Array:
    """A copy of a host array with the memory order of another of its shape."""
    order = memory_order(array)
    rows = array.transpose(order)
    if rows.strides[-2] % 1024 == 0:
        # Read across, such rows all compete for the same few places in the cache.
        width = rows.shape[-1]
        padded = np.empty((*rows.shape[:-1], width | 16), rows.dtype)[..., :width]
        padded[...] = rows
        array = padded.transpose(np.argsort(order))
    result = np.empty_like(model, array.dtype)
    result[...] = array
    return result


def repeats_elements(array: Array) -> bool:
    """Whether several elements share one address, as after `expand` or `unfold`."""
    if array.flags.c_contiguous or array.size == 0:
        return False
    steps = sorted([(abs(stride), size) for size, stride in _steps(array)])
    reach, is_nested = 0, True
    for stride, size in steps:
        is_nested &= stride > reach
        reach += stride * (size - 1)
    if is_nested:
        return False
    if steps[0][0] == 0 or array.size > reach // array.itemsize + 1:
        return True
    # The axes interleave, and may yet miss each other. Only odd slices of windows get this far.
    offsets = np.zeros(1, np.int64)
    for stride, size in steps:
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return len(np.unique(offsets)) < len(offsets)


def is_read_only(array: Array) -> bool:
    if array.__class__ is np.ndarray:
        return not array.flags.writeable
    return backend_of(array).is_read_only(array)


def read_only(array: Array) -> Array:
    """A view that refuses writes, as do its own views."""
    return backend_of(array).read_only(array)


def is_dense(array: Array) -> bool:
    """Whether the elements fill their stretch of memory, in some order of the axes."""
    return bool(array.transpose(memory_order(array)).flags.c_contiguous)


def _address(array: Array) -> int:
    return backend_of(array).address_of(array)


def _steps(array: Array) -> list[tuple[int, int]]:
    return [step for step in zip(array.shape, array.strides, strict=True) if step[0] > 1]


def bounds(array: Array) -> tuple[int, int]:
    """The address of the lowest byte, and the one after the highest."""
    reaches, start = [(size - 1) * stride for size, stride in _steps(array)], _address(array)
    low = start + sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + array.itemsize


def may_overlap(a: Array, b: Array) -> bool:
    """Whether the stretches of memory that two arrays span meet."""
    if on_host(a) and on_host(b):
        return np.may_share_memory(a, b)
    if device_of(a) is not device_of(b) or not (a.size and b.size):
        return False
    # CuPy's `may_share_memory` takes two imports of one allocation for two allocations.
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return a_low < b_high and b_low < a_high


def shares_memory(a: Array, b: Array) -> bool:
    """Whether a kernel's result is a view of its operand, as opposed to a new array."""
    if a.__class__ is np.ndarray and b.__class__ is np.ndarray:
        return a.base is not None and (a.base is b or a.base is b.base or np.may_share_memory(a, b))
    return may_overlap(a, b)


def overlap(source: Array, target: Array) -> Literal["none", "same", "partial", "possible"]:
    """How the memory of an array that is read lies against one that is written."""
    if source is target:
        return "same"
    if not may_overlap(source, target):
        return "none"
    if (
        _address(source) == _address(target)
        and source.itemsize == target.itemsize
        and _steps(source) == _steps(target)
    ):
        return "same"
    return "partial" if is_dense(source) and is_dense(target) else "possible"


def broadcast_view(array: Array, shape: Sequence[int]) -> Array:
    """A broadcast view that, unlike NumPy's, stays writable."""
    check_shape(shape, array.itemsize)
    if on_host(array) and array.flags.forc and array.size:
        kept = [
            0 if n == 1 else stride for n, stride in zip(array.shape, array.strides, strict=True)
        ]
        return as_strided(array, shape, [0] * (len(shape) - array.ndim) + kept)
    view = np.broadcast_to(array, shape)
    if on_host(array) and array.flags.writeable:
        view.flags.writeable = True
    return view


def as_strided(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """A view from the first element of `array`, by strides in bytes that stay within it."""
    check_shape(shape, array.itemsize)
    return backend_of(array).as_strided(array, shape, strides)


def empty_strided(shape: Sequence[int], strides: Sequence[int], storage: Storage) -> Array:
    """An uninitialised host array with these very strides, in bytes."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True) if size]
    below = -sum([reach for reach in reaches if reach < 0])
    memory = np.empty(sum(map(abs, reaches)) + storage.itemsize, np.uint8)
    return np.ndarray(shape, storage, memory, below, strides)


def _is_misaligned(array: Array, step: int, width: int) -> bool:
    return bool(_address(array) % width or step % width)


def view_dtype(array: Array, storage: Storage) -> Array:
    """A view of the same bytes as another dtype. The last axis makes up for a change of width."""
    backend_of(array).check_storage(storage)
    old, new = array.itemsize, storage.itemsize
    if old == new:
        return array.view(storage)
    if array.ndim == 0 or (array.size and array.shape[-1] > 1 and array.strides[-1] != old):
        raise OpError(
            f"needs a last dimension of stride 1 to go from {old} to {new} bytes an element; "
            + ("call .contiguous()" if array.ndim else "call .unsqueeze(0)")
        )
    if array.shape[-1] * old % new:
        raise OpError(f"needs a last length that {new // old} divides, got shape {array.shape}")
    strides = [stride for _, stride in _steps(array[..., :1])]
    if new > old and array.size and one_step(_is_misaligned, array, math.gcd(*strides), new):
        raise OpError(f"needs each row to start at a multiple of {new} bytes; clone() it first")
    return array.view(storage)


def reshaped_view(array: Array, shape: Sequence[int]) -> Array | None:
    """A view of `shape`, or None if the strides do not allow one."""
    try:
        return array.reshape(shape, copy=False)[...]
    except ValueError:
        return None

"""Buffers, and the places in them that arrays stand for. Views vanish into offsets and strides."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorkit._backends.arrays import Array, Storage, cast, on_host, quiet
from tensorkit._backends.cpu.buffers import allocate
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import device_of, empty, working_on
from tensorkit._backends.registry import backend_of

Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], Storage]


class Origin(enum.Enum):
    # An argument or a `.grad`, which is other memory on each call.
    GIVEN = enum.auto()
    CAPTURED = enum.auto()
    # Made outside any kernel with the same elements on each call, as by `tk.tensor`.
    CONSTANT = enum.auto()
    COMPUTED = enum.auto()


def is_array(item: object) -> bool:
    """Whether it is NumPy's or CuPy's. NumPy's scalars are not."""
    kind = type(item)
    return kind is np.ndarray or (kind.__name__ == "ndarray" and not on_host(item))


def layout_of(array: Array) -> Layout:
    return tuple(array.shape), tuple(array.strides), array.dtype


def address_of(array: Array) -> int:
    return backend_of(array).address_of(array)


def extent_of(layout: Layout) -> tuple[int, int]:
    """From the first element: the lowest byte, and the one after the highest."""
    low, high = 0, layout[2].itemsize
    for size, stride in zip(layout[0], layout[1], strict=True):
        reach = (size - 1) * stride
        low, high = (low + reach, high) if reach < 0 else (low, high + reach)
    return low, high


class Buffer:
    """A stretch of memory. Its anchor is an array of `layout`, from which offsets count."""

    def __init__(self, origin: Origin, anchor: Array, number: int = -1) -> None:
        self.origin, self.number = origin, number
        self.layout, self.device = layout_of(anchor), device_of(anchor)
        self.low, self.high = extent_of(self.layout)
        self.is_written = False
        # Of one that is captured or constant.
        self.anchor: Array = None
        # Its first elements, if it may have been made by the call.
        self.snapshot: Array = None

    @property
    def whole(self) -> Place:
        return Place(self, 0, *self.layout)

    @property
    def is_outside(self) -> bool:
        return self.origin in (Origin.GIVEN, Origin.CAPTURED)


class Place(NamedTuple):
    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    storage: Storage

    @property
    def layout(self) -> Layout:
        return self[2:]

    @property
    def extent(self) -> tuple[int, int]:
        low, high = extent_of(self[2:])
        return self.offset + low, self.offset + high

    def meets(self, other: Place) -> bool:
        if self.buffer is not other.buffer:
            return False
        (low, high), (other_low, other_high) = self.extent, other.extent
        return low < other_high and other_low < high

    def spread(self, shape: tuple[int, ...]) -> Place:
        """Broadcast to `shape`, with a stride of 0 on every axis that does not move."""
        pairs = zip(self.shape, self.strides, strict=True)
        strides = [0] * len(shape) + [0 if size == 1 else stride for size, stride in pairs]
        return self._replace(shape=shape, strides=tuple(strides[len(strides) - len(shape) :]))

    def in_anchor(self, anchor: Array) -> Array:
        if not self.offset and self[2:] == self.buffer.layout:
            return anchor
        return view_from(anchor, self.offset, self[2:])


def view_from(anchor: Array, offset: int, layout: Layout) -> Array:
    """A view that starts `offset` bytes from the first element of `anchor`."""
    return backend_of(anchor).view_from(anchor, offset, *layout)


def allocator(layout: Layout, device: Device) -> Callable[[], Array]:
    """A function that makes an uninitialised array with these very strides."""
    shape, _, storage = layout
    low, high = extent_of(layout)
    if device is CPU and layout_of(allocate(shape, storage)) == layout:
        return lambda: allocate(shape, storage)
    raw = np.dtype(np.uint8)
    return lambda: view_from(empty((high - low,), raw, device), -low, layout)


def copy_in(layout: Layout, array: Array) -> Array:
    device = device_of(array)
    with working_on(device):
        copy = allocator(layout, device)()
        copy[...] = quiet().run(cast, array, layout[2])
    return copy


def map_nest(change: Callable[[Any], Any], nest: Any) -> Any:
    """A kernel's arguments or results, with each item changed."""
    kind = type(nest)
    if kind is tuple or kind is list:
        return kind([map_nest(change, item) for item in nest])
    if kind is dict:
        return {name: map_nest(change, item) for name, item in nest.items()}
    return change(nest)


def items_of(nest: Any) -> Iterator[Any]:
    kind = type(nest)
    if kind is tuple or kind is list or kind is dict:
        for item in nest.values() if kind is dict else nest:
            yield from items_of(item)
    else:
        yield nest


def places_in(nest: Any) -> list[Place]:
    return [item for item in items_of(nest) if type(item) is Place]

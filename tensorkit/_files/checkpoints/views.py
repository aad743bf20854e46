"""A checkpoint's storages, and the tensors that view them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorkit._backends.arrays import Array, storage_of
from tensorkit._backends.layout import as_strided
from tensorkit._backends.placement import MAX_DIMS, device_of, empty, working_on
from tensorkit._core.record import Version, note_view, readable
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dtypes import classes as d
from tensorkit._files.loader import Unloadable

# The other dtypes have an `UntypedStorage` of bytes, and each tensor names its own.
STORAGE_NAMES: dict[d.DType, str] = {
    d.bool_: "BoolStorage", d.uint8: "ByteStorage", d.int8: "CharStorage", d.int16: "ShortStorage",
    d.int32: "IntStorage", d.int64: "LongStorage", d.float16: "HalfStorage",
    d.bfloat16: "BFloat16Storage", d.float32: "FloatStorage", d.float64: "DoubleStorage",
    d.complex64: "ComplexFloatStorage", d.complex128: "ComplexDoubleStorage",
}  # fmt: skip


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= sys.maxsize


class Storage(Unloadable):
    """Bytes that are read when the first tensor over them is."""

    __slots__ = ("_flats", "_memory", "_read", "_version", "dtype", "size")

    def __init__(self, dtype: d.DType, size: int, read: Callable[[d.DType], Array]) -> None:
        super().__init__("found a bare storage in the file; save a tensor in its place")
        self.dtype, self.size, self._read = dtype, size, read
        self._memory: Array = None
        self._version: Version = [0, None]
        self._flats: dict[tuple[d.DType, bool, bool], Tensor[Any]] = {}

    def flat(self, dtype: d.DType, is_conj: bool = False, is_neg: bool = False) -> Tensor[Any]:
        """All of it as one tensor. Each kind is made once, however many tensors view it."""
        key = dtype, is_conj, is_neg
        if key in self._flats:
            return self._flats[key]
        if is_neg:
            flat = self.flat(dtype, is_conj).neg()
        elif is_conj:
            flat = self.flat(dtype).conj()
        else:
            if self._memory is None:
                self._memory = self._read(dtype)
            whole = self._memory[: self.size - self.size % dtype.itemsize]
            flat = wrap(whole.view(storage_of(dtype)))
            flat._version = self._version
        self._flats[key] = flat
        return flat


class View(NamedTuple):
    storage: Storage
    dtype: d.DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_conj: bool
    is_neg: bool

    def check(self) -> None:
        if not (
            isinstance(self.storage, Storage)
            and isinstance(self.dtype, d.DType)
            and isinstance(self.shape, tuple)
            and isinstance(self.strides, tuple)
            and len(self.shape) == len(self.strides) <= MAX_DIMS
            and all(map(is_count, (self.offset, *self.shape, *self.strides)))
        ):
            raise ValueError("a tensor lacks a storage, an offset, a shape or strides")
        if (self.is_conj and not self.dtype.is_complex) or (
            self.is_neg and not isinstance(self.dtype, d.Number)
        ):
            raise ValueError(f"a tensor of {self.dtype._name} is marked as conjugated or negated")
        size, last = self.dtype.itemsize, self.offset
        for length, stride in zip(self.shape, self.strides, strict=True):
            size, last = size * (length or 1), last + (length - 1) * stride
        if max(size, max(self.strides, default=0) * self.dtype.itemsize) > sys.maxsize:
            raise ValueError(f"no tensor can have shape {self.shape} and strides {self.strides}")
        if all(self.shape) and (last + 1) * self.dtype.itemsize > self.storage.size:
            raise ValueError(
                f"a tensor of shape {self.shape}, strides {self.strides} and offset {self.offset} "
                f"reaches past the {self.storage.size} bytes of its storage"
            )

    def make(self) -> Tensor[Any]:
        flat = self.storage.flat(self.dtype, self.is_conj, self.is_neg)
        array = readable(flat)
        with working_on(device_of(array)):
            if not all(self.shape):
                return wrap(empty(self.shape, array.dtype, device_of(array)))
            strides = [stride * array.itemsize for stride in self.strides]
            tensor = wrap(as_strided(array[self.offset :], self.shape, strides))
        note_view(tensor, flat, detaches=True)
        return tensor

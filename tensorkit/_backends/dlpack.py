"""Shares memory with other libraries through DLPack.

NumPy will not carry bfloat16 or complex32, so those travel through it as unsigned integers, and we
change the label in the capsule.
"""

from __future__ import annotations

import ctypes
from typing import Any, Protocol

import numpy as np

from tensorkit._backends import cuda
from tensorkit._backends.arrays import Array, check_gpu_storage, dtype_of, on_host, storage_of
from tensorkit._dtypes import classes as d
from tensorkit._errors import DeviceError

CPU, CUDA, PINNED = 1, 2, 3
_UNSIGNED = 1
# DLPack's type code and width in bits.
_LABELS: dict[d.DType | None, tuple[int, int]] = {d.bfloat16: (4, 16), d.complex32: (5, 32)}


class Exporter(Protocol):
    """An array of any library that supports DLPack."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class _Head(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


def _head_of(capsule: object) -> _Head:
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    # A version, two pointers and the flags come first in the newer form.
    offset = 16 + 2 * ctypes.sizeof(ctypes.c_void_p) if name == b"dltensor_versioned" else 0
    return _Head.from_address(address + offset)


def exported(array: Any, **options: Any) -> object:
    """A capsule. `options` are those of `__dlpack__`."""
    if any(step < 0 and size > 1 for step, size in zip(array.strides, array.shape, strict=True)):
        if options.get("copy") is False:
            raise BufferError("a reversed tensor cannot be shared without a copy")
        array = array.copy()  # PyTorch aborts the process on a negative stride.
    label = _LABELS.get(dtype_of(array.dtype))
    capsule = (array.view(f"u{array.itemsize}") if label else array).__dlpack__(**options)
    if label:
        _head_of(capsule).code = label[0]
    return capsule


def device_of(array: Array) -> tuple[int, int]:
    return (CPU, 0) if on_host(array) else (CUDA, cuda.index_of(array))


class _Relabelled:
    """Stands between an exporter and NumPy or CuPy, and notes a dtype that they would refuse."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.dtype: d.DType | None = None

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        head = _head_of(capsule)
        for dtype, label in _LABELS.items():
            if (head.code, head.bits) == label:
                self.dtype, head.code = dtype, _UNSIGNED
        return capsule


def imported(source: Exporter) -> Array:
    """An array over the same memory."""
    if isinstance(source, np.ndarray):
        return source
    (kind, index), relabelled = source.__dlpack_device__(), _Relabelled(source)
    if kind not in (CPU, PINNED, CUDA):
        raise DeviceError(f"can share memory on a CPU or a CUDA GPU, got DLPack's device {kind}")
    array = cuda.from_dlpack(relabelled, index) if kind == CUDA else np.from_dlpack(relabelled)
    if relabelled.dtype is None:
        return array
    if kind == CUDA:
        check_gpu_storage(storage_of(relabelled.dtype))
    return array.view(storage_of(relabelled.dtype))

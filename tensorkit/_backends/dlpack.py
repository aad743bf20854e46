"""Shares memory with other libraries through DLPack.

NumPy will not carry bfloat16 or complex32, so those travel through it as unsigned integers, and we
change the label in the capsule.
"""

from __future__ import annotations

import ctypes
from typing import Any, Protocol

import numpy as np

from tensorkit._backends.arrays import FLOAT8, Array, dtype_of, on_host, storage_of
from tensorkit._backends.cuda import runtime as cuda
from tensorkit._backends.layout import is_read_only
from tensorkit._backends.registry import backend_of
from tensorkit._dtypes import classes as d
from tensorkit._errors import DeviceError

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
_UNSIGNED = 1
# DLPack's type code and width in bits.
_LABELS: dict[d.DType | None, tuple[int, int]] = {d.bfloat16: (4, 16), d.complex32: (5, 32)}
_LABELS |= zip(FLOAT8, [(10, 8), (12, 8)], strict=True)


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


def _open_capsule(capsule: object) -> tuple[_Head, ctypes.c_uint64 | None]:
    """A capsule's tensor, and its flags, which the older form lacks."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    if name != b"dltensor_versioned":
        return _Head.from_address(address), None
    address += 8 + 2 * ctypes.sizeof(ctypes.c_void_p)  # A version and two pointers.
    return _Head.from_address(address + 8), ctypes.c_uint64.from_address(address)


def _copy_to_export(array: Array, device: tuple[int, int], copy: bool | None) -> Array | None:
    """The copy that is asked for or needed, if any. CuPy would make none on a GPU."""
    if device not in (device_of(array), (CPU, 0)):
        raise BufferError(f"cannot export to DLPack's device {device}; move the tensor with .to()")
    is_leaving = device != device_of(array)
    # PyTorch aborts the process on a negative stride.
    is_reversed = any(
        step < 0 and n > 1 for step, n in zip(array.strides, array.shape, strict=True)
    )
    if copy is False and (is_leaving or is_reversed):
        what = "a GPU's tensor with the CPU" if is_leaving else "a reversed tensor"
        raise BufferError(f"cannot share {what} without a copy")
    if is_leaving:
        return backend_of(array).download(array)
    # PyTorch and CuPy write to memory that is marked read-only, and JAX refuses it.
    if copy or is_reversed or (copy is None and is_read_only(array)):
        return array.copy(order="K")
    return None


def to_dlpack(
    array: Array,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """A capsule, by the arguments of `__dlpack__`. Call it with the array's device selected."""
    device = device_of(array) if dl_device is None else (int(dl_device[0]), dl_device[1])
    copied = _copy_to_export(array, device, copy)
    sent: Any = array if copied is None else copied
    label = _LABELS.get(dtype_of(sent.dtype))
    capsule = (sent.view(f"u{sent.itemsize}") if label else sent).__dlpack__(
        stream=stream if device == device_of(array) else None, max_version=max_version
    )
    head, flags = _open_capsule(capsule)
    head.device[0] = device[0]  # Managed memory serves as a GPU's own, the kind that all can take.
    if label:
        head.code = label[0]
    if flags is not None:
        flags.value |= _READ_ONLY * is_read_only(sent) | _IS_COPIED * (copied is not None)
    elif is_read_only(sent):
        raise BufferError("cannot share a read-only tensor without a copy before DLPack 1.0")
    return capsule


def device_of(array: Array) -> tuple[int, int]:
    return (CPU, 0) if on_host(array) else (CUDA, cuda.index_of(array))


class _Relabelled:
    """Stands between an exporter and NumPy or CuPy, and notes what they would refuse or miss."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.dtype: d.DType | None = None
        self.is_read_only = False

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        head, flags = _open_capsule(capsule)
        # The older form cannot say, and JAX's immutable arrays come in it. NumPy does the same.
        self.is_read_only = flags is None or bool(flags.value & _READ_ONLY)
        for dtype, label in _LABELS.items():
            if (head.code, head.bits) == label:
                self.dtype, head.code = dtype, _UNSIGNED
        return capsule


def from_dlpack(source: Exporter) -> Array:
    """An array over the same memory."""
    if isinstance(source, np.ndarray):
        return source
    (kind, index), relabelled = source.__dlpack_device__(), _Relabelled(source)
    if kind in (CPU, PINNED):
        array: Array = np.from_dlpack(relabelled)
    elif kind in (CUDA, MANAGED):
        array = cuda.from_dlpack(relabelled, index)
        array = cuda.read_only(array) if relabelled.is_read_only else array
    else:
        raise DeviceError(f"can share memory on a CPU or a CUDA GPU, got DLPack's device {kind}")
    if relabelled.dtype is None:
        return array
    backend_of(array).check_storage(storage_of(relabelled.dtype))
    return array.view(storage_of(relabelled.dtype))

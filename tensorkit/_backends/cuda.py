"""Every direct use of CuPy. It is imported when a GPU is first asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, Storage, check_gpu_storage
from tensorkit._errors import DeviceError


def require_gpus() -> int:
    """The number of GPUs, or an error that says what is missing."""
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"needs CuPy for a CUDA device, and importing it failed ({error}); install "
            "cupy-cuda12x or cupy-cuda13x to match your driver (tensorkit's extras cuda12, cuda13)"
        ) from None
    try:
        count, reason = cupy.cuda.runtime.getDeviceCount(), "CUDA reports no device"
    except RuntimeError as error:
        count, reason = 0, str(error)
    if count == 0:
        raise DeviceError(
            f"found CuPy but no usable GPU ({reason}); it needs an NVIDIA GPU and a driver for "
            "CuPy's CUDA version, which nvidia-smi shows"
        )
    return count


def resolve_index(index: int | None) -> int:
    """The GPU that `index` names; None is the current one."""
    count = require_gpus()
    import cupy

    if index is None:
        return cupy.cuda.runtime.getDevice()
    if index >= count:
        raise DeviceError(f"cannot use cuda:{index}: the last GPU is cuda:{count - 1}")
    return index


def selected(index: int) -> AbstractContextManager[object]:
    """Makes a GPU current, which CuPy needs in order to work on its arrays."""
    import cupy

    return cupy.cuda.Device(index)


def checking_factorisations() -> AbstractContextManager[object]:
    """Makes a failed factorisation raise NumPy's error. CuPy would return garbage."""
    import cupyx

    return cupyx.errstate(linalg="raise")


def synchronize(index: int) -> None:
    import cupy

    cupy.cuda.Device(index).synchronize()


def empty(shape: tuple[int, ...], storage: Storage, index: int) -> Array:
    import cupy

    check_gpu_storage(storage)
    with selected(index):
        return cupy.empty(shape, storage)


def empty_pinned(shape: tuple[int, ...], storage: Storage) -> Array:
    """An uninitialised host array in page-locked memory."""
    require_gpus()
    import cupyx

    # As bytes, since CuPy lacks some of our dtypes. It gives no pinned memory for none of them.
    size = math.prod(shape) * storage.itemsize
    return cupyx.empty_pinned((max(size, 1),), "uint8")[:size].view(storage).reshape(shape)


def is_pinned(array: object) -> bool:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return type(array).__name__ == "PinnedMemoryPointer"  # By name, so as not to import CuPy.


def arange(count: int, index: int) -> Array:
    import cupy

    with selected(index):
        return cupy.arange(count, dtype="int64")


def upload(array: Array, index: int) -> Array:
    """A copy on GPU `index` of an array from the host or from another GPU."""
    import cupy

    check_gpu_storage(array.dtype)
    with selected(index):
        return cupy.array(array)


def download(array: Array) -> Array:
    import cupy

    return cupy.asnumpy(array)


# NumPy's stubs cannot describe these attributes of a CuPy array, hence `Any`.
def index_of(array: Any) -> int:
    return int(array.device.id)


def address_of(array: Any) -> int:
    return int(array.data.ptr)


def as_strided(array: Any, shape: Sequence[int], strides: Sequence[int]) -> Array:
    import cupy

    return cupy.lib.stride_tricks.as_strided(array, shape, strides)


def add_at(target: Array, indices: tuple[Array, ...], values: Array) -> None:
    """`np.add.at`, which does not hand a tuple of indices over to CuPy."""
    import cupy

    cupy.add.at(target, indices, values)


def fourier(name: str) -> Any:
    import cupyx.scipy.fft

    return getattr(cupyx.scipy.fft, name)


def special(name: str) -> Any:
    import cupyx.scipy.special

    return getattr(cupyx.scipy.special, name)


def from_dlpack(source: object, index: int) -> Array:
    resolve_index(index)
    import cupy

    with selected(index):
        return cupy.from_dlpack(source)


def shared(source: object) -> Array:
    """An array over the memory of anything that has `__cuda_array_interface__`."""
    require_gpus()
    import cupy

    return cupy.asarray(source)

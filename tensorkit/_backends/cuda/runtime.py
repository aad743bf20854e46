"""Every direct use of CuPy. It is imported when a GPU is first asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from tensorkit._backends import caches
from tensorkit._backends.arrays import Array, Storage, check_gpu_storage, on_host
from tensorkit._backends.cuda import subnormals as cuda_subnormals
from tensorkit._backends.interrupts import preload
from tensorkit._errors import DeviceError

_INSTALL = (
    'install "cupy-cuda12x[ctk]" or "cupy-cuda13x[ctk]" to match your driver '
    "(tensorkit's extras cuda12, cuda13)"
)
# The GPUs that have been asked for. Touching another would make a context on it.
_used: set[int] = set()


def require_gpus() -> int:
    """The number of GPUs, or an error that says what is missing."""
    try:
        preload("cupy")
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"needs CuPy for a CUDA device, and importing it failed ({error}); {_INSTALL}"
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
    _prepare(cupy, count)
    return count


@cache
def _prepare(cupy: ModuleType, count: int) -> None:
    """Check that CuPy can compile, which every op needs. It makes no context on a GPU."""
    from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

    try:
        load_nvidia_dynamic_lib("nvrtc")
    except RuntimeError as error:
        raise DeviceError(f"found a GPU but not CUDA's compiler, NVRTC; {_INSTALL}") from error
    if find_nvidia_header_directory("cudart") is None:
        raise DeviceError(f"found a GPU but not CUDA's headers; {_INSTALL}")
    newest = max(int(cupy.cuda.Device(index).compute_capability) for index in range(count))
    if newest < (oldest := min(cupy.cuda.nvrtc.getSupportedArchs())):
        raise DeviceError(
            f"found a GPU of compute capability {newest / 10}, but this CUDA compiles for "
            f'{oldest / 10} and up; install "cupy-cuda12x[ctk]" instead (tensorkit\'s extra cuda12)'
        )
    cuda_subnormals.keep()


def resolve_index(index: int | None) -> int:
    """The GPU that `index` names; None is the current one."""
    count = require_gpus()
    import cupy

    if index is None:
        index = cupy.cuda.runtime.getDevice()
    elif index >= count:
        raise DeviceError(f"cannot use cuda:{index}: the last GPU is cuda:{count - 1}")
    _used.add(index)
    return index


def release_memory() -> None:
    for index in tuple(_used):
        import cupy

        with device_guard(index):
            cupy.fft.config.get_plan_cache().clear()  # Plans hold blocks of the pool.
            cupy.get_default_memory_pool().free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()


caches.register(release_memory)


def device_guard(index: int) -> AbstractContextManager[object]:
    """Makes a GPU current, which CuPy needs in order to work on its arrays."""
    import cupy

    return cupy.cuda.Device(index)


def make_current(index: int) -> None:
    import cupy

    cupy.cuda.Device(index).use()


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
    with device_guard(index):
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

    with device_guard(index):
        return cupy.arange(count, dtype="int64")


def _finish_stream() -> None:
    import cupy

    cupy.cuda.get_current_stream().synchronize()


def upload(array: Array, index: int) -> Array:
    """A finished copy on GPU `index` of an array from the host or from another GPU.

    CuPy only queues the copy, on the target's stream. It would neither wait for the source to be
    computed, nor keep a later write to it from getting there first.
    """
    import cupy

    check_gpu_storage(array.dtype)
    if array.ndim == 0:  # CuPy would drop the sign of a zero.
        return upload(array[None], index)[0, ...]
    if not on_host(array):
        with device_guard(index_of(array)):
            if not (array.flags.c_contiguous or array.flags.f_contiguous):
                array = array.copy()  # CuPy moves no other layout between GPUs.
            _finish_stream()
    with device_guard(index):
        result = cupy.array(array)
        _finish_stream()
    return result


def download(array: Array) -> Array:
    import cupy

    with device_guard(
        index_of(array)
    ):  # CuPy waits for the current GPU's stream, whichever it reads.
        return cupy.asnumpy(array)


# NumPy's stubs cannot describe these attributes of a CuPy array, hence `Any`.
def index_of(array: Any) -> int:
    return int(array.device.id)


def address_of(array: Any) -> int:
    return int(array.data.ptr)


def as_strided(array: Any, shape: Sequence[int], strides: Sequence[int]) -> Array:
    import cupy

    return cupy.lib.stride_tricks.as_strided(array, shape, strides)


def view_from(
    array: Any, offset: int, shape: Sequence[int], strides: Sequence[int], storage: Storage
) -> Array:
    import cupy

    memory = array.data.mem
    start = cupy.cuda.MemoryPointer(memory, address_of(array) + offset - memory.ptr)
    return cupy.ndarray(tuple(shape), storage, start, tuple(strides))


def add_at(target: Array, indices: tuple[Array, ...], values: Array) -> None:
    """`np.add.at`, which does not hand a tuple of indices over to CuPy."""
    import cupy

    cupy.add.at(target, indices, values)


def fourier(name: str) -> Any:
    preload("cupyx.scipy.fft")
    import cupyx.scipy.fft

    return getattr(cupyx.scipy.fft, name)


def linalg() -> Any:
    preload("cupyx.scipy.linalg")
    import cupyx.scipy.linalg

    return cupyx.scipy.linalg


def special(name: str) -> Any:
    preload("cupyx.scipy.special")
    import cupyx.scipy.special

    return getattr(cupyx.scipy.special, name)


@cache
def _read_only_memory(unowned: type) -> type:
    return type("ReadOnlyMemory", (unowned,), {"is_read_only": True})


def read_only(array: Any) -> Array:
    """A view that `is_read_only`. CuPy has no such flag, so we mark the memory: views share it."""
    import cupy

    kind, whole = _read_only_memory(cupy.cuda.UnownedMemory), array.data.mem
    memory = kind(whole.ptr, whole.size, array, index_of(array))
    start = cupy.cuda.MemoryPointer(memory, address_of(array) - whole.ptr)
    return cupy.ndarray(array.shape, array.dtype, start, array.strides)


def is_read_only(array: Any) -> bool:
    return hasattr(array.data.mem, "is_read_only")


def from_dlpack(source: object, index: int) -> Array:
    resolve_index(index)
    import cupy

    with device_guard(index):
        array = cupy.from_dlpack(source)
        # Managed memory may name any GPU, and it is that one's stream that waits for the exporter.
        if index_of(array) != index:
            _finish_stream()
            _used.add(index_of(array))
    return array


def from_cuda_array_interface(source: Any) -> Array:
    """An array over the memory of anything that has `__cuda_array_interface__`."""
    index = resolve_index(None)
    import cupy

    address, is_protected = source.__cuda_array_interface__["data"]
    if address:  # CuPy would copy the array from any GPU but the current one.
        index = resolve_index(cupy.cuda.UnownedMemory(address, 0, source).device_id)
    with device_guard(index):
        array = cupy.asarray(source)
    return read_only(array) if is_protected else array


def interface_of(array: Any) -> dict[str, object]:
    """The `__cuda_array_interface__`, for an array that it can describe and protect."""
    # No copy can stand in: a consumer keeps only the tensor alive, and never says when it is done.
    if is_read_only(array) or array.dtype.name == "bfloat16":
        kind = "read-only" if is_read_only(array) else "bfloat16"
        raise BufferError(
            f"the CUDA array interface cannot carry a {kind} tensor; use DLPack, as in "
            "cupy.from_dlpack(x)"
        )
    with device_guard(index_of(array)):  # It names the current GPU's stream.
        return dict(array.__cuda_array_interface__)

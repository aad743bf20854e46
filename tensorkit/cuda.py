"""Questions about the GPUs, with the names of `torch.cuda`."""

from tensorkit._api import legacy as _legacy
from tensorkit._backends.cuda import runtime as _cuda
from tensorkit._backends.devices import DeviceLike as _DeviceLike
from tensorkit._backends.placement import resolve_device as _resolve_device
from tensorkit._dispatch.generator import manual_seed as _manual_seed
from tensorkit._errors import DeviceError as _DeviceError
from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit._errors import with_subject as _with_subject

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "current_device", "device_count",
    "empty_cache", "is_available", "manual_seed", "manual_seed_all", "set_device", "synchronize",
]  # fmt: skip

BFloat16Tensor = _legacy.on_gpu(_legacy.BFloat16Tensor)
BoolTensor = _legacy.on_gpu(_legacy.BoolTensor)
ByteTensor = _legacy.on_gpu(_legacy.ByteTensor)
CharTensor = _legacy.on_gpu(_legacy.CharTensor)
DoubleTensor = _legacy.on_gpu(_legacy.DoubleTensor)
FloatTensor = _legacy.on_gpu(_legacy.FloatTensor)
HalfTensor = _legacy.on_gpu(_legacy.HalfTensor)
IntTensor = _legacy.on_gpu(_legacy.IntTensor)
LongTensor = _legacy.on_gpu(_legacy.LongTensor)
ShortTensor = _legacy.on_gpu(_legacy.ShortTensor)


def device_count() -> int:
    """The number of GPUs that CuPy can use, or 0 without CuPy or CUDA's compiler.

    >>> tk.cuda.device_count() >= 0
    True
    """
    try:
        return _cuda.require_gpus()
    except _DeviceError:
        return 0


def is_available() -> bool:
    """Whether ops can run on ``"cuda"``. If not, asking for that device says what is missing.

    >>> device = "cuda" if tk.cuda.is_available() else "cpu"
    """
    return device_count() > 0


def synchronize(device: _DeviceLike | None = "cuda") -> None:
    """Wait for all work on a GPU to finish.

    >>> if tk.cuda.is_available():
    ...     tk.cuda.synchronize()
    """
    if (index := _index_of(device, "synchronize")) is not None:
        _cuda.synchronize(index)


def _index_of(device: _DeviceLike | None, caller: str) -> int | None:
    try:
        return _resolve_device("cuda" if device is None else device).index
    except _DeviceError as error:
        raise _with_subject(error, caller) from None


def current_device() -> int:
    """The index of the GPU that ``"cuda"`` means in this thread.

    >>> index = tk.cuda.current_device() if tk.cuda.is_available() else None
    """
    return _index_of("cuda", "current_device") or 0


def set_device(device: _DeviceLike) -> None:
    """Choose the GPU that ``"cuda"`` means in this thread.

    :param device: The GPU or its index. A negative index changes nothing.

    >>> if tk.cuda.is_available():
    ...     tk.cuda.set_device(0)
    """
    if isinstance(device, int) and device < 0:
        return
    if (index := _index_of(device, "set_device")) is None:
        raise _DeviceError(f"needs a CUDA device, got {device!r}", "set_device")
    _cuda.make_current(index)


def empty_cache() -> None:
    """Give the GPU memory that no tensor uses back to the driver.

    >>> tk.cuda.empty_cache()
    """
    _cuda.release_memory()


def manual_seed(seed: int) -> None:
    """With a GPU this is :func:`manual_seed`, as one generator serves every device.

    Without one it does nothing. ``manual_seed_all`` is the same function.

    :param seed: The seed.

    >>> tk.cuda.manual_seed(7)
    """
    if is_available():
        _manual_seed(seed)


manual_seed_all = manual_seed

_explain_missing_names(__name__)

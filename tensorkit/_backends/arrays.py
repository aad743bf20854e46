"""How each dtype is stored, and casts between the stored forms."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorkit._backends.interrupts import preload
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.limits import finfo
from tensorkit._errors import DTypeError

# A NumPy array, or whatever stands in for one: a CuPy array, or the NumPy scalar that arithmetic
# on a 0-dim array gives. `Any` admits those while attributes are still checked against NumPy's.
Array: TypeAlias = NDArray[Any] | Any
Storage: TypeAlias = np.dtype[Any]

FLOAT8 = tuple(dtype for dtype in d.STORAGE if dtype.is_floating_point)
# Half precision and below is only storage: kernels see it in 32 bits.
WIDENED: dict[DType, DType] = {
    d.float16: d.float32,
    d.bfloat16: d.float32,
    d.complex32: d.complex64,
    **dict.fromkeys(FLOAT8, d.float32),
}
_FROM_ML_DTYPES = (d.bfloat16, d.complex32, *FLOAT8)
HOST_TYPES = (np.ndarray, np.generic)

_quiet_context = contextvars.Context()
_quiet_context.run(np.seterr, all="ignore")
# `quiet().run(f, *args)` calls `f` with NumPy's floating-point warnings off. It is thread-safe,
# and many times cheaper than `np.errstate`.
quiet = _quiet_context.copy
# Set while a plan is being made of the running kernel, whose arrays are then probes.
follower: contextvars.ContextVar[Callable[..., Any] | None] = contextvars.ContextVar(
    "tensorkit.follower", default=None
)
# Set too while a static function is recorded. It takes the calls of machine code, and of any size.
native_follower: contextvars.ContextVar[Any] = contextvars.ContextVar(
    "tensorkit.native_follower", default=None
)


def one_step(function: Callable[..., Array], /, *args: Any) -> Array:
    """`function(*args)`, which a plan then repeats as it is.

    It is for a call that NumPy does not hand to its arguments. The layout of what it gives must
    not depend on any values.
    """
    follow = follower.get()
    return function(*args) if follow is None else follow(function, args)


@cache
def storage_of(dtype: DType) -> Storage:
    name: Any = dtype._name
    if dtype in _FROM_ML_DTYPES:
        preload("ml_dtypes")
        import ml_dtypes  # Takes a second, so only on first use.

        name = getattr(ml_dtypes, name)
    storage: Storage = np.dtype(name)
    return storage


@cache
def dtype_of(storage: Storage) -> DType | None:
    """The dtype stored this way in either byte order, or None if there is none."""
    return d.BY_NAME.get(storage.name)


@cache
def _steps(source: Storage, target: Storage) -> tuple[Storage | float | None, ...]:
    """The conversions from one storage to another.

    None stands for taking the real part, and a number for clamping to that size.
    """
    start, end = dtype_of(source), dtype_of(target)
    steps: list[Storage | float | None] = []
    # ml_dtypes and CuPy are only trusted between a half dtype and its 32-bit form.
    if start in _FROM_ML_DTYPES:
        steps.append(storage_of(WIDENED[start]))
    if source.kind == "c" and target.kind not in "bc":
        steps.append(None)
    if end in _FROM_ML_DTYPES:
        steps.append(storage_of(WIDENED[end]))
        if target.name == "float8_e4m3fn":  # PyTorch saturates, where ml_dtypes gives NaN.
            steps.append(finfo(d.float8_e4m3fn).max)
    elif target.kind == "u" and target.itemsize < 8 and start is not None and start._category > 1:
        steps.append(np.dtype(np.int64))  # So that negative values wrap on every processor.
    return (*steps, target)


def check_gpu_storage(storage: Storage) -> None:
    if dtype_of(storage) is d.complex32:
        raise DTypeError("cannot hold complex32 on a GPU, as CuPy lacks it; use complex64")
    if dtype_of(storage) in FLOAT8:
        raise DTypeError(
            f"cannot hold {storage.name} on a GPU, as CuPy lacks it; use bfloat16 or view(uint8)"
        )


def cast(array: Array, target: Storage) -> Array:
    """`array` as `target`, with no copy if it already is. Call it under `quiet`."""
    if array.dtype == target:
        return array
    if target.kind == "c" and not on_host(array):
        check_gpu_storage(target)
    for step in _steps(array.dtype, target):
        if isinstance(step, float):
            array = np.minimum(np.maximum(array, -step), step)[...]
        else:
            array = array.real if step is None else array.astype(step, copy=False)
    return array


def upcast_half(array: Array) -> Array:
    """`array` in 32 bits if it is half precision."""
    dtype = dtype_of(array.dtype)
    return cast(array, storage_of(WIDENED[dtype])) if dtype in WIDENED else array


def to_compute(array: Array, compute: Storage) -> Array:
    """`array` as a kernel sees it: rounded to the compute dtype, then widened."""
    return upcast_half(cast(array, compute))


def to_storage(result: Array, target: Storage) -> Array:
    """A kernel's result as a tensor holds it."""
    return cast(np.asarray(result) if isinstance(result, np.generic) else result, target)


def span(array: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def on_host(array: object) -> bool:
    return isinstance(array, HOST_TYPES)


def is_complex(array: Array) -> bool:
    return array.dtype.kind == "c"


def is_exact(array: Array) -> bool:
    return array.dtype.kind in "biu"

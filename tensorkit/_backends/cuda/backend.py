"""The backend of CuPy's arrays, with the kernels in which CuPy departs from NumPy."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, Storage, check_gpu_storage, is_complex, is_exact, span
from tensorkit._backends.cuda import runtime
from tensorkit._backends.cuda.workarounds import UFUNCS, complex_from
from tensorkit._backends.devices import Device
from tensorkit._backends.protocol import Axes, Backend, Compiler, Transform

# The most 32-bit values that a thread may add one after another.
_RUN = 32
_METHODS: dict[np.ufunc, str] = {np.add: "sum", np.maximum: "max", np.minimum: "min"}
# What a GPU adds in place by itself.
_ATOMIC = ("int32", "int64", "float32", "float64", "complex64", "complex128")
# From here up, each float32 is a multiple of the smallest normal one, and so is any sum of them.
_COARSE = 2.0**-103


@cache
def _gpu(index: int) -> Device:
    return Device(index)


def _index_of(device: Device) -> int:
    assert device.index is not None, "it has not been resolved"
    return device.index


def _drifts(array: Array, axes: tuple[int, ...]) -> bool:
    """Whether each of CuPy's threads would add a long run of 32-bit values, one after another."""
    length = math.prod([array.shape[axis] for axis in axes])
    is_tree = length == array.size and array.flags.c_contiguous
    return array.dtype.char in "fF" and length > _RUN and not is_tree


def _without_unused_parts(half: Array, axis: int, length: int) -> Array:
    """SciPy ignores the imaginary parts that a real signal cannot have. cuFFT leaves that open."""
    half = half.copy()
    span(half, axis, 0, 1).imag[...] = 0
    if length % 2 == 0:
        span(half, axis, -1, None).imag[...] = 0
    return half


def _within_64_bits(step: slice) -> slice:
    """The same slice of any array. NumPy clips its ends so, and CuPy does not."""
    parts = (step.start, step.stop, step.step)
    return slice(*[part and max(-(2**62), min(part, 2**62)) for part in parts])


def _can_add_atomically(target: Array, indices: Sequence[Array], values: Array) -> bool:
    """A GPU's atomic float32 addition takes a subnormal term or sum as 0."""
    if target.dtype.name not in _ATOMIC:
        return False
    if is_complex(target):
        parts = (target.real, values.real), (target.imag, values.imag)
        return all(_can_add_atomically(a, indices, b) for a, b in parts)
    if target.dtype != np.float32:
        return True
    old, new = (((np.absolute(x) < _COARSE) & (x != 0)).any() for x in (target[*indices], values))
    return not (old | new)


def _add_atomically(target: Array, indices: Sequence[Array], values: Array) -> None:
    if is_complex(target):
        _add_atomically(target.real, indices, values.real)
        _add_atomically(target.imag, indices, values.imag)
    elif target.dtype == np.int64:  # Unsigned sums have the same bits.
        runtime.add_at(target.view(np.uint64), tuple(indices), values.view(np.uint64))
    else:
        runtime.add_at(target, tuple(indices), values)


class CudaBackend(Backend):
    ufuncs = UFUNCS

    def check_storage(self, storage: Storage) -> None:
        check_gpu_storage(storage)

    def owns(self, array: object) -> bool:
        return hasattr(getattr(array, "device", None), "id")

    def device_of(self, array: Array) -> Device:
        return _gpu(runtime.index_of(array))

    def resolve(self, device: Device) -> Device:
        return _gpu(runtime.resolve_index(device.index))

    def select(self, device: Device) -> AbstractContextManager[object]:
        return runtime.device_guard(_index_of(device))

    def empty(
        self, shape: Axes, storage: Storage, device: Device, sources: Sequence[Array] = ()
    ) -> Array:
        return runtime.empty(shape, storage, _index_of(device))

    def arange(self, count: int, device: Device) -> Array:
        return runtime.arange(count, _index_of(device))

    def upload(self, array: Array, device: Device) -> Array:
        return runtime.upload(array, _index_of(device))

    def download(self, array: Array) -> Array:
        return runtime.download(array)

    def address_of(self, array: Array) -> int:
        return runtime.address_of(array)

    def is_read_only(self, array: Array) -> bool:
        return runtime.is_read_only(array)

    def read_only(self, array: Array) -> Array:
        return runtime.read_only(array)

    def as_strided(self, array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
        return runtime.as_strided(array, shape, strides)

    def view_from(
        self, array: Array, offset: int, shape: Axes, strides: Axes, storage: Storage
    ) -> Array:
        return runtime.view_from(array, offset, shape, strides, storage)

    def can_compile(self) -> bool:
        return True

    def compiler(self) -> Compiler:
        from tensorkit._backends.cuda import loops

        return Compiler(loops.GPU_MACHINE, loops.prepare_launch)

    def special(self, name: str, *operands: Array) -> Array:
        first = operands[0]
        # CuPy's adds the 1 first, which loses a small value.
        if name == "log1p" and is_complex(first):
            x, y = first.real, first.imag
            small = complex_from(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
            return np.where(np.absolute(first) < 0.5, small, np.log(1 + first))
        result = runtime.special(name)(*operands)
        if name in ("gammainc", "gammaincc"):  # CuPy's look for 0 and infinity before NaN.
            return np.where(np.isnan(first) | np.isnan(operands[1]), np.nan, result)
        return result

    def fft(
        self, name: Transform, array: Array, lengths: Axes, axes: Axes, norm: str | None
    ) -> Array:
        if name == "irfftn":
            if len(axes) > 1:
                array = runtime.fourier("ifftn")(array, lengths[:-1], axes[:-1], norm)
            lengths, axes = lengths[-1:], axes[-1:]
            array = _without_unused_parts(array, axes[0], lengths[0])
        elif name == "rfftn" and runtime.address_of(array) % (2 * array.itemsize):
            array = array.copy()  # cuFFT needs real input to be aligned as if it were complex.
        return runtime.fourier(name)(array, lengths, axes, norm)

    def lu_factor(self, a: Array) -> tuple[Array, Array]:
        routine = runtime.linalg().lu_factor
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of a zero pivot.
            found = [routine(a[place], check_finite=False) for place in range(a.shape[0])]
        packed, pivots = (np.concatenate([pair[part][None] for pair in found]) for part in (0, 1))
        return packed, pivots

    def solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        routine = partial(runtime.linalg().solve_triangular, lower=not upper, unit_diagonal=unit)
        # The batched routine of cuBLAS is meant for small matrices.
        return routine(a[0], b[0])[None] if a.shape[0] == 1 else routine(a, b)

    def linalg_errors(self) -> AbstractContextManager[object]:
        return runtime.checking_factorisations()

    def fold(self, ufunc: np.ufunc, array: Array, axes: Axes) -> Array:
        if ufunc is np.add and _drifts(array, axes):
            wide = np.result_type(array.dtype, np.float64)
            return array.sum(axis=axes, dtype=wide, keepdims=True).astype(array.dtype)
        return getattr(array, _METHODS[ufunc])(axis=axes, keepdims=True)

    def first_extreme(self, search: Callable[..., Array], array: Array, axis: int) -> Array:
        """Of several NaNs, CuPy's search finds any one."""
        position = super().first_extreme(search, array, axis)
        if is_exact(array):
            return position
        is_nan = np.isnan(array)
        first_nan = is_nan.argmax(axis=axis, keepdims=True)
        return np.where(np.take_along_axis(is_nan, first_nan, axis), first_nan, position)

    def view_at(self, array: Array, steps: tuple[Any, ...]) -> Array:
        steps = tuple([_within_64_bits(s) if isinstance(s, slice) else s for s in steps])
        return super().view_at(array, steps)

    def add_atomically(self, target: Array, indices: Sequence[Array], values: Array) -> bool:
        if is_safe := _can_add_atomically(target, indices, values):
            _add_atomically(target, indices, values)
        return is_safe

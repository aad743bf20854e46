"""Array routines that kernels share. `Backend` describes those that it supplies."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from tensorkit._backends.arrays import Array, is_complex, on_host
from tensorkit._backends.placement import device_of, empty, positions
from tensorkit._backends.registry import backend_of, common_backend


def special(name: str, *operands: Array) -> Array:
    """Call SciPy's special function `name`, or the backend's own."""
    return common_backend(*operands).special(name, *operands)


def _by_backend(ufunc: np.ufunc) -> Callable[..., Array]:
    def apply(a: Array, b: Array, out: Array | None = None) -> Array:
        if a.__class__ is np.ndarray and on_host(b):
            return ufunc(a, b, out=out)
        return common_backend(a, b).ufuncs.get(ufunc, ufunc)(a, b, out=out)

    return apply


# For a kernel that is more than one call of the ufunc, so that `Pointwise` cannot replace it.
quotient = _by_backend(np.divide)
floored_quotient = _by_backend(np.floor_divide)
floored_remainder = _by_backend(np.remainder)
truncated_remainder = _by_backend(np.fmod)


def reciprocal_of(array: Array, out: Array | None = None) -> Array:
    if array.__class__ is np.ndarray:
        return np.divide(1, array, out=out)
    return quotient(array.dtype.type(1), array, out)


def fold(ufunc: np.ufunc, array: Array, axes: tuple[int, ...]) -> Array:
    return backend_of(array).fold(ufunc, array, axes)


def total(array: Array, axes: tuple[int, ...]) -> Array:
    """A sum that stays accurate along every axis."""
    return backend_of(array).fold(np.add, array, axes)


def first_extreme(search: Callable[..., Array], array: Array, axis: int) -> Array:
    return backend_of(array).first_extreme(search, array, axis)


def associative_scan(combine: Callable[[Array, Array], Array], array: Array, axis: int) -> Array:
    return backend_of(array).scan(combine, array, axis)


def running_sum(array: Array, axis: int) -> Array:
    return backend_of(array).cumsum(array, axis)


def positions_along(array: Array, axis: int) -> Array:
    """Each element's index on `axis`, shaped to broadcast against `array`."""
    shape = [-1 if other == axis else 1 for other in range(array.ndim)]
    return positions(array.shape[axis], device_of(array)).reshape(shape)


def flat_places(index: Array, axis: int, length: int) -> Array:
    """The row-major positions of what `index` names in lanes of `length`, one lane for each."""
    outer, inner = math.prod(index.shape[:axis]), math.prod(index.shape[axis + 1 :])
    device, shape = device_of(index), (*index.shape[:axis], 1, *index.shape[axis + 1 :])
    starts = positions(outer, device)[:, None] * (length * inner) + positions(inner, device)
    return (index if inner == 1 else index * inner) + starts.reshape(shape)


def along(array: Array, index: Array, axis: int) -> Array:
    """`np.take_along_axis`, for an index that is in range and does not broadcast."""
    if not (on_host(array) and array.flags.c_contiguous and array.size):
        return np.take_along_axis(array, index, axis)
    return array.take(flat_places(index, axis, array.shape[axis]), mode="clip")


def select_where(mask: Array, a: Array, b: Array) -> Array:
    return backend_of(mask).where(mask, a, b)


def from_parts(real: Array, imag: Array, out: Array | None = None) -> Array:
    # `np.broadcast_shapes` stops at 32 dimensions.
    sizes = zip_longest(real.shape[::-1], imag.shape[::-1], fillvalue=1)
    shape = tuple([b if a == 1 else a for a, b in sizes][::-1])
    storage = np.result_type(real.dtype, np.complex64)
    result = empty(shape, storage, device_of(real)) if out is None else out
    result.imag[...] = imag  # First, as it may be the real part of `out`.
    result.real[...] = real
    return result


def squared_magnitude(array: Array) -> Array:
    if is_complex(array):
        return np.square(array.real) + np.square(array.imag)
    return np.square(array)


def log_add_exp(a: Array, b: Array) -> Array:
    """`np.logaddexp`, for complex values too."""
    if not is_complex(a):
        return np.logaddexp(a, b)
    a_leads = (a.real >= b.real) | np.isnan(a.real)
    high, low = np.where(a_leads, a, b), np.where(a_leads, b, a)
    result = high + special("log1p", np.exp(low - high))
    return np.where(low.real == -np.inf, high, result)

"""The backend of NumPy's arrays."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.linalg import _umath_linalg

from tensorkit._backends.arrays import (
    Array,
    Storage,
    cast,
    is_complex,
    is_exact,
    on_host,
    one_step,
    span,
)
from tensorkit._backends.cpu import buffers, factorisations, fourier
from tensorkit._backends.devices import Device
from tensorkit._backends.interrupts import preload
from tensorkit._backends.protocol import Axes, Backend, Compiler, Factorisation, Transform

# The most values that are added one after another.
_RUN = 32
# NumPy is slow to reduce rows this short, so their columns are combined instead.
_SHORT_ROW = 8
# It reduces this many of them in the time that it takes to combine one column.
_ROWS_PER_CALL = 32
# Up to this many elements, the number of calls of NumPy matters more than their speed.
_FEW = 512
# From this many elements, three passes over their bits are quicker than one `np.where`.
_WORTH_BITS = 2048
# NumPy holds the GIL while it scans this many lanes or fewer, so those are cut into more.
_LANES_UNDER_GIL = 500

# NumPy's LAPACK routines report a failure as an invalid operation.
_raising_context = contextvars.Context()
_raising_context.run(np.seterr, all="ignore", invalid="raise")
_raising = _raising_context.copy


def _from_zero(ufunc: np.ufunc, result: Array) -> Array:
    if ufunc is np.add and not is_exact(result):
        result += 0  # NumPy's own sums start from 0.0, and so are never -0.0.
    return result


def _is_one_run(ufunc: np.ufunc, array: Array, axes: Axes) -> bool:
    """Whether one reduction by NumPy is as accurate as any: it is exact, short, or pairwise."""
    if ufunc is not np.add or math.prod([array.shape[axis] for axis in axes]) <= _RUN:
        return True
    return array.size == 0 or (array.flags.c_contiguous and min(axes) + len(axes) == array.ndim)


def by_lapack(routine: np.ufunc, signature: str, *arrays: Array) -> Array:
    try:
        return _raising().run(routine, *arrays, signature=signature)
    except FloatingPointError:
        raise np.linalg.LinAlgError from None


def _fold_axis(ufunc: np.ufunc, array: Array, axis: int) -> Array:
    length = array.shape[axis]
    if length == 1:
        return array
    if abs(array.strides[axis]) == array.itemsize and 0 not in array.strides:
        if length > _SHORT_ROW or array.size <= _ROWS_PER_CALL * length**2:
            return ufunc.reduce(array, axis, array.dtype, keepdims=True)  # Already pairwise.
        result = ufunc(span(array, axis, 0, 1), span(array, axis, 1, 2))
        for column in range(2, length):
            ufunc(result, span(array, axis, column, column + 1), out=result)
        return _from_zero(ufunc, result)
    # Elsewhere NumPy adds one row at a time, and the error grows with the length. Stacking the
    # rows in a few tall layers bounds each run, and gives NumPy long inner loops too.
    while length > _RUN and array.ndim < 64:
        rows, left_over = divmod(length, _RUN)
        layered = (*array.shape[:axis], _RUN, rows, *array.shape[axis + 1 :])
        body = span(array, axis, 0, length - left_over).reshape(layered)
        folded = ufunc.reduce(body, axis, array.dtype)
        if left_over:
            first, tail = span(folded, axis, 0, 1), span(array, axis, -left_over, None)
            ufunc(first, ufunc.reduce(tail, axis, array.dtype, keepdims=True), out=first)
        array, length = folded, rows
    return ufunc.reduce(array, axis, array.dtype, keepdims=True)


class _Strided:
    """Describes a view to NumPy, and keeps its memory alive but no earlier view like it."""

    def __init__(self, array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        # The interface cannot name the dtypes of ml_dtypes.
        raw = array.view(f"V{array.itemsize}").__array_interface__
        self.__array_interface__ = raw | {"shape": shape, "strides": strides}
        link: object = array
        while isinstance(link, np.ndarray):
            link = link.base
        self.base: Array = link.base if isinstance(link, _Strided) else array


def by_interface(array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    return np.asarray(_Strided(array, shape, strides)).view(array.dtype)


class CpuBackend(Backend):
    works_in_blocks = reads_cheaply = True

    def owns(self, array: object) -> bool:
        return on_host(array)

    def empty(
        self, shape: Axes, storage: Storage, device: Device, sources: Sequence[Array] = ()
    ) -> Array:
        return buffers.allocate(shape, storage, sources)

    def allocator(
        self, shape: Axes, storage: Storage, device: Device
    ) -> Callable[[Sequence[Array]], Array]:
        if math.prod(shape) * storage.itemsize < buffers.SMALLEST:
            return lambda sources: np.empty(shape, storage)
        return partial(buffers.allocate, shape, storage)

    def arange(self, count: int, device: Device) -> Array:
        return np.arange(count, dtype=np.int64)

    def upload(self, array: Array, device: Device) -> Array:
        return array

    def download(self, array: Array) -> Array:
        return array

    def address_of(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def is_read_only(self, array: Array) -> bool:
        return not array.flags.writeable

    def read_only(self, array: Array) -> Array:
        view = array.view()
        view.flags.writeable = False
        return view

    def as_strided(self, array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
        reach = sum([(size - 1) * stride for size, stride in zip(shape, strides, strict=True)])
        if array.flags.forc and 0 <= reach < array.nbytes and min(strides, default=0) >= 0:
            return one_step(np.ndarray, tuple(shape), array.dtype, array, 0, tuple(strides))
        return one_step(by_interface, array, tuple(shape), tuple(strides))

    def view_from(
        self, array: Array, offset: int, shape: Axes, strides: Axes, storage: Storage
    ) -> Array:
        if array.flags.c_contiguous and offset >= 0 and min(strides, default=0) >= 0:
            return np.ndarray(shape, storage, array, offset, strides)
        view = _Strided(array, shape, strides)
        address, is_read_only = view.__array_interface__["data"]
        void = f"|V{storage.itemsize}"
        view.__array_interface__ |= {
            "data": (address + offset, is_read_only),
            "typestr": void,
            "descr": [("", void)],
        }
        return np.asarray(view).view(storage)

    def can_compile(self) -> bool:
        from tensorkit._backends.cpu import machine_code

        return machine_code.is_available()

    def compiler(self) -> Compiler:
        from tensorkit._backends.cpu import loops

        return Compiler(loops.CPU_MACHINE, loops.prepare_launch)

    def special(self, name: str, *operands: Array) -> Array:
        preload("scipy.special")
        import scipy.special  # Slow to import, so only on first use.

        return getattr(scipy.special, name)(*operands)

    def fft(
        self, name: Transform, array: Array, lengths: Axes, axes: Axes, norm: str | None
    ) -> Array:
        return fourier.transform(name, array, lengths, axes, norm)

    def map_matrices(
        self, routine: Callable[..., tuple[Array, ...]], *stacks: Array
    ) -> tuple[Array, ...]:
        return factorisations.map_matrices(routine, *stacks)

    def factorise(self, name: Factorisation, *arrays: Array) -> Array:
        """By the loops of `np.linalg`, whose checks take longer than a small matrix."""
        routine = getattr(_umath_linalg, "cholesky_lo" if name == "cholesky" else name)
        code = "D" if is_complex(arrays[0]) else "d"
        code = arrays[0].dtype.char if factorisations.is_large(arrays[0].shape) else code
        step = partial(one_step, by_lapack, routine, f"{code * len(arrays)}->{code}")
        (result,) = factorisations.map_matrices(lambda *stacks: (step(*stacks),), *arrays)
        return cast(result, arrays[0].dtype)

    def lu_factor(self, a: Array) -> tuple[Array, Array]:
        return factorisations.lu_factor(a)

    def solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        return factorisations.solve_triangular(a, b, upper, unit)

    def fold(self, ufunc: np.ufunc, array: Array, axes: Axes) -> Array:
        is_whole = len(axes) == array.ndim and array.flags.forc
        if is_whole or (array.size <= _FEW and _is_one_run(ufunc, array, axes)):
            return ufunc.reduce(array, axes, array.dtype, keepdims=True)
        result = array
        for axis in sorted(axes, key=lambda axis: -abs(array.strides[axis])):
            result = _fold_axis(ufunc, result, axis)
        return _from_zero(ufunc, array.copy()) if result is array else result

    def scan(self, combine: Callable[[Array, Array], Array], array: Array, axis: int) -> Array:
        if isinstance(combine, np.ufunc):
            return combine.accumulate(array, axis)
        return super().scan(combine, array, axis)

    def cumsum(self, array: Array, axis: int) -> Array:
        length, lanes = array.shape[axis], array.size // array.shape[axis]
        is_rows = axis == array.ndim - 1 and array.flags.c_contiguous
        if is_rows and 1 < lanes <= _LANES_UNDER_GIL and length >= 256 and length % 16 == 0:
            pieces = array.reshape(lanes, 16, -1)
            np.add.accumulate(pieces, 2, array.dtype, pieces)
            pieces[:, 1:] += np.add.accumulate(pieces[:, :-1, -1:], 1, array.dtype)
            return array
        return np.add.accumulate(array, axis, array.dtype, array)

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        """NumPy's branches, so an irregular mask slows it."""
        if mask.size < _WORTH_BITS or a.dtype.kind != "f":
            return np.where(mask, a, b)
        bits = np.dtype(f"i{a.itemsize}")
        first, second = a.view(bits), b.view(bits)
        if not second.ndim and not second:
            return (first * mask).view(a.dtype)
        result = (first ^ second) * mask
        result ^= second
        return result.view(a.dtype)

    def take(self, array: Array, indices: Sequence[Array], axis: int) -> Array:
        if len(indices) == 1 and array.flags.c_contiguous and array.size:
            return array.take(indices[0], axis)
        return super().take(array, indices, axis)

    def repeat_positions(self, counts: Array, total: int) -> Array:
        return np.arange(counts.size, dtype=counts.dtype).repeat(counts)

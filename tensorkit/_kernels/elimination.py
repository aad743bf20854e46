"""LU factors and triangular systems. Call them under `quiet`.

LAPACK takes these one matrix at a time. Many small matrices are instead eliminated together, a
column at a time.
"""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from tensorkit._backends.arrays import Array, cast, is_complex, on_host
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, empty, positions, to_device
from tensorkit._backends.registry import backend_of
from tensorkit._errors import ArgumentValueError
from tensorkit._kernels.lapack import flat_batch, in_working_precision, zeros_beside

# NumPy does about this many multiplications in the time that one call of SciPy takes.
_PER_CALL = 1000
# A step for the whole batch takes about as long as this many calls of SciPy.
_CALLS_PER_STEP = 4
_INT32 = np.dtype(np.int32)


def _are_many(count: int, steps: int, work: int = 0) -> bool:
    """Whether `count` matrices, of `work` multiplications each, are quicker taken together."""
    return count > _CALLS_PER_STEP * steps and work <= _PER_CALL


def _batch_last(a: Array) -> Array:
    """A copy, in which NumPy's inner loops run along the batch."""
    return a.transpose(1, 2, 0).copy(order="C")


def _substitute(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    a, found, size = _batch_last(a), _batch_last(b), a.shape[-1]
    for step in range(size)[:: -1 if upper else 1]:
        rest = slice(0, step) if upper else slice(step + 1, size)
        if not unit:
            found[step] /= a[step, step]
        found[rest] -= a[rest, step, None] * found[step]
    return found.transpose(2, 0, 1)


def triangular_solution(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    """It reads one triangle of `a`. `b` is a stack of matrices with the same batch dimensions."""
    if not b.size:
        return b.copy(order="C")
    matrices = in_working_precision(flat_batch(a))
    sides = cast(flat_batch(b), matrices.dtype)
    count, size, width = sides.shape
    if on_host(a) and _are_many(count, size, size * size * width // 2):
        found = _substitute(matrices, sides, upper, unit)
    else:
        found = backend_of(a).solve_triangular(matrices, sides, upper, unit)
    return row_major(cast(found, b.dtype)).reshape(b.shape)


def _eliminate(a: Array, pivot: bool) -> tuple[Array, Array]:
    (count, rows, columns), device, packed = a.shape, device_of(a), _batch_last(a)
    pivots, each = empty((count, min(rows, columns)), _INT32, device), positions(count, device)
    for step in range(min(rows, columns)):
        column, pivots[:, step] = packed[step:, step], step
        if pivot:
            sizes = np.absolute(column.real)
            sizes = sizes + np.absolute(column.imag) if is_complex(a) else sizes  # As in LAPACK.
            pivots[:, step] = best = sizes.argmax(axis=0) + step
            chosen = packed[best, :, each]
            packed[best, :, each] = packed[step].T.copy()
            packed[step] = chosen.T
        column[1:] /= np.where(column[0] == 0, 1, column[0]) if pivot else column[0]
        packed[step + 1 :, step + 1 :] -= column[1:, None] * packed[step, step + 1 :]
    return packed.transpose(2, 0, 1), pivots


def lu_factor(a: Array, pivot: bool) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the row, counted from 1, that each step swapped in."""
    matrices = in_working_precision(flat_batch(a))
    (count, rows, columns), steps = matrices.shape, min(a.shape[-2:])
    if not a.size:
        return a.copy(order="C"), zeros_beside(a, (*a.shape[:-2], steps), _INT32)
    if not pivot or _are_many(count, 4 * steps, rows * columns * steps if on_host(a) else 0):
        packed, pivots = _eliminate(matrices, pivot)
    else:
        packed, pivots = backend_of(a).lu_factor(matrices)
    packed = row_major(cast(packed, a.dtype)).reshape(a.shape)
    return packed, (pivots + 1).reshape(*a.shape[:-2], steps)


def row_order(pivots: Array, rows: int) -> Array:
    """Which row ends up in each place after the swaps. They are made in turn, on the host."""
    batch = pivots.shape[:-1]
    swaps = to_device(pivots, CPU).reshape(math.prod(batch), pivots.shape[-1]) - 1
    if swaps.size and not 0 <= swaps.min() <= swaps.max() < rows:
        raise ArgumentValueError(f"needs pivots from 1 to {rows}, as lu_factor gives them")
    order = np.tile(np.arange(rows, dtype=np.int64), (len(swaps), 1))
    if _are_many(len(swaps), 4):
        each = np.arange(len(swaps))
        for step, other in enumerate(swaps.T):
            order[:, step], order[each, other] = order[each, other], order[:, step].copy()
    else:
        for place, listed in enumerate(order.tolist()):
            for step, other in enumerate(swaps[place].tolist()):
                listed[step], listed[other] = listed[other], listed[step]
            order[place] = listed
    return to_device(order.reshape(*batch, rows), device_of(pivots))


def first_zero(a: Array) -> Array:
    """The place, counted from 1, of the first zero on each diagonal, or 0 if there is none."""
    if not a.size:
        return zeros_beside(a, a.shape[:-2], _INT32)
    places = positions(min(a.shape[-2:]), device_of(a))
    is_zero = a[..., places, places] == 0
    return ((is_zero.argmax(axis=-1, keepdims=True) + 1)[..., 0] * is_zero.any(axis=-1)).astype(
        _INT32
    )


def inverse_and_info(a: Array) -> tuple[Array, Array]:
    with suppress(np.linalg.LinAlgError):
        return backend_of(a).factorise("inv", a), zeros_beside(a, a.shape[:-2], _INT32)
    packed, pivots = lu_factor(in_working_precision(a), pivot=True)
    swapped = row_order(pivots, a.shape[-1])[..., None] == positions(a.shape[-1], device_of(a))
    half = triangular_solution(packed, swapped.astype(packed.dtype), upper=False, unit=True)
    found = triangular_solution(packed, half, upper=True, unit=False)
    return cast(found, a.dtype), first_zero(packed)

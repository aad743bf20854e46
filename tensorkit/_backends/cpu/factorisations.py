"""Shares stacks of matrices among our threads, and takes from SciPy the LAPACK that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any, Literal

import numpy as np

from tensorkit._backends.arrays import Array, quiet
from tensorkit._backends.cpu.blas_threads import note_new_library, on_one_blas_thread
from tensorkit._backends.cpu.blocks import runs_of
from tensorkit._backends.cpu.threads import get_num_threads, parallel_map
from tensorkit._backends.interrupts import preload

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
# BLAS starts no threads of its own for a matrix of up to this many elements.
_UNTHREADED = 256
# In multiplications: what any matrix costs besides its own, and what is worth waking a thread for.
_OVERHEAD, _RUN = 256, 1 << 17
# Below this many rows, working in 64 bits costs little, and a 32-bit result is rounded only once.
_LARGE = 128


def is_large(shape: Sequence[int]) -> bool:
    """Whether such matrices are solved and inverted in their own precision, as in PyTorch."""
    return min(shape[-2:]) >= _LARGE


def map_matrices(routine: Callable[..., tuple[Array, ...]], *stacks: Array) -> tuple[Array, ...]:
    """Each matrix stays on one thread, so its result does not depend on how many there are."""
    batch, (rows, columns) = stacks[0].shape[:-2], stacks[0].shape[-2:]
    count, largest = math.prod(batch), max([math.prod(stack.shape[-2:]) for stack in stacks])
    pieces = count * (largest * min(rows, columns) + _OVERHEAD) // _RUN
    if not count or (largest <= _UNTHREADED and pieces < 2):
        return routine(*stacks)
    # `asarray` also keeps a plan from following the steps, and so from leaving out the threads.
    flat = [np.asarray(stack).reshape(count, *stack.shape[-2:]) for stack in stacks]
    runs = runs_of(range(count), max(min(pieces, 4 * get_num_threads() - 3), 1))

    def run(places: Sequence[int]) -> tuple[Array, ...]:
        return quiet().run(routine, *[stack[places[0] : places[-1] + 1] for stack in flat])

    found = on_one_blas_thread(lambda: parallel_map(run, runs))
    whole = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    return tuple([part.reshape((*batch, *part.shape[1:])) for part in whole])


@cache
def _scipy() -> ModuleType:
    preload("scipy.linalg")
    import scipy.linalg  # Slow to import, so only on first use.

    note_new_library()
    return scipy.linalg


def _by_scipy(
    loop: Callable[..., tuple[Array, ...]], library: str, name: str, *stacks: Array
) -> tuple[Array, ...]:
    """`loop` takes SciPy's routine, and then stacks of 3 dimensions and one dtype."""
    routine = getattr(getattr(_scipy(), library), _PREFIXES[stacks[0].dtype.char] + name)
    return map_matrices(partial(loop, routine), *stacks)


def _each_lu(getrf: Callable[..., Any], a: Array) -> tuple[Array, Array]:
    packed = np.empty(a.shape, a.dtype)
    pivots = np.empty((len(a), min(a.shape[1:])), np.int32)
    for place, matrix in enumerate(a):
        packed[place], pivots[place], _ = getrf(matrix)
    return packed, pivots


def lu_factor(a: Array) -> tuple[Array, Array]:
    packed, pivots = _by_scipy(_each_lu, "lapack", "getrf", a)
    return packed, pivots


def qr(a: Array, mode: Literal["reduced", "complete"]) -> tuple[Array, ...]:
    """As NumPy's, which would work in 64 bits. `a` has 3 dimensions."""
    factorise = partial(_scipy().qr, mode="full" if mode == "complete" else "economic")

    def each(stack: Array) -> tuple[Array, ...]:
        pairs = [factorise(matrix, check_finite=False) for matrix in stack]
        return tuple([np.array(factors, order="C") for factors in zip(*pairs, strict=True)])

    return map_matrices(each, a)


def _each_triangle(
    upper: bool, unit: bool, trsm: Callable[..., Any], a: Array, b: Array
) -> tuple[Array]:
    found = b.copy(order="C")
    # BLAS reads rows as columns, so it solves the transposed system, and copies nothing.
    is_by_columns = a[0].flags.f_contiguous
    matrices = a if is_by_columns else a.swapaxes(1, 2)
    options = 1, upper != is_by_columns, is_by_columns, unit, True
    for matrix, sides in zip(matrices, found.swapaxes(1, 2), strict=True):
        trsm(1, matrix, sides, *options)
    return (found,)


def solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    return _by_scipy(partial(_each_triangle, upper, unit), "blas", "trsm", a, b)[0]


def _each_cholesky(potrf: Callable[..., Any], a: Array) -> tuple[Array, Array]:
    factors, info = np.empty(a.shape, a.dtype), np.empty(len(a), np.int32)
    for place, matrix in enumerate(a):
        factors[place], info[place] = potrf(matrix, lower=True)
    return factors, info


def partial_cholesky(a: Array) -> tuple[Array, Array]:
    """Each lower factor as far as it gets, and the order of the minor that stopped it, or 0."""
    factors, info = _by_scipy(_each_cholesky, "lapack", "potrf", a)
    is_nan = np.isnan(factors.diagonal(0, 1, 2))  # Not every LAPACK stops at a NaN.
    return factors, np.where(is_nan.any(1), is_nan.argmax(1) + 1, info).astype(np.int32)

"""The routines of LAPACK that NumPy lacks, from SciPy, for stacks of matrices in 64 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array, is_complex
from tensorkit._backends.interrupts import preload


def _routine(library: str, name: str, array: Array) -> Any:
    preload("scipy.linalg")
    import scipy.linalg  # Slow to import, so only on first use.

    return getattr(getattr(scipy.linalg, library), ("z" if is_complex(array) else "d") + name)


def lu_factor(a: Array) -> tuple[Array, Array]:
    getrf = _routine("lapack", "getrf", a)
    packed = np.empty(a.shape, a.dtype)
    pivots = np.empty((len(a), min(a.shape[1:])), np.int32)
    for place, matrix in enumerate(a):
        packed[place], pivots[place], _ = getrf(matrix)
    return packed, pivots


def solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    trsm, found = _routine("blas", "trsm", a), b.copy(order="C")
    # BLAS reads rows as columns, so it solves the transposed system, and copies nothing.
    is_by_columns = a[0].flags.f_contiguous
    matrices = a if is_by_columns else a.swapaxes(1, 2)
    options = 1, upper != is_by_columns, is_by_columns, unit, True
    for matrix, sides in zip(matrices, found.swapaxes(1, 2), strict=True):
        trsm(1, matrix, sides, *options)
    return found


def partial_cholesky(a: Array) -> tuple[Array, Array]:
    """Each lower factor as far as it gets, and the order of the minor that stopped it, or 0."""
    potrf = _routine("lapack", "potrf", a)
    factors, info = np.empty(a.shape, a.dtype), np.empty(len(a), np.int32)
    for place, matrix in enumerate(a):
        factors[place], info[place] = potrf(matrix, lower=True)
    is_nan = np.isnan(factors.diagonal(0, 1, 2))  # Not every LAPACK stops at a NaN.
    return factors, np.where(is_nan.any(1), is_nan.argmax(1) + 1, info).astype(np.int32)

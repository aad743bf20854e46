"""Factorisations of stacks of matrices, by LAPACK or cuSOLVER. Call them under `quiet`.

Each takes 32 or 64 bits and gives row-major results. `elimination.py` has LU and triangles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

import numpy as np
from numpy.linalg import _umath_linalg

from tensorkit._backends.arrays import Array, Storage, cast, is_complex, on_host
from tensorkit._backends.cpu import factorisations
from tensorkit._backends.devices import CPU
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, empty, positions, to_device
from tensorkit._backends.protocol import Factorisation
from tensorkit._backends.registry import backend_of
from tensorkit._errors import LinAlgError
from tensorkit._kernels.blas import matrix_product

SINGULAR = "needs an invertible matrix, got a singular one"
_INDEFINITE = "needs a positive-definite matrix, got one that is not"
_NOT_FINITE = "needs finite elements, got NaN or infinity"
_NOT_CONVERGED = "did not converge on the matrix"

# The series of `exponential` has 20 terms, in runs of 4. Up to a norm of 1 it is exact in 64 bits,
# and its first 12 are in 32.
_SERIES = [[1 / math.factorial(n) for n in range(start, start + 4)] for start in range(0, 20, 4)]

_Found = TypeVar("_Found")


def in_double(a: Array) -> Array:
    return cast(a, np.result_type(a.dtype, np.float64))


def _is_large(a: Array) -> bool:
    return factorisations.is_large(a.shape) and on_host(a) and a.size > 0


def in_working_precision(a: Array) -> Array:
    return a if _is_large(a) else in_double(a)


def flat_batch(a: Array) -> Array:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def zeros_beside(a: Array, shape: tuple[int, ...], storage: Storage) -> Array:
    result = empty(shape, storage, device_of(a))
    result[...] = 0
    return result


def _adjoint(a: Array) -> Array:
    return (np.conjugate(a) if is_complex(a) else a).swapaxes(-1, -2)


def _product(a: Array, b: Array) -> Array:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return matrix_product(a, b, (*batch, a.shape[-2], b.shape[-1]))


def _failure(complaint: str, place: int, batch: tuple[int, ...]) -> LinAlgError:
    if batch:
        complaint += f" in batch element {place}"
    if len(batch) > 1:
        complaint += f", at index {tuple(map(int, np.unravel_index(place, batch)))}"
    return LinAlgError(complaint)


def refuse_any(has_failed: Array, complaint: str) -> None:
    """`has_failed` has an element for each matrix."""
    if has_failed.any():
        raise _failure(complaint, int(has_failed.argmax()), has_failed.shape)


def _first_to_fail(routine: Callable[..., object], *stacks: Array) -> int:
    """By bisection, as NumPy and CuPy say only that some matrix failed."""
    low, high = 0, stacks[0].shape[0]
    while high - low > 1:
        middle = (low + high) // 2
        try:
            routine(*[stack[low:middle] for stack in stacks])
            low = middle
        except np.linalg.LinAlgError:
            high = middle
    return low


def _checked(complaint: str, routine: Callable[..., _Found], *arrays: Array) -> _Found:
    with suppress(np.linalg.LinAlgError):
        return routine(*arrays)
    place = _first_to_fail(routine, *map(flat_batch, arrays))
    raise _failure(complaint, place, arrays[0].shape[:-2])


def _factorised(name: Factorisation, *arrays: Array) -> Array:
    return backend_of(arrays[0]).factorise(name, *arrays)


def _by_elimination(a: Array) -> tuple[Array, Array]:
    """`np.linalg.slogdet` in 64 bits, from factors in the matrices' own precision."""
    packed, pivots = factorisations.lu_factor(flat_batch(a))
    values, swaps = in_double(packed.diagonal(0, 1, 2)), pivots != np.arange(a.shape[-1])
    sign = np.where(swaps, -np.sign(values), np.sign(values)).prod(axis=-1)
    return sign.reshape(a.shape[:-2]), np.log(abs(values)).sum(axis=-1).reshape(a.shape[:-2])


def determinant(a: Array) -> Array:
    if _is_large(a):
        sign, log = _by_elimination(a)
        return cast(np.asarray(sign * np.exp(log)), a.dtype)
    return backend_of(a).map_matrices(lambda matrices: (np.linalg.det(matrices),), a)[0]


def sign_and_log(a: Array) -> tuple[Array, Array]:
    if _is_large(a):
        sign, log = _by_elimination(a)
        sign, log = cast(sign, a.dtype), cast(log, a.real.dtype)
    else:
        sign, log = backend_of(a).map_matrices(np.linalg.slogdet, a)
    return np.where(np.isnan(log), log, sign), log  # The sign would depend on the pivots.


def inverse(a: Array) -> Array:
    return _checked(SINGULAR, partial(_factorised, "inv"), a)


def solution(a: Array, b: Array) -> Array:
    """`b` is a stack of matrices, with the batch dimensions of `a`."""
    return _checked(SINGULAR, partial(_factorised, "solve"), a, b)


def _cholesky(a: Array) -> Array:
    factor = _factorised("cholesky", a)
    if np.count_nonzero(np.isnan(factor)):  # Not every LAPACK stops at a NaN.
        raise np.linalg.LinAlgError
    return factor


def lower_factor(a: Array) -> Array:
    """Cholesky's factor, from the lower triangle of `a`."""
    return _checked(_INDEFINITE, _cholesky, a)


def lower_factor_and_info(a: Array) -> tuple[Array, Array]:
    with suppress(np.linalg.LinAlgError):
        return _cholesky(a), zeros_beside(a, a.shape[:-2], np.dtype(np.int32))
    factors, info = factorisations.partial_cholesky(in_double(flat_batch(to_device(a, CPU))))
    parts = cast(factors, a.dtype).reshape(a.shape), info.reshape(a.shape[:-2])
    return to_device(parts[0], device_of(a)), to_device(parts[1], device_of(a))


def _iterate(routine: Callable[[Array], Array], a: Array) -> tuple[Array, ...]:
    def run(matrices: Array) -> tuple[Array, ...]:
        with backend_of(matrices).linalg_errors():
            found = routine(matrices)
        return tuple(map(row_major, found if isinstance(found, tuple) else [found]))

    return _checked(_NOT_CONVERGED, partial(backend_of(a).map_matrices, run), a)


def _on_finite(
    routine: Callable[[Array], Array], a: Array, refuses: Callable[[Array], Array] | None
) -> tuple[Array, ...]:
    """A matrix that is not finite is an error if `refuses` marks an element, and else gives NaN.

    LAPACK never sees one, as it may then hang or print.
    """
    if np.isfinite(a).all():
        return _iterate(routine, a)
    if refuses is not None:
        refuse_any(refuses(a).any(axis=(-2, -1)), _NOT_FINITE)
    is_finite: Array = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    return tuple(
        np.where(is_finite if part.ndim == a.ndim else is_finite[..., 0], part, np.nan)
        for part in _iterate(routine, np.where(is_finite, a, 0))
    )


def _is_not_finite(a: Array) -> Array:
    return ~np.isfinite(a)


def singular_values(a: Array) -> Array:
    return _on_finite(partial(np.linalg.svd, compute_uv=False), a, np.isnan)[0]


def svd(a: Array, full_matrices: bool) -> tuple[Array, ...]:
    return _on_finite(partial(np.linalg.svd, full_matrices=full_matrices), a, np.isnan)


def eigh(a: Array, vectors: bool) -> tuple[Array, ...]:
    """From the lower triangle. Up to 2 rows need no iteration, and so cannot fail to converge."""
    a = a if np.isfinite(a).all() else np.tril(a)
    refuses = _is_not_finite if a.shape[-1] > 2 else None
    return _on_finite(np.linalg.eigh if vectors else np.linalg.eigvalsh, a, refuses)


def eig(a: Array, vectors: bool) -> tuple[Array, ...]:
    found = _on_finite(np.linalg.eig if vectors else np.linalg.eigvals, a, _is_not_finite)
    return tuple([cast(part, np.result_type(a.dtype, np.complex64)) for part in found])


def qr(a: Array, mode: Literal["reduced", "complete", "r"]) -> tuple[Array, ...]:
    if _is_large(a) and mode != "r":
        factors = factorisations.qr(flat_batch(a), mode)
        return tuple([x.reshape(*a.shape[:-2], *x.shape[1:]) for x in factors])
    return _iterate(partial(np.linalg.qr, mode=mode), a)


def _inverses_above(values: Array, absolute: Array | float, relative: Array | float) -> Array:
    """The reciprocals, with 0 for those within the tolerances."""
    sizes = np.absolute(values)
    if not sizes.shape[-1]:
        return values
    cutoff = np.maximum(sizes.max(axis=-1, keepdims=True) * relative, absolute)
    return np.where(sizes <= cutoff, 0, 1 / values)


def pseudo_inverse(a: Array, absolute: Array, relative: Array, hermitian: bool) -> Array:
    """The tolerances have the batch dimensions of `a`."""
    if hermitian:
        values, left = eigh(in_double(a), vectors=True)
        right = _adjoint(left)
    else:
        left, values, right = svd(in_double(a), full_matrices=False)
    inverses = _inverses_above(values, absolute[..., None], relative[..., None])
    found = _product(_adjoint(right) * inverses[..., None, :], _adjoint(left))
    return row_major(cast(found, a.dtype))


def _gelsd(cutoff: float, a: Array, b: Array) -> tuple[Array, Array]:
    signature = "DDd->Ddid" if is_complex(a) else "ddd->ddid"
    found, _, rank, _ = _umath_linalg.lstsq(a, b, cutoff, signature=signature)
    if (rank < 0).any():
        raise np.linalg.LinAlgError
    return found, np.asarray(rank)


def least_squares(a: Array, b: Array, cutoff: float) -> tuple[Array, Array]:
    """The shortest solutions, and the ranks of `a`. The batch dimensions broadcast."""
    if not np.isfinite(a).all():
        refuse_any(_is_not_finite(a).any(axis=(-2, -1)), _NOT_FINITE)
    is_plain = a.size and b.size and a.shape[:-2] == b.shape[:-2]
    if on_host(a) and is_plain and np.isfinite(b).all():  # This never forms the singular vectors.
        solver = partial(backend_of(a).map_matrices, partial(_gelsd, cutoff))
        found, rank = _checked(_NOT_CONVERGED, solver, a, b)
    else:
        left, values, right = svd(in_double(a), full_matrices=False)
        inverses = _inverses_above(values, 0, cutoff)
        shares = _product(_adjoint(left), in_double(b))
        found = _product(_adjoint(right), inverses[..., None] * shares)
        rank = (inverses != 0).sum(axis=-1)
    return row_major(cast(found, a.dtype)), rank.astype(np.int64)


def _series(a: Array) -> Array:
    """Taylor's, with few products, after Paterson and Stockmeyer."""
    places = positions(a.shape[-1], device_of(a))
    identity, square = (places[:, None] == places).astype(a.dtype), _product(a, a)
    cube, fourth, total = _product(square, a), _product(square, square), None
    for first, second, third, last in _SERIES[: 3 if a.dtype.char in "fF" else None][::-1]:
        run = last * cube
        run += third * square
        run += second * a
        run += first * identity
        total = run if total is None else np.add(run, _product(total, fourth), out=run)
    return total


def exponential(a: Array) -> Array:
    """By scaling and squaring, for a whole batch at once. SciPy would loop over it."""
    if a.shape[-1] < 2 or not a.size:
        return row_major(np.exp(a))
    wide = in_working_precision(a)
    norms = np.absolute(wide).sum(axis=-2, keepdims=True).max(axis=-1, keepdims=True)
    is_finite = np.isfinite(norms)
    halvings = np.where(is_finite, np.maximum(np.ceil(np.log2(norms)), 0), 0)
    result = _series(wide * np.where(is_finite, np.exp2(-halvings), np.nan))
    for done in range(int(halvings.max())):
        square, is_due = _product(result, result), halvings > done
        result = square if is_due.all() else np.where(is_due, square, result)
    return row_major(cast(result, a.dtype))

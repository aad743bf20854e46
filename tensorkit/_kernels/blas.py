"""Matrix products of raw arrays. Small ones go to BLAS, and large ones to our own threads."""

from __future__ import annotations

import math

import numpy as np

from tensorkit._backends.arrays import (
    WIDENED,
    Array,
    Storage,
    cast,
    dtype_of,
    is_exact,
    one_step,
    storage_of,
)
from tensorkit._backends.cpu import native
from tensorkit._backends.cpu.blas_threads import for_each_product
from tensorkit._backends.cpu.blocks import BLOCK, Block, block_shape, cut, part_of
from tensorkit._backends.devices import CPU, Device
from tensorkit._backends.placement import device_of, empty
from tensorkit._kernels.elementwise import copy_as
from tensorkit._kernels.native import products

# OpenBLAS keeps a product of up to this many multiplications on one thread.
_UNTHREADED, _UNTHREADED_DOT = 1 << 18, 8192
# BLAS takes a batch one matrix at a time, which is slow for more than this many small ones.
_FEW_MATRICES = 64
# The multiplications in a tile, unless that makes too many tiles or too thin a one.
_TILE, _MOST_TILES, _LEAST_SIDE = 1 << 22, 16, 128
WHOLE = slice(None)


def _as(array: Array, storage: Storage, device: Device) -> Array:
    if array.dtype == storage or array.size <= BLOCK:
        return cast(array, storage)
    return copy_as(array, storage, device)


def _fits_float64(a: Array, b: Array) -> bool:
    """Whether every partial sum of a product of integers is exact in float64."""
    sizes = [max(int(array.max()), -int(array.min())) for array in (a, b)]
    return bool(a.shape[-1] * math.prod(sizes) <= 2**53)


def _by_blas(a: Array, b: Array, shape: tuple[int, ...]) -> Array:
    """In tiles that depend on the shape alone, each on one thread of BLAS."""
    result, (rows, columns), depth = empty(shape, a.dtype, CPU), shape[-2:], a.shape[-1]
    each, extents = rows * columns * depth, [1] * (len(shape) - 2) + [rows, columns]
    if each <= _TILE:
        extents = [
            *block_shape(shape[:-2], range(len(shape) - 2), _TILE // max(each, 1)),
            rows,
            columns,
        ]
    else:
        longer = -2 if rows >= columns else -1
        extents[longer] = max(-(-shape[longer] // min(-(-each // _TILE), _MOST_TILES)), _LEAST_SIDE)

    def multiply(block: Block) -> None:
        *batch, down, across = block
        left, right = part_of(a, (*batch, down, WHOLE)), part_of(b, (*batch, WHOLE, across))
        np.matmul(left, right, out=result[block])

    for_each_product(multiply, cut(shape, extents, range(len(shape))))
    return result


def _large_product(a: Array, b: Array, shape: tuple[int, ...], bias: Array | None) -> Array:
    if a.dtype.kind == "f" and native.can_run(a, b, bias):
        return products.product(a, b, shape, bias)
    result = _by_blas(a, b, shape)
    return result if bias is None else np.add(result, bias, out=result)


def _host_product(a: Array, b: Array, shape: tuple[int, ...], bias: Array | None = None) -> Array:
    count, depth = math.prod(shape), a.shape[-1]
    is_large = count * depth > _UNTHREADED or (count == 1 and depth > _UNTHREADED_DOT)
    if count and depth and (is_large or math.prod(shape[:-2]) > _FEW_MATRICES):
        return one_step(_large_product, a, b, shape, bias)
    # `dot` starts sooner, but skips a lone factor of 0, and so would lose a NaN.
    is_plain = a.ndim == b.ndim == 2 and a.size > 1 and b.size > 1 and not is_exact(a)
    result = a.dot(b) if is_plain else np.matmul(a, b, order="C")
    return result if bias is None else result + bias


def matrix_product(a: Array, b: Array, shape: tuple[int, ...], bias: Array | None = None) -> Array:
    """The row-major product, of `shape`, of two stacks of matrices. Call it under `quiet`.

    `bias` is a row to add, for factors on the CPU in float32 or float64.
    """
    storage, dtype, device = a.dtype, dtype_of(a.dtype), device_of(a)
    if dtype in WIDENED:
        wide = storage_of(WIDENED[dtype])
        result = matrix_product(_as(a, wide, device), _as(b, wide, device), shape)
        return _as(result, storage, device)
    if device is not CPU:
        return a @ b
    # BLAS has no integers, and NumPy's own loop for them is many times slower.
    if is_exact(a) and math.prod(shape) * a.shape[-1] > _UNTHREADED and _fits_float64(a, b):
        result = _host_product(a.astype(np.float64), b.astype(np.float64), shape)
        return cast(result.astype(np.int64), storage)
    return _host_product(a, b, shape, bias)

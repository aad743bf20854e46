"""Bilinear forms of raw rows, a bounded block of their outer products at a time.

All the arrays of a call have the same leading axes, which `vmap` adds. Call these under `quiet`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from tensorkit._backends.arrays import Array
from tensorkit._backends.placement import device_of
from tensorkit._kernels.elementwise import full_array

# The elements in a block of outer products.
_BUDGET = 1 << 20
# BLAS packs the whole weight for each product, which only this many rows repay.
_FEWEST_ROWS = 64


def _outer_products(first: Array, second: Array) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each with the flattened outer products of its rows."""
    *leading, count, _ = first.shape
    width = first.shape[-1] * second.shape[-1]
    step = max(_BUDGET // (math.prod(leading) * width or 1), _FEWEST_ROWS)
    for start in range(0, count if width else 0, step):
        rows = slice(start, start + step)
        products = first[..., rows, :, None] * second[..., rows, None, :]
        yield rows, products.reshape(*products.shape[:-2], width)


def bilinear_form(first: Array, second: Array, weight: Array) -> Array:
    """`result[n, o]` is the sum of `first[n, i] * weight[o, i, j] * second[n, j]`."""
    result = full_array((*first.shape[:-1], weight.shape[-3]), first.dtype, device_of(first), 0)
    matrix = weight.reshape(*weight.shape[:-2], math.prod(weight.shape[-2:])).swapaxes(-1, -2)
    for rows, products in _outer_products(first, second):
        result[..., rows, :] = products @ matrix
    return result


def triple_outer_sums(factors: Array, first: Array, second: Array) -> Array:
    """`result[o, i, j]` is the sum of `factors[n, o] * first[n, i] * second[n, j]`."""
    shape = (*first.shape[:-2], factors.shape[-1], first.shape[-1], second.shape[-1])
    result = full_array(shape, first.dtype, device_of(first), 0)
    for rows, products in _outer_products(first, second):
        result += (factors[..., rows, :].swapaxes(-1, -2) @ products).reshape(shape)
    return result

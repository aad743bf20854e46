"""Products with a sparse matrix, given as vectors of the rows, columns and values of its entries.

The dense operands have the shape (..., length, width). Call these under `quiet`.
"""

from __future__ import annotations

import math

import numpy as np

from tensorkit._backends.arrays import Array, on_host
from tensorkit._backends.cpu.blocks import BLOCK, Block, for_each
from tensorkit._backends.interrupts import preload
from tensorkit._backends.placement import device_of, empty
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.native import sparse as native
from tensorkit._kernels.scatter import scatter

# Up to this many multiplications, a copy of every term is quicker than setting up SciPy's matrix.
_FEW_TERMS = 1 << 12
# The elements that a GPU gathers at once.
_GPU_BUDGET = 1 << 26


def _runs(dense: Array, count: int) -> list[slice]:
    """Runs of `count` entries, for each of which a copy of its rows of `dense` stays small."""
    per_entry = math.prod(dense.shape[:-2]) * dense.shape[-1]
    step = max((BLOCK if on_host(dense) else _GPU_BUDGET) // max(per_entry, 1), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def sparse_product(dense: Array, rows: Array, columns: Array, values: Array, count: int) -> Array:
    """The matrix, which has `count` rows, times each matrix of `dense`."""
    *leading, length, width = dense.shape
    shape, planes = (*leading, count, width), math.prod(leading)
    if not on_host(dense) or planes * width * values.size <= _FEW_TERMS:
        result = full_array(shape, dense.dtype, device_of(dense), 0)
        for run in _runs(dense, values.size):
            terms = dense[..., columns[run], :] * values[run, None]
            scatter(np.moveaxis(result, -2, 0), [rows[run]], np.moveaxis(terms, -2, 0), np.add)
        return result
    stack = dense.reshape(planes, length, width)
    if native.suits(dense, rows, columns, values):
        return native.product(stack, rows, columns, values, count).reshape(shape)
    preload("scipy.sparse")
    import scipy.sparse  # Slow to import, so only on first use.

    matrix = scipy.sparse.coo_array((values, (rows, columns)), shape=(count, length))
    if planes == 1:
        product: Array = matrix @ stack[0]
        return product.reshape(shape)
    result = empty((planes, count, width), dense.dtype, device_of(dense))

    def multiply(block: Block) -> None:
        # Side by side, the planes give SciPy's inner loop long rows.
        side_by_side = stack[block].swapaxes(0, 1).reshape(length, -1)
        result[block] = (matrix @ side_by_side).reshape(count, -1, width).swapaxes(0, 1)

    step = max(BLOCK // (max(length, count) * width), 1)
    blocks: list[Block] = [(slice(start, start + step),) for start in range(0, planes, step)]
    for_each(multiply, blocks, result.size)
    return result.reshape(shape)


def paired_dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """For each entry, the dot product of its row of `left` and its column's row of `right`."""
    result = empty((rows.size,), left.dtype, device_of(left))
    for run in _runs(left, rows.size):
        products = left[..., rows[run], None, :] @ right[..., columns[run], :, None]
        result[run] = products.sum((*range(left.ndim - 2), -2, -1))
    return result

"""Weighted sums of listed rows, on which bags and resampling are built.

Each is a product with a sparse matrix, as `_kernels/sparse.py` gives it, of real tensors.
"""

from __future__ import annotations

from tensorkit._dispatch.annotations import (
    Array,
    Operand,
)
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._kernels.sparse import paired_dots, sparse_product
from tensorkit._ops.creation.factories import positions


@structural()
def _summed(input: Array, rows: Array, columns: Array, values: Array, count: int) -> Array:
    """Row `rows[k]` of `count` gets `values[k]` times row `columns[k]` of each input matrix."""
    return sparse_product(input, rows, columns, values, count)


@structural()
def _dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """The transpose of `_summed` in `values`. The two are one another's derivatives."""
    return paired_dots(left, right, rows, columns)


def _stacked(dense: Operand, size: int) -> Operand:
    """A batch as one example, whose matrices hold the rows of them all."""
    return dense.expand(size, *dense.shape[1:]).movedim(0, -3).flatten(-3, -2)


def _shifted(indices: Operand, length: int, size: int) -> Operand:
    """Each example's indices among those rows."""
    return (indices + positions(size, indices.device)[:, None] * length).flatten()


def _summed_batch(
    input: Operand,
    rows: Operand,
    columns: Operand,
    values: Operand,
    count: int,
    size: int,
    narrow: bool,
) -> Operand:
    if len(rows) == len(columns) == len(values) == 1:
        return _summed(input, rows[0], columns[0], values[0], count)
    entries = _shifted(rows, count, size), _shifted(columns, input.shape[-2], size)
    result = _summed(
        _stacked(input, size), *entries, values.expand(size, -1).flatten(), size * count
    )
    return result.unflatten(-2, (size, count)).movedim(-3, 0)


def _dots_batch(
    left: Operand, right: Operand, rows: Operand, columns: Operand, size: int
) -> Operand:
    entries = _shifted(rows, left.shape[-2], size), _shifted(columns, right.shape[-2], size)
    return _dots(_stacked(left, size), _stacked(right, size), *entries).reshape(rows.shape)


_summed.derivative(
    input=lambda grad, rows, columns, values, input_shape: _summed(
        grad, columns, rows, values, input_shape[-2]
    ),
    values=lambda grad, input, rows, columns: _dots(grad, input, rows, columns),
).batching(_summed_batch)
_dots.derivative(
    left=lambda grad, right, rows, columns, input_shape: _summed(
        right, rows, columns, grad, input_shape[-2]
    ),
    right=lambda grad, left, rows, columns, input_shape: _summed(
        left, columns, rows, grad, input_shape[-2]
    ),
).batching(_dots_batch)

weighted_sums = _summed

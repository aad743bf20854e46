"""The diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

from tensorkit._backends.arrays import on_host, span
from tensorkit._backends.layout import as_strided
from tensorkit._backends.placement import device_of
from tensorkit._core.batched import batched_like
from tensorkit._core.dims import axes_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Fill, Operand, Result
from tensorkit._dispatch.formulas import behind_batch
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.fused import Kernels, fused
from tensorkit._dispatch.kinds.structural import structural, view_op
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.plans.tape import SMALL
from tensorkit._dtypes.classes import int64
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import OpError, OutOfRangeError
from tensorkit._kernels.elementwise import full_array
from tensorkit._kernels.native import borders
from tensorkit._ops.creation.basics import clone, contiguous, fill_
from tensorkit._ops.creation.ranges import arange
from tensorkit._ops.pointwise.comparison import gt, lt
from tensorkit._ops.pointwise.selection import masked_fill
from tensorkit._ops.shape.views import unsqueeze
from tensorkit._shapes.rules import views as view_shapes

_TRIANGLE = Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET)


def _diagonal_of(array: Array, offset: int, rows: int, columns: int) -> Array:
    corner = span(array, columns if offset > 0 else rows, abs(offset), None)
    others = [axis for axis in range(array.ndim) if axis not in (rows, columns)]
    length = min(corner.shape[rows], corner.shape[columns])
    step = array.strides[rows] + array.strides[columns]
    shape, strides = [array.shape[a] for a in others], [array.strides[a] for a in others]
    skipped = abs(offset) * array.strides[columns if offset > 0 else rows]
    if offset and on_host(array) and array.flags.c_contiguous and corner.size:
        corner = array.reshape(-1)[skipped // array.itemsize :]  # NumPy views a whole run sooner.
    return as_strided(corner, (*shape, length), (*strides, step))


@shape_rule(view_shapes.diagonal)
@view_op()
def diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    r"""A view of a diagonal of two dimensions, which give way to one new last dimension.

    .. math:: y_i = x_{i,\, i + \text{offset}}

    :param offset: Which diagonal: 0 is the main one, and positive ones lie above it.
    :param dim1: The dimension that counts rows.
    :param dim2: The dimension that counts columns.

    >>> tk.arange(9).reshape(3, 3).diagonal(1)
    tensor([1, 5], dtype=int64)
    """
    return _diagonal_of(input, offset, *axes_of((dim1, dim2), input.ndim))


def _on_diagonal(
    grad: Tensor[Any], input_shape: tuple[int, ...], offset: int, dim1: int, dim2: int
) -> Tensor[Any]:
    whole = grad.new_zeros(input_shape)
    diagonal(whole, offset, dim1, dim2).copy_(grad)
    return whole


diagonal.derivative(input=_on_diagonal).batching(
    lambda input, offset, dim1, dim2, example: diagonal(
        input, offset, behind_batch(dim1), behind_batch(dim2)
    )
)


_diagonal = diagonal  # For ops with a parameter of that name.


@shape_rule(view_shapes.diagonal)
@composite(ANY, Public(Form.FUNCTION, module="linalg", name="diagonal"))
def linalg_diagonal(
    A: Operand, *, offset: int = 0, dim1: int = -2, dim2: int = -1
) -> Tensor[Result]:
    """As :func:`diagonal`, but by default of the last two dimensions.

    :param A: A matrix, or a batch of them.
    :param offset: Which diagonal: 0 is the main one, and positive ones lie above it.
    :param dim1: The dimension that counts rows.
    :param dim2: The dimension that counts columns.

    >>> tk.linalg.diagonal(tk.arange(4).reshape(1, 2, 2))
    tensor([[0, 3]], dtype=int64)
    """
    return diagonal(A, offset, dim1, dim2)


@shape_rule(view_shapes.diag_embed)
@structural()
def diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    """Square matrices that hold the last dimension as a diagonal, with zeros elsewhere.

    :param offset: Which diagonal: 0 is the main one, and positive ones lie above it.
    :param dim1: The dimension of the result that counts rows.
    :param dim2: The dimension of the result that counts columns.

    >>> tk.diag_embed(tk.tensor([[1, 2]]))
    tensor([[[1, 0],
             [0, 2]]], dtype=int64)
    """
    if input.ndim == 0:
        raise OutOfRangeError("needs at least one dimension, got a 0-dim tensor")
    rows, columns = axes_of((dim1, dim2), input.ndim + 1)
    shape = list(input.shape[:-1])
    for axis in sorted((rows, columns)):
        shape.insert(axis, input.shape[-1] + abs(offset))
    result = full_array(shape, input.dtype, device_of(input), 0)
    _diagonal_of(result, offset, rows, columns)[...] = input
    return result


diag_embed.derivative(
    input=lambda grad, offset, dim1, dim2: diagonal(grad, offset, dim1, dim2)
).batching(
    lambda input, offset, dim1, dim2, example: diag_embed(
        input, offset, behind_batch(dim1), behind_batch(dim2)
    )
)
diag_embed.linear()


@shape_rule(view_shapes.diag)
@composite(ANY, Public(Form.WITH_EXACT_OUT))
def diag(input: Operand, diagonal: int = 0) -> Tensor[Result]:
    """The matrix that has a vector as its diagonal, or a copy of the diagonal of a matrix.

    :param diagonal: Which diagonal: 0 is the main one, and positive ones lie above it.

    >>> tk.diag(tk.tensor([1, 2]))
    tensor([[1, 0],
            [0, 2]], dtype=int64)
    """
    if input.ndim not in (1, 2):
        raise OpError(f"needs a vector or a matrix, got shape {tuple(input.shape)}")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(_diagonal(input, diagonal))


@shape_rule(view_shapes.diagflat)
@composite(ANY)
def diagflat(input: Operand, offset: int = 0) -> Tensor[Result]:
    """The matrix that has all the elements as a diagonal, with zeros elsewhere.

    :param offset: Which diagonal: 0 is the main one, and positive ones lie above it.

    >>> tk.diagflat(tk.tensor([[1], [2]]))
    tensor([[1, 0],
            [0, 2]], dtype=int64)
    """
    return diag_embed(input.flatten(), offset)


@shape_rule(view_shapes.diagonal_scatter)
@composite(ANY)
def diagonal_scatter(
    input: Operand, src: Tensor[Any], offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor[Result]:
    """A copy with a :func:`diagonal` replaced.

    :param src: The new diagonal. It is converted to the dtype of ``input``.
    :param offset: Which diagonal: 0 is the main one, and positive ones lie above it.
    :param dim1: The dimension that counts rows.
    :param dim2: The dimension that counts columns.

    >>> tk.zeros(2, 2).diagonal_scatter(tk.ones(1), 1)
    tensor([[0., 1.],
            [0., 0.]], dtype=float32)
    """
    result = clone(batched_like(input, [src]))
    part = diagonal(result, offset, dim1, dim2)
    if part.shape != src.shape:
        raise OpError(
            f"needs src of the diagonal's shape {tuple(part.shape)}, got {tuple(src.shape)}"
        )
    part.copy_(src)
    return result


@shape_rule(view_shapes.fill_diagonal)
@composite(ANY, Public(Form.METHOD), mutates=True)
def fill_diagonal_(input: Operand, fill_value: Fill, wrap: bool = False) -> Tensor[Result]:
    """Overwrite the elements whose indices are all equal.

    :param input: A matrix, or a tensor of more dimensions that all have one length.
    :param fill_value: The new value. It is converted to the dtype of ``input``.
    :param wrap: Whether the diagonal of a tall matrix starts again, each time after a gap of a row.

    >>> tk.zeros(2, 3).fill_diagonal_(5)
    tensor([[5., 0., 0.],
            [0., 5., 0.]], dtype=float32)
    """
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise OpError(
            f"needs a matrix, or dimensions of one length, got shape {tuple(input.shape)}"
        )
    part = input
    if wrap and input.ndim == 2 and len(input) > input.shape[1] + 1:
        period = input.shape[1] + 1
        whole = len(input) // period * period
        fill_(diagonal(input[:whole].unflatten(0, (whole // period, period)), 0, 1, 2), fill_value)
        part = input[whole:]
    while part.ndim > 1:
        part = diagonal(part)
    fill_(part, fill_value)
    return input


@fused(Kernels(borders.triangle_forward, borders.triangle_backward, is_linear=True))
def _masked_triangle(input: Operand, offset: int, is_lower: bool) -> Operand:
    height, width = input.shape[-2:]
    edges = unsqueeze(arange(offset, offset + height, dtype=int64, device=input.device), 1)
    columns = arange(width, dtype=int64, device=input.device)
    return masked_fill(contiguous(input), (gt if is_lower else lt)(columns, edges), 0)


def _triangle(input: Tensor[Any], offset: int, is_lower: bool) -> Tensor[Any]:
    if input.ndim < 2:
        raise OpError(f"needs 2 or more dimensions, got shape {tuple(input.shape)}")
    if input.numel() == 0:
        return clone(input)
    height, width = input.shape[-2:]
    cut = _masked_triangle if input.numel() > SMALL else _masked_triangle.declaration
    result: Tensor[Any] = cut(input, max(-height, min(offset, width)), is_lower)
    return result


@shape_rule(view_shapes.triangle)
@composite(ANY, _TRIANGLE)
def tril(input: Operand, diagonal: int = 0) -> Tensor[Result]:
    r"""The lower triangle of each matrix in the last two dimensions, with zeros above it.

    .. math:: y_{ij} = x_{ij} \text{ if } j - i \le \text{diagonal}, \text{ else } 0

    :param diagonal: The highest diagonal to keep: 0 is the main one, and positive ones lie above.

    >>> tk.tensor([[1, 2], [3, 4]]).tril()
    tensor([[1, 0],
            [3, 4]], dtype=int64)
    """
    return _triangle(input, diagonal, is_lower=True)


@shape_rule(view_shapes.triangle)
@composite(ANY, _TRIANGLE)
def triu(input: Operand, diagonal: int = 0) -> Tensor[Result]:
    r"""The upper triangle of each matrix in the last two dimensions, with zeros below it.

    .. math:: y_{ij} = x_{ij} \text{ if } j - i \ge \text{diagonal}, \text{ else } 0

    :param diagonal: The lowest diagonal to keep: 0 is the main one, and positive ones lie above.

    >>> tk.tensor([[1, 2], [3, 4]]).triu(1)
    tensor([[0, 2],
            [0, 0]], dtype=int64)
    """
    return _triangle(input, diagonal, is_lower=False)

"""Views that change a tensor's shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, overload

from tensorkit._backends.arrays import on_host, storage_of
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.layout import broadcast_view, reshaped_view, row_major, view_dtype
from tensorkit._backends.placement import check_shape
from tensorkit._codegen import expressions as e
from tensorkit._core.dims import axes_of, axis_of, real_axis_of
from tensorkit._core.tensor import D, E, Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Shape, Sizes
from tensorkit._dispatch.formulas import Example, behind_batch
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import view_op
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_ints
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentTypeError, OpError
from tensorkit._ops.pointwise.complex_parts import conj
from tensorkit._shapes.rules import views as view_shapes

_METHOD = Public(Form.METHOD)


def _infer_size(old: tuple[int, ...], shape: Sizes, itemsize: int) -> tuple[int, ...]:
    """`shape` with its -1 worked out, if it holds as many elements as `old`."""
    count, known = math.prod(old), math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise OpError(f"needs sizes of at least 0 and at most one -1, got {shape}")
    if -1 in shape and known == 0:
        raise OpError(f"cannot work out the -1 in {shape}, as any size would fit beside a 0")
    fitted = tuple(count // known if size == -1 else size for size in shape)
    if math.prod(fitted) != count:
        raise OpError(f"cannot arrange the {count} elements of {old} as {shape}")
    check_shape(fitted, itemsize)
    return fitted


def _in_shape(array: Array, shape: Sequence[int]) -> Array:
    """NumPy's own copy would be on one thread, and slow to transpose."""
    if array.size >= LEAST_MOVED and on_host(array) and reshaped_view(array, shape) is None:
        array = row_major(array)
    return array.reshape(shape)


@shape_rule(view_shapes.reshape)
@view_op()
def reshape(input: Array, shape: Sizes) -> Array:
    """The same elements in another shape: a view if the strides allow it, and otherwise a copy.

    :param shape: The new shape. One size may be -1, to be worked out from the rest.

    >>> tk.arange(6).reshape(2, -1)
    tensor([[0, 1, 2],
            [3, 4, 5]], dtype=int64)
    """
    return _in_shape(input, _infer_size(input.shape, shape, input.itemsize))[...]


def _reshaped_back(grad: Tensor[D], input_shape: Sizes) -> Tensor[D]:
    return reshape(grad, input_shape)


def _reshaped_batch(input: Tensor[D], example: Example) -> Tensor[D]:
    return reshape(input, (len(input), *example.shape))


def reshaped_element(input: e.Expr, result_shape: Sizes) -> e.Expr:
    return e.reshape_to(input, result_shape)


reshape.derivative(input=_reshaped_back).batching(_reshaped_batch).expression(reshaped_element)


@shape_rule(view_shapes.reshape_as)
@composite(None, _METHOD)
def reshape_as(input: Tensor[D], other: Tensor[Any]) -> Tensor[D]:
    """:func:`reshape` to the shape of another tensor.

    :param other: The tensor whose shape to take.

    >>> tk.arange(2).reshape_as(tk.zeros(1, 2))
    tensor([[0, 1]], dtype=int64)
    """
    return reshape(input, tuple(other.shape))


@shape_rule(view_shapes.reshape)
@view_op()
def _viewed(input: Array, size: Sizes) -> Array:
    result = reshaped_view(input, _infer_size(input.shape, size, input.itemsize))
    if result is None:
        raise OpError(f"cannot show these strides as shape {size} without a copy; use reshape")
    return result


_viewed.derivative(input=_reshaped_back).batching(_reshaped_batch).expression(reshaped_element)
_viewed.tangent(input=lambda tangent, result: tangent.reshape(result.shape))


@view_op()
def _bits_as(input: Array, dtype: DType) -> Array:
    return view_dtype(input, storage_of(dtype))


_bits_as.batching(lambda input, dtype: _bits_as(input, dtype)).detaches = True


@overload
def view(input: Tensor[D], size: Sizes) -> Tensor[D]: ...
@overload
def view(input: Tensor[Any], dtype: E) -> Tensor[E]: ...
@shape_rule(view_shapes.view)  # type: ignore[misc]  # `dtype` takes the place of `size`.
@composite(None, _METHOD)
def view(
    input: Tensor[Any], size: Sizes | DType | None, *, dtype: DType | None = None
) -> Tensor[Any]:
    """The same memory in another shape, or read as another dtype. It never copies.

    A shape is as for :func:`reshape`, but it is an error if the strides do not allow a view.

    :param dtype: The dtype to read the bytes as, in place of ``size``. If its width differs, the
        length of the last dimension changes to match, and that dimension must be contiguous.

    >>> tk.arange(4).view(2, 2)
    tensor([[0, 1],
            [2, 3]], dtype=int64)
    >>> tk.tensor([-1], dtype=tk.int16).view(tk.uint8)
    tensor([255, 255], dtype=uint8)
    """
    if (size is None) == (dtype is None):
        raise ArgumentTypeError("needs either a size or a dtype")
    return _viewed(input, size) if isinstance(size, tuple) else _bits_as(input, size or dtype)


@shape_rule(view_shapes.reshape_as)
@composite(None, _METHOD)
def view_as(input: Tensor[D], other: Tensor[Any]) -> Tensor[D]:
    """:func:`view` with the shape of another tensor.

    :param other: The tensor whose shape to take.

    >>> tk.arange(2).view_as(tk.zeros(1, 2))
    tensor([[0, 1]], dtype=int64)
    """
    return _viewed(input, tuple(other.shape))


@shape_rule(view_shapes.flatten)
@view_op()
def flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    """Merge a run of dimensions into one, as a view where :func:`reshape` would give one.

    :param start_dim: The first dimension to merge.
    :param end_dim: The last dimension to merge.

    >>> tk.zeros(2, 3, 4).flatten(1).shape
    tensorkit.Size([2, 12])
    """
    start, stop = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim) + 1
    if start >= stop:
        raise OpError(f"needs start_dim at or before end_dim, got {start_dim} and {end_dim}")
    if input.ndim and start + 1 == stop:
        return input
    shape = input.shape
    return _in_shape(input, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


flatten.derivative(input=_reshaped_back).batching(_reshaped_batch).expression(reshaped_element)


@shape_rule(view_shapes.unflatten)
@composite(None)
def unflatten(input: Tensor[D], dim: int, sizes: Shape) -> Tensor[D]:
    """A view with one dimension divided into several.

    :param sizes: Their lengths. One may be -1, to be worked out from the rest.

    >>> tk.zeros(2, 12).unflatten(1, (3, -1)).shape
    tensorkit.Size([2, 3, 4])
    """
    axis, shape = real_axis_of(dim, input.ndim), input.shape
    if not sizes:
        raise OpError("needs at least one size")
    return _viewed(
        input, (*shape[:axis], *_infer_size((shape[axis],), sizes, 1), *shape[axis + 1 :])
    )


@shape_rule(view_shapes.squeeze)
@view_op()
def squeeze(input: Array, dim: int | Sequence[int] | None = None) -> Array:
    """A view without dimensions of length 1.

    :param dim: Which dimensions to drop if their length is 1. ``None`` means all.

    >>> tk.zeros(1, 3, 1).squeeze(0).shape
    tensorkit.Size([3, 1])
    """
    axes = axes_of(dim, input.ndim) if isinstance(dim, Sequence) else range(input.ndim)
    return input.squeeze(tuple(a for a in axes if input.shape[a : a + 1] == (1,)))[...]


squeeze.derivative(input=_reshaped_back).batching(_reshaped_batch).expression(reshaped_element)


@shape_rule(view_shapes.unsqueeze)
@view_op()
def unsqueeze(input: Array, dim: int) -> Array:
    """A view with a new dimension of length 1.

    :param dim: Where the new dimension stands in the result.

    >>> tk.tensor([1, 2]).unsqueeze(1)
    tensor([[1],
            [2]], dtype=int64)
    """
    axis = axis_of(dim, input.ndim + 1)
    check_shape((1, *input.shape), input.itemsize)
    return input[(slice(None),) * axis + (None,)]


unsqueeze.derivative(input=_reshaped_back).batching(_reshaped_batch).expression(reshaped_element)


@shape_rule(view_shapes.permute)
@view_op()
def permute(input: Array, dims: Sizes) -> Array:
    """A view with the dimensions in another order.

    :param dims: For each dimension of the result, the dimension of ``input`` that it is.

    >>> tk.zeros(2, 3, 4).permute(2, 0, 1).shape
    tensorkit.Size([4, 2, 3])
    """
    if len(dims) != input.ndim:
        raise OpError(f"needs an order for all {input.ndim} dimensions, got {dims}")
    return input.transpose(axes_of(dims, input.ndim))


permute.derivative(
    input=lambda grad, dims: permute(
        grad, sorted(range(len(dims)), key=lambda a: dims[a] % len(dims))
    )
).batching(lambda input, dims, example: permute(input, (0, *[d % len(dims) + 1 for d in dims])))


@shape_rule(view_shapes.movedim)
@composite(None, Public(Form.PLAIN, ("moveaxis",)))
def movedim(
    input: Tensor[D], source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor[D]:
    """A view with some dimensions moved. The others keep their order.

    :param source: The dimension or dimensions to move.
    :param destination: Where each stands in the result.

    >>> tk.zeros(2, 3, 4).movedim(0, -1).shape
    tensorkit.Size([3, 4, 2])
    """
    starts, ends = as_ints("source", source), as_ints("destination", destination)
    if len(starts) != len(ends):
        raise OpError(f"needs a destination for each source, got {starts} and {ends}")
    starts, ends = axes_of(starts, input.ndim), axes_of(ends, input.ndim)
    order = [axis for axis in range(input.ndim) if axis not in starts]
    for end, start in sorted(zip(ends, starts, strict=True)):
        order.insert(end, start)
    return permute(input, tuple(order[: input.ndim]))


@shape_rule(view_shapes.transpose)
@view_op(Public(Form.PLAIN, ("swapdims",)))
def transpose(input: Array, dim0: int, dim1: int) -> Array:
    """A view with two dimensions swapped.

    :param dim0: One dimension.
    :param dim1: The other.

    >>> tk.tensor([[1, 2, 3]]).transpose(0, 1)
    tensor([[1],
            [2],
            [3]], dtype=int64)
    """
    first, second = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return input.swapaxes(first, second) if input.ndim else input.view()


transpose.derivative(input=lambda grad, dim0, dim1: transpose(grad, dim0, dim1)).batching(
    lambda input, dim0, dim1, example: (
        transpose(input, behind_batch(dim0), behind_batch(dim1)) if example.ndim else input[:]
    )
)


@shape_rule(view_shapes.transpose)
@composite(None)
def swapaxes(input: Tensor[D], axis0: int, axis1: int) -> Tensor[D]:
    """The same as :func:`transpose`, under NumPy's name.

    :param axis0: One dimension.
    :param axis1: The other.

    >>> tk.zeros(2, 3, 4).swapaxes(0, 1).shape
    tensorkit.Size([3, 2, 4])
    """
    return transpose(input, axis0, axis1)


@shape_rule(view_shapes.t)
@view_op()
def t(input: Array) -> Array:
    """A view of a matrix with rows and columns swapped. Lower ranks are unchanged.

    >>> tk.tensor([[1, 2]]).t()
    tensor([[1],
            [2]], dtype=int64)
    """
    if input.ndim > 2:
        raise OpError(f"needs at most 2 dimensions, got shape {input.shape}; use transpose")
    return input.transpose()


def _reversed_batch(input: Tensor[D]) -> Tensor[D]:
    return permute(input, (0, *range(input.ndim - 1, 0, -1)))


t.derivative(input=lambda grad: t(grad)).batching(lambda input, example: _reversed_batch(input))


@shape_rule(view_shapes.reverse)
@view_op(Public(Form.PROPERTY))
def T(input: Array) -> Array:
    """A view with the dimensions in reverse order.

    >>> tk.tensor([[1, 2]]).T
    tensor([[1],
            [2]], dtype=int64)
    """
    return input.transpose()


T.derivative(input=lambda grad: T(grad)).batching(_reversed_batch)


@shape_rule(view_shapes.matrix_transpose)
@composite(ANY, Public(Form.PROPERTY))
def mT(input: Operand) -> Tensor[Result]:
    """A view with the last two dimensions swapped, which transposes each matrix of a batch.

    >>> tk.zeros(2, 3, 4).mT.shape
    tensorkit.Size([2, 4, 3])
    """
    if input.ndim == 1:
        raise OpError(f"needs a matrix or a batch of them, got shape {tuple(input.shape)}")
    return transpose(input, -2, -1) if input.ndim else input


@shape_rule(view_shapes.matrix_transpose)
@composite(ANY)
def adjoint(input: Operand) -> Tensor[Result]:
    r"""A view of the conjugate transpose of each matrix. See :func:`conj`.

    .. math:: y_{ij} = \overline{x_{ji}}

    >>> tk.tensor([[1j], [2]]).adjoint()
    tensor([[0.-1.j, 2.-0.j]], dtype=complex64)
    """
    return conj(mT(input))


@shape_rule(view_shapes.matrix_transpose)
@composite(ANY, Public(Form.PROPERTY))
def mH(input: Operand) -> Tensor[Result]:
    """The same as :func:`adjoint`, as an attribute.

    >>> tk.zeros(2, 3, 4).mH.shape
    tensorkit.Size([2, 4, 3])
    """
    return adjoint(input)


@shape_rule(view_shapes.hermitian)
@composite(ANY, Public(Form.PROPERTY))
def H(input: Operand) -> Tensor[Result]:
    """The :func:`adjoint` of a single matrix.

    >>> tk.tensor([[1j], [2]]).H
    tensor([[0.-1.j, 2.-0.j]], dtype=complex64)
    """
    if input.ndim not in (0, 2):
        raise OpError(f"needs a matrix, got shape {tuple(input.shape)}; use mH for a batch")
    return adjoint(input)


@shape_rule(view_shapes.expand)
@view_op(_METHOD)
def expand(input: Array, size: Sizes) -> Array:
    """A view that repeats dimensions of length 1, and may add dimensions in front.

    :param size: The new shape. -1 keeps a dimension's length.

    >>> tk.tensor([1, 2]).expand(2, -1)
    tensor([[1, 2],
            [1, 2]], dtype=int64)
    """
    added = len(size) - input.ndim
    pairs = list(zip(input.shape, size[added:], strict=False))
    if added < 0 or any(old != 1 and new not in (-1, old) for old, new in pairs):
        raise OpError(f"cannot stretch shape {input.shape} to {size}: only a length of 1 can grow")
    return broadcast_view(
        input, (*size[:added], *[old if new == -1 else new for old, new in pairs])
    )


expand.expression(lambda input, result_shape: e.broadcast_to(input, result_shape))
expand.derivative(input=lambda grad: grad).batching(
    lambda input, example: expand(
        input[(slice(None), *[None] * (example.ndim + 1 - input.ndim))], (-1, *example.shape)
    )
)


@shape_rule(view_shapes.expand_as)
@composite(None, _METHOD)
def expand_as(input: Tensor[D], other: Tensor[Any]) -> Tensor[D]:
    """:func:`expand` to the shape of another tensor.

    :param other: The tensor whose shape to take.

    >>> tk.tensor([1, 2]).expand_as(tk.zeros(2, 2))
    tensor([[1, 2],
            [1, 2]], dtype=int64)
    """
    return expand(input, tuple(other.shape))


@shape_rule(view_shapes.expand)
@composite(None)
def broadcast_to(input: Tensor[D], size: Sizes) -> Tensor[D]:
    """The same as :func:`expand`, under NumPy's name.

    >>> tk.broadcast_to(tk.tensor([1, 2]), (2, 2))
    tensor([[1, 2],
            [1, 2]], dtype=int64)
    """
    return expand(input, size)

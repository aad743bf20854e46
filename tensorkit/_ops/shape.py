"""Views that change a tensor's shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorkit._backends.layout import expanded, reshaped_view
from tensorkit._backends.placement import check_shape
from tensorkit._core.annotations import Array, Sizes
from tensorkit._core.composite import composite
from tensorkit._core.dims import axes_of, axis_of
from tensorkit._core.op import Form, Public
from tensorkit._core.structural import structural
from tensorkit._core.tensor import D, Tensor
from tensorkit._errors import OpError

_METHOD = Public(Form.METHOD)


def _fitted(array: Array, shape: Sizes) -> tuple[int, ...]:
    """`shape` with its -1 worked out, if it holds as many elements as `array`."""
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise OpError(f"needs sizes of at least 0 and at most one -1, got {shape}")
    if -1 in shape and known == 0:
        raise OpError(f"cannot work out the -1 in {shape}, as any size would fit beside a 0")
    fitted = tuple(array.size // known if size == -1 else size for size in shape)
    if math.prod(fitted) != array.size:
        raise OpError(f"cannot arrange the {array.size} elements of {array.shape} as {shape}")
    check_shape(fitted, array.itemsize)
    return fitted


@structural()
def reshape(input: Array, shape: Sizes) -> Array:
    """The same elements in another shape: a view if the strides allow it, and otherwise a copy.

    :param shape: The new shape. One size may be -1, to be worked out from the rest.

    >>> tk.arange(6).reshape(2, -1)
    tensor([[0, 1, 2],
            [3, 4, 5]], dtype=int64)
    """
    return input.reshape(_fitted(input, shape))[...]


@structural(_METHOD)
def view(input: Array, size: Sizes) -> Array:
    """As :func:`reshape`, but never a copy: it is an error if the strides do not allow a view.

    >>> tk.arange(4).view(2, 2)
    tensor([[0, 1],
            [2, 3]], dtype=int64)
    """
    result = reshaped_view(input, _fitted(input, size))
    if result is None:
        raise OpError(f"cannot show these strides as shape {size} without a copy; use reshape")
    return result


@structural()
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
    return input.reshape((*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


@structural()
def squeeze(input: Array, dim: int | Sequence[int] | None = None) -> Array:
    """A view without dimensions of length 1.

    :param dim: Which dimensions to drop if their length is 1. ``None`` means all.

    >>> tk.zeros(1, 3, 1).squeeze(0).shape
    tensorkit.Size([3, 1])
    """
    axes = axes_of(dim, input.ndim) if isinstance(dim, Sequence) else range(input.ndim)
    return input.squeeze(tuple(a for a in axes if input.shape[a : a + 1] == (1,)))[...]


@structural()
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


@structural()
def permute(input: Array, dims: Sizes) -> Array:
    """A view with the dimensions in another order.

    :param dims: For each dimension of the result, the dimension of ``input`` that it is.

    >>> tk.zeros(2, 3, 4).permute(2, 0, 1).shape
    tensorkit.Size([4, 2, 3])
    """
    if len(dims) != input.ndim:
        raise OpError(f"needs an order for all {input.ndim} dimensions, got {dims}")
    return input.transpose(axes_of(dims, input.ndim))


@structural()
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


@structural()
def t(input: Array) -> Array:
    """A view of a matrix with rows and columns swapped. Lower ranks are unchanged.

    >>> tk.tensor([[1, 2]]).t()
    tensor([[1],
            [2]], dtype=int64)
    """
    if input.ndim > 2:
        raise OpError(f"needs at most 2 dimensions, got shape {input.shape}; use transpose")
    return input.transpose()


@structural(Public(Form.PROPERTY))
def T(input: Array) -> Array:
    """A view with the dimensions in reverse order.

    >>> tk.tensor([[1, 2]]).T
    tensor([[1],
            [2]], dtype=int64)
    """
    return input.transpose()


@structural(_METHOD)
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
    return expanded(input, (*size[:added], *[old if new == -1 else new for old, new in pairs]))


@composite(None, _METHOD)
def expand_as(input: Tensor[D], other: Tensor[Any]) -> Tensor[D]:
    """:func:`expand` to the shape of another tensor.

    :param other: The tensor whose shape to take.

    >>> tk.tensor([1, 2]).expand_as(tk.zeros(2, 2))
    tensor([[1, 2],
            [1, 2]], dtype=int64)
    """
    return expand(input, tuple(other.shape))


@composite(None)
def broadcast_to(input: Tensor[D], size: Sizes) -> Tensor[D]:
    """The same as :func:`expand`, under NumPy's name.

    >>> tk.broadcast_to(tk.tensor([1, 2]), (2, 2))
    tensor([[1, 2],
            [1, 2]], dtype=int64)
    """
    return expand(input, size)

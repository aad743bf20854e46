"""Views of part of a tensor, and of all its parts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, overload

from tensorkit._backends.arrays import span
from tensorkit._backends.layout import as_strided
from tensorkit._core.dims import axis_of, real_axis_of
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.annotations import Array, Shape
from tensorkit._dispatch.formulas import Example, behind_batch
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import view_op
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_int, as_ints, as_long_indices
from tensorkit._dtypes.classes import Int32, Int64, Integer
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError, OutOfRangeError
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.shape.slices import WHOLE, Steps, embed_slice, pieces
from tensorkit._shapes.rules import indexing as indexing_shapes
from tensorkit._shapes.rules import joining as joining_shapes

# Each takes time and memory, which the size of the input does not bound.
_MOST_EMPTY_PIECES = 100_000


@shape_rule(indexing_shapes.select)
@view_op()
def select(input: Array, dim: int, index: int) -> Array:
    """A view of one position along a dimension, which the result lacks.

    :param index: The position. A negative one counts from the end.

    >>> tk.arange(6).reshape(2, 3).select(1, -1)
    tensor([2, 5], dtype=int64)
    """
    axis = real_axis_of(dim, input.ndim)
    if not -input.shape[axis] <= index < input.shape[axis]:
        raise OutOfRangeError(
            f"got index {index} for dimension {axis}, whose length is {input.shape[axis]}"
        )
    return input[(slice(None),) * axis + (index, ...)]


select.derivative(
    input=lambda grad, input_shape, dim, index: embed_slice(
        grad, input_shape, (*[WHOLE] * (dim % len(input_shape)), index)
    )
).batching(lambda input, dim, index, example: select(input, behind_batch(dim), index))


@shape_rule(indexing_shapes.narrow)
@view_op()
def narrow(
    input: Array, dim: int, start: int | Tensor[Int64] | Tensor[Int32], length: int
) -> Array:
    """A view of a run of positions along a dimension.

    :param start: The first position, as an int or a 0-dim tensor. A negative one counts from the
        end.
    :param length: The number of positions. Unlike a slice, the run must fit.

    >>> tk.arange(5).narrow(0, 1, 3)
    tensor([1, 2, 3], dtype=int64)
    """
    if isinstance(start, Tensor) and (start.ndim or not isinstance(start.dtype, Integer)):
        raise ArgumentValueError("needs an int or a 0-dim integer tensor for start")
    axis, first = real_axis_of(dim, input.ndim), as_int("start", start)
    size = input.shape[axis]
    if not -size <= first <= size:
        raise OutOfRangeError(f"got start {first} for dimension {axis}, whose length is {size}")
    first += size * (first < 0)
    if not 0 <= length <= size - first:
        raise OpError(f"needs a length from 0 to {size - first} after start {first}, got {length}")
    return span(input, axis, first, first + length)


def steps_of_narrow(shape: Sequence[int], dim: int, start: object, length: int) -> Steps:
    axis, first = dim % len(shape), as_int("start", start)
    first += shape[axis] * (first < 0)
    return (*[WHOLE] * axis, slice(first, first + length))


narrow.derivative(
    input=lambda grad, input_shape, dim, start, length: embed_slice(
        grad, input_shape, steps_of_narrow(input_shape, dim, start, length)
    )
).batching(
    lambda input, dim, start, length, example: narrow(input, behind_batch(dim), start, length)
)


@shape_rule(indexing_shapes.unfold)
@view_op(Public(Form.METHOD))
def unfold(input: Array, dimension: int, size: int, step: int) -> Array:
    """A view of the windows along a dimension. A new last dimension runs through each window.

    Windows that overlap share elements, so the only write that they allow is a fill.

    :param dimension: The dimension to slide along. In the result, it counts the windows.
    :param size: The length of a window.
    :param step: How far apart the windows start.

    >>> tk.arange(6).unfold(0, 3, 2)
    tensor([[0, 1, 2],
            [2, 3, 4]], dtype=int64)
    """
    axis = axis_of(dimension, input.ndim)
    shape, strides = list(input.shape), list(input.strides)
    length, stride = (shape[axis], strides[axis]) if shape else (1, input.itemsize)
    if not 0 <= size <= length:
        raise OpError(f"needs a size from 0 to {length} for dimension {axis}, got {size}")
    if step < 1:
        raise ArgumentValueError(f"needs a positive step, got {step}")
    if shape:
        shape[axis], strides[axis] = (length - size) // step + 1, stride * min(step, length)
    return as_strided(input, (*shape, size), (*strides, stride))


def _unfold_backward(
    grad: Tensor[Any], input_shape: tuple[int, ...], dimension: int, size: int, step: int
) -> Tensor[Any]:
    """Adds up the windows where they lie."""
    if not input_shape:
        return grad.sum()
    axis = axis_of(dimension, len(input_shape))
    places = unfold(positions(input_shape[axis], grad.device), 0, size, step)
    windows = grad.movedim(-1, axis + 1).flatten(axis, axis + 1)
    return grad.new_zeros(input_shape).index_add_(axis, places.flatten(), windows)


def _unfolded_batch(
    input: Tensor[Any], dimension: int, size: int, step: int, example: Example
) -> Tensor[Any]:
    if example.ndim == 1:
        return narrow(input.unsqueeze(1), 1, 0, size)
    return unfold(input, behind_batch(dimension), size, step)


unfold.derivative(input=_unfold_backward).batching(_unfolded_batch)


@shape_rule(joining_shapes.unbind)
@composite(None)
def unbind(input: Tensor[D], dim: int = 0) -> tuple[Tensor[D], ...]:
    """A view of each position along a dimension, as :func:`select` gives it.

    >>> tk.arange(4).reshape(2, 2).unbind(1)
    (tensor([0, 2], dtype=int64), tensor([1, 3], dtype=int64))
    """
    return pieces.several(input, real_axis_of(dim, input.ndim), None)


def _length(input: Tensor[Any], dim: int) -> int:
    return input.shape[real_axis_of(dim, input.ndim)]


def _check_count(name: str, count: int) -> None:
    if count < 1:
        raise ArgumentValueError(f"needs a positive number of {name}, got {count}")


def _check_empty_pieces(count: int) -> None:
    if count > _MOST_EMPTY_PIECES:
        raise ArgumentValueError(f"makes at most {_MOST_EMPTY_PIECES:,} empty pieces, got {count}")


@shape_rule(joining_shapes.split_with_sizes)
@composite(None)
def split_with_sizes(input: Tensor[D], split_sizes: Shape, dim: int = 0) -> tuple[Tensor[D], ...]:
    """Views of consecutive pieces with the given lengths.

    :param split_sizes: The length of each piece. They must add up to that of the dimension.

    >>> tk.arange(3).split_with_sizes([1, 2])
    (tensor([0], dtype=int64), tensor([1, 2], dtype=int64))
    """
    length = _length(input, dim)
    if sum(split_sizes) != length or min(split_sizes, default=0) < 0:
        raise OpError(
            f"needs sizes of at least 0 that add up to {length}, the length of dimension {dim}, "
            f"got {split_sizes}"
        )
    return pieces.several(input, dim % input.ndim, tuple(split_sizes))


def _split_by(input: Tensor[D], size: int, dim: int) -> tuple[Tensor[D], ...]:
    length = _length(input, dim)
    if size < (length > 0):
        raise ArgumentValueError(f"cannot cut a length of {length} into pieces of size {size}")
    whole, rest = divmod(length, size or 1)
    return split_with_sizes(input, (size,) * whole + (rest,) * (rest > 0 or length == 0), dim)


@overload
def split(
    tensor: Tensor[D], split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor[D], ...]: ...
@overload
def split(
    tensor: Tensor[D], *, split_size: int | Sequence[int], dim: int = 0
) -> tuple[Tensor[D], ...]: ...
@shape_rule(joining_shapes.split_by_either)
@composite(None)
def split(
    tensor: Tensor[D],
    split_size_or_sections: object = None,
    dim: int = 0,
    *,
    split_size: object = None,
) -> tuple[Tensor[D], ...]:
    """Views of consecutive pieces, by their lengths. :func:`tensor_split` takes positions.

    :param tensor: The tensor to split.
    :param split_size_or_sections: The length of every piece, though the last may be shorter, or a
        sequence with the length of each.
    :param split_size: The same, by the name that PyTorch's method gives it.

    >>> tk.arange(5).split(3)
    (tensor([0, 1, 2], dtype=int64), tensor([3, 4], dtype=int64))
    """
    if (split_size is None) == (split_size_or_sections is None):
        raise ArgumentTypeError("needs exactly one of split_size_or_sections and split_size")
    given = split_size_or_sections if split_size is None else split_size
    if isinstance(given, Sequence):
        return split_with_sizes(tensor, as_ints("the sizes", given), dim)
    return _split_by(tensor, as_int("the size", given), dim)


@shape_rule(joining_shapes.chunk)
@composite(None)
def chunk(input: Tensor[D], chunks: int, dim: int = 0) -> tuple[Tensor[D], ...]:
    r"""Views of at most a given number of pieces, all of one length but for a shorter last one.

    .. math:: \text{length} = \lceil n / \text{chunks} \rceil

    :param chunks: The most pieces to give. :func:`tensor_split` gives an exact number. An empty
        dimension gives this many, up to 100,000.

    >>> [piece.tolist() for piece in tk.arange(6).chunk(4)]
    [[0, 1], [2, 3], [4, 5]]
    """
    length = _length(input, dim)
    _check_count("chunks", chunks)
    if length == 0:
        _check_empty_pieces(chunks)
        return split_with_sizes(input, (0,) * chunks, dim)
    return _split_by(input, -(-length // chunks), dim)


@shape_rule(joining_shapes.tensor_split)
@composite(None)
def tensor_split(
    input: Tensor[D], indices_or_sections: int | Sequence[int] | Tensor[Int64], dim: int = 0
) -> tuple[Tensor[D], ...]:
    """Views of a given number of nearly equal pieces, or of those between given positions.

    :param indices_or_sections: The number of pieces, of which the first may be longer by one. Or
        the positions to cut at, which count as the bounds of slices do. A tensor may hold either.
        The number may exceed the length by at most 100,000.

    >>> [piece.tolist() for piece in tk.arange(8).tensor_split((2, 3, 3))]
    [[0, 1], [2], [], [3, 4, 5, 6, 7]]
    """
    name, length = "indices_or_sections", _length(input, dim)
    given: object = indices_or_sections
    if isinstance(given, Tensor):
        as_long_indices(name, given)
        if given.ndim > 1:
            raise OpError(f"needs at most 1 dimension in {name}, got shape {tuple(given.shape)}")
        given = given.tolist()
    if isinstance(given, Sequence):
        bounds = pairwise((0, *as_ints(name, given), length))
        runs = [range(length)[start:stop] for start, stop in bounds]
        if sum(map(len, runs)) == length:  # They are in order, so one node can serve them all.
            return split_with_sizes(input, tuple(map(len, runs)), dim)
        return tuple([narrow(input, dim, run.start, len(run)) for run in runs])
    sections = as_int(name, given)
    _check_count("sections", sections)
    _check_empty_pieces(sections - length)
    size, longer = divmod(length, sections)
    return split_with_sizes(input, (size + 1,) * longer + (size,) * (sections - longer), dim)


def _split_evenly(input: Tensor[D], given: object, axis: int) -> tuple[Tensor[D], ...]:
    if input.ndim <= axis:
        raise OpError(f"needs {axis + 1} or more dimensions, got shape {tuple(input.shape)}")
    if isinstance(given, Sequence):
        return tensor_split(input, given, axis)
    sections = as_int("indices_or_sections", given)
    if sections > 0 and input.shape[axis] % sections:
        raise OpError(
            f"cannot cut a length of {input.shape[axis]} into {sections} equal pieces; "
            "use tensor_split"
        )
    return tensor_split(input, sections, axis)


@shape_rule(joining_shapes.vsplit)
@composite(None)
def vsplit(input: Tensor[D], indices_or_sections: Sequence[int] | int) -> tuple[Tensor[D], ...]:
    """:func:`tensor_split` along dimension 0 of a tensor that has at least two.

    :param indices_or_sections: A number of pieces that divides the length, or positions to cut at.

    >>> [piece.tolist() for piece in tk.arange(4).reshape(2, 2).vsplit(2)]
    [[[0, 1]], [[2, 3]]]
    """
    if input.ndim < 2:
        raise OpError(f"needs 2 or more dimensions, got shape {tuple(input.shape)}")
    return _split_evenly(input, indices_or_sections, 0)


@shape_rule(joining_shapes.hsplit)
@composite(None)
def hsplit(input: Tensor[D], indices_or_sections: Sequence[int] | int) -> tuple[Tensor[D], ...]:
    """:func:`tensor_split` along dimension 1, or along the only dimension of a vector.

    :param indices_or_sections: A number of pieces that divides the length, or positions to cut at.

    >>> [piece.tolist() for piece in tk.arange(4).reshape(2, 2).hsplit(2)]
    [[[0], [2]], [[1], [3]]]
    """
    return _split_evenly(input, indices_or_sections, int(input.ndim > 1))


@shape_rule(joining_shapes.dsplit)
@composite(None)
def dsplit(input: Tensor[D], indices_or_sections: Sequence[int] | int) -> tuple[Tensor[D], ...]:
    """:func:`tensor_split` along dimension 2.

    :param indices_or_sections: A number of pieces that divides the length, or positions to cut at.

    >>> [piece.tolist() for piece in tk.arange(4).reshape(1, 1, 4).dsplit([1])]
    [[[[0]]], [[[1, 2, 3]]]]
    """
    return _split_evenly(input, indices_or_sections, 2)


@shape_rule(joining_shapes.chunk)
@composite(None)
def unsafe_chunk(input: Tensor[D], chunks: int, dim: int = 0) -> tuple[Tensor[D], ...]:
    """The same as :func:`chunk`. In PyTorch, it skips some checks on writes to the pieces.

    :param chunks: The most pieces to give.

    >>> tk.arange(3).unsafe_chunk(2)
    (tensor([0, 1], dtype=int64), tensor([2], dtype=int64))
    """
    return chunk(input, chunks, dim)


@shape_rule(joining_shapes.split)
@composite(None)
def unsafe_split(input: Tensor[D], split_size: int, dim: int = 0) -> tuple[Tensor[D], ...]:
    """:func:`split` by one length. In PyTorch, it skips some checks on writes to the pieces.

    :param split_size: The length of every piece, though the last may be shorter.

    >>> tk.arange(3).unsafe_split(2)
    (tensor([0, 1], dtype=int64), tensor([2], dtype=int64))
    """
    return _split_by(input, split_size, dim)


@shape_rule(joining_shapes.split_with_sizes)
@composite(None)
def unsafe_split_with_sizes(
    input: Tensor[D], split_sizes: Shape, dim: int = 0
) -> tuple[Tensor[D], ...]:
    """The same as :func:`split_with_sizes`. In PyTorch, it skips some checks on writes.

    :param split_sizes: The length of each piece.

    >>> tk.arange(3).unsafe_split_with_sizes([1, 2])
    (tensor([0], dtype=int64), tensor([1, 2], dtype=int64))
    """
    return split_with_sizes(input, split_sizes, dim)

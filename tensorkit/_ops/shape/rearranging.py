"""Copies with the elements reversed, shifted or repeated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, overload

import numpy as np

from tensorkit._backends.placement import check_shape, device_of
from tensorkit._backends.registry import backend_of
from tensorkit._core.dims import axes_of, real_axis_of
from tensorkit._core.tensor import D, Tensor
from tensorkit._dispatch.annotations import Array, Operand, Result, Shape, Sizes
from tensorkit._dispatch.formulas import behind_batch
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_indices, as_int, as_ints
from tensorkit._dtypes.classes import Int32, Int64
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError
from tensorkit._kernels.elementwise import copy_as
from tensorkit._ops.creation.basics import clone, contiguous
from tensorkit._ops.indexing.gathering import index_select
from tensorkit._ops.shape.joining import cat
from tensorkit._ops.shape.splitting import split_with_sizes
from tensorkit._ops.shape.views import expand, flatten, reshape
from tensorkit._shapes.rules import views as view_shapes

_COUNTS = Rule(COMMON, each=(Int32, Int64), cure="call .long()")


@shape_rule(view_shapes.flip)
@structural()
def flip(input: Array, dims: Sizes) -> Array:
    """A copy with the order reversed along some dimensions.

    :param dims: The dimensions to reverse.

    >>> tk.arange(4).reshape(2, 2).flip(1)
    tensor([[1, 0],
            [3, 2]], dtype=int64)
    """
    axes = axes_of(dims, input.ndim)
    steps = [slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim)]
    return copy_as(input[tuple(steps)] if steps else input, input.dtype, device_of(input))


flip.derivative(input=lambda grad, dims: flip(grad, dims)).batching(
    lambda input, dims, example: flip(input, tuple(map(behind_batch, dims)) if example.ndim else ())
)
flip.linear()


@shape_rule(view_shapes.roll)
@composite(None)
def roll(
    input: Tensor[D], shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Tensor[D]:
    r"""A copy with the elements shifted. Those that leave at one end come back at the other.

    .. math:: y_i = x_{(i - \text{shift}) \bmod n}

    :param shifts: How far to shift along each of ``dims``.
    :param dims: The dimensions. ``None`` shifts all the elements in row-major order.

    >>> tk.arange(5).roll(2)
    tensor([3, 4, 0, 1, 2], dtype=int64)
    """
    distances, axes = as_ints("shifts", shifts), as_ints("dims", () if dims is None else dims)
    if len(distances) != max(len(axes), 1):
        raise OpError(f"needs one shift for each of dims, got shifts {distances} and dims {axes}")
    if input.numel() == 0:
        return clone(input)
    if not axes:
        return reshape(roll(flatten(input), distances, 0), input.shape)
    for distance, dim in zip(distances, axes, strict=True):
        length = input.shape[real_axis_of(dim, input.ndim)]
        cut = -distance % length
        input = cat(split_with_sizes(input, (cut, length - cut), dim)[::-1], dim)
    return input


def _expand_copy(
    input: Tensor[D], pairs: Sequence[tuple[int, int]], shape: Sequence[int]
) -> Tensor[D]:
    """A copy, as `shape`, of `input` expanded from each pair's first size to its second."""
    check_shape(shape, input.element_size())
    pairs = [pair for pair in pairs if pair != (1, 1)]  # So that the rank stays within the limit.
    before, after = tuple([old for old, _ in pairs]), tuple([new for _, new in pairs])
    view = expand(reshape(input, before), after)
    return reshape(clone(view) if view.is_contiguous() else contiguous(view), tuple(shape))


def _check_counts(least: int) -> None:
    if least < 0:
        raise ArgumentValueError(f"cannot repeat anything {least} times")


@shape_rule(view_shapes.repeat)
@composite(None, Public(Form.METHOD))
def repeat(input: Tensor[D], repeats: Sizes) -> Tensor[D]:
    """Copies of the whole tensor side by side. :func:`repeat_interleave` repeats each element.

    :param repeats: The number of copies along each dimension. Extra ones add dimensions in front.

    >>> tk.tensor([1, 2]).repeat(2, 2)
    tensor([[1, 2, 1, 2],
            [1, 2, 1, 2]], dtype=int64)
    """
    if len(repeats) < input.ndim:
        raise OpError(f"needs a count for all {input.ndim} dimensions, got {repeats}; use tile")
    sizes = list(zip(repeats, (1,) * (len(repeats) - input.ndim) + input.shape, strict=True))
    _check_counts(min([count for count, size in sizes if size], default=0))
    pairs = [pair for count, size in sizes for pair in ((1, max(count, 0)), (size, size))]
    return _expand_copy(input, pairs, [count * size for count, size in sizes])


@shape_rule(view_shapes.tile)
@composite(None)
def tile(input: Tensor[D], dims: Sizes) -> Tensor[D]:
    """As :func:`repeat`, but leading dimensions that have no count are left as they are.

    :param dims: The number of copies along each of the last dimensions.

    >>> tk.tile(tk.tensor([[1], [2]]), (3,))
    tensor([[1, 1, 1],
            [2, 2, 2]], dtype=int64)
    """
    return repeat(input, (1,) * (input.ndim - len(dims)) + dims)


@structural()
def _repeated_positions(counts: Array) -> Array:
    """Each position, as many times as its count says."""
    if counts.size == 0:
        return counts.copy()
    _check_counts(int(counts.min()))
    total = int(counts.sum(dtype=np.float64))  # A float cannot wrap.
    check_shape((total,), 2 * counts.itemsize)
    return backend_of(counts).repeat_positions(counts, total)


_repeated_positions.derivative(counts=None).batching(None)


def _repeat_along(input: Tensor[D], repeats: object, axis: int) -> Tensor[D]:
    length = input.shape[axis]
    if isinstance(repeats, Tensor):
        as_indices("repeats", repeats)
        if repeats.shape not in ((), (1,), (length,)):
            raise OpError(
                f"needs one count, or one for each of {length} positions, got repeats of shape "
                f"{tuple(repeats.shape)}"
            )
        return index_select(input, axis, _repeated_positions(expand(repeats, (length,))))
    count = as_int("repeats", repeats)
    _check_counts(count)
    pairs, shape = [(size, size) for size in input.shape], list(input.shape)
    pairs.insert(axis + 1, (1, count))
    shape[axis] *= count
    return _expand_copy(input, pairs, shape)


@overload
def repeat_interleave(
    input: Tensor[D],
    repeats: int | Tensor[Int64] | Tensor[Int32],
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor[D]: ...
@overload
def repeat_interleave(
    input: Operand, *, output_size: int | None = None
) -> Annotated[Tensor[Result], _COUNTS]: ...
@shape_rule(view_shapes.repeat_interleave)
@composite(None)
def repeat_interleave(
    input: Tensor[Any],
    repeats: object = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor[Any]:
    """Repeat each position along a dimension, with its copies next to it.

    Given only a vector of counts, it repeats the positions 0, 1, 2 and so on by those counts.

    :param repeats: One count for all positions, or a tensor with a count for each.
    :param dim: The dimension to repeat along. ``None`` flattens the tensor first.
    :param output_size: If it is given, the length that the result must have along ``dim``.

    >>> tk.tensor([7, 8, 9]).repeat_interleave(tk.tensor([2, 0, 1]))
    tensor([7, 7, 9], dtype=int64)
    """
    if repeats is not None:
        axis = 0 if dim is None else real_axis_of(dim, input.ndim)
        result = _repeat_along(flatten(input) if dim is None else input, repeats, axis)
    elif dim is not None:
        raise ArgumentTypeError("needs the argument repeats along with dim")
    else:
        as_indices("the counts", input)
        if input.ndim != 1:
            raise OpError(f"needs a vector of counts, got shape {tuple(input.shape)}")
        axis, result = 0, _repeated_positions(input)
    if output_size not in (None, result.shape[axis]):
        raise OpError(f"got output_size={output_size} for a length of {result.shape[axis]}")
    return result


def _check_rank(input: Operand, least: int) -> None:
    if input.ndim < least:
        raise OpError(f"needs {least} or more dimensions, got shape {tuple(input.shape)}")


@shape_rule(view_shapes.flipud)
@composite(ANY)
def flipud(input: Operand) -> Tensor[Result]:
    """A copy with the rows in reverse order, which is :func:`flip` along dimension 0.

    >>> tk.tensor([1, 2, 3]).flipud()
    tensor([3, 2, 1], dtype=int64)
    """
    _check_rank(input, 1)
    return flip(input, (0,))


@shape_rule(view_shapes.triangle)
@composite(ANY)
def fliplr(input: Operand) -> Tensor[Result]:
    """A copy with the columns in reverse order, which is :func:`flip` along dimension 1.

    >>> tk.tensor([[1, 2, 3]]).fliplr()
    tensor([[3, 2, 1]], dtype=int64)
    """
    _check_rank(input, 2)
    return flip(input, (1,))


@shape_rule(view_shapes.rot90)
@composite(ANY)
def rot90(input: Operand, k: int = 1, dims: Shape = (0, 1)) -> Tensor[Result]:
    """A copy that is turned by right angles, from one dimension towards another.

    :param k: How many times. For a matrix as it prints, a positive turn is anticlockwise.
    :param dims: The two dimensions.

    >>> tk.tensor([[1, 2], [3, 4]]).rot90()
    tensor([[2, 4],
            [1, 3]], dtype=int64)
    """
    _check_rank(input, 2)
    if len(dims) != 2:
        raise OpError(f"needs two dimensions to turn in, got {dims}")
    first, second = axes_of(dims, input.ndim)
    if k % 2:
        return flip(input, (second if k % 4 == 1 else first,)).transpose(first, second)
    return flip(input, (first, second)) if k % 4 else clone(contiguous(input))


@shape_rule(view_shapes.ravel)
@composite(ANY)
def ravel(input: Operand) -> Tensor[Result]:
    """All the elements as a contiguous vector. It is a view if the tensor is contiguous.

    >>> tk.tensor([[1, 2], [3, 4]]).T.ravel()
    tensor([1, 3, 2, 4], dtype=int64)
    """
    return reshape(contiguous(input), (input.numel(),))

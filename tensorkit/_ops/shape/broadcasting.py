"""Bringing several tensors to a common shape or rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeVar, overload

from tensorkit._core.dims import broadcast_shape
from tensorkit._core.size import Size
from tensorkit._core.tensor import D, E, Tensor
from tensorkit._dispatch.annotations import Operand, Operands, Result, Sizes, Spread
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_ints, as_spread, as_tensors
from tensorkit._dtypes.classes import DType, int64
from tensorkit._dtypes.rules import ACCUMULATE, ANY
from tensorkit._dtypes.terms import promote
from tensorkit._errors import ArgumentValueError, DeviceError, OpError
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.reductions import sums
from tensorkit._ops.shape.views import expand, reshape, unsqueeze
from tensorkit._shapes.rules import views as view_shapes

_FUNCTION = Public(Form.FUNCTION)
_C = TypeVar("_C", bound=DType)  # The stubs have a variable of this name too.


@shape_rule(view_shapes.broadcast_shapes)
@composite(None, _FUNCTION)
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to.

    :param shapes: The shapes. An int stands for a shape of one dimension.

    >>> tk.broadcast_shapes((2, 1), (3,))
    tensorkit.Size([2, 3])
    """
    plain = [as_ints("a shape", shape) for shape in shapes]
    for shape in plain:
        if min(shape, default=0) < 0:
            raise ArgumentValueError(f"needs sizes that are not negative, got {shape}")
    return Size(broadcast_shape(plain))


@overload
def broadcast_tensors(first: Tensor[D], second: Tensor[E], /) -> tuple[Tensor[D], Tensor[E]]: ...
@overload
def broadcast_tensors(
    first: Tensor[D], second: Tensor[E], third: Tensor[_C], /
) -> tuple[Tensor[D], Tensor[E], Tensor[_C]]: ...
@overload
def broadcast_tensors(*tensors: Tensor[D]) -> tuple[Tensor[D], ...]: ...
@overload
def broadcast_tensors(*tensors: Tensor[Any]) -> tuple[Tensor[DType], ...]: ...
@shape_rule(view_shapes.broadcast_tensors)
@composite(None, _FUNCTION)
def broadcast_tensors(*tensors: Tensor[Any]) -> tuple[Tensor[Any], ...]:
    """Each tensor, expanded to the shape that they all broadcast to. Each keeps its dtype.

    :param tensors: The tensors.

    >>> tk.broadcast_tensors(tk.tensor([1, 2]), tk.tensor(0.5))
    (tensor([1, 2], dtype=int64), tensor([0.5, 0.5], dtype=float32))
    """
    shape = broadcast_shape([tuple(tensor.shape) for tensor in as_tensors("tensors", tensors)])
    return tuple([tensor if tensor.shape == shape else expand(tensor, shape) for tensor in tensors])


@shape_rule(view_shapes.sum_to_size)
@composite(ACCUMULATE, Public(Form.METHOD))
def sum_to_size(input: Operand, size: Sizes) -> Tensor[Result]:
    """Undo a broadcast: add up the elements that one element of a smaller shape would reach.

    :param size: A shape that broadcasts to that of ``input``.

    >>> tk.arange(6).reshape(2, 3).sum_to_size(3)
    tensor([3, 5, 7], dtype=int64)
    """
    added = input.ndim - len(size)
    pairs = list(zip((1,) * added + size, input.shape, strict=False))
    if added < 0 or any(new not in (1, old) for new, old in pairs):
        raise OpError(f"needs a shape that broadcasts to {tuple(input.shape)}, got {size}")
    axes = tuple([axis for axis, (new, old) in enumerate(pairs) if new != old or axis < added])
    if not axes:
        return to(input, promote(input.dtype, int64))
    return reshape(sums.sum(input, axes, keepdim=True), size)


@shape_rule(view_shapes.meshgrid)
@composite(ANY._replace(same=True), _FUNCTION)
def meshgrid(
    tensors: Spread, *, indexing: Literal["ij", "xy"] | None = None
) -> tuple[Tensor[Result], ...]:
    """The coordinates of every point of a grid, as one expanded view for each of its axes.

    :param tensors: The values along each axis: vectors or 0-dim tensors, of one dtype.
    :param indexing: With ``"ij"``, the default, the dimensions are in the order of the tensors.
        ``"xy"`` swaps the first two, so that the first tensor runs across the columns.

    >>> [grid.tolist() for grid in tk.meshgrid(tk.arange(2), tk.arange(3), indexing="ij")]
    [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    for place, tensor in enumerate(tensors):
        if tensor.ndim > 1:
            raise OpError(f"needs vectors, got shape {tuple(tensor.shape)} for item {place}")
        if tensor.device != tensors[0].device:
            raise DeviceError(
                f"needs tensors on one device, got {tensors[0].device} and {tensor.device}; "
                "move one with .to()"
            )
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple([tensors[axis].numel() for axis in axes])
    lines = [
        reshape(tensor, (tensor.numel(),) + (1,) * (len(axes) - 1 - axis))
        for tensor, axis in zip(tensors, axes, strict=True)
    ]
    return tuple([expand(line, shape) for line in lines])


def with_rank(tensor: Tensor[D], rank: int) -> Tensor[D]:
    """`tensor` with at least `rank` dimensions. The first two go in front, and a third behind."""
    while tensor.ndim < rank:
        tensor = unsqueeze(tensor, 0 if tensor.ndim < 2 else -1)
    return tensor


def _each_with_rank(given: tuple[object, ...], rank: int) -> Tensor[Any] | tuple[Tensor[Any], ...]:
    if len(given) == 1 and isinstance(given[0], Tensor):
        return with_rank(given[0], rank)
    return tuple([with_rank(tensor, rank) for tensor in as_spread("tensors", given)])


@overload
def atleast_1d(tensor: Tensor[D], /) -> Tensor[D]: ...
@overload
def atleast_1d(first: Tensor[D], second: Tensor[E], /) -> tuple[Tensor[D], Tensor[E]]: ...
@overload
def atleast_1d(tensors: Sequence[Tensor[D]], /) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_1d(tensors: Operands, /) -> tuple[Tensor[DType], ...]: ...
@overload
def atleast_1d(*tensors: Tensor[D]) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_1d(*tensors: Tensor[Any]) -> tuple[Tensor[DType], ...]: ...
@shape_rule(view_shapes.atleast_1d)
@composite(None, _FUNCTION)
def atleast_1d(*tensors: object) -> Tensor[Any] | tuple[Tensor[Any], ...]:
    """Each tensor as it is, or a view of shape (1,) if it is 0-dim.

    :param tensors: One tensor, which gives one result, or several or a list, which give a tuple.

    >>> tk.atleast_1d(tk.tensor(5)).shape
    tensorkit.Size([1])
    """
    return _each_with_rank(tensors, 1)


@overload
def atleast_2d(tensor: Tensor[D], /) -> Tensor[D]: ...
@overload
def atleast_2d(first: Tensor[D], second: Tensor[E], /) -> tuple[Tensor[D], Tensor[E]]: ...
@overload
def atleast_2d(tensors: Sequence[Tensor[D]], /) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_2d(tensors: Operands, /) -> tuple[Tensor[DType], ...]: ...
@overload
def atleast_2d(*tensors: Tensor[D]) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_2d(*tensors: Tensor[Any]) -> tuple[Tensor[DType], ...]: ...
@shape_rule(view_shapes.atleast_2d)
@composite(None, _FUNCTION)
def atleast_2d(*tensors: object) -> Tensor[Any] | tuple[Tensor[Any], ...]:
    """Each tensor as it is, or a view with dimensions added in front until it has two.

    :param tensors: One tensor, which gives one result, or several or a list, which give a tuple.

    >>> tk.atleast_2d(tk.zeros(3)).shape
    tensorkit.Size([1, 3])
    """
    return _each_with_rank(tensors, 2)


@overload
def atleast_3d(tensor: Tensor[D], /) -> Tensor[D]: ...
@overload
def atleast_3d(first: Tensor[D], second: Tensor[E], /) -> tuple[Tensor[D], Tensor[E]]: ...
@overload
def atleast_3d(tensors: Sequence[Tensor[D]], /) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_3d(tensors: Operands, /) -> tuple[Tensor[DType], ...]: ...
@overload
def atleast_3d(*tensors: Tensor[D]) -> tuple[Tensor[D], ...]: ...
@overload
def atleast_3d(*tensors: Tensor[Any]) -> tuple[Tensor[DType], ...]: ...
@shape_rule(view_shapes.atleast_3d)
@composite(None, _FUNCTION)
def atleast_3d(*tensors: object) -> Tensor[Any] | tuple[Tensor[Any], ...]:
    """As :func:`atleast_2d`, and then a matrix gets a last dimension of length 1.

    :param tensors: One tensor, which gives one result, or several or a list, which give a tuple.

    >>> tk.atleast_3d(tk.zeros(3)).shape
    tensorkit.Size([1, 3, 1])
    """
    return _each_with_rank(tensors, 3)

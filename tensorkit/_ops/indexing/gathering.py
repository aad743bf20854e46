"""Reading elements by index or by mask."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from tensorkit._backends.arrays import upcast_half
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, empty
from tensorkit._core.dims import axis_of, broadcast_shape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Indices, LongIndices, Mask, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.plans.tape import SMALL
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import Rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentTypeError, OpError, OutOfRangeError
from tensorkit._kernels.native.masks import counted
from tensorkit._ops.indexing.positions import are_ordinary, check_index, grid_around, take_at
from tensorkit._shapes.rules import indexing as indexing_shapes

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_POSITIONS = Rule(d.int64)


def at_least_1d(tensor: Tensor[Any]) -> Tensor[Any]:
    return tensor if tensor.ndim else tensor.reshape(1)


def check_index_fits(index: Tensor[Any], tensor: Tensor[Any], name: str, axis: int | None) -> None:
    """`index` must have the tensor's rank, and be no longer except on `axis`."""
    shapes = tuple(at_least_1d(index).shape), tuple(at_least_1d(tensor).shape)
    if len(shapes[0]) != len(shapes[1]) or any(
        a > b for other, (a, b) in enumerate(zip(*shapes, strict=True)) if other != axis
    ):
        outside = "" if axis is None else f" outside dimension {axis}"
        raise OpError(
            f"needs an index of the rank of {name} and no larger{outside}, got shapes "
            f"{tuple(index.shape)} and {tuple(tensor.shape)}"
        )


def check_vector(index: Tensor[Any]) -> None:
    if index.ndim > 1:
        raise OutOfRangeError(f"needs an index of at most 1 dimension, got {tuple(index.shape)}")


@shape_rule(indexing_shapes.gather)
@composite(ANY, _EXACT_OUT)
def gather(
    input: Operand, dim: int, index: Indices, *, sparse_grad: bool = False
) -> Tensor[Result]:
    r"""For each element of ``index``, the element that it names along ``dim``.

    .. math:: y_{ij} = \text{input}_{i,\,\text{index}_{ij}} \quad (\text{dim} = 1)

    :param index: Positions from 0. It has the rank of ``input``, and the shape of the result.
    :param sparse_grad: Accepted so that ported code runs. It has no effect.

    >>> tk.tensor([[1, 2], [3, 4]]).gather(1, tk.tensor([[1], [0]]))
    tensor([[2],
            [3]], dtype=int64)
    """
    axis = axis_of(dim, input.ndim)
    if index.numel() == 0:
        return input.new_empty(index.shape)
    check_index_fits(index, input, "input", axis)
    index = check_index(index, input, axis, copies=not are_ordinary(input))
    places = grid_around(at_least_1d(index), axis)
    return take_at(at_least_1d(input), places).reshape(tuple(index.shape))


@shape_rule(indexing_shapes.take_along_dim)
@composite(ANY, _EXACT_OUT)
def take_along_dim(input: Operand, indices: LongIndices, dim: int | None = None) -> Tensor[Result]:
    """As :func:`gather`, but the other dimensions broadcast. It suits :func:`argmax`'s results.

    :param indices: Positions along ``dim``.
    :param dim: The dimension to read along. ``None`` flattens both tensors.

    >>> x = tk.tensor([[1, 9], [8, 2]])
    >>> x.take_along_dim(x.argmax(1, keepdim=True), 1)
    tensor([[9],
            [8]], dtype=int64)
    """
    if dim is None:
        return take(input, indices.reshape(-1))
    if input.ndim != indices.ndim:
        raise OpError(f"needs tensors of one rank, got {input.ndim} and {indices.ndim} dimensions")
    if input.ndim == 0:
        raise OutOfRangeError(f"got dim={dim} for a tensor with no dimensions")
    axis = axis_of(dim, input.ndim)
    around = broadcast_shape([(*t.shape[:axis], 1, *t.shape[axis + 1 :]) for t in (input, indices)])
    shape = (*around[:axis], -1, *around[axis + 1 :])
    places = check_index(indices.expand(shape), input, axis, wraps=True)
    return take_at(input.expand(shape), grid_around(places, axis))


@shape_rule(indexing_shapes.index_select)
@composite(ANY, _EXACT_OUT)
def index_select(input: Operand, dim: int, index: Indices) -> Tensor[Result]:
    """The slices along ``dim`` that ``index`` lists, as a copy.

    :param index: A vector of positions from 0.

    >>> tk.tensor([[1, 2, 3]]).index_select(1, tk.tensor([2, 0]))
    tensor([[3, 1]], dtype=int64)
    """
    axis = axis_of(dim, input.ndim)
    check_vector(index)
    if input.ndim == 0 and index.numel() != 1:
        raise OpError(f"needs one index for a 0-dim tensor, got {index.numel()}")
    places = check_index(index, input, axis).reshape((-1,) if input.ndim else ())
    return take_at(at_least_1d(input), (places,), axis)


@shape_rule(indexing_shapes.take)
@composite(ANY, _EXACT_OUT)
def take(input: Operand, index: LongIndices) -> Tensor[Result]:
    """The elements at these positions, counting through the tensor in row-major order.

    :param index: Positions, in the shape of the result. Negative ones count from the end.

    >>> tk.tensor([[1, 2], [3, 4]]).take(tk.tensor([-1, 1]))
    tensor([4, 2], dtype=int64)
    """
    flat = input.flatten()
    return take_at(flat, (check_index(index, flat, 0, wraps=True),))


@structural()
def _nonzero_positions(input: Array) -> tuple[Array, ...]:
    input = upcast_half(input)
    if mask := counted(input):
        return tuple(mask.coordinates(by_rows=False).T)
    return tuple(np.nonzero(input if input.ndim else input.reshape(1)))


_nonzero_positions.derivative(input=None).batching(None)


def nonzero_positions(input: Tensor[Any]) -> tuple[Tensor[d.Int64], ...]:
    """For each dimension, the indices of the elements that are not zero."""
    return _nonzero_positions.several(input)


@structural()
def _nonzero_rows(input: Array) -> Array:
    if input.__class__ is np.ndarray and input.ndim and input.size <= SMALL:
        return np.array(upcast_half(input).nonzero(), np.int64).T.copy()
    if mask := counted(upcast_half(input)):
        return mask.coordinates(by_rows=True)
    found = _nonzero_positions.declaration(input)
    rows = empty((found[0].size, input.ndim), found[0].dtype, device_of(input))
    for axis in range(input.ndim):
        rows[:, axis] = found[axis]
    return rows


_nonzero_rows.derivative(input=None).batching(None)


@structural()
def _select_by_mask(input: Array, mask: Array, axis: int) -> Array:
    """A mask's selection in one kernel, which a plan can end with, for ordinary tensors."""
    if mask.ndim == input.ndim and (flags := counted(mask, input)):
        return flags.pack(input)
    if input.size >= LEAST_MOVED:
        return take_at.declaration(input, _nonzero_positions.declaration(mask), axis)
    return row_major(input[(slice(None),) * axis + (mask,) if axis else mask])


select_by_mask = _select_by_mask.derivative(input=None, mask=None).batching(None)


@shape_rule(indexing_shapes.masked_select)
@composite(ANY, _EXACT_OUT)
def masked_select(input: Operand, mask: Mask) -> Tensor[Result]:
    """The elements where ``mask`` is true, as a vector.

    :param mask: A bool tensor that broadcasts with ``input``.

    >>> x = tk.tensor([[1, -2], [3, 4]])
    >>> x.masked_select(x > 1)
    tensor([3, 4], dtype=int64)
    """
    shape = broadcast_shape([tuple(input.shape), tuple(mask.shape)])
    if are_ordinary(input, mask):
        return select_by_mask(input.expand(shape), mask.expand(shape), 0)
    if input.shape == shape and input.is_contiguous():  # One index serves.
        return take_at(input.reshape(-1), nonzero_positions(mask.expand(shape).reshape(-1)))
    return take_at(at_least_1d(input.expand(shape)), nonzero_positions(mask.expand(shape)))


@shape_rule(indexing_shapes.argwhere)
@composite(_POSITIONS)
def argwhere(input: Operand) -> Tensor[Result]:
    """The position of each element that is not zero, one to a row.

    >>> tk.tensor([[0, 5], [7, 0]]).argwhere()
    tensor([[0, 1],
            [1, 0]], dtype=int64)
    """
    return _nonzero_rows(input)


@overload
def nonzero(input: Operand, *, as_tuple: Literal[False] = False) -> Tensor[Result]: ...
@overload
def nonzero(input: Operand, *, as_tuple: Literal[True]) -> tuple[Tensor[Result], ...]: ...
@shape_rule(indexing_shapes.nonzero)
@composite(_POSITIONS, _EXACT_OUT)
def nonzero(
    input: Operand, *, as_tuple: bool = False, out: Destination | None = None
) -> Tensor[Result] | tuple[Tensor[Result], ...]:
    """The positions of the elements that are not zero.

    :param as_tuple: Whether to give a vector for each dimension, ready for indexing, instead of
        a row for each element.

    >>> tk.tensor([0, 5, 7]).nonzero(as_tuple=True)
    (tensor([1, 2], dtype=int64),)
    """
    if not as_tuple:
        return argwhere(input) if out is None else out.deliver([argwhere(input)], exact=True)[0]
    if out is not None:
        raise ArgumentTypeError("takes either as_tuple=True or out, not both")
    return nonzero_positions(input)

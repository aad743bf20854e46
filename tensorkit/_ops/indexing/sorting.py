"""Sorting, and the first few elements in order."""

from __future__ import annotations

from typing import Any

from tensorkit._backends.arrays import upcast_half
from tensorkit._core.dims import axis_of
from tensorkit._core.results import ValuesAndIndices
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axis, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.reduction import scan
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import REAL, REAL_NUMBER
from tensorkit._errors import OpError, OutOfRangeError
from tensorkit._kernels.ordering import first_few, stable_order
from tensorkit._ops.indexing.gathering import at_least_1d
from tensorkit._ops.indexing.positions import grid_around, take_at
from tensorkit._shapes.checks import along
from tensorkit._shapes.rules import indexing as indexing_shapes

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_ORDER = Rule(d.int64, compute=COMMON, common=d.Real)


@scan(_ORDER)
def _order(input: Array, dim: Axis, descending: bool) -> Array:
    return stable_order(input, dim, descending)


@structural()
def _first_few(input: Array, k: int, largest: bool, skipped: int) -> Array:
    """The first `k` of `_order` along the last axis, without the first few of those."""
    return first_few(upcast_half(input), k, largest, skipped)


_first_few.derivative(input=None).batching(
    lambda input, k, largest, skipped: _first_few(input, k, largest, skipped)
)


def _with_values(input: Operand, axis: int, indices: Tensor[Any]) -> ValuesAndIndices[Result]:
    values = take_at(at_least_1d(input), grid_around(at_least_1d(indices), axis))
    return ValuesAndIndices(values.reshape(tuple(indices.shape)), indices)


@shape_rule(along)
@composite(_ORDER, Public(Form.PLAIN))
def argsort(
    input: Operand, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor[Result]:
    """The positions that would :func:`sort` each lane.

    :param descending: Whether the largest comes first.
    :param stable: Equal elements always keep their order, so this has no effect.

    >>> tk.tensor([30, 10, 20]).argsort()
    tensor([1, 2, 0], dtype=int64)
    """
    return _order(input, dim, descending)


@shape_rule(indexing_shapes.sort)
@composite(REAL, _EXACT_OUT)
def sort(
    input: Operand, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> ValuesAndIndices[Result]:
    """Each lane in order, and where its elements came from. NaN counts as the largest.

    :param descending: Whether the largest comes first.
    :param stable: Equal elements always keep their order, so this has no effect.

    >>> tk.tensor([3, 1, 2]).sort(descending=True).values
    tensor([3, 2, 1], dtype=int64)
    """
    return _with_values(input, axis_of(dim, input.ndim), _order(input, dim, descending))


@shape_rule(indexing_shapes.topk)
@composite(REAL_NUMBER, _EXACT_OUT)
def topk(
    input: Operand, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices[Result]:
    """The ``k`` largest elements of each lane, and their positions. Of ties, the first win.

    :param k: How many to take.
    :param largest: False takes the smallest instead.
    :param sorted: The result is always in order, so this has no effect.

    >>> tk.tensor([3, 9, 5]).topk(2).indices
    tensor([1, 2], dtype=int64)
    """
    axis, lanes = axis_of(dim, input.ndim), at_least_1d(input)
    if not 0 <= k <= lanes.shape[axis]:
        raise OpError(f"needs a k from 0 to the length {lanes.shape[axis]}, got {k}")
    if input.ndim == 0:
        return sort(input)
    indices = _first_few(lanes.transpose(axis, -1), k, largest, 0).transpose(axis, -1)
    return _with_values(input, axis, indices.contiguous())


@shape_rule(indexing_shapes.kthvalue)
@composite(REAL_NUMBER, _EXACT_OUT)
def kthvalue(
    input: Operand, k: int, dim: int = -1, keepdim: bool = False
) -> ValuesAndIndices[Result]:
    """The ``k``-th smallest element of each lane, and its position.

    :param k: The rank, counted from 1.

    >>> tk.tensor([3, 9, 5]).kthvalue(2).values
    tensor(5, dtype=int64)
    """
    axis, lanes = axis_of(dim, input.ndim), at_least_1d(input)
    if not 1 <= k <= lanes.shape[axis]:
        raise OutOfRangeError(f"needs a k from 1 to the length {lanes.shape[axis]}, got {k}")
    indices = _first_few(lanes.transpose(axis, -1), k, False, k - 1).transpose(axis, -1)
    found = _with_values(lanes, axis, indices.contiguous())
    if keepdim and input.ndim:
        return found
    return ValuesAndIndices(found.values.squeeze(axis), found.indices.squeeze(axis))

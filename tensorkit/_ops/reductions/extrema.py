"""The largest and smallest elements, and their positions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from tensorkit._backends.routines import along, first_extreme
from tensorkit._codegen import expressions as e
from tensorkit._core.results import MinAndMax, ValuesAndIndices
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axes, AxisOrAll, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.reduction import Combine, reduction
from tensorkit._dispatch.op import Form, Op, Public, shape_rule
from tensorkit._dispatch.overrides import overridable
from tensorkit._dispatch.parameters import as_int
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import REAL, REAL_WITH_INDICES
from tensorkit._errors import ArgumentTypeError
from tensorkit._kernels.native.searches import first_extremes
from tensorkit._kernels.zeros import LARGEST, SMALLEST
from tensorkit._ops.pointwise.selection import maximum, minimum
from tensorkit._ops.reductions.picks import put_per_lane
from tensorkit._shapes.rules import reductions as reduction_shapes

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_POSITION = Rule(d.int64, compute=COMMON, common=d.RealNumber)


@reduction(REAL, Combine(LARGEST, needs_elements=True, is_fold=True), _EXACT_OUT)
def amax(input: Array, dim: Axes = (), keepdim: bool = False) -> Array:
    """The largest element, over any dimensions. NaN wins, and 0.0 beats -0.0.

    >>> tk.tensor([[1, 5], [7, 2]]).amax(1)
    tensor([5, 7], dtype=int64)
    """
    return LARGEST.fold(input, dim)


def _extreme_of_lane(kind: str, input: e.Expr, dim: e.Shape) -> e.Expr:
    """With -0.0 below 0.0, in the way that `zeros.Extreme` explains."""
    extreme = e.reduce_axes(kind, input, dim)
    if not input.is_float:
        return extreme
    signs = e.reduce_axes(kind, e.raw_bits(input), dim)
    return e.call("copysign", extreme, e.cast(signs, input.dtype))


def among_ties(grad: Operand, input: Operand, result: Operand, dim: Axes) -> Any:
    ties = (input == result) | (input.isnan() & result.isnan())
    return (grad / ties.sum(dim, True)).where(ties, 0)


amax.derivative(
    input=among_ties,
)
amax.expression(lambda input, dim: _extreme_of_lane("max", input, dim))


@reduction(REAL, Combine(SMALLEST, needs_elements=True, is_fold=True), _EXACT_OUT)
def amin(input: Array, dim: Axes = (), keepdim: bool = False) -> Array:
    """The smallest element, over any dimensions. NaN wins, and -0.0 beats 0.0.

    >>> tk.tensor([[1, 5], [7, 2]]).amin(1)
    tensor([1, 2], dtype=int64)
    """
    return SMALLEST.fold(input, dim)


amin.derivative(
    input=among_ties,
)
amin.expression(lambda input, dim: _extreme_of_lane("min", input, dim))


def _widest_range(a: Sequence[Array], b: Sequence[Array]) -> tuple[Array, Array]:
    return SMALLEST(a[0], b[0]), LARGEST(a[1], b[1])


@reduction(
    REAL.with_extra(COMMON),
    Combine(_widest_range, needs_elements=True),
    _EXACT_OUT,
    named=MinAndMax,
)
def aminmax(input: Array, *, dim: AxisOrAll = (), keepdim: bool = False) -> tuple[Array, Array]:
    """The smallest and the largest element, as ``min`` and ``max``.

    >>> tk.aminmax(tk.tensor([3, -1, 8]))
    MinAndMax(min=tensor(-1, dtype=int64), max=tensor(8, dtype=int64))
    """
    return SMALLEST.fold(input, dim), LARGEST.fold(input, dim)


def _among_ties_of_both(
    grad: Any, second_grad: Any, input: Any, result: Any, second: Any, dim: Axes
) -> Any:
    parts = [
        among_ties(g, input, r, dim)
        for g, r in ((grad, result), (second_grad, second))
        if g is not None
    ]
    return parts[0] + parts[1] if len(parts) == 2 else parts[0]


aminmax.derivative(
    input=_among_ties_of_both,
)
aminmax.expression(
    lambda input, dim: (_extreme_of_lane("min", input, dim), _extreme_of_lane("max", input, dim))
)


class _Leader(NamedTuple):
    """The first extreme element among `length` consecutive ones."""

    value: Array
    position: Array
    length: int


def _find(search: Callable[..., Array], array: Array, axes: tuple[int, ...]) -> _Leader:
    lanes, axis = array, axes[0]
    if len(axes) > 1:
        lanes, axis = array.reshape(*[1] * (array.ndim - 1), -1), array.ndim - 1
    if axis == array.ndim - 1 and (found := first_extremes(lanes, search is np.argmax)):
        return _Leader(*found, lanes.shape[axis])
    position = first_extreme(search, lanes, axis)
    if lanes.__class__ is np.ndarray and position.size == 1:  # One lane needs no grid of places.
        return _Leader(lanes.take(position.reshape(1), axis), position, lanes.size)
    length = math.prod(array.shape[axis] for axis in axes)
    return _Leader(along(lanes, position, axis), position, length)


def _first_to(beat: np.ufunc, finish: Callable[[_Leader, int], object]) -> Combine:
    def merge(a: _Leader, b: _Leader) -> _Leader:
        overtaken = beat(b.value, a.value) | ((b.value != b.value) & (a.value == a.value))
        return _Leader(
            np.where(overtaken, b.value, a.value),
            np.where(overtaken, b.position + a.length, a.position),
            a.length + b.length,
        )

    return Combine(merge, finish, needs_elements=True, ordered=True)


@reduction(_POSITION, _first_to(np.greater, lambda leader, _: leader.position), _EXACT_OUT)
def argmax(input: Array, dim: AxisOrAll = (), keepdim: bool = False) -> _Leader:
    """The position of the first largest element. NaN wins.

    :param dim: The dimension to search. ``None`` searches the flattened tensor.

    >>> tk.tensor([[1, 5, 5], [7, 0, 2]]).argmax(1)
    tensor([1, 0], dtype=int64)
    """
    return _find(np.argmax, input, dim)


@reduction(_POSITION, _first_to(np.less, lambda leader, _: leader.position), _EXACT_OUT)
def argmin(input: Array, dim: AxisOrAll = (), keepdim: bool = False) -> _Leader:
    """The position of the first smallest element. NaN wins.

    :param dim: The dimension to search. ``None`` searches the flattened tensor.

    >>> tk.tensor([[1, 5, 5], [7, 0, 2]]).argmin(1)
    tensor([0, 1], dtype=int64)
    """
    return _find(np.argmin, input, dim)


@reduction(REAL_WITH_INDICES, _first_to(np.greater, lambda leader, _: leader[:2]))
def _max_along(input: Array, dim: AxisOrAll, keepdim: bool) -> _Leader:
    return _find(np.argmax, input, dim)


@overridable
def scatter_into_zeros(
    values: Operand, index: Operand, axis: int, shape: tuple[int, ...]
) -> Operand:
    if index.shape[axis] == 1:
        return put_per_lane(values.expand(index.shape), index, axis, shape[axis])
    return values.new_zeros(shape).scatter_add(axis, index, values)


def to_positions(grad: Operand, second: Operand, dim: Any, input_shape: tuple[int, ...]) -> Operand:
    """The gradient of values that were picked along one dimension, at the indices `second`."""
    axis = dim if isinstance(dim, int) else dim[0]
    return scatter_into_zeros(grad, second, axis, input_shape or (1,))


_max_along.derivative(
    input=to_positions,
)


@reduction(REAL_WITH_INDICES, _first_to(np.less, lambda leader, _: leader[:2]))
def _min_along(input: Array, dim: AxisOrAll, keepdim: bool) -> _Leader:
    return _find(np.argmin, input, dim)


_min_along.derivative(
    input=to_positions,
)


def _extreme(
    ops: tuple[Op, Op, Op], input: Operand, dim: object, keepdim: bool, other: Operand | None
) -> Tensor[Result] | ValuesAndIndices[Result]:
    overall, by_lane, pairwise = ops
    if isinstance(dim, Tensor) and other is None:
        dim, other = None, dim
    if other is not None:
        if dim is not None or keepdim:
            raise ArgumentTypeError("takes either a dim or a second tensor, not both")
        return pairwise(input, other)
    if dim is None:
        return overall(input, None, keepdim)
    if isinstance(dim, tuple | list):
        raise ArgumentTypeError("needs an int for dim; amax and amin reduce several dimensions")
    return ValuesAndIndices(*by_lane.several(input, as_int("dim", dim), keepdim))


@overload
def max(input: Operand) -> Tensor[Result]: ...
@overload
def max(input: Operand, dim: int, keepdim: bool = False) -> ValuesAndIndices[Result]: ...
@overload
def max(input: Operand, other: Operand) -> Tensor[Result]: ...
@shape_rule(reduction_shapes.extreme)  # type: ignore[misc]  # `other` may stand in the place of `dim`.
@composite(REAL, _EXACT_OUT)
def max(
    input: Operand,
    dim: int | Operand | None = None,
    keepdim: bool = False,
    *,
    other: Operand | None = None,
) -> Tensor[Result] | ValuesAndIndices[Result]:
    """The largest element. NaN wins.

    With ``dim``, the result is the ``values`` along it and their first ``indices``. With a second
    tensor, it is :func:`maximum`.

    >>> tk.tensor([[1, 5, 5], [7, 0, 2]]).max(1).indices
    tensor([1, 0], dtype=int64)
    """
    return _extreme((amax, _max_along, maximum), input, dim, keepdim, other)


@overload
def min(input: Operand) -> Tensor[Result]: ...
@overload
def min(input: Operand, dim: int, keepdim: bool = False) -> ValuesAndIndices[Result]: ...
@overload
def min(input: Operand, other: Operand) -> Tensor[Result]: ...
@shape_rule(reduction_shapes.extreme)  # type: ignore[misc]  # `other` may stand in the place of `dim`.
@composite(REAL, _EXACT_OUT)
def min(
    input: Operand,
    dim: int | Operand | None = None,
    keepdim: bool = False,
    *,
    other: Operand | None = None,
) -> Tensor[Result] | ValuesAndIndices[Result]:
    """The smallest element. NaN wins.

    With ``dim``, the result is the ``values`` along it and their first ``indices``. With a second
    tensor, it is :func:`minimum`.

    >>> tk.tensor([[1, 5, 5], [7, 0, 2]]).min(1).values
    tensor([1, 0], dtype=int64)
    """
    return _extreme((amin, _min_along, minimum), input, dim, keepdim, other)

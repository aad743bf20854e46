"""Choosing between elements."""

from __future__ import annotations

from typing import Annotated, Any, overload

import numpy as np

from tensorkit._backends.routines import select_where
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Fill,
    Mask,
    Operand,
    Out,
    Result,
    Scalar,
    TensorFill,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_mask
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rules import (
    ANY,
    REAL,
)
from tensorkit._errors import ArgumentTypeError, ArgumentValueError
from tensorkit._kernels.zeros import clamp_array, first_of_equals
from tensorkit._ops.indexing.gathering import nonzero_positions
from tensorkit._shapes.rules import indexing as indexing_shapes

_BOUNDED = REAL._replace(scalars="fit")


@pointwise(REAL, Public(Form.WITH_OUT))
def maximum(input: Array, other: Array) -> Array:
    """The larger of each pair of elements. NaN wins.

    >>> tk.maximum(tk.tensor([1.0, 5.0, float("nan")]), tk.tensor([3.0, 2.0, 0.0]))
    tensor([ 3.,  5., nan], dtype=float32)
    """
    return first_of_equals(np.maximum, input, other)


def _split_ties(grad: Operand, is_tie: Mask, has_lost: Mask) -> Operand:
    return (grad / 2).where(is_tie, grad).masked_fill(has_lost, 0)


maximum.derivative(
    input=lambda grad, input, other: _split_ties(grad, input == other, input < other),
    other=lambda grad, input, other: _split_ties(grad, input == other, other < input),
)
maximum.expression(lambda input, other: e.maximum(input, other))


@pointwise(REAL, Public(Form.WITH_OUT))
def minimum(input: Array, other: Array) -> Array:
    """The smaller of each pair of elements. NaN wins.

    >>> tk.minimum(tk.tensor([1.0, 5.0, float("nan")]), tk.tensor([3.0, 2.0, 0.0]))
    tensor([ 1.,  2., nan], dtype=float32)
    """
    return first_of_equals(np.minimum, input, other)


minimum.derivative(
    input=lambda grad, input, other: _split_ties(grad, input == other, input > other),
    other=lambda grad, input, other: _split_ties(grad, input == other, other > input),
)
minimum.expression(lambda input, other: e.minimum(input, other))


@pointwise(REAL, Public(Form.WITH_OUT))
def fmax(input: Array, other: Array) -> Array:
    """The larger of each pair of elements. NaN loses to a number.

    >>> tk.fmax(tk.tensor([1.0, 5.0, float("nan")]), tk.tensor([3.0, 2.0, 0.0]))
    tensor([3., 5., 0.], dtype=float32)
    """
    return first_of_equals(np.fmax, input, other)


fmax.derivative(
    input=lambda input, other: (input >= other) | other.isnan(),
    other=lambda input, other: ~((input >= other) | other.isnan()),
)
fmax.expression(lambda input, other: e.where((input >= other) | e.is_nan(other), input, other))


@pointwise(REAL, Public(Form.WITH_OUT))
def fmin(input: Array, other: Array) -> Array:
    """The smaller of each pair of elements. NaN loses to a number.

    >>> tk.fmin(tk.tensor([1.0, 5.0, float("nan")]), tk.tensor([3.0, 2.0, 0.0]))
    tensor([1., 2., 0.], dtype=float32)
    """
    return first_of_equals(np.fmin, input, other)


fmin.derivative(
    input=lambda input, other: (input <= other) | other.isnan(),
    other=lambda input, other: ~((input <= other) | other.isnan()),
)
fmin.expression(lambda input, other: e.where((input <= other) | e.is_nan(other), input, other))


@pointwise(_BOUNDED, Public(Form.EVERY, ("clip",)))
def clamp(
    input: Array,
    min: ArrayOrScalar | None = None,
    max: ArrayOrScalar | None = None,
    *,
    out: Out = None,
) -> Array:
    r"""Hold each element between two bounds. Where they cross, ``max`` wins.

    .. math:: y = \min(\max(x, \text{min}), \text{max})

    :param min: The lower bound, if there is one.
    :param max: The upper bound, if there is one.

    >>> tk.clamp(tk.tensor([-5, 3, 9]), 0, 5)
    tensor([0, 3, 5], dtype=int64)
    """
    if min is None and max is None:
        raise ArgumentValueError("needs min, max or both")
    return clamp_array(input, min, max, out)


def _within(input: Operand, min: Operand | None, max: Operand | None) -> Mask:
    return (True if min is None else input >= min) & (True if max is None else input <= max)


clamp.derivative(
    input=_within,
    min=lambda input, min, max: (input < min) if max is None else (input < min) & (min < max),
    max=lambda input, min, max: (input > max) if min is None else (input > max) | (max < min),
)


def _clamped_element(input: e.Expr, min: e.Expr | None, max: e.Expr | None) -> e.Expr:
    if min is None and max is None:
        raise e.Inexpressible  # The kernel says why.
    raised = input if min is None else e.maximum(input, min)
    return raised if max is None else e.minimum(raised, max)


clamp.expression(_clamped_element)


@pointwise(_BOUNDED)
def clamp_min(input: Array, min: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Raise each element to a lower bound.

    .. math:: y = \max(x, \text{min})

    :param min: The lower bound.

    >>> tk.clamp_min(tk.tensor([-5, 3]), 0)
    tensor([0, 3], dtype=int64)
    """
    return clamp_array(input, min, None, out)


clamp_min.derivative(
    input=lambda input, min: input >= min,
    min=lambda input, min: input < min,
)
clamp_min.expression(lambda input, min: e.maximum(input, min))


@pointwise(_BOUNDED)
def clamp_max(input: Array, max: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Lower each element to an upper bound.

    .. math:: y = \min(x, \text{max})

    :param max: The upper bound.

    >>> tk.clamp_max(tk.tensor([-5, 3]), 0)
    tensor([-5,  0], dtype=int64)
    """
    return clamp_array(input, None, max, out)


clamp_max.derivative(
    input=lambda input, max: input <= max,
    max=lambda input, max: input > max,
)
clamp_max.expression(lambda input, max: e.minimum(input, max))


@pointwise(REAL._replace(same=True), Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET))
def heaviside(input: Array, values: Array) -> Array:
    """The step function: 0 below zero, 1 above it, and ``values`` at it.

    :param values: The results at zero, of the same dtype.

    >>> tk.heaviside(tk.tensor([-2.0, 0.0, 3.0]), tk.tensor([0.5]))
    tensor([0.0, 0.5, 1.0], dtype=float32)
    """
    return np.where(input == 0, values, input > 0)


heaviside.derivative(
    input=None,
    values=None,
)
heaviside.expression(
    lambda input, values: e.where(input.eq(0), values, e.cast(input > 0, input.dtype))
)


@pointwise(ANY)
def _masked_fill(input: Array, mask: Mask, value: Fill) -> Array:
    return np.where(mask, value, input)


_masked_fill.derivative(input=lambda mask: ~mask)
_masked_fill.expression(lambda input, mask, value: e.where(mask, value, input))


@shape_rule(indexing_shapes.masked)
@composite(ANY, Public(Form.PLAIN | Form.IN_PLACE))
def masked_fill(
    input: Operand, mask: Mask, value: TensorFill, *, out: Destination | None = None
) -> Tensor[Result]:
    """Replace the elements where ``mask`` is true with one value.

    :param mask: A bool tensor that broadcasts against ``input``.
    :param value: A scalar or a 0-dim tensor. It is converted to the dtype of ``input``.

    >>> tk.tensor([1, 2, 3]).masked_fill(tk.tensor([True, False, True]), 0)
    tensor([0, 2, 0], dtype=int64)
    """
    if isinstance(value, Tensor):
        return _choose(mask, value.to(input.device, input.dtype), input, out=out)
    return _masked_fill(input, mask, value, out=out)


_CHOICE = ANY._replace(scalars="fit integers")


@pointwise(_CHOICE, Public(Form.EXACT_TARGET))
def _choose(condition: Mask, input: ArrayOrScalar, other: ArrayOrScalar) -> Array:
    return select_where(condition, input, other)


_choose.derivative(
    input=lambda condition: condition,
    other=lambda condition: ~condition,
)
_choose.expression(lambda condition, input, other: e.where(condition, input, other))


@overload
def where(condition: Tensor[Any]) -> tuple[Tensor[d.Int64], ...]: ...
@overload
def where(
    condition: Mask, input: Operand | Scalar, other: Operand | Scalar
) -> Annotated[Tensor[Result], _CHOICE]: ...
@shape_rule(indexing_shapes.where)
@composite(None, Public(Form.WITH_EXACT_OUT))
def where(
    condition: Tensor[Any],
    input: Operand | Scalar | None = None,
    other: Operand | Scalar | None = None,
    *,
    out: Destination | None = None,
) -> Tensor[Result] | tuple[Tensor[d.Int64], ...]:
    """Take each element from ``input`` where ``condition`` is true, and otherwise from ``other``.

    The method is ``input.where(condition, other)``. With ``condition`` alone, the result is the
    positions of its nonzero elements: one int64 tensor for each dimension.

    :param condition: A bool tensor.

    >>> tk.where(tk.tensor([True, False]), tk.tensor([1, 2]), 0.5)
    tensor([1.0, 0.5], dtype=float32)
    """
    if input is None and other is None and out is None:
        return nonzero_positions(condition)
    if input is None or other is None:
        raise ArgumentTypeError("needs both input and other, or else condition alone")
    return _choose(as_mask("condition", condition), input, other, out=out)

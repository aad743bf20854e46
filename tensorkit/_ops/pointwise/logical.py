"""Logical and bitwise operations."""

from __future__ import annotations

import numpy as np

from tensorkit._codegen import expressions as e
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Out,
)
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public
from tensorkit._dtypes.rules import (
    EXACT,
    INTEGER,
    LOGICAL,
)


@pointwise(LOGICAL, Public(Form.WITH_IN_PLACE))
def logical_not(input: Array, *, out: Out = None) -> Array:
    """Whether each element is zero.

    >>> tk.logical_not(tk.tensor([0.0, 2.5]))
    tensor([ True, False], dtype=bool)
    """
    return np.logical_not(input, out=out)


logical_not.expression(lambda input: ~input)


@pointwise(LOGICAL, Public(Form.WITH_IN_PLACE))
def logical_and(input: Array, other: Array, *, out: Out = None) -> Array:
    """Whether both elements are nonzero.

    >>> tk.logical_and(tk.tensor([0, 0, 3, 3]), tk.tensor([0, 5, 0, 5]))
    tensor([False, False, False,  True], dtype=bool)
    """
    return np.logical_and(input, other, out=out)


logical_and.expression(lambda input, other: input & other)


@pointwise(LOGICAL, Public(Form.WITH_IN_PLACE))
def logical_or(input: Array, other: Array, *, out: Out = None) -> Array:
    """Whether either element is nonzero.

    >>> tk.logical_or(tk.tensor([0, 0, 3, 3]), tk.tensor([0, 5, 0, 5]))
    tensor([False,  True,  True,  True], dtype=bool)
    """
    return np.logical_or(input, other, out=out)


logical_or.expression(lambda input, other: input | other)


@pointwise(LOGICAL, Public(Form.WITH_IN_PLACE))
def logical_xor(input: Array, other: Array, *, out: Out = None) -> Array:
    """Whether exactly one of the two elements is nonzero.

    >>> tk.logical_xor(tk.tensor([0, 0, 3, 3]), tk.tensor([0, 5, 0, 5]))
    tensor([False,  True,  True, False], dtype=bool)
    """
    return np.logical_xor(input, other, out=out)


logical_xor.expression(lambda input, other: input ^ other)


@pointwise(EXACT, Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET, operator="invert"))
def bitwise_not(input: Array, *, out: Out = None) -> Array:
    """Flip every bit. For a bool tensor this is :func:`logical_not`.

    >>> ~tk.tensor([0, 5], dtype=tk.uint8)
    tensor([255, 250], dtype=uint8)
    """
    return np.invert(input, out=out)


bitwise_not.expression(lambda input: ~input)


@pointwise(EXACT, Public(Form.WITH_IN_PLACE, operator="and"))
def bitwise_and(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """The AND of the bits of each pair of elements.

    >>> tk.tensor([0b1100, 0b1010]) & 0b0110
    tensor([4, 2], dtype=int64)
    """
    return np.bitwise_and(input, other, out=out)


bitwise_and.expression(lambda input, other: input & other)


@pointwise(EXACT, Public(Form.WITH_IN_PLACE, operator="or"))
def bitwise_or(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """The OR of the bits of each pair of elements.

    >>> tk.tensor([0b1100, 0b1010]) | 0b0110
    tensor([14, 14], dtype=int64)
    """
    return np.bitwise_or(input, other, out=out)


bitwise_or.expression(lambda input, other: input | other)


@pointwise(EXACT, Public(Form.WITH_IN_PLACE, operator="xor"))
def bitwise_xor(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """The XOR of the bits of each pair of elements.

    >>> tk.tensor([0b1100, 0b1010]) ^ 0b0110
    tensor([10, 12], dtype=int64)
    """
    return np.bitwise_xor(input, other, out=out)


bitwise_xor.expression(lambda input, other: input ^ other)


@pointwise(INTEGER, Public(Form.WITH_IN_PLACE, operator="lshift"))
def bitwise_left_shift(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Shift the bits of ``input`` up by ``other`` places.

    .. math:: y = \text{input} \cdot 2^\text{other}

    >>> tk.tensor([1, -3]) << 2
    tensor([  4, -12], dtype=int64)
    """
    return np.left_shift(input, other, out=out)


@pointwise(INTEGER, Public(Form.WITH_IN_PLACE, operator="rshift"))
def bitwise_right_shift(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Shift the bits of ``input`` down by ``other`` places, keeping the sign.

    .. math:: y = \lfloor \text{input} / 2^\text{other} \rfloor

    >>> tk.tensor([9, -9]) >> 2
    tensor([ 2, -3], dtype=int64)
    """
    return np.right_shift(input, other, out=out)


def _shift_fits(count: e.Expr) -> e.Expr:
    return (count & -count.width).eq(0)


bitwise_left_shift.expression(
    lambda input, other: e.where(_shift_fits(other), input << (other & input.width - 1), 0)
)
# A longer shift leaves only the sign.
bitwise_right_shift.expression(
    lambda input, other: e.where(
        _shift_fits(other), input >> (other & input.width - 1), -e.cast(input < 0, input.dtype)
    )
)

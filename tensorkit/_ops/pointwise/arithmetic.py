"""Arithmetic."""

from __future__ import annotations

from typing import Annotated, Literal, overload

import numpy as np

from tensorkit._backends.arrays import cast, is_exact, upcast_half
from tensorkit._backends.routines import (
    floored_quotient,
    floored_remainder,
    quotient,
    truncated_remainder,
)
from tensorkit._backends.scalars import converter
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Factor,
    Operand,
    Out,
    Result,
    Scalar,
    Stored,
    Weight,
)
from tensorkit._dispatch.formulas import conj_value, flat
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.lowering import stored_dtype
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import (
    ANY,
    INEXACT,
    INTEGER,
    NUMBER,
    REAL_NUMBER,
    TO_FLOAT,
)
from tensorkit._errors import IntegerDivisionError
from tensorkit._kernels.zeros import may_have_zero
from tensorkit._shapes.checks import of_both

_RING = ANY._replace(scalars="wide")
_QUOTIENT = TO_FLOAT._replace(scalars="wide")
_ROUNDED_QUOTIENT = REAL_NUMBER._replace(scalars="wide")


def _check_divisor(dtype: d.DType, dividend: ArrayOrScalar, divisor: ArrayOrScalar) -> None:
    if isinstance(dtype, d.Integer):
        # A scalar or a 0-dim tensor may be wider than `dtype`, and wrap around to zero.
        if isinstance(divisor, int) or divisor.ndim == 0:
            divisor = converter(dtype, "wrap")(int(divisor))
        if not divisor.all() and (isinstance(dividend, int) or dividend.size):
            raise IntegerDivisionError(
                "cannot divide integers by zero; call .float() to get inf or nan"
            )


@pointwise(_RING, Public(Form.WITH_IN_PLACE, operator="add"))
def add(input: ArrayOrScalar, other: ArrayOrScalar, *, alpha: Factor = 1, out: Out = None) -> Array:
    r"""Add ``other`` to ``input``. For bool tensors this is OR.

    .. math:: y = \text{input} + \text{alpha} \cdot \text{other}

    :param alpha: What ``other`` is multiplied by first.

    >>> tk.tensor([1, 2]) + tk.tensor([0.5, 0.25], dtype=tk.float16)
    tensor([1.50, 2.25], dtype=float16)
    """
    return np.add(input, other if alpha == 1 else alpha * other, out=out)


add.derivative(
    input=lambda: 1,
    other=lambda alpha: alpha,
)
add.expression(lambda input, other, alpha: input + e.scale_by(other, alpha))


@pointwise(
    _RING._replace(each=d.Number, cure="use ^ or ~ for masks, or call .long()"),
    Public(Form.WITH_IN_PLACE, ("subtract",), operator="sub"),
)
def sub(input: ArrayOrScalar, other: ArrayOrScalar, *, alpha: Factor = 1, out: Out = None) -> Array:
    r"""Subtract ``other`` from ``input``. Neither may be bool.

    .. math:: y = \text{input} - \text{alpha} \cdot \text{other}

    :param alpha: What ``other`` is multiplied by first.

    >>> 10 - tk.tensor([1, 2])
    tensor([9, 8], dtype=int64)
    """
    return np.subtract(input, other if alpha == 1 else alpha * other, out=out)


sub.derivative(
    input=lambda: 1,
    other=lambda alpha: -alpha,
)
sub.expression(lambda input, other, alpha: input - e.scale_by(other, alpha))


@shape_rule(of_both)
@composite(sub.rule, Public(Form.FUNCTION))
def rsub(input: Operand, other: Operand | Scalar, alpha: Factor = 1) -> Tensor[Result]:
    r"""As :func:`sub`, with the operands the other way round.

    .. math:: y = \text{other} - \text{alpha} \cdot \text{input}

    :param alpha: What ``input`` is multiplied by first.

    >>> tk.rsub(tk.tensor([1, 2]), 10)
    tensor([9, 8], dtype=int64)
    """
    return sub(other, input, alpha=alpha)


@pointwise(_RING, Public(Form.WITH_IN_PLACE, ("multiply",), operator="mul"))
def mul(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Multiply ``input`` by ``other``. For bool tensors this is AND.

    .. math:: y = \text{input} \cdot \text{other}

    >>> tk.tensor([1, 2]) * 0.5
    tensor([0.5, 1.0], dtype=float32)
    """
    return np.multiply(input, other, out=out)


mul.derivative(
    input=lambda other: other,
    other=lambda input: input,
)
mul.expression(lambda input, other: input * other)


@pointwise(_QUOTIENT, Public(Form.WITH_IN_PLACE, operator="truediv"))
def true_divide(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Divide ``input`` by ``other``, with no rounding to a whole number.

    .. math:: y = \frac{\text{input}}{\text{other}}

    >>> tk.tensor([1, 7]) / 2
    tensor([0.5, 3.5], dtype=float32)
    """
    return np.divide(input, other, out=out)


true_divide.derivative(
    input=lambda grad, other: grad / conj_value(other),
    other=lambda input, other: -(input / other) / other,
)
true_divide.expression(lambda input, other: input / other)


@pointwise(_ROUNDED_QUOTIENT, Public(Form.WITH_IN_PLACE, operator="floordiv"), guard=_check_divisor)
def floor_divide(input: ArrayOrScalar, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Divide and round down, as Python's ``//`` does. An integer divisor of zero is an error.

    .. math:: y = \left\lfloor \frac{\text{input}}{\text{other}} \right\rfloor

    >>> tk.tensor([7, -7]) // 2
    tensor([ 3, -4], dtype=int64)
    """
    return floored_quotient(input, other, out)


floor_divide.derivative(
    input=flat,
    other=flat,
)


def _rest_of(a: e.Expr, b: e.Expr) -> e.Expr:
    return e.call("fmod", a, b) if a.is_float else a - e.truncated_quotient(a, b) * b


def _falls_short(rest: e.Expr, divisor: e.Expr) -> e.Expr:
    """Whether the floored quotient is one less than the truncated one."""
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


def _floored_element(input: e.Expr, other: e.Expr) -> e.Expr:
    if not input.is_float:
        truncated = e.truncated_quotient(input, other)
        return truncated - e.cast(_falls_short(input - truncated * other, other), input.dtype)
    rest, plain = _rest_of(input, other), input / other
    near = (input - rest) / other - e.cast(_falls_short(rest, other), input.dtype)
    floor = e.whole("floor", near)
    whole = e.where(
        near.eq(0), e.call("copysign", 0, plain), e.where(near - floor > 0.5, floor + 1, floor)
    )
    return e.where(other.eq(0), plain, whole)


floor_divide.expression(_floored_element)


@pointwise(_ROUNDED_QUOTIENT, guard=_check_divisor)
def _trunc_divide(input: ArrayOrScalar, other: ArrayOrScalar, *, stored: Stored) -> Array:
    if is_exact(input):
        return (input - truncated_remainder(input, other)) // other
    return np.trunc(upcast_half(cast(input / other, stored)))


_trunc_divide.derivative(
    input=flat,
    other=flat,
)
_trunc_divide.expression(
    lambda input, other, stored: (
        e.whole("trunc", e.cast(e.cast(input / other, stored_dtype(stored)), input.dtype))
        if input.is_float
        else e.truncated_quotient(input, other)
    )
)


@overload
def div(
    input: Operand | Scalar, other: Operand | Scalar, *, rounding_mode: None = None
) -> Annotated[Tensor[Result], _QUOTIENT]: ...
@overload
def div(
    input: Operand | Scalar, other: Operand | Scalar, *, rounding_mode: Literal["floor", "trunc"]
) -> Annotated[Tensor[Result], _ROUNDED_QUOTIENT]: ...
@shape_rule(of_both)
@composite(None, Public(Form.WITH_IN_PLACE, ("divide",)), varying={"input": True, "other": True})
def div(
    input: Operand | Scalar,
    other: Operand | Scalar,
    *,
    rounding_mode: Literal["floor", "trunc"] | None = None,
    out: Destination | None = None,
) -> Tensor[Result]:
    r"""Divide ``input`` by ``other``.

    .. math:: y = \frac{\text{input}}{\text{other}}

    :param rounding_mode: ``None`` is :func:`true_divide`. ``"floor"`` rounds the quotient down
        and ``"trunc"`` rounds it towards zero; both keep integers as integers.

    >>> tk.div(tk.tensor([7, -7]), 2, rounding_mode="trunc")
    tensor([ 3, -3], dtype=int64)
    """
    divide = {None: true_divide, "floor": floor_divide, "trunc": _trunc_divide}[rounding_mode]
    return divide(input, other, out=out)


@pointwise(REAL_NUMBER, Public(Form.WITH_IN_PLACE, operator="mod"), guard=_check_divisor)
def remainder(input: ArrayOrScalar, other: ArrayOrScalar) -> Array:
    r"""What :func:`floor_divide` leaves over. Unless it is zero, it has the sign of ``other``.

    .. math:: y = \text{input} - \text{other}
        \left\lfloor \frac{\text{input}}{\text{other}} \right\rfloor

    >>> tk.tensor([7, -7]) % 3
    tensor([1, 2], dtype=int64)
    """
    rest = floored_remainder(input, other)
    return np.where(rest == 0, np.copysign(rest, input), rest) if may_have_zero(rest) else rest


remainder.derivative(
    input=lambda: 1,
    other=lambda input, other: -input.div(other, rounding_mode="floor"),
)


def _floored_rest(input: e.Expr, other: e.Expr) -> e.Expr:
    rest = _rest_of(input, other)
    return e.where(_falls_short(rest, other), rest + other, rest)


remainder.expression(_floored_rest)


@pointwise(REAL_NUMBER, Public(Form.WITH_IN_PLACE), guard=_check_divisor)
def fmod(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""What division towards zero leaves over. It has the sign of ``input``.

    .. math:: y = \text{input} - \text{other} \cdot
        \operatorname{trunc} \frac{\text{input}}{\text{other}}

    >>> tk.fmod(tk.tensor([7, -7]), 3)
    tensor([ 1, -1], dtype=int64)
    """
    return truncated_remainder(input, other, out)


fmod.derivative(
    input=lambda: 1,
    other=lambda input, other: -input.div(other, rounding_mode="trunc"),
)
fmod.expression(lambda input, other: _rest_of(input, other))


@pointwise(INTEGER)
def gcd(input: Array, other: Array, *, out: Out = None) -> Array:
    """The greatest common divisor of each pair of elements.

    >>> tk.gcd(tk.tensor([12, -9, 0]), tk.tensor([18, 6, 5]))
    tensor([6, 3, 5], dtype=int64)
    """
    return np.gcd(input, other, out=out)


@pointwise(INTEGER)
def lcm(input: Array, other: Array) -> Array:
    """The least common multiple of each pair of elements.

    >>> tk.lcm(tk.tensor([4, -9, 0]), tk.tensor([6, 6, 5]))
    tensor([12, 18,  0], dtype=int64)
    """
    multiple = np.lcm(input, other)
    # After an overflow, PyTorch drops the sign of all but the dtypes that C widens to int.
    return multiple if multiple.itemsize < 4 else np.absolute(multiple)


@pointwise(NUMBER, Public(Form.WITH_IN_PLACE))
def addcmul(
    input: Array, tensor1: Array, tensor2: Array, *, value: Weight = 1, out: Out = None
) -> Array:
    r"""Add a scaled product to ``input``.

    .. math:: y = \text{input} + \text{value} \cdot \text{tensor1} \cdot \text{tensor2}

    :param tensor1: One factor.
    :param tensor2: The other factor.
    :param value: What the product is multiplied by.

    >>> tk.addcmul(tk.tensor([1.0]), tk.tensor([2.0]), tk.tensor([3.0]), value=0.5)
    tensor([4.], dtype=float32)
    """
    return np.add(input, value * tensor1 * tensor2, out=out)


addcmul.derivative(
    input=lambda: 1,
    tensor1=lambda tensor2, value: value * tensor2,
    tensor2=lambda tensor1, value: value * tensor1,
)
addcmul.expression(
    lambda input, tensor1, tensor2, value: input + e.scale_by(tensor1, value) * tensor2
)


@pointwise(INEXACT._replace(among=(1, 2)), Public(Form.WITH_IN_PLACE))
def addcdiv(
    input: Array, tensor1: Array, tensor2: Array, *, value: Weight = 1, out: Out = None
) -> Array:
    r"""Add a scaled quotient to ``input``.

    .. math:: y = \text{input} + \text{value} \cdot \frac{\text{tensor1}}{\text{tensor2}}

    :param tensor1: The dividend.
    :param tensor2: The divisor. It or ``tensor1`` must be floating or complex.
    :param value: What the quotient is multiplied by.

    >>> tk.addcdiv(tk.tensor([1.0]), tk.tensor([3.0]), tk.tensor([2.0]), value=0.5)
    tensor([1.75], dtype=float32)
    """
    return np.add(input, quotient(value * tensor1, tensor2), out=out)


addcdiv.derivative(
    input=lambda: 1,
    tensor1=lambda tensor2, value: value / tensor2,
    tensor2=lambda tensor1, tensor2, value: -value * tensor1 / tensor2 / tensor2,
)
addcdiv.expression(
    lambda input, tensor1, tensor2, value: input + e.scale_by(tensor1, value) / tensor2
)


@pointwise(Rule(COMMON, common=d.Inexact, same=True, scalars="wide"), Public(Form.WITH_IN_PLACE))
def lerp(input: Array, end: Array, weight: ArrayOrScalar) -> Array:
    r"""Interpolate along the line from ``input`` to ``end``.

    .. math:: y = \text{input} + \text{weight} \cdot (\text{end} - \text{input})

    :param end: The value at a weight of 1, of the same dtype.
    :param weight: How far to go: a scalar, or a tensor of the same dtype.

    >>> tk.lerp(tk.tensor([0.0, 10.0]), tk.tensor([4.0, 20.0]), 0.25)
    tensor([ 1.0, 12.5], dtype=float32)
    """
    # Starting from the nearer end makes weights of 0 and 1 exact.
    gap = end - input
    is_near = np.absolute(weight) < 0.5
    if issubclass(weight.__class__, np.generic):
        return input + weight * gap if is_near else end - gap * (1 - weight)
    return np.where(is_near, input + weight * gap, end - gap * (1 - weight))


lerp.derivative(
    input=lambda weight: 1 - weight,
    end=lambda weight: weight,
    weight=lambda input, end: end - input,
)
lerp.expression(
    lambda input, end, weight: e.where(
        abs(weight) < 0.5, input + weight * (end - input), end - (end - input) * (1 - weight)
    )
)

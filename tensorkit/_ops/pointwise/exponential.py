"""Powers, roots, exponentials and logarithms."""

from __future__ import annotations

import math
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from tensorkit._backends.arrays import is_complex, is_exact
from tensorkit._backends.routines import log_add_exp, reciprocal_of, special
from tensorkit._backends.scalars import converter
from tensorkit._codegen import expressions as e
from tensorkit._codegen import special as special_functions
from tensorkit._core.results import MantissaAndExponent
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Operand,
    Out,
    Result,
)
from tensorkit._dispatch.formulas import conj_value
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import (
    ANY,
    FLOATING,
    INEXACT,
    REAL_TO_FLOAT,
    TO_FLOAT,
)
from tensorkit._dtypes.terms import BOOL_TO_INT64, PROMOTED
from tensorkit._errors import ArgumentValueError
from tensorkit._shapes.checks import twice


@pointwise(TO_FLOAT)
def exp(input: Array, *, out: Out = None) -> Array:
    """Raise e to the power of each element.

    .. math:: y = e^x

    >>> tk.exp(tk.tensor([0, 1, 2]))
    tensor([1.0000, 2.7183, 7.3891], dtype=float32)
    """
    return np.exp(input, out=out)


exp.derivative(
    input=lambda result: result,
)
exp.expression(lambda input: e.call("exp", input))


@pointwise(TO_FLOAT)
def exp2(input: Array, *, out: Out = None) -> Array:
    """Raise 2 to the power of each element.

    .. math:: y = 2^x

    >>> tk.exp2(tk.tensor([-1, 0, 3]))
    tensor([0.5, 1.0, 8.0], dtype=float32)
    """
    return np.exp2(input, out=out)


exp2.derivative(
    input=lambda result: result * math.log(2),
)
exp2.expression(lambda input: e.call("exp2", input))


@pointwise(TO_FLOAT)
def expm1(input: Array, *, out: Out = None) -> Array:
    """One less than :func:`exp`, accurate near zero.

    .. math:: y = e^x - 1

    >>> tk.expm1(tk.tensor([1e-10, 1.0]))
    tensor([1.0000e-10, 1.7183e+00], dtype=float32)
    """
    return np.expm1(input, out=out)


expm1.derivative(
    input=lambda result: result + 1,
)
expm1.expression(lambda input: e.call("expm1", input))


@pointwise(TO_FLOAT)
def log(input: Array, *, out: Out = None) -> Array:
    r"""The natural logarithm of each element.

    .. math:: y = \ln x

    >>> tk.log(tk.tensor([0.0, 1.0, 10.0]))
    tensor([  -inf, 0.0000, 2.3026], dtype=float32)
    """
    return np.log(input, out=out)


log.derivative(
    input=lambda input: 1 / input,
)
log.expression(lambda input: e.call("log", input))


@pointwise(TO_FLOAT)
def log2(input: Array, *, out: Out = None) -> Array:
    r"""The logarithm to base 2 of each element.

    .. math:: y = \log_2 x

    >>> tk.log2(tk.tensor([1, 2, 1024]))
    tensor([ 0.,  1., 10.], dtype=float32)
    """
    return np.log2(input, out=out)


log2.derivative(
    input=lambda input: 1 / (input * math.log(2)),
)
log2.expression(lambda input: e.call("log2", input))


@pointwise(TO_FLOAT)
def log10(input: Array, *, out: Out = None) -> Array:
    r"""The logarithm to base 10 of each element.

    .. math:: y = \log_{10} x

    >>> tk.log10(tk.tensor([1, 10, 50]))
    tensor([0.000, 1.000, 1.699], dtype=float32)
    """
    return np.log10(input, out=out)


log10.derivative(
    input=lambda input: 1 / (input * math.log(10)),
)
log10.expression(lambda input: e.call("log10", input))


@pointwise(TO_FLOAT)
def log1p(input: Array, *, out: Out = None) -> Array:
    r"""The logarithm of one more than each element, accurate near zero.

    .. math:: y = \ln(1 + x)

    >>> tk.log1p(tk.tensor([1e-10, 1.0]))
    tensor([1.0000e-10, 6.9315e-01], dtype=float32)
    """
    # NumPy's complex version adds the 1 first, which loses small inputs.
    return special("log1p", input) if is_complex(input) else np.log1p(input, out=out)


log1p.derivative(
    input=lambda input: 1 / (1 + input),
)
log1p.expression(lambda input: e.call("log1p", input))


@pointwise(INEXACT, Public(Form.WITH_OUT))
def logaddexp(input: Array, other: Array) -> Array:
    r"""Add two numbers that are stored as logarithms, without overflow.

    .. math:: y = \ln\left(e^\text{input} + e^\text{other}\right)

    >>> tk.logaddexp(tk.tensor([0.0, 500.0]), tk.tensor([0.0, 500.0]))
    tensor([  0.6931, 500.6931], dtype=float32)
    """
    return log_add_exp(input, other)


logaddexp.derivative(
    input=lambda input, other: (input - other).sigmoid(),
    other=lambda input, other: (other - input).sigmoid(),
)
logaddexp.expression(
    lambda input, other: (
        e.maximum(input, other)
        + e.call("log1p", e.call("exp", e.where(input.eq(other), 0, -abs(input - other))))
    )
)


@pointwise(FLOATING, Public(Form.WITH_OUT))
def logaddexp2(input: Array, other: Array, *, out: Out = None) -> Array:
    r"""As :func:`logaddexp`, in base 2.

    .. math:: y = \log_2\left(2^\text{input} + 2^\text{other}\right)

    >>> tk.logaddexp2(tk.tensor([0.0, 500.0]), tk.tensor([0.0, 500.0]))
    tensor([  1., 501.], dtype=float32)
    """
    return np.logaddexp2(input, other, out=out)


logaddexp2.derivative(
    input=lambda input, other: ((input - other) * math.log(2)).sigmoid(),
    other=lambda input, other: ((other - input) * math.log(2)).sigmoid(),
)
logaddexp2.expression(
    lambda input, other: (
        e.maximum(input, other)
        + e.call("log1p", e.call("exp2", e.where(input.eq(other), 0, -abs(input - other))))
        * math.log2(math.e)
    )
)


@pointwise(REAL_TO_FLOAT)
def xlogy(input: ArrayOrScalar, other: ArrayOrScalar) -> Array:
    r"""Multiply by a logarithm, taking 0 times the logarithm of 0 as 0.

    .. math:: y = \text{input} \cdot \ln \text{other}

    >>> tk.xlogy(tk.tensor([0.0, 2.0]), tk.tensor([0.0, 3.0]))
    tensor([0.0000, 2.1972], dtype=float32)
    """
    return np.where((input == 0) & (other == other), 0, input * np.log(other))


xlogy.derivative(
    input=lambda input, other: other.where((input != 0) | ~(other <= 0), 1).log(),
    other=lambda input, other: input / other,
)
xlogy.expression(
    lambda input, other: e.where(input.eq(0) & ~e.is_nan(other), 0, input * e.call("log", other))
)


@pointwise(TO_FLOAT)
def sqrt(input: Array, *, out: Out = None) -> Array:
    r"""The square root of each element. A negative real input gives NaN.

    .. math:: y = \sqrt{x}

    >>> tk.sqrt(tk.tensor([4, 9, 2]))
    tensor([2.0000, 3.0000, 1.4142], dtype=float32)
    """
    return np.sqrt(input, out=out)


sqrt.derivative(
    input=lambda result: 0.5 / result,
)
sqrt.expression(lambda input: e.call("sqrt", input))


@pointwise(TO_FLOAT)
def rsqrt(input: Array, *, out: Out = None) -> Array:
    r"""The reciprocal of each square root.

    .. math:: y = \frac{1}{\sqrt{x}}

    >>> tk.rsqrt(tk.tensor([4, 16]))
    tensor([0.50, 0.25], dtype=float32)
    """
    return reciprocal_of(np.sqrt(input), out)


rsqrt.derivative(
    input=lambda result: -0.5 * result**3,
)
rsqrt.expression(lambda input: 1 / e.call("sqrt", input))


@pointwise(Rule(BOOL_TO_INT64(COMMON)))
def square(input: Array, *, out: Out = None) -> Array:
    """Multiply each element by itself.

    .. math:: y = x^2

    >>> tk.square(tk.tensor([-2, 3]))
    tensor([4, 9], dtype=int64)
    """
    return np.square(input, out=out)


square.derivative(
    input=lambda input: 2 * input,
)
square.expression(lambda input: input * input)


@pointwise(TO_FLOAT)
def reciprocal(input: Array, *, out: Out = None) -> Array:
    r"""Divide 1 by each element.

    .. math:: y = \frac{1}{x}

    >>> tk.reciprocal(tk.tensor([1, 2, 0]))
    tensor([1.0, 0.5, inf], dtype=float32)
    """
    return reciprocal_of(input, out)


reciprocal.derivative(
    input=lambda result: -result.square(),
)
reciprocal.expression(lambda input: 1 / input)


def _check_exponent(dtype: d.DType, base: ArrayOrScalar, exponent: ArrayOrScalar) -> None:
    if isinstance(dtype, d.Integer) and isinstance(exponent, int | np.integer):
        if exponent < 0:
            raise ArgumentValueError(
                f"cannot raise integers to the negative power {exponent}; call .float() first"
            )
        converter(dtype, "fit")(int(exponent))


def _integer_power(base: ArrayOrScalar, exponent: ArrayOrScalar) -> Array:
    if base.dtype.kind == "b":
        return base | ~exponent
    if isinstance(exponent, np.generic):
        return np.power(base, exponent)
    # NumPy refuses negative powers. They truncate to 0, except those of 1 and -1.
    negative = exponent < 0
    power = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), 0, power)


def _power(base: ArrayOrScalar, exponent: ArrayOrScalar, out: Out) -> Array:
    if is_exact(base):
        return _integer_power(base, exponent)
    if isinstance(exponent, np.generic):
        match exponent.item():
            case 2:
                return np.square(base, out=out)
            case 3:
                return np.multiply(np.square(base), base, out=out)
            case 0.5:
                return np.sqrt(base, out=out)
            case -0.5:
                return reciprocal_of(np.sqrt(base), out)
            case -1:
                return reciprocal_of(base, out)
            case -2:
                return reciprocal_of(np.square(base), out)
    return np.power(base, exponent, out=out)


@pointwise(
    ANY._replace(scalars="wide"), Public(Form.WITH_IN_PLACE, operator="pow"), guard=_check_exponent
)
def pow(input: ArrayOrScalar, exponent: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Raise ``input`` to a power.

    .. math:: y = \text{input}^\text{exponent}

    :param exponent: The power. For integers, a negative scalar is an error, and a negative
        element of a tensor gives the result truncated towards zero.

    >>> tk.tensor([1, 2, 3]) ** 2
    tensor([1, 4, 9], dtype=int64)
    """
    return _power(input, exponent, out=out)


# Where a power is constant, these put 1 for the base. Masking the slope alone would leave an
# infinity behind the mask, and the next derivative would multiply that by 0.
def _by_base(grad: Operand, input: Operand, exponent: Any) -> object:
    if not isinstance(exponent, Tensor):
        lowered = input if exponent == 2 else input ** (exponent - 1) if exponent else 0
        return grad * conj_value(exponent * lowered)
    is_flat = exponent == 0
    slope = exponent * input.masked_fill(is_flat, 1) ** (exponent - 1)
    return (grad * slope.conj()).masked_fill(is_flat, 0)


def _by_exponent(input: Any, exponent: Operand, result: Operand) -> object:
    base = input if isinstance(input, Tensor) else result.new_full((), input)
    is_flat = (base == 0) & ~(exponent.real < 0)
    return (result * base.masked_fill(is_flat, 1).log()).masked_fill(is_flat, 0)


pow.derivative(
    input=_by_base,
    exponent=_by_exponent,
)


def _power_of_element(input: e.Expr, exponent: e.Expr) -> e.Expr:
    power = e.notable(exponent)
    if power is None or not input.is_float:
        return input * input if power == 2 else e.call("pow", input, exponent)
    factors = {0.5: [e.call("sqrt", input)], 1: [input], 2: [input] * 2, 3: [input] * 3}[abs(power)]
    product = reduce(mul, factors)
    return product if power > 0 else 1 / product


pow.expression(_power_of_element).keeps_numbers = True


@pointwise(Rule(PROMOTED(COMMON, d.float64)), Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET))
def float_power(input: ArrayOrScalar, exponent: ArrayOrScalar, *, out: Out = None) -> Array:
    r"""Raise ``input`` to a power in double precision.

    .. math:: y = \text{input}^\text{exponent}

    :param exponent: The power.

    >>> tk.float_power(tk.tensor([1, 2, 4]), -1)
    tensor([1.00, 0.50, 0.25], dtype=float64)
    """
    return _power(input, exponent, out=out)


float_power.derivative(
    input=_by_base,
    exponent=_by_exponent,
)
float_power.expression(_power_of_element)


def _times_power_of_two(values: Array, exponent: Array) -> Array:
    # The whole part goes straight into the exponent bits, so the power cannot overflow alone.
    whole = np.fmax(np.fmin(np.trunc(exponent), 4096), -4096)
    return np.ldexp(values * np.exp2(exponent - whole), whole.astype(np.int32))


@pointwise(TO_FLOAT)
def ldexp(input: Array, other: Array) -> Array:
    r"""Multiply by a power of 2. It undoes :func:`frexp`.

    .. math:: y = \text{input} \cdot 2^\text{other}

    >>> tk.ldexp(tk.tensor([0.5, 0.75]), tk.tensor([3, 4]))
    tensor([ 4., 12.], dtype=float32)
    """
    return input * np.exp2(other) if is_complex(input) else _times_power_of_two(input, other)


ldexp.derivative(
    input=lambda other: other.exp2(),
    other=lambda result: result * math.log(2),
)
ldexp.expression(lambda input, other: special_functions.times_power_of_two(input, other))


@pointwise(FLOATING)
def _mantissa(input: Array) -> Array:
    return np.frexp(input)[0]


_mantissa.derivative(
    input=lambda input: (-input.frexp().exponent).to(input.dtype).exp2(),
)


@pointwise(Rule(d.int32, compute=COMMON, common=d.Floating))
def _exponent(input: Array) -> Array:
    return np.frexp(input)[1]


_mantissa.expression(lambda input: special_functions.frexp(input)[0])
_exponent.expression(lambda input: special_functions.frexp(input)[1])


@shape_rule(twice)
@composite(FLOATING.with_extra(d.int32), Public(Form.WITH_EXACT_OUT))
def frexp(input: Operand) -> MantissaAndExponent[Result]:
    r"""Split each element into a mantissa, of size at least 0.5 and below 1, and an exponent.

    .. math:: x = \text{mantissa} \cdot 2^\text{exponent}

    >>> tk.frexp(tk.tensor([4.0, 12.0])).exponent
    tensor([3, 4], dtype=int32)
    """
    return MantissaAndExponent(_mantissa(input), _exponent(input))

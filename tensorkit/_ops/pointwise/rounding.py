"""Signs, rounding and the representation of floats."""

from __future__ import annotations

import math
from typing import Annotated, overload

import numpy as np

from tensorkit._backends.arrays import (
    cast,
    is_complex,
    is_exact,
)
from tensorkit._backends.routines import from_parts
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Operand,
    Out,
    Result,
    Stored,
)
from tensorkit._dispatch.formulas import flat
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.lowering import stored_dtype
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.writes import Destination
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import (
    ANY,
    FLOATING,
    NUMBER,
    REAL,
    REAL_NUMBER,
    REAL_PREDICATE,
    REAL_TO_FLOAT,
)
from tensorkit._dtypes.terms import COMPLEX_TO_REAL
from tensorkit._kernels.zeros import clamp_array
from tensorkit._shapes.checks import like_input


# PyTorch only lacks a CPU kernel for bool, and generic code needs `abs` on every dtype.
@pointwise(
    Rule(COMPLEX_TO_REAL(COMMON), compute=COMMON),
    Public(Form.EVERY | Form.EXACT_TARGET, ("absolute",), operator="abs"),
)
def abs(input: Array, *, out: Out = None) -> Array:
    """The absolute value of each element, or its modulus if it is complex.

    .. math:: y = |x|

    >>> tk.abs(tk.tensor([-1, 2, -3]))
    tensor([1, 2, 3], dtype=int64)
    """
    return np.absolute(input, out=out)


abs.derivative(
    input=lambda grad, input: grad * input.sgn(),
)
abs.expression(lambda input: input.__abs__())


@pointwise(
    NUMBER._replace(cure="use ~ or logical_not to invert a mask"),
    Public(Form.EVERY | Form.EXACT_TARGET, ("negative",), operator="neg"),
)
def neg(input: Array, *, out: Out = None) -> Array:
    """Negate each element.

    .. math:: y = -x

    >>> -tk.tensor([1, -2])
    tensor([-1,  2], dtype=int64)
    """
    return np.negative(input, out=out)


neg.derivative(
    input=lambda: -1,
)
neg.expression(lambda input: -input)


@shape_rule(like_input)
@structural(Public(Form.PLAIN, operator="pos"), NUMBER)
def positive(input: Array) -> Array:
    """The tensor itself.

    >>> +tk.tensor([1, -2])
    tensor([ 1, -2], dtype=int64)
    """
    return input


positive.derivative(input=lambda grad: grad).batching(lambda input: positive(input))


def _sign(values: Array) -> Array:
    if values.dtype.kind == "b":
        return values.copy(order="K")
    return ((values > 0).view(np.int8) - (values < 0).view(np.int8)).astype(values.dtype)


@pointwise(REAL._replace(cure="use sgn"), Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET))
def sign(input: Array) -> Array:
    """-1, 0 or 1, by the sign of each element. NaN gives 0.

    .. math:: y = [x > 0] - [x < 0]

    >>> tk.sign(tk.tensor([-2.5, 0.0, 7.0]))
    tensor([-1.,  0.,  1.], dtype=float32)
    """
    return _sign(input)


sign.derivative(
    input=flat,
)
sign.expression(lambda input: e.sign(input))


@pointwise(ANY, Public(Form.WITH_IN_PLACE | Form.EXACT_TARGET))
def sgn(input: Array) -> Array:
    r"""As :func:`sign`, and for complex elements the point on the unit circle at their angle.

    .. math:: y = \frac{x}{|x|} \quad (x \ne 0)

    >>> tk.sgn(tk.tensor([3 + 4j, 0]))
    tensor([0.6+0.8j, 0.0+0.0j], dtype=complex64)
    """
    if not is_complex(input):
        return _sign(input)
    size = np.absolute(input)
    return np.where(size == 0, 0, from_parts(input.real / size, input.imag / size))


def _sgn_gradient(grad: Operand, input: Operand, result: Operand) -> Operand:
    if not input.dtype.is_complex:
        return grad.new_zeros(grad.shape)
    # Forward mode would turn a division by zero into NaN, even in the branch not taken.
    turned: Operand = (grad - result.square() * grad.conj()) / (
        2 * input.abs().masked_fill(input == 0, 1)
    )
    return turned.where(input != 0, 0)


sgn.derivative(
    input=_sgn_gradient,
)
sgn.expression(lambda input: e.sign(input))


@pointwise(REAL_PREDICATE, Public(Form.WITH_EXACT_OUT))
def signbit(input: Array, *, out: Out = None) -> Array:
    """Whether each element's sign bit is set, as it is for -0.0.

    >>> tk.signbit(tk.tensor([-1.0, -0.0, 0.0]))
    tensor([ True,  True, False], dtype=bool)
    """
    return input < 0 if is_exact(input) else np.signbit(input, out=out)


signbit.expression(lambda input: (e.call("copysign", 1, input) if input.is_float else input) < 0)


@pointwise(REAL_TO_FLOAT, Public(Form.WITH_IN_PLACE))
def copysign(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """The size of ``input`` with the sign of ``other``.

    >>> tk.copysign(tk.tensor([1, -2]), tk.tensor([-0.0, 5.0]))
    tensor([-1.,  2.], dtype=float32)
    """
    return np.copysign(input, other, out=out)


copysign.derivative(
    input=lambda input, result: (result / input).detach().where(input != 0, 0),
    other=flat,
)
copysign.expression(lambda input, other: e.call("copysign", input, other))


@pointwise(REAL_NUMBER, Public(Form.EVERY | Form.EXACT_TARGET))
def ceil(input: Array, *, out: Out = None) -> Array:
    r"""Round each element up to a whole number.

    .. math:: y = \lceil x \rceil

    >>> tk.ceil(tk.tensor([-1.5, 0.2, 2.0]))
    tensor([-1.,  1.,  2.], dtype=float32)
    """
    return np.ceil(input, out=out)


ceil.derivative(
    input=flat,
)
ceil.expression(lambda input: e.whole("ceil", input))


@pointwise(REAL_NUMBER, Public(Form.EVERY | Form.EXACT_TARGET))
def floor(input: Array, *, out: Out = None) -> Array:
    r"""Round each element down to a whole number.

    .. math:: y = \lfloor x \rfloor

    >>> tk.floor(tk.tensor([-1.5, 0.2, 2.0]))
    tensor([-2.,  0.,  2.], dtype=float32)
    """
    return np.floor(input, out=out)


floor.derivative(
    input=flat,
)
floor.expression(lambda input: e.whole("floor", input))


@pointwise(REAL_NUMBER, Public(Form.EVERY | Form.EXACT_TARGET, ("fix",)))
def trunc(input: Array, *, out: Out = None) -> Array:
    r"""Round each element towards zero.

    .. math:: y = \operatorname{sign}(x) \lfloor |x| \rfloor

    >>> tk.trunc(tk.tensor([-1.5, 0.2, 2.7]))
    tensor([-1.,  0.,  2.], dtype=float32)
    """
    return np.trunc(input, out=out)


trunc.derivative(
    input=flat,
)
trunc.expression(lambda input: e.whole("trunc", input))


@pointwise(FLOATING, Public(Form.EVERY | Form.EXACT_TARGET))
def frac(input: Array, *, out: Out = None) -> Array:
    r"""What :func:`trunc` cuts off. It has the sign of the input.

    .. math:: y = x - \operatorname{trunc} x

    >>> tk.frac(tk.tensor([-1.5, 0.25, 2.0]))
    tensor([-0.50,  0.25,  0.00], dtype=float32)
    """
    return np.subtract(input, np.trunc(input), out=out)


frac.derivative(
    input=lambda: 1,
)
frac.expression(lambda input: input - e.whole("trunc", input))


@pointwise(REAL_NUMBER, Public(Form.EXACT_TARGET))
def _round_whole(input: Array, *, out: Out = None) -> Array:
    return input.copy(order="K") if is_exact(input) else np.rint(input, out=out)


_round_whole.derivative(
    input=flat,
)
_round_whole.expression(lambda input: e.whole("rint", input))


@pointwise(
    FLOATING._replace(cure="leave out decimals, or call .float()"), Public(Form.EXACT_TARGET)
)
def _round_decimals(input: Array, decimals: int, *, out: Out = None) -> Array:
    scale = input.dtype.type(np.float64(10) ** math.fabs(decimals))
    if decimals < 0:
        return np.multiply(np.rint(input / scale), scale, out=out)
    return np.divide(np.rint(input * scale), scale, out=out)


_round_decimals.derivative(
    input=flat,
)


def _rounded_element(input: e.Expr, decimals: int) -> e.Expr:
    if math.fabs(decimals) > 38:
        raise e.Inexpressible  # The scale may overflow.
    scale = float(np.float64(10) ** math.fabs(decimals))
    if decimals < 0:
        return e.whole("rint", input / scale) * scale
    return e.whole("rint", input * scale) / scale


_round_decimals.expression(_rounded_element)


@overload
def round(input: Operand) -> Annotated[Tensor[Result], REAL_NUMBER]: ...
@overload
def round(input: Operand, *, decimals: int) -> Annotated[Tensor[Result], FLOATING]: ...
@shape_rule(like_input)
@composite(None, Public(Form.EVERY | Form.EXACT_TARGET))
def round(
    input: Operand, *, decimals: int | None = None, out: Destination | None = None
) -> Tensor[Result]:
    """Round each element to the nearest whole number. Halves go to the even neighbour.

    :param decimals: Round to this many decimal places instead. It may be negative.

    >>> tk.round(tk.tensor([0.5, 1.5, 2.6]))
    tensor([0., 2., 3.], dtype=float32)
    """
    if decimals is None:
        return _round_whole(input, out=out)
    return _round_decimals(input, decimals, out=out)


@pointwise(FLOATING, Public(Form.WITH_IN_PLACE))
def nextafter(input: Array, other: Array, *, stored: Stored) -> Array:
    """The next value of the dtype after ``input``, in the direction of ``other``.

    >>> tk.nextafter(tk.ones(1), tk.zeros(1)) - 1
    tensor([-5.9605e-08], dtype=float32)
    """
    return np.nextafter(cast(input, stored), cast(other, stored))


nextafter.derivative(
    input=lambda input, other: input != other,
    other=flat,
)


def _next_element(input: e.Expr, other: e.Expr, stored: Stored) -> e.Expr:
    if stored_dtype(stored) is not input.dtype:
        raise e.Inexpressible
    raw = e.raw_bits(input)
    moved = e.bits(e.where((other > input) ^ (raw < 0), raw + 1, raw - 1), input.dtype)
    least = e.call("copysign", e.bits(e.constant(1, raw.dtype), input.dtype), other)
    result = e.where(input.eq(other), other, e.where(input.eq(0), least, moved))
    return e.where(e.is_nan(input) | e.is_nan(other), math.nan, result)


nextafter.expression(_next_element)


def _largest(stored: Stored) -> float:
    dtype = stored_dtype(stored)
    assert isinstance(dtype, d.Inexact)
    return finfo(dtype).max


@pointwise(ANY, Public(Form.EVERY | Form.EXACT_TARGET))
def nan_to_num(
    input: Array,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    stored: Stored,
) -> Array:
    """Replace NaN and the infinities with finite numbers.

    :param nan: What replaces NaN.
    :param posinf: What replaces infinity. By default, the dtype's largest value.
    :param neginf: What replaces minus infinity. By default, the dtype's smallest value.

    >>> tk.nan_to_num(tk.tensor([float("nan"), float("inf"), 2.0]), posinf=9.0)
    tensor([0., 9., 2.], dtype=float32)
    """
    if is_exact(input):
        return input.copy(order="K")
    largest = _largest(stored)

    def replaced(values: Array) -> Array:
        if posinf is None and neginf is None:
            bound = values.dtype.type(largest)
            below = clamp_array(values, -bound, bound, None)
        else:
            above = np.where(values == np.inf, largest if posinf is None else posinf, values)
            below = np.where(values == -np.inf, -largest if neginf is None else neginf, above)
        return np.where(np.isnan(values), 0.0 if nan is None else nan, below)

    if is_complex(input):
        return from_parts(replaced(input.real), replaced(input.imag))
    return replaced(input)


nan_to_num.derivative(
    input=lambda input: input.isfinite(),
)


def _finite_element(
    input: e.Expr, nan: e.Expr | None, posinf: e.Expr | None, neginf: e.Expr | None, stored: Stored
) -> e.Expr:
    if not input.is_float:
        raise e.Inexpressible  # The replacements need not fit its dtype.
    high = e.where(input.eq(math.inf), _largest(stored) if posinf is None else posinf, input)
    low = e.where(input.eq(-math.inf), -_largest(stored) if neginf is None else neginf, high)
    return e.where(e.is_nan(input), 0 if nan is None else nan, low)


nan_to_num.expression(_finite_element)

"""Comparisons and tests of each element."""

from __future__ import annotations

import numpy as np

from tensorkit._backends.arrays import is_exact
from tensorkit._codegen import expressions as e
from tensorkit._dispatch.annotations import (
    Array,
    ArrayOrScalar,
    Out,
)
from tensorkit._dispatch.kinds.pointwise import pointwise
from tensorkit._dispatch.op import Form, Public
from tensorkit._dtypes.classes import bool_
from tensorkit._dtypes.rules import (
    PREDICATE,
    REAL_PREDICATE,
)
from tensorkit._errors import ArgumentValueError


@pointwise(PREDICATE, Public(Form.WITH_IN_PLACE, operator="eq"))
def eq(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` equals that of ``other``.

    >>> tk.tensor([1, 2, 3]) == 2
    tensor([False,  True, False], dtype=bool)
    """
    return np.equal(input, other, out=out)


eq.expression(lambda input, other: input.eq(other))


@pointwise(PREDICATE, Public(Form.WITH_IN_PLACE, ("not_equal",), operator="ne"))
def ne(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` differs from that of ``other``.

    >>> tk.tensor([1, 2, 3]) != 2
    tensor([ True, False,  True], dtype=bool)
    """
    return np.not_equal(input, other, out=out)


ne.expression(lambda input, other: input.ne(other))


@pointwise(REAL_PREDICATE, Public(Form.WITH_IN_PLACE, ("less",), operator="lt"))
def lt(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` is below that of ``other``.

    >>> tk.tensor([1, 2, 3]) < 2
    tensor([ True, False, False], dtype=bool)
    """
    return np.less(input, other, out=out)


lt.expression(lambda input, other: input < other)


@pointwise(REAL_PREDICATE, Public(Form.WITH_IN_PLACE, ("less_equal",), operator="le"))
def le(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` is at most that of ``other``.

    >>> tk.tensor([1, 2, 3]) <= 2
    tensor([ True,  True, False], dtype=bool)
    """
    return np.less_equal(input, other, out=out)


le.expression(lambda input, other: input <= other)


@pointwise(REAL_PREDICATE, Public(Form.WITH_IN_PLACE, ("greater",), operator="gt"))
def gt(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` is above that of ``other``.

    >>> tk.tensor([1, 2, 3]) > 2
    tensor([False, False,  True], dtype=bool)
    """
    return np.greater(input, other, out=out)


gt.expression(lambda input, other: input > other)


@pointwise(REAL_PREDICATE, Public(Form.WITH_IN_PLACE, ("greater_equal",), operator="ge"))
def ge(input: Array, other: ArrayOrScalar, *, out: Out = None) -> Array:
    """Whether each element of ``input`` is at least that of ``other``.

    >>> tk.tensor([1, 2, 3]) >= 2
    tensor([False,  True,  True], dtype=bool)
    """
    return np.greater_equal(input, other, out=out)


ge.expression(lambda input, other: input >= other)


@pointwise(PREDICATE._replace(same=True), Public(Form.PLAIN))
def isclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    r"""Whether each element of ``input`` is within a tolerance of that of ``other``.

    .. math:: |\text{input} - \text{other}| \le \text{atol} + \text{rtol} \cdot |\text{other}|

    >>> tk.isclose(tk.tensor([1.0, 2.0]), tk.tensor([1.000001, 2.1]))
    tensor([ True, False], dtype=bool)
    """
    if rtol < 0 or atol < 0:
        raise ArgumentValueError(f"needs tolerances of at least 0, got rtol={rtol}, atol={atol}")
    close = input == other
    if is_exact(input):
        input, other = input.astype(np.float32), other.astype(np.float32)
    elif equal_nan:
        close = close | (np.isnan(input) & np.isnan(other))
    if rtol == atol == 0:
        return close
    error = np.absolute(input - other)
    return close | (np.isfinite(error) & (error <= atol + np.absolute(rtol * other)))


@pointwise(PREDICATE, Public(Form.PLAIN))
def isfinite(input: Array, *, out: Out = None) -> Array:
    """Whether each element is neither infinite nor NaN.

    >>> tk.isfinite(tk.tensor([1.0, float("inf"), -float("inf"), float("nan")]))
    tensor([ True, False, False, False], dtype=bool)
    """
    return np.isfinite(input, out=out)


isfinite.expression(lambda input: e.is_finite(input))


@pointwise(PREDICATE, Public(Form.PLAIN))
def isinf(input: Array, *, out: Out = None) -> Array:
    """Whether each element is infinite, with either sign or in either part.

    >>> tk.isinf(tk.tensor([1.0, float("inf"), -float("inf"), float("nan")]))
    tensor([False,  True,  True, False], dtype=bool)
    """
    return np.isinf(input, out=out)


isinf.expression(lambda input: ~(e.is_finite(input) | e.is_nan(input)))


@pointwise(REAL_PREDICATE, Public(Form.WITH_EXACT_OUT))
def isposinf(input: Array, *, out: Out = None) -> Array:
    """Whether each element is positive infinity.

    >>> tk.isposinf(tk.tensor([1.0, float("inf"), -float("inf"), float("nan")]))
    tensor([False,  True, False, False], dtype=bool)
    """
    return np.equal(input, np.inf, out=out)


isposinf.expression(lambda input: ~e.is_finite(input) & (input > 0))


@pointwise(REAL_PREDICATE, Public(Form.WITH_EXACT_OUT))
def isneginf(input: Array, *, out: Out = None) -> Array:
    """Whether each element is negative infinity.

    >>> tk.isneginf(tk.tensor([1.0, float("inf"), -float("inf"), float("nan")]))
    tensor([False, False,  True, False], dtype=bool)
    """
    return np.equal(input, -np.inf, out=out)


isneginf.expression(lambda input: ~e.is_finite(input) & (input < 0))


@pointwise(PREDICATE, Public(Form.PLAIN))
def isnan(input: Array, *, out: Out = None) -> Array:
    """Whether each element is NaN, in either part.

    >>> tk.isnan(tk.tensor([1.0, float("inf"), -float("inf"), float("nan")]))
    tensor([False, False, False,  True], dtype=bool)
    """
    return np.isnan(input, out=out)


isnan.expression(lambda input: e.is_nan(input))


@pointwise(PREDICATE, Public(Form.PLAIN))
def isreal(input: Array, *, out: Out = None) -> Array:
    """Whether each element's imaginary part is zero.

    >>> tk.isreal(tk.tensor([1, 2 + 1j]))
    tensor([ True, False], dtype=bool)
    """
    return np.equal(input.imag, 0, out=out)


isreal.expression(lambda input: e.constant(1, bool_))

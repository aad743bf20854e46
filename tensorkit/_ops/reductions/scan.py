"""Running totals, and softmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorkit._backends.arrays import Storage, is_exact
from tensorkit._backends.routines import (
    along,
    associative_scan,
    fold,
    log_add_exp,
    positions_along,
    running_sum,
    total,
)
from tensorkit._codegen import expressions as e
from tensorkit._core.results import ValuesAndIndices
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axis, Operand
from tensorkit._dispatch.kinds.reduction import scan
from tensorkit._dispatch.op import Form, Public
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rules import ACCUMULATE, FLOATING, INEXACT, REAL_WITH_INDICES
from tensorkit._kernels.native.scans import running_extreme, running_log_total, running_product
from tensorkit._kernels.zeros import may_have_zero
from tensorkit._ops.reductions.extrema import to_positions
from tensorkit._ops.reductions.sums import may_divide_out, product_before
from tensorkit._ops.shape.joining import cat

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_SOFTMAX = FLOATING._replace(cure="pass dtype= or call .float()")
_DOUBLE_ZERO = np.float64(0)


def _accumulator(array: Array) -> Storage:
    """A scan adds one element at a time, so only double precision keeps a long one accurate."""
    return array.dtype if is_exact(array) else np.result_type(array.dtype, np.float64)


def _terms(array: Array) -> Array:
    """A copy to add up, in the accumulator's dtype. A total starts from 0.0, so is never -0.0."""
    return array.copy(order="K") if is_exact(array) else array + _DOUBLE_ZERO


@scan(ACCUMULATE, Public(Form.WITH_IN_PLACE))
def cumsum(input: Array, dim: Axis, *, dtype: DType | None = None) -> Array:
    r"""The running sum along a dimension.

    .. math:: y_i = \sum_{j \le i} x_j

    >>> tk.tensor([1, 2, 3]).cumsum(0)
    tensor([1, 3, 6], dtype=int64)
    """
    return running_sum(_terms(input), dim)


cumsum.derivative(
    input=lambda grad, dim: grad.flip(dim).cumsum(dim).flip(dim),
)
cumsum.linear()
cumsum.expression(lambda input, dim: e.running_total(input, *dim))


@scan(ACCUMULATE, Public(Form.WITH_IN_PLACE))
def cumprod(input: Array, dim: Axis, *, dtype: DType | None = None) -> Array:
    r"""The running product along a dimension.

    .. math:: y_i = \prod_{j \le i} x_j

    >>> tk.tensor([1, 2, 3, 4]).cumprod(0)
    tensor([ 1,  2,  6, 24], dtype=int64)
    """
    totals = input.astype(_accumulator(input))  # NumPy is slow to convert on the way.
    return totals.cumprod(axis=dim, dtype=totals.dtype)


def _carried_back(terms: Operand, links: Operand, dim: int) -> Tensor[Any]:
    """Solves `s[i] = terms[i] + links[i] * s[i + 1]`, reaching twice as far in each round."""
    length, reach = links.shape[dim] + 1, 1
    while reach < length:
        rest = length - reach
        near = terms.narrow(dim, 0, rest) + links * terms.narrow(dim, reach, rest)
        terms = cat((near, terms.narrow(dim, rest, reach)), dim)
        if rest > reach:
            links = links.narrow(dim, 0, rest - reach) * links.narrow(dim, reach, rest - reach)
        reach *= 2
    return terms


def _through_products(grad: Operand, input: Operand, result: Operand, dim: int) -> Tensor[Any]:
    if input.numel() == 0 or may_divide_out(result):
        return (grad * result.conj()).flip(dim).cumsum(dim).flip(dim) / input.conj()
    links = input.narrow(dim, 1, input.shape[dim] - 1).conj()
    return _carried_back(grad, links, dim) * product_before(input, dim).conj()


cumprod.derivative(input=_through_products)
cumprod.in_order(running_product, 0.5)


def _records(extreme: np.ufunc, array: Array, axis: int) -> tuple[Array, Array]:
    values = associative_scan(extreme, array, axis)
    is_record = (array == values) | (array != array)
    indices = associative_scan(
        np.maximum, np.where(is_record, positions_along(array, axis), 0), axis
    )
    return along(array, indices, axis) if may_have_zero(values) else values, indices


@scan(REAL_WITH_INDICES, _EXACT_OUT, named=ValuesAndIndices)
def cummax(input: Array, dim: Axis) -> tuple[Array, Array]:
    r"""The largest ``values`` so far, and the latest ``indices`` that had them. NaN wins.

    .. math:: y_i = \max_{j \le i} x_j

    >>> tk.tensor([1, 3, 3, 2]).cummax(0).indices
    tensor([0, 1, 2, 2], dtype=int64)
    """
    return _records(np.maximum, input, dim)


cummax.derivative(input=to_positions)
cummax.in_order(running_extreme(1), 1)


@scan(REAL_WITH_INDICES, _EXACT_OUT, named=ValuesAndIndices)
def cummin(input: Array, dim: Axis) -> tuple[Array, Array]:
    r"""The smallest ``values`` so far, and the latest ``indices`` that had them. NaN wins.

    .. math:: y_i = \min_{j \le i} x_j

    >>> tk.tensor([3, 1, 2, 0]).cummin(0).values
    tensor([3, 1, 1, 0], dtype=int64)
    """
    return _records(np.minimum, input, dim)


cummin.derivative(input=to_positions)
cummin.in_order(running_extreme(-1), 1)


@scan(INEXACT, _EXACT_OUT)
def logcumsumexp(input: Array, dim: Axis) -> Array:
    r"""The running sum of numbers that are stored as logarithms, without overflow.

    .. math:: y_i = \ln \sum_{j \le i} e^{x_j}

    >>> tk.tensor([0.0, 0.0, 500.0]).logcumsumexp(0)
    tensor([  0.0000,   0.6931, 500.0000], dtype=float32)
    """
    combine = log_add_exp if input.dtype.kind == "c" else np.logaddexp
    return associative_scan(combine, _terms(input), dim)


def _through_logarithms(grad: Operand, input: Operand, result: Operand, dim: int) -> Tensor[Any]:
    # Each link is a total's share of the next, so nothing overflows.
    links = result.diff(dim=dim).neg().exp().conj()
    return _carried_back(grad, links, dim) * (input - result).exp().conj()


logcumsumexp.derivative(input=_through_logarithms)
logcumsumexp.in_order(running_log_total, 5)


@scan(_SOFTMAX, _EXACT_OUT)
def softmax(input: Array, dim: Axis, dtype: DType | None = None) -> Array:
    r"""Turn scores into probabilities that add up to 1 along a dimension.

    .. math:: y_i = \frac{e^{x_i}}{\sum_j e^{x_j}}

    >>> tk.tensor([1.0, 2.0, 3.0]).softmax(0)
    tensor([0.0900, 0.2447, 0.6652], dtype=float32)
    """
    weights = input - fold(np.maximum, input, (dim,))
    np.exp(weights, out=weights)
    weights /= total(weights, (dim,))
    return weights


softmax.derivative(
    input=lambda grad, result, dim: result * (grad - (grad * result).sum(dim, True)),
)
softmax.tangent(
    input=lambda tangent, result, dim: result * (tangent - (tangent * result).sum(dim, True))
)


def _softmax_of_lane(input: e.Expr, dim: e.Shape) -> e.Expr:
    weights = e.call("exp", input - e.largest(input, dim))
    return weights * (1 / e.total(weights, dim))


softmax.expression(_softmax_of_lane)


@scan(_SOFTMAX, _EXACT_OUT)
def log_softmax(input: Array, dim: Axis, dtype: DType | None = None) -> Array:
    r"""The logarithm of :func:`softmax`, accurate where a probability is tiny.

    .. math:: y_i = x_i - \ln \sum_j e^{x_j}

    >>> tk.tensor([0.0, 0.0, -200.0]).log_softmax(0)
    tensor([  -0.6931,   -0.6931, -200.6931], dtype=float32)
    """
    shifted = input - fold(np.maximum, input, (dim,))
    shifted -= np.log(total(np.exp(shifted), (dim,)))
    return shifted


log_softmax.derivative(
    input=lambda grad, result, dim: grad - result.exp() * grad.sum(dim, True),
)
log_softmax.tangent(
    input=lambda tangent, result, dim: tangent - (tangent * result.exp()).sum(dim, True)
)


def _log_softmax_of_lane(input: e.Expr, dim: e.Shape) -> e.Expr:
    shifted = input - e.largest(input, dim)
    return shifted - e.call("log", e.total(e.call("exp", shifted), dim))


log_softmax.expression(_log_softmax_of_lane)

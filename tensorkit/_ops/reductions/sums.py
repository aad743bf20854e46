"""Sums, products, counts and tests of whole tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorkit._backends.arrays import is_complex, is_exact, on_host
from tensorkit._backends.routines import fold, log_add_exp, total
from tensorkit._codegen import expressions as e
from tensorkit._core.flags import grad_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axes, ListedAxes, Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.reduction import Combine, reduction
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.overrides import overridable
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import ACCUMULATE, INEXACT, PREDICATE, TO_FLOAT
from tensorkit._dtypes.terms import TRUTH
from tensorkit._ops.pointwise.comparison import isclose
from tensorkit._ops.pointwise.rounding import nan_to_num
from tensorkit._shapes.checks import no_tensor, reduced
from tensorkit._shapes.rules import reductions as reduction_shapes

_TRUTH = Rule(TRUTH(COMMON), compute=d.bool_)
_SAME_DTYPE = PREDICATE._replace(same=True)
# Up to this many elements, starting a reduction takes longer than running it.
_FEW = 4096
_MANY = 32 * _FEW


@reduction(ACCUMULATE, Combine(np.add, is_fold=True))
def sum(
    input: Array, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Array:
    r"""Add the elements up. Half precision accumulates in float32.

    .. math:: y = \sum_i x_i

    >>> tk.tensor([[200, 100], [1, 2]], dtype=tk.uint8).sum(1)
    tensor([300,   3], dtype=int64)
    """
    return total(input, dim)


sum.derivative(
    input=lambda grad: grad,
)
sum.linear()
sum.expression(lambda input, dim: e.total(input, dim))


@reduction(ACCUMULATE, Combine(np.add))
def _sum_numbers(
    input: Array, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Array:
    return total(input if is_exact(input) else np.where(np.isnan(input), 0, input), dim)


_sum_numbers.derivative(
    input=lambda grad, input: grad.where(~input.isnan(), 0),
)
_sum_numbers.expression(lambda input, dim: e.total(e.where(e.is_nan(input), 0, input), dim))


@shape_rule(reduced)
@composite(ACCUMULATE._replace(each=d.Real), Public(Form.WITH_OUT))
def nansum(
    input: Operand, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor[Result]:
    """As :func:`sum`, counting NaN as zero.

    >>> tk.nansum(tk.tensor([1.0, float("nan"), 2.0]))
    tensor(3., dtype=float32)
    """
    if isinstance(dtype, d.Exact) and input.dtype.is_floating_point:
        input = nan_to_num(input)  # The conversion would turn NaN into some number.
    return _sum_numbers(input, dim, keepdim, dtype=dtype)


@reduction(ACCUMULATE, Combine(np.multiply))
def prod(
    input: Array, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Array:
    r"""Multiply the elements together.

    .. math:: y = \prod_i x_i

    >>> tk.tensor([[1, 2], [3, 4]]).prod(0)
    tensor([3, 8], dtype=int64)
    """
    return input.prod(axis=dim, dtype=input.dtype, keepdims=True)


def may_divide_out(products: Operand) -> bool:
    """Dividing by a factor is quick, but its own derivative cancels badly near zero."""
    return not grad_mode.enabled and bool(products.all())


def product_before(input: Operand, dim: int) -> Tensor[Any]:
    """For each element, the product of the earlier ones in its lane."""
    shifted = input.roll(1, dim)
    shifted.narrow(dim, 0, min(input.shape[dim], 1)).fill_(1)
    return shifted.cumprod(dim)


def product_of_others(input: Operand) -> Tensor[Any]:
    """For each element, the product of the rest along the last dimension, without dividing."""
    return product_before(input, -1) * product_before(input.flip(-1), -1).flip(-1)


@overridable
def prod_backward(input: Operand, grad: Operand, result: Operand, dim: Axes) -> Any:
    if input.numel() == 0 or may_divide_out(result):
        return grad * (result / input).conj()
    last = tuple(range(-len(dim), 0))
    moved = input.movedim(dim, last)
    others = product_of_others(moved.flatten(last[0])).reshape(moved.shape)
    return grad * others.movedim(last, dim).conj()


prod.derivative(input=lambda grad, input, result, dim: prod_backward(input, grad, result, dim))
prod.expression(lambda input, dim: e.reduce_axes("mul", input, dim))


@reduction(
    INEXACT._replace(cure="pass dtype= or call .float()"), Combine(np.add, np.divide, is_fold=True)
)
def mean(
    input: Array, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Array:
    r"""The average of the elements.

    .. math:: y = \frac{1}{n} \sum_i x_i

    >>> tk.tensor([[1.0, 2.0], [3.0, 5.0]]).mean(1)
    tensor([1.5, 4.0], dtype=float32)
    """
    return total(input, dim)


mean.derivative(
    input=lambda grad, count: grad / count,
)
mean.linear()
mean.expression(lambda input, dim: e.total(input, dim) / e.count(input, dim))


def _add_pairs(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return a[0] + b[0], a[1] + b[1]


@reduction(
    Rule(COMMON, each=d.Floating, common=d.Inexact, cure="call .float()"),
    Combine(_add_pairs, lambda pair, _: pair[0] / pair[1]),
)
def nanmean(
    input: Array, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> tuple[Array, Array]:
    """As :func:`mean`, leaving NaN out.

    >>> tk.nanmean(tk.tensor([1.0, float("nan"), 2.0]))
    tensor(1.5, dtype=float32)
    """
    present = ~np.isnan(input)
    return total(np.where(present, input, 0), dim), present.sum(axis=dim, keepdims=True)


nanmean.derivative(
    input=lambda grad, input, dim: (grad / (~input.isnan()).sum(dim, True)).where(
        ~input.isnan(), 0
    ),
)
nanmean.expression(
    lambda input, dim: (
        e.cast(e.total(e.where(e.is_nan(input), 0, input), dim), d.float64)
        / e.total(e.cast(input.eq(input), d.float64), dim)
    )
)


@reduction(TO_FLOAT, Combine(log_add_exp))
def logsumexp(input: Array, dim: Axes, keepdim: bool = False) -> Array:
    r"""Add up numbers that are stored as logarithms, without overflow.

    .. math:: y = \ln \sum_i e^{x_i}

    >>> tk.logsumexp(tk.tensor([[0.0, 0.0], [500.0, 500.0]]), 1)
    tensor([  0.6931, 500.6931], dtype=float32)
    """
    if input.size == 0:
        return np.log(total(input, dim))
    largest = fold(np.maximum, input.real if is_complex(input) else input, dim)
    shift = np.where(np.isinf(largest), 0, largest)
    return np.log(total(np.exp(input - shift), dim)) + shift


logsumexp.derivative(
    input=lambda grad, input, result: grad * (input - result).exp().conj(),
)


def _log_of_total(input: e.Expr, dim: Axes) -> e.Expr:
    largest = e.largest(input, dim)
    shift = e.where(e.is_finite(largest), largest, 0)
    return e.call("log", e.total(e.call("exp", input - shift), dim)) + shift


logsumexp.expression(_log_of_total)


def _is_quick_to_count(mask: Array, dim: Axes) -> bool:
    """NumPy's count of a whole array starts sooner than any reduction."""
    return len(dim) == mask.ndim and on_host(mask) and mask.size <= _FEW


def _with_rank(scalar: Array, rank: int) -> Array:
    return scalar[(None,) * rank]


def _all_true(mask: Array, dim: Axes) -> Array:
    if _is_quick_to_count(mask, dim):
        return _with_rank(np.count_nonzero(mask) == mask.size, mask.ndim)
    return mask.all(axis=dim, keepdims=True)


@reduction(Rule(d.int64, compute=d.bool_), Combine(np.add), Public(Form.PLAIN))
def count_nonzero(input: Array, dim: Axes = ()) -> Array:
    """Count the elements that are not zero.

    >>> tk.count_nonzero(tk.tensor([[0, 7, 7], [0, 0, 7]]), 1)
    tensor([2, 1], dtype=int64)
    """
    if _is_quick_to_count(input, dim):
        return _with_rank(np.count_nonzero(input), input.ndim)
    return input.sum(axis=dim, keepdims=True)


count_nonzero.expression(lambda input, dim: e.total(e.cast(input, d.int64), dim))


@reduction(_TRUTH, Combine(np.logical_and), Public(Form.WITH_EXACT_OUT))
def all(input: Array, dim: ListedAxes = (), keepdim: bool = False) -> Array:
    """Whether every element is nonzero. As in PyTorch, uint8 gives uint8.

    >>> tk.tensor([[1, 2], [0, 3]]).all(1)
    tensor([ True, False], dtype=bool)
    """
    return _all_true(input, dim)


@reduction(_TRUTH, Combine(np.logical_or), Public(Form.WITH_EXACT_OUT))
def any(input: Array, dim: ListedAxes = (), keepdim: bool = False) -> Array:
    """Whether some element is nonzero. As in PyTorch, uint8 gives uint8.

    >>> tk.tensor([[0, 0], [0, 3]]).any(1)
    tensor([False,  True], dtype=bool)
    """
    if _is_quick_to_count(input, dim):
        return _with_rank(np.count_nonzero(input) > 0, input.ndim)
    return input.any(axis=dim, keepdims=True)


def _truth_of_lane(kind: str, mask: e.Expr, dim: Axes) -> e.Expr:
    if not dim or mask.op == "array":  # On bools NumPy is as quick, and it stops early.
        raise e.Inexpressible
    return e.reduce_axes(kind, e.cast(mask, d.int32), dim)


all.expression(lambda input, dim: _truth_of_lane("min", input, dim))
any.expression(lambda input, dim: _truth_of_lane("max", input, dim))


@reduction(_SAME_DTYPE, Combine(np.logical_and))
def _all_close(
    input: Array, other: Array, rtol: float, atol: float, equal_nan: bool, dim: Axes = ()
) -> Array:
    return _all_true(isclose.declaration(input, other, rtol, atol, equal_nan), dim)


@shape_rule(reduction_shapes.allclose)
@composite(_SAME_DTYPE)
def allclose(
    input: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether :func:`isclose` holds for every element, as a Python bool.

    >>> tk.allclose(tk.tensor([1.0, 2.0]), tk.tensor([1.000001, 2.0]))
    True
    """
    return bool(_all_close(input, other, rtol, atol, equal_nan))


@reduction(PREDICATE, Combine(np.logical_and))
def _all_equal(input: Array, other: Array, dim: Axes = ()) -> Array:
    return _all_true(input == other, dim)


_all_equal.expression(lambda input, other, dim: _truth_of_lane("min", input.eq(other), dim))


@shape_rule(no_tensor)
@composite(PREDICATE)
def equal(input: Operand, other: Operand) -> bool:
    """Whether two tensors have the same shape and equal elements, as a Python bool.

    :param other: The tensor to compare with. It does not broadcast.

    >>> tk.equal(tk.tensor([1, 2]), tk.tensor([1.0, 2.0]))
    True
    """
    _all_equal.device({"input": input, "other": other})  # Refuses a mixture at any shape.
    if input.shape != other.shape:
        return False
    if input.numel() > _MANY and on_host(input._data) and on_host(other._data):
        # Large tensors that differ seldom agree at the start.
        start: tuple[int | slice, ...] = (*[0] * (input.ndim - 1), slice(_FEW))
        if not _all_equal(input[start], other[start]):
            return False
    return bool(_all_equal(input, other))

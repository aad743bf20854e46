"""Variances and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorkit._backends.arrays import is_complex
from tensorkit._backends.routines import fold, squared_magnitude, total
from tensorkit._codegen import expressions as e
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axes, Operand, Result, Second
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.reduction import Combine, Reduction, reduction
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float, as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import COMMON
from tensorkit._dtypes.rules import MAGNITUDE
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError
from tensorkit._kernels import lapack
from tensorkit._ops.linalg.singular import singular_vectors
from tensorkit._ops.reductions.extrema import amax, amin, among_ties
from tensorkit._shapes.checks import reduced
from tensorkit._shapes.rules import reductions as reduction_shapes

_SPREAD_AND_MEAN = MAGNITUDE.with_extra(COMMON)
_NORM_OF_DIFFERENCE = MAGNITUDE._replace(widens_only=True)
_NORM = _NORM_OF_DIFFERENCE._replace(each=d.Inexact)
# This many copies of a float32 add up in float64 without rounding.
_EXACT_SUM = 1 << 29


class _Moments(NamedTuple):
    length: int
    mean: Array
    squares: Array  # The sum of squared distances from the mean.


def _merge_moments(a: _Moments, b: _Moments) -> _Moments:
    length, gap = a.length + b.length, b.mean - a.mean
    between = squared_magnitude(gap) * (a.length * b.length / length)
    mean = np.where(np.isfinite(gap), a.mean + gap * (b.length / length), a.mean + b.mean)
    return _Moments(length, mean, a.squares + b.squares + between)


def _finish_moments(
    moments: _Moments, count: int, correction: float, root: bool
) -> tuple[Array, Array]:
    variance = moments.squares / max(count - correction, 0)
    return np.sqrt(variance) if root else variance, moments.mean


@reduction(_SPREAD_AND_MEAN, Combine(_merge_moments, _finish_moments))
def _spread_and_mean(
    input: Array, dim: Axes, keepdim: bool, correction: float, root: bool
) -> _Moments:
    length = math.prod(input.shape[axis] for axis in dim)
    if length == 0:
        undefined = total(input, dim) * np.nan
        return _Moments(0, undefined, undefined.real)
    # Double precision keeps float32 squares in range.
    offsets, origin = input.astype(np.result_type(input.dtype, np.float64)), None
    # The variance of a constant must be exactly zero, and so must the error of its mean.
    if input.dtype != np.float32 or length > _EXACT_SUM:
        first = offsets[tuple(slice(1 if a in dim else None) for a in range(input.ndim))]
        origin = np.where(np.isfinite(first), first, 0)
        offsets -= origin
    mean = total(offsets, dim) / length
    offsets -= mean
    squares = squared_magnitude(offsets) if is_complex(input) else np.square(offsets, out=offsets)
    return _Moments(length, mean if origin is None else origin + mean, total(squares, dim))


def over(numerator: Operand, size: Operand) -> Tensor[Any]:
    """The quotient, or 0 where `size` is. No derivative of it divides by zero either."""
    is_zero = size == 0
    return (numerator / size.masked_fill(is_zero, 1)).masked_fill(is_zero, 0)


def _through_moments(
    grad: Operand | None,
    second_grad: Operand | None,
    input: Operand,
    dim: Axes,
    count: int,
    correction: float,
    root: bool,
) -> Tensor[Any] | None:
    of_mean = None if second_grad is None else second_grad / count
    if grad is None:
        return of_mean
    # The results are not saved, so that a program may go on with `variance += eps`.
    if root:
        spread, mean = _spread_and_mean.several(input, dim, True, correction, root)
        scale = over(grad, spread)
    else:
        scale, mean = grad * 2, input.mean(dim, True)
    of_spread: Tensor[Any] = scale / max(count - correction, 0) * (input - mean)
    return of_spread if of_mean is None else of_spread + of_mean


_spread_and_mean.derivative(input=_through_moments)


def _sums_of_lane(input: e.Expr, dim: Axes) -> tuple[e.Expr, e.Expr, e.Expr]:
    """The fields of `_Moments`."""
    values = e.cast(input, d.float64)
    count = e.count(values, dim)
    # With 29 bits to spare, float32 can be centred on any element, which saves a pass.
    guess = e.total(values, dim) / count if input.dtype is d.float64 else e.first(values, dim)
    origin = e.where(e.is_finite(guess), guess, 0)
    offsets = values - origin
    drift = e.total(offsets, dim)
    squares = e.maximum(e.total(offsets * offsets, dim) - drift * (drift / count), 0)
    return count, origin + drift / count, squares


def _moments_of_lane(
    input: e.Expr, dim: Axes, correction: e.Expr, root: bool
) -> tuple[e.Expr, e.Expr]:
    count, mean, squares = _sums_of_lane(input, dim)
    variance = squares / e.maximum(count - e.cast(correction, d.float64), 0)
    return e.call("sqrt", variance) if root else variance, mean


_spread_and_mean.expression(_moments_of_lane)


def _finish_scale(moments: _Moments, count: int, eps: float) -> tuple[Array, Array]:
    variance = moments.squares / count + eps
    # Not a plain reciprocal, so that a variance that has overflowed gives NaN.
    scale = np.sqrt(variance) / variance if eps > 0 else variance**-0.5 + variance * 0
    return scale, moments.mean


@reduction(_SPREAD_AND_MEAN, Combine(_merge_moments, _finish_scale))
def _scale_and_mean(input: Array, dim: Axes, keepdim: bool, eps: float) -> _Moments:
    moments: _Moments = _spread_and_mean.declaration(input, dim, keepdim, 0, False)
    return moments


def _through_scale(
    grad: Operand | None,
    second_grad: Operand | None,
    input: Operand,
    result: Operand,
    second: Operand,
    count: int,
) -> Tensor[Any] | None:
    of_mean = None if second_grad is None else second_grad / count
    if grad is None:
        return of_mean
    # In this order no power of the scale is formed, which could underflow.
    of_scale: Tensor[Any] = (input - second) * result * (grad * result * result / -count)
    return of_scale if of_mean is None else of_scale + of_mean


def _scale_of_lane(input: e.Expr, dim: Axes, eps: e.Expr) -> tuple[e.Expr, e.Expr]:
    count, mean, squares = _sums_of_lane(input, dim)
    scale = 1 / e.call("sqrt", squares / count + e.cast(eps, d.float64))
    return e.where(e.is_finite(squares), scale, math.nan), mean


_scale_and_mean.derivative(input=_through_scale)
_scale_and_mean.expression(_scale_of_lane)


def scale_and_mean(input: Operand, dim: Axes, eps: float) -> tuple[Operand, Operand]:
    """`1 / sqrt(variance + eps)` and the mean of each lane of a real tensor, with `dim` kept.

    The variance is never rounded to float32, in which it would overflow long before the input
    does, and give a scale of 0. If it overflows float64, the scale is NaN.
    """
    scale, mean = _scale_and_mean.several(input, dim, True, eps)
    return scale, mean


def _spread(
    input: Operand,
    dim: object,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
    root: bool,
) -> tuple[Tensor[Result], Tensor[Second]]:
    if isinstance(dim, bool) and unbiased is None:  # PyTorch reads `x.var(False)` as `unbiased`.
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise ArgumentTypeError("takes either unbiased or correction, not both")
    if correction is None:
        correction = 0 if unbiased is False else 1
    dims = None if dim is None else as_ints("dim", dim)
    spread, mean = _spread_and_mean.several(input, dims, keepdim, correction, root)
    return spread, mean


@shape_rule(reduction_shapes.spread)
@composite(MAGNITUDE, Public(Form.WITH_OUT))
def var(
    input: Operand,
    dim: bool | int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor[Result]:
    r"""The variance of the elements.

    .. math:: y = \frac{\sum_i |x_i - \bar{x}|^2}{\max(n - \text{correction}, 0)}

    >>> tk.tensor([1.0, 2.0, 6.0]).var(correction=0)
    tensor(4.6667, dtype=float32)
    """
    return _spread(input, dim, unbiased, keepdim, correction, root=False)[0]


@shape_rule(reduction_shapes.spread)
@composite(MAGNITUDE, Public(Form.WITH_OUT))
def std(
    input: Operand,
    dim: bool | int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor[Result]:
    r"""The standard deviation of the elements: the square root of :func:`var`.

    .. math:: y = \sqrt{\frac{\sum_i |x_i - \bar{x}|^2}{\max(n - \text{correction}, 0)}}

    >>> tk.tensor([1.0, 2.0, 6.0]).std()
    tensor(2.6458, dtype=float32)
    """
    return _spread(input, dim, unbiased, keepdim, correction, root=True)[0]


@shape_rule(reduction_shapes.spread_and_mean)
@composite(_SPREAD_AND_MEAN, Public(Form.FUNCTION))
def var_mean(
    input: Operand,
    dim: bool | int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor[Result], Tensor[Second]]:
    """:func:`var` and :func:`mean`, from one pass over the elements.

    >>> tk.var_mean(tk.tensor([1.0, 2.0, 6.0]))
    (tensor(7., dtype=float32), tensor(3., dtype=float32))
    """
    return _spread(input, dim, unbiased, keepdim, correction, root=False)


@shape_rule(reduction_shapes.spread_and_mean)
@composite(_SPREAD_AND_MEAN, Public(Form.FUNCTION))
def std_mean(
    input: Operand,
    dim: bool | int | Sequence[int] | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor[Result], Tensor[Second]]:
    """:func:`std` and :func:`mean`, from one pass over the elements.

    >>> tk.std_mean(tk.tensor([1.0, 2.0, 6.0]))
    (tensor(2.6458, dtype=float32), tensor(3., dtype=float32))
    """
    return _spread(input, dim, unbiased, keepdim, correction, root=True)


# The norms take an optional `other`, so that `dist` never holds the whole difference in memory.
def _difference(input: Array, other: Array | None) -> Array:
    return input if other is None else input - other


def _root(sums: Array, count: int, ord: float) -> Array:
    return sums if ord in (0, 1) else np.sqrt(sums) if ord == 2 else sums ** (1 / ord)


@reduction(_NORM_OF_DIFFERENCE, Combine(np.add, _root))
def _power_norm(
    input: Array,
    other: Array | None,
    dim: Axes,
    keepdim: bool,
    ord: float,
    dtype: DType | None = None,
) -> Array:
    values = _difference(input, other)
    if ord == 0:
        return (values != 0).sum(axis=dim, keepdims=True)
    if ord == 2:
        return total(squared_magnitude(values), dim)
    return total(np.absolute(values) if ord == 1 else np.absolute(values) ** ord, dim)


@reduction(_NORM_OF_DIFFERENCE, Combine(np.maximum, needs_elements=True))
def _largest_magnitude(
    input: Array, other: Array | None, dim: Axes, keepdim: bool, dtype: DType | None = None
) -> Array:
    return fold(np.maximum, np.absolute(_difference(input, other)), dim)


@reduction(_NORM_OF_DIFFERENCE, Combine(np.minimum, needs_elements=True))
def _smallest_magnitude(
    input: Array, other: Array | None, dim: Axes, keepdim: bool, dtype: DType | None = None
) -> Array:
    return fold(np.minimum, np.absolute(_difference(input, other)), dim)


def _through_powers(
    grad: Operand, input: Operand, other: Operand | None, result: Operand, ord: float
) -> Tensor[Any]:
    values = input if other is None else input - other
    if ord == 0:
        return grad.new_zeros(values.shape)
    if ord == 1:
        return grad * values.sgn()
    if ord == 2:
        return over(grad, result) * values
    shares = over(values.abs(), result)
    is_zero = shares == 0
    return grad * values.sgn() * (shares.masked_fill(is_zero, 1) ** (ord - 1)).where(~is_zero, 0)


_power_norm.derivative(
    input=_through_powers,
    other=lambda grad, input, other, result, ord: _through_powers(-grad, input, other, result, ord),
)


def _norm_of_lane(input: e.Expr, other: e.Expr | None, dim: Axes, ord: e.Expr) -> e.Expr:
    values = input if other is None else input - other
    if e.notable(ord) not in (1, 2):
        powers = e.call("pow", abs(values), ord)
        sums = e.total(e.where(ord.eq(0), e.cast(values.ne(0), input.dtype), powers), dim)
        return e.where(ord.eq(0), sums, e.call("pow", sums, 1 / ord))
    if e.notable(ord) == 1:
        return e.total(abs(values), dim)
    return e.call("sqrt", e.total(values * values, dim))


_power_norm.expression(_norm_of_lane)


def _declare_rules(op: Reduction, extreme: Reduction, kind: str) -> None:
    def through(grad: Operand, input: Operand, other: Operand | None, dim: Axes) -> Tensor[Any]:
        values = input if other is None else input - other
        sizes = values.abs()  # A result that was rounded to half precision may equal none of them.
        return values.sgn().mul(among_ties(grad, sizes, extreme(sizes, dim, True), dim))

    op.derivative(
        input=through, other=lambda grad, input, other, dim: through(-grad, input, other, dim)
    )
    op.expression(
        lambda input, other, dim: e.reduce_axes(
            kind, abs(input if other is None else input - other), dim
        )
    )


_declare_rules(_largest_magnitude, amax, "max")
_declare_rules(_smallest_magnitude, amin, "min")


@reduction(_NORM_OF_DIFFERENCE, Combine(None))
def _nuclear_norm(input: Array, dim: Axes, keepdim: bool, dtype: DType | None = None) -> Array:
    if input.size == 0:
        return total(input.real, dim)
    matrices = np.moveaxis(input, dim, (-2, -1))
    if not np.isfinite(matrices).all():
        raise ArgumentValueError("needs finite elements for the nuclear norm")
    return np.expand_dims(lapack.singular_values(matrices).sum(axis=-1), dim)


def _through_nuclear_norm(grad: Operand, input: Operand, dim: Axes) -> Tensor[Any]:
    left, right = singular_vectors(input.movedim(dim, (-2, -1)))
    return grad * left.matmul(right).movedim((-2, -1), dim)


_nuclear_norm.derivative(input=_through_nuclear_norm)


def norm_of_difference(
    input: Operand, other: Operand | None, ord: float, dim: Axes, keepdim: bool, dtype: DType | None
) -> Tensor[Result]:
    if math.isinf(ord):
        extreme = _largest_magnitude if ord > 0 else _smallest_magnitude
        return extreme(input, other, dim, keepdim, dtype)
    result = _power_norm(input, other, dim, keepdim, ord, dtype)
    if ord < 0 and input._data.size == 0 and result._data.size:
        raise OpError(f"has no answer of order {ord} for an empty dimension")
    return result


@shape_rule(reduced)
@composite(_NORM, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET, module="linalg"))
def vector_norm(
    x: Operand, ord: float = 2, dim: Axes = (), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor[Result]:
    r"""The length of the elements, taken as a vector.

    .. math:: y = \left(\sum_i |x_i|^\text{ord}\right)^{1 / \text{ord}}

    :param x: The input tensor.
    :param ord: The order. 0 counts the nonzero elements; infinity gives the largest size and
        minus infinity the smallest.
    :param dtype: A wider dtype of the same kind to compute in.

    >>> tk.linalg.vector_norm(tk.tensor([3.0, -4.0]))
    tensor(5., dtype=float32)
    """
    return norm_of_difference(x, None, ord, dim, keepdim, dtype)


@shape_rule(reduced)
@composite(_NORM, Public(Form.WITH_EXACT_OUT))
def norm(
    input: Operand,
    p: float | Literal["fro", "nuc"] | None = "fro",
    dim: Axes = (),
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor[Result]:
    """A vector norm, as :func:`linalg.vector_norm` gives it, or the nuclear norm of matrices.

    :param p: The order. ``"fro"`` is 2; ``"nuc"`` adds the singular values over two dimensions.
    :param dtype: A wider dtype of the same kind to compute in.

    >>> tk.tensor([[3.0, -4.0], [1.0, 1.0]]).norm(1, dim=1)
    tensor([7., 2.], dtype=float32)
    """
    if not isinstance(p, str):
        return norm_of_difference(
            input, None, 2 if p is None else as_float("p", p), dim, keepdim, dtype
        )
    if p == "fro":
        return norm_of_difference(input, None, 2, dim, keepdim, dtype)
    if p != "nuc":
        raise ArgumentValueError(f"needs a number, 'fro' or 'nuc' for p, got {p!r}")
    if len(dim or input.shape) != 2:
        raise ArgumentValueError("needs exactly two dimensions for the nuclear norm")
    return _nuclear_norm(input, dim, keepdim, dtype)


@shape_rule(reduction_shapes.dist)
@composite(MAGNITUDE._replace(each=d.Number))
def dist(input: Operand, other: Operand, p: float = 2) -> Tensor[Result]:
    r"""The distance between two tensors: the norm of their difference.

    .. math:: y = \lVert \text{input} - \text{other} \rVert_p

    :param p: The order, as for :func:`linalg.vector_norm`.

    >>> tk.dist(tk.tensor([1.0, 1.0]), tk.tensor([4.0, 5.0]))
    tensor(5., dtype=float32)
    """
    return norm_of_difference(input, other, p, (), False, None)

"""The elementwise functions whose arguments or special values are not those of an op."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import tensorkit as tk
from tensorkit import Bool, Tensor
from tensorkit._errors import DTypeError
from tensorkit.array_api._dtypes import result_type
from tensorkit.array_api._types import (
    AnyTensor,
    D,
    OfFloats,
    Operand,
    Predicate,
    Promoting,
    standing_for,
    typed_as,
)


def as_tensors(*operands: Any) -> list[Tensor[Any]]:
    """Each number as a tensor of the dtype that the operands promote to."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if len(tensors) == len(operands):
        return tensors
    dtype, device = result_type(*operands), tensors[0].device if tensors else None
    return [
        x if isinstance(x, Tensor) else tk.tensor(x, dtype=dtype, device=device) for x in operands
    ]


def _with_numbers(
    op: Callable[..., Any], name: str, mirror: Callable[..., Any] | None = None
) -> Any:
    """An op of two tensors, as a function that takes a number on either side."""

    def function(x1: Any, x2: Any, /) -> Any:
        if mirror and isinstance(
            x1, Tensor
        ):  # A comparison takes numbers beyond the dtype's range.
            return op(x1, x2)
        if mirror and isinstance(x2, Tensor):
            return mirror(x2, x1)
        return op(*as_tensors(x1, x2))

    return standing_for(op, name, function)


atan2: OfFloats = _with_numbers(tk.atan2, "atan2")
copysign: OfFloats = _with_numbers(tk.copysign, "copysign")
hypot: OfFloats = _with_numbers(tk.hypot, "hypot")
logaddexp: OfFloats = _with_numbers(tk.logaddexp, "logaddexp")
nextafter: OfFloats = _with_numbers(tk.nextafter, "nextafter")
maximum: Promoting = _with_numbers(tk.maximum, "maximum")
minimum: Promoting = _with_numbers(tk.minimum, "minimum")
logical_and: Predicate = _with_numbers(tk.logical_and, "logical_and")
logical_or: Predicate = _with_numbers(tk.logical_or, "logical_or")
logical_xor: Predicate = _with_numbers(tk.logical_xor, "logical_xor")
equal: Predicate = _with_numbers(tk.eq, "equal", tk.eq)
not_equal: Predicate = _with_numbers(tk.ne, "not_equal", tk.ne)
less: Predicate = _with_numbers(tk.lt, "less", tk.gt)
less_equal: Predicate = _with_numbers(tk.le, "less_equal", tk.ge)
greater: Predicate = _with_numbers(tk.gt, "greater", tk.lt)
greater_equal: Predicate = _with_numbers(tk.ge, "greater_equal", tk.le)


@typed_as(tk.floor_divide)
def floor_divide(x1: Any, x2: Any, /) -> object:
    """The quotient, rounded down. Beside an infinity it is the plain quotient."""
    result = tk.floor_divide(x1, x2)
    if not result.is_floating_point():
        return result
    first, second = as_tensors(x1, x2)
    return result.where(first.isfinite() & second.isfinite(), first.detach() / second.detach())


@typed_as(tk.remainder)
def remainder(x1: Any, x2: Any, /) -> object:
    """What `floor_divide` leaves over. It has the sign of `x2`, even if it is zero."""
    result = tk.remainder(x1, x2)
    if not result.is_floating_point():
        return result
    signs = result.new_ones(()).copysign(as_tensors(x1, x2)[1].detach())
    return (result * signs + 0.0) * signs  # `copysign` would have no gradient at zero.


@typed_as(tk.expm1)
def expm1(x: Any, /) -> object:
    """The exponential less one, accurate near zero."""
    if not x.is_complex():
        return tk.expm1(x)
    is_finite = x.isfinite()
    return x.expm1().where(is_finite, x.where(~is_finite, 0).exp() - 1)


def isnan(x: Operand, /) -> Tensor[Bool]:
    """Whether each element is NaN. SciPy also asks it of numbers."""
    return as_tensors(x)[0].isnan()


def sign(x: Tensor[D], /) -> Tensor[D]:
    """Each element divided by its size. Zero and NaN stay as they are."""
    untyped: Tensor[Any] = x
    signs: Tensor[D] = untyped.sgn()
    return signs.masked_fill(x.isnan(), math.nan) if x.is_floating_point() else signs


def round(x: Tensor[D], /) -> Tensor[D]:
    """The nearest integer, and the even one at a tie. A complex number's parts round apart."""
    untyped: Tensor[Any] = x
    if x.is_complex():
        return tk.complex(untyped.real.round(), untyped.imag.round()).to(x.dtype)
    rounded: Tensor[D] = untyped.round()
    return rounded


def _bound(x: Tensor[Any], bound: Any, inward: Callable[[float], int]) -> Tensor[Any] | None:
    if bound is None or isinstance(bound, Tensor):
        if bound is not None and not tk.can_cast(bound.dtype, x.dtype):
            raise DTypeError(
                f"keeps the dtype {x.dtype}, so cannot take bounds of {bound.dtype}", "clip"
            )
        return bound
    if isinstance(x.dtype, tk.Integer):
        limits = tk.iinfo(x.dtype)
        bound = inward(min(max(bound, limits.min), limits.max))
    return tk.tensor(bound, dtype=x.dtype, device=x.device)


def clip(
    x: Tensor[D], /, min: AnyTensor | float | None = None, max: AnyTensor | float | None = None
) -> Tensor[D]:
    """Each element, held between two bounds. The dtype stays."""
    if min is None and max is None:
        return x.clone()
    untyped: Any = x
    clipped: Tensor[Any] = untyped.clamp(_bound(x, min, math.ceil), _bound(x, max, math.floor))
    return clipped.to(x.dtype)

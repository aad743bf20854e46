"""Statistics, running totals and differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

import tensorkit as tk
from tensorkit import Bool, Exact, Float32, Int64, Tensor, TensorOf
from tensorkit.array_api._manipulation import only_axis
from tensorkit.array_api._types import (
    AnyTensor,
    Axes,
    D,
    F,
    RunningTotal,
    Total,
    X,
    typed_by,
)


def reduced(
    op: Callable[..., Any], x: AnyTensor, axis: Axes, keepdims: bool, **options: object
) -> Tensor[Any]:
    """The op's reduction, except that an empty tuple means no axes, and not all."""
    if isinstance(axis, tuple | list) and not axis:
        x, axis, keepdims = x.unsqueeze(0), 0, False
    result: Tensor[Any] = op(x, dim=axis, keepdim=bool(keepdims), **options)
    return result


@typed_by(Total)
def sum(
    x: AnyTensor, /, *, axis: Axes = None, dtype: object = None, keepdims: bool = False
) -> object:
    """The sum. That of integers is int64."""
    return reduced(tk.sum, x, axis, keepdims, dtype=dtype)


@typed_by(Total)
def prod(
    x: AnyTensor, /, *, axis: Axes = None, dtype: object = None, keepdims: bool = False
) -> object:
    """The product. That of integers is int64."""
    return reduced(tk.prod, x, axis, keepdims, dtype=dtype)


def max(x: Tensor[D], /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[D]:
    """The largest element."""
    return reduced(tk.amax, x, axis, keepdims)


def min(x: Tensor[D], /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[D]:
    """The smallest element."""
    return reduced(tk.amin, x, axis, keepdims)


@overload
def mean(x: Tensor[X], /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[X]: ...
@overload
def mean(
    x: TensorOf[Exact], /, *, axis: Axes = None, keepdims: bool = False
) -> Tensor[Float32]: ...
def mean(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[Any]:
    """The arithmetic mean. That of integers, which SciPy asks for, is float32."""
    return reduced(tk.mean, x.float() if isinstance(x.dtype, Exact) else x, axis, keepdims)


def var(
    x: Tensor[F], /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor[F]:
    """The variance, which by default divides by the count."""
    return reduced(tk.var, x, axis, keepdims, correction=correction)


def std(
    x: Tensor[F], /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Tensor[F]:
    """The standard deviation, which by default divides by the count."""
    return reduced(tk.std, x, axis, keepdims, correction=correction)


def all(x: AnyTensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[Bool]:
    """Whether no element is zero."""
    return reduced(tk.all, x, axis, keepdims).bool()


def any(x: AnyTensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[Bool]:
    """Whether some element is not zero."""
    return reduced(tk.any, x, axis, keepdims).bool()


def count_nonzero(x: AnyTensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor[Int64]:
    """How many elements are not zero."""
    return reduced(tk.sum, x.bool(), axis, keepdims)


def argmax(x: AnyTensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor[Int64]:
    """The first position of the largest element."""
    return reduced(tk.argmax, x.byte() if x.dtype is tk.bool else x, axis, keepdims)


def argmin(x: AnyTensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor[Int64]:
    """The first position of the smallest element."""
    return reduced(tk.argmin, x.byte() if x.dtype is tk.bool else x, axis, keepdims)


def _after(initial: int, totals: Tensor[Any], axis: int) -> object:
    shape = (*totals.shape[:axis], 1, *totals.shape[axis + 1 :])
    return tk.cat([totals.new_full(shape, initial), totals], axis)


@typed_by(RunningTotal)
def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: object = None, include_initial: bool = False
) -> object:
    """The running sum, which may start with the 0 of no elements."""
    totals = x.cumsum(axis := only_axis(x, axis, "cumulative_sum"), dtype=dtype)
    return _after(0, totals, axis) if include_initial else totals


@typed_by(RunningTotal)
def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: object = None, include_initial: bool = False
) -> object:
    """The running product, which may start with the 1 of no elements."""
    totals = x.cumprod(axis := only_axis(x, axis, "cumulative_prod"), dtype=dtype)
    return _after(1, totals, axis) if include_initial else totals


def diff(
    x: Tensor[D],
    /,
    n: int = 1,  # scikit-learn gives it by position.
    *,
    axis: int = -1,
    prepend: Tensor[D] | None = None,
    append: Tensor[D] | None = None,
) -> Tensor[D]:
    """The step from each element to the next, taken `n` times."""
    parts = [part for part in (prepend, x, append) if part is not None]
    joined: Tensor[Any] = tk.cat(parts, axis) if len(parts) > 1 else x
    steps: Tensor[D] = joined.diff(n, axis)
    return steps

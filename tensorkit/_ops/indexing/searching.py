"""Finding and counting values, and the steps between neighbours."""

from __future__ import annotations

import math
from bisect import bisect_left
from functools import partial
from typing import Annotated, Any, Literal, overload

import numpy as np

from tensorkit._backends.arrays import is_exact, on_host, storage_of, upcast_half
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.placement import check_shape
from tensorkit._backends.registry import backend_of
from tensorkit._core.dims import axis_of
from tensorkit._core.promotion import kinds_of, promoted_by_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import (
    Array,
    IntegerTensor,
    LongIndices,
    Operand,
    Result,
    Scalar,
)
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.plans.tape import SMALL
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import ANY
from tensorkit._dtypes.terms import WEIGHTED, common_dtype
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError
from tensorkit._kernels.native import indexing as native
from tensorkit._kernels.native import searches
from tensorkit._ops.indexing.gathering import gather
from tensorkit._ops.indexing.positions import are_ordinary, put_, take_at
from tensorkit._ops.indexing.sorting import sort
from tensorkit._ops.shape.joining import cat
from tensorkit._shapes.rules import indexing as indexing_shapes
from tensorkit._shapes.rules import joining as joining_shapes

_FUNCTION = Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET)
_PLACE = Rule(d.int64, compute=COMMON, common=d.RealNumber)
_SHORT_PLACE = _PLACE._replace(result=d.int32)
_COUNTS = Rule(d.int64, common=d.Integer)
_WEIGHTED_COUNTS = Rule(WEIGHTED(COMMON))
# Looking through this many elements for a NaN takes as long as one bisection in Python.
_ONE_BISECTION = 1 << 14
# Comparing this many pairs takes as long as starting a sort and a search.
_FEW_PAIRS = 4096
# It divides `LEAST_MOVED`, so the shares together are still enough for a native kernel.
_SHARES = 8


def _in_common_dtype(*operands: Tensor[Any] | Scalar) -> list[Tensor[Any]]:
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors:
        raise ArgumentTypeError("needs at least one tensor")
    dtype = promoted_by_mode(operands) or common_dtype(kinds_of(operands))
    return [
        operand.to(dtype)
        if isinstance(operand, Tensor)
        else tensors[0].new_zeros((), dtype=dtype).add(operand)
        for operand in operands
    ]


def _is_before(pivot: Array, value: Array, right: bool) -> Array:
    """Whether the value belongs before the pivot. As in PyTorch, not if either is NaN."""
    return pivot > value if right else pivot >= value


def _bisected_together(sequence: Array, values: Array, right: bool) -> Array:
    length, low = sequence.shape[-1], np.zeros_like(values, dtype=np.int64)
    high = low + length
    for _ in range(length.bit_length()):
        middle = (low + high) // 2
        pivot = np.take_along_axis(sequence, np.minimum(middle, length - 1), -1)
        is_before = _is_before(pivot, values, right)
        low, high = (
            np.where(is_before | (low == high), low, middle + 1),
            np.where(is_before, middle, high),
        )
    return low


def _points_in_vector(sequence: Array, values: Array, right: bool) -> Array:
    """NumPy's search takes NaN for the largest value, so it serves a sequence without one."""
    if not is_exact(sequence):
        if backend_of(sequence).reads_cheaply and values.size * _ONE_BISECTION < sequence.size:
            keys: list[Any] = [partial(_is_before, value=value, right=right) for value in values]
            return np.array([bisect_left(sequence, True, key=key) for key in keys])
        if np.count_nonzero(np.isnan(sequence)):
            return _bisected_together(sequence, values, right)
    side: Literal["left", "right"] = "right" if right else "left"
    if on_host(sequence):
        return sequence.searchsorted(values, side)
    return np.searchsorted(sequence, values, side=side)


@structural()
def _insertion_points(sequence: Array, values: Array, right: bool) -> Array:
    sequence, values = upcast_half(sequence), upcast_half(values)
    if values.size > SMALL and sequence.size and can_run(sequence, values):
        is_fit = sequence.flags.c_contiguous or sequence.size <= values.size
        if is_fit and sequence.shape[-1] < 1 << 31:
            return searches.insertion_points(sequence, values, right)
    if sequence.ndim > 1:
        return _bisected_together(sequence, values, right)
    found = _points_in_vector(sequence, values.reshape(-1), right)
    return found.astype(np.int64, copy=False).reshape(values.shape)


def _points_in_batch(
    sequence: Operand, values: Operand, right: bool, size: int, narrow: bool
) -> Tensor[Any]:
    values = values.expand(size, *values.shape[1:])
    if sequence.ndim > 2:
        return _insertion_points(sequence.expand(size, *sequence.shape[1:]), values, right)
    if len(sequence) == 1:
        return _insertion_points(sequence[0], values, right)
    return _insertion_points(sequence, values.unsqueeze(-1).flatten(1), right).reshape(values.shape)


_insertion_points.derivative(sequence=None, values=None).batching(_points_in_batch)


def _search(sequence: Operand, values: Operand | Scalar, right: bool, short: bool) -> Tensor[Any]:
    sequence, wanted = _in_common_dtype(sequence, values)
    if sequence.ndim == 0:
        raise OpError("needs a sequence of at least one dimension")
    if sequence.ndim > 1 and (wanted.ndim == 0 or sequence.shape[:-1] != wanted.shape[:-1]):
        raise OpError(
            "needs a sequence that is a vector, or that matches the values in all but the last "
            f"dimension, got shapes {tuple(sequence.shape)} and {tuple(wanted.shape)}"
        )
    return _insertion_points(sequence, wanted, right).contiguous().to(d.int32 if short else d.int64)


@overload
def searchsorted(
    sorted_sequence: Operand,
    input: Operand | Scalar,
    *,
    out_int32: Literal[False] = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: LongIndices | None = None,
) -> Annotated[Tensor[Result], _PLACE]: ...
@overload
def searchsorted(
    sorted_sequence: Operand,
    input: Operand | Scalar,
    *,
    out_int32: Literal[True],
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: LongIndices | None = None,
) -> Annotated[Tensor[Result], _SHORT_PLACE]: ...
@shape_rule(indexing_shapes.searchsorted)
@composite(_PLACE, _FUNCTION)
def searchsorted(
    sorted_sequence: Operand,
    input: Operand | Scalar,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: LongIndices | None = None,
) -> Tensor[Result]:
    """Where each value would go in a sorted sequence.

    :param sorted_sequence: One ascending vector, or one for each row of ``input``.
    :param input: The values to place.
    :param out_int32: Whether the result is int32 instead of int64.
    :param right: Whether a value goes after its equals instead of before them.
    :param side: Another spelling of ``right``.
    :param sorter: The positions that sort the sequence, if it is not sorted.

    >>> tk.searchsorted(tk.tensor([1, 3, 5]), tk.tensor([3, 4]))
    tensor([1, 2], dtype=int64)
    """
    if right and side == "left":
        raise ArgumentValueError('got both right=True and side="left"')
    if sorter is not None:
        if sorter.shape != sorted_sequence.shape:
            raise OpError(
                f"needs a sorter of the sequence's shape {tuple(sorted_sequence.shape)}, got "
                f"{tuple(sorter.shape)}"
            )
        sorted_sequence = gather(sorted_sequence, -1, sorter)
    return _search(sorted_sequence, input, right or side == "right", out_int32)


@overload
def bucketize(
    input: Operand | Scalar,
    boundaries: Operand,
    *,
    out_int32: Literal[False] = False,
    right: bool = False,
) -> Annotated[Tensor[Result], _PLACE]: ...
@overload
def bucketize(
    input: Operand | Scalar, boundaries: Operand, *, out_int32: Literal[True], right: bool = False
) -> Annotated[Tensor[Result], _SHORT_PLACE]: ...
@shape_rule(indexing_shapes.bucketize)
@composite(_PLACE, _FUNCTION)
def bucketize(
    input: Operand | Scalar, boundaries: Operand, *, out_int32: bool = False, right: bool = False
) -> Tensor[Result]:
    """The bucket that each element falls in: the number of boundaries below it.

    :param boundaries: An ascending vector.
    :param out_int32: Whether the result is int32 instead of int64.
    :param right: Whether a boundary that equals the element counts too.

    >>> tk.bucketize(tk.tensor([0.5, 2.0, 9.0]), tk.tensor([1.0, 2.0, 3.0]))
    tensor([0, 1, 3], dtype=int64)
    """
    if boundaries.ndim != 1:
        raise OpError(f"needs a vector of boundaries, got shape {tuple(boundaries.shape)}")
    return _search(boundaries, input, right, out_int32)


@shape_rule(indexing_shapes.isin)
@composite(Rule(d.bool_, compute=COMMON, each=d.RealNumber), _FUNCTION)
def isin(
    elements: Operand | Scalar,
    test_elements: Operand | Scalar,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor[Result]:
    """Whether each element equals one of ``test_elements``.

    :param elements: What to look for. The result has its shape.
    :param test_elements: Where to look.
    :param assume_unique: Accepted so that ported code runs. It has no effect.
    :param invert: Whether to negate the result.

    >>> tk.isin(tk.tensor([1, 2, 3]), tk.tensor([3, 1]))
    tensor([ True, False,  True], dtype=bool)
    """
    wanted, among = _in_common_dtype(elements, test_elements)
    if among.numel() == 0:
        return wanted.new_full(wanted.shape, invert, dtype=d.bool_)
    if wanted.numel() * among.numel() <= _FEW_PAIRS:
        found = wanted.reshape(wanted.numel(), 1).eq(among.flatten()).any(1).reshape(wanted.shape)
        return ~found if invert else found
    ordered = sort(among.flatten()).values
    # NaN sorts last, but would send a bisection past the numbers before it.
    keys = ordered.nan_to_num(math.inf, math.inf, -math.inf)
    nearest = take_at(ordered, (_insertion_points(keys, wanted, False).clamp(max=len(keys) - 1),))
    return nearest.ne(wanted) if invert else nearest.eq(wanted)


def _count_bins(low: int, high: int, minlength: int) -> int:
    if low < 0 or minlength < 0:
        raise ArgumentValueError(
            f"needs values and a minlength of at least 0, got {min(low, minlength)}"
        )
    return max(high + 1, minlength)


def _native_counts(input: Array, weights: Array | None, count: int) -> Array:
    amounts = np.ones((), np.int64) if weights is None else weights
    # Counts are exact, so threads can each keep their own.
    shares = _SHARES if weights is None and count * _SHARES * 8 <= input.size else 1
    totals, whole = np.zeros((shares, count), amounts.dtype), input.size // shares
    if shares == 1:
        native.scatter(totals[0], [input], amounts, np.add, input.shape)
        return totals[0]
    rows = input[: shares * whole].reshape(shares, whole)
    native.scatter(totals, [np.arange(shares)[:, None], rows], amounts, np.add, rows.shape)
    np.add.at(totals[0], input[rows.size :], 1)
    return totals.sum(0)


@structural()
def _bincount(input: Array, weights: Array | None, minlength: int, common: DType) -> Array:
    """It is one kernel, which a plan can end with, for ordinary tensors that are not empty."""
    if input.size < LEAST_MOVED:
        count = _count_bins(input.item(input.argmin()), input.item(input.argmax()), minlength)
    else:  # Without its sign, a negative value is the largest.
        input = input.astype(np.int64, copy=False)
        high = int(input.view(np.uint64).max())
        count = _count_bins(int(input.min()) if high >> 63 else 0, high, minlength)
    check_shape((count,), 8)
    if input.size >= LEAST_MOVED and can_run(input, weights):
        return _native_counts(input, weights, count).astype(storage_of(common), copy=False)
    return np.bincount(input, weights, count).astype(storage_of(common), copy=False)


_bincount.derivative(input=None, weights=None).batching(None)


@overload
def bincount(
    input: Operand, weights: None = None, minlength: int = 0
) -> Annotated[Tensor[Result], _COUNTS]: ...
@overload
def bincount(
    input: IntegerTensor, weights: Operand, minlength: int = 0
) -> Annotated[Tensor[Result], _WEIGHTED_COUNTS]: ...
@shape_rule(indexing_shapes.bincount)
@composite(None)
def bincount(input: Operand, weights: Operand | None = None, minlength: int = 0) -> Tensor[Result]:
    """How often each integer from 0 occurs in a vector.

    :param weights: What each element counts for, instead of 1.
    :param minlength: The least length of the result.

    >>> tk.bincount(tk.tensor([0, 2, 2]))
    tensor([1, 0, 2], dtype=int64)
    """
    _COUNTS.resolve([input.dtype])
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        shapes = " and ".join(str(tuple(t.shape)) for t in (input, weights) if t is not None)
        raise OpError(f"needs a vector, and any weights of its length, got {shapes}")
    if len(input) and are_ordinary(input, input if weights is None else weights):
        if weights is None:
            return _bincount(input, None, minlength, d.int64)
        return _bincount(input, weights.double(), minlength, WEIGHTED.compute(weights.dtype))
    low, high = map(int, input.aminmax()) if len(input) else (0, -1)
    count = _count_bins(low, high, minlength)
    amounts = input.new_ones((), dtype=d.int64) if weights is None else weights.double()
    totals = amounts.new_zeros(count, device=input.device)
    put_(totals, [input.long()], amounts, np.add)
    return totals if weights is None else totals.to(WEIGHTED.compute(weights.dtype))


@overload
def diff(
    input: Operand, n: int = 1, dim: int = -1, prepend: None = None, append: None = None
) -> Tensor[Result]: ...
@overload
def diff(
    input: Operand, n: int = 1, dim: int = -1, *, prepend: Operand, append: None = None
) -> Tensor[Result]: ...
@overload
def diff(
    input: Operand, n: int = 1, dim: int = -1, prepend: None = None, *, append: Operand
) -> Tensor[Result]: ...
@overload
def diff(
    input: Operand, n: int = 1, dim: int = -1, *, prepend: Operand, append: Operand
) -> Tensor[Result]: ...
@shape_rule(joining_shapes.diff)
@composite(ANY, Public(Form.WITH_OUT))
def diff(
    input: Operand,
    n: int = 1,
    dim: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Tensor[Result]:
    """The step from each element to the next. For bool tensors it is whether they differ.

    .. math:: y_i = x_{i+1} - x_i

    :param n: How many times to take differences.
    :param prepend: What to join before ``input`` first.
    :param append: What to join after it.

    >>> tk.tensor([1, 4, 9]).diff()
    tensor([3, 5], dtype=int64)
    """
    if input.ndim == 0 or n < 0:
        raise OpError(f"needs a dimension and an n of at least 0, got {input.ndim} and {n}")
    axis = axis_of(dim, input.ndim)
    parts = tuple([part for part in (prepend, input, append) if part is not None])
    if any(part.ndim != input.ndim for part in parts):
        raise OpError(f"needs prepend and append of the input's {input.ndim} dimensions")
    result: Tensor[Any] = input if len(parts) == 1 else cat(parts, axis)
    if n == 0:
        return input.to(result.dtype, copy=True)
    before = (slice(None),) * axis
    if n >= result.shape[axis] or result.numel() == 0:  # Nothing is left, so skip to the last step.
        result, n = result[(*before, slice(n - 1, None))], 1
    for _ in range(n):
        later, earlier = result[(*before, slice(1, None))], result[(*before, slice(-1))]
        result = later.ne(earlier) if result.dtype is d.bool_ else later.sub(earlier)
    return result

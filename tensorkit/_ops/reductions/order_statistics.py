"""Medians, quantiles, modes and distinct values."""

from __future__ import annotations

import math
from typing import Any, Literal, overload

import numpy as np

from tensorkit._backends.arrays import cast, is_exact, on_host, one_step, span, upcast_half
from tensorkit._backends.placement import device_of, empty
from tensorkit._backends.routines import along, associative_scan, positions_along
from tensorkit._core.batched import physical_of
from tensorkit._core.dims import axis_of
from tensorkit._core.results import ValuesAndIndices
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Axes, Axis, Operand, Result, Scalar
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.reduction import Combine, reduction, scan
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import Int64
from tensorkit._dtypes.rule import COMMON, Rule
from tensorkit._dtypes.rules import REAL, REAL_NUMBER, REAL_WITH_INDICES
from tensorkit._errors import ArgumentValueError, OpError, OutOfRangeError
from tensorkit._kernels import ordering
from tensorkit._kernels.zeros import may_have_zero
from tensorkit._ops.creation.factories import full
from tensorkit._ops.reductions.extrema import among_ties, to_positions
from tensorkit._shapes.rules import reductions as reduction_shapes

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_WHOLE_LANES = Combine(None, needs_elements=True)
_QUANTILE = Rule(COMMON, common=(d.Float32, d.Float64), same=True)
# Up to this many elements, a kernel's time goes on starting NumPy's calls.
_FEW = 256


def _lacks_nan(array: Array) -> bool:
    """It does not wait for a GPU to say."""
    return is_exact(array) or (on_host(array) and not np.count_nonzero(np.isnan(array)))


def _median_rank(ordered: Array, axis: int, skip_nan: bool) -> Array:
    """Where the lower median stands in each sorted lane. NaN sorts last."""
    length = ordered.shape[axis]
    numbers = (ordered == ordered).sum(axis=axis, keepdims=True)
    middle = np.maximum(numbers - 1, 0) // 2
    return middle if skip_nan else np.where(numbers < length, numbers, middle)


@reduction(REAL_NUMBER, Combine(None))
def _median_of_all(input: Array, skip_nan: bool, dim: Axes = ()) -> Array:
    if input.size == 0:
        if is_exact(input):
            raise OutOfRangeError("has no answer for an empty integer tensor")
        return input.sum(axis=dim, keepdims=True) * np.nan
    # Under `vmap`, the leading dimensions are not reduced.
    lanes = input.reshape(math.prod(input.shape[: dim[0]]), -1)
    half = (lanes.shape[1] - 1) // 2
    if lanes.size > _FEW and on_host(lanes) and _lacks_nan(lanes):
        middle = np.partition(lanes, half)[:, half].copy()
    elif _lacks_nan((ordered := ordering.sort(lanes, axis=1))[:, -1]):
        middle = ordered[:, half].copy()
    else:
        middle = along(ordered, _median_rank(ordered, 1, skip_nan), 1)
    return middle.reshape(*input.shape[: dim[0]], *[1] * len(dim))


_median_of_all.derivative(input=among_ties)


@reduction(REAL_NUMBER.with_extra(d.int64), _WHOLE_LANES)
def _median_along(input: Array, dim: Axis, keepdim: bool, skip_nan: bool) -> tuple[Array, Array]:
    if input.size <= _FEW and _lacks_nan(input):
        half = (input.shape[dim] - 1) // 2
        index = span(ordering.argsort(input, dim, "stable"), dim, half, half + 1).copy()
        return along(input, index, dim), index
    if ordering.takes_keys(input, dim) and _lacks_nan(input):
        half = (input.shape[dim] - 1) // 2
        index = ordering.order_at(input, dim, False, half, half + 1)
        return along(input, index, dim), index
    ordered = ordering.sort(input, axis=dim)
    rank = _median_rank(ordered, dim, skip_nan)
    value = along(ordered, rank, dim)
    # Among equal elements, pick the one that a stable sort would put at that rank.
    is_nan = value != value
    equal = (input == value) | (is_nan & (input != input))
    earlier_equals = np.where(is_nan, 0, rank - (input < value).sum(axis=dim, keepdims=True))
    index = (equal.cumsum(axis=dim) > earlier_equals).argmax(axis=dim, keepdims=True)
    return along(input, index, dim) if may_have_zero(value) else value, index


_median_along.derivative(input=to_positions)


def _median(
    input: Operand, dim: int | None, keepdim: bool, skip_nan: bool
) -> Tensor[Result] | ValuesAndIndices[Result]:
    if dim is None:
        value = _median_of_all(input, skip_nan)
        return value.reshape([1] * input.ndim) if keepdim else value
    return ValuesAndIndices(*_median_along.several(input, dim, keepdim, skip_nan))


@overload
def median(input: Operand) -> Tensor[Result]: ...
@overload
def median(input: Operand, dim: int, keepdim: bool = False) -> ValuesAndIndices[Result]: ...
@shape_rule(reduction_shapes.median)
@composite(REAL_NUMBER, _EXACT_OUT)
def median(
    input: Operand, dim: int | None = None, keepdim: bool = False
) -> Tensor[Result] | ValuesAndIndices[Result]:
    """The middle element, or the lower of the middle two. NaN wins.

    With ``dim``, the result is the ``values`` along it and their ``indices``.

    >>> tk.tensor([4, 1, 3, 2]).median()
    tensor(2, dtype=int64)
    """
    return _median(input, dim, keepdim, skip_nan=False)


@overload
def nanmedian(input: Operand) -> Tensor[Result]: ...
@overload
def nanmedian(input: Operand, dim: int, keepdim: bool = False) -> ValuesAndIndices[Result]: ...
@shape_rule(reduction_shapes.median)
@composite(REAL_NUMBER, _EXACT_OUT)
def nanmedian(
    input: Operand, dim: int | None = None, keepdim: bool = False
) -> Tensor[Result] | ValuesAndIndices[Result]:
    """As :func:`median`, leaving NaN out.

    >>> tk.tensor([4.0, float("nan"), 1.0, 3.0]).nanmedian()
    tensor(3., dtype=float32)
    """
    return _median(input, dim, keepdim, skip_nan=True)


@reduction(REAL_WITH_INDICES, _WHOLE_LANES, _EXACT_OUT, named=ValuesAndIndices)
def mode(input: Array, dim: Axis = -1, keepdim: bool = False) -> tuple[Array, Array]:
    """The most frequent ``values`` along a dimension, and the ``indices`` of their last occurrence.

    Of equally frequent values, the smallest wins.

    >>> tk.tensor([3, 1, 3, 2]).mode()
    ValuesAndIndices(values=tensor(3, dtype=int64), indices=tensor(2, dtype=int64))
    """
    if on_host(input) and input.size * input.shape[dim] <= 8 * _FEW and input.ndim < 32:
        before = (slice(None),) * dim
        backwards = input[(*before, slice(None, None, -1))]
        unlike = (backwards[(*before, None)] != backwards[(*before, slice(None), None)]).sum(dim)
        best = span(one_step(np.lexsort, (backwards, unlike), dim), dim, 0, 1)
        index = input.shape[dim] - 1 - best
        return along(input, index, dim), index
    ordered, places = ordering.sort(input, axis=dim), positions_along(input, dim)
    starts = np.ones_like(ordered, dtype=np.bool_)
    span(starts, dim, 1, None)[...] = span(ordered, dim, 1, None) != span(ordered, dim, None, -1)
    repeats = places - associative_scan(np.maximum, np.where(starts, places, 0), dim)
    value = along(ordered, repeats.argmax(axis=dim, keepdims=True), dim)
    equal = (input == value) | ((value != value) & (input != input))
    return value, np.where(equal, places, 0).max(axis=dim, keepdims=True)


mode.derivative(input=to_positions)


@scan(_QUANTILE)
def _ascending(input: Array, dim: Axis) -> Array:
    """Much faster than `sort`, which must find the positions too."""
    return ordering.sort(input, axis=dim)


_ascending.derivative(
    input=lambda grad, input, dim: grad.new_zeros(input.shape).scatter(
        dim, input.argsort(dim), grad
    )
)


def _interpolate(ordered: Operand, ranks: Operand, interpolation: str) -> Tensor[Any]:
    def at(positions: Operand) -> Tensor[Any]:
        # Rounding can push a float32 rank past the end of a very long lane.
        return ordered.gather(1, positions.long().clamp(max=ordered.shape[1] - 1))

    if interpolation == "nearest":
        return at(ranks.round())
    if interpolation in ("lower", "higher"):
        return at(ranks if interpolation == "lower" else ranks.ceil())
    weight = 0.5 if interpolation == "midpoint" else ranks.frac()
    return at(ranks).lerp(at(ranks.ceil()), weight)


def _quantiles(
    input: Operand,
    q: Operand | Scalar,
    dim: int | None,
    keepdim: bool,
    interpolation: str,
    skip_nan: bool,
) -> Tensor[Any]:
    if not isinstance(q, Tensor):
        # Clipped so that any dtype holds it, and the check below refuses it.
        q = full(
            (), float(np.clip(as_float("q", q), -1, 2)), dtype=input.dtype, device=input.device
        )
    _ascending.device({"input": (input, q)})
    if input.numel() == 0:
        raise OpError(f"has no answer for an empty tensor, got shape {tuple(input.shape)}")
    shares = physical_of(q)  # Under `vmap`, those of every example.
    if q.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
        raise ArgumentValueError("needs a scalar or 1-dim q with values from 0 to 1")
    axes = range(input.ndim) if dim is None else [axis_of(dim, input.ndim)]
    lanes = input.reshape(-1) if dim is None or not input.ndim else input.movedim(axes[0], -1)
    ordered = _ascending(lanes.reshape(-1, lanes.shape[-1]), 1)
    numbers = (ordered == ordered).sum(1, True)
    ranks = q.reshape(q.numel()) * (numbers - 1).clamp(min=0).to(input.dtype)
    if not skip_nan:  # NaN sorts last. In float32, the last rank itself could round down.
        ranks = ranks.masked_fill(numbers < lanes.shape[-1], 2 * lanes.shape[-1])
    sizes = [1 if a in axes else n for a, n in enumerate(input.shape) if keepdim or a not in axes]
    return _interpolate(ordered, ranks, interpolation).T.reshape((*q.shape, *sizes)).contiguous()


@shape_rule(reduction_shapes.quantile)
@composite(_QUANTILE, _EXACT_OUT)
def quantile(
    input: Operand,
    q: Operand | Scalar,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
) -> Tensor[Result]:
    """The value below which a given share of the elements lies. NaN wins.

    :param q: The share, from 0 to 1. A 1-dim tensor of shares adds a first dimension.
    :param dim: The dimension to reduce. ``None`` reduces them all.
    :param interpolation: What to give when the share falls between two elements.

    >>> tk.tensor([0.0, 10.0, 20.0]).quantile(tk.tensor([0.25, 0.5]))
    tensor([ 5., 10.], dtype=float32)
    """
    return _quantiles(input, q, dim, keepdim, interpolation, skip_nan=False)


@shape_rule(reduction_shapes.quantile)
@composite(_QUANTILE, _EXACT_OUT)
def nanquantile(
    input: Operand,
    q: Operand | Scalar,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
) -> Tensor[Result]:
    """As :func:`quantile`, leaving NaN out.

    :param q: The share, from 0 to 1. A 1-dim tensor of shares adds a first dimension.
    :param dim: The dimension to reduce. ``None`` reduces them all.
    :param interpolation: What to give when the share falls between two elements.

    >>> tk.tensor([0.0, float("nan"), 20.0]).nanquantile(0.5)
    tensor(10., dtype=float32)
    """
    return _quantiles(input, q, dim, keepdim, interpolation, skip_nan=True)


def _slices_of(input: Array, dim: int) -> tuple[Array, int]:
    if input.ndim == 0:
        raise OutOfRangeError(f"got dim={dim} for a tensor with no dimensions")
    items = np.moveaxis(input, axis := axis_of(dim, input.ndim), 0)
    if items.shape[0] and not items.size:
        raise OpError(f"cannot compare empty slices, got shape {input.shape} and dim={dim}")
    return items, axis


@structural()
def _distinct(
    input: Array, dim: int | None, consecutive: bool, inverse: bool, counts: bool
) -> tuple[Array, ...]:
    """The distinct elements or slices, which of them each input is, and how often each occurs."""
    items, axis = (input.reshape(-1), 0) if dim is None else _slices_of(input, dim)
    items, order = upcast_half(items), None
    count, width = items.shape[0], items.size // (items.shape[0] or 1)
    if count and not consecutive:
        if width > 1:
            order = ordering.lexsort(items.reshape(count, width).T[::-1])
        elif inverse:
            order = ordering.stable_order(items.reshape(count), 0, False)
        items = ordering.sort(items, 0) if order is None else items[order]
    differs = items[1:] != items[:-1]
    starts = empty((count,), differs.dtype, device_of(items))
    starts[:1] = True
    starts[1:] = differs if dim is None else differs.reshape(differs.shape[0], width).any(axis=1)
    values = np.moveaxis(items[starts], 0, axis) if axis else items[starts]
    found = [cast(values, input.dtype)]
    if inverse or counts:
        places = groups = starts.cumsum() - 1
        if inverse and order is not None:
            places = np.empty_like(order)
            places[order] = groups
        found += [places.reshape(input.shape) if dim is None else places] * inverse
        if counts:
            found.append(np.bincount(groups) if count else groups.copy())
    return tuple(found)


_distinct.derivative(input=None).batching(None)


@overload
def unique(
    input: Operand,
    sorted: bool = True,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    dim: int | None = None,
) -> Tensor[Result]: ...
@overload
def unique(
    input: Operand,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[False] = False,
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64]]: ...
@overload
def unique(
    input: Operand,
    sorted: bool = True,
    return_inverse: Literal[False] = False,
    *,
    return_counts: Literal[True],
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64]]: ...
@overload
def unique(
    input: Operand,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[True],
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64], Tensor[Int64]]: ...
@overload
def unique(
    input: Operand,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> (
    Tensor[Result]
    | tuple[Tensor[Result], Tensor[Int64]]
    | tuple[Tensor[Result], Tensor[Int64], Tensor[Int64]]
): ...
@shape_rule(reduction_shapes.unique)
@composite(REAL)
def unique(
    input: Operand,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Tensor[Result] | tuple[Tensor[Any], ...]:
    """The distinct elements, in increasing order. Every NaN is distinct.

    :param sorted: Accepted so that ported code runs. The result is always sorted.
    :param return_inverse: Whether to also give, for each input, its position in the result.
    :param return_counts: Whether to also give how many inputs each result stands for.
    :param dim: Compare whole slices along this dimension. ``None`` compares single elements.

    >>> tk.unique(tk.tensor([3, 3, 1, 3]), return_counts=True)
    (tensor([1, 3], dtype=int64), tensor([1, 3], dtype=int64))
    """
    results = _distinct.several(input, dim, False, return_inverse, return_counts)
    return results if len(results) > 1 else results[0]


@overload
def unique_consecutive(
    input: Operand,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    dim: int | None = None,
) -> Tensor[Result]: ...
@overload
def unique_consecutive(
    input: Operand,
    return_inverse: Literal[True],
    return_counts: Literal[False] = False,
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64]]: ...
@overload
def unique_consecutive(
    input: Operand,
    return_inverse: Literal[False] = False,
    *,
    return_counts: Literal[True],
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64]]: ...
@overload
def unique_consecutive(
    input: Operand,
    return_inverse: Literal[True],
    return_counts: Literal[True],
    dim: int | None = None,
) -> tuple[Tensor[Result], Tensor[Int64], Tensor[Int64]]: ...
@overload
def unique_consecutive(
    input: Operand,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> (
    Tensor[Result]
    | tuple[Tensor[Result], Tensor[Int64]]
    | tuple[Tensor[Result], Tensor[Int64], Tensor[Int64]]
): ...
@shape_rule(reduction_shapes.unique)
@composite(REAL)
def unique_consecutive(
    input: Operand,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Tensor[Result] | tuple[Tensor[Any], ...]:
    """Shorten each run of equal neighbours to one element.

    :param return_inverse: Whether to also give, for each input, its position in the result.
    :param return_counts: Whether to also give how many inputs each result stands for.
    :param dim: Compare whole slices along this dimension. ``None`` compares single elements.

    >>> tk.unique_consecutive(tk.tensor([3, 3, 1, 3]), return_counts=True)
    (tensor([3, 1, 3], dtype=int64), tensor([2, 1, 1], dtype=int64))
    """
    results = _distinct.several(input, dim, True, return_inverse, return_counts)
    return results if len(results) > 1 else results[0]

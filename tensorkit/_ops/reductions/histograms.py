"""Counts of the elements that fall into each of some intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import overload

from tensorkit._core.batched import batched_like
from tensorkit._core.results import Histogram
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Result
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float, as_int, wrong_type
from tensorkit._dtypes.classes import float64
from tensorkit._dtypes.limits import finfo
from tensorkit._dtypes.rules import FLOATING
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.indexing.searching import searchsorted
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.requirements import require_all
from tensorkit._shapes.rules import reductions as reduction_shapes

_EXACT_OUT = Public(Form.WITH_EXACT_OUT)
_ONE_DTYPE = FLOATING._replace(same=True)


def _check_bins(bins: int) -> None:
    if bins < 1:
        raise ArgumentValueError(f"needs at least one bin, got {bins}")


def _ends(
    values: Operand, given: tuple[float, float] | None, margin: float
) -> tuple[Operand, Operand]:
    """Those given, or else those of the values. Equal ones move apart by at least `margin`."""
    if given is None:
        low, high = values.aminmax()
    elif -math.inf < given[0] <= given[1] < math.inf:
        low, high = (values.new_full((), end) for end in given)
    else:
        raise ArgumentValueError(f"needs a finite range that does not fall, got {given}")
    if given is None:
        require_all(low.isfinite() & high.isfinite(), "needs finite elements, or else a range")
    room = (low.abs() * finfo(values.dtype).eps).clamp_min(margin).where(low == high, 0)
    return low - room, high + room


def _shrinking(low: Operand, high: Operand, bins: int) -> Operand:
    """A power of two that keeps the arithmetic on a wide range from overflowing."""
    return low.new_ones(()).where(((high - low) * bins).isfinite(), 2.0**-64)


def _even_places(values: Operand, low: Operand, high: Operand, bins: int) -> Operand:
    scale = _shrinking(low, high, bins)
    places = (values * scale - low * scale) * bins / (high * scale - low * scale)
    return places.nan_to_num().clamp(0, bins - 1).long().clamp_max(bins - 1)


def _totals(places: Operand, is_inside: Operand, weights: Operand | None, bins: int) -> Operand:
    """In float64, as float32 would stop counting at 2**24."""
    amounts = places.new_ones((), dtype=float64) if weights is None else weights.double().flatten()
    totals = batched_like(amounts.new_zeros(bins + 1), [places])
    return totals.index_add(0, places.where(is_inside, bins), amounts.expand(places.shape))[:bins]


@shape_rule(reduction_shapes.histc)
@composite(FLOATING, _EXACT_OUT)
def histc(input: Operand, bins: int = 100, min: float = 0, max: float = 0) -> Tensor[Result]:
    """How many elements lie in each of some intervals of equal width. Any others are left out.

    Each interval holds its lower end, and the last its upper end too.

    :param bins: The number of intervals.
    :param min: The lower end of the first. If it equals ``max``, the elements set the range.
    :param max: The upper end of the last.

    >>> tk.histc(tk.tensor([1.0, 2.0, 1.0]), bins=4, min=0, max=3)
    tensor([0., 2., 1., 0.], dtype=float32)
    """
    _check_bins(bins)
    values = to_opmath(input.detach()).flatten()
    low, high = _ends(values, None if min == max and len(values) else (min, max), 1)
    is_inside = (values >= low) & (values <= high)
    return to_dtype(
        _totals(_even_places(values, low, high, bins), is_inside, None, bins), input.dtype
    )


def _even_edges(low: Operand, high: Operand, bins: int) -> Operand:
    """Each half counts from its own end, so that both ends are exact."""
    steps, scale = positions(bins + 1, low.device), _shrinking(low, high, bins)
    width = ((high * scale - low * scale) / bins).double() / scale
    rising, falling = low.double() + steps * width, high.double() - (bins - steps) * width
    return to_dtype(rising.where(steps < (bins + 1) // 2, falling), low.dtype)


def _as_range(given: object) -> tuple[float, float]:
    if not isinstance(given, tuple | list):
        raise wrong_type("range", "two numbers", given)
    if len(given) != 2:
        raise ArgumentValueError(f"needs two numbers for range, got {len(given)}")
    return as_float("range", given[0]), as_float("range", given[1])


@overload
def histogram(
    input: Operand,
    bins: int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Operand | None = None,
    density: bool = False,
) -> Histogram[Result]: ...
@overload
def histogram(
    input: Operand, bins: Operand, *, weight: Operand | None = None, density: bool = False
) -> Histogram[Result]: ...
@shape_rule(reduction_shapes.histogram)
@composite(_ONE_DTYPE, _EXACT_OUT)
def histogram(
    input: Operand,
    bins: int | Operand = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Operand | None = None,
    density: bool = False,
) -> Histogram[Result]:
    """How many elements lie between each two neighbouring edges, and those edges.

    Each interval holds its lower end, and the last its upper end too. Any other elements are left
    out. The edges pass no gradient to ``input``.

    :param bins: The number of intervals of equal width, or a vector of edges that do not fall.
    :param range: With a number of intervals, the first and the last edge. By default, the smallest
        and the largest element.
    :param weight: What each element counts for, in place of 1. It has the shape of ``input``.
    :param density: Whether to scale the counts so that their integral is 1.

    >>> tk.histogram(tk.tensor([0.0, 1.0, 4.0]), 2)
    Histogram(hist=tensor([2., 1.], dtype=float32), bin_edges=tensor([0., 2., 4.], dtype=float32))
    """
    if weight is not None and weight.shape != input.shape:
        raise OpError(f"needs weights of shape {tuple(input.shape)}, got {tuple(weight.shape)}")
    values = to_opmath(input.detach()).flatten()
    if isinstance(bins, Tensor):
        _ONE_DTYPE.resolve([input.dtype, bins.dtype])
        if range is not None:
            raise ArgumentTypeError("takes range only with a number of bins")
        if bins.ndim != 1 or len(bins) < 2:
            raise OpError(f"needs a vector of at least 2 edges, got shape {tuple(bins.shape)}")
        edges, count = to_opmath(bins).clone(), len(bins) - 1
        require_all(edges[:-1] <= edges[1:], "needs edges that do not fall")
        places = searchsorted(edges[1:-1].detach(), values, right=True)
    else:
        _check_bins(count := as_int("bins", bins))
        given = _as_range(range) if range is not None else None if len(values) else (0.0, 1.0)
        low, high = _ends(values, given, 0.5)
        edges, places = _even_edges(low, high, count), _even_places(values, low, high, count)
        # Rounding can put an element on the wrong side of an edge.
        is_below, is_above = values < edges[places], values >= edges[1:][places]
        places = (places - is_below.long() + is_above).clamp(0, count - 1)
    totals = _totals(places, (values >= edges[0]) & (values <= edges[-1]), weight, count)
    if density:
        totals = totals / totals.sum() / edges.diff()
    return Histogram(to_dtype(totals, input.dtype), to_dtype(edges, input.dtype))

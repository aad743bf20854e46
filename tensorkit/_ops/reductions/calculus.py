"""Integrals and derivatives of a function that is known at some points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar, overload

from tensorkit._core.dims import axes_of, real_axis_of
from tensorkit._core.promotion import common_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Result, Scalar
from tensorkit._dispatch.kinds.chained import chained
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_float, as_ints
from tensorkit._dtypes import classes as d
from tensorkit._dtypes.classes import DType, Inexact
from tensorkit._dtypes.rules import TO_FLOAT
from tensorkit._dtypes.terms import FLOAT_PROMOTED
from tensorkit._errors import ArgumentTypeError, ArgumentValueError, OpError
from tensorkit._ops.precision import to_dtype, to_opmath
from tensorkit._ops.shape.joining import cat
from tensorkit._shapes.rules import reductions as reduction_shapes

_FROM_NUMBERS = TO_FLOAT._replace(each=d.Number)
_FUNCTION = Public(Form.FUNCTION)
_AInexact = TypeVar("_AInexact", bound=Inexact)  # The stubs have one of this name.


def _wide(tensor: Operand, dtype: DType) -> Operand:
    """Integers stay exact until they have been subtracted, as times and counts can be large."""
    return tensor.long() if isinstance(tensor.dtype, d.Integer) else to_opmath(tensor, dtype)


def _apart(tensor: Operand, axis: int, gap: int = 1) -> tuple[Operand, Operand]:
    """The earlier and the later one of each pair that is this far apart."""
    before = (slice(None),) * axis
    return tensor[(*before, slice(None, -gap))], tensor[(*before, slice(gap, None))]


def _steps(tensor: Operand, axis: int, dtype: DType, gap: int = 1) -> Operand:
    earlier, later = _apart(_wide(tensor, dtype), axis, gap)
    return to_opmath(later - earlier, dtype)


def _along(vector: Operand, axis: int, rank: int) -> Operand:
    return vector.reshape((*[1] * axis, len(vector), *[1] * (rank - axis - 1)))


@chained
def _areas(earlier: Operand, later: Operand, halves: Operand | Scalar, axis: int | None) -> Operand:
    areas = (earlier + later) * halves
    return areas if axis is None else areas.sum(axis)


def _trapezoids(
    y: Operand, x: Operand | None, dx: float | None, dim: int, is_running: bool
) -> Operand:
    axis = real_axis_of(dim, y.ndim)
    dtype = FLOAT_PROMOTED.compute(common_of([y] if x is None else [y, x]))
    earlier, later = _apart(to_opmath(y, dtype), axis)
    halves: Operand | float = 0.5 if dx is None else dx / 2
    if x is not None and dx is not None:
        raise ArgumentTypeError("takes either x or dx")
    if x is not None and y.shape[axis]:
        if x.ndim == 1 and len(x) != y.shape[axis]:
            raise OpError(f"needs an x for each of {y.shape[axis]} samples, got {len(x)}")
        points = _along(x, axis, y.ndim) if x.ndim == 1 else x[(None,) * (y.ndim - x.ndim)]
        halves = _steps(points, axis, dtype) / 2
    areas = _areas(earlier=earlier, later=later, halves=halves, axis=None if is_running else axis)
    return to_dtype(areas.cumsum(axis) if is_running else areas, dtype)


@overload
def trapezoid(y: Operand, *, dx: float = 1, dim: int = -1) -> Tensor[Result]: ...
@overload
def trapezoid(y: Operand, x: Operand, *, dim: int = -1) -> Tensor[Result]: ...
@shape_rule(reduction_shapes.trapezoid)
@composite(_FROM_NUMBERS, _FUNCTION._replace(aliases=("trapz",)))
def trapezoid(
    y: Operand, x: Operand | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor[Result]:
    r"""The integral of samples that are joined by straight lines.

    .. math:: \sum_i \frac{y_i + y_{i+1}}{2} \, (x_{i+1} - x_i)

    :param y: The samples.
    :param x: Where they were taken: a vector, or a tensor that broadcasts against ``y``.
    :param dx: In place of ``x``, the distance between samples. The default is 1.

    >>> tk.trapezoid(tk.tensor([0, 2, 2]), tk.tensor([0, 1, 3]))
    tensor(5., dtype=float32)
    """
    return _trapezoids(y, x, dx, dim, is_running=False)


@overload
def cumulative_trapezoid(y: Operand, *, dx: float = 1, dim: int = -1) -> Tensor[Result]: ...
@overload
def cumulative_trapezoid(y: Operand, x: Operand, *, dim: int = -1) -> Tensor[Result]: ...
@shape_rule(reduction_shapes.cumulative_trapezoid)
@composite(_FROM_NUMBERS, _FUNCTION)
def cumulative_trapezoid(
    y: Operand, x: Operand | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor[Result]:
    """The :func:`trapezoid` integral from the first sample up to each later one.

    :param y: The samples.
    :param x: Where they were taken: a vector, or a tensor that broadcasts against ``y``.
    :param dx: In place of ``x``, the distance between samples. The default is 1.

    >>> tk.cumulative_trapezoid(tk.tensor([0, 2, 2]))
    tensor([1., 3.], dtype=float32)
    """
    return _trapezoids(y, x, dx, dim, is_running=True)


def _slopes(
    input: Operand, axis: int, spacing: Operand | float, order: int, dtype: DType
) -> Operand:
    """Those of the parabola through each three neighbours, or at the ends of a line or that."""
    length = input.shape[axis]

    def end(tensor: Operand, is_last: bool, count: int = 1) -> Operand:
        return tensor.narrow(axis, -count * is_last, count)

    if isinstance(spacing, Tensor):
        if spacing.shape != (length,):
            raise OpError(f"needs a vector of {length} coordinates, got {tuple(spacing.shape)}")
        widths = _steps(_along(spacing, axis, input.ndim), axis, dtype)
        chords = _steps(input, axis, dtype) / widths
        (left, right), (before, after) = _apart(chords, axis), _apart(widths, axis)
        inner = (left * after + right * before) / (before + after)
        outer = [end(chords, is_last) for is_last in (False, True)]
    else:
        inner = _steps(input, axis, dtype, gap=2) / (2 * spacing)
        outer = [_steps(end(input, is_last, 2), axis, dtype) / spacing for is_last in (False, True)]
    if order == 2:  # A parabola's chord has the mean of the slopes at its two ends.
        outer = [2 * chord - end(inner, bool(is_last)) for is_last, chord in enumerate(outer)]
    return to_dtype(cat((outer[0], inner, outer[1]), axis), dtype)


@overload
def gradient(
    input: Operand,
    *,
    spacing: float | Sequence[float] | None = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> Annotated[tuple[Tensor[Result], ...], _FROM_NUMBERS]: ...
@overload
def gradient(
    input: Tensor[_AInexact],
    *,
    spacing: Sequence[Tensor[_AInexact]],
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor[_AInexact], ...]: ...
@overload
def gradient(
    input: Tensor[Any],
    *,
    spacing: Sequence[Tensor[Any]],
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor[Inexact], ...]: ...
@shape_rule(reduction_shapes.gradient)
@composite(None, _FUNCTION)
def gradient(
    input: Operand,
    *,
    spacing: float | Sequence[float] | Sequence[Tensor[Any]] | None = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor[Result], ...]:
    r"""Estimates of the slope at each sample, a tensor for each dimension.

    .. math:: y_i = \frac{x_{i+1} - x_{i-1}}{2h} \quad \text{for an even spacing } h

    :param input: The samples.
    :param spacing: The distance between samples, by default 1. A list has an item for each of
        ``dim``: all distances, or all vectors of coordinates, which promote with ``input``.
    :param dim: The dimensions to work along. By default, all.
    :param edge_order: Whether the two ends use their 1 nearest neighbour or 2.

    >>> tk.gradient(tk.tensor([0, 1, 4, 9]), edge_order=2)
    (tensor([0., 2., 4., 6.], dtype=float32),)
    """
    dims = range(input.ndim) if dim is None else as_ints("dim", dim)
    axes = axes_of([real_axis_of(each, input.ndim) for each in dims], input.ndim)
    is_listed = isinstance(spacing, list | tuple)
    given: list[Any] = list(spacing) if isinstance(spacing, list | tuple) else [spacing] * len(axes)
    if len(given) != len(axes):
        raise OpError(f"needs a spacing for each of {len(axes)} dimensions, got {len(given)}")
    coordinates = [each for each in given if is_listed and isinstance(each, Tensor)]
    dtype = _FROM_NUMBERS.resolve([each.dtype for each in (input, *coordinates)]).compute
    if not coordinates or len(coordinates) < len(given):
        given = [1 if spacing is None else as_float("spacing", each) for each in given]
    if edge_order not in (1, 2):
        raise ArgumentValueError(f"needs an edge_order of 1 or 2, got {edge_order}")
    if any(input.shape[axis] <= edge_order for axis in axes):
        raise OpError(
            f"needs at least {edge_order + 1} samples along each dim, got {tuple(input.shape)}"
        )
    pairs = zip(axes, given, strict=True)
    return tuple([_slopes(input, axis, each, edge_order, dtype) for axis, each in pairs])

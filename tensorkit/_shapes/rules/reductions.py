"""Reductions that are composites, and so have no rule from their kind."""

from __future__ import annotations

from tensorkit._shapes.checks import (
    Dims,
    agree,
    along,
    broadcast,
    expect,
    listed,
    of_rank,
    reduced,
    require,
    same,
    shape_from,
)
from tensorkit._shapes.shape import ANY, SCALAR, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, int_of, is_firm, known, less


def needs_elements(input: Shape, dim: Dims | None) -> Shape:
    if dim is not UNKNOWN and along(input, dim).least_rank:
        axes = () if dim is None else listed(dim)
        sizes = [input[axis] for axis in axes] or input.items
        require(0 not in sizes, "has no answer for an empty dimension")
    return input


def extreme(input: Shape, dim: Dim | Shape | None, keepdim: bool, other: Shape | None) -> object:
    if other == ANY:  # It may be None.
        return UNKNOWN
    if isinstance(dim, Shape) or other is not None:
        return broadcast(input, dim, other)
    if dim is UNKNOWN:  # It may be a tensor.
        return UNKNOWN
    return median(needs_elements(input, dim), dim, keepdim)


def median(input: Shape, dim: Dim | None, keepdim: bool) -> Shape | tuple[Shape, Shape]:
    if dim is None:
        return SCALAR
    values = reduced(needs_elements(input, dim), (known(dim),), keepdim)
    return values, values


def spread(input: Shape, dim: Dims | None, keepdim: bool) -> Shape:
    """A bool in the place of `dim` is `unbiased`."""
    return reduced(input, None if isinstance(dim, bool) else dim, keepdim)


def spread_and_mean(input: Shape, dim: Dims | None, keepdim: bool) -> tuple[Shape, Shape]:
    return (spread(input, dim, keepdim),) * 2


def dist(input: Shape, other: Shape) -> Shape:
    broadcast(input, other)
    return SCALAR


def allclose(input: Shape, other: Shape) -> Dim:
    broadcast(input, other)
    return UNKNOWN


def quantile(input: Shape, q: object, dim: Dim | None, keepdim: bool) -> Shape:
    shares = broadcast(q)
    require(shares.least_rank < 2, "needs a number or a vector for q")
    require(0 not in input.items, "needs a tensor with elements")
    return Shape(*shares, *reduced(input, dim, keepdim))


def unique(input: Shape, return_inverse: bool, return_counts: bool, dim: Dim | None) -> object:
    if dim is None:
        values, inverse = Shape(UNKNOWN), input
    elif dim is UNKNOWN:
        values = inverse = ANY
    else:
        values, inverse = input.replace(dim, UNKNOWN), Shape(input[dim])
    extras = [inverse] * known(return_inverse) + [Shape(UNKNOWN)] * known(return_counts)
    return (values, *extras) if extras else values


def cov(input: Shape, fweights: Shape | None = None, aweights: Shape | None = None) -> Shape:
    require(input.least_rank <= 2, "needs at most 2 dimensions")
    rows, columns = (1, 1, *input.sizes)[-2:]
    for weights in (fweights, aweights):
        if isinstance(weights, Shape):
            require(weights.least_rank <= 1, "needs weights in a vector")
            agree(columns, weights.numel, "needs {} weights, not {}")
    if rows != 1 and not is_firm(rows):
        raise Undecided
    return Shape() if rows == 1 else Shape(rows, rows)


def _intervals(shape: Shape, dim: Dim) -> Shape:
    return shape.replace(dim, 0 if shape[dim] == 0 else shape[dim] - 1)


def cumulative_trapezoid(y: Shape, x: Shape | None, dim: Dim) -> Shape:
    areas = _intervals(y, dim)
    if x is None or y[dim] == 0:
        return areas
    if known(x).ndim == 1:
        agree(y[dim], x[0], "needs an x for each of {} samples, not {}")
        return areas
    points = Shape(*[1] * (y.ndim - x.ndim), *x)
    return broadcast(areas, _intervals(points, int_of(dim) % y.ndim))


def trapezoid(y: Shape, x: Shape | None, dim: Dim) -> Shape:
    areas = cumulative_trapezoid(y, x, dim)
    return reduced(areas, dim if x is None or areas.rank == y.rank else int_of(dim) % y.ndim)


def gradient(input: Shape, spacing: object, dim: Dims | None, edge_order: Dim) -> tuple[Shape, ...]:
    axes = tuple(range(input.ndim)) if dim is None else listed(dim)
    for axis in axes:
        require(not less(along(input, axes)[axis], edge_order + 1), "needs more samples")
    if isinstance(spacing, tuple | list):
        require(len(spacing) == len(axes), "needs a spacing for each dimension")
        for axis, each in zip(axes, spacing, strict=True):
            expect(each, input[axis], what="coordinates")
    return (input,) * len(axes)


def histc(bins: Dim) -> Shape:
    return shape_from((bins,), least=1)


def histogram(input: Shape, bins: Dim | Shape, weight: Shape | None) -> tuple[Shape, Shape]:
    if isinstance(weight, Shape):
        same(input, weight, "needs a weight for each element")
    count = of_rank(bins, 1, "edges")[0] - 1 if isinstance(bins, Shape) else bins
    return histc(count), Shape(count + 1)

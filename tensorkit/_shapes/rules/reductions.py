"""Reductions that are composites, and so have no rule from their kind."""

from __future__ import annotations

from tensorkit._shapes.checks import Dims, along, broadcast, listed, reduced, require
from tensorkit._shapes.shape import ANY, SCALAR, Shape
from tensorkit._shapes.sizes import UNKNOWN, Dim, known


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

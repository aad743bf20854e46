"""Factories, random draws, and questions about a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tensorkit._shapes.checks import Dims, broadcast, expands_to, require, shape_from
from tensorkit._shapes.shape import ANY, REST, SCALAR, Several, Shape, merge
from tensorkit._shapes.sizes import UNKNOWN, Dim, Symbolic, ceil_divide, differ, less


def of_size(size: Dims) -> Shape:
    return shape_from(size)


def vector(n: Dim) -> Shape:
    return shape_from((n,))


def spaced(steps: Dim) -> Shape:
    return vector(steps)


def eye(n: Dim, m: Dim | None) -> Shape:
    return shape_from((n, n if m is None else m))


def of_data(data: object) -> Shape:
    """Nested lists arrive as nested tuples."""
    if isinstance(data, Shape):
        return data
    if isinstance(data, int | float | complex | Symbolic):
        return SCALAR
    if not isinstance(data, tuple | list):
        return ANY
    rows = [of_data(item) for item in data]
    if any(isinstance(item, Shape) for item in data):  # A tensor of one element counts as a number.
        return Shape(len(data), REST)
    row = rows[0] if rows else SCALAR
    for other in rows:
        require(
            row.rank is None or other.rank is None or not row.head or not other.head
            or not differ(row[0], other[0]),
            "needs rows of one length",
        )  # fmt: skip
        row = merge(row, other)
    return Shape(len(data), *row)


def arange(start: object, end: object, step: object) -> Shape:
    first, stop = (0, start if end is None else end) if None in (start, end) else (start, end)
    if isinstance(first, int | Symbolic) and isinstance(stop, int | Symbolic) and type(step) is int:
        require(step != 0, "needs a step that is not 0")
        span = (stop - first) * (1 if step > 0 else -1)
        require(not less(span, 0), f"cannot get from {first} to {stop} in steps of {step}")
        return Shape(ceil_divide(span, abs(step)))
    real = int | float
    if isinstance(first, real) and isinstance(stop, real) and isinstance(step, real) and step:
        steps = (stop - first) / step
        require(0 <= steps < math.inf, f"cannot get from {first} to {stop} in steps of {step}")
        return Shape(math.ceil(steps))
    return Shape(UNKNOWN)


def randint(low: object, high: Dims, size: Dims | None) -> Shape:
    return shape_from(high if size is None else size)


def normal(mean: object, std: object, size: Dims | None) -> Shape:
    return broadcast(mean, std) if size is None else shape_from(size)


def filled_from(input: Shape, source: object) -> Shape:
    return expands_to(source, input, "the source")


def fill(input: Shape, value: object) -> Shape:
    require(not isinstance(value, Shape) or not value.least_rank, "needs a 0-dim tensor for value")
    return input


def multinomial(input: Shape, num_samples: Dim, replacement: bool) -> Shape:
    require(input.rank != 0 and input.least_rank <= 2, "needs a vector or a matrix")
    too_many = replacement is False and less(input[-1], num_samples)
    require(not too_many, f"cannot draw {num_samples} of {input[-1]} without replacement")
    return input.replace(-1, num_samples)


def size(input: Shape, dim: Dim | None) -> Shape | Dim:
    """Without `dim` the result is a `Size`, and no tensor."""
    return UNKNOWN if dim is None else input[dim]


def stride(input: Shape, dim: Dim | None) -> Dim:
    size(input, dim)
    return UNKNOWN


def dim(input: Shape) -> Dim:
    return input.ndim


def numel(input: Shape) -> Dim:
    return input.numel


def item(input: Shape) -> Dim:
    sizes: Sequence[Dim] = (*input.head, *input.tail)
    require(not any(differ(size, 1) for size in sizes), "needs a tensor of one element")
    return UNKNOWN


def backward(input: Shape, gradient: Shape | None) -> Dim:
    if gradient is None:
        return item(input)
    return UNKNOWN


def _staircase(steps: int, most: int) -> int:
    """The sum of 1, 2, ... `steps`, with no term above `most`."""
    rising = max(min(steps, most), 0)
    return rising * (rising + 1) // 2 + (max(steps, 0) - rising) * most


def triangle_indices(upper: bool) -> Callable[[Dim, Dim, Dim], Shape]:
    def rule(row: Dim, col: Dim, offset: Dim) -> Shape:
        shape_from((row, col))
        if not (isinstance(row, int) and isinstance(col, int) and isinstance(offset, int)):
            return Shape(2, UNKNOWN)
        row, col, offset = (col, row, -offset) if upper else (row, col, offset)
        return Shape(2, _staircase(row + offset, col) - _staircase(offset, col))

    return rule


def unravel_index(indices: Shape, shape: Dims) -> tuple[Shape, ...] | Several:
    sizes = shape_from(shape, least=int(less(0, indices.numel)))
    return Several(indices) if sizes.variadic else (indices,) * sizes.ndim

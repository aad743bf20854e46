"""What the shape rules have in common."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeAlias

from tensorkit._shapes.shape import ANY, REST, SCALAR, Shape, ShapeError, Variadic, unknown_sizes
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, differ, firmer, is_firm, known, less

# An option that is one int or several.
Dims: TypeAlias = "Dim | Sequence[Dim] | Shape"


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise ShapeError(complaint)


def listed(dims: Dims) -> tuple[Dim, ...]:
    if dims is UNKNOWN:
        raise Undecided
    if isinstance(dims, Shape):  # Such as `x.shape`.
        return dims.sizes
    if isinstance(dims, Sequence) and any(isinstance(x, Variadic) for x in dims):
        raise Undecided
    return tuple(dims) if isinstance(dims, Sequence) else (dims,)


def shape_from(size: Dims, least: int = 0) -> Shape:
    """The shape that an argument asks for. The plugin may give `*x.shape` as a variadic."""
    if size is UNKNOWN:
        return ANY
    shape = Shape(*size) if isinstance(size, Shape | Sequence) else Shape(size)
    for length in (*shape.head, *shape.tail):
        require(not less(length, least), f"cannot make a dimension of size {length}")
    return shape


def agree(a: Dim, b: Dim, complaint: str = "needs {} and {} to be equal") -> Dim:
    """The one size that both must be."""
    if differ(a, b):
        raise ShapeError(complaint.format(a, b))
    return firmer(a, b)


def of_rank(shape: Shape, rank: int, what: str = "a tensor") -> tuple[Dim, ...]:
    """The sizes of a shape that must have this rank."""
    fits = shape.least_rank <= rank if shape.variadic else shape.rank == rank
    require(fits, f"needs {what} of {rank} dimension{'s' * (rank != 1)}")
    if not shape.variadic:
        return shape.sizes
    return (*shape.head, *[UNKNOWN] * (rank - shape.least_rank), *shape.tail)


def last(shape: Shape, count: int, what: str = "a tensor") -> tuple[Shape, tuple[Dim, ...]]:
    """The leading dimensions, and the sizes of the last `count`, which it must have."""
    enough = shape.rank is None or shape.rank >= count
    require(enough, f"needs {what} of at least {count} dimension{'s' * (count != 1)}")
    return shape[: -count or None], tuple([shape[i] for i in range(-count, 0)])


def shapes_differ(a: Shape, b: Shape) -> bool:
    if (a.rank is not None and a.rank < b.least_rank) or (
        b.rank is not None and b.rank < a.least_rank
    ):
        return True
    if a.variadic and b.variadic and a.variadic.name and b.variadic.name:
        aligned = (len(a.head), len(a.tail)) == (len(b.head), len(b.tail))
        if aligned != (a.variadic == b.variadic) and (aligned or a.least_rank != b.least_rank):
            return True
    return any(map(differ, a.head, b.head)) or any(map(differ, a.tail[::-1], b.tail[::-1]))


def same(a: Shape, b: Shape, complaint: str = "needs equal shapes") -> Shape:
    """The one shape that both must have."""
    require(not shapes_differ(a, b), complaint)
    if a.variadic and (not b.variadic or (a.variadic == REST and b.least_rank >= a.least_rank)):
        a, b = b, a
    if a.variadic:
        return a
    return Shape(*map(firmer, a.sizes, of_rank(b, a.ndim)))


def expect(shape: Shape | None, *wanted: Dim, what: str) -> None:
    """Check an optional tensor, such as a bias."""
    if isinstance(shape, Shape):
        same(shape, Shape(*wanted), f"needs {what} of shape {Shape(*wanted)}")


def _broadcast_size(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if is_firm(a) and is_firm(b):
        return agree(a, b, "cannot broadcast {} with {}")
    return a if is_firm(a) else b if is_firm(b) else UNKNOWN  # The other may be 1.


def _broadcast_pair(a: Shape, b: Shape) -> Shape:
    if a == b or b == SCALAR:
        return a
    if b.variadic and (not a.variadic or len(b.tail) > len(a.tail)):
        return _broadcast_ordered(b, a, swapped=True)
    return _broadcast_ordered(a, b, swapped=False)


def _broadcast_ordered(a: Shape, b: Shape, swapped: bool) -> Shape:
    """If just one has a variadic, it is `a`."""

    def from_the_end(x: Sequence[Dim], x_pad: Dim, y: Sequence[Dim], y_pad: Dim) -> list[Dim]:
        pairs = [
            (x_pad if p is None else p, y_pad if q is None else q)
            for p, q in zip_longest(x[::-1], y[::-1])
        ]
        return [_broadcast_size(*pair[:: -1 if swapped else 1]) for pair in pairs][::-1]

    tail = from_the_end(a.tail, UNKNOWN if a.variadic else 1, b.tail, UNKNOWN if b.variadic else 1)
    if not a.variadic:
        return Shape(*tail)
    if not b.variadic and len(b.tail) <= len(a.tail):
        return Shape(*a.head, a.variadic, *tail)
    if b.variadic and a.variadic.name and b.variadic.name and len(a.tail) == len(b.tail):
        if a.variadic == b.variadic:
            return Shape(*from_the_end(a.head, 1, b.head, 1), a.variadic, *tail)
        first, second = (b, a) if swapped else (a, b)
        complaint = f"cannot broadcast {first.variadic} with {second.variadic}"
        require(len(a.head) != len(b.head), complaint)
    return Shape(REST, *tail)


def broadcast(*operands: object) -> Shape:
    """Of tensors, scalars, and None for an operand that is left out."""
    result = SCALAR
    for operand in operands:
        shape = operand if isinstance(operand, Shape) else ANY if operand is UNKNOWN else SCALAR
        result = Shape(*shape) if result == SCALAR else _broadcast_pair(result, shape)
    return result


def expands_to(source: object, target: Shape, what: str = "an operand") -> Shape:
    """The target, to which a tensor or a scalar must broadcast without enlarging it."""
    if isinstance(source, Shape):
        complaint = f"cannot broadcast {what} to {target}"
        require(target.rank is None or source.least_rank <= target.rank, complaint)
        for have, want in zip(source.tail[::-1], target.tail[::-1], strict=False):
            require(have == 1 or not is_firm(have) or not differ(have, want), complaint)
    return target


def along(input: Shape, dim: Dims | None) -> Shape:
    """The input, which must have these dimensions. A 0-dim tensor has dimension 0 or -1."""
    if dim is not None and dim is not UNKNOWN and not input.variadic:
        axes = [axis for axis in listed(dim) if isinstance(axis, int)]
        _, places = (input if input.ndim else Shape(1)).locate(*axes)
        require(len(set(places)) == len(places), "got one dimension twice")
    return input


def reduced(input: Shape, dim: Dims | None, keepdim: bool = False) -> Shape:
    """What is left after reducing these dimensions. None and () both mean all."""
    along(input, dim)
    if input == SCALAR:
        return SCALAR
    if dim is UNKNOWN and keepdim:
        return unknown_sizes(input.ndim)
    if dim is None or not (axes := listed(dim)):
        return Shape(*[1] * input.ndim) if keepdim else SCALAR
    if not all(isinstance(axis, int) for axis in axes):
        return unknown_sizes(max(input.ndim - (0 if keepdim else len(axes)), 0))
    if not input.least_rank:  # It may have no dimensions.
        return ANY
    items, places = input.locate(*axes)
    if known(keepdim):
        return Shape(*[1 if at in places else x for at, x in enumerate(items)])
    return Shape(*[x for at, x in enumerate(items) if at not in places])


def like_input(input: Shape) -> Shape:
    return input


def no_tensor() -> object:
    """The rule of an op that gives no tensor and no size."""
    return UNKNOWN


def scalar() -> Shape:
    return SCALAR


def twice(input: Shape) -> tuple[Shape, Shape]:
    return input, input


def of_both(input: object, other: object) -> Shape:
    return broadcast(input, other)

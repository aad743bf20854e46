"""Brackets, gathers, scatters, sorts and searches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tensorkit._shapes.checks import (
    agree,
    along,
    broadcast,
    expands_to,
    last,
    of_rank,
    reduced,
    require,
    same,
)
from tensorkit._shapes.rules.creation import fill, of_data
from tensorkit._shapes.shape import (
    ANY,
    SCALAR,
    Item,
    MaskShape,
    Several,
    Shape,
    unknown_sizes,
)
from tensorkit._shapes.sizes import (
    UNKNOWN,
    Dim,
    Symbolic,
    Undecided,
    at_most,
    ceil_divide,
    differ,
    is_firm,
    less,
    smaller,
)


def _position(bound: Dim, length: Dim) -> Dim:
    """Where a bound of a slice falls, after clipping."""
    if bound == length or bound == 0:
        return bound
    if at_most(0, bound):
        return smaller(bound, length)
    return length - smaller(-bound, length) if at_most(bound, 0) else UNKNOWN


def sliced(length: Dim, bounds: slice) -> Dim:
    parts = start, stop, step = bounds.start, bounds.stop, 1 if bounds.step is None else bounds.step
    if not all(part is None or isinstance(part, int | Symbolic) for part in parts):
        return UNKNOWN
    require(not less(step, 1), "needs a positive step")
    if isinstance(length, int) and not any(isinstance(part, Symbolic) for part in parts):
        return len(range(length)[bounds])
    # A margin that is cut off a name is taken to fit, as in `x[2:]` and `x[:-2]`.
    if start is None or (isinstance(start, int) and start >= 0 and not isinstance(length, int)):
        first: Dim = start or 0
    else:
        first = _position(start, length)
    if stop is None or (isinstance(stop, int) and stop < 0 and not isinstance(length, int)):
        end = length + (stop or 0)
    else:
        end = _position(stop, length)
    span = end - first
    if is_firm(span) and not at_most(0, span):
        return 0 if less(span, 0) else UNKNOWN
    return ceil_divide(span, step)


def _check_index(index: Dim, length: Dim) -> None:
    fits = not (less(length, index + 1) or less(index, -length))
    require(fits, f"got index {index} for a size of {length}")


def _plain_step(step: object) -> object:
    if isinstance(step, bool):
        return MaskShape()
    if isinstance(step, list | tuple):
        if _has_bools(step):
            return MaskShape(*of_data(step))
        step = of_data(step)
    if isinstance(step, Shape):
        if step.variadic and (isinstance(step, MaskShape) or not step.least_rank):
            raise Undecided
        return step
    if step is None or step is ... or isinstance(step, int | Symbolic | slice):
        return step
    raise Undecided


def _has_bools(items: object) -> bool:
    if isinstance(items, list | tuple):
        return bool(items) and all(map(_has_bools, items))
    if items is UNKNOWN or isinstance(items, Shape):
        raise Undecided
    return isinstance(items, bool)


def _consumed(steps: Sequence[object]) -> int:
    return sum([x.ndim if isinstance(x, MaskShape) else x is not None for x in steps])


def getitem(input: Shape, index: object) -> Shape:
    """An integer tensor is a `Shape` here, and a bool one a `MaskShape`."""
    if isinstance(index, list) and not all(isinstance(x, int | Symbolic) for x in index):
        raise Undecided  # It may be read as a tuple.
    steps = list(map(_plain_step, index if isinstance(index, tuple) else (index,)))
    require(steps.count(...) < 2, "allows at most one ellipsis")
    at = steps.index(...) if ... in steps else len(steps)
    front, back = _consumed(steps[:at]), _consumed(steps[at + 1 :])
    require(input.rank is None or front + back <= input.rank, f"got {front + back} indices")
    items, _ = input.locate(*range(front), *range(-back, 0))
    sizes = iter(Shape(*items[:front], *items[len(items) - back :]).sizes)
    kept: list[Item] = []
    gathered: list[tuple[int, Shape]] = []  # With how many items were kept before each.
    for step in (*steps[:at], ..., *steps[at + 1 :]):
        if step is ...:
            kept += items[front : len(items) - back]
        elif step is None:
            kept.append(1)
        elif isinstance(step, slice):
            kept.append(sliced(next(sizes), step))
        elif isinstance(step, MaskShape):
            for size in step.sizes:
                agree(size, next(sizes), "got a mask of size {} for a size of {}")
            gathered.append((len(kept), Shape(UNKNOWN)))
        elif isinstance(step, int | Symbolic):
            _check_index(step, next(sizes))
        elif next(sizes) is not None and step != SCALAR:
            assert isinstance(step, Shape)
            gathered.append((len(kept), step))
    if not gathered:
        return Shape(*kept)
    start, end = gathered[0][0], gathered[-1][0]
    if start != end and not Shape(*kept[start:end]).least_rank:
        raise Undecided
    place = start if start == end else 0  # Index tensors that are apart go to the front.
    return Shape(*kept[:place], *broadcast(*[shape for _, shape in gathered]), *kept[place:])


def _assign(place: Shape, value: object) -> None:
    if isinstance(value, Shape):
        extra = value.least_rank - (value.least_rank if place.rank is None else place.rank)
        if extra > 0 and not value.variadic:  # Leading sizes of 1 are dropped.
            leading = value.sizes[:extra]
            value = value if any(differ(size, 1) for size in leading) else value[extra:]
        if extra <= 0 or not value.variadic:
            expands_to(value, place, "the value")


def setitem(input: Shape, index: object, value: object) -> Dim:
    _assign(getitem(input, index), value)
    return UNKNOWN


def index_put(input: Shape, indices: object, values: Shape) -> Shape:
    """As in brackets, a mask must be a `MaskShape`."""
    if isinstance(indices, list | tuple):
        with suppress(Undecided):
            setitem(input, tuple(indices), values)
    return input


def select(input: Shape, dim: Dim, index: Dim) -> Shape:
    _check_index(index, input[dim])
    return input.replace(dim)


def narrow(input: Shape, dim: Dim, start: Dim | Shape, length: Dim) -> Shape:
    size = input[dim]
    first = UNKNOWN if isinstance(start, Shape) else start + size if less(start, 0) else start
    fits = not (less(first, 0) or less(length, 0) or less(size, first + length))
    require(fits, f"cannot take {length} from {start} of a size of {size}")
    return input.replace(dim, length)


def unfold(input: Shape, dimension: Dim, size: Dim, step: Dim) -> Shape:
    length = 1 if along(input, dimension) == SCALAR else input[dimension]
    require(
        not (less(length, size) or less(size, 0)), f"cannot take windows of {size} from {length}"
    )
    require(not less(step, 1), "needs a positive step")
    if not input.least_rank:
        return Shape(*unknown_sizes(input.ndim), size)
    return Shape(*input.replace(dimension, (length - size) // step + 1), size)


def _lanes(shape: Shape) -> Shape:
    return Shape(1) if shape == SCALAR else shape


def _check_within(index: Shape, other: Shape, dim: Dim | None, what: str) -> None:
    """An index must have the rank of the other tensor, and be no larger, except along `dim`."""
    index, other = _lanes(index), _lanes(other)
    if index.variadic or other.variadic or any(less(size, 1) for size in index.sizes):
        return
    if not all(map(is_firm, index.sizes)):  # An empty index is never checked.
        return
    require(index.rank == other.rank, f"needs an index with as many dimensions as {what}")
    if dim is None or isinstance(dim, int):
        for axis, (taken, size) in enumerate(zip(index.sizes, other.sizes, strict=True)):
            is_along = dim in (axis, axis - index.ndim)
            require(is_along or not less(size, taken), f"got an index larger than {what}")


def gather(input: Shape, dim: Dim, index: Shape) -> Shape:
    _check_within(index, along(input, dim), dim, "the input")
    return index


def scatter(input: Shape, dim: Dim, index: Shape, src: object) -> Shape:
    gather(input, dim, index)
    if isinstance(src, Shape):
        _check_within(index, src, None, "src")
    return input


def take_along_dim(input: Shape, indices: Shape, dim: Dim | None) -> Shape:
    if dim is None:
        return Shape(indices.numel)
    require(
        dim is UNKNOWN or input.ndim == indices.ndim,
        "needs indices with as many dimensions as the input",
    )
    if not isinstance(dim, int) or along(input, dim) == SCALAR:
        raise Undecided
    return broadcast(input.replace(dim, 1), indices)


def index_select(input: Shape, dim: Dim, index: Shape) -> Shape:
    require(index.least_rank < 2, "needs a vector for index")
    if not along(input, dim).least_rank:
        return unknown_sizes(input.ndim)
    return input.replace(dim, index.numel)


def index_add(input: Shape, dim: Dim, index: Shape, source: Shape) -> Shape:
    wanted = index_select(input, dim, index)
    if wanted.least_rank and source.least_rank:
        same(wanted, source, f"needs a source of shape {wanted}")
    return input


def index_fill(input: Shape, dim: Dim, index: Shape, value: object) -> Shape:
    require(index.least_rank < 2, "needs a vector for index")
    return fill(along(input, dim), value)


def take(index: Shape) -> Shape:
    return index


def masked_select(input: Shape, mask: Shape) -> Shape:
    broadcast(input, mask)
    return Shape(UNKNOWN)


def masked(input: Shape, mask: Shape, value: object = None) -> Shape:
    return broadcast(fill(input, value), mask)


def select_scatter(input: Shape, src: Shape, dim: Dim, index: Dim) -> Shape:
    same(select(input, dim, index), src, "needs a src with the shape of the selection")
    return input


def slice_scatter(
    input: Shape, src: Shape, dim: Dim, start: Dim | None, end: Dim | None, step: Dim
) -> Shape:
    part = input.replace(dim, sliced(input[dim], slice(start, end, step)))
    same(part, src, "needs a src with the shape of the slice")
    return input


def argwhere(input: Shape) -> Shape:
    return Shape(UNKNOWN, UNKNOWN if input.rank is None else input.rank)


def nonzero(input: Shape, as_tuple: bool) -> Shape | tuple[Shape, ...] | Several:
    if not as_tuple:
        return argwhere(input)
    each = Shape(UNKNOWN)
    return Several(each) if input.rank is None else (each,) * max(input.rank, 1)


def where(condition: Shape, input: object, other: object) -> object:
    if input is None and other is None:
        return nonzero(condition, True)
    if {input, other} <= {None, ANY}:  # An unknown may be None.
        raise Undecided
    return broadcast(condition, input, other)


def sort(input: Shape, dim: Dim) -> tuple[Shape, Shape]:
    return along(input, dim), input


def topk(input: Shape, k: Dim, dim: Dim) -> tuple[Shape, Shape]:
    length = _lanes(input)[dim]
    require(not (less(length, k) or less(k, 0)), f"cannot take {k} of {length}")
    best = input.replace(dim, k) if input.least_rank else unknown_sizes(input.ndim)
    return best, best


def kthvalue(input: Shape, k: Dim, dim: Dim, keepdim: bool) -> tuple[Shape, Shape]:
    length = _lanes(input)[dim]
    require(not (less(length, k) or less(k, 1)), f"has no value number {k} of {length}")
    value = reduced(input, (dim,), keepdim)
    return value, value


def searchsorted(sorted_sequence: Shape, input: object, sorter: Shape | None) -> Shape:
    rows, values = last(sorted_sequence, 1)[0], broadcast(input)
    if sorter is not None:
        same(sorter, sorted_sequence, "needs a sorter with the shape of the sequence")
    if rows.least_rank:
        same(rows, last(values, 1)[0], "needs the same leading sizes in both")
    return values


def bucketize(input: object, boundaries: Shape) -> Shape:
    of_rank(boundaries, 1, "boundaries")
    return broadcast(input)


def isin(elements: object) -> Shape:
    return broadcast(elements)


def bincount(input: Shape, weights: Shape | None) -> Shape:
    (length,) = of_rank(input, 1)
    if weights is not None:
        same(weights, Shape(length), "needs a weight for each element")
    return Shape(UNKNOWN)

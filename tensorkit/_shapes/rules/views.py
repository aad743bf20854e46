"""Ops that give the same elements another shape or order."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkit._shapes.checks import (
    Dims,
    agree,
    along,
    broadcast,
    expands_to,
    last,
    listed,
    of_rank,
    require,
    same,
    shape_from,
)
from tensorkit._shapes.shape import ANY, REST, SCALAR, Item, Shape, Variadic, unknown_sizes
from tensorkit._shapes.sizes import (
    UNKNOWN,
    Dim,
    Undecided,
    differ,
    divide_exactly,
    firmer,
    int_of,
    is_firm,
    known,
    less,
    smaller,
    without_remainders,
)


def reshape(input: Shape, size: Dims) -> Shape:
    target = shape_from(size, least=-1)
    require(target.items.count(-1) < 2, "can infer only one size")
    complaint = f"cannot make shape {target}"
    # Sizes on both sides cancel, which keeps the products small and their quotient plain.
    have, want = list(input), [item for item in target if item != -1]
    for item in tuple(want):
        if item in have and item not in (UNKNOWN, REST, 0):
            have.remove(item)
            want.remove(item)
    total, given = Shape(*have).numel, Shape(*want).numel
    if -1 in target.items:
        require(given != 0, complaint)
        if isinstance(total, int) and isinstance(given, int):
            require(total % given == 0, complaint)
        return target.map(lambda size: divide_exactly(total, given) if size == -1 else size)
    require(not differ(total, given), complaint)
    if total is not UNKNOWN and total != given and total == without_remainders(given):
        return target.map(lambda size: without_remainders(size) if size in want else size)
    return target


def view(input: Shape, size: object, dtype: object) -> Shape:
    """A lone argument that is not known to be a size may be a dtype."""
    if dtype is None and isinstance(size, Shape | tuple) and size != (UNKNOWN,):
        return reshape(input, size)
    return ANY


def reshape_as(input: Shape, other: Shape) -> Shape:
    return reshape(input, other)


def flatten(input: Shape, start_dim: Dim = 0, end_dim: Dim = -1) -> Shape:
    if (start_dim, end_dim) == (0, -1):
        return Shape(input.numel)
    if input == SCALAR:
        along(along(input, start_dim), end_dim)
        return Shape(1)
    start, end = int_of(start_dim), int_of(end_dim)
    if input.variadic and start >= 0 > end:  # The run may be empty, so neither end is drawn out.
        if start > len(input.head) or -end - 1 > len(input.tail):
            before = [input[axis] for axis in range(start)]
            return Shape(*before, UNKNOWN, *[input[axis] for axis in range(end + 1, 0)])
        items, first, final = list(input), start, len(input.items) + end
    else:
        items, (first, final) = input.locate(start, end)
    require(first <= final, "needs start_dim to come before end_dim")
    return Shape(*items[:first], Shape(*items[first : final + 1]).numel, *items[final + 1 :])


def unflatten(input: Shape, dim: Dim, sizes: Dims) -> Shape:
    parts = reshape(Shape(input[dim]), sizes)
    require(parts != SCALAR, "needs at least one size")
    return input.replace(dim, *parts)


def squeeze(input: Shape, dim: Dims | None) -> Shape:
    if along(input, dim) == SCALAR:
        return input
    items, places = input.locate(*(range(input.ndim) if dim is None else listed(dim)))
    for item in map(items.__getitem__, places):
        if isinstance(item, Variadic) or not is_firm(item):
            raise Undecided
    return Shape(*[x for at, x in enumerate(items) if at not in places or x != 1])


def unsqueeze(input: Shape, dim: Dim) -> Shape:
    return input.insert(dim, 1)


def permute(input: Shape, dims: Dims) -> Shape:
    axes = listed(dims)
    if axes == (UNKNOWN,):  # It may be a list.
        return unknown_sizes(input.ndim)
    whole = along(Shape(*of_rank(input, len(axes))), axes)
    return Shape(*[whole[axis] for axis in axes])


def movedim(input: Shape, source: Dims, destination: Dims) -> Shape:
    sources, targets = listed(source), listed(destination)
    require(len(sources) == len(targets), "needs as many destinations as sources")
    if along(along(input, sources), targets) == SCALAR:
        return input
    if len(sources) == 1 and input.least_rank:
        return input.replace(int_of(sources[0])).insert(targets[0], input[sources[0]])
    sizes, taken, put = input.sizes, input.locate(*sources)[1], input.locate(*targets)[1]
    others = iter([size for axis, size in enumerate(sizes) if axis not in taken])
    moved = dict(zip(put, taken, strict=True))
    return Shape(*[sizes[moved[at]] if at in moved else next(others) for at in range(len(sizes))])


def transpose(input: Shape, dim0: Dim, dim1: Dim) -> Shape:
    if along(along(input, dim0), dim1) == SCALAR:
        return input
    if not (isinstance(dim0, int) and isinstance(dim1, int)):
        return unknown_sizes(input.ndim)
    if not input.least_rank and {dim0, dim1} <= {0, -1}:
        return ANY
    items, (first, second) = input.locate(dim0, dim1)
    items[first], items[second] = items[second], items[first]
    return Shape(*items)


def reverse(input: Shape) -> Shape:
    return Shape(*[REST if isinstance(x, Variadic) else x for x in input.items[::-1]])


def t(input: Shape) -> Shape:
    require(input.least_rank <= 2, "needs at most 2 dimensions")
    return reverse(input)


def hermitian(input: Shape) -> Shape:
    return reverse(Shape(*of_rank(input, 2)) if input.least_rank else input)


def matrix_transpose(input: Shape) -> Shape:
    if not input.least_rank:
        return input if input == SCALAR else ANY
    batch, (rows, columns) = last(input, 2)
    return Shape(*batch, columns, rows)


def expand(input: Shape, size: Dims) -> Shape:
    target = shape_from(size, least=-1)
    items = list(target)
    for axis in range(-len(target.tail), 0):
        is_new = input.rank is not None and -axis > input.rank
        require(not is_new or target[axis] != -1, "cannot keep the size of a new dimension")
        if not is_new and target[axis] == -1:
            items[axis] = input[axis]
        elif not is_new and input[axis] != 1 and is_firm(input[axis]):
            items[axis] = firmer(target[axis], input[axis])
    kept = Shape(*items).map(lambda size: UNKNOWN if size == -1 else size)
    return expands_to(input, kept, "the input")


def expand_as(input: Shape, other: Shape) -> Shape:
    return expands_to(input, other, "the input")


def sum_to_size(input: Shape, size: Dims) -> Shape:
    target = shape_from(size)
    expands_to(target, input, f"shape {target}")
    return target


def broadcast_shapes(shapes: Sequence[Dims]) -> Dim:
    broadcast(*map(shape_from, shapes))
    return UNKNOWN


def broadcast_tensors(tensors: Sequence[Shape]) -> tuple[Shape, ...]:
    return (broadcast(*tensors),) * len(tensors)


def meshgrid(tensors: Sequence[Shape], indexing: str | None) -> tuple[Shape, ...]:
    require(all(x.least_rank < 2 for x in tensors), "needs vectors or 0-dim tensors")
    sizes = [x.numel for x in tensors]
    if known(indexing) == "xy":
        sizes[:2] = sizes[1::-1]
    return (Shape(*sizes),) * len(sizes)


def at_least(input: Shape, rank: int) -> Shape:
    if input.least_rank >= rank:
        return input
    if input.variadic:
        return ANY
    if rank == 3:
        return Shape(*at_least(input, 2), 1)
    return Shape(*[1] * (rank - input.ndim), *input)


def _each_at_least(tensors: Sequence[object], rank: int) -> object:
    given = tensors[0] if len(known(tensors)) == 1 else tensors
    if isinstance(given, Shape):
        return at_least(given, rank)
    if not isinstance(given, tuple | list):
        return UNKNOWN
    return tuple([at_least(x, rank) if isinstance(x, Shape) else ANY for x in given])


def atleast_1d(tensors: Sequence[object]) -> object:
    return _each_at_least(tensors, 1)


def atleast_2d(tensors: Sequence[object]) -> object:
    return _each_at_least(tensors, 2)


def atleast_3d(tensors: Sequence[object]) -> object:
    return _each_at_least(tensors, 3)


def view_as_real(input: Shape) -> Shape:
    return Shape(*input, 2)


def view_as_complex(input: Shape) -> Shape:
    rest, (pair,) = last(input, 1)
    agree(pair, 2, "needs a last size of 2, not {}")
    return rest


def flip(input: Shape, dims: Dims) -> Shape:
    return along(input, dims)


def roll(input: Shape, shifts: Dims, dims: Dims | None) -> Shape:
    if dims is not None and dims is not UNKNOWN:
        input.locate(*listed(dims))
        if shifts is not UNKNOWN:
            wanted = max(len(listed(dims)), 1)
            require(len(listed(shifts)) == wanted, "needs a shift for each dimension")
    return input


def repeat(input: Shape, repeats: Dims) -> Shape:
    counts = shape_from(repeats).sizes
    require(len(counts) >= input.least_rank, "needs a count for each dimension")
    return Shape(*_tiled(input, counts))


def _tiled(input: Shape, counts: Sequence[Dim]) -> list[Dim]:
    padded = Shape(*[1] * len(counts), *input) if not input.variadic else input
    return [padded[axis] * counts[axis] for axis in range(-len(counts), 0)]


def tile(input: Shape, dims: Dims) -> Shape:
    counts = shape_from(dims).sizes
    return Shape(*input[: -len(counts) or None], *_tiled(input, counts))


def repeat_interleave(
    input: Shape, repeats: Shape | Dim | None, dim: Dim | None, output_size: Dim | None
) -> Shape:
    if repeats is None:
        input, repeats = Shape(*of_rank(input, 1)), UNKNOWN
    if dim is None:
        input, dim = Shape(input.numel), 0
    elif dim is UNKNOWN:  # It may be None.
        raise Undecided
    if isinstance(repeats, Shape):
        require(repeats.least_rank < 2, "needs a vector of repeats")
        if repeats.rank == 1 and repeats[0] != 1 and is_firm(repeats[0]):
            agree(repeats[0], input[dim], "has {} repeats for {} elements")
        repeats = UNKNOWN
    require(not less(repeats, 0), "cannot repeat a negative number of times")
    length = input[dim] * repeats
    return input.replace(dim, length if output_size is None else agree(length, output_size))


def diagonal(input: Shape, offset: Dim = 0, dim1: Dim = 0, dim2: Dim = 1) -> Shape:
    items, places = input.locate(dim1, dim2)
    require(places[0] != places[1], "needs two different dimensions")
    rows, columns = input[dim1], input[dim2]
    others: list[Item] = [x for at, x in enumerate(items) if at not in places]
    if not isinstance(offset, int):
        return Shape(*others, UNKNOWN)
    shorter = smaller(rows + min(offset, 0), columns - max(offset, 0))
    return Shape(*others, 0 if less(shorter, 0) else shorter)


def diag_embed(input: Shape, offset: Dim, dim1: Dim, dim2: Dim) -> Shape:
    rest, (length,) = last(input, 1)
    side = length + (abs(offset) if isinstance(offset, int) else UNKNOWN)
    if {dim1, dim2} == {-2, -1}:
        return Shape(*rest, side, side)
    require(dim1 != dim2 or dim1 is UNKNOWN, "needs two different dimensions")
    return movedim(Shape(*rest, side, side), (-2, -1), (known(dim1), known(dim2)))


def diag(input: Shape, offset: Dim) -> Shape:
    require(input.ndim in (1, 2), "needs a vector or a matrix")
    return diag_embed(input, offset, -2, -1) if input.ndim == 1 else diagonal(input, offset)


def triangle(input: Shape) -> Shape:
    last(input, 2)
    return input


def diagflat(input: Shape, offset: Dim) -> Shape:
    return diag_embed(ravel(input), offset, -2, -1)


def diagonal_scatter(input: Shape, src: Shape, offset: Dim, dim1: Dim, dim2: Dim) -> Shape:
    same(diagonal(input, offset, dim1, dim2), src, "needs src of the diagonal's shape")
    return input


def fill_diagonal(input: Shape) -> Shape:
    last(input, 2)
    for size in (*input.head, *input.tail) if input.least_rank > 2 else ():
        agree(size, input[-1], "needs dimensions of one length, not {} and {}")
    return input


def ravel(input: Shape) -> Shape:
    return Shape(input.numel)


def flipud(input: Shape) -> Shape:
    last(input, 1)
    return input


def rot90(input: Shape, k: Dim, dims: Dims) -> Shape:
    require(len(listed(dims)) == 2, "needs two dimensions")
    along(triangle(input), dims)
    return transpose(input, *listed(dims)) if int_of(k) % 2 else input


def as_strided(size: Dims, stride: Dims) -> Shape:
    shape, steps = shape_from(size), shape_from(stride)
    require(
        None in (shape.rank, steps.rank) or shape.rank == steps.rank, "needs a stride for each size"
    )
    return shape

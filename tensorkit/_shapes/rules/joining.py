"""Joins and splits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, zip_longest
from typing import TypeAlias

from tensorkit._shapes.checks import Dims, agree, last, listed, of_rank, require, same
from tensorkit._shapes.rules.indexing import sliced
from tensorkit._shapes.rules.views import at_least
from tensorkit._shapes.shape import ANY, SCALAR, Several, Shape, unknown_sizes
from tensorkit._shapes.sizes import (
    UNKNOWN,
    Dim,
    Undecided,
    ceil_divide,
    divide_exactly,
    int_of,
    is_firm,
    known,
    less,
    product,
)

Tensors: TypeAlias = Sequence[Shape] | Several
Pieces: TypeAlias = tuple[Shape, ...] | Several
# Past this many, pieces are not listed.
_MAX_PIECES = 64


def _may_be_skipped(shape: Shape) -> bool:
    """`cat` passes over a tensor of shape (0,), whatever the others are."""
    sizes = (*shape.head, *shape.tail)
    return shape.least_rank < 2 and all(size == 0 or not is_firm(size) for size in sizes)


def cat(tensors: Tensors, dim: Dim) -> Shape:
    if isinstance(tensors, Several):
        return cat([tensors.each, tensors.each], dim).replace(dim, UNKNOWN)
    require(len(list(tensors)) > 0 and SCALAR not in tensors, "needs tensors with dimensions")
    sure = [shape for shape in tensors if not _may_be_skipped(shape)]
    if not sure:
        if any(shape.variadic for shape in tensors):
            return ANY
        return Shape(sum([shape[0] for shape in tensors]))
    if not isinstance(dim, int):
        return unknown_sizes(sure[0].ndim)
    complaint = f"needs equal sizes outside dimension {dim}"
    rest = reduce(lambda a, b: same(a, b, complaint), [x.replace(dim, UNKNOWN) for x in sure])
    unsure = any(shape != Shape(0) for shape in tensors if _may_be_skipped(shape))
    if unsure and rest.rank == 1:
        return Shape(sum([shape[-1] for shape in tensors]))
    return rest.replace(dim, UNKNOWN if unsure else sum([shape[dim] for shape in sure]))


def stack(tensors: Tensors, dim: Dim) -> Shape:
    if isinstance(tensors, Several):
        return tensors.each.insert(dim, UNKNOWN)
    require(len(list(tensors)) > 0, "needs at least one tensor")
    return reduce(same, tensors).insert(dim, len(tensors))


def _each_at_least(tensors: Tensors, rank: int) -> list[Shape]:
    if isinstance(tensors, Several):
        raise Undecided
    return [at_least(shape, rank) for shape in tensors]


def vstack(tensors: Tensors) -> Shape:
    return cat(_each_at_least(tensors, 2), 0)


def hstack(tensors: Tensors) -> Shape:
    shapes = _each_at_least(tensors, 1)
    return cat(shapes, int(bool(shapes) and (shapes[0].least_rank > 1 or shapes[0].ndim > 1)))


def dstack(tensors: Tensors) -> Shape:
    return cat(_each_at_least(tensors, 3), 2)


def column_stack(tensors: Tensors) -> Shape:
    shapes = _each_at_least(tensors, 1)
    return cat([x if x.least_rank > 1 else Shape(x.sizes[0], 1) for x in shapes], 1)


def _pieces(input: Shape, dim: Dim, lengths: Sequence[Dim] | None) -> Pieces:
    if lengths is None or len(lengths) > _MAX_PIECES:
        return Several(input.replace(dim, UNKNOWN))
    return tuple([input.replace(dim, length) for length in lengths])


def unbind(input: Shape, dim: Dim) -> Pieces:
    count, each = input[dim], input.replace(dim)
    return (each,) * count if isinstance(count, int) and count <= _MAX_PIECES else Several(each)


def split_with_sizes(input: Shape, sizes: Dims, dim: Dim) -> Pieces:
    if sizes is UNKNOWN:
        return _pieces(input, dim, None)
    lengths = listed(sizes)
    require(not any(less(length, 0) for length in lengths), "needs sizes that are not negative")
    agree(sum(lengths), input[dim], "needs sizes that add up to {1}, not {0}")
    return _pieces(input, dim, lengths)


def split(input: Shape, size: Dims, dim: Dim) -> Pieces:
    if isinstance(size, Sequence | Shape):
        return split_with_sizes(input, size, dim)
    length = input[dim]
    require(not less(size, 0 if less(length, 1) or not is_firm(length) else 1), "needs a size")
    if length == 0:
        return _pieces(input, dim, [0] if size is not UNKNOWN else None)
    if isinstance(length, int) and isinstance(size, int):
        if length // size > _MAX_PIECES:
            return _pieces(input, dim, None)
        return _pieces(input, dim, [min(size, length - at) for at in range(0, length, size)])
    count = divide_exactly(length, size)
    is_even = isinstance(count, int) and 0 < count <= _MAX_PIECES
    return _pieces(input, dim, [size] * int(count) if is_even else None)


def split_by_either(
    tensor: Shape, split_size_or_sections: Dims | None, dim: Dim, split_size: Dims | None
) -> Pieces:
    size = split_size if split_size_or_sections is None else split_size_or_sections
    return split(tensor, UNKNOWN if size is None else size, dim)


def chunk(input: Shape, chunks: Dim, dim: Dim) -> Pieces:
    require(not less(chunks, 1), "needs at least one chunk")
    length = input[dim]
    if not isinstance(chunks, int) or chunks > _MAX_PIECES:
        return _pieces(input, dim, None)
    size = ceil_divide(length, chunks)
    if isinstance(length, int) and length:
        return split(input, size, dim)
    if not is_firm(length) and (length is UNKNOWN or size * chunks != length):
        return _pieces(input, dim, None)  # A short dimension gives fewer chunks.
    return _pieces(input, dim, [*[size] * (chunks - 1), length - size * (chunks - 1)])


def tensor_split(input: Shape, indices_or_sections: Dims, dim: Dim) -> Pieces:
    length, cuts = input[dim], indices_or_sections
    if isinstance(cuts, Sequence):
        spans = pairwise([None, *listed(cuts), None])
        return _pieces(input, dim, [sliced(length, slice(*span)) for span in spans])
    if not isinstance(cuts, int) or cuts > _MAX_PIECES:
        return _pieces(input, dim, None)
    require(cuts > 0, "needs at least one section")
    return _pieces(input, dim, [ceil_divide(length - place, cuts) for place in range(cuts)])


def _split_evenly(input: Shape, cuts: Dims, dim: int, rank: int) -> Pieces:
    last(input, rank)
    length = input[dim]
    if isinstance(cuts, int) and isinstance(length, int):
        require(cuts > 0 and length % cuts == 0, f"cannot cut {length} into {cuts} equal parts")
    return tensor_split(input, cuts, dim)


def vsplit(input: Shape, indices_or_sections: Dims) -> Pieces:
    return _split_evenly(input, indices_or_sections, 0, 2)


def hsplit(input: Shape, indices_or_sections: Dims) -> Pieces:
    dim = int(input.least_rank > 1 or input.ndim > 1)
    return _split_evenly(input, indices_or_sections, dim, 1)


def dsplit(input: Shape, indices_or_sections: Dims) -> Pieces:
    return _split_evenly(input, indices_or_sections, 2, 3)


def diff(input: Shape, n: Dim, dim: Dim, prepend: Shape | None, append: Shape | None) -> Shape:
    if n == 0:
        last(input, 1)
        return input
    if not isinstance(n, int):
        return input.replace(dim, UNKNOWN)
    whole = cat([shape for shape in (prepend, input, append) if shape is not None], dim)
    return whole.replace(dim, 0 if less(whole[dim], n) else whole[dim] - n)


def _listed_shapes(tensors: Tensors) -> Sequence[Shape]:
    if isinstance(tensors, Several) or not all(isinstance(x, Shape) for x in known(tensors)):
        raise Undecided
    return tensors


def block_diag(tensors: Tensors) -> Shape:
    rows: Dim = 0
    columns: Dim = 0
    for shape in _listed_shapes(tensors):
        require(shape.least_rank <= 2, "needs tensors of at most 2 dimensions")
        block = (UNKNOWN, UNKNOWN) if shape.variadic else (1, 1, *shape.sizes)
        rows, columns = rows + block[-2], columns + block[-1]
    return Shape(rows, columns)


def kron(input: Shape, other: Shape) -> Shape:
    pairs = zip_longest(input.sizes[::-1], other.sizes[::-1], fillvalue=1)
    return Shape(*[a * b for a, b in pairs][::-1])


def cartesian_prod(tensors: Tensors) -> Shape:
    lengths = [of_rank(shape, 1, "tensors")[0] for shape in _listed_shapes(tensors)]
    return Shape(*lengths) if len(lengths) == 1 else Shape(product(lengths), len(lengths))


def combinations(input: Shape, r: Dim, with_replacement: bool) -> Shape:
    (length,) = of_rank(input, 1)
    require(int_of(r) >= 0, "needs an r that is not negative")
    if r == 0:
        return Shape(0)
    choices = length + (r - 1) * known(with_replacement)
    is_small = isinstance(choices, int) and int_of(r) <= _MAX_PIECES
    return Shape(math.comb(int_of(choices), int_of(r)) if is_small else UNKNOWN, r)

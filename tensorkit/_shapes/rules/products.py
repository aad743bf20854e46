"""Matrix products, contractions and distances."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce

from tensorkit._shapes.checks import (
    Dims,
    agree,
    along,
    broadcast,
    expands_to,
    last,
    listed,
    of_rank,
    reduced,
    require,
)
from tensorkit._shapes.shape import REST, SCALAR, Item, Shape, ShapeError
from tensorkit._shapes.sizes import UNKNOWN, Dim, Undecided, differ, int_of, is_firm, known

_CONTRACTS = "contracts {} with {}"
_TERM = r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)"


def matmul(input: Shape, other: Shape) -> Shape:
    require(SCALAR not in (input, other), "needs tensors with dimensions")
    if other.rank == 1:
        agree(input[-1], other[0], _CONTRACTS)
        return input[:-1]
    if other.least_rank < 2:  # It may be a vector.
        raise Undecided
    agree(input[-1], other[-2], _CONTRACTS)
    if other.rank == 2:
        return Shape(*input[:-1], other[-1])
    if input.rank == 1:
        return Shape(*other[:-2], other[-1])
    if input.least_rank < 2:
        return Shape(REST, other[-1])
    return Shape(*broadcast(input[:-2], other[:-2]), input[-2], other[-1])


def mm(input: Shape, other: Shape) -> Shape:
    return matmul(Shape(*of_rank(input, 2, "tensors")), Shape(*of_rank(other, 2, "tensors")))


def bmm(input: Shape, other: Shape) -> Shape:
    (first, *left), (second, *right) = of_rank(input, 3, "tensors"), of_rank(other, 3, "tensors")
    batch = agree(first, second, "needs one batch size, not {} and {}")
    return Shape(batch, *matmul(Shape(*left), Shape(*right)))


def mv(input: Shape, vec: Shape) -> Shape:
    return matmul(Shape(*of_rank(input, 2, "a matrix")), Shape(*of_rank(vec, 1, "a vector")))


def dot(input: Shape, other: Shape) -> Shape:
    return matmul(Shape(*of_rank(input, 1, "tensors")), Shape(*of_rank(other, 1, "tensors")))


def outer(input: Shape, other: Shape) -> Shape:
    return Shape(*of_rank(input, 1, "tensors"), *of_rank(other, 1, "tensors"))


def addmm(input: Shape, mat1: Shape, mat2: Shape) -> Shape:
    return expands_to(input, mm(mat1, mat2), "the input")


def baddbmm(input: Shape, batch1: Shape, batch2: Shape) -> Shape:
    return expands_to(input, bmm(batch1, batch2), "the input")


def _term(text: str) -> tuple[str, bool, str]:
    match = re.fullmatch(_TERM, text.replace(" ", ""))
    if match is None:
        raise ShapeError(f"needs letters and at most one '...' in {text!r}")
    return match[1], bool(match[2]), match[3]


def _labelled(term: str, shape: Shape) -> tuple[list[tuple[str, Dim]], Shape]:
    """The size of each letter, and what the ellipsis covers."""
    before, has_ellipsis, after = _term(term)
    try:
        if not has_ellipsis:
            return list(zip(before, of_rank(shape, len(before)), strict=True)), SCALAR
        last(shape, len(before + after))
    except ShapeError:
        raise ShapeError(f"cannot label {shape} with {term.strip()!r}") from None
    axes = [*range(len(before)), *range(-len(after), 0)]
    sizes = [(letter, shape[axis]) for letter, axis in zip(before + after, axes, strict=True)]
    return sizes, shape[len(before) : -len(after) or None]


def einsum(equation: str, operands: Sequence[Shape]) -> Shape:
    sources, arrow, target = known(equation).partition("->")
    terms = sources.split(",")
    if not isinstance(operands, tuple | list) or not all(isinstance(x, Shape) for x in operands):
        raise Undecided
    require(len(terms) == len(operands), f"needs {len(terms)} tensors for {equation!r}")
    sizes: dict[str, Dim] = {}
    covered = SCALAR
    for term, shape in zip(terms, operands, strict=True):
        labelled, rest = _labelled(term, shape)
        covered, own = broadcast(covered, rest), dict[str, Dim]()
        for letter, size in labelled:
            complaint = f"needs one size for {letter!r}, not {{}} and {{}}"
            own[letter] = agree(own.get(letter, size), size, complaint)
            earlier = sizes.get(letter, 1)
            if 1 not in (earlier, size) and is_firm(earlier) and is_firm(size):
                agree(earlier, size, complaint)
            sizes[letter] = broadcast(Shape(earlier), Shape(size))[0]
    if not arrow:
        counts = Counter(filter(str.isalpha, sources))
        target = "..." + "".join(sorted([letter for letter in counts if counts[letter] == 1]))
    before, has_ellipsis, after = _term(target)
    letters = before + after
    fits = len(set(letters)) == len(letters) and sizes.keys() >= set(letters)
    require(fits, f"needs distinct letters of the operands after '->' in {equation!r}")
    middle: Sequence[Item] = covered.items if has_ellipsis else ()
    return Shape(*[sizes[x] for x in before], *middle, *[sizes[x] for x in after])


def tensordot(a: Shape, b: Shape, dims: Dim | Sequence[Dims]) -> Shape:
    if isinstance(dims, Sequence):
        require(len(dims) == 2, "needs two lists of dimensions")
        left, right = map(listed, dims)
        require(len(left) == len(right), "needs two lists of one length")
    elif isinstance(dims, Shape):  # A tensor of them.
        raise Undecided
    else:
        require(int_of(dims) >= 0, "cannot pair a negative number of dimensions")
        left, right = tuple(range(-int_of(dims), 0)), tuple(range(int_of(dims)))
    kept: list[Item] = []
    for shape, axes in ((a, left), (b, right)):
        items, places = along(shape, axes).locate(*axes)
        kept += [item for at, item in enumerate(items) if at not in places]
    for first, second in zip(left, right, strict=True):
        if all(size != 1 and is_firm(size) for size in (a[first], b[second])):
            agree(a[first], b[second], _CONTRACTS)
    return Shape(*kept)


def vecdot(x: Shape, y: Shape, dim: Dim) -> Shape:
    return reduced(broadcast(x, y), dim)


def multi_dot(tensors: Sequence[Shape]) -> Shape:
    if not isinstance(tensors, tuple | list) or not all(isinstance(x, Shape) for x in tensors):
        raise Undecided
    require(len(tensors) > 1, "needs at least two tensors")
    first, *middle, final = tensors
    require(first.least_rank <= 2 and final.least_rank <= 2, "needs vectors or matrices")
    return reduce(matmul, [first, *[Shape(*of_rank(x, 2, "matrices")) for x in middle], final])


def cross(input: Shape, other: Shape, dim: Dim | None) -> Shape:
    same_rank = None in (input.rank, other.rank) or input.rank == other.rank
    require(same_rank, "needs tensors with the same number of dimensions")
    if dim is None:
        sizes = [UNKNOWN] if input.variadic else input.sizes
        dim = next((axis for axis, size in enumerate(sizes) if not differ(size, 3)), None)
        dim = dim if dim is None or sizes[dim] == 3 else UNKNOWN
    fits = dim is not None and not (differ(input[dim], 3) or differ(other[dim], 3))
    require(fits, "needs a dimension of size 3 in both")
    return broadcast(input, other)


def cdist(x1: Shape, x2: Shape) -> Shape:
    (first, (rows, left)), (second, (columns, right)) = last(x1, 2), last(x2, 2)
    agree(left, right, "compares points of sizes {} and {}")
    return Shape(*broadcast(first, second), rows, columns)


def addbmm(input: Shape, batch1: Shape, batch2: Shape) -> Shape:
    return expands_to(input, bmm(batch1, batch2)[1:], "the input")


def addmv(input: Shape, mat: Shape, vec: Shape) -> Shape:
    return expands_to(input, mv(mat, vec), "the input")


def addr(input: Shape, vec1: Shape, vec2: Shape) -> Shape:
    return expands_to(input, outer(vec1, vec2), "the input")


def inner(input: Shape, other: Shape) -> Shape:
    if SCALAR in (input, other):
        return broadcast(input, other)
    if not (input.least_rank and other.least_rank):
        raise Undecided
    agree(input[-1], other[-1], _CONTRACTS)
    return Shape(*input[:-1], *other[:-1])


def renorm(input: Shape, dim: Dim) -> Shape:
    last(input, 2)
    return along(input, dim)

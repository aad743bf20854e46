"""Sums of products over any dimensions, as matrix products."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple, TypeAlias

from tensorkit._core.dims import axes_of, axis_of, broadcast_shape
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Operand, Operands, Result, Spread
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dispatch.parameters import as_int, as_ints, wrong_type
from tensorkit._dtypes.classes import Integer
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.linalg.products import PRODUCT, matmul, shapes_of, widen
from tensorkit._ops.linalg.stacks import LINALG, SYSTEM
from tensorkit._ops.pointwise.arithmetic import mul
from tensorkit._ops.reductions import sums
from tensorkit._ops.shape.diagonals import diagonal
from tensorkit._ops.shape.views import permute, reshape, squeeze
from tensorkit._shapes.rules import products as product_shapes

# The search for the best brackets takes the cube of the length.
_LONGEST_CHAIN = 64

# A letter, or for a dimension under the ellipsis its negative position there.
Label: TypeAlias = str | int
Labels: TypeAlias = tuple[Label, ...]

# Beyond this many operands, choosing their order would take longer than it saves.
_MOST_TO_ORDER = 16


class _Term(NamedTuple):
    tensor: Operand
    labels: Labels

    @property
    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.tensor.shape, strict=True))

    def grouped(self, *groups: Sequence[Label]) -> Operand:
        """The tensor with one dimension for each group of labels."""
        sizes, order = self.sizes, [self.labels.index(label) for g in groups for label in g]
        shape = [math.prod([sizes[label] for label in group]) for group in groups]
        return reshape(permute(self.tensor, tuple(order)), tuple(shape))

    def summed_to(self, needed: Collection[Label]) -> _Term:
        axes = tuple([axis for axis, label in enumerate(self.labels) if label not in needed])
        if not axes:
            return self
        total = sums.sum(self.tensor, axes, dtype=self.tensor.dtype)
        return _Term(total, tuple([label for label in self.labels if label in needed]))


def _contract(left: _Term, right: _Term, needed: Collection[Label], order: Labels) -> _Term:
    """Their product, summed over every label that is not needed.

    It lies in memory as its batch, rows and columns, and as in PyTorch each follows `order`.
    """
    left, right = left.summed_to({*needed, *right.labels}), right.summed_to({*needed, *left.labels})
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    if order:
        batch, rows, columns = (sorted(group, key=order.index) for group in (batch, rows, columns))
        if rows and columns and order.index(columns[-1]) < order.index(rows[0]):
            left, right, rows, columns = right, left, columns, rows
    # Batch dimensions stay apart, as merging them could need a copy.
    each = [[label] for label in batch]
    factors = left.grouped(*each, rows, inner), right.grouped(*each, inner, columns)
    product = matmul(*factors) if inner else mul(*factors)
    labels, sizes = (*batch, *rows, *columns), left.sizes | right.sizes
    return _Term(reshape(product, tuple([sizes[label] for label in labels])), labels)


def _cheapest_pair(terms: Sequence[_Term], output: Labels) -> tuple[int, int]:
    """The two terms whose product is smallest, among those that share a label if any do."""
    if not 2 < len(terms) <= _MOST_TO_ORDER:
        return 0, 1
    sizes = [term.sizes for term in terms]
    uses = Counter([*output, *[label for term in terms for label in term.labels]])

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = sizes[pair[0]], sizes[pair[1]]
        kept = [n for label, n in (a | b).items() if uses[label] > (label in a) + (label in b)]
        return a.keys().isdisjoint(b), math.prod(kept)

    return min(combinations(range(len(terms)), 2), key=cost)


def _evaluate(given: Sequence[_Term], output: Labels) -> Operand:
    """Each term's labels are distinct, and a label has one size in all terms or else size 1."""
    sizes: dict[Label, int] = {}
    for term in given:
        for label, size in term.sizes.items():
            if size != 1 and sizes.setdefault(label, size) != size:
                name = repr(label) if isinstance(label, str) else "a dimension under '...'"
                raise OpError(f"needs one size for {name}, got {sizes[label]} and {size}")
    # A dimension of length 1 broadcasts, which is the same as not having it.
    terms = [
        _Term(squeeze(widen(t.tensor)), tuple([k for k, size in t.sizes.items() if size != 1]))
        for t in given
    ]
    is_product = len(terms) == 2 and not set(terms[0].labels) & set(terms[1].labels) <= set(output)
    while len(terms) > 1:
        first, second = _cheapest_pair(terms, output)
        right, left = terms.pop(second), terms.pop(first)
        needed = {*output, *[label for term in terms for label in term.labels]}
        terms.insert(first, _contract(left, right, needed, () if terms else output))
    groups = [[label] * (label in sizes) for label in output]
    result = to(terms[0].summed_to(output).grouped(*groups), given[0].tensor.dtype)
    # PyTorch's order is known only for one matrix product. Row-major allows every view that it may.
    return result if is_product else result.contiguous()


def _split(subscripts: str) -> tuple[str, bool, str]:
    """The letters before the ellipsis, whether there is one, and the letters after it."""
    match = re.fullmatch(r"([a-zA-Z ]*)(?:(\.\.\.)([a-zA-Z ]*))?", subscripts)
    if match is None:
        raise ArgumentValueError(
            f"needs letters and at most one '...' for each tensor, got {subscripts!r}"
        )
    return match[1].replace(" ", ""), bool(match[2]), (match[3] or "").replace(" ", "")


@lru_cache(256)
def _parse_equation(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand's dimensions, and of the result's."""
    sources, arrow, target = equation.partition("->")
    parts = sources.split(",")
    if len(parts) != len(ranks):
        raise ArgumentValueError(
            f"needs a tensor for each of the {len(parts)} terms of {equation!r}, got {len(ranks)}"
        )
    inputs, widest = list[Labels](), 0
    for place, (part, rank) in enumerate(zip(parts, ranks, strict=True)):
        before, has_ellipsis, after = _split(part)
        covered = rank - len(before + after)
        if covered < 0 or (covered and not has_ellipsis):
            raise OpError(f"cannot label the {rank} dimensions of operand {place} with {part!r}")
        inputs.append((*before, *range(-covered, 0), *after))
        widest = max(widest, covered)
    counts = Counter(label for labels in inputs for label in labels if isinstance(label, str))
    if not arrow:
        target = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    before, has_ellipsis, after = _split(target)
    letters = before + after
    if len(set(letters)) < len(letters) or not counts.keys() >= set(letters):
        raise ArgumentValueError(
            f"needs distinct letters of the operands after '->', got {equation!r}"
        )
    return tuple(inputs), (*before, *range(-widest * has_ellipsis, 0), *after)


def _without_repeats(tensor: Operand, labels: Labels) -> _Term:
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            if tensor.shape[first] != tensor.shape[second]:
                raise OpError(
                    f"needs one size where {label!r} repeats, got {tensor.shape[first]} and "
                    f"{tensor.shape[second]}"
                )
            rest = [other for axis, other in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(diagonal(tensor, 0, first, second), (*rest, label))
    return _Term(tensor, labels)


@shape_rule(product_shapes.einsum)
@composite(PRODUCT, Public(Form.FUNCTION))
def einsum(equation: str, operands: Spread) -> Tensor[Result]:
    r"""Multiply tensors and add up the products, as an equation in Einstein's notation says.

    It runs as matrix products, two tensors at a time, in an order that keeps the intermediate
    results small. With one tensor and nothing to add up, the result is a view.

    .. math:: \texttt{"ij,jk->ik"}: \quad y_{ik} = \sum_j a_{ij} \, b_{jk}

    :param equation: A letter for each dimension of each tensor, then ``->`` and the result's
        letters. Other letters are summed over, a letter that repeats in a tensor takes a diagonal,
        and ``...`` stands for any dimensions, which broadcast. With no ``->``, the result has
        ``...`` and then the letters that appear once, in alphabetical order.
    :param operands: The tensors, of one dtype, one by one or as a list.

    >>> tk.einsum("ij,j->i", tk.tensor([[1, 2], [3, 4]]), tk.tensor([10, 1]))
    tensor([12, 34], dtype=int64)
    """
    if not isinstance(equation, str):
        raise wrong_type("equation", "a string", equation)
    inputs, output = _parse_equation(equation, tuple([tensor.ndim for tensor in operands]))
    terms = list(map(_without_repeats, operands, inputs))
    if len(terms) == 1 and len(terms[0].labels) == len(output):
        return permute(terms[0].tensor, tuple(map(terms[0].labels.index, output)))
    return _evaluate(terms, output)


def _paired_axes(dims: object, a: Operand, b: Operand) -> tuple[Sequence[int], Sequence[int]]:
    if isinstance(dims, Tensor) and isinstance(dims.dtype, Integer):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, tuple | list):
        count = as_int("dims", dims)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise ArgumentValueError(f"cannot pair {count} dimensions of shapes {shapes_of(a, b)}")
        return range(a.ndim - count, a.ndim), range(count)
    lists = [as_ints("dims", item) for item in dims]
    if len(lists) != 2 or len(lists[0]) != len(lists[1]):
        raise ArgumentValueError(f"needs two lists of one length for dims, got {dims}")
    if lists[0] and not (a.ndim and b.ndim):
        raise OpError(f"cannot pair dimensions of shapes {shapes_of(a, b)}")
    return axes_of(lists[0], a.ndim), axes_of(lists[1], b.ndim)


@shape_rule(product_shapes.tensordot)
@composite(PRODUCT, Public(Form.FUNCTION | Form.OUT | Form.EXACT_TARGET))
def tensordot(a: Operand, b: Operand, dims: int | Sequence[Sequence[int]] = 2) -> Tensor[Result]:
    r"""Add up products over pairs of dimensions. The result has the rest of ``a``'s, then ``b``'s.

    .. math:: y_{i \ldots j \ldots} = \sum_{k \ldots} a_{i \ldots k \ldots} \, b_{k \ldots j \ldots}

    :param a: The first tensor.
    :param b: The second tensor.
    :param dims: How many of the last dimensions of ``a`` pair with the first of ``b``, or a list
        of dimensions for each tensor.

    >>> tk.tensordot(tk.ones(2, 3, 4), tk.ones(4, 3, 5), ([1, 2], [1, 0])).shape
    tensorkit.Size([2, 5])
    """
    pairs = dict(zip(*_paired_axes(dims, a, b)[::-1], strict=True))
    for second, first in pairs.items():
        if len({a.shape[first], b.shape[second]} - {1}) > 1:
            raise OpError(
                f"cannot pair dimensions {first} and {second} of shapes {shapes_of(a, b)}"
            )
    left, right = tuple(range(a.ndim)), tuple([pairs.get(n, a.ndim + n) for n in range(b.ndim)])
    output = tuple([label for label in (*left, *right) if label not in pairs.values()])
    return _evaluate([_Term(a, left), _Term(b, right)], output)


@shape_rule(product_shapes.inner)
@composite(PRODUCT, Public(Form.WITH_EXACT_OUT))
def inner(input: Operand, other: Operand) -> Tensor[Result]:
    r"""The dot product of every vector in one last dimension with every vector in another.

    .. math:: y_{i \ldots j \ldots} = \sum_k a_{i \ldots k} \, b_{j \ldots k}

    :param other: The second vectors. If either tensor is 0-dim, it scales the other.

    >>> tk.inner(tk.tensor([[1, 2], [3, 4]]), tk.tensor([10, 1]))
    tensor([12, 34], dtype=int64)
    """
    if not (input.ndim and other.ndim):
        return mul(input, other)
    if input.shape[-1] != other.shape[-1]:
        raise OpError(f"needs last dimensions of one length, got shapes {shapes_of(input, other)}")
    return tensordot(input, other, ((-1,), (-1,)))


@shape_rule(product_shapes.vecdot)
@composite(SYSTEM, LINALG, fuses="without gradients")
def vecdot(x: Operand, y: Operand, *, dim: int = -1) -> Tensor[Result]:
    r"""The dot products of vectors along one dimension, with the first conjugated.

    .. math:: z = \sum_i \overline{x_i} \, y_i

    :param x: The first vectors.
    :param y: The second vectors, which broadcast against them.

    >>> tk.linalg.vecdot(tk.tensor([[1.0, 2.0], [3.0, 4.0]]), tk.tensor([10.0, 1.0]))
    tensor([12., 34.], dtype=float32)
    """
    shape = broadcast_shape([tuple(x.shape), tuple(y.shape)])
    axis, factors = axis_of(dim, len(shape)), (widen(x).conj_physical(), widen(y))
    if math.prod(shape) <= max(x.numel(), y.numel()):
        return to(sums.sum(mul(*factors), (axis,)), x.dtype)
    # As a matrix product, which never holds the broadcast terms.
    lanes = [each[(None,) * (len(shape) - each.ndim)].movedim(axis, -1) for each in factors]
    return to(einsum("...i,...i->...", tuple(lanes)), x.dtype)


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to part each run of matrices, of which matrix `i` is `sizes[i]` by `sizes[i + 1]`."""
    costs, splits = {(start, start + 1): 0 for start in range(len(sizes))}, {}
    for length in range(2, len(sizes)):
        for start, end in enumerate(range(length, len(sizes))):
            costs[start, end], splits[start, end] = min(
                (costs[start, at] + costs[at, end] + sizes[start] * sizes[at] * sizes[end], at)
                for at in range(start + 1, end)
            )
    return splits


def _chain_product(matrices: Sequence[Operand]) -> Operand:
    if len(matrices) > _LONGEST_CHAIN:
        starts = range(0, len(matrices), _LONGEST_CHAIN)
        return _chain_product([_chain_product(matrices[i : i + _LONGEST_CHAIN]) for i in starts])
    splits = _cheapest_splits([matrices[0].shape[0], *[each.shape[1] for each in matrices]])

    def product(start: int, end: int) -> Operand:
        at = splits.get((start, end))
        return matrices[start] if at is None else matmul(product(start, at), product(at, end))

    return product(0, len(matrices))


@shape_rule(product_shapes.multi_dot)
@composite(PRODUCT, LINALG)
def multi_dot(tensors: Operands) -> Tensor[Result]:
    r"""The product of a chain of matrices, bracketed so as to take the fewest multiplications.

    .. math:: Y = A_1 A_2 \cdots A_n

    :param tensors: Two or more matrices. The first and the last may be vectors. Beyond 64, the
        brackets are chosen within each 64.

    >>> tk.linalg.multi_dot([tk.ones(100, 2), tk.ones(2, 100), tk.ones(100)])[0]
    tensor(200., dtype=float32)
    """
    if len(tensors) < 2:
        raise ArgumentValueError(f"needs at least two tensors, got {len(tensors)}")
    first, *middle, last = map(widen, tensors)
    matrices = [first[None] if first.ndim == 1 else first, *middle]
    matrices.append(last[:, None] if last.ndim == 1 else last)
    if any(a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] for a, b in pairwise(matrices)):
        raise OpError(f"needs a chain of matrices that fit, got shapes {shapes_of(*tensors)}")
    shape = (*first.shape[:-1], *last.shape[1:])
    return to(reshape(_chain_product(matrices), shape), tensors[0].dtype)

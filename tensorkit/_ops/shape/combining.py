"""Blocks, pairs and tuples, made from several tensors or from the elements of one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensorkit._backends.placement import check_shape, device_of
from tensorkit._core.promotion import common_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Operands, Result, Spread
from tensorkit._dispatch.kinds.composite import composite
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.op import Form, Public, shape_rule
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentValueError, OpError
from tensorkit._kernels.elementwise import copy_elements, full_array
from tensorkit._ops.creation.conversion import to
from tensorkit._ops.creation.coordinates import from_host, triangle_places
from tensorkit._ops.pointwise.arithmetic import mul
from tensorkit._ops.shape.broadcasting import meshgrid
from tensorkit._ops.shape.joining import stack
from tensorkit._ops.shape.views import reshape
from tensorkit._shapes.rules import joining as joining_shapes

_FUNCTION = Public(Form.FUNCTION)


def _block_places(shapes: Sequence[tuple[int, ...]]) -> Iterator[tuple[slice, slice]]:
    row = column = 0
    for *_, height, width in shapes:
        yield slice(row, row + height), slice(column, column + width)
        row, column = row + height, column + width


@structural()
def _blocks(tensors: Operands) -> Array:
    """Stacks of matrices of one dtype and one batch shape."""
    first, places = tensors[0], list(_block_places([each.shape for each in tensors]))
    shape = (*first.shape[:-2], *[span.stop for span in places[-1]])
    device = device_of(first)
    result = full_array(shape, first.dtype, device, 0)
    for block, (rows, columns) in zip(tensors, places, strict=True):
        copy_elements(block, result[..., rows, columns], device)
    return result


_blocks.derivative(tensors=lambda grad, shapes: [grad[..., *at] for at in _block_places(shapes)])
_blocks.batching(lambda tensors: _blocks(tensors)).linear()


@shape_rule(joining_shapes.block_diag)
@composite(ANY, _FUNCTION)
def block_diag(tensors: Spread) -> Tensor[Result]:
    """A matrix with these blocks along its diagonal, and zeros elsewhere.

    :param tensors: The blocks, one by one. A vector stands for a row.

    >>> tk.block_diag(tk.tensor([1, 2]), tk.tensor(3))
    tensor([[1, 2, 0],
            [0, 0, 3]], dtype=int64)
    """
    for place, tensor in enumerate(tensors):
        if tensor.ndim > 2:
            raise OpError(f"needs at most 2 dimensions, got {tuple(tensor.shape)} for item {place}")
    dtype = common_of(tensors)
    return _blocks(tuple([to(reshape(each, (1, 1, *each.shape)[-2:]), dtype) for each in tensors]))


@shape_rule(joining_shapes.kron)
@composite(ANY, Public(Form.WITH_OUT))
def kron(input: Operand, other: Operand) -> Tensor[Result]:
    r"""The Kronecker product: a copy of ``other`` in the place of each element, scaled by it.

    .. math:: y_{i m + k,\, j n + l} = a_{ij} \, b_{kl} \quad \text{for } b \text{ of } m \times n

    :param other: The block. The tensor with fewer dimensions gets leading ones of length 1.

    >>> tk.kron(tk.tensor([1, 10]), tk.tensor([1, 2, 3]))
    tensor([ 1,  2,  3, 10, 20, 30], dtype=int64)
    """
    pairs = [*itertools.zip_longest(input.shape[::-1], other.shape[::-1], fillvalue=1)][::-1]
    # Lengths of 1 are left out, or the product would have twice the dimensions that are allowed.
    lengths = [(n, side) for pair in pairs for side, n in enumerate(pair) if n != 1]
    left, right = (tuple([n if side == own else 1 for n, side in lengths]) for own in (0, 1))
    product = mul(reshape(input, left), reshape(other, right))
    return reshape(product, tuple([a * b for a, b in pairs]))


@shape_rule(joining_shapes.cartesian_prod)
@composite(ANY._replace(same=True), _FUNCTION)
def cartesian_prod(tensors: Spread) -> Tensor[Result]:
    """A row for each choice of one element from every vector. One vector is returned as it is.

    :param tensors: The vectors, one by one. The last changes fastest.

    >>> tk.cartesian_prod(tk.tensor([1, 2]), tk.tensor([7]))
    tensor([[1, 7],
            [2, 7]], dtype=int64)
    """
    for place, tensor in enumerate(tensors):
        if tensor.ndim != 1:
            raise OpError(f"needs vectors, got shape {tuple(tensor.shape)} for item {place}")
    if len(tensors) == 1:
        only: Operand = tensors[0]
        return only
    return stack(meshgrid(tensors, indexing="ij"), -1).flatten(0, -2)


@shape_rule(joining_shapes.combinations)
@composite(ANY, _FUNCTION)
def combinations(input: Operand, r: int = 2, with_replacement: bool = False) -> Tensor[Result]:
    """A row for each choice of ``r`` elements of a vector, in the order of ``itertools``.

    :param r: How many elements a row has. For 0, the result is an empty vector.
    :param with_replacement: Whether an element may be chosen again.

    >>> tk.combinations(tk.tensor([1, 2, 3]))
    tensor([[1, 2],
            [1, 3],
            [2, 3]], dtype=int64)
    """
    if input.ndim != 1:
        raise OpError(f"needs a vector, got shape {tuple(input.shape)}")
    if r < 0:
        raise ArgumentValueError(f"needs an r that is not negative, got {r}")
    length = len(input)
    choices = length + (r - 1) * with_replacement
    if not r or r > choices:
        return reshape(input[:0].clone(), (0, r) if r else (0,))
    # The count passes 2**63 before the shorter side does 64, and could take long to work out.
    count = math.comb(choices, min(r, choices - r, 64))
    check_shape((min(count, 2**63), r), 8)
    if r == 2:
        return input[
            from_host(triangle_places(length, length, 1 - with_replacement).T, input.device)
        ]
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.fromiter(
        itertools.chain.from_iterable(choose(range(length), r)), np.int64, count * r
    )
    return input[from_host(places.reshape(count, r), input.device)]

"""Basic indexing and cutting into pieces, on which the ops for parts of a tensor are built."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from tensorkit._backends.arrays import cast, on_host, span, storage_of
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.layout import row_major
from tensorkit._backends.placement import device_of, empty
from tensorkit._backends.registry import backend_of, backend_on
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operands
from tensorkit._dispatch.kinds.structural import structural, view_op
from tensorkit._dispatch.op import shape_rule
from tensorkit._dtypes.classes import DType
from tensorkit._kernels.elementwise import copy_elements, full_array, is_one_block
from tensorkit._ops.shape.views import reshaped_element
from tensorkit._shapes.rules import indexing as indexing_shapes

Steps: TypeAlias = tuple[int | slice | None, ...]
WHOLE = slice(None)


@shape_rule(indexing_shapes.getitem)
@view_op()
def _sliced(input: Array, steps: Steps) -> Array:
    return backend_of(input).view_at(input, steps)


@structural()
def _embedded(input: Array, size: tuple[int, ...], steps: Steps) -> Array:
    """Zeros, with `input` in a slice of them."""
    whole = full_array(size, input.dtype, device_of(input), 0)
    copy_elements(input, _sliced.declaration(whole, steps), device_of(input))
    return whole


_sliced.derivative(input=lambda grad, input_shape, steps: _embedded(grad, input_shape, steps))
_sliced.batching(lambda input, steps: _sliced(input, (WHOLE, *steps))).expression(reshaped_element)
_embedded.derivative(input=lambda grad, steps: _sliced(grad, steps))
_embedded.linear()
_embedded.batching(
    lambda input, size, steps: _embedded(input, (len(input), *size), (WHOLE, *steps))
)
slice_view, embed_slice = _sliced, _embedded


def steps_of_pieces(shape: Sequence[int], axis: int, sizes: Sequence[int] | None) -> list[Steps]:
    before = (WHOLE,) * axis
    if sizes is None:
        return [(*before, position) for position in list(range(shape[axis]))]
    starts = accumulate(sizes, initial=0)
    return [(*before, slice(a, a + size)) for a, size in zip(starts, sizes, strict=False)]


@view_op()
def _pieces(input: Array, axis: int, sizes: tuple[int, ...] | None) -> tuple[Array, ...]:
    """Runs of these sizes along an axis, or with None each position without that axis."""
    return tuple([input[(*steps, ...)] for steps in steps_of_pieces(input.shape, axis, sizes)])


@structural()
def _joined(tensors: Operands, axis: int, common: DType, stacks: bool = False) -> Array:
    """The reverse of `_pieces`."""
    arrays = [array[(*(WHOLE,) * axis, None)] for array in tensors] if stacks else tensors
    shape, device, storage = list(arrays[0].shape), device_of(arrays[0]), storage_of(common)
    shape[axis] = sum([array.shape[axis] for array in arrays])
    if (
        backend_on(device).works_in_blocks
        and is_one_block(math.prod(shape))
        and all(x.flags.c_contiguous for x in arrays)
    ):
        return row_major(np.concatenate([cast(array, storage) for array in arrays], axis))
    whole, start = empty(tuple(shape), storage, device), 0
    are_small = on_host(whole) and whole.size < LEAST_MOVED * len(arrays)
    if are_small and all(x.dtype == storage for x in arrays):
        return np.concatenate(arrays, axis, out=whole)
    for array in arrays:
        copy_elements(array, span(whole, axis, start, start + array.shape[axis]), device)
        start += array.shape[axis]
    return whole


def _split_backward(
    grads: Sequence[Tensor[Any] | None],
    input_shape: tuple[int, ...],
    axis: int,
    sizes: Sequence[int] | None,
) -> Tensor[Any]:
    given = {place: grad for place, grad in enumerate(grads) if grad is not None}
    steps, first = steps_of_pieces(input_shape, axis, sizes), next(iter(given))
    if len(given) == 1:
        return _embedded(given[first], input_shape, steps[first])
    before, after = input_shape[:axis], input_shape[axis + 1 :]
    zeros = cache(lambda *size: given[first].new_zeros(()).expand((*before, *size, *after)))
    parts = [
        zeros(*(sizes or ())[place : place + 1]) if grad is None else grad
        for place, grad in enumerate(grads)
    ]
    return _joined(tuple(parts), axis, given[first].dtype, sizes is None)


_pieces.derivative(input=_split_backward)
_pieces.batching(lambda input, axis, sizes: _pieces.several(input, axis + 1, sizes))
_joined.derivative(
    tensors=lambda grad, axis, shapes, stacks: _pieces.several(
        grad, axis, None if stacks else tuple([shape[axis] for shape in shapes])
    )
).batching(lambda tensors, axis, common, stacks: _joined(tensors, axis + 1, common, stacks))
_joined.linear()
pieces, concatenate = _pieces, _joined

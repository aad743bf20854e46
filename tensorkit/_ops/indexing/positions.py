"""The two ways to use index tensors, reading and writing, on which the other ops are built."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import or_, setitem
from typing import Any

import numpy as np

from tensorkit._backends import placement
from tensorkit._backends.arrays import native_follower, on_host, one_step
from tensorkit._backends.cpu.copies import LEAST_MOVED
from tensorkit._backends.layout import broadcast_view, may_overlap, row_major
from tensorkit._backends.registry import backend_of
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import ON_GPU
from tensorkit._core.record import flags_of, readable, writable
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.annotations import Array, Operand, Operands
from tensorkit._dispatch.handlers import is_transformed
from tensorkit._dispatch.kinds.structural import structural
from tensorkit._dispatch.plans.launch import launch, launch_write
from tensorkit._dispatch.plans.tape import SMALL
from tensorkit._dispatch.writes import Destination, assign, check_writable
from tensorkit._dtypes.limits import finfo
from tensorkit._errors import DeviceError, OpError, OutOfRangeError
from tensorkit._kernels.elementwise import copy_as
from tensorkit._kernels.native import indexing as native
from tensorkit._kernels.scatter import (
    combines_flat,
    flat_positions,
    flatten_scatter,
    row_major_steps,
    scatter,
)
from tensorkit._ops.creation.basics import clone
from tensorkit._ops.creation.factories import positions

# Parts of NumPy take no more index arrays than this.
_MAX_INDICES = 31
_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


@structural()
def _in_range(index: Array, length: int, axis: int, wraps: bool, copies: bool = True) -> Array:
    """`index` as int64 from 0, or an error. CuPy would wrap around in silence."""
    if native_follower.get() and index.size and index.astype(_INT64).view(_UINT64).max() < length:
        return index.astype(_INT64)  # A replay can follow this much.
    is_small = on_host(index) and 0 < index.size <= SMALL
    if is_small and wraps and length <= SMALL:
        with suppress(IndexError):  # One call checks and wraps.
            return one_step(np.ndarray.take, np.arange(length), index)
    if (checked := native.checked_index(index, length, wraps, copies)) is not None:
        return checked
    index = index.astype(_INT64)
    if is_small:
        unsigned = index.view(_UINT64)  # A search starts much sooner than a reduction.
        if unsigned.item(unsigned.argmax()) < length:
            return index
    if index.size == 0:
        return index
    low, high = int(index.min()), int(index.max())
    if high >= length or low < -length * wraps:
        cure = "; it takes no negative index" if -length <= low < 0 and high < length else ""
        raise OutOfRangeError(
            f"got index {high if high >= length else low} for dimension {axis}, whose length is "
            f"{length}{cure}"
        )
    return np.where(index < 0, index + length, index) if low < 0 else index


_in_range.derivative(index=None).batching(
    lambda index, length, axis, wraps: _in_range(index, length, axis, wraps)
)


def are_ordinary(*tensors: Tensor[Any]) -> bool:
    """Whether they are on the CPU, and no handler follows them."""
    return all(tensor._key < ON_GPU for tensor in tensors)


def check_index(
    index: Tensor[Any], input: Tensor[Any], axis: int, wraps: bool = False, copies: bool = True
) -> Tensor[Any]:
    """`index`, checked for use on an axis of `input`. `wraps` allows negative indices.

    A caller that neither saves it nor writes to anything need not have it copied.
    """
    if index.device is not input.device:
        raise DeviceError(
            f"needs tensors on one device, got {input.device} and {index.device}; "
            "move one with .to()"
        )
    return _in_range(index, input.shape[axis] if input.ndim else 1, axis, wraps, copies)


def grid_around(index: Tensor[Any], axis: int) -> tuple[Tensor[Any], ...]:
    """An index for every axis: `index` on this one, and each element's own place on the others."""

    def own_place(other: int) -> Tensor[Any]:
        places = positions(index.shape[other], index.device)
        return places.reshape([-1 if a == other else 1 for a in range(index.ndim)])

    return tuple([index if other == axis else own_place(other) for other in range(index.ndim)])


def _fewer(
    array: Array, indices: Operands, axis: int, middle: tuple[int, ...]
) -> tuple[Array, Operands]:
    """The same selection, flattened, without the indices for axes of length 1."""
    idle = [i for i in range(1, len(indices)) if array.shape[axis + i] == 1]
    kept = [np.broadcast_to(x, middle).reshape(-1) for i, x in enumerate(indices) if i not in idle]
    return array.squeeze(tuple([axis + i for i in idle])), tuple(kept)


@structural()
def _taken(input: Array, indices: Operands, axis: int = 0) -> Array:
    """The elements at checked `indices`, which stand for consecutive axes from `axis`."""
    middle = broadcast_shape([index.shape for index in indices])
    shape = (*input.shape[:axis], *middle, *input.shape[axis + len(indices) :])
    placement.check_shape(shape, input.itemsize)
    is_gather = 1 < len(indices) == input.ndim and middle and 0 < math.prod(shape) <= SMALL
    if is_gather and on_host(input) and input.flags.c_contiguous:
        return input.take(flat_positions(indices, row_major_steps(input.shape)))
    if (chosen := native.gather(input, indices, axis, shape)) is not None:
        return chosen
    if len(indices) > _MAX_INDICES:
        input, indices = _fewer(input, indices, axis, middle)
    chosen = row_major(backend_of(input).take(input, indices, axis))
    return chosen if chosen.shape == shape else chosen.reshape(shape)


def _take_backward(
    grad: Tensor[Any], indices: Operands, axis: int, input_shape: tuple[int, ...]
) -> Any:
    """Adds each gradient back where its element came from."""
    middle = len(broadcast_shape([tuple(index.shape) for index in indices]))
    used, moved = tuple(range(axis, axis + len(indices))), tuple(range(axis, axis + middle))
    zeros = grad.new_zeros(input_shape).movedim(used, tuple(range(len(used))))
    values = grad.movedim(moved, tuple(range(middle)))
    if are_ordinary(zeros, grad, *indices):
        put_(sums := zeros, indices, values, np.add)
    else:
        sums = _placed(zeros, indices, values, np.add)
    return sums.movedim(tuple(range(len(used))), used)


def _behind_examples(input: Tensor[Any], indices: Operands) -> Operands:
    """Indices for a batch: the example's number, then its own indices."""
    rank = max([index.ndim for index in indices])
    numbers = positions(len(input), input.device).reshape([-1] + [1] * (rank - 1))
    return (numbers, *[index[(slice(None), *[None] * (rank - index.ndim))] for index in indices])


def _taken_from_batch(input: Tensor[Any], indices: Operands, axis: int, narrow: bool) -> Any:
    if all(len(index) == 1 for index in indices):
        return _taken(input, tuple([index[0] for index in indices]), axis + 1)
    return _taken(input.movedim(0, axis), _behind_examples(input, indices), axis).movedim(axis, 0)


_taken.derivative(input=_take_backward).batching(_taken_from_batch)
_taken.linear()


take_at = _taken


def put_(
    target: Tensor[Any],
    indices: Sequence[Tensor[Any]],
    values: Tensor[Any],
    combine: np.ufunc | None = None,
) -> None:
    """Write `values`, of the target's dtype, at checked `indices` on its leading axes."""
    if values.device is not target.device:
        raise DeviceError(f"needs tensors on one device, got {target.device} and {values.device}")
    check_writable(writable(target))
    if is_transformed(reduce(or_, [t._key for t in (values, *indices)], flags_of(target))):
        if combine in (None, np.add):
            after = _placed(target, tuple(indices), values, combine)
        else:  # Its derivatives need what is about to be overwritten.
            after = _merged(clone(target), tuple(indices), values, combine)
        assign(target, after, is_update=True)
        return
    array, given = target._data, [readable(x) for x in (values, *indices)]
    with placement.working_on(target.device):
        source, *places = [launch(_copy, x) if may_overlap(x, array) else x for x in given]
        is_simple = on_host(array) and len(places) <= _MAX_INDICES and source.size
        is_simple = is_simple and math.prod(_selected_shape(array, places)) < LEAST_MOVED
        if is_simple and combine is None:
            launch_write(target, setitem, array, tuple(places), source)
        elif is_simple and combine is not None and combines_flat(array):
            launch_write(target, combine.at, *launch(flatten_scatter, array, places, source))
        else:
            launch_write(target, _put, array, places, source, combine)


def _copy(array: Array) -> Array:
    return array.copy()


def _selected_shape(array: Array, indices: Sequence[Array]) -> tuple[int, ...]:
    return (*broadcast_shape([index.shape for index in indices]), *array.shape[len(indices) :])


def _put(array: Array, indices: Operands, source: Array, combine: np.ufunc | None) -> None:
    shape = _selected_shape(array, indices)
    if native.scatter(array, indices, source, combine, shape):
        return
    middle = shape[: len(shape) - array.ndim + len(indices)]

    def spread(operand: Array, shape: tuple[int, ...]) -> Array:
        return operand if operand.shape == shape else broadcast_view(operand, shape)

    places, source = tuple([spread(index, middle) for index in indices]), spread(source, shape)
    if len(places) > _MAX_INDICES:
        source = source.reshape(math.prod(middle), *shape[len(middle) :])
        array, places = _fewer(array, places, 0, middle)
    scatter(array, places, source, combine)


@structural()
def _placed(input: Array, indices: Operands, values: Array, combine: np.ufunc | None) -> Array:
    """A copy of `input` after `put_`, for the transforms to follow."""
    result = copy_as(input, input.dtype, placement.device_of(input))
    _put(result, indices, values, combine)
    return result


def _put_backward(grad: Tensor[Any], indices: Operands, combine: np.ufunc | None) -> Any:
    return grad if combine else _placed(grad, indices, grad.new_zeros(()), None)


def _placed_in_batch(
    input: Tensor[Any], indices: Operands, values: Tensor[Any], combine: np.ufunc | None
) -> Any:
    places = _behind_examples(input, indices)
    rank = places[0].ndim + input.ndim - len(places)
    op = _placed if combine in (None, np.add) else _merged
    return op(input, places, values[(slice(None), *[None] * (rank - values.ndim))], combine)


_placed.derivative(
    input=_put_backward, values=lambda grad, indices: _taken(grad, indices)
).batching(_placed_in_batch)
_placed.linear()


put_at = _placed


@structural()
def _merged(input: Array, indices: Operands, values: Array, combine: np.ufunc) -> Array:
    """`_placed` for products and extremes. It is apart because only these must save tensors."""
    return _placed.declaration(input, indices, values, combine)


def _product_of_rivals(input: Operand, indices: Operands, values: Operand) -> Tensor[Any]:
    """For each value, the product of the others that go to its place, without dividing."""
    numbers = positions(input.numel(), input.device).reshape(input.shape)
    targets = _taken(numbers, indices)
    places, order = targets.flatten().sort()
    factors = values.expand(targets.shape).flatten()[order]
    ranks = positions(len(order), input.device)

    def neighbours(of: Operand, shift: int) -> tuple[Tensor[Any], bool]:
        is_rival = (places.roll(shift) == places) & (ranks.roll(shift) == ranks - shift)
        return of.roll(shift).where(is_rival, 1), bool(is_rival.any())

    def on_one_side(shift: int) -> Tensor[Any]:
        product, has_more = neighbours(factors, shift)
        while has_more:  # Each round reaches twice as far.
            further, has_more = neighbours(product, shift)
            product, shift = product * further, shift * 2
        return product

    return (on_one_side(1) * on_one_side(-1))[order.argsort()].reshape(targets.shape)


def _among_winners(
    grad: Operand, input: Operand, indices: Operands, values: Operand, result: Operand
) -> tuple[Tensor[Any], Tensor[Any]]:
    """The gradients of `input` and `values`, shared evenly by those that equal the extreme."""
    stays = (input == result) | input.isnan()
    wins = (values == _taken(result, indices)) | values.isnan()
    share = grad / _placed(stays.long(), indices, wins.long(), np.add)
    return share.where(stays, 0), _taken(share, indices).where(wins, 0)


def _merged_into(
    grad: Operand,
    input: Operand,
    indices: Operands,
    values: Operand,
    combine: np.ufunc,
    result: Operand,
) -> Tensor[Any]:
    if combine is np.multiply:
        return _merged(grad, indices, values.conj(), combine)
    return _among_winners(grad, input, indices, values, result)[0]


def _are_normal(products: Operand) -> bool:
    """Whether dividing by a factor gives the product of the others."""
    low, high = products.detach().abs().aminmax()
    return bool((low >= finfo(products.dtype).tiny) & high.isfinite())


def _merged_from(
    grad: Operand,
    input: Operand,
    indices: Operands,
    values: Operand,
    combine: np.ufunc,
    result: Operand,
) -> Tensor[Any]:
    if combine is np.multiply:
        if values.numel() > SMALL and are_ordinary(values.detach(), result.detach(), *indices):
            products = _taken(result, indices)
            if values.is_floating_point() and _are_normal(products):
                return _taken(grad, indices) * (products / values)
        others = _taken(input, indices) * _product_of_rivals(input, indices, values)
        return _taken(grad, indices) * others.conj()
    return _among_winners(grad, input, indices, values, result)[1]


_merged.derivative(input=_merged_into, values=_merged_from).batching(_placed_in_batch)


def broadcast_values(values: Tensor[Any], shape: tuple[int, ...]) -> Tensor[Any]:
    """`values` broadcast to the shape of what they are assigned to."""
    given = tuple(values.shape)
    while len(given) > len(shape) and given[0] == 1:
        given = given[1:]
    if len(given) > len(shape) or any(
        size not in (1, wanted) for size, wanted in zip(given[::-1], shape[::-1], strict=False)
    ):
        raise OpError(f"cannot write shape {tuple(values.shape)} into a selection of shape {shape}")
    return values.reshape(given).expand(shape)


def target_of(input: Tensor[Any], out: Destination | None, keep_order: bool = False) -> Tensor[Any]:
    """What to write into, for an op that changes some elements: `input` if in place, or a copy.

    The copy is contiguous, unless it is to keep the memory order of `input`.
    """
    if out is not None and out.in_place:
        return input
    return clone(input) if keep_order or input.is_contiguous() else input.contiguous()


def deliver_result(result: Tensor[Any], out: Destination | None) -> Tensor[Any]:
    """The answer of an op that used `target_of`."""
    return result if out is None or out.in_place else out.deliver([result], exact=True)[0]

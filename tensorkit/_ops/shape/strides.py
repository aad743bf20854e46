"""Views by explicit strides."""

from __future__ import annotations

import math
from operator import mul
from typing import Any, NamedTuple

from tensorkit._backends import layout
from tensorkit._backends.placement import check_shape
from tensorkit._backends.registry import backend_of
from tensorkit._core.batched import levels_of, physical_of
from tensorkit._core.flags import DUAL, ON_GPU, RECORDING, TRACKED, abandon_tape, grad_mode, state
from tensorkit._core.record import mirror_of, note_view, readable
from tensorkit._core.storage import storage_bounds
from tensorkit._core.tensor import D, Tensor, wrap
from tensorkit._dispatch.annotations import Array, Operand, Shape
from tensorkit._dispatch.kinds.composite import composite, direct
from tensorkit._dispatch.kinds.structural import View
from tensorkit._dispatch.op import Arguments, Form, Public, op_of, shape_rule
from tensorkit._dispatch.writes import Destination, become
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import ArgumentValueError, GradientError, OpError, TransformError
from tensorkit._ops.creation.factories import positions
from tensorkit._ops.precision import to_opmath
from tensorkit._shapes.rules import views as view_shapes

# No memory is this long, and in bytes it still fits 64 bits.
_LONGEST_STRIDE = 1 << 56


class _Window(NamedTuple):
    """Where elements lie, counted in elements from the first one of the input."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, array: Array) -> _Window:
        return cls(array.shape, tuple([stride // array.itemsize for stride in array.strides]))

    def ends(self) -> tuple[int, int]:
        """The lowest place, and the one after the highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum([reach for reach in reaches if reach < 0])
        return low, low + sum(map(abs, reaches)) + 1

    def places(self, start: int, beside: Operand) -> Operand:
        found = positions(1, beside.device).reshape(()) + (self.offset - start)
        for length, stride in zip(self.shape, self.strides, strict=True):
            found = found.unsqueeze(-1) + positions(length, beside.device) * stride
        return found.flatten()


class _StridedView(View):
    """It shares its input's memory even where it has none of the same elements."""

    def execute(self, arguments: Arguments, destination: Destination | None) -> Any:
        abandon_tape()  # A plan knows nothing of the memory around a tensor.
        view = wrap(self.declaration(**arguments | {"input": readable(arguments["input"])}))
        if state.mode & RECORDING:
            state.tape.note_alias(view._data, arguments["input"])
        note_view(view, arguments["input"])
        return view


def _strided(input: Array, own: _Window, window: _Window, repeats: bool) -> Array:
    """`own` is the window of `input`, and `repeats` says whether its elements share memory."""
    shape, strides, offset = window
    if offset and math.prod(shape):
        input = layout.as_strided(input, (2,), (offset * input.itemsize,))[1:]
    return layout.as_strided(input, shape, [stride * input.itemsize for stride in strides])


_view = _StridedView(_strided, ANY, Public(Form.PLAIN))


def _through_memory(values: Operand, source: _Window, target: _Window) -> Operand:
    """Add up `values` in the places of `source`, and read those of `target`."""
    if not (values.numel() and math.prod(target.shape)):
        return values.new_zeros(target.shape) + values.sum()
    (low, high), (start, end) = source.ends(), target.ends()
    low, high = min(low, start), max(high, end)
    flat = to_opmath(values).flatten()
    memory = flat.new_zeros(high - low).index_add(0, source.places(low, values), flat)
    return memory.index_select(0, target.places(low, values)).reshape(target.shape)


def _shared_out(values: Operand, own: _Window, repeats: bool) -> Operand:
    """The input's elements that share a place get equal parts of its derivative."""
    return values / _through_memory(values.new_ones(own.shape), own, own) if repeats else values


def _batch_of_views(input: Operand, window: _Window) -> Operand:
    whole = _Window.of(readable(input))
    window = _Window(
        (len(input), *window.shape), (whole.strides[0], *window.strides), window.offset
    )
    return _view(input, whole, window, layout.repeats_elements(input._data))


_view.derivative(
    input=lambda grad, own, window, repeats: _shared_out(
        _through_memory(grad, window, own), own, repeats
    )
).tangent(
    input=lambda tangent, own, window, repeats: _through_memory(
        _shared_out(tangent, own, repeats), own, window
    )
).batching(_batch_of_views)


def _room(array: Array, bounds: tuple[int, int]) -> tuple[int, int]:
    """The places, from the array's first element, of the whole elements between two addresses."""
    address = backend_of(array).address_of(array)
    return -((address - bounds[0]) // array.itemsize), (bounds[1] - address) // array.itemsize


def _is_within(window: _Window, room: tuple[int, int]) -> bool:
    low, high = window.ends()
    return not math.prod(window.shape) or (room[0] <= low and high <= room[1])


def _check_example(input: Operand, window: _Window) -> None:
    whole, count = _Window.of(physical_of(input)._data), len(levels_of(input))
    low, high = room = _Window(whole.shape[count:], whole.strides[count:]).ends()
    steps = [
        abs(step) for n, step in zip(whole.shape[:count], whole.strides, strict=False) if n > 1
    ]
    if any(0 < step < high - low for step in steps) or not _is_within(window, room):
        raise TransformError(
            "would reach into another example under vmap; stay within the tensor, and call "
            ".contiguous() if the mapped dimension is not the outermost in memory"
        )


@shape_rule(view_shapes.as_strided)
@composite(None)
def as_strided(
    input: Tensor[D], size: Shape, stride: Shape, storage_offset: int | None = None
) -> Tensor[D]:
    r"""A view of the tensor's memory with any shape and strides. It cannot reach outside that.

    For a view, the memory is that of its base, but only the tensor's own elements get a gradient.
    Prefer :func:`unfold`, :func:`expand` or :func:`diagonal`, which do not depend on the layout.

    .. math:: y_{ij\ldots} = \text{memory}[\text{offset} + i \, s_0 + j \, s_1 + \ldots]

    :param size: The shape of the result.
    :param stride: The step in memory along each dimension, in elements.
    :param storage_offset: Where in the memory it starts. By default, where the tensor does.

    >>> tk.arange(5).as_strided((2, 3), (2, 1))
    tensor([[0, 1, 2],
            [2, 3, 4]], dtype=int64)
    """
    if len(size) != len(stride):
        raise OpError(f"needs a stride for each size, got size={size} and stride={stride}")
    if not all(0 <= step < _LONGEST_STRIDE for step in (*stride, storage_offset or 0)):
        raise ArgumentValueError(
            f"needs strides and an offset from 0 to below 2**56, got {stride} and {storage_offset}"
        )
    check_shape(size, input._data.itemsize)
    if state.mode & RECORDING and storage_offset is not None:
        state.tape.give_up("it gives as_strided a storage_offset")
    whole = physical_of(input)
    array = readable(whole)
    room = _room(array, storage_bounds(whole)) if array.size else (0, 0)
    window = _Window(size, stride, 0 if storage_offset is None else room[0] + storage_offset)
    if not _is_within(window, room):
        raise OpError(
            f"would reach element {window.ends()[1] - room[0] - 1} of a memory that has "
            f"{room[1] - room[0]}, with size={size} and stride={stride}"
        )
    if whole is not input:
        _check_example(input, window)
    own = _Window(input._data.shape, _Window.of(array).strides[array.ndim - input.ndim :])
    view = _view(input, own, window, layout.repeats_elements(array))
    if not array.size or _is_within(window, _room(array, storage_bounds(whole, of_base=True))):
        return view
    # The graph knows only the base, which here is itself a part of more memory.
    if view._key & DUAL or (view._key & TRACKED and grad_mode.enabled):
        raise GradientError("cannot reach beyond a detached view that has a gradient of its own")
    return view.detach()


def _within_itself(input: Any, size: Any, stride: Any, storage_offset: Any) -> Any:
    """The usual call, which need not ask about the memory around the tensor."""
    if input.__class__ is not Tensor or input._key >= ON_GPU or state.mode or mirror_of(input):
        return NotImplemented
    array, kinds = input._data, {type(size), type(stride)}
    if storage_offset is not None or not kinds <= {tuple, list} or len(size) != len(stride):
        return NotImplemented
    numbers = (*size, *stride)
    if {*map(type, numbers)} != {int} or min(numbers) < 1 or not array.flags.forc:
        return NotImplemented
    reach = sum(map(mul, size, stride)) - sum(stride)
    if reach >= array.size or max(stride) > array.size or math.prod(size) >> 40 or len(size) > 8:
        return NotImplemented
    found = layout.as_strided(array, size, [step * array.itemsize for step in stride])
    note_view(view := wrap(found), input)
    return view


op_of(as_strided).shortcut = _within_itself


@shape_rule(view_shapes.as_strided)
@direct(None, mutates=True)
def as_strided_(
    input: Tensor[D], size: Shape, stride: Shape, storage_offset: int | None = None
) -> Tensor[D]:
    """Make the tensor itself the view that :func:`as_strided` gives.

    :param size: The new shape.
    :param stride: The step in memory along each dimension, in elements.
    :param storage_offset: Where in the memory it starts. By default, where the tensor does.

    >>> tk.arange(4).as_strided_((2,), (2,), 1)
    tensor([1, 3], dtype=int64)
    """
    view = _within_itself(input, size, stride, storage_offset)
    if view is NotImplemented:
        view = as_strided(input, size, stride, storage_offset)
    return become(input, view)

"""Shortcuts that index CPU tensors with no plan, as a loop brings another int each time.

Each shortcut gives NotImplemented for a call that it leaves to its op, which explains any error.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from tensorkit._autograd.nodes import retake_views
from tensorkit._backends import caches
from tensorkit._backends.arrays import quiet
from tensorkit._backends.cpu.blocks import BLOCK
from tensorkit._backends.layout import repeats_elements
from tensorkit._backends.scalars import converter
from tensorkit._core.flags import ON_GPU, TRACKED, grad_mode, state
from tensorkit._core.graph import Node, Sweep, attach, check_write, next_number
from tensorkit._core.nested_data import read_quickly
from tensorkit._core.record import Spec, add_view, bump_version, note_view, spec_of, version_of
from tensorkit._core.tensor import Tensor, new_tensor
from tensorkit._dispatch.op import op_of
from tensorkit._dtypes.classes import BY_INDEX, bool_, int32, int64
from tensorkit._errors import TensorkitError
from tensorkit._ops.indexing.brackets import __getitem__, __setitem__
from tensorkit._ops.shape.slices import WHOLE, embed_slice
from tensorkit._ops.shape.splitting import narrow, select

_INTS = frozenset([int, np.int64, np.int32])
_ENDS = _INTS | {NoneType}
_SIMPLE = _ENDS | {EllipsisType}
_REALS = frozenset([float, int, bool])
_INDEX_KEYS = (int64._index, int32._index)
_MOST_SPECS = 4096

# The spec of a view, by that of its source and whatever else decides it.
_view_specs: dict[object, Spec | None] = {}
caches.register(_view_specs.clear)


def _is_raw(grad: Tensor[Any]) -> bool:
    """Whether nothing follows a gradient, so that NumPy alone can pass it on."""
    return grad._key < ON_GPU and not state.mode and bool(grad._spec or spec_of(grad))


class _Slicing(Node):
    """The node of a view. Its steps have one ellipsis."""

    steps: tuple[Any, ...]

    def vjp(self, grads: Sequence[Any], wanted: Sequence[bool] | None, sweep: Sweep) -> Any:
        grad, shape, steps = grads[0], self.edges[0][2], self.steps
        if _is_raw(grad):
            whole = np.zeros(shape, grad._data.dtype)
            whole[steps] = grad._data
            return (new_tensor(whole, grad._key),)
        place, skipped = steps.index(...), len(shape) + 1 - len(steps) + steps.count(None)
        written_out = (*steps[:place], *[WHOLE] * skipped, *steps[place + 1 :])
        return (embed_slice(grad, shape, written_out),)


class _Assignment(Node):
    """The node of a tensor after a write to a part. Its edges lead to the value, then the rest."""

    name = "an in-place write"
    steps: tuple[Any, ...]
    has_value: bool

    def vjp(self, grads: Sequence[Any], wanted: Sequence[bool] | None, sweep: Sweep) -> Any:
        grad, found = grads[0], []
        if self.has_value:
            found.append(grad[self.steps].clone() if wanted is None or wanted[0] else None)
        if len(self.edges) > len(found):
            found.append(rest := grad.clone() if wanted is None or wanted[-1] else None)
            if rest is not None:
                rest[self.steps] = 0
        return found


def _basic_steps(index: Any) -> tuple[Any, ...] | None:
    """A basic index for NumPy, with an ellipsis so that even one element is a view."""
    steps = index if index.__class__ is tuple else (index,)
    for step in steps:
        kind = step.__class__
        if kind is slice:
            stride = step.step
            if step.start.__class__ not in _ENDS or step.stop.__class__ not in _ENDS:
                return None
            if stride is not None and (stride.__class__ is not int or stride < 1):
                return None
        elif kind not in _SIMPLE:
            if step is not index or kind is not Tensor or step._key not in _INDEX_KEYS:
                return None
            return None if step._data.ndim or step._history else (step._data.item(), ...)
    return steps if ... in steps else (*steps, ...)


def _view(input: Tensor[Any], steps: tuple[Any, ...], name: str, is_row: bool = False) -> Any:
    spec = input._spec or spec_of(input)
    if spec is None or state.mode:
        return NotImplemented
    try:
        array = input._data[steps]
    except (IndexError, OverflowError, ValueError):
        return NotImplemented
    if not array.size:
        return NotImplemented
    key = input._key
    if spec.is_frozen or (key & TRACKED and not grad_mode.enabled):
        note_view(view := new_tensor(array, key & ~TRACKED), input)
        return view
    view = object.__new__(Tensor)
    view._data, view._key, view._edge, view._history = array, key, None, None
    view._version = input._version or version_of(input)
    view._base = input if input._base is None else input._base
    if key & TRACKED:
        node = object.__new__(_Slicing)
        node.number, node.name, node.steps = next_number(), name, steps
        node.edges = (input._edge,)  # type: ignore[assignment]  # With a spec, it has one.
        view._edge = node, 0, array.shape, key & ~TRACKED
    facts = spec if is_row else (spec, array.shape, array.strides)
    known = _view_specs.get(facts)
    if known is not None:
        view._spec = known
    else:
        if len(_view_specs) >= _MOST_SPECS:
            _view_specs.clear()
        _view_specs[facts] = spec_of(view)
    add_view(view)
    return view


def _without_lists(input: Tensor[Any], index: Any) -> tuple[Any, ...] | None:
    """The index with a tensor for each of its lists of ints, so that one plan serves them all."""
    steps = index if index.__class__ is tuple else (index,)
    if list not in map(type, steps) or state.mode or input._key & ~TRACKED >= ON_GPU:
        return None
    converted = []
    for step in steps:
        if step.__class__ is list:
            is_tuple = step is index and {*map(type, step)} != {int}  # As PyTorch may read it.
            step = None if is_tuple else read_quickly(step, None)
            if step is None or step._key != int64._index:
                return None
        converted.append(step)
    return tuple(converted)


def _get(input: Tensor[Any], index: Any) -> Any:
    if index.__class__ is int:
        return _view(input, (index, ...), "sliced", True)
    if index.__class__ is Tensor and index._data.ndim:
        # A graph needs the shape, so its plan is that of the positions.
        is_mask = index._key == bool_._index and input._key & ~TRACKED < ON_GPU <= input._key
        if is_mask and not state.mode and index.shape == input.shape[: index.ndim]:
            return Tensor.__getitem__(input, index.nonzero(as_tuple=True))
        return NotImplemented
    steps = _basic_steps(index)
    if steps is not None:
        return _view(input, steps, "sliced")
    converted = _without_lists(input, index)
    return NotImplemented if converted is None else Tensor.__getitem__(input, converted)


def _set(input: Tensor[Any], index: Any, value: Any) -> Any:
    steps = (index, ...) if index.__class__ is int else _basic_steps(index)
    spec, kind, key = input._spec or spec_of(input), value.__class__, input._key
    if steps is None and (converted := _without_lists(input, index)) is not None:
        return Tensor.__setitem__(input, converted, value)
    if steps is None or spec is None or state.mode:
        return NotImplemented
    if kind not in _REALS and not (kind is Tensor and (value._spec or spec_of(value))):
        return NotImplemented
    array, version, base = input._data, input._version, input._base
    keys = key | (0 if base is None else base._key) | (value._key if kind is Tensor else 0)
    records = keys & TRACKED and grad_mode.enabled
    is_direct = (
        spec.family[2] and not (version and version[1]) and not (records and base is not None)
    )
    try:
        if not is_direct or (kind is Tensor and not _is_apart(value, input)):
            if (view := _view(input, steps, "sliced")) is NotImplemented:
                return NotImplemented
            # `x[index] += y` ends by assigning a view to itself.
            if is_direct and not records and kind is Tensor and _is_alias(value, view, input):
                bump_version(input)
                return None
            _ = view.copy_(value) if kind is Tensor else view.fill_(value)
            return None
        if records:
            check_write(input)
            part = array[steps]
            if not part.size or (kind is Tensor and value._data.ndim > part.ndim):
                return NotImplemented
        array[steps] = (
            value._data
            if kind is Tensor
            else quiet().run(converter(BY_INDEX[key % ON_GPU], "fit"), value)
        )
    except (TensorkitError, IndexError, OverflowError, ValueError):
        return NotImplemented
    if version is not None:
        version[0] += 1
    if records:
        sources = (value._edge if kind is Tensor else None, input._edge)
        node = _Assignment([edge for edge in sources if edge is not None])
        node.steps, node.has_value = steps, sources[0] is not None
        attach(input, node)
        retake_views(input)
    return None


def _is_alias(value: Tensor[Any], target: Tensor[Any], whole: Tensor[Any]) -> bool:
    a, b = value._data, target._data
    is_alike = value._key == target._key and (a.shape, a.strides) == (b.shape, b.strides)
    if not (is_alike and a.size > BLOCK and a.ctypes.data == b.ctypes.data):
        return False
    return whole._data.flags.forc or not repeats_elements(b)


def _is_apart(value: Tensor[Any], target: Tensor[Any]) -> bool:
    """Whether it is a tensor of the same dtype, in other memory."""
    a, b = value._data, target._data
    if (value._key ^ target._key) & ~TRACKED or a is b:
        return False
    return (a.base is None and b.base is None) or not np.may_share_memory(a, b)


def _select(input: Any, dim: Any, index: Any) -> Any:
    if input.__class__ is not Tensor or dim.__class__ is not int or index.__class__ is not int:
        return NotImplemented
    if dim == 0:
        return _view(input, (index, ...), "select", True)
    ndim = input._data.ndim
    if not -ndim <= dim < ndim:
        return NotImplemented
    return _view(input, (WHOLE,) * (dim % ndim) + (index, ...), "select")


def _narrow(input: Any, dim: Any, start: Any, length: Any) -> Any:
    if input.__class__ is Tensor and dim.__class__ is start.__class__ is length.__class__ is int:
        shape = (input._spec or spec_of(input)) and input._data.shape
        if shape and -len(shape) <= dim < len(shape) and 0 <= start < start + length <= shape[dim]:
            steps = (WHOLE,) * (dim % len(shape)) + (slice(start, start + length), ...)
            return _view(input, steps, "narrow")
    return NotImplemented


op_of(__getitem__).shortcut, op_of(__setitem__).shortcut = _get, _set
select.shortcut, narrow.shortcut = _select, _narrow

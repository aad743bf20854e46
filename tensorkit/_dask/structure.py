"""Runs the structural ops that Dask tensors have. Their kernels still check the arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorkit._backends import chunked, chunked_graphs
from tensorkit._backends.arrays import Array, storage_of
from tensorkit._backends.chunked import Chunked
from tensorkit._backends.chunked_graphs import Steps
from tensorkit._backends.devices import CPU
from tensorkit._core.dims import axes_of, axis_of, broadcast_shape
from tensorkit._core.history import BATCHED, ON_DASK, history_of, settle
from tensorkit._core.mutation import Destination
from tensorkit._core.op import Arguments, Declaration, Form, Op, Public
from tensorkit._core.parameters import as_int
from tensorkit._core.structural import Structural
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dask.kernels import mapped, on_dask, stand_in
from tensorkit._dtypes.rules import ANY
from tensorkit._errors import NotOnDaskError
from tensorkit._ops import basics, complex_parts, rounding, shape, splitting
from tensorkit._ops.conversion import _converted
from tensorkit._ops.indexing import _sliced
from tensorkit._ops.joining import _joined
from tensorkit._ops.products import _product

Rule = Callable[[Op, Arguments], Tensor[Any]]
_WHOLE = slice(None)


def _zeros(size: tuple[int, ...], like: Array) -> Tensor[Any]:
    return wrap(chunked.constant(np.zeros((), like.dtype), size))


def _view(build: Callable[[Op, Arguments, Chunked, tuple[int, ...]], Chunked]) -> Rule:
    """The rule for an op whose kernel takes a view. Run on a stand-in, that gives the shape."""

    def rule(op: Op, arguments: Arguments) -> Tensor[Any]:
        tensor: Tensor[Any] = arguments["input"]
        array: Any = tensor._data
        model = stand_in(array)
        view = op.declaration(**(arguments | {"input": model}))
        if view is model:
            return tensor
        if view.size == 0:
            return _zeros(view.shape, array)
        return wrap(build(op, arguments, array, view.shape))

    return rule


@_view
def _reshape(op: Op, arguments: Arguments, array: Chunked, size: tuple[int, ...]) -> Chunked:
    return chunked_graphs.reshaped(array, size)


@_view
def _expand(op: Op, arguments: Arguments, array: Chunked, size: tuple[int, ...]) -> Chunked:
    asked = arguments["size"]  # From the graph, it knows which blocks are wanted.
    return chunked_graphs.expanded(array, asked if asked == size else size)


@_view
def _reorder(op: Op, arguments: Arguments, array: Chunked, size: tuple[int, ...]) -> Chunked:
    order = list(range(array.ndim))
    if op is shape.permute:
        order = list(axes_of(arguments["dims"], array.ndim))
    elif op is not shape.transpose:
        order.reverse()
    elif order:
        a, b = (axis_of(arguments[name], array.ndim) for name in ("dim0", "dim1"))
        order[a], order[b] = b, a
    return Chunked(array.array.transpose(order)) if order else array


def _steps(op: Op, arguments: Arguments, size: tuple[int, ...]) -> Steps:
    if op is _sliced:
        steps: Steps = arguments["steps"]
        return steps
    axis = axis_of(arguments["dim"], len(size))
    if op is splitting.select:
        return (*[_WHOLE] * axis, arguments["index"])
    start = as_int("start", arguments["start"])
    start += size[axis] * (start < 0)
    return (*[_WHOLE] * axis, slice(start, start + arguments["length"]))


@_view
def _slice(op: Op, arguments: Arguments, array: Chunked, size: tuple[int, ...]) -> Chunked:
    taken = [step for step in _steps(op, arguments, array.shape) if step is not None]
    plain = [
        slice(*step.indices(length)) if isinstance(step, slice) else step
        for step, length in zip(taken, array.shape, strict=False)
    ]
    return chunked_graphs.reshaped(Chunked(array.array[tuple(plain)]), size)


def _itself(op: Op, arguments: Arguments) -> Tensor[Any]:
    op.resolve(arguments, None)
    tensor: Tensor[Any] = arguments["input"]
    return tensor


def _twin(op: Op, arguments: Arguments) -> Tensor[Any]:
    """Nothing can write to a Dask tensor, so a copy needs no tasks."""
    return wrap(arguments["input"]._data)


def _real(op: Op, arguments: Arguments) -> Tensor[Any]:
    return (mapped if arguments["input"].dtype.is_complex else _itself)(op, arguments)


def _convert(op: Op, arguments: Arguments) -> Tensor[Any]:
    tensor: Tensor[Any] = arguments["input"]
    if arguments["device"] is not CPU:
        raise NotOnDaskError
    if arguments["dtype"] is tensor.dtype:
        return _twin(op, arguments) if arguments["copy"] else tensor
    return wrap(chunked.converted(tensor._data, storage_of(arguments["dtype"])))


def _join(op: Op, arguments: Arguments) -> Tensor[Any]:
    tensors, axis = arguments["tensors"], arguments["axis"]
    arrays = [wrap(tensor._data).to(arguments["common"])._data for tensor in tensors]
    if filled := [array for array in arrays if array.size]:
        return wrap(chunked_graphs.joined(filled, axis))
    return on_dask(np.concatenate(list(map(stand_in, arrays)), axis))


def _multiply(op: Op, arguments: Arguments) -> Tensor[Any]:
    a, b = arguments["input"]._data, arguments["other"]._data
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    if a.size == 0 or b.size == 0:
        return _zeros((*batch, a.shape[-2], b.shape[-1]), a)
    return wrap(chunked_graphs.multiplied(a, b))


class _Internal(Structural):
    """An op of this layer, whose kernel takes and gives arrays on Dask as well as on the CPU."""

    def __init__(self, kernel: Declaration) -> None:
        super().__init__(kernel, ANY, Public(Form.PLAIN))
        self.batching(None)

    def execute(self, arguments: Arguments, destination: Destination | None) -> Tensor[Any]:
        return wrap(self.declaration(**(arguments | {"input": arguments["input"]._data})))


@_Internal
def _replaced(input: Array, array: object) -> Array:
    return array


_replaced.derivative(input=lambda grad: grad)


def replaced(tensor: Tensor[Any], array: Array) -> Tensor[Any]:
    """A tensor over another array of the same values, through which gradients flow."""
    return _replaced(tensor, array)


def lifted(grad: Tensor[Any], size: tuple[int, ...]) -> Tensor[Any]:
    """A gradient for a Dask tensor of this shape, which must be lazy before it is broadcast."""
    if grad._key & ON_DASK:
        return grad
    if grad._key & BATCHED:
        raise NotOnDaskError("cannot send a batch of gradients to a Dask tensor")
    settle(grad)
    array = grad._data
    return replaced(grad, Chunked(chunked.recut(array, chunked.chunks_for(size, array.itemsize))))


@_Internal
def _embedded(input: Array, size: tuple[int, ...], steps: Steps) -> Array:
    if input.size == 0:
        return _zeros(size, input)._data
    values: Any = input
    return chunked_graphs.embedded(values, size, steps)


_embedded.derivative(input=lambda grad, steps: _sliced(grad, steps))


def embedded(
    grad: Tensor[Any], size: tuple[int, ...], view: Callable[[Tensor[Any]], Tensor[Any]]
) -> Tensor[Any]:
    """The gradient of a slice, with no write. A view remembers how it was taken."""
    step = history_of(view(wrap(np.broadcast_to(np.False_, size)))).step
    if step is None or RULES.get(step.op) is not _slice:
        raise NotOnDaskError
    return _embedded(grad, size, _steps(step.op, step.arguments, size))


def _by_kernel(op: Op, arguments: Arguments) -> Any:
    return op.execute(arguments, None)


_GROUPS: dict[Rule, tuple[Op, ...]] = {
    _reshape: (shape.reshape, shape._viewed, shape.flatten, shape.squeeze, shape.unsqueeze),
    _reorder: (shape.permute, shape.transpose, shape.t, shape.T),
    _expand: (shape.expand,),
    _slice: (_sliced, splitting.select, splitting.narrow),
    _itself: (basics.contiguous, rounding.positive),
    _twin: (basics.clone, basics.detach),
    _real: (complex_parts.real,),
    mapped: (complex_parts.imag,),
    _convert: (_converted,),
    _join: (_joined,),
    _multiply: (_product,),
    _by_kernel: (_replaced, _embedded),
}
RULES = {op: rule for rule, ops in _GROUPS.items() for op in ops}

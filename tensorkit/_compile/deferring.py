"""Decides whether a call can wait, and makes the tensors that stand for its results."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from tensorkit._backends import generated
from tensorkit._backends.arrays import quiet
from tensorkit._backends.devices import CPU
from tensorkit._codegen.expressions import Expr, Inexpressible, Number, Shape
from tensorkit._codegen.planning import Allocation
from tensorkit._compile.pending import Call, Pending, pending_of
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.history import ON_DASK, ON_GPU, TRACKED, grad_mode, history_of
from tensorkit._core.loops import result_order
from tensorkit._core.lowering import Element, is_number, lowered_call, wide
from tensorkit._core.op import Arguments, Op
from tensorkit._core.pointwise import Pointwise
from tensorkit._core.promotion import current_mode
from tensorkit._core.reduction import Reduction
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.rule import Resolution


def _view_layout(op: Op, arguments: Arguments) -> tuple[Shape, Shape]:
    """The shape and strides of a view of a deferred tensor, from one that has no memory."""
    source = pending_of(arguments["input"])
    if source is None:
        raise Inexpressible  # Taking it at once is free.
    model = np.broadcast_to(np.empty((), source.dtype), source.shape)
    view = op.declaration(**arguments | {"input": model})
    if view is model:
        raise Inexpressible
    if view.size != model.size:
        own = zip(source.shape, source.strides, strict=True)
        kept = [stride if size > 1 else 0 for size, stride in own]
        return view.shape, (*[0] * (view.ndim - len(kept)), *kept)
    long = [stride for size, stride in zip(source.shape, source.strides, strict=True) if size > 1]
    strides, step = [], source.itemsize
    for size in reversed(view.shape):
        strides.append(long.pop() if size > 1 and long else step)
        step = strides[-1] * size
    return view.shape, tuple(strides[::-1])


def _probe(call: Call, arguments: Arguments) -> list[Expr]:
    """Its expression on stand-ins for the operands, which tells whether it has one."""
    assert call.op.scalar_form is not None
    given: Arguments = {}
    for name in call.op.scalar_form.names:
        value = given[name] = call.values[name] if name in call.values else arguments[name]
        if isinstance(value, Tensor):
            operand = Expr("array", value.dtype, shape=tuple(value._data.shape))
            source = pending_of(value)
            operand.depth = source.call.depth if source else 1
            call.leaves |= source.call.leaves if source else {id(value)}
            given[name] = Element(operand, value.dtype)
        elif is_number(call.op, name, value):
            given[name] = Expr("scalar", wide(call.resolution.compute), (), Number(value, 0))
    return lowered_call(call.op, given, call.resolution)


def _shape_of(op: Op, arguments: Arguments, whole: Shape) -> Shape:
    if not isinstance(op, Reduction) or op.keeps_lanes:
        return whole
    axes = op.lanes_and_axes(arguments)[1]
    kept = [1 if axis in axes else size for axis, size in enumerate(whole)]
    dropped = () if arguments.get("keepdim") else axes
    return tuple([size for axis, size in enumerate(kept) if axis not in dropped])


def deferred(op: Op, arguments: Arguments) -> list[Tensor[Any]]:
    """Tensors that stand for the results. It raises `Inexpressible`, or what the op would."""
    tensors = op.tensors(arguments)
    if op.scalar_form is None or not tensors or current_mode() != "standard":
        raise Inexpressible
    is_view, flags = "result_shape" in op.scalar_form.names, 0
    if isinstance(op, Pointwise | Reduction):
        resolution = op.resolve(arguments, None)
    else:
        resolution = Resolution(tensors[0].dtype, (arguments.get("dtype", tensors[0].dtype),))
    for tensor in tensors:
        flags |= tensor._key
    device, arrays = op.device(arguments), [tensor._data for tensor in tensors]
    whole = broadcast_shape([tuple(array.shape) for array in arrays])
    is_along = isinstance(op, Reduction)
    if (
        0 in whole
        or not generated.can_run_on(device)
        or (is_along and not whole)
        or (flags & ON_DASK and (is_along or is_view or device is not CPU))
    ):
        raise Inexpressible
    if isinstance(op, Pointwise) and op.guard:
        op.guard(
            resolution.compute, *[getattr(arguments[n], "_data", arguments[n]) for n in op.operands]
        )

    call = Call(op, arguments, resolution)
    values = quiet().run(op.expression_values, arguments, resolution)
    shape, strides = (
        _view_layout(op, arguments) if is_view else (_shape_of(op, arguments, whole), ())
    )
    values = values | {"result_shape": shape}
    call.values = {n: values[n] for n in op.scalar_form.names if not isinstance(values[n], Tensor)}
    results = _probe(call, arguments)
    if 0 in shape or (results[0].op == "scan" and device is not CPU):
        raise Inexpressible
    call.depth = max([result.depth for result in results]) + 2  # With room for conversions.
    call.is_tracked = bool(flags & TRACKED) and grad_mode.enabled and not op.detaches
    order = result_order([] if is_along or flags & ON_DASK else arrays, shape)

    made = []
    for output, dtype in enumerate(resolution.results):
        own = strides if is_view else Allocation(shape, dtype, order).strides
        tensor = object.__new__(Tensor)
        pending = tensor._data = Pending(call, output, dtype, shape, own)
        tensor._key, tensor._history = dtype._index | flags & (ON_GPU | ON_DASK), None
        tensor._key |= TRACKED * (call.is_tracked and dtype.is_floating_point)
        pending.owner, pending.is_view, pending.device.id = (
            weakref.ref(tensor),
            is_view,
            device.index,
        )
        made.append(tensor)
    if is_view:
        # While the program has the view, it must be able to share that tensor's memory.
        history_of(made[0]).viewed = tensors[0]
        call.arguments["input"].has_views = True
    return made

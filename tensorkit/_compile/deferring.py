"""Decides whether a call can wait, and makes the tensors that stand for its results."""

from __future__ import annotations

import math
import weakref
from typing import Any

from tensorkit._backends import generated
from tensorkit._backends.arrays import quiet
from tensorkit._backends.devices import CPU
from tensorkit._codegen.expressions import Expr, Inexpressible, Number, Shape, cast
from tensorkit._codegen.planning import Allocation
from tensorkit._codegen.programs import in_order
from tensorkit._compile.layouts import order_of, view_strides
from tensorkit._compile.pending import DeferredCall, Owner, Pending, Tensors, Watched, pending_of
from tensorkit._compile.snapshots import Snapshots, may_change_unseen
from tensorkit._core.dims import broadcast_shape
from tensorkit._core.flags import DEFERRED, ON_DASK, ON_GPU, TRACKED, grad_mode
from tensorkit._core.graph import NumberUnderTorchNoGrad, next_number
from tensorkit._core.promotion import current_mode
from tensorkit._core.record import history_of, version_of
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.lowering import Element, is_number, lower_call, wide
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dtypes.classes import Integer
from tensorkit._dtypes.rule import Resolution
from tensorkit._errors import ShapeError

# On the CPU, putting off an op on less than this would cost more than fusing it can save.
LEAST_BYTES = 1 << 22


def _probe(call: DeferredCall, arguments: Arguments) -> list[Expr]:
    """Its expression on stand-ins for the operands, which tells whether it has one."""
    assert call.op.scalar_form is not None
    given: Arguments = {}
    for name in call.op.scalar_form.names:
        value = given[name] = call.values[name] if name in call.values else arguments[name]
        if isinstance(value, Tensor):
            operand = Expr("array", value.dtype, shape=tuple(value._data.shape))
            source = pending_of(value)
            operand.depth = source.call.depth if source else 1
            given[name] = Element(operand, value.dtype)
        elif is_number(call.op, name, value):
            given[name] = Expr("scalar", wide(call.resolution.compute), (), Number(value, 0))
    found = lower_call(call.op, given, call.resolution)
    return list(map(cast, found, call.resolution.results))


def _result_shape(op: Op, arguments: Arguments) -> Shape:
    try:
        return op.result_shape(arguments)
    except ShapeError:
        raise Inexpressible from None  # The op then runs at once, and explains.


def _take_operands(call: DeferredCall, snapshots: Snapshots) -> None:
    only_reduces = isinstance(call.op, Reduction) and not call.op.keeps_lanes
    for name, source in call.sources():
        if isinstance(source, Pending):
            call.leaves |= source.call.leaves
            source.readers.append(weakref.ref(call))
        elif may_change_unseen(source):
            if only_reduces and snapshots.known(source._data) is None:
                raise Inexpressible  # A copy would cost more than the op.
            call.snapshots[name] = snapshots.of(source._data)
            call.leaves |= {id(call.snapshots[name])}
        else:
            call.leaves |= {id(source)}
        if isinstance(source, Tensor):
            call.trace.observe(source)


def defer_call(
    op: Op, arguments: Arguments, trace: Owner, snapshots: Snapshots
) -> list[Tensor[Any]]:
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
    is_along, viewed = isinstance(op, Reduction), pending_of(tensors[0]) if is_view else None
    is_small = math.prod(whole) * resolution.compute.itemsize < LEAST_BYTES
    # Which integer stands for a float out of range depends on the instruction.
    truncates = "dtype" in arguments and tensors[0].dtype.is_floating_point
    if (
        0 in whole
        or (is_small and not flags & (DEFERRED | ON_GPU | ON_DASK))
        or not generated.can_run_on(device)
        or (flags & TRACKED and isinstance(next_number(), NumberUnderTorchNoGrad))
        or (is_along and not whole)
        or (is_view and viewed is None)  # Taking it at once is free.
        or (truncates and isinstance(resolution.results[0], Integer))
        or (flags & ON_DASK and (is_along or is_view or device is not CPU))
    ):
        raise Inexpressible
    if isinstance(op, Pointwise) and op.guard:
        op.guard(
            resolution.compute, *[getattr(arguments[n], "_data", arguments[n]) for n in op.operands]
        )

    call = DeferredCall(op, arguments, resolution, trace)
    values = quiet().run(op.expression_values, arguments, resolution)
    shape = _result_shape(op, arguments) if is_view or is_along else whole
    values = values | {"result_shape": shape}
    call.values = {n: values[n] for n in op.scalar_form.names if not isinstance(values[n], Tensor)}
    results = _probe(call, arguments)
    # Only the CPU has loops that scan, and they need a lane to walk along.
    scans = [x for x in in_order(results) if x.op == "scan"]
    if 0 in shape or any(device is not CPU or x.shape[x.detail.axes[0]] == 1 for x in scans):
        raise Inexpressible
    call.depth = max([result.depth for result in results]) + 1  # With room for a change of shape.
    call.is_tracked = bool(flags & TRACKED) and grad_mode.enabled and not op.detaches
    order = tuple(range(len(shape)))
    if not (is_view or flags & ON_DASK):
        order = order_of(op, arrays, whole, shape, device)
    viewing = view_strides(op, arguments, viewed) if viewed else None
    _take_operands(call, snapshots)

    made = []
    for output, dtype in enumerate(resolution.results):
        strides = Allocation(shape, dtype, order).strides if viewing is None else viewing
        pending = Pending(call, output, dtype, shape, strides)
        pending.key = dtype._index | flags & (ON_GPU | ON_DASK)
        pending.key |= TRACKED * (call.is_tracked and dtype.is_floating_point)
        pending.order, pending.is_view, pending.device.id = order, is_view, device.index
        made.append(pending.new_tensor())
    if viewed:
        made[0]._version, history = version_of(tensors[0]), history_of(made[0])
        # While the program has the view, it must be able to share that tensor's memory.
        history.viewed, viewed.has_views = tensors[0], True
    return made


def watch(call: DeferredCall, arguments: Arguments, results: Tensors) -> None:
    """Note the tensors that eager would save for this call's derivatives."""
    if not results[0]._key & TRACKED:
        return
    op, given = call.op, arguments | dict(zip(("result", "second"), results, strict=False))
    tracked = [name for name in op.operands if getattr(arguments[name], "_key", 0) & TRACKED]
    for formula in filter(None, map(op.derivatives.get, tracked)):
        for tensor in map(given.get, formula.names):
            if isinstance(tensor, Tensor):
                version = version_of(tensor)
                call.watched.append(Watched(version, version[0], tuple(tensor._data.shape)))

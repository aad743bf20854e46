"""Records a call of an op, and later applies the derivatives that the op declares."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tensorkit._autograd.engine import propagate
from tensorkit._autograd.fitting import summed_to
from tensorkit._autograd.modes import mode
from tensorkit._autograd.nodes import (
    INEXACT,
    NUMBER,
    Gradients,
    Recorded,
    Saved,
    edge_of,
    save,
)
from tensorkit._backends.arrays import WIDENED
from tensorkit._backends.cpu.native import can_run
from tensorkit._backends.devices import Device
from tensorkit._backends.scalars import converter
from tensorkit._core.flags import BATCHED, DUAL, ON_GPU, TRACKED, abandon_tape, grad_mode
from tensorkit._core.graph import attach
from tensorkit._core.record import readable
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.handlers import Arguments
from tensorkit._dispatch.kinds.chained import Chained
from tensorkit._dispatch.kinds.fused import Fused
from tensorkit._dispatch.kinds.fusion import fusion_of
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.kinds.reduction import Reduction
from tensorkit._dispatch.op import Op
from tensorkit._dispatch.plans.launch import launch, number
from tensorkit._dtypes.classes import DType, bool_
from tensorkit._errors import UnsupportedError
from tensorkit._ops.creation.factories import tensor as make_tensor
from tensorkit._ops.creation.factories import zeros, zeros_like
from tensorkit._ops.pointwise.complex_parts import conj_physical
from tensorkit._ops.shape.views import expand

RESULTS = ("result", "second", "third")
_BOOL = bool_._index


def chain_rule(grad: Tensor[Any], partial: Any, conjugates: bool = True) -> Tensor[Any]:
    """The chain rule for a partial derivative."""
    if not isinstance(partial, Tensor):
        if partial == 1:
            return grad
        return (
            grad * (partial.conjugate() if conjugates else partial) if partial else zeros_like(grad)
        )
    if partial._key % ON_GPU == _BOOL:
        return grad.where(partial, 0)  # Multiplying would let NaN through.
    is_complex = conjugates and partial.dtype.is_complex
    scaled: Tensor[Any] = grad * (conj_physical(partial) if is_complex else partial)
    return scaled


def _grads_in(values: Arguments) -> Gradients:
    grads: Gradients = values.get("grads") or (values["grad"], values.get("second_grad"))
    return grads


class OpDerivative:
    """That of one call of an op, by some of its operands."""

    # For a reduction, the shape that its operands broadcast to and the axes that it works along.
    lanes: tuple[int, ...] = ()
    axes: tuple[int, ...] = ()

    def __init__(self, op: Op, arguments: Arguments, operands: Sequence[str]) -> None:
        self.op, self.name = op, op.name.strip("_")
        # For each edge: its operand's name and shape, and its place if the operand is a list.
        self.edges: list[tuple[str, tuple[int, ...], int | None]] = []
        formulas = filter(None, map(op.derivatives.get, operands))
        self.names = dict.fromkeys([name for formula in formulas for name in formula.names])
        # What the formulas name. The tensors are apart, by their places among the saved ones.
        self.options = {name: arguments[name] for name in self.names if name in arguments}
        self.places: dict[str, int | slice] = {}
        for name in operands:
            value = arguments[name]
            if isinstance(value, Tensor):
                self.edges.append((name, value._data.shape, None))
                continue
            shapes = self.options["shapes"] = tuple([item._data.shape for item in value])
            self.edges += [(name, shapes[i], i) for i, x in enumerate(value) if x._key & TRACKED]
        if "strides" in self.names:
            self.options["strides"] = {name: arguments[name]._data.strides for name in op.operands}
        # What the formulas compute in.
        self.working: DType | None = None
        if isinstance(op, Pointwise | Reduction):
            compute = op.resolve(arguments, None).compute
            self.working = WIDENED.get(compute, compute)

    def _values(self, saved: Sequence[Tensor[Any]], grads: Gradients) -> Arguments:
        values = self.options.copy()
        for name, where in self.places.items():
            values[name] = tuple(saved[where]) if isinstance(where, slice) else saved[where]
        values["grad"], values["second_grad"], values["grads"] = grads[0], grads[-1], grads
        return values

    def vjp(
        self, saved: Sequence[Tensor[Any]], grads: Gradients, wanted: Sequence[bool]
    ) -> Gradients:
        values = self._values(saved, grads)
        if self.working is not None and "grads" not in self.names:
            read = {n: values[n] for n in ("grad", *self.names) if n in values}
            if found := self._by_loops(read, wanted, self._fitted):
                return found
        return self._by_formulas(values, wanted)

    def _by_loops(
        self,
        values: Arguments,
        wanted: Sequence[bool],
        function: Callable[[Arguments, Sequence[bool]], Gradients],
    ) -> Gradients | None:
        """What the function gives, if its tensors are large and nothing follows its ops."""
        if grad_mode.enabled:
            return None
        key = self.op, self.working, self.lanes, self.axes, *self.edges, *wanted
        fusion = fusion_of(key, lambda given: function(given, wanted), values)
        return None if fusion is None else fusion(values)

    def _fitted(self, values: Arguments, wanted: Sequence[bool]) -> Gradients:
        pairs = zip(self._by_formulas(values, wanted), self.edges, strict=True)
        return [grad if grad is None else summed_to(grad, edge[1]) for grad, edge in pairs]

    def _by_formulas(self, values: Arguments, wanted: Sequence[bool]) -> Gradients:
        self.prepare(values, next(x for x in _grads_in(values) if x is not None).device)
        found: list[Tensor[Any] | None] = []
        lists: dict[str, Gradients] = {}
        for (name, shape, place), is_wanted in zip(self.edges, wanted, strict=True):
            if not is_wanted:
                found.append(None)
            elif place is None:
                found.append(self._by(name, values | {"input_shape": shape}))
            else:
                if name not in lists:
                    lists[name] = self._by(name, values)
                found.append(lists[name][place])
        return found

    def _by(self, operand: str, values: Arguments) -> Any:
        formula = self.op.derivatives.get(operand)
        if formula is None:
            raise UnsupportedError(f"cannot go through {self.name}, which has no derivative")
        grad = formula.function(*[values[name] for name in formula.names])
        return chain_rule(values["grad"], grad) if formula.is_partial else grad

    def prepare(self, values: Arguments, device: Device) -> None:
        """Bring what the formulas see into the form that `formulas.py` promises."""
        if self.working is None:
            return
        keeps_scalars = self.op.rule is not None and self.op.rule.scalars == "wide"
        for name in self.op.operands:
            value = values.get(name)
            if isinstance(value, Tensor):
                values[name] = value if value.dtype is self.working else value.to(self.working)
            elif value is not None and not keeps_scalars:
                values[name] = make_tensor(value, dtype=self.working, device=device)
        for name in ("grad", "second_grad", *RESULTS):
            if values.get(name) is not None and values[name].dtype in WIDENED:
                values[name] = values[name].to(WIDENED[values[name].dtype])


class ReductionDerivative(OpDerivative):
    op: Reduction

    def __init__(self, op: Reduction, arguments: Arguments, operands: Sequence[str]) -> None:
        super().__init__(op, arguments, operands)
        self.lanes, self.axes = op.lanes_and_axes(arguments)

    def _by(self, operand: str, values: Arguments) -> Any:
        grad = super()._by(operand, values)
        return grad if grad is None or grad._data.shape == self.lanes else expand(grad, self.lanes)

    def prepare(self, values: Arguments, device: Device) -> None:
        super().prepare(values, device)
        kept = list(self.lanes)
        for axis in () if self.op.keeps_lanes else self.axes:
            kept[axis] = 1
        for name in ("grad", "second_grad", *RESULTS):
            # A 0-dim tensor broadcasts as it is.
            if values.get(name) is not None and (values[name].ndim or name != "grad"):
                values[name] = values[name].reshape(kept)
        for name in self.op.operands:
            if values.get(name) is not None and values[name]._data.shape != self.lanes:
                values[name] = values[name].expand(self.lanes)
        values["dim"] = self.op.kernel_dim(self.axes)
        values["count"] = math.prod([self.lanes[axis] for axis in self.axes])


class DefinedDerivative(OpDerivative):
    """That of an op whose declaration is a function of tensor ops."""

    def _by_definition(self, values: Arguments, names: Sequence[str]) -> Arguments:
        with mode(True):
            # Each gets a node of its own, since one tensor may be several operands.
            starts = {
                name: x[...] if x._key & TRACKED else x.detach().requires_grad_()
                for name, x in zip(names, map(values.__getitem__, names), strict=True)
            }
            given = values | starts
            result = self.op.declaration(**{p.name: given[p.name] for p in self.op.parameters})
        ends, creates = list(map(edge_of, starts.values())), grad_mode.enabled
        grads = propagate([edge_of(result)], [values["grad"]], ends, creates, creates, stops=True)
        return dict(zip(names, grads, strict=True))


class FusedDerivative(DefinedDerivative):
    op: Fused

    def vjp(
        self, saved: Sequence[Tensor[Any]], grads: Gradients, wanted: Sequence[bool]
    ) -> Gradients:
        values = self._values(saved, grads)
        names = [edge[0] for edge, is_wanted in zip(self.edges, wanted, strict=True) if is_wanted]
        grad = values["grad"]
        if self.op.kernels.is_linear:
            ((name, shape, _),) = self.edges
            values[name] = expand(zeros((), dtype=grad.dtype, device=grad.device), shape)
        is_followed = grad_mode.enabled and any(x._key & TRACKED for x in (grad, *saved))
        if is_followed or grad._key & (BATCHED | DUAL) or not can_run(readable(grad)):
            abandon_tape()
            found = self._by_definition(values, names)
        else:
            found = self.op.native_gradients(values, names)
        return [found.get(edge[0]) for edge in self.edges]


class ChainedDerivative(DefinedDerivative):
    def vjp(
        self, saved: Sequence[Tensor[Any]], grads: Gradients, wanted: Sequence[bool]
    ) -> Gradients:
        values = self._values(saved, grads)
        del values["grads"], values["second_grad"]
        if found := self._by_loops(values, wanted, self._through):
            return found
        abandon_tape()
        return self._through(values, wanted)

    def _through(self, values: Arguments, wanted: Sequence[bool]) -> Gradients:
        names = [edge[0] for edge, is_wanted in zip(self.edges, wanted, strict=True) if is_wanted]
        found = self._by_definition(values, names)
        return [found.get(edge[0]) for edge in self.edges]


def derivative_of(op: Op, arguments: Arguments, operands: Sequence[str]) -> OpDerivative:
    if isinstance(op, Reduction):
        return ReductionDerivative(op, arguments, operands)
    if isinstance(op, Chained):
        return ChainedDerivative(op, arguments, operands)
    if isinstance(op, Fused):
        return FusedDerivative(op, arguments, operands)
    return OpDerivative(op, arguments, operands)


def _is_tracked(value: object) -> bool:
    if isinstance(value, tuple):
        return any(item._key & TRACKED for item in value)
    return isinstance(value, Tensor) and bool(value._key & TRACKED)


def _take_tensors(
    derivative: OpDerivative, outputs: Sequence[Tensor[Any]], numbers: Collection[str]
) -> list[Saved]:
    """Move what changes from call to call out of the derivative, so that plans can share it."""
    saved: list[Saved] = []
    for name in derivative.names:
        value, start = derivative.options.get(name), len(saved)
        if name in RESULTS:
            saved.append(save(outputs[RESULTS.index(name)], RESULTS.index(name)))
        elif isinstance(value, Tensor):
            saved.append(save(value))
        elif isinstance(value, tuple) and value and isinstance(value[0], Tensor):
            saved += map(save, value)
        elif name in numbers and value is not None and derivative.working is not None:
            scalar = number(name, value, converter(derivative.working, "wide"))
            saved.append((launch(np.asarray, scalar), derivative.working._index, NUMBER, 0, None))
        else:
            continue
        derivative.options.pop(name, None)
        derivative.places[name] = slice(start, len(saved)) if isinstance(value, tuple) else start
    return saved


def record(op: Op, arguments: Arguments, result: Any) -> Any:
    """Put the result of a call with tracked operands into the graph, and return it."""
    outputs = (result,) if isinstance(result, Tensor) else result
    key = outputs[0]._key if outputs else 0
    if key % ON_GPU not in INEXACT or key & TRACKED or op.detaches:
        return result  # It has no gradient, or it is one of the operands.
    operands = [name for name in op.operands if _is_tracked(arguments[name])]
    derivative = derivative_of(op, arguments, operands)
    edges = [
        edge_of(arguments[name] if place is None else arguments[name][place])
        for name, _, place in derivative.edges
    ]
    saves_numbers = isinstance(op, Pointwise) and not op.keeps_numbers and key < ON_GPU
    saved = _take_tensors(derivative, outputs, op.operands if saves_numbers else ())
    node = Recorded(derivative, edges, saved)
    node.outputs = len(outputs)
    for index, output in enumerate(outputs):
        if output._key % ON_GPU in INEXACT:
            attach(output, node, index)
    return result


def op_vjp(
    op: Op, arguments: Arguments, results: Gradients, grads: Gradients, names: Sequence[str]
) -> Gradients:
    """The gradients of these operands of a call that is not in the graph."""
    derivative = derivative_of(op, arguments, names)
    named = zip(RESULTS, results, strict=False)
    derivative.options |= {name: result for name, result in named if name in derivative.names}
    return derivative.vjp((), grads, [True] * len(names))

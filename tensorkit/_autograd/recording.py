"""Records a call of an op, and later applies the derivatives that the op declares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorkit._autograd.graph import (
    Gradients,
    Node,
    Saved,
    attach,
    edge_of,
    next_number,
    released,
)
from tensorkit._backends.arrays import WIDENED
from tensorkit._core.formulas import Formula
from tensorkit._core.history import ON_GPU, TRACKED, Edge, hooks
from tensorkit._core.op import Arguments, Op
from tensorkit._core.pointwise import Pointwise
from tensorkit._core.reduction import Reduction
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType, bool_, complex32, float16
from tensorkit._errors import UnsupportedError
from tensorkit._ops.creation import tensor as make_tensor
from tensorkit._ops.creation import zeros_like
from tensorkit._ops.shape import expand

_RESULTS = {"result": 0, "second": 1}
_BOOL, _FIRST_INEXACT, _FIRST_COMPLEX = bool_._index, float16._index, complex32._index


def chained(grad: Tensor[Any], partial: Any) -> Tensor[Any]:
    if partial.__class__ is not Tensor:
        if partial == 1:
            return grad
        return grad * partial.conjugate() if partial else zeros_like(grad)
    if partial._key % ON_GPU == _BOOL:
        return grad.where(partial, 0)  # Multiplying would let NaN through.
    scaled: Tensor[Any] = grad * (
        partial.conj() if partial._key % ON_GPU >= _FIRST_COMPLEX else partial
    )
    return scaled


class Call(Node):
    """One call of an op."""

    op: Op
    # For each edge: its derivative if it has one, and its place if the operand is a list.
    formulas: list[tuple[Formula | None, int]]
    values: Arguments | None
    # What the formulas compute in, where the operands are not all of it already.
    working: DType | None = None

    @property
    def name(self) -> str:  # type: ignore[override]  # Nothing sets it.
        return self.op.name.strip("_")

    def pull(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if self.values is None:
            raise released(self)
        values = self.values.copy()
        for name, value in self.values.items():
            if value.__class__ is Saved:
                values[name] = value.restored(self)
            elif value.__class__ is list and value and value[0].__class__ is Saved:
                values[name] = tuple([item.restored(self) for item in value])
        values["grad"], values["second_grad"], values["grads"] = grads[0], grads[-1], grads
        self._prepare(values)
        found: list[Tensor[Any] | None] = []
        for (formula, place), edge, is_wanted in zip(
            self.formulas, self.edges, wanted, strict=True
        ):
            if not is_wanted:
                found.append(None)
                continue
            if formula is None:
                raise UnsupportedError(f"cannot go through {self.name}, which has no derivative")
            values["input_shape"], values["place"] = edge[2], place
            grad = formula.function(*[values[name] for name in formula.names])
            found.append(chained(values["grad"], grad) if formula.is_partial else grad)
        return found

    def _prepare(self, values: Arguments) -> None:
        if self.working is None:
            return
        device = (values["grad"] if values["grad"] is not None else values["second_grad"]).device
        keeps_scalars = self.op.rule is not None and self.op.rule.scalars == "wide"
        for name in self.op.operands:
            value = values.get(name)
            if isinstance(value, Tensor):
                values[name] = value.to(self.working)
            elif value is not None and not keeps_scalars:
                values[name] = make_tensor(value, dtype=self.working, device=device)
        for name in ("grad", "second_grad", *_RESULTS):
            if values.get(name) is not None and values[name].dtype in WIDENED:
                values[name] = values[name].to(WIDENED[values[name].dtype])

    def release(self) -> None:
        if self.values and any(isinstance(v, Saved | list) for v in self.values.values()):
            self.values = None


class ReductionCall(Call):
    lanes: tuple[int, ...]
    axes: tuple[int, ...]

    def pull(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        found = super().pull(grads, wanted)
        return [
            g if g is None or g._data.shape == self.lanes else expand(g, self.lanes) for g in found
        ]

    def _prepare(self, values: Arguments) -> None:
        super()._prepare(values)
        assert isinstance(self.op, Reduction)
        kept = list(self.lanes)
        for axis in () if self.op.keeps_lanes else self.axes:
            kept[axis] = 1
        for name in ("grad", "second_grad", *_RESULTS):
            # A 0-dim tensor broadcasts as it is.
            if values.get(name) is not None and (values[name].ndim or name != "grad"):
                values[name] = values[name].reshape(kept)
        for name in self.op.operands:
            if values.get(name) is not None and values[name]._data.shape != self.lanes:
                values[name] = values[name].expand(self.lanes)
        values["dim"] = self.op.kernel_dim(self.axes)
        values["count"] = math.prod([self.lanes[axis] for axis in self.axes])


def _saved(value: Any) -> object:
    if value.__class__ is Tensor:
        return Saved(value)
    if value.__class__ is tuple and value and value[0].__class__ is Tensor:
        return [Saved(item) for item in value]
    return value


def record(op: Op, arguments: Arguments, result: Any) -> Any:
    """Put the result of a call with tracked operands into the graph, and return it."""
    outputs = (result,) if result.__class__ is Tensor else result
    key = outputs[0]._key
    if key % ON_GPU < _FIRST_INEXACT or key & TRACKED or op.detaches:
        return result  # It has no gradient, or it is one of the operands.
    node = object.__new__(ReductionCall if isinstance(op, Reduction) else Call)
    edges: list[Edge] = []
    formulas: list[tuple[Formula | None, int]] = []
    values: Arguments = {}
    is_uniform = outputs[0].dtype not in WIDENED
    for name in op.operands:
        value = arguments[name]
        if value.__class__ is Tensor:
            is_uniform = is_uniform and value._key & ~TRACKED == key
            if value._key & TRACKED:
                edges.append(edge_of(value))
                formulas.append((op.derivatives.get(name), 0))
        elif value.__class__ is tuple:
            for place, item in enumerate(value):
                if item._key & TRACKED:
                    edges.append(edge_of(item))
                    formulas.append((op.derivatives.get(name), place))
                    values["shapes"] = (
                        tuple([item._data.shape for item in value])
                        if len(edges) == 1
                        else values["shapes"]
                    )
        elif value is not None and op.rule is not None and op.rule.scalars != "wide":
            is_uniform = False
    for formula, _ in formulas:
        for name in formula.names if formula else ():
            if name in _RESULTS:
                values[name] = Saved(outputs[_RESULTS[name]], _RESULTS[name])
            elif name == "strides":
                values[name] = {each: arguments[each]._data.strides for each in op.operands}
            elif name in arguments and name not in values:
                values[name] = _saved(arguments[name])
    node.number, node.op, node.edges = next_number(), op, edges
    node.formulas, node.values = formulas, values
    if not is_uniform and isinstance(op, Pointwise | Reduction):
        compute = op.resolve(arguments, None).compute
        node.working = WIDENED.get(compute, compute)
    if isinstance(node, ReductionCall):
        assert isinstance(op, Reduction)
        node.lanes, node.axes = op.lanes_and_axes(arguments)
    if len(outputs) > 1:
        node.outputs = len(outputs)
    for index, output in enumerate(outputs):
        if output._key % ON_GPU >= _FIRST_INEXACT:
            attach(output, node, index)
    return result


def pulled_back(
    op: Op, arguments: Arguments, results: Gradients, grads: Gradients, names: Sequence[str]
) -> Gradients:
    """The gradients of these operands of a call that is not in the graph."""
    node = object.__new__(ReductionCall if isinstance(op, Reduction) else Call)
    node.op, node.formulas = op, [(op.derivatives.get(name), 0) for name in names]
    node.edges = [(None, 0, arguments[name]._data.shape, 0) for name in names]
    node.values = arguments | dict(zip(_RESULTS, results, strict=False))
    if isinstance(op, Pointwise | Reduction):
        compute = op.resolve(arguments, None).compute
        node.working = WIDENED.get(compute, compute)
        used = {name for formula, _ in node.formulas if formula for name in formula.names}
        node.values = {name: value for name, value in node.values.items() if name in used}
    if isinstance(node, ReductionCall) and isinstance(op, Reduction):
        node.lanes, node.axes = op.lanes_and_axes(arguments)
    return node.pull(grads, [True] * len(names))


hooks.record = record

"""Runs a group, and gives each result one node in the graph, whose backward pass is fused too.

A node saves only inputs of the group that its derivatives need, and computes the rest again.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorkit._autograd.engine import fitted_gradient
from tensorkit._autograd.graph import Gradients, Node, Saved, attach, edge_of, released
from tensorkit._autograd.modes import mode
from tensorkit._autograd.recording import pulled_back
from tensorkit._backends import placement
from tensorkit._backends.arrays import storage_of
from tensorkit._compile.groups import Group, Scalar, Scalars, Step, Value, computed
from tensorkit._compile.replay import Replays
from tensorkit._compile.trace import Tensors
from tensorkit._core.history import ON_DASK, TRACKED, grad_mode
from tensorkit._core.op import Arguments
from tensorkit._core.promotion import promotion
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._ops.shape import expand, reshape


class _Part(NamedTuple):
    """The steps of a group that lie between one result and the tensors before it."""

    group: Group
    result: Value
    steps: tuple[int, ...]
    ends: tuple[Value, ...]
    # Those of `ends` that a gradient reaches.
    reached: tuple[Value, ...]
    # Those whose elements the derivatives need.
    read: frozenset[Value]


def _is_tracked(group: Group, value: Value) -> bool:
    source = group.inputs[value.output] if value.step < 0 else group.steps[value.step]
    return source.is_tracked and group.dtype_of(value).is_floating_point


def _names_read(group: Group, step: Step) -> set[str]:
    tracked = [name for name, source in step.sources if _is_tracked(group, source)]
    formulas = filter(None, map(step.op.derivatives.get, tracked))
    return {name for formula in formulas for name in formula.names}


def _blank(group: Group, value: Value) -> Tensor[Any]:
    """Stands for a tensor of which only the dtype and shape matter."""
    one = placement.empty((), storage_of(group.dtype_of(value)), group.device)
    return wrap(np.broadcast_to(one, group.shape_of(value)))


@lru_cache(maxsize=512)
def _parts_of(group: Group) -> list[_Part | None]:
    stored = {value for value, _ in group.results}

    def part_of(result: Value) -> _Part:
        needed, flowing, ends = {result.step}, {result.step}, dict[Value, bool]()
        for number in range(result.step, -1, -1):
            for _, source in group.steps[number].sources if number in needed else ():
                flows = number in flowing and _is_tracked(group, source)
                if source.step < 0 or source in stored:
                    ends[source] = flows or ends.get(source, False)
                else:
                    needed.add(source.step)
                    flowing |= {source.step} if flows else set()
        reached = tuple([end for end, flows in ends.items() if flows])
        read: set[Value] = set()
        for number in sorted(needed, reverse=True):
            step = group.steps[number]
            names = _names_read(group, step) if number in flowing else set()
            is_read = names & {"result", "second"} or any(x.step == number for x in read - stored)
            read.update([source for name, source in step.sources if is_read or name in names])
        return _Part(group, result, tuple(sorted(needed)), tuple(ends), reached, frozenset(read))

    return [part_of(value) if _is_tracked(group, value) else None for value, _ in group.results]


def _arguments_of(step: Step, tensors: dict[Value, Tensor[Any]], scalars: Scalars) -> Arguments:
    return {
        name: tensors[x]
        if isinstance(x, Value)
        else scalars.given[x.place]
        if isinstance(x, Scalar)
        else x
        for name, x in step.arguments
    }


def _recomputed(step: Step, arguments: Arguments) -> Tensors:
    if "result_shape" not in dict(step.values):
        result = step.op.run(arguments.copy(), None)
        return [result] if isinstance(result, Tensor) else result
    source = arguments["input"]
    is_stretched = source.numel() != math.prod(step.shape)
    view = (expand if is_stretched else reshape)(source, step.shape)
    return [view if step.is_tracked else view.detach()]


def _pulled(
    part: _Part, ends: Tensors, scalars: Scalars, grad: Tensor[Any], wanted: Sequence[Value]
) -> list[Tensor[Any] | None]:
    group, tensors = part.group, dict(zip(part.ends, ends, strict=True))
    calls, leading = [], set(wanted)
    for number in part.steps:
        step = group.steps[number]
        arguments = _arguments_of(step, tensors, scalars)
        with mode(grad_mode.enabled and step.is_tracked):
            results = _recomputed(step, arguments)
        outputs = [Value(number, output) for output in range(len(results))]
        tensors = dict(zip(outputs, results, strict=True)) | tensors
        if step.is_tracked and any(source in leading for _, source in step.sources):
            leading.update([x for x in outputs if _is_tracked(group, x) and x not in part.ends])
            calls.append((step, arguments, outputs, results))
    grads = {part.result: grad}
    for step, arguments, outputs, results in reversed(calls):
        arrived = [None if output in part.ends else grads.pop(output, None) for output in outputs]
        sources = {name: source for name, source in step.sources if source in leading}
        if all(each is None for each in arrived):
            continue
        if "result_shape" in dict(step.values):
            shape, (only,) = group.shape_of(sources["input"]), arrived
            assert only is not None
            found: Gradients = [only.reshape(shape) if only.numel() == math.prod(shape) else only]
        else:
            found = pulled_back(step.op, arguments, results, arrived, list(sources))
        for source, each in zip(sources.values(), found, strict=True):
            if each is not None:
                key = tensors[source]._key & ~(TRACKED | ON_DASK)
                each = fitted_gradient(each, group.shape_of(source), key)
                grads[source] = grads[source] + each if source in grads else each
    return [grads.get(end) for end in wanted]


class Fused(Node):
    name = "a compiled function"
    part: _Part
    scalars: Scalars
    saved: list[Saved | None] | None

    def pull(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if self.saved is None:
            raise released(self)
        part, scalars, pairs = self.part, self.scalars, zip(self.saved, self.part.ends, strict=True)
        ends = [x.restored(self) if x else _blank(part.group, end) for x, end in pairs]
        chosen = tuple([end for end, flag in zip(part.reached, wanted, strict=True) if flag])
        (grad,) = grads
        assert grad is not None
        key = part, chosen, repr(scalars.given)
        with promotion("standard"):
            found = _BACKWARD.run(
                key, [*ends, grad], lambda: _pulled(part, ends, scalars, grad, chosen)
            )
        return list(map(dict(zip(chosen, found, strict=True)).get, part.reached))

    def release(self) -> None:
        if self.saved and any(self.saved):
            self.saved = None


def run_group(group: Group, inputs: Tensors, scalars: Scalars, results: Tensors) -> None:
    """Give each of `results` its elements and its place in the graph."""
    for result, array in zip(results, computed(group, inputs, scalars), strict=True):
        result._data = array
    if not any(result._key & TRACKED for result in results):
        return
    tensors = {Value(-1, place): tensor for place, tensor in enumerate(inputs)}
    rows = zip(group.results, results, _parts_of(group), strict=True)
    for (value, _), result, part in sorted(rows, key=lambda row: row[0]):
        if part is not None:
            node = Fused([edge_of(tensors[end]) for end in part.reached])
            node.part, node.scalars = part, scalars
            node.saved = [Saved(tensors[end]) if end in part.read else None for end in part.ends]
            attach(result, node)
        tensors[value] = result


_BACKWARD = Replays(run_group, capacity=256)

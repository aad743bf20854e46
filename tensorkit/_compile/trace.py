"""The run of one compiled function: it defers what it can, and computes what something needs.

The function's own Python code runs, and whatever reads or writes a tensor outside an op first calls
`settle`. So branches, writes and random numbers behave as they do without it.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from tensorkit._codegen.expressions import Inexpressible
from tensorkit._compile.deferring import deferred
from tensorkit._compile.groups import Group, Scalars, gathered
from tensorkit._compile.pending import Call, Pending, ancestry, pending_of
from tensorkit._core.batched import physical_of
from tensorkit._core.composite import Composite
from tensorkit._core.history import (
    BATCHED,
    ON_DASK,
    TRACKED,
    add_view,
    grad_mode,
    history_of,
    hooks,
    traces,
)
from tensorkit._core.mutation import Destination
from tensorkit._core.op import Arguments, Op
from tensorkit._core.pointwise import Pointwise
from tensorkit._core.tensor import Tensor
from tensorkit._errors import TransformError
from tensorkit._ops.basics import contiguous

Tensors = Sequence[Tensor[Any]]
# These bound one kernel's size, its time to compile and our own recursion.
_DEEPEST, _MOST_INPUTS = 160, 24


class Listener(Protocol):
    """Is told of all the work that a trace does."""

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None: ...
    def ran_group(
        self, group: Group, inputs: Tensors, scalars: Scalars, results: Tensors
    ) -> None: ...
    def saw_effect(self) -> None: ...


class _Current(threading.local):
    trace: Trace | None = None
    # Whether the trace is doing real work, which must not come back to it.
    is_paused = False


current = _Current()


@contextmanager
def _paused(grad_enabled: bool) -> Iterator[None]:
    before = current.is_paused, grad_mode.enabled
    current.is_paused, grad_mode.enabled = True, grad_enabled
    try:
        yield
    finally:
        current.is_paused, grad_mode.enabled = before


def _connected(wanted: list[Pending]) -> list[list[Pending]]:
    """The sets of them that share some work."""
    parts: list[tuple[set[Call], list[Pending]]] = []
    for pending in wanted:
        calls, members = {x.call for x in ancestry([pending])}, [pending]
        for part in [part for part in parts if not calls.isdisjoint(part[0])]:
            parts.remove(part)
            calls, members = calls | part[0], part[1] + members
        parts.append((calls, members))
    return [members for _, members in parts]


class Trace:
    def __init__(
        self, listener: Listener, run_group: Callable[[Group, Tensors, Scalars, Tensors], None]
    ) -> None:
        self._listener, self._run_group = listener, run_group
        self._made: list[weakref.ref[Tensor[Any]]] = []

    def _waiting(self) -> list[Tensor[Any]]:
        """The deferred tensors that the program still has, oldest first."""
        found = [x for made in self._made if (x := made()) is not None and pending_of(x)]
        self._made = list(map(weakref.ref, found))
        return found

    @contextmanager
    def running(self) -> Iterator[None]:
        before = current.trace, current.is_paused
        current.trace, current.is_paused = self, False
        traces.append(self)
        try:
            yield
        finally:
            try:
                self.compute(self._waiting())  # The results, and whatever else was kept.
            finally:
                traces.remove(self)
                current.trace, current.is_paused = before

    def run(self, op: Op, arguments: Arguments, destination: Destination | None) -> Any:
        if destination is not None:
            return self._write(op, arguments, destination)
        if op is contiguous and (x := pending_of(arguments["input"])) and x.flags.c_contiguous:
            return arguments["input"]
        if results := self._defer(op, arguments):
            self._made += map(weakref.ref, results)
            return op.finish(results, None)
        self.compute(op.tensors(arguments))
        with _paused(grad_mode.enabled):
            result = op.run(arguments.copy(), None)
        self._listener.ran_op(op, arguments, [result] if isinstance(result, Tensor) else result)
        return result

    def _defer(self, op: Op, arguments: Arguments) -> list[Tensor[Any]]:
        tensors = op.tensors(arguments)
        if any(tensor._key & ON_DASK for tensor in tensors):
            # A task sees one block, so it could not reduce or rearrange the others.
            self.compute([tensor for tensor in tensors if not tensor._key & ON_DASK])
        try:
            results = deferred(op, arguments)
            pending = pending_of(results[0])
            assert pending is not None
            if pending.call.depth <= _DEEPEST and len(pending.call.leaves) <= _MOST_INPUTS:
                return results
            self.compute(tensors)
            return deferred(op, arguments)
        except Inexpressible:
            return []

    def _write(self, op: Op, arguments: Arguments, destination: Destination) -> Any:
        target = destination.target
        old = pending_of(target) if destination.in_place and isinstance(op, Pointwise) else None
        is_private = old and not (old.is_view or old.has_views or target._key & ON_DASK)
        is_plain = not any(tensor._key & BATCHED for tensor in op.tensors(arguments))
        if old and is_private and is_plain and (grad_mode.enabled or not target._key & TRACKED):
            # Nothing else can see its memory, so the tensor can simply stand for the new value.
            for result in self._defer(op, arguments):
                new = pending_of(result)
                if new and pending_of(target) and (new.shape, new.kind) == (old.shape, old.kind):
                    new.owner, new.strides, old.owner = old.owner, old.strides, None
                    target._data, target._key = new, result._key
                    return target
        self.compute(list(map(physical_of, op.tensors(arguments))))
        for each in target if isinstance(target, tuple | list) else [target]:
            if isinstance(each, Tensor):
                self.settle(each, changes=True)
        with _paused(grad_mode.enabled):
            return op.run(arguments, destination)

    def settle(self, tensor: Tensor[Any] | None, changes: bool) -> None:
        self._listener.saw_effect()
        if tensor is None:
            return
        tensor = physical_of(tensor)
        self.compute([tensor])
        if changes:
            self.compute(self._readers_of(tensor))

    def _readers_of(self, tensor: Tensor[Any]) -> list[Tensor[Any]]:
        waiting, reads = self._waiting(), set[Pending]()
        for pending in ancestry([x for x in map(pending_of, waiting) if x]):
            for _, source in pending.call.sources():
                if source in reads if isinstance(source, Pending) else _aliases(source, tensor):
                    reads.add(pending)
        return [x for x in waiting if pending_of(x) in reads]

    def compute(self, tensors: Tensors) -> None:
        needed = {x for x in map(pending_of, tensors) if x}
        if not needed:
            return
        wanted, views = list[Pending](), list[Pending]()
        held = []  # So that the collector cannot take one meanwhile.
        for pending in reversed(ancestry([x for x in map(pending_of, tensors) if x])):
            # The program may ask for the gradient at a tensor that it has, so the graph must pass
            # through it. And what it has is not computed a third time.
            tensor, call = pending.tensor(), pending.call
            if tensor is not None and (pending in needed or call.is_tracked or call.has_run):
                held.append(tensor)
                (views if pending.is_view else wanted).insert(0, pending)
                needed |= {
                    x for _, x in call.sources() if pending.is_view and isinstance(x, Pending)
                }
            call.has_run = True
        for part in _connected(wanted):
            self._compute_group(part)
        for view in views:
            self._take_view(view)

    def _compute_group(self, wanted: list[Pending]) -> None:
        results = [x for pending in wanted if (x := pending.tensor()) is not None]
        group, inputs, scalars = gathered(wanted, results[0].device)
        with _paused(True):
            self._run_group(group, inputs, scalars, results)
        for pending, result in zip(wanted, results, strict=True):
            pending.computed = result
            del pending.call  # It holds the inputs, which may now be freed.
        self._listener.ran_group(group, inputs, scalars, results)

    def _take_view(self, pending: Pending) -> None:
        tensor, call = pending.tensor(), pending.call
        assert tensor is not None
        arguments = call.arguments | dict(call.sources())
        with _paused(call.is_tracked):
            view = call.op.run(arguments.copy(), None)
            tensor._data, tensor._key, tensor._history = view._data, view._key, view._history
            self._listener.ran_op(call.op, arguments, [tensor])
        if (base := history_of(tensor).base) is not None:
            add_view(history_of(base), tensor)
        pending.computed = tensor


def _aliases(a: Tensor[Any], b: Tensor[Any]) -> bool:
    if (a._key | b._key) & ON_DASK or a.device is not b.device:
        return a is b
    return bool(np.may_share_memory(a._data, b._data))


def _trace_for(tensors: Tensors) -> Trace | None:
    if current.trace is None and any(map(pending_of, tensors)):
        raise TransformError("got a tensor from a compiled function that another thread is running")
    return None if current.is_paused else current.trace


def _run_traced(op: Op, arguments: Arguments, destination: Destination | None) -> Any:
    # A composite comes here with a destination. The ops that it calls are traced in turn.
    trace = None if isinstance(op, Composite) else _trace_for(op.tensors(arguments))
    return NotImplemented if trace is None else trace.run(op, arguments, destination)


def _settle(tensor: Tensor[Any] | None, changes: bool) -> None:
    if trace := _trace_for([] if tensor is None else [tensor]):
        trace.settle(tensor, changes)


hooks.run_traced, hooks.settle = _run_traced, _settle

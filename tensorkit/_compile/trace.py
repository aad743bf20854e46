"""The run of one compiled function: it defers what it can, and computes what something needs.

The function's own Python code runs, and whatever reads or writes a tensor outside an op gets
its array from `readable` or `writable`. So branches, writes and random numbers behave as they do
without it.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Collection
from typing import Any, Protocol, TypeVar

from tensorkit._backends.interrupts import call_with_cleanup, call_with_lock
from tensorkit._codegen.expressions import Inexpressible
from tensorkit._compile.deferring import defer_call, watch
from tensorkit._compile.gradients import Recorder
from tensorkit._compile.groups import Work, gather_work, run_work
from tensorkit._compile.pending import Lost, Pending, Tensors, ancestry, pending_of
from tensorkit._compile.snapshots import Snapshots
from tensorkit._compile.storing import Stored, connected_components, next_to_store
from tensorkit._core.flags import BATCHED, DEFERRED, ON_DASK, TRACKED, grad_mode, state
from tensorkit._core.record import (
    Observer,
    add_view,
    bump_version,
    observers_of,
    readable,
    writable,
)
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.handlers import Handler, dispatch, register
from tensorkit._dispatch.kinds.pointwise import Pointwise
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dispatch.writes import Destination, dispatch_write
from tensorkit._ops.creation.basics import clone, contiguous

_Result = TypeVar("_Result")
# These bound one kernel's size, its time to compile and our own recursion.
_DEEPEST, _MOST_INPUTS, _MOST_RESULTS = 160, 24, 24
_LEAST_ROOM = 256


class Listener(Protocol):
    """Is told of all the work that a trace does."""

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None: ...
    def ran_group(self, work: Work, results: Tensors) -> None: ...
    def ran_write(self) -> None: ...
    def saw_effect(self) -> None: ...


class _Current(threading.local):
    trace: Trace | None = None
    # Whether this thread is doing real work for a trace, which must not come back to one.
    is_paused = False


_current = _Current()
_traces: weakref.WeakSet[Trace] = weakref.WeakSet()


def _call_paused(grad_enabled: bool, function: Callable[..., _Result], *args: object) -> _Result:
    before = _current.is_paused, grad_mode.enabled, state.mode

    def work() -> _Result:
        _current.is_paused, grad_mode.enabled, state.mode = (
            True,
            grad_enabled,
            before[2] & ~DEFERRED,
        )
        return function(*args)

    def restore() -> None:
        _current.is_paused, grad_mode.enabled, state.mode = before

    return call_with_cleanup(work, restore)


def run_traced(function: Callable[[], _Result], listener: Listener | None = None) -> _Result:
    """`function()`, with its ops fused. Inside another such call, they fuse with the caller's."""
    if _current.trace is not None or _current.is_paused:
        return function()
    trace = Trace(listener)

    def work() -> _Result:
        _current.trace, state.mode = trace, state.mode | DEFERRED
        return function()

    def finish() -> None:
        _current.trace, state.mode = None, state.mode & ~DEFERRED
        trace.finish()

    return call_with_cleanup(work, finish)


class Trace:
    """Only its own thread defers calls. Any thread may have it compute them, under its lock."""

    def __init__(self, listener: Listener | None) -> None:
        self.lock, self._listener, self._snapshots = threading.RLock(), listener, Snapshots()
        self._made: list[weakref.ref[Tensor[Any]]] = []
        # The lists of observers that it has joined, and how many may gather before it tidies them.
        self._observed: list[list[Observer]] = []
        self._room = _LEAST_ROOM
        _traces.add(self)

    def _owned(self, tensors: Tensors) -> list[Pending]:
        return [x for x in map(pending_of, tensors) if x and x.trace is self]

    def _waiting(self) -> list[Tensor[Any]]:
        """The deferred tensors that the program still has, oldest first."""
        found = [x for made in self._made if (x := made()) is not None and pending_of(x)]
        self._made = list(map(weakref.ref, found))
        return found

    def finish(self) -> None:
        """Compute the results and whatever else was kept. Ctrl-C waits for that."""
        failure: BaseException | None = None
        while waiting := call_with_lock(self.lock, self._waiting):
            try:
                if isinstance(failure, Exception):
                    self._compute_or_lose(waiting[0])
                else:
                    self.compute(waiting)
            except BaseException as error:
                failure = error
        call_with_lock(self.lock, self._stop_observing)
        if failure is not None:
            raise failure

    def _compute_or_lose(self, tensor: Tensor[Any]) -> None:
        try:
            self.compute([tensor])
        except Exception:
            tensor._data = Lost()

    def run(self, op: Op, arguments: Arguments, destination: Destination | None) -> Any:
        if destination is not None:
            return self._write(op, arguments, destination)
        if op is contiguous and (x := pending_of(arguments["input"])) and x.flags.c_contiguous:
            return arguments["input"]
        if results := call_with_lock(self.lock, self._start, op, arguments):
            return op.finish(results, None)
        self.compute(op.tensors(arguments))
        result = _call_paused(grad_mode.enabled, op.run, arguments.copy(), None)
        if self._listener:
            self._listener.ran_op(op, arguments, [result] if isinstance(result, Tensor) else result)
        return result

    def _start(self, op: Op, arguments: Arguments) -> Tensors:
        if len(self._observed) > self._room:
            self._tidy()
        results = self._defer(op, arguments)
        if results:
            self._made += map(weakref.ref, results)
            watch(self._owned(results)[0].call, arguments, results)
        return results

    def _defer(self, op: Op, arguments: Arguments) -> Tensors:
        tensors = op.tensors(arguments)
        if any(tensor._key & ON_DASK for tensor in tensors):
            # A task sees one block, so it could not reduce or rearrange the others.
            self.compute([tensor for tensor in tensors if not tensor._key & ON_DASK])
        try:
            results = defer_call(op, arguments, self, self._snapshots)
            call = self._owned(results)[0].call
            if call.depth <= _DEEPEST and len(call.leaves) <= _MOST_INPUTS:
                return results
            self.compute(tensors)
            return defer_call(op, arguments, self, self._snapshots)
        except Inexpressible:
            return []

    def _write(self, op: Op, arguments: Arguments, destination: Destination) -> Any:
        is_update = destination.in_place and isinstance(op, Pointwise)
        if is_update and call_with_lock(self.lock, self._update, op, arguments, destination.target):
            return destination.target
        self.compute(op.tensors(arguments))
        for target in _targets(destination):
            writable(target)
        if self._listener:
            self._listener.ran_write()
        return _call_paused(grad_mode.enabled, op.run, arguments, destination)

    def _update(self, op: Op, arguments: Arguments, target: Tensor[Any]) -> bool:
        """Let a tensor whose memory nothing else can see stand for its new value."""
        old, tensors = pending_of(target), op.tensors(arguments)
        if (
            old is None
            or old.is_view
            or old.has_views
            or any(tensor._key & (BATCHED | ON_DASK) for tensor in tensors)
            or (target._key & TRACKED and not grad_mode.enabled)
        ):
            return False
        if grad_mode.enabled and any(tensor._key & TRACKED for tensor in tensors):
            before = clone(target)  # Eager's derivative reads a copy too.
            arguments = {name: before if x is target else x for name, x in arguments.items()}
        results = self._owned(self._defer(op, arguments))
        if not results or pending_of(target) is None:
            return False
        (new,) = results
        if (new.shape, new.kind) != (old.shape, old.kind):
            return False
        new.owner, new.strides, new.order = old.owner, old.strides, old.order
        target._data, target._key = new, new.key | DEFERRED
        bump_version(target)
        watch(new.call, arguments, [target])
        return True

    def _note_effect(self) -> None:
        if self._listener and _current.trace is self:
            self._listener.saw_effect()

    def materialize(self, tensor: Tensor[Any]) -> None:
        if not _current.is_paused:
            self._note_effect()
            self.compute([tensor])

    def observe(self, tensor: Tensor[Any]) -> None:
        """Hear of a change to a tensor that a deferred call reads, from any thread."""
        observers = observers_of(tensor)
        if self not in observers:
            self._observed.append(observers)
            observers.append(self)

    def _stop_observing(self, keep: Collection[int] = ()) -> None:
        for observers in self._observed:
            if id(observers) not in keep and self in observers:
                observers.remove(self)
        self._observed = [observers for observers in self._observed if id(observers) in keep]

    def _tidy(self) -> None:
        calls = [pending.call for pending in ancestry(self._owned(self._waiting()))]
        read = [x for call in calls for _, x in call.sources() if isinstance(x, Tensor)]
        self._stop_observing({id(observers_of(tensor)) for tensor in read})
        self._room = 2 * len(self._observed) + _LEAST_ROOM

    def before_change(self, tensor: Tensor[Any]) -> None:
        if not _current.is_paused:
            self._note_effect()
            self.compute(call_with_lock(self.lock, self._readers_of, tensor))

    def after_write(self, tensor: Tensor[Any]) -> None:
        pass

    def _readers_of(self, tensor: Tensor[Any]) -> Tensors:
        waiting, reads = self._waiting(), set[Pending]()
        for pending in ancestry(self._owned(waiting)):
            for _, source in pending.call.sources():
                if source in reads if isinstance(source, Pending) else _aliases(source, tensor):
                    reads.add(pending)
        return [x for x in waiting if pending_of(x) in reads]

    def compute(self, tensors: Tensors) -> None:
        # To take the lock for another trace's tensors could deadlock with that trace's thread.
        if self._owned(tensors):
            call_with_lock(self.lock, _call_paused, True, self._compute, tensors)

    def _compute(self, tensors: Tensors) -> None:
        for start in range(0, len(tensors), _MOST_RESULTS):
            while needed := self._owned(tensors[start : start + _MOST_RESULTS]):
                stored = next_to_store(needed)
                for part in connected_components([x for x in stored if not x.is_view]):
                    self._compute_group({pending: stored[pending] for pending in part})
                for pending, tensor in stored.items():
                    if pending.is_view:
                        self._take_view(pending, tensor)

    def _compute_group(self, stored: Stored) -> None:
        results = list(stored.values())
        work = gather_work(list(stored), results[0].device)
        recorder = Recorder(work, results, run_traced)
        for place, (pending, array) in enumerate(zip(stored, run_work(work), strict=True)):
            recorder.attach(place)
            self.observe(results[place])
            pending.fill(results[place], array)
        if self._listener:
            self._listener.ran_group(work, results)

    def _take_view(self, pending: Pending, tensor: Tensor[Any]) -> None:
        call = pending.call
        arguments = call.arguments | dict(call.sources())
        view = _call_paused(call.is_tracked, call.op.run, arguments.copy(), None)
        tensor._key, tensor._version, tensor._history = (
            view._key | DEFERRED,
            view._version,
            view._history,
        )
        tensor._base, tensor._edge = view._base, view._edge
        if tensor._base is not None:
            add_view(tensor)
        pending.fill(tensor, view._data)
        if self._listener:
            self._listener.ran_op(call.op, arguments, [tensor])


def _aliases(a: Tensor[Any], b: Tensor[Any]) -> bool:
    return observers_of(a) is observers_of(b)


def _targets(destination: Destination | None) -> Tensors:
    target = None if destination is None else destination.target
    items = target if isinstance(target, tuple | list) else [target]
    return [item for item in items if isinstance(item, Tensor)]


@register
class Deferrer(Handler):
    """It gets every call of a thread that is tracing, and any call with a deferred tensor."""

    flag = DEFERRED

    def call(self, op: Op, arguments: Arguments, below: int) -> Any:
        return self.call_into(op, arguments, None, below)

    def call_into(
        self, op: Op, arguments: Arguments, destination: Destination | None, below: int
    ) -> Any:
        own = _current.trace if state.mode & DEFERRED else None
        for tensor in op.tensors(arguments):
            if (pending := pending_of(tensor)) is None or pending.trace is not own:
                readable(tensor)
        if own is not None:
            return own.run(op, arguments, destination)
        return dispatch(op, arguments, destination, below)

    def write(self, target: Tensor[Any], source: Tensor[Any], is_update: bool, below: int) -> None:
        readable(source)
        writable(target)
        _call_paused(grad_mode.enabled, dispatch_write, target, source, is_update, below)


def _renew_locks() -> None:
    for trace in _traces:
        if trace is not _current.trace:
            trace.lock = threading.RLock()  # The child has no thread that could release it.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)

"""One recorded call: its steps, what it leaves behind, and the conditions for replaying it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._backends.interrupts import call_with_cleanup
from tensorkit._backends.layout import may_overlap
from tensorkit._backends.ownership import owner_of
from tensorkit._core.flags import RECORDING, TRACKED, state
from tensorkit._core.tensor import Tensor
from tensorkit._errors import TransformError
from tensorkit._static.arguments import StandIn, Unrecordable, facts_of, map_tensors
from tensorkit._static.captures import Captures
from tensorkit._static.guards import Link, quick_test
from tensorkit._static.memory import Buffer, Origin, is_array
from tensorkit._static.recorder import Recorder
from tensorkit._static.results import Results

# Eager's plans make a graph of this many nodes, and go back through it, sooner than a replay does.
_LONG_GRAPH = 4


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # From the arguments: the tensors, and the objects that count by their identity.
    tensors: list[Tensor[Any]]
    objects: list[object]


class Recording:
    def __init__(self, recorder: Recorder, call: Call, result: object) -> None:
        """It raises `Unrecordable` if no later call could be replayed from it."""
        self.steps, self.buffers = recorder.steps, recorder.buffers
        self.results = Results(recorder, result)
        if recorder.obstacle:
            raise Unrecordable(recorder.obstacle)
        _check_nothing_is_kept(recorder, call)
        nodes = len(self.results.nodes)
        if nodes >= _LONG_GRAPH and 3 * nodes > len(self.steps):
            raise Unrecordable(
                "most of its work is left for a later backward pass; call backward inside it, or "
                "use no_grad"
            )
        self.given = [buffer for _, buffer in recorder.given]
        self.versions = list(recorder.versions.values())
        pairs = enumerate(zip(call.tensors, recorder.given, strict=False))
        self._pinned = [(place, x) for place, (x, (y, _)) in pairs if x is y]
        self._grads = [
            (use.owner, use.facts, use.before if use.facts is None else None)
            for use in recorder.grads.values()
            if use.is_read
        ]
        self._captures = recorder.captures
        self._unfound = list(recorder.used.values())
        self._used = [x for x in recorder.bound if id(x) in recorder.captures.objects]
        self._used += [use.tensor for use in recorder.grads.values() if type(use.owner) is not int]
        self._used += [x for x in self.results.tensors if isinstance(x, Tensor)]
        for tensor in recorder.captures.tensors.values():
            if is_array(tensor._data) and (home := recorder.home_of(tensor._data)):
                self._used += [tensor] * (home[0].origin is Origin.CAPTURED)
        self._answers = recorder.answers
        self.watch(recorder.captures.settings())
        self._make_guards(())
        if not self._holds_after_call():
            raise Unrecordable("it replaces a tensor or changes an option that it has captured")
        self._by_owner: defaultdict[int, list[Buffer]] = defaultdict(list)
        for buffer in self.buffers:
            if buffer.origin is Origin.CAPTURED:
                self._by_owner[id(buffer.anchor)].append(buffer)
        self._writes_outside = any(x.is_written and x.is_outside for x in self.buffers)

    def _make_guards(self, more: Sequence[Tensor[Any]]) -> None:
        guards, self.flags = self._captures.guards([*self._used, *more])
        self._guards = guards
        self._test: Callable[[], bool] = lambda: all(map(Link.holds, guards))

    def _holds(self) -> bool:
        return self._test() and all(map(_is_unchanged, self._answers))

    def _holds_after_call(self) -> bool:
        for link in self.flags:
            link.holder[link.key] = not link.value
        holds = self._holds()
        for link in self.flags:
            link.holder[link.key] = link.value
        return holds

    def watch(self, settings: Sequence[Link]) -> None:
        """Have a change in one of these bring on a check, unless it has changed already."""
        self.settings = [link for link in settings if link.holds()]
        self.is_undisturbed = quick_test(self.settings)

    def settle(self) -> None:
        """Once it is known which buffers are constants, keep only what a replay needs."""
        flags = self.flags
        self._make_guards([x for x, buffer in self._unfound if buffer.origin is Origin.CAPTURED])
        self.flags, self._test = flags, quick_test(self._guards)
        self.versions = [pair for pair in self.versions if pair[1].origin is Origin.CAPTURED]
        for buffer in self.buffers:
            buffer.snapshot = None
        del self._captures, self._unfound, self._used

    def inputs_for(self, tensors: list[Tensor[Any]]) -> list[Tensor[Any]] | None:
        """The arguments and then the gradients that it is given, if it serves this call."""
        if not self._holds():
            return None
        for place, tensor in self._pinned:
            if tensors[place] is not tensor:
                return None
        given = tensors.copy()
        for owner, facts, same in self._grads:
            history: Any = tensors[owner]._history if isinstance(owner, int) else owner
            grad = history and history.grad
            if facts is None:
                if grad is not same:
                    return None
            elif grad is None or facts_of(grad) != facts:
                return None
            else:
                given.append(grad)
        return given

    def has_aliases(self, given: Sequence[Tensor[Any]]) -> bool:
        """Whether two of its buffers meet on this call, while one of them is written to."""
        if not self._writes_outside:
            return False
        seen: dict[int, list[tuple[Array, Buffer]]] = {}
        for tensor, buffer in zip(given, self.given, strict=False):
            if buffer is None:
                continue
            array = tensor._data
            # CuPy's views may forget their base, so any two of its arrays are compared.
            owner = id(owner_of(array)) if type(array) is np.ndarray else 0
            others = seen.setdefault(owner, [])
            captured = self._by_owner.get(owner, ()) if owner else self.buffers
            for other, its in (*others, *[(x.anchor, x) for x in captured if x.anchor is not None]):
                if (buffer.is_written or its.is_written) and may_overlap(array, other):
                    return True
            others.append((array, buffer))
        return False


def _is_unchanged(answered: tuple[Callable[[], object], object]) -> bool:
    try:
        return bool(answered[0]() == answered[1])
    except Exception:  # Something is gone, or is now of another type.
        return False


def _check_nothing_is_kept(recorder: Recorder, call: Call) -> None:
    for own, tensor in Captures([call.function, *call.objects]).tensors.items():
        if own not in recorder.captures.tensors and is_array(tensor._data):
            home = recorder.home_of(tensor._data)
            if home is not None and home[0].origin is not Origin.CAPTURED:
                raise Unrecordable(
                    "it keeps a new tensor in a variable, a list or an attribute; write into an "
                    "existing one with copy_, or return it"
                )


class Outcome(NamedTuple):
    result: Any
    recording: Recording | None
    # Why there is none, and whether there never will be.
    obstacle: str = ""
    is_hopeless: bool = False


def record(call: Call, follows: bool) -> Outcome:
    """Make the call, in Python."""
    captures = Captures([call.function, *call.objects])
    recorder = Recorder(captures, follows)
    stand_ins: dict[int, StandIn] = {}
    for tensor in call.tensors:
        # A parameter that is also captured, as by an optimiser, must be the very same tensor.
        is_pinned = tensor._key & TRACKED and id(tensor) in captures.tensors
        if id(tensor) in stand_ins:
            recorder.given.append((stand_ins[id(tensor)].tensor, None))
        else:
            if not is_pinned:
                stand_ins[id(tensor)] = StandIn(tensor)
            recorder.add_argument(tensor, stand_ins.get(id(tensor)))
    args, kwargs = map_tensors(
        lambda x: stand_ins[id(x)].tensor if id(x) in stand_ins else x, (call.args, call.kwargs)
    )
    originals = {id(each.tensor): each.argument for each in stand_ins.values()}
    contents = _contents((args, kwargs))

    def work() -> Any:
        state.tape, state.mode = recorder, state.mode | RECORDING
        return call.function(*args, **kwargs)

    def stop() -> None:
        state.tape, state.mode = None, state.mode & ~RECORDING

    try:
        result = call_with_cleanup(work, stop)
        _check_containers(contents, _contents((args, kwargs)))
        if any(each.is_changed for each in stand_ins.values()):
            recorder.give_up("it changes the shape or the history of an argument")
        try:
            if recorder.obstacle:
                raise Unrecordable(recorder.obstacle)
            outcome = Outcome(None, Recording(recorder, call, result))
        except Unrecordable as error:
            outcome = Outcome(None, None, str(error), recorder.is_hopeless)
    finally:
        for each in stand_ins.values():
            each.hand_back()
    if any(id(x) in originals for x in _contents(result)):
        result = map_tensors(lambda x: originals.get(id(x), x), result)
    return outcome._replace(result=result)


def _contents(value: Any) -> list[object]:
    """The items of nested containers, with the keys of the dicts."""
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    elif hasattr(type(value), "__dataclass_fields__") and not callable(value):
        value = [getattr(value, name) for name in value.__dataclass_fields__]
    if isinstance(value, tuple | list):
        return [item for part in value for item in _contents(part)]
    return [value]


def _check_containers(before: list[object], after: list[object]) -> None:
    if list(map(id, before)) != list(map(id, after)):
        raise TransformError(
            "A function compiled with static=True has changed a list or a dict that it was given; "
            "return the new values, or write into its tensors in place"
        )

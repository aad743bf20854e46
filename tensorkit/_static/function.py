"""Chooses, for each call of a static function, whether to replay, record or check it.

Nothing is replayed until two recordings have agreed. Whatever stands in the way of a replay, the
call runs in Python and gives eager's result.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

from tensorkit._backends import caches
from tensorkit._backends.cpu import native
from tensorkit._backends.devices import DEFAULT_GPUS, get_default_device
from tensorkit._core.flags import grad_mode, state
from tensorkit._core.promotion import current_mode
from tensorkit._core.tensor import Tensor
from tensorkit._errors import TransformError, warn
from tensorkit._static.arguments import Identity, Unrecordable, signature_of
from tensorkit._static.comparing import OtherPath, difference
from tensorkit._static.explaining import explanation
from tensorkit._static.recording import Call, Recording, record
from tensorkit._static.replay import Declined, Replay

MOST_RECORDINGS = 32
# After this many calls in a row that something has kept from being replayed, it says so.
_PATIENCE = 8
# A recording costs many eager calls, so attempts that may be wasted grow ever further apart. Once
# it has all that it can keep they start so far apart, as a prime does not fall in step with a loop.
_RARELY = 17
# After this many calls a recording has been of use.
_PROVEN = 64
_functions: weakref.WeakSet[StaticFunction] = weakref.WeakSet()


def _forget() -> None:
    for function in list(_functions):
        function._entries, function._failures = {}, {}


caches.register(_forget)


def _is_power_of_two(number: int) -> bool:
    return not number & (number - 1)


class _Entry:
    def __init__(self, recording: Recording, now: int) -> None:
        self.recording, self.last_used = recording, now
        self.calls = 1
        self.replay: Replay | None = None


class StaticFunction:
    """The recordings of a function. It does not hold the function, which each call brings."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[_Entry]] = {}
        self._calls = self._refusals = 0
        # The calls since the last replay that had no recording.
        self._misses = 0
        # For a signature that could not be recorded: its calls since then, and the reason.
        self._failures: dict[Hashable, tuple[int, str]] = {}
        self._is_hopeless = self._has_warned = False
        _functions.add(self)

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Hashable, Call]:
        tensors: list[Tensor[Any]] = []
        objects: list[object] = []
        parts = [signature_of(arg, tensors, objects) for arg in args]
        if kwargs:
            parts.append((None, signature_of(kwargs, tensors, objects)))
        if len(tensors) > 1 and len({*map(id, tensors)}) < len(tensors):
            first = {id(tensor): place for place, tensor in enumerate(tensors)}
            parts.append((..., *[first[id(tensor)] for tensor in tensors]))
        device = get_default_device() if DEFAULT_GPUS else None
        owner = Identity(function.__self__) if type(function) is MethodType else None
        key = grad_mode.enabled, current_mode(), device, owner, *parts
        return key, Call(function, args, kwargs, tensors, objects)

    def __call__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if state.mode or state.tape is not None or self._is_hopeless:
            return function(*args, **kwargs)
        self._calls += 1
        entry = given = None
        try:
            key, call = self._call(function, args, kwargs)
            for entry in self._entries.get(key, ()):
                if (given := entry.recording.inputs_for(call.tensors)) is not None:
                    break
            if entry and given is not None and entry.recording.has_aliases(given):
                raise Unrecordable("it writes to memory that it is given twice, or also captures")
        except Unrecordable as error:
            self._miss(str(error))
            call = None
        if call is None:
            return function(*args, **kwargs)
        if entry is None or given is None:
            return self._start(key, call)
        entry.calls, entry.last_used = entry.calls + 1, self._calls
        if _is_power_of_two(entry.calls) or not entry.recording.is_undisturbed():
            return self._check(key, entry, call)
        replay = entry.replay = entry.replay or Replay(entry.recording)
        try:
            result = replay(given)
        except Declined as refusal:
            self._miss(str(refusal))
        else:
            self._misses = 0
            return result
        return function(*args, **kwargs)

    def _miss(self, obstacle: str) -> None:
        self._misses += 1
        is_due = (
            self._misses > (_PATIENCE if obstacle else 2 * MOST_RECORDINGS) or self._is_hopeless
        )
        if is_due and not self._has_warned:
            self._has_warned = True
            reason = obstacle or "its arguments or the tensors that it captures keep changing"
            warn(f"A function compiled with static=True runs in Python, because {reason}")

    def _start(self, key: Hashable, call: Call) -> Any:
        failures, obstacle = self._failures.get(key, (0, ""))
        is_due = _is_power_of_two(failures)
        if is_due and sum(map(len, self._entries.values())) >= MOST_RECORDINGS:
            self._refusals += 1
            turn, rest = divmod(self._refusals, _RARELY)
            is_due = not rest and _is_power_of_two(turn)
        if not is_due:
            self._fail(key, obstacle)
            return call.function(*call.args, **call.kwargs)
        result, recording, obstacle, self._is_hopeless = record(call, follows=False)
        if recording is not None and not recording.has_aliases(call.tensors):
            self._keep(key, _Entry(recording, self._calls))
        self._fail(key, obstacle)
        return result

    def _fail(self, key: Hashable, obstacle: str) -> None:
        """Count a call that was not replayed, against its signature if there is an obstacle."""
        if obstacle:
            if len(self._failures) > MOST_RECORDINGS and key not in self._failures:
                self._failures = {}
            self._failures[key] = self._failures.get(key, (0, ""))[0] + 1, obstacle
        self._miss(obstacle)

    def _keep(self, key: Hashable, entry: _Entry) -> None:
        # Other threads may be reading the table, so it is replaced and not changed.
        pairs = [(own, x) for own, entries in self._entries.items() for x in entries]
        pairs.sort(key=lambda pair: -pair[1].last_used)
        table: dict[Hashable, list[_Entry]] = {}
        for own, each in [(key, entry), *pairs[: MOST_RECORDINGS - 1]]:
            table.setdefault(own, []).append(each)
        self._entries = table

    def _drop(self, key: Hashable, entry: _Entry) -> None:
        rest = [each for each in self._entries.get(key, ()) if each is not entry]
        self._entries = self._entries | {key: rest}

    def _check(self, key: Hashable, entry: _Entry, call: Call) -> Any:
        """Run the Python, and compare what it does with the recording."""
        is_first = entry.calls == 2
        calls, entry.calls = entry.calls, entry.calls - 1  # Until it passes, it stays due.
        result, recording, obstacle, self._is_hopeless = record(call, is_first and native.can_run())
        if recording is None:
            self._drop(key, entry)
            self._fail(key, obstacle)
            return result
        try:
            change = difference(entry.recording, recording)
        except OtherPath:
            if is_first:
                entry.recording = recording
            entry.calls = 1 if is_first else calls
            return result
        if change is not None:
            self._drop(key, entry)
            raise TransformError(
                "A function compiled with static=True has done something else for the same "
                f"shapes, dtypes and plain arguments: {change}. Keep what changes in a tensor, "
                "or leave out static=True"
            )
        self._failures.pop(key, None)
        self._refusals *= calls != _PROVEN
        recording.watch(entry.recording.settings)
        if not is_first:
            entry.recording.watch(recording.settings)
        else:
            recording.settle()
            entry.recording = recording
        entry.calls = calls
        return result

    def explain(self, function: Callable[..., Any], args: Any, kwargs: Any) -> str:
        try:
            outcome = record(self._call(function, args, kwargs)[1], native.can_run())
        except Unrecordable as error:
            return f"Python runs it all, because {error}"
        if outcome.recording is None:
            return f"Python runs this call, because {outcome.obstacle}"
        return explanation(outcome.recording)

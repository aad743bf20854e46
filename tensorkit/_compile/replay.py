"""Records the work of a trace, and repeats it for other tensors without running any user code."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from tensorkit._compile.groups import Group, Scalars
from tensorkit._compile.trace import Listener, Tensors, Trace, current
from tensorkit._core.batched import running
from tensorkit._core.history import BATCHED, JAGGED, ON_DASK, grad_mode
from tensorkit._core.op import Arguments, Op
from tensorkit._core.promotion import current_mode
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType
from tensorkit._errors import TensorkitError
from tensorkit._transforms import trees

_Result = TypeVar("_Result")
RunGroup = Callable[[Group, Tensors, Scalars, Tensors], None]
_PLAIN_RESULTS = (type(None), bool, int, float, complex, str, DType)


class _Slot:
    def __init__(self, number: int) -> None:
        self.number = number


class _Action(NamedTuple):
    run: Callable[[Tensors], Tensors]
    inputs: list[int]
    outputs: list[int]
    # Whether the code may have learnt something from it besides its results.
    is_telling: bool = False


class _Diverged(Exception):
    """A result's shape depends on values, and is not what it was."""


def _layouts(tensors: Tensors) -> list[object]:
    return [(tensor._data.shape, tensor._data.strides) for tensor in tensors]


class _Recording:
    def __init__(self, tensors: Tensors, run_group: RunGroup) -> None:
        self.is_whole, self._run_group, self._count = True, run_group, 0
        self._slots: dict[int, tuple[weakref.ref[Tensor[Any]], int]] = {}
        self._actions: list[_Action] = []
        self._add(tensors)

    def _add(self, tensors: Tensors) -> list[int]:
        numbers = list(range(self._count, self._count + len(tensors)))
        self._slots |= {id(x): (weakref.ref(x), n) for x, n in zip(tensors, numbers, strict=True)}
        self._count += len(tensors)
        return numbers

    def _find(self, tensor: Tensor[Any]) -> int:
        reference, number = self._slots.get(id(tensor), (lambda: None, -1))
        self.is_whole &= reference() is tensor  # Or it came from somewhere that we cannot repeat.
        return number

    def saw_effect(self) -> None:
        self.is_whole = False

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None:
        if not self.is_whole:
            return
        operands = {name: arguments[name] for name in op.tensor_names}
        inputs = [self._find(x) for x in trees.leaves(operands) if isinstance(x, Tensor)]
        outline = trees.mapped(lambda x: _Slot(0) if isinstance(x, Tensor) else x, operands)
        options = {name: value for name, value in arguments.items() if name not in operands}
        self.is_whole &= not any(isinstance(x, Tensor) for x in trees.leaves(options))
        is_recording, layouts = grad_mode.enabled, _layouts(results)

        def run(tensors: Tensors) -> Tensors:
            remaining, before = iter(tensors), grad_mode.enabled
            given = trees.mapped(lambda x: next(remaining) if isinstance(x, _Slot) else x, outline)
            grad_mode.enabled = is_recording
            try:
                result = op.run(options | given, None)
            finally:
                grad_mode.enabled = before
            found: Tensors = [result] if isinstance(result, Tensor) else result
            if _layouts(found) != layouts:
                raise _Diverged
            return found

        is_telling = op.declares_batching and op.batching_rule is None
        self._actions.append(_Action(run, inputs, self._add(results), is_telling))

    def ran_group(self, group: Group, inputs: Tensors, scalars: Scalars, results: Tensors) -> None:
        keys, run_group = [result._key for result in results], self._run_group

        def run(tensors: Tensors) -> Tensors:
            made = [object.__new__(Tensor) for _ in keys]
            for tensor, key in zip(made, keys, strict=True):
                tensor._key, tensor._history = key, None
            run_group(group, tensors, scalars, made)
            return made

        self._actions.append(_Action(run, list(map(self._find, inputs)), self._add(results)))

    def finished(self, result: object) -> Callable[[Tensors], Any] | None:
        """A function from tensors like the first ones to the result, if nothing was missed."""
        leaves = trees.leaves(result)
        if not all(isinstance(leaf, (Tensor, *_PLAIN_RESULTS)) for leaf in leaves):
            return None
        outline = trees.mapped(
            lambda x: _Slot(self._find(x)) if isinstance(x, Tensor) else x, result
        )
        needed = {x.number for x in trees.leaves(outline) if isinstance(x, _Slot)}
        steps: list[tuple[_Action, set[int]]] = []
        for action in reversed(self._actions):
            if action.is_telling or not needed.isdisjoint(action.outputs):
                steps.insert(0, (action, {*action.inputs, *action.outputs} - needed))
                needed.update(action.inputs)

        def replay(tensors: Tensors) -> Any:
            slots = dict(enumerate(tensors))
            for (run, inputs, outputs, _), spent in steps:
                slots.update(zip(outputs, run([slots[n] for n in inputs]), strict=True))
                for number in spent:
                    del slots[number]
            return trees.mapped(lambda x: slots[x.number] if isinstance(x, _Slot) else x, outline)

        return replay if self.is_whole else None


class _Deaf:
    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None: ...
    def ran_group(
        self, group: Group, inputs: Tensors, scalars: Scalars, results: Tensors
    ) -> None: ...
    def saw_effect(self) -> None: ...


class Replays:
    """The latest recordings of one function."""

    def __init__(self, run_group: RunGroup, capacity: int) -> None:
        self._run_group, self._capacity = run_group, capacity
        self._known: dict[Hashable, Callable[[Tensors], Any]] = {}

    def __len__(self) -> int:
        return len(self._known)

    def traced(self, function: Callable[[], _Result], listener: Listener | None = None) -> _Result:
        with Trace(listener or _Deaf(), self._run_group).running():
            return function()

    def run(
        self,
        key: Hashable | None,
        tensors: Tensors,
        function: Callable[[], _Result],
        may_repeat: Callable[[_Result], bool] = lambda _: True,
    ) -> _Result:
        """`function()`, which must depend only on `tensors` and on what `key` describes."""
        if current.trace is not None and not current.is_paused:
            return function()  # Its ops fuse with those of the caller.
        if (
            key is None
            or running.levels
            or any(x._key & (BATCHED | JAGGED | ON_DASK) for x in tensors)
        ):
            return self.traced(function)
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        facts = [
            (x._key, x._data.shape, x._data.strides, x.device.index, places[id(x)]) for x in tensors
        ]
        key = key, grad_mode.enabled, current_mode(), *facts
        result: _Result
        if replay := self._known.get(key):
            try:
                result = replay(tensors)
            except (_Diverged, TensorkitError):
                pass  # It has changed nothing, and the function itself can say what is wrong.
            else:
                return result
        recording = _Recording(tensors, self._run_group)
        result = self.traced(function, recording)
        if (replay := recording.finished(result)) and may_repeat(result):
            for old in list(self._known)[: 1 - self._capacity]:
                self._known.pop(old, None)
            self._known[key] = replay
        return result

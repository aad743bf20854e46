"""One call of a compiled function, and its explanation."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from tensorkit._compile.captures import snapshot
from tensorkit._compile.gradients import run_group
from tensorkit._compile.groups import Group, Scalar, Scalars, Value, routine_of
from tensorkit._compile.replay import Replays
from tensorkit._compile.trace import Tensors
from tensorkit._core.history import ON_DASK
from tensorkit._core.op import Arguments, Op
from tensorkit._core.tensor import Tensor
from tensorkit._dtypes.classes import DType

_RECORDINGS = 64


def _typed(name: str, dtype: DType, shape: tuple[int, ...]) -> str:
    return f"{name}: {dtype._name}{list(shape)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class _Explanation:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[int, tuple[weakref.ref[Tensor[Any]], str]] = {}
        self._inputs = self._values = self._groups = 0

    def _name(self, tensor: Tensor[Any]) -> str:
        reference, name = self._names.get(id(tensor), (lambda: None, ""))
        if reference() is not tensor:
            name, self._inputs = f"x{self._inputs}", self._inputs + 1
            self._names[id(tensor)] = weakref.ref(tensor), name
            self.lines.append(f"input {_typed(name, tensor.dtype, tensor.shape)}")
        return name

    def _fresh(self) -> str:
        self._values += 1
        return f"t{self._values - 1}"

    def _call(self, op: Op, arguments: Arguments, text_of: Callable[[object], str]) -> str:
        shown = [
            text_of(value) if name in op.tensor_names else f"{name}={text_of(value)}"
            for name, value in arguments.items()
            if text_of(value) != repr(op.defaults.get(name, ...))
            and name not in ("device", "source")
        ]
        return f"{op.name.strip('_')}({', '.join(shown)})"

    def saw_effect(self) -> None:
        if self.lines[-1:] != [line := "Python reads or writes a tensor here"]:
            self.lines.append(line)

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None:
        def text_of(value: object) -> str:
            if isinstance(value, tuple) and value and isinstance(value[0], Tensor):
                return f"[{', '.join(map(text_of, value))}]"
            return self._name(value) if isinstance(value, Tensor) else repr(value)

        if results[0] is arguments[op.operands[0]]:
            return  # It did nothing.
        call = self._call(op, arguments, text_of)
        self._names |= {id(result): (weakref.ref(result), self._fresh()) for result in results}
        made = ", ".join([_typed(self._name(x), x.dtype, x.shape) for x in results])
        self.lines.append(f"unfused {made} = {call}")

    def ran_group(self, group: Group, inputs: Tensors, scalars: Scalars, results: Tensors) -> None:
        names = {Value(-1, place): self._name(tensor) for place, tensor in enumerate(inputs)}

        def text_of(value: object) -> str:
            if isinstance(value, Value):
                return names[value]
            return repr(scalars.given[value.place] if isinstance(value, Scalar) else value)

        if any(tensor._key & ON_DASK for tensor in inputs):
            work = f"{_counted(len(results), 'task')} for each block"
        else:
            work = _counted(len(routine_of(group).plan.launches), "kernel")
        self._groups += 1
        self.lines.append(f"group {self._groups}, {work}")
        for number, step in enumerate(group.steps):
            values = [Value(number, output) for output in range(len(step.resolution.results))]
            names |= {value: self._fresh() for value in values}
            made = ", ".join([_typed(names[x], group.dtype_of(x), step.shape) for x in values])
            self.lines.append(f"  {made} = {self._call(step.op, dict(step.arguments), text_of)}")
        stored = [names[value] for value, _ in group.results]
        self._names |= {
            id(x): (weakref.ref(x), name) for x, name in zip(results, stored, strict=True)
        }
        self.lines.append(f"  stores {', '.join(stored)}")


def _own(value: Any) -> Any:
    """A float that is not the same object as any literal, as scalars are told apart by identity."""
    return value * 1.0 if type(value) is float else value


def _is_own(tree: object, captured: dict[int, object]) -> bool:
    """Whether a copy of this nest, with other tensors as its leaves, can stand for it."""
    if not isinstance(tree, dict | tuple | list):
        return True
    if isinstance(tree, dict) and not all(isinstance(key, str | int) for key in tree):
        return False
    items = tree.values() if isinstance(tree, dict) else tree
    return id(tree) not in captured and all(_is_own(item, captured) for item in items)


class Caller:
    def __init__(self, function: Callable[..., Any], replays: Replays | None = None) -> None:
        self._function = function
        self.replays = Replays(run_group, _RECORDINGS) if replays is None else replays

    def sharing(self, function: Callable[..., Any]) -> Caller:
        return Caller(function, self.replays)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self._function
        before = snapshot(function, args, kwargs)

        def run() -> Any:
            return function(*map(_own, args), **{name: _own(x) for name, x in kwargs.items()})

        def may_repeat(result: object) -> bool:
            after = snapshot(function, args, kwargs)
            if before is None or after is None or not _is_own(result, before.objects):
                return False
            return before.key == after.key and list(before.objects) == list(after.objects)

        if before is None:
            return self.replays.run(None, (), run)
        return self.replays.run(before.key, before.tensors, run, may_repeat)

    def explanation(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        explanation = _Explanation()
        self.replays.traced(lambda: self._function(*args, **kwargs), explanation)
        return "\n".join(explanation.lines)

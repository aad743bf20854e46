"""Writes out the work of one call of a compiled function."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from tensorkit._compile.gains import Gains
from tensorkit._compile.groups import Scalar, Value, Work, routine_of
from tensorkit._compile.pending import Tensors
from tensorkit._core.flags import ON_DASK
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.op import Arguments, Op
from tensorkit._dtypes.classes import DType


def _format_type(name: str, dtype: DType, shape: tuple[int, ...]) -> str:
    return f"{name}: {dtype._name}{list(shape)}"


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Explanation(Gains):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._names: dict[int, tuple[weakref.ref[Tensor[Any]], str]] = {}
        self._inputs = self._values = self._groups = 0

    def _name(self, tensor: Tensor[Any]) -> str:
        reference, name = self._names.get(id(tensor), (lambda: None, ""))
        if reference() is not tensor:
            name, self._inputs = f"x{self._inputs}", self._inputs + 1
            self._names[id(tensor)] = weakref.ref(tensor), name
            self.lines.append(f"input {_format_type(name, tensor.dtype, tensor.shape)}")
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
        super().saw_effect()
        if self.lines[-1:] != [line := "Python reads or writes a tensor here"]:
            self.lines.append(line)

    def ran_op(self, op: Op, arguments: Arguments, results: Tensors) -> None:
        def text_of(value: object) -> str:
            if isinstance(value, tuple) and value and isinstance(value[0], Tensor):
                return f"[{', '.join(map(text_of, value))}]"
            return self._name(value) if isinstance(value, Tensor) else repr(value)

        super().ran_op(op, arguments, results)
        if results[0] is arguments[op.operands[0]]:
            return  # It did nothing.
        call = self._call(op, arguments, text_of)
        self._names |= {id(result): (weakref.ref(result), self._fresh()) for result in results}
        made = ", ".join([_format_type(self._name(x), x.dtype, x.shape) for x in results])
        self.lines.append(f"unfused {made} = {call}")

    def ran_group(self, work: Work, results: Tensors) -> None:
        super().ran_group(work, results)
        group, inputs, _, scalars, *_ = work
        names = {Value(-1, place): self._name(tensor) for place, tensor in enumerate(inputs)}

        def text_of(value: object) -> str:
            if isinstance(value, Value):
                return names[value]
            return repr(scalars.given[value.place] if isinstance(value, Scalar) else value)

        if any(tensor._key & ON_DASK for tensor in inputs):
            cost = f"{_format_count(len(results), 'task')} for each block"
        else:
            cost = _format_count(len(routine_of(group).plan.launches), "kernel")
        self._groups += 1
        self.lines.append(f"group {self._groups}, {cost}")
        for number, step in enumerate(group.steps):
            values = [Value(number, output) for output in range(len(step.resolution.results))]
            names |= {value: self._fresh() for value in values}
            made = ", ".join(
                [_format_type(names[x], group.dtype_of(x), step.shape) for x in values]
            )
            self.lines.append(f"  {made} = {self._call(step.op, dict(step.arguments), text_of)}")
        stored = [names[value] for value, _ in group.results]
        self._names |= {
            id(x): (weakref.ref(x), name) for x, name in zip(results, stored, strict=True)
        }
        self.lines.append(f"  stores {', '.join(stored)}")

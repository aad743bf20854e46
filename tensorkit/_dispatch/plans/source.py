"""Turns a tape into a Python function that repeats it."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkit._backends.arrays import Array, Storage, cast, quiet
from tensorkit._backends.layout import empty_strided
from tensorkit._backends.written import function_of
from tensorkit._core.flags import TRACKED
from tensorkit._core.record import (
    FIELDS,
    NO_SPEC,
    Edge,
    History,
    Version,
    add_view,
    spec_of,
    version_of,
)
from tensorkit._core.tensor import Tensor
from tensorkit._dispatch.handlers import handler_of
from tensorkit._dispatch.plans.keys import NoKey, key_of
from tensorkit._dispatch.plans.probes import VIEW_METHODS
from tensorkit._dispatch.plans.shortcuts import Shortcuts
from tensorkit._dispatch.plans.tape import (
    SMALL,
    Effect,
    Kernel,
    Step,
    Tape,
    Unplannable,
    Value,
    values_in,
)
from tensorkit._errors import TensorkitError, with_subject

_MOST_OUTPUTS = 64


class Input(NamedTuple):
    """A tensor that a call was given, and the expressions by which a plan finds its parts."""

    tensor: Tensor[Any]
    value: Value
    # Empty if a plan has only the parts.
    name: str
    array: str
    version: str
    edge: str
    # What that edge was before the call.
    first_edge: Edge | None


def input_named(tape: Tape, tensor: Tensor[Any], name: str) -> Input:
    version = f"({name}._version or version_of({name}))"
    value = tape.add_input(tensor._data)
    return Input(tensor, value, name, f"{name}._data", version, f"{name}._edge", tensor._edge)


def _conform(result: Any, shape: tuple[int, ...], strides: Any, storage: Storage) -> Array:
    """A kernel's result in the layout that the rest of the plan expects."""
    if result.shape != shape:
        raise Diverged
    result = quiet().run(cast, np.asarray(result), storage)
    if result.strides == strides:
        return result
    twin = empty_strided(shape, strides, storage)
    twin[...] = result
    return twin


def _frozen() -> History:
    history = History()
    history.is_frozen = True
    return history


class Diverged(Exception):
    """A value took a plan off the path that it was taped on."""


_SHARED: dict[str, object] = {
    "new": object.__new__, "Tensor": Tensor, "version_of": version_of,
    "add_view": add_view, "frozen": _frozen, "quiet": quiet, "conformed": _conform,
    "Diverged": Diverged, "overlap": np.may_share_memory, "blamed": with_subject,
    "errors": (TensorkitError, MemoryError),
}  # fmt: skip


class Source:
    """The text of one plan. Every constant is a name, so plans for other shapes share the code."""

    def __init__(
        self, tape: Tape, inputs: Sequence[Input], result: object, fits_any_shape: bool = False
    ) -> None:
        if not tape.is_whole or tape.used_numbers != tape.numbers.keys():
            raise Unplannable
        if fits_any_shape and tape.depends_on_shapes:
            raise Unplannable
        self.tape, self.inputs, self.fits_any_shape = tape, inputs, fits_any_shape
        self.scope = _SHARED.copy()
        self.outputs: list[Tensor[Any]] = []
        # The inputs that a write has given a new place in the graph.
        self.retracked = [each for each in inputs if each.tensor._edge is not each.first_edge]
        # Conditions under which the call must run without the plan.
        self.guards: list[str] = []
        # What follows the kernels, and the values that it needs.
        self.ending: list[str] = []
        self._needed: set[Value] = set()
        self._folded: dict[Value, str] = {}
        self._versions: dict[int, str] = {}
        self._written = {step.target.root for step in tape.steps if step.target}
        self._returned = self._result(result)
        self._escaping = {value.root for value in self._needed}
        self._roots = Counter([tape.value_of(tensor._data).root for tensor in self.outputs])
        if tape.open_results and not self._returns_only(tape.open_results):
            raise Unplannable
        edges = ["None"] * len(self.outputs)
        if self.retracked or any(tensor._key & TRACKED for tensor in self.outputs):
            edges = handler_of(TRACKED).plan(self)
        for place, tensor in enumerate(self.outputs):
            self._construct(f"t{place}", tensor, edges[place])

    def _returns_only(self, values: Sequence[Value]) -> bool:
        """Whether the call gives new tensors of these values alone, outside any graph."""
        return bool(self.outputs) and all(
            not x._key & TRACKED and x._base is None and self.tape.value_of(x._data) in values
            for x in self.outputs
        )

    def constant(self, value: object) -> str:
        if value is None or isinstance(value, bool):
            return repr(value)
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return name

    def array(self, array: Array) -> str:
        """The name of an array that the ending needs."""
        value = self.tape.value_of(array)
        self._needed.add(value)
        return value.name

    def version(self, cell: Version | None, array: Array) -> str | None:
        """The name of an array's version, if a tensor that outlives the call has that too."""
        root = self.tape.value_of(array).root
        owners = [each for each in self.inputs if each.value is root]
        owners += [each for each in self.retracked if each.tensor._version is cell]
        if owners:
            if cell is not owners[0].tensor._version:
                raise Unplannable
            place, text = id(owners[0].value), owners[0].version
        elif any(each.tensor._version is cell for each in self.inputs):
            raise Unplannable
        elif any(tensor._version is cell for tensor in self.outputs):
            place, text = id(cell), "[0, None]"
        else:
            return None
        if place not in self._versions:
            self._versions[place] = f"s{len(self._versions)}"
            self.ending.append(f"{self._versions[place]} = {text}")
        return self._versions[place]

    def written_inputs(self) -> list[Input]:
        return [each for each in self.inputs if each.value in self._written]

    def _result(self, result: Any) -> str:
        if isinstance(result, Tensor):
            for each in self.inputs:
                if each.tensor is result and each.name:
                    return each.name
            if all(tensor is not result for tensor in self.outputs):
                self.outputs.append(result)
                self.array(result._data)
            if len(self.outputs) > _MOST_OUTPUTS:
                raise Unplannable
            return f"t{[tensor is result for tensor in self.outputs].index(True)}"
        if isinstance(result, tuple | list) and not all(type(item) is int for item in result):
            items = "".join([f"{self._result(item)}, " for item in result])
            if type(result) in (tuple, list):
                return f"({items})" if type(result) is tuple else f"[{items}]"
            return f"{self.constant(tuple.__new__)}({self.constant(type(result))}, ({items}))"
        try:
            key_of(result)
        except NoKey:
            raise Unplannable from None
        if isinstance(result, list):
            raise Unplannable
        return self.constant(result)  # No value was read, so the specs decided it.

    def _construct(self, name: str, tensor: Tensor[Any], edge: str) -> None:
        spec, root = spec_of(tensor), self.tape.value_of(tensor._data).root
        history = tensor._history
        if spec is None or (history and vars(history).keys() - {"is_frozen", "views", "room"}):
            raise Unplannable
        owner = next((each for each in self.inputs if each.value is root), None)
        version, base = self._versions.get(id(tensor._version)), None
        if owner is not None:
            version = self.version(tensor._version, tensor._data)
            if tensor._base is not None:
                base = f"{owner.name} if {owner.name}._base is None else {owner.name}._base"
        elif tensor._base is not None:
            raise Unplannable
        elif self._roots[root] > 1:
            version = self.version(version_of(tensor), tensor._data)
        fields = {
            "_data": self.array(tensor._data),
            "_key": str(tensor._key),
            "_spec": self.constant(NO_SPEC if self.fits_any_shape else spec),
            "_version": version or "None",
            "_base": base or "None",
            "_edge": edge,
            "_history": "frozen()" if spec.is_frozen else "None",
        }
        self.ending.append(f"{name} = new(Tensor)")
        self.ending += [f"{name}.{field} = {fields[field]}" for field in FIELDS]
        if self.tape.open_results:
            self.ending.append(f"{self.constant(spec_of)}({name})")
        if base:
            self.ending.append(f"add_view({name})")

    def _text(self, nest: Any) -> str:
        if type(nest) is Value:
            return self._folded.get(nest, nest.name)
        if not any(values_in(nest)):
            return self.constant(nest)
        items = "".join([f"{self._text(item)}, " for item in nest])
        return f"({items})" if type(nest) is tuple else f"[{items}]"

    def _live_steps(self) -> list[Step]:
        """The steps that remain once constants are folded and unused work is dropped."""
        steps = []
        for step in self.tape.steps:
            results = list(values_in(step.result))
            roots = {value.root for value in results}
            is_known = bool(results) and all(value.constant is not None for value in results)
            if is_known and roots.isdisjoint(self._escaping | self._written):
                self._folded |= {value: self.constant(value.constant) for value in results}
            elif is_known and roots == {step.result}:
                steps.append(
                    Step("copy", (step.result.constant, "K"), {}, step.result, Effect.NONE)
                )
            else:
                steps.append(step)
        live, needed = [], set(self._needed)
        for step in reversed(steps):
            if step.effect is not Effect.NONE or not needed.isdisjoint(values_in(step.result)):
                live.append(step)
                needed.update(step.operands())
        shortcuts = Shortcuts(self.tape, self._folded, knows_shapes=not self.fits_any_shape)
        return shortcuts.applied_to(_written_directly(live[::-1], self._needed))

    def _call(self, step: Step) -> str:
        function, args = step.function, list(map(self._text, step.args))
        if function is operator.getitem:
            return f"{args[0]}[{args[1]}]"
        if isinstance(function, str) and function.startswith("."):
            return args[0] + function
        if (
            isinstance(function, str)
            and not _is_silent(step)
            and _storage(step.args[0]) is not None
        ):
            function = getattr(np.ndarray, function)  # `run` would need the method bound.
        callee = (
            f"{args.pop(0)}.{function}" if isinstance(function, str) else self.constant(function)
        )
        args += [f"{name}={self._text(value)}" for name, value in step.kwargs.items()]
        if _is_silent(step):
            return f"{callee}({', '.join(args)})"
        return f"run({', '.join([callee, *args])})"

    def _lines(self, step: Step) -> list[str]:
        if isinstance(step.result, bool):
            return [f"if {'not ' * step.result}{self._text(step.args[0])}: raise Diverged"]
        if step.function is operator.setitem and _is_silent(step):
            return ["{}[{}] = {}".format(*map(self._text, step.args))]
        results = list(values_in(step.result))
        names = "".join([f"{value.name}, " for value in results])
        names = names if isinstance(step.result, tuple) else names[:-2]
        lines = [f"{names} = {self._call(step)}" if names else self._call(step)]
        for value in results if step.is_opaque else ():
            if value.layout is not None:
                name, (shape, strides, storage) = value.name, map(self.constant, value.layout)
                fix = f"{name} = conformed({name}, {shape}, {strides}, {storage})"
                differs = f"{name}.shape != {shape} or {name}.strides != {strides}"
                differs += f" or {name}.dtype is not {storage}"
                lines += [f"{name} = {name}[...]"] * (not value.layout[0])
                lines.append(f"if {differs}: {fix}")
        return lines

    def function(
        self,
        parameters: Sequence[str],
        opening: Iterable[str],
        subject: str,
        **exits: Callable[..., Any],
    ) -> Kernel:
        """The plan. The lines of `opening` may leave by any of `exits`, with its arguments.

        It needs two itself: `full` runs the call without a plan, and `diverged` does so after a
        step has failed, which is possible up to the first one that has an effect.
        """
        steps, given = self._live_steps(), ", ".join(parameters)
        used = self._needed.union(*[step.operands() for step in steps])
        written = self.written_inputs()
        lines = [*opening, *[f"if {guard}: return full({given})" for guard in self.guards]]
        lines += [f"{x.value.name} = {x.array}" for x in self.inputs if x.value in used or written]
        for target in written:
            a = target.value.name
            lines.append(f"w{a} = {target.name}._version")
            lines.append(f"if w{a} is not None and w{a}[1]: return full({given})")
            for b in [each.value.name for each in self.inputs if each is not target]:
                is_view = f"{a}.base is not None or {b}.base is not None or {a} is {b}"
                shared = f"({is_view}) and overlap({a}, {b})"
                lines.append(f"if {shared}: return full({given})")
        last = {value: place for place, step in enumerate(steps) for value in step.operands()}
        before, after = list[str](), list[str]()
        for place, step in enumerate(steps):
            has_effect = step.effect is Effect.DRAWS or (step.target and step.target.root.is_input)
            body = after if after or has_effect else before
            body += self._lines(step)
            spent = {x.name for x in step.operands() if last[x] == place and _is_large(x)}
            body += [f"del {name}" for name in sorted(spent - {x.name for x in self._needed})]
        if sum(["run(" in line for line in before + after]) > 1:
            lines.append("run = quiet().run")
        else:
            before, after = (
                [x.replace("run(", "quiet().run(") for x in y] for y in (before, after)
            )
        if before:
            # Outside the `except`, so that the user's error does not come with ours.
            before = [*before, "break"]
            lines += ["while True:", " try:", *[f"  {line}" for line in before]]
            lines += [" except Exception:", "  pass", f" return diverged({given})"]
        if after:
            lines += ["try:", *[f" {line}" for line in after], "except errors as error:"]
            lines.append(f" raise blamed(error, {subject!r}) from None" if subject else " raise")
        for each in written:
            lines.append(f"if w{each.value.name} is not None: w{each.value.name}[0] += 1")
        lines += [f"{x.name} = {self._folded[x]}" for x in self._folded if x in self._needed]
        lines += [*self.ending, f"return {self._returned}"]
        text = "\n ".join([f"def plan({given}):", *lines])
        return function_of(text, self.scope | exits)


def _is_large(value: Value) -> bool:
    return value.size > SMALL and not value.is_input


def _is_silent(step: Step) -> bool:
    """Whether a step computes nothing, and so cannot make NumPy warn."""
    if step.function is operator.setitem:
        target, _, source = step.args
        return type(source) is Value and _storage(source) is _storage(target)
    return isinstance(step.function, str) and step.function in VIEW_METHODS


def _storage(value: object) -> object:
    return value.layout[2] if type(value) is Value and value.layout else None


def _written_directly(steps: list[Step], needed: set[Value]) -> list[Step]:
    """Let a ufunc write into the array that its result would only be copied to."""
    if len(steps) < 2:
        return steps
    *rest, first, second = steps
    result, target = first.result, second.target
    if (
        second.function is operator.setitem
        and isinstance(first.function, np.ufunc)
        and first.effect is Effect.NONE
        and target is not None
        and second.args[1] is ...
        and second.args[2] is result
        and result not in needed
        and result.layout is not None
        and result.layout == target.layout
    ):
        kwargs = first.kwargs | {"out": target}
        return [*rest, Step(first.function, first.args, kwargs, None, Effect.WRITES, target)]
    return steps
